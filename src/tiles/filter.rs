//! The causal filter over the tiles, and the evidence of each frame given those before it.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Tiles;
use super::basis::Cosines;
use super::blend::Estimate;
use super::chains::{Belief, Chains, FREEDOM, LEAST_PROCESS, rescaling, tile_rescaling};
use super::clipping::Limits;
use super::grid::Grid;
use super::lanes::{LANES, Lanes, Series, ZERO, combine, missing_lanes, set_lanes, total};
use super::noise::{Brightness, Survey};
use super::passes::Tile;
use super::tubes::{Tube, still_tubes};
use crate::error::{Error, Result};
use crate::flow::Image;
use crate::gaussian::log_student;
use crate::linalg::{cholesky, log_determinant, solve_cholesky, tr_mul, vectorised};
use crate::progress::Progress;
use crate::sequence::{Depth, Scalar, Sequence, with_depth};

/// The degrees of freedom under which a model of the first format scores, as it always did.
const FIRST_FREEDOM: f32 = 12.0;
/// The blocks in which each new frame's noise is measured, and the frames over which that is averaged.
const NOISE_BLOCKS: usize = 128;
const NOISE_MEMORY: usize = 16;
/// The share of the way that a process variance goes back to the model's in each frame.
const RELAXATION: f32 = 0.05;
/// So after this many frames the filter has forgotten how it began.
const MEMORY: usize = 64;
/// The squared standard error that counts as a leap: in one latent alone, and in a whole tile.
const LEAPS: [f32; 2] = [14.0, 2.0];

/// What the filter remembers of a stream. Its size does not grow with the stream's length.
#[derive(Clone, Debug)]
pub struct TileState {
    grid: Grid,
    cosines: Cosines,
    /// The tiles that are followed in each plane: where each is on the grid, and among the model's.
    places: Vec<[usize; 2]>,
    tracks: Vec<Track>,
    /// The variance of the noise in each plane, and how many frames have shown it.
    noise: Vec<(f32, usize)>,
    previous: Option<Sequence>,
    frames: usize,
    /// The time step of the last frame, where frames have time stamps.
    step: Option<usize>,
}

/// What the filter makes of one frame.
#[derive(Clone, Debug)]
pub struct Filtered {
    /// The mean of the frame without its noise, given the frames so far.
    pub frame: Sequence,
    /// The standard deviation of each value, if it was asked for.
    pub deviations: Option<Sequence>,
    /// log p(frame | earlier frames), as in [`Tiles::log_evidence`].
    pub log_evidence: f64,
    /// Where it comes from: a term for each pixel, row by row, with a tile's share spread evenly.
    pub evidence_map: Vec<f64>,
    /// The standard deviation of the noise, as now estimated.
    pub noise: f64,
}

/// One tile's belief, and its present process variances.
#[derive(Clone, Debug)]
struct Track {
    belief: Belief,
    process: Lanes,
    has_begun: bool,
}

/// The log density of the pixels that a tile owns, and a bit for each of them.
type Term = (f64, u64);

impl Tiles {
    /// The state before the first frame.
    pub fn start(&self) -> TileState {
        self.start_at((0..self.units.grid().count()).collect())
    }

    /// The same for the tiles at these `places` alone.
    fn start_at(&self, places: Vec<usize>) -> TileState {
        let grid = self.units.grid();
        let has_all = self.plane(0).len() == grid.count();
        let places: Vec<[usize; 2]> = places
            .into_iter()
            .enumerate()
            .map(|(rank, place)| [place, if has_all { place } else { rank }])
            .collect();
        let tracks = |plane: usize| places.iter().map(move |&[_, tile]| Track::new(&self.plane(plane)[tile]));
        TileState {
            cosines: Cosines::new(&[grid.rows.side, grid.columns.side]),
            grid,
            tracks: (0..self.noise.len()).flat_map(tracks).collect(),
            places,
            noise: self.noise.iter().map(|&variance| (variance, 0)).collect(),
            previous: None,
            frames: 0,
            step: None,
        }
    }

    /// Takes in the next frame of a stream, as a sequence of length 1. Missing pixels are filled.
    pub fn filter(&self, state: &mut TileState, frame: &Sequence, deviations: bool) -> Result<Filtered> {
        let terms = self.step(state, frame)?;
        let grid = &state.grid;
        let cosines = &state.cosines;
        let mut evidence_map = vec![0.0; grid.rows.length * grid.columns.length];
        for (index, &(term, owned)) in terms.iter().enumerate().filter(|(_, term)| term.1 != 0) {
            let pixels = grid.pixels(index % grid.count()).enumerate().filter(|(k, _)| owned >> k & 1 == 1);
            pixels.for_each(|(_, (pixel, _))| evidence_map[pixel] += term / f64::from(owned.count_ones()));
        }
        let render = |(tile, Track { belief, .. }): (&Tile, &Track)| {
            let change = vectorised!(tile.basis.render(cosines, &belief.means[0]));
            let squares = || {
                tile.basis
                    .vectors(cosines)
                    .iter()
                    .map(|vector| vector.map(|value| value * value))
                    .collect::<Vec<_>>()
            };
            let variances = if deviations { combine(&squares(), &belief.covariance[0]) } else { ZERO };
            [std::array::from_fn(|k| tile.mean[k] + change[k]), variances]
        };
        let rendered: Vec<[Lanes; 2]> =
            self.tiles.par_iter().zip(&state.tracks).with_min_len(64).map(render).collect();
        let blend = |(tiles, &(noise, _)): (&[[Lanes; 2]], &(f32, usize))| {
            let layer = |layer: usize, floor: f32| {
                let mut picture = Image::from_fn(grid.rows.length, grid.columns.length, |_, _| floor);
                for (tile, values) in tiles.iter().enumerate() {
                    grid.pixels(tile)
                        .zip(values[layer])
                        .for_each(|((pixel, weight), value)| picture.values[pixel] += weight * value);
                }
                picture
            };
            Estimate {
                means: vec![layer(0, 0.0)],
                variances: Vec::from_iter(deviations.then(|| layer(1, noise))),
            }
        };
        let planes: Vec<Estimate> = rendered.chunks(grid.count()).zip(&state.noise).map(blend).collect();
        let noise = self.units.deviation(state.noise.iter().map(|noise| noise.0));
        let at_limits =
            Limits::of(state.previous.as_ref().unwrap_or(frame)).clipping().map(|limit| limit.map(|_| noise));
        let (frame, deviations) = self.units.join(&planes, frame, at_limits)?;
        Ok(Filtered {
            frame,
            deviations,
            log_evidence: terms.iter().map(|term| term.0).sum(),
            evidence_map,
            noise,
        })
    }

    /// The mean and the standard deviation of so many `frames` after `past`. They fade to the tiles' own.
    pub fn forecast(
        &self,
        past: &Sequence,
        frames: usize,
        progress: &Progress,
    ) -> Result<(Sequence, Sequence)> {
        let mut state = self.start();
        for t in past.len().saturating_sub(MEMORY)..past.len() {
            self.step(&mut state, &past.slice(t..t + 1))?;
            progress.check()?;
        }
        let unseen = with_depth!(if past.values().depth() == Depth::F64 { Depth::F64 } else { Depth::F32 }, T => {
            Sequence::new(vec![T::nearest(f64::NAN); past.width()], past.shape())?
        });
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        for done in 0..frames {
            progress.advance("forecasting", done, frames)?;
            let next = self.filter(&mut state, &unseen, true)?;
            means.push(next.frame);
            deviations.extend(next.deviations);
        }
        Ok((Sequence::concat(&means)?, Sequence::concat(&deviations)?))
    }

    /// log p(frame | earlier frames) for each frame, as a density in the input's units.
    ///
    /// Each pixel is counted once, by tiles that partition the frame. A tile's prediction is a Student's
    /// t about its Kalman prediction, whose noise and process variances follow the earlier frames alone.
    /// Missing pixels are integrated out, as is a colour pixel that lacks some of its channels.
    pub fn log_evidence(&self, frames: &Sequence, progress: &Progress) -> Result<Vec<f64>> {
        let mut state = self.start_at(self.units.grid().owners());
        let term = |t: usize| {
            let terms = self.step(&mut state, &frames.slice(t..t + 1))?;
            progress.advance("scoring", t + 1, frames.len()).map(|()| terms.iter().map(|term| term.0).sum())
        };
        (0..frames.len()).map(term).collect()
    }

    /// Scores a frame, and updates the tracks.
    fn step(&self, state: &mut TileState, frame: &Sequence) -> Result<Vec<Term>> {
        let TileState { grid, cosines, places, tracks, noise, previous, frames, step } = state;
        if frame.len() != 1 || [grid.rows.length, grid.columns.length, noise.len()] != self.units.shape {
            return Err(Error::Usage(
                "the filter takes one frame at a time, and a state that its own model started".into(),
            ));
        }
        frame.check_finite_from(*frames)?;
        self.units.admit(frame)?;
        let least = self.units.least_noise(frame).powi(2) as f32;
        let pair = Sequence::concat(&previous.iter().chain([frame]).cloned().collect::<Vec<_>>())?;
        // A repeated frame says nothing new about the noise.
        let fresh =
            previous.as_ref().is_none_or(|previous| previous.values().bytes() != frame.values().bytes());
        let skipped = frame.unbroken_runs(step)[0].0.min(MEMORY);
        let mut terms = Vec::with_capacity(tracks.len());
        let sites = still_tubes(grid, 0..pair.len());
        let limits = Limits::of(&pair);
        for (index, (tracks, (variance, shown))) in tracks.chunks_mut(places.len()).zip(noise).enumerate() {
            let before = variance.max(least);
            let plane = self.units.split(&pair, index);
            let survey = Survey {
                grid,
                plane: &plane,
                tubes: &sites,
                brightness: &Brightness::of(&plane),
                limits: &limits,
                as_white: true,
            };
            if let Some(measured) =
                fresh.then(|| survey.measure(NOISE_BLOCKS)).flatten().map(|noise| noise.variance)
            {
                *shown += 1;
                let rate = 1.0 / shown.saturating_sub(1).clamp(1, NOISE_MEMORY) as f32;
                *variance = before * (measured.max(least) / before).powf(rate);
            }
            let noise = [before, variance.max(least)];
            let tiles = tracks.par_iter_mut().zip(&*places).with_min_len(64);
            let scored = tiles.map_init(Series::default, |pixels, (track, &[place, tile])| {
                let tile = &self.plane(index)[tile];
                let owned = owned_lanes(grid, place);
                (0..skipped).for_each(|_| track.update(&tile.chains, &ZERO, 0.0, grid.area(), before));
                Tube::still(grid, place, pair.len() - 1..pair.len()).gather(grid, &plane, pixels);
                let (term, owned) = vectorised!(track.step(tile, cosines, &pixels[0], owned, noise))?;
                Ok((term - f64::from(owned.count_ones()) * self.units.scale.ln(), owned))
            });
            terms.extend(scored.collect::<Result<Vec<Term>>>()?);
        }
        // A copy, so that the caller's clip is not kept alive.
        (*previous, *frames) = (Some(pair.slice(pair.len() - 1..pair.len())), *frames + 1);
        Ok(terms)
    }
}

/// A bit for each pixel that a tile owns.
fn owned_lanes(grid: &Grid, tile: usize) -> u64 {
    let (row, column) = grid.place(tile);
    let side = grid.columns.side;
    let line = (1u64 << side) - (1 << grid.columns.owned_from(column));
    (grid.rows.owned_from(row)..grid.rows.side).fold(0, |mask, y| mask | line << (y * side))
}

impl Track {
    fn new(tile: &Tile) -> Self {
        Self { belief: tile.chains.start(), process: tile.chains.process_variance(), has_begun: false }
    }

    /// The means and the variances of the next latents.
    #[inline(always)]
    fn predict(&self, chains: &Chains) -> [Lanes; 2] {
        let a = chains.lag_one();
        let [mut means, mut variances] = [ZERO; 2];
        for k in 0..LANES {
            [means[k], variances[k], _] = self.belief.predict(k, a[k], chains.partial[k], self.process[k]);
        }
        [means, variances]
    }

    /// Scores the `owned` pixels under the noise variance known before them, and then updates under
    /// the one known after.
    #[inline(always)]
    fn step(
        &mut self,
        tile: &Tile,
        cosines: &Cosines,
        pixels: &Lanes,
        owned: u64,
        [before, after]: [f32; 2],
    ) -> Result<Term> {
        let live = cosines.live();
        let whole = u64::MAX >> (LANES - live);
        let holes = missing_lanes(pixels);
        // Typical steps do not add up to the long run, in which the rare ones count too.
        let chains =
            tile.typical.as_ref().filter(|_| self.has_begun && holes != whole).unwrap_or(&tile.chains);
        let [means, variances] = self.predict(chains);
        let centred =
            std::array::from_fn(|k| if pixels[k].is_nan() { 0.0 } else { pixels[k] - tile.mean[k] });
        let seen = tile.basis.project(cosines, &centred);
        let errors: Lanes = std::array::from_fn(|k| seen[k] - means[k]);

        let scored = owned & !holes;
        let mut term = 0.0;
        if scored != 0 {
            let spread = variances.map(|variance| variance + before);
            let (errors, log_volume) = integrate_out(tile, cosines, errors, &spread, whole & !scored)?;
            let freedom = if tile.typical.is_some() { FREEDOM } else { FIRST_FREEDOM };
            term = log_density(
                &errors[..live],
                &spread[..live],
                log_volume,
                scored.count_ones() as usize,
                freedom,
            );
        }

        let present = 1.0 - holes.count_ones() as f32 / live as f32;
        let spread = variances.map(|variance| variance + after);
        let errors =
            if present > 0.0 { integrate_out(tile, cosines, errors, &spread, holes)?.0 } else { ZERO };
        self.update(chains, &errors, present, live, after);
        if let Some(typical) = tile.typical.as_ref().filter(|_| present > 0.0 && !self.has_begun) {
            self.process = typical.process_variance();
            self.has_begun = true;
        }
        Ok((term, scored))
    }

    /// Takes in the `errors` of a prediction, of which the share `present` was seen under this `noise`.
    #[inline(always)]
    fn update(&mut self, chains: &Chains, errors: &Lanes, present: f32, live: usize, noise: f32) {
        let a = chains.lag_one();
        let [means, variances] = self.predict(chains);
        let spread = variances.map(|variance| variance + noise);
        let usable: Lanes = std::array::from_fn(|k| present * self.process[k] / spread[k]);
        let used: Lanes =
            std::array::from_fn(|k| self.process[k] / spread[k] * errors[k] * errors[k] / spread[k]);
        let ratio = tile_rescaling(&used, &usable);
        let usual = chains.process_variance();
        // An error that the prediction cannot explain is a leap, and is followed at once. In a tile that
        // has plainly changed, a smaller error is enough.
        let surprise = total(&std::array::from_fn(|k| errors[k] * errors[k] / spread[k]));
        let leap = if surprise > LEAPS[1] * live as f32 + LEAPS[0] { LEAPS[1] } else { LEAPS[0] };
        let floor = LEAST_PROCESS * noise;
        for k in 0..LANES {
            let fitted = self.process[k] * rescaling(used[k], usable[k], ratio);
            self.process[k] =
                fitted + RELAXATION * (usual[k].max(if k < live { floor } else { 0.0 }) - fitted);
            self.process[k] = self.process[k].max(errors[k] * errors[k] - leap * spread[k]);
            let predicted = self.belief.predict(k, a[k], chains.partial[k], self.process[k]);
            // The mean takes the whole step, since the filling already agrees with the prediction.
            let keep = self.belief.update(k, predicted, means[k] + errors[k], present.ceil() / noise);
            self.belief.covariance[0][k] += (1.0 - present) * (1.0 - keep) * predicted[1];
        }
    }
}

/// Moves the `hidden` pixels to their conditional mean, when the latent `errors` have the variances
/// `spread`. Returns the errors then, and the log determinant of the hidden pixels' precision.
fn integrate_out(
    tile: &Tile,
    cosines: &Cosines,
    errors: Lanes,
    spread: &Lanes,
    hidden: u64,
) -> Result<(Lanes, f64)> {
    if hidden == 0 {
        return Ok((errors, 0.0));
    }
    let vectors = tile.basis.vectors(cosines);
    let hidden = set_lanes(hidden).collect::<Vec<_>>();
    let roots = spread.map(|variance| f64::from(variance).sqrt());
    let columns = DMatrix::from_fn(LANES, hidden.len(), |k, j| f64::from(vectors[k][hidden[j]]) / roots[k]);
    let standard = DMatrix::from_fn(LANES, 1, |k, _| f64::from(errors[k]) / roots[k]);
    let factor = cholesky(&tr_mul(&columns, &columns))?;
    let left = &standard - &columns * solve_cholesky(&factor, tr_mul(&columns, &standard));
    Ok((std::array::from_fn(|k| (left[k] * roots[k]) as f32), log_determinant(&factor)))
}

/// The log density of a Student's t over `count` pixels, whose scale matrix has the log determinant
/// Σ log spread + `log_volume`.
fn log_density(errors: &[f32], spread: &[f32], log_volume: f64, count: usize, freedom: f32) -> f64 {
    let distance: f64 =
        errors.iter().zip(spread).map(|(error, spread)| f64::from(error * (error / spread))).sum();
    let log_spread: f64 =
        spread.chunks(8).map(|part| part.iter().map(|&value| f64::from(value)).product::<f64>().ln()).sum();
    log_student(log_spread + log_volume, count, freedom.into())(distance)
}
