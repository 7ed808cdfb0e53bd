//! A state-space model over coordinates, and inference in it. It knows nothing of pixels or files.

mod forecast;
mod forward;
mod smooth;

use serde::{Deserialize, Serialize};

pub(crate) use forward::{Forward, Term};

use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::generator::{Atlas, Interpolated};
use crate::prior::{Gpdm, LinearPrior, Successors};
use crate::state_space::Dynamics;

/// Dynamics whose belief is one Gaussian.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Chain {
    Linear(LinearPrior),
    Gpdm(Gpdm),
}

impl Chain {
    fn dynamics(&self) -> &dyn Dynamics {
        match self {
            Self::Linear(prior) => prior,
            Self::Gpdm(predictor) => predictor,
        }
    }
}

/// How the latents move.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Motion {
    /// With a small chance at each step, the state is drawn afresh from `anywhere`. That stands for
    /// a cut, and is how a lost track is found again.
    Chain {
        chain: Chain,
        anywhere: Gaussian,
    },
    Successors(Successors),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Process {
    pub motion: Motion,
    pub atlas: Atlas,
    /// For the published method: ĝ itself, which the unscented filter observes in the atlas's place.
    pub unscented: Option<Interpolated>,
    /// The usual variance, in each of its dimensions, of what the coordinates leave of a frame.
    pub remainder: f64,
}

impl Process {
    /// The number of coordinates.
    pub fn size(&self) -> usize {
        self.atlas.charts[0].noise.len()
    }

    /// Each frame's share of the evidence, when the noise exceeds the model's by the variance `extra`.
    pub fn terms(&self, frames: &[Measurement], extra: f64) -> Result<Vec<Term>> {
        let mut forward = Forward::new(self, extra)?;
        frames.iter().map(|frame| forward.step(self, frame)).collect()
    }

    /// log p(frames).
    pub fn log_evidence(&self, frames: &[Measurement], extra: f64) -> Result<f64> {
        Ok(self.terms(frames, extra)?.iter().map(|term| term.log_evidence).sum())
    }

    /// Whether all sizes agree, for `dim` latents, so many `coordinates` and training `frames`.
    pub fn has_shape(&self, dim: usize, coordinates: usize, frames: usize) -> bool {
        let motion = match &self.motion {
            Motion::Successors(successors) => {
                successors.has_dim(dim)
                    && successors.graph.timeline.len() == frames
                    && self.atlas.charts.len() == 1
            }
            Motion::Chain { chain, anywhere } => {
                let checked = match chain {
                    Chain::Linear(prior) => prior.check(),
                    Chain::Gpdm(predictor) => predictor.check(),
                };
                checked.and(anywhere.check()).is_ok()
                    && anywhere.dim() == chain.dynamics().start().dim()
                    && anywhere.dim() >= dim
            }
        };
        let unscented = |own: &Interpolated| {
            (own.frames.latents.shape(), own.coordinates.shape()) == ((dim, frames), (coordinates, frames))
        };
        motion
            && self.atlas.has_shape(dim, coordinates, frames)
            && self.unscented.as_ref().is_none_or(unscented)
            && self.remainder > 0.0
    }
}
