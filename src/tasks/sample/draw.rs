//! Draws from a model: a latent path from its dynamics, decoded by ĝ.

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;

use super::footage::{Camera, Footage};
use super::joins::{Joins, Pace};
use super::retime::{Moment, retimed};
use super::texture::Texture;
use crate::error::{Error, Result};
use crate::generator::{Blend, render};
use crate::linalg::{blend_columns, side_by_side, squared_distance};
use crate::model::Model;
use crate::model::process::{Prior, Purpose, Wanted};
use crate::model::whole::Whole;
use crate::sequence::{Clock, Depth, Scalar, Sequence, with_depth};

const MOST_FRAMES: usize = 100_000_000;
/// The frames over which the last given frame's difference from the model's own fades away.
const HANDOVER: usize = 10;
/// The training frames from which chains learn where they are.
const LEAD_IN: usize = 2048;

/// How to draw a sample.
///
/// ```
/// use framefold::{Model, SampleOptions, Settings, scenes};
///
/// let model = Model::fit_for_sampling(&[scenes::flag(100, 16, 15.0, 1).frames], &Settings::default())?;
/// let options = SampleOptions { frames: 60, looped: true, ..SampleOptions::default() };
/// assert_eq!(model.sample_with(&options)?.frames.len(), 60);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SampleOptions {
    /// Its length.
    pub frames: usize,
    /// The same seed gives the same sample, with any number of threads.
    pub seed: u64,
    /// Makes the last frame lead into the first.
    pub looped: bool,
    /// The latent steps in each frame: 0.5 is half speed.
    pub speed: f64,
    /// Below 1 the sample is more faithful, and above 1 more adventurous.
    pub temperature: f64,
    /// The plain ancestral draw from the density that scores sequences, with no steering.
    pub exact: bool,
    /// Gives each part of a video that moves on its own a path of its own. It is on by default.
    pub regions: bool,
    /// Whether a hand-held clip's texture is steadied.
    pub camera: Camera,
    /// A sequence to continue. The picture then stays in one piece, and the camera's motion is kept.
    pub from: Option<Sequence>,
}

impl Default for SampleOptions {
    fn default() -> Self {
        Self {
            frames: 300,
            seed: 0,
            looped: false,
            speed: 1.0,
            temperature: 1.0,
            exact: false,
            regions: true,
            camera: Camera::Still,
            from: None,
        }
    }
}

pub(in crate::tasks) fn check_length(frames: usize) -> Result<()> {
    if (1..=MOST_FRAMES).contains(&frames) {
        return Ok(());
    }
    Err(Error::Usage(format!("--frames {frames} is past the limit: it must be from 1 to {MOST_FRAMES}")))
}

impl SampleOptions {
    /// Fails if an option is out of range, or contradicts another.
    pub fn check(&self) -> Result<()> {
        check_length(self.frames)?;
        let problem = match self {
            Self { speed, .. } if !(0.01..=100.0).contains(speed) => {
                "--speed is past the limit: it must be from 0.01 to 100"
            }
            Self { temperature, .. } if !(0.0..=10.0).contains(temperature) => {
                "--temperature is past the limit: it must be from 0 to 10"
            }
            Self { exact: true, looped: true, .. } => "--loop steers the draw, so it cannot go with --exact",
            Self { from: Some(_), looped: true, .. } => "--from cannot go with --loop",
            _ => return Ok(()),
        };
        Err(Error::Usage(problem.into()))
    }
}

/// Frames drawn from a model, without sensor noise.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The frames, of the type that the model was fitted to.
    pub frames: Sequence,
    /// Their latent path, T×d. Where regions take their own paths, it is the liveliest one's.
    pub latents: DMatrix<f64>,
}

impl Whole {
    /// The joins of the dynamics' own graph, or of one over the latents where they have none.
    fn joins(&self, pace: Pace) -> Joins {
        let latents = &self.frames.latents;
        match self.process.prior.successors() {
            Some(successors) => Joins::new(&successors.graph, latents, pace),
            None => Joins::among(latents, &self.timeline, pace),
        }
    }

    /// The latents of each blend, a frame to a column.
    fn latents_of(&self, blends: &[Blend]) -> DMatrix<f64> {
        let mut latents = DMatrix::zeros(self.dim(), blends.len());
        latents
            .as_mut_slice()
            .chunks_mut(self.dim())
            .zip(blends)
            .for_each(|(latent, blend)| blend_columns(&self.frames.latents, blend, latent));
        latents
    }
}

impl Model {
    /// A sample of so many `frames`, with the default options.
    pub fn sample(&self, frames: usize, rng: &mut dyn RngCore) -> Result<Sequence> {
        Ok(self
            .sample_with(&SampleOptions { frames, seed: rng.next_u64(), ..SampleOptions::default() })?
            .frames)
    }

    /// A sample and its latent path.
    pub fn sample_with(&self, options: &SampleOptions) -> Result<Sample> {
        options.check()?;
        self.check_room(options.frames)?;
        let mut frames = Vec::new();
        let mut latents = Vec::new();
        self.sample_in_pieces(options, &mut |piece| {
            frames.push(piece.frames);
            latents.push(piece.latents.transpose());
            Ok(())
        })?;
        Ok(Sample { frames: Sequence::concat(&frames)?, latents: side_by_side(&latents).transpose() })
    }

    /// As [`sample_with`](Self::sample_with), giving the sample to `sink` in pieces, in constant memory.
    pub fn sample_in_pieces(
        &self,
        options: &SampleOptions,
        sink: &mut dyn FnMut(Sample) -> Result<()>,
    ) -> Result<()> {
        options.check()?;
        let whole = self.whole()?;
        let depth = self.fitted.medium.stored;
        // Linear dynamics wander off the training frames, between which video blurs.
        let is_linear = matches!(whole.process.prior, Prior::Linear(_));
        let steer = whole.process.prior.successors().is_some()
            || (is_linear && self.shape().len() > 1 && !self.settings().paper);
        let mut emit = |next: &mut dyn FnMut(usize, usize) -> Result<(Sequence, DMatrix<f64>)>| {
            let size = ((1 << 20) / self.shape().iter().product::<usize>())
                .clamp(rayon::current_num_threads(), 4096.max(rayon::current_num_threads()));
            for done in (0..options.frames).step_by(size) {
                self.progress.advance("sampling", done, options.frames)?;
                let (frames, latents) = next(done, size.min(options.frames - done))?;
                sink(Sample {
                    frames: frames.with_source(self.fitted.medium.source()),
                    latents: latents.transpose(),
                })?;
            }
            self.progress.advance("sampling", options.frames, options.frames)
        };
        if options.exact || !(steer || options.looped) {
            let mut path = self.ancestral(options)?;
            return emit(&mut |_, count| {
                let steps = DMatrix::from_columns(&path.by_ref().take(count).collect::<Vec<_>>());
                Ok((self.drawn(&steps, depth)?, steps.rows(0, whole.dim()).into()))
            });
        }
        let is_free = options.from.is_none();
        let footage = match Footage::of(self)? {
            Some(footage) if is_free && options.camera == Camera::Still => Some(footage.steadied(self)?),
            footage => footage,
        };
        let regions = match &footage {
            Some(footage) if is_free => footage.regions(options.regions)?,
            _ => Vec::new(),
        };
        let joins = match &footage {
            None => vec![whole.joins(Pace::BLENDED)],
            Some(_) if regions.is_empty() => vec![whole.joins(Pace::MORPHED)],
            Some(Footage { timeline, .. }) => {
                regions.iter().map(|region| Joins::among(&region.latents, timeline, Pace::MORPHED)).collect()
            }
        };
        let handover = options.from.as_ref().map(|past| self.handover(past, &joins[0])).transpose()?;
        let start = handover.as_ref().map(|(anchor, _)| *anchor);
        let mut others = StdRng::seed_from_u64(options.seed);
        let seeds = std::iter::successors(Some(options.seed), |_| Some(others.next_u64()));
        let paths = joins.iter().zip(seeds).map(|(joins, seed)| joins.path(start, options, seed));
        let mut paths = paths.collect::<Result<Vec<_>>>()?;
        let mut texture = footage.as_ref().map(|footage| Texture::new(footage, &regions));
        emit(&mut |done, count| {
            let moments: Vec<Vec<_>> = paths.iter_mut().map(|path| path.take(count).collect()).collect();
            let mut blends: Vec<Blend> = moments[0].iter().map(Moment::blend).collect();
            let mut frames = match &mut texture {
                Some(texture) => Sequence::new(texture.frames(&moments)?, self.shape())?,
                None => render(&self.frames, &blends, depth)?,
            };
            if let Some((_, offset)) = handover.as_ref().filter(|_| done < HANDOVER) {
                frames = with_fading_offset(&frames, offset, done, depth)?;
            }
            if let Some(footage) = &footage {
                blends.iter_mut().flatten().for_each(|(frame, _)| *frame = footage.original(*frame));
            }
            Ok((frames, whole.latents_of(&blends)))
        })?;
        texture.inspect(|texture| self.progress.note(&texture.novelty()));
        Ok(())
    }

    /// The steps of a plain draw. Known inputs are those of the last training stretch, over and over.
    /// Chains go on from its end, since that is where their levels and seasons are known.
    fn ancestral(&self, options: &SampleOptions) -> Result<impl Iterator<Item = DVector<f64>>> {
        let whole = self.whole()?;
        let has_chains = !whole.process.prior.groups().is_empty();
        let last = whole.timeline.sequences().last().filter(|_| has_chains || whole.process.inputs.is_some());
        let last = last
            .unwrap_or_default()
            .map(|index| Ok(self.frames.frame(index)?.to_vec::<f64>()))
            .collect::<Result<Vec<_>>>()?;
        let mut run =
            options.from.as_ref().map_or_else(|| self.start(Purpose::Filtering), |past| self.after(past))?;
        if has_chains && options.from.is_none() {
            let recent = Sequence::new(last[last.len().saturating_sub(LEAD_IN)..].concat(), self.shape())?;
            self.follow(&mut run, &mut Clock::default(), &recent, Wanted::Nothing, |_, _| Ok(()))?;
        }
        let inputs: Vec<Vec<f64>> = last.iter().map(|frame| self.inputs_in(frame)).collect();
        let mut draw = run.path(options.temperature, options.seed);
        let mut path = (0..)
            .map(move |t: usize| draw(inputs.get(t % inputs.len().max(1)).map_or(&[], Vec::as_slice)))
            .peekable();
        // The first step of a retimed path is only a past to interpolate from.
        let first = path.peek().cloned();
        let mix =
            |moment: Moment<DVector<f64>>| moment.weighted().map(|(latent, share)| latent * share).sum();
        Ok(retimed(first.into_iter().chain(path), options.speed).map(mix))
    }

    /// The training frame at which to take over from `past`, and how the last given frame differs from it.
    fn handover(&self, past: &Sequence, joins: &Joins) -> Result<(usize, Vec<f64>)> {
        let whole = self.whole()?;
        let past = self.admit(past)?;
        let tail = past.slice(past.len().saturating_sub(128)..past.len());
        let recent = self.embed(&tail)?.transpose();
        let unlike = |anchor: &usize| {
            let at = |back: usize| {
                squared_distance(
                    recent.column(recent.ncols() - 1 - back).as_slice(),
                    whole.frames.latents.column(whole.timeline.shift(*anchor, -(back as isize))).as_slice(),
                )
            };
            (0..recent.ncols().min(4)).map(at).sum::<f64>()
        };
        let anchor = joins.live_frames().min_by(|a, b| unlike(a).total_cmp(&unlike(b))).unwrap_or(0);
        let own = self.frames.frame(anchor)?.to_vec::<f64>();
        Ok((
            anchor,
            tail.frame::<f64>(tail.len() - 1)
                .iter()
                .zip(own)
                .map(|(given, own)| if given.is_nan() { 0.0 } else { given - own })
                .collect(),
        ))
    }
}

/// Adds `offset` to frames that begin `done` frames after a handover, fading it out.
fn with_fading_offset(frames: &Sequence, offset: &[f64], done: usize, depth: Depth) -> Result<Sequence> {
    let share = |t: usize| (1.0 - (done + t + 1) as f64 / (HANDOVER + 1) as f64).max(0.0);
    let shifted = frames
        .values()
        .to_vec::<f64>()
        .into_iter()
        .enumerate()
        .map(|(i, value)| value + share(i / offset.len()) * offset[i % offset.len()]);
    with_depth!(depth, T => frames.with_values(shifted.map(T::nearest).collect::<Vec<T>>()))
}
