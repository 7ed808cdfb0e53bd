//! Textbook formulas on dense covariances, and small models to try them on.

use std::f64::consts::TAU;

use framefold::gaussian::{Gaussian, SigmaRule};
use framefold::nalgebra::{DMatrix, DVector};
use framefold::state_space::{Dynamics, Noise, Observation};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

pub type Matrix = DMatrix<f64>;
pub type Vector = DVector<f64>;

pub fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

pub fn normal(rows: usize, columns: usize, rng: &mut StdRng) -> Matrix {
    Matrix::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

pub fn normal_vector(size: usize, rng: &mut StdRng) -> Vector {
    normal(size, 1, rng).column(0).into()
}

/// A random covariance of this rank, with variances near 1.
pub fn covariance(size: usize, rank: usize, rng: &mut StdRng) -> Matrix {
    let columns = normal(size, rank, rng);
    &columns * columns.transpose() / rank.max(1) as f64
}

#[track_caller]
pub fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= tolerance * wanted.abs().max(1.0), "{found} is not {wanted}");
    }
}

#[derive(Clone)]
pub struct Dense {
    pub mean: Vector,
    pub covariance: Matrix,
}

impl Dense {
    pub fn of(gaussian: &Gaussian) -> Self {
        Self { mean: gaussian.mean.clone(), covariance: &gaussian.factor * gaussian.factor.transpose() }
    }

    /// The sample moments of the rows.
    pub fn of_rows(rows: &Matrix) -> Self {
        let mean = rows.row_mean().transpose();
        Self { covariance: rows.tr_mul(rows) / rows.nrows() as f64 - &mean * mean.transpose(), mean }
    }

    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let indices: Vec<usize> = indices.into_iter().collect();
        Self {
            mean: self.mean.select_rows(&indices),
            covariance: self.covariance.select_rows(&indices).select_columns(&indices),
        }
    }

    pub fn log_density(&self, point: &Vector) -> f64 {
        let (cholesky, error) = (self.covariance.clone().cholesky().unwrap(), point - &self.mean);
        -0.5 * (error.dot(&cholesky.solve(&error))
            + cholesky.ln_determinant()
            + error.len() as f64 * TAU.ln())
    }

    /// This variable given `value` of `other`, with which it has the covariance `cross`.
    pub fn given(&self, other: &Self, cross: &Matrix, value: &Vector) -> Self {
        let gain = other.covariance.clone().cholesky().unwrap().solve(&cross.transpose()).transpose();
        Self {
            mean: &self.mean + &gain * (value - &other.mean),
            covariance: &self.covariance - gain * cross.transpose(),
        }
    }

    #[track_caller]
    pub fn assert_is(&self, found: &Gaussian, tolerance: f64) {
        found.check().unwrap();
        self.assert_near(&Self::of(found), tolerance);
    }

    #[track_caller]
    pub fn assert_near(&self, found: &Self, tolerance: f64) {
        assert_close(found.mean.as_slice(), self.mean.as_slice(), tolerance);
        assert_close(found.covariance.as_slice(), self.covariance.as_slice(), tolerance);
    }

    /// Five standard errors of a mean and of a covariance, for so many independent draws.
    #[track_caller]
    pub fn assert_drew(&self, draws: &Matrix) {
        let (found, error) = (Self::of_rows(draws), 5.0 / (draws.nrows() as f64).sqrt());
        let scale = self.covariance.diagonal().map(f64::sqrt);
        assert!((found.mean - &self.mean).component_div(&scale).amax() < error);
        assert!(
            (found.covariance - &self.covariance).component_div(&(&scale * scale.transpose())).amax()
                < error * 2f64.sqrt()
        );
    }

    /// The moments of a noisy function by all 2n + 1 sigma points, and their covariance with the input.
    pub fn unscented(&self, rule: SigmaRule, function: impl Fn(&Vector) -> Self) -> (Self, Matrix) {
        let (n, c) = (self.mean.len(), rule.spread);
        let root = self.covariance.clone().cholesky().unwrap().l();
        let centre = 1.0 - n as f64 / (c * c);
        let mut points = vec![(self.mean.clone(), centre, centre + rule.extra_weight)];
        for axis in root.column_iter() {
            points.extend([c, -c].map(|c| (&self.mean + axis * c, 0.5 / (c * c), 0.5 / (c * c))));
        }
        let mean: Vector = points.iter().map(|(point, weight, _)| function(point).mean * *weight).sum();
        let (mut covariance, mut cross) =
            (Matrix::zeros(mean.len(), mean.len()), Matrix::zeros(n, mean.len()));
        for (point, weight, covariance_weight) in &points {
            let image = function(point);
            let error = image.mean - &mean;
            covariance += &error * error.transpose() * *covariance_weight + image.covariance * *weight;
            cross += (point - &self.mean) * error.transpose() * *covariance_weight;
        }
        (Self { mean, covariance }, cross)
    }
}

pub fn dense_noise(noise: &Noise) -> Matrix {
    let diagonal = Matrix::from_diagonal(&noise.variances);
    noise.columns.iter().fold(diagonal, |sum, columns| sum + columns * columns.transpose())
}

/// Dynamics from a start and a closure, which get the default linearisation.
pub struct Moves<F>(pub Gaussian, pub F);

impl<F: Fn(usize, &Vector) -> Gaussian + Sync> Dynamics for Moves<F> {
    fn start(&self) -> Gaussian {
        self.0.clone()
    }

    fn transition(&self, step: usize, state: &Vector) -> Gaussian {
        self.1(step, state)
    }
}

/// An observation whose value i is `image(i, latent)`.
pub struct Sees<F> {
    pub reads: usize,
    pub image: F,
    pub noise: Noise,
    pub guess: Option<Gaussian>,
}

impl<F: Fn(usize, &[f64]) -> f64 + Sync> Sees<F> {
    pub fn new(reads: usize, noise: Noise, image: F) -> Self {
        Self { reads, image, noise, guess: None }
    }
}

impl<F: Fn(usize, &[f64]) -> f64 + Sync> Observation for Sees<F> {
    fn reads(&self) -> usize {
        self.reads
    }

    fn width(&self) -> usize {
        self.noise.variances.len()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        frame.iter_mut().enumerate().for_each(|(i, value)| *value = (self.image)(i, latent));
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        self.noise.clone()
    }

    fn guess(&self, _step: usize, _frame: &[f64]) -> Option<Gaussian> {
        self.guess.clone()
    }
}
