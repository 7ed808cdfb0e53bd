//! Frames of any size and type as small colour pictures, and strips of those.

use super::axes::extent;
pub(crate) use super::bitmap::Picture;
use super::canvas::{Anchor, Area, Canvas, Ink, shortened};
use crate::sequence::{Scalar, Sequence, Values, with_values};

/// The colour of a missing pixel.
const MISSING: [u8; 3] = [200, 120, 200];
/// The most samples, along each side, that are averaged for one pixel of a picture.
const TAPS: usize = 4;

/// Turns frames of one shape into pictures of one size, on one scale from black to white.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lens {
    shape: [usize; 3],
    pub height: usize,
    pub width: usize,
    black: f64,
    white: f64,
}

impl Lens {
    /// For frames like these, if they are images, and pictures of at most `side` pixels a side.
    pub fn new(frames: &Sequence, side: usize) -> Option<Self> {
        let shape @ [height, width, _] = frames.image_shape()?;
        // Small frames are enlarged by a whole factor, which keeps their pixels crisp.
        let zoom = side as f64 / height.max(width) as f64;
        let zoom = if zoom > 1.0 { zoom.floor() } else { zoom };
        let [height, width] = [height, width].map(|length| ((length as f64 * zoom).round() as usize).max(1));
        let lens = Self { shape, height, width, black: 0.0, white: 255.0 };
        // Deeper pixels seldom fill their range.
        if frames.pixel_depth().is_some_and(|depth| depth.bytes() == 1) {
            return Some(lens);
        }
        let [black, white] =
            extent(spread(frames.len(), 8).flat_map(|t| lens.shrink(&frame(frames, t))).flatten());
        Some(lens.between(black, white))
    }

    /// The same lens, with other values for black and white.
    pub fn between(self, black: f64, white: f64) -> Self {
        Self { black, white, ..self }
    }

    /// The colours of a frame at the picture's size, in the frame's units.
    pub fn shrink(&self, frame: &Values) -> Vec<[f64; 3]> {
        let [height, width, channels] = self.shape;
        let taps = |old: usize, new: usize| -> Vec<Vec<usize>> {
            let count = old.div_ceil(new).min(TAPS);
            let tap = |index: usize| (2 * index + 1) * old / (2 * new * count);
            (0..new).map(|pixel| (pixel * count..(pixel + 1) * count).map(tap).collect()).collect()
        };
        let down = taps(height, self.height);
        let across = taps(width, self.width);
        // Frames that are neither grey nor colour show their first channel.
        let colours = if matches!(channels, 3 | 4) { [0, 1, 2] } else { [0; 3] };
        let mut pixels = Vec::with_capacity(self.height * self.width);
        with_values!(frame, values => for rows in &down {
            pixels.extend(across.iter().map(|columns| {
                let mut sums = [0.0; 3];
                for row in rows {
                    for column in columns {
                        let pixel = &values[(row * width + column) * channels..];
                        (0..3).for_each(|c| sums[c] += Into::<f64>::into(pixel[colours[c]]));
                    }
                }
                sums.map(|sum| sum / (rows.len() * columns.len()) as f64)
            }));
        });
        pixels
    }

    /// The picture with colours that [`shrink`](Self::shrink) gave.
    pub fn develop(&self, colours: &[[f64; 3]]) -> Picture {
        let gain = 255.0 / (self.white - self.black);
        let pixel = |colour: &[f64; 3]| match colour.iter().any(|value| value.is_nan()) {
            true => MISSING,
            false => colour.map(|value| u8::nearest((value - self.black) * gain)),
        };
        Picture { width: self.width, height: self.height, pixels: colours.iter().map(pixel).collect() }
    }

    pub fn picture(&self, frames: &Sequence, index: usize) -> Picture {
        self.develop(&self.shrink(&frame(frames, index)))
    }
}

fn frame(frames: &Sequence, index: usize) -> Values {
    frames.values().slice(index * frames.width()..(index + 1) * frames.width())
}

/// Up to `most` of the indices below `len`, evenly spaced from the first to the last.
pub(crate) fn spread(len: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let count = len.min(most);
    (0..count).map(move |index| index * (len - 1) / (count - 1).max(1))
}

impl Canvas {
    /// Adds a row of `pictures` under a `name`, in so many `slots`, each with its frame number if given.
    pub fn strip(&mut self, name: &str, pictures: Vec<Picture>, numbers: &[usize], slots: usize) {
        let heading = self.row(18.0);
        self.text(
            &shortened(name, heading.width),
            [heading.left, heading.top + 12.0],
            Anchor::Start,
            Ink::Text,
        );
        let pitch = (heading.width + 4.0) / slots as f32;
        let [width, height] = pictures.first().map_or([0.0; 2], |picture| picture.fitted(pitch - 4.0));
        let row = self.row(height + if numbers.is_empty() { 6.0 } else { 20.0 });
        let left = |slot: usize| row.left + slot as f32 * pitch;
        for (slot, picture) in pictures.into_iter().enumerate() {
            self.picture(picture, Area { left: left(slot), top: row.top, width, height });
        }
        for (slot, number) in numbers.iter().enumerate() {
            let at = [left(slot) + width / 2.0, row.top + height + 14.0];
            self.text(&number.to_string(), at, Anchor::Middle, Ink::Muted);
        }
    }
}
