//! The verb `fit`.

use std::path::PathBuf;

use super::input::InputArgs;
use super::output::paths;
use crate::error::Result;
use crate::io;
use crate::model::{Model, Settings};
use crate::progress::Progress;

/// Learn a model, and say what was chosen
#[derive(clap::Args)]
pub(super) struct Fit {
    /// Videos, folders of images, arrays or tables; each is its own sequence
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The model file to write
    #[arg(short, long, value_name = "M.ffm")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Fit {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.settings.check()?;
        io::check_destination(&self.output)?;
        self.reading.check_apart(&paths(&self.inputs, []), &[&self.output])?;
        let sequences = self.reading.for_learning(progress)?.read(&self.inputs)?;
        let model = Model::fit(&sequences, &Settings { progress: progress.clone(), ..self.settings })?;
        model.save(&self.output)?;
        model.summary().to_string().lines().for_each(|line| progress.note(line));
        Ok(())
    }
}
