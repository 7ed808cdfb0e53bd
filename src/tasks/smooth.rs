//! The posterior mean of the clean sequence, given all of its frames.

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::error::Result;
use crate::generator::real_depth;
use crate::inference::Estimate;
use crate::linalg::side_by_side;
use crate::model::fit::Goal;
use crate::model::render::latents_of;
use crate::model::{Body, Model, Settings};
use crate::sequence::{Clock, Sequence, Source, with_depth};
use crate::tiles;

/// A long sequence is smoothed in windows of this many frames, each with a margin of seen frames.
const WINDOW: usize = 4096;
const MARGIN: usize = 128;
/// Chains remember a season for many periods, so their windows and margins are longer.
const CHAINS_WINDOW: usize = 16_384;
const CHAINS_MARGIN: usize = 1024;

/// A sequence without its noise and gaps.
#[derive(Clone, Debug)]
pub struct Smoothed {
    /// The posterior mean, in the input's shape and units.
    pub mean: Sequence,
    /// The standard deviation of each value that would have been observed, if it was asked for.
    pub std: Option<Sequence>,
    /// The posterior mean of the latents, T×d. A tiled model has none.
    pub latents: Option<DMatrix<f64>>,
}

impl Smoothed {
    /// The pieces, one after another.
    pub(super) fn concat(mut pieces: Vec<Self>) -> Result<Self> {
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        let std: Option<Vec<_>> = pieces.iter().map(|piece| piece.std.clone()).collect();
        let latents: Option<Vec<_>> =
            pieces.iter().map(|piece| piece.latents.as_ref().map(DMatrix::transpose)).collect();
        Ok(Self {
            mean: Sequence::concat(&pieces.into_iter().map(|piece| piece.mean).collect::<Vec<_>>())?,
            std: std.map(|parts| Sequence::concat(&parts)).transpose()?,
            latents: latents.map(|parts| side_by_side(&parts).transpose()),
        })
    }
}

impl From<tiles::Smoothed> for Smoothed {
    fn from(piece: tiles::Smoothed) -> Self {
        Self { mean: piece.frames, std: piece.deviations, latents: None }
    }
}

/// Smooths a sequence with a model learned from that very sequence. For video that is a grid of
/// tiles, unless `settings` ask for other parts.
///
/// ```
/// use framefold::{Sequence, Settings, smooth};
///
/// let mut wave: Vec<f64> = (0..200).map(|t| (0.2 * f64::from(t)).sin()).collect();
/// wave[100..104].fill(f64::NAN);
/// let filled = smooth(&Sequence::new(wave, &[])?, &Settings::default(), false)?.mean;
/// assert!((filled.frame::<f64>(102)[0] - 20.4f64.sin()).abs() < 0.05);
/// # Ok::<(), framefold::Error>(())
/// ```
pub fn smooth(sequence: &Sequence, settings: &Settings, with_std: bool) -> Result<Smoothed> {
    settings.check()?;
    if sequence.image_shape().is_some() && settings.suit_tiles() {
        let denoiser = tiles::Denoiser::new(None, with_std, &settings.progress).with_noise(settings.noise);
        return Ok(denoiser.run(sequence)?.into());
    }
    Model::fit_for(std::slice::from_ref(sequence), settings, Goal::Denoising)?
        .smooth_whole(sequence, with_std)
}

/// `core` and up to `margin` seen frames on each side, however long a gap lies between.
fn with_margins(core: &Range<usize>, margin: usize, frames: &Sequence) -> Range<usize> {
    let seen = |&t: &usize| frames.frame::<f32>(t).iter().any(|value| !value.is_nan());
    (0..core.start).rev().filter(seen).take(margin).last().unwrap_or(core.start)
        ..(core.end..frames.len()).filter(seen).take(margin).last().map_or(core.end, |last| last + 1)
}

/// The values of `seen` where the `input` has one, and otherwise those of `unseen`.
fn where_seen(input: &Sequence, seen: &Sequence, unseen: &Sequence) -> Result<Sequence> {
    with_depth!(seen.values().depth(), T => {
        let mut values = seen.values().to_vec::<T>();
        for (t, frame) in values.chunks_mut(input.width()).enumerate() {
            let others = input.frame::<f32>(t).into_iter().zip(unseen.frame::<T>(t));
            frame.iter_mut().zip(others).filter(|(_, (given, _))| given.is_nan()).for_each(|(slot, (_, other))| *slot = other);
        }
        seen.with_values(values)
    })
}

impl Model {
    /// The sequence without its noise, whose level is estimated, and with its gaps filled.
    pub fn smooth(&self, sequence: &Sequence) -> Result<Smoothed> {
        self.smooth_whole(sequence, false)
    }

    /// As [`smooth`](Self::smooth), with standard deviations.
    pub fn smooth_with_std(&self, sequence: &Sequence) -> Result<Smoothed> {
        self.smooth_whole(sequence, true)
    }

    fn smooth_whole(&self, sequence: &Sequence, with_std: bool) -> Result<Smoothed> {
        let input = self.admit(sequence)?;
        let mut pieces = Vec::new();
        self.check_room(input.len() * (2 + 2 * usize::from(with_std)))?;
        self.smooth_admitted(&input, with_std, &mut |piece| {
            pieces.push(piece);
            Ok(())
        })?;
        let Smoothed { mean, std, latents } = Smoothed::concat(pieces)?;
        let source = Source { depth: input.pixel_depth(), ..input.source.clone() };
        Ok(Smoothed {
            mean: mean.with_source(source.clone()),
            std: std.map(|std| std.with_source(source)),
            latents,
        })
    }

    /// As [`smooth`](Self::smooth), giving the result to `sink` in pieces, so that it need not fit in memory.
    pub fn smooth_in_pieces(
        &self,
        sequence: &Sequence,
        with_std: bool,
        sink: &mut dyn FnMut(Smoothed) -> Result<()>,
    ) -> Result<()> {
        self.smooth_admitted(&self.admit(sequence)?, with_std, sink)
    }

    /// The `estimates` of `input` in its own units, with what ĝ leaves of a picture put back by `remainder`.
    pub(super) fn finish(
        &self,
        estimates: &[Estimate],
        input: &Sequence,
        with_std: bool,
        remainder: impl FnOnce(&Sequence) -> Result<tiles::Smoothed>,
    ) -> Result<Smoothed> {
        let depth = real_depth(input.values().depth());
        let source = Source { depth: input.pixel_depth(), ..input.source.clone() };
        let mut mean = self.with_exact_values(self.means(estimates, depth)?, input)?;
        let mut std = with_std.then(|| self.deviations(estimates, depth)).transpose()?;
        if input.image_shape().is_some() && !self.settings().paper {
            let whole = remainder(&mean)?;
            mean = whole.frames;
            std = std
                .zip(whole.deviations)
                .map(|(unseen, seen)| where_seen(input, &seen, &unseen))
                .transpose()?;
        }
        Ok(Smoothed {
            mean: mean.with_source(source.clone()),
            std: std.map(|std| std.with_source(source)),
            latents: Some(latents_of(estimates).transpose()),
        })
    }

    fn smooth_admitted(
        &self,
        frames: &Sequence,
        with_std: bool,
        sink: &mut dyn FnMut(Smoothed) -> Result<()>,
    ) -> Result<()> {
        let whole = match &self.fitted.body {
            Body::Whole(whole) => whole,
            Body::Tiled(model) => {
                let mut denoiser = tiles::Denoiser::new(Some(model), with_std, &self.progress);
                for start in (0..frames.len()).step_by(16) {
                    denoiser
                        .push(&frames.slice(start..frames.len().min(start + 16)))?
                        .into_iter()
                        .try_for_each(|piece| sink(piece.into()))?;
                }
                return denoiser.finish()?.into_iter().try_for_each(|piece| sink(piece.into()));
            }
        };
        let [window, margin] = if whole.process.prior.groups().is_empty() {
            [WINDOW, MARGIN]
        } else {
            [CHAINS_WINDOW, CHAINS_MARGIN]
        };
        let refiner = self.refiner()?;
        let estimate = |core: &Range<usize>| -> Result<Vec<Estimate>> {
            let span = with_margins(core, margin, frames);
            let measured = whole.basis.measure(&frames.slice(span.clone()), &mut Clock::default())?;
            let mut estimates = whole.process.smooth(measured, with_std, refiner)?;
            Ok(estimates.drain(core.start - span.start..core.end - span.start).collect())
        };
        let cores: Vec<Range<usize>> =
            (0..frames.len()).step_by(window).map(|start| start..frames.len().min(start + window)).collect();
        let mut done = 0;
        for cores in cores.chunks(rayon::current_num_threads()) {
            self.progress.advance("smoothing", done, frames.len())?;
            for estimates in cores.par_iter().map(estimate).collect::<Result<Vec<_>>>()? {
                for estimates in estimates.chunks(tiles::remainder_windows(frames, estimates.len())) {
                    let input = frames.slice(done..done + estimates.len());
                    sink(self.finish(estimates, &input, with_std, |mean| {
                        tiles::smooth_remainder(&input, mean, with_std, &self.progress)
                    })?)?;
                    done += estimates.len();
                    self.progress.advance("smoothing", done, frames.len())?;
                }
            }
        }
        Ok(())
    }
}
