//! Filtering: each frame's estimate from the past alone, in constant memory.

use nalgebra::DMatrix;

use super::follow::Follower;
use super::render::latents_of;
use super::restore::Restorer;
use super::{Body, Model};
use crate::error::Result;
use crate::generator::real_depth;
use crate::sequence::{Sequence, Source};
use crate::tiles::TileState;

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
    state: State,
}

enum State {
    Whole(Box<Follower>, Restorer),
    Tiled(Box<TileState>),
}

impl Model {
    /// A tracker at the start of a sequence.
    pub fn tracker(&self) -> Result<Tracker> {
        let state = match &self.fitted.body {
            Body::Whole(whole) => State::Whole(Box::new(Follower::new(whole)?), Restorer::default()),
            Body::Tiled(tiles) => State::Tiled(Box::new(tiles.start())),
        };
        Ok(Tracker { model: self.clone(), with_std: false, state })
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
        let (model, input) = (&self.model, self.model.admit(frames)?);
        let (mean, std, latents) = match (&mut self.state, &model.fitted.body) {
            (State::Tiled(state), Body::Tiled(tiles)) => {
                let step = |t: usize| {
                    model
                        .progress
                        .check()
                        .and_then(|()| tiles.filter(state, &input.slice(t..t + 1), self.with_std))
                };
                let (means, deviations): (Vec<_>, Vec<_>) = (0..input.len())
                    .map(step)
                    .map(|step| step.map(|step| (step.frame, step.deviations)))
                    .collect::<Result<_>>()?;
                (
                    Sequence::concat(&means)?,
                    deviations
                        .into_iter()
                        .collect::<Option<Vec<_>>>()
                        .map(|parts| Sequence::concat(&parts))
                        .transpose()?,
                    None,
                )
            }
            (State::Whole(follower, restorer), _) => {
                let (estimates, depth) = (
                    follower.advance(model.whole()?, &input, Some(self.with_std), &model.progress)?,
                    real_depth(input.values().depth()),
                );
                let (mean, std) = (
                    model.means(&estimates, depth)?,
                    self.with_std.then(|| model.deviations(&estimates, depth)).transpose()?,
                );
                (
                    if model.settings().paper { mean } else { restorer.causal(&input, mean)? },
                    std,
                    Some(latents_of(&estimates).transpose()),
                )
            }
            (State::Tiled(_), Body::Whole(_)) => unreachable!("a tracker's state is made from its own model"),
        };
        let sourced = |frames: Sequence| {
            frames.with_source(Source { depth: input.pixel_depth(), ..input.source.clone() })
        };
        Ok(Tracked { mean: sourced(mean), std: std.map(sourced), latents })
    }
}
