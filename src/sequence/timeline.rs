//! Where each frame stands in its own sequence, when sequences are numbered one after another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Timeline {
    /// The index after the last frame of each sequence.
    ends: Vec<usize>,
}

impl Timeline {
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        Self {
            ends: lengths
                .into_iter()
                .scan(0, |end, len| Some(std::mem::replace(end, *end + len) + len))
                .collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The frames of each sequence.
    pub fn sequences(&self) -> impl Iterator<Item = Range<usize>> {
        std::iter::once(&0).chain(&self.ends).zip(&self.ends).map(|(&start, &end)| start..end)
    }

    /// The frames of the sequence that holds `frame`.
    pub fn sequence(&self, frame: usize) -> Range<usize> {
        let index = self.ends.partition_point(|&end| end <= frame);
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    /// The frame so many `steps` on, or the nearest end of the sequence.
    pub fn shift(&self, frame: usize, steps: isize) -> usize {
        let sequence = self.sequence(frame);
        frame.saturating_add_signed(steps).clamp(sequence.start, sequence.end - 1)
    }

    pub fn is_last(&self, frame: usize) -> bool {
        self.ends.binary_search(&(frame + 1)).is_ok()
    }

    pub fn is_sound(&self) -> bool {
        !self.ends.is_empty() && self.sequences().all(|frames| !frames.is_empty())
    }
}
