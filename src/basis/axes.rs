//! Principal axes of wide frames, by one step of subspace iteration in single precision.

use faer::MatRef;
use nalgebra::DMatrix;
use rand::prelude::*;
use rayon::prelude::*;

use super::units::sum_of_squares;
use crate::error::Result;
use crate::linalg::{
    column_slices, converted, evenly_spaced, fix_signs, mul, outer, product, symmetric_eigen, threads_for,
    view, view_mut, zeros,
};

/// Spare directions, which make the leading ones accurate.
const SPARE: usize = 16;
/// Rows that are held in double precision at one time.
const STRIP: usize = 1000;

pub(crate) struct Principal {
    /// Orthonormal columns.
    pub axes: DMatrix<f32>,
    /// The weight in each axis of each of the vectors that they span.
    pub weights: DMatrix<f32>,
    pub variances: Vec<f64>,
}

/// The principal axes of the columns of `spanning`, with the sum of squares along each for its variance.
/// Those that single precision cannot resolve are left out.
fn orthonormal(spanning: &DMatrix<f32>, most: usize, resolution: f64) -> Result<Principal> {
    let strip = |first: usize| {
        let rows = view(spanning).subrows(first, STRIP.min(spanning.nrows() - first));
        outer(view(&converted::<f32, f64>(rows)).transpose())
    };
    let strips: Vec<DMatrix<f64>> = (0..spanning.nrows()).into_par_iter().step_by(STRIP).map(strip).collect();
    let (energies, mut mixtures) = symmetric_eigen(&strips.into_iter().sum())?;
    let energies: Vec<f64> =
        energies.iter().copied().take_while(|&energy| energy > resolution * energies[0]).take(most).collect();
    fix_signs(&mut mixtures);
    let mixtures = DMatrix::from_fn(mixtures.nrows(), energies.len(), |i, j| {
        (mixtures[(i, j)] / energies[j].sqrt()) as f32
    });
    Ok(Principal { axes: mul(spanning, &mixtures), weights: mixtures, variances: energies })
}

/// Up to `most` orthonormal axes of the frames in `parts`.
pub(crate) fn principal_axes(parts: &[MatRef<f32>], most: usize) -> Result<Principal> {
    let width = parts[0].nrows();
    let frames: Vec<&[f32]> = parts.iter().flat_map(|part| column_slices(*part)).collect();
    let picked = evenly_spaced(frames.len(), most + SPARE);
    // A few frames are a good start, but they may all be alike.
    let energy: f64 = picked.iter().map(|&t| sum_of_squares(frames[t])).sum();
    let dither = (0.1 * (energy / (width * picked.len()) as f64).sqrt()).max(1e-3) as f32;
    let mut start = zeros::<f32>(width, picked.len());
    start.as_mut_slice().par_chunks_mut(width).zip(picked).for_each(|(column, t)| {
        let mut rng = SmallRng::seed_from_u64(t as u64);
        column
            .iter_mut()
            .zip(frames[t])
            .for_each(|(slot, value)| *slot = value + dither * (rng.random::<f32>() - 0.5));
    });

    let mut loadings = DMatrix::zeros(frames.len(), start.ncols());
    let ranges =
        || parts.iter().scan(0, |end, part| Some((std::mem::replace(end, *end + part.ncols()), *part)));
    for (first, values) in ranges() {
        loadings.rows_mut(first, values.ncols()).copy_from(&product(values.transpose(), view(&start)));
    }
    let loadings = orthonormal(&loadings, usize::MAX, 1e-13)?.axes;
    let mut spanning = start.resize_horizontally(loadings.ncols(), 0.0);
    spanning.fill(0.0);
    for (first, values) in ranges() {
        let rows = view(&loadings).subrows(first, values.ncols());
        let threads = threads_for(width * values.ncols() * loadings.ncols());
        faer::linalg::matmul::matmul(view_mut(&mut spanning), faer::Accum::Add, values, rows, 1.0, threads);
    }
    let Principal { axes, weights, variances } = orthonormal(&spanning, most, 1e-7)?;
    let variances = variances.iter().map(|energy| energy / frames.len() as f64).collect();
    Ok(Principal { axes, weights: mul(&loadings, &weights), variances })
}
