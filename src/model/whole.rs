//! The parts of a whole-frame model.

use serde::{Deserialize, Serialize};

use super::novelty::Normal;
use super::process::Process;
use crate::basis::Basis;
use crate::generator::Interpolator;
use crate::inverse::{Expansion, InverseMap};
use crate::linalg::quantile;
use crate::sequence::Timeline;

/// The inverse map f.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Map {
    /// A function of principal coordinates.
    Tuned(InverseMap),
    /// The published form, with a kernel about every training frame.
    Exact { expansion: Expansion, spectrum: Vec<f64> },
    /// The principal coordinates themselves.
    Principal,
    /// A user's own model has none: its latents are the smoother's.
    #[serde(skip)]
    Absent,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Whole {
    pub basis: Basis,
    pub map: Map,
    /// The latents of the frames that the model keeps, and the stretches that those form.
    pub frames: Interpolator,
    pub timeline: Timeline,
    pub process: Process,
    /// What alarms are measured against.
    pub normal: Option<Normal>,
}

impl Whole {
    pub fn dim(&self) -> usize {
        self.frames.latents.nrows()
    }

    /// The strength of each latent.
    pub fn spectrum(&self) -> &[f64] {
        match &self.map {
            Map::Tuned(map) => &map.spectrum,
            Map::Exact { spectrum, .. } => spectrum,
            Map::Principal => &self.basis.variances[..self.dim()],
            Map::Absent => &[],
        }
    }

    /// The least value and the whole turn of a `channel` that is an angle, in the input's units.
    pub fn angle(&self, channel: usize) -> Option<[f64; 2]> {
        let [least, turn] = self.process.sensors.get(channel)?.angle?;
        let scale = self.basis.units.scale(channel);
        Some([self.basis.units.mean[channel] + scale * least, scale * turn])
    }

    /// The typical standard deviation of a value's noise, in the input's units.
    pub fn noise(&self) -> f64 {
        let units = &self.basis.units;
        let charts = &self.process.atlas.charts;
        let variance = |i: usize| {
            if self.basis.keeps_channels() {
                quantile(charts.iter().map(|chart| chart.noise[i]), 0.5)
            } else {
                self.process.remainder
            }
        };
        quantile((0..self.basis.len()).map(|i| units.scale(i) * variance(i).sqrt()), 0.5)
    }

    /// Whether all sizes agree, with each other and with so many kept `frames` of this `shape`.
    pub fn has_shape(&self, shape: &[usize], frames: usize) -> bool {
        let dim = self.dim();
        self.basis.is_sound()
            && self.basis.units.shape == shape
            && dim > 0
            && self.timeline.is_sound()
            && (self.frames.latents.ncols(), self.timeline.len()) == (frames, frames)
            && self.process.has_shape(dim, self.basis.len(), frames)
            && (self.basis.keeps_channels() || self.process.sensors.is_empty())
            && (self.process.prior.groups().is_empty() || !self.process.sensors.is_empty())
            && self.normal.as_ref().is_none_or(|normal| normal.is_sound(&self.basis))
            && match &self.map {
                Map::Tuned(map) => map.has_shape(dim, self.basis.rank()),
                Map::Exact { expansion, .. } => expansion.has_shape(dim, frames),
                Map::Principal => dim == self.basis.rank(),
                Map::Absent => true,
            }
    }
}
