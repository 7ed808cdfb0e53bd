//! The iterated unscented measurement update, in time and memory linear in the size of a frame.
//!
//! It works in the coordinates u in which the prediction of the d observed coordinates is N(0, I).

use std::f64::consts::TAU;

use faer::MatRef;
use nalgebra::{DMatrix, DVector};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use super::filter::at_step;
use crate::error::{Error, Result};
use crate::gaussian::factor::{add_product, add_scaled, divide, owned, triangularise};
use crate::gaussian::{Gaussian, SigmaRule};
use crate::linalg::{log_sum_exp, view};
use crate::state_space::{Noise, Observation};

/// The iteration ends when the mean moves by fewer standard deviations than this, and no pivot of
/// the factor changes by a greater share.
const SETTLED: f64 = 0.02;

/// How log p(frame | earlier frames) is estimated. Each is exact when the observation is linear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Estimator {
    /// The Gaussian density under the last linearisation. After one iteration that is the textbook
    /// unscented evidence. After more it depends on the frame, so its mass is only near 1.
    #[default]
    Linearised,
    /// Importance sampling from the posterior, with the true likelihood. It is unbiased for the
    /// density, and its draws are seeded by the step.
    Importance {
        /// The number of draws, each of which costs one mean frame.
        draws: usize,
    },
}

/// The settings of the unscented update.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unscented {
    /// The sigma points, for both the observation and the dynamics.
    pub rule: SigmaRule,
    /// The most linearisations. The first is about the prediction, as in the textbook filter, and
    /// each later one is about the last posterior. The default is 5.
    pub iterations: usize,
    /// How the evidence is estimated.
    pub estimator: Estimator,
}

impl Default for Unscented {
    fn default() -> Self {
        Self { rule: SigmaRule::default(), iterations: 5, estimator: Estimator::default() }
    }
}

/// What one frame taught.
#[derive(Clone, Debug)]
pub struct Update {
    /// The state, given this frame too.
    pub posterior: Gaussian,
    /// log p(the frame's present values | earlier frames), by the chosen [`Estimator`].
    pub log_evidence: f64,
}

/// An [`Update`] in the coordinates u, with the frame's squared Mahalanobis distance.
pub(super) struct Standard {
    pub posterior: Gaussian,
    pub log_evidence: f64,
    pub distance: f64,
}

impl Unscented {
    /// Conditions `predicted` on a frame, in which NaN is a missing value.
    ///
    /// Each linearisation asks for 2d + 1 mean frames, and for the noise at its centre.
    pub fn update(
        &self,
        observation: &dyn Observation,
        step: usize,
        predicted: &Gaussian,
        frame: &[f64],
    ) -> Result<Update> {
        let n = predicted.dim();
        let d = observation.reads();
        let width = observation.width();
        if self.iterations == 0 || self.estimator == (Estimator::Importance { draws: 0 }) {
            return Err(Error::Usage(
                "the unscented update needs at least one iteration and one draw".into(),
            ));
        }
        if d == 0 || d > n {
            return Err(Error::Data(format!("the observation reads {d} coordinates of a state of {n}")));
        }
        if frame.len() != width {
            return Err(Error::Data(format!(
                "frame {step} has {} values, and the model has {width}",
                frame.len()
            )));
        }
        if let Some(index) = frame.iter().position(|value| value.is_infinite()) {
            return Err(Error::Data(format!(
                "frame {step}, value {index} is infinite; write NaN for a missing value"
            )));
        }
        if frame.iter().all(|value| value.is_nan()) {
            return Ok(Update { posterior: predicted.clone(), log_evidence: 0.0 });
        }
        let Standard { posterior, log_evidence, .. } =
            self.standard_update(observation, step, &predicted.leading(d), frame)?;
        Ok(Update { posterior: predicted.substitute(&posterior), log_evidence })
    }

    /// One more linearisation, about the posterior `about`.
    pub(super) fn relinearised(
        &self,
        observation: &dyn Observation,
        step: usize,
        prior: &Gaussian,
        frame: &[f64],
        about: &Gaussian,
    ) -> Result<Standard> {
        Problem { settings: self, observation, step, frame, prior }.linearised(Some(about))
    }

    /// The update of a `prior` over the observed coordinates alone.
    pub(super) fn standard_update(
        &self,
        observation: &dyn Observation,
        step: usize,
        prior: &Gaussian,
        frame: &[f64],
    ) -> Result<Standard> {
        let problem = Problem { settings: self, observation, step, frame, prior };
        let mut best = problem.iterate(None)?;
        if let Some(guess) = observation.guess(step, frame) {
            let other = problem.iterate(Some(problem.standardise(guess)?))?;
            if other.log_evidence > best.log_evidence {
                best = other;
            }
        }
        if let Estimator::Importance { draws } = self.estimator {
            best.log_evidence = problem.importance(&best.posterior, draws)?;
        }
        if !best.log_evidence.is_finite() {
            return Err(Error::Numerical(format!(
                "the observation's mean at step {step} is not finite, or is too large"
            )));
        }
        Ok(best)
    }
}

/// One frame to explain.
struct Problem<'a> {
    settings: &'a Unscented,
    observation: &'a dyn Observation,
    step: usize,
    frame: &'a [f64],
    /// The prediction of the observed coordinates.
    prior: &'a Gaussian,
}

impl Problem<'_> {
    /// A guess, as a distribution of u.
    fn standardise(&self, guess: Gaussian) -> Result<Gaussian> {
        guess.check().map_err(at_step(self.step, "the guess"))?;
        if guess.dim() != self.prior.dim() {
            return Err(Error::Data(format!(
                "a guess must have the {} observed coordinates",
                self.prior.dim()
            )));
        }
        let Gaussian { mean, mut factor } = self.prior.standardise(&guess);
        // A slope needs two distinct points.
        factor.set_diagonal(&factor.diagonal().map(|pivot| if pivot.abs() < 1e-6 { 1e-6 } else { pivot }));
        Ok(Gaussian { mean, factor })
    }

    /// Relinearises until the posterior of u settles. With no `start`, begins at the prediction.
    fn iterate(&self, start: Option<Gaussian>) -> Result<Standard> {
        let mut update = self.linearised(start.as_ref())?;
        for _ in 1..self.settings.iterations {
            let next = self.linearised(Some(&update.posterior))?;
            let old = &update.posterior;
            let new = &next.posterior;
            let moved =
                new.factor.solve_lower_triangular(&(&new.mean - &old.mean)).map_or(0.0, |step| step.norm());
            let resized =
                (0..new.dim()).any(|i| (new.factor[(i, i)] / old.factor[(i, i)] - 1.0).abs() > SETTLED);
            update = next;
            if moved < SETTLED && !resized {
                break;
            }
        }
        Ok(update)
    }

    fn noise(&self, latent: &[f64]) -> Result<Noise> {
        let noise = self.observation.noise(self.step, latent);
        noise.check(self.frame.len()).map(|()| noise)
    }

    /// The posterior of u, with the observation linearised under the distribution `about` of u.
    fn linearised(&self, about: Option<&Gaussian>) -> Result<Standard> {
        let d = self.prior.dim();
        let width = self.frame.len();
        let rule = &self.settings.rule;
        let points = match about {
            Some(about) => rule.points(&self.prior.substitute(about)),
            None => rule.points(self.prior),
        };
        let mut images = vec![0.0; (2 * d + 1) * width];
        for (point, image) in points.as_slice().chunks_exact(d).zip(images.chunks_exact_mut(width)) {
            self.observation.mean(self.step, point, image);
        }
        rule.decompose(&mut images, width, d)?;
        let (mean, pairs) = images.split_at_mut(width);
        let mut slopes = owned(MatRef::from_column_major_slice_with_stride(pairs, width, d, 2 * width));
        if let Some(about) = about {
            slopes = divide(slopes, view(&about.factor));
            add_product(mean, -1.0, &slopes, about.mean.as_slice());
        }
        let bends = pairs.chunks_exact(2 * width).map(|pair| &pair[width..]);
        // With u last and reversed, the inverse of its block of the factor is a lower factor again.
        let columns = bends.chain(slopes.as_slice().chunks_exact(width).rev());
        let (factor, log_evidence) =
            information(self.frame, mean, &self.noise(&points.as_slice()[..d])?, columns);
        let last = factor.nrows() - 1;
        let root = view(&factor).submatrix(last - d, last - d, d, d).transpose().reverse_rows_and_cols();
        let spread = divide(DMatrix::identity(d, d), root);
        let mut mean = DVector::zeros(d);
        for (j, column) in spread.as_slice().chunks_exact(d).enumerate() {
            add_scaled(mean.as_mut_slice(), factor[(last, last - 1 - j)], column);
        }
        Ok(Standard {
            posterior: Gaussian { mean, factor: spread },
            log_evidence,
            distance: factor[(last, last)].powi(2),
        })
    }

    /// log of the mean of p(frame | u) p(u) / q(u) over draws from the posterior q.
    fn importance(&self, proposal: &Gaussian, draws: usize) -> Result<f64> {
        let mut rng = StdRng::seed_from_u64(self.step as u64);
        let standard = Gaussian::isotropic(DVector::zeros(proposal.dim()), 1.0);
        let mut image = vec![0.0; self.frame.len()];
        let weights = (0..draws).map(|_| {
            let u = proposal.sample(&mut rng);
            let latent = &self.prior.mean + &self.prior.factor * &u;
            self.observation.mean(self.step, latent.as_slice(), &mut image);
            let (_, likelihood) =
                information(self.frame, &image, &self.noise(latent.as_slice())?, std::iter::empty());
            Ok(likelihood + standard.log_density(&u) - proposal.log_density(&u))
        });
        Ok(log_sum_exp(&weights.collect::<Result<Vec<_>>>()?) - (draws as f64).ln())
    }
}

/// For frame ~ N(mean, R + EEᵀ), where E holds the noise's columns and then `columns`: the lower
/// factor of [N b; bᵀ eᵀR⁻¹e], with N = I + EᵀR⁻¹E and b = EᵀR⁻¹e, and the log density.
///
/// The last pivot squared is eᵀR⁻¹e − bᵀN⁻¹b, here found without that subtraction.
fn information<'a>(
    frame: &[f64],
    mean: &[f64],
    noise: &'a Noise,
    columns: impl Iterator<Item = &'a [f64]>,
) -> (DMatrix<f64>, f64) {
    let width = frame.len();
    let variances = noise.variances.as_slice();
    let weights: Vec<f64> = frame
        .iter()
        .zip(variances)
        .map(|(value, variance)| if value.is_nan() { 0.0 } else { 1.0 / variance.sqrt() })
        .collect();
    let shared = noise.columns.as_ref().map_or(&[][..], |columns| columns.as_slice());
    let columns: Vec<&[f64]> = shared.chunks_exact(width).chain(columns).collect();
    let count = columns.len();
    let stride = width + columns.len();
    let mut stacked = vec![0.0; stride * (count + 1)];
    for (j, (target, column)) in stacked.chunks_exact_mut(stride).zip(columns).enumerate() {
        target
            .iter_mut()
            .zip(column)
            .zip(&weights)
            .for_each(|((slot, value), weight)| *slot = value * weight);
        target[width + j] = 1.0;
    }
    for (((slot, value), mean), weight) in
        stacked[count * stride..].iter_mut().zip(frame).zip(mean).zip(&weights)
    {
        *slot = if value.is_nan() { 0.0 } else { (value - mean) * weight };
    }
    let mut factor = triangularise(MatRef::from_row_major_slice(&stacked, count + 1, stride));
    for j in 0..count {
        // N ≥ I, so a smaller pivot is rounding.
        if factor[(j, j)] < 1.0 {
            factor[(j, j)] = 1.0;
        }
    }
    let present = weights.iter().filter(|&&weight| weight > 0.0);
    let log_scale = log_product(present.clone().copied()) - log_product((0..count).map(|j| factor[(j, j)]));
    let log_density = log_scale - 0.5 * (factor[(count, count)].powi(2) + present.count() as f64 * TAU.ln());
    (factor, log_density)
}

/// log Π xᵢ, with a logarithm only when the product is about to leave the range.
fn log_product(values: impl Iterator<Item = f64>) -> f64 {
    let (total, rest) =
        values.fold((0.0, 1.0), |(total, product): (f64, f64), value| match product * value {
            product @ 1e-100..1e100 => (total, product),
            product => (total + product.ln(), 1.0),
        });
    total + rest.ln()
}
