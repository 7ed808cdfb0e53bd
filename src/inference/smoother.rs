//! The posterior over whole paths: a Markov chain that runs backwards from the last filtered state.

use nalgebra::DMatrix;
use rand::RngCore;

use super::packed::Blocks;
use super::{Filter, Marginals};
use crate::error::Result;
use crate::gaussian::{Conditional, Gaussian, Settled, SigmaRule};
use crate::state_space::Dynamics;

/// A [`Filter`] that records its steps. With the result, a step takes at most 3n² + 6n numbers.
#[derive(Clone, Debug)]
pub struct Smoother {
    filter: Filter,
    record: Posterior,
    reversed: Settled<[DMatrix<f64>; 3], 3>,
}

impl Smoother {
    /// A smoother whose first prediction is `start`, and which linearises dynamics by `rule`.
    pub fn new(start: Gaussian, rule: SigmaRule) -> Result<Self> {
        let empty = || Marginals::new(start.dim());
        let record = Posterior {
            predicted: empty(),
            filtered: empty(),
            smoothed: empty(),
            gains: Blocks::new(start.dim().pow(2)),
            backward: empty(),
        };
        Ok(Self { filter: Filter::new(start, rule)?, record, reversed: Settled::default() })
    }

    /// As [`Filter::steps`].
    pub fn steps(&self) -> usize {
        self.filter.steps()
    }

    /// As [`Filter::belief`].
    pub fn belief(&self) -> &Gaussian {
        self.filter.belief()
    }

    /// As [`Filter::predict`].
    pub fn predict(&mut self, dynamics: &dyn Dynamics) -> Result<&Gaussian> {
        let record = &mut self.record;
        let mut backward = None;
        record.close_step(&self.filter);
        let predicted = self.filter.advance(dynamics, |transition, belief, _| {
            let (predicted, reversed) = transition.settled_reverse(belief, &mut self.reversed);
            backward = Some(reversed);
            predicted
        })?;
        if let Some(backward) = backward {
            record.gains.push([backward.matrix.as_slice()]);
            record.backward.push(&backward.offset, &backward.factor);
        }
        record.predicted.push(&predicted.mean, &predicted.factor);
        Ok(predicted)
    }

    /// As [`Filter::accept`].
    pub fn accept(&mut self, posterior: Gaussian) -> Result<()> {
        self.filter.accept(posterior)
    }

    /// Runs the backward pass.
    pub fn finish(self) -> Posterior {
        let Self { filter, mut record, .. } = self;
        record.close_step(&filter);
        let mut belief = filter.belief().clone();
        let mut known = Settled::default();
        for step in (0..filter.steps()).rev() {
            if step + 1 < filter.steps() {
                belief = record.backward(step).settled_marginal(&belief, &mut known);
            }
            record.smoothed.push(&belief.mean, &belief.factor);
        }
        record.smoothed.reverse();
        record
    }
}

/// p(x₀, …, x_{T−1} | all frames). Methods that take a step panic if there is no such step.
#[derive(Clone, Debug)]
pub struct Posterior {
    predicted: Marginals,
    filtered: Marginals,
    smoothed: Marginals,
    /// The matrices of the backward conditionals.
    gains: Blocks,
    /// Their offsets and factors.
    backward: Marginals,
}

impl Posterior {
    /// Records the filter's belief as the last word on its latest step.
    fn close_step(&mut self, filter: &Filter) {
        if let Some(step) = filter.steps().checked_sub(1) {
            self.filtered.truncate(step);
            self.filtered.push(&filter.belief().mean, &filter.belief().factor);
        }
    }

    /// T, the number of steps.
    pub fn len(&self) -> usize {
        self.smoothed.len()
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.smoothed.is_empty()
    }

    /// The state at `step`, given the frames before it.
    pub fn predicted(&self, step: usize) -> Gaussian {
        self.predicted.get(step)
    }

    /// The state at `step`, given the frames up to and including its own.
    pub fn filtered(&self, step: usize) -> Gaussian {
        self.filtered.get(step)
    }

    /// The state at `step`, given all frames.
    pub fn smoothed(&self, step: usize) -> Gaussian {
        self.smoothed.get(step)
    }

    /// The smoothed means, one row a step.
    pub fn means(&self) -> DMatrix<f64> {
        self.smoothed.means()
    }

    /// The state at `step`, given the state at `step + 1` and all frames.
    pub fn backward(&self, step: usize) -> Conditional {
        let Gaussian { mean: offset, factor } = self.backward.get(step);
        let n = offset.len();
        Conditional { matrix: DMatrix::from_vec(n, n, self.gains.get(step).to_vec()), offset, factor }
    }

    /// One path from the posterior, one row a step.
    pub fn sample(&self, rng: &mut dyn RngCore) -> DMatrix<f64> {
        let Some(last) = self.len().checked_sub(1) else { return self.means() };
        let mut state = self.smoothed(last).sample(rng);
        let mut path = DMatrix::zeros(self.len(), state.len());
        path.row_mut(last).tr_copy_from(&state);
        for step in (0..last).rev() {
            state = self.backward(step).sample(&state, rng);
            path.row_mut(step).tr_copy_from(&state);
        }
        path
    }
}
