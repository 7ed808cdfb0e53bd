//! The training frames that a model keeps, read sparingly and shown small.

use std::collections::BTreeSet;
use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::viewer::{timed, wrapped};
use crate::error::Result;
use crate::generator::Blend;
use crate::model::Model;
use crate::model::origin::Origin;
use crate::model::whole::Whole;
use crate::plot::path::Path;
use crate::plot::picture::{Lens, Picture, spread};
use crate::progress::Progress;
use crate::sequence::{Sequence, Source};

/// For frames that have no rate of their own.
const USUAL_RATE: f64 = 25.0;

pub(super) struct Kept<'a> {
    /// The model, silent so that the report's own progress shows.
    pub model: Model,
    pub progress: &'a Progress,
    pub whole: &'a Whole,
    /// Some frames from all over, which set the scale of pictures.
    pub examples: Sequence,
}

impl<'a> Kept<'a> {
    pub fn new(model: &'a Model) -> Result<Self> {
        Ok(Self {
            model: model.clone().with_progress(Progress::default()),
            progress: &model.progress,
            whole: model.whole()?,
            examples: read(model, spread(model.frames.len(), 3))?,
        })
    }

    pub fn path(&self) -> Path<'a> {
        Path { latents: &self.whole.frames.latents, sequences: self.whole.timeline.sequences().collect() }
    }

    /// For a video, the lens for pictures of at most `side` pixels a side.
    pub fn lens(&self, side: usize) -> Option<Lens> {
        Lens::new(&self.examples, side)
    }

    /// The start of the longest sequence: at most so many `frames`.
    pub fn stretch(&self, frames: usize) -> Range<usize> {
        let longest = self.whole.timeline.sequences().min_by_key(|frames| std::cmp::Reverse(frames.len()));
        let longest = longest.unwrap_or_default();
        longest.start..longest.end.min(longest.start + frames)
    }

    /// Frames a second, at which to play them.
    pub fn rate(&self) -> f64 {
        self.model.medium().source().frame_rate.unwrap_or(USUAL_RATE)
    }

    /// Where the stretch that holds `frame` lay in its recording, and the frame's place in it.
    fn origin(&self, frame: usize) -> (Origin, usize) {
        let index = self.whole.timeline.sequences().take_while(|frames| frames.end <= frame).count();
        let origin = self.model.fitted.record.origins.get(index).cloned().unwrap_or_default();
        (origin, frame - self.whole.timeline.sequence(frame).start)
    }

    /// The times of some `frames` of one stretch, as the script labels them.
    pub fn timed(&self, frames: Range<usize>) -> serde_json::Value {
        let (origin, first) = self.origin(frames.start);
        timed(&origin, first..first + frames.len())
    }

    /// The first so many `channels` of some `frames` of one stretch, without the values that were filled in.
    pub fn seen(&self, frames: Range<usize>, channels: usize) -> Result<Vec<f64>> {
        let (origin, first) = self.origin(frames.start);
        let mut values = Vec::new();
        for (frame, t) in frames.zip(first..) {
            let own = self.model.frames.frame(frame)?.slice(0..channels).to_vec::<f64>();
            let own = own.into_iter().zip(t * self.examples.width()..);
            values.extend(own.map(|(value, at)| if origin.was_seen(at) { value } else { f64::NAN }));
        }
        Ok(wrapped(&self.model, &values, channels))
    }

    pub fn pictures(&self, lens: Lens, frames: impl IntoIterator<Item = usize>) -> Result<Vec<Picture>> {
        self.blended(lens, &frames.into_iter().map(|frame| vec![(frame, 1.0)]).collect::<Vec<_>>())
    }

    /// Pictures of ĝ at each column of `latents`.
    pub fn decoded(&self, lens: Lens, latents: &DMatrix<f64>) -> Result<Vec<Picture>> {
        self.blended(lens, &self.whole.frames.blends(latents, None))
    }

    /// Shrinking is linear, so blending small frames gives the small blend. Each frame is read once.
    fn blended(&self, lens: Lens, blends: &[Blend]) -> Result<Vec<Picture>> {
        let needed = Vec::from_iter(BTreeSet::from_iter(blends.iter().flatten().map(|&(frame, _)| frame)));
        let mut sums = vec![vec![[0.0; 3]; lens.height * lens.width]; blends.len()];
        for frames in needed.chunks(32) {
            self.progress.check()?;
            let shrink = |&frame: &usize| Ok(lens.shrink(&self.model.frames.frame(frame)?));
            let small = frames.par_iter().map(shrink).collect::<Result<Vec<_>>>()?;
            sums.par_iter_mut().zip(blends).for_each(|(sum, blend)| {
                for (frame, weight) in blend {
                    let Ok(index) = frames.binary_search(frame) else { continue };
                    let pairs = sum.as_flattened_mut().iter_mut().zip(small[index].as_flattened());
                    pairs.for_each(|(sum, value)| *sum += weight * value);
                }
            });
        }
        Ok(sums.par_iter().map(|sum| lens.develop(sum)).collect())
    }
}

/// Kept frames, marked as already prepared for the model.
fn read(model: &Model, frames: impl Iterator<Item = usize>) -> Result<Sequence> {
    let frames = frames.map(|frame| Sequence::new(model.frames.frame(frame)?, model.shape()));
    let preparation = model.preparation().clone();
    let channels = model.channels().map(Into::into);
    let source = Source { preparation, channels, ..Source::default() };
    Ok(Sequence::concat(&frames.collect::<Result<Vec<_>>>()?)?.with_source(source))
}

/// An address for each picture.
pub(super) fn addresses(pictures: &[Picture]) -> Result<Vec<String>> {
    pictures.par_iter().map(Picture::address).collect()
}
