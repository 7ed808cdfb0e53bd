//! Dynamics that follow the training frames.
//!
//! A Markov chain over training frames j, the anchors, drives a linear state: z′ = Az + bⱼ + noise.
//! The anchor mostly steps to its successor. It may pause or skip, which varies the tempo, or jump
//! to a moment of like motion. A then fades the offset that the jump leaves.

mod graph;

use std::sync::OnceLock;

use nalgebra::DMatrix;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use graph::{Graph, lag};

use crate::error::Result;
use crate::linalg::{blend_columns, cholesky, mul, mul_tr, second_moment, side_by_side, solve_cholesky};

/// The constants of the dynamics.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transitions {
    /// The chance of a jump at each step.
    pub jump: f64,
    /// The chance of a pause, and that of a skip.
    pub tempo: f64,
    /// How sharply jumps prefer the nearest neighbour.
    pub focus: f64,
    /// The share of the way that each anchor is moved to the mean of its neighbours.
    pub averaging: f64,
    /// The white variance added to the offsets, as a share of their own.
    pub shrinkage: f64,
    /// The factor by which offsets fade faster than they were seen to.
    pub fade: f64,
    /// The chance that a sequence begins where a training sequence did, and not just anywhere.
    pub from_start: f64,
}

impl Transitions {
    /// For one model, which must forecast far ahead and so follows each training sequence closely.
    pub const FAITHFUL: Self = Self {
        jump: 0.015,
        tempo: 0.03,
        focus: 2.0,
        averaging: 0.5,
        shrinkage: 0.3,
        fade: 0.96,
        from_start: 0.0,
    };
    /// For a class, whose members differ in tempo and style but tend to begin alike.
    pub const LOOSE: Self = Self {
        jump: 0.1,
        tempo: 0.1,
        focus: 0.3,
        averaging: 0.8,
        shrinkage: 0.1,
        fade: 0.96,
        from_start: 0.5,
    };
}

/// The chance at each step of a leap to any anchor, by which a lost track is found again.
pub(crate) const LEAP: f64 = 1e-4;

/// How training frames differ from the mean of their neighbours, now and one step on.
pub(crate) struct Offsets {
    graph: Graph,
    latents: DMatrix<f64>,
    now: DMatrix<f64>,
    next: DMatrix<f64>,
}

impl Offsets {
    /// From `paths` with a frame to a column, of which at least one has two frames.
    pub fn new(paths: &[DMatrix<f64>], lag: usize, focus: f64) -> Self {
        let graph = Graph::new(paths, lag);
        let latents = side_by_side(paths);
        let mut now = latents.clone();
        let mut next = latents.clone();
        let dim = latents.nrows();
        for (i, (now, next)) in
            now.as_mut_slice().chunks_mut(dim).zip(next.as_mut_slice().chunks_mut(dim)).enumerate()
        {
            let mut blend = graph.weighted(i, focus);
            blend.iter_mut().for_each(|(_, weight)| *weight = -*weight);
            blend.push((i, 1.0));
            blend_columns(&latents, &blend, now);
            blend.iter_mut().for_each(|(frame, _)| *frame = graph.timeline.shift(*frame, 1));
            blend_columns(&latents, &blend, next);
        }
        Self { graph, latents, now, next }
    }

    /// The second moment of the offset now above the offset one step on. Models may pool it.
    pub fn moment(&self) -> DMatrix<f64> {
        let moving: Vec<usize> =
            (0..self.latents.ncols()).filter(|&i| !self.graph.timeline.is_last(i)).collect();
        let [now, next] = [&self.now, &self.next].map(|offsets| offsets.select_columns(&moving).transpose());
        second_moment(&side_by_side([&now, &next]).transpose())
    }
}

/// The moves from one anchor, once a path has come to it.
type Moves = OnceLock<Vec<(u32, f32)>>;

/// The fitted dynamics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Successors {
    pub graph: Graph,
    #[serde(alias = "manner")]
    pub transitions: Transitions,
    /// A.
    pub matrix: DMatrix<f64>,
    /// The covariance of a step's noise.
    pub noise: DMatrix<f64>,
    /// The covariance of the state about its anchor.
    #[serde(alias = "spread")]
    pub scatter: DMatrix<f64>,
    /// The mean state at each anchor.
    pub anchors: DMatrix<f64>,
    /// bⱼ, which is added on arriving at anchor j.
    #[serde(alias = "inputs")]
    pub offsets: DMatrix<f64>,
    #[serde(skip)]
    moves: OnceLock<Vec<Moves>>,
}

impl Successors {
    /// A comes from the `shared` moment of offsets, and the covariances from this model's `own`.
    pub fn fit(
        offsets: &Offsets,
        shared: &DMatrix<f64>,
        own: &DMatrix<f64>,
        transitions: Transitions,
    ) -> Result<Self> {
        let Offsets { graph, latents, now, next } = offsets;
        let dim = latents.nrows();
        let identity = DMatrix::<f64>::identity(latents.nrows(), latents.nrows());
        // The white part is taken to persist, so it joins all four blocks.
        let white = DMatrix::repeat(2, 2, transitions.shrinkage * shared.diagonal().mean() + 1e-8)
            .kronecker(&identity);
        let shared = shared + &white;
        let own = own + &white;
        let block = |moment: &DMatrix<f64>, row: usize, column: usize| {
            moment.view((row * dim, column * dim), (dim, dim)).into_owned()
        };
        // Dividing by the mean of both variances keeps every eigenvalue inside the unit circle.
        let seen = solve_cholesky(
            &cholesky(&((block(&shared, 0, 0) + block(&shared, 1, 1)) / 2.0))?,
            block(&shared, 0, 1),
        )
        .transpose();
        let matrix = &seen * transitions.fade;
        let scatter = block(&own, 0, 0);
        let change = side_by_side([&-&seen, &identity]);
        let noise = mul_tr(&mul(&change, &own), &change)
            + mul_tr(&mul(&seen, &scatter), &seen) * (1.0 - transitions.fade.powi(2));

        let anchors = latents - now * transitions.averaging;
        let ahead: Vec<usize> = (0..latents.ncols()).map(|i| graph.timeline.shift(i, 1)).collect();
        let targets = latents.select_columns(&ahead) - next * transitions.averaging;
        let leaving = &targets - mul(&matrix, &anchors);
        let behind: Vec<usize> = (0..latents.ncols()).map(|i| graph.timeline.shift(i, -1)).collect();
        let mut arriving = leaving.select_columns(&behind);
        for first in graph.timeline.sequences().map(|frames| frames.start) {
            arriving.set_column(first, &(anchors.column(first) - &matrix * anchors.column(first)));
        }
        Ok(Self {
            graph: graph.clone(),
            transitions,
            matrix,
            noise,
            scatter,
            anchors,
            offsets: arriving,
            moves: OnceLock::new(),
        })
    }

    pub fn dim(&self) -> usize {
        self.anchors.nrows()
    }

    /// The probability of each anchor at the first step.
    pub fn first_weights(&self) -> Vec<f64> {
        let timeline = &self.graph.timeline;
        let early = self.transitions.from_start;
        let mut weights = vec![(1.0 - early) / timeline.len() as f64; timeline.len()];
        let each = early / timeline.sequences().count() as f64;
        timeline.sequences().for_each(|frames| weights[frames.start] += each);
        weights
    }

    /// The chance of staying with `anchor`, and each jump from it with its chance.
    fn jumps(&self, anchor: usize) -> (f64, Vec<(usize, f64)>) {
        let jump = if self.graph.timeline.is_last(anchor) { 1.0 } else { self.transitions.jump };
        (
            1.0 - jump,
            self.graph
                .weighted(anchor, self.transitions.focus)
                .into_iter()
                .map(|(other, weight)| (other, weight * jump))
                .collect(),
        )
    }

    /// The anchors that may follow `anchor`, leaps aside, each with its probability.
    pub fn moves(&self, anchor: usize) -> &[(u32, f32)] {
        let tempo = self.transitions.tempo;
        let advance = |(at, chance): (usize, f64)| {
            [(0, tempo), (1, 1.0 - 2.0 * tempo), (2, tempo)]
                .map(|(steps, share)| (self.graph.timeline.shift(at, steps) as u32, (chance * share) as f32))
        };
        let find = || {
            let (stay, jumps) = self.jumps(anchor);
            jumps
                .into_iter()
                .chain([(anchor, stay)])
                .flat_map(advance)
                .filter(|&(_, chance)| chance > 0.0)
                .collect()
        };
        self.moves.get_or_init(|| vec![Moves::new(); self.anchors.ncols()])[anchor].get_or_init(find)
    }

    /// Draws the anchor that follows `anchor`.
    pub fn next_anchor(&self, anchor: usize, rng: &mut dyn RngCore) -> usize {
        if rng.random_bool(LEAP) {
            return rng.random_range(0..self.anchors.ncols());
        }
        let moves = self.moves(anchor);
        moves[pick(moves.iter().map(|&(_, chance)| chance.into()), rng)].0 as usize
    }

    pub fn has_dim(&self, dim: usize) -> bool {
        let Transitions { jump, tempo, focus, from_start, .. } = self.transitions;
        let shape = (dim, self.graph.timeline.len());
        self.graph.is_sound()
            && [&self.matrix, &self.noise, &self.scatter].iter().all(|matrix| matrix.shape() == (dim, dim))
            && (self.anchors.shape(), self.offsets.shape()) == (shape, shape)
            && [jump, from_start].iter().all(|chance| (0.0..=1.0).contains(chance))
            && (0.0..=0.5).contains(&tempo)
            && (0.0..=1e3).contains(&focus)
    }
}

/// An index drawn in proportion to `weights`, or the first if they are all zero.
pub(crate) fn pick(weights: impl Iterator<Item = f64> + Clone, rng: &mut dyn RngCore) -> usize {
    let mut left = rng.random::<f64>() * weights.clone().sum::<f64>();
    let reached = |weight: f64| {
        left -= weight;
        left < 0.0
    };
    weights.into_iter().position(reached).unwrap_or(0)
}
