//! A forward pass that notes the ways in which each frame strays from its prediction.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

use crate::basis::{Basis, Measurement, Reduced, Summary, Visibility};
use crate::error::Result;
use crate::gaussian::Settled;
use crate::linalg::{cholesky, columns, mul, outer, solve_lower, solve_lower_transposed, view};
use crate::model::process::{Outcome, Process, Purpose, Run, Wanted};

/// The innovations whose mean shows a drift.
pub(super) const WINDOW: usize = 10;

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
    run: Run,
    recent: VecDeque<DVector<f64>>,
    /// The factor of the innovation's covariance.
    factor: Settled<DMatrix<f64>, 2>,
}

/// How one frame strayed.
pub(crate) struct Strayed {
    pub(super) signs: Signs,
    /// The mean squares behind the surprise and the drift.
    pub(super) squares: [f32; 2],
    /// The error of the prediction, as a reduced frame.
    pub(super) innovation: Vec<f32>,
    /// What no choice of coordinates could make of a wide picture; otherwise each value's own share of the above.
    pub(super) errors: Vec<f32>,
}

impl Watch {
    pub fn new(process: &Process) -> Self {
        Self {
            run: process.run(Purpose::Watching, None),
            recent: VecDeque::new(),
            factor: Settled::default(),
        }
    }

    /// Takes in the next frames, both as they were reduced and as they were measured.
    pub fn push(
        &mut self,
        process: &Process,
        basis: &Basis,
        reduced: &Reduced,
        frames: &[Measurement],
    ) -> Result<Vec<Strayed>> {
        let mut expected = Vec::new();
        let mut signs = Vec::new();
        let size = process.atlas.size();
        for (frame, Outcome { term, estimate }) in
            frames.iter().zip(self.run.advance(frames.to_vec(), Wanted::Prediction)?)
        {
            let estimate = estimate.unwrap_or_default();
            let has_past = !self.recent.is_empty();
            let swerve = ((term.latent_distance + 1.0) / process.atlas.dim() as f64).ln();
            let factor =
                estimate.factor.unwrap_or_else(|| DMatrix::from_diagonal(&estimate.variances.map(f64::sqrt)));
            let mut mean = estimate.coordinates.clone();
            for (i, sensor) in process.sensors.iter().enumerate() {
                sensor.angle.inspect(|[_, turn]| {
                    mean[i] = crate::sensor::unwrap_angle(mean[i], frame.values[i], *turn)
                });
            }
            let mut noise = estimate.noise;
            process.input_channels().iter().for_each(|&input| noise[input] = 1e30);
            let (squares, blame) = self.judge(frame, &mean, factor, &noise)?;
            let seen = frame.seen() as f64;
            // With few channels the logarithm has a long tail towards zero, which the offset trims.
            let [surprise, drift] = squares.map(|square| ((square + 1.0) / seen).ln());
            let squares = squares.map(|square| (square / seen).clamp(0.0, 1e30) as f32);
            signs.push((Signs { surprise, drift, swerve }, squares, blame));
            // With no past there was no prediction to be wrong.
            expected.push(if has_past || frame.values.len() != size { mean } else { frame.values.clone() });
        }
        let own = basis.unproject(&basis.project(reduced));
        let predicted = basis.unproject(&DMatrix::from_columns(&expected));
        let frames = reduced.frames().zip(&reduced.summaries).zip(columns(&own).zip(columns(&predicted)));
        let strayed =
            |((signs, squares, blame), ((seen, summary), (own, predicted))): (_, ((_, &Summary), _))| {
                let less = |a: &[f32], b: &[f32]| {
                    let mut errors: Vec<f32> =
                        a.iter().zip(b).map(|(a, b)| (a - b).clamp(-1e12, 1e12)).collect();
                    let shares = errors.iter_mut().zip(summary.shares.iter().flatten());
                    shares.filter(|(_, share)| **share <= 0.999).for_each(|(error, _)| *error = 0.0);
                    errors
                };
                let errors = match (basis.keeps_channels(), basis.units.picture()) {
                    (true, _) => blame,
                    (false, Some(_)) => less(seen, own),
                    (false, None) => less(seen, predicted),
                };
                Strayed { signs, squares, innovation: less(own, predicted), errors }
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
        let (error, spread, noise) = match &frame.visibility {
            Visibility::Mixed(mixing) => (
                &frame.values - &**mixing * mean,
                mul(mixing, &spread),
                DVector::repeat(mixing.nrows(), noise.mean()),
            ),
            // A value that is missing has so much noise that it counts for nothing.
            _ => (
                &frame.values - mean,
                spread,
                DVector::from_fn(noise.len(), |i, _| noise[i] / frame.visibility.weight(i).max(1e-30)),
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
        let own = white.norm_squared();
        self.recent.push_front(white);
        let drift = self.recent.iter().sum::<DVector<f64>>().norm_squared() / self.recent.len() as f64;
        Ok(([own, drift], blame.data.into()))
    }
}
