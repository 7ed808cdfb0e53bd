//! Latents that follow from the last few, and their smoother in its steady state.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::error::Result;
use crate::gaussian::factor::add_product;
use crate::linalg::{
    cholesky, log_determinant, mul, mul_tr, side_by_side, solve_cholesky, symmetric_eigen, tr_mul,
};

/// No eigenvalue of A is larger than this.
const STABLE: f64 = 0.9995;

/// A covariance that was found as a difference of near equals, less the negative part that rounding left.
fn semidefinite(difference: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let (variances, axes) = symmetric_eigen(difference)?;
    Ok(mul_tr(&(&axes * DMatrix::from_diagonal(&variances.map(|variance| variance.max(0.0)))), &axes))
}

/// Adds to each of the `states` the `matrix` times the one before it.
fn accumulate<'a>(matrix: &DMatrix<f64>, states: impl Iterator<Item = &'a mut [f64]>) {
    states.reduce(|last, next| {
        add_product(next, 1.0, matrix, last);
        next
    });
}

/// What the smoother makes of noisy paths.
#[derive(Clone)]
pub(super) struct Cleaned {
    /// The posterior mean of each.
    pub paths: Vec<DMatrix<f64>>,
    /// The posterior covariance of a window of them.
    pub covariance: DMatrix<f64>,
    /// Their negative log likelihood, less a constant.
    pub cost: f64,
}

/// z′ = coefficients · (earlier latents) + N(0, noise), for centred latents.
#[derive(Clone)]
pub(crate) struct Autoregression {
    pub coefficients: DMatrix<f64>,
    pub noise: DMatrix<f64>,
}

impl Autoregression {
    /// Least squares, from the second `moments` of so many windows of consecutive latents.
    pub fn solve(moments: &DMatrix<f64>, dim: usize, windows: usize) -> Result<Self> {
        let size = moments.nrows() - dim;
        let own = moments.view((0, 0), (dim, dim));
        let cross = moments.view((dim, 0), (size, dim)).into_owned();
        // The ridge matters only when there are few windows for each coefficient.
        let crowding = size as f64 / windows.max(1) as f64;
        let least = 1e-10 * own.trace() + 1e-300;
        let mut past = moments.view((dim, dim), (size, size)).into_owned();
        let ridge = least + 0.01 * crowding.powi(3) * past.diagonal().mean();
        past += DMatrix::identity(size, size) * ridge;
        let coefficients = solve_cholesky(&cholesky(&past)?, cross.clone()).transpose();
        let residual = semidefinite(&(own - mul(&coefficients, &cross)))?;
        Ok(Self { coefficients, noise: residual + DMatrix::identity(dim, dim) * least })
    }

    /// Widens the noise to allow for coefficients that were found from only so many `windows`.
    pub fn hedged(mut self, windows: usize) -> Self {
        let (dim, size) = self.coefficients.shape();
        let [blur, crowding] = [dim, size].map(|count| count as f64 / windows.max(1) as f64);
        self.noise += DMatrix::from_diagonal(&(self.noise.diagonal().abs() * blur));
        self.noise *= (1.0 + crowding) / (1.0 - crowding).max(0.1);
        self
    }

    /// A and Σ, for a state of `size` numbers that holds the latest latent on top.
    pub fn companion(&self, size: usize) -> (DMatrix<f64>, DMatrix<f64>) {
        let (dim, read) = self.coefficients.shape();
        let entry = |i: usize, j: usize| {
            if i < dim && j < read { self.coefficients[(i, j)] } else { f64::from(i == j + dim) }
        };
        (DMatrix::from_fn(size, size, entry), self.noise.clone().resize(size, size, 0.0))
    }

    /// Shrinks every eigenvalue by one factor, if any is past [`STABLE`].
    pub fn stabilised(mut self) -> Self {
        let (dim, size) = self.coefficients.shape();
        // The spectral radius is the limit of ‖Aᵏ‖^(1/k).
        let mut power = self.companion(size).0;
        let mut log_radius = 0.0;
        for round in 0..20 {
            let norm = power.norm().max(f64::MIN_POSITIVE);
            log_radius += norm.ln() / f64::from(1 << round);
            power.apply(|value| *value = if value.abs() < 1e-100 * norm { 0.0 } else { *value / norm });
            power = mul(&power, &power);
        }
        let shrink = (STABLE / log_radius.exp()).min(1.0);
        self.coefficients
            .column_iter_mut()
            .enumerate()
            .for_each(|(j, mut column)| column *= shrink.powi(1 + (j / dim) as i32));
        self
    }

    /// The disturbance smoother, which inverts only the covariance of an innovation, on `paths` that
    /// carry white `noise`. Each starts as its `guess` does, if there is one.
    pub(super) fn smooth(
        &self,
        noise: &DMatrix<f64>,
        paths: &[DMatrix<f64>],
        guesses: Option<&[DMatrix<f64>]>,
    ) -> Result<Cleaned> {
        let dim = noise.nrows();
        let size = noise.nrows() + self.coefficients.ncols();
        let (transition, process_noise) = self.companion(size);
        let mut predicted = process_noise.clone();
        let mut gain = DMatrix::zeros(size, dim);
        let mut precision = noise.clone();
        for _ in 0..400 {
            precision = solve_cholesky(
                &cholesky(&(predicted.view((0, 0), (dim, dim)) + noise))?,
                DMatrix::identity(dim, dim),
            );
            let cross = predicted.columns(0, dim).into_owned();
            gain = mul(&cross, &precision);
            let next = mul_tr(&mul(&transition, &(&predicted - mul_tr(&gain, &cross))), &transition)
                .symmetric_part()
                + &process_noise;
            let settled = (&next - &predicted).norm() <= 3e-5 * next.norm();
            predicted = next;
            if settled {
                break;
            }
        }
        let gain = mul(&transition, &gain);
        let sharpness = log_determinant(&cholesky(&precision)?);
        let carry = &transition - gain.clone().resize(size, size, 0.0);
        let mut information = precision.clone().resize(size, size, 0.0);
        let mut power = carry.clone();
        for _ in 0..9 {
            information += tr_mul(&power, &mul(&information, &power));
            power = mul(&power, &power).map(|value| if value.abs() < 1e-100 { 0.0 } else { value });
        }

        let smooth = |(index, path): (usize, &DMatrix<f64>)| {
            let (guess, second) =
                guesses.map_or((path, 0), |guesses| (&guesses[index], 1.min(path.ncols() - 1)));
            let start = DVector::from_fn(size, |i, _| {
                guess[(i % dim, 0)] - (i / dim) as f64 * (guess[(i % dim, second)] - guess[(i % dim, 0)])
            });
            // x′ = Cx + Ky, from the start.
            let mut states = side_by_side([&DMatrix::from_columns(&[start]), &mul(&gain, path)]);
            accumulate(&carry, states.as_mut_slice().chunks_exact_mut(size));
            let errors = path - states.view((0, 0), path.shape());
            let scores = mul(&precision, &errors);
            let cost = 0.5 * (scores.dot(&errors) - path.ncols() as f64 * sharpness);
            // r = Cᵀr′ + Hᵀ(the next score), from the end.
            let mut later = DMatrix::zeros(size, path.ncols());
            later.view_mut((0, 0), (dim, path.ncols() - 1)).copy_from(&scores.columns_range(1..));
            accumulate(&carry.transpose(), later.as_mut_slice().chunks_exact_mut(size).rev());
            (path - mul(noise, &(scores - tr_mul(&gain, &later))), cost)
        };
        let (paths, costs): (_, Vec<f64>) = paths.par_iter().enumerate().map(smooth).unzip();
        let covariance = semidefinite(&(&predicted - mul(&predicted, &mul(&information, &predicted))))?;
        Ok(Cleaned { paths, covariance, cost: costs.iter().sum() })
    }
}
