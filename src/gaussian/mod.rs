//! Gaussians and linear-Gaussian conditionals. Each covariance is held as a lower factor, so that it
//! stays positive semidefinite whatever the rounding.

mod conditional;
pub(crate) mod factor;
mod settled;
mod sigma;
mod student;

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngCore};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

pub use conditional::Conditional;
pub(crate) use settled::Settled;
pub use sigma::SigmaRule;
pub(crate) use student::log_student;

use crate::error::{Error, Result};
use crate::linalg::{
    cholesky_exact, columns, nearest_factor, outer, product, symmetric_eigen, vectorised, view,
};
use factor::{add_product, add_scaled, owned, place, squared_row_lengths, triangularise, whiten};

/// Nine tenths of a Gaussian lie within so many standard deviations of its mean.
pub(crate) const BAND: f64 = 1.644_853_626_951_472_6;

/// N(mean, LLᵀ). The covariance may be singular.
///
/// ```
/// use framefold::gaussian::Gaussian;
/// use framefold::nalgebra::{dmatrix, dvector};
///
/// let belief = Gaussian::from_covariance(dvector![1.0, 2.0], &dmatrix![4.0, 2.0; 2.0, 10.0])?;
/// assert_eq!(belief.factor, dmatrix![2.0, 0.0; 1.0, 3.0]);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gaussian {
    /// The mean.
    pub mean: DVector<f64>,
    /// L: square and lower triangular.
    pub factor: DMatrix<f64>,
}

impl Gaussian {
    /// N(mean, deviation² I).
    pub fn isotropic(mean: DVector<f64>, deviation: f64) -> Self {
        Self { factor: DMatrix::from_diagonal_element(mean.len(), mean.len(), deviation), mean }
    }

    /// N(mean, covariance), for a symmetric positive semidefinite covariance. No jitter is added.
    pub fn from_covariance(mean: DVector<f64>, covariance: &DMatrix<f64>) -> Result<Self> {
        check_matrix("the covariance", covariance, mean.len(), mean.len())?;
        let gaussian = Self { mean, factor: semidefinite_factor(covariance)? };
        gaussian.check().map(|()| gaussian)
    }

    /// N(mean, CCᵀ), for any number of columns C.
    pub fn from_columns(mean: DVector<f64>, columns: &DMatrix<f64>) -> Self {
        Self { mean, factor: triangularise(view(columns)) }
    }

    /// As [`from_covariance`](Self::from_covariance), for a covariance that rounding may have spoiled.
    pub(crate) fn nearest(mean: DVector<f64>, covariance: Option<&DMatrix<f64>>) -> Self {
        Self {
            factor: covariance.map_or_else(|| DMatrix::zeros(mean.len(), mean.len()), nearest_factor),
            mean,
        }
    }

    /// The number of coordinates.
    pub fn dim(&self) -> usize {
        self.mean.len()
    }

    /// LLᵀ.
    pub fn covariance(&self) -> DMatrix<f64> {
        outer(view(&self.factor))
    }

    /// The variance of each coordinate.
    pub fn variances(&self) -> DVector<f64> {
        squared_row_lengths(&self.factor).into()
    }

    /// The marginal of the first `count` coordinates.
    pub fn leading(&self, count: usize) -> Self {
        Self {
            mean: self.mean.as_slice()[..count].to_vec().into(),
            factor: owned(view(&self.factor).submatrix(0, 0, count, count)),
        }
    }

    /// The distribution of u, when mean + Lu follows `other`.
    pub(crate) fn standardise(&self, other: &Self) -> Self {
        let shift = DMatrix::from_vec(self.dim(), 1, (&other.mean - &self.mean).data.into());
        Self {
            mean: whiten(&self.factor, shift).column(0).into(),
            factor: whiten(&self.factor, other.factor.clone()),
        }
    }

    /// The distribution of mean + Lu, when the leading coordinates of u follow `leading` and the rest N(0, I).
    pub(crate) fn substitute(&self, leading: &Self) -> Self {
        let mut result = self.clone();
        add_product(result.mean.as_mut_slice(), 1.0, &self.factor, leading.mean.as_slice());
        place(
            &mut result.factor,
            0,
            0,
            &product(view(&self.factor).subcols(0, leading.dim()), view(&leading.factor)),
        );
        result
    }

    /// One draw.
    pub fn sample(&self, rng: &mut dyn RngCore) -> DVector<f64> {
        perturb(self.mean.clone(), &self.factor, rng)
    }

    /// The log density at `point`.
    ///
    /// Under a singular covariance it is the density of the coordinates that earlier ones leave
    /// free, and −∞ if `point` contradicts the others.
    pub fn log_density(&self, point: &DVector<f64>) -> f64 {
        log_density(point, &self.mean, &self.factor)
    }

    /// Fails unless the sizes agree, the numbers are finite and the factor is lower triangular.
    pub fn check(&self) -> Result<()> {
        check_values("a mean", self.mean.as_slice())?;
        check_factor(&self.factor, self.dim())
    }
}

/// A lower factor of a symmetric positive semidefinite matrix.
fn semidefinite_factor(covariance: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let size = covariance.nrows();
    let scales = covariance.diagonal().map(|variance| variance.abs().sqrt());
    let unit = scales.map(|scale| if scale > 0.0 { scale } else { 1.0 });
    let correlation = DMatrix::from_fn(size, size, |i, j| covariance[(i, j)] / unit[i] / unit[j]);
    if (&correlation - correlation.transpose()).amax() > 1e-6 {
        return Err(Error::Data("a covariance is not symmetric".into()));
    }
    let mut factor = covariance.lower_triangle();
    if cholesky_exact(&mut factor).is_ok() && (0..size).all(|i| factor[(i, i)] > 1e-7 * scales[i]) {
        return Ok(factor.lower_triangle());
    }
    let (values, vectors) = symmetric_eigen(&correlation)?;
    if values.min() < -1e-8 * size as f64 {
        return Err(Error::Data("a covariance has a negative variance in some direction".into()));
    }
    let roots = values.map(|value| if value > 1e-14 * values[0] { value.sqrt() } else { 0.0 });
    Ok(triangularise(view(&DMatrix::from_fn(size, size, |i, j| scales[i] * vectors[(i, j)] * roots[j]))))
}

/// A matrix of standard normal draws.
pub(crate) fn standard_normal(rows: usize, columns: usize, rng: &mut dyn RngCore) -> DMatrix<f64> {
    DMatrix::from_vec(rows, columns, (0..rows * columns).map(|_| rng.sample(StandardNormal)).collect())
}

/// `mean` plus the columns times standard normal draws.
pub(crate) fn perturb(mut mean: DVector<f64>, columns: &DMatrix<f64>, rng: &mut dyn RngCore) -> DVector<f64> {
    let draws: Vec<f64> = (0..columns.ncols()).map(|_| rng.sample(StandardNormal)).collect();
    add_product(mean.as_mut_slice(), 1.0, columns, &draws);
    mean
}

/// The same covariance, with a zero column under each zero pivot, as the solvers need.
fn solvable(factor: &DMatrix<f64>) -> std::borrow::Cow<'_, DMatrix<f64>> {
    if (0..factor.nrows()).any(|i| factor[(i, i)] == 0.0 && factor.column(i).amax() > 0.0) {
        std::borrow::Cow::Owned(triangularise(view(factor)))
    } else {
        std::borrow::Cow::Borrowed(factor)
    }
}

fn log_density(point: &DVector<f64>, mean: &DVector<f64>, factor: &DMatrix<f64>) -> f64 {
    let size = mean.len();
    let factor = solvable(factor);
    let mut residual = point - mean;
    let mut total = 0.0;
    for (i, column) in factor.as_slice().chunks_exact(size.max(1)).enumerate() {
        if column[i] != 0.0 {
            let standard = residual[i] / column[i];
            total -= 0.5 * (standard * standard + TAU.ln()) + column[i].abs().ln();
            add_scaled(&mut residual.as_mut_slice()[i..], -standard, &column[i..]);
        } else if residual[i].abs() > 1e-8 * (point[i].abs() + mean[i].abs() + factor.row(i).norm()) {
            return f64::NEG_INFINITY;
        }
    }
    total
}

/// Whether no value is NaN or infinite.
pub(crate) fn all_finite(values: &[f64]) -> bool {
    // The fold has no early exit, so it vectorises.
    vectorised!(values.iter().fold(true, |all, value| all & value.is_finite()))
}

/// Fails, naming `what`, if a value is NaN or infinite.
pub(crate) fn check_values(what: &str, values: &[f64]) -> Result<()> {
    if all_finite(values) { Ok(()) } else { Err(Error::Data(format!("{what} holds NaN or an infinity"))) }
}

/// Fails, naming `what`, unless the matrix has this shape and finite entries.
pub(crate) fn check_matrix(what: &str, matrix: &DMatrix<f64>, rows: usize, columns: usize) -> Result<()> {
    if matrix.shape() != (rows, columns) {
        let (found_rows, found_columns) = matrix.shape();
        return Err(Error::Data(format!(
            "{what} is {found_rows}x{found_columns}, and must be {rows}x{columns}"
        )));
    }
    check_values(what, matrix.as_slice())
}

fn check_factor(factor: &DMatrix<f64>, size: usize) -> Result<()> {
    check_matrix("a covariance factor", factor, size, size)?;
    // The shift drops the sign, so that −0 is zero too.
    let above = columns(factor).enumerate().flat_map(|(j, column)| &column[..j]);
    if above.fold(0, |bits, value| bits | value.to_bits()) << 1 != 0 {
        return Err(Error::Data(
            "a covariance factor is not lower triangular; use Gaussian::from_columns".into(),
        ));
    }
    Ok(())
}
