//! Student's t, the heavy-tailed stand-in for a Gaussian by which frames are scored.

use std::f64::consts::{PI, TAU};

use statrs::function::gamma::ln_gamma;

/// The log density of Student's t in `dim` dimensions, as a function of the squared Mahalanobis distance.
pub(crate) fn log_student(log_determinant: f64, dim: usize, freedom: f64) -> impl Fn(f64) -> f64 {
    let dim = dim as f64;
    let gaussian = freedom > 1e6;
    let normaliser = if gaussian {
        -0.5 * dim * TAU.ln()
    } else {
        ln_gamma(0.5 * (freedom + dim)) - ln_gamma(0.5 * freedom) - 0.5 * dim * (freedom * PI).ln()
    };
    move |distance| {
        normaliser
            - 0.5
                * (log_determinant
                    + if gaussian { distance } else { (freedom + dim) * (distance / freedom).ln_1p() })
    }
}
