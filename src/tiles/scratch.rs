//! One tube's frames while a thread works on them, and their estimate under given chains.

use std::ops::Range;

use super::blend::TubeEstimate;
use super::chains::Chains;
use super::jitter::Jitter;
use super::lanes::{LANES, Lanes, Series, combine, matrix, set_lanes, subtract, total, transform};
use super::smoother::{ChainSmoother, Sensor};

/// The rounds in which narrow holes are filled.
const REFILLS: i32 = 5;
/// Each round takes the filling's errors to have this share of the variance that they had in the last.
pub(super) const REFILLED: f32 = 0.45;

/// A thread's memory for one tube at a time.
#[derive(Default)]
pub(super) struct Scratch {
    /// The height and width of a tile.
    pub sides: [usize; 2],
    /// The frames of the tube, with its holes filled.
    pub pixels: Series,
    /// For each frame, a bit for each hole.
    pub holes: Vec<u64>,
    /// The runs of its frames that follow one another.
    pub segments: Vec<Range<usize>>,
    /// The variance of the noise in each frame, and its mean.
    pub noises: Vec<f32>,
    pub noise: f32,
    /// The variance of the noise in the tube's mean over time.
    pub mean_noise: f32,
    pub latents: Series,
    pub spare: Series,
    /// The basis vectors of the latents that are smoothed.
    pub vectors: Series,
    pub jitter: Jitter,
    /// What its pixels were multiplied by, to make their noise alike.
    pub whitening: Option<Lanes>,
    precisions: Vec<f32>,
    smoother: ChainSmoother,
}

impl Scratch {
    pub fn area(&self) -> usize {
        self.sides[0] * self.sides[1]
    }

    /// The share of the tile that is missing in a frame.
    pub fn missing(&self, frame: usize) -> f32 {
        self.holes.get(frame).map_or(0.0, |holes| holes.count_ones() as f32 / self.area() as f32)
    }

    /// Whether some frame has lost part of the tile, but not all of it.
    pub fn is_partial(&self) -> bool {
        self.holes.iter().any(|holes| (1..self.area() as u32).contains(&holes.count_ones()))
    }

    /// The share of holes among the pixels of the tile that touch pixel `k`, itself included.
    fn depth(&self, holes: u64, k: usize) -> f32 {
        let [height, width] = self.sides;
        let around = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
        let near = around(k / width, height)
            .flat_map(|y| around(k % width, width).map(move |x| 1u64 << (y * width + x)))
            .sum::<u64>();
        (holes & near).count_ones() as f32 / near.count_ones() as f32
    }

    /// Estimates the centred frames under the basis vectors, in which the noise has this `spectrum`.
    /// Holes in part of a frame couple the latents, so they are refilled in rounds.
    pub fn smooth_pixels(
        &mut self,
        chains: &Chains,
        spectrum: Option<Lanes>,
        rounds: usize,
        variances: bool,
        out: &mut TubeEstimate,
    ) {
        let active = self.vectors.len();
        let power = total(&chains.variance) / self.area() as f32;
        for round in 0..if self.is_partial() { REFILLS } else { 0 } {
            transform(&mut self.latents, matrix(&self.vectors).transpose(), &self.pixels);
            self.smooth_latents(chains, spectrum, active, 1, REFILLED.powi(round) * power, None);
            transform(&mut out.means, matrix(&self.vectors), &self.latents);
            refill(&mut self.pixels, &out.means, &self.holes);
        }
        transform(&mut self.latents, matrix(&self.vectors).transpose(), &self.pixels);
        out.variances.resize(if variances { self.pixels.len() } else { 0 });
        self.smooth_latents(chains, spectrum, active, rounds, 0.0, variances.then_some(&mut out.variances));
        transform(&mut out.means, matrix(&self.vectors), &self.latents);
        if variances {
            let squares: Vec<Lanes> =
                self.vectors.iter().map(|vector| vector.map(|value| value * value)).collect();
            std::mem::swap(&mut out.variances, &mut self.spare);
            transform(&mut out.variances, matrix(&squares), &self.spare);
            // The smoother took the filling for data, so the deeper a pixel lies in a hole, the more
            // of its prior variance it gets back.
            let prior = combine(&squares, &chains.variance);
            for (frame, &holes) in self.holes.iter().enumerate().filter(|pair| self.missing(pair.0) < 1.0) {
                set_lanes(holes)
                    .for_each(|k| out.variances[frame][k] += self.depth(holes, k).powi(3) * prior[k]);
            }
        }
    }

    /// Smooths the first `active` latents, given the variance of the `error` in the holes.
    pub fn smooth_latents(
        &mut self,
        chains: &Chains,
        spectrum: Option<Lanes>,
        active: usize,
        rounds: usize,
        error: f32,
        mut variances: Option<&mut Series>,
    ) {
        self.precisions.clear();
        for (frame, noise) in self.noises.iter().enumerate() {
            let share = self.missing(frame);
            self.precisions.push((1.0 - share) / (noise + share * error));
        }
        let lanes = spectrum.map_or([1.0; LANES], |spectrum| spectrum.map(f32::recip));
        self.smoother.freedom.clear();
        for segment in &self.segments {
            let sensor = Sensor { frames: &self.precisions[segment.clone()], lanes: &lanes };
            let variances = variances.as_mut().map(|variances| &mut variances[segment.clone()]);
            self.smoother.run(chains, active, &mut self.latents[segment.clone()], sensor, rounds, variances);
        }
    }

    /// Completes an estimate with its `mean`, in which this `variance` is left. Its weight falls with the share
    /// of the noise that it lets through.
    pub fn finish(&self, mean: &Lanes, variance: f32, out: &mut TubeEstimate) {
        subtract(&mut out.means, &mean.map(|value| -value));
        out.variances.iter_mut().flatten().for_each(|own| *own += variance);
        let constant = 1.0 + LANES as f32 * variance / self.noise;
        out.weights.clear();
        out.weights.extend(self.smoother.freedom.iter().map(|freedom| 1.0 / (constant + freedom)));
    }
}

/// Copies an estimate into the holes.
pub(super) fn refill(pixels: &mut [Lanes], estimate: &[Lanes], holes: &[u64]) {
    for ((pixels, estimate), &holes) in pixels.iter_mut().zip(estimate).zip(holes) {
        set_lanes(holes).for_each(|k| pixels[k] = estimate[k]);
    }
}
