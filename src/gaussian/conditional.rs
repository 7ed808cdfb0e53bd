//! A Gaussian whose mean is an affine function of another variable.

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

use super::factor::{add_product, divide, factor_of_sum, owned, place, triangularise_joint};
use super::{Gaussian, Settled, check_factor, check_matrix, check_values, log_density, perturb};
use crate::error::Result;
use crate::linalg::{mul, view};

/// p(y | x) = N(Ax + b, LLᵀ). The methods panic if x has the wrong size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditional {
    /// A.
    pub matrix: DMatrix<f64>,
    /// b.
    pub offset: DVector<f64>,
    /// L: square and lower triangular. It may be singular.
    pub factor: DMatrix<f64>,
}

impl Conditional {
    /// Ax + b.
    pub fn mean(&self, given: &DVector<f64>) -> DVector<f64> {
        assert_eq!(given.len(), self.matrix.ncols(), "the given vector has the wrong size");
        let mut mean = self.offset.clone();
        add_product(mean.as_mut_slice(), 1.0, &self.matrix, given.as_slice());
        mean
    }

    /// p(y | x) at one x.
    pub fn at(&self, given: &DVector<f64>) -> Gaussian {
        Gaussian { mean: self.mean(given), factor: self.factor.clone() }
    }

    /// p(y) = ∫ p(y | x) p(x) dx = N(Am + b, APAᵀ + LLᵀ), for p(x) = N(m, P).
    pub fn marginal(&self, prior: &Gaussian) -> Gaussian {
        self.settled_marginal(prior, &mut Settled::default())
    }

    /// The same, with the factor that is `known` if the covariances have not moved.
    pub(crate) fn settled_marginal(
        &self,
        prior: &Gaussian,
        known: &mut Settled<DMatrix<f64>, 3>,
    ) -> Gaussian {
        let work = || factor_of_sum(&mul(&self.matrix, &prior.factor), &self.factor);
        let factor = known.get([&prior.factor, &self.matrix, &self.factor], work).clone();
        Gaussian { mean: self.mean(&prior.mean), factor }
    }

    /// Bayes' rule: p(y) and p(x | y), whose product is p(y | x) p(x).
    pub fn reverse(&self, prior: &Gaussian) -> (Gaussian, Self) {
        self.settled_reverse(prior, &mut Settled::default())
    }

    /// The same, with the matrices that are `known` if the covariances have not moved.
    pub(crate) fn settled_reverse(
        &self,
        prior: &Gaussian,
        known: &mut Settled<[DMatrix<f64>; 3], 3>,
    ) -> (Gaussian, Self) {
        let (m, n) = self.matrix.shape();
        let work = || {
            // (y, x) has the factor [AP½ L; P½ 0]. Made lower, it is [S 0; K B], and the gain is KS⁻¹.
            let mut joint = DMatrix::zeros(m + n, n + m);
            place(&mut joint, 0, 0, &mul(&self.matrix, &prior.factor));
            place(&mut joint, 0, n, &self.factor);
            place(&mut joint, m, 0, &prior.factor);
            let joint = triangularise_joint(view(&joint), m);
            let (spread, _, cross, rest) = view(&joint).split_at(m, m);
            [owned(spread), divide(owned(cross), spread), owned(rest)]
        };
        let [spread, gain, rest] = known.get([&prior.factor, &self.matrix, &self.factor], work).clone();
        let mean = self.mean(&prior.mean);
        let mut offset = prior.mean.clone();
        add_product(offset.as_mut_slice(), -1.0, &gain, mean.as_slice());
        (Gaussian { mean, factor: spread }, Self { matrix: gain, offset, factor: rest })
    }

    /// One draw of y given x.
    pub fn sample(&self, given: &DVector<f64>, rng: &mut dyn RngCore) -> DVector<f64> {
        perturb(self.mean(given), &self.factor, rng)
    }

    /// log p(y | x), in the sense of [`Gaussian::log_density`].
    pub fn log_density(&self, point: &DVector<f64>, given: &DVector<f64>) -> f64 {
        log_density(point, &self.mean(given), &self.factor)
    }

    /// Fails unless the sizes agree, the numbers are finite and the factor is lower triangular.
    pub fn check(&self) -> Result<()> {
        self.check_shape(self.offset.len(), self.matrix.ncols())
    }

    /// As [`check`](Self::check), for a y and an x of these sizes.
    pub(crate) fn check_shape(&self, outputs: usize, inputs: usize) -> Result<()> {
        check_matrix("the matrix of a conditional", &self.matrix, outputs, inputs)?;
        check_values("an offset", self.offset.as_slice())?;
        check_factor(&self.factor, outputs)?;
        check_factor(&self.factor, self.offset.len())
    }
}
