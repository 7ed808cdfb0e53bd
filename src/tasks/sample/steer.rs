//! Steers a draw so that it stays on the training frames, where ĝ is sharp.
//!
//! The path follows successors, and jumps where the dynamics' graph says that motion is alike. The
//! liberties taken are to plan jumps around dead ends and ruts, and to spread each over a few frames.

use super::SampleOptions;
use super::joins::{Join, Joins};
use super::looping;
use super::retime::{Moment, retimed};
use super::route::Router;
use crate::error::{Error, Result};
use crate::generator::{Blend, tidy};

/// A join as it is shown: for `len` steps the frames from `from` on give way to those from `to` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fade {
    from: usize,
    to: usize,
    pub len: usize,
}

impl Fade {
    /// Its two frames at one step, and the share of the way from the first to the second.
    pub fn at(&self, step: usize) -> ([usize; 2], f64) {
        // Halfway between a straight ramp, whose ends jerk, and a smooth one, whose middle hurries.
        let ramp = (step + 1) as f64 / (self.len + 1) as f64;
        ([self.from + step, self.to + step], 0.5 * ramp + 0.5 * ramp * ramp * (3.0 - 2.0 * ramp))
    }
}

/// Where a path is at one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Frame(usize),
    /// So many steps into a fade.
    Fading(Fade, usize),
}

impl Step {
    pub fn fade(&self) -> Option<Fade> {
        if let Self::Fading(fade, _) = self { Some(*fade) } else { None }
    }
}

impl Moment<Step> {
    /// The weights of the training frames.
    pub fn blend(&self) -> Blend {
        let parts = |(step, weight): (&Step, f64)| match *step {
            Step::Frame(frame) => vec![(frame, weight)],
            Step::Fading(fade, step) => {
                let ([from, to], share) = fade.at(step);
                vec![(from, weight * (1.0 - share)), (to, weight * share)]
            }
        };
        tidy(self.weighted().flat_map(parts).collect(), 1e-3)
    }
}

/// A moment for each frame, without end.
pub(super) type Stream<'a> = Box<dyn Iterator<Item = Moment<Step>> + Send + 'a>;

/// Plays from `start`, taking each of `joins` in turn.
fn play(start: usize, joins: impl Iterator<Item = Join>) -> impl Iterator<Item = Step> {
    let runs = joins.scan(start, |at, join| Some((std::mem::replace(at, join.landing()), join)));
    runs.flat_map(|(at, Join { from, to, len, .. })| {
        (at..from)
            .map(Step::Frame)
            .chain((0..len).map(move |step| Step::Fading(Fade { from, to, len }, step)))
    })
}

impl Joins {
    /// A path from `start` or from a random frame, at the speed and with the closure that `options` ask for.
    pub(super) fn path(
        &self,
        start: Option<usize>,
        options: &SampleOptions,
        seed: u64,
    ) -> Result<Stream<'_>> {
        if self.is_empty() {
            return Err(Error::Data("the training sequences are too short to join; use --exact".into()));
        }
        if !options.looped {
            let router = Router::new(self, start, options.temperature, seed);
            return Ok(Box::new(retimed(play(router.at, router), options.speed)));
        }
        let steps = ((options.frames as f64 * options.speed).round() as usize).max(1);
        let circuit = looping::circuit(self, steps, options.temperature, seed);
        let speed = circuit.steps as f64 / options.frames as f64;
        let path = play(circuit.start, circuit.joins.into_iter().cycle());
        // The very first step has no true past to interpolate from.
        Ok(Box::new(retimed(path, speed).skip(speed.recip() as usize)))
    }
}
