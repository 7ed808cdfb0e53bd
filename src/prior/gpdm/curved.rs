//! A GPDM as a model's dynamics, with its known inputs.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

use super::Gpdm;
use super::support::Support;
use crate::error::Result;
use crate::gaussian::{Gaussian, SigmaRule, standard_normal};
use crate::linalg::{Sparse, mul};
use crate::state_space::{Breaks, Dynamics, Motion, Step, Transition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Curved {
    pub prior: Gpdm,
    /// The state at a time picked at random, from which it is drawn afresh at a cut.
    anywhere: Gaussian,
    #[serde(default)]
    support: Option<Support>,
    #[serde(skip)]
    readout: OnceLock<Sparse>,
}

impl Curved {
    pub fn new(prior: Gpdm) -> Self {
        Self { anywhere: prior.start(), prior, support: None, readout: OnceLock::new() }
    }

    /// Dynamics with no inputs, whose draws keep near these `paths`.
    pub fn supported_by(prior: Gpdm, paths: &[DMatrix<f64>]) -> Self {
        Self { support: Some(Support::new(&prior, paths)), ..Self::new(prior) }
    }

    pub fn has_shape(&self, dim: usize, inputs: usize) -> bool {
        self.prior.check().and(self.anywhere.check()).is_ok()
            && self.anywhere.dim() == self.prior.start().dim()
            && [self.prior.prior().latents(), self.prior.prior().known()] == [dim, inputs]
            && self.support.as_ref().is_none_or(|own| inputs == 0 && own.has_dim(self.anywhere.dim()))
    }
}

impl Transition for Curved {
    fn start(&self) -> (DVector<f64>, DMatrix<f64>) {
        let start = self.prior.start();
        (start.mean.clone(), start.covariance())
    }

    fn readout(&self) -> &Sparse {
        self.readout.get_or_init(|| Sparse::leading(self.prior.prior().latents(), self.anywhere.dim()))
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
        let linear = self.prior.linearised(
            &Gaussian::nearest(mean.clone(), covariance),
            step.inputs,
            &SigmaRule::default(),
        )?;
        *mean = linear.mean(mean);
        Ok(Motion::dense(&linear.matrix, &linear.factor))
    }

    fn draw(&self, step: &Step, states: &mut DMatrix<f64>, temperature: f64, rng: &mut dyn RngCore) {
        let count = states.ncols();
        let (next, widenings) = match &self.support {
            Some(support) => support.predict(&self.prior, std::mem::take(states)),
            None => self.prior.predict(std::mem::take(states), step.inputs, count),
        };
        let factor = self.prior.noise();
        let noise = mul(&factor, &standard_normal(factor.ncols(), count, rng));
        *states = next;
        for ((mut state, noise), widening) in states.column_iter_mut().zip(noise.column_iter()).zip(widenings)
        {
            state.rows_mut(0, noise.len()).axpy(temperature * widening, &noise, 1.0);
        }
    }
}
