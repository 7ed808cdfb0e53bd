//! Learning a GPDM's hyperparameters from paths, and refining the paths against their observations.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::kernel::{centre_columns, descend, scale_columns};
use super::{GpdmKernel, GpdmPrior};
use crate::error::{Error, Result};
use crate::gaussian::check_matrix;
use crate::linalg::{cholesky, mul, side_by_side, solve_cholesky, tr_mul};
use crate::progress::Progress;

/// The variance of the positions, and then of the steps, in the widths from which the search starts.
/// Steps are the noisier, so the RBF looks mostly at positions.
const FIRST_VARIANCES: [f64; 2] = [3.0, 0.4];

/// How a GPDM is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpdmSettings {
    /// 1 or 2: how many steps the next one depends on. The default is 2.
    pub order: usize,
    /// The most inducing points in the predictor. The default is 256.
    pub inducing: usize,
    /// The most evaluations in each search by L-BFGS. The default is 40.
    pub evaluations: usize,
}

impl Default for GpdmSettings {
    fn default() -> Self {
        Self { order: 2, inducing: 256, evaluations: 40 }
    }
}

impl GpdmPrior {
    /// The prior on increments whose kernel best explains `paths`. It does not depend on the units or
    /// the origin of any latent, and its cost is linear in the number of steps.
    pub fn learn(paths: &[DMatrix<f64>], settings: &GpdmSettings, progress: &Progress) -> Result<Self> {
        Self::learn_driven(paths, 0, settings, progress)
    }

    /// The same for paths whose last so many columns are `known` inputs, of about unit size.
    pub(crate) fn learn_driven(
        paths: &[DMatrix<f64>],
        known: usize,
        settings: &GpdmSettings,
        progress: &Progress,
    ) -> Result<Self> {
        let order = settings.order;
        let d = paths.first().map_or(0, DMatrix::ncols) - known;
        let unit = |inputs: usize| GpdmKernel::isotropic(inputs, 1.0, 1.0, 1.0, 1.0);
        let mut prior = Self { increments: true, ..Self::new(order, unit(order.min(64) * d))? };
        let p = order * d + known;
        prior.kernel = unit(p);
        let (inputs, steps) = prior.transitions(paths)?;
        prior.centre = (0..d).map(|k| inputs.column(k).mean()).collect();
        let centred = centre_columns(&inputs);
        let spreads = deviations(&centred);
        prior.start = (0..d).map(|k| usable(spreads[k].max(1e-9 * prior.centre[k].abs()))).collect();

        // A latent's unit is what a linear model leaves of its steps, so the cleanest ones count most.
        let standard =
            scale_columns(&centred, (0..p).map(|k| 1.0 / spreads[k].max(1e-6 * prior.start[k % d])));
        let ridge = DMatrix::from_diagonal_element(p, p, 1e-8 * inputs.nrows() as f64);
        let weights =
            solve_cholesky(&cholesky(&(tr_mul(&standard, &standard) + ridge))?, tr_mul(&standard, &steps));
        let freedom = (inputs.nrows() as f64 / inputs.nrows().saturating_sub(p).max(1) as f64).sqrt();
        let left = deviations(&(&steps - mul(&standard, &weights)));
        let whole = deviations(&steps);
        let floor = |k: usize| if inputs.nrows() > 2 * p { 1e-3 } else { 0.3 } * whole[k];
        prior.scales = (0..d).map(|k| (left[k] * freedom).max(floor(k)).max(1e-6 * prior.start[k])).collect();

        let (inputs, targets) = prior.transitions(paths)?;
        let lags = spreads[..order * d].chunks(d).enumerate().flat_map(|(lag, spreads)| {
            let variance =
                if lag == 0 { FIRST_VARIANCES[0] } else { FIRST_VARIANCES[1] / (order - 1) as f64 };
            metric(spreads, &prior.scales).into_iter().map(move |unit| unit * variance)
        });
        let sharpness = lags
            .chain(
                spreads[order * d..]
                    .iter()
                    .map(|spread| FIRST_VARIANCES[1] / known as f64 / usable(*spread).powi(2)),
            )
            .collect();
        let power = (targets.norm_squared() / targets.len() as f64).max(1.0);
        let start = GpdmKernel {
            linear: (0..p).map(|k| power / d as f64 / spreads[k].max(prior.scales[k % d]).powi(2)).collect(),
            rbf: 1.0,
            sharpness,
            noise: 0.5,
        };
        prior.kernel = start.learn(&inputs, &targets, false, settings.evaluations, progress)?;
        Ok(prior)
    }

    /// The prior moved towards smoothed `paths`, whose process noise is known to have these `deviations`.
    /// Their own steps are smoother than that, so the kernel's noise is not learned from them.
    pub(crate) fn relearned(
        &self,
        paths: &[DMatrix<f64>],
        deviations: Vec<f64>,
        evaluations: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let log_ratios = self.scales.iter().zip(&deviations).map(|(old, new)| (old / new).ln());
        let gain = (2.0 * log_ratios.sum::<f64>() / deviations.len() as f64).exp();
        let linear = self.kernel.linear.iter().map(|weight| weight * gain).collect();
        let kernel = GpdmKernel { linear, rbf: self.kernel.rbf * gain, noise: 1.0, ..self.kernel.clone() };
        let mut prior = Self { kernel, scales: deviations, ..self.clone() };
        if evaluations > 0 {
            let (inputs, targets) = prior.transitions(paths)?;
            prior.kernel = prior.kernel.learn(&inputs, &targets, true, evaluations, progress)?;
        }
        Ok(prior)
    }

    /// Moves `paths` towards the balanced MAP estimate, which maximises
    /// log p(observations | paths) + (D/d) log p(paths).
    ///
    /// The likelihood is a GPLVM's, with a kernel learned on the paths as given. Both kernels then stay
    /// fixed, since otherwise the latents would shrink without end. Each path has observations with a
    /// row for each step and D columns, none missing. Long data is scored in interleaved blocks.
    pub fn refine(
        &self,
        paths: &[DMatrix<f64>],
        observations: &[DMatrix<f64>],
        settings: &GpdmSettings,
        progress: &Progress,
    ) -> Result<Vec<DMatrix<f64>>> {
        self.transitions(paths)?;
        let d = self.latents();
        let width = observations.first().map_or(0, DMatrix::ncols);
        if observations.len() != paths.len() || width == 0 {
            return Err(Error::Data("each path needs its observations".into()));
        }
        for (index, (path, frames)) in paths.iter().zip(observations).enumerate() {
            check_matrix(&format!("the matrix of observations {index}"), frames, path.nrows(), width)?;
        }
        let frames = centre_columns(&stack(observations));
        let frames = &frames / usable(frames.norm() / (frames.len() as f64).sqrt());
        let first = stack(paths);
        let centred = |latents: &DMatrix<f64>| {
            DMatrix::from_fn(latents.nrows(), d, |i, k| latents[(i, k)] - self.centre[k])
        };
        let sharpness = metric(&deviations(&centred(&first)), &self.scales);
        let start = GpdmKernel { linear: sharpness.clone(), rbf: 1.0, sharpness, noise: 0.1 };
        let camera = start.learn(&centred(&first), &frames, false, settings.evaluations, progress)?;

        // The free variables are shifts in units of the scales, in which the cost is well conditioned.
        let shifted = |free: &[f64]| {
            &first + scale_columns(&DMatrix::from_column_slice(first.nrows(), d, free), self.scales.clone())
        };
        let balance = width as f64 / d as f64;
        let best = descend(vec![0.0; first.len()], settings.evaluations, progress, |free| {
            let latents = shifted(free);
            let paths = unstack(&latents, paths);
            let (inputs, targets) = self.transitions(&paths)?;
            let prior = self.pull_back(&paths, &self.kernel.regress_in_blocks(&inputs, &targets)?);
            let seen = camera.regress_in_blocks(&centred(&latents), &frames)?;
            let slope = scale_columns(
                &(seen.inputs / balance + stack(&prior.paths)),
                self.scales.iter().map(|scale| -scale),
            );
            Ok((-seen.log_density / balance - prior.log_density, slope.data.into()))
        })?;
        Ok(unstack(&shifted(&best), paths))
    }
}

/// The root mean square of each column.
fn deviations(matrix: &DMatrix<f64>) -> Vec<f64> {
    matrix.column_iter().map(|column| column.norm() / (matrix.nrows() as f64).sqrt()).collect()
}

/// A scale to divide by: a constant has none, so any will do.
fn usable(scale: f64) -> f64 {
    if scale > 0.0 { scale } else { 1.0 }
}

/// Inverse squared widths under which the data has unit total variance, shared out as the cube of each
/// coordinate's spread over its noise.
fn metric(spreads: &[f64], scales: &[f64]) -> Vec<f64> {
    let clarity: Vec<f64> =
        spreads.iter().zip(scales).map(|(spread, scale)| (spread / scale).max(1.0)).collect();
    let total: f64 = clarity.iter().map(|clarity| clarity.powi(3)).sum();
    clarity.iter().zip(scales).map(|(clarity, scale)| clarity / (scale * scale * total)).collect()
}

/// The rows of all the parts, one part after another.
fn stack(parts: &[DMatrix<f64>]) -> DMatrix<f64> {
    side_by_side(&parts.iter().map(DMatrix::transpose).collect::<Vec<_>>()).transpose()
}

/// Cuts stacked rows into parts as long as those of `like`.
fn unstack(rows: &DMatrix<f64>, like: &[DMatrix<f64>]) -> Vec<DMatrix<f64>> {
    let cut = |first: &mut usize, part: &DMatrix<f64>| {
        *first += part.nrows();
        Some(rows.rows(*first - part.nrows(), part.nrows()).into())
    };
    like.iter().scan(0, cut).collect()
}
