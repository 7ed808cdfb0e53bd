//! The coordinates in which a model works.
//!
//! A narrow series keeps its channels, centred and scaled. Wide frames are summed in blocks of
//! pixels and projected on principal axes. Both steps are orthogonal, so a frame splits into its
//! coordinates and a remainder, and their densities multiply to one over the frame.

mod axes;
mod units;

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

pub(crate) use axes::principal_axes;
pub use units::Scaling;
pub(crate) use units::{Reduced, Summary, Units};

use crate::error::Result;
use crate::gaussian::factor::{squared_row_lengths, triangularise};
use crate::linalg::{
    converted, fix_signs, mul, outer, product, second_moment, side_by_side, symmetric_eigen, tr_mul, view,
};
use crate::sequence::Sequence;

/// Frames of more values than this are projected on principal axes.
pub(crate) const MOST_CHANNELS: usize = 128;
/// The most principal axes.
pub(crate) const MOST_COORDINATES: usize = 160;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Axes {
    /// The coordinates are the channels. The columns of `rotation` are their principal axes.
    Channels { rotation: DMatrix<f64> },
    /// Orthonormal columns, in the space of reduced frames.
    Principal { axes: DMatrix<f32> },
}

/// The map from frames to coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Basis {
    pub units: Units,
    axes: Axes,
    /// The variance along each principal axis, largest first.
    pub variances: Vec<f64>,
}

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
            _ => crate::linalg::squared_distance(own.as_slice(), other),
        }
    }
}

impl Basis {
    /// The principal axes of complete frames, of which `reduced` holds some or all.
    pub fn fit(units: Units, reduced: &[Reduced], most: usize) -> Result<Self> {
        let (axes, variances) = if units.is_narrow() {
            let all = side_by_side(&reduced.iter().map(|part| converted(part.view())).collect::<Vec<_>>());
            let (variances, mut rotation) = symmetric_eigen(&second_moment(&all))?;
            fix_signs(&mut rotation);
            (Axes::Channels { rotation }, variances.iter().map(|variance| variance.max(0.0)).collect())
        } else {
            let (axes, variances) =
                principal_axes(&reduced.iter().map(Reduced::view).collect::<Vec<_>>(), most)?;
            (Axes::Principal { axes }, variances)
        };
        Ok(Self { units, axes, variances })
    }

    /// The number of coordinates.
    pub fn len(&self) -> usize {
        self.variances.len()
    }

    /// The number of principal axes along which the training frames move.
    pub fn rank(&self) -> usize {
        self.variances.iter().filter(|&&variance| variance > 1e-10 * self.variances[0]).count()
    }

    /// The coordinates of reduced frames, in which missing values count as the mean.
    pub fn project(&self, reduced: &Reduced) -> DMatrix<f64> {
        match &self.axes {
            Axes::Channels { .. } => converted(reduced.view()),
            Axes::Principal { axes } => converted(view(&product(view(axes).transpose(), reduced.view()))),
        }
    }

    /// Coordinates turned to the principal axes along which frames move, which is what f reads.
    pub fn principal(&self, coordinates: &DMatrix<f64>) -> DMatrix<f64> {
        match &self.axes {
            Axes::Channels { rotation } => tr_mul(&rotation.columns(0, self.rank()).into(), coordinates),
            Axes::Principal { .. } => coordinates.clone(),
        }
    }

    /// The leading `count` principal coordinates of every frame, a batch at a time.
    pub fn leading(&self, sequence: &Sequence, count: usize) -> DMatrix<f64> {
        let part = |batch: Sequence| {
            let reduced = self.units.reduce(&batch);
            match &self.axes {
                Axes::Channels { .. } => self.principal(&self.project(&reduced)).rows(0, count).into(),
                Axes::Principal { axes } => {
                    product(view(axes).subcols(0, count).transpose(), reduced.view()).cast()
                }
            }
        };
        side_by_side(&self.units.batches(sequence).map(part).collect::<Vec<_>>())
    }

    /// The reduced frames that have these coordinates and no remainder.
    pub fn unproject(&self, coordinates: &DMatrix<f64>) -> DMatrix<f32> {
        match &self.axes {
            Axes::Channels { .. } => converted(view(coordinates)),
            Axes::Principal { axes } => mul(axes, &converted(view(coordinates))),
        }
    }

    /// The variance of each value of a reduced frame whose coordinates have the covariance CCᵀ.
    pub fn variances_of(&self, columns: &DMatrix<f64>) -> Vec<f64> {
        let Axes::Principal { axes } = &self.axes else { return squared_row_lengths(columns) };
        let fewer = if columns.ncols() > self.len() { triangularise(view(columns)) } else { columns.clone() };
        let (fewer, strip) = (converted::<f64, f32>(view(&fewer)), 1024);
        let variances = |first: usize| {
            let rows = view(axes).subrows(first, strip.min(axes.nrows() - first));
            squared_row_lengths(&converted(view(&product(rows, view(&fewer)))))
        };
        (0..axes.nrows()).step_by(strip).flat_map(variances).collect()
    }

    /// Each frame as a measurement.
    pub fn measure(&self, sequence: &Sequence) -> Result<Vec<Measurement>> {
        let mut measurements = Vec::with_capacity(sequence.len());
        for batch in self.units.batches(sequence) {
            measurements.append(&mut self.measure_batch(&batch, &self.units.reduce(&batch))?);
        }
        Ok(measurements)
    }

    /// Each frame of a batch that is already `reduced`, with the confidence that the batch gives it.
    pub fn measure_batch(&self, batch: &Sequence, reduced: &Reduced) -> Result<Vec<Measurement>> {
        let mut measured = self.measure_reduced(reduced)?;
        if let (Axes::Channels { .. }, Some(confidence)) = (&self.axes, &batch.source.confidence) {
            measured
                .iter_mut()
                .zip(confidence.chunks(self.len()))
                .for_each(|(frame, confidence)| frame.trust(confidence));
        }
        Ok(measured)
    }

    /// Each reduced frame as a measurement.
    pub fn measure_reduced(&self, reduced: &Reduced) -> Result<Vec<Measurement>> {
        let coordinates = self.project(reduced);
        let mut mask: Option<Mask> = None;
        let measure = |(values, summary): (nalgebra::DVectorView<f64>, &Summary)| {
            let (values, sight) = match (&self.axes, &summary.shares) {
                (_, None) => (values.into(), Sight::Whole),
                (Axes::Channels { .. }, Some(shares)) => {
                    (values.into(), Sight::Weighted(DVector::from_column_slice(shares).cast()))
                }
                (Axes::Principal { .. }, Some(_)) if summary.seen == 0 => {
                    (values.into(), Sight::Weighted(DVector::zeros(self.len())))
                }
                (Axes::Principal { axes }, Some(shares)) => {
                    let known = mask.take().filter(|mask| mask.shares == *shares);
                    let mask = mask.insert(known.map_or_else(|| Mask::new(axes, shares), Ok)?);
                    (&mask.whitening * values, Sight::Mixed(mask.mixing.clone()))
                }
            };
            let mut frame = Measurement {
                values,
                sight,
                remainder: 0.0,
                remainder_dim: 0,
                log_jacobian: summary.log_jacobian,
            };
            frame.remainder_dim = summary.seen.saturating_sub(frame.seen());
            if frame.remainder_dim > 0 {
                frame.remainder = (summary.energy - frame.values.norm_squared()).max(0.0);
            }
            Ok(frame)
        };
        coordinates.column_iter().zip(&reduced.summaries).map(measure).collect()
    }

    /// Whether all sizes agree.
    pub fn is_sound(&self) -> bool {
        let shape = match &self.axes {
            Axes::Channels { rotation } => rotation.is_square().then(|| rotation.shape()),
            Axes::Principal { axes } => Some(axes.shape()),
        };
        let narrow = matches!(self.axes, Axes::Channels { .. });
        self.units.is_sound()
            && self.len() > 0
            && narrow == self.units.is_narrow()
            && shape == Some((self.units.reduced_len(), self.len()))
    }
}

impl Measurement {
    /// A point that a tracker doubts is not slightly off but often somewhere else, so the weight falls steeply.
    fn trust(&mut self, confidence: &[f32]) {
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
struct Mask {
    shares: Vec<f32>,
    whitening: DMatrix<f64>,
    mixing: Arc<DMatrix<f64>>,
}

impl Mask {
    fn new(axes: &DMatrix<f32>, shares: &[f32]) -> Result<Self> {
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
