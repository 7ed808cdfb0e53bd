//! One tile's 64 pixels or latents as a fixed array, which the compiler keeps in vector registers.

use std::ops::{Deref, DerefMut};

use faer::{Accum, MatMut, MatRef, Par};

use super::grid::Grid;
// A tile smaller than a patch uses the first lanes, and leaves the rest zero.
pub(super) use crate::flow::{AREA as LANES, Patch as Lanes, SIDE, dot, total};
use crate::linalg::vectorised;

pub(super) const ZERO: Lanes = [0.0; LANES];

/// Reusable memory for lanes that starts on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(super) struct Series {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Series {
    /// Sets the length. The contents are then arbitrary.
    pub fn resize(&mut self, len: usize) {
        if self.values.len() < (len + 1) * LANES {
            self.values = vec![0.0; (len + 1) * LANES];
            self.start = self.values.as_ptr().addr().wrapping_neg() % 64 / size_of::<f32>();
        }
        self.len = len;
    }
}

impl Deref for Series {
    type Target = [Lanes];

    #[inline(always)]
    fn deref(&self) -> &[Lanes] {
        &self.values[self.start..].as_chunks().0[..self.len]
    }
}

impl DerefMut for Series {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lanes] {
        &mut self.values[self.start..].as_chunks_mut().0[..self.len]
    }
}

/// Tiles that overlap by half.
pub(super) fn grid(height: usize, width: usize) -> Grid {
    Grid::new(height, width, SIDE, SIDE / 2)
}

/// The matrix with these columns.
pub(super) fn matrix(columns: &[Lanes]) -> MatRef<'_, f32> {
    MatRef::from_column_major_slice(columns.as_flattened(), LANES, columns.len())
}

/// The same, for writing.
pub(super) fn matrix_mut(columns: &mut [Lanes]) -> MatMut<'_, f32> {
    let count = columns.len();
    MatMut::from_column_major_slice_mut(columns.as_flattened_mut(), LANES, count)
}

/// Sets `out` to AB, on this thread: the threads are spent on tiles.
pub(super) fn multiply(out: MatMut<f32>, a: MatRef<f32>, b: MatRef<f32>) {
    faer::linalg::matmul::matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
}

/// Sets each of `out` to `map` times the same one of `columns`, in as many lanes as `map` has rows and columns.
pub(super) fn transform(out: &mut Series, map: MatRef<f32>, columns: &[Lanes]) {
    out.resize(columns.len());
    multiply(matrix_mut(out).subrows_mut(0, map.nrows()), map, matrix(columns).subrows(0, map.ncols()));
}

/// Σ weightⱼ columnⱼ.
#[inline(always)]
pub(super) fn combine(columns: &[Lanes], weights: &[f32]) -> Lanes {
    let mut sum = ZERO;
    for (column, weight) in columns.iter().zip(weights) {
        for k in 0..LANES {
            sum[k] += weight * column[k];
        }
    }
    sum
}

/// Σ x_t x_{t−lag} in each lane.
pub(super) fn lagged_products(series: &[Lanes], lag: usize) -> Lanes {
    vectorised!({
        let mut sums = ZERO;
        for (now, before) in series.iter().skip(lag).zip(series) {
            for k in 0..LANES {
                sums[k] += now[k] * before[k];
            }
        }
        sums
    })
}

/// The mean of a series in each lane.
pub(super) fn average(series: &[Lanes]) -> Lanes {
    let sums = vectorised!({
        let mut sums = ZERO;
        for values in series {
            for k in 0..LANES {
                sums[k] += values[k];
            }
        }
        sums
    });
    sums.map(|sum| sum / series.len() as f32)
}

/// Takes `centre` from each of `series`.
pub(super) fn subtract(series: &mut [Lanes], centre: &Lanes) {
    vectorised!(for values in series.iter_mut() {
        for k in 0..LANES {
            values[k] -= centre[k];
        }
    })
}

/// The lanes whose bits are set.
pub(super) fn set_lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// A bit for each lane that holds NaN.
pub(super) fn missing_lanes(values: &Lanes) -> u64 {
    values.iter().enumerate().fold(0, |mask, (k, value)| mask | u64::from(value.is_nan()) << k)
}
