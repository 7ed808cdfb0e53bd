//! The leading eigenvectors of a symmetric operator, by block Lanczos iteration.

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;

use super::{mul, product, symmetric_eigen, tr_mul, view};
use crate::error::Result;

/// The search space never grows past this many blocks; by then only tied eigenvalues are unsettled.
const MOST_BLOCKS: usize = 40;

/// A seeded matrix with independent entries of zero mean.
pub(crate) fn random_matrix(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    DMatrix::from_fn(rows, columns, |_, _| rng.random::<f64>() - 0.5)
}

/// Flips each column so that its entry of largest size is positive, and returns the signs used.
pub(crate) fn fix_signs(vectors: &mut DMatrix<f64>) -> Vec<f64> {
    let fix = |mut column: nalgebra::DVectorViewMut<f64>| {
        // Symmetric data ties its extremes up to rounding, so the first that comes near wins.
        let near_top = 0.99 * column.amax();
        let sign = column.iter().find(|value| value.abs() >= near_top).map_or(1.0, |value| value.signum());
        column *= sign;
        sign
    };
    vectors.column_iter_mut().map(fix).collect()
}

/// Makes the columns of `block` orthonormal and orthogonal to `basis`. One that depends on the
/// others is replaced by a random direction.
fn orthonormalise(basis: &DMatrix<f64>, mut block: DMatrix<f64>) -> DMatrix<f64> {
    // The second pass removes what rounding left in the first.
    for pass in 0..3 {
        let sizes: Vec<f64> = block.column_iter().map(|column| column.norm()).collect();
        block -= mul(basis, &tr_mul(basis, &block));
        let mut settled = pass > 0;
        for (j, size) in sizes.into_iter().enumerate() {
            let (done, mut column) = block.columns_range_pair_mut(..j, j);
            for earlier in done.column_iter() {
                column.axpy(-earlier.dot(&column), &earlier, 1.0);
            }
            settled &= column.norm() > 0.5 * size;
            if column.norm() <= 1e-12 * size {
                column.copy_from(&random_matrix(basis.nrows(), 1, (basis.ncols() + j) as u64));
            }
            column.normalize_mut();
        }
        if settled {
            break;
        }
    }
    block
}

fn append(matrix: DMatrix<f64>, block: &DMatrix<f64>) -> DMatrix<f64> {
    let rows = matrix.nrows();
    let columns = matrix.ncols() + block.ncols();
    let mut values: Vec<f64> = matrix.data.into();
    values.extend_from_slice(block.as_slice());
    DMatrix::from_vec(rows, columns, values)
}

/// The `count` largest eigenvalues of a positive semidefinite operator on vectors of `size`, and
/// their eigenvectors, each with a residual below `tolerance` times its eigenvalue.
///
/// It iterates on blocks because periodic motion gives paired eigenvalues, of which a single
/// vector would find only one.
pub(crate) fn leading_eigen(
    size: usize,
    count: usize,
    tolerance: f64,
    mut apply: impl FnMut(DMatrix<f64>) -> Result<DMatrix<f64>>,
) -> Result<(DVector<f64>, DMatrix<f64>)> {
    let width = (count + 2).next_multiple_of(4);
    let leading = |(values, vectors): (DVector<f64>, DMatrix<f64>)| {
        (values.rows(0, count).into(), vectors.columns(0, count).into())
    };
    if size <= 10 * width {
        return symmetric_eigen(&apply(DMatrix::identity(size, size))?).map(leading);
    }
    let mut basis = DMatrix::zeros(size, 0);
    let mut images = DMatrix::zeros(size, 0);
    let mut projected = DMatrix::zeros(0, 0);
    let mut block = random_matrix(size, width, 0);
    loop {
        block = orthonormalise(&basis, block);
        basis = append(basis, &block);
        block = apply(block)?;
        images = append(images, &block);
        let known = basis.ncols();
        projected = projected.resize(known, known, 0.0);
        projected.rows_mut(known - width, width).copy_from(&product(view(&block).transpose(), view(&basis)));

        let (values, mixtures): (DVector<f64>, DMatrix<f64>) = leading(symmetric_eigen(&projected)?);
        let vectors = mul(&basis, &mixtures);
        let residuals = mul(&images, &mixtures) - &vectors * DMatrix::from_diagonal(&values);
        let small = |(residual, value): (nalgebra::DVectorView<f64>, &f64)| {
            residual.norm() <= tolerance * value.max(1e-6 * values[0])
        };
        if residuals.column_iter().zip(values.iter()).all(small)
            || known + width > size.min(MOST_BLOCKS * width)
        {
            return Ok((values, vectors));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_paired_and_rank_deficient_spectra() {
        let rotation = random_matrix(150, 150, 3).qr().q();
        let paired = DVector::from_fn(150, |i, _| 0.8f64.powi(i as i32 / 2));
        let deficient = DVector::from_fn(150, |i, _| if i < 3 { 3.0 - i as f64 } else { 0.0 });
        for spectrum in [paired, deficient] {
            let matrix = &rotation * DMatrix::from_diagonal(&spectrum) * rotation.transpose();
            let (values, vectors) = leading_eigen(150, 5, 1e-9, |block| Ok(&matrix * block)).unwrap();
            assert!((&values - spectrum.rows(0, 5)).amax() < 1e-10);
            assert!((&matrix * &vectors - &vectors * DMatrix::from_diagonal(&values)).amax() < 1e-8);
            assert!(vectors.tr_mul(&vectors).is_identity(1e-10));
        }
    }
}
