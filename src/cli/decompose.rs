//! The verb `decompose`.

use std::path::PathBuf;

use super::input::{ALREADY_FITTED, InputArgs, load_model};
use super::output::paths;
use crate::error::Result;
use crate::io::Writer;
use crate::model::Settings;
use crate::progress::Progress;
use crate::tasks::decompose;

/// Split a series into its level, its seasons and a remainder
#[derive(clap::Args)]
pub(super) struct Decompose {
    /// An array or a table
    input: PathBuf,
    /// Use this model of chains [default: learn from the input itself]
    #[arg(short, long, value_name = "M.ffm")]
    model: Option<PathBuf>,
    /// The file to write, with a column for each part of each channel
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Decompose {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.reading.check_apart(&paths([&self.input], [&self.model]), &[&self.output])?;
        let mut writer = Writer::create(&self.output)?.without_asides();
        let parts = match &self.model {
            Some(path) => {
                self.settings.check_unused(ALREADY_FITTED)?;
                let model = load_model(path, progress)?;
                model.decompose(&self.reading.for_model(&model, progress)?.read_one(&self.input)?)?
            }
            None => {
                let series = self.reading.for_learning(progress)?.read_one(&self.input)?;
                decompose(&series, &Settings { progress: progress.clone(), ..self.settings })?
            }
        };
        let names: Vec<String> = parts.parts().into_iter().map(|(name, _)| name).collect();
        progress.note(&format!("each channel has the parts {}", names.join(", ")));
        writer.push(&parts.joined()?)?;
        writer.finish()
    }
}
