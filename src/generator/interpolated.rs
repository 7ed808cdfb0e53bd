//! ĝ as the unscented filter observes it: the interpolated frame, plus white noise.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{Interpolator, LEAST_VARIANCE, Refiner, tidy};
use crate::gaussian::Gaussian;
use crate::linalg::{blend_columns, columns, evenly_spaced, smallest, squared_distance};
use crate::state_space::{Noise, Observation};

/// The training frames at which ĝ's error is measured.
const PROBES: usize = 300;

/// The training frames' latents and coordinates.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Interpolated {
    pub frames: Interpolator,
    pub coordinates: DMatrix<f64>,
    /// The variance of ĝ's own error on each coordinate.
    pub noise: f64,
}

impl Interpolated {
    /// The noise is ĝ's error at a training frame, with that frame's own weight given to the others.
    pub fn new(frames: Interpolator, coordinates: DMatrix<f64>) -> Self {
        let error = |&t: &usize| {
            let others = frames
                .blend(frames.latents.column(t).as_slice())
                .into_iter()
                .filter(|&(frame, _)| frame != t);
            let blend = tidy(others.map(|(frame, weight)| (frame, weight.abs() + 1e-9)).collect(), 0.0);
            let mut guess = vec![0.0; coordinates.nrows()];
            blend_columns(&coordinates, &blend, &mut guess);
            squared_distance(&guess, coordinates.column(t).as_slice())
        };
        let probes = evenly_spaced(coordinates.ncols(), PROBES);
        let noise = probes.iter().map(error).sum::<f64>() / (probes.len() * coordinates.nrows()) as f64;
        Self { frames, coordinates, noise: noise.max(LEAST_VARIANCE) }
    }
}

impl Observation for Interpolated {
    fn reads(&self) -> usize {
        self.frames.latents.nrows()
    }

    fn width(&self) -> usize {
        self.coordinates.nrows()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        blend_columns(&self.coordinates, &self.frames.blend(latent), frame);
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        Noise::white(self.width(), self.noise)
    }

    /// The latents of the training frame that looks most alike.
    fn guess(&self, _step: usize, frame: &[f64]) -> Option<Gaussian> {
        let latents = &self.frames.latents;
        let seen =
            |other: &[f64]| frame.iter().zip(other).map(|(own, other)| (own - other).powi(2).max(0.0)).sum();
        let has_gaps = frame.iter().any(|value| value.is_nan());
        let distance = |other: &[f64]| if has_gaps { seen(other) } else { squared_distance(frame, other) };
        let best = smallest(&columns(&self.coordinates).map(distance).collect::<Vec<_>>(), 4);
        let reach =
            best.iter().map(|&other| (latents.column(other) - latents.column(best[0])).norm()).sum::<f64>()
                / 4.0;
        Some(Gaussian::isotropic(latents.column(best[0]).into(), reach + 1e-9))
    }
}

/// The same with the weights refined, as the paper has it.
pub(crate) struct Refined {
    pub plain: Arc<Interpolated>,
    pub refiner: Arc<Refiner>,
}

impl Observation for Refined {
    fn reads(&self) -> usize {
        self.plain.reads()
    }

    fn width(&self) -> usize {
        self.plain.width()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        let mut blend = self.plain.frames.blend(latent);
        self.refiner.refine(&mut blend, &DVector::from_column_slice(latent), &self.plain.frames.latents);
        blend_columns(&self.plain.coordinates, &blend, frame);
    }

    fn noise(&self, step: usize, latent: &[f64]) -> Noise {
        self.plain.noise(step, latent)
    }
}
