//! What is known about a sequence beside its values.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Depth, Preparation, Table};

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
    /// What has been done to the frames since they left the file.
    pub preparation: Preparation,
    /// The header, time stamps and other columns of the table that held the frames.
    pub table: Option<Table>,
    /// The sound that goes with the frames.
    pub sound: Option<Sound>,
}

/// Where the sound of a video is to be found.
#[derive(Clone, Debug, PartialEq)]
pub struct Sound {
    /// The file with the sound track.
    pub path: PathBuf,
    /// The time in that file of the first frame, in seconds.
    pub start: f64,
}

impl Source {
    /// The record for frames of the same kind that are not the input's own, such as samples and
    /// forecasts: it has no time stamps, other columns or sound.
    pub fn for_new_frames(&self) -> Self {
        Self {
            frame_rate: self.frame_rate,
            depth: self.depth,
            channels: self.channels.clone(),
            preparation: self.preparation.clone(),
            ..Self::default()
        }
    }

    /// The record for the frames in `range`, each of `width` values.
    pub(super) fn slice(&self, range: Range<usize>, width: usize) -> Self {
        let skipped = self.frame_rate.map_or(0.0, |rate| range.start as f64 / rate);
        Self {
            steps: self.steps.as_ref().map(|steps| steps[range.clone()].into()),
            confidence: self
                .confidence
                .as_ref()
                .map(|all| all[range.start * width..range.end * width].into()),
            table: self.table.as_ref().map(|table| table.slice(range)),
            sound: self.sound.clone().map(|sound| Sound { start: sound.start + skipped, ..sound }),
            ..self.clone()
        }
    }
}
