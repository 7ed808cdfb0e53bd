//! The passes over one plane: a pilot estimate under the cosines, each tube's own model learned from
//! the pilot, and the posterior mean under that model.

use std::ops::Range;

use rayon::prelude::*;

use super::basis::{Basis, Cosines};
use super::blend::{Estimate, TubeEstimate, blend};
use super::chains::{ChainSmoother, Chains, LANE_GROUP, Sensor};
use super::grid::Grid;
use super::jitter::Jitter;
use super::lanes::{
    LANES, Lanes, Series, average, combine, lagged_products, matrix, missing_lanes, set_lanes, subtract,
    total, transform,
};
use super::noise::{Brightness, Noise};
use super::tubes::{Tube, still_tubes};
use crate::error::Result;
use crate::flow::{Filled, Image, fill};
use crate::linalg::vectorised;
use crate::progress::Progress;

/// The rounds of fitting the process variances. A model from other frames gets one more.
const ROUNDS: usize = 2;
/// The frames for each principal component of a tube: to smooth those very frames, and to predict others.
const FRAMES_EACH: [usize; 2] = [2, 32];
/// The least variance of a chain, in noise variances: in a model, and in the pilot.
const FLOOR: f32 = 0.01;
const PILOT_FLOOR: f32 = 0.025;
/// Below this variance, in the same units, a latent is all but still.
const STILL: f32 = 0.04;
/// The squared standard score from which a coefficient of a mean is more than noise.
const SIGNIFICANT: f32 = 6.25;
/// A tube's brightness is averaged over so many frames on each side, so that its own noise does not set its weight.
const STEADIED: usize = 3;
const PILOT_REFILLS: Refills = Refills { rounds: 9, first_error: 48.0 };
const REFILLS: Refills = Refills { rounds: 5, first_error: 1.0 };

/// How narrow holes are filled: in rounds, each of which trusts the last one's filling more.
struct Refills {
    rounds: i32,
    first_error: f32,
}

impl Refills {
    /// The variance of the errors in the filling, as a multiple of the tile's own.
    fn error(&self, round: i32) -> f32 {
        self.first_error * 0.45f32.powi(round)
    }
}

/// One tile's model: y = mean + basis · z + noise, with a chain for each latent.
#[derive(Clone, Debug)]
pub(super) struct Tile {
    pub mean: Lanes,
    pub basis: Basis,
    pub chains: Chains,
}

/// One plane of noisy frames.
pub(super) struct Noisy<'a> {
    grid: &'a Grid,
    cosines: Cosines,
    /// Wide holes are filled along the motion, and count as seen. Narrow ones are missing.
    plane: Vec<Image>,
    /// The variance of that filling's error, if there are wide holes.
    fill_variances: Vec<Image>,
    /// Values for the missing pixels, if there are any.
    guess: Option<Vec<Image>>,
    scenes: &'a [Range<usize>],
    noise: &'a Noise,
    brightness: &'a Brightness,
    progress: &'a Progress,
    /// Whether its own values are the brightness, so that each pixel's noise is known.
    pub is_brightness: bool,
}

/// A thread's memory for one tube at a time.
#[derive(Default)]
struct Scratch {
    /// The frames of the tube, with its holes filled.
    pixels: Series,
    /// For each frame, a bit for each hole.
    holes: Vec<u64>,
    /// The runs of its frames that follow one another.
    segments: Vec<Range<usize>>,
    /// The variance of the noise in each frame, and its mean.
    noises: Vec<f32>,
    noise: f32,
    /// The variance of the noise in the tube's mean over time.
    mean_noise: f32,
    latents: Series,
    spare: Series,
    vectors: Series,
    precisions: Vec<f32>,
    smoother: ChainSmoother,
    jitter: Jitter,
    /// What its pixels were multiplied by, to make their noise alike.
    whitening: Option<Lanes>,
}

impl<'a> Noisy<'a> {
    pub fn new(
        grid: &'a Grid,
        plane: Vec<Image>,
        scenes: &'a [Range<usize>],
        noise: &'a Noise,
        brightness: &'a Brightness,
        progress: &'a Progress,
    ) -> Self {
        let cosines = Cosines::new(&[grid.rows.side, grid.columns.side]);
        Self {
            grid,
            cosines,
            plane,
            fill_variances: Vec::new(),
            guess: None,
            scenes,
            noise,
            brightness,
            progress,
            is_brightness: false,
        }
    }

    /// Guesses at the holes, which must come first. Unless some tube `follows` motion, a lost frame is left to the chains.
    pub fn fill(&mut self, follows: bool) -> Result<()> {
        let mut guess = Vec::new();
        for scene in if self.plane.par_iter().any(Image::has_holes) { self.scenes } else { &[] } {
            let filled = fill(&self.plane[scene.clone()], self.progress)?;
            for (seen, Filled { image, mut variance }) in self.plane[scene.clone()].iter_mut().zip(filled) {
                if !follows && seen.is_lost() {
                    variance.values.fill(0.0);
                }
                *seen = seen
                    .or(&image
                        .zip(&variance, |value, variance| if variance > 0.0 { value } else { f32::NAN }));
                self.fill_variances.push(variance);
                guess.push(image);
            }
        }
        self.guess = self.plane.par_iter().any(Image::has_holes).then_some(guess);
        Ok(())
    }

    /// The model of each tile, from all the scenes.
    pub fn learn(mut self) -> Result<Vec<Tile>> {
        let tubes = still_tubes(self.grid, 0..self.plane.len());
        let pilot = self.pilot(&tubes.iter().collect::<Vec<_>>())?;
        let learn = |scratch: &mut Scratch, tube: &Tube| {
            self.progress.check().map(|()| self.learn_tile(scratch, tube, &pilot, FRAMES_EACH[1]).0)
        };
        tubes.par_iter().map_init(Scratch::default, learn).collect()
    }

    /// The posterior. A still tube takes its model from `tiles` if they are given, and any other learns its own.
    pub fn smooth(mut self, tubes: &[Tube], tiles: Option<&[Tile]>, variances: bool) -> Result<Estimate> {
        // The colour differences of grey frames that are stored as colour need no work.
        let level = self.plane[0].values[0];
        if tiles.is_none()
            && self.plane.iter().flat_map(|image| &image.values).all(|value| (value - level).abs() < 1e-6)
        {
            let variances = self.plane.iter().filter(|_| variances).map(|image| image.map(|_| 0.0)).collect();
            return Ok(Estimate { means: self.plane, variances });
        }
        let model = |tube: &Tube| tiles.zip(tube.tile).map(|(tiles, tile)| &tiles[tile]);
        let pilot = self.pilot(&tubes.iter().filter(|tube| model(tube).is_none()).collect::<Vec<_>>())?;
        let work = |scratch: &mut Scratch, tube: &Tube, out: &mut TubeEstimate| match model(tube) {
            Some(model) => self.smooth_given(scratch, tube, model, variances, out),
            None => self.smooth_learned(scratch, tube, &pilot, variances, out),
        };
        let all: Vec<&Tube> = tubes.iter().collect();
        let mut estimate = blend(self.grid, &all, &pilot, variances, self.progress, work)?;
        for (variances, filling) in estimate.variances.iter_mut().zip(&self.fill_variances) {
            *variances = variances.zip(filling, |own, filling| own + filling);
        }
        Ok(estimate)
    }

    fn smooth_learned(
        &self,
        scratch: &mut Scratch,
        tube: &Tube,
        pilot: &[Image],
        variances: bool,
        out: &mut TubeEstimate,
    ) {
        let (model, level) = self.learn_tile(scratch, tube, pilot, FRAMES_EACH[0]);
        // The chains see the frames about their own mean, and the model's is that mean with its noise out.
        subtract(&mut scratch.pixels, &level.noisy);
        scratch.jitter.add(-1.0, &mut scratch.pixels);
        rescale(&mut scratch.pixels, scratch.whitening, 1);
        // Latents that the pilot found all but still are left at zero.
        let strong = model.chains.variance.iter().rposition(|&variance| variance > STILL * scratch.noise);
        let active = (strong.unwrap_or(0) + 1).next_multiple_of(LANE_GROUP);
        let unseen = model.chains.variance[active..].iter().sum::<f32>() / self.grid.area() as f32;
        model.basis.write_vectors(&self.cosines, active, &mut scratch.vectors);
        let spectrum = self.noise.spectrum.map(|spectrum| model.basis.variances(&spectrum));
        self.smooth_tile(scratch, &model.chains, spectrum, ROUNDS, variances, out);
        rescale(&mut out.means, scratch.whitening, -1);
        rescale(&mut out.variances, scratch.whitening, -2);
        scratch.jitter.add(1.0, &mut out.means);
        finish(scratch, &model.mean, level.variance + unseen, out);
    }

    fn smooth_given(
        &self,
        scratch: &mut Scratch,
        tube: &Tube,
        model: &Tile,
        variances: bool,
        out: &mut TubeEstimate,
    ) {
        // The mean follows this clip as far as it plainly differs, as under other light.
        self.load(scratch, tube);
        let own = average(&scratch.pixels);
        let change = self.cosines.project(&std::array::from_fn(|k| own[k] - model.mean[k]));
        let noise = self.coloured(scratch.mean_noise);
        let gains: Lanes =
            std::array::from_fn(|k| (1.0 - SIGNIFICANT * noise[k] / change[k].powi(2)).max(0.0));
        let change = self.cosines.render(&std::array::from_fn(|k| gains[k] * change[k]));
        let mean = std::array::from_fn(|k| model.mean[k] + change[k]);
        subtract(&mut scratch.pixels, &mean);
        // So does a latent that moves far more than it did in training, or a newcomer would be erased.
        model.basis.write_vectors(&self.cosines, LANES, &mut scratch.vectors);
        transform(&mut scratch.latents, matrix(&scratch.vectors).transpose(), &scratch.pixels);
        let noise = model.basis.variances(&self.coloured(scratch.noise));
        let floor = FLOOR * scratch.noise;
        let own = Chains::fit(&scratch.latents, &scratch.segments, self.grid.area(), Some(&noise), floor);
        let chance = 4.0 * scratch.noise * (2.0 / tube.corners.len() as f32).sqrt();
        let chains = model.chains.unless_outdone(&own, chance, floor);
        let spectrum = self.noise.spectrum.map(|spectrum| model.basis.variances(&spectrum));
        self.smooth_tile(scratch, &chains, spectrum, ROUNDS + 1, variances, out);
        finish(scratch, &mean, scratch.mean_noise * total(&gains) / self.grid.area() as f32, out);
    }

    /// A first estimate, from the cosines alone and half of the tubes. Its values stand in for the holes from then on.
    fn pilot(&mut self, tubes: &[&Tube]) -> Result<Vec<Image>> {
        let sparse: Vec<&Tube> = tubes.iter().copied().filter(|tube| tube.sparse).collect();
        let is_holed = |scratch: &mut Scratch, &tube: &&'_ Tube| {
            self.load(scratch, tube);
            self.is_partial(&scratch.holes)
        };
        if self.guess.is_some() {
            let holed: Vec<bool> = sparse.par_iter().map_init(Scratch::default, is_holed).collect();
            let holed: Vec<&Tube> =
                sparse.iter().zip(holed).filter(|pair| pair.1).map(|pair| *pair.0).collect();
            // Blending between rounds lets a hole fill from all the tiles around it.
            for round in 0..PILOT_REFILLS.rounds {
                self.guess = Some(self.cosine_pass(&holed, PILOT_REFILLS.error(round))?);
            }
        }
        let pilot = self.cosine_pass(&sparse, 0.0)?;
        self.guess.iter_mut().for_each(|guess| guess.clone_from(&pilot));
        Ok(pilot)
    }

    /// Smooths tubes with chains fitted to their noisy cosine coefficients. The filling of a hole is taken
    /// to have an `error` of so many times the tile's variance.
    fn cosine_pass(&self, tubes: &[&Tube], error: f32) -> Result<Vec<Image>> {
        let area = self.grid.area();
        let work = |scratch: &mut Scratch, tube: &Tube, out: &mut TubeEstimate| {
            let frames = tube.corners.len() as f32;
            let seen = self.load(scratch, tube);
            let mean = average(&scratch.pixels);
            subtract(&mut scratch.pixels, &mean);
            let threshold = self.coloured(SIGNIFICANT * scratch.mean_noise);
            let mut coefficients = self.cosines.project(&mean);
            let mut kept = 1.0;
            for k in 1..LANES {
                let significant = coefficients[k].powi(2) >= threshold[k];
                coefficients[k] *= f32::from(significant);
                kept += f32::from(significant);
            }
            let level = self.cosines.render(&coefficients);
            let whitening = self.whitening(&level);
            rescale(&mut scratch.pixels, whitening, 1);
            self.cosines.project_all(&mut scratch.latents, &scratch.pixels);
            let power = || total(&lagged_products(&scratch.latents, 0)) / (frames * area as f32);
            let error = if error > 0.0 { error * power() } else { 0.0 };
            let noise =
                self.coloured((scratch.noise * (seen - 1.0).max(1e-3) + error * (frames - seen)) / frames);
            let floor = PILOT_FLOOR * scratch.noise;
            let chains = Chains::fit(&scratch.latents, &scratch.segments, area, Some(&noise), floor);
            self.smooth_latents(scratch, &chains, self.noise.spectrum, LANES, 1, error, None);
            transform(&mut out.means, matrix(&self.cosines.vectors), &scratch.latents);
            rescale(&mut out.means, whitening, -1);
            finish(scratch, &level, scratch.mean_noise * kept / area as f32, out);
        };
        Ok(blend(self.grid, tubes, self.guess.as_ref().unwrap_or(&self.plane), false, self.progress, work)?
            .means)
    }

    /// Learns a tube's model from the pilot, and leaves its noisy frames loaded.
    fn learn_tile(
        &self,
        scratch: &mut Scratch,
        tube: &Tube,
        pilot: &[Image],
        frames_each: usize,
    ) -> (Tile, Level) {
        self.load(scratch, tube);
        tube.gather(self.grid, pilot, &mut scratch.spare);
        let pilot_mean = average(&scratch.spare);
        subtract(&mut scratch.spare, &pilot_mean);
        scratch.jitter.fit(tube, &pilot_mean, &scratch.spare, scratch.noise);
        scratch.jitter.add(-1.0, &mut scratch.spare);
        scratch.whitening = self.whitening(&pilot_mean);
        rescale(&mut scratch.spare, scratch.whitening, 1);
        self.cosines.project_all(&mut scratch.latents, &scratch.spare);
        let basis = Basis::learn(
            &mut scratch.latents,
            self.grid.area(),
            scratch.noise,
            frames_each,
            &mut scratch.spare,
        );
        let chains =
            Chains::fit(&scratch.latents, &scratch.segments, self.grid.area(), None, FLOOR * scratch.noise);

        // Wiener's rule for the mean, with the pilot's coefficients for the power of the true ones.
        let noise = self.coloured(scratch.mean_noise);
        let noisy = average(&scratch.pixels);
        let power = self.cosines.project(&pilot_mean).map(|value| value * value);
        let mut gains: Lanes = std::array::from_fn(|k| power[k] / (power[k] + noise[k]));
        gains[0] = 1.0;
        let coefficients = self.cosines.project(&noisy);
        let mean = self.cosines.render(&std::array::from_fn(|k| gains[k] * coefficients[k]));
        let variance = scratch.mean_noise * total(&gains) / self.grid.area() as f32;
        (Tile { mean, basis, chains }, Level { noisy, variance })
    }

    /// For a tile of this `mean`, the factors that give each pixel the noise of the tile as a whole.
    fn whitening(&self, mean: &Lanes) -> Option<Lanes> {
        (self.is_brightness && self.noise.varies()).then(|| {
            let whole = self.noise.at(total(mean) / self.grid.area() as f32);
            mean.map(|level| (whole / self.noise.at(level)).sqrt())
        })
    }

    /// The variance of each cosine under noise of this mean `variance`.
    fn coloured(&self, variance: f32) -> Lanes {
        self.noise.spectrum.map_or([variance; LANES], |spectrum| spectrum.map(|share| share * variance))
    }

    /// Loads a tube's frames, holes and noise. Returns how many frames' worth of pixels were seen, or 1 if fewer.
    fn load(&self, scratch: &mut Scratch, tube: &Tube) -> f32 {
        let Range { start, end } = tube.frames();
        tube.gather(self.grid, &self.plane, &mut scratch.pixels);
        let inside = self.scenes.iter().filter(|scene| scene.start < end && scene.end > start);
        scratch.segments.clear();
        scratch
            .segments
            .extend(inside.map(|scene| scene.start.max(start) - start..scene.end.min(end) - start));
        scratch.noises.clear();
        scratch.noises.resize(end - start, self.noise.variance);
        if self.noise.varies() {
            let levels: Vec<f32> = self.brightness.along(self.grid, tube).collect();
            for (t, noise) in scratch.noises.iter_mut().enumerate() {
                let near = &levels[t.saturating_sub(STEADIED)..levels.len().min(t + STEADIED + 1)];
                let (sum, count) = near
                    .iter()
                    .filter(|level| !level.is_nan())
                    .fold((0.0, 0.0), |(sum, count), level| (sum + level, count + 1.0));
                *noise = if count > 0.0 { self.noise.at(sum / count) } else { *noise };
            }
        }
        scratch.noise = scratch.noises.iter().sum::<f32>() / (end - start) as f32;
        if !self.fill_variances.is_empty() {
            // A filled frame is a measurement too, with errors of its own.
            tube.gather(self.grid, &self.fill_variances, &mut scratch.spare);
            for (noise, variances) in scratch.noises.iter_mut().zip(&*scratch.spare) {
                *noise += variances[..self.grid.area()].iter().copied().fold(f32::INFINITY, f32::min);
            }
        }
        scratch.holes.clear();
        if let Some(guess) = &self.guess {
            scratch.holes.extend(scratch.pixels.iter().map(missing_lanes));
            tube.gather(self.grid, guess, &mut scratch.spare);
            refill(&mut scratch.pixels, &scratch.spare, &scratch.holes);
        }
        let seen = ((end - start) as f32 - scratch.holes.iter().map(|&holes| self.share(holes)).sum::<f32>())
            .max(1.0);
        scratch.mean_noise = scratch.noise / seen;
        seen
    }

    /// The share of a tile that these holes take.
    fn share(&self, holes: u64) -> f32 {
        holes.count_ones() as f32 / self.grid.area() as f32
    }

    /// The share of holes among the pixels of the tile that touch pixel `k`, itself included.
    fn depth(&self, holes: u64, k: usize) -> f32 {
        let width = self.grid.columns.side;
        let around = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
        let near = around(k / width, self.grid.rows.side)
            .flat_map(|y| around(k % width, width).map(move |x| 1u64 << (y * width + x)))
            .sum::<u64>();
        (holes & near).count_ones() as f32 / near.count_ones() as f32
    }

    /// Whether some frame has lost part of the tile, but not all of it.
    fn is_partial(&self, holes: &[u64]) -> bool {
        holes.iter().any(|&holes| holes != 0 && self.share(holes) < 1.0)
    }

    /// Estimates the centred frames in `scratch` under its basis vectors, in which the noise has this
    /// `spectrum`. Holes in part of a frame couple the latents, so they are refilled in rounds.
    fn smooth_tile(
        &self,
        scratch: &mut Scratch,
        chains: &Chains,
        spectrum: Option<Lanes>,
        rounds: usize,
        variances: bool,
        out: &mut TubeEstimate,
    ) {
        let active = scratch.vectors.len();
        let power = total(&chains.variance) / self.grid.area() as f32;
        for round in 0..if self.is_partial(&scratch.holes) { REFILLS.rounds } else { 0 } {
            transform(&mut scratch.latents, matrix(&scratch.vectors).transpose(), &scratch.pixels);
            self.smooth_latents(scratch, chains, spectrum, active, 1, REFILLS.error(round) * power, None);
            transform(&mut out.means, matrix(&scratch.vectors), &scratch.latents);
            refill(&mut scratch.pixels, &out.means, &scratch.holes);
        }
        transform(&mut scratch.latents, matrix(&scratch.vectors).transpose(), &scratch.pixels);
        out.variances.resize(if variances { scratch.pixels.len() } else { 0 });
        self.smooth_latents(
            scratch,
            chains,
            spectrum,
            active,
            rounds,
            0.0,
            variances.then_some(&mut out.variances),
        );
        transform(&mut out.means, matrix(&scratch.vectors), &scratch.latents);
        if variances {
            let squares: Vec<Lanes> =
                scratch.vectors.iter().map(|vector| vector.map(|value| value * value)).collect();
            std::mem::swap(&mut out.variances, &mut scratch.spare);
            transform(&mut out.variances, matrix(&squares), &scratch.spare);
            // The smoother took the filling for data, so the deeper a pixel lies in a hole, the more
            // of its prior variance it gets back.
            let prior = combine(&squares, &chains.variance);
            for (variances, &holes) in
                out.variances.iter_mut().zip(&scratch.holes).filter(|pair| self.share(*pair.1) < 1.0)
            {
                set_lanes(holes).for_each(|k| variances[k] += self.depth(holes, k).powi(3) * prior[k]);
            }
        }
    }

    /// Smooths the first `active` latents in `scratch`, given the variance of the `error` in its holes.
    #[expect(clippy::too_many_arguments)]
    fn smooth_latents(
        &self,
        scratch: &mut Scratch,
        chains: &Chains,
        spectrum: Option<Lanes>,
        active: usize,
        rounds: usize,
        error: f32,
        mut variances: Option<&mut Series>,
    ) {
        let Scratch { holes, noises, segments, latents, precisions, smoother, .. } = scratch;
        precisions.clear();
        precisions.extend(noises.iter().enumerate().map(|(frame, noise)| {
            let share = holes.get(frame).map_or(0.0, |&holes| self.share(holes));
            (1.0 - share) / (noise + share * error)
        }));
        let lanes = spectrum.map_or([1.0; LANES], |spectrum| spectrum.map(f32::recip));
        smoother.freedom.clear();
        for segment in &*segments {
            let sensor = Sensor { frames: &precisions[segment.clone()], lanes: &lanes };
            let variances = variances.as_mut().map(|variances| &mut variances[segment.clone()]);
            smoother.run(chains, active, &mut latents[segment.clone()], sensor, rounds, variances);
        }
    }
}

/// A tile's mean over time as the noisy frames give it, and the variance left in the model's mean.
struct Level {
    noisy: Lanes,
    variance: f32,
}

/// Completes an estimate with its `mean`, in which this `variance` is left. Its weight falls with the share
/// of the noise that it lets through.
fn finish(scratch: &Scratch, mean: &Lanes, variance: f32, out: &mut TubeEstimate) {
    subtract(&mut out.means, &mean.map(|value| -value));
    out.variances.iter_mut().flatten().for_each(|own| *own += variance);
    let constant = 1.0 + LANES as f32 * variance / scratch.noise;
    out.weights.clear();
    out.weights.extend(scratch.smoother.freedom.iter().map(|freedom| 1.0 / (constant + freedom)));
}

/// Multiplies each frame by a `power` of the `factors`, if there are any.
fn rescale(frames: &mut [Lanes], factors: Option<Lanes>, power: i32) {
    let Some(factors) = factors.map(|factors| factors.map(|factor| factor.powi(power))) else { return };
    vectorised!(for frame in frames {
        (0..LANES).for_each(|k| frame[k] *= factors[k]);
    })
}

/// Copies an estimate into the holes.
fn refill(pixels: &mut [Lanes], estimate: &[Lanes], holes: &[u64]) {
    for ((pixels, estimate), &holes) in pixels.iter_mut().zip(estimate).zip(holes) {
        set_lanes(holes).for_each(|k| pixels[k] = estimate[k]);
    }
}
