//! A forward pass that notes the ways in which each frame strays from its prediction.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

use super::{Forward, Process};
use crate::basis::{Basis, Measurement, Reduced, Sight, Summary};
use crate::error::Result;
use crate::gaussian::Settled;
use crate::gaussian::factor::whiten;
use crate::linalg::{cholesky, columns, mul, outer, solve_lower, solve_lower_transposed, view};

/// The innovations whose mean shows a drift.
const WINDOW: usize = 10;

/// The logarithms of mean squares: of the whitened innovation, of its recent mean, and of its part
/// in the latents. They are NaN where nothing was seen.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    pub surprise: f64,
    pub drift: f64,
    pub swerve: f64,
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
    pub(super) signs: Signs,
    /// The error of the prediction, as a reduced frame.
    pub(super) innovation: Vec<f32>,
    /// What no choice of coordinates could make of a wide picture; otherwise each value's own share of the above.
    pub(super) errors: Vec<f32>,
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
