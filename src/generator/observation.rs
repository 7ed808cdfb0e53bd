//! ĝ as the published method observes it: the interpolated frame, plus white noise.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::Interpolator;
use crate::basis::{Measurement, Sight};
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::inference::{Unscented, Update};
use crate::linalg::{blend_columns, smallest};
use crate::state_space::{Noise, Observation};

/// The training frames' latents and coordinates.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Interpolated {
    pub frames: Interpolator,
    pub coordinates: DMatrix<f64>,
    /// The variance of ĝ's own error on each coordinate.
    pub noise: f64,
}

/// ĝ, seen as one measurement sees it.
struct Seen<'a> {
    model: &'a Interpolated,
    frame: &'a Measurement,
    variance: f64,
}

impl Observation for Seen<'_> {
    fn reads(&self) -> usize {
        self.model.frames.latents.nrows()
    }

    fn width(&self) -> usize {
        self.frame.values.len()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        let mut coordinates = DVector::zeros(self.model.coordinates.nrows());
        blend_columns(&self.model.coordinates, &self.model.frames.blend(latent), coordinates.as_mut_slice());
        if let Sight::Mixed(mixing) = &self.frame.sight {
            coordinates = &**mixing * coordinates;
        }
        frame.copy_from_slice(coordinates.as_slice());
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        match &self.frame.sight {
            Sight::Weighted(weights) => {
                Noise::diagonal(weights.map(|weight| self.variance / weight.max(1e-12)))
            }
            _ => Noise::white(self.width(), self.variance),
        }
    }

    /// The latents of the training frame that looks most alike.
    fn guess(&self, _step: usize, _frame: &[f64]) -> Option<Gaussian> {
        let (latents, unlike) = (&self.model.frames.latents, self.frame.unlikeness());
        let distances: Vec<f64> =
            self.model.coordinates.as_slice().chunks(self.model.coordinates.nrows()).map(unlike).collect();
        let best = smallest(&distances, 4);
        let reach =
            best.iter().map(|&other| (latents.column(other) - latents.column(best[0])).norm()).sum::<f64>()
                / 4.0;
        Some(Gaussian::isotropic(latents.column(best[0]).into(), reach + 1e-9))
    }
}

impl Interpolated {
    /// The iterated unscented update, for a frame whose noise exceeds ĝ's by the variance `extra`.
    pub fn update(
        &self,
        step: usize,
        predicted: &Gaussian,
        frame: &Measurement,
        extra: f64,
    ) -> Result<Update> {
        let values = match &frame.sight {
            Sight::Weighted(weights) => {
                frame.values.zip_map(weights, |value, weight| if weight > 0.0 { value } else { f64::NAN })
            }
            _ => frame.values.clone(),
        };
        Unscented::default().update(
            &Seen { model: self, frame, variance: self.noise + extra },
            step,
            predicted,
            values.as_slice(),
        )
    }
}
