//! A model made of a user's own dynamics and observation.

use std::sync::Arc;

use nalgebra::DMatrix;
use rand::prelude::*;

use super::process::{Own, Prior, Process, Update};
use super::whole::{Map, Whole};
use super::{Body, Model, Settings};
use crate::basis::{Basis, MOST_CHANNELS};
use crate::error::{Error, Result};
use crate::gaussian::Gaussian;
use crate::generator::{Atlas, Interpolator};
use crate::inference::simulate;
use crate::linalg::{Sparse, centred, second_moment};
use crate::sensor::Channel;
use crate::sequence::Timeline;
use crate::state_space::{Dynamics, Observation, Unscented};

/// The steps of the simulation that shows where the state may be.
const SIMULATED: usize = 500;

impl Model {
    /// The model in which the state moves by `dynamics` and is seen through `observation`, in frames
    /// of up to 512 values. It smooths, filters, forecasts, samples and scores by the unscented
    /// filter, and sets outliers aside as a fitted model does. It cannot be saved.
    pub fn from_parts(
        dynamics: impl Dynamics + Send + 'static,
        observation: impl Observation + Send + 'static,
    ) -> Result<Self> {
        let width = observation.width();
        if !(1..=MOST_CHANNELS).contains(&width) {
            return Err(Error::Limit(format!(
                "frames of {width} values are past the limit of {MOST_CHANNELS}; use `inference::smooth` for those"
            )));
        }
        let (states, frames) = simulate(&dynamics, &observation, SIMULATED, &mut StdRng::seed_from_u64(0))?;
        let latents = states.columns(0, observation.reads()).transpose();
        let (mean, offsets) = centred(states.transpose());
        let anywhere =
            Gaussian::nearest(mean, Some(&(second_moment(&offsets) + dynamics.start().covariance())));
        let readout = Sparse::leading(latents.nrows(), anywhere.dim());
        let prior = Prior::Own(Own(Arc::new(Unscented { dynamics: Arc::new(dynamics), anywhere, readout })));
        let noise = observation.noise(0, latents.column(0).as_slice()).variances;
        let atlas = Atlas::linear(
            &(&noise * 0.0),
            &DMatrix::zeros(width, latents.nrows()),
            &DMatrix::zeros(width, 0),
            noise,
        );
        let spreads = frames.to_rows().row_variance();
        let process = Process {
            update: Update::Own(Own(Arc::new(observation))),
            sensors: spreads.iter().map(|variance| Channel::of_spread(variance.sqrt())).collect(),
            ..Process::new(prior, atlas, 1.0)
        };
        let whole = Whole {
            basis: Basis::identity(width),
            map: Map::Absent,
            frames: Interpolator::new(latents),
            timeline: Timeline::new([SIMULATED]),
            process,
            normal: None,
        };
        let settings = Settings { dim: Some(whole.dim()), ..Settings::default() };
        Self::new(Body::Whole(Box::new(whole)), settings, std::slice::from_ref(&frames), vec![frames.clone()])
    }
}
