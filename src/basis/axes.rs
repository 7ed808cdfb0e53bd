//! Principal axes of wide frames, by one step of subspace iteration in single precision.

use nalgebra::DMatrix;

use super::Reduced;
use crate::error::Result;
use crate::linalg::{
    evenly_spaced, fix_signs, mul, outer, random_matrix, symmetric_eigen, threads_for, tr_mul, view, view_mut,
};

/// Spare directions, which make the leading ones accurate.
const SPARE: usize = 16;

/// The principal axes of the columns of `spanning`, and the sum of squares along each. Those that
/// single precision cannot resolve are left out.
fn orthonormal(spanning: &DMatrix<f32>, most: usize, resolution: f64) -> Result<(DMatrix<f32>, Vec<f64>)> {
    let (energies, mut mixtures) =
        symmetric_eigen(&outer(view(&spanning.clone().cast::<f64>()).transpose()))?;
    let energies: Vec<f64> =
        energies.iter().copied().take_while(|&energy| energy > resolution * energies[0]).take(most).collect();
    fix_signs(&mut mixtures);
    let mixtures = DMatrix::from_fn(mixtures.nrows(), energies.len(), |i, j| {
        (mixtures[(i, j)] / energies[j].sqrt()) as f32
    });
    Ok((mul(spanning, &mixtures), energies))
}

/// Up to `most` orthonormal axes of the frames in `parts`, and the variance along each.
pub(crate) fn principal_axes(parts: &[Reduced], most: usize) -> Result<(DMatrix<f32>, Vec<f64>)> {
    let frames: Vec<_> = parts.iter().flat_map(|part| part.values.column_iter()).collect();
    let mut start = DMatrix::from_columns(
        &evenly_spaced(frames.len(), most + SPARE).into_iter().map(|t| frames[t]).collect::<Vec<_>>(),
    );
    // A few frames are a good start, but they may all be alike.
    let dither = 0.1 * start.norm() / (start.len() as f32).sqrt();
    start += random_matrix(start.nrows(), start.ncols(), 0).cast::<f32>() * dither.max(1e-3);

    let mut loadings = DMatrix::zeros(frames.len(), start.ncols());
    let ranges = || {
        parts
            .iter()
            .scan(0, |end, part| Some((std::mem::replace(end, *end + part.values.ncols()), &part.values)))
    };
    for (first, values) in ranges() {
        loadings.rows_mut(first, values.ncols()).copy_from(&tr_mul(values, &start));
    }
    let loadings = orthonormal(&loadings, usize::MAX, 1e-13)?.0;
    let mut spanning = DMatrix::zeros(start.nrows(), loadings.ncols());
    for (first, values) in ranges() {
        let (rows, threads) =
            (view(&loadings).subrows(first, values.ncols()), threads_for(values.len() * loadings.ncols()));
        faer::linalg::matmul::matmul(
            view_mut(&mut spanning),
            faer::Accum::Add,
            view(values),
            rows,
            1.0,
            threads,
        );
    }
    let (axes, energies) = orthonormal(&spanning, most, 1e-7)?;
    Ok((axes, energies.iter().map(|energy| energy / frames.len() as f64).collect()))
}
