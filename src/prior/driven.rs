//! A linear prior as a model's dynamics, driven by known inputs if it has any: x′ = Ax + b + Bu + noise.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

use super::{Autoregression, LinearPrior, starts, windows};
use crate::error::{Error, Result};
use crate::gaussian::factor::add_product;
use crate::gaussian::{Conditional, Gaussian, standard_normal};
use crate::linalg::{Sparse, mul, nearest_factor, regression, second_moment, side_by_side, translate};
use crate::state_space::{Breaks, Motion, Step, Transition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Linear {
    pub prior: LinearPrior,
    /// The state at a time picked at random, from which it is drawn afresh at a cut.
    anywhere: Gaussian,
    /// B, for the leading rows of the state.
    #[serde(default)]
    pub drive: Option<DMatrix<f64>>,
    #[serde(skip)]
    sparse: OnceLock<(Arc<Motion>, Sparse)>,
}

impl Linear {
    pub fn new(prior: LinearPrior, anywhere: Gaussian) -> Self {
        Self { prior, anywhere, drive: None, sparse: OnceLock::new() }
    }

    /// Least squares of each latent on the `order` before it and on its own column of `inputs`. The
    /// process noise has the given `factor`, or is what the regression leaves.
    pub fn regressed(
        paths: &[DMatrix<f64>],
        inputs: &[DMatrix<f64>],
        order: usize,
        factor: Option<&DMatrix<f64>>,
    ) -> Result<Self> {
        let dim = paths[0].nrows();
        let size = dim * order;
        let seen = windows(paths, order + 1);
        if seen.ncols() == 0 {
            return Err(Error::Data(format!(
                "dynamics of order {order} need a sequence of at least {} frames; lower --order",
                order + 1
            )));
        }
        let known: Vec<DMatrix<f64>> =
            inputs.iter().map(|inputs| inputs.columns_range(order.min(inputs.ncols())..).into()).collect();
        let known = side_by_side(&known);
        let causes = side_by_side([&seen.rows_range(dim..).transpose(), &known.transpose()]).transpose();
        let next: DMatrix<f64> = seen.rows(0, dim).into();
        let (weights, offset) = regression(causes.clone(), next.clone())?;
        let mut errors = next - mul(&weights, &causes);
        translate(&mut errors, -1.0, &offset);
        let noise = factor.map_or_else(
            || second_moment(&errors) + DMatrix::identity(dim, dim) * 1e-12,
            |factor| factor * factor.transpose(),
        );
        let (start, anywhere) = starts(paths, order, &noise)?;
        let (matrix, noise) = Autoregression { coefficients: weights.columns(0, size).into(), noise }
            .stabilised()
            .companion(size);
        let step = Conditional {
            matrix,
            offset: offset.resize_vertically(size, 0.0),
            factor: nearest_factor(&noise),
        };
        let prior = LinearPrior { step, readout: DMatrix::identity(dim, size), start };
        Ok(Self { drive: Some(weights.columns_range(size..).into()), ..Self::new(prior, anywhere) })
    }

    fn sparse(&self) -> &(Arc<Motion>, Sparse) {
        let LinearPrior { step, readout, .. } = &self.prior;
        self.sparse.get_or_init(|| (Motion::dense(&step.matrix, &step.factor), Sparse::from_dense(readout)))
    }

    fn offset(&self, step: &Step) -> DVector<f64> {
        let mut offset = self.prior.step.offset.clone();
        if let Some(drive) = &self.drive {
            add_product(&mut offset.as_mut_slice()[..drive.nrows()], 1.0, drive, step.inputs);
        }
        offset
    }

    pub fn has_shape(&self, dim: usize, inputs: usize) -> bool {
        self.prior.check().and(self.anywhere.check()).is_ok()
            && self.anywhere.dim() == self.prior.dim()
            && self.prior.readout.nrows() == dim
            && dim <= self.prior.dim()
            && self.drive.as_ref().is_none_or(|drive| drive.shape() == (dim, inputs))
    }
}

impl Transition for Linear {
    fn start(&self) -> (DVector<f64>, DMatrix<f64>) {
        (self.prior.start.mean.clone(), self.prior.start.covariance())
    }

    fn readout(&self) -> &Sparse {
        &self.sparse().1
    }

    fn breaks(&self) -> Breaks<'_> {
        Breaks::Restart(&self.anywhere)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn advance(&self, step: &Step, mean: &mut DVector<f64>, _: Option<&DMatrix<f64>>) -> Result<Arc<Motion>> {
        *mean = &self.prior.step.matrix * &*mean + self.offset(step);
        Ok(self.sparse().0.clone())
    }

    fn draw(&self, step: &Step, states: &mut DMatrix<f64>, temperature: f64, rng: &mut dyn RngCore) {
        let Conditional { matrix, factor, .. } = &self.prior.step;
        *states = mul(matrix, states)
            + mul(factor, &standard_normal(factor.ncols(), states.ncols(), rng)) * temperature;
        translate(states, 1.0, &self.offset(step));
    }
}
