//! When the frames of a clip are shown: the steps that their stamps lie on, and the way back.

use super::table::median;
use crate::sequence::Sequence;

/// The steps from one frame to the next, which is `periods` later. Capture is often a little late.
pub(super) fn stride(periods: f64) -> usize {
    if periods < 1.75 { 1 } else { periods.round().min(1e9) as usize }
}

/// The steps a second of frames that are these `intervals` apart.
pub(super) fn rate_of(intervals: &[f64]) -> Option<f64> {
    let mut sorted: Vec<f64> = intervals.iter().copied().filter(|&interval| interval > 0.0).collect();
    sorted.sort_by(f64::total_cmp);
    // A camera that skips frames in the dark keeps to the grid of its fastest stretch.
    let brief = *sorted.get(sorted.len() / 10)?;
    let on_grid = |&&interval: &&f64| (interval / brief - (interval / brief).round()).abs() < 0.1;
    let keeps_to_it = 10 * sorted.iter().filter(on_grid).count() >= 9 * sorted.len();
    let usual = if keeps_to_it { brief } else { median(sorted.clone()) };
    let steps: usize = sorted.iter().map(|interval| stride(interval / usual)).sum();
    Some(steps as f64 / sorted.iter().sum::<f64>())
}

/// Lays the frames of an output end to end, in steps from its start.
#[derive(Default)]
pub(super) struct Schedule {
    /// When the frames so far end.
    pub end: f64,
}

impl Schedule {
    /// When each of the next `frames` starts and ends.
    pub fn spans(&mut self, frames: &Sequence) -> Vec<[f64; 2]> {
        let start = self.end;
        let stamps = frames.source.stamps.as_ref().filter(|stamps| stamps.times.len() == frames.len());
        let edges: Vec<f64> = match stamps.filter(|stamps| stamps.period > 0.0) {
            Some(stamps) => {
                let edges = stamps.times.iter().chain([&stamps.end]);
                edges.map(|time| start + (time - stamps.times[0]) / stamps.period).collect()
            }
            None => (0..=frames.len()).map(|frame| start + frame as f64).collect(),
        };
        self.end = edges[frames.len()];
        // Containers round their stamps, often to milliseconds.
        let even = |edge: f64| if (edge - edge.round()).abs() < 0.07 { edge.round() } else { edge };
        edges.windows(2).map(|pair| [even(pair[0]), even(pair[1])]).collect()
    }
}
