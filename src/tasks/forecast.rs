//! The frames that follow a sequence.

use nalgebra::DMatrix;
use rand::prelude::*;

use crate::error::{Error, Result};
use crate::generator::real_depth;
use crate::model::Model;
use crate::model::process::{Purpose, Run, Wanted};
use crate::sequence::{Clock, Depth, Scalar, Sequence, Source, count, with_depth};

/// The paths that stand for the future when its moments have no closed form.
const PATHS: usize = 512;
/// The frames whose paths are held at one time.
const BATCH: usize = 32;

/// The predictive distribution of the frames that follow.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// The mean.
    pub mean: Sequence,
    /// The standard deviation of each value that would be observed.
    pub std: Sequence,
}

/// Pictures within the range of the pixels that they stand for.
fn within_range(frames: Sequence) -> Result<Sequence> {
    let peak = frames.pixel_depth().and_then(Depth::peak).filter(|_| frames.image_shape().is_some());
    let Some(peak) = peak else { return Ok(frames) };
    with_depth!(frames.values().depth(), T => {
        let mut values = frames.values().to_vec::<T>();
        values.iter_mut().for_each(|value| *value = T::nearest(Into::<f64>::into(*value).clamp(0.0, peak)));
        frames.with_values(values)
    })
}

impl Model {
    /// The belief after the last frame of `past`.
    pub(super) fn after(&self, past: &Sequence) -> Result<Run> {
        let mut run = self.start(Purpose::Filtering)?;
        self.follow(&mut run, &mut Clock::default(), &self.admit(past)?, Wanted::Nothing, |_, _| Ok(()))?;
        Ok(run)
    }

    /// The record of so many `frames` after `past`. What it does not say of itself, the model does.
    fn following(&self, past: &Sequence, frames: usize) -> Result<Source> {
        let past = self.admit(past)?;
        let own = past.source.following(frames);
        let known = self.fitted.medium.source();
        Ok(Source {
            frame_rate: own.frame_rate.or(known.frame_rate),
            depth: past.pixel_depth().or(known.depth),
            channels: own.channels.or(known.channels),
            video: own.video.or(known.video),
            stack: own.stack.or(known.stack),
            capture: own.capture.or(known.capture),
            ..own
        })
    }

    /// The so many `frames` that follow `past`.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// let forecast = model.forecast(&scenes::roll(30, 2).frames, 20)?;
    /// let deviation = |step| forecast.std.frame::<f64>(step)[0];
    /// assert!(forecast.mean.len() == 20 && deviation(19) > deviation(0));
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn forecast(&self, past: &Sequence, frames: usize) -> Result<Forecast> {
        self.check_undriven()?;
        self.predict(past, frames, None)
    }

    /// The frames that follow `past`, so many or else one for each row of the known inputs in `future`. That has the
    /// input channels alone, or every channel. Where channels have no names, the inputs come first in the result.
    pub fn forecast_with_inputs(
        &self,
        past: &Sequence,
        future: &Sequence,
        frames: Option<usize>,
    ) -> Result<Forecast> {
        let frames = frames.unwrap_or(future.len());
        if frames > future.len() {
            let rows = count(future.len(), "row");
            return Err(Error::Data(format!(
                "{} has {rows} of inputs for {frames} frames; lower --frames",
                future.name()
            )));
        }
        let inputs = self.whole()?.process.input_channels();
        let Forecast { mean, std } = self.predict(past, frames, Some(&self.future_frames(future)?))?;
        if mean.source.channels.is_some() {
            return Ok(Forecast { mean, std });
        }
        let order: Vec<usize> =
            inputs.iter().copied().chain((0..mean.width()).filter(|i| !inputs.contains(i))).collect();
        let reordered = |frames: Sequence| {
            let values = frames.values().to_vec::<f64>();
            frames.with_values(
                values
                    .chunks(order.len())
                    .flat_map(|frame| order.iter().map(|&i| frame[i]))
                    .collect::<Vec<_>>(),
            )
        };
        Ok(Forecast { mean: reordered(mean)?, std: reordered(std)? })
    }

    fn check_undriven(&self) -> Result<()> {
        match self.whole().ok().and_then(|whole| whole.process.inputs.as_ref()) {
            Some(_) => Err(Error::Usage(
                "this model has known inputs; give their values to come with --future".into(),
            )),
            None => Ok(()),
        }
    }

    /// Whole frames that hold the inputs of `future`, and are otherwise missing.
    fn future_frames(&self, future: &Sequence) -> Result<Sequence> {
        let inputs = self.whole()?.process.input_channels();
        let width: usize = self.shape().iter().product();
        let name = future.name();
        let columns: Vec<usize> = match (self.channels(), future.source.channels.as_deref()) {
            _ if inputs.is_empty() => {
                return Err(Error::Usage(
                    "this model has no known inputs; fit it with --inputs, or drop --future".into(),
                ));
            }
            (Some(ours), Some(theirs)) => {
                let missing = |input: &String| {
                    Error::Data(format!("{name} has no column {input:?}, which is an input of the model"))
                };
                let find = |&input: &usize| {
                    theirs
                        .iter()
                        .position(|column| *column == ours[input])
                        .ok_or_else(|| missing(&ours[input]))
                };
                inputs.iter().map(find).collect::<Result<_>>()?
            }
            _ if future.width() == inputs.len() => (0..inputs.len()).collect(),
            _ if future.width() == width => inputs.to_vec(),
            _ => {
                let [has, needs] = [count(future.width(), "column"), count(inputs.len(), "input")];
                return Err(Error::Data(format!(
                    "{name} has {has} but the model has {needs}; give a column for each"
                )));
            }
        };
        future.check_finite()?;
        let mut values = vec![f64::NAN; future.len() * width];
        for (t, frame) in values.chunks_mut(width).enumerate() {
            let given = future.frame::<f64>(t);
            inputs.iter().zip(&columns).for_each(|(&input, &column)| frame[input] = given[column]);
        }
        Sequence::new(values, self.shape())
    }

    /// The known inputs in a `frame`, in the model's units.
    pub(super) fn inputs_in(&self, frame: &[f64]) -> Vec<f64> {
        let Ok(whole) = self.whole() else { return Vec::new() };
        whole
            .process
            .input_channels()
            .iter()
            .map(|&input| whole.basis.units.standard(input, frame[input]))
            .collect()
    }

    fn predict(&self, past: &Sequence, frames: usize, future: Option<&Sequence>) -> Result<Forecast> {
        super::sample::check_length(frames)?;
        self.check_room(4 * frames)?;
        let depth = real_depth(past.values().depth());
        let source = self.following(past, frames)?;
        let sourced = |mean: Sequence, std: Sequence| {
            Ok(Forecast {
                mean: within_range(mean.with_source(source.clone()))?,
                std: std.with_source(source.clone()),
            })
        };
        if let Some(tiles) = self.tiles()? {
            let (mean, std) = tiles.forecast(&self.admit(past)?, frames, &self.progress)?;
            return sourced(mean, std);
        }
        let mut run = self.after(past)?;
        let mut ahead = run.ahead(PATHS);
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        for done in (0..frames).step_by(BATCH) {
            self.progress.advance("forecasting", done, frames)?;
            let inputs = |t: usize| future.map(|future| self.inputs_in(&future.frame(t))).unwrap_or_default();
            let steps = done..frames.min(done + BATCH);
            let estimates =
                steps.map(|t| run.forecast(&mut ahead, &inputs(t))).collect::<Result<Vec<_>>>()?;
            means.push(self.means(&estimates, depth)?);
            deviations.push(self.deviations(&estimates, depth)?);
        }
        let mean = Sequence::concat(&means)?;
        let mean = future.map_or(Ok(mean.clone()), |future| self.with_exact_values(mean, future))?;
        sourced(mean, Sequence::concat(&deviations)?)
    }

    /// `count` draws of the so many `frames` that follow `past`, without sensor noise.
    pub fn forecast_paths(
        &self,
        past: &Sequence,
        frames: usize,
        count: usize,
        seed: u64,
    ) -> Result<Vec<Sequence>> {
        self.check_undriven()?;
        super::sample::check_length(frames)?;
        self.check_room(frames.saturating_mul(count))?;
        let run = self.after(past)?;
        let source = self.following(past, frames)?;
        let mut seeds = StdRng::seed_from_u64(seed);
        let draw = |index: usize| {
            self.progress.advance("drawing paths", index, count)?;
            let mut path = run.path(1.0, seeds.random());
            let steps = DMatrix::from_columns(&(0..frames).map(|_| path(&[])).collect::<Vec<_>>());
            Ok(self.drawn(&steps, real_depth(past.values().depth()))?.with_source(source.clone()))
        };
        (0..count).map(draw).collect()
    }

    /// The frames of the `steps` of a [`Run::path`].
    pub(super) fn drawn(&self, steps: &DMatrix<f64>, depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        let frames = match whole.process.inputs.is_some() || !whole.process.prior.groups().is_empty() {
            true => self.frames_at(&steps.rows_range(whole.dim()..).into(), depth)?,
            false => self.generate(&steps.rows(0, whole.dim()).into(), depth)?,
        };
        let cure = |_| {
            Error::Data(
                "the sample is past the range of the training frames' type; fit the model to 64-bit values"
                    .into(),
            )
        };
        frames.check_finite().map_err(cure).map(|()| frames)
    }
}
