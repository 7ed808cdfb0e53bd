//! What clipping at the ends of an integer range does to Gaussian noise, and how to undo its bias.

use std::sync::LazyLock;

use rayon::prelude::*;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::grid::Grid;
use super::noise::Noise;
use crate::linalg::{evenly_spaced, quantile, vectorised};
use crate::sequence::{Scalar, Sequence, with_values};

/// Beyond this many standard deviations from a limit there is no bias.
const REACH: f64 = 4.0;
const STEPS: usize = 512;

/// The ends of the range at which some frames may have been clipped.
pub(super) struct Limits<'a> {
    frames: &'a Sequence,
    peak: Option<f64>,
    /// If dark pixels count events, the value of one, and otherwise zero. A count of zero was not clipped.
    pub count: f64,
}

impl<'a> Limits<'a> {
    pub fn of(frames: &'a Sequence) -> Self {
        const RUN: usize = 64;
        let pairs = frames.values().len().saturating_sub(frames.width()) / RUN;
        let run = |start: usize| frames.values().slice(start..start + RUN).to_vec::<f64>();
        let dark: Vec<[Vec<f64>; 2]> = evenly_spaced(pairs, 500)
            .into_iter()
            .map(|index| [run(index * RUN), run(index * RUN + frames.width())])
            .filter(|[early, _]| {
                (RUN / 8..RUN).contains(&early.iter().filter(|&&value| value == 0.0).count())
            })
            .collect();
        let lit = dark.iter().flatten().flatten().filter(|value| value.abs() > 0.0);
        let least = lit.fold(f64::INFINITY, |least, &value| least.min(value));
        // The variance of a count is its mean. Only small ones are asked, since any noise is that large somewhere.
        let dispersion = |[early, late]: &[Vec<f64>; 2]| {
            let pairs = || early.iter().zip(late).filter(|(a, b)| *a + *b <= 8.0 * least);
            pairs().map(|(a, b)| (a - b).powi(2)).sum::<f64>() / pairs().map(|(a, b)| a + b).sum::<f64>()
        };
        let counts =
            least > 0.0 && (0.5..1.5).contains(&(quantile(dark.iter().map(dispersion), 0.5) / least));
        let peak = frames.pixel_depth().and_then(|depth| depth.peak());
        Self { frames, peak, count: if counts { least } else { 0.0 } }
    }

    /// The lower and the upper one.
    pub fn clipping(&self) -> [Option<f64>; 2] {
        [self.peak.filter(|_| self.count == 0.0).map(|_| 0.0), self.peak]
    }

    /// Those on which more than one value in a hundred lies.
    pub fn reached(&self) -> [Option<f64>; 2] {
        with_values!(self.frames.values(), values => {
            let some = || values.iter().step_by((values.len() / 4000) | 1).map(|&value| Into::<f64>::into(value));
            let is_reached = |limit: &f64| 100 * some().filter(|value| value == limit).count() > some().count();
            self.clipping().map(|limit| limit.filter(|limit| !self.frames.is_planar() && is_reached(limit)))
        })
    }

    /// The share of the values that lie on them, in the tile with this `corner` in frame `t`.
    pub fn share(&self, grid: &Grid, t: usize, corner: u32) -> f64 {
        let limits = self.clipping();
        let channels = self.frames.width() / (grid.rows.length * grid.columns.length);
        if self.peak.is_none() || self.frames.is_planar() {
            return 0.0;
        }
        let on_limits = with_values!(self.frames.values(), values => {
            let line = |y: usize| {
                let start = t * self.frames.width() + (corner as usize + y * grid.columns.length) * channels;
                &values[start..][..grid.columns.side * channels]
            };
            (0..grid.rows.side).flat_map(line).filter(|&&value| limits.contains(&Some(Into::<f64>::into(value)))).count()
        });
        on_limits as f64 / (grid.area() * channels) as f64
    }
}

/// The mean and variance of max(level + N(0, 1), 0).
fn clipped_moments(level: f64) -> (f64, f64) {
    let kept = Normal::standard().cdf(level);
    let edge = Normal::standard().pdf(level);
    let mean = level * kept + edge;
    (mean, (level * level + 1.0) * kept + level * edge - mean * mean)
}

/// The share of its variance that noise keeps when this `share` of it, below 1, is clipped.
pub(super) fn variance_kept(share: f64) -> f64 {
    if share > 0.0 { clipped_moments(-Normal::standard().inverse_cdf(share)).1 } else { 1.0 }
}

/// The noise as it is seen, once clipped at the brightness `limit`, where one deviation is this much brightness.
pub(super) fn clipped(noise: Noise, limit: f32, deviation: f32) -> Noise {
    let knots = [0.4, 0.7, 1.0, 1.5, 2.0, 3.0].into_iter().flat_map(|mean| [-mean, mean]);
    noise.bent(knots.map(|mean| limit + mean * deviation), |brightness| {
        let mean = f64::from(((brightness - limit) / deviation).abs()).min(REACH);
        clipped_moments(mean - BIAS[(mean / REACH * STEPS as f64) as usize]).1 as f32
    })
}

/// By how much each clipped mean, from 0 to `REACH`, exceeds the level behind it, which is not negative.
static BIAS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let bias = |step: usize| {
        let mean = REACH * step as f64 / STEPS as f64;
        let newton = |level: f64, _| {
            (level - (clipped_moments(level).0 - mean) / Normal::standard().cdf(level)).max(0.0)
        };
        mean - (0..4).fold(mean, newton)
    };
    (0..=STEPS + 1).map(bias).collect()
});

/// Turns estimates of the mean of `input` into estimates of the level before the noise, within the range of
/// the input's type. The noise has these `deviations` at the limits where it may have been clipped.
pub(super) fn unclip<T: Scalar>(estimates: &mut [T], input: &Sequence, deviations: [Option<f64>; 2]) {
    let Some(peak) = input.pixel_depth().and_then(|depth| depth.peak()) else { return };
    // Where the mean is 0.5 to 1.1 deviations from a limit, clipped noise puts 16% to 42% of the
    // values on it. Noise that fades near the limit, as shot noise does, puts few there and has no bias.
    let clipped = |limit: f64, noise: f64| {
        with_values!(input.values(), values => {
            let pairs = values.iter().zip(&*estimates).step_by((values.len() / 50_000) | 1);
            let near = pairs.filter(|&(_, &estimate)| (0.5 * noise..1.1 * noise).contains(&(estimate.into() - limit).abs()));
            let (on, all) = near.fold((0, 0), |(on, all), (&value, _)| (on + usize::from(Into::<f64>::into(value) == limit), all + 1));
            10 * on > all
        })
    };
    let [low, high] = [(0.0, deviations[0]), (peak, deviations[1])].map(|(limit, noise)| {
        noise.filter(|&noise| clipped(limit, noise)).map_or(0.0, |noise| REACH * noise)
    });
    let table = &*BIAS;
    let bias = |distance: f64, reach: f64| {
        if distance >= reach {
            return 0.0;
        }
        let place = distance * STEPS as f64 / reach;
        let step = place as u32;
        let [below, above] = [table[step as usize], table[step as usize + 1]];
        reach / REACH * (below + (above - below) * (place - f64::from(step)))
    };
    estimates.par_chunks_mut(1 << 14).for_each(|part| {
        vectorised!(for run in part.chunks_mut(32) {
            // Most runs are far from both limits, and this fold vectorises.
            if run.iter().fold(false, |near, &mean| near | (mean.into() < low) | (mean.into() > peak - high))
            {
                for estimate in run {
                    let mean = Into::<f64>::into(*estimate).clamp(0.0, peak);
                    *estimate =
                        T::nearest((mean - bias(mean, low) + bias(peak - mean, high)).clamp(0.0, peak));
                }
            }
        })
    });
}
