//! The passes over one plane: a pilot estimate under the cosines, each tile's own model learned from
//! the pilot, and the posterior mean under that model.

use std::ops::Range;

use rayon::prelude::*;

use super::basis::{Basis, Cosines};
use super::chains::{ChainSmoother, Chains, LANE_GROUP};
use super::grid::Grid;
use super::lanes::{
    Lanes, Series, ZERO, average, combine, lagged_products, matrix, missing_lanes, set_lanes, subtract,
    total, transform,
};
use super::plane::{Canvas, Plane, sweep};
use crate::error::Result;
use crate::progress::Progress;

/// The rounds of fitting the process variances. A model from other frames gets one more.
const ROUNDS: usize = 2;
/// The least variance of a chain, in noise variances: in a model, and in the pilot.
const FLOOR: f32 = 0.01;
const PILOT_FLOOR: f32 = 0.04;
/// Below this variance, in the same units, a latent is all but still.
const STILL: f32 = 0.025;
/// The squared standard score from which a coefficient of a mean is more than noise.
const SIGNIFICANT: f32 = 6.25;
const PILOT_REFILLS: Refills = Refills { rounds: 9, first_doubt: 48.0 };
const REFILLS: Refills = Refills { rounds: 5, first_doubt: 1.0 };

/// How holes are filled: in rounds, each of which trusts the last one's filling more.
struct Refills {
    rounds: i32,
    first_doubt: f32,
}

impl Refills {
    /// The variance of the errors in the filling, as a multiple of the tile's own.
    fn doubt(&self, round: i32) -> f32 {
        self.first_doubt * 0.45f32.powi(round)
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
    plane: Plane,
    /// Values for the missing pixels, if there are any.
    guess: Option<Plane>,
    /// The runs of frames that follow one another.
    segments: Vec<Range<usize>>,
    /// The variance of the noise.
    noise: f32,
}

/// A thread's memory for one tile at a time.
#[derive(Default)]
struct Scratch {
    /// The frames of the tile, with its holes filled.
    pixels: Series,
    /// For each frame, a bit for each hole.
    holes: Vec<u64>,
    latents: Series,
    estimate: Series,
    variances: Series,
    smoother: ChainSmoother,
}

impl<'a> Noisy<'a> {
    /// A plane that holds clips of these `lengths`, end to end.
    pub fn new(grid: &'a Grid, plane: Plane, lengths: impl IntoIterator<Item = usize>, noise: f32) -> Self {
        let segments = lengths
            .into_iter()
            .scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
            .collect();
        let cosines = Cosines::new(&[grid.rows.side, grid.columns.side]);
        Self { grid, cosines, guess: plane.interpolated(), plane, segments, noise }
    }

    /// The model of each tile.
    pub fn learn(mut self, progress: &Progress) -> Result<Vec<Tile>> {
        let pilot = self.pilot(progress)?;
        let tiles = (0..self.grid.count()).into_par_iter().map_init(Scratch::default, |scratch, tile| {
            progress.check().map(|()| self.learn_tile(scratch, tile, &pilot).0)
        });
        tiles.collect()
    }

    /// The posterior mean under models learned here, followed if asked by as many frames of variances.
    pub fn denoise(mut self, variances: bool, progress: &Progress) -> Result<Plane> {
        // The colour differences of grey frames that are stored as colour need no work.
        if self.plane.values.iter().all(|value| value.abs() < 1e-12) {
            return Ok(Plane::zeros(self.grid, self.plane.frames << usize::from(variances)));
        }
        let pilot = self.pilot(progress)?;
        self.each_tile(variances, progress, |scratch, tile, canvas| {
            let (model, level) = self.learn_tile(scratch, tile, &pilot);
            // The chains see the frames about their own mean, and `level` is that mean with its noise out.
            subtract(&mut scratch.pixels, &level.noisy);
            let vectors = model.basis.vectors(&self.cosines);
            // Latents that the pilot found all but still are left at zero.
            let strong = model.chains.variance.iter().rposition(|&variance| variance > STILL * self.noise);
            let active = (strong.unwrap_or(0) + 1).next_multiple_of(LANE_GROUP);
            let unseen = model.chains.variance[active..].iter().sum::<f32>() / self.grid.area() as f32;
            self.smooth_tile(scratch, &vectors[..active], &model.chains, ROUNDS, variances);
            self.paint(scratch, canvas, &model.mean, variances.then_some(level.variance + unseen));
        })
    }

    /// The same under the given models.
    pub fn smooth(self, tiles: &[Tile], variances: bool, progress: &Progress) -> Result<Plane> {
        self.each_tile(variances, progress, |scratch, tile, canvas| {
            let model = &tiles[tile];
            // The mean follows this clip as far as it plainly differs, as under other light.
            let noise = self.noise / self.load(scratch, tile);
            let own = average(&scratch.pixels);
            let change = self.cosines.project(&std::array::from_fn(|k| own[k] - model.mean[k]));
            let gains = change.map(|value| (1.0 - SIGNIFICANT * noise / (value * value)).max(0.0));
            let change = self.cosines.render(&std::array::from_fn(|k| gains[k] * change[k]));
            let mean = std::array::from_fn(|k| model.mean[k] + change[k]);
            subtract(&mut scratch.pixels, &mean);
            // So does a latent that moves far more than it did in training, or a newcomer would be erased.
            let vectors = model.basis.vectors(&self.cosines);
            transform(&mut scratch.latents, matrix(&vectors).transpose(), &scratch.pixels);
            let own = Chains::fit(
                &scratch.latents,
                &self.segments,
                self.grid.area(),
                self.noise,
                FLOOR * self.noise,
            );
            let chance = 4.0 * self.noise * (2.0 / self.plane.frames as f32).sqrt();
            let chains = model.chains.unless_outdone(&own, chance, FLOOR * self.noise);
            self.smooth_tile(scratch, &vectors, &chains, ROUNDS + 1, variances);
            self.paint(
                scratch,
                canvas,
                &mean,
                variances.then_some(noise * total(&gains) / self.grid.area() as f32),
            );
        })
    }

    /// What `work` paints for every tile, with as many frames again if there are `variances`.
    fn each_tile(
        &self,
        variances: bool,
        progress: &Progress,
        work: impl Fn(&mut Scratch, usize, &mut Canvas) + Sync,
    ) -> Result<Plane> {
        sweep(self.grid, self.plane.frames << usize::from(variances), |_| true, progress, work)
    }

    /// A first estimate, from the cosines alone. Its values stand in for the holes from then on.
    fn pilot(&mut self, progress: &Progress) -> Result<Plane> {
        let grid = self.grid;
        // Every second tile, as on a chessboard, and those at the edges.
        let sparse = |tile: usize| {
            let (row, column) = grid.place(tile);
            let on_edge = [(row, &grid.rows), (column, &grid.columns)]
                .iter()
                .any(|(at, axis)| *at == 0 || at + 1 == axis.starts.len());
            on_edge || (row + column).is_multiple_of(2)
        };
        let mut holed = vec![false; grid.count()];
        if self.guess.is_some() {
            holed.par_iter_mut().enumerate().for_each_init(Scratch::default, |scratch, (tile, holed)| {
                self.load(scratch, tile);
                *holed = self.is_partial(&scratch.holes);
            });
        }
        // Blending between rounds lets a hole fill from all the tiles around it.
        for round in 0..if holed.contains(&true) { PILOT_REFILLS.rounds } else { 0 } {
            let filled =
                self.cosine_pass(|tile| holed[tile] && sparse(tile), PILOT_REFILLS.doubt(round), progress)?;
            self.adopt(&filled);
        }
        let pilot = self.cosine_pass(sparse, 0.0, progress)?;
        self.adopt(&pilot);
        Ok(pilot)
    }

    /// Takes an estimate as the guess at the holes, wherever it has a value.
    fn adopt(&mut self, estimate: &Plane) {
        let guesses = self.guess.iter_mut().flat_map(|guess| &mut guess.values);
        guesses
            .zip(&estimate.values)
            .filter(|(_, value)| **value != 0.0)
            .for_each(|(guess, value)| *guess = *value);
    }

    /// Smooths the `chosen` tiles with chains fitted to their noisy cosine coefficients. The filling of
    /// a hole is taken to err by `doubt` times the tile's variance.
    fn cosine_pass(
        &self,
        chosen: impl Fn(usize) -> bool + Sync,
        doubt: f32,
        progress: &Progress,
    ) -> Result<Plane> {
        let (frames, area) = (self.plane.frames as f32, self.grid.area());
        sweep(self.grid, self.plane.frames, chosen, progress, |scratch: &mut Scratch, tile, canvas| {
            let seen = self.load(scratch, tile);
            let mean = average(&scratch.pixels);
            subtract(&mut scratch.pixels, &mean);
            self.cosines.project_all(&mut scratch.latents, &scratch.pixels);
            let spread = || total(&lagged_products(&scratch.latents, 0)) / (frames * area as f32);
            let doubt = if doubt > 0.0 { doubt * spread() } else { 0.0 };
            let noise = (self.noise * (seen - 1.0).max(1e-3) + doubt * (frames - seen)) / frames;
            let chains = Chains::fit(&scratch.latents, &self.segments, area, noise, PILOT_FLOOR * self.noise);
            self.smooth_latents(scratch, &self.cosines.vectors, &chains, 1, doubt, false);
            let threshold = SIGNIFICANT * self.noise / seen;
            let mut coefficients = self.cosines.project(&mean);
            coefficients[1..]
                .iter_mut()
                .filter(|value| value.powi(2) < threshold)
                .for_each(|value| *value = 0.0);
            self.paint(scratch, canvas, &self.cosines.render(&coefficients), None);
        })
    }

    /// Learns a tile's model from the pilot, and leaves its noisy frames loaded.
    fn learn_tile(&self, scratch: &mut Scratch, tile: usize, pilot: &Plane) -> (Tile, Level) {
        pilot.gather(self.grid, tile, &mut scratch.pixels);
        let pilot_mean = average(&scratch.pixels);
        subtract(&mut scratch.pixels, &pilot_mean);
        self.cosines.project_all(&mut scratch.latents, &scratch.pixels);
        let basis = Basis::learn(&mut scratch.latents, self.grid.area(), self.noise, &mut scratch.estimate);
        let chains = Chains::fit(&scratch.latents, &self.segments, self.grid.area(), 0.0, FLOOR * self.noise);

        // Wiener's rule for the mean, with the pilot's coefficients for the power of the true ones.
        let noise = self.noise / self.load(scratch, tile);
        let noisy = average(&scratch.pixels);
        let mut gains =
            self.cosines.project(&pilot_mean).map(|value| value * value / (value * value + noise));
        gains[0] = 1.0;
        let coefficients = self.cosines.project(&noisy);
        let mean = self.cosines.render(&std::array::from_fn(|k| gains[k] * coefficients[k]));
        (
            Tile { mean, basis, chains },
            Level { noisy, variance: noise * total(&gains) / self.grid.area() as f32 },
        )
    }

    /// Loads a tile's frames and holes. Returns how many frames' worth of pixels were seen, or 1 if fewer.
    fn load(&self, scratch: &mut Scratch, tile: usize) -> f32 {
        self.plane.gather(self.grid, tile, &mut scratch.pixels);
        scratch.holes.clear();
        let Some(guess) = &self.guess else { return self.plane.frames as f32 };
        scratch.holes.extend(scratch.pixels.iter().map(missing_lanes));
        guess.gather(self.grid, tile, &mut scratch.estimate);
        scratch.refill();
        scratch.holes.iter().map(|&holes| 1.0 - self.share(holes)).sum::<f32>().max(1.0)
    }

    /// The share of a tile that these holes take.
    fn share(&self, holes: u64) -> f32 {
        holes.count_ones() as f32 / self.grid.area() as f32
    }

    /// The share of holes among the pixels of the tile that touch pixel `k`, itself included.
    fn depth(&self, holes: u64, k: usize) -> f32 {
        let (height, width) = (self.grid.rows.side, self.grid.columns.side);
        let around = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
        let near = around(k / width, height)
            .flat_map(|y| around(k % width, width).map(move |x| 1u64 << (y * width + x)))
            .sum::<u64>();
        (holes & near).count_ones() as f32 / near.count_ones() as f32
    }

    /// Whether some frame has lost part of the tile, but not all of it.
    fn is_partial(&self, holes: &[u64]) -> bool {
        holes.iter().any(|&holes| holes != 0 && self.share(holes) < 1.0)
    }

    /// Estimates the centred frames in `scratch`. Holes in part of a frame couple the latents, so they
    /// are refilled in rounds.
    fn smooth_tile(
        &self,
        scratch: &mut Scratch,
        vectors: &[Lanes],
        chains: &Chains,
        rounds: usize,
        variances: bool,
    ) {
        let partial = self.is_partial(&scratch.holes);
        let spread = total(&chains.variance) / self.grid.area() as f32;
        for refill in 0..if partial { REFILLS.rounds } else { 0 } {
            transform(&mut scratch.latents, matrix(vectors).transpose(), &scratch.pixels);
            self.smooth_latents(scratch, vectors, chains, 1, REFILLS.doubt(refill) * spread, false);
            scratch.refill();
        }
        transform(&mut scratch.latents, matrix(vectors).transpose(), &scratch.pixels);
        self.smooth_latents(scratch, vectors, chains, rounds, 0.0, variances);
        if variances {
            let squares: Vec<Lanes> =
                vectors.iter().map(|vector| vector.map(|value| value * value)).collect();
            std::mem::swap(&mut scratch.variances, &mut scratch.latents);
            transform(&mut scratch.variances, matrix(&squares), &scratch.latents);
            // The smoother took the filling for data, so the deeper a pixel lies in a hole, the more
            // of its prior variance it gets back.
            let prior = combine(&squares, &chains.variance);
            for (variances, &holes) in scratch
                .variances
                .iter_mut()
                .zip(&scratch.holes)
                .filter(|(_, holes)| self.share(**holes) < 1.0)
            {
                set_lanes(holes).for_each(|k| variances[k] += self.depth(holes, k).powi(3) * prior[k]);
            }
        }
    }

    /// Smooths the latents in `scratch` and renders them, given the variance of the errors in its holes.
    fn smooth_latents(
        &self,
        scratch: &mut Scratch,
        vectors: &[Lanes],
        chains: &Chains,
        rounds: usize,
        doubt: f32,
        variances: bool,
    ) {
        let Scratch { holes, latents, smoother, .. } = scratch;
        let precision = |frame: usize| {
            let share = holes.get(frame).map_or(0.0, |&holes| self.share(holes));
            (1.0 - share) / (self.noise + share * doubt)
        };
        scratch.variances.resize(if variances { latents.len() } else { 0 });
        for segment in &self.segments {
            let precisions: Vec<f32> = segment.clone().map(precision).collect();
            let variances = variances.then(|| &mut scratch.variances[segment.clone()]);
            smoother.run(
                chains,
                vectors.len(),
                &mut latents[segment.clone()],
                &precisions,
                rounds,
                variances,
            );
        }
        transform(&mut scratch.estimate, matrix(vectors), latents);
    }

    /// Blends in the estimate about `mean`, and the variances if that of the mean is given.
    fn paint(&self, scratch: &Scratch, canvas: &mut Canvas, mean: &Lanes, variance: Option<f32>) {
        canvas.add(0, &scratch.estimate, mean);
        if let Some(variance) = variance {
            canvas.add(self.plane.frames, &scratch.variances, &ZERO.map(|_| variance));
        }
    }
}

/// A tile's mean over time as the noisy frames give it, and the variance left in the model's mean.
struct Level {
    noisy: Lanes,
    variance: f32,
}

impl Scratch {
    /// Copies the estimate into the holes.
    fn refill(&mut self) {
        for ((pixels, estimate), &holes) in self.pixels.iter_mut().zip(self.estimate.iter()).zip(&self.holes)
        {
            set_lanes(holes).for_each(|k| pixels[k] = estimate[k]);
        }
    }
}
