//! The verb `smooth`.

use std::cell::RefCell;
use std::path::PathBuf;

use super::input::{ALREADY_FITTED, InputArgs, load_model};
use super::output::{Outputs, check_distinct};
use crate::error::Result;
use crate::io;
use crate::model::{Settings, Smoothed, smooth};
use crate::plot::{self, Figure, Smoothing};
use crate::progress::Progress;
use crate::sequence::Sequence;

use crate::tiles::Denoiser;

/// Remove noise and fill gaps
#[derive(clap::Args)]
pub(super) struct Smooth {
    /// A video, a folder of images, an array or a table
    input: PathBuf,
    /// Use what this model learned [default: learn from the input itself]
    #[arg(short, long, value_name = "M.ffm")]
    model: Option<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Also write the standard deviation of each value
    #[arg(long, value_name = "FILE")]
    std: Option<PathBuf>,
    /// Also write the posterior path of the latents
    #[arg(long, value_name = "FILE")]
    latents: Option<PathBuf>,
    /// Also draw the input, the estimate and its 90% band, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Add a row at each step that the time stamps skip
    #[arg(long)]
    fill: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Smooth {
    pub fn run(self, progress: &Progress) -> Result<()> {
        check_distinct([&self.output].into_iter().chain(&self.std).chain(&self.latents).chain(&self.plot))?;
        self.plot.iter().try_for_each(plot::check_output)?;
        let mut outputs = Outputs::create(&self.output, self.std.as_ref(), self.latents.as_ref())?;
        let model = self
            .model
            .as_ref()
            .map(|path| self.settings.check_unused(ALREADY_FITTED).and_then(|()| load_model(path, progress)))
            .transpose()?;
        let reading = model.as_ref().map_or_else(
            || self.reading.for_learning(progress),
            |model| self.reading.for_model(model, progress),
        )?;
        let (with_std, settings) = (
            self.std.is_some() || self.plot.is_some(),
            Settings { progress: progress.clone(), ..self.settings },
        );
        let drawing = RefCell::new(self.plot.as_ref().map(|_| Smoothing::default()));
        let show =
            |frames: &Sequence| drawing.borrow_mut().iter_mut().try_for_each(|drawing| drawing.input(frames));
        let mut sink = |piece: Smoothed| {
            drawing.borrow_mut().iter_mut().try_for_each(|drawing| drawing.estimate(&piece))?;
            outputs.push(&piece.mean, piece.std.as_ref(), piece.latents.as_ref())
        };
        if model.is_none()
            && settings.names_only("tiles")
            && !io::is_read_whole(&self.input)
            && self.input.as_os_str() != "-"
        {
            // Video streams through the tiles, so its length is no concern.
            let mut denoiser = Denoiser::new(None, with_std, progress);
            reading.for_each_batch(&self.input, "smoothing", |frames| {
                show(&frames)?;
                denoiser.push(&frames)?.into_iter().try_for_each(|piece| sink(piece.into()))
            })?;
            denoiser.finish()?.into_iter().try_for_each(|piece| sink(piece.into()))?;
        } else {
            let input = reading.read_one(&self.input)?;
            let input = if self.fill { input.on_grid()? } else { input };
            show(&input)?;
            match model {
                Some(model) => model.smooth_in_pieces(&input, with_std, &mut sink)?,
                None => sink(smooth(&input, &settings, with_std)?)?,
            }
        }
        outputs.finish()?;
        self.plot
            .zip(drawing.into_inner())
            .map_or(Ok(()), |(path, drawing)| Figure::gathered(&drawing)?.save(path))
    }
}
