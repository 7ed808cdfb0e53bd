//! What is known about a sequence beside its values.

use std::ops::Range;
use std::sync::Arc;

use super::Depth;

/// What a reader learned about a sequence, and what a writer needs to give results the same form.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The file, or another name for messages.
    pub name: Option<String>,
    /// Frames a second.
    pub frame_rate: Option<f64>,
    /// For real-valued results, the type of the pixels they were computed from.
    pub depth: Option<Depth>,
    /// The names of the channels of a series.
    pub channels: Option<Arc<[String]>>,
    /// The time step of each frame, strictly increasing, when time stamps leave gaps.
    pub steps: Option<Arc<[usize]>>,
    /// The confidence in each value, from 0 to 1, laid out as the values are.
    pub confidence: Option<Arc<[f32]>>,
}

impl Source {
    /// The record for the frames in `range`, each of `width` values.
    pub(super) fn slice(&self, range: Range<usize>, width: usize) -> Self {
        Self {
            steps: self.steps.as_ref().map(|steps| steps[range.clone()].into()),
            confidence: self.confidence.as_ref().map(|all| all[range.start * width..range.end * width].into()),
            ..self.clone()
        }
    }
}
