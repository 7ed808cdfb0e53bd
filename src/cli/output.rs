//! The outputs of a verb that makes frames: none is put in place until all are written.

use std::path::{Path, PathBuf};

use nalgebra::DMatrix;

use crate::error::{Error, Result};
use crate::io::Writer;
use crate::progress::Progress;
use crate::sequence::Sequence;

/// The options of a verb whose output may be a video.
#[derive(clap::Args, Clone, Copy, Default)]
pub(super) struct EncodingArgs {
    /// The quality of a lossy video, from 0 to 100 [default: about 70]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=100))]
    quality: Option<u8>,
}

impl EncodingArgs {
    pub fn writer(self, path: &Path, progress: &Progress) -> Result<Writer> {
        Writer::create(path)?.with_progress(progress.clone()).with_quality(self.quality)
    }
}

pub(super) struct Outputs {
    frames: Writer,
    std: Option<Writer>,
    latents: Option<Writer>,
}

/// T×d latents as a series with named columns.
pub(super) fn latent_series(latents: &DMatrix<f64>) -> Result<Sequence> {
    let mut series = Sequence::from_rows(latents)?;
    series.source.channels = Some((1..=latents.ncols()).map(|index| format!("z{index}")).collect());
    Ok(series)
}

/// The paths that are given.
pub(super) fn paths<'a>(
    required: impl IntoIterator<Item = &'a PathBuf>,
    optional: impl IntoIterator<Item = &'a Option<PathBuf>>,
) -> Vec<&'a Path> {
    required.into_iter().chain(optional.into_iter().flatten()).map(PathBuf::as_path).collect()
}

fn no_latents() -> Error {
    Error::Usage(
        "a tiled model has no single latent path; drop --latents, or give a whole-frame --model".into(),
    )
}

impl Outputs {
    pub fn create(frames: Writer, std: Option<&PathBuf>, latents: Option<&PathBuf>) -> Result<Self> {
        let optional =
            |path: Option<&PathBuf>| path.map(|path| Ok(Writer::create(path)?.with_sound(false))).transpose();
        Ok(Self { frames, std: optional(std)?, latents: optional(latents)? })
    }

    /// Fails at once if they could not hold so many `frames` like these, or `real` estimates of them.
    pub fn check_room(&self, like: &Sequence, frames: usize, real: bool) -> Result<()> {
        [&self.frames]
            .into_iter()
            .chain(&self.std)
            .try_for_each(|writer| writer.check_room(like, frames, real))
    }

    pub fn push(
        &mut self,
        frames: &Sequence,
        std: Option<&Sequence>,
        latents: Option<&DMatrix<f64>>,
    ) -> Result<()> {
        if let Some((writer, std)) = self.std.as_mut().zip(std) {
            writer.push(std)?;
        }
        if let Some(writer) = &mut self.latents {
            writer.push(&latent_series(latents.ok_or_else(no_latents)?)?)?;
        }
        self.frames.push(frames)
    }

    /// Adds the estimates of all the sequences of one input.
    pub fn push_all(&mut self, all: &[crate::Smoothed]) -> Result<()> {
        if let Some(writer) = &mut self.std {
            writer.push_all(&all.iter().filter_map(|one| one.std.clone()).collect::<Vec<_>>())?;
        }
        if let Some(writer) = &mut self.latents {
            for one in all {
                writer.push(&latent_series(one.latents.as_ref().ok_or_else(no_latents)?)?)?;
            }
        }
        self.frames.push_all(&all.iter().map(|one| one.mean.clone()).collect::<Vec<_>>())
    }

    pub fn finish(self) -> Result<()> {
        Writer::finish_all([Some(self.frames), self.std, self.latents].into_iter().flatten())
    }
}
