//! The linear + RBF + noise kernel, and the marginal likelihood of a regression with its gradients.

use std::f64::consts::TAU;

use faer::Accum;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::inverse::{inverse, inverse_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::gaussian::factor::squared_row_lengths;
use crate::linalg::{
    add_outer, centred, cholesky_exact, evenly_spaced, exp_in_place, log_determinant, minimise,
    solve_cholesky, threads_for, view, view_mut,
};
use crate::progress::Progress;

/// Rows in one block of the composite likelihood, whose cost is then linear in the number of rows.
const BLOCK: usize = 400;
/// The most rows from which a kernel is learned.
const LEARNING_ROWS: usize = 2 * BLOCK;
/// How far the logarithm of a hyperparameter may move from where it starts.
const LOG_RANGE: f64 = 10.0;
/// The cost, in nats a target value, of each squared e-fold by which a sharpness moves. Left free,
/// the widths fit the noise of single steps, and predict many steps ahead much worse.
const STIFFNESS: f64 = 0.03;

/// k(a, b) = Σ linearᵢ aᵢbᵢ + rbf · exp(−½ Σ sharpnessᵢ (aᵢ − bᵢ)²), plus `noise` for a point with itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpdmKernel {
    /// The weight of each input in the linear term.
    pub linear: Vec<f64>,
    /// The variance of the RBF term.
    pub rbf: f64,
    /// The inverse squared width of the RBF along each input.
    pub sharpness: Vec<f64>,
    /// The variance of the white noise.
    pub noise: f64,
}

/// log p(targets | inputs) and its derivatives.
pub(super) struct Regression {
    pub log_density: f64,
    pub inputs: DMatrix<f64>,
    pub targets: DMatrix<f64>,
    /// By the logarithms of the hyperparameters, in the order of [`GpdmKernel::to_vec`].
    pub log_kernel: Vec<f64>,
}

impl GpdmKernel {
    /// The kernel that treats all of its `inputs` alike.
    pub fn isotropic(inputs: usize, linear: f64, rbf: f64, sharpness: f64, noise: f64) -> Self {
        Self { linear: vec![linear; inputs], rbf, sharpness: vec![sharpness; inputs], noise }
    }

    /// The hyperparameters in the order of the fields.
    pub fn to_vec(&self) -> Vec<f64> {
        [&self.linear[..], &[self.rbf], &self.sharpness, &[self.noise]].concat()
    }

    pub(super) fn from_slice(values: &[f64]) -> Self {
        let p = values.len() / 2 - 1;
        Self {
            linear: values[..p].into(),
            rbf: values[p],
            sharpness: values[p + 1..=2 * p].into(),
            noise: values[2 * p + 1],
        }
    }

    /// Fails unless it has this many inputs, and every hyperparameter is finite and above zero.
    pub fn check(&self, inputs: usize) -> Result<()> {
        if self.linear.len() != inputs || self.sharpness.len() != inputs {
            return Err(Error::Data(format!(
                "the GPDM kernel needs a linear weight and a sharpness for {inputs} inputs"
            )));
        }
        if !self.to_vec().iter().all(|value| value.is_finite() && *value > 0.0) {
            return Err(Error::Data("every GPDM hyperparameter must be finite and above zero".into()));
        }
        Ok(())
    }

    /// The lower triangles of the RBF term, found from the centred inputs, and of the whole kernel matrix.
    fn matrices(&self, inputs: &DMatrix<f64>, centred: &DMatrix<f64>) -> (DMatrix<f64>, DMatrix<f64>) {
        let n = inputs.nrows();
        let scaled = scale_columns(centred, self.sharpness.iter().map(|value| value.sqrt()));
        let halves: Vec<f64> =
            squared_row_lengths(&scaled).iter().map(|length| 0.5 * (length - self.rbf.ln())).collect();
        let mut rbf = DMatrix::zeros(n, n);
        let mut whole = DMatrix::zeros(n, n);
        let threads = threads_for(n * n * inputs.ncols());
        add_outer(&mut rbf, 1.0, view(&scaled), threads);
        let columns = rbf.as_mut_slice().par_chunks_mut(n).zip(whole.as_mut_slice().par_chunks_mut(n));
        columns.enumerate().with_min_len(64).for_each(|(j, (rbf, whole))| {
            rbf[j..].iter_mut().zip(&halves[j..]).for_each(|(value, half)| *value -= half + halves[j]);
            exp_in_place(&mut rbf[j..]);
            whole[j..].copy_from_slice(&rbf[j..]);
            whole[j] += self.noise;
        });
        add_outer(
            &mut whole,
            1.0,
            view(&scale_columns(inputs, self.linear.iter().map(|value| value.sqrt()))),
            threads,
        );
        (rbf, whole)
    }

    /// The Cholesky factor of K, K⁻¹Y, the log density, and the RBF term.
    fn solve(&self, inputs: &DMatrix<f64>, centred: &DMatrix<f64>, targets: &DMatrix<f64>) -> Result<Solved> {
        let (rbf, mut factor) = self.matrices(inputs, centred);
        cholesky_exact(&mut factor).map_err(|_| {
            Error::Numerical("the GPDM kernel matrix is singular; raise the kernel's noise".into())
        })?;
        let weights = solve_cholesky(&factor, targets.clone());
        let normaliser = targets.ncols() as f64 * log_determinant(&factor) + targets.len() as f64 * TAU.ln();
        Ok(Solved { log_density: -0.5 * (normaliser + weights.dot(targets)), factor, weights, rbf })
    }

    /// log p(targets | inputs), with one row for each point and independent columns of targets.
    pub(super) fn log_density(&self, inputs: &DMatrix<f64>, targets: &DMatrix<f64>) -> Result<f64> {
        Ok(self.solve(inputs, &centre_columns(inputs), targets)?.log_density)
    }

    /// The same with its gradients, through ∂/∂K = ½G, where G = K⁻¹YYᵀK⁻¹ − dK⁻¹.
    pub(super) fn regress(&self, inputs: &DMatrix<f64>, targets: &DMatrix<f64>) -> Result<Regression> {
        let (n, p) = inputs.shape();
        let d = targets.ncols() as f64;
        let centred = centre_columns(inputs);
        let Solved { log_density, factor, weights, mut rbf } = self.solve(inputs, &centred, targets)?;
        // This holds −G/d, so that the inverse needs no scaling.
        let mut slope = DMatrix::zeros(n, n);
        let threads = threads_for(n.pow(3) / 12);
        let mut scratch = MemBuffer::new(inverse_scratch::<f64>(n, threads));
        inverse(view_mut(&mut slope), view(&factor), threads, MemStack::new(&mut scratch));
        add_outer(&mut slope, -1.0 / d, view(&weights), threads_for(weights.len() * weights.nrows()));
        let columns = rbf.as_mut_slice().par_chunks_mut(n).zip(slope.as_slice().par_chunks(n));
        columns.enumerate().with_min_len(64).for_each(|(j, (rbf, slope))| {
            rbf[j..].iter_mut().zip(&slope[j..]).for_each(|(rbf, slope)| *rbf *= slope);
        });
        let by_linear = symmetric_product(&slope, inputs, -d);
        let by_rbf = symmetric_product(&rbf, &centred.clone().insert_column(p, 1.0), -d);
        // Row i is Σⱼ (G ∘ R)ᵢⱼ (xⱼ − xᵢ).
        let offsets = DMatrix::from_fn(n, p, |i, k| by_rbf[(i, k)] - by_rbf[(i, p)] * centred[(i, k)]);
        let log_kernel = Self {
            linear: (0..p)
                .map(|k| 0.5 * self.linear[k] * by_linear.column(k).dot(&inputs.column(k)))
                .collect(),
            rbf: 0.5 * by_rbf.column(p).sum(),
            sharpness: (0..p)
                .map(|k| 0.5 * self.sharpness[k] * offsets.column(k).dot(&centred.column(k)))
                .collect(),
            noise: -0.5 * d * self.noise * slope.trace(),
        };
        let inputs = DMatrix::from_fn(n, p, |i, k| {
            self.linear[k] * by_linear[(i, k)] + self.sharpness[k] * offsets[(i, k)]
        });
        Ok(Regression { log_density, inputs, targets: -weights, log_kernel: log_kernel.to_vec() })
    }

    /// The sum of [`regress`](Self::regress) over blocks that take the rows in turn, so that each
    /// block covers the whole of the data. With few rows there is one block, and it is exact.
    pub(super) fn regress_in_blocks(
        &self,
        inputs: &DMatrix<f64>,
        targets: &DMatrix<f64>,
    ) -> Result<Regression> {
        let n = inputs.nrows();
        let blocks = inputs.nrows().div_ceil(BLOCK);
        let parts = (0..blocks).into_par_iter().map(|block| {
            let rows: Vec<usize> = (block..n).step_by(blocks).collect();
            self.regress(&inputs.select_rows(&rows), &targets.select_rows(&rows))
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(Regression {
            log_density: parts.iter().map(|part| part.log_density).sum(),
            inputs: DMatrix::from_fn(n, inputs.ncols(), |i, k| parts[i % blocks].inputs[(i / blocks, k)]),
            targets: DMatrix::from_fn(n, targets.ncols(), |i, k| parts[i % blocks].targets[(i / blocks, k)]),
            log_kernel: (0..2 * inputs.ncols() + 2)
                .map(|k| parts.iter().map(|part| part.log_kernel[k]).sum())
                .collect(),
        })
    }

    /// Raises the marginal likelihood from this kernel on, by L-BFGS on the logarithms.
    pub(super) fn learn(
        &self,
        inputs: &DMatrix<f64>,
        targets: &DMatrix<f64>,
        noise_is_known: bool,
        evaluations: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let rows = evenly_spaced(inputs.nrows(), LEARNING_ROWS);
        let inputs = inputs.select_rows(&rows);
        let targets = targets.select_rows(&rows);
        let start = self.to_vec();
        let kernel = |free: &[f64]| {
            let values = start
                .iter()
                .zip(free)
                .map(|(start, free)| start * (LOG_RANGE * (free / LOG_RANGE).tanh()).exp());
            Self::from_slice(&values.collect::<Vec<_>>())
        };
        let p = inputs.ncols();
        let scale = -1.0 / targets.len() as f64;
        let best = descend(vec![0.0; start.len()], evaluations, progress, |free| {
            let fit = kernel(free).regress_in_blocks(&inputs, &targets)?;
            let slopes = fit
                .log_kernel
                .iter()
                .zip(free)
                .map(|(slope, free)| scale * slope / (free / LOG_RANGE).cosh().powi(2));
            let mut cost = scale * fit.log_density;
            let mut slopes = slopes.collect::<Vec<_>>();
            // Known noise cannot be fitted away, so the widths then need only a weak prior.
            let stiffness = if noise_is_known { -scale } else { STIFFNESS };
            for k in p + 1..=2 * p {
                cost += stiffness * free[k] * free[k];
                slopes[k] += 2.0 * stiffness * free[k];
            }
            slopes[2 * p + 1] *= f64::from(!noise_is_known);
            Ok((cost, slopes))
        })?;
        Ok(kernel(&best))
    }
}

/// L-BFGS on a function that may fail, as at a singular kernel, which ends the search at its best point.
pub(super) fn descend(
    start: Vec<f64>,
    evaluations: usize,
    progress: &Progress,
    function: impl Fn(&[f64]) -> Result<(f64, Vec<f64>)>,
) -> Result<Vec<f64>> {
    let best = minimise(start, evaluations, |point| {
        progress
            .check()
            .and_then(|()| function(point))
            .unwrap_or_else(|_| (f64::NAN, vec![f64::NAN; point.len()]))
    });
    progress.check().map(|()| best)
}

struct Solved {
    log_density: f64,
    factor: DMatrix<f64>,
    weights: DMatrix<f64>,
    rbf: DMatrix<f64>,
}

/// A copy with each column multiplied by its scale.
pub(super) fn scale_columns(matrix: &DMatrix<f64>, scales: impl IntoIterator<Item = f64>) -> DMatrix<f64> {
    let mut scaled = matrix.clone();
    scaled.column_iter_mut().zip(scales).for_each(|(mut column, scale)| column *= scale);
    scaled
}

/// A copy with each column's mean taken out.
pub(super) fn centre_columns(matrix: &DMatrix<f64>) -> DMatrix<f64> {
    centred(matrix.transpose()).1.transpose()
}

/// weight · SB, for a symmetric S of which the lower triangle is read.
fn symmetric_product(lower: &DMatrix<f64>, b: &DMatrix<f64>, weight: f64) -> DMatrix<f64> {
    let mut out = DMatrix::zeros(b.nrows(), b.ncols());
    let threads = threads_for(lower.len() * b.ncols());
    let full = BlockStructure::Rectangular;
    let halves = [
        (view(lower), BlockStructure::TriangularLower),
        (view(lower).transpose(), BlockStructure::StrictTriangularUpper),
    ];
    for (half, structure) in halves {
        matmul(view_mut(&mut out), full, Accum::Add, half, structure, view(b), full, weight, threads);
    }
    out
}
