//! One frame in a model's coordinates, with what is missing or doubted in it.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use crate::error::Result;
use crate::linalg::{outer, squared_distance, symmetric_eigen, view};

/// How a frame shows its coordinates u.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Visibility {
    /// The values are u.
    Whole,
    /// The values are u, each with this confidence; one of 0 is missing.
    Weighted(Arc<DVector<f64>>),
    /// The values are this matrix times u, because some pixels are missing.
    Mixed(Arc<DMatrix<f64>>),
}

impl Visibility {
    /// That of a frame of so many values that is wholly missing.
    pub fn nothing(size: usize) -> Self {
        Self::Weighted(Arc::new(DVector::zeros(size)))
    }

    /// That of values with these weights.
    pub fn of(weights: impl Iterator<Item = f64> + Clone) -> Self {
        match weights.clone().all(|weight| weight == 1.0) {
            true => Self::Whole,
            false => Self::Weighted(Arc::new(weights.collect::<Vec<_>>().into())),
        }
    }

    /// How many of so many values were seen.
    pub fn seen(&self, size: usize) -> usize {
        match self {
            Self::Weighted(weights) => weights.as_slice().iter().filter(|&&weight| weight > 0.0).count(),
            _ => size,
        }
    }

    /// The confidence in value `index`.
    pub fn weight(&self, index: usize) -> f64 {
        if let Self::Weighted(weights) = self { weights[index] } else { 1.0 }
    }

    /// A quick squared distance from a frame with these `values` to any coordinates, for picking candidates.
    pub fn distance_from(&self, values: &DVector<f64>) -> impl Fn(&[f64]) -> f64 + use<'_> {
        let own = match self {
            Self::Mixed(mixing) => mixing.tr_mul(values),
            _ => values.clone(),
        };
        move |other| match self {
            Self::Weighted(weights) => {
                let terms = own.as_slice().iter().zip(other).zip(weights.as_slice());
                terms.map(|((own, other), weight)| weight * (own - other).powi(2)).sum()
            }
            _ => squared_distance(own.as_slice(), other),
        }
    }
}

/// One frame, as the model sees it.
#[derive(Clone, Debug)]
pub(crate) struct Measurement {
    /// A missing value is zero.
    pub values: DVector<f64>,
    pub visibility: Visibility,
    /// The time since the last frame, in usual steps.
    pub length: f64,
    /// The squared length of the remainder.
    pub remainder: f64,
    /// The number of dimensions in which the remainder lies.
    pub remainder_dim: usize,
    /// Turns a log density in these units into one in the input's.
    pub log_jacobian: f64,
}

impl Measurement {
    /// A frame that has no remainder, one step after the last.
    pub fn new(values: DVector<f64>, visibility: Visibility) -> Self {
        Self { values, visibility, length: 1.0, remainder: 0.0, remainder_dim: 0, log_jacobian: 0.0 }
    }

    /// The same, from `values` in which NaN is missing.
    pub fn of_values(values: &[f64]) -> Self {
        let present = values.iter().map(|&value| if value.is_nan() { 0.0 } else { value });
        let visibility = Visibility::of(values.iter().map(|value| f64::from(!value.is_nan())));
        Self::new(DVector::from_iterator(values.len(), present), visibility)
    }

    /// The number of values that were seen, the remainder aside.
    pub fn seen(&self) -> usize {
        self.visibility.seen(self.values.len())
    }

    /// The value of coordinate `index`, if it was seen.
    pub fn value(&self, index: usize) -> Option<f64> {
        (self.visibility.weight(index) > 0.0).then(|| self.values[index])
    }

    /// The frame of these `channels` alone.
    pub fn select(&self, channels: &[usize]) -> Self {
        let values =
            DVector::from_iterator(channels.len(), channels.iter().map(|&channel| self.values[channel]));
        let visibility = Visibility::of(channels.iter().map(|&channel| self.visibility.weight(channel)));
        Self { length: self.length, ..Self::new(values, visibility) }
    }

    /// A point that a tracker doubts is not slightly off but often somewhere else, so the weight falls steeply.
    pub(super) fn trust(&mut self, confidence: &[f32]) {
        let weight =
            |(i, &value): (usize, &f32)| self.visibility.weight(i) * f64::from(value).powi(6).max(1e-12);
        self.visibility = Visibility::of(confidence.iter().enumerate().map(weight));
    }
}

/// The axes B, seen through a mask M. With BᵀMB = VSVᵀ, the values S^(−½)VᵀBᵀMy have the mean
/// S^(½)Vᵀu and the same white noise as the pixels.
pub(super) struct Mask {
    pub shares: Vec<f32>,
    pub whitening: DMatrix<f64>,
    pub mixing: Arc<DMatrix<f64>>,
}

impl Mask {
    pub fn new(axes: &DMatrix<f32>, shares: &[f32]) -> Result<Self> {
        let hidden: Vec<usize> = (0..shares.len()).filter(|&i| shares[i] < 1.0).collect();
        let lost = DMatrix::from_fn(hidden.len(), axes.ncols(), |i, j| {
            axes[(hidden[i], j)] * (1.0 - shares[hidden[i]]).sqrt()
        });
        let size = axes.ncols();
        let (strengths, directions) =
            symmetric_eigen(&(DMatrix::identity(size, size) - outer(view(&lost).transpose()).cast::<f64>()))?;
        let kept = strengths.iter().filter(|&&strength| strength > 1e-3).count();
        let scaled =
            |power: f64| DMatrix::from_fn(kept, size, |i, j| directions[(j, i)] * strengths[i].powf(power));
        Ok(Self { shares: shares.to_vec(), whitening: scaled(-0.5), mixing: Arc::new(scaled(0.5)) })
    }
}
