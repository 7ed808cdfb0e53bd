//! The passes over one plane: a pilot estimate under the cosines, each tube's own model learned from
//! the pilot, and the posterior mean under that model.

use std::ops::Range;

use rayon::prelude::*;

use super::basis::{Basis, Cosines};
use super::blend::{Estimate, TubeEstimate, blend};
use super::chains::{Chains, LEAST_PROCESS, SLOW};
use super::grid::Grid;
use super::lanes::{
    LANES, Lanes, ZERO, average, lagged_products, matrix, missing_lanes, subtract, total, transform,
};
use super::noise::{Brightness, Noise};
use super::scratch::{REFILLED, Scratch, refill};
use super::smoother::LANE_GROUP;
use super::tubes::Tube;
use crate::error::Result;
use crate::flow::{Filled, Image, fill};
use crate::linalg::{evenly_spaced, quantile, vectorised};
use crate::progress::Progress;

/// The rounds of fitting the process variances. A model from other frames gets one more.
const ROUNDS: usize = 2;
/// The least variance of a chain, in noise variances.
const FLOOR: f32 = 0.01;
/// Below this variance, in the same units, a latent is all but still.
const STILL: f32 = 0.04;
/// The squared standard score from which a coefficient of a mean is more than noise.
const SIGNIFICANT: f32 = 6.25;
/// A tube's brightness is averaged over so many frames on each side, so that its own noise does not set its weight.
const STEADIED: usize = 3;
/// The rounds in which the pilot fills narrow holes, and the variance of the first filling's errors.
const PILOT_REFILLS: i32 = 9;
const FIRST_ERROR: f32 = 48.0;
/// The least and the most tubes from which a plane's faint motion is measured, and frames of each.
const FAINT_TUBES: [usize; 2] = [16, 128];
const FAINT_FRAMES: [usize; 2] = [24, 128];
/// More than this many noise variances is not faint: a tube that has it shows it.
const MOST_FAINT: f32 = 0.3;

/// One tile's model: y = mean + basis · z + noise, with a chain for each latent.
#[derive(Clone, Debug)]
pub(super) struct Tile {
    pub mean: Lanes,
    pub basis: Basis,
    /// What a tile does in the long run, by least squares.
    pub chains: Chains,
    /// What it does in most steps. A model of the first format does not say.
    pub typical: Option<Chains>,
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

    /// The model of each of these `tiles`, from all the scenes.
    pub fn learn(mut self, tiles: &[usize]) -> Result<Vec<Tile>> {
        let tube = |&tile: &usize| Tube::still(self.grid, tile, 0..self.plane.len());
        let tubes: Vec<Tube> = tiles.iter().map(tube).collect();
        let covering = self.grid.owners().iter().map(tube).collect::<Vec<_>>();
        let pilot = self.pilot(&covering.iter().collect::<Vec<_>>())?;
        let learn = |scratch: &mut Scratch, tube: &Tube| {
            self.progress.check()?;
            let (basis, chains, level) = self.learn_tile(scratch, tube, &pilot, false);
            let like = |values: &Lanes| basis.among_neighbours(values, scratch.sides);
            let typical =
                chains.typical(&scratch.latents, &scratch.segments, LEAST_PROCESS * scratch.noise, like);
            Ok(Tile { mean: level.mean, basis, chains, typical: Some(typical) })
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
        let sparse: Vec<&Tube> = tubes.iter().filter(|tube| tube.sparse && model(tube).is_none()).collect();
        let pilot = self.pilot(&sparse)?;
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
        let (basis, chains, level) = self.learn_tile(scratch, tube, pilot, true);
        // The chains see the frames about their own mean, and the model's is that mean with its noise out.
        subtract(&mut scratch.pixels, &level.noisy);
        scratch.jitter.add(-1.0, &mut scratch.pixels);
        rescale(&mut scratch.pixels, scratch.whitening, 1);
        // Latents that the pilot found all but still are left at zero.
        let strong = chains.variance.iter().rposition(|&variance| variance > STILL * scratch.noise);
        let active = (strong.unwrap_or(0) + 1).next_multiple_of(LANE_GROUP);
        let unseen = chains.variance[active..].iter().sum::<f32>() / self.grid.area() as f32;
        basis.write_vectors(&self.cosines, active, &mut scratch.vectors);
        let spectrum = self.noise.spectrum.map(|spectrum| basis.variances(&spectrum));
        scratch.smooth_pixels(&chains, spectrum, ROUNDS, variances, out);
        rescale(&mut out.means, scratch.whitening, -1);
        rescale(&mut out.variances, scratch.whitening, -2);
        scratch.jitter.add(1.0, &mut out.means);
        scratch.finish(&level.mean, level.variance + unseen, out);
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
        let own =
            Chains::fit(&scratch.latents, &scratch.segments, self.grid.area(), Some(&noise), &[floor; LANES]);
        let chance = 4.0 * scratch.noise * (2.0 / tube.corners.len() as f32).sqrt();
        let chains = model.chains.unless_outdone(&own, chance, floor);
        let spectrum = self.noise.spectrum.map(|spectrum| model.basis.variances(&spectrum));
        scratch.smooth_pixels(&chains, spectrum, ROUNDS + 1, variances, out);
        scratch.finish(&mean, scratch.mean_noise * total(&gains) / self.grid.area() as f32, out);
    }

    /// A first estimate, from the cosines alone. Its values stand in for the holes from then on.
    fn pilot(&mut self, tubes: &[&Tube]) -> Result<Vec<Image>> {
        let floor = self.faint_motion(tubes).map(|variance| variance + FLOOR);
        let is_holed = |scratch: &mut Scratch, &tube: &&'_ Tube| {
            self.load(scratch, tube);
            scratch.is_partial()
        };
        if self.guess.is_some() {
            let holed: Vec<bool> = tubes.par_iter().map_init(Scratch::default, is_holed).collect();
            let holed: Vec<&Tube> =
                tubes.iter().zip(holed).filter(|pair| pair.1).map(|pair| *pair.0).collect();
            // Blending between rounds lets a hole fill from all the tiles around it.
            for round in 0..PILOT_REFILLS {
                self.guess = Some(self.cosine_pass(&holed, &floor, FIRST_ERROR * REFILLED.powi(round))?);
            }
        }
        let pilot = self.cosine_pass(tubes, &floor, 0.0)?;
        self.guess.iter_mut().for_each(|guess| guess.clone_from(&pilot));
        Ok(pilot)
    }

    /// The variance of each cosine's slow changes in the typical tube, in noise variances. A texture that
    /// trembles may be too faint to show in any one of them.
    fn faint_motion(&self, tubes: &[&Tube]) -> Lanes {
        let long: Vec<&Tube> =
            tubes.iter().copied().filter(|tube| tube.corners.len() >= FAINT_FRAMES[0]).collect();
        // A codec's noise is slow too.
        if self.noise.persists || long.len() < FAINT_TUBES[0] {
            return ZERO;
        }
        let measure = |scratch: &mut Scratch, &index: &usize| -> Lanes {
            self.load(scratch, &long[index].part(0, FAINT_FRAMES[1]));
            let mean = average(&scratch.pixels);
            subtract(&mut scratch.pixels, &mean);
            self.cosines.project_all(&mut scratch.latents, &scratch.pixels);
            let frames = scratch.latents.len() as f32;
            let [first, second] = [1, 2].map(|lag| lagged_products(&scratch.latents, lag));
            // Noise adds nothing to these, but that centring takes one frame's worth from each.
            let noise = self.coloured(scratch.noise);
            std::array::from_fn(|k| {
                (first[k] + second[k] + 2.0 * noise[k]) / (frames * (SLOW + SLOW * SLOW) * scratch.noise)
            })
        };
        let some = evenly_spaced(long.len(), FAINT_TUBES[1]);
        let all: Vec<Lanes> = some.par_iter().map_init(Scratch::default, measure).collect();
        std::array::from_fn(|k| {
            (quantile(all.iter().map(|one| f64::from(one[k])), 0.5) as f32).clamp(0.0, MOST_FAINT)
        })
    }

    /// Smooths tubes with chains fitted to their noisy cosine coefficients, above a `floor` in noise variances.
    /// The filling of a hole is taken to have an `error` of so many times the tile's variance.
    fn cosine_pass(&self, tubes: &[&Tube], floor: &Lanes, error: f32) -> Result<Vec<Image>> {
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
            let floor = floor.map(|share| share * scratch.noise);
            let chains = Chains::fit(&scratch.latents, &scratch.segments, area, Some(&noise), &floor);
            scratch.smooth_latents(&chains, self.noise.spectrum, LANES, 1, error, None);
            transform(&mut out.means, matrix(&self.cosines.vectors), &scratch.latents);
            rescale(&mut out.means, whitening, -1);
            scratch.finish(&level, scratch.mean_noise * kept / area as f32, out);
        };
        Ok(blend(self.grid, tubes, self.guess.as_ref().unwrap_or(&self.plane), false, self.progress, work)?
            .means)
    }

    /// Learns a tube's model from the pilot, and leaves its noisy frames loaded. Its cosines are `rotated` only
    /// to smooth those very frames: principal components do not predict other frames any better.
    fn learn_tile(
        &self,
        scratch: &mut Scratch,
        tube: &Tube,
        pilot: &[Image],
        rotated: bool,
    ) -> (Basis, Chains, Level) {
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
            rotated.then_some(scratch.noise),
            &mut scratch.spare,
        );
        let chains = Chains::fit(
            &scratch.latents,
            &scratch.segments,
            self.grid.area(),
            None,
            &[FLOOR * scratch.noise; LANES],
        );

        // Wiener's rule for the mean, with the pilot's coefficients for the power of the true ones.
        let noise = self.coloured(scratch.mean_noise);
        let noisy = average(&scratch.pixels);
        let power = self.cosines.project(&pilot_mean).map(|value| value * value);
        let mut gains: Lanes = std::array::from_fn(|k| power[k] / (power[k] + noise[k]));
        gains[0] = 1.0;
        let coefficients = self.cosines.project(&noisy);
        let mean = self.cosines.render(&std::array::from_fn(|k| gains[k] * coefficients[k]));
        let variance = scratch.mean_noise * total(&gains) / self.grid.area() as f32;
        (basis, chains, Level { noisy, mean, variance })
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
        scratch.sides = [self.grid.rows.side, self.grid.columns.side];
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
        let seen = (0..end - start).map(|frame| 1.0 - scratch.missing(frame)).sum::<f32>().max(1.0);
        scratch.mean_noise = scratch.noise / seen;
        seen
    }
}

/// A tile's mean over time as the noisy frames give it, the same without its noise, and the variance left in that.
struct Level {
    noisy: Lanes,
    mean: Lanes,
    variance: f32,
}

/// Multiplies each frame by a `power` of the `factors`, if there are any.
fn rescale(frames: &mut [Lanes], factors: Option<Lanes>, power: i32) {
    let Some(factors) = factors.map(|factors| factors.map(|factor| factor.powi(power))) else { return };
    vectorised!(for frame in frames {
        (0..LANES).for_each(|k| frame[k] *= factors[k]);
    })
}
