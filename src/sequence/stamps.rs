//! The time of each frame.

use std::ops::Range;
use std::sync::Arc;

use super::calendar::Calendar;

/// The time stamps of a table's rows or a video's frames. Readers make them, and writers and plots use them.
#[derive(Clone, Debug)]
pub struct Stamps {
    pub(crate) times: Arc<[f64]>,
    /// When the last frame ends.
    pub(crate) end: f64,
    /// The length of a step, on the calendar's even scale.
    pub(crate) period: f64,
    pub(crate) calendar: Calendar,
}

impl Stamps {
    /// Stamps whose last frame lasts one step.
    pub(crate) fn new(times: Arc<[f64]>, period: f64, calendar: Calendar) -> Self {
        let end = times.last().map_or(0.0, |&last| calendar.after(last, period));
        Self { times, end, period, calendar }
    }

    /// The time of each frame: seconds for video, seconds since 1970 on the wall clock for dates, and
    /// otherwise the numbers of the time column.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// The time so many `steps` after that of `frame`.
    fn after(&self, frame: usize, steps: usize) -> f64 {
        self.calendar.after(self.times[frame], steps as f64 * self.period)
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        let end = self.times.get(range.end).copied().unwrap_or(self.end);
        Self { times: self.times[range].into(), end, ..self.clone() }
    }

    /// The stamps with one for every step, given the step of each that there is.
    pub(super) fn on_grid(&self, steps: &[usize]) -> Self {
        let gaps = steps.windows(2).map(|pair| pair[1] - pair[0]).chain([1]).enumerate();
        let times = gaps.flat_map(|(frame, gap)| {
            [self.times[frame]].into_iter().chain((1..gap).map(move |step| self.after(frame, step)))
        });
        Self { times: times.collect(), ..self.clone() }
    }

    /// The stamps of the so many `frames` that follow, if these show how long a step is.
    pub(super) fn following(&self, frames: usize) -> Option<Self> {
        let last = self.times.len().checked_sub(1).filter(|_| self.period > 0.0)?;
        let times = (1..=frames).map(|step| self.after(last, step)).collect();
        Some(Self::new(times, self.period, self.calendar))
    }
}
