//! The verb `embed`.

use std::path::PathBuf;

use super::input::{ALREADY_FITTED, InputArgs, load_model};
use super::output::{latent_series, paths};
use crate::error::Result;
use crate::io;
use crate::model::Settings;
use crate::plot::{self, Figure};
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::tasks::embed;

/// Write the latents of each frame
#[derive(clap::Args)]
pub(super) struct Embed {
    /// The sequences; their latents are written one after another
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Use this model's map [default: learn one from the inputs]
    #[arg(short, long, value_name = "M.ffm")]
    model: Option<PathBuf>,
    /// The array or table to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Also draw the latent path, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Embed {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.reading
            .check_apart(&paths(&self.inputs, [&self.model]), &paths([&self.output], [&self.plot]))?;
        io::check_output(&self.output)?;
        self.plot.iter().try_for_each(plot::check_output)?;
        let latents: Vec<_> = match &self.model {
            Some(path) => {
                self.settings.check_unused(ALREADY_FITTED)?;
                let model = load_model(path, progress)?;
                self.reading
                    .for_model(&model, progress)?
                    .read(&self.inputs)?
                    .iter()
                    .map(|sequence| model.embed(sequence))
                    .collect::<Result<_>>()?
            }
            None => {
                let sequences = self.reading.for_learning(progress)?.read(&self.inputs)?;
                let embedding = embed(&sequences, &Settings { progress: progress.clone(), ..self.settings })?;
                progress.note(&format!("settings: {}", embedding.settings));
                let shares: Vec<String> =
                    embedding.shares.iter().map(|share| format!("{:.0}%", 100.0 * share)).collect();
                if !shares.is_empty() {
                    progress.note(&format!("the latents explain {} of held-out frames", shares.join(" + ")));
                }
                embedding.latents
            }
        };
        io::write(
            &self.output,
            &Sequence::concat(&latents.iter().map(latent_series).collect::<Result<Vec<_>>>()?)?,
        )?;
        self.plot.iter().try_for_each(|path| Figure::latents(&latents)?.save(path))
    }
}
