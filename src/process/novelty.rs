//! Three ways in which a frame can stray from its prediction, and how far normal frames do.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{Forward, Process};
use crate::basis::{Basis, Measurement, Reduced, Sight};
use crate::error::Result;
use crate::linalg::{cholesky, mul, outer, solve_lower, view};

/// The innovations whose mean shows a drift.
const WINDOW: usize = 10;
/// Errors are pooled over squares of about this share of a picture's side.
const PATCH: f64 = 1.0 / 16.0;

/// The logarithms of the mean square of the whitened innovation, and of that of its recent mean, or
/// NaN where nothing was seen. Pictures have a third sign: the error of their worst patch.
type Signs = [f64; 2];

/// A pass that watches the innovations.
pub(crate) struct Watch {
    pub forward: Forward,
    recent: VecDeque<DVector<f64>>,
}

/// How one frame strayed.
pub(crate) struct Strayed {
    signs: Signs,
    /// The squared error of the prediction at each value of the reduced frame.
    errors: Vec<f32>,
}

impl Watch {
    pub fn new(process: &Process) -> Result<Self> {
        Ok(Self { forward: Forward::new(process, 0.0)?, recent: VecDeque::new() })
    }

    /// Takes in the next frames, both as they were reduced and as they were measured.
    pub fn push(
        &mut self,
        process: &Process,
        basis: &Basis,
        reduced: &Reduced,
        frames: &[Measurement],
    ) -> Result<Vec<Strayed>> {
        let (missing, mut expected, mut signs) =
            (Measurement::missing(process.size()), Vec::new(), Vec::new());
        for frame in frames {
            self.forward.predict(process)?;
            let estimate = self.forward.estimate(process, &missing, 0.0, true)?;
            self.forward.update(process, frame)?;
            let spread = estimate.spread.unwrap_or_else(|| DMatrix::zeros(process.size(), 0));
            signs.push(self.judge(frame, &estimate.coordinates, spread, &estimate.noise)?);
            expected.push(estimate.coordinates);
        }
        let errors = basis.unproject(&DMatrix::from_columns(&expected)) - &reduced.values;
        let strayed =
            |((signs, errors), summary): ((Signs, nalgebra::DVectorView<f32>), &crate::basis::Summary)| {
                let whole = |i: usize| summary.shares.as_ref().is_none_or(|shares| shares[i] > 0.999);
                Strayed {
                    signs,
                    errors: errors
                        .iter()
                        .enumerate()
                        .map(|(i, error)| if whole(i) { (error * error).min(1e30) } else { 0.0 })
                        .collect(),
                }
            };
        Ok(signs.into_iter().zip(errors.column_iter()).zip(&reduced.summaries).map(strayed).collect())
    }

    fn judge(
        &mut self,
        frame: &Measurement,
        mean: &DVector<f64>,
        spread: DMatrix<f64>,
        noise: &DVector<f64>,
    ) -> Result<Signs> {
        if frame.seen() == 0 {
            return Ok([f64::NAN; 2]);
        }
        let (error, spread, noise) = match &frame.sight {
            Sight::Mixed(mixing) => (
                &frame.values - &**mixing * mean,
                mul(mixing, &spread),
                DVector::repeat(mixing.nrows(), noise.mean()),
            ),
            // A value that is missing has so much noise that it counts for nothing.
            _ => (
                &frame.values - mean,
                spread,
                DVector::from_fn(noise.len(), |i, _| noise[i] / frame.weight(i).max(1e-30)),
            ),
        };
        let factor = cholesky(&(outer(view(&spread)) + DMatrix::from_diagonal(&noise)))?;
        let white: DVector<f64> = solve_lower(&factor, DMatrix::from_columns(&[error])).column(0).into();
        self.recent.retain(|earlier| earlier.len() == white.len());
        self.recent.truncate(WINDOW - 1);
        let (seen, own) = (frame.seen() as f64, white.norm_squared());
        self.recent.push_front(white);
        let drift = self.recent.iter().sum::<DVector<f64>>().norm_squared() / self.recent.len() as f64;
        // With few channels the logarithm has a long tail towards zero, which the offset trims.
        Ok([own, drift].map(|square| ((square + 1.0) / seen).ln()))
    }
}

/// The mean of `values` over the square about each pixel, and over its channels.
fn pooled(values: &[f32], [height, width, channels]: [usize; 3]) -> Vec<f32> {
    let reach = (0.5 * PATCH * ((height * width) as f64).sqrt()) as usize;
    // A table of sums from the top left corner.
    let mut sums = vec![0f64; (height + 1) * (width + 1)];
    for (y, row) in values.chunks(width * channels).enumerate() {
        let mut along = 0.0;
        for (x, pixel) in row.chunks(channels).enumerate() {
            along += f64::from(pixel.iter().sum::<f32>());
            sums[(y + 1) * (width + 1) + x + 1] = sums[y * (width + 1) + x + 1] + along;
        }
    }
    let mean = |i: usize| {
        let span = |at: usize, len: usize| (at.saturating_sub(reach), len.min(at + reach + 1));
        let ((top, bottom), (left, right), at) =
            (span(i / width, height), span(i % width, width), |y: usize, x: usize| sums[y * (width + 1) + x]);
        ((at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)).max(0.0)
            / ((bottom - top) * (right - left) * channels) as f64) as f32
    };
    (0..height * width).map(mean).collect()
}

/// How far held-out normal frames strayed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Normal {
    /// The mean and standard deviation of each sign.
    levels: Vec<(f64, f64)>,
    /// The number of frames that they come from.
    pub frames: usize,
    /// The usual squared error at each channel, or about each pixel of a reduced picture.
    usual: Vec<f32>,
}

/// One frame, measured against the normal ones.
pub(crate) struct Novelty {
    /// Each sign, in standard deviations above its usual level.
    pub excesses: Vec<f64>,
    /// The squared error at each place, over the usual one.
    pub map: Vec<f32>,
}

impl Normal {
    pub fn new(held: &[Strayed], basis: &Basis) -> Self {
        let picture = basis.units.picture();
        let mut usual = vec![0.0; basis.units.reduced_len()];
        held.iter().for_each(|frame| {
            usual.iter_mut().zip(&frame.errors).for_each(|(sum, error)| *sum += error / held.len() as f32)
        });
        if let Some(layout) = picture {
            // A place that was still in these few frames may yet move a little.
            usual = pooled(&pooled(&usual, layout), [layout[0], layout[1], 1]);
            let floor = crate::linalg::knob(5, 1.0) as f32 * usual.iter().sum::<f32>() / usual.len() as f32;
            usual.iter_mut().for_each(|level| *level += floor);
        }
        usual.iter_mut().for_each(|level| *level += 1e-8);
        let mut normal =
            Self { levels: vec![(0.0, 1.0); 2 + usize::from(picture.is_some())], frames: held.len(), usual };
        let signs: Vec<Vec<f64>> = held.iter().map(|frame| normal.compare(frame, basis).excesses).collect();
        for (index, level) in normal.levels.iter_mut().enumerate() {
            let values = DVector::from_iterator(signs.len(), signs.iter().map(|signs| signs[index]));
            // No sign is trusted to be steadier than this.
            *level = (values.mean(), values.variance().sqrt().max(crate::linalg::knob(6, 0.2)));
        }
        normal
    }

    pub fn compare(&self, frame: &Strayed, basis: &Basis) -> Novelty {
        let mut map = basis
            .units
            .picture()
            .map_or_else(|| frame.errors.clone(), |layout| pooled(&frame.errors, layout));
        map.iter_mut().zip(&self.usual).for_each(|(error, usual)| *error /= usual);
        let worst = f64::from(map.iter().copied().fold(1e-3, f32::max)).ln();
        let signs = [frame.signs[0], frame.signs[1], if frame.signs[0].is_nan() { f64::NAN } else { worst }];
        Novelty {
            excesses: signs
                .iter()
                .zip(&self.levels)
                .map(|(sign, (mean, deviation))| (sign - mean) / deviation)
                .collect(),
            map,
        }
    }

    /// The number of signs that it judges by.
    pub fn signs(&self) -> usize {
        self.levels.len()
    }

    pub fn is_sound(&self, basis: &Basis) -> bool {
        let places =
            basis.units.picture().map_or(basis.units.reduced_len(), |[height, width, _]| height * width);
        self.usual.len() == places
            && (1..=3).contains(&self.levels.len())
            && self.levels.iter().all(|level| level.1 > 0.0)
    }
}
