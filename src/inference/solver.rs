//! The exact Kalman update in one chart, in time linear in the number of coordinates.

use nalgebra::{DMatrix, DVector};

use crate::basis::Visibility;
use crate::error::Result;
use crate::gaussian::factor::add_product;
use crate::generator::Chart;
use crate::linalg::{
    cholesky, log_determinant, mul, outer, side_by_side, solve_lower, solve_lower_transposed, tr_mul, view,
};

/// A chart u = m + Jz + Sε + noise, for one visibility and level of noise. With the rows whitened by
/// the noise, and LLᵀ = I + SᵀS, the precision of a residual is I − HᵀH for H = L⁻¹Sᵀ.
pub(super) struct Solver {
    /// One over the standard deviation of each value's noise.
    whitening: DVector<f64>,
    mean: DVector<f64>,
    /// H, above Jᵀ(I − HᵀH).
    readers: DMatrix<f64>,
    /// L.
    pub factor: DMatrix<f64>,
    /// HJ.
    pub overlap: DMatrix<f64>,
    /// Jᵀ(I − HᵀH)J, the precision that a frame gives about the latents.
    pub precision: DMatrix<f64>,
    log_determinant: f64,
}

/// A frame's whitened residual e from a chart at some latents.
pub(super) struct Residual {
    /// He.
    pub scatter: DVector<f64>,
    /// Jᵀ(I − HᵀH)e, the information vector.
    pub information: DVector<f64>,
    /// eᵀ(I − HᵀH)e.
    pub energy: f64,
}

impl Solver {
    pub fn new(chart: &Chart, dim: usize, visibility: &Visibility, extra: f64) -> Result<Self> {
        let own = || chart.noise.map(|noise| (noise + extra).recip());
        let (mut columns, precisions) = match visibility {
            Visibility::Whole => (chart.columns.clone(), own()),
            Visibility::Weighted(weights) => (chart.columns.clone(), own().component_mul(weights)),
            Visibility::Mixed(mixing) => (
                mul(mixing, &chart.columns),
                DVector::repeat(mixing.nrows(), (chart.noise.mean() + extra).recip()),
            ),
        };
        let mean = columns.column(0).into();
        let whitening = precisions.map(f64::sqrt);
        columns.column_iter_mut().for_each(|mut column| column.component_mul_assign(&whitening));
        let slope: DMatrix<f64> = columns.columns(1, dim).into();
        let scatter = columns.columns_range(1 + dim..).transpose();
        let factor =
            cholesky(&(outer(view(&scatter)) + DMatrix::identity(scatter.nrows(), scatter.nrows())))?;
        let reader = solve_lower(&factor, scatter);
        let overlap = mul(&reader, &slope);
        let informed = &slope - tr_mul(&reader, &overlap);
        // One logarithm serves several factors.
        let products = precisions
            .as_slice()
            .chunks(6)
            .map(|some| some.iter().filter(|&&one| one > 0.0).product::<f64>());
        Ok(Self {
            precision: tr_mul(&slope, &informed),
            readers: side_by_side([&reader.transpose(), &informed]).transpose(),
            log_determinant: log_determinant(&factor) - products.map(f64::ln).sum::<f64>(),
            whitening,
            mean,
            factor,
            overlap,
        })
    }

    /// The residual of `values` from the chart, at this `offset` from its centre.
    pub fn residual(&self, values: &DVector<f64>, offset: &DVector<f64>) -> Residual {
        let whitened = (values - &self.mean).component_mul(&self.whitening);
        let mut scatter = vec![0.0; self.readers.nrows()];
        add_product(&mut scatter, 1.0, &self.readers, whitened.as_slice());
        let mut information = DVector::from(scatter.split_off(self.overlap.nrows()));
        let mut scatter = DVector::from(scatter);
        let energy = whitened.norm_squared() - scatter.norm_squared() - offset.dot(&information);
        add_product(information.as_mut_slice(), -1.0, &self.precision, offset.as_slice());
        add_product(scatter.as_mut_slice(), -1.0, &self.overlap, offset.as_slice());
        Residual { scatter, energy: energy - offset.dot(&information), information }
    }

    /// For a prior with this `factor` F: the S for which SSᵀ = (I + Fᵀ precision F)⁻¹, and the
    /// log-determinant of a frame's covariance.
    pub fn narrowing(&self, factor: &DMatrix<f64>) -> Result<(DMatrix<f64>, f64)> {
        let identity = DMatrix::identity(factor.nrows(), factor.nrows());
        let root = cholesky(&(tr_mul(factor, &mul(&self.precision, factor)) + &identity))?;
        Ok((solve_lower_transposed(&root, identity), self.log_determinant + log_determinant(&root)))
    }
}
