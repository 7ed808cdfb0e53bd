//! A picture measured against the training frames, cell by cell, so that each place has its own threshold.
//!
//! A cell is odd if no training frame looked like it there, if it has less detail than it ever had,
//! or if it has changed less than it ever did.

use std::collections::VecDeque;

use rayon::prelude::*;

use super::level::Level;
use super::{Cause, Novelty, SCENE_CHANGE, STEADIEST};
use crate::basis::Reduced;
use crate::linalg::lanes::{LANES, Lanes, Row, with_simd};
use crate::linalg::{evenly_spaced, quantile, vectorised};

/// The cells along the side of a square picture.
const CELLS: f64 = 28.0;
/// The training frames that each cell is compared with, in rows of lanes.
const ROWS: usize = 4;
/// The frames over which change is summed, since footage often repeats a frame.
const CHANGES: usize = 4;
/// The training frames are judged in so many runs, each against the limits of the others.
const FOLDS: usize = 5;
pub(super) const CAUSES: [Cause; 3] = [Cause::Appearance, Cause::Appearance, Cause::Calm];

/// For each cell: the squared distance to the nearest training frame, the detail, and the change. NaN is unknown.
type Maps = [Vec<f32>; 3];

#[derive(Clone, Copy, Debug)]
struct Grid {
    /// The height, width and channels of a reduced picture.
    layout: [usize; 3],
    side: usize,
}

/// What normal pictures are like.
#[derive(Debug)]
pub(crate) struct Scene {
    grid: Grid,
    /// A black picture, reduced.
    black: Vec<f32>,
    /// Each value, in some training frames.
    reference: Vec<[Row; ROWS]>,
    limits: Limits,
    levels: [Level; 3],
}

#[derive(Debug, Default)]
struct Limits {
    /// The most distance that is usual in each cell, and the least detail and change.
    maps: Maps,
    /// Detail and change below these are as good as none.
    floors: [f32; 3],
}

/// The last picture, and the last few maps of change.
#[derive(Default)]
pub(crate) struct History {
    last: Option<Vec<f32>>,
    changes: VecDeque<Vec<f32>>,
}

impl Grid {
    fn size(self) -> [usize; 2] {
        [self.layout[0].div_ceil(self.side), self.layout[1].div_ceil(self.side)]
    }

    /// The ranges of the values in a cell, one for each of its lines.
    fn lines(self, cell: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let [height, width, channels] = self.layout;
        let top = cell / self.size()[1] * self.side;
        let left = cell % self.size()[1] * self.side;
        let right = width.min(left + self.side);
        (top..height.min(top + self.side))
            .map(move |y| (y * width + left) * channels..(y * width + right) * channels)
    }

    /// The sum of `values` in each cell.
    fn sums(self, values: &[f32]) -> Vec<f32> {
        let [_, width, channels] = self.layout;
        let mut sums = Vec::new();
        for band in values.chunks(self.side * width * channels) {
            let mut down = vec![0.0; width * channels];
            for line in band.chunks(down.len()) {
                vectorised!(down.iter_mut().zip(line).for_each(|(sum, value)| *sum += value));
            }
            sums.extend(down.chunks(self.side * channels).map(|cell| cell.iter().sum::<f32>()));
        }
        sums
    }

    /// Combines each cell with the one after it and so many `before` it, down and then across.
    fn pooled(self, map: &[f32], before: usize, combine: impl Fn(f32, f32) -> f32) -> Vec<f32> {
        let [rows, columns] = self.size();
        let pass = |map: &[f32], neighbour: &dyn Fn(usize, usize, bool) -> usize| {
            let mut out = Vec::with_capacity(map.len());
            for y in 0..rows {
                for x in 0..columns {
                    let pair = combine(map[y * columns + x], map[neighbour(y, x, true)]);
                    out.push(if before > 0 { combine(pair, map[neighbour(y, x, false)]) } else { pair });
                }
            }
            out
        };
        let next = |at: usize, len: usize, after: bool| {
            if after { (at + 1).min(len - 1) } else { at.saturating_sub(1) }
        };
        let down = pass(map, &|y, x, after| next(y, rows, after) * columns + x);
        pass(&down, &|y, x, after| y * columns + next(x, columns, after))
    }
}

/// Each frame as a picture, in which NaN is missing.
fn pictures(reduced: &Reduced, black: &[f32]) -> Vec<Vec<f32>> {
    let picture = |(frame, summary): (&[f32], &crate::basis::Summary)| {
        let mut values: Vec<f32> = frame.iter().zip(black).map(|(value, black)| value - black).collect();
        let shares = values.iter_mut().zip(summary.shares.iter().flatten());
        shares.filter(|(_, share)| **share <= 0.999).for_each(|(value, _)| *value = f32::NAN);
        values
    };
    reduced.frames().zip(&reduced.summaries).map(picture).collect()
}

impl Limits {
    fn fit<'a>(grid: Grid, maps: impl Iterator<Item = &'a Maps> + Clone) -> Self {
        let mut limits = Self::default();
        for kind in 0..3 {
            let cell = |cell: usize| maps.clone().map(move |maps| maps[kind][cell]);
            let cells = 0..grid.size().iter().product();
            let levels: Vec<Level> = cells.clone().map(|i| Level::of(cell(i), 0.0)).collect();
            let mean = Level::of(levels.iter().map(|level| level.mean), 0.0).mean;
            limits.floors[kind] = 0.02 * mean + 1e-9;
            limits.maps[kind] = if kind == 0 {
                // A place that was still in these frames may yet stir as the typical one does.
                let floor =
                    0.01 * mean + quantile(levels.iter().map(|level| level.mean.into()), 0.5) as f32 + 1e-3;
                let most: Vec<f32> =
                    levels.iter().map(|level| level.mean + 2.0 * level.deviation + floor).collect();
                grid.pooled(&most, 1, f32::max)
            } else {
                grid.pooled(&cells.map(|i| cell(i).fold(f32::NAN, f32::min)).collect::<Vec<_>>(), 1, f32::min)
            };
        }
        limits
    }

    /// How many times each cell is past each limit.
    fn ratios(&self, maps: &Maps) -> Maps {
        // A change of light, or a shake, raises the distance everywhere.
        let unrest =
            quantile(maps[0].iter().filter(|value| !value.is_nan()).map(|&value| value.into()), 0.5) as f32;
        std::array::from_fn(|kind| {
            let floor = self.floors[kind];
            let ratio = |(value, limit): (&f32, &f32)| match kind {
                0 => value / (limit + unrest),
                _ => (limit + floor) / (value + floor),
            };
            maps[kind].iter().zip(&self.maps[kind]).map(ratio).collect()
        })
    }
}

/// The logarithm of the worst ratio.
fn worst(ratios: &[f32]) -> f32 {
    (ratios.iter().copied().fold(f32::NAN, f32::max) + 0.1).ln()
}

impl Scene {
    /// From training `stretches` with this `layout`, and a `black` picture.
    pub fn fit(stretches: &[Reduced], layout: [usize; 3], black: &Reduced) -> Self {
        let side = (((layout[0] * layout[1]) as f64).sqrt() / CELLS).round().max(1.0) as usize;
        let grid = Grid { layout, side };
        let black = black.frames().flatten().copied().collect::<Vec<_>>();
        let stretches: Vec<_> = stretches.iter().map(|stretch| pictures(stretch, &black)).collect();
        let all: Vec<&Vec<f32>> = stretches.iter().flatten().collect();
        let chosen: Vec<usize> =
            evenly_spaced(all.len(), ROWS * LANES).into_iter().cycle().take(ROWS * LANES).collect();
        let mut reference = vec![[[0.0; LANES]; ROWS]; black.len()];
        for (i, rows) in reference.iter_mut().enumerate() {
            rows.as_flattened_mut().iter_mut().zip(&chosen).for_each(|(slot, &t)| *slot = all[t][i]);
        }
        let unit = Level { mean: 0.0, deviation: 1.0 };
        let mut scene = Self { grid, black, reference, limits: Limits::default(), levels: [unit; 3] };
        let mut maps: Vec<Maps> = Vec::new();
        for stretch in &stretches {
            // A training frame is judged only against those that are a tenth of all away from it.
            let is_near = |t: usize, lane: usize| chosen[lane].abs_diff(maps.len() + t) <= all.len() / 10;
            maps.extend(scene.maps(&mut History::default(), stretch, is_near));
        }
        let count = all.len();
        let held_out = |fold: usize| -> Vec<[f32; 3]> {
            let part = |held: bool| {
                let own = move |(t, _): &(usize, &Maps)| (t * FOLDS / count == fold) == held;
                maps.iter().enumerate().filter(own).map(|(_, maps)| maps)
            };
            let limits = Limits::fit(grid, part(false));
            part(true).map(|maps| limits.ratios(maps).map(|ratios| worst(&ratios))).collect()
        };
        let signs: Vec<[f32; 3]> = (0..FOLDS).into_par_iter().flat_map_iter(held_out).collect();
        scene.levels = std::array::from_fn(|kind| {
            let Level { mean, deviation } =
                Level::of(signs.iter().map(|signs| signs[kind]), STEADIEST as f32);
            Level { mean, deviation: deviation * SCENE_CHANGE as f32 }
        });
        scene.limits = Limits::fit(grid, maps.iter());
        scene
    }

    /// The maps of the next `pictures`. One is not compared with the lanes of the reference that it `is_near`.
    fn maps(
        &self,
        history: &mut History,
        pictures: &[Vec<f32>],
        is_near: impl Fn(usize, usize) -> bool + Sync,
    ) -> Vec<Maps> {
        let grid = self.grid;
        let [_, width, channels] = grid.layout;
        let sum = |a: f32, b: f32| a + b;
        let one = |(t, picture): (usize, &Vec<f32>)| {
            let mut detail = vec![0.0; picture.len()];
            for back in [channels, width * channels] {
                let steps = detail.iter_mut().skip(back).zip(picture.iter().skip(back).zip(picture));
                steps.for_each(|(sum, (a, b))| *sum += (a - b).abs());
            }
            let change: Vec<f32> = match t.checked_sub(1).map(|t| &pictures[t]).or(history.last.as_ref()) {
                Some(last) => picture.iter().zip(last).map(|(a, b)| (a - b).abs()).collect(),
                None => vec![f32::NAN; picture.len()],
            };
            let penalties: [Row; ROWS] = std::array::from_fn(|row| {
                std::array::from_fn(|lane| if is_near(t, row * LANES + lane) { 1e30 } else { 0.0 })
            });
            let [detail, change] = [detail, change].map(|values| grid.sums(&values));
            // A cell with a missing value has no detail, and no distance either.
            let distances = self.distances(picture, &penalties).into_iter().zip(&detail);
            let distances: Vec<f32> =
                distances.map(|(own, &detail)| if detail.is_nan() { detail } else { own }).collect();
            let [detail, change] = [detail, change].map(|map| grid.pooled(&map, 1, sum));
            // A codec holds small patches still, so change is pooled more widely.
            [grid.pooled(&distances, 0, sum), detail, grid.pooled(&change, 1, sum)]
        };
        let mut maps: Vec<Maps> = pictures.par_iter().enumerate().map(one).collect();
        for [_, _, change] in &mut maps {
            history.changes.truncate(CHANGES - 1);
            history.changes.push_front(change.clone());
            for earlier in history.changes.iter().skip(1) {
                change.iter_mut().zip(earlier).for_each(|(sum, value)| *sum += value);
            }
        }
        history.last = pictures.last().cloned().or(history.last.take());
        maps
    }

    /// The squared distance from each cell to the nearest of the reference's.
    fn distances(&self, picture: &[f32], penalties: &[Row; ROWS]) -> Vec<f32> {
        let mut distances = vec![0.0; self.grid.size().iter().product()];
        with_simd!(simd => for (cell, distance) in distances.iter_mut().enumerate() {
            let mut sums = penalties.map(|row| Lanes::load(simd, &row));
            for line in self.grid.lines(cell) {
                for (&value, rows) in picture[line.clone()].iter().zip(&self.reference[line]) {
                    for row in 0..ROWS {
                        let error = Lanes::load(simd, &rows[row]) - value;
                        sums[row] = error.mul_add(error, sums[row]);
                    }
                }
            }
            *distance = sums[0].min(sums[1]).min(sums[2].min(sums[3])).least();
        });
        distances
    }

    /// Adds its excesses to the next frames' `novelties`, and to their maps the cells that are past a limit.
    pub fn compare(&self, history: &mut History, reduced: &Reduced, novelties: &mut [Novelty]) {
        let maps = self.maps(history, &pictures(reduced, &self.black), |_, _| false);
        let channels = self.grid.layout[2];
        novelties.par_iter_mut().zip(maps).for_each(|(novelty, maps)| {
            for (ratios, level) in self.limits.ratios(&maps).iter().zip(self.levels) {
                let excess = level.excess(worst(ratios));
                novelty.excesses.push(excess);
                // The worst cell is as hot as an error of so many deviations, and the others are in proportion.
                let top = ratios.iter().copied().fold(0.0, f32::max);
                for (cell, ratio) in
                    ratios.iter().enumerate().filter(|(_, ratio)| excess > 0.0 && **ratio > 1.0)
                {
                    let heat = excess * excess * ratio / top;
                    for line in self.grid.lines(cell) {
                        let pixels = &mut novelty.map[line.start / channels..line.end / channels];
                        pixels.iter_mut().for_each(|slot| *slot = slot.max(heat));
                    }
                }
            }
        });
    }
}
