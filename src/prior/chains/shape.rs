//! One stationary chain of unit variance, in continuous time.
//!
//! It is white noise through `order` equal lags: ẋᵢ = λ(xᵢ₊₁ − xᵢ), of which x₀ is seen. That is a Matérn
//! process. With a frequency, two such chains turn about each other, which gives a resonator.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, dmatrix};
use serde::{Deserialize, Serialize};
use statrs::function::factorial::{binomial, factorial};
use statrs::function::gamma::ln_gamma;

pub(crate) const HIGHEST_ORDER: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub order: usize,
    /// λ, one over the time constant in steps.
    pub rate: f64,
    /// In radians a step.
    pub frequency: f64,
}

/// The chance that a Poisson count of mean `x` is at least `least`, to full relative precision however small.
fn poisson_tail(least: usize, x: f64) -> f64 {
    let term = |k: usize| (k as f64 * x.ln() - x - ln_gamma(k as f64 + 1.0)).exp();
    if x > least as f64 {
        return 1.0 - (0..least).map(term).sum::<f64>();
    }
    let terms = std::iter::successors(Some((least, term(least))), |&(k, last)| {
        Some((k + 1, last * x / (k + 1) as f64))
    });
    terms.take(32).map(|(_, term)| term).sum()
}

impl Shape {
    /// The size of its state.
    pub fn size(&self) -> usize {
        self.order * (1 + usize::from(self.frequency > 0.0))
    }

    /// The state's variance along the chain that is seen, before it is scaled to one.
    fn gain(&self) -> f64 {
        binomial(2 * self.order as u64 - 2, self.order as u64 - 1) / 4f64.powi(self.order as i32 - 1)
    }

    fn turned(&self, block: DMatrix<f64>, angle: f64) -> DMatrix<f64> {
        let (sin, cos) = angle.sin_cos();
        if self.frequency > 0.0 { dmatrix![cos, sin; -sin, cos].kronecker(&block) } else { block }
    }

    /// F over a step of this `length`.
    pub fn matrix(&self, length: f64) -> DMatrix<f64> {
        let x = self.rate * length;
        let entry = |i: usize, j: usize| {
            j.checked_sub(i).map_or(0.0, |k| (-x).exp() * x.powi(k as i32) / factorial(k as u64))
        };
        self.turned(DMatrix::from_fn(self.order, self.order, entry), self.frequency * length)
    }

    /// Q over a step of this `length`. With no length, it is the stationary covariance.
    pub fn noise(&self, length: Option<f64>) -> DMatrix<f64> {
        let entry = |i: usize, j: usize| {
            let [a, b] = [i, j].map(|index| self.order - 1 - index);
            let reached = length.map_or(1.0, |length| poisson_tail(a + b + 1, 2.0 * self.rate * length));
            binomial((a + b) as u64, a as u64) / 2f64.powi((a + b) as i32) * reached / self.gain()
        };
        self.turned(DMatrix::from_fn(self.order, self.order, entry), 0.0)
    }

    /// The spectrum of its values at whole steps, in which white noise of unit variance is 1.
    pub fn spectrum(&self, frequencies: &[f64]) -> Vec<f64> {
        let lost = -(-self.rate).exp_m1();
        let peak = 2.0 / (self.gain() * self.rate);
        let about = |offset: f64| match self.order {
            1 => lost * (2.0 - lost) / (lost * lost + 4.0 * (1.0 - lost) * (0.5 * offset).sin().powi(2)),
            order => {
                let offset = offset - TAU * (offset / TAU).round();
                let alias = |turns: i32| {
                    (1.0 + ((offset + TAU * f64::from(turns)) / self.rate).powi(2)).powi(-(order as i32))
                };
                peak * (-2..=2).map(alias).sum::<f64>()
            }
        };
        let at = |&omega: &f64| match self.frequency {
            0.0 => about(omega),
            own => 0.5 * (about(omega - own) + about(omega + own)),
        };
        frequencies.iter().map(at).collect()
    }

    pub fn is_sound(&self) -> bool {
        (1..=HIGHEST_ORDER).contains(&self.order)
            && self.rate > 0.0
            && self.rate <= 100.0
            && (0.0..=4.0).contains(&self.frequency)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_of_any_length_keep_the_stationary_state_and_give_the_spectrum() {
        for (order, frequency) in [(1, 0.0), (2, 0.0), (4, 0.0), (1, 0.7), (2, 2.9)] {
            let shape = Shape { order, rate: 0.2, frequency };
            let stationary = shape.noise(None);
            for length in [0.01, 1.0, 7.3, 500.0] {
                let matrix = shape.matrix(length);
                assert!(
                    (&matrix * &stationary * matrix.transpose() + shape.noise(Some(length)) - &stationary)
                        .amax()
                        < 1e-12
                );
            }
            let covariance = |lag: i32| (shape.matrix(lag.into()) * &stationary)[(0, 0)];
            let direct =
                1.0 + 2.0 * (1..400).map(|lag| covariance(lag) * (0.5 * f64::from(lag)).cos()).sum::<f64>();
            assert!((shape.spectrum(&[0.5])[0] / direct - 1.0).abs() < 1e-2, "{shape:?}");
        }
    }
}
