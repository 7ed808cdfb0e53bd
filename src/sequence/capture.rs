//! The parts of a motion capture file that are not channels, kept so that results can be written in its form.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The skeleton of a BVH file, or the parameters and analog data of a C3D file. Readers make it and
/// writers use it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    /// All that comes before the frames, as the file has it.
    pub(crate) head: Arc<[u8]>,
    /// The stored frame from which new frames set out.
    pub(crate) outset: Arc<[u8]>,
    /// Only for frames that are the file's own.
    #[serde(skip)]
    pub(crate) stored: Option<Stored>,
}

/// Frames as their file has them, each as long as the outset.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub frames: Bytes,
    /// What follows the file's last frame.
    pub tail: Bytes,
}

impl Capture {
    /// For a file with at least one frame, of `size` bytes.
    pub(crate) fn new(head: &[u8], size: usize, stored: Stored) -> Self {
        Self { head: head.into(), outset: stored.frames[..size].into(), stored: Some(stored) }
    }

    /// The stored form of its frame `index`.
    pub(crate) fn frame(&self, index: usize) -> Option<&[u8]> {
        let size = self.outset.len();
        self.stored.as_ref()?.frames.get(index * size..(index + 1) * size)
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        let bytes = range.start * self.outset.len()..range.end * self.outset.len();
        let stored = self.stored.as_ref().filter(|stored| bytes.end <= stored.frames.len());
        let stored = stored.map(|stored| Stored { frames: stored.frames.slice(bytes), ..stored.clone() });
        Self { stored, ..self.clone() }
    }

    pub(super) fn for_new_frames(&self) -> Self {
        Self { stored: None, ..self.clone() }
    }

    /// For frames that set out from the last of these.
    pub(super) fn following(&self) -> Self {
        let last = self.stored.as_ref().and_then(|stored| stored.frames.rchunks(self.outset.len()).next());
        Self { outset: last.map_or(self.outset.clone(), Into::into), ..self.for_new_frames() }
    }
}
