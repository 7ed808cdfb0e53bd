//! What follows the frames that a pass has seen.

use nalgebra::DVector;
use rand::prelude::*;

use super::{Pass, through_sensor};
use crate::error::Result;
use crate::inference::belief::{Belief, Ensemble, Estimate};
use crate::sensor::Tracking;
use crate::state_space::Step;

/// The frames after those that a pass has seen.
pub(crate) struct Future {
    belief: Box<dyn Belief>,
    draws: Option<Box<dyn Ensemble>>,
    tracking: Option<Tracking>,
    rng: StdRng,
    taken: usize,
}

impl Future {
    /// Widens each level that is known to step, once a step is likely enough to bear on a 90% band.
    fn allow_for_steps(&mut self) {
        const LIKELY: f64 = 0.05;
        for (latent, sensor) in self.tracking.iter().flat_map(|tracking| tracking.channels.iter()).enumerate()
        {
            if sensor.steps.was_seen() && sensor.steps.chance * self.taken as f64 > LIKELY {
                self.belief.step_level(latent, 0.0, sensor.steps.chance * sensor.steps.variance());
            }
        }
    }
}

impl Pass {
    /// One draw of the future, which gives the latents of each step from its inputs.
    pub fn path(&self, temperature: f64, seed: u64) -> impl FnMut(&[f64]) -> DVector<f64> + use<> {
        let mut draw = self.branches[0].belief.ensemble(1, temperature, StdRng::seed_from_u64(seed));
        let sensors = self.tracking().map(|tracking| tracking.channels.clone()).unwrap_or_default();
        let mut index = self.steps;
        move |inputs| {
            draw.take_steps(&sensors);
            index += 1;
            draw.advance(&Step { index: index - 1, length: 1.0, inputs }).column(0).into()
        }
    }

    /// What follows the frames so far. Where it has no closed form, so many `paths` stand for it.
    pub fn future(&self, paths: usize) -> Future {
        let belief = &self.branches[0].belief;
        let is_exact = belief.is_linear() && !self.likelihood.is_curved();
        Future {
            draws: (!is_exact).then(|| belief.ensemble(paths, 1.0, StdRng::seed_from_u64(1))),
            belief: belief.boxed(),
            tracking: self.tracking().cloned(),
            rng: StdRng::seed_from_u64(0),
            taken: 0,
        }
    }

    /// The next frame of a `future` of this pass.
    pub fn ahead(&mut self, future: &mut Future, inputs: &[f64]) -> Result<Estimate> {
        let step = Step { index: self.steps + future.taken, length: 1.0, inputs };
        let estimate = match &mut future.draws {
            Some(draws) => {
                self.likelihood.of_draws(step.index + 1, &draws.advance(&step), &mut future.rng)?
            }
            None => {
                future.belief.predict(&step)?;
                future.allow_for_steps();
                self.expected_by(&*future.belief)?
            }
        };
        let estimate = through_sensor(estimate, future.tracking.as_ref());
        future.taken += 1;
        future.tracking.iter_mut().for_each(|tracking| tracking.fade(future.taken));
        Ok(estimate)
    }
}
