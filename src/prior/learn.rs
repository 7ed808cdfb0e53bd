//! Learns linear-Gaussian dynamics from paths that are seen through white noise.
//!
//! The state is the last few latents, so any coupling between them can be learned. The fit is
//! expectation-maximisation with a steady-state smoother, whose covariances are found once for all frames.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::LinearPrior;
use crate::error::{Error, Result};
use crate::gaussian::{Conditional, Gaussian};
use crate::linalg::{
    centred, cholesky, mul, mul_tr, quantile, second_moment, side_by_side, solve_cholesky, tr_mul,
};

const ROUNDS: usize = 12;
/// No eigenvalue of A is larger than this.
const STABLE: f64 = 0.9995;

/// What was learned from noisy paths.
pub(crate) struct Learned {
    pub prior: LinearPrior,
    /// The state at a time picked at random.
    pub anywhere: Gaussian,
    /// The covariance of the white noise on the paths.
    pub noise: DMatrix<f64>,
    /// The paths without that noise.
    pub paths: Vec<DMatrix<f64>>,
}

/// Every run of `count` consecutive latents as one column, the latest on top.
pub(crate) fn windows(paths: &[DMatrix<f64>], count: usize) -> DMatrix<f64> {
    let (dim, mut values) = (paths[0].nrows(), Vec::new());
    for window in paths.iter().flat_map(|path| path.as_slice().windows(count * dim).step_by(dim)) {
        window.rchunks(dim).for_each(|latent| values.extend_from_slice(latent));
    }
    DMatrix::from_vec(count * dim, values.len() / (count * dim), values)
}

/// z′ = coefficients · (earlier latents) + N(0, noise), for centred latents.
pub(crate) struct Autoregression {
    pub coefficients: DMatrix<f64>,
    pub noise: DMatrix<f64>,
}

impl Autoregression {
    /// Least squares, from the second `moments` of so many [`windows`].
    pub fn solve(moments: &DMatrix<f64>, dim: usize, windows: usize) -> Result<Self> {
        let size = moments.nrows() - dim;
        let (own, cross) =
            (moments.view((0, 0), (dim, dim)), moments.view((dim, 0), (size, dim)).into_owned());
        // Both the ridge and the inflation stand for the uncertainty of the coefficients.
        let crowding = size as f64 / windows.max(1) as f64;
        let least = 1e-10 * own.trace() + 1e-300;
        let mut past = moments.view((dim, dim), (size, size)).into_owned();
        let ridge = least + 0.01 * crowding.powi(3) * past.diagonal().mean();
        past += DMatrix::identity(size, size) * ridge;
        let coefficients = solve_cholesky(&cholesky(&past)?, cross.clone()).transpose();
        let residual = (own - mul(&coefficients, &cross)).symmetric_part();
        let blur =
            residual.diagonal().map(|variance| variance.abs() * dim as f64 / windows.max(1) as f64 + least);
        let noise = (residual + DMatrix::from_diagonal(&blur)) * (1.0 + crowding) / (1.0 - crowding).max(0.1);
        Ok(Self { coefficients, noise })
    }

    /// A and Σ, for a state of `size` numbers that holds the latest latent on top.
    fn companion(&self, size: usize) -> (DMatrix<f64>, DMatrix<f64>) {
        let (dim, read) = self.coefficients.shape();
        let entry = |i: usize, j: usize| {
            if i < dim && j < read { self.coefficients[(i, j)] } else { f64::from(i == j + dim) }
        };
        (DMatrix::from_fn(size, size, entry), self.noise.clone().resize(size, size, 0.0))
    }

    /// Shrinks every eigenvalue by one factor, if any is past [`STABLE`].
    fn stabilised(mut self) -> Self {
        let (dim, size) = self.coefficients.shape();
        // The spectral radius is the limit of ‖Aᵏ‖^(1/k).
        let (mut power, mut log_radius) = (self.companion(size).0, 0.0);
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

    /// The posterior mean of each path under white `noise`, and the posterior covariance of a window.
    /// This is the disturbance smoother, which inverts only the covariance of an innovation.
    fn smooth(
        &self,
        noise: &DMatrix<f64>,
        paths: &[DMatrix<f64>],
    ) -> Result<(Vec<DMatrix<f64>>, DMatrix<f64>)> {
        let (dim, size) = (noise.nrows(), noise.nrows() + self.coefficients.ncols());
        let (transition, kicks) = self.companion(size);
        let (mut predicted, mut gain, mut precision) =
            (kicks.clone(), DMatrix::zeros(size, dim), noise.clone());
        for _ in 0..200 {
            precision = solve_cholesky(
                &cholesky(&(predicted.view((0, 0), (dim, dim)) + noise))?,
                DMatrix::identity(dim, dim),
            );
            let cross = predicted.columns(0, dim).into_owned();
            gain = mul(&cross, &precision);
            let next = mul_tr(&mul(&transition, &(&predicted - mul_tr(&gain, &cross))), &transition)
                .symmetric_part()
                + &kicks;
            let settled = (&next - &predicted).norm() <= 1e-4 * next.norm();
            predicted = next;
            if settled {
                break;
            }
        }
        let gain = mul(&transition, &gain);
        let carry = &transition - gain.clone().resize(size, size, 0.0);
        let (mut information, mut power) = (precision.clone().resize(size, size, 0.0), carry);
        for _ in 0..9 {
            information += tr_mul(&power, &mul(&information, &power));
            power = mul(&power, &power).map(|value| if value.abs() < 1e-100 { 0.0 } else { value });
        }

        let smooth = |path: &DMatrix<f64>| {
            let mut state = DVector::from_fn(size, |i, _| path[(i % dim, 0)]);
            let (mut errors, mut head) = (path.clone(), DVector::zeros(dim));
            for mut error in errors.column_iter_mut() {
                error -= state.rows(0, dim);
                head.gemv(1.0, &self.coefficients, &state.rows(0, size - dim), 0.0);
                state.as_mut_slice().copy_within(..size - dim, dim);
                state.rows_mut(0, dim).copy_from(&head);
                state.gemv(1.0, &gain, &error, 1.0);
            }
            let (mut pulls, mut later) = (mul(&precision, &errors), DVector::zeros(size));
            for t in (0..path.ncols()).rev() {
                let mut pull = pulls.column_mut(t);
                pull.gemv_tr(-1.0, &gain, &later, 1.0);
                head.copy_from(&later.rows(0, dim));
                later.as_mut_slice().copy_within(dim.., 0);
                later.rows_mut(size - dim, dim).fill(0.0);
                later.rows_mut(0, size - dim).gemv_tr(1.0, &self.coefficients, &head, 1.0);
                later.rows_mut(0, dim).axpy(1.0, &pull, 1.0);
            }
            path - mul(noise, &pulls)
        };
        Ok((
            paths.par_iter().map(smooth).collect(),
            (&predicted - mul(&predicted, &mul(&information, &predicted))).symmetric_part(),
        ))
    }
}

/// The paths' fourth differences, which smooth motion hardly reaches, scaled to keep the variance of white noise.
fn jolts(paths: &[DMatrix<f64>]) -> DMatrix<f64> {
    let long = paths.iter().filter(|path| path.ncols() > 4);
    let jolts = |path: &DMatrix<f64>| {
        let from = |first: usize| path.columns(first, path.ncols() - 4);
        (from(0) + from(4) - (from(1) + from(3)) * 4.0 + from(2) * 6.0) / 70f64.sqrt()
    };
    side_by_side(
        &std::iter::once(DMatrix::zeros(paths[0].nrows(), 0)).chain(long.map(jolts)).collect::<Vec<_>>(),
    )
}

/// The variance of white noise that would account for all of the paths' fourth differences.
pub(crate) fn roughness(paths: &[DMatrix<f64>]) -> f64 {
    let jolts = jolts(paths);
    jolts.norm_squared() / jolts.len().max(1) as f64
}

/// Whether white noise would account for most of a typical coordinate's steps.
pub(crate) fn is_noisy(paths: &[DMatrix<f64>]) -> bool {
    let power = |changes: DMatrix<f64>| changes.map(|change| change * change).column_mean();
    let steps: Vec<_> =
        paths.iter().map(|path| path.columns_range(1..) - path.columns(0, path.ncols() - 1)).collect();
    let shares = power(jolts(paths)).zip_map(&power(side_by_side(&steps)), |noise, step| 2.0 * noise / step);
    quantile(shares.iter().copied().filter(|share| share.is_finite()), 0.5) > 0.6
}

/// The Gaussian of the columns of `states`, kept full rank by a share of each variance.
fn gaussian_of(states: &DMatrix<f64>, blur: &DMatrix<f64>) -> Result<Gaussian> {
    let (mean, offsets) = centred(states.clone());
    Ok(Gaussian { mean, factor: cholesky(&(second_moment(&offsets) + blur))? })
}

/// Dynamics over the last `order` latents, from `paths` with a frame to a column.
pub(crate) fn learn(paths: &[DMatrix<f64>], order: usize) -> Result<Learned> {
    let (dim, size) = (paths[0].nrows(), paths[0].nrows() * order);
    let mean = side_by_side(paths).column_mean();
    let shifted = |paths: &[DMatrix<f64>], sign: f64| -> Vec<DMatrix<f64>> {
        paths
            .iter()
            .map(|path| DMatrix::from_fn(dim, path.ncols(), |i, t| path[(i, t)] + sign * mean[i]))
            .collect()
    };
    let noisy = shifted(paths, -1.0);
    let seen = windows(&noisy, order + 1);
    if seen.ncols() == 0 {
        return Err(Error::Data(format!(
            "dynamics of order {order} need a sequence of at least {} frames; lower --order",
            order + 1
        )));
    }
    let (moments, lags) = (second_moment(&seen), DMatrix::<f64>::identity(order + 1, order + 1));
    // The first guess takes as much of the fourth differences for noise as leaves a valid covariance.
    let ceiling = second_moment(&jolts(&noisy));
    let valid = |share: &f64| cholesky(&(&moments - lags.kronecker(&ceiling) * (1.02 * share))).is_ok();
    let mut noise = &ceiling * [0.95, 0.85, 0.7, 0.5, 0.25, 0.1, 0.01].into_iter().find(valid).unwrap_or(0.0);
    let mut fit =
        Autoregression::solve(&(&moments - lags.kronecker(&noise)), dim, seen.ncols())?.stabilised();
    let mut clean = noisy.clone();
    // With few windows for each coefficient, the noise cannot be told from the dynamics.
    for _ in 0..if seen.ncols() > 10 * size { ROUNDS } else { 0 } {
        let doubt;
        (clean, doubt) = fit.smooth(&noise, &noisy)?;
        noise =
            second_moment(&(side_by_side(&noisy) - side_by_side(&clean))) + doubt.view((0, 0), (dim, dim));
        fit =
            Autoregression::solve(&(second_moment(&windows(&clean, order + 1)) + doubt), dim, seen.ncols())?
                .stabilised();
    }

    let (matrix, kicks) = fit.companion(size);
    let stacked = DVector::from_fn(size, |i, _| mean[i % dim]);
    let factor = Gaussian::from_covariance(stacked.clone(), &kicks)?.factor;
    let step = Conditional { offset: &stacked - &matrix * &stacked, matrix, factor };
    let paths = shifted(&clean, 1.0);
    let (start, anywhere) = starts(&paths, order, &fit.noise)?;
    Ok(Learned {
        prior: LinearPrior { step, readout: DMatrix::identity(dim, size), start },
        anywhere,
        noise,
        paths,
    })
}

/// The state at the start of a sequence, and at any time. Few starts say little, so the first
/// is drawn towards the second.
pub(crate) fn starts(
    paths: &[DMatrix<f64>],
    order: usize,
    kicks: &DMatrix<f64>,
) -> Result<(Gaussian, Gaussian)> {
    let anywhere =
        gaussian_of(&windows(paths, order), &DMatrix::<f64>::identity(order, order).kronecker(kicks))?;
    let firsts: Vec<DMatrix<f64>> =
        paths.iter().map(|path| path.columns(0, order.min(path.ncols())).into()).collect();
    let firsts = windows(&firsts, order);
    let trust = (firsts.ncols() as f64 - 1.0) / (firsts.ncols() + anywhere.dim()) as f64;
    let (mean, offsets) = centred(firsts);
    let covariance = second_moment(&offsets) * trust + anywhere.covariance() * (1.0 - trust);
    Ok((Gaussian { mean: anywhere.mean.lerp(&mean, trust), factor: cholesky(&covariance)? }, anywhere))
}

impl LinearPrior {
    /// Stable dynamics learned from `paths`, each with one row a step, and the covariance of the white
    /// noise through which they were seen. The state is the last `order` rows, the latest first.
    pub fn fit(paths: &[DMatrix<f64>], order: usize) -> Result<(Self, DMatrix<f64>)> {
        let dim = paths.first().map_or(0, DMatrix::ncols);
        if dim == 0 || order == 0 || paths.iter().any(DMatrix::is_empty) {
            return Err(Error::Usage(
                "dynamics need an order of 1 or more, and paths that are not empty".into(),
            ));
        }
        paths.iter().try_for_each(|path| crate::gaussian::check_matrix("a path", path, path.nrows(), dim))?;
        learn(&paths.iter().map(DMatrix::transpose).collect::<Vec<_>>(), order)
            .map(|learned| (learned.prior, learned.noise))
    }
}
