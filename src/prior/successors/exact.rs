//! The evidence of paths that are seen without noise.
//!
//! Every anchor's mean is then the path itself, so the filter is a hidden Markov model on
//! zₜ − Azₜ₋₁, and one matrix product compares every step with every anchor. Several paths go
//! through it together, one in each lane of a vector.

use std::array::from_fn;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{LEAP, Successors};
use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{cholesky, log_determinant, mul, solve_lower, vectorised};

/// An anchor with less weight than this makes no jumps.
const NEGLIGIBLE: f32 = 1e-6;
/// The paths that are scored together.
const LANES: usize = 8;
/// Steps that are compared with the anchors at one time.
const BATCH: usize = 3;

/// A number for each path.
type Lanes = [f32; LANES];

/// y += ax.
#[inline(always)]
fn add_scaled(y: &mut Lanes, a: f32, x: &Lanes) {
    *y = from_fn(|i| y[i] + a * x[i]);
}

/// Points in the coordinates in which a Gaussian about each is standard.
struct Centres {
    factor: DMatrix<f64>,
    /// Each point p as (−2p, ‖p‖², 1), whose product with (q, 1, ‖q‖²) is ‖p − q‖².
    points: DMatrix<f32>,
}

impl Centres {
    fn new(points: &DMatrix<f64>, covariance: &DMatrix<f64>) -> Result<Self> {
        let (dim, factor) = (points.nrows(), cholesky(covariance)?);
        let mut points = Self::extended(&factor, points.clone());
        points.rows_mut(0, dim).scale_mut(-2.0);
        points.swap_rows(dim, dim + 1);
        Ok(Self { points, factor })
    }

    /// Each column, once it is whitened to q, as (q, 1, ‖q‖²).
    fn extended(factor: &DMatrix<f64>, points: DMatrix<f64>) -> DMatrix<f32> {
        let ((dim, count), mut values) = (points.shape(), Vec::new());
        for point in solve_lower(factor, points).as_slice().chunks_exact(dim) {
            let bounded = point.iter().map(|value| value.clamp(-1e12, 1e12) as f32);
            values.extend(bounded.clone().chain([1.0, bounded.map(|value| value * value).sum()]));
        }
        DMatrix::from_vec(dim + 2, count, values)
    }
}

/// Scores paths under one set of dynamics, with Student's t errors.
pub(crate) struct PathScorer<'a> {
    dynamics: &'a Successors,
    freedom: u32,
    first: Centres,
    later: Centres,
    /// For each anchor, the chance of staying with it, and its jumps with their chances.
    jumps: Vec<(f32, Vec<(u32, f32)>)>,
}

impl<'a> PathScorer<'a> {
    pub fn new(dynamics: &'a Successors, freedom: u32) -> Result<Self> {
        let jumps = |anchor: usize| {
            let (stay, jumps) = dynamics.jumps(anchor);
            (stay as f32, jumps.into_iter().map(|(to, chance)| (to as u32, chance as f32)).collect())
        };
        Ok(Self {
            first: Centres::new(&dynamics.anchors, &dynamics.scatter)?,
            later: Centres::new(&dynamics.offsets, &dynamics.noise)?,
            jumps: (0..dynamics.anchors.ncols()).map(jumps).collect(),
            dynamics,
            freedom,
        })
    }

    /// log p(path) of each path, which has a step to a column. None depends on the others.
    pub fn log_densities(&self, paths: &[&DMatrix<f64>]) -> Vec<f64> {
        // Paths of like length go together, so that few lanes idle.
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|&index| paths[index].ncols());
        let group =
            |indices: &[usize]| self.together(&indices.iter().map(|&index| paths[index]).collect::<Vec<_>>());
        let (found, mut densities) =
            (order.par_chunks(LANES).flat_map_iter(group).collect::<Vec<f64>>(), vec![0.0; paths.len()]);
        order.into_iter().zip(found).for_each(|(index, density)| densities[index] = density);
        densities
    }

    /// The same, for at most [`LANES`] paths.
    fn together(&self, paths: &[&DMatrix<f64>]) -> Vec<f64> {
        let mut weights: Vec<Lanes> =
            self.dynamics.first_weights().into_iter().map(|weight| [weight as f32; LANES]).collect();
        let (mut scratch, mut totals) = (weights.clone(), vec![0.0; paths.len()]);
        let first = |path: &&DMatrix<f64>| path.columns(0, 1).into_owned();
        let later = |path: &&DMatrix<f64>| {
            path.columns_range(1..) - mul(&self.dynamics.matrix, &path.columns(0, path.ncols() - 1).into())
        };
        let stages: [(_, bool, Vec<_>); 2] = [
            (&self.first, false, paths.iter().map(first).collect()),
            (&self.later, true, paths.iter().map(later).collect()),
        ];
        for (centres, moves, steps) in stages {
            let steps: Vec<_> =
                steps.into_iter().map(|steps| Centres::extended(&centres.factor, steps)).collect();
            let longest = steps.iter().map(DMatrix::ncols).max().unwrap_or(0);
            let density =
                log_student(log_determinant(&centres.factor), self.dynamics.dim(), self.freedom.into());
            for start in (0..longest).step_by(BATCH) {
                let entry =
                    |row: usize, i: usize| steps.get(row % LANES)?.get((i, start + row / LANES)).copied();
                let batch = DMatrix::from_fn(BATCH * LANES, centres.points.nrows(), |row, i| {
                    entry(row, i).unwrap_or(0.0)
                });
                let distances = mul(&batch, &centres.points);
                for t in start..longest.min(start + BATCH) {
                    let distances = distances.as_slice().as_chunks::<LANES>().0.as_chunks::<BATCH>().0;
                    let (best, mass) = vectorised!({
                        if moves {
                            self.advance(&mut weights, &mut scratch);
                        }
                        self.weigh(&mut weights, distances, t - start)
                    });
                    for (lane, total) in
                        totals.iter_mut().enumerate().filter(|(lane, _)| t < steps[*lane].ncols())
                    {
                        *total += f64::from(mass[lane]).ln() + density(best[lane].into());
                    }
                }
            }
        }
        totals
    }

    /// One step of the chain over anchors: the jumps, then the advance by 0, 1 or 2 frames.
    #[inline(always)]
    fn advance(&self, weights: &mut [Lanes], jumped: &mut [Lanes]) {
        jumped.fill([0.0; LANES]);
        for (anchor, (weight, (stay, jumps))) in weights.iter().zip(&self.jumps).enumerate() {
            add_scaled(&mut jumped[anchor], *stay, weight);
            if weight.iter().fold(false, |any, &weight| any | (weight > NEGLIGIBLE)) {
                let weight = from_fn(|i| if weight[i] > NEGLIGIBLE { weight[i] } else { 0.0 });
                for &(to, chance) in jumps {
                    add_scaled(&mut jumped[to as usize], chance, &weight);
                }
            }
        }
        let (kept, tempo, leap) = (
            (1.0 - LEAP) as f32,
            self.dynamics.transitions.tempo as f32,
            (LEAP / weights.len() as f64) as f32,
        );
        let (odd, even) = (kept * tempo, kept * (1.0 - 2.0 * tempo));
        for frames in self.dynamics.graph.timeline.sequences() {
            let (mut one_back, mut two_back) = ([0.0; LANES], [0.0; LANES]);
            for (slot, here) in weights[frames.clone()].iter_mut().zip(&jumped[frames.clone()]) {
                *slot = from_fn(|i| leap + odd * (here[i] + two_back[i]) + even * one_back[i]);
                (one_back, two_back) = (*here, one_back);
            }
            // What would pass the end of a sequence stays on its last frame.
            add_scaled(&mut weights[frames.end - 1], even + odd, &one_back);
            add_scaled(&mut weights[frames.end - 1], odd, &two_back);
        }
    }

    /// Multiplies the weights by the likelihoods at one `step` of a batch, each over that of the least
    /// distance, and then makes them sum to one. Returns that distance, and the sum that they had.
    #[inline(always)]
    fn weigh(&self, weights: &mut [Lanes], distances: &[[Lanes; BATCH]], step: usize) -> (Lanes, Lanes) {
        let (freedom, power) = (self.freedom as f32, self.freedom + self.dynamics.dim() as u32);
        // Below this ratio the likelihood is under 1e-20, and its powers would be slow subnormals.
        let least_ratio = 1e-20f32.powf(2.0 / power as f32);
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let mut best = [f32::INFINITY; LANES];
        for distance in distances {
            best = from_fn(|i| if distance[step][i] < best[i] { distance[step][i] } else { best[i] });
        }
        let (best, mut mass) = (best.map(|best| larger(best, 0.0)), [0.0; LANES]);
        for (weight, distance) in weights.iter_mut().zip(distances) {
            let ratio: Lanes = from_fn(|i| {
                larger((freedom + best[i]) / (freedom + larger(distance[step][i], 0.0)), least_ratio)
            });
            // The likelihood is the ratio to the power (ν + d)/2, by repeated squaring.
            let (mut square, mut product) = (ratio, *weight);
            if power & 1 == 1 {
                product = from_fn(|i| product[i] * ratio[i].sqrt());
            }
            for bit in 1..power.ilog2() {
                if power >> bit & 1 == 1 {
                    product = from_fn(|i| product[i] * square[i]);
                }
                square = from_fn(|i| square[i] * square[i]);
            }
            *weight = from_fn(|i| product[i] * square[i]);
            add_scaled(&mut mass, 1.0, weight);
        }
        let inverse = mass.map(f32::recip);
        weights.iter_mut().for_each(|weight| *weight = from_fn(|i| weight[i] * inverse[i]));
        (best, mass)
    }
}
