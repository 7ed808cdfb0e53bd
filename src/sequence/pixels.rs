//! Cropping, resizing and changes between grey and colour.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Crop, Scalar, Sequence, Source, Stack, Values, check_memory, describe_shape, image_shape, with_values,
};
use crate::error::{Error, Result};
use crate::linalg::vectorised;

fn dimensions(images: &Sequence) -> [usize; 3] {
    images.image_shape().unwrap_or([1, 1, images.width()])
}

/// Other pixels for the same frames.
fn replaced(images: &Sequence, values: Values, shape: &[usize]) -> Result<Sequence> {
    Ok(Sequence::new(values, shape)?.with_source(Source { confidence: None, ..images.source.clone() }))
}

fn resized_shape(images: &Sequence, height: usize, width: usize) -> Vec<usize> {
    [&[height, width], &images.shape()[2..]].concat()
}

pub(super) fn crop(images: &Sequence, crop: Crop) -> Result<Sequence> {
    let [_, width, channels] = dimensions(images);
    let values = with_values!(images.values(), values => {
        let mut kept = Vec::with_capacity(images.len() * crop.height * crop.width * channels);
        for frame in values.chunks_exact(images.width()) {
            for row in frame.chunks_exact(width * channels).skip(crop.top).take(crop.height) {
                kept.extend_from_slice(&row[crop.left * channels..][..crop.width * channels]);
            }
        }
        kept.into()
    });
    let mut cropped = replaced(images, values, &resized_shape(images, crop.height, crop.width))?;
    if let Some(video) = &mut cropped.source.video {
        Arc::make_mut(video).top_field_first = video.top_field_first.map(|top| top ^ (crop.top % 2 == 1));
    }
    Ok(cropped)
}

/// The luma of ITU-R BT.601. Alpha is dropped.
pub(crate) fn grey(images: &Sequence) -> Result<Sequence> {
    fn luma<T: Scalar>(values: &[T], channels: usize) -> Vec<T> {
        let pixels = values.par_chunks_exact(channels).with_min_len(1 << 16);
        // Written around green, so that a pixel that is already grey keeps its exact value.
        let mix = |red: f64, green: f64, blue: f64| green + 0.299 * (red - green) + 0.114 * (blue - green);
        pixels.map(|pixel| T::nearest(mix(pixel[0].into(), pixel[1].into(), pixel[2].into()))).collect()
    }
    let [height, width, channels] = dimensions(images);
    let values = match channels {
        1 => images.values().clone(),
        3 | 4 if images.is_colour() => with_values!(images.values(), values => luma(values, channels).into()),
        _ => {
            let name = images.name();
            let frames = describe_shape(images.shape());
            return Err(Error::Usage(format!(
                "{name} has {frames}, which are not colours; leave out --gray"
            )));
        }
    };
    replaced(images, values, &[height, width])
}

/// The frames as grey ones, if they are colour in form only.
pub(crate) fn without_idle_colour(images: &Sequence) -> Option<Sequence> {
    fn shared<T: Scalar + PartialEq>(values: &[T]) -> Option<Vec<T>> {
        // The fold has no early exit, so it vectorises.
        let equal = |run: &[[T; 3]]| run.iter().fold(true, |all, [r, g, b]| all & (r == g) & (g == b));
        let pixels = values.as_chunks::<3>().0;
        vectorised!({
            let mut grey = pixels.chunks(4096).all(equal).then(|| vec![T::zeroed(); pixels.len()])?;
            grey.iter_mut().zip(pixels).for_each(|(slot, pixel)| *slot = pixel[0]);
            Some(grey)
        })
    }
    let &[height, width, 3] = images.shape() else { return None };
    if images.source.stack.is_some() {
        return None;
    }
    let values = with_values!(images.values(), values => shared(values)?.into());
    replaced(images, values, &[height, width]).ok()
}

/// For each new pixel along one axis, the first old pixel that it covers and the share of each.
fn coverage(old: usize, new: usize) -> Vec<(usize, Vec<f64>)> {
    // Positions are in units of 1/new of an old pixel, so they are exact.
    let cover = |pixel: usize| {
        let from = pixel * old;
        let to = (pixel + 1) * old;
        let share = |index: usize| (to.min((index + 1) * new) - from.max(index * new)) as f64 / old as f64;
        (from / new, (from / new..to.div_ceil(new)).map(share).collect())
    };
    (0..new).map(cover).collect()
}

/// Each new pixel is the mean of the area that it covers, and is missing if any of that area is.
pub(super) fn resize(images: &Sequence, new_height: usize, new_width: usize) -> Result<Sequence> {
    fn average<T: Scalar>(values: &[T], [height, width, channels]: [usize; 3], new: [usize; 2]) -> Vec<T> {
        let down = coverage(height, new[0]);
        let across = coverage(width, new[1]);
        let line = width * channels;
        let mut out = vec![T::zeroed(); values.len() / (height * width) * new[0] * new[1]];
        let rows = out.par_chunks_exact_mut(new[1] * channels).enumerate();
        rows.for_each_init(Vec::new, |sums: &mut Vec<f64>, (index, row)| {
            let (top, shares) = &down[index % new[0]];
            sums.clear();
            sums.resize(line, 0.0);
            let lines = values[(index / new[0] * height + top) * line..].chunks_exact(line);
            for (share, line) in shares.iter().zip(lines) {
                sums.iter_mut().zip(line).for_each(|(sum, &value)| *sum += share * value.into());
            }
            for (pixel, (left, shares)) in row.chunks_exact_mut(channels).zip(&across) {
                for (channel, slot) in pixel.iter_mut().enumerate() {
                    let covered = sums[left * channels + channel..].iter().step_by(channels);
                    *slot = T::nearest(shares.iter().zip(covered).map(|(share, sum)| share * sum).sum());
                }
            }
        });
        out
    }
    const LONGEST_SIDE: usize = 16_384;
    let old @ [height, width, channels] = dimensions(images);
    if (height, width) == (new_height, new_width) {
        return Ok(images.clone());
    }
    let what = || format!("{} at {new_width}x{new_height}", images.name());
    if new_height.max(new_width) > LONGEST_SIDE {
        let what = what();
        return Err(Error::Limit(format!("{what} is past the limit of {LONGEST_SIDE} a side; lower --size")));
    }
    let bytes = (images.len() * channels * images.values().depth().bytes()) as f64;
    check_memory(bytes * (new_height * new_width) as f64, what, "lower --size")?;
    let values =
        with_values!(images.values(), values => average(values, old, [new_height, new_width]).into());
    let mut resized = replaced(images, values, &resized_shape(images, new_height, new_width))?;
    // Averaging over rows mixes the two fields.
    if let Some(video) = resized.source.video.as_mut().filter(|_| height != new_height) {
        Arc::make_mut(video).top_field_first = None;
    }
    if let Some(Stack { zoom: [across, down], .. }) = resized.source.stack.as_mut().map(Arc::make_mut) {
        *across *= width as f64 / new_width as f64;
        *down *= height as f64 / new_height as f64;
    }
    Ok(resized)
}

impl Sequence {
    /// Whether the channels are red, green, blue and perhaps alpha, as those of a stack need not be.
    pub(crate) fn is_colour(&self) -> bool {
        match (dimensions(self)[2], &self.source.stack) {
            (3, _) | (4, None) => true,
            (4, Some(stack)) => stack.is_colour(),
            _ => false,
        }
    }

    /// Whether each frame is a video's own planes.
    pub(crate) fn is_planar(&self) -> bool {
        self.source.video.as_ref().is_some_and(|video| video.planar)
    }

    /// The frames in `shape`, if they differ from it only in form: grey for colour or colour for
    /// grey, or an axis of length one. Otherwise they are returned as they are.
    pub fn conform(&self, shape: &[usize]) -> Self {
        let same_values = |values: &Self| Self { shape: shape.to_vec(), ..values.clone() };
        let changed = match (self.image_shape(), image_shape(shape)) {
            (None, None) if shape.len() < 2 && self.width() == shape.iter().product::<usize>() => {
                Some(same_values(self))
            }
            (Some(given), Some(wanted)) if given[..2] == wanted[..2] => match (given[2], wanted[2]) {
                (1, 1) => Some(same_values(self)),
                (3 | 4, 1) if self.is_colour() => grey(self).ok().as_ref().map(same_values),
                (4, 3) if self.is_colour() => with_values!(self.values(), values => {
                    let opaque: Vec<_> = values.chunks_exact(4).flat_map(|pixel| &pixel[..3]).copied().collect();
                    replaced(self, opaque.into(), shape).ok()
                }),
                (1, 3) => with_values!(self.values(), values => {
                    let tripled: Vec<_> = values.iter().map(|&value| [value; 3]).collect();
                    replaced(self, tripled.into_flattened().into(), shape).ok()
                }),
                _ => None,
            },
            _ => None,
        };
        changed.unwrap_or_else(|| self.clone())
    }
}
