//! Matrices that are mostly zeros, such as the transitions of block-diagonal dynamics.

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

    /// Adds `scale` times MSᵀ, or MS if `transposed`, to `sum`. It works on whole columns, which is quick.
    pub fn add_right(&self, sum: &mut DMatrix<f64>, scale: f64, matrix: &DMatrix<f64>, transposed: bool) {
        let height = matrix.nrows();
        let out = sum.as_mut_slice();
        vectorised!(for &(i, j, value) in &self.entries {
            let (to, from) = if transposed { (j, i) } else { (i, j) };
            let pairs =
                out[to * height..][..height].iter_mut().zip(&matrix.as_slice()[from * height..][..height]);
            pairs.for_each(|(slot, given)| *slot += scale * value * given);
        });
    }

    /// MSᵀ, or MS if `transposed`.
    pub fn right(&self, matrix: &DMatrix<f64>, transposed: bool) -> DMatrix<f64> {
        let mut out = DMatrix::zeros(matrix.nrows(), if transposed { self.shape.1 } else { self.shape.0 });
        self.add_right(&mut out, 1.0, matrix, transposed);
        out
    }

    /// SMSᵀ, or SᵀMS if `transposed`, for a symmetric M.
    pub fn sandwich(&self, matrix: &DMatrix<f64>, transposed: bool) -> DMatrix<f64> {
        self.right(&flipped(&self.right(matrix, transposed)), transposed)
    }
}

/// The transpose, a strip of columns at a time so that each write is a whole cache line.
pub(crate) fn flipped(matrix: &DMatrix<f64>) -> DMatrix<f64> {
    const STRIP: usize = 8;
    let (rows, width) = matrix.shape();
    if width < STRIP || rows == 0 {
        return matrix.transpose();
    }
    let mut out = vec![0.0; matrix.len()];
    // The last strip overlaps the one before it.
    for first in (0..width).step_by(STRIP).map(|first| first.min(width - STRIP)) {
        let strip: [&[f64]; STRIP] =
            std::array::from_fn(|k| &matrix.as_slice()[(first + k) * rows..][..rows]);
        for (i, row) in (0..rows).zip(out.chunks_exact_mut(width)) {
            row[first..][..STRIP].copy_from_slice(&strip.map(|column| column[i]));
        }
    }
    DMatrix::from_vec(width, rows, out)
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
        assert!((sparse.times(&wide) - &dense * &wide).amax() < 1e-12);
        assert!((sparse.transposed_times(&narrow) - dense.transpose() * &narrow).amax() < 1e-12);
    }
}
