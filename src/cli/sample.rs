//! The verb `sample`.

use std::path::PathBuf;

use super::input::{ALREADY_FITTED, InputArgs, load_model};
use super::output::{EncodingArgs, Outputs, paths};
use crate::archive;
use crate::error::Result;
use crate::model::{Model, Settings};
use crate::progress::Progress;
use crate::tasks::{Camera, SampleOptions};

/// Draw a new sequence, such as an endless video texture
#[derive(clap::Args)]
pub(super) struct Sample {
    /// A model, or a clip or series to learn one from
    #[arg(value_name = "MODEL_OR_CLIP")]
    source: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The length of the sample
    #[arg(short = 'n', long, value_name = "N", default_value_t = SampleOptions::default().frames)]
    frames: usize,
    /// Another seed gives another sample
    #[arg(long, value_name = "N", default_value_t = SampleOptions::default().seed)]
    seed: u64,
    /// Make the last frame lead into the first
    #[arg(long = "loop")]
    looped: bool,
    /// The latent steps in each frame: 0.5 is half speed
    #[arg(long, value_name = "X", default_value_t = SampleOptions::default().speed)]
    speed: f64,
    /// Below 1 is more faithful, above 1 more adventurous
    #[arg(long, value_name = "X", default_value_t = SampleOptions::default().temperature)]
    temperature: f64,
    /// Continue this sequence
    #[arg(long, value_name = "INPUT")]
    from: Option<PathBuf>,
    /// Give each part of a video that moves on its own a path of its own
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = SampleOptions::default().regions, default_missing_value = "true")]
    regions: bool,
    /// What to do with the motion of a hand-held camera
    #[arg(long, value_enum, default_value_t)]
    camera: Camera,
    /// Draw plainly from the density that `score` evaluates, with no steering
    #[arg(long)]
    exact: bool,
    /// Also write the latent path
    #[arg(long, value_name = "FILE")]
    latents: Option<PathBuf>,
    #[command(flatten)]
    encoding: EncodingArgs,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Sample {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let Self { frames, seed, looped, speed, temperature, regions, camera, exact, .. } = self;
        let mut options =
            SampleOptions { frames, seed, looped, speed, temperature, regions, camera, exact, from: None };
        options.check()?;
        self.reading
            .check_apart(&paths([&self.source], [&self.from]), &paths([&self.output], [&self.latents]))?;
        let mut outputs =
            Outputs::create(self.encoding.writer(&self.output, progress)?, None, self.latents.as_ref())?;
        let is_model = self.source.extension().is_some_and(|extension| extension == "ffm")
            || matches!(archive::kind(&self.source), Ok(Some(_)));
        let model = if is_model {
            self.settings.check_unused(ALREADY_FITTED)?;
            load_model(&self.source, progress)?
        } else {
            let sequences = self.reading.for_learning(progress)?.read(&[&self.source])?;
            outputs.check_room(&sequences[0], frames, false)?;
            Model::fit_for_sampling(&sequences, &Settings { progress: progress.clone(), ..self.settings })?
        };
        outputs.check_room(&model.no_frames()?, frames, false)?;
        // When the source is a clip, --start and --end were meant for it.
        let reading = if is_model { self.reading } else { InputArgs::default() };
        options.from =
            self.from.map(|path| reading.for_model(&model, progress)?.read_one(&path)).transpose()?;
        model.sample_in_pieces(&options, &mut |piece| {
            outputs.push(&piece.frames, None, Some(&piece.latents))
        })?;
        outputs.finish()
    }
}
