//! Lower factors of MMᵀ, found without squaring M's condition number, and solves with singular ones.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, MatRef};
use nalgebra::DMatrix;

use crate::linalg::{cholesky_exact, columns, outer, product, threads_for, vectorised, view, view_mut};

/// A row that keeps less than this share of its squared length depends on the rows above it.
const DEPENDENT: f64 = 1e-22;
/// While each pivot keeps this share of its variance, Cholesky of MMᵀ is good to ten digits.
const WELL_CONDITIONED: f64 = 1e-6;
/// Up to this many rows, a column fits in a few vector registers.
const FEW_ROWS: usize = 32;

/// The lower triangular L with LLᵀ = MMᵀ. No pivot is negative, and a zero pivot has a zero column.
pub(crate) fn triangularise(m: MatRef<f64>) -> DMatrix<f64> {
    let rows = m.nrows();
    if rows > FEW_ROWS || rows * rows * m.ncols() > 1 << 14 {
        let mut factor = outer(m);
        let variances = factor.diagonal();
        let healthy = |factor: &DMatrix<f64>| {
            (0..rows).all(|i| factor[(i, i)].powi(2) > WELL_CONDITIONED * variances[i])
        };
        if cholesky_exact(&mut factor).is_ok() && healthy(&factor) {
            factor.fill_upper_triangle(0.0, 1);
            return factor;
        }
    }
    orthogonalise(m, rows / 2, None)
}

/// As [`triangularise`], for a matrix whose rows from `split` on may well depend on those before.
pub(crate) fn triangularise_joint(m: MatRef<f64>, split: usize) -> DMatrix<f64> {
    orthogonalise(m, split, None)
}

/// Gram-Schmidt on the rows, by blocks. `lengths` are their squared lengths before any projection.
fn orthogonalise(m: MatRef<f64>, split: usize, lengths: Option<&[f64]>) -> DMatrix<f64> {
    let rows = m.nrows();
    match rows {
        0..=4 => return gram_schmidt::<4>(m, lengths),
        5..=8 => return gram_schmidt::<8>(m, lengths),
        9..=16 => return gram_schmidt::<16>(m, lengths),
        17..=FEW_ROWS => return gram_schmidt::<FEW_ROWS>(m, lengths),
        _ => {}
    }
    let (top, bottom) = m.split_at_row(split);
    let first = match lengths {
        Some(lengths) => orthogonalise(top, split / 2, Some(&lengths[..split])),
        None => triangularise(top),
    };
    let basis = whiten(&first, owned(top));
    let cross = product(bottom, view(&basis).transpose());
    let mut rest = owned(bottom);
    let lengths = lengths.map_or_else(|| squared_row_lengths(&rest), |lengths| lengths[split..].to_vec());
    let threads = threads_for(rest.len() * split);
    faer::linalg::matmul::matmul(view_mut(&mut rest), Accum::Add, view(&cross), view(&basis), -1.0, threads);
    let second = orthogonalise(view(&rest), (rows - split) / 2, Some(&lengths));
    let mut factor = DMatrix::zeros(rows, rows);
    place(&mut factor, 0, 0, &first);
    place(&mut factor, split, 0, &cross);
    place(&mut factor, split, split, &second);
    factor
}

/// Modified Gram-Schmidt on at most `N` rows. Its triangle is as accurate as Householder's.
fn gram_schmidt<const N: usize>(m: MatRef<f64>, lengths: Option<&[f64]>) -> DMatrix<f64> {
    let rows = m.nrows();
    let mut columns = vec![[0.0; N]; m.ncols()];
    for (column, source) in columns.iter_mut().zip(m.col_iter()) {
        column.iter_mut().zip(source.iter()).for_each(|(slot, value)| *slot = *value);
    }
    let mut factor = vec![0.0; rows * rows];
    vectorised!({
        let mut full = [0.0; N];
        let mut dots = [0.0; N];
        for column in &columns {
            for i in 0..N {
                full[i] += column[i] * column[i];
                dots[i] += column[i] * column[0];
            }
        }
        let full = lengths.unwrap_or(&full);
        for k in 0..rows.min(N) {
            let pivot = dots[k];
            // Written so that NaN is kept, for the caller to find.
            let inverse = if pivot <= DEPENDENT * full[k] + f64::MIN_POSITIVE { 0.0 } else { 1.0 / pivot };
            let root = inverse.sqrt();
            factor[k * rows..][k..rows].iter_mut().zip(&dots[k..]).for_each(|(slot, dot)| *slot = dot * root);
            if k + 1 < rows.min(N) {
                dots = project_out(&mut columns, k, dots.map(|dot| dot * inverse));
            }
        }
    });
    DMatrix::from_vec(rows, rows, factor)
}

/// Takes `shares` of row `k` from every row, and returns each row's product with the new row k + 1.
#[inline(always)]
fn project_out<const N: usize>(columns: &mut [[f64; N]], k: usize, shares: [f64; N]) -> [f64; N] {
    let mut dots = [0.0; N];
    let next_share = shares[k + 1];
    for column in columns {
        let along = column[k];
        let mut values = *column;
        let next = column[k + 1] - next_share * along;
        for i in 0..N {
            values[i] -= shares[i] * along;
            dots[i] += values[i] * next;
        }
        *column = values;
    }
    dots
}

/// The squared length of each row: the diagonal of MMᵀ.
pub(crate) fn squared_row_lengths(m: &DMatrix<f64>) -> Vec<f64> {
    let mut sums = vec![0.0; m.nrows()];
    for column in columns(m) {
        sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * value);
    }
    sums
}

/// A copy of a view.
pub(crate) fn owned(m: MatRef<f64>) -> DMatrix<f64> {
    let mut values = Vec::with_capacity(m.nrows() * m.ncols());
    for column in m.col_iter() {
        match column.try_as_col_major() {
            Some(column) => values.extend_from_slice(column.as_slice()),
            None => values.extend(column.iter()),
        }
    }
    DMatrix::from_vec(m.nrows(), m.ncols(), values)
}

/// Copies `block` into `target`, with its first entry at (`row`, `column`).
pub(crate) fn place(target: &mut DMatrix<f64>, row: usize, column: usize, block: &DMatrix<f64>) {
    let stride = target.nrows();
    let rows = block.nrows();
    for (j, source) in columns(block).enumerate() {
        target.as_mut_slice()[(column + j) * stride + row..][..rows].copy_from_slice(source);
    }
}

/// The lower factor of AAᵀ + BBᵀ.
pub(crate) fn factor_of_sum(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    let both = [a.as_slice(), b.as_slice()].concat();
    triangularise(MatRef::from_column_major_slice(&both, a.nrows(), a.ncols() + b.ncols()))
}

/// L⁻¹B, for a lower L whose zero pivots have zero columns. Their rows of the result are zero.
pub(crate) fn whiten(factor: &DMatrix<f64>, mut rhs: DMatrix<f64>) -> DMatrix<f64> {
    let empty: Vec<usize> = (0..factor.nrows()).filter(|&i| factor[(i, i)] == 0.0).collect();
    let threads = threads_for(factor.len() * rhs.ncols() / 2);
    if empty.is_empty() {
        solve_lower_triangular_in_place(view(factor), view_mut(&mut rhs), threads);
        return rhs;
    }
    let mut regular = factor.clone();
    empty.iter().for_each(|&i| regular[(i, i)] = 1.0);
    solve_lower_triangular_in_place(view(&regular), view_mut(&mut rhs), threads);
    empty.iter().for_each(|&i| rhs.row_mut(i).fill(0.0));
    rhs
}

/// BL⁻¹, for the same kind of L. The columns of its zero pivots are zero.
pub(crate) fn divide(mut lhs: DMatrix<f64>, factor: MatRef<f64>) -> DMatrix<f64> {
    let (rows, size) = lhs.shape();
    if size > 16 && (0..size).all(|i| factor[(i, i)] != 0.0) {
        let threads = threads_for(size * size * rows / 2);
        let transposed = view_mut(&mut lhs).transpose_mut();
        faer::linalg::triangular_solve::solve_upper_triangular_in_place(
            factor.transpose(),
            transposed,
            threads,
        );
        return lhs;
    }
    for j in (0..size).rev() {
        let (column, later) = lhs.as_mut_slice()[j * rows..].split_at_mut(rows);
        for (k, solved) in later.chunks_exact(rows.max(1)).enumerate() {
            add_scaled(column, -factor[(j + 1 + k, j)], solved);
        }
        let inverse = if factor[(j, j)] == 0.0 { 0.0 } else { 1.0 / factor[(j, j)] };
        column.iter_mut().for_each(|value| *value *= inverse);
    }
    lhs
}

/// y += ax.
#[inline]
pub(crate) fn add_scaled(y: &mut [f64], a: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

/// y += aMx, over as many leading columns as x has entries and as many leading rows as y has.
#[inline]
pub(crate) fn add_product(y: &mut [f64], a: f64, m: &DMatrix<f64>, x: &[f64]) {
    vectorised!({
        for (column, x) in columns(m).zip(x) {
            add_scaled(y, a * x, column);
        }
    });
}
