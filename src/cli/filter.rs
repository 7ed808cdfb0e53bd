//! The verb `filter`.

use std::path::PathBuf;

use super::input::{InputArgs, load_model};
use super::output::{EncodingArgs, Outputs, paths};
use crate::error::Result;
use crate::progress::Progress;

/// Remove noise and fill gaps from the past alone, frame by frame
#[derive(clap::Args)]
pub(super) struct Filter {
    /// The sequence; - for standard input
    input: PathBuf,
    /// The model
    #[arg(short, long, value_name = "M.ffm")]
    model: PathBuf,
    /// The file to write; - for standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Also write the standard deviation of each value
    #[arg(long, value_name = "FILE")]
    std: Option<PathBuf>,
    /// Also write the filtered latents
    #[arg(long, value_name = "FILE")]
    latents: Option<PathBuf>,
    #[command(flatten)]
    encoding: EncodingArgs,
    #[command(flatten)]
    reading: InputArgs,
}

impl Filter {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let written = paths([&self.output], [&self.std, &self.latents]);
        self.reading.check_apart(&[&self.input, &self.model], &written)?;
        let writer = self.encoding.writer(&self.output, progress)?;
        let mut outputs = Outputs::create(writer, self.std.as_ref(), self.latents.as_ref())?;
        let model = load_model(&self.model, progress)?;
        let mut tracker = model.tracker()?.with_std(self.std.is_some());
        self.reading.for_model(&model, progress)?.for_each_batch(
            &self.input,
            "filtering",
            |frames, total| {
                outputs.check_room(&frames, total, true)?;
                let tracked = tracker.push(&frames)?;
                outputs.push(&tracked.mean, tracked.std.as_ref(), tracked.latents.as_ref())
            },
        )?;
        outputs.finish()
    }
}
