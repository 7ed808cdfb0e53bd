//! Long runs of Gaussians, packed end to end without the zeros of their factors.

use nalgebra::{DMatrix, DVector};

use crate::gaussian::Gaussian;

/// So many numbers for each step. A step that repeats the one before, as in a steady state, takes no room.
#[derive(Clone, Debug)]
pub(super) struct Blocks {
    size: usize,
    values: Vec<f64>,
    starts: Vec<usize>,
}

impl Blocks {
    pub fn new(size: usize) -> Self {
        Self { size, values: Vec::new(), starts: Vec::new() }
    }

    /// Adds the step whose numbers are these `pieces`.
    pub fn push<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [f64]>) {
        let end = self.values.len();
        pieces.into_iter().for_each(|piece| self.values.extend_from_slice(piece));
        let (earlier, own) = self.values.split_at(end);
        if bytemuck::cast_slice::<f64, u8>(earlier).ends_with(bytemuck::cast_slice(own)) {
            self.values.truncate(end);
        }
        self.starts.push(self.values.len() - self.size);
    }

    pub fn get(&self, step: usize) -> &[f64] {
        &self.values[self.starts[step]..][..self.size]
    }
}

/// A Gaussian for each step, in at most n(n + 3)/2 numbers a step.
#[derive(Clone, Debug)]
pub struct Marginals {
    means: Blocks,
    factors: Blocks,
}

impl Marginals {
    pub(super) fn new(dim: usize) -> Self {
        Self { means: Blocks::new(dim), factors: Blocks::new(dim * (dim + 1) / 2) }
    }

    pub(super) fn push(&mut self, mean: &DVector<f64>, factor: &DMatrix<f64>) {
        self.means.push([mean.as_slice()]);
        self.factors
            .push(factor.as_slice().chunks_exact(mean.len()).enumerate().map(|(j, column)| &column[j..]));
    }

    pub(super) fn truncate(&mut self, steps: usize) {
        self.means.starts.truncate(steps);
        self.factors.starts.truncate(steps);
    }

    /// Puts the last step first.
    pub(super) fn reverse(&mut self) {
        self.means.starts.reverse();
        self.factors.starts.reverse();
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.means.starts.len()
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The mean at `step`, which must be below [`len`](Self::len).
    pub fn mean(&self, step: usize) -> &[f64] {
        self.means.get(step)
    }

    /// The means, one row a step.
    pub fn means(&self) -> DMatrix<f64> {
        DMatrix::from_fn(self.len(), self.means.size, |step, i| self.mean(step)[i])
    }

    /// The Gaussian at `step`, which must be below [`len`](Self::len).
    pub fn get(&self, step: usize) -> Gaussian {
        let n = self.means.size;
        let mut factor = vec![0.0; n * n];
        let mut rest = self.factors.get(step);
        for (j, column) in factor.chunks_exact_mut(n).enumerate() {
            column[j..].copy_from_slice(&rest[..n - j]);
            rest = &rest[n - j..];
        }
        Gaussian { mean: self.mean(step).to_vec().into(), factor: DMatrix::from_vec(n, n, factor) }
    }
}
