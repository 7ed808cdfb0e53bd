//! The linear-Gaussian state prior, equation (2) of Rahimi, Recht and Darrell.

use nalgebra::{DMatrix, DVector, dmatrix, dvector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::gaussian::factor::{factor_of_sum, place};
use crate::gaussian::{Conditional, Gaussian, SigmaRule, check_matrix};
use crate::linalg::{mul, solve_cholesky, tr_mul};
use crate::state_space::Dynamics;

/// x_{t+1} = Ax_t + b + N(0, Σ), of which the latents z_t = Hx_t are seen. Σ may be singular.
///
/// ```
/// let prior = framefold::prior::LinearPrior::third_order(2, 3000.0)?;
/// assert!((prior.stationary()?.variances()[0] - 3000.0).abs() < 1e-6);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearPrior {
    /// A, b and the factor of Σ.
    pub step: Conditional,
    /// H, with a row for each latent.
    pub readout: DMatrix<f64>,
    /// The distribution of x₀.
    pub start: Gaussian,
}

impl LinearPrior {
    /// The prior with this A, Σ, H and start, and b = 0.
    pub fn new(
        matrix: DMatrix<f64>,
        noise: &DMatrix<f64>,
        readout: DMatrix<f64>,
        start: Gaussian,
    ) -> Result<Self> {
        let Gaussian { mean: offset, factor } =
            Gaussian::from_covariance(DVector::zeros(start.dim()), noise)?;
        let prior = Self { step: Conditional { matrix, offset, factor }, readout, start };
        prior.check().map(|()| prior)
    }

    /// The paper's prior: `latents` independent chains of position, velocity and acceleration, each with
    /// A = [0.9 0.2 0; 0 0.9 0.2; 0 0 0.9] and Σ ∝ diag(0.001, 0.001, 1), scaled so that a position has
    /// the stationary `variance`. The state is all positions, then all velocities, then all
    /// accelerations, and it starts stationary.
    pub fn third_order(latents: usize, variance: f64) -> Result<Self> {
        if latents == 0 || !(variance > 0.0 && variance.is_finite()) {
            return Err(Error::Usage(
                "the third-order prior needs at least one latent, and a variance above zero".into(),
            ));
        }
        let matrix = dmatrix![0.9, 0.2, 0.0; 0.0, 0.9, 0.2; 0.0, 0.0, 0.9];
        let noise = DMatrix::from_diagonal(&dvector![0.001, 0.001, 1.0]);
        let chain =
            Self::new(matrix, &noise, DMatrix::identity(1, 3), Gaussian::isotropic(DVector::zeros(3), 0.0))?;
        let stationary = chain.stationary()?.factor;
        let scale = variance.sqrt() / stationary[(0, 0)];
        let repeat = |block: DMatrix<f64>| block.kronecker(&DMatrix::<f64>::identity(latents, latents));
        let zero = DVector::zeros(3 * latents);
        Ok(Self {
            step: Conditional {
                matrix: repeat(chain.step.matrix),
                offset: zero.clone(),
                factor: repeat(chain.step.factor * scale),
            },
            readout: repeat(chain.readout),
            start: Gaussian { mean: zero, factor: repeat(stationary * scale) },
        })
    }

    /// n, the size of the state.
    pub fn dim(&self) -> usize {
        self.start.dim()
    }

    /// The distribution that a step leaves unchanged: m = Am + b and P = APAᵀ + Σ. Fails unless every
    /// eigenvalue of A lies inside the unit circle.
    pub fn stationary(&self) -> Result<Gaussian> {
        // Each round composes the step with itself, so round k covers 2ᵏ steps.
        let mut leap = self.step.clone();
        for _ in 0..40 {
            if leap.matrix.iter().all(|value| value.abs() < 1e-20) {
                return Ok(Gaussian { mean: leap.offset, factor: leap.factor });
            }
            leap = Conditional {
                offset: leap.mean(&leap.offset),
                factor: factor_of_sum(&mul(&leap.matrix, &leap.factor), &leap.factor),
                matrix: mul(&leap.matrix, &leap.matrix),
            };
        }
        Err(Error::Numerical(
            "the dynamics have no stationary state: A has an eigenvalue of size 1 or more".into(),
        ))
    }

    /// Cov(z_{t+k}, z_t) = HAᵏPHᵀ in the stationary state, for each k below `lags`.
    pub fn autocovariances(&self, lags: usize) -> Result<Vec<DMatrix<f64>>> {
        let first = self.stationary()?.covariance() * self.readout.transpose();
        let crosses = std::iter::successors(Some(first), |cross| Some(mul(&self.step.matrix, cross)));
        Ok(crosses.take(lags).map(|cross| mul(&self.readout, &cross)).collect())
    }

    /// Ω, the inverse covariance of a path of `steps` states. Fails if Σ or the start is singular.
    pub fn path_precision(&self, steps: usize) -> Result<PathPrecision> {
        let invert = |factor: &DMatrix<f64>| {
            if factor.diagonal().iter().any(|&pivot| pivot == 0.0) {
                return Err(Error::Numerical(
                    "a path has no precision when its noise or its start is singular".into(),
                ));
            }
            Ok(solve_cholesky(factor, DMatrix::identity(self.dim(), self.dim())))
        };
        let noise = invert(&self.step.factor)?;
        let below = -mul(&noise, &self.step.matrix);
        let onward = -tr_mul(&self.step.matrix, &below);
        Ok(PathPrecision { steps, start: invert(&self.start.factor)?, noise, onward, below })
    }

    /// log p(path), for a path with one row a step, in the sense of [`Gaussian::log_density`].
    pub fn log_density(&self, path: &DMatrix<f64>) -> Result<f64> {
        check_matrix("the path", path, path.nrows(), self.dim())?;
        let state = |step: usize| path.row(step).transpose();
        let term = |step: usize| match step {
            0 => self.start.log_density(&state(0)),
            _ => self.step.log_density(&state(step), &state(step - 1)),
        };
        Ok((0..path.nrows()).map(term).sum())
    }

    /// One path of states, one row a step.
    pub fn sample(&self, steps: usize, rng: &mut dyn RngCore) -> DMatrix<f64> {
        let states =
            std::iter::successors(Some(self.start.sample(rng)), |state| Some(self.step.sample(state, rng)));
        let values: Vec<f64> = states.take(steps).flat_map(|state| Vec::from(state.data)).collect();
        DMatrix::from_row_slice(steps, self.dim(), &values)
    }

    /// Fails unless the sizes agree and the numbers are finite.
    pub fn check(&self) -> Result<()> {
        self.start.check()?;
        self.step.check_shape(self.dim(), self.dim())?;
        check_matrix("the readout H", &self.readout, self.readout.nrows(), self.dim())
    }
}

impl Dynamics for LinearPrior {
    fn start(&self) -> Gaussian {
        self.start.clone()
    }

    fn transition(&self, _step: usize, state: &DVector<f64>) -> Gaussian {
        self.step.at(state)
    }

    fn linearise(&self, _step: usize, _belief: &Gaussian, _rule: &SigmaRule) -> Result<Conditional> {
        Ok(self.step.clone())
    }

    fn draw(&self, _step: usize, state: &DVector<f64>, rng: &mut dyn RngCore) -> DVector<f64> {
        self.step.sample(state, rng)
    }
}

/// The block tridiagonal precision of a path, in memory that does not grow with its length.
#[derive(Clone, Debug)]
pub struct PathPrecision {
    steps: usize,
    start: DMatrix<f64>,
    noise: DMatrix<f64>,
    /// AᵀΣ⁻¹A.
    onward: DMatrix<f64>,
    below: DMatrix<f64>,
}

impl PathPrecision {
    /// The block at (`step`, `step`).
    pub fn diagonal(&self, step: usize) -> DMatrix<f64> {
        let own = if step == 0 { &self.start } else { &self.noise };
        if step + 1 < self.steps { own + &self.onward } else { own.clone() }
    }

    /// The block at (step + 1, step), which is −Σ⁻¹A for every step.
    pub fn below(&self) -> &DMatrix<f64> {
        &self.below
    }

    /// The whole matrix, for states stacked in order of time.
    pub fn to_dense(&self) -> DMatrix<f64> {
        let n = self.below.nrows();
        let mut dense = DMatrix::zeros(n * self.steps, n * self.steps);
        for step in 0..self.steps {
            place(&mut dense, step * n, step * n, &self.diagonal(step));
            if step > 0 {
                place(&mut dense, step * n, (step - 1) * n, &self.below);
                place(&mut dense, (step - 1) * n, step * n, &self.below.transpose());
            }
        }
        dense
    }
}
