//! The exact Kalman update in one chart, in time linear in the number of coordinates.

use nalgebra::{DMatrix, DVector};

use super::atlas::Chart;
use crate::basis::{Measurement, Sight};
use crate::error::Result;
use crate::gaussian::Settled;
use crate::gaussian::factor::add_product;
use crate::linalg::{
    cholesky, log_determinant, mul, outer, side_by_side, solve_lower, solve_lower_transposed, tr_mul, view,
};
use crate::state_space::Innovation;

/// A chart, for one sight and level of noise. With the rows whitened by the noise, and
/// LLᵀ = I + WᵀW, the precision of a residual is I − HᵀH for H = L⁻¹Wᵀ.
pub(super) struct Solver {
    /// One over the standard deviation of each value's noise.
    sharpness: DVector<f64>,
    mean: DVector<f64>,
    /// H, above Jᵀ(I − HᵀH).
    readers: DMatrix<f64>,
    pub factor: DMatrix<f64>,
    /// HJ.
    pub overlap: DMatrix<f64>,
    /// Jᵀ(I − HᵀH)J, the precision that a frame gives about the latents.
    precision: DMatrix<f64>,
    log_determinant: f64,
    /// For a prior's factor F: S with SSᵀ = (I + Fᵀ precision F)⁻¹, and the log-determinant of a frame's covariance.
    narrowing: Settled<(DMatrix<f64>, f64), 1>,
    /// For the same: (FS)ᵀ, that times the precision, and the innovation's precision and factor.
    gains: Settled<[DMatrix<f64>; 4], 1>,
}

impl Solver {
    pub fn new(chart: &Chart, dim: usize, sight: &Sight, extra: f64) -> Result<Self> {
        let own = || chart.noise.map(|noise| (noise + extra).recip());
        let (mut columns, precisions) = match sight {
            Sight::Whole => (chart.columns.clone(), own()),
            Sight::Weighted(weights) => (chart.columns.clone(), own().component_mul(weights)),
            Sight::Mixed(mixing) => (
                mul(mixing, &chart.columns),
                DVector::repeat(mixing.nrows(), (chart.noise.mean() + extra).recip()),
            ),
        };
        let (mean, sharpness) = (columns.column(0).into(), precisions.map(f64::sqrt));
        columns.column_iter_mut().for_each(|mut column| column.component_mul_assign(&sharpness));
        let (slope, spread): (DMatrix<f64>, _) =
            (columns.columns(1, dim).into(), columns.columns_range(1 + dim..).transpose());
        let factor = cholesky(&(outer(view(&spread)) + DMatrix::identity(spread.nrows(), spread.nrows())))?;
        let reader = solve_lower(&factor, spread);
        let overlap = mul(&reader, &slope);
        let informed = &slope - tr_mul(&reader, &overlap);
        // One logarithm serves several factors.
        let log_noise: f64 = precisions
            .as_slice()
            .chunks(6)
            .map(|some| -some.iter().filter(|&&precision| precision > 0.0).product::<f64>().ln())
            .sum();
        Ok(Self {
            precision: tr_mul(&slope, &informed),
            readers: side_by_side([&reader.transpose(), &informed]).transpose(),
            log_determinant: log_noise + log_determinant(&factor),
            sharpness,
            mean,
            factor,
            overlap,
            narrowing: Settled::default(),
            gains: Settled::default(),
        })
    }

    /// For the frame's whitened residual e from the chart's mean: He, Jᵀ(I − HᵀH)e and eᵀ(I − HᵀH)e.
    pub fn read(&self, frame: &Measurement) -> (DVector<f64>, DVector<f64>, f64) {
        let whitened =
            frame.values.as_slice().iter().zip(self.mean.as_slice()).zip(self.sharpness.as_slice());
        let residual: Vec<f64> =
            whitened.map(|((value, mean), sharpness)| (value - mean) * sharpness).collect();
        let mut spread = vec![0.0; self.readers.nrows()];
        add_product(&mut spread, 1.0, &self.readers, &residual);
        let (pull, spread) = (spread.split_off(self.overlap.nrows()), DVector::from(spread));
        let energy = DVector::from(residual).norm_squared() - spread.norm_squared();
        (spread, pull.into(), energy)
    }

    fn narrowing(&mut self, factor: &DMatrix<f64>) -> Result<&(DMatrix<f64>, f64)> {
        self.narrowing.try_get([factor], || {
            let identity = DMatrix::identity(factor.nrows(), factor.nrows());
            let root = cholesky(&(tr_mul(factor, &mul(&self.precision, factor)) + &identity))?;
            Ok((solve_lower_transposed(&root, identity), self.log_determinant + log_determinant(&root)))
        })
    }

    /// Conditions on a frame the latents `offset` + `factor` ξ about the chart's centre, for ξ ~ N(0, I).
    pub fn condition(
        &mut self,
        frame: &Measurement,
        offset: &DVector<f64>,
        factor: &DMatrix<f64>,
    ) -> Result<Conditioned> {
        let (_, mut pull, energy) = self.read(frame);
        let before = offset.dot(&pull);
        add_product(pull.as_mut_slice(), -1.0, &self.precision, offset.as_slice());
        let (spread, log_determinant) = self.narrowing(factor)?.clone();
        let (explained, mut mean) = (spread.tr_mul(&factor.tr_mul(&pull)), DVector::zeros(offset.len()));
        add_product(mean.as_mut_slice(), 1.0, &spread, explained.as_slice());
        let distance = energy - before - offset.dot(&pull) - explained.norm_squared();
        Ok(Conditioned { mean, spread, distance, log_determinant })
    }

    /// What a frame says about any prediction whose covariance has this `factor`, and the
    /// log-determinant of the frame's covariance.
    pub fn innovation(&mut self, frame: &Measurement, factor: &DMatrix<f64>) -> Result<(Innovation, f64)> {
        let ((_, pull, energy), (narrowing, log_determinant)) =
            (self.read(frame), self.narrowing(factor)?.clone());
        let [spread, gains, precision, factor] = self.gains.try_get([factor], || -> Result<_> {
            let spread = mul(factor, &narrowing).transpose();
            let (gains, factor) = (mul(&spread, &self.precision), cholesky(&tr_mul(&spread, &spread))?);
            let precision = &self.precision - tr_mul(&gains, &gains);
            Ok([spread, gains, precision, factor])
        })?;
        let explained = spread * &pull;
        let innovation = Innovation {
            precision: precision.clone(),
            pull: pull - gains.tr_mul(&explained),
            constant: energy - explained.norm_squared(),
            factor: factor.clone(),
        };
        Ok((innovation, log_determinant))
    }
}

/// The posterior of ξ, and how well the frame was predicted.
pub(super) struct Conditioned {
    pub mean: DVector<f64>,
    pub spread: DMatrix<f64>,
    /// The frame's squared Mahalanobis distance, and the log-determinant of its covariance.
    pub distance: f64,
    pub log_determinant: f64,
}
