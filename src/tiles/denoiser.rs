//! Smoothing a clip of any length: overlapping windows of frames, each split at its cuts.

use std::collections::VecDeque;

use rayon::prelude::*;

use super::Tiles;
use super::units::{Units, image_shape};
use super::window::{Role, Window};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::{Depth, Scalar, Sequence, Source, Values};

/// The memory for a window, unless that would give fewer or more frames than `WINDOW_FRAMES` allows.
const WINDOW_BYTES: usize = 800_000_000;
pub(super) const WINDOW_FRAMES: [usize; 2] = [8, 320];
/// A longer gap in the time stamps is taken to be this long.
const LONGEST_GAP: usize = 8;

/// A run of smoothed frames. They are `f64` if the input was, and otherwise `f32`.
#[derive(Clone, Debug)]
pub struct Smoothed {
    /// The posterior mean, in the input's units.
    pub frames: Sequence,
    /// The standard deviation of each value that would be observed, noise included, if it was asked for.
    pub deviations: Option<Sequence>,
    /// The standard deviation of the noise that was found.
    pub noise: f64,
}

impl Smoothed {
    fn slice(&self, range: std::ops::Range<usize>) -> Self {
        let deviations = self.deviations.as_ref().map(|deviations| deviations.slice(range.clone()));
        Self { frames: self.frames.slice(range), deviations, noise: self.noise }
    }

    pub(super) fn concat(parts: &[Self]) -> Result<Self> {
        let frames = join(parts.iter().map(|part| &part.frames))?;
        let deviations = parts[0]
            .deviations
            .as_ref()
            .map(|_| join(parts.iter().flat_map(|part| &part.deviations)))
            .transpose()?;
        let noise =
            parts.iter().map(|part| part.noise * (part.frames.len() as f64 / frames.len() as f64)).sum();
        Ok(Self { frames, deviations, noise })
    }

    /// Fades from this estimate to a `later` one of the same frames.
    fn fade(&self, later: &Self) -> Result<Self> {
        let fade = |from: &Sequence, to: &Sequence| {
            let values = match to.values().depth() {
                Depth::F64 => faded::<f64>(from, to),
                _ => faded::<f32>(from, to),
            };
            to.with_values(values)
        };
        let deviations: Option<Result<_>> =
            self.deviations.as_ref().zip(later.deviations.as_ref()).map(|(from, to)| fade(from, to));
        Ok(Self {
            frames: fade(&self.frames, &later.frames)?,
            deviations: deviations.transpose()?,
            noise: later.noise,
        })
    }
}

fn faded<T: Scalar>(from: &Sequence, to: &Sequence) -> Values {
    let mut values = to.values().to_vec::<T>();
    values.par_chunks_mut(to.width()).enumerate().for_each(|(t, frame)| {
        let share = (t as f64 + 0.5) / to.len() as f64;
        for (slot, from) in frame.iter_mut().zip(from.frame::<T>(t)) {
            *slot = T::nearest(from.into() + share * ((*slot).into() - from.into()));
        }
    });
    values.into()
}

/// The frames like these that fit in a window. All their planes are held, and three more of the one at work.
pub(super) fn most_frames(like: &Sequence) -> usize {
    let channels = like.image_shape().map_or(1, |shape| shape[2]);
    let pixels = if like.is_planar() { like.width() * 2 / 3 } else { like.width() / channels };
    (WINDOW_BYTES / (size_of::<f32>() * (like.width() + 3 * pixels))).max(WINDOW_FRAMES[0])
}

/// The frames that a window shares with the next.
fn overlap(window: usize) -> usize {
    (window / 8).clamp(2, 16)
}

/// The parts end to end, with no copy if there is only one.
fn join<'a>(parts: impl IntoIterator<Item = &'a Sequence>) -> Result<Sequence> {
    let parts: Vec<Sequence> = parts.into_iter().cloned().collect();
    if let [only] = &parts[..] { Ok(only.clone()) } else { Sequence::concat(&parts) }
}

/// Takes frames in pieces and gives smoothed frames back in pieces, in memory that does not grow with
/// the length of the clip. The result does not depend on how the input is divided.
///
/// Frames are smoothed in overlapping windows of up to 320 frames, fewer for large frames, and the
/// noise is estimated in each. No estimate reaches across a cut between scenes.
pub struct Denoiser<'a> {
    model: Option<&'a Tiles>,
    deviations: bool,
    noise: Option<f64>,
    progress: Progress,
    /// The frames from the start of the next window on.
    waiting: Vec<Sequence>,
    /// The index in the clip of the first of them.
    first: usize,
    /// The last window's estimate of the frames that it shares with the next.
    overlap: Option<Smoothed>,
    /// The inputs whose results are still to come, each after so many frames that stand for a gap.
    awaited: VecDeque<(usize, Sequence)>,
    /// The time step of the last frame, where frames have time stamps.
    step: Option<usize>,
    /// The length of the clip, or 0 if it is not known.
    total: usize,
}

impl<'a> Denoiser<'a> {
    /// Smooths under `model` or, with none, under tiles that are learned from each scene of each window.
    pub fn new(model: Option<&'a Tiles>, deviations: bool, progress: &Progress) -> Self {
        let progress = progress.clone();
        Self {
            model,
            deviations,
            noise: None,
            progress,
            waiting: Vec::new(),
            first: 0,
            overlap: None,
            awaited: VecDeque::new(),
            step: None,
            total: 0,
        }
    }

    /// Sets the standard deviation of the noise to take out, in place of what is measured. A low one leaves grain.
    pub fn with_noise(self, noise: Option<f64>) -> Self {
        Self { noise, ..self }
    }

    /// Takes the next frames, and returns those that are now final, in order. Often there are none.
    pub fn push(&mut self, frames: &Sequence) -> Result<Vec<Smoothed>> {
        image_shape(frames)?;
        self.waiting.first().map_or(Ok(()), |first| first.check_same_shape(frames))?;
        frames.check_finite_from(self.first + self.buffered())?;
        for (skipped, run) in
            frames.unbroken_runs(&mut self.step).into_iter().filter(|(_, run)| !run.is_empty())
        {
            let absent = skipped.min(LONGEST_GAP);
            if absent > 0 {
                let source = Source { depth: run.pixel_depth(), ..run.source.for_new_frames() };
                self.waiting.push(
                    Sequence::new(vec![f32::NAN; absent * run.width()], run.shape())?.with_source(source),
                );
            }
            self.waiting.push(run.clone());
            self.awaited.push_back((absent, run));
        }
        let window = most_frames(frames).min(WINDOW_FRAMES[1]);
        let mut done = Vec::new();
        // The wait for half a window more keeps the last window from being short.
        while self.buffered() > window + window / 2 {
            done.extend(self.advance(window, overlap(window))?);
        }
        Ok(done)
    }

    /// Returns the rest of the frames.
    pub fn finish(mut self) -> Result<Vec<Smoothed>> {
        let Some(most) = self.waiting.first().map(most_frames) else { return Ok(Vec::new()) };
        let mut done = Vec::new();
        if self.buffered() > most {
            done = self.advance((self.buffered() + overlap(most)) / 2, overlap(most))?;
        }
        done.extend(self.advance(self.buffered(), 0)?);
        Ok(done)
    }

    /// Smooths a whole clip.
    pub(crate) fn run(mut self, frames: &Sequence) -> Result<Smoothed> {
        if frames.is_empty() {
            return Err(Error::Data(format!("{} has no frames", frames.name())));
        }
        self.total = frames.len();
        let mut parts = self.push(frames)?;
        parts.extend(self.finish()?);
        let Smoothed { frames: mean, deviations, noise } = Smoothed::concat(&parts)?;
        let source = Source { depth: mean.source.depth, ..frames.source.clone() };
        Ok(Smoothed {
            deviations: deviations.map(|all| all.with_source(source.clone())),
            frames: mean.with_source(source),
            noise,
        })
    }

    fn buffered(&self) -> usize {
        self.waiting.iter().map(Sequence::len).sum()
    }

    /// Smooths a window of `length`, and holds back its last `shared` frames for the next.
    fn advance(&mut self, length: usize, shared: usize) -> Result<Vec<Smoothed>> {
        let mut start = 0;
        let mut inside = Vec::new();
        let mut later = Vec::new();
        for piece in &self.waiting {
            let [kept, end] = [length - shared, length].map(|at| at.saturating_sub(start).min(piece.len()));
            inside.extend((end > 0).then(|| piece.slice(0..end)));
            later.extend((kept < piece.len()).then(|| piece.slice(kept..piece.len())));
            start += piece.len();
        }
        let mut window = join(&inside)?;
        let name = window.source.name.take();
        let last = self.first + length - 1;
        window.source.name =
            Some(format!("{}, from frame {} to {last},", name.as_deref().unwrap_or("the input"), self.first));
        window.source.depth = inside.iter().find_map(Sequence::pixel_depth);
        let smoothed = self.smooth(&window)?;
        let faded = self.overlap.as_ref().map_or(0, |overlap| overlap.frames.len());
        let mut done = Vec::from_iter(
            self.overlap.take().map(|overlap| overlap.fade(&smoothed.slice(0..faded))).transpose()?,
        );
        done.push(smoothed.slice(faded..length - shared));
        // Fading a run into itself copies it, which lets the rest of the window go.
        let tail = smoothed.slice(length - shared..length);
        self.overlap = (shared > 0).then(|| tail.fade(&tail)).transpose()?;
        (self.waiting, self.first) = (later, self.first + length - shared);
        self.progress.advance("smoothing", self.first, self.total)?;
        Ok(done.iter().flat_map(|piece| self.like_inputs(piece)).collect())
    }

    /// The next results without the frames that stood for gaps, and with the records of their inputs.
    fn like_inputs(&mut self, piece: &Smoothed) -> Vec<Smoothed> {
        let mut parts = Vec::new();
        let mut at = 0;
        while let Some((absent, input)) = self.awaited.front_mut().filter(|_| at < piece.frames.len()) {
            let passed = (*absent).min(piece.frames.len() - at);
            *absent -= passed;
            at += passed;
            let taken = input.len().min(piece.frames.len() - at);
            let mut part = piece.slice(at..at + taken);
            for frames in [&mut part.frames].into_iter().chain(&mut part.deviations) {
                frames.source = Source { depth: input.pixel_depth(), ..input.slice(0..taken).source };
            }
            parts.extend((taken > 0).then_some(part));
            at += taken;
            *input = input.slice(taken..input.len());
            if input.is_empty() {
                self.awaited.pop_front();
            }
        }
        parts
    }

    fn smooth(&self, frames: &Sequence) -> Result<Smoothed> {
        let units = match self.model {
            Some(model) => model.units.admit(frames).map(|()| model.units.clone())?,
            None => Units::of(std::slice::from_ref(frames))?.with_luma_of(frames),
        };
        let mut window = Window::new(&units, frames, Role::Alone, &self.progress)?;
        if self.first == 0 {
            self.progress.note(&format!("found {}", window.describe()));
        }
        self.noise.into_iter().for_each(|noise| window.set_deviation(noise));
        let noise = window.deviation();
        let (frames, deviations) = window.smooth(self.model, self.deviations, &self.progress)?;
        Ok(Smoothed { frames, deviations, noise })
    }
}

/// Denoises a clip with no model, and fills its missing pixels. See [`Denoiser`].
pub fn denoise(frames: &Sequence, deviations: bool, progress: &Progress) -> Result<Smoothed> {
    Denoiser::new(None, deviations, progress).run(frames)
}
