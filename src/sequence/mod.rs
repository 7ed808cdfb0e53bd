//! A video or a multichannel series: frames of one shape, time first.

mod source;
mod values;

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

pub use source::Source;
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

    /// The name by which messages refer to this sequence.
    pub fn name(&self) -> &str {
        self.source.name.as_deref().unwrap_or("the input")
    }

    /// Fails, naming the place, if a value is infinite.
    pub fn check_finite(&self) -> Result<()> {
        if self.values.depth().peak().is_some() {
            return Ok(());
        }
        let found = with_values!(&self.values, values => {
            let infinite = |&value: &_| Into::<f64>::into(value).is_infinite();
            // The fold has no early exit, so it vectorises.
            let frame = values.par_chunks(self.width()).position_first(|frame| frame.iter().fold(false, |any, value| any | infinite(value)));
            frame.map(|frame| (frame, values[frame * self.width()..].iter().position(infinite).unwrap_or(0)))
        });
        let Some((frame, index)) = found else { return Ok(()) };
        let place = match self.image_shape() {
            Some([_, width, channels]) => format!("row {}, column {}", index / channels / width, index / channels % width),
            None => format!("channel {index}"),
        };
        Err(Error::Data(format!("{}: frame {frame}, {place} is infinite; write NaN for a missing value", self.name())))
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

/// "1 frame", "2 frames".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
