//! A GPDM as a model's dynamics, with its known inputs.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

use super::Gpdm;
use crate::error::Result;
use crate::gaussian::{Gaussian, SigmaRule, standard_normal};
use crate::linalg::{Sparse, columns, evenly_spaced, mul, quantile, smallest, squared_distance};
use crate::state_space::{Breaks, Dynamics, Motion, Step, Transition};

/// The most training states that a lost draw may return to.
const MOST_HOMES: usize = 2048;
/// A draw is lost once the dynamics are twice as unsure as at any training state, unless their doubt
/// is still below this share of a usual step.
const HARMLESS: f64 = 0.01;

/// Smoothed paths show nothing of what happens beside them. There the Gaussian process knows that
/// it is guessing, and a draw that went on would never come back.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Support {
    /// Training states.
    homes: DMatrix<f64>,
    /// A draw is lost where its noise is widened by more than this.
    most_widening: f64,
}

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
        let states = prior.states(paths);
        let homes = states.select_columns(&evenly_spaced(states.ncols(), MOST_HOMES));
        let (next, widenings) = prior.predict(homes.clone(), &[], homes.ncols());
        let step = quantile(
            (next - &homes).rows(0, prior.prior().latents()).column_iter().map(|step| step.norm()),
            0.5,
        );
        let most_widening = (2.0 * quantile(widenings, 1.0)).max(HARMLESS * step / prior.noise().norm());
        Self { support: Some(Support { homes, most_widening }), ..Self::new(prior) }
    }

    /// The mean successors of the `states` and the widening of each one's noise, with lost states first taken home.
    fn predict(&self, mut states: DMatrix<f64>, inputs: &[f64]) -> (DMatrix<f64>, Vec<f64>) {
        let count = states.ncols();
        let (next, widenings) = self.prior.predict(states.clone(), inputs, count);
        let Some(Support { homes, most_widening }) = &self.support else { return (next, widenings) };
        let lost: Vec<usize> = (0..count).filter(|&j| widenings[j] > *most_widening).collect();
        if lost.is_empty() {
            return (next, widenings);
        }
        for j in lost {
            let distances = columns(homes).map(|home| squared_distance(home, states.column(j).as_slice()));
            states.set_column(j, &homes.column(smallest(&distances.collect::<Vec<_>>(), 1)[0]));
        }
        self.prior.predict(states, inputs, count)
    }

    pub fn has_shape(&self, dim: usize, inputs: usize) -> bool {
        self.prior.check().and(self.anywhere.check()).is_ok()
            && self.anywhere.dim() == self.prior.start().dim()
            && [self.prior.prior().latents(), self.prior.prior().known()] == [dim, inputs]
            && self
                .support
                .as_ref()
                .is_none_or(|own| own.homes.nrows() == self.anywhere.dim() && !own.homes.is_empty())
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
        let (next, widenings) = self.predict(std::mem::take(states), step.inputs);
        let factor = self.prior.noise();
        let noise = mul(&factor, &standard_normal(factor.ncols(), count, rng));
        *states = next;
        for ((mut state, noise), widening) in states.column_iter_mut().zip(noise.column_iter()).zip(widenings)
        {
            state.rows_mut(0, noise.len()).axpy(temperature * widening, &noise, 1.0);
        }
    }
}
