//! The forward pass over raw frames, which discounts a series' spikes and gauges its noise as it goes.

use nalgebra::{DMatrix, DVector};

use super::whole::Whole;
use crate::basis::{Measurement, Sight};
use crate::error::Result;
use crate::generator::Estimate;
use crate::prior::jolts;
use crate::process::{Forward, Process};
use crate::progress::Progress;
use crate::sequence::Sequence;

/// A value further than this from its prediction, in standard deviations, is taken for a spike …
const SPIKE: f64 = 8.0;
/// … unless it stays there for more frames than this.
const LONGEST_SPIKE: usize = 2;
/// The weight of the latest frame in a series' estimated noise level, once that has settled.
const NOISE_GAIN: f64 = 0.03;
/// Until the noise has been gauged so many times, nothing is called a spike.
const WARM_UP: usize = 8;

pub(super) struct Follower {
    pub forward: Forward,
    /// The time step of the last frame, where frames have time stamps.
    step: Option<usize>,
    /// For each channel, the frames in a row for which it has been far from its prediction.
    astray: Vec<usize>,
    /// The last few frames of a series.
    recent: Vec<f64>,
    /// The variance of white noise that would account for their fourth differences, from so many gaugings.
    roughness: f64,
    gaugings: usize,
}

impl Follower {
    pub fn new(whole: &Whole) -> Result<Self> {
        Ok(Self {
            forward: Forward::new(&whole.process, 0.0)?,
            step: None,
            astray: vec![0; whole.basis.len()],
            recent: Vec::new(),
            roughness: 0.0,
            gaugings: 0,
        })
    }

    /// Takes in frames. If `with_spread` is given, it returns their estimates.
    pub fn advance(
        &mut self,
        whole: &Whole,
        input: &Sequence,
        with_spread: Option<bool>,
        progress: &Progress,
    ) -> Result<Vec<Estimate>> {
        let (process, mut estimates) = (&whole.process, Vec::new());
        for (skipped, run) in input.unbroken_runs(&mut self.step) {
            self.forward.skip(process, skipped)?;
            if skipped > 0 {
                self.recent.clear();
            }
            for batch in whole.basis.units.batches(&run) {
                for mut frame in whole.basis.measure(&batch)? {
                    progress.check()?;
                    self.forward.predict(process)?;
                    if whole.basis.units.is_narrow() {
                        self.discount_spikes(process, &mut frame)?;
                        self.gauge_noise(&frame, whole.roughness);
                    }
                    let term = self.forward.update(process, &frame)?;
                    estimates.extend(
                        with_spread
                            .map(|with_spread| {
                                self.forward.estimate(process, &frame, term.extra, with_spread)
                            })
                            .transpose()?,
                    );
                }
            }
        }
        Ok(estimates)
    }

    fn discount_spikes(&mut self, process: &Process, frame: &mut Measurement) -> Result<()> {
        if self.gaugings < WARM_UP {
            return Ok(());
        }
        let expected = self.forward.expect(process)?;
        let mut weights = DVector::from_fn(process.size(), |i, _| frame.weight(i));
        for (i, (weight, astray)) in
            weights.iter_mut().zip(&mut self.astray).enumerate().filter(|(_, (weight, _))| **weight > 0.0)
        {
            *astray = if expected.surprise(i, frame.values[i]) > SPIKE { *astray + 1 } else { 0 };
            if (1..=LONGEST_SPIKE).contains(astray) {
                *weight = 0.0;
            }
        }
        if weights.iter().any(|&weight| weight != 1.0) {
            frame.sight = Sight::Weighted(weights);
        }
        Ok(())
    }

    /// Smooth motion hardly reaches a fourth difference, so what that shows far beyond the training
    /// frames' `usual` level is added noise.
    fn gauge_noise(&mut self, frame: &Measurement, usual: f64) {
        let seen = |i: usize| if frame.weight(i) > 0.0 { frame.values[i] } else { f64::NAN };
        let size = frame.values.len();
        self.recent.extend((0..size).map(seen));
        let jolts = jolts(&[DMatrix::from_vec(size, self.recent.len() / size, self.recent.clone())]);
        self.recent.drain(..jolts.len());
        let squares = jolts.as_slice().iter().map(|jolt| jolt * jolt).filter(|square| !square.is_nan());
        let (sum, count) = squares.fold((0.0, 0.0), |(sum, count), square| (sum + square, count + 1.0));
        if count > 0.0 {
            self.gaugings += 1;
            self.roughness += (sum / count - self.roughness) * NOISE_GAIN.max(1.0 / self.gaugings as f64);
            self.forward.extra = if self.roughness > 3.0 * usual { self.roughness - usual } else { 0.0 };
        }
    }
}
