//! How an input is to be read.

use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::sequence::{Mask, Preparation, Sequence, count};

/// How an input is to be read. The default takes all of it, as it is.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// What is done to the frames.
    pub preparation: Preparation,
    /// The first frame to read.
    pub start: Option<Position>,
    /// The frame before which reading stops.
    pub end: Option<Position>,
    /// The pixels to take as missing.
    pub mask: Option<Mask>,
    /// Frames a second, in place of what the file says.
    pub frame_rate: Option<f64>,
    /// Whether the first axis of an array lists sequences.
    pub sequences: bool,
    /// The column of a table that names the sequence of each row.
    pub sequence_column: Option<String>,
    /// What separates the cells of a table, if it is not to be found from the text.
    pub separator: Option<u8>,
    /// Whether the decimal mark of a table is a comma, if that is not to be found from the text.
    pub decimal_comma: Option<bool>,
    /// The frame shape of the model that the input is for. Grey and colour are converted to match
    /// it, and an excluded column may be absent.
    pub model_shape: Option<Vec<usize>>,
    /// The channel names of that model. A table that has them all gives those, in that order, and one
    /// that has only some is an error.
    pub model_channels: Vec<String>,
}

/// A place in a sequence, written `120` for a frame, or `4.8s` or `1:30` for a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    /// A frame, counted from 0.
    Frame(usize),
    /// Seconds from the first frame.
    Seconds(f64),
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let add = |total: f64, part: &str| {
            Some(total * 60.0 + part.parse::<f64>().ok().filter(|part| *part >= 0.0)?)
        };
        let clock = text.strip_suffix('s').or(text.contains(':').then_some(text));
        let seconds = clock.and_then(|clock| clock.split(':').try_fold(0.0, add)).map(Self::Seconds);
        text.parse().ok().map(Self::Frame).or(seconds).ok_or_else(|| {
            Error::Usage(format!(
                "{text:?} is not a position; write a frame number, or a time such as 4.8s or 1:30"
            ))
        })
    }
}

impl ReadOptions {
    /// The frames to read from `name`, whose own frame rate is `rate`.
    pub(super) fn range(&self, name: &str, rate: Option<f64>) -> Result<Range<usize>> {
        if self.frame_rate.is_some_and(|rate| !(1e-3..=1e6).contains(&rate)) {
            return Err(Error::Usage("--fps must lie between 0.001 and 1000000".into()));
        }
        let frame = |position, absent| match (position, self.frame_rate.or(rate)) {
            (None, _) => Ok(absent),
            (Some(Position::Frame(frame)), _) => Ok(frame),
            (Some(Position::Seconds(seconds)), Some(rate)) => Ok((seconds * rate).round() as usize),
            (Some(Position::Seconds(_)), None) => Err(Error::Usage(format!(
                "{name} has no frame rate; give --start and --end as frame numbers, or give --fps"
            ))),
        };
        let range = frame(self.start, 0)?..frame(self.end, usize::MAX)?;
        if range.is_empty() {
            return Err(Error::Usage("--end must come after --start".into()));
        }
        Ok(range)
    }

    /// The chosen part of a `whole` sequence, checked and prepared.
    pub(super) fn select(&self, mut whole: Sequence) -> Result<Sequence> {
        whole.source.frame_rate = self.frame_rate.or(whole.source.frame_rate);
        let range = self.range(whole.name(), whole.source.frame_rate)?;
        if range.start >= whole.len() {
            return Err(no_frames(whole.name(), whole.len(), self.start));
        }
        self.mask.iter().try_for_each(|mask| mask.check_length(whole.name(), whole.len()))?;
        let part = if range == (0..usize::MAX) {
            whole
        } else {
            whole.slice(range.start..range.end.min(whole.len()))
        };
        self.masked(self.prepare(&part, range.start)?, range.start)
    }

    /// Prepared frames, the first of which is number `first` in its file, under the mask.
    pub(super) fn masked(&self, frames: Sequence, first: usize) -> Result<Sequence> {
        self.mask.as_ref().map_or(Ok(frames.clone()), |mask| mask.apply(&frames, first))
    }

    /// Prepares and checks frames, the first of which is number `first` in its file.
    pub(super) fn prepare(&self, frames: &Sequence, first: usize) -> Result<Sequence> {
        let fits = |frames: &Sequence| self.model_shape.as_deref() == Some(frames.shape());
        let prepared = match self.preparation.apply(frames) {
            Ok(prepared) if fits(&prepared) || !fits(frames) => prepared,
            Err(error) if !fits(frames) => return Err(error),
            // Frames that fit the model only as they are, such as its own results, were prepared before.
            _ => {
                let marks =
                    Preparation { missing: self.preparation.missing.clone(), ..Preparation::default() };
                let mut marked = marks.apply(frames)?;
                marked.source.preparation = self.preparation.clone();
                marked
            }
        };
        prepared.check_finite_from(first)?;
        Ok(match &self.model_shape {
            Some(shape) => prepared.conform(shape),
            None => prepared,
        })
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Frame(frame) => write!(formatter, "{frame}"),
            Self::Seconds(seconds) => write!(formatter, "{seconds}s"),
        }
    }
}

/// The error for an input of `length` frames that has none from `start` on.
pub(super) fn no_frames(name: &str, length: usize, start: Option<Position>) -> Error {
    Error::Data(match start.filter(|_| length > 0) {
        Some(start) => format!("{name} has {}, and none from --start {start} on", count(length, "frame")),
        None => format!("{name} has no frames"),
    })
}
