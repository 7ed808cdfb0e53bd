//! Straightens the latents.
//!
//! Eigenvectors are cosines of the true state, so its steps look small near the edges. A smooth map
//! φ is fitted that makes the steps most likely under the prior, Jacobian included:
//! it minimises Σₜ −log t(errorₜ(φ)) − log|∂φ/∂z|, for Student's t.

use nalgebra::{DMatrix, DVector, Matrix2, Matrix4};
use serde::{Deserialize, Serialize};

use super::chain::VelocityPrior;
use super::expansion::Expansion;
use super::landmarks::{kernel_features, nearest_gap};
use crate::error::Result;
use crate::inverse::kernel::Kernel;
use crate::linalg::Neighbours;
use crate::linalg::{
    centred, cholesky, evenly_spaced, farthest_points, minimise, mul, mul_tr, quantile, second_moment,
    side_by_side, solve_lower, squared_distances, symmetric_eigen,
};

/// Beyond this many latents, frames are too sparse to show how the steps vary.
const MOST_LATENTS: usize = 4;
const CENTRES_PER_LATENT: usize = 18;
const FRAMES_PER_CENTRE: usize = 12;
/// Student's degrees of freedom: a bounce or a cut is an outlier, not a sign of stretching.
const TAIL: f64 = 4.0;
const EVALUATIONS: usize = 12;
const STIFFNESS: f64 = 2e-4;
/// Below this Jacobian its logarithm continues as a line, so that a fold is costly but finite.
const FOLD: f64 = 0.05;

/// φ(z) = Lz + a sum of Gaussian bumps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Warp {
    linear: DMatrix<f64>,
    centres: DMatrix<f64>,
    bumps: Expansion,
}

/// Whether there are frames enough to unwarp, and they fill their space. On a curve in a plane the
/// Jacobian could be raised without bound.
pub(super) fn can_unwarp(latents: &DMatrix<f64>) -> Result<bool> {
    let (dim, frames) = latents.shape();
    if dim > MOST_LATENTS || frames < dim * CENTRES_PER_LATENT * FRAMES_PER_CENTRE {
        return Ok(false);
    }
    let index = Neighbours::new(latents);
    let roundness = |probe: usize| {
        let near: Vec<usize> = index
            .nearest(latents.column(probe).as_slice(), frames / 20)
            .iter()
            .map(|hit| hit.index)
            .collect();
        let spread = symmetric_eigen(&second_moment(&centred(latents.select_columns(&near)).1))?.0;
        Ok(spread[dim - 1] / (spread[0] + f64::MIN_POSITIVE))
    };
    Ok(quantile(evenly_spaced(frames, 31).into_iter().map(roundness).collect::<Result<Vec<_>>>()?, 0.5)
        > 0.15)
}

impl Warp {
    /// Fits φ to sequences of centred latents.
    pub fn fit(sequences: &[DMatrix<f64>], prior: VelocityPrior) -> Result<Self> {
        let all = side_by_side(sequences);
        let (dim, frames) = all.shape();
        let centres = all.select_columns(&farthest_points(&all, dim * CENTRES_PER_LATENT).0);
        let kernel = Kernel::Gaussian { width: 1.5 * nearest_gap(&centres).sqrt() };
        let size = dim + centres.ncols();
        let basis = |latents: &DMatrix<f64>| {
            let mut basis = kernel_features(kernel, &centres, latents).insert_rows(0, dim, 0.0);
            basis.rows_mut(0, dim).copy_from(latents);
            basis
        };
        let errors = prior.errors(&sequences.iter().map(basis).collect::<Vec<_>>());
        let probes = all.select_columns(&evenly_spaced(frames, 2000));
        let at_probes = basis(&probes);
        // Column `dim * probe + axis` is the basis's derivative along that axis.
        let slopes =
            DMatrix::from_fn(size, dim * probes.ncols(), |i, column| match (column / dim, column % dim) {
                (_, axis) if i < dim => f64::from(i == axis),
                (probe, axis) => {
                    2.0 * kernel.slope(at_probes[(i, probe)])
                        * (probes[(axis, probe)] - centres[(axis, i - dim)])
                }
            });

        let roughness = second_moment(&errors);
        let mut start = DMatrix::zeros(dim, size);
        let whitening =
            solve_lower(&cholesky(&roughness.view((0, 0), (dim, dim)).into())?, DMatrix::identity(dim, dim));
        start.columns_mut(0, dim).copy_from(&whitening);
        let volume = whitening.determinant();
        let mut penalty =
            kernel_features(kernel, &centres, &centres) + DMatrix::identity(size - dim, size - dim) * 1e-6;
        penalty = penalty.insert_rows(0, dim, 0.0).insert_columns(0, dim, 0.0)
            * (STIFFNESS / volume.powf(2.0 / dim as f64));

        // In the variables U = WR, with RRᵀ the cost's quadratic part, the problem is well conditioned.
        let root = cholesky(&(roughness + &penalty))?;
        let errors = solve_lower(&root, errors);
        let slopes = solve_lower(&root, slopes);
        let penalty = solve_lower(&root, solve_lower(&root, penalty).transpose());
        let best = minimise((start * &root).as_slice().to_vec(), EVALUATIONS, |point| {
            let weights = DMatrix::from_column_slice(dim, size, point);
            let term = |basis: &DMatrix<f64>, cost: &dyn Fn(&mut DMatrix<f64>) -> f64| {
                let mut values = mul(&weights, basis);
                (cost(&mut values), mul_tr(&values, basis))
            };
            let (steps, volumes) = rayon::join(
                || term(&errors, &step_cost),
                || term(&slopes, &|jacobians| volume_cost(jacobians, volume)),
            );
            let gradient = &weights * &penalty;
            (steps.0 + volumes.0 + 0.5 * weights.dot(&gradient), (steps.1 + volumes.1 + gradient).data.into())
        });
        let weights = DMatrix::from_vec(dim, size, best) * solve_lower(&root, DMatrix::identity(size, size));
        let bumps = Expansion {
            kernel,
            coefficients: weights.columns(dim, size - dim).into(),
            offset: DVector::zeros(dim),
        };
        Ok(Self { linear: weights.columns(0, dim).into(), centres, bumps })
    }

    /// φ of each column.
    pub fn apply(&self, latents: &DMatrix<f64>) -> DMatrix<f64> {
        self.bumps.apply(squared_distances(&self.centres, latents)) + &self.linear * latents
    }

    /// Makes it z ↦ Aφ(z) + b.
    pub fn follow_with(&mut self, matrix: &DMatrix<f64>, offset: &DVector<f64>) {
        self.linear = matrix * &self.linear;
        self.bumps.follow_with(matrix, offset);
    }

    pub fn has_dim(&self, dim: usize) -> bool {
        self.linear.shape() == (dim, dim)
            && self.centres.nrows() == dim
            && self.bumps.has_shape(dim, self.centres.ncols())
    }
}

/// The mean of −log t over the columns of `steps`, which are replaced by its gradient.
fn step_cost(steps: &mut DMatrix<f64>) -> f64 {
    let (dim, frames) = steps.shape();
    let power = (TAIL + dim as f64) / frames as f64;
    let cost = |step: &mut [f64]| {
        let size = TAIL + step.iter().map(|value| value * value).sum::<f64>();
        step.iter_mut().for_each(|value| *value *= power / size);
        0.5 * power * size.ln()
    };
    steps.as_mut_slice().chunks_exact_mut(dim).map(cost).sum()
}

/// The mean of −log(det J / volume) over square blocks J, which are replaced by its gradient.
fn volume_cost(jacobians: &mut DMatrix<f64>, volume: f64) -> f64 {
    let dim = jacobians.nrows();
    let share = dim as f64 / jacobians.ncols() as f64;
    let cost = |block: &mut [f64]| {
        let padded =
            |i: usize, j: usize| if i < dim && j < dim { block[j * dim + i] } else { f64::from(i == j) };
        let (determinant, inverse) = if dim <= 2 {
            let small = Matrix2::from_fn(padded);
            (small.determinant(), small.try_inverse().unwrap_or_default().fixed_resize(0.0))
        } else {
            let large = Matrix4::from_fn(padded);
            (large.determinant(), large.try_inverse().unwrap_or_default())
        };
        let size = determinant / volume;
        let bounded = size.max(FOLD);
        for (j, column) in block.chunks_exact_mut(dim).enumerate() {
            column
                .iter_mut()
                .enumerate()
                .for_each(|(i, slot)| *slot = -share * size / bounded * inverse[(j, i)]);
        }
        -share * (bounded.ln() + (size - bounded) / FOLD)
    };
    jacobians.as_mut_slice().chunks_exact_mut(dim * dim).map(cost).sum()
}
