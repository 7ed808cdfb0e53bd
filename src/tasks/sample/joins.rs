//! The places where one stretch of training frames can fade into another, and what each costs.

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::linalg::{quantile, smallest, squared_distance};
use crate::prior::{Graph, lag};
use crate::sequence::Timeline;

/// The weight of the cost of each later join, beside that of the one before it.
const FORESIGHT: f64 = 0.6;
/// The frames before and after a fade that count too: two moments can look alike and yet be out of step.
const CONTEXT: usize = 12;

/// How many frames a join takes.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    shortest: usize,
    longest: usize,
    /// For a gap as wide as a step of the motion.
    per_step: f64,
}

impl Pace {
    pub const BLENDED: Self = Self { shortest: 6, longest: 20, per_step: 2.5 };
    /// Each place in a morph changes over in a fraction of the whole, which must therefore be longer.
    pub const MORPHED: Self = Self { shortest: 8, longest: 64, per_step: 6.0 };
}

/// For `len` steps the frames from `from` on give way to those from `to` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Join {
    pub from: usize,
    pub to: usize,
    pub len: usize,
    /// The mean squared distance between the two, where that of a good join is about 1.
    pub cost: f64,
}

impl Join {
    /// The first frame after the fade.
    pub fn landing(&self) -> usize {
        self.to + self.len
    }
}

pub(super) struct Joins {
    pub(super) timeline: Timeline,
    /// In order of `from`. Each lands where there is a way on.
    pub(super) all: Vec<Join>,
    /// For each frame, the discounted cost of the best joins that lie ahead; infinite at a dead end.
    pub(super) outlook: Vec<f64>,
    /// The squared distance across a good join, over that of a step of the motion.
    pub(super) visibility: f64,
}

impl Joins {
    /// From latents alone, a frame to a column.
    pub fn among(latents: &DMatrix<f64>, timeline: &Timeline, pace: Pace) -> Self {
        let paths: Vec<_> = timeline.sequences().map(|frames| latents.columns_range(frames).into()).collect();
        Self::new(&Graph::new(&paths, lag(&paths)), latents, pace)
    }

    /// From the graph of frames with these `latents`.
    pub fn new(graph: &Graph, latents: &DMatrix<f64>, pace: Pace) -> Self {
        let timeline = &graph.timeline;
        let dim = latents.nrows();
        let apart = |a: usize, b: usize, len: usize| {
            squared_distance(
                &latents.as_slice()[a * dim..][..len * dim],
                &latents.as_slice()[b * dim..][..len * dim],
            ) / len as f64
        };
        let steps: Vec<f64> =
            (0..timeline.len()).filter(|&i| !timeline.is_last(i)).map(|i| apart(i, i + 1, 1)).collect();
        let [calm, step] = [0.25, 0.75].map(|level| quantile(steps.iter().copied(), level).max(1e-12));
        let longest = timeline.sequences().map(|frames| frames.len()).max().unwrap_or(0);
        let cost = |from: usize, to: usize, len: usize| {
            let own = timeline.sequence(from);
            let other = timeline.sequence(to);
            let before = CONTEXT.min(from - own.start).min(to - other.start);
            let after = (len + CONTEXT).min(own.end - from).min(other.end - to);
            0.5 * (apart(from, to, len) + apart(from - before, to - before, before + after))
        };
        // The fade is centred on the pair, as nearly as the ends of their sequences allow.
        let about = |a: usize, b: usize| {
            let own = timeline.sequence(a);
            let other = timeline.sequence(b);
            // A wider gap takes longer to cross, so that crossing it never outruns the motion.
            let len = ((pace.per_step * (apart(a, b, 1) / step).sqrt()) as usize)
                .clamp(pace.shortest, pace.longest)
                .min(own.len().min(other.len()) / 5)
                .max(1);
            let before = (a - own.start).min(b - other.start);
            let after = (own.end - a).min(other.end - b);
            let lead = (len / 2).min(before).max((len + 1).saturating_sub(after));
            // A jump within a few fades of its own source would look like a stutter.
            let distinct = own != other || a.abs_diff(b) >= (2 * len).min(own.len() / 2).max(1);
            (lead <= before && distinct).then(|| Join {
                from: a - lead,
                to: b - lead,
                len,
                cost: cost(a - lead, b - lead, len),
            })
        };
        let from = |a: usize| {
            (0..graph.neighbours.nrows()).filter_map(move |k| about(a, graph.neighbours[(k, a)] as usize))
        };
        let mut all: Vec<Join> = (0..timeline.len()).into_par_iter().flat_map_iter(from).collect();
        // Every sequence can also be left at its very end, for the likeliest beginnings.
        let len = pace.longest.min(longest / 5).max(1);
        let long: Vec<Range<usize>> = timeline.sequences().filter(|frames| frames.len() > len).collect();
        for from in long.iter().map(|frames| frames.end - len) {
            let costs: Vec<f64> = long.iter().map(|frames| cost(from, frames.start, len)).collect();
            all.extend(smallest(&costs, 3).into_iter().map(|i| Join {
                from,
                to: long[i].start,
                len,
                cost: costs[i],
            }));
        }
        all.sort_by_key(|join| (join.from, join.to));
        all.dedup_by_key(|join| (join.from, join.to));
        // A gap well under the motion's own calmer steps goes unseen.
        let good = quantile(all.iter().map(|join| join.cost), 0.05).max(0.1 * calm).max(1e-3 * step);
        all.iter_mut().for_each(|join| join.cost /= good);

        let mut joins = Self {
            timeline: timeline.clone(),
            all,
            outlook: vec![0.0; timeline.len()],
            visibility: good / step,
        };
        while joins.look_ahead() {}
        joins
    }

    /// Rounds of value iteration. Drops the joins that lead to dead ends, and says whether there were any.
    fn look_ahead(&mut self) -> bool {
        for _ in 0..12 {
            let mut outlook = vec![f64::INFINITY; self.outlook.len()];
            self.all.iter().for_each(|join| {
                outlook[join.from] =
                    outlook[join.from].min(join.cost + FORESIGHT * self.outlook[join.landing()])
            });
            for frames in self.timeline.sequences() {
                (frames.start..frames.end - 1)
                    .rev()
                    .for_each(|frame| outlook[frame] = outlook[frame].min(outlook[frame + 1]));
            }
            self.outlook = outlook;
        }
        let before = self.all.len();
        self.all.retain(|join| self.outlook[join.landing()].is_finite());
        self.all.len() < before
    }

    /// The indices of the joins that leave from these frames.
    pub(super) fn leaving(&self, frames: Range<usize>) -> Range<usize> {
        self.all.partition_point(|join| join.from < frames.start)
            ..self.all.partition_point(|join| join.from < frames.end)
    }

    /// The frames from which a path can go on for ever.
    pub fn live_frames(&self) -> impl Iterator<Item = usize> {
        (0..self.outlook.len()).filter(|&frame| self.outlook[frame].is_finite())
    }

    /// Whether there is no way to go on for ever, which only sequences of a frame or two can cause.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}
