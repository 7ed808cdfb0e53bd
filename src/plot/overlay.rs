//! A map of errors laid over the frames that it is of.

use rayon::prelude::*;

use crate::error::Result;
use crate::sequence::{Depth, Sequence, Source};

/// Errors begin to show at the first of these multiples of the usual one, and are fully red at the second.
const SHOWN: [f32; 2] = [2.5, 6.0];
const RED: [f32; 3] = [255.0, 24.0, 0.0];
/// Even the hottest place lets some of the picture through.
const OPACITY: f32 = 0.7;

/// Draws batches of one video.
#[derive(Default)]
pub(crate) struct Overlay {
    /// The values that are shown as black and as white, which the first batch settles.
    range: Option<[f32; 2]>,
}

impl Overlay {
    /// The `frames` in colour at their own size, and red where their `heat`, which may be smaller, is high.
    pub fn draw(&mut self, frames: &Sequence, heat: &Sequence) -> Result<Sequence> {
        let (Some([height, width, channels]), Some([rows, columns, _])) =
            (frames.image_shape(), heat.image_shape())
        else {
            return Ok(heat.clone());
        };
        let [black, white] = *self.range.get_or_insert_with(|| {
            if frames.pixel_depth() == Some(Depth::U8) {
                return [0.0, 255.0];
            }
            let values = frames.values().to_vec::<f32>().into_iter();
            values.fold([f32::MAX, f32::MIN], |[low, high], value| [low.min(value), high.max(value)])
        });
        let gain = 255.0 / (white - black).max(f32::MIN_POSITIVE);
        let across: Vec<usize> = (0..width).map(|x| x * columns / width).collect();
        let mut pixels = vec![0u8; frames.len() * height * width * 3];
        pixels.par_chunks_mut(height * width * 3).enumerate().for_each(|(t, picture)| {
            let frame = frames.frame::<f32>(t);
            let cover = |ratio: f32| OPACITY * ((ratio - SHOWN[0]) / (SHOWN[1] - SHOWN[0])).clamp(0.0, 1.0);
            let covers: Vec<f32> = heat.frame::<f32>(t).into_iter().map(cover).collect();
            for (y, (line, source)) in
                picture.chunks_mut(width * 3).zip(frame.chunks(width * channels)).enumerate()
            {
                let covers = &covers[y * rows / height * columns..];
                for ((pixel, source), &x) in line.chunks_mut(3).zip(source.chunks(channels)).zip(&across) {
                    for (colour, slot) in pixel.iter_mut().enumerate() {
                        let value = ((source[if channels < 3 { 0 } else { colour }] - black) * gain).max(0.0);
                        *slot = (value + covers[x] * (RED[colour] - value) + 0.5) as u8;
                    }
                }
            }
        });
        let source = Source { depth: Some(Depth::U8), channels: None, ..heat.source.clone() };
        Ok(Sequence::new(pixels, &[height, width, 3])?.with_source(source))
    }
}
