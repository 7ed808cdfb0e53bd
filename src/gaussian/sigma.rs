//! The unscented transform: a function's best affine fit under a Gaussian, from 2n + 1 points.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::factor::{add_product, add_scaled, divide, factor_of_sum, owned};
use super::{Conditional, Gaussian, solvable};
use crate::error::{Error, Result};
use crate::linalg::view;

/// Where sigma points lie, and how they are weighted.
///
/// The points are the mean and the mean ± c times each column of the factor. Each outer point has
/// weight 1/(2c²), and the centre has the rest. The default, c = √3 and an extra weight of 1, matches
/// a Gaussian's fourth moment along each axis and gives a valid covariance in any dimension.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SigmaRule {
    /// c, in standard deviations.
    pub spread: f64,
    /// The centre's weight in covariances less its weight in means: 1 − α² + β in the scaled rule.
    pub extra_weight: f64,
}

impl Default for SigmaRule {
    fn default() -> Self {
        Self { spread: 3f64.sqrt(), extra_weight: 1.0 }
    }
}

impl SigmaRule {
    /// The scaled rule with the usual α, β and κ, for a state of `dim` coordinates.
    pub fn scaled(dim: usize, alpha: f64, beta: f64, kappa: f64) -> Self {
        Self { spread: alpha * (dim as f64 + kappa).sqrt(), extra_weight: 1.0 - alpha * alpha + beta }
    }

    /// The sigma points as columns: the mean, then the pair on each axis.
    pub fn points(&self, belief: &Gaussian) -> DMatrix<f64> {
        let n = belief.dim();
        let mut points = belief.mean.as_slice().repeat(2 * n + 1);
        for (pair, axis) in
            points[n..].chunks_exact_mut(2 * n.max(1)).zip(belief.factor.as_slice().chunks(n.max(1)))
        {
            add_scaled(&mut pair[..n], self.spread, axis);
            add_scaled(&mut pair[n..], -self.spread, axis);
        }
        DMatrix::from_vec(n, 2 * n + 1, points)
    }

    /// Weights for averaging a noise covariance over the points: the centre's, and each other's.
    /// They are the weights of the mean, except that the centre's is never negative.
    pub(crate) fn noise_weights(&self, dim: usize) -> (f64, f64) {
        let outer = 0.5 / self.spread.powi(2).max(dim as f64);
        ((1.0 - 2.0 * dim as f64 * outer).max(0.0), outer)
    }

    /// The statistical linearisation of x ↦ N(g(x), CCᵀ) under `belief`, from the `images` g of its
    /// [`points`](Self::points) and the columns C of `noise`. What the fit misses joins the noise.
    pub fn regress(
        &self,
        belief: &Gaussian,
        mut images: DMatrix<f64>,
        noise: &DMatrix<f64>,
    ) -> Result<Conditional> {
        let n = belief.dim();
        let rows = images.nrows();
        self.decompose(images.as_mut_slice(), rows, n)?;
        let axes = |first: usize| {
            let stride = 2 * rows;
            owned(faer::MatRef::from_column_major_slice_with_stride(
                &images.as_slice()[first * rows..],
                rows,
                n,
                stride,
            ))
        };
        let mut slopes = axes(1);
        let factor = solvable(&belief.factor);
        if let std::borrow::Cow::Owned(factor) = &factor {
            // The slopes lie along the given factor's columns, which are these columns rotated.
            slopes *= super::factor::whiten(factor, belief.factor.clone()).transpose();
        }
        let matrix = divide(slopes, view(&factor));
        let mut offset = DVector::from_column_slice(&images.as_slice()[..rows]);
        add_product(offset.as_mut_slice(), -1.0, &matrix, belief.mean.as_slice());
        Ok(Conditional { matrix, offset, factor: factor_of_sum(&axes(2), noise) })
    }

    /// Turns the 2n + 1 images, each of `rows` values, into the mean and then a slope s and a bend r
    /// for each axis, so that the unscented covariance is Σ ssᵀ + rrᵀ.
    ///
    /// With h the midpoint of a pair less the centre and δ = Σh/c², the covariance that the slopes
    /// leave is Σ hhᵀ/c² + (extra − 1) δδᵀ, which is Σ rrᵀ for r = h/c − γδ and the γ below.
    pub(crate) fn decompose(&self, images: &mut [f64], rows: usize, n: usize) -> Result<()> {
        let c = self.spread;
        let discriminant = c * c + n as f64 * (self.extra_weight - 1.0);
        if !(c > 0.0 && discriminant.is_finite() && discriminant >= -1e-12) {
            return Err(Error::Usage(format!(
                "{self:?} can give negative variances in {n} dimensions; use a positive spread and an extra weight of 1"
            )));
        }
        let gamma = (c - discriminant.max(0.0).sqrt()) / n as f64;
        let (centre, pairs) = images.split_at_mut(rows);
        let mut shift = vec![0.0; rows];
        let inverse = 1.0 / c;
        for pair in pairs.chunks_exact_mut(2 * rows.max(1)) {
            let (plus, minus) = pair.split_at_mut(rows);
            for (((plus, minus), centre), shift) in plus.iter_mut().zip(minus).zip(&*centre).zip(&mut shift) {
                (*plus, *minus) =
                    ((*plus - *minus) * 0.5 * inverse, (0.5 * (*plus + *minus) - centre) * inverse);
                *shift += *minus * inverse;
            }
        }
        add_scaled(centre, 1.0, &shift);
        if gamma != 0.0 {
            pairs
                .chunks_exact_mut(2 * rows.max(1))
                .for_each(|pair| add_scaled(&mut pair[rows..], -gamma, &shift));
        }
        Ok(())
    }
}
