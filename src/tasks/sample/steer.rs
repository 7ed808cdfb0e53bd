//! Steers a draw so that it stays on the training frames, where ĝ is sharp.
//!
//! The path follows successors, and jumps where the dynamics' graph says that motion is alike. The
//! liberties taken are to plan jumps around dead ends and ruts, and to spread each over a few frames.

use super::joins::{Join, Joins};
use super::looping;
use super::route::Router;
use crate::generator::Blend;

/// Blends of training frames, one for each step, without end.
pub(crate) type Stream<'a> = Box<dyn Iterator<Item = Blend> + Send + 'a>;

/// Plays from `start`, taking each of `joins` in turn.
fn play<'a>(start: usize, joins: impl Iterator<Item = Join> + Send + 'a) -> Stream<'a> {
    let runs = joins.scan(start, |at, join| Some((std::mem::replace(at, join.landing()), join)));
    Box::new(runs.flat_map(|(at, join)| {
        let fade = (0..join.len).map(move |step| {
            // Halfway between a straight ramp, whose ends jerk, and a smooth one, whose middle hurries.
            let ramp = (step + 1) as f64 / (join.len + 1) as f64;
            let share = 0.5 * ramp + 0.5 * ramp * ramp * (3.0 - 2.0 * ramp);
            vec![(join.from + step, 1.0 - share), (join.to + step, share)]
        });
        (at..join.from).map(|frame| vec![(frame, 1.0)]).chain(fade)
    }))
}

impl Joins {
    /// A path that never ends, from `start` or from a random frame.
    pub fn wander(&self, start: Option<usize>, temperature: f64, seed: u64) -> Stream<'_> {
        let router = Router::new(self, start, temperature, seed);
        play(router.at, router)
    }

    /// A path that repeats after about `steps` steps, and their exact number.
    pub fn circle(&self, steps: usize, temperature: f64, seed: u64) -> (Stream<'_>, usize) {
        let circuit = looping::circuit(self, steps, temperature, seed);
        (play(circuit.start, circuit.joins.into_iter().cycle()), circuit.steps)
    }
}
