//! What follows the frames that a pass has seen: sample paths, and the moments of each frame.

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;
use rayon::prelude::*;

use super::forward::{Belief, Forward, Single};
use super::{Chain, Motion, Process};
use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::perturb;
use crate::generator::Estimate;

/// A draw of the latents that follow, a step at a time and without end.
pub(crate) type Path<'a> = Box<dyn Iterator<Item = DVector<f64>> + Send + 'a>;

impl Forward {
    /// One draw of the future, from its own stream of random numbers. `temperature` scales each step's noise.
    pub fn path<'a>(&self, process: &'a Process, temperature: f64, seed: u64) -> Result<Path<'a>> {
        let mut rng = StdRng::seed_from_u64(seed);
        Ok(match (&self.belief, &process.motion) {
            (Belief::Anchored { beam, .. }, Motion::Successors(successors)) => {
                Box::new(successors.walk(beam.draw(&mut rng), temperature, rng)?)
            }
            (Belief::Single(Single::Causal(filter)), Motion::Chain { chain, .. }) => {
                let mut state = filter.belief().sample(&mut rng);
                Box::new((filter.steps()..).map(move |step| {
                    let next = chain.dynamics().transition(step, &state);
                    state = perturb(next.mean, &(next.factor * temperature), &mut rng);
                    state.rows(0, process.atlas.dim()).into()
                }))
            }
            _ => Box::new(std::iter::empty()),
        })
    }

    /// The estimate of each frame that follows, without end. Where it has no closed form, so many `paths` stand for it.
    pub fn forecast(
        mut self,
        process: &Process,
        paths: usize,
        with_spread: bool,
    ) -> Result<Box<dyn Iterator<Item = Result<Estimate>> + '_>> {
        let (missing, extra) = (Measurement::missing(process.size()), self.extra);
        match (&self.belief, &process.motion) {
            (Belief::Anchored { beam, .. }, Motion::Successors(successors)) => {
                let future = beam.future(successors, paths);
                return Ok(Box::new(future.map(move |latents| {
                    self.updater.complete(&process.atlas, &latents?, &missing, extra, with_spread)
                })));
            }
            (_, Motion::Chain { chain: Chain::Linear(_), .. }) if process.atlas.is_linear() => {
                return Ok(Box::new(std::iter::repeat_with(move || {
                    self.predict(process)?;
                    self.estimate(process, &missing, extra, with_spread)
                })));
            }
            _ => {}
        }
        let mut paths =
            (1..=paths as u64).map(|seed| self.path(process, 1.0, seed)).collect::<Result<Vec<_>>>()?;
        let mut rng = StdRng::seed_from_u64(0);
        Ok(Box::new(std::iter::repeat_with(move || {
            let draws: Vec<DVector<f64>> =
                paths.par_iter_mut().with_min_len(64).filter_map(Iterator::next).collect();
            Ok(process.atlas.estimate_from_draws(&DMatrix::from_columns(&draws), extra, &mut rng))
        })))
    }
}
