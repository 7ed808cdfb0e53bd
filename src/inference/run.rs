//! Whole sequences: the unscented filter and smoother, and draws from the model.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngCore};
use rand_distr::StandardNormal;

use super::filter::at_step;
use super::{Filter, Marginals, Posterior, Smoother, Unscented};
use crate::error::{Error, Result};
use crate::gaussian::{Gaussian, check_values, perturb};
use crate::sequence::Sequence;
use crate::state_space::{Dynamics, Observation};

/// The state at each step given the frames so far, and log p(frame | earlier frames) for each.
/// Frame t is step t, and NaN is a missing value. The terms sum to log p(frames).
pub fn filter(
    dynamics: &dyn Dynamics,
    observation: &dyn Observation,
    frames: &Sequence,
    settings: &Unscented,
) -> Result<(Marginals, Vec<f64>)> {
    let mut filter = Filter::new(dynamics.start(), settings.rule)?;
    let mut states = Marginals::new(filter.belief().dim());
    let log_evidence = for_each_frame(frames, |step, frame| {
        let update = settings.update(observation, step, filter.predict(dynamics)?, frame)?;
        states.push(&update.posterior.mean, &update.posterior.factor);
        filter.accept(update.posterior).map(|()| update.log_evidence)
    })?;
    Ok((states, log_evidence))
}

/// The posterior over the whole path, and the same terms of evidence as [`filter`] gives.
pub fn smooth(
    dynamics: &dyn Dynamics,
    observation: &dyn Observation,
    frames: &Sequence,
    settings: &Unscented,
) -> Result<(Posterior, Vec<f64>)> {
    let mut smoother = Smoother::new(dynamics.start(), settings.rule)?;
    let log_evidence = for_each_frame(frames, |step, frame| {
        let update = settings.update(observation, step, smoother.predict(dynamics)?, frame)?;
        smoother.accept(update.posterior).map(|()| update.log_evidence)
    })?;
    Ok((smoother.finish(), log_evidence))
}

fn for_each_frame(
    frames: &Sequence,
    mut visit: impl FnMut(usize, &[f64]) -> Result<f64>,
) -> Result<Vec<f64>> {
    let mut frame = vec![0.0; frames.width()];
    let terms = (0..frames.len()).map(|step| {
        frames.values().copy_to(step * frames.width(), &mut frame);
        visit(step, &frame)
    });
    terms.collect()
}

/// One path of the dynamics from their start, one row a step.
pub fn sample_path(dynamics: &dyn Dynamics, steps: usize, rng: &mut dyn RngCore) -> Result<DMatrix<f64>> {
    let start: Gaussian = dynamics.start();
    start.check()?;
    let mut path = DMatrix::zeros(steps, start.dim());
    let mut state = start.sample(rng);
    for step in 0..steps {
        if step > 0 {
            state = dynamics.draw(step - 1, &state, rng);
        }
        if state.len() != start.dim() {
            return Err(Error::Data(format!("the draw for step {step} does not keep the state's size")));
        }
        check_values("the state", state.as_slice()).map_err(at_step(step, "the draw"))?;
        path.row_mut(step).tr_copy_from(&state);
    }
    Ok(path)
}

/// One draw of the whole model: the path, one row a step, and its noisy frames.
pub fn simulate(
    dynamics: &dyn Dynamics,
    observation: &dyn Observation,
    steps: usize,
    rng: &mut dyn RngCore,
) -> Result<(DMatrix<f64>, Sequence)> {
    let path = sample_path(dynamics, steps, rng)?;
    let d = observation.reads();
    let width = observation.width();
    if d > path.ncols() {
        return Err(Error::Data(format!(
            "the observation reads {d} coordinates of a state of {}",
            path.ncols()
        )));
    }
    let mut values = Vec::with_capacity(steps * width);
    for (step, state) in path.row_iter().enumerate() {
        let latent: Vec<f64> = state.iter().take(d).copied().collect();
        let mut frame = DVector::zeros(width);
        let noise = observation.noise(step, &latent);
        noise.check(width)?;
        observation.mean(step, &latent, frame.as_mut_slice());
        check_values("the mean frame", frame.as_slice()).map_err(at_step(step, "the observation"))?;
        if let Some(columns) = &noise.columns {
            frame = perturb(frame, columns, rng);
        }
        let spread =
            noise.variances.iter().map(|variance| variance.sqrt() * rng.sample::<f64, _>(StandardNormal));
        values.extend(frame.iter().zip(spread).map(|(mean, noise)| mean + noise));
    }
    Ok((path, Sequence::new(values, &[width])?))
}
