//! Products and factorisations of nalgebra matrices, lent to faer. Holds the only jitter rule.

use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, MatMut, MatRef, Par, Side};
use nalgebra::{DMatrix, DVector};

use crate::error::{Error, Result};

/// Threads for a job of so many multiply-adds: below a threshold, waking them costs more than it saves.
pub(crate) fn threads_for(work: usize) -> Par {
    if work < 1 << 21 { Par::Seq } else { Par::rayon(0) }
}

/// Lends a matrix to faer.
pub(crate) fn view<T: nalgebra::Scalar>(matrix: &DMatrix<T>) -> MatRef<'_, T> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

/// Lends a matrix to faer for writing.
pub(crate) fn view_mut<T: nalgebra::Scalar>(matrix: &mut DMatrix<T>) -> MatMut<'_, T> {
    let (rows, columns) = matrix.shape();
    MatMut::from_column_major_slice_mut(matrix.as_mut_slice(), rows, columns)
}

/// `f32` or `f64`.
pub(crate) trait Real: faer::traits::RealField + nalgebra::RealField + Copy {}
impl Real for f32 {}
impl Real for f64 {}

/// Each column of a view that is not transposed.
pub(crate) fn column_slices<'a, T>(matrix: MatRef<'a, T>) -> impl Iterator<Item = &'a [T]> {
    matrix.col_iter().map(|column| column.try_as_col_major().expect("the view is not transposed").as_slice())
}

/// A copy of a view in the other precision.
pub(crate) fn converted<A: Copy + Into<f64>, B: Real>(matrix: MatRef<A>) -> DMatrix<B> {
    let mut values = Vec::with_capacity(matrix.nrows() * matrix.ncols());
    for column in column_slices(matrix) {
        values.extend(column.iter().map(|&value| nalgebra::convert::<f64, B>(value.into())));
    }
    DMatrix::from_vec(matrix.nrows(), matrix.ncols(), values)
}

/// AB, for views that may be transposed or cut.
pub(crate) fn product<T: Real>(a: MatRef<T>, b: MatRef<T>) -> DMatrix<T> {
    let mut out = super::zeros(a.nrows(), b.ncols());
    let threads = threads_for(out.len() * a.ncols());
    faer::linalg::matmul::matmul(view_mut(&mut out), Accum::Replace, a, b, T::one(), threads);
    out
}

/// AB.
pub(crate) fn mul<T: Real>(a: &DMatrix<T>, b: &DMatrix<T>) -> DMatrix<T> {
    product(view(a), view(b))
}

/// AᵀB.
pub(crate) fn tr_mul<T: Real>(a: &DMatrix<T>, b: &DMatrix<T>) -> DMatrix<T> {
    product(view(a).transpose(), view(b))
}

/// ABᵀ.
pub(crate) fn mul_tr<T: Real>(a: &DMatrix<T>, b: &DMatrix<T>) -> DMatrix<T> {
    product(view(a), view(b).transpose())
}

/// Adds `scale` · ABᵀ to `sum`.
pub(crate) fn add_outer_product(sum: &mut DMatrix<f64>, scale: f64, a: &DMatrix<f64>, b: &DMatrix<f64>) {
    faer::linalg::matmul::matmul(view_mut(sum), Accum::Add, view(a), view(b).transpose(), scale, Par::Seq);
}

/// AAᵀ, at half the cost of a general product.
pub(crate) fn outer<T: Real>(a: MatRef<T>) -> DMatrix<T> {
    let mut out = DMatrix::zeros(a.nrows(), a.nrows());
    add_outer(&mut out, T::one(), a, threads_for(a.nrows().pow(2) * a.ncols() / 2));
    out.fill_upper_triangle_with_lower_triangle();
    out
}

/// Adds `weight` · AAᵀ to the lower triangle of `sum`.
pub(crate) fn add_outer<T: Real>(sum: &mut DMatrix<T>, weight: T, a: MatRef<T>, threads: Par) {
    let lower = BlockStructure::TriangularLower;
    let full = BlockStructure::Rectangular;
    triangular::matmul(view_mut(sum), lower, Accum::Add, a, full, a.transpose(), full, weight, threads);
}

/// Overwrites the lower triangle of a positive definite matrix with its Cholesky factor, and the
/// upper with scratch values. No jitter.
pub(crate) fn cholesky_exact(matrix: &mut DMatrix<f64>) -> Result<()> {
    let size = matrix.nrows();
    let threads = threads_for(size.pow(3) / 12);
    let scratch = cholesky_in_place_scratch::<f64>(size, threads, Default::default());
    let mut buffer = faer::dyn_stack::MemBuffer::new(scratch);
    let stack = faer::dyn_stack::MemStack::new(&mut buffer);
    match cholesky_in_place(view_mut(matrix), Default::default(), threads, stack, Default::default()) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::Numerical(format!("a {size}x{size} covariance is not positive definite"))),
    }
}

/// The lower Cholesky factor of a positive semidefinite matrix, of which the lower triangle is read.
///
/// The jitter rule: when rounding has left the matrix singular, each diagonal entry grows by 1e-12
/// of itself, then by a hundred times more, up to 1e-6. Past that the matrix is truly indefinite.
pub(crate) fn cholesky(matrix: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let floor = matrix.diagonal().amax() * 1e-6 + 1e-290;
    let attempt = |jitter: f64| -> Result<DMatrix<f64>> {
        let mut factor = matrix.lower_triangle();
        for i in 0..factor.nrows() {
            factor[(i, i)] += jitter * factor[(i, i)].max(floor);
        }
        cholesky_exact(&mut factor)?;
        factor.fill_upper_triangle(0.0, 1);
        Ok(factor)
    };
    [1e-12, 1e-10, 1e-8, 1e-6]
        .into_iter()
        .fold(attempt(0.0), |result, jitter| result.or_else(|_| attempt(jitter)))
}

/// The lower factor of a covariance that rounding may have left a little indefinite. A coordinate that
/// earlier ones seem to fix exactly keeps 1e-14 of its variance.
pub(crate) fn nearest_factor(matrix: &DMatrix<f64>) -> DMatrix<f64> {
    let size = matrix.nrows();
    let mut factor = matrix.lower_triangle();
    for j in 0..size {
        let (column, later) = factor.as_mut_slice()[j * size..].split_at_mut(size);
        let least = 1e-14 * matrix[(j, j)].abs() + 1e-290;
        let scale = if column[j] > least { column[j].sqrt().recip() } else { 0.0 };
        column[j] = column[j].max(least).sqrt();
        column[j + 1..].iter_mut().for_each(|value| *value *= scale);
        for (k, other) in (j + 1..).zip(later.chunks_exact_mut(size)) {
            other[k..].iter_mut().zip(&column[k..]).for_each(|(slot, value)| *slot -= column[k] * value);
        }
    }
    factor
}

/// The inverse of a positive definite matrix, and the logarithm of its determinant.
pub(crate) fn inverse_and_log_determinant(mut matrix: DMatrix<f64>) -> Result<(DMatrix<f64>, f64)> {
    let size = matrix.nrows();
    let mut log_determinant = 0.0;
    let mut column = vec![0.0; size];
    // The sweep operator, which leaves the negative of the inverse.
    for k in 0..size {
        let pivot = matrix[(k, k)];
        if pivot.is_nan() || pivot <= 0.0 {
            return Err(Error::Numerical(format!("a {size}x{size} covariance is not positive definite")));
        }
        log_determinant += pivot.ln();
        column.copy_from_slice(&matrix.as_slice()[k * size..][..size]);
        for (other, own) in matrix.as_mut_slice().chunks_exact_mut(size).zip(&column) {
            let share = own / pivot;
            other.iter_mut().zip(&column).for_each(|(slot, value)| *slot -= share * value);
            other[k] = share;
        }
        matrix.column_mut(k).iter_mut().zip(&column).for_each(|(slot, value)| *slot = value / pivot);
        matrix[(k, k)] = -1.0 / pivot;
    }
    Ok((-matrix, log_determinant))
}

/// L⁻¹B, for a lower triangular L.
pub(crate) fn solve_lower(factor: &DMatrix<f64>, mut rhs: DMatrix<f64>) -> DMatrix<f64> {
    let threads = threads_for(factor.len() * rhs.ncols() / 2);
    solve_lower_triangular_in_place(view(factor), view_mut(&mut rhs), threads);
    rhs
}

/// L⁻ᵀB, for a lower triangular L.
pub(crate) fn solve_lower_transposed(factor: &DMatrix<f64>, mut rhs: DMatrix<f64>) -> DMatrix<f64> {
    let threads = threads_for(factor.len() * rhs.ncols() / 2);
    solve_upper_triangular_in_place(view(factor).transpose(), view_mut(&mut rhs), threads);
    rhs
}

/// (LLᵀ)⁻¹B, for a lower triangular L.
pub(crate) fn solve_cholesky(factor: &DMatrix<f64>, rhs: DMatrix<f64>) -> DMatrix<f64> {
    solve_lower_transposed(factor, solve_lower(factor, rhs))
}

/// log|LLᵀ|, for a triangular L.
pub(crate) fn log_determinant(factor: &DMatrix<f64>) -> f64 {
    2.0 * factor.diagonal().iter().map(|pivot| pivot.abs().ln()).sum::<f64>()
}

/// The eigenvalues of a symmetric matrix, largest first, and its eigenvectors as columns.
pub(crate) fn symmetric_eigen(matrix: &DMatrix<f64>) -> Result<(DVector<f64>, DMatrix<f64>)> {
    let size = matrix.nrows();
    let failure = || Error::Numerical(format!("a {size}x{size} eigenproblem has no finite solution"));
    // faer spins for seconds on NaN.
    if !matrix.iter().all(|value| value.is_finite()) {
        return Err(failure());
    }
    let eigen = view(matrix).self_adjoint_eigen(Side::Lower).map_err(|_| failure())?;
    let values = DVector::from_fn(size, |i, _| eigen.S()[size - 1 - i]);
    Ok((values, DMatrix::from_fn(size, size, |i, j| eigen.U()[(i, size - 1 - j)])))
}

/// log Σ exp(xᵢ), without overflow or underflow.
pub(crate) fn log_sum_exp(values: &[f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top.is_infinite() {
        top
    } else {
        top + values.iter().map(|value| (value - top).exp()).sum::<f64>().ln()
    }
}
