//! Small clips with a known truth, and measures of error.

use framefold::tiles::{Smoothed, denoise};
use framefold::{Progress, Scalar, Sequence};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

/// A clip whose value at each frame, row, column and channel is given.
pub fn paint(frames: usize, shape: &[usize], value: impl Fn(f64, f64, f64, f64) -> f64) -> Sequence {
    let (width, channels) = (shape[1], shape.get(2).map_or(1, |&channels| channels));
    let size = shape[0] * width * channels;
    let at = |i: usize| {
        [i / size, i % size / channels / width, i / channels % width, i % channels].map(|x| x as f64)
    };
    Sequence::new((0..frames * size).map(at).map(|[t, y, x, c]| value(t, y, x, c)).collect::<Vec<_>>(), shape)
        .unwrap()
}

/// Waves that roll over a still pattern, between 48 and 208.
pub fn waves(frames: usize, shape: &[usize]) -> Sequence {
    paint(frames, shape, |t, y, x, c| {
        let rolling = (0.4 * x + 0.2 * y - 0.3 * t + 2.0 * (0.07 * t).sin()).sin();
        128.0 + (50.0 - 10.0 * c) * rolling + 30.0 * (0.5 * y + c).sin() * (0.3 * x).cos()
    })
}

pub fn values(frames: &Sequence) -> Vec<f64> {
    frames.values().to_vec()
}

/// A copy in the type `T`, with each value changed, given its index.
pub fn map<T: Scalar>(frames: &Sequence, mut change: impl FnMut(usize, f64) -> f64) -> Sequence {
    let changed = values(frames).into_iter().enumerate().map(|(i, value)| T::nearest(change(i, value)));
    Sequence::new(changed.collect::<Vec<_>>(), frames.shape()).unwrap()
}

pub fn noisy<T: Scalar>(frames: &Sequence, deviation: f64) -> Sequence {
    let mut rng = StdRng::seed_from_u64(1);
    map::<T>(frames, |_, value| value + deviation * rng.sample::<f64, _>(StandardNormal))
}

/// The root mean square error over the values that `counts` picks.
pub fn error_over(found: &Sequence, truth: &Sequence, counts: impl Fn(usize) -> bool) -> f64 {
    assert_eq!((found.len(), found.shape()), (truth.len(), truth.shape()));
    let errors = values(found).into_iter().zip(values(truth)).enumerate().filter(|(i, _)| counts(*i));
    let squares: Vec<f64> = errors.map(|(_, (found, truth))| (found - truth).powi(2)).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

pub fn error(found: &Sequence, truth: &Sequence) -> f64 {
    error_over(found, truth, |_| true)
}

/// The share of the truth inside the 90% bands.
pub fn coverage(mean: &Sequence, deviations: &Sequence, truth: &Sequence) -> f64 {
    let all = values(mean).into_iter().zip(values(deviations)).zip(values(truth));
    all.filter(|((mean, deviation), truth)| (mean - truth).abs() < 1.645 * deviation).count() as f64
        / truth.values().len() as f64
}

pub fn cleaned(frames: &Sequence) -> Smoothed {
    denoise(frames, true, &Progress::default()).unwrap()
}

#[track_caller]
pub fn assert_within(value: f64, low: f64, high: f64) {
    assert!((low..=high).contains(&value), "{value} is outside {low}..{high}");
}

/// A view of fine, fixed detail that pans by `speed` pixels a frame across, and half that down.
pub fn panning(frames: usize, shape: &[usize], speed: f64) -> Sequence {
    let mut rng = StdRng::seed_from_u64(7);
    let waves: Vec<[f64; 3]> = (0..40)
        .map(|index| {
            let frequency = 0.1 + 0.04 * f64::from(index);
            let (down, across) = rng.random_range(0.0..6.3f64).sin_cos();
            [frequency * down, frequency * across, rng.random_range(0.0..6.3)]
        })
        .collect();
    paint(frames, shape, |t, y, x, c| {
        let wave = |&[down, across, phase]: &[f64; 3]| {
            (down * (y + 0.5 * speed * t) + across * (x + speed * t) + phase).sin()
                / (down.hypot(across) + 0.4)
        };
        128.0 + (5.0 - c) * waves.iter().map(wave).sum::<f64>()
    })
}
