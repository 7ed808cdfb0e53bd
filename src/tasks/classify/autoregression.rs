//! The density of a path under a stationary autoregression for each class, with Student's t errors.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{cholesky, mul, outer, solve_lower, view};

const FREEDOM: f64 = 8.0;
/// Each class is lent so many frames of all classes' moments for each of its regressors.
const POOLING: f64 = 2.0;
/// Steps that are held in memory at one time.
const BATCH: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Autoregressions {
    /// For each class in turn, the rows that turn a step into its whitened error.
    whitening: DMatrix<f64>,
    /// For each class, the log determinant of the error's scale matrix.
    log_determinants: Vec<f64>,
}

/// The frames that predict the next: fewer where they are wide.
fn order(dim: usize) -> usize {
    (24 / dim).clamp(2, 8)
}

/// The values in a step.
fn step_len(dim: usize) -> usize {
    1 + (order(dim) + 1) * dim
}

/// Each frame but the first as a column (1, its past, itself), in batches. The first frame stands for all before it.
fn steps(path: &DMatrix<f32>) -> impl Iterator<Item = DMatrix<f64>> {
    let dim = path.nrows();
    (1..path.ncols()).step_by(BATCH).map(move |start| {
        let times = start..path.ncols().min(start + BATCH);
        let mut values = Vec::with_capacity(times.len() * step_len(dim));
        for t in times.clone() {
            values.push(1.0);
            for lag in (0..=order(dim)).rev() {
                let frame = &path.as_slice()[t.saturating_sub(lag) * dim..][..dim];
                values.extend(frame.iter().map(|&value| f64::from(value)));
            }
        }
        DMatrix::from_vec(step_len(dim), times.len(), values)
    })
}

/// The sum of ssᵀ over the steps s of some paths. Its first entry counts them.
pub(super) fn scatter<'a>(paths: impl Iterator<Item = &'a DMatrix<f32>>, dim: usize) -> DMatrix<f64> {
    let zero = DMatrix::zeros(step_len(dim), step_len(dim));
    paths.flat_map(steps).fold(zero, |sum, steps| sum + outer(view(&steps)))
}

impl Autoregressions {
    /// From the [`scatter`] of each class.
    pub fn fit(scatters: &[DMatrix<f64>], dim: usize) -> Result<Self> {
        let size = step_len(dim);
        let pooled = scatters.iter().sum::<DMatrix<f64>>();
        let lent = &pooled * (POOLING * size as f64 / pooled[0].max(1.0));
        // The last rows of the inverse Cholesky factor of a step's moment regress its frame on the rest.
        let one = |own: &DMatrix<f64>| {
            let sum = own + &lent;
            // With few frames for its regressors, a fit would claim to be exact.
            let white = 1e-6 + 0.1 * (size as f64 / (pooled[0] + size as f64)).powi(2);
            let factor = cholesky(&(&sum / sum[0].max(1.0) + DMatrix::identity(size, size) * white))?;
            let log_determinant = 2.0 * (size - dim..size).map(|i| factor[(i, i)].ln()).sum::<f64>();
            Ok((solve_lower(&factor, DMatrix::identity(size, size)), log_determinant))
        };
        let (inverses, log_determinants): (Vec<_>, _) =
            scatters.par_iter().map(one).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let entry = |row: usize, column: usize| inverses[row / dim][(size - dim + row % dim, column)];
        Ok(Self { whitening: DMatrix::from_fn(inverses.len() * dim, size, entry), log_determinants })
    }

    /// log p(the later frames | the first, class) for each class.
    pub fn log_densities(&self, path: &DMatrix<f32>) -> Vec<f64> {
        let dim = path.nrows();
        let classes = self.log_determinants.len();
        let peak = log_student(0.0, dim, FREEDOM)(0.0);
        let peaks = |log_determinant: &f64| (path.ncols() - 1) as f64 * (peak - 0.5 * log_determinant);
        let mut totals: Vec<f64> = self.log_determinants.iter().map(peaks).collect();
        for steps in steps(path) {
            // One logarithm serves the product of a few steps.
            for few in mul(&self.whitening, &steps).as_slice().chunks(8 * classes * dim) {
                for (class, total) in totals.iter_mut().enumerate() {
                    let square = |step: &[f64]| step[class * dim..][..dim].iter().map(|e| e * e).sum::<f64>();
                    let bases = few.chunks_exact(classes * dim).map(|step| 1.0 + square(step) / FREEDOM);
                    *total -= 0.5 * (FREEDOM + dim as f64) * bases.product::<f64>().ln();
                }
            }
        }
        totals
    }

    /// Whether all sizes agree.
    pub fn has_shape(&self, dim: usize, classes: usize) -> bool {
        self.whitening.shape() == (classes * dim, step_len(dim)) && self.log_determinants.len() == classes
    }
}
