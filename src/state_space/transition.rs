//! Dynamics in the form that the forward and backward passes use.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::RngCore;

use super::Dynamics;
use crate::error::{Error, Result};
use crate::gaussian::{Gaussian, SigmaRule, perturb};
use crate::linalg::{Sparse, outer, view};

/// The way from one frame to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<'a> {
    /// The number of steps before this one.
    pub index: usize,
    /// The time that it takes, in usual steps.
    pub length: f64,
    /// The known inputs at its end, then those one step earlier, and so on.
    pub inputs: &'a [f64],
}

/// How a step moves a covariance: P′ = FPFᵀ + Q.
#[derive(Clone, Debug)]
pub(crate) struct Motion {
    /// F.
    pub matrix: Sparse,
    /// Q.
    pub noise: Sparse,
}

impl Motion {
    /// From a dense F and a factor of Q.
    pub fn dense(matrix: &DMatrix<f64>, factor: &DMatrix<f64>) -> Arc<Self> {
        Arc::new(Self { matrix: Sparse::from_dense(matrix), noise: Sparse::from_dense(&outer(view(factor))) })
    }
}

/// How a state may break from its dynamics.
pub(crate) enum Breaks<'a> {
    /// The whole state is drawn afresh from this distribution, as at a cut.
    Restart(&'a Gaussian),
    /// One latent's level steps. For each latent: the place of that in the state, and its weight in the latent.
    Levels(&'a [(usize, f64)]),
}

/// Dynamics whose belief is one Gaussian.
pub(crate) trait Transition: Send + Sync {
    /// The mean and covariance of the first state.
    fn start(&self) -> (DVector<f64>, DMatrix<f64>);

    /// H, which takes a state to its latents.
    fn readout(&self) -> &Sparse;

    fn breaks(&self) -> Breaks<'_>;

    /// Whether the motion is the same for every state.
    fn is_linear(&self) -> bool;

    /// Whether a step may have any length. If not, each has length 1.
    fn is_continuous(&self) -> bool {
        false
    }

    /// Moves `mean` one step on, and gives the motion about it. Nonlinear dynamics are given the `covariance`.
    fn advance(
        &self,
        step: &Step,
        mean: &mut DVector<f64>,
        covariance: Option<&DMatrix<f64>>,
    ) -> Result<Arc<Motion>>;

    /// Moves each column of `states` one step on at random, with the noise scaled by `temperature`.
    fn draw(&self, step: &Step, states: &mut DMatrix<f64>, temperature: f64, rng: &mut dyn RngCore);
}

/// Any [`Dynamics`], linearised by the unscented transform.
pub(crate) struct Unscented {
    pub dynamics: Arc<dyn Dynamics + Send>,
    pub anywhere: Gaussian,
    pub readout: Sparse,
}

impl Transition for Unscented {
    fn start(&self) -> (DVector<f64>, DMatrix<f64>) {
        let start = self.dynamics.start();
        (start.mean.clone(), start.covariance())
    }

    fn readout(&self) -> &Sparse {
        &self.readout
    }

    fn breaks(&self) -> Breaks<'_> {
        Breaks::Restart(&self.anywhere)
    }

    fn is_linear(&self) -> bool {
        false
    }

    fn advance(
        &self,
        step: &Step,
        mean: &mut DVector<f64>,
        covariance: Option<&DMatrix<f64>>,
    ) -> Result<Arc<Motion>> {
        let belief = Gaussian::nearest(mean.clone(), covariance);
        let linear = self.dynamics.linearise(step.index, &belief, &SigmaRule::default())?;
        linear.check_shape(mean.len(), mean.len()).map_err(|error| {
            Error::Numerical(format!("the transition at step {} failed: {error}", step.index))
        })?;
        *mean = linear.mean(mean);
        Ok(Motion::dense(&linear.matrix, &linear.factor))
    }

    fn draw(&self, step: &Step, states: &mut DMatrix<f64>, temperature: f64, rng: &mut dyn RngCore) {
        for mut state in states.column_iter_mut() {
            let now = state.clone_owned();
            let next = if temperature == 1.0 {
                self.dynamics.draw(step.index, &now, rng)
            } else {
                let next = self.dynamics.transition(step.index, &now);
                perturb(next.mean, &(next.factor * temperature), rng)
            };
            state.copy_from(&next);
        }
    }
}
