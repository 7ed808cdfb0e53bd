//! Writes frames in the form of the capture that they came from.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use super::{bvh, c3d};
use crate::error::{Error, Result};
use crate::io::format::Format;
use crate::sequence::Sequence;

enum Encoder {
    Bvh(bvh::Encoder),
    C3d(c3d::Encoder),
}

pub(in crate::io) struct CaptureWriter {
    name: String,
    encoder: Encoder,
    /// The frames wait here, since their number comes before them.
    body: BufWriter<File>,
    frames: usize,
}

impl CaptureWriter {
    /// For frames like the `first`, at this `rate`.
    pub fn new(format: Format, name: &str, first: &Sequence, rate: f64) -> Result<Self> {
        let capture = first.source.capture.as_ref();
        let (encoder, needs) = match format {
            Format::Bvh => (
                capture.and_then(|capture| Some(bvh::Encoder::new(capture, first, rate)?.map(Encoder::Bvh))),
                "the skeleton of a .bvh",
            ),
            _ => (
                capture.and_then(|capture| Some(c3d::Encoder::new(capture, first, rate)?.map(Encoder::C3d))),
                "the markers of a .c3d",
            ),
        };
        let encoder = encoder.ok_or_else(|| {
            Error::Usage(format!(
                "{name} needs {needs} input, which these frames lack; write to .csv or .npy"
            ))
        })?;
        Ok(Self {
            name: name.into(),
            encoder: encoder.map_err(|what| Error::Data(format!("{name}: {what}")))?,
            body: BufWriter::new(tempfile::tempfile().map_err(Error::io(&std::env::temp_dir()))?),
            frames: 0,
        })
    }

    pub fn push(&mut self, frames: &Sequence) -> Result<()> {
        for t in 0..frames.len() {
            let stored = frames.source.capture.as_ref().and_then(|capture| capture.frame(t));
            let bytes = match &mut self.encoder {
                Encoder::Bvh(encoder) => encoder.frame(&frames.frame(t), stored),
                Encoder::C3d(encoder) => encoder.frame(&frames.frame(t), stored),
            };
            let bytes =
                bytes.map_err(|what| Error::Data(format!("{}, frame {}: {what}", self.name, self.frames)))?;
            self.body.write_all(&bytes).map_err(Error::io(&std::env::temp_dir()))?;
            self.frames += 1;
        }
        Ok(())
    }

    pub fn finish(mut self, mut file: File) -> Result<()> {
        let [head, tail] = match self.encoder {
            Encoder::Bvh(encoder) => [encoder.head(self.frames), Vec::new()],
            Encoder::C3d(encoder) => {
                encoder.ends(self.frames).map_err(|what| Error::Limit(format!("{}: {what}", self.name)))?
            }
        };
        let mut write = || {
            self.body.rewind()?;
            file.write_all(&head)?;
            std::io::copy(self.body.get_mut(), &mut file)?;
            file.write_all(&tail)
        };
        write().map_err(Error::io(Path::new(&self.name)))
    }
}
