//! What shapes a path holds, at every time scale and wherever they occur.
//!
//! Windows of nine frames, at strides from one frame to an eighth of an example, are compared with
//! landmarks that are cut from the examples. A landmark gives two features: the share of windows for
//! which it is the nearest of its group, and its least distance to any window.

use std::array::from_fn;

use nalgebra::DMatrix;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linalg::lanes::{LANES, Lanes, Simd, with_simd};
use crate::linalg::{columns, smallest};

const TAPS: usize = 9;
const GROUPS: usize = 96;
/// The landmarks of a group, and the most latents that it reads.
const LANDMARKS: usize = 8;
const MOST_LATENTS: usize = 3;
const LONGEST_STRIDE: usize = 1024;
/// A window with less energy than this is flat, and is not magnified into a shape.
const FLAT: f32 = 1e-4;
/// Masks that keep the first lanes.
const INSIDE: &[f32] = [[1.0; LANES], [0.0; LANES]].as_flattened();
pub(super) const FEATURES: usize = 2 * LANDMARKS * GROUPS;

/// What a comparison ignores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Invariance {
    None,
    Level,
    /// The level and the size.
    Scale,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Group {
    stride: usize,
    invariance: Invariance,
    latents: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Windows {
    groups: Vec<Group>,
    /// For each group, latent and tap, the value of each landmark.
    landmarks: Vec<f32>,
}

impl Windows {
    /// From `paths` of this usual `length`, of which each class has the `members` listed.
    pub fn fit(paths: &[DMatrix<f32>], members: &[Vec<usize>], length: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(0);
        let dim = paths[0].nrows();
        let mut energies = vec![1e-12; dim];
        for frame in paths.iter().flat_map(columns) {
            energies.iter_mut().zip(frame).for_each(|(sum, &value)| *sum += f64::from(value).powi(2));
        }
        let longest = ((length - 1) / (TAPS - 1)).clamp(1, LONGEST_STRIDE);
        let mut windows = Self { groups: Vec::new(), landmarks: Vec::new() };
        for index in 0..GROUPS {
            let stride = ((longest + 1) as f64).powf((index as f64 + 0.5) / GROUPS as f64) as usize;
            let invariance = [Invariance::None, Invariance::Level, Invariance::Scale][index % 3];
            // A race of exponential clocks draws latents in proportion to their spread.
            let clocks: Vec<f64> =
                energies.iter().map(|energy| -rng.random::<f64>().ln() / energy.sqrt()).collect();
            let group = Group { stride, invariance, latents: smallest(&clocks, MOST_LATENTS) };
            let cut: [_; LANDMARKS] = from_fn(|_| {
                let members = &members[rng.random_range(0..members.len())];
                let path = &paths[members[rng.random_range(0..members.len())]];
                group.window(path, rng.random_range(0..path.ncols()))
            });
            windows.landmarks.extend((0..cut[0].len()).flat_map(|i| cut.iter().map(move |window| window[i])));
            windows.groups.push(group);
        }
        windows
    }

    /// Writes the [`FEATURES`] of `path`: for each group, the root of each share, then each least distance.
    pub fn features(&self, path: &DMatrix<f32>, out: &mut [f32]) {
        let margin = TAPS / 2 * self.groups.iter().map(|group| group.stride).max().unwrap_or(0);
        let mut rows = vec![vec![0.0; path.ncols() + 2 * margin + LANES]; path.nrows()];
        for (row, values) in rows.iter_mut().zip(path.row_iter()) {
            row[margin..].iter_mut().zip(values).for_each(|(slot, &value)| *slot = value);
        }
        let times = margin..margin + path.ncols();
        let landmarks = self.landmarks.chunks_exact(self.landmarks.len() / GROUPS);
        for ((group, landmarks), out) in self.groups.iter().zip(landmarks).zip(out.chunks_mut(2 * LANDMARKS))
        {
            with_simd!(simd => group.compare(simd, &rows, times.clone(), landmarks.as_chunks().0, out));
        }
    }

    /// How far each feature of a path of `length` frames means what it does at `usual` frames, from 0 to 1.
    /// A least distance falls with the length, and a share changes with the windows that pass the ends.
    pub fn reliability(&self, length: usize, usual: usize) -> impl Iterator<Item = f32> {
        let [short, long] = [length.min(usual) as f32, length.max(usual) as f32];
        self.groups.iter().flat_map(move |group| {
            let share = (1.0 - ((TAPS - 1) * group.stride) as f32 * (1.0 / short - 1.0 / long)).max(0.0);
            [[share; LANDMARKS], [share * short / long; LANDMARKS]].into_iter().flatten()
        })
    }

    /// Whether all sizes agree.
    pub fn has_dim(&self, dim: usize) -> bool {
        let count = dim.min(MOST_LATENTS);
        let sound = |group: &Group| {
            group.stride <= LONGEST_STRIDE
                && group.latents.len() == count
                && group.latents.iter().all(|&i| i < dim)
        };
        self.groups.len() == GROUPS
            && self.groups.iter().all(sound)
            && self.landmarks.len() == GROUPS * count * TAPS * LANDMARKS
    }
}

impl Group {
    /// The window about frame `centre`, as it is compared. Past its ends a path is at the mean, which is zero.
    fn window(&self, path: &DMatrix<f32>, centre: usize) -> Vec<f32> {
        let mut values = Vec::new();
        for &latent in &self.latents {
            let time = |tap: usize| (centre + tap * self.stride).wrapping_sub(TAPS / 2 * self.stride);
            let taps: [f32; TAPS] = from_fn(|tap| path.get((latent, time(tap))).copied().unwrap_or(0.0));
            let level = if self.invariance == Invariance::None {
                0.0
            } else {
                taps.iter().sum::<f32>() / TAPS as f32
            };
            values.extend(taps.map(|value| value - level));
        }
        if self.invariance == Invariance::Scale {
            let size = (values.iter().map(|value| value * value).sum::<f32>() + FLAT).sqrt();
            values.iter_mut().for_each(|value| *value /= size);
        }
        values
    }

    /// Compares the windows about `times` of `rows` with the landmarks, a window in each lane.
    #[inline(always)]
    fn compare(
        &self,
        simd: impl Simd,
        rows: &[Vec<f32>],
        times: std::ops::Range<usize>,
        landmarks: &[[f32; LANDMARKS]],
        out: &mut [f32],
    ) {
        let splat = |value: f32| Lanes::splat(simd, value);
        let mut norms = [0.0; LANDMARKS];
        for tap in landmarks {
            for k in 0..LANDMARKS {
                norms[k] += tap[k] * tap[k];
            }
        }
        let levelled = f32::from(self.invariance != Invariance::None);
        let mut counts = [splat(0.0); LANDMARKS];
        let mut least = [splat(f32::MAX); LANDMARKS];
        for start in times.clone().step_by(LANES) {
            let mut products = [splat(0.0); LANDMARKS];
            let mut energy = splat(0.0);
            for (&latent, landmarks) in self.latents.iter().zip(landmarks.as_chunks::<TAPS>().0) {
                let row = &rows[latent][start - TAPS / 2 * self.stride..];
                // Where the level is ignored, taking the middle value off first keeps small shapes exact.
                let origin = Lanes::load(simd, &row[TAPS / 2 * self.stride..]) * levelled;
                let mut sum = splat(0.0);
                for (tap, landmarks) in landmarks.iter().enumerate() {
                    let values = Lanes::load(simd, &row[tap * self.stride..]) - origin;
                    sum = sum + values;
                    energy = values.mul_add(values, energy);
                    for k in 0..LANDMARKS {
                        products[k] = values.mul_add(splat(landmarks[k]), products[k]);
                    }
                }
                energy = energy - sum * sum * (levelled / TAPS as f32);
            }
            let mut gain = splat(-2.0);
            if self.invariance == Invariance::Scale {
                let inverse = splat(1.0) / (energy.max(splat(0.0)) + FLAT);
                gain = gain * inverse.sqrt();
                energy = energy * inverse;
            }
            // Lanes past the last frame are far from every landmark, and count for none.
            let inside = Lanes::load(simd, &INSIDE[LANES.saturating_sub(times.end - start)..]);
            energy = energy + (splat(1.0) - inside) * 1e30;
            let mut nearest = splat(f32::MAX);
            for k in 0..LANDMARKS {
                products[k] = gain.mul_add(products[k], energy + norms[k]);
                nearest = nearest.min(products[k]);
            }
            for k in 0..LANDMARKS {
                counts[k] = counts[k] + inside.where_equal(products[k], nearest);
                least[k] = least[k].min(products[k]);
            }
        }
        let mut squares = splat(0.0);
        for k in 0..LANDMARKS {
            squares.row[k] = counts[k].sum() * (times.len() as f32).recip();
            squares.row[LANDMARKS + k] = least[k].least();
        }
        out.copy_from_slice(&squares.max(splat(0.0)).sqrt().row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn features_equal_those_of_one_window_at_a_time() {
        for (dim, length) in [(1, 37), (5, 16), (2, 3)] {
            let paths: Vec<DMatrix<f32>> = (0..30).map(|seed| random_matrix(dim, 60, seed).cast()).collect();
            let windows = Windows::fit(&paths, &[(0..30).collect()], 60);
            let path: DMatrix<f32> = random_matrix(dim, length, 99).cast();
            let mut found = vec![0.0; FEATURES];
            windows.features(&path, &mut found);
            let landmarks = windows.landmarks.chunks(windows.landmarks.len() / GROUPS);
            for ((group, landmarks), found) in
                windows.groups.iter().zip(landmarks).zip(found.chunks(2 * LANDMARKS))
            {
                let distances = DMatrix::from_fn(LANDMARKS, length, |k, t| {
                    let pairs =
                        group.window(&path, t).into_iter().zip(landmarks[k..].iter().step_by(LANDMARKS));
                    pairs.map(|(a, b)| (a - b).powi(2)).sum::<f32>()
                });
                for k in 0..LANDMARKS {
                    let wins = distances.column_iter().filter(|column| column[k] == column.min()).count();
                    assert!((found[k].powi(2) - wins as f32 / length as f32).abs() < 1e-5);
                    assert!((found[LANDMARKS + k].powi(2) - distances.row(k).min()).abs() < 1e-4);
                }
            }
        }
    }
}
