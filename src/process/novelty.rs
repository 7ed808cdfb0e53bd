//! The ways in which a frame can stray from its prediction, and how far normal frames do.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector, Matrix4, Vector4};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Forward, Process};
use crate::basis::{Basis, Measurement, Reduced, Sight, Summary};
use crate::error::Result;
use crate::gaussian::Settled;
use crate::gaussian::factor::whiten;
use crate::linalg::{
    cholesky, columns, evenly_spaced, mul, outer, solve_lower, solve_lower_transposed, view,
};

/// The innovations whose mean shows a drift.
const WINDOW: usize = 10;
/// Errors are pooled over squares of about this share of a picture's side.
const PATCH: f64 = 1.0 / 12.0;

/// Beside its own usual error, every place in a picture is allowed this many times the mean over all
/// places, both as that usually is and as it is in the present frame.
const RESTLESSNESS: f32 = 2.0;

/// A picture's signs of motion follow the scene from stretch to stretch, so a few held-out stretches
/// understate their spread by about this factor. Its worst patch, the second sign, is judged within its frame.
const SCENE_CHANGE: f64 = 1.75;
const PATCH_SIGN: usize = 1;

/// The logarithms of mean squares: of the whitened innovation, of its recent mean, and of its part
/// in the latents. They are NaN where nothing was seen.
#[derive(Clone, Copy)]
struct Signs {
    surprise: f64,
    drift: f64,
    swerve: f64,
}

/// A pass that watches the innovations.
pub(crate) struct Watch {
    pub forward: Forward,
    recent: VecDeque<DVector<f64>>,
    /// The factor of the innovation's covariance.
    factor: Settled<DMatrix<f64>, 2>,
}

/// How one frame strayed.
pub(crate) struct Strayed {
    signs: Signs,
    /// The error of the prediction, as a reduced frame.
    innovation: Vec<f32>,
    /// What no choice of coordinates could make of a wide picture; otherwise each value's own share of the above.
    errors: Vec<f32>,
}

impl Watch {
    pub fn new(process: &Process) -> Result<Self> {
        Ok(Self { forward: Forward::new(process, 0.0)?, recent: VecDeque::new(), factor: Settled::default() })
    }

    /// Takes in the next frames, both as they were reduced and as they were measured.
    pub fn push(
        &mut self,
        process: &Process,
        basis: &Basis,
        reduced: &Reduced,
        frames: &[Measurement],
    ) -> Result<Vec<Strayed>> {
        let (mut expected, mut signs) = (Vec::new(), Vec::new());
        for frame in frames {
            self.forward.predict(process)?;
            let (estimate, has_past) = (self.forward.expect(process)?, !self.recent.is_empty());
            let before = self.forward.latents(process)?;
            self.forward.update(process, frame)?;
            let moved = self.forward.latents(process)?.mean - &before.mean;
            let swerve = ((whiten(&before.factor, DMatrix::from_columns(&[moved])).norm_squared() + 1.0)
                / before.dim() as f64)
                .ln();
            let spread = estimate.spread.unwrap_or_else(|| DMatrix::zeros(process.size(), 0));
            let ([surprise, drift], blame) =
                self.judge(frame, &estimate.coordinates, spread, &estimate.noise)?;
            signs.push((Signs { surprise, drift, swerve }, blame));
            // With no past there was no prediction to be wrong.
            expected.push(if has_past || frame.values.len() != process.size() {
                estimate.coordinates
            } else {
                frame.values.clone()
            });
        }
        let (own, predicted) =
            (basis.unproject(&basis.project(reduced)), basis.unproject(&DMatrix::from_columns(&expected)));
        let frames = reduced.frames().zip(&reduced.summaries).zip(columns(&own).zip(columns(&predicted)));
        let strayed = |((signs, blame), ((seen, summary), (own, predicted))): (_, ((_, &Summary), _))| {
            let less = |a: &[f32], b: &[f32]| {
                let mut errors: Vec<f32> = a.iter().zip(b).map(|(a, b)| (a - b).clamp(-1e12, 1e12)).collect();
                let shares = errors.iter_mut().zip(summary.shares.iter().flatten());
                shares.filter(|(_, share)| **share <= 0.999).for_each(|(error, _)| *error = 0.0);
                errors
            };
            let errors = match (basis.units.is_narrow(), basis.units.picture()) {
                (true, _) => blame,
                (false, Some(_)) => less(seen, own),
                (false, None) => less(seen, predicted),
            };
            Strayed { signs, innovation: less(own, predicted), errors }
        };
        Ok(signs.into_iter().zip(frames).map(strayed).collect())
    }

    fn judge(
        &mut self,
        frame: &Measurement,
        mean: &DVector<f64>,
        spread: DMatrix<f64>,
        noise: &DVector<f64>,
    ) -> Result<([f64; 2], Vec<f32>)> {
        if frame.seen() == 0 {
            return Ok(([f64::NAN; 2], vec![0.0; mean.len()]));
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
        let noise = DMatrix::from_diagonal(&noise);
        let factor = self.factor.try_get([&spread, &noise], || cholesky(&(outer(view(&spread)) + &noise)))?;
        let white = solve_lower(factor, DMatrix::from_columns(&[error]));
        // S⁻¹e is each value's error given all the others, which singles out a faulty sensor.
        let blame = solve_lower_transposed(factor, white.clone())
            .map(|pull| if self.recent.is_empty() { 0.0 } else { pull.clamp(-1e12, 1e12) as f32 });
        let white: DVector<f64> = white.column(0).into();
        self.recent.retain(|earlier| earlier.len() == white.len());
        self.recent.truncate(WINDOW - 1);
        let (seen, own) = (frame.seen() as f64, white.norm_squared());
        self.recent.push_front(white);
        let drift = self.recent.iter().sum::<DVector<f64>>().norm_squared() / self.recent.len() as f64;
        // With few channels the logarithm has a long tail towards zero, which the offset trims.
        Ok(([own, drift].map(|square| ((square + 1.0) / seen).ln()), blame.data.into()))
    }
}

/// Each value of a picture, but for its top and sides, with its index and the four values to its left and above.
fn with_neighbours(
    values: &[f32],
    [_, width, channels]: [usize; 3],
) -> impl Iterator<Item = (usize, [f32; 4])> {
    let row = width * channels;
    let inner =
        (row..values.len()).step_by(row).flat_map(move |start| start + channels..start + row - channels);
    inner.map(move |i| {
        (i, [values[i - channels], values[i - row - channels], values[i - row], values[i - row + channels]])
    })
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
    /// A picture's errors come in smooth blobs. These weights predict each from its neighbours,
    /// and only what they leave counts.
    blur: [f32; 4],
    /// The usual squared error at each channel, or about each pixel of a reduced picture.
    usual: Vec<f32>,
    /// The usual largest squared innovation in a frame.
    usual_move: f32,
}

/// One frame, measured against the normal ones.
pub(crate) struct Novelty {
    /// Each sign, in standard deviations above its usual level. A series has its surprise and its drift;
    /// a picture has its swerve, its worst patch and its surprise.
    pub excesses: Vec<f64>,
    /// The squared error at each place, over the usual one.
    pub map: Vec<f32>,
}

impl Normal {
    pub fn new(held: &[Strayed], basis: &Basis) -> Self {
        let picture = basis.units.picture();
        let largest =
            |frame: &Strayed| frame.innovation.iter().fold(1e-8f32, |top, error| top.max(error * error));
        let usual_move = held.iter().map(largest).sum::<f32>() / held.len() as f32;
        let mut normal = Self {
            levels: vec![(0.0, 1.0); 2 + usize::from(picture.is_some())],
            frames: held.len(),
            blur: [0.0; 4],
            usual: Vec::new(),
            usual_move,
        };
        if let Some(layout) = picture {
            let (mut moment, mut cross) = (Matrix4::identity() * 1e-9, Vector4::zeros());
            for errors in evenly_spaced(held.len(), 16).into_iter().map(|t| &held[t].errors) {
                for (i, near) in with_neighbours(errors, layout) {
                    let near = Vector4::from(near).cast::<f64>();
                    moment += near * near.transpose();
                    cross += near * f64::from(errors[i]);
                }
            }
            normal.blur = moment
                .cholesky()
                .map_or(Vector4::zeros(), |factor| factor.solve(&cross))
                .cast::<f32>()
                .into();
        }
        let maps: Vec<Vec<f32>> = held.par_iter().map(|frame| normal.squares(frame, basis)).collect();
        let mut usual = vec![1e-8; maps[0].len()];
        maps.iter().for_each(|map| {
            usual.iter_mut().zip(map).for_each(|(sum, square)| *sum += square / held.len() as f32)
        });
        if let Some([height, width, _]) = picture {
            // A place that was still in these few frames may yet move.
            let floor = RESTLESSNESS * usual.iter().sum::<f32>() / usual.len() as f32;
            usual = pooled(&usual, [height, width, 1]).into_iter().map(|level| level + floor).collect();
        }
        normal.usual = usual;
        let signs: Vec<Vec<f64>> = held
            .iter()
            .zip(maps)
            .map(|(frame, map)| normal.judge(frame, map, picture.is_some()).excesses)
            .collect();
        for (index, level) in normal.levels.iter_mut().enumerate() {
            let values = DVector::from_iterator(signs.len(), signs.iter().map(|signs| signs[index]));
            // No sign is trusted to be steadier than this.
            let allowance = if picture.is_some() && index != PATCH_SIGN { SCENE_CHANGE } else { 1.0 };
            *level = (values.mean(), allowance * values.variance().sqrt().max(0.2));
        }
        normal
    }

    /// The squared error at each channel, or about each pixel.
    fn squares(&self, frame: &Strayed, basis: &Basis) -> Vec<f32> {
        let Some(layout) = basis.units.picture() else {
            return frame.errors.iter().map(|error| error * error).collect();
        };
        let mut squares = vec![0.0; frame.errors.len()];
        with_neighbours(&frame.errors, layout).for_each(|(i, near)| {
            squares[i] = (frame.errors[i] - Vector4::from(near).dot(&Vector4::from(self.blur))).powi(2)
        });
        pooled(&squares, layout)
    }

    pub fn compare(&self, frame: &Strayed, basis: &Basis) -> Novelty {
        let mut novelty = self.judge(frame, self.squares(frame, basis), basis.units.picture().is_some());
        // A wrong motion shows in the innovation, and not in what the coordinates leave.
        if let Some(layout) = basis.units.picture() {
            let moved =
                pooled(&frame.innovation.iter().map(|error| error * error).collect::<Vec<_>>(), layout);
            novelty
                .map
                .iter_mut()
                .zip(moved)
                .for_each(|(ratio, moved)| *ratio = ratio.max(moved / self.usual_move));
        }
        novelty
    }

    fn judge(&self, frame: &Strayed, mut map: Vec<f32>, is_picture: bool) -> Novelty {
        let unrest = if is_picture { RESTLESSNESS * map.iter().sum::<f32>() / map.len() as f32 } else { 0.0 };
        map.iter_mut().zip(&self.usual).for_each(|(error, usual)| *error /= usual + unrest);
        let worst = f64::from(map.iter().copied().fold(1e-3, f32::max)).ln();
        let Signs { surprise, drift, swerve } = frame.signs;
        let signs = if is_picture && !surprise.is_nan() {
            [swerve, worst, surprise]
        } else {
            [surprise, drift, f64::NAN]
        };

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
            && (2..=3).contains(&self.signs())
            && self.levels.iter().all(|level| level.1 > 0.0)
    }
}
