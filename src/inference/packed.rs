//! Long runs of Gaussians, packed end to end without the zeros of their factors.

use nalgebra::{DMatrix, DVector};

use crate::gaussian::Gaussian;

/// A Gaussian for each step, in n(n + 3)/2 numbers a step.
#[derive(Clone, Debug)]
pub struct Marginals {
    dim: usize,
    values: Vec<f64>,
}

impl Marginals {
    pub(super) fn new(dim: usize) -> Self {
        Self { dim, values: Vec::new() }
    }

    fn stride(&self) -> usize {
        self.dim * (self.dim + 3) / 2
    }

    pub(super) fn push(&mut self, mean: &DVector<f64>, factor: &DMatrix<f64>) {
        self.values.extend_from_slice(mean.as_slice());
        for (j, column) in factor.as_slice().chunks_exact(self.dim).enumerate() {
            self.values.extend_from_slice(&column[j..]);
        }
    }

    pub(super) fn truncate(&mut self, steps: usize) {
        self.values.truncate(steps * self.stride());
    }

    /// Puts the last step first.
    pub(super) fn reverse(&mut self) {
        let stride = self.stride();
        self.values.reverse();
        self.values.chunks_exact_mut(stride).for_each(<[f64]>::reverse);
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.values.len() / self.stride()
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The mean at `step`, which must be below [`len`](Self::len).
    pub fn mean(&self, step: usize) -> &[f64] {
        &self.values[step * self.stride()..][..self.dim]
    }

    /// The means, one row a step.
    pub fn means(&self) -> DMatrix<f64> {
        DMatrix::from_fn(self.len(), self.dim, |step, i| self.mean(step)[i])
    }

    /// The Gaussian at `step`, which must be below [`len`](Self::len).
    pub fn get(&self, step: usize) -> Gaussian {
        let n = self.dim;
        let (mut factor, mut rest) = (vec![0.0; n * n], &self.values[step * self.stride() + n..]);
        for (j, column) in factor.chunks_exact_mut(n).enumerate() {
            column[j..].copy_from_slice(&rest[..n - j]);
            rest = &rest[n - j..];
        }
        Gaussian { mean: self.mean(step).to_vec().into(), factor: DMatrix::from_vec(n, n, factor) }
    }
}
