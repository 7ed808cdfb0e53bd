//! The verb `decode`.

use std::path::PathBuf;

use super::input::load_model;
use crate::error::{Error, Result};
use crate::io::{self, Writer};
use crate::progress::Progress;

/// Write the frame for each row of latents
#[derive(clap::Args)]
pub(super) struct Decode {
    /// An array or table with a column for each latent
    latents: PathBuf,
    /// The model
    #[arg(short, long, value_name = "M.ffm")]
    model: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Decode {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let (mut writer, model) = (Writer::create(&self.output)?, load_model(&self.model, progress)?);
        let latents = io::read(&self.latents)?.to_rows();
        model
            .check_latents(&latents)
            .map_err(|error| Error::Data(format!("{}: {error}", self.latents.display())))?;
        let size = ((1 << 23) / model.shape().iter().product::<usize>()).max(2);
        for done in (0..latents.nrows()).step_by(size) {
            progress.advance("decoding", done, latents.nrows())?;
            writer.push(&model.decode(&latents.rows(done, size.min(latents.nrows() - done)).into())?)?;
        }
        writer.finish()
    }
}
