//! The frames that follow a sequence.

use nalgebra::DMatrix;
use rand::prelude::*;

use super::Model;
use super::follow::Follower;
use crate::error::Result;
use crate::generator::real_depth;
use crate::process::Forward;
use crate::sequence::{Sequence, Source};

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

impl Model {
    /// The belief after the last frame of `past`.
    pub(super) fn after(&self, past: &Sequence) -> Result<Forward> {
        let mut follower = Follower::new(self.whole()?)?;
        follower.advance(self.whole()?, &self.admit(past)?, None, &self.progress)?;
        Ok(follower.forward)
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
            ..own
        })
    }

    /// The so many `frames` that follow `past`.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// let forecast = model.forecast(&scenes::roll(30, 2).frames, 20)?;
    /// let doubt = |step| forecast.std.frame::<f64>(step)[0];
    /// assert!(forecast.mean.len() == 20 && doubt(19) > doubt(0));
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn forecast(&self, past: &Sequence, frames: usize) -> Result<Forecast> {
        super::sample::check_length(frames)?;
        self.check_room(4 * frames)?;
        let (process, depth) = (&self.whole()?.process, real_depth(past.values().depth()));
        let (mut future, mut means, mut deviations) =
            (self.after(past)?.forecast(process, PATHS, true)?, Vec::new(), Vec::new());
        for done in (0..frames).step_by(BATCH) {
            self.progress.advance("forecasting", done, frames)?;
            let estimates = future.by_ref().take(BATCH.min(frames - done)).collect::<Result<Vec<_>>>()?;
            means.push(self.means(&estimates, depth)?);
            deviations.push(self.deviations(&estimates, depth)?);
        }
        let source = self.following(past, frames)?;
        let join =
            |parts: &[Sequence]| Ok::<_, crate::Error>(Sequence::concat(parts)?.with_source(source.clone()));
        Ok(Forecast { mean: join(&means)?, std: join(&deviations)? })
    }

    /// `count` draws of the so many `frames` that follow `past`, without sensor noise.
    pub fn forecast_paths(
        &self,
        past: &Sequence,
        frames: usize,
        count: usize,
        seed: u64,
    ) -> Result<Vec<Sequence>> {
        super::sample::check_length(frames)?;
        self.check_room(frames.saturating_mul(count))?;
        let (process, forward, mut seeds) =
            (&self.whole()?.process, self.after(past)?, StdRng::seed_from_u64(seed));
        let source = self.following(past, frames)?;
        let draw = |index: usize| {
            self.progress.advance("drawing paths", index, count)?;
            let latents: Vec<_> = forward.path(process, 1.0, seeds.random())?.take(frames).collect();
            let path = self.generate(&DMatrix::from_columns(&latents), real_depth(past.values().depth()))?;
            Ok(path.with_source(source.clone()))
        };
        (0..count).map(draw).collect()
    }
}
