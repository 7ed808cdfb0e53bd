//! The forward recursion, a step at a time, in constant memory.

use nalgebra::DMatrix;

use crate::error::{Error, Result};
use crate::gaussian::{Conditional, Gaussian, Settled, SigmaRule};
use crate::state_space::Dynamics;

/// The belief about the present state. For each frame call [`predict`](Self::predict), update the
/// prediction by any means, and [`accept`](Self::accept) the result. For a lost frame, only predict.
///
/// ```
/// use framefold::inference::{Filter, Unscented};
/// use framefold::nalgebra::dmatrix;
/// use framefold::prior::LinearPrior;
/// use framefold::state_space::LinearObservation;
///
/// let (prior, sensor) = (LinearPrior::third_order(1, 1.0)?, LinearObservation::new(dmatrix![1.0], 1e-4));
/// let rule = Unscented::default();
/// let mut filter = Filter::new(prior.start.clone(), rule.rule)?;
/// for (step, value) in [0.1, 0.2, 0.3].into_iter().enumerate() {
///     let update = rule.update(&sensor, step, filter.predict(&prior)?, &[value])?;
///     filter.accept(update.posterior)?;
/// }
/// assert!((filter.belief().mean[0] - 0.3).abs() < 0.02);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Filter {
    belief: Gaussian,
    rule: SigmaRule,
    steps: usize,
    predicted: Settled<DMatrix<f64>, 3>,
}

impl Filter {
    /// A filter whose first prediction is `start`, and which linearises dynamics by `rule`.
    pub fn new(start: Gaussian, rule: SigmaRule) -> Result<Self> {
        if start.dim() == 0 {
            return Err(Error::Data("a state needs at least one coordinate".into()));
        }
        start.check().map(|()| Self { belief: start, rule, steps: 0, predicted: Settled::default() })
    }

    /// The number of predictions made, which is the index of the next step.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The latest prediction, or the posterior that replaced it.
    pub fn belief(&self) -> &Gaussian {
        &self.belief
    }

    /// Moves to the next step, and returns the belief about its state given the frames before it.
    pub fn predict(&mut self, dynamics: &dyn Dynamics) -> Result<&Gaussian> {
        self.advance(dynamics, Conditional::settled_marginal)
    }

    /// Replaces the prediction with the belief that takes in this step's frame.
    pub fn accept(&mut self, posterior: Gaussian) -> Result<()> {
        let found = posterior.dim();
        let wanted = self.belief.dim();
        if self.steps == 0 {
            return Err(Error::Usage("call predict before accept".into()));
        }
        if found != wanted {
            return Err(Error::Data(format!(
                "a posterior has {found} coordinates, and the state has {wanted}"
            )));
        }
        posterior.check().map_err(at_step(self.steps - 1, "the update"))?;
        self.belief = posterior;
        Ok(())
    }

    /// Predicts, with `push` taking the belief through the linearised transition.
    pub(super) fn advance(
        &mut self,
        dynamics: &dyn Dynamics,
        push: impl FnOnce(&Conditional, &Gaussian, &mut Settled<DMatrix<f64>, 3>) -> Gaussian,
    ) -> Result<&Gaussian> {
        if let Some(step) = self.steps.checked_sub(1) {
            let n = self.belief.dim();
            let transition = dynamics.linearise(step, &self.belief, &self.rule)?;
            transition.check_shape(n, n).map_err(at_step(step, "the transition"))?;
            let predicted = push(&transition, &self.belief, &mut self.predicted);
            predicted.check().map_err(at_step(step, "the transition"))?;
            self.belief = predicted;
        }
        self.steps += 1;
        Ok(&self.belief)
    }
}

/// Adds the place to an error, for use with `map_err`.
pub(super) fn at_step(step: usize, what: &'static str) -> impl Fn(Error) -> Error {
    move |error| Error::Numerical(format!("{what} at step {step} failed: {error}"))
}
