//! Known inputs: channels that drive the others, and are themselves neither smoothed nor scored.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::basis::{Measurement, Visibility};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub channels: Vec<usize>,
    /// The logarithm of each one's scale, which the evidence must leave out.
    pub log_scales: Vec<f64>,
    /// A step reads the inputs of this many frames: its own and those before it.
    pub lags: usize,
    /// What those add to each channel directly, if they do not act through the dynamics.
    pub effect: Option<DMatrix<f64>>,
}

impl Inputs {
    /// The number of values that a step reads.
    pub fn len(&self) -> usize {
        self.channels.len() * self.lags
    }

    /// Puts the inputs of the next frame at the front of `recent`. One that is missing stays as it was.
    pub fn push(&self, recent: &mut Vec<f64>, now: impl Iterator<Item = Option<f64>>) {
        let now: Vec<f64> =
            now.enumerate().map(|(i, value)| value.or(recent.get(i).copied()).unwrap_or(0.0)).collect();
        if recent.is_empty() {
            *recent = now.repeat(self.lags);
        }
        recent.rotate_right(now.len());
        recent[..now.len()].copy_from_slice(&now);
    }

    /// What the `recent` inputs add to each of so many channels.
    pub fn offset(&self, recent: &[f64], size: usize) -> DVector<f64> {
        self.effect
            .as_ref()
            .map_or_else(|| DVector::zeros(size), |effect| effect * DVector::from_column_slice(recent))
    }

    /// Moves the inputs of `frame` into `recent`, and takes them and their effect out of it.
    pub fn take(&self, frame: &mut Measurement, recent: &mut Vec<f64>) {
        self.push(recent, self.channels.iter().map(|&channel| frame.value(channel)));
        let size = frame.values.len();
        let seen = self
            .channels
            .iter()
            .zip(&self.log_scales)
            .filter(|(channel, _)| frame.value(**channel).is_some());
        frame.log_jacobian += seen.map(|(_, log_scale)| log_scale).sum::<f64>();
        let weight = |i: usize| if self.channels.contains(&i) { 0.0 } else { frame.visibility.weight(i) };
        let offset = self.offset(recent, size);
        frame.values =
            DVector::from_fn(size, |i, _| if weight(i) > 0.0 { frame.values[i] - offset[i] } else { 0.0 });
        frame.visibility = Visibility::of((0..size).map(weight));
    }

    pub fn has_shape(&self, size: usize) -> bool {
        self.channels.iter().all(|&channel| channel < size)
            && self.log_scales.len() == self.channels.len()
            && (1..=1024).contains(&self.lags)
            && self.effect.as_ref().is_none_or(|effect| effect.shape() == (size, self.len()))
    }
}
