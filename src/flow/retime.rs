//! A clip at another speed, with the frames between its own made along the flow.

use rayon::prelude::*;

use super::field::Flow;
use super::image::{Image, Pyramid};
use crate::error::{Error, Result};
use crate::sequence::{Scalar, Sequence, describe_shape, with_values};

/// Two frames show different scenes if, moved to meet, they still differ by this share of their variance.
const CUT: f32 = 0.6;
/// A moment this near to a frame, in steps, is that frame.
const WHOLE: f64 = 1e-3;

/// Plays a clip at another speed and the same frame rate, a few frames at a time.
///
/// ```
/// use framefold::{Retimer, scenes};
///
/// let mut retimer = Retimer::new(0.25)?;
/// let mut slow = retimer.push(&scenes::flag(10, 24, 15.0, 1).frames)?;
/// slow.extend(retimer.finish());
/// assert_eq!(slow.len(), 40);
/// # Ok::<(), framefold::Error>(())
/// ```
pub struct Retimer {
    speed: f64,
    /// The last frame, and when it starts and ends in steps of the input.
    last: Option<(Sequence, [f64; 2])>,
    made: usize,
}

impl Retimer {
    /// For a `speed` from 0.01 to 100 times the clip's own.
    pub fn new(speed: f64) -> Result<Self> {
        if !(0.01..=100.0).contains(&speed) {
            return Err(Error::Usage(format!(
                "--speed {speed} is past the limit: it must be from 0.01 to 100"
            )));
        }
        Ok(Self { speed, last: None, made: 0 })
    }

    /// Takes the next frames, and returns those that come before the last of them, one to a sequence.
    pub fn push(&mut self, frames: &Sequence) -> Result<Vec<Sequence>> {
        if frames.image_shape().is_none() {
            let shape = describe_shape(frames.shape());
            return Err(Error::Usage(format!("{} has {shape}, and --speed is for video", frames.name())));
        }
        frames.check_finite()?;
        let mut made = Vec::new();
        for t in 0..frames.len() {
            let frame = frames.slice(t..t + 1);
            let stamps = frame.source.stamps.as_ref().filter(|stamps| stamps.period > 0.0);
            let lasts = stamps.map_or(1.0, |stamps| (stamps.end - stamps.times[0]) / stamps.period);
            // Containers round their stamps.
            let lasts = if (lasts - 1.0).abs() < 0.07 { 1.0 } else { lasts };
            let frame = frame.with_source(frames.source.for_new_frames());
            let start = self.last.as_ref().map_or(0.0, |last| last.1[1]);
            if let Some((last, span)) = self.last.replace((frame.clone(), [start, start + lasts])) {
                last.check_same_shape(&frame)?;
                made.extend(between([&last, &frame], &self.shares(span))?);
            }
        }
        Ok(made)
    }

    /// Returns the last frame, for as long as it is shown.
    pub fn finish(mut self) -> Vec<Sequence> {
        self.last.take().map_or(Vec::new(), |(frame, span)| vec![frame; self.shares(span).len()])
    }

    /// Where the next frames fall in this span.
    fn shares(&mut self, [start, end]: [f64; 2]) -> Vec<f64> {
        let moments =
            (self.made..).map(|index| index as f64 * self.speed).take_while(|&time| time < end - WHOLE);
        let shares: Vec<f64> = moments.map(|time| (time - start) / (end - start)).collect();
        self.made += shares.len();
        shares
    }
}

/// The frames that lie these `shares` of the way from one frame to the next, in the first one's type.
/// Across a cut, each is the nearer of the two.
pub(crate) fn between(frames: [&Sequence; 2], shares: &[f64]) -> Result<Vec<Sequence>> {
    if shares.iter().all(|&share| share < WHOLE) {
        return Ok(vec![frames[0].clone(); shares.len()]);
    }
    let [from, to] = frames.map(channels);
    let [early, late] = [&from, &to].map(|channels| Pyramid::full(Image::sum(channels)));
    let frame = |&share: &f64| {
        if share < WHOLE {
            return Ok(frames[0].clone());
        }
        let flow = Flow::between(&early, &late, share as f32);
        let [a, b] = flow.meet([&early.levels[0], &late.levels[0]], share as f32);
        if a.zip(&b, |a, b| a - b).variance() > CUT * a.variance().max(b.variance()) {
            return Ok(frames[usize::from(share > 0.5)].clone());
        }
        let blended: Vec<Image> =
            from.iter().zip(&to).map(|(a, b)| flow.blend([a, b], share as f32)).collect();
        with_values!(frames[0].values(), like => frames[0].with_values(interleaved(&blended, like)))
    };
    shares.par_iter().map(frame).collect()
}

fn channels(frame: &Sequence) -> Vec<Image> {
    let [height, width, channels] = frame.image_shape().unwrap_or([1, frame.width(), 1]);
    let values = frame.frame::<f32>(0);
    let channel = |first: usize| Image {
        height,
        width,
        values: values[first..].iter().step_by(channels).copied().collect(),
    };
    (0..channels).map(channel).collect()
}

fn interleaved<T: Scalar>(channels: &[Image], like: &[T]) -> Vec<T> {
    let mut values = like.to_vec();
    for (first, channel) in channels.iter().enumerate() {
        let slots = values[first..].iter_mut().step_by(channels.len());
        slots.zip(&channel.values).for_each(|(slot, &value)| *slot = T::nearest(value.into()));
    }
    values
}
