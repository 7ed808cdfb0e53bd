//! A state-space model over coordinates, and inference in it. It knows nothing of pixels or files.

mod forecast;
mod forward;
mod novelty;
mod patches;
mod smooth;
mod watch;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

pub(crate) use forward::{Forward, Term};
pub(crate) use novelty::{Normal, Novelty};
pub(crate) use watch::Watch;

use self::forward::Remainder;

use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::{Gaussian, log_student};
use crate::generator::{Atlas, Interpolated};
use crate::linalg::{cholesky, log_determinant, mul, mul_tr, quantile, side_by_side, solve_lower, tr_mul};
use crate::prior::{Gpdm, LinearPrior, Successors};
use crate::state_space::Dynamics;

/// Dynamics whose belief is one Gaussian.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Chain {
    Linear(Box<LinearPrior>),
    Gpdm(Box<Gpdm>),
}

impl Chain {
    fn dynamics(&self) -> &dyn Dynamics {
        match self {
            Self::Linear(prior) => &**prior,
            Self::Gpdm(predictor) => &**predictor,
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
    Successors(Box<Successors>),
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

    /// Whether its dynamics are successors.
    pub fn is_anchored(&self) -> bool {
        matches!(self.motion, Motion::Successors(_))
    }

    /// Splits whole frames, under a linear atlas with orthonormal slopes, into their latent path and
    /// the log density of all else. The last number is their remainder over the usual one.
    pub fn split(&self, frames: &[Measurement]) -> Result<(DMatrix<f64>, f64, f64)> {
        let (chart, dim, size) = (&self.atlas.charts[0], self.atlas.dim(), self.size());
        let slope: DMatrix<f64> = chart.columns.columns(1, dim).into();
        let offsets =
            DMatrix::from_fn(size, frames.len(), |i, t| frames[t].values[i] - chart.columns[(i, 0)]);
        let path = tr_mul(&slope, &offsets);
        let mut remainder = Remainder::new(self.remainder);
        let mut total: f64 = frames.iter().map(|frame| frame.log_jacobian + remainder.score(frame)).sum();
        if size > dim {
            // Within the slopes' span the covariance is made the identity, which adds nothing to either term.
            let across = DMatrix::identity(size, size) - mul_tr(&slope, &slope);
            let spread = side_by_side([
                &chart.columns.columns_range(1 + dim..).into(),
                &DMatrix::from_diagonal(&chart.noise.map(f64::sqrt)),
            ]);
            let spread = side_by_side([&mul(&across, &spread), &slope]);
            let factor = cholesky(&mul_tr(&spread, &spread))?;
            let density = log_student(log_determinant(&factor), size - dim, self.atlas.tail);
            total += solve_lower(&factor, mul(&across, &offsets))
                .column_iter()
                .map(|rest| density(rest.norm_squared()))
                .sum::<f64>();
        }
        let level =
            quantile(frames.iter().map(|frame| frame.remainder / frame.remainder_dim.max(1) as f64), 0.5);
        Ok((path, total, level / self.remainder))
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
