//! Filtering: each frame's estimate from the past alone, in constant memory.

use nalgebra::{DMatrix, DVector};

use super::Model;
use super::render::latents_of;
use crate::basis::{Measurement, Sight};
use crate::error::Result;
use crate::generator::{Estimate, real_depth};
use crate::process::Forward;
use crate::sequence::{Sequence, Source};

/// A value further than this from its prediction, in standard deviations, is taken for a spike …
const SPIKE: f64 = 8.0;
/// … unless it stays there for more frames than this.
const LONGEST_SPIKE: usize = 2;
/// The weight of the latest frame in a series' estimated noise level, once that has settled.
const NOISE_GAIN: f64 = 0.03;

/// What a [`Tracker`] made of some frames.
#[derive(Clone, Debug)]
pub struct Tracked {
    /// Each frame without its noise and gaps.
    pub mean: Sequence,
    /// The standard deviation of each value that would have been observed, if it was asked for.
    pub std: Option<Sequence>,
    /// The filtered latents, T×d. A tiled model has none.
    pub latents: Option<DMatrix<f64>>,
}

/// Follows a sequence as it arrives.
///
/// ```
/// use framefold::{Model, Settings, scenes};
///
/// let model = Model::fit(&[scenes::roll(600, 1).frames], &Settings::default())?;
/// let (mut tracker, live) = (model.tracker()?, scenes::roll(20, 2).frames);
/// for t in 0..live.len() {
///     assert_eq!(tracker.push(&live.slice(t..t + 1))?.mean.len(), 1);
/// }
/// # Ok::<(), framefold::Error>(())
/// ```
pub struct Tracker {
    model: Model,
    with_std: bool,
    pub(super) forward: Forward,
    /// The time step of the last frame, where frames have time stamps.
    step: Option<usize>,
    /// For each channel, the frames in a row for which it has been far from its prediction.
    astray: Vec<usize>,
    frames_seen: usize,
    /// The last few values of a series, and the mean square of their fourth differences over 70.
    recent: Vec<DVector<f64>>,
    roughness: f64,
}

impl Model {
    /// A tracker at the start of a sequence.
    pub fn tracker(&self) -> Result<Tracker> {
        let whole = self.whole()?;
        let (forward, astray) = (Forward::new(&whole.process, 0.0)?, vec![0; whole.basis.len()]);
        Ok(Tracker {
            model: self.clone(),
            with_std: false,
            forward,
            step: None,
            astray,
            frames_seen: 0,
            recent: Vec::new(),
            roughness: 0.0,
        })
    }

    /// Each frame's estimate, given the frames up to it.
    pub fn filter(&self, sequence: &Sequence) -> Result<Tracked> {
        self.check_room(sequence.len())?;
        self.tracker()?.push(sequence)
    }
}

impl Tracker {
    /// Makes it give standard deviations too.
    pub fn with_std(self, with_std: bool) -> Self {
        Self { with_std, ..self }
    }

    /// Takes the next frames, one or many.
    pub fn push(&mut self, frames: &Sequence) -> Result<Tracked> {
        let input = self.model.admit(frames)?;
        let (estimates, depth) = (self.advance(&input, true)?, real_depth(input.values().depth()));
        let source = Source { depth: input.pixel_depth(), ..input.source.clone() };
        let std = self
            .with_std
            .then(|| self.model.deviations(&estimates, depth))
            .transpose()?
            .map(|std| std.with_source(source.clone()));
        Ok(Tracked {
            mean: self.model.means(&estimates, depth)?.with_source(source),
            std,
            latents: Some(latents_of(&estimates).transpose()),
        })
    }

    /// Takes in admitted frames, and returns their estimates if they are `wanted`.
    pub(super) fn advance(&mut self, input: &Sequence, wanted: bool) -> Result<Vec<Estimate>> {
        let model = self.model.clone();
        let (whole, mut estimates) = (model.whole()?, Vec::new());
        for (skipped, run) in input.unbroken_runs(&mut self.step) {
            self.forward.skip(&whole.process, skipped)?;
            for mut frame in whole.basis.measure(&run)? {
                model.progress.check()?;
                self.forward.predict(&whole.process)?;
                if whole.basis.units.is_narrow() {
                    self.discount_spikes(&mut frame)?;
                    self.gauge_noise(&frame)?;
                }
                let term = self.forward.update(&whole.process, &frame)?;
                if wanted {
                    estimates.push(self.forward.estimate(
                        &whole.process,
                        &frame,
                        term.extra,
                        self.with_std,
                    )?);
                }
            }
        }
        Ok(estimates)
    }

    fn discount_spikes(&mut self, frame: &mut Measurement) -> Result<()> {
        let process = &self.model.whole()?.process;
        let expected = self.forward.estimate(
            process,
            &Measurement::missing(process.size()),
            self.forward.extra,
            true,
        )?;
        let mut weights = DVector::from_fn(process.size(), |i, _| frame.weight(i));
        for (i, (weight, astray)) in
            weights.iter_mut().zip(&mut self.astray).enumerate().filter(|(_, (weight, _))| **weight > 0.0)
        {
            *astray = if expected.surprise(i, frame.values[i]) > SPIKE { *astray + 1 } else { 0 };
            // Until the noise level is known, nothing can be called a spike.
            if (1..=LONGEST_SPIKE).contains(astray) && self.frames_seen > 8 {
                *weight = 0.0;
            }
        }
        if weights.iter().any(|&weight| weight != 1.0) {
            frame.sight = Sight::Weighted(weights);
        }
        Ok(())
    }

    /// Smooth motion hardly reaches a fourth difference, so what that shows beyond the training
    /// frames' own is added noise.
    fn gauge_noise(&mut self, frame: &Measurement) -> Result<()> {
        self.recent.push(DVector::from_fn(frame.values.len(), |i, _| {
            if frame.weight(i) > 0.0 { frame.values[i] } else { f64::NAN }
        }));
        if let [.., a, b, c, d, e] = self.recent.as_slice() {
            let squares: Vec<f64> = (a + e - (b + d) * 4.0 + c * 6.0)
                .iter()
                .map(|value| value * value / 70.0)
                .filter(|square| !square.is_nan())
                .collect();
            if !squares.is_empty() {
                self.frames_seen += 1;
                self.roughness += (squares.iter().sum::<f64>() / squares.len() as f64 - self.roughness)
                    * NOISE_GAIN.max(1.0 / self.frames_seen as f64);
                let usual = self.model.whole()?.roughness;
                self.forward.extra = if self.roughness > 3.0 * usual { self.roughness - usual } else { 0.0 };
            }
            self.recent.remove(0);
        }
        Ok(())
    }
}
