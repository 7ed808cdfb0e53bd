//! The verb `forecast`.

use std::path::PathBuf;

use super::input::{InputArgs, load_model};
use super::output::{EncodingArgs, Outputs, paths};
use crate::error::Result;
use crate::io;
use crate::plot::{self, Figure};
use crate::progress::Progress;
use crate::sequence::Sequence;

/// Predict the frames that follow a sequence
#[derive(clap::Args)]
pub(super) struct Forecast {
    /// The frames so far
    input: PathBuf,
    /// The model
    #[arg(short, long, value_name = "M.ffm")]
    model: PathBuf,
    /// How many frames to predict
    #[arg(short = 'n', long, value_name = "N", required_unless_present = "future")]
    frames: Option<usize>,
    /// The model's known inputs, with a row for each frame to predict
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    future: Option<PathBuf>,
    /// The file for the predictive mean
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Also write the standard deviation of each value
    #[arg(long, value_name = "FILE")]
    std: Option<PathBuf>,
    /// Also write sample paths: along the first axis of a .npy array, or else one after another
    #[arg(long, value_name = "FILE")]
    paths: Option<PathBuf>,
    /// How many sample paths
    #[arg(long, value_name = "N", default_value_t = 20, requires = "paths")]
    count: usize,
    /// Another seed gives other paths
    #[arg(long, value_name = "N", default_value_t = 0, requires = "paths")]
    seed: u64,
    /// Also draw the recent past, the forecast and its 90% band, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    encoding: EncodingArgs,
    #[command(flatten)]
    reading: InputArgs,
}

impl Forecast {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let written = paths([&self.output], [&self.std, &self.paths, &self.plot]);
        self.reading.check_apart(
            &[&self.input, &self.model]
                .into_iter()
                .chain(&self.future)
                .map(PathBuf::as_path)
                .collect::<Vec<_>>(),
            &written,
        )?;
        self.plot.iter().try_for_each(plot::check_output)?;
        self.paths.iter().try_for_each(io::check_output)?;
        let mut outputs =
            Outputs::create(self.encoding.writer(&self.output, progress)?, self.std.as_ref(), None)?;
        let model = load_model(&self.model, progress)?;
        let past = self.reading.for_model(&model, progress)?.read_one(&self.input)?;
        let future = self.future.as_ref().map(io::read).transpose()?;
        let frames = self.frames.or(future.as_ref().map(Sequence::len)).unwrap_or_default();
        outputs.check_room(&past, frames, true)?;
        let forecast = match future {
            Some(future) => model.forecast_with_inputs(&past, &future, self.frames)?,
            None => model.forecast(&past, frames)?,
        };
        outputs.push(&forecast.mean, Some(&forecast.std), None)?;
        if let Some(path) = &self.paths {
            io::write_all(path, &model.forecast_paths(&past, frames, self.count, self.seed)?)?;
        }
        outputs.finish()?;
        self.plot.iter().try_for_each(|path| Figure::forecast(&past, &forecast)?.save(path))
    }
}
