//! Turns frames of any type into the pixels that a picture format can hold.

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::sequence::{Depth, Scalar, Sequence, Values, describe_shape, with_depth, with_values};

/// The form of the pixels in an output: grey or RGB, of one type.
#[derive(Clone, Copy)]
pub(super) struct Raster {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub depth: Depth,
    /// Whether the pixels are 4:2:0 planes.
    pub planar: bool,
    /// What values are multiplied by.
    gain: f64,
    given_channels: usize,
}

impl Raster {
    /// The form for frames like `first`, in a format whose widest type is `deepest`.
    pub fn new(first: &Sequence, deepest: Depth, output: &str) -> Result<Self> {
        let shown = first.image_shape().filter(|[_, _, channels]| *channels == 1 || first.is_colour());
        let Some([height, width, given_channels]) = shown else {
            let cure = if first.image_shape().is_some() { ".tif or .npy" } else { ".npy or .csv" };
            return Err(Error::Usage(format!(
                "{output} needs grey or colour frames, not {}; write to {cure}",
                describe_shape(first.shape())
            )));
        };
        let (depth, white) = match first.pixel_depth() {
            Some(depth) => (depth, depth.peak()),
            None => guess_range(first.values()),
        };
        let depth = if depth.bytes() > deepest.bytes() { deepest } else { depth };
        let gain = depth.peak().zip(white).map_or(1.0, |(peak, white)| peak / white);
        let planar = first.is_planar();
        let height = if planar { height * 2 / 3 } else { height };
        Ok(Self { height, width, channels: given_channels.min(3), depth, planar, gain, given_channels })
    }

    pub fn frame_bytes(&self) -> usize {
        let pixels = self.height * self.width;
        if self.planar { pixels * 3 / 2 } else { pixels * self.channels * self.depth.bytes() }
    }

    /// Rounded and clipped, without alpha. A missing value is black.
    pub fn pixels(&self, frames: &Values) -> Values {
        fn scale<A: Scalar, B: Scalar>(values: &[A], gain: f64) -> Vec<B> {
            let mut out = vec![B::zeroed(); values.len()];
            out.par_chunks_mut(1 << 16).zip(values.par_chunks(1 << 16)).for_each(|(out, values)| {
                out.iter_mut().zip(values).for_each(|(slot, &value)| *slot = B::nearest(value.into() * gain));
            });
            out
        }
        let scaled = match frames.depth() == self.depth && self.gain == 1.0 {
            true => frames.clone(),
            false => {
                with_depth!(self.depth, T => with_values!(frames, values => scale::<_, T>(values, self.gain).into()))
            }
        };
        if self.given_channels == self.channels {
            return scaled;
        }
        with_values!(&scaled, values => values.chunks_exact(4).flat_map(|pixel| &pixel[..3]).copied().collect::<Vec<_>>().into())
    }
}

/// The pixel type and the value of white for real numbers that never were pixels here. The bounds
/// leave room for noise above white.
fn guess_range(values: &Values) -> (Depth, Option<f64>) {
    let largest = with_values!(values, values => values.iter().fold(0.0, |most: f64, &value| most.max(Into::<f64>::into(value))));
    match largest {
        largest if largest > 0.0 && largest <= 4.0 => (Depth::U8, Some(1.0)),
        ..=1023.0 => (Depth::U8, Depth::U8.peak()),
        _ => (Depth::U16, Depth::U16.peak()),
    }
}
