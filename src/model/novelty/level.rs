//! The usual level of a sign, which turns its values into standard deviations above that.

use crate::linalg::quantile;

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub mean: f32,
    pub deviation: f32,
}

impl Level {
    /// Of normal `values`, NaN aside, with at least the `least` deviation.
    pub fn of(values: impl Iterator<Item = f32> + Clone, least: f32) -> Self {
        let known = || values.clone().filter(|value| !value.is_nan()).map(f64::from);
        let count = known().count().max(1) as f64;
        let mean = known().sum::<f64>() / count;
        let variance = known().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        Self { mean: mean as f32, deviation: (variance.sqrt() as f32).max(least) }
    }

    /// The same for a sign whose tail may be heavy: the top two in a thousand begin no further out than a Gaussian's.
    pub fn of_heavy(values: impl Iterator<Item = f32> + Clone, least: f32) -> Self {
        let Self { mean, deviation } = Self::of(values.clone(), least);
        let top = quantile(values.filter(|value| !value.is_nan()).map(f64::from), 0.998) as f32;
        Self { mean, deviation: deviation.max((top - mean) / 2.88) }
    }

    /// Widened for being learned from only so many independent `windows`, about as Student's t is at a tail of 1e-3.
    pub fn learned_from(self, windows: f32) -> Self {
        Self { deviation: self.deviation * (1.0 + 6.0 / windows), ..self }
    }

    pub fn excess(self, value: f32) -> f32 {
        (value - self.mean) / self.deviation
    }
}
