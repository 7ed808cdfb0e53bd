//! For each training frame, the frames from other moments at which the motion is most alike.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linalg::{product, side_by_side, vectorised, view};
use crate::sequence::Timeline;

const NEIGHBOURS: usize = 16;
const LONGEST_LAG: usize = 32;
/// Frames whose distances to all others are held at one time.
const BLOCK: usize = 128;

/// The number of steps in which paths move, on average, by the root of half their variance.
pub(crate) fn lag(paths: &[DMatrix<f64>]) -> usize {
    let variance = side_by_side(paths).column_variance().sum();
    let longest = crate::linalg::quantile(paths.iter().map(|path| path.ncols() as f64), 0.5) as usize / 4;
    let moved = |lag: &usize| {
        let long = || paths.iter().filter(|path| path.ncols() > *lag);
        let ends = |path: &DMatrix<f64>| {
            crate::linalg::squared_distance(
                &path.as_slice()[lag * path.nrows()..],
                &path.as_slice()[..path.len() - lag * path.nrows()],
            )
        };
        long().map(ends).sum::<f64>()
            >= 0.5 * variance * long().map(|path| path.ncols() - lag).sum::<usize>() as f64
    };
    let longest = longest.clamp(1, LONGEST_LAG);
    (1..longest).find(moved).unwrap_or(longest)
}

/// Each frame's neighbours, nearest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Graph {
    pub timeline: Timeline,
    /// Frames are compared together with those this many steps before and after.
    pub lag: usize,
    /// A column for each frame.
    pub neighbours: DMatrix<u32>,
    /// The mean squared distance to each neighbour.
    pub distances: DMatrix<f32>,
}

impl Graph {
    /// The graph of `paths`, of which at least one has two frames. A neighbour always has a successor.
    pub fn new(paths: &[DMatrix<f64>], lag: usize) -> Self {
        let timeline = Timeline::new(paths.iter().map(DMatrix::ncols));
        let points = side_by_side(paths).cast::<f32>();
        let total = points.ncols();
        let count = NEIGHBOURS.min(points.ncols() - paths.len());
        let norms: Vec<f32> = points.column_iter().map(|point| point.norm_squared()).collect();
        let reaches = |steps: isize| -> Vec<f32> {
            (0..total).map(|i| f32::from(timeline.shift(i, steps).abs_diff(i) == lag)).collect()
        };
        let has_before = reaches(-(lag as isize));
        let has_after = reaches(lag as isize);

        let block = |first: usize| -> Vec<(u32, f32)> {
            let span = first.saturating_sub(lag)..total.min(first + BLOCK + lag);
            let mut apart = product(view(&points).transpose(), view(&points).subcols(span.start, span.len()));
            vectorised!({
                for (column, own) in apart.as_mut_slice().chunks_mut(total).zip(&norms[span.clone()]) {
                    column
                        .iter_mut()
                        .zip(&norms)
                        .for_each(|(slot, norm)| *slot = (own + norm - 2.0 * *slot).max(0.0));
                }
            });
            let from = |i: usize| &apart.as_slice()[(i - span.start) * total..][..total];
            let mut sums = vec![0.0; total];
            let mut counts = vec![0.0; total];
            let mut keys = vec![0; total];
            let nearest = |i: usize| {
                let before = (has_before[i] > 0.0).then(|| (lag, from(i - lag), &has_before));
                let after = (has_after[i] > 0.0).then(|| (0, &from(i + lag)[lag..], &has_after));
                sums.copy_from_slice(from(i));
                counts.fill(1.0);
                vectorised!({
                    for (at, others, present) in [before, after].into_iter().flatten() {
                        for ((sum, count), (other, present)) in sums[at..]
                            .iter_mut()
                            .zip(&mut counts[at..])
                            .zip(others.iter().zip(&present[at..]))
                        {
                            (*sum, *count) = (*sum + present * other, *count + present);
                        }
                    }
                    sums.iter_mut().zip(&counts).for_each(|(sum, count)| *sum /= count);
                });
                choose(&timeline, i, lag, &sums, count, &mut keys)
            };
            (first..total.min(first + BLOCK)).flat_map(nearest).collect()
        };
        let blocks: Vec<usize> = (0..total).step_by(BLOCK).collect();
        let (neighbours, distances): (Vec<u32>, Vec<f32>) =
            blocks.into_par_iter().flat_map_iter(block).unzip();
        Self {
            timeline,
            lag,
            neighbours: DMatrix::from_vec(count, total, neighbours),
            distances: DMatrix::from_vec(count, total, distances),
        }
    }

    /// The neighbours of `frame`, with weights that sum to one and fall by `focus` for each multiple
    /// of the nearest one's distance.
    pub fn weighted(&self, frame: usize, focus: f64) -> Vec<(usize, f64)> {
        let least = f64::from(self.distances.column(frame).min()).max(1e-12);
        let weight = |&distance: &f32| (-focus * (f64::from(distance).max(least) / least - 1.0)).exp();
        let others = self.neighbours.column(frame);
        let mut found: Vec<(usize, f64)> = others
            .iter()
            .map(|&other| other as usize)
            .zip(self.distances.column(frame).iter().map(weight))
            .collect();
        found.retain(|&(_, weight)| weight > 1e-3);
        let total: f64 = found.iter().map(|(_, weight)| weight).sum();
        found.into_iter().map(|(other, weight)| (other, weight / total)).collect()
    }

    pub fn is_sound(&self) -> bool {
        let total = self.timeline.len();
        let shaped = self.neighbours.nrows() > 0
            && self.neighbours.ncols() == total
            && self.distances.shape() == self.neighbours.shape();
        self.timeline.is_sound()
            && shaped
            && self.distances.iter().all(|distance| distance.is_finite())
            && self.neighbours.iter().all(|&other| (other as usize) < total)
    }
}

/// The `count` nearest frames to `frame`. Each pass of the motion offers only its closest approach,
/// and the frame's own pass offers none; the others make up the number, marked as very far.
fn choose(
    timeline: &Timeline,
    frame: usize,
    lag: usize,
    distances: &[f32],
    count: usize,
    keys: &mut [u64],
) -> Vec<(u32, f32)> {
    let own = timeline.shift(frame, -2 * lag as isize)..timeline.shift(frame, 2 * lag as isize) + 1;
    // Floats that are not negative order as their bits do, so these keys order by distance and then by frame.
    let key = |k: usize, distance: f32| u64::from(distance.to_bits()) << 32 | k as u64;
    let mut found = 0;
    for others in [false, true] {
        for frames in timeline.sequences() {
            let mut before = f32::INFINITY;
            for (pair, k) in distances[frames.clone()].windows(2).zip(frames) {
                let distance = pair[0];
                let is_own = k.wrapping_sub(own.start) < own.len();
                let closest = (distance <= pair[1]) & (distance <= before) & !is_own;
                let penalty = if is_own { 1e6 } else { 1e3 };
                // Writing every key and keeping some avoids a branch that cannot be predicted.
                keys[found] = key(k, if others { penalty * (distance + 1e-3) } else { distance });
                (found, before) = (found + usize::from(closest != others), distance);
            }
        }
        if found >= count {
            break;
        }
    }
    keys[..found].select_nth_unstable(count - 1);
    keys[..count].sort_unstable();
    keys[..count].iter().map(|&key| (key as u32, f32::from_bits((key >> 32) as u32))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_the_closest_approach_of_each_other_turn() {
        let turn = |i: usize, t: usize| {
            (1.0 + 0.001 * t as f64) * (std::f64::consts::TAU * (t as f64 / 20.0 + 0.25 * i as f64)).sin()
        };
        let graph = Graph::new(&[DMatrix::from_fn(2, 400, turn)], 2);
        for frame in [5, 130, 257, 390] {
            let neighbours = graph.neighbours.column(frame);
            assert!(
                neighbours.iter().all(|&other| other as usize != frame && other as usize % 20 == frame % 20),
                "{neighbours}"
            );
            assert_eq!((neighbours[0] as usize).abs_diff(frame), 20);
            assert!(graph.distances.column(frame).as_slice().is_sorted());
        }
    }
}
