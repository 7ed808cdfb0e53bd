//! Blends the estimates of overlapping tubes into frames.

use rayon::prelude::*;

use super::grid::Grid;
use super::lanes::{LANES, Lanes, SIDE, Series, ZERO};
use super::tubes::Tube;
use crate::error::Result;
use crate::flow::Image;
use crate::linalg::vectorised;
use crate::progress::Progress;

/// About so many tiles are estimated, and then blended while they are still in the cache.
const BATCH: usize = 1 << 14;
/// A batch is cut into this many jobs.
const JOBS: usize = 16;

/// One colour plane of a clip without its noise.
pub(super) struct Estimate {
    pub means: Vec<Image>,
    /// Empty unless they were asked for.
    pub variances: Vec<Image>,
}

/// What one tube makes of each of its frames.
#[derive(Default)]
pub(super) struct TubeEstimate {
    pub means: Series,
    pub variances: Series,
    /// How much it counts against the tubes that it overlaps.
    pub weights: Vec<f32>,
}

/// One frame of a tube's estimate.
struct Piece {
    means: Lanes,
    corner: u32,
    weight: f32,
}

/// Some tubes' estimates, sorted by frame so that blending reads them in order.
#[derive(Default)]
struct Job<Scratch> {
    scratch: Scratch,
    estimate: TubeEstimate,
    frames: Vec<(Vec<Piece>, Vec<Lanes>)>,
}

/// The weighted mean of what `estimate` makes of each tube, and `fallback` where there is none. Each
/// frame is summed by one thread in the tubes' order, so the result does not depend on the threads.
pub(super) fn blend<Scratch: Default + Send + Sync>(
    grid: &Grid,
    tubes: &[&Tube],
    fallback: &[Image],
    with_variances: bool,
    progress: &Progress,
    estimate: impl Fn(&mut Scratch, &Tube, &mut TubeEstimate) + Sync,
) -> Result<Estimate> {
    let layers = 2 + usize::from(with_variances);
    let blank = |_| (0..layers).map(|_| Image::zeros(grid.rows.length, grid.columns.length)).collect();
    let mut sums: Vec<Vec<Image>> = fallback.par_iter().map(blank).collect();
    let window: Lanes = grid.window();
    let length = tubes.iter().map(|tube| tube.corners.len()).sum::<usize>() / tubes.len().max(1);
    let each = (BATCH / JOBS / length.max(1)).max(1);
    let mut jobs: Vec<Job<Scratch>> = (0..JOBS).map(|_| Job::default()).collect();
    for batch in tubes.chunks(JOBS * each) {
        jobs.par_iter_mut().enumerate().for_each(|(index, job)| {
            job.frames.resize_with(fallback.len(), Default::default);
            for (pieces, variances) in &mut job.frames {
                pieces.clear();
                variances.clear();
            }
            for tube in batch.iter().skip(index * each).take(each) {
                estimate(&mut job.scratch, tube, &mut job.estimate);
                let TubeEstimate { means, variances, weights } = &job.estimate;
                vectorised!(for (at, frame) in job.frames[tube.frames()].iter_mut().enumerate() {
                    frame.0.push(Piece { means: means[at], corner: tube.corners[at], weight: weights[at] });
                    frame.1.extend(variances.get(at));
                });
            }
        });
        sums.par_iter_mut().enumerate().for_each(|(t, sums)| {
            vectorised!(for (pieces, variances) in jobs.iter().map(|job| &job.frames[t]) {
                for (index, piece) in pieces.iter().enumerate() {
                    add(grid, &mut sums[0], piece, &window, &[1.0; LANES]);
                    add(grid, &mut sums[1], piece, &window, &piece.means);
                    if let Some(sum) = sums.get_mut(2) {
                        add(grid, sum, piece, &window, &variances[index]);
                    }
                }
            })
        });
        progress.check()?;
    }
    let divide =
        |(mut sums, fallback): (Vec<Image>, &Image)| {
            let weights = sums.remove(0);
            for sum in &mut sums {
                let pixels = sum.values.iter_mut().zip(&weights.values).zip(&fallback.values);
                vectorised!(pixels.for_each(
                    |((sum, &weight), &other)| *sum = if weight > 0.0 { *sum / weight } else { other }
                ));
            }
            (sums.remove(0), sums.pop())
        };
    let (means, variances): (Vec<_>, Vec<_>) = sums.into_par_iter().zip(fallback).map(divide).unzip();
    Ok(Estimate { means, variances: variances.into_iter().flatten().collect() })
}

#[inline(always)]
fn add(grid: &Grid, image: &mut Image, piece: &Piece, window: &Lanes, values: &Lanes) {
    let pixels = &mut image.values[piece.corner as usize..];
    let mut tile = ZERO;
    for k in 0..LANES {
        tile[k] = piece.weight * window[k] * values[k];
    }
    if grid.area() == LANES {
        for (y, source) in tile.as_chunks::<SIDE>().0.iter().enumerate() {
            let line = &mut pixels[y * image.width..][..SIDE];
            let sum: [f32; SIDE] = std::array::from_fn(|x| line[x] + source[x]);
            line.copy_from_slice(&sum);
        }
    } else {
        let side = grid.columns.side;
        (0..grid.area()).for_each(|k| pixels[k / side * image.width + k % side] += tile[k]);
    }
}
