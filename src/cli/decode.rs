//! The verb `decode`.

use std::path::PathBuf;

use super::input::load_model;
use super::output::EncodingArgs;
use crate::error::{Error, Result};
use crate::io;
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
    #[command(flatten)]
    encoding: EncodingArgs,
}

impl Decode {
    pub fn run(self, progress: &Progress) -> Result<()> {
        io::check_apart(&[&self.latents, &self.model], &[&self.output])?;
        let mut writer = self.encoding.writer(&self.output, progress)?;
        let model = load_model(&self.model, progress)?;
        let latents = io::read(&self.latents)?.to_rows();
        model
            .check_latents(&latents)
            .map_err(|error| Error::Data(format!("{}: {error}", self.latents.display())))?;
        writer.check_room(&model.no_frames()?, latents.nrows(), true)?;
        let size = ((1 << 23) / model.shape().iter().product::<usize>()).max(2);
        for done in (0..latents.nrows()).step_by(size) {
            progress.advance("decoding", done, latents.nrows())?;
            writer.push(&model.decode(&latents.rows(done, size.min(latents.nrows() - done)).into())?)?;
        }
        writer.finish()
    }
}
