//! The density of a path that follows one of a class's examples, at a tempo that wanders.
//!
//! At time t the path is Student's t about frame t + oₜ of the example, where the offset oₜ is a random
//! walk within a band. The forward recursion sums over the offsets, for an example in each lane.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::gaussian::log_student;
use crate::linalg::lanes::{LANES, Lanes, Row, Simd, with_simd};
use crate::linalg::{columns, evenly_spaced, log_sum_exp, quantile};

/// The chance that the offset grows at a step, and that it shrinks.
const WARP: f32 = 0.2;
/// The chance of a leap to each offset, by which a lost track is found again.
const LEAP: f32 = 1e-12;
/// The band reaches this share of the usual length to each side, and the spread of the lengths more.
const BAND: f64 = 0.06;
const WIDEST_REACH: usize = 16;
/// The most frames that are followed of one example, and of one class.
const LONGEST: usize = 2048;
const MOST_FRAMES: usize = 8192;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Aligned {
    dim: usize,
    /// For each [`LANES`] examples, each value of each frame. A shorter example rests on its last frame.
    blocks: Vec<Vec<f32>>,
    /// For each lane, which example it holds, and of which class.
    owners: Vec<(usize, usize)>,
    /// The largest offset.
    reach: usize,
    /// The squared scale of the errors.
    variance: f64,
}

/// Two rows for each offset, on cache lines.
#[repr(align(64))]
struct Scratch([[Row; 2 * WIDEST_REACH + 1]; 2]);

/// About eight degrees of freedom: so many that the power in the density is whole.
#[inline(always)]
fn freedom(dim: usize) -> usize {
    8 + dim % 2
}

impl Aligned {
    /// From `paths`, of which each class has the `members` listed.
    pub fn fit(paths: &[DMatrix<f32>], members: &[Vec<usize>]) -> Self {
        let length = |example: usize| paths[example].ncols().min(LONGEST);
        let mut owners = Vec::new();
        for (class, members) in members.iter().enumerate() {
            let frames: usize = members.iter().map(|&example| length(example)).sum();
            let kept = evenly_spaced(members.len(), members.len() * MOST_FRAMES / frames);
            owners.extend(kept.into_iter().map(|i| (members[i], class)));
        }
        let dim = paths[0].nrows();
        let block = |owners: &[(usize, usize)]| {
            let frames = owners.iter().map(|owner| length(owner.0)).max().unwrap_or(0);
            let mut values = vec![0.0; frames * dim * LANES];
            for (lane, &(example, _)) in owners.iter().enumerate() {
                for (t, frame) in values.chunks_exact_mut(dim * LANES).enumerate() {
                    let own = paths[example].column(t.min(length(example) - 1));
                    own.iter().enumerate().for_each(|(i, &value)| frame[i * LANES + lane] = value);
                }
            }
            values
        };
        let lengths = nalgebra::DVector::from_fn(owners.len(), |i, _| length(owners[i].0) as f64);
        let reach = ((BAND * lengths.mean() + lengths.variance().sqrt()).ceil() as usize).min(WIDEST_REACH);
        let mut aligned =
            Self { dim, blocks: owners.chunks(LANES).map(block).collect(), owners, reach, variance: 1.0 };
        let nearest = |example| aligned.nearest_distance(&paths[example], example);
        let distances: Vec<f64> = evenly_spaced(paths.len(), 64).into_par_iter().map(nearest).collect();
        let power = paths.iter().map(|path| f64::from(path.norm_squared()) / path.len() as f64).sum::<f64>();
        // Copies of one example would otherwise leave no room for error.
        aligned.variance = quantile(distances, 0.5).max(1e-4 * power / paths.len() as f64).max(1e-12);
        aligned
    }

    /// The least mean squared difference between `path` and an example other than `own`, with no warping.
    fn nearest_distance(&self, path: &DMatrix<f32>, own: usize) -> f64 {
        let mut least = f32::MAX;
        for (block, owners) in self.blocks.iter().zip(self.owners.chunks(LANES)) {
            let count = path.len().min(block.len() / LANES);
            let sums = with_simd!(simd => squared_distances(simd, &path.as_slice()[..count], block.as_chunks().0).row);
            let others = owners.iter().zip(sums).filter(|(owner, _)| owner.0 != own);
            least = others.fold(least, |least, (_, sum)| least.min(sum / count as f32));
        }
        least.into()
    }

    /// log p(path | class) for each of so many `classes`, without the example `left_out`.
    pub fn log_densities(&self, path: &DMatrix<f32>, classes: usize, left_out: Option<usize>) -> Vec<f64> {
        let mut terms = vec![Vec::new(); classes];
        let first = self.first_weights();
        let mut scratch = Scratch([[[0.0; LANES]; 2 * WIDEST_REACH + 1]; 2]);
        for (block, owners) in self.blocks.iter().zip(self.owners.chunks(LANES)) {
            let rows = block.as_chunks().0;
            let totals = with_simd!(simd => match self.dim {
                1 => self.forward::<1>(simd, path, rows, &first, &mut scratch),
                2 => self.forward::<2>(simd, path, rows, &first, &mut scratch),
                3 => self.forward::<3>(simd, path, rows, &first, &mut scratch),
                _ => self.forward::<0>(simd, path, rows, &first, &mut scratch),
            });
            let kept = owners.iter().zip(totals).filter(|(owner, _)| Some(owner.0) != left_out);
            kept.for_each(|(owner, total)| terms[owner.1].push(total));
        }
        let peak = log_student(self.dim as f64 * self.variance.ln(), self.dim, freedom(self.dim) as f64)(0.0);
        let mean = |terms: &Vec<f64>| log_sum_exp(terms) - (terms.len().max(1) as f64).ln();
        terms.iter().map(|terms| mean(terms) + peak * path.ncols() as f64).collect()
    }

    /// The probability of each offset at the start.
    fn first_weights(&self) -> Vec<f32> {
        let weight =
            |offset: usize| (-(offset.abs_diff(self.reach) as f32) / (1.0 + self.reach as f32 / 4.0)).exp();
        let total: f32 = (0..=2 * self.reach).map(weight).sum();
        (0..=2 * self.reach).map(|offset| weight(offset) / total).collect()
    }

    /// log p(path | example) for each lane of `block`, with each frame's density over that at its peak.
    /// A `DIM` other than zero is the number of latents, and unrolls the loops over them.
    #[inline(always)]
    fn forward<const DIM: usize>(
        &self,
        simd: impl Simd,
        path: &DMatrix<f32>,
        block: &[Row],
        first: &[f32],
        scratch: &mut Scratch,
    ) -> [f64; LANES] {
        let splat = |value: f32| Lanes::splat(simd, value);
        let [weights, bases] = scratch.0.each_mut().map(|rows| &mut rows[..first.len()]);
        for (slot, &weight) in weights.iter_mut().zip(first) {
            *slot = [weight; LANES];
        }
        let dim = if DIM > 0 { DIM } else { self.dim };
        let power = (freedom(dim) + dim) / 2;
        let precision = splat((freedom(self.dim) as f64 * self.variance).recip() as f32);
        // Below this ratio the likelihood is under 1e-20, and its powers would be slow subnormals.
        let least_ratio = splat(1e-20f32.powf(1.0 / power as f32));
        let last = block.len() / dim - 1;
        let mut totals = [0.0; LANES];
        let mut mass = splat(1.0);
        for (t, frame) in columns(path).enumerate() {
            // The likelihood of an offset is its base, 1 + ‖error‖²/νσ², to the power −(ν + d)/2.
            let mut least = splat(f32::MAX);
            for (offset, slot) in bases.iter_mut().enumerate() {
                let position = (t + offset).saturating_sub(self.reach).min(last);
                let distance = squared_distances(simd, &frame[..dim], &block[position * dim..][..dim]);
                let base = distance.mul_add(precision, splat(1.0)).min(splat(1e30));
                least = least.min(base);
                *slot = base.row;
            }
            let warp = splat(WARP) / mass;
            let stay = warp * (1.0 / WARP - 2.0);
            mass = splat(0.0);
            // What would leave the band stays at its edge.
            let mut here = Lanes::load(simd, &weights[0]);
            let mut before = here;
            for (offset, base) in bases.iter().enumerate() {
                let after = Lanes::load(simd, &weights[(offset + 1).min(weights.len() - 1)]);
                let prior = warp.mul_add(before + after, stay.mul_add(here, splat(LEAP)));
                let weight = prior * raised((least / Lanes::load(simd, base)).max(least_ratio), power);
                mass = mass + weight;
                weights[offset] = weight.row;
                before = here;
                here = after;
            }
            let step = mass.ln() - least.ln() * power as f32;
            for (total, step) in totals.iter_mut().zip(&step.row) {
                *total += f64::from(*step);
            }
        }
        totals
    }

    /// Whether all sizes agree.
    pub fn has_shape(&self, dim: usize, classes: usize) -> bool {
        self.dim == dim
            && self.reach <= WIDEST_REACH
            && self.variance >= 1e-12
            && self.blocks.len() == self.owners.len().div_ceil(LANES)
            && self.blocks.iter().all(|block| !block.is_empty() && block.len() % (dim * LANES) == 0)
            && self.owners.iter().all(|owner| owner.1 < classes)
    }
}

/// The squared distance from `values` to those of each lane.
#[inline(always)]
fn squared_distances<S: Simd>(simd: S, values: &[f32], rows: &[Row]) -> Lanes<S> {
    let mut sum = Lanes::splat(simd, 0.0);
    for (&value, row) in values.iter().zip(rows) {
        let error = Lanes::load(simd, row) - value;
        sum = error.mul_add(error, sum);
    }
    sum
}

/// By repeated squaring.
#[inline(always)]
fn raised<S: Simd>(base: Lanes<S>, power: usize) -> Lanes<S> {
    let mut product = base;
    for bit in (0..power.ilog2()).rev() {
        product = if power >> bit & 1 == 1 { product * product * base } else { product * product };
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn the_recursion_equals_a_sum_over_every_warp() {
        for dim in [1, 2, 7] {
            let paths: Vec<DMatrix<f32>> =
                (0..19).map(|i| random_matrix(dim, 3 + i % 2, i as u64).cast()).collect();
            let members = [(0..5).collect(), (5..19).collect::<Vec<_>>()];
            let aligned = Aligned::fit(&paths, &members);
            assert_eq!(aligned.reach, 1);
            let path: DMatrix<f32> = random_matrix(dim, 5, 99).cast();
            let density = log_student(dim as f64 * aligned.variance.ln(), dim, freedom(dim) as f64);
            let moves = [[0.8, 0.2, 0.0], [0.2, 0.6, 0.2], [0.0, 0.2, 0.8]];
            let warped = |example: &DMatrix<f32>, code: usize| {
                let offset = |t: usize| code / 3usize.pow(t as u32) % 3;
                let step = |t: usize| {
                    let position = (t + offset(t + 1)).saturating_sub(1).min(example.ncols() - 1);
                    let distance = f64::from((path.column(t) - example.column(position)).norm_squared());
                    moves[offset(t)][offset(t + 1)] * density(distance / aligned.variance).exp()
                };
                f64::from(aligned.first_weights()[offset(0)]) * (0..5).map(step).product::<f64>()
            };
            for (members, found) in members.iter().zip(aligned.log_densities(&path, 2, Some(6))) {
                let kept: Vec<_> = members.iter().filter(|&&example| example != 6).collect();
                let total: f64 =
                    kept.iter().map(|&&i| (0..729).map(|code| warped(&paths[i], code)).sum::<f64>()).sum();
                assert!((found - (total / kept.len() as f64).ln()).abs() < 1e-4, "{dim}: {found}");
            }
        }
    }
}
