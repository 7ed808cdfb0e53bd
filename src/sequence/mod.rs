//! A video or a multichannel series: frames of one shape, time first.

pub(crate) mod calendar;
pub(crate) mod camera;
mod capture;
mod clock;
mod columns;
pub(crate) mod gaps;
mod grid;
mod limit;
mod mask;
pub(crate) mod pixels;
mod preparation;
mod source;
mod stamps;
pub(crate) mod stretches;
pub(crate) mod table;
mod timeline;
mod values;

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

pub use camera::{Sound, Stack, Video};
pub use capture::Capture;
pub(crate) use capture::Stored;
pub(crate) use clock::Clock;
pub(crate) use columns::{find_columns, match_channels};
pub(crate) use limit::check_memory;
pub use mask::Mask;
pub use preparation::{Crop, Preparation, Size};
pub use source::Source;
pub use stamps::Stamps;
pub use table::Table;
pub(crate) use timeline::Timeline;
pub use values::{Depth, Scalar, Values};
pub(crate) use values::{with_depth, with_values};

use crate::error::{Error, Result};

/// T frames of D values each. NaN is a missing value. Cloning shares the values.
///
/// ```
/// let series = framefold::Sequence::new(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2])?;
/// assert_eq!((series.len(), series.width()), (3, 2));
/// assert_eq!(series.frame::<f64>(1), [3.0, 4.0]);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sequence {
    shape: Vec<usize>,
    values: Values,
    /// Where the frames came from, and what goes back out with results.
    pub source: Source,
}

impl Sequence {
    /// Frames of `shape`, which is `[]`, `[channels]`, `[height, width]` or
    /// `[height, width, channels]`, stored one after another in row-major order.
    pub fn new(values: impl Into<Values>, shape: &[usize]) -> Result<Self> {
        let values = values.into();
        let width = shape.iter().try_fold(1usize, |width, &side| width.checked_mul(side)).unwrap_or(0);
        if shape.len() > 3 || width == 0 || !values.len().is_multiple_of(width) {
            return Err(Error::Data(format!(
                "{} values do not make frames of shape {shape:?}; arrays are (T), (T, D), (T, H, W) or (T, H, W, C)",
                values.len()
            )));
        }
        Ok(Self { shape: shape.to_vec(), values, source: Source::default() })
    }

    /// A series with one frame for each row of `rows`.
    pub fn from_rows(rows: &DMatrix<f64>) -> Result<Self> {
        Self::new(rows.transpose().as_slice().to_vec(), &[rows.ncols()])
    }

    /// The T×D matrix with one row for each frame.
    pub fn to_rows(&self) -> DMatrix<f64> {
        DMatrix::from_vec(self.width(), self.len(), self.values.to_vec()).transpose()
    }

    /// The same frames, with another record of their source.
    pub fn with_source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// T, the number of frames.
    pub fn len(&self) -> usize {
        self.values.len() / self.width()
    }

    /// Whether there are no frames.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// D, the number of values in a frame.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// The shape of one frame.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Height, width and channels, if the frames are images.
    pub fn image_shape(&self) -> Option<[usize; 3]> {
        image_shape(&self.shape)
    }

    /// Every value, frame after frame.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// A copy of frame `index`, rounded to `T`.
    pub fn frame<T: Scalar>(&self, index: usize) -> Vec<T> {
        self.values.slice(index * self.width()..(index + 1) * self.width()).to_vec()
    }

    /// A share of the frames in `range`.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let values = self.values.slice(range.start * self.width()..range.end * self.width());
        Self { shape: self.shape.clone(), values, source: self.source.slice(range, self.width()) }
    }

    /// The frames of `parts`, one after another, in a type that holds them all. The parts need not
    /// be neighbours, so the result has no time stamps, other columns or sound.
    pub fn concat(parts: &[Self]) -> Result<Self> {
        let Some(first) = parts.first() else {
            return Err(Error::Data("there are no frames to join".into()));
        };
        parts.iter().try_for_each(|part| first.check_same_shape(part))?;
        let depth = parts.iter().map(|part| part.values.depth()).max_by_key(|depth| depth.bytes());
        let values = with_depth!(depth.unwrap_or(Depth::F64), T => {
            let mut all: Vec<T> = Vec::with_capacity(parts.iter().map(|part| part.values.len()).sum());
            for part in parts {
                match part.values.as_slice() {
                    Some(values) => all.extend_from_slice(values),
                    None => all.extend(part.values.to_vec::<T>()),
                }
            }
            all.into()
        });
        let source = Source { name: first.source.name.clone(), ..first.source.for_new_frames() };
        Ok(Self { shape: first.shape.clone(), values, source })
    }

    /// The same frames with other values, of any type.
    pub(crate) fn with_values(&self, values: impl Into<Values>) -> Result<Self> {
        Ok(Self::new(values, self.shape())?.with_source(self.source.clone()))
    }

    /// Fails, naming both, if the frames of `other` have another shape.
    pub(crate) fn check_same_shape(&self, other: &Self) -> Result<()> {
        if self.shape == other.shape || (self.width() == 1 && other.width() == 1) {
            return Ok(());
        }
        let ours = describe_shape(&self.shape);
        let theirs = describe_shape(&other.shape);
        Err(Error::Data(format!("{} has {theirs} but {} has {ours}", other.name(), self.name())))
    }

    /// The integer type that the values have, or were computed from.
    pub fn pixel_depth(&self) -> Option<Depth> {
        [Some(self.values.depth()), self.source.depth]
            .into_iter()
            .flatten()
            .find(|depth| depth.peak().is_some())
    }

    /// The name by which messages refer to this sequence.
    pub fn name(&self) -> &str {
        self.source.name.as_deref().unwrap_or("the input")
    }

    /// Fails, naming the place, if a value is infinite.
    pub fn check_finite(&self) -> Result<()> {
        self.check_finite_from(0)
    }

    /// The same, for frames that are numbered from `first`.
    pub(crate) fn check_finite_from(&self, first: usize) -> Result<()> {
        const RUN: usize = 1 << 16;
        if self.values.depth().peak().is_some() {
            return Ok(());
        }
        let found = with_values!(&self.values, values => {
            let infinite = |&value: &_| Into::<f64>::into(value).is_infinite();
            // The fold has no early exit, so it vectorises.
            let run = values.par_chunks(RUN).position_first(|run| run.iter().fold(false, |any, value| any | infinite(value)));
            run.and_then(|run| Some(run * RUN + values[run * RUN..].iter().position(infinite)?))
        });
        let Some(found) = found else { return Ok(()) };
        let frame = first + found / self.width();
        let index = found % self.width();
        let place = match self.image_shape() {
            Some([_, width, channels]) => {
                format!("row {}, column {}", index / channels / width, index / channels % width)
            }
            None => format!("channel {index}"),
        };
        Err(Error::Data(format!(
            "{}: frame {frame}, {place} is infinite; write NaN for a missing value",
            self.name()
        )))
    }
}

/// Height, width and channels, if `shape` is that of an image.
pub(crate) fn image_shape(shape: &[usize]) -> Option<[usize; 3]> {
    match *shape {
        [height, width] => Some([height, width, 1]),
        [height, width, channels] => Some([height, width, channels]),
        _ => None,
    }
}

/// A frame shape in words, such as "3 channels" or "160x120 colour frames".
pub(crate) fn describe_shape(shape: &[usize]) -> String {
    match image_shape(shape) {
        Some([height, width, 1]) => format!("{width}x{height} grey frames"),
        Some([height, width, 3]) => format!("{width}x{height} colour frames"),
        Some([height, width, channels]) => format!("{width}x{height} frames of {channels} channels"),
        None => count(shape.iter().product(), "channel"),
    }
}

/// The name of channel `index` among `names`, or else its number in words.
pub(crate) fn channel_name(names: Option<&[String]>, index: usize) -> String {
    let name = names.and_then(|names| names.get(index)).filter(|name| !name.is_empty());
    name.cloned().unwrap_or_else(|| format!("channel {index}"))
}

/// "1 frame", "2 frames".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
