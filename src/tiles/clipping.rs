//! What clipping at the ends of an integer range does to Gaussian noise, and how to undo its bias.

use std::sync::LazyLock;

use rayon::prelude::*;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::linalg::vectorised;
use crate::sequence::{Scalar, Sequence, with_values};

/// Beyond this many standard deviations from a limit there is no bias.
const REACH: f64 = 4.0;
const STEPS: usize = 512;

/// The mean and variance of max(level + N(0, 1), 0).
fn clipped_moments(level: f64) -> (f64, f64) {
    let (kept, edge) = (Normal::standard().cdf(level), Normal::standard().pdf(level));
    let mean = level * kept + edge;
    (mean, (level * level + 1.0) * kept + level * edge - mean * mean)
}

/// The share of its variance that noise keeps when this `share` of it, below 1, is clipped.
pub(super) fn variance_kept(share: f64) -> f64 {
    if share > 0.0 { clipped_moments(-Normal::standard().inverse_cdf(share)).1 } else { 1.0 }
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

/// Turns estimates of the mean of `input`, whose `noise` may have been clipped, into estimates of the
/// level before the noise, within the range of the input's type.
pub(super) fn unclip<T: Scalar>(estimates: &mut [T], input: &Sequence, noise: f64) {
    let Some(peak) = input.pixel_depth().and_then(|depth| depth.peak()) else { return };
    // Where the mean is 0.5 to 1.1 deviations from a limit, clipped noise puts 16% to 42% of the
    // values on it. Noise that fades near the limit, as shot noise does, puts few there and has no bias.
    let clipped = [0.0, peak].map(|limit| {
        with_values!(input.values(), values => {
            let pairs = values.iter().zip(&*estimates).step_by((values.len() / 50_000) | 1);
            let near = pairs.filter(|&(_, &estimate)| (0.5 * noise..1.1 * noise).contains(&(estimate.into() - limit).abs()));
            let (on, all) = near.fold((0, 0), |(on, all), (&value, _)| (on + usize::from(Into::<f64>::into(value) == limit), all + 1));
            10 * on > all
        })
    });
    let ([low, high], table) = (clipped.map(|clipped| if clipped { REACH * noise } else { 0.0 }), &*BIAS);
    let per_step = STEPS as f64 / (REACH * noise);
    let bias = |distance: f64, reach: f64| {
        if distance >= reach {
            return 0.0;
        }
        let place = distance * per_step;
        let step = place as u32;
        let [below, above] = [table[step as usize], table[step as usize + 1]];
        noise * (below + (above - below) * (place - f64::from(step)))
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
