//! What is done to frames between the file and the model.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::columns::{column_range, find_columns, matching_columns, whole_numbers};
use super::{Depth, Sequence, Source, Values, check_memory, describe_shape, pixels, with_values};
use crate::error::{Error, Result};

/// What is done to frames before a model sees them. A model remembers it for later input.
///
/// Missing values are marked first. Images are then cropped, made grey and resized, in that order.
///
/// ```
/// use framefold::{Preparation, Sequence};
/// let clip = Sequence::new(vec![0u8; 2 * 6 * 8 * 3], &[6, 8, 3])?;
/// let preparation = Preparation { size: Some("4".parse()?), gray: true, ..Default::default() };
/// assert_eq!(preparation.apply(&clip)?.shape(), [3, 4]);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preparation {
    /// The size to which images are brought, by averaging over areas.
    pub size: Option<Size>,
    /// The part of each image that is kept.
    pub crop: Option<Crop>,
    /// Whether colour becomes grey.
    pub gray: bool,
    /// The columns to model, in this order: names, numbers from 0, or ranges such as `2-5`.
    pub columns: Vec<String>,
    /// The columns not to model, given in the same way.
    pub exclude: Vec<String>,
    /// Numbers or words that stand for a missing value.
    pub missing: Vec<String>,
}

/// A frame size, written `160x120`, or `160` for that width and the frame's own proportions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Pixels across.
    pub width: usize,
    /// Pixels down.
    pub height: Option<usize>,
}

/// A rectangle, written `WIDTHxHEIGHT+LEFT+TOP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crop {
    /// Pixels across.
    pub width: usize,
    /// Pixels down.
    pub height: usize,
    /// Pixels left out on the left.
    pub left: usize,
    /// Pixels left out at the top.
    pub top: usize,
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match whole_numbers(text, &['x', 'X', '×', ':'])[..] {
            [width @ (1..)] => Ok(Self { width, height: None }),
            [width @ (1..), height @ (1..)] => Ok(Self { width, height: Some(height) }),
            _ => Err(Error::Usage(format!(
                "{text:?} is not a size; write 160x120, or 160 for the width alone"
            ))),
        }
    }
}

impl FromStr for Crop {
    type Err = Error;

    /// Also takes ffmpeg's `WIDTH:HEIGHT:LEFT:TOP`.
    fn from_str(text: &str) -> Result<Self> {
        match whole_numbers(text, &['x', 'X', '×', '+', ':'])[..] {
            [width @ (1..), height @ (1..), left, top] => Ok(Self { width, height, left, top }),
            _ => Err(Error::Usage(format!(
                "{text:?} is not a crop; write WIDTHxHEIGHT+LEFT+TOP, as in 320x240+10+20"
            ))),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.width)?;
        self.height.map_or(Ok(()), |height| write!(formatter, "x{height}"))
    }
}

impl fmt::Display for Crop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}+{}+{}", self.width, self.height, self.left, self.top)
    }
}

/// The command-line options that ask for this preparation; nothing for the default.
impl fmt::Display for Preparation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |option, items: &[String]| (!items.is_empty()).then(|| format!("{option} {}", items.join(",")));
        let options = [
            self.crop.map(|crop| format!("--crop {crop}")),
            self.gray.then(|| "--gray".to_owned()),
            self.size.map(|size| format!("--size {size}")),
            list("--columns", &self.columns),
            list("--exclude", &self.exclude),
            list("--missing", &self.missing),
        ];
        formatter.write_str(&options.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl Preparation {
    /// The prepared sequence. One whose source records this preparation is returned as it is.
    pub fn apply(&self, sequence: &Sequence) -> Result<Sequence> {
        if *self == sequence.source.preparation || *self == Self::default() {
            return Ok(sequence.clone());
        }
        let marked = self.mark_missing(sequence)?;
        let mut prepared = match marked.image_shape() {
            Some(shape) => self.prepare_images(marked, shape)?,
            None => self.prepare_series(marked)?,
        };
        prepared.source.preparation = self.clone();
        Ok(prepared)
    }

    /// The entries of `missing` that are numbers.
    pub(crate) fn missing_numbers(&self) -> Vec<f64> {
        self.missing.iter().filter_map(|word| word.trim().parse().ok()).collect()
    }

    /// Fails if the options for images are set, since `name` is a series.
    pub(crate) fn check_for_series(&self, name: &str) -> Result<()> {
        if self.size.is_some() || self.crop.is_some() || self.gray {
            return Err(Error::Usage(format!(
                "{name} is a series; --size, --crop and --gray are for images"
            )));
        }
        Ok(())
    }

    fn mark_missing(&self, sequence: &Sequence) -> Result<Sequence> {
        let mut marks = self.missing_numbers();
        if marks.is_empty() {
            return Ok(sequence.clone());
        }
        let what = || format!("{} with missing values", sequence.name());
        check_memory(sequence.values.len() as f64 * 4.0, what, "take a part with --start and --end")?;
        if sequence.values.depth() == Depth::F32 {
            marks.iter_mut().for_each(|mark| *mark = f64::from(*mark as f32));
        }
        let values: Values = with_values!(&sequence.values, values => {
            let marked = values.iter().map(|&value| Into::<f64>::into(value));
            let marked = marked.map(|value| if marks.contains(&value) { f64::NAN } else { value });
            match sequence.values.depth() {
                Depth::F64 => marked.collect::<Vec<_>>().into(),
                _ => marked.map(|value| value as f32).collect::<Vec<_>>().into(),
            }
        });
        let source = Source { depth: sequence.pixel_depth(), ..sequence.source.clone() };
        Ok(Sequence { shape: sequence.shape.clone(), values, source })
    }

    fn prepare_images(&self, mut images: Sequence, [height, width, _]: [usize; 3]) -> Result<Sequence> {
        let name = images.name().to_owned();
        if !self.columns.is_empty() || !self.exclude.is_empty() {
            return Err(Error::Usage(format!("{name} holds images; --columns and --exclude are for series")));
        }
        let mut kept_width = width;
        let mut kept_height = height;
        if let Some(crop) = self.crop {
            (kept_width, kept_height) = (crop.width, crop.height);
        }
        let new_width = self.size.map_or(kept_width, |size| size.width);
        let in_proportion = (new_width as f64 * kept_height as f64 / kept_width as f64).round() as usize;
        let new_height = self.size.and_then(|size| size.height).unwrap_or(in_proportion).max(1);
        if let Some(crop) = self.crop {
            if crop.left.saturating_add(crop.width) <= width && crop.top.saturating_add(crop.height) <= height
            {
                images = pixels::crop(&images, crop)?;
            } else if (width, height) != (new_width, new_height) {
                // Frames that already have the final size, such as a model's own results, pass.
                let frames = describe_shape(images.shape());
                return Err(Error::Usage(format!(
                    "{name} has {frames}, so the crop {crop} falls outside them"
                )));
            }
        }
        if self.gray {
            images = pixels::grey(&images)?;
        }
        pixels::resize(&images, new_height, new_width)
    }

    fn prepare_series(&self, series: Sequence) -> Result<Sequence> {
        self.check_for_series(series.name())?;
        let width = series.width();
        let names = series.source.channels.as_deref();
        let by_name = self.columns.iter().any(|column| column_range(column).is_none());
        if names.is_none() && by_name && self.columns.len() == width {
            return Ok(series);
        }
        let unnamed = vec![String::new(); if names.is_none() { width } else { 0 }];
        let all = names.unwrap_or(&unnamed);
        let mut chosen = find_columns(&self.columns, all, series.name())?;
        if self.columns.is_empty() {
            chosen = (0..width).collect();
        }
        let excluded = self.excluded(all);
        chosen.retain(|channel| !excluded.contains(channel));
        if chosen.is_empty() {
            return Err(Error::Usage(format!("{}: --exclude leaves no channel", series.name())));
        }
        Ok(series.select_channels(&chosen))
    }

    /// The columns among `names` that are excluded. Later input may lack one, such as the labels.
    pub(crate) fn excluded(&self, names: &[String]) -> Vec<usize> {
        self.exclude.iter().flat_map(|wanted| matching_columns(wanted, names)).collect()
    }
}
