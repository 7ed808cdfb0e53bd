//! Filtering: each frame's estimate from the past alone, in constant memory.

use nalgebra::DMatrix;

use super::Smoothed;
use crate::error::Result;
use crate::model::Model;
use crate::model::process::{Purpose, Run, Wanted};
use crate::model::render::latents_of;
use crate::sequence::{Clock, Sequence, Source};
use crate::tiles::{Filtered, TileState, filter_remainder};

/// The frames whose estimates are held at one time.
const BATCH: usize = 1024;

/// What a [`Tracker`] made of some frames.
#[derive(Clone, Debug)]
pub struct Tracked {
    /// Each frame without its noise and gaps.
    pub mean: Sequence,
    /// The standard deviation of each value that would have been observed, if it was asked for.
    pub std: Option<Sequence>,
    /// The filtered latents, T×d. A tiled model has none.
    pub latents: Option<DMatrix<f64>>,
}

/// Follows a sequence as it arrives.
///
/// ```
/// use framefold::{Model, Settings, scenes};
///
/// let model = Model::fit(&[scenes::roll(600, 1).frames], &Settings::default())?;
/// let (mut tracker, live) = (model.tracker()?, scenes::roll(20, 2).frames);
/// for t in 0..live.len() {
///     assert_eq!(tracker.push(&live.slice(t..t + 1))?.mean.len(), 1);
/// }
/// # Ok::<(), framefold::Error>(())
/// ```
pub struct Tracker {
    model: Model,
    with_std: bool,
    /// The belief in the latents, and in the tiles, as far as the model has them.
    run: Option<(Run, Clock)>,
    tiles: Option<TileState>,
}

impl Model {
    /// A tracker at the start of a sequence.
    pub fn tracker(&self) -> Result<Tracker> {
        let run = self
            .whole()
            .is_ok()
            .then(|| self.start(Purpose::Filtering))
            .transpose()?
            .map(|run| (run, Clock::default()));
        Ok(Tracker {
            model: self.clone(),
            with_std: false,
            run,
            tiles: self.tiles()?.map(|tiles| tiles.start()),
        })
    }

    /// Each frame's estimate, given the frames up to it.
    pub fn filter(&self, sequence: &Sequence) -> Result<Tracked> {
        self.check_room(sequence.len())?;
        self.tracker()?.push(sequence)
    }
}

impl Tracker {
    /// Makes it give standard deviations too.
    pub fn with_std(self, with_std: bool) -> Self {
        Self { with_std, ..self }
    }

    /// Takes the next frames, one or many.
    pub fn push(&mut self, frames: &Sequence) -> Result<Tracked> {
        let input = self.model.admit(frames)?;
        let size = if self.tiles.is_some() { 1 } else { BATCH };
        let piece = |first: usize| self.advance(&input.slice(first..input.len().min(first + size)));
        let pieces = (0..input.len()).step_by(size).map(piece).collect::<Result<_>>()?;
        let Smoothed { mean, std, latents } = Smoothed::concat(pieces)?;
        let sourced = |frames: Sequence| {
            frames.with_source(Source { depth: input.pixel_depth(), ..input.source.clone() })
        };
        Ok(Tracked { mean: sourced(mean), std: std.map(sourced), latents })
    }

    fn advance(&mut self, input: &Sequence) -> Result<Smoothed> {
        let model = &self.model;
        model.progress.check()?;
        let mut estimates = Vec::new();
        if let Some((run, clock)) = &mut self.run {
            let wanted = Wanted::Filtered { with_variances: self.with_std && self.tiles.is_none() };
            model.follow(run, clock, input, wanted, |_, estimate| {
                estimates.extend(estimate);
                Ok(())
            })?;
        }
        let Some((tiles, state)) = model.tiles()?.zip(self.tiles.as_mut()) else {
            return model.finish(&estimates, input, self.with_std, |mean| {
                filter_remainder(input, mean, self.with_std)
            });
        };
        let Filtered { frame, deviations, .. } = tiles.filter(state, input, self.with_std)?;
        let latents = self.run.is_some().then(|| latents_of(&estimates).transpose());
        Ok(Smoothed { mean: frame, std: deviations, latents })
    }
}
