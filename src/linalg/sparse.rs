//! Matrices that are mostly zeros, such as the transitions of block-diagonal dynamics.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::{columns, vectorised};

/// The entries that are not zero: row, column and value.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sparse {
    pub shape: (usize, usize),
    pub entries: Vec<(usize, usize, f64)>,
}

impl Sparse {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { shape: (rows, columns), entries: Vec::new() }
    }

    pub fn from_dense(matrix: &DMatrix<f64>) -> Self {
        let mut sparse = Self::zeros(matrix.nrows(), matrix.ncols());
        sparse.entries.reserve(matrix.len());
        sparse.place(0, 0, matrix);
        sparse
    }

    /// The first `rows` rows of the identity.
    pub fn leading(rows: usize, columns: usize) -> Self {
        Self { shape: (rows, columns), entries: (0..rows).map(|i| (i, i, 1.0)).collect() }
    }

    /// Adds `block`, with its first entry at (`row`, `column`).
    pub fn place(&mut self, row: usize, column: usize, block: &DMatrix<f64>) {
        for (j, values) in columns(block).enumerate() {
            let filled = values.iter().enumerate().filter(|(_, value)| **value != 0.0);
            self.entries.extend(filled.map(|(i, &value)| (row + i, column + j, value)));
        }
    }

    pub fn add_to(&self, matrix: &mut DMatrix<f64>) {
        self.entries.iter().for_each(|&(i, j, value)| matrix[(i, j)] += value);
    }

    /// SM, or SᵀM if `transposed`, for the matrix M whose columns lie in `values`.
    fn left(&self, values: &[f64], transposed: bool) -> Vec<f64> {
        let (rows, inner) = if transposed { (self.shape.1, self.shape.0) } else { self.shape };
        let mut out = vec![0.0; values.len() / inner * rows];
        for (out, given) in out.chunks_exact_mut(rows).zip(values.chunks_exact(inner)) {
            for &(i, j, value) in &self.entries {
                let (to, from) = if transposed { (j, i) } else { (i, j) };
                out[to] += value * given[from];
            }
        }
        out
    }

    /// Sv.
    pub fn apply(&self, vector: &DVector<f64>) -> DVector<f64> {
        self.left(vector.as_slice(), false).into()
    }

    /// SM.
    pub fn times(&self, matrix: &DMatrix<f64>) -> DMatrix<f64> {
        DMatrix::from_vec(self.shape.0, matrix.ncols(), self.left(matrix.as_slice(), false))
    }

    /// SᵀM.
    pub fn transposed_times(&self, matrix: &DMatrix<f64>) -> DMatrix<f64> {
        DMatrix::from_vec(self.shape.1, matrix.ncols(), self.left(matrix.as_slice(), true))
    }

    /// MSᵀ. It works on whole columns, which is quick.
    pub fn right(&self, matrix: &DMatrix<f64>) -> DMatrix<f64> {
        let height = matrix.nrows();
        let mut out = vec![0.0; height * self.shape.0];
        vectorised!(for &(i, j, value) in &self.entries {
            let pairs =
                out[i * height..][..height].iter_mut().zip(&matrix.as_slice()[j * height..][..height]);
            pairs.for_each(|(slot, given)| *slot += value * given);
        });
        DMatrix::from_vec(height, self.shape.0, out)
    }

    /// The diagonals of S, or of Sᵀ if `transposed`, each from its first entry to its last.
    fn diagonals(&self, transposed: bool) -> Vec<Diagonal> {
        let (rows, width) = if transposed { (self.shape.1, self.shape.0) } else { self.shape };
        let entries = || {
            self.entries.iter().map(|&(i, j, value)| if transposed { (j, i, value) } else { (i, j, value) })
        };
        let mut spans = vec![rows..0; rows + width];
        for (i, j, _) in entries() {
            let span = &mut spans[rows + j - i];
            *span = span.start.min(i)..span.end.max(i + 1);
        }
        let zeros = |(k, span): (usize, Range<usize>)| Diagonal {
            row: span.start,
            column: (span.start + k).saturating_sub(rows),
            values: vec![0.0; span.len()],
        };
        let mut diagonals: Vec<Diagonal> = spans.into_iter().enumerate().map(zeros).collect();
        for (i, j, value) in entries() {
            let diagonal = &mut diagonals[rows + j - i];
            diagonal.values[i - diagonal.row] += value;
        }
        diagonals.retain(|diagonal| !diagonal.values.is_empty());
        diagonals
    }

    /// SMSᵀ, or SᵀMS if `transposed`. By diagonals, both products run down whole columns.
    pub fn sandwich(&self, matrix: &DMatrix<f64>, transposed: bool) -> DMatrix<f64> {
        let diagonals = self.diagonals(transposed);
        let size = if transposed { self.shape.1 } else { self.shape.0 };
        let inner = matrix.nrows();
        let mut out = vec![0.0; size * size];
        let mut half = vec![0.0; inner];
        vectorised!(for (j, out) in out.chunks_exact_mut(size).enumerate() {
            half.fill(0.0);
            for Diagonal { row, column, values } in &diagonals {
                let along = j.wrapping_sub(*row);
                if let Some(weight) = values.get(along).filter(|weight| **weight != 0.0) {
                    let given = &matrix.as_slice()[(column + along) * inner..][..inner];
                    half.iter_mut().zip(given).for_each(|(slot, given)| *slot += weight * given);
                }
            }
            for Diagonal { row, column, values } in &diagonals {
                let terms = out[*row..].iter_mut().zip(values).zip(&half[*column..]);
                terms.for_each(|((slot, weight), given)| *slot += weight * given);
            }
        });
        DMatrix::from_vec(size, size, out)
    }
}

/// Entries that run down and to the right from a `row` and a `column`.
struct Diagonal {
    row: usize,
    column: usize,
    values: Vec<f64>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn products_equal_the_dense_ones() {
        let dense = random_matrix(11, 19, 1).map(|value| if value > 0.0 { value } else { 0.0 });
        let sparse = Sparse::from_dense(&dense);
        let [wide, narrow] =
            [19, 11].map(|size| random_matrix(size, size, 2)).map(|half| &half + half.transpose());
        assert!((sparse.sandwich(&wide, false) - &dense * &wide * dense.transpose()).amax() < 1e-12);
        assert!((sparse.sandwich(&narrow, true) - dense.transpose() * &narrow * &dense).amax() < 1e-12);
        assert!((sparse.right(&wide) - &wide * dense.transpose()).amax() < 1e-12);
        assert!((sparse.times(&wide) - &dense * &wide).amax() < 1e-12);
        assert!((sparse.transposed_times(&narrow) - dense.transpose() * &narrow).amax() < 1e-12);
    }
}
