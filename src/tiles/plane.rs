//! One colour plane of a clip, laid out so that rows of tiles can be read and blended in parallel.

use rayon::prelude::*;

use super::grid::Grid;
use super::lanes::{Lanes, SIDE, Series, ZERO};
use crate::error::Result;
use crate::linalg::vectorised;
use crate::progress::Progress;

/// Values by row, then frame, then column. NaN is a missing pixel.
#[derive(Clone)]
pub(super) struct Plane {
    pub frames: usize,
    pub width: usize,
    /// The values from one line to the next. An odd number of cache lines spreads a tile over the cache.
    pub pitch: usize,
    pub values: Vec<f32>,
}

impl Plane {
    pub fn zeros(grid: &Grid, frames: usize) -> Self {
        Self::of_size(grid.rows.length, grid.columns.length, frames)
    }

    pub fn of_size(height: usize, width: usize, frames: usize) -> Self {
        let pitch = if width < 64 { width } else { (width.div_ceil(16) | 1) * 16 };
        Self { frames, width, pitch, values: vec![0.0; height * frames * pitch] }
    }

    /// One row of one frame.
    pub fn line(&self, row: usize, frame: usize) -> &[f32] {
        &self.values[(row * self.frames + frame) * self.pitch..][..self.width]
    }

    /// Copies out one tile of every frame.
    pub fn gather(&self, grid: &Grid, tile: usize, out: &mut Series) {
        let ((row, column), side) = (grid.place(tile), grid.columns.side);
        out.resize(self.frames);
        if grid.area() < ZERO.len() {
            out.fill(ZERO);
        }
        let rows = self
            .values
            .chunks_exact(self.frames * self.pitch)
            .skip(grid.rows.starts[row])
            .take(grid.rows.side);
        let left = grid.columns.starts[column];
        vectorised!(for (y, row) in rows.enumerate() {
            for (lanes, line) in out.iter_mut().zip(row.chunks_exact(self.pitch)) {
                // A length that is known when compiling makes the copy one instruction.
                if side == SIDE {
                    lanes[y * SIDE..][..SIDE].copy_from_slice(&line[left..][..SIDE]);
                } else {
                    lanes[y * side..][..side].copy_from_slice(&line[left..][..side]);
                }
            }
        })
    }

    /// If pixels are missing, a first guess at them: a straight line in time, and for a pixel that is
    /// never seen, the mean of such lines across and down the frame.
    pub fn interpolated(&self) -> Option<Self> {
        let holed = |values: &[f32]| {
            values.par_chunks(1 << 16).any(|part| part.iter().fold(false, |any, value| any | value.is_nan()))
        };
        if !holed(&self.values) {
            return None;
        }
        let (mut plane, stride) = (self.clone(), self.frames * self.pitch);
        plane
            .values
            .par_chunks_mut(stride)
            .for_each(|row| (0..self.width).for_each(|x| bridge(&mut row[x..], self.pitch)));
        // The second round reaches pixels whose row and column were both empty.
        for _ in 0..2 {
            if holed(&plane.values) {
                let mut down = plane.values.clone();
                (0..stride).for_each(|first| bridge(&mut down[first..], stride));
                plane.values.chunks_mut(self.pitch).for_each(|line| bridge(&mut line[..self.width], 1));
                for (across, down) in plane.values.iter_mut().zip(down) {
                    // Each of `min` and `max` passes over a NaN.
                    *across = 0.5 * (across.min(down) + across.max(down));
                }
            }
        }
        plane.values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        Some(plane)
    }
}

/// Fills the NaNs among every `stride`th value with straight lines, level at the ends.
fn bridge(values: &mut [f32], stride: usize) {
    let count = values.len().div_ceil(stride);
    let mut known: Option<usize> = None;
    for end in 0..=count {
        let next = values.get(end * stride).copied();
        if next.is_some_and(f32::is_nan) {
            continue;
        }
        let (first, last) = (known.map_or(0, |known| known + 1), known.map(|known| values[known * stride]));
        if let (Some(from), Some(to)) = (last.or(next), next.or(last)) {
            (first..end).for_each(|i| {
                values[i * stride] = from + (to - from) * (i + 1 - first) as f32 / (end + 1 - first) as f32
            });
        }
        known = Some(end);
    }
}

/// The rows of a plane under one row of tiles, into which a tile is blended.
pub(super) struct Canvas<'a> {
    band: &'a mut [f32],
    frames: usize,
    pitch: usize,
    side: usize,
    left: usize,
    window: Lanes,
}

impl Canvas<'_> {
    /// Adds the windowed sum of `level` and each of `series` to the frames from `first` on.
    pub fn add(&mut self, first: usize, series: &[Lanes], level: &Lanes) {
        let (pitch, side) = (self.pitch, self.side);
        vectorised!(for (y, row) in self.band.chunks_exact_mut(self.frames * pitch).enumerate() {
            let (window, level) = (&self.window[y * side..][..side], &level[y * side..][..side]);
            for (lanes, line) in series.iter().zip(row[first * pitch..].chunks_exact_mut(pitch)) {
                let (target, source) = (&mut line[self.left..][..side], &lanes[y * side..][..side]);
                if let Some(target) = target.first_chunk_mut::<SIDE>() {
                    *target = std::array::from_fn(|x| target[x] + window[x] * (source[x] + level[x]));
                } else {
                    (0..side).for_each(|x| target[x] += window[x] * (source[x] + level[x]));
                }
            }
        })
    }
}

/// Blends what `paint` makes of the `chosen` tiles into a new plane, which is zero where there are none.
/// Rows of tiles that do not touch run together, so each pixel's sum has one order on any threads.
pub(super) fn sweep<Scratch: Default>(
    grid: &Grid,
    frames: usize,
    chosen: impl Fn(usize) -> bool + Sync,
    progress: &Progress,
    paint: impl Fn(&mut Scratch, usize, &mut Canvas) + Sync,
) -> Result<Plane> {
    let mut coverage = vec![0.0; grid.rows.length * grid.columns.length];
    (0..grid.count())
        .filter(|&tile| chosen(tile))
        .flat_map(|tile| grid.pixels(tile))
        .for_each(|(pixel, weight)| coverage[pixel] += weight);
    let mut plane = Plane::zeros(grid, frames);
    let (pitch, side, across) = (plane.pitch, grid.columns.side, grid.columns.starts.len());
    let stride = frames * pitch;
    let mut waiting: Vec<usize> = (0..grid.rows.starts.len()).collect();
    while !waiting.is_empty() {
        let (mut rest, mut free_from, mut bands) = (&mut plane.values[..], 0, Vec::new());
        waiting.retain(|&row| {
            let Some(gap) = grid.rows.starts[row].checked_sub(free_from) else { return true };
            let (band, below) =
                std::mem::take(&mut rest)[gap * stride..].split_at_mut(grid.rows.side * stride);
            (rest, free_from) = (below, grid.rows.starts[row] + grid.rows.side);
            bands.push((row, band));
            false
        });
        bands.into_par_iter().try_for_each_init(Scratch::default, |scratch, (row, band)| {
            for tile in (row * across..(row + 1) * across).filter(|&tile| chosen(tile)) {
                let mut window = ZERO;
                window
                    .iter_mut()
                    .zip(grid.pixels(tile))
                    .for_each(|(slot, (pixel, weight))| *slot = weight / coverage[pixel]);
                paint(
                    scratch,
                    tile,
                    &mut Canvas {
                        band,
                        frames,
                        pitch,
                        side,
                        left: grid.columns.starts[tile % across],
                        window,
                    },
                );
            }
            progress.check()
        })?;
    }
    Ok(plane)
}
