//! Splits a video into the regions that move on their own, so that each can take its own path.

use std::collections::VecDeque;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::joins::Joins;
use crate::basis::principal_axes;
use crate::error::{Error, Result};
use crate::generator::{Blend, render};
use crate::linalg::{quantile, tr_mul, view};
use crate::model::Model;
use crate::prior::{Graph, lag};
use crate::sequence::{Scalar, Sequence, image_shape, with_depth};
use crate::tiles::Grid;

/// Tiles across the shorter side of the picture.
const TILES_ACROSS: usize = 16;
/// A tile is still if its variance is below this share of a lively one's.
const STILL: f64 = 0.03;
/// A patch of motion with less than this share of it all is no region of its own.
const SLIGHT: f64 = 0.02;
const MOST_REGIONS: usize = 8;
const LATENTS: usize = 32;

pub(super) struct Region {
    /// Its weight at each pixel. The regions' weights sum to one.
    weights: Vec<f32>,
    pub joins: Joins,
}

/// Gives the label of each tile in `queue` to the unlabelled tiles that it reaches through `open` ones.
fn spread(
    grid: &Grid,
    labels: &mut [Option<usize>],
    mut queue: VecDeque<usize>,
    open: impl Fn(usize) -> bool,
) {
    let rows = grid.rows.starts.len();
    let columns = grid.columns.starts.len();
    while let Some(tile) = queue.pop_front() {
        let (row, column) = grid.place(tile);
        for near in (row.saturating_sub(1)..rows.min(row + 2))
            .flat_map(|y| (column.saturating_sub(1)..columns.min(column + 2)).map(move |x| y * columns + x))
        {
            if labels[near].is_none() && open(near) {
                labels[near] = labels[tile];
                queue.push_back(near);
            }
        }
    }
}

/// The tiles of each region: a patch of moving tiles, and the still ones nearest to it.
fn partition(grid: &Grid, motion: &[f64]) -> Vec<Vec<usize>> {
    let bar = STILL * quantile(motion.iter().copied(), 0.98);
    let mut labels = vec![None; motion.len()];
    for seed in (0..motion.len()).filter(|&tile| motion[tile] > bar) {
        if labels[seed].is_none() {
            labels[seed] = Some(seed);
            spread(grid, &mut labels, [seed].into(), |tile| motion[tile] > bar);
        }
    }
    let mut totals = vec![0.0; motion.len()];
    labels
        .iter()
        .zip(motion)
        .for_each(|(label, motion)| label.iter().for_each(|&seed| totals[seed] -= motion));
    let mut seeds = crate::linalg::smallest(&totals, MOST_REGIONS);
    seeds.retain(|&seed| {
        totals[seed] <= (SLIGHT * totals.iter().sum::<f64>()).max(totals.iter().copied().fold(0.0, f64::min))
            && totals[seed] < 0.0
    });
    labels.iter_mut().for_each(|label| *label = label.filter(|seed| seeds.contains(seed)));
    let labelled = (0..labels.len()).filter(|&tile| labels[tile].is_some()).collect();
    spread(grid, &mut labels, labelled, |_| true);
    seeds
        .into_iter()
        .map(|seed| (0..labels.len()).filter(|&tile| labels[tile] == Some(seed)).collect())
        .collect()
}

impl Model {
    /// The regions, each with the joins of latents that are learned from it alone.
    pub(super) fn regions(&self) -> Result<Vec<Region>> {
        let whole = self.whole()?;
        let (Some([height, width, _]), Some([rows, columns, channels])) =
            (image_shape(self.shape()), whole.basis.units.picture())
        else {
            return Err(Error::Usage("--regions is for video, and this is a series".into()));
        };
        let reduce = |frame: usize| {
            let reduced = whole.basis.units.reduce(&Sequence::new(self.frames.frame(frame)?, self.shape())?);
            Ok(reduced.frames().flatten().copied().collect())
        };
        let frames = (0..self.frames.len()).into_par_iter().map(reduce).collect::<Result<Vec<Vec<f32>>>>()?;
        let frames = DMatrix::from_vec(rows * columns * channels, frames.len(), frames.concat());
        let variances = frames.column_variance();
        // The first value of the block that holds a pixel.
        let block = |pixel: usize| {
            (pixel / width * rows / height * columns + pixel % width * columns / width) * channels
        };
        let side = (height.min(width) / TILES_ACROSS).max(2);
        let grid = Grid::new(height, width, side, side / 2);
        let motion = |tile: usize| {
            grid.pixels(tile).map(|(pixel, _)| f64::from(variances.rows(block(pixel), channels).sum())).sum()
        };
        let region = |tiles: Vec<usize>| {
            let mut weights = vec![0.0; height * width];
            tiles
                .into_iter()
                .flat_map(|tile| grid.pixels(tile))
                .for_each(|(pixel, weight)| weights[pixel] += weight);
            let mut inside: Vec<usize> = (0..weights.len())
                .filter(|&pixel| weights[pixel] > 0.0)
                .flat_map(|pixel| block(pixel)..block(pixel) + channels)
                .collect();
            inside.sort_unstable();
            inside.dedup();
            let own = frames.select_rows(&inside);
            let latents = tr_mul(&principal_axes(&[view(&own)], LATENTS)?.0, &own).cast::<f64>();
            let paths: Vec<_> =
                whole.timeline.sequences().map(|frames| latents.columns_range(frames).into()).collect();
            Ok(Region { weights, joins: Joins::new(&Graph::new(&paths, lag(&paths)), &latents) })
        };
        let regions = partition(&grid, &(0..grid.count()).map(motion).collect::<Vec<f64>>())
            .into_iter()
            .map(region)
            .collect::<Result<Vec<_>>>()?;
        self.progress.note(&match regions.len() {
            ..=1 => "all that moves is in one piece, so it is sampled as one region".into(),
            count => format!("sampling {count} regions independently"),
        });
        Ok(regions)
    }

    /// Frames in which each region shows its own `blends`.
    pub(super) fn compose(&self, regions: &[Region], blends: &[Vec<Blend>]) -> Result<Sequence> {
        let width: usize = self.shape().iter().product();
        let mut sums = vec![0.0; width * blends[0].len()];
        for (region, blends) in regions.iter().zip(blends) {
            let frames = render(&self.frames, blends, self.frames.depth())?;
            let channels = width / region.weights.len();
            sums.par_chunks_mut(width).enumerate().for_each(|(t, sums)| {
                for ((sums, pixel), &weight) in sums
                    .chunks_mut(channels)
                    .zip(frames.frame::<f64>(t).chunks(channels))
                    .zip(&region.weights)
                {
                    sums.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += f64::from(weight) * value);
                }
            });
        }
        with_depth!(self.frames.depth(), T => Sequence::new(sums.into_iter().map(T::nearest).collect::<Vec<T>>(), self.shape()))
    }
}
