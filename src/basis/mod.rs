//! The coordinates in which a model works.
//!
//! A narrow series keeps its channels, centred and scaled. Wide frames are summed in blocks of
//! pixels and projected on principal axes. Both steps are orthogonal, so a frame splits into its
//! coordinates and a remainder, and their densities multiply to one over the frame.

mod axes;
mod measurement;
mod spanned;
mod units;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

pub(crate) use axes::principal_axes;
pub(crate) use measurement::{Measurement, Visibility};
pub use units::Scaling;
pub(crate) use units::{Reduced, Summary, Units};

use self::measurement::Mask;
use crate::error::Result;
use crate::gaussian::factor::{squared_row_lengths, triangularise};
use crate::linalg::{
    converted, fix_signs, mul, product, second_moment, side_by_side, symmetric_eigen, tr_mul, vectorised,
    view,
};
use crate::sequence::{Clock, Sequence, image_shape};

/// Pictures, and series, of more values than these are projected on principal axes.
const MOST_PIXELS: usize = 128;
pub(crate) const MOST_CHANNELS: usize = 512;
/// The most principal axes.
pub(crate) const MOST_COORDINATES: usize = 160;
/// The values of a frame whose variances are found at one time: few enough to stay in the cache.
const STRIP: usize = 480;

/// Whether frames of this `shape` are few enough values to be their own coordinates.
pub(crate) fn is_narrow(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() <= if image_shape(shape).is_some() { MOST_PIXELS } else { MOST_CHANNELS }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Axes {
    /// The coordinates are the channels. The columns of `rotation` are their principal axes.
    Channels { rotation: DMatrix<f64> },
    /// Orthonormal columns, in the space of reduced frames.
    #[serde(serialize_with = "spanned::save")]
    Principal {
        #[serde(default)]
        axes: DMatrix<f32>,
        /// The weight of each training frame in each axis.
        #[serde(default)]
        weights: DMatrix<f32>,
        /// Whether the axes are exactly those sums, and so need not be saved.
        #[serde(skip_deserializing)]
        is_spanned: bool,
    },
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
    /// The principal axes of complete frames, of which `reduced` holds some or all. Known `inputs` are left out of them.
    pub fn fit(units: Units, reduced: &[Reduced], most: usize, inputs: &[usize]) -> Result<Self> {
        let (axes, variances) = if is_narrow(&units.shape) {
            let mut all =
                side_by_side(&reduced.iter().map(|part| converted(part.view())).collect::<Vec<_>>());
            inputs.iter().for_each(|&channel| all.row_mut(channel).fill(0.0));
            let (variances, mut rotation) = symmetric_eigen(&second_moment(&all))?;
            fix_signs(&mut rotation);
            (Axes::Channels { rotation }, variances.iter().map(|variance| variance.max(0.0)).collect())
        } else {
            let axes::Principal { axes, weights, variances } =
                principal_axes(&reduced.iter().map(Reduced::view).collect::<Vec<_>>(), most)?;
            (Axes::Principal { axes, weights, is_spanned: false }, variances)
        };
        Ok(Self { units, axes, variances })
    }

    /// The basis in which so many channels are their own coordinates, unscaled.
    pub fn identity(width: usize) -> Self {
        let axes = Axes::Channels { rotation: DMatrix::identity(width, width) };
        Self { units: Units::identity(width), axes, variances: vec![1.0; width] }
    }

    /// Whether the coordinates are the values of a frame, centred and scaled.
    pub fn keeps_channels(&self) -> bool {
        matches!(self.axes, Axes::Channels { .. })
    }

    /// The number of coordinates.
    pub fn len(&self) -> usize {
        self.variances.len()
    }

    /// The number of principal axes along which the training frames move.
    pub fn rank(&self) -> usize {
        self.variances.iter().filter(|&&variance| variance > 1e-10 * self.variances[0]).count().max(1)
    }

    /// The coordinates of reduced frames, in which missing values count as the mean.
    pub fn project(&self, reduced: &Reduced) -> DMatrix<f64> {
        match &self.axes {
            Axes::Channels { .. } => converted(reduced.view()),
            Axes::Principal { axes, .. } => converted(view(&product(view(axes).transpose(), reduced.view()))),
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
                Axes::Principal { axes, .. } => {
                    converted(view(&product(view(axes).subcols(0, count).transpose(), reduced.view())))
                }
            }
        };
        side_by_side(&self.units.batches(sequence).map(part).collect::<Vec<_>>())
    }

    /// The reduced frames that have these coordinates and no remainder.
    pub fn unproject(&self, coordinates: &DMatrix<f64>) -> DMatrix<f32> {
        match &self.axes {
            Axes::Channels { .. } => converted(view(coordinates)),
            Axes::Principal { axes, .. } => mul(axes, &converted(view(coordinates))),
        }
    }

    /// The variance of each value of a reduced frame whose coordinates have the covariance CCᵀ.
    pub fn variances_of(&self, columns: &DMatrix<f64>) -> Vec<f64> {
        let Axes::Principal { axes, .. } = &self.axes else { return squared_row_lengths(columns) };
        let fewer = if columns.ncols() > self.len() { triangularise(view(columns)) } else { columns.clone() };
        let fewer = converted::<f64, f32>(view(&fewer));
        let mut variances = vec![0f32; axes.nrows()];
        for (strip, sums) in variances.chunks_mut(STRIP).enumerate() {
            let spread = product(view(axes).subrows(strip * STRIP, sums.len()), view(&fewer));
            vectorised!(for column in spread.as_slice().chunks_exact(sums.len()) {
                sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * value);
            });
        }
        variances.into_iter().map(f64::from).collect()
    }

    /// Each frame as a measurement. The `clock` says when the frame before these was, and is moved on.
    pub fn measure(&self, sequence: &Sequence, clock: &mut Clock) -> Result<Vec<Measurement>> {
        if self.keeps_channels() {
            return Ok(timed(self.units.measure(sequence), sequence, clock));
        }
        let mut measured = Vec::with_capacity(sequence.len());
        for batch in self.units.batches(sequence) {
            measured.append(&mut self.measure_both(&batch, &self.units.reduce(&batch.trusted()?), clock)?);
        }
        Ok(measured)
    }

    /// The same, for a batch that has already been `reduced`.
    pub fn measure_both(
        &self,
        batch: &Sequence,
        reduced: &Reduced,
        clock: &mut Clock,
    ) -> Result<Vec<Measurement>> {
        let measured =
            if self.keeps_channels() { self.units.measure(batch) } else { self.measure_reduced(reduced)? };
        Ok(timed(measured, batch, clock))
    }

    /// Each reduced frame as a measurement.
    pub fn measure_reduced(&self, reduced: &Reduced) -> Result<Vec<Measurement>> {
        let coordinates = self.project(reduced);
        let mut mask: Option<Mask> = None;
        let measure = |(values, summary): (nalgebra::DVectorView<f64>, &Summary)| {
            let (values, visibility) = match (&self.axes, &summary.shares) {
                (_, None) => (values.into(), Visibility::Whole),
                (Axes::Channels { .. }, Some(shares)) => {
                    (values.into(), Visibility::of(shares.iter().map(|&share| share.into())))
                }
                (Axes::Principal { .. }, Some(_)) if summary.seen == 0 => {
                    (values.into(), Visibility::nothing(self.len()))
                }
                (Axes::Principal { axes, .. }, Some(shares)) => {
                    let known = mask.take().filter(|mask| mask.shares == *shares);
                    let mask = mask.insert(known.map_or_else(|| Mask::new(axes, shares), Ok)?);
                    (&mask.whitening * values, Visibility::Mixed(mask.mixing.clone()))
                }
            };
            let mut frame =
                Measurement { log_jacobian: summary.log_jacobian, ..Measurement::new(values, visibility) };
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
            Axes::Principal { axes, .. } => Some(axes.shape()),
        };
        self.units.is_sound()
            && self.len() > 0
            && (!self.keeps_channels() || self.len() == self.units.mean.len())
            && shape == Some((self.units.reduced_len(), self.len()))
    }
}

fn timed(mut measured: Vec<Measurement>, frames: &Sequence, clock: &mut Clock) -> Vec<Measurement> {
    measured.iter_mut().zip(clock.lengths(frames)).for_each(|(frame, length)| frame.length = length);
    measured
}
