//! The coordinates in which a model works.
//!
//! A narrow series keeps its channels, centred and scaled. Wide frames are summed in blocks of
//! pixels and projected on principal axes. Both steps are orthogonal, so a frame splits into its
//! coordinates and a remainder, and their densities multiply to one over the frame.

mod axes;
mod measurement;
mod units;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

pub(crate) use axes::principal_axes;
pub(crate) use measurement::{Measurement, Sight};
pub use units::Scaling;
pub(crate) use units::{Reduced, Summary, Units};

use self::measurement::Mask;
use crate::error::Result;
use crate::gaussian::factor::{squared_row_lengths, triangularise};
use crate::linalg::{
    converted, fix_signs, mul, product, second_moment, side_by_side, symmetric_eigen, tr_mul, vectorised,
    view,
};
use crate::sequence::Sequence;

/// Frames of more values than this are projected on principal axes.
pub(crate) const MOST_CHANNELS: usize = 128;
/// The most principal axes.
pub(crate) const MOST_COORDINATES: usize = 160;
/// The values of a frame whose variances are found at one time: few enough to stay in the cache.
const STRIP: usize = 480;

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
        let (fewer, mut variances) = (converted::<f64, f32>(view(&fewer)), vec![0f32; axes.nrows()]);
        for (strip, sums) in variances.chunks_mut(STRIP).enumerate() {
            let spread = product(view(axes).subrows(strip * STRIP, sums.len()), view(&fewer));
            vectorised!(for column in spread.as_slice().chunks_exact(sums.len()) {
                sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * value);
            });
        }
        variances.into_iter().map(f64::from).collect()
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
