//! The outputs of a verb that estimates frames: none is put in place until all are written.

use std::path::{Path, PathBuf};

use nalgebra::DMatrix;

use crate::error::{Error, Result};
use crate::io::Writer;
use crate::sequence::Sequence;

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

/// Fails if two outputs have one name, since the second would replace the first.
pub(super) fn check_distinct<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match paths.into_iter().find(|path| !seen.insert(std::path::absolute(path).ok())) {
        Some(path) => {
            Err(Error::Usage(format!("{} is named for two outputs; give each its own name", path.display())))
        }
        None => Ok(()),
    }
}

impl Outputs {
    pub fn create(frames: &Path, std: Option<&PathBuf>, latents: Option<&PathBuf>) -> Result<Self> {
        check_distinct([&frames.to_path_buf()].into_iter().chain(std).chain(latents))?;
        let optional =
            |path: Option<&PathBuf>| path.map(|path| Ok(Writer::create(path)?.with_sound(false))).transpose();
        Ok(Self { frames: Writer::create(frames)?, std: optional(std)?, latents: optional(latents)? })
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
            let none = || {
                Error::Usage(
                    "a tiled model has no single latent path; drop --latents, or give a whole-frame --model"
                        .into(),
                )
            };
            writer.push(&latent_series(latents.ok_or_else(none)?)?)?;
        }
        self.frames.push(frames)
    }

    pub fn finish(self) -> Result<()> {
        [Some(self.frames), self.std, self.latents].into_iter().flatten().try_for_each(Writer::finish)
    }
}
