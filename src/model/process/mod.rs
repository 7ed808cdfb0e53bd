//! A state-space model over coordinates: a prior, an observation of its latents, and the sensors.
//! It knows nothing of pixels or files.

mod inputs;
mod prior;
mod run;

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

pub(crate) use inputs::Inputs;
pub(crate) use prior::{Own, Prior};
pub(crate) use run::{Outcome, Purpose, Run, Wanted};

use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::log_student;
use crate::generator::{Atlas, Interpolated, LEAST_VARIANCE};
use crate::linalg::{cholesky, log_determinant, mul, mul_tr, quantile, side_by_side, solve_lower, tr_mul};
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

    /// Splits whole frames, under such an atlas, into their latent path and the log density of all
    /// else. The last number is their remainder over the usual one.
    pub fn split(&self, frames: &[Measurement]) -> Result<(DMatrix<f64>, f64, f64)> {
        let chart = &self.atlas.charts[0];
        let (size, dim) = (self.atlas.size(), self.atlas.dim());
        let slope: DMatrix<f64> = chart.columns.columns(1, dim).into();
        let offsets =
            DMatrix::from_fn(size, frames.len(), |i, t| frames[t].values[i] - chart.columns[(i, 0)]);
        let mut remainder = Remainder { level: self.remainder };
        let mut total: f64 = frames.iter().map(|frame| frame.log_jacobian + remainder.score(frame)).sum();
        if size > dim {
            // Within the slopes' span the covariance is made the identity, which adds nothing to either term.
            let across = DMatrix::identity(size, size) - mul_tr(&slope, &slope);
            let noise = DMatrix::from_diagonal(&chart.noise.map(f64::sqrt));
            let scatter = side_by_side([&chart.columns.columns_range(1 + dim..).into(), &noise]);
            let scatter = side_by_side([&mul(&across, &scatter), &slope]);
            let factor = cholesky(&mul_tr(&scatter, &scatter))?;
            let density = log_student(log_determinant(&factor), size - dim, self.atlas.freedom);
            let rest = solve_lower(&factor, mul(&across, &offsets));
            total += rest.column_iter().map(|rest| density(rest.norm_squared())).sum::<f64>();
        }
        let level =
            quantile(frames.iter().map(|frame| frame.remainder / frame.remainder_dim.max(1) as f64), 0.5);
        Ok((tr_mul(&slope, &offsets), total, level / self.remainder))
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
