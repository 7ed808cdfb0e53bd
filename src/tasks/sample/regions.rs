//! Splits a video into the regions that move on their own, so that each can take its own path.

use std::collections::VecDeque;

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::basis::principal_axes;
use crate::error::Result;
use crate::flow::Image;
use crate::linalg::{evenly_spaced, quantile, smallest, tr_mul, view};

/// Motion is surveyed in tiles, with no more than this many along the picture's shorter side.
const MOST_TILES: usize = 80;
/// A tile is still if it never strays from its mean, in square, by this share of what a lively one does.
const STILL: f64 = 0.03;
/// A patch of motion with less than this share of it all is no region of its own.
const SLIGHT: f64 = 0.02;
const MOST_REGIONS: usize = 8;
const LATENTS: usize = 32;
/// Two patches are of one body if they correlate this much in when they repeat themselves, or in their speed.
const IN_STEP: f64 = 0.25;
const IN_PACE: f64 = 0.6;
/// The steps by which that is judged.
const COMPARED: usize = 300;

/// A part of the picture, and latents that are learned from it alone.
pub(super) struct Region {
    /// Its weight at each tile. The regions' weights sum to one.
    pub weights: Image,
    /// The pixels along a side of a tile.
    pub side: usize,
    /// A frame to a column.
    pub latents: DMatrix<f64>,
}

/// Small copies of the frames, and how much each tile of them moves.
pub(super) struct Survey {
    /// The channels of each frame, about their means.
    sketches: Vec<Vec<Image>>,
    /// The pixels along a side of a sketch's cell, and the cells along that of a tile.
    cell: usize,
    side: usize,
    /// The sum over time of each tile's squared deviation, and its greatest.
    totals: Image,
    peaks: Image,
}

impl Survey {
    pub fn new(mut sketches: Vec<Vec<Image>>, cell: usize) -> Self {
        for channel in 0..sketches[0].len() {
            let mut mean = sketches[0][channel].map(|_| 0.0);
            for (sketch, count) in sketches.iter().zip(1..) {
                let cells = mean.values.iter_mut().zip(&sketch[channel].values);
                cells.for_each(|(mean, value)| *mean += (value - *mean) / count as f32);
            }
            sketches
                .par_iter_mut()
                .for_each(|sketch| sketch[channel] = sketch[channel].zip(&mean, |a, b| a - b));
        }
        let side = sketches[0][0].height.min(sketches[0][0].width).div_ceil(MOST_TILES).next_power_of_two();
        let deviation = |sketch: &Vec<Image>| {
            let squares: Vec<Image> =
                sketch.iter().map(|channel| channel.map(|value| value * value)).collect();
            (0..side.ilog2()).fold(Image::sum(&squares), |image, _| image.halved())
        };
        let deviations: Vec<Image> = sketches.par_iter().map(deviation).collect();
        let peaks = deviations.iter().fold(deviations[0].clone(), |peaks, image| peaks.zip(image, f32::max));
        Self { totals: Image::sum(&deviations), peaks, sketches, cell, side }
    }

    /// The whole picture as one region.
    pub fn whole(&self) -> Result<Region> {
        Ok(Region {
            weights: self.totals.map(|_| 1.0),
            side: self.cell * self.side,
            latents: self.latents(|_| true)?,
        })
    }

    /// The regions, liveliest first, or none if all that moves is one body. Their seams run through tiles
    /// that nothing ever crosses.
    pub fn regions(&self) -> Result<Vec<Region>> {
        let bar = STILL * quantile(self.peaks.values.iter().map(|&peak| peak.into()), 0.98);
        // The margin keeps a seam clear of the faint edge of a motion.
        let moving: Vec<bool> =
            self.peaks.folded(1, f32::max).values.iter().map(|&peak| f64::from(peak) > bar).collect();
        let mut labels = self.patches(&moving);
        let count = labels.iter().flatten().max().map_or(0, |last| last + 1);
        if count < 2 {
            return Ok(Vec::new());
        }
        let motion = |patch: usize| Ok(Rhythm::of(&self.latents(|tile| labels[tile] == Some(patch))?));
        let rhythms = (0..count).map(motion).collect::<Result<Vec<_>>>()?;
        let mut bodies: Vec<usize> = (0..count).collect();
        for (a, b) in (0..count).flat_map(|a| (0..a).map(move |b| (a, b))) {
            if rhythms[a].goes_with(&rhythms[b]) {
                let [first, later] = [bodies[a].min(bodies[b]), bodies[a].max(bodies[b])];
                bodies.iter_mut().filter(|body| **body == later).for_each(|body| *body = first);
            }
        }
        if bodies.iter().all(|&body| body == 0) {
            return Ok(Vec::new());
        }
        labels.iter_mut().flatten().for_each(|label| *label = bodies[*label]);
        let labelled = (0..labels.len()).filter(|&tile| labels[tile].is_some()).collect();
        self.spread(&mut labels, labelled, &moving, true);
        let region = |body: usize| {
            let values = labels.iter().map(|&label| f32::from(label == Some(body))).collect();
            let weights = Image { values, ..self.totals }.local_mean(1);
            Ok(Region {
                weights,
                side: self.cell * self.side,
                latents: self.latents(|tile| labels[tile] == Some(body))?,
            })
        };
        (0..count).filter(|&body| bodies[body] == body).map(region).collect()
    }

    /// For each tile of a connected patch of motion that is not slight, the rank of that patch.
    fn patches(&self, moving: &[bool]) -> Vec<Option<usize>> {
        let mut labels = vec![None; moving.len()];
        let mut amounts = vec![0.0; moving.len()];
        for tile in (0..moving.len()).filter(|&tile| moving[tile]) {
            let seed = labels[tile].unwrap_or(tile);
            if labels[tile].replace(seed).is_none() {
                self.spread(&mut labels, [tile].into(), moving, false);
            }
            amounts[seed] -= f64::from(self.totals.values[tile]);
        }
        let mut seeds = smallest(&amounts, MOST_REGIONS);
        let slight = SLIGHT * amounts.iter().sum::<f64>();
        seeds.retain(|&seed| amounts[seed] < slight);
        labels.into_iter().map(|label| seeds.iter().position(|&seed| Some(seed) == label)).collect()
    }

    /// Gives the label of each tile in `queue` to the unlabelled moving tiles that it reaches, and with
    /// `everywhere` to the nearest still ones. Moving tiles go first, so that a patch of them is never split.
    fn spread(
        &self,
        labels: &mut [Option<usize>],
        mut queue: VecDeque<usize>,
        moving: &[bool],
        everywhere: bool,
    ) {
        let Image { height, width, .. } = self.totals;
        let around = |place: usize, length: usize| place.saturating_sub(1)..length.min(place + 2);
        while let Some(tile) = queue.pop_front() {
            for near in around(tile / width, height)
                .flat_map(|y| around(tile % width, width).map(move |x| y * width + x))
            {
                if labels[near].is_none() && (moving[near] || everywhere) {
                    labels[near] = labels[tile];
                    if moving[near] { queue.push_front(near) } else { queue.push_back(near) }
                }
            }
        }
    }

    /// The principal components of the tiles that are `inside`.
    fn latents(&self, inside: impl Fn(usize) -> bool) -> Result<DMatrix<f64>> {
        let Image { height, width, .. } = self.sketches[0][0];
        let tile = |cell: usize| cell / width / self.side * self.totals.width + cell % width / self.side;
        let cells: Vec<usize> = (0..height * width).filter(|&cell| inside(tile(cell))).collect();
        // The axes are found in single precision, for values of about unit size.
        let scale = quantile(self.peaks.values.iter().map(|&peak| peak.into()), 1.0).sqrt().max(1e-30) as f32;
        let mut own = Vec::with_capacity(cells.len() * self.sketches[0].len() * self.sketches.len());
        for channel in self.sketches.iter().flatten() {
            own.extend(cells.iter().map(|&cell| channel.values[cell] / scale));
        }
        let own = DMatrix::from_vec(own.len() / self.sketches.len(), self.sketches.len(), own);
        let axes = principal_axes(&[view(&own)], LATENTS)?.axes;
        Ok(if axes.is_empty() { DMatrix::zeros(1, own.ncols()) } else { tr_mul(&axes, &own).cast() })
    }
}

/// What can be compared of two motions that look nothing alike.
struct Rhythm {
    /// The length of each step, and the inner product of each pair of steps that are not neighbours.
    speeds: Vec<f64>,
    repeats: Vec<f64>,
}

impl Rhythm {
    fn of(latents: &DMatrix<f64>) -> Self {
        let count = latents.ncols() - 1;
        let steps = (latents.columns(1, count) - latents.columns(0, count))
            .select_columns(&evenly_spaced(count, COMPARED));
        let products = tr_mul(&steps, &steps);
        // Any smooth motion resembles itself a moment later.
        let pairs = (0..steps.ncols()).flat_map(|a| (0..a.saturating_sub(4)).map(move |b| (a, b)));
        Self {
            speeds: products.diagonal().iter().map(|square| square.sqrt()).collect(),
            repeats: pairs.map(|pair| products[pair]).collect(),
        }
    }

    /// Whether they move together, as two arms do or a thing and its shadow, or else take turns.
    fn goes_with(&self, other: &Self) -> bool {
        correlation(&self.repeats, &other.repeats) > IN_STEP
            || correlation(&self.speeds, &other.speeds).abs() > IN_PACE
    }
}

/// Pearson's, or zero if either is constant.
fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [a, b] = [a, b].map(|values| {
        let values = nalgebra::DVector::from_column_slice(values);
        values.add_scalar(-values.mean())
    });
    a.dot(&b) / (a.norm() * b.norm()).max(f64::MIN_POSITIVE)
}
