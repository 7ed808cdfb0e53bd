//! The evidence of a path that is seen without noise.
//!
//! Every anchor's mean is then the path itself, so the filter is a hidden Markov model on
//! zₜ − Azₜ₋₁, and one matrix product compares every step with every anchor.

use nalgebra::DMatrix;

use super::{LEAP, Successors};
use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{cholesky, log_determinant, mul, solve_lower, tr_mul};

/// An anchor with less weight than this makes no jumps.
const NEGLIGIBLE: f32 = 1e-6;
/// Steps that are compared with the anchors at one time.
const BATCH: usize = 128;

/// Points in the coordinates in which a Gaussian about each is standard.
struct Centres {
    factor: DMatrix<f64>,
    points: DMatrix<f32>,
    norms: Vec<f32>,
}

impl Centres {
    fn new(points: &DMatrix<f64>, covariance: &DMatrix<f64>) -> Result<Self> {
        let factor = cholesky(covariance)?;
        let points = solve_lower(&factor, points.clone()).cast::<f32>();
        Ok(Self { norms: points.column_iter().map(|point| point.norm_squared()).collect(), points, factor })
    }

    /// The squared Mahalanobis distance from every point to each column of `others`.
    fn distances(&self, others: DMatrix<f64>) -> DMatrix<f32> {
        let others = solve_lower(&self.factor, others).map(|value| value.clamp(-1e12, 1e12) as f32);
        let mut distances = tr_mul(&self.points, &others);
        for (column, other) in distances.as_mut_slice().chunks_mut(self.norms.len()).zip(others.column_iter())
        {
            let own = other.norm_squared();
            column
                .iter_mut()
                .zip(&self.norms)
                .for_each(|(slot, norm)| *slot = (own + norm - 2.0 * *slot).max(0.0));
        }
        distances
    }
}

/// Scores paths under one set of dynamics, with Student's t errors.
pub(crate) struct PathScorer<'a> {
    dynamics: &'a Successors,
    tail: u32,
    first: Centres,
    later: Centres,
    /// For each anchor, the chance of staying with it, and its jumps with their chances.
    jumps: Vec<(f32, Vec<(u32, f32)>)>,
}

impl<'a> PathScorer<'a> {
    pub fn new(dynamics: &'a Successors, tail: u32) -> Result<Self> {
        let jumps = |anchor: usize| {
            let (stay, jumps) = dynamics.jumps(anchor);
            (stay as f32, jumps.into_iter().map(|(to, chance)| (to as u32, chance as f32)).collect())
        };
        Ok(Self {
            first: Centres::new(&dynamics.anchors, &dynamics.spread)?,
            later: Centres::new(&dynamics.inputs, &dynamics.noise)?,
            jumps: (0..dynamics.anchors.ncols()).map(jumps).collect(),
            dynamics,
            tail,
        })
    }

    /// log p(path), for a path with a step to a column.
    pub fn log_density(&self, path: &DMatrix<f64>) -> f64 {
        let mut weights: Vec<f32> =
            self.dynamics.first_weights().into_iter().map(|weight| weight as f32).collect();
        let mut scratch = weights.clone();
        let mut total = self.weigh(
            &mut weights,
            self.first.distances(path.columns(0, 1).into()).as_mut_slice(),
            &self.first,
        );
        for start in (1..path.ncols()).step_by(BATCH) {
            let count = BATCH.min(path.ncols() - start);
            let mut distances = self.later.distances(
                path.columns(start, count)
                    - mul(&self.dynamics.matrix, &path.columns(start - 1, count).into()),
            );
            for distances in distances.as_mut_slice().chunks_mut(weights.len()) {
                self.advance(&mut weights, &mut scratch);
                total += self.weigh(&mut weights, distances, &self.later);
            }
        }
        total
    }

    /// One step of the chain over anchors: the jumps, then the advance by 0, 1 or 2 frames.
    fn advance(&self, weights: &mut [f32], jumped: &mut [f32]) {
        jumped
            .iter_mut()
            .zip(&*weights)
            .zip(&self.jumps)
            .for_each(|((slot, weight), (stay, _))| *slot = weight * stay);
        for (weight, (_, jumps)) in
            weights.iter().zip(&self.jumps).filter(|(weight, _)| **weight > NEGLIGIBLE)
        {
            jumps.iter().for_each(|&(to, chance)| jumped[to as usize] += weight * chance);
        }
        let (kept, leap) = ((1.0 - LEAP) as f32, (LEAP / weights.len() as f64) as f32);
        let (odd, even) = (
            kept * self.dynamics.manner.tempo as f32,
            kept * (1.0 - 2.0 * self.dynamics.manner.tempo as f32),
        );
        for frames in self.dynamics.graph.timeline.sequences() {
            let (from, to, last) = (&jumped[frames.clone()], &mut weights[frames.clone()], frames.len() - 1);
            to.iter_mut().zip(from).for_each(|(slot, weight)| *slot = leap + odd * weight);
            for (steps, chance) in [(1, even), (2, odd)] {
                to.iter_mut().skip(steps).zip(from).for_each(|(slot, weight)| *slot += chance * weight);
                to[last] += chance * from.iter().rev().take(steps).sum::<f32>();
            }
        }
    }

    /// Multiplies the weights by the likelihoods, and returns the log of their sum, by which it then divides.
    fn weigh(&self, weights: &mut [f32], distances: &mut [f32], centres: &Centres) -> f64 {
        const LANES: usize = 16;
        let (dim, tail) = (self.dynamics.dim(), self.tail as f32);
        let power = self.tail + dim as u32;
        // Below this ratio the likelihood is under 1e-20, and its powers would be slow subnormals.
        let least_ratio = 1e-20f32.powf(2.0 / power as f32);
        let (best, mass) = crate::linalg::dispatch(
            #[inline(always)]
            || {
                // Floats that are not negative order as their bits do, and integer minima vectorise.
                let best =
                    f32::from_bits(distances.iter().map(|distance| distance.to_bits()).min().unwrap_or(0));
                let roots = distances;
                roots
                    .iter_mut()
                    .for_each(|slot| *slot = ((tail + best) / (tail + *slot)).max(least_ratio).sqrt());
                // The likelihood is the root to the power ν + d, by repeated squaring.
                for bit in 0..=power.ilog2() {
                    if bit > 0 {
                        roots.iter_mut().for_each(|root| *root *= *root);
                    }
                    if power >> bit & 1 == 1 {
                        weights.iter_mut().zip(&*roots).for_each(|(weight, root)| *weight *= root);
                    }
                }
                let (lanes, rest) = weights.as_chunks::<LANES>();
                let sums =
                    lanes.iter().fold([0.0; LANES], |sums, lane| std::array::from_fn(|i| sums[i] + lane[i]));
                let mass: f32 = sums.iter().chain(rest).sum();
                weights.iter_mut().for_each(|weight| *weight *= mass.recip());
                (best, mass)
            },
        );
        f64::from(mass).ln()
            + log_student(log_determinant(&centres.factor), dim, self.tail.into())(best.into())
    }
}
