//! Whether a channel's chains add, or multiply: Box and Cox's test, with the spectrum left free.
//!
//! The log variance of a stationary signal's innovations is the mean of its log spectrum (Kolmogorov).
//! So one periodogram gives the likelihood of each scale, whatever the dynamics are.

use super::periodogram::{Transform, changes_of};
use crate::sensor::Logarithm;

/// How far below the least value an origin may lie, in units of the mean's height above that value.
const DEPTHS: [f64; 6] = [0.05, 0.12, 0.3, 0.7, 1.5, 3.0];
/// The nats a row that an origin must gain for having been searched for.
const SEARCH_COST: f64 = 0.05;
/// The share of its roughness that a channel may keep on a logarithmic scale.
const SMOOTHER: f64 = 0.99;
/// A channel that rests at its least value for this share of the time has a floor. Any scale that
/// stretches the floor would seem to gain.
const RESTING: f64 = 0.02;

/// The logarithmic scale on which a channel's complete `stretches` are likelier than on their
/// own, if there is one. Its origin is the channel's `zero`, or lies somewhere below its values.
pub(crate) fn likeliest_logarithm(stretches: &[Vec<f64>], zero: f64) -> Option<Logarithm> {
    let values = stretches.concat();
    let rows = values.len() as f64;
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    if values.iter().filter(|&&value| value == least).count() as f64 > 1.0 + RESTING * rows {
        return None;
    }
    let transform = Transform::new(&changes_of(stretches), 1);
    let mapped = |map: &dyn Fn(f64) -> f64| -> Vec<Vec<f64>> {
        stretches.iter().map(|values| values.iter().map(|&value| map(value)).collect()).collect()
    };
    let cost = |stretches: &[Vec<f64>]| {
        let power = transform.power(&changes_of(stretches));
        0.5 * power.iter().map(|power| power.ln()).sum::<f64>() / power.len() as f64
    };
    let plain = cost(stretches);
    let gain = |(origin, bar): (f64, f64)| {
        let scale = Logarithm::new(origin, &values);
        let jacobian = transform.mean(&mapped(&|value| scale.log_slope(value)));
        (plain - cost(&mapped(&|value| scale.apply(value))) + jacobian - bar, scale)
    };
    // A logarithm also shrinks rare leaps, which a Gaussian likelihood prizes. Typical roughness must fall too.
    let roughness = |stretches: &[Vec<f64>]| {
        changes_of(&changes_of(stretches)).iter().flatten().map(|bend| bend.abs()).sum::<f64>()
    };
    let is_smoother =
        |scale: &Logarithm| roughness(&mapped(&|value| scale.apply(value))) < SMOOTHER * roughness(stretches);
    let mean = values.iter().sum::<f64>() / rows;
    // Chance moves a gain by about this much. Ratios to zero are as natural as differences, and get the benefit of the doubt.
    let doubt = rows.sqrt().recip();
    let origins = DEPTHS.map(|depth| (least - depth * (mean - least), SEARCH_COST + doubt));
    let gains = origins.into_iter().chain([(zero, -doubt)]).filter(|own| own.0 < least).map(gain);
    gains
        .filter(|own| own.0 > 0.0 && is_smoother(&own.1))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|best| best.1)
}
