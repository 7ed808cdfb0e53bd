//! One frame in a model's coordinates, with what is missing or doubted in it.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use crate::error::Result;
use crate::linalg::{outer, squared_distance, symmetric_eigen, view};

/// How a frame shows its coordinates u.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sight {
    /// The values are u.
    Whole,
    /// The values are u, each with this confidence; one of 0 is missing.
    Weighted(DVector<f64>),
    /// The values are this matrix times u, because some pixels are missing.
    Mixed(Arc<DMatrix<f64>>),
}

/// One frame, as the model sees it.
#[derive(Clone, Debug)]
pub(crate) struct Measurement {
    pub values: DVector<f64>,
    pub sight: Sight,
    /// The squared length of the remainder.
    pub remainder: f64,
    /// The number of dimensions in which the remainder lies.
    pub remainder_dim: usize,
    /// Turns a log density in these units into one in the input's.
    pub log_jacobian: f64,
}

impl Measurement {
    /// The number of values that were seen, the remainder aside.
    pub fn seen(&self) -> usize {
        match &self.sight {
            Sight::Weighted(weights) => weights.iter().filter(|&&weight| weight > 0.0).count(),
            _ => self.values.len(),
        }
    }

    /// The confidence in value `index`.
    pub fn weight(&self, index: usize) -> f64 {
        if let Sight::Weighted(weights) = &self.sight { weights[index] } else { 1.0 }
    }

    /// A frame of so many coordinates that is wholly missing.
    pub fn missing(size: usize) -> Self {
        Self {
            values: DVector::zeros(size),
            sight: Sight::Weighted(DVector::zeros(size)),
            remainder: 0.0,
            remainder_dim: 0,
            log_jacobian: 0.0,
        }
    }

    /// A quick squared distance from this frame to any coordinates, for picking candidates.
    pub fn unlikeness(&self) -> impl Fn(&[f64]) -> f64 {
        let own = match &self.sight {
            Sight::Mixed(mixing) => mixing.tr_mul(&self.values),
            _ => self.values.clone(),
        };
        move |other| match &self.sight {
            Sight::Weighted(weights) => own
                .iter()
                .zip(other)
                .zip(weights)
                .map(|((own, other), weight)| weight * (own - other).powi(2))
                .sum(),
            _ => squared_distance(own.as_slice(), other),
        }
    }

    /// A point that a tracker doubts is not slightly off but often somewhere else, so the weight falls steeply.
    pub(super) fn trust(&mut self, confidence: &[f32]) {
        let mut weights = DVector::from_iterator(
            confidence.len(),
            confidence.iter().map(|&value| f64::from(value).powi(6).max(1e-12)),
        );
        if let Sight::Weighted(seen) = &self.sight {
            weights.component_mul_assign(seen);
        }
        self.sight = Sight::Weighted(weights);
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
