//! What is known about a sequence beside its values.

use std::ops::Range;
use std::sync::Arc;

use super::camera::{Sound, Stack, Video};
use super::capture::Capture;
use super::stamps::Stamps;
use super::table::Table;
use super::{Depth, Preparation};

/// What a reader learned about a sequence, and what a writer needs to give results the same form.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The file, or another name for messages.
    pub name: Option<String>,
    /// The number in that file of the first frame.
    pub first: usize,
    /// Time steps a second.
    pub frame_rate: Option<f64>,
    /// For real-valued results, the type of the pixels they were computed from.
    pub depth: Option<Depth>,
    /// The names of the channels of a series.
    pub channels: Option<Arc<[String]>>,
    /// The time step of each frame, strictly increasing, when time stamps leave gaps.
    pub steps: Option<Arc<[usize]>>,
    /// The time of each frame.
    pub stamps: Option<Stamps>,
    /// The confidence in each value, from 0 to 1, laid out as the values are.
    pub confidence: Option<Arc<[f32]>>,
    /// What has been done to the frames since they left the file.
    pub preparation: Preparation,
    /// The header and the other columns of the table that held the frames.
    pub table: Option<Table>,
    /// The colour tags, pixel aspect and field order of a video.
    pub video: Option<Arc<Video>>,
    /// The axes and calibration of a TIFF stack.
    pub stack: Option<Arc<Stack>>,
    /// The skeleton or the markers of a motion capture file.
    pub capture: Option<Capture>,
    /// The sound that goes with the frames.
    pub sound: Option<Sound>,
}

impl Source {
    /// The record for frames of the same kind that are not the input's own, such as samples: it has
    /// no time stamps, other columns or sound.
    pub fn for_new_frames(&self) -> Self {
        Self {
            frame_rate: self.frame_rate,
            depth: self.depth,
            channels: self.channels.clone(),
            preparation: self.preparation.clone(),
            video: self.video.clone(),
            stack: self.stack.clone(),
            capture: self.capture.as_ref().map(Capture::for_new_frames),
            ..Self::default()
        }
    }

    /// The record for so many `frames` that follow these. A table's time column goes on.
    pub fn following(&self, frames: usize) -> Self {
        let stamps = self.stamps.as_ref().and_then(|stamps| stamps.following(frames));
        let table = self.table.as_ref().and_then(|table| table.following(frames, stamps.is_some()));
        let capture = self.capture.as_ref().map(Capture::following);
        Self { stamps, table, capture, ..self.for_new_frames() }
    }

    /// The record for the frames in `range`, each of `width` values.
    pub(crate) fn slice(&self, range: Range<usize>, width: usize) -> Self {
        let stamps = self.stamps.as_ref().filter(|stamps| range.end <= stamps.times.len());
        let skipped = match stamps {
            Some(stamps) if !range.is_empty() => stamps.times[range.start] - stamps.times[0],
            _ => self.frame_rate.map_or(0.0, |rate| range.start as f64 / rate),
        };
        Self {
            first: self.first + range.start,
            capture: self.capture.as_ref().map(|capture| capture.slice(range.clone())),
            steps: self.steps.as_ref().map(|steps| steps[range.clone()].into()),
            stamps: stamps.map(|stamps| stamps.slice(range.clone())),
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
