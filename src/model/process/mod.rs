//! A state-space model over coordinates: a prior, an observation of its latents, and the sensors.
//! It knows nothing of pixels or files.

mod inputs;
mod parts;
mod prior;
mod run;

use std::sync::Arc;

use nalgebra::DVector;
use serde::{Deserialize, Serialize};

pub(crate) use inputs::Inputs;
pub(crate) use prior::{Own, Prior};
pub(crate) use run::{Outcome, Purpose, Run, Wanted};

use crate::basis::Measurement;
use crate::gaussian::log_student;
use crate::generator::{Atlas, Interpolated, LEAST_VARIANCE};
use crate::sensor::Channel;
use crate::state_space::Observation;

/// The degrees of freedom of the Student's t that scores the remainder.
const REMAINDER_FREEDOM: f64 = 8.0;
/// The weight of the latest frame in the remainder's expected level.
const REMAINDER_GAIN: f64 = 0.3;

/// How a frame is taken in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Update {
    /// Exactly, in each of the atlas's charts. A linear atlas has one.
    Charts,
    /// By the unscented transform of ĝ itself.
    Unscented(Arc<Interpolated>),
    #[serde(skip)]
    Own(Own<dyn Observation + Send>),
}

/// Cloning it is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Process {
    pub prior: Prior,
    pub atlas: Arc<Atlas>,
    pub update: Update,
    /// One for each coordinate where those are channels, and otherwise none.
    pub sensors: Arc<[Channel]>,
    pub inputs: Option<Arc<Inputs>>,
    /// The usual variance, in each of its dimensions, of what the coordinates leave of a frame.
    pub remainder: f64,
}

/// What the coordinates leave of each frame: white, at a level that follows the recent frames'.
struct Remainder {
    level: f64,
}

impl Remainder {
    /// The log density of the next frame's remainder.
    fn score(&mut self, frame: &Measurement) -> f64 {
        let dim = frame.remainder_dim;
        if dim == 0 {
            return 0.0;
        }
        let expected = self.level;
        self.level *= ((frame.remainder / dim as f64).max(LEAST_VARIANCE) / expected).powf(REMAINDER_GAIN);
        log_student(dim as f64 * expected.ln(), dim, REMAINDER_FREEDOM)(frame.remainder / expected)
    }
}

impl Process {
    /// One with no sensors or inputs, which takes frames in through its charts.
    pub fn new(prior: Prior, atlas: Atlas, remainder: f64) -> Self {
        Self {
            prior,
            atlas: Arc::new(atlas),
            update: Update::Charts,
            sensors: [].into(),
            inputs: None,
            remainder,
        }
    }

    /// The channels that are known inputs.
    pub fn input_channels(&self) -> &[usize] {
        self.inputs.as_ref().map_or(&[], |inputs| &inputs.channels)
    }

    /// The latents of `coordinates`, under a linear atlas with orthonormal slopes.
    pub fn project(&self, coordinates: &DVector<f64>) -> DVector<f64> {
        let columns = &self.atlas.charts[0].columns;
        columns.columns(1, self.atlas.dim()).tr_mul(&(coordinates - columns.column(0)))
    }

    /// Whether all sizes agree, for `dim` latents, so many `coordinates` and training `frames`.
    pub fn has_shape(&self, dim: usize, coordinates: usize, frames: usize) -> bool {
        let update = match &self.update {
            Update::Unscented(own) => {
                own.frames.latents.shape() == (dim, frames)
                    && own.coordinates.shape() == (coordinates, frames)
            }
            Update::Charts | Update::Own(_) => true,
        };
        let inputs = self.inputs.as_ref().map_or(0, |inputs| inputs.len());
        update
            && self.atlas.has_shape(dim, coordinates, frames)
            && self.inputs.as_ref().is_none_or(|inputs| inputs.has_shape(coordinates))
            && self.prior.has_shape(&self.atlas, inputs, frames)
            && [0, coordinates].contains(&self.sensors.len())
            && self.sensors.iter().all(Channel::is_sound)
            && self.remainder > 0.0
    }
}
