//! A function of a frame, written as a weighted sum of kernels about fixed centres.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::inverse::kernel::Kernel;
use crate::linalg::{mul, translate};

/// f(y) = offset + Σᵢ cᵢ k(y, centreᵢ). It sees frames only through their distances to the centres.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Expansion {
    pub kernel: Kernel,
    /// One column for each centre.
    pub coefficients: DMatrix<f64>,
    pub offset: DVector<f64>,
}

impl Expansion {
    /// f of each frame whose squared distances to the centres are a column of `distances`.
    pub fn apply(&self, mut distances: DMatrix<f64>) -> DMatrix<f64> {
        self.kernel.apply(distances.as_mut_slice());
        let mut values = mul(&self.coefficients, &distances);
        translate(&mut values, 1.0, &self.offset);
        values
    }

    /// ½‖f(y) − target‖², and its gradient in the squared distances from y to the centres.
    pub fn misfit(&self, mut distances: DVector<f64>, target: &DVector<f64>) -> (f64, DVector<f64>) {
        self.kernel.apply(distances.as_mut_slice());
        let error = &self.coefficients * &distances + &self.offset - target;
        let gradients = self.coefficients.tr_mul(&error);
        (
            0.5 * error.norm_squared(),
            gradients.zip_map(&distances, |gradient, value| gradient * self.kernel.slope(value)),
        )
    }

    /// Makes it y ↦ Af(y) + b.
    pub fn follow_with(&mut self, matrix: &DMatrix<f64>, offset: &DVector<f64>) {
        self.coefficients = matrix * &self.coefficients;
        self.offset = matrix * &self.offset + offset;
    }

    /// Whether the sizes agree, for `dim` outputs and so many `centres`.
    pub fn has_shape(&self, dim: usize, centres: usize) -> bool {
        let valid = !matches!(self.kernel, Kernel::Gaussian { width } if width <= 0.0);
        valid && self.coefficients.shape() == (dim, centres) && self.offset.len() == dim
    }
}
