//! Finds the cuts between scenes, as lone leaps in a coarse copy of the picture.

use std::ops::Range;

use rayon::prelude::*;

use crate::sequence::{Scalar, Sequence, with_values};

/// The coarse copy has at most this many cells along each side.
const CELLS: usize = 12;
/// A leap is compared with this many steps on each side of it.
const NEIGHBOURS: usize = 6;
/// A cut's squared step is this many times the second largest near it, so that a flash is two cuts.
const LONE: f64 = 4.0;
/// It is also this share of the picture's variance, and this many times what noise would give.
const LARGE: [f64; 2] = [0.1, 16.0];

/// The scenes of a clip of this `shape` and standard deviation of `noise`. Each has a frame that is not
/// wholly missing, if the clip has.
pub(super) fn scenes(frames: &Sequence, shape: [usize; 3], noise: f64) -> Vec<Range<usize>> {
    let coarse: Vec<(usize, Vec<Cell>)> = with_values!(frames.values(), values => {
        let all = values.par_chunks(frames.width()).map(|frame| coarsen(frame, shape, noise)).enumerate();
        all.filter(|(_, cells)| cells.iter().any(|cell| cell.count > 0.0)).collect()
    });
    let steps: Vec<(f64, bool)> = coarse.windows(2).map(|pair| leap(&pair[0].1, &pair[1].1)).collect();
    let is_cut = |&at: &usize| {
        let near = (at.saturating_sub(NEIGHBOURS)..steps.len().min(at + NEIGHBOURS + 1))
            .filter(|&other| other != at);
        // Across lost frames, ordinary motion makes a leap too.
        let rate = |at: usize| steps[at].0 / ((coarse[at + 1].0 - coarse[at].0) as f64).powi(2);
        steps[at].1 && near.filter(|&other| LONE * rate(other) > rate(at)).count() < 2
    };
    let cuts = (0..steps.len()).filter(is_cut).map(|at| coarse[at + 1].0);
    let ends: Vec<usize> = [0].into_iter().chain(cuts).chain([frames.len()]).collect();
    ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// The values of one channel in one cell, in standard deviations of the noise.
#[derive(Clone, Copy, Default)]
struct Cell {
    sum: f64,
    count: f64,
}

fn coarsen<T: Scalar>(frame: &[T], [height, width, channels]: [usize; 3], noise: f64) -> Vec<Cell> {
    let rows = height.div_ceil(CELLS);
    let columns = width.div_ceil(CELLS);
    let mut cells = Vec::with_capacity(CELLS * CELLS * channels);
    for band in frame.chunks(rows * width * channels) {
        let mut sums = vec![0.0; width * channels];
        let mut counts = vec![0.0; width * channels];
        // A few lines stand for the band.
        for line in band.chunks_exact(width * channels).step_by(rows.div_ceil(4)) {
            for ((sum, count), &value) in sums.iter_mut().zip(&mut counts).zip(line) {
                let value: f64 = value.into();
                (*sum, *count) = if value.is_nan() { (*sum, *count) } else { (*sum + value, *count + 1.0) };
            }
        }
        for (sums, counts) in sums.chunks(columns * channels).zip(counts.chunks(columns * channels)) {
            let total =
                |values: &[f64], channel: usize| values[channel..].iter().step_by(channels).sum::<f64>();
            cells.extend(
                (0..channels)
                    .map(|channel| Cell { sum: total(sums, channel) / noise, count: total(counts, channel) }),
            );
        }
    }
    cells
}

/// The mean squared change between two coarse frames, and whether it is large enough for a cut.
fn leap(before: &[Cell], after: &[Cell]) -> (f64, bool) {
    let shared = || before.iter().zip(after).filter(|(a, b)| a.count > 0.0 && b.count > 0.0);
    let mean = |term: &dyn Fn(&Cell, &Cell) -> f64| {
        shared().map(|(a, b)| term(a, b)).sum::<f64>() / shared().count().max(1) as f64
    };
    let level = |cell: &Cell| cell.sum / cell.count;
    let step = mean(&|a, b| (level(a) - level(b)).powi(2));
    let centre = mean(&|a, _| level(a));
    let picture = mean(&|a, _| (level(a) - centre).powi(2));
    let noise = mean(&|a, b| 1.0 / a.count + 1.0 / b.count);
    (step, step > LARGE[0] * picture && step > LARGE[1] * noise)
}
