//! Learns linear-Gaussian dynamics from paths that are seen through white noise.
//!
//! The state is the last few latents. Two fits compete: a resonator for each latent on its own, which
//! a short or noisy path can support, and any coupling between them, by expectation-maximisation.

mod autoregression;
mod resonator;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

pub(crate) use autoregression::Autoregression;

use self::autoregression::Cleaned;
use super::LinearPrior;
use super::roughness::{fourth_differences, is_noisy};
use crate::error::{Error, Result};
use crate::gaussian::{Conditional, Gaussian};
use crate::linalg::{
    centred, cholesky, mul, second_moment, side_by_side, solve_lower, solve_lower_transposed, symmetric_eigen,
};

const ROUNDS: usize = 10;
/// With more latents than this a round is costly. Unless there is much noise, …
const FEW_LATENTS: usize = 8;
/// … rounds then end when one gains fewer nats than this for each value.
const SETTLED: f64 = 0.005;
/// Paths of fewer frames than this are short.
const SHORT: usize = 1000;
/// What each coefficient of coupled dynamics must earn, in nats.
const PENALTY: f64 = 1.5;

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
    let dim = paths[0].nrows();
    let mut values = Vec::new();
    for window in paths.iter().flat_map(|path| path.as_slice().windows(count * dim).step_by(dim)) {
        window.rchunks(dim).for_each(|latent| values.extend_from_slice(latent));
    }
    DMatrix::from_vec(count * dim, values.len() / (count * dim), values)
}

/// The Gaussian of the columns of `states`, kept full rank by a share of each variance.
fn gaussian_of(states: &DMatrix<f64>, blur: &DMatrix<f64>) -> Result<Gaussian> {
    let (mean, offsets) = centred(states.clone());
    Ok(Gaussian { mean, factor: cholesky(&(second_moment(&offsets) + blur))? })
}

/// Dynamics, the white noise through which they are seen, and what they make of the paths.
#[derive(Clone)]
struct Estimate {
    fit: Autoregression,
    noise: DMatrix<f64>,
    cleaned: Cleaned,
}

impl Estimate {
    fn new(fit: Autoregression, noise: DMatrix<f64>, noisy: &[DMatrix<f64>]) -> Result<Self> {
        let fit = fit.stabilised();
        // Each pass improves the guess at how the paths start.
        let again = |cleaned: Cleaned, _| fit.smooth(&noise, noisy, Some(&cleaned.paths));
        Ok(Self { cleaned: (0..2).try_fold(fit.smooth(&noise, noisy, None)?, again)?, fit, noise })
    }

    /// A resonator along each of the axes on which both the latents and their noise are uncorrelated.
    fn separate(noisy: &[DMatrix<f64>], order: usize) -> Result<Self> {
        let dim = noisy[0].nrows();
        let spread = cholesky(&second_moment(&side_by_side(noisy)))?;
        let axes = symmetric_eigen(&second_moment(&solve_lower(&spread, fourth_differences(noisy))))?.1;
        let apart = solve_lower_transposed(&spread, axes.clone()).transpose();
        let together = spread * axes;
        let paths: Vec<_> = noisy.iter().map(|path| mul(&apart, path)).collect();
        let each: Vec<_> = (0..dim)
            .into_par_iter()
            .map(|i| resonator::fit(paths.iter().map(|path| path.row(i).iter().copied().collect())))
            .collect();
        let scaled = |entry: &dyn Fn(&resonator::Resonator) -> f64| {
            &together * DMatrix::from_diagonal(&DVector::from_iterator(dim, each.iter().map(entry)))
        };
        let coefficients = side_by_side(&[0, 1].map(|lag| scaled(&|own| own.weights[lag]) * &apart))
            .resize_horizontally(dim * order, 0.0);
        let [process_noise, noise] = [scaled(&|own| own.process_noise), scaled(&|own| own.noise)]
            .map(|half| half * together.transpose());
        Self::new(Autoregression { coefficients, noise: process_noise }, noise, noisy)
    }

    /// Least squares on `seen` windows, taking as much of the fourth differences for noise as leaves a valid covariance.
    fn regressed(noisy: &[DMatrix<f64>], seen: &DMatrix<f64>) -> Result<Self> {
        let dim = noisy[0].nrows();
        let moments = second_moment(seen);
        let ceiling = second_moment(&fourth_differences(noisy));
        let lags = DMatrix::<f64>::identity(seen.nrows() / dim, seen.nrows() / dim);
        let valid = |share: &f64| cholesky(&(&moments - lags.kronecker(&ceiling) * (1.02 * share))).is_ok();
        let noise = &ceiling * [0.95, 0.85, 0.7, 0.5, 0.25, 0.1, 0.01].into_iter().find(valid).unwrap_or(0.0);
        Self::new(
            Autoregression::solve(&(moments - lags.kronecker(&noise)), dim, seen.ncols())?,
            noise,
            noisy,
        )
    }

    /// One round of expectation-maximisation.
    fn improved(self, noisy: &[DMatrix<f64>]) -> Result<Self> {
        let Cleaned { paths, covariance, .. } = self.cleaned;
        let dim = self.noise.nrows();
        let noise = second_moment(&(side_by_side(noisy) - side_by_side(&paths)))
            + covariance.view((0, 0), (dim, dim));
        let clean = windows(&paths, covariance.nrows() / dim);
        let fit =
            Autoregression::solve(&(second_moment(&clean) + covariance), dim, clean.ncols())?.stabilised();
        Ok(Self { cleaned: fit.smooth(&noise, noisy, Some(&paths))?, fit, noise })
    }
}

/// Dynamics over the last `order` latents, from `paths` with a frame to a column.
pub(crate) fn learn(paths: &[DMatrix<f64>], order: usize) -> Result<Learned> {
    let dim = paths[0].nrows();
    let size = paths[0].nrows() * order;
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
    let count = seen.ncols();
    let separate = (order > 1 && count > 2 * (paths.len() + dim))
        .then(|| Estimate::separate(&noisy, order))
        .transpose()?;
    let mut coupled = Estimate::regressed(&noisy, &seen)?;
    // With few windows for each coefficient, more rounds would only learn the noise.
    if count > 10 * size {
        // Under noise, least squares looks better than it is and rounds gain slowly. A short path can afford more.
        let slow = is_noisy(&noisy);
        let start = separate.clone().filter(|separate| slow || separate.cleaned.cost < coupled.cleaned.cost);
        let rounds = if slow && count < SHORT { 3 * ROUNDS } else { ROUNDS };
        coupled = start.unwrap_or(coupled);
        for _ in 0..rounds {
            let before = coupled.cleaned.cost;
            coupled = coupled.improved(&noisy)?;
            if !slow && dim > FEW_LATENTS && before - coupled.cleaned.cost < SETTLED * (count * dim) as f64 {
                break;
            }
        }
    }
    let penalty = PENALTY * (dim * size + dim * dim - 3 * dim.min(size / 2)) as f64
        / (1.0 - size as f64 / count as f64).max(0.1);
    let (fit, noise, clean) =
        match separate.filter(|separate| separate.cleaned.cost < coupled.cleaned.cost + penalty) {
            Some(Estimate { fit, noise, cleaned }) => (fit, noise, cleaned.paths),
            None => (coupled.fit.hedged(count), coupled.noise, coupled.cleaned.paths),
        };

    let (matrix, process_noise) = fit.companion(size);
    let stacked = DVector::from_fn(size, |i, _| mean[i % dim]);
    let factor = Gaussian::from_covariance(stacked.clone(), &process_noise)?.factor;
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
    process_noise: &DMatrix<f64>,
) -> Result<(Gaussian, Gaussian)> {
    let anywhere = gaussian_of(
        &windows(paths, order),
        &DMatrix::<f64>::identity(order, order).kronecker(process_noise),
    )?;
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
