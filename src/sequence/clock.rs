//! The time from each frame to the next, in usual steps.

use super::Sequence;

/// Stamps that stray from their grid by less than this share of a step were only rounded.
const ROUNDING: f64 = 0.04;

/// Remembers the last frame of a sequence that comes in pieces.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    step: Option<usize>,
    position: Option<f64>,
}

impl Clock {
    /// The length of the step that leads to each of the next `frames`.
    pub fn lengths(&mut self, frames: &Sequence) -> Vec<f64> {
        let steps = frames.source.steps.as_ref().filter(|steps| steps.len() == frames.len());
        let stamps = frames.source.stamps.as_ref().filter(|stamps| stamps.times.len() == frames.len());
        let length = |t: usize| {
            let step = steps.map(|steps| steps[t]).or(self.step.map(|step| step + 1));
            let position = stamps.map(|stamps| stamps.calendar.position(stamps.times[t]) / stamps.period);
            let stride = step.zip(self.step).map_or(1, |(now, last)| now.saturating_sub(last).max(1)) as f64;
            let exact = position.zip(self.position).map(|(now, last)| now - last);
            let apart = exact.map_or(f64::INFINITY, |exact| (exact - stride).abs());
            // What is taken for rounding is carried on, so that it cannot add up.
            let carried = self.position.filter(|_| apart < ROUNDING).map(|last| last + stride);
            *self = Self { step, position: carried.or(position) };
            // The grid knows of clock changes and repeated stamps, which are out by a whole step or more.
            exact.filter(|_| (ROUNDING..1.0 - ROUNDING).contains(&apart)).unwrap_or(stride)
        };
        (0..frames.len()).map(length).collect()
    }
}
