//! The distance from the latest frames to the nearest stretch of training frames, at several lengths.
//!
//! On diagonal k, frame t is compared with training frame t + k, round in a circle. A window's squared
//! distance is the sum of four windows of a quarter of its length, so nothing is ever subtracted.

use rayon::prelude::*;

use crate::linalg::lanes::{LANES, Lanes, Row, Simd, with_simd};

/// The lengths of the windows, and the frames between two windows of each length.
pub(super) const LENGTHS: [usize; 5] = [1, 4, 16, 64, 256];
const HOPS: [usize; 5] = [1, 1, 1, 2, 4];
/// The length whose nearest window is located.
pub(super) const LOCATED: usize = 2;
/// Diagonals are taken in blocks of so many rows, whose recent sums then stay in the cache.
const ROWS: usize = 16;
const BLOCK: usize = ROWS * LANES;
const FAR: f32 = 1e30;

/// Each channel of the training frames, and then its start again for the length of a block.
#[derive(Debug)]
pub(super) struct Reference {
    channels: Vec<Vec<f32>>,
    len: usize,
}

impl Reference {
    /// From `len` frames, one after another.
    pub fn new(frames: &[f32], len: usize) -> Self {
        let width = frames.len() / len;
        let channel = |i: usize| (0..len + BLOCK).map(|t| frames[t % len * width + i]).collect();
        Self { channels: (0..width).map(channel).collect(), len }
    }

    pub fn value(&self, frame: usize, channel: usize) -> f32 {
        self.channels[channel][frame]
    }
}

/// The nearest windows that end at one frame.
#[derive(Clone, Copy)]
pub(super) struct Match {
    /// The squared distance at each length. Frames before the first count for nothing.
    pub squares: [f32; 5],
    /// The training frame at which the nearest window of middling length ends.
    pub frame: usize,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Sums([Row; ROWS]);

struct Block {
    first: usize,
    /// What is added to each distance, to leave a diagonal out.
    penalties: Sums,
    /// For each length but the last, the sums of its recent windows, in a ring.
    rings: [Vec<Sums>; 4],
    latest: [f32; 5],
}

/// A search that takes frames as they come.
pub(super) struct Search {
    blocks: Vec<Block>,
    time: usize,
}

impl Search {
    /// One that leaves out training frames less than `apart` from the frame's own place.
    pub fn new(reference: &Reference, apart: usize) -> Self {
        let block = |first: usize| {
            let mut penalties = Sums([[0.0; LANES]; ROWS]);
            for (diagonal, penalty) in (first..).zip(penalties.0.as_flattened_mut()) {
                let ahead = diagonal % reference.len;
                *penalty = if ahead.min(reference.len - ahead) < apart { FAR } else { 0.0 };
            }
            let ring = |level: usize| vec![Sums([[0.0; LANES]; ROWS]); LENGTHS[level + 1] / HOPS[level + 1]];
            Block { first, penalties, rings: std::array::from_fn(ring), latest: [0.0; 5] }
        };
        Self { blocks: (0..reference.len).step_by(BLOCK).map(block).collect(), time: 0 }
    }

    /// Takes `frames`, one after another, in which NaN is missing. Each has an `extra` squared distance from all.
    pub fn push(&mut self, reference: &Reference, frames: &[f32], extra: &[f32]) -> Vec<Match> {
        let width = reference.channels.len();
        let start = self.time;
        self.time += extra.len();
        let search = |mut best: Vec<Match>, block: &mut Block| {
            with_simd!(simd => for (t, best) in best.iter_mut().enumerate() {
                block.step(simd, reference, &frames[t * width..][..width], extra[t], start + t, best);
            });
            best
        };
        let merge = |mut best: Vec<Match>, others: Vec<Match>| {
            for (best, other) in best.iter_mut().zip(others) {
                if other.squares[LOCATED] < best.squares[LOCATED] {
                    best.frame = other.frame;
                }
                best.squares = std::array::from_fn(|level| best.squares[level].min(other.squares[level]));
            }
            best
        };
        let none = || vec![Match { squares: [f32::INFINITY; 5], frame: 0 }; extra.len()];
        let blocks = self.blocks.par_iter_mut().with_min_len(1 + 256 / extra.len().max(1));
        blocks.fold(none, search).reduce_with(merge).unwrap_or_default()
    }
}

impl Block {
    /// Takes the frame at `time`, and improves its `best` match.
    #[inline(always)]
    fn step(
        &mut self,
        simd: impl Simd,
        reference: &Reference,
        frame: &[f32],
        extra: f32,
        time: usize,
        best: &mut Match,
    ) {
        let start = (time + self.first) % reference.len;
        let mut sums = [Lanes::splat(simd, extra); ROWS];
        for (sum, penalty) in sums.iter_mut().zip(&self.penalties.0) {
            *sum = *sum + Lanes::load(simd, penalty);
        }
        for (channel, &value) in reference.channels.iter().zip(frame) {
            if !value.is_nan() {
                let rows: &[Row] = channel[start..][..BLOCK].as_chunks().0;
                for row in 0..ROWS {
                    let error = Lanes::load(simd, &rows[row]) - value;
                    sums[row] = error.mul_add(error, sums[row]);
                }
            }
        }
        for (level, hop) in HOPS.into_iter().enumerate() {
            if !(time + 1).is_multiple_of(hop) {
                break;
            }
            if level > 0 {
                let ring = &mut self.rings[level - 1];
                let mask = ring.len() - 1;
                let now = time / hop;
                let quarter = ring.len() / 4;
                for (row, sum) in sums.iter_mut().enumerate() {
                    ring[now & mask].0[row] = sum.row;
                    for earlier in 1..4 {
                        *sum = *sum + Lanes::load(simd, &ring[(now + earlier * quarter) & mask].0[row]);
                    }
                }
            }
            let mut least = sums[0];
            for &sum in &sums[1..] {
                least = least.min(sum);
            }
            self.latest[level] = least.least();
            if level == LOCATED && self.latest[level] < best.squares[level] {
                let rows = sums.map(|sum| sum.row);
                let diagonal = rows.as_flattened().iter().position(|&sum| sum == self.latest[level]);
                best.frame = (start + diagonal.unwrap_or(0)) % reference.len;
            }
        }
        for (best, latest) in best.squares.iter_mut().zip(self.latest) {
            *best = best.min(latest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn distances_equal_those_of_a_search_through_every_window() {
        let [len, count, apart] = [301, 280, 20];
        let known = random_matrix(2, len, 1).cast::<f32>();
        let mut frames = random_matrix(2, count, 2).cast::<f32>();
        frames[(1, 270)] = f32::NAN;
        let reference = Reference::new(known.as_slice(), len);
        let mut search = Search::new(&reference, apart);
        let push = |part: &[f32]| search.push(&reference, part, &vec![0.5; part.len() / 2]);
        let found: Vec<Match> = frames.as_slice().chunks(2 * 37).flat_map(push).collect();
        for end in [3, 99, 271, 279] {
            for (level, length) in LENGTHS.into_iter().enumerate() {
                let square = |diagonal: usize| -> f32 {
                    let errors = |t: usize| frames.column(t) - known.column((t + diagonal) % len);
                    let own = |t| errors(t).iter().filter(|e| !e.is_nan()).map(|e| e * e).sum::<f32>() + 0.5;
                    ((end + 1usize).saturating_sub(length)..=end).map(own).sum()
                };
                let nearest = (apart..=len - apart).min_by(|&a, &b| square(a).total_cmp(&square(b))).unwrap();
                assert!((found[end].squares[level] / square(nearest) - 1.0).abs() < 1e-4, "{end}, {length}");
                assert!(level != LOCATED || found[end].frame == (end + nearest) % len);
            }
        }
    }
}
