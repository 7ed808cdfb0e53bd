//! The backward pass, and each frame's estimate given all the others.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::forward::{Belief, Forward, Single};
use super::{Motion, Process};
use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::generator::{Estimate, Updater};
use crate::inference::Posterior;
use crate::linalg::{cholesky, solve_cholesky};
use crate::prior::smooth_anchored;

/// Frames that one thread estimates in a row, sharing solvers.
const RUN: usize = 512;

/// The latents at `step` given every frame but its own: predicted × smoothed / filtered.
fn without_own_frame(path: &Posterior, step: usize, dim: usize) -> Result<Gaussian> {
    let beliefs = [(path.predicted(step), 1.0), (path.smoothed(step), 1.0), (path.filtered(step), -1.0)]
        .map(|(state, sign)| (state.leading(dim), sign));
    let (mut precision, mut pull) = (DMatrix::zeros(dim, dim), DMatrix::zeros(dim, 1));
    for (belief, sign) in &beliefs {
        let own = solve_cholesky(&belief.factor, DMatrix::identity(dim, dim)) * *sign;
        pull += &own * &belief.mean;
        precision += own;
    }
    let covariance = solve_cholesky(&cholesky(&precision)?, DMatrix::identity(dim, dim));
    Ok(Gaussian { mean: &covariance * pull.column(0), factor: cholesky(&covariance)? })
}

impl Process {
    /// Each frame without its noise, given all `frames`, whose noise exceeds the model's by `extra`.
    pub fn smooth(&self, frames: &[Measurement], extra: f64, with_spread: bool) -> Result<Vec<Estimate>> {
        let mut forward = Forward::start(self, extra, true)?;
        let extras =
            frames.iter().map(|frame| Ok(forward.step(self, frame)?.extra)).collect::<Result<Vec<f64>>>()?;
        let (mut paths, mut steps, mut anchored) = (Vec::new(), Vec::new(), Vec::new());
        match (forward.belief, &self.motion) {
            (Belief::Anchored { records: Some(records), .. }, Motion::Successors(successors)) => {
                anchored = smooth_anchored(successors, &records)?
            }
            (Belief::Single(Single::Recorded { current, ended }), _) => {
                paths = ended;
                paths.push(current.finish());
                let seen = |index: usize| paths[index].len() - usize::from(index + 1 < paths.len());
                steps = (0..paths.len())
                    .flat_map(|index| (0..seen(index)).map(move |step| (index, step)))
                    .collect();
            }
            _ => {}
        }
        let dim = self.atlas.dim();
        let estimate = |updater: &mut Updater, t: usize| {
            let Some(&(index, step)) = steps.get(t) else {
                return updater.complete(&self.atlas, &anchored[t], &frames[t], extras[t], with_spread);
            };
            let posterior = paths[index].smoothed(step).leading(dim);
            // Where rounding spoils the division, the prediction is a safe stand-in.
            let prior = (!self.atlas.is_linear()).then(|| {
                without_own_frame(&paths[index], step, dim)
                    .unwrap_or_else(|_| paths[index].predicted(step).leading(dim))
            });
            self.estimate(
                updater,
                prior.as_ref().unwrap_or(&posterior),
                &posterior,
                &frames[t],
                extras[t],
                with_spread,
            )
        };
        let run = |first: usize| {
            let mut updater = Updater::new(&self.atlas);
            (first..frames.len().min(first + RUN)).map(move |t| estimate(&mut updater, t))
        };
        (0..frames.len()).into_par_iter().step_by(RUN).flat_map_iter(run).collect()
    }

    /// The variance by which the noise of `frames` exceeds the model's, by greatest evidence.
    pub fn extra_noise(&self, frames: &[Measurement]) -> Result<f64> {
        // A smaller gain than this is no reason to doubt the model's own level.
        let convincing = 5.0 + 0.1 * frames.len() as f64;
        let evidence = |extra: f64| {
            Ok((self.log_evidence(frames, extra)? - if extra > 0.0 { convincing } else { 0.0 }, extra))
        };
        let best = |candidates: Vec<f64>| -> Result<f64> {
            let scores = candidates.into_par_iter().map(evidence).collect::<Result<Vec<_>>>()?;
            Ok(scores.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |best| best.1))
        };
        let coarse = best([0.0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0].to_vec())?;
        if coarse > 0.0 {
            best([0.25, 0.5, 1.0, 2.0, 4.0, 8.0].map(|factor| coarse * factor).to_vec())
        } else {
            Ok(0.0)
        }
    }
}
