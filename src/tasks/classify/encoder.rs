//! The latents that all classes share, and the density of what they leave of a frame.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::basis::{Reduced, Scaling, Units, principal_axes};
use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{columns, product, view};
use crate::sequence::Sequence;

/// The most latents, unless more are asked for.
const MOST_LATENTS: usize = 32;
/// Bounds a latent, so that sums of squares stay finite in single precision.
const LARGEST: f32 = 1e9;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Encoder {
    pub units: Units,
    /// Orthonormal columns: the channels that vary if they are few, and otherwise principal axes.
    axes: DMatrix<f32>,
}

/// A sequence in two orthogonal parts.
pub(super) struct Encoded {
    /// The latents, a frame to a column.
    pub path: DMatrix<f32>,
    /// For each frame, the squared length of what the latents leave, which has `remainder_dim` values.
    remainders: Vec<f64>,
    remainder_dim: usize,
    log_jacobian: f64,
}

impl Encoder {
    /// From stretches with no gaps.
    pub fn fit(stretches: &[Sequence], scaling: Scaling, dim: Option<usize>) -> Result<Self> {
        let units = Units::fit(stretches, scaling)?;
        let reduced: Vec<Reduced> = stretches.iter().map(|stretch| units.reduce(stretch)).collect();
        let frames = || reduced.iter().flat_map(Reduced::frames);
        let first = frames().next().unwrap_or_default();
        let most = dim.unwrap_or(MOST_LATENTS);
        let varies = |&i: &usize| frames().any(|frame| frame[i] != first[i]);
        let varying: Vec<usize> = (0..first.len()).filter(varies).take(most.saturating_add(1)).collect();
        let axes = if varying.len() <= most {
            let channel = |j: usize| varying.get(j).copied().unwrap_or(0);
            DMatrix::from_fn(first.len(), varying.len().max(1), |i, j| f32::from(i == channel(j)))
        } else {
            principal_axes(&reduced.iter().map(Reduced::view).collect::<Vec<_>>(), most)?.axes
        };
        Ok(Self { units, axes })
    }

    pub fn dim(&self) -> usize {
        self.axes.ncols()
    }

    /// Of a sequence with no gaps.
    pub fn encode(&self, sequence: &Sequence) -> Encoded {
        let mut values = Vec::new();
        let mut remainders = Vec::new();
        let mut log_jacobian = 0.0;
        for batch in self.units.batches(sequence) {
            let reduced = self.units.reduce(&batch);
            let latents = product(view(&self.axes).transpose(), reduced.view());
            for (frame, summary) in columns(&latents).zip(&reduced.summaries) {
                let energy: f64 = frame.iter().map(|&value| f64::from(value).powi(2)).sum();
                remainders.push((summary.energy - energy).max(0.0));
                log_jacobian += summary.log_jacobian;
            }
            values.extend(latents.iter().map(|value| value.clamp(-LARGEST, LARGEST)));
        }
        let path = DMatrix::from_vec(self.dim(), sequence.len(), values);
        Encoded { path, remainders, remainder_dim: sequence.width() - self.dim(), log_jacobian }
    }

    /// Whether all sizes agree.
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.units.is_sound()
            && self.units.shape == shape
            && self.axes.nrows() == self.units.reduced_len()
            && (1..=self.axes.nrows()).contains(&self.dim())
    }
}

impl Encoded {
    /// The mean square of a value of the remainder.
    pub fn remainder_variance(&self) -> f64 {
        match self.remainder_dim {
            0 => 0.0,
            dim => self.remainders.iter().sum::<f64>() / (dim * self.remainders.len()) as f64,
        }
    }

    /// log p(sequence) − log p(path), for a remainder that is white with this `variance` and heavy tails.
    pub fn log_density_of_rest(&self, variance: f64) -> f64 {
        let dim = self.remainder_dim;
        let density = log_student(dim as f64 * variance.ln(), dim, 8.0);
        let remainders = self.remainders.iter().filter(|_| dim > 0);
        self.log_jacobian + remainders.map(|remainder| density(remainder / variance)).sum::<f64>()
    }
}
