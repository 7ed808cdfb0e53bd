//! A logarithmic scale, for a channel whose changes are in proportion to its size.

use serde::{Deserialize, Serialize};

/// The standard deviations on each side of an estimate that hold nine values in ten.
const BAND: f64 = 1.645;
/// No value is more than e to this power times the usual one.
const HIGHEST_POWER: f64 = 50.0;

/// w = s ln r, for the ratio r = 1 + (v − c)/s of a value's height above some origin to the usual height.
/// Below a knee it goes on as a straight line, so that every value has a place on it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Logarithm {
    /// c, where w is 0 and its slope is 1.
    centre: f64,
    /// s, the height of c above the origin.
    height: f64,
    /// The ratio at the knee.
    knee: f64,
}

impl Logarithm {
    /// The scale from `origin`, on which these `values`, all above it, have a mean of zero.
    pub fn new(origin: f64, values: &[f64]) -> Self {
        let heights = values.iter().map(|value| value - origin);
        let height = (heights.clone().map(f64::ln).sum::<f64>() / values.len() as f64).exp();
        Self { centre: origin + height, height, knee: heights.fold(height, f64::min) / height }
    }

    fn ratio(&self, value: f64) -> f64 {
        1.0 + (value - self.centre) / self.height
    }

    pub fn apply(&self, value: f64) -> f64 {
        let ratio = self.ratio(value);
        self.height * if ratio < self.knee { self.knee.ln() + ratio / self.knee - 1.0 } else { ratio.ln() }
    }

    /// ln dw/dv.
    pub fn log_slope(&self, value: f64) -> f64 {
        -self.ratio(value).max(self.knee).ln()
    }

    fn invert(&self, scaled: f64) -> f64 {
        let past_knee = (scaled / self.height).min(HIGHEST_POWER) - self.knee.ln();
        let ratio = self.knee * if past_knee < 0.0 { 1.0 + past_knee } else { past_knee.exp() };
        self.centre + self.height * (ratio - 1.0)
    }

    /// The value whose readings have a `mean` and a `noise` variance on this scale. A mean of logarithms
    /// is below the logarithm of the mean, by half the variance.
    pub fn value(&self, mean: f64, noise: f64) -> f64 {
        self.invert(mean + 0.5 * noise / self.height)
    }

    /// dv/dw, across the band of an estimate with this `mean` and `variance`.
    pub fn stretch(&self, mean: f64, variance: f64) -> f64 {
        let reach = BAND * variance.sqrt().max(1e-6 * self.height);
        (self.invert(mean + reach) - self.invert(mean - reach)) / (2.0 * reach)
    }

    pub fn is_sound(&self) -> bool {
        self.height > 0.0 && self.knee > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_inverts_and_has_the_slope_that_it_claims_on_both_sides_of_the_knee() {
        let scale = Logarithm::new(-2.0, &[-1.0, 0.0, 2.0]);
        assert!([-1.0, 0.0, 2.0].map(|value| scale.apply(value)).iter().sum::<f64>().abs() < 1e-12);
        for value in [-50.0, -1.5, -0.5, 30.0] {
            let slope = (scale.apply(value + 1e-6) - scale.apply(value - 1e-6)) / 2e-6;
            assert!((scale.value(scale.apply(value), 0.0) - value).abs() < 1e-9);
            assert!((scale.log_slope(value) - slope.ln()).abs() < 1e-6);
            assert!((scale.stretch(scale.apply(value), 0.0) * slope - 1.0).abs() < 1e-6);
        }
    }
}
