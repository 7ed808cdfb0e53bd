//! The verb `smooth`.

use std::path::PathBuf;

use super::input::{ALREADY_FITTED, InputArgs, load_model};
use super::output::{EncodingArgs, Outputs, paths};
use crate::error::{Error, Result};
use crate::io;
use crate::model::Settings;
use crate::plot::{self, Figure, Smoothing};
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::tasks::{Smoothed, smooth};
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
    /// Add a row or a frame at each step that the time stamps skip
    #[arg(long)]
    fill: bool,
    #[command(flatten)]
    encoding: EncodingArgs,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

impl Smooth {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let others = paths([], [&self.std, &self.latents, &self.plot]);
        self.reading.check_apart(&paths([&self.input], []), &others)?;
        self.reading.check_apart(&paths([], [&self.model]), &[&[&*self.output], &others[..]].concat())?;
        self.plot.iter().try_for_each(plot::check_output)?;
        let writer = self.encoding.writer(&self.output, progress)?;
        let mut outputs = Outputs::create(writer, self.std.as_ref(), self.latents.as_ref())?;
        let model = self
            .model
            .as_ref()
            .map(|path| self.settings.check_unused(ALREADY_FITTED).and_then(|()| load_model(path, progress)))
            .transpose()?;
        let reading = model.as_ref().map_or_else(
            || self.reading.for_learning(progress),
            |model| self.reading.for_model(model, progress),
        )?;
        // A file may be replaced by its own smoothed form, if that has all of it.
        if !(reading.keeps_everything() && self.input.is_file()) {
            io::check_apart(&[&self.input], &[&self.output])?;
        }
        let with_std = self.std.is_some() || self.plot.is_some();
        let settings = Settings { progress: progress.clone(), ..self.settings };
        let mut drawing = self.plot.as_ref().map(|_| Smoothing::default());
        let emit = |outputs: &mut Outputs, drawing: &mut Option<Smoothing>, piece: Smoothed| {
            drawing.iter_mut().try_for_each(|drawing| drawing.estimate(&piece))?;
            outputs.push(&piece.mean, piece.std.as_ref(), piece.latents.as_ref())
        };
        let streams = !self.fill && !io::is_read_whole(&self.input) && self.input.as_os_str() != "-";
        if model.is_none() && settings.suit_tiles() && streams {
            settings.check()?;
            // Video streams through the tiles, so its length is no concern.
            let mut denoiser = Denoiser::new(None, with_std, progress).with_noise(settings.noise);
            let reader = match with_std {
                true => io::Reader::open(&self.input, &reading.options, progress)?,
                false => io::Reader::open_planes(&self.input, &self.output, &reading.options, progress)?,
            };
            reading.drain(reader, "smoothing", |frames, total| {
                outputs.check_room(&frames, total, true)?;
                drawing.iter_mut().try_for_each(|drawing| drawing.input(&frames))?;
                denoiser
                    .push(&frames)?
                    .into_iter()
                    .try_for_each(|piece| emit(&mut outputs, &mut drawing, piece.into()))
            })?;
            denoiser
                .finish()?
                .into_iter()
                .try_for_each(|piece| emit(&mut outputs, &mut drawing, piece.into()))?;
        } else {
            let mut inputs = reading.read(&[&self.input])?;
            if self.fill {
                inputs = inputs.iter().map(Sequence::on_grid).collect::<Result<_>>()?;
            }
            outputs.check_room(&inputs[0], inputs.iter().map(Sequence::len).sum(), true)?;
            if inputs.len() > 1 && drawing.is_some() {
                return Err(Error::Usage(format!(
                    "--plot draws one sequence, and there are {}",
                    inputs.len()
                )));
            }
            drawing.iter_mut().try_for_each(|drawing| drawing.input(&inputs[0]))?;
            let whole = |input: &Sequence| match &model {
                Some(model) if with_std => model.smooth_with_std(input),
                Some(model) => model.smooth(input),
                None => smooth(input, &settings, with_std),
            };
            match (&inputs[..], &model) {
                ([input], Some(model)) => {
                    model.smooth_in_pieces(input, with_std, &mut |piece| {
                        emit(&mut outputs, &mut drawing, piece)
                    })?;
                }
                ([input], None) => emit(&mut outputs, &mut drawing, whole(input)?)?,
                _ => outputs.push_all(&inputs.iter().map(whole).collect::<Result<Vec<_>>>()?)?,
            }
        }
        outputs.finish()?;
        self.plot.zip(drawing).map_or(Ok(()), |(path, drawing)| Figure::gathered(&drawing)?.save(path))
    }
}
