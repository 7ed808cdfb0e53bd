//! Draws the next join: a cheap one, with cheap ones beyond it, that leads to frames not seen of late.

use rand::prelude::*;

use super::joins::{Join, Joins};

/// At a temperature of 1, the next join lies within this many frames, or more if joins are visible.
const REACH: f64 = 100.0;
/// The frames after a landing by which its freshness is judged.
const PREVIEW: usize = 24;
/// The log odds that a join loses when its cost grows e-fold, and when its landing's showings do.
const COST_WEIGHT: f64 = 5.0;
const WEARINESS_WEIGHT: f64 = 3.5;
/// The log odds that a join loses for having just been taken.
const REPEAT_WEIGHT: f64 = 4.0;

pub(super) struct Router<'a> {
    joins: &'a Joins,
    /// The next frame to be shown.
    pub at: usize,
    temperature: f64,
    /// How often each frame has been shown, and each join taken, with older times counting less.
    shown: Vec<f64>,
    taken: Vec<f32>,
    rng: StdRng,
}

impl<'a> Router<'a> {
    pub fn new(joins: &'a Joins, start: Option<usize>, temperature: f64, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let at = start.or_else(|| joins.live_frames().choose(&mut rng)).unwrap_or(0);
        Self {
            joins,
            at,
            temperature,
            shown: vec![0.0; joins.outlook.len()],
            taken: vec![0.0; joins.all.len()],
            rng,
        }
    }
}

impl Iterator for Router<'_> {
    type Item = Join;

    fn next(&mut self) -> Option<Join> {
        let joins = self.joins;
        let at = self.at;
        let frames = joins.timeline.sequence(at);
        let soonest = at + (frames.len() / 8).min(12);
        let reach = (REACH * (1.0 + joins.visibility) / self.temperature.max(0.1)) as usize;
        let ranges = [soonest..frames.end.min(soonest + reach), soonest..frames.end, at..frames.end];
        let options =
            ranges.into_iter().map(|range| joins.leaving(range)).find(|options| !options.is_empty())?;
        let totals: Vec<f64> = [0.0]
            .iter()
            .chain(&self.shown)
            .scan(0.0, |total, shown| Some(std::mem::replace(total, *total + shown) + shown))
            .collect();
        let weariness = |first: usize, count: usize| {
            let end = joins.timeline.sequence(first).end.min(first + count);
            ((totals[end] - totals[first]) / (end - first) as f64).ln_1p()
        };
        let mut score = |index: usize| {
            let join = &joins.all[index];
            // Adding Gumbel noise and taking the best is a draw in proportion to exp(score).
            let luck = -(-self.rng.random::<f64>().max(1e-300).ln()).ln();
            let cost = 1.0 + join.cost + 0.5 * joins.outlook[join.landing()];
            // Leaving early wastes fresh frames ahead, and leaving late goes through stale ones.
            let stale = weariness(join.landing(), PREVIEW) + weariness(at, join.from - at + 1)
                - 0.5 * weariness(join.from, PREVIEW);
            // Where even good joins show, long runs between them are worth more.
            let merit =
                joins.visibility.ln_1p() * ((join.from + 1 - at) as f64).ln() - COST_WEIGHT * cost.ln();
            luck + merit / self.temperature.max(0.05)
                - WEARINESS_WEIGHT * stale
                - REPEAT_WEIGHT * f64::from(self.taken[index])
        };
        let index = options.map(|index| (index, score(index))).max_by(|a, b| a.1.total_cmp(&b.1))?.0;
        let join = joins.all[index];
        let kept = (-((join.from + join.len - at) as f64) / (4 * self.shown.len()) as f64).exp();
        // Values that have faded to nothing are zeroed, since subnormal numbers are slow.
        self.shown.iter_mut().for_each(|shown| *shown = if *shown > 1e-6 { *shown * kept } else { 0.0 });
        self.taken
            .iter_mut()
            .for_each(|taken| *taken = if *taken > 1e-6 { *taken * kept as f32 } else { 0.0 });
        (at..join.from + join.len / 2)
            .chain(join.to + join.len / 2..join.landing())
            .for_each(|frame| self.shown[frame] += 1.0);
        // Joins that leap equally far lead to the same sequel.
        let leap = |join: &Join| join.to as isize - join.from as isize;
        self.taken
            .iter_mut()
            .zip(&joins.all)
            .filter(|(_, other)| leap(other).abs_diff(leap(&join)) <= 1)
            .for_each(|(taken, _)| *taken += 1.0);
        self.at = join.landing();
        Some(join)
    }
}
