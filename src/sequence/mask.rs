//! Pixels that the user marks as missing, in one picture or frame by frame.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Preparation, Sequence, Source, check_memory, count};
use crate::error::{Error, Result};

/// The pixels to take as missing: one picture for every frame, or one for each.
///
/// ```
/// use framefold::{Mask, Sequence};
///
/// let clip = Sequence::new(vec![10u8, 20, 30, 40], &[1, 2])?;
/// let mask = Mask::new(&Sequence::new(vec![255u8, 0, 0, 255], &[1, 2])?)?;
/// let second = mask.apply(&clip.slice(1..2), 1)?.frame::<f32>(0);
/// assert!(second[0] == 30.0 && second[1].is_nan());
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mask {
    name: String,
    shape: [usize; 2],
    /// A bit for each pixel of each picture.
    pictures: Arc<[Vec<u8>]>,
}

/// The pictures in `marks`. An array of two axes is one.
fn pictures_in(marks: &Sequence) -> Result<Sequence> {
    match marks.shape() {
        &[width] => Sequence::new(marks.values().clone(), &[marks.len(), width]),
        [] => Err(Error::Data(format!("{} has one axis, and a mask is a picture", marks.name()))),
        _ => Ok(marks.clone()),
    }
}

impl Mask {
    /// The pixels that are bright in `marks`.
    pub fn new(marks: &Sequence) -> Result<Self> {
        Self::from_pieces(marks.name(), |take| take(marks))
    }

    /// The same, from a source that gives all its frames to the function that it is passed. It is asked twice.
    pub(crate) fn from_pieces(
        name: &str,
        pieces: impl Fn(&mut dyn FnMut(&Sequence) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let mut brightest = 0f32;
        let mut frames = 0;
        let mut shape = [0; 2];
        pieces(&mut |piece| {
            let piece = pictures_in(piece)?;
            let peak = |t| piece.frame::<f32>(t).into_iter().fold(0.0, f32::max);
            brightest = (0..piece.len()).map(peak).fold(brightest, f32::max);
            frames += piece.len();
            shape = [piece.shape()[0], piece.shape()[1]];
            let bytes = frames as f64 * (shape[0] * shape[1]) as f64 / 8.0;
            check_memory(bytes, || name.into(), "mask a part of the clip at a time")
        })?;
        let mut pictures = Vec::with_capacity(frames);
        pieces(&mut |piece| {
            let piece = pictures_in(piece)?;
            let layers = piece.shape().get(2).copied().unwrap_or(1);
            // Half the brightest mark, so that the faint fringes of a compressed picture do not count.
            let is_marked = |pixel: &[f32]| pixel.iter().any(|&mark| mark > 0.5 * brightest);
            let byte = |eight: &[f32]| {
                eight.chunks(layers).rev().fold(0, |bits, pixel| bits << 1 | u8::from(is_marked(pixel)))
            };
            let picture = |t| piece.frame::<f32>(t).chunks(8 * layers).map(byte).collect::<Vec<u8>>();
            pictures.par_extend((0..piece.len()).into_par_iter().map(picture));
            Ok(())
        })?;
        Ok(Self { name: name.into(), shape, pictures: pictures.into() })
    }

    /// Fails unless the mask has one picture, or one for each of the so many `frames` of `clip`.
    pub(crate) fn check_length(&self, clip: &str, frames: usize) -> Result<()> {
        if [1, frames].contains(&self.pictures.len()) {
            return Ok(());
        }
        Err(Error::Data(format!(
            "{} has {}; to mask {clip} it needs one, or one for each frame of the whole clip",
            self.name,
            count(self.pictures.len(), "picture")
        )))
    }

    /// `frames`, the first of which is number `first` of its clip, with the marked pixels missing.
    /// The mask is drawn over the clip as it was before it was cropped and resized.
    pub fn apply(&self, frames: &Sequence, first: usize) -> Result<Sequence> {
        let name = frames.name();
        let Some([height, width, channels]) = frames.image_shape() else {
            return Err(Error::Data(format!("a mask is for a video, and {name} is a series")));
        };
        if first + frames.len() > self.pictures.len() {
            self.check_length(name, usize::MAX)?;
        }
        let cure = "shorten it with --end, or shrink it with --size";
        check_memory(4.0 * frames.values().len() as f64, || format!("masking {name}"), cure)?;
        let Preparation { size, crop, .. } = frames.source.preparation;
        let shrink = Preparation { size, crop, ..Preparation::default() };
        let covered = |picture: &[u8]| {
            let pixels = 0..self.shape[0] * self.shape[1];
            let marks = pixels.map(|at| f32::from(picture[at / 8] >> (at % 8) & 1));
            let marks = Sequence::new(marks.collect::<Vec<_>>(), &self.shape)?;
            let source = Source { name: Some(self.name.clone()), ..Source::default() };
            let marks = shrink.apply(&marks.with_source(source))?;
            if marks.shape() != [height, width] {
                let [rows, columns] = self.shape;
                return Err(Error::Data(format!(
                    "{} is {columns}x{rows}, and must have the size of {name} to mask it",
                    self.name
                )));
            }
            Ok(marks.frame::<f32>(0))
        };
        let fixed = (self.pictures.len() == 1).then(|| covered(&self.pictures[0])).transpose()?;
        let mut values = frames.values().to_vec::<f32>();
        values.par_chunks_mut(frames.width()).enumerate().try_for_each(|(t, frame)| {
            let own = fixed.is_none().then(|| covered(&self.pictures[first + t])).transpose()?;
            let shares = fixed.iter().chain(&own).flatten();
            for (pixel, _) in frame.chunks_mut(channels).zip(shares).filter(|(_, share)| **share > 0.0) {
                pixel.fill(f32::NAN);
            }
            Ok::<_, Error>(())
        })?;
        let source = Source { depth: frames.pixel_depth(), ..frames.source.clone() };
        Ok(frames.with_values(values)?.with_source(source))
    }
}

impl Sequence {
    /// The same frames with the pixels that are bright in `mask` marked as missing. It has one
    /// picture, or one for each frame.
    pub fn masked(&self, mask: &Self) -> Result<Self> {
        let mask = Mask::new(mask)?;
        mask.check_length(self.name(), self.len())?;
        mask.apply(self, 0)
    }
}
