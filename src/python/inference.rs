//! The unscented filter and smoother, over matrices, a GPDM or a user's Python functions.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rand::prelude::*;

use super::arrays::{Matrix, NewMatrix, Vector, give_matrices, matrix, vector};
use super::prior::Gpdm;
use super::sequence::Sequence;
use super::work::{Watched, run};
use crate::gaussian::Gaussian;
use crate::inference::{self, Unscented};
use crate::prior::LinearPrior;
use crate::progress::Progress;
use crate::sequence::check_memory;
use crate::state_space::{self, LinearObservation, Noise};

/// A Python function of a step and a state.
struct Function<'a> {
    function: &'a Py<PyAny>,
    /// The first exception. From then on the function gives NaN, on which the filter stops.
    raised: &'a OnceLock<PyErr>,
}

impl Function<'_> {
    fn call(&self, what: &str, step: usize, state: &[f64], out: &mut [f64]) {
        out.fill(f64::NAN);
        let call = |py: Python<'_>| {
            let returned = self.function.bind(py).call1((step, PyArray1::from_slice(py, state)))?;
            let returned = returned.extract::<Vector<'_>>()?;
            let returned = returned.as_array();
            if returned.len() != out.len() {
                let found = returned.len();
                let wanted = out.len();
                return Err(PyValueError::new_err(format!(
                    "the {what} at step {step} has size {found}, not {wanted}"
                )));
            }
            out.iter_mut().zip(returned).for_each(|(slot, value)| *slot = *value);
            Ok(())
        };
        if self.raised.get().is_none()
            && let Err(error) = Python::attach(call)
        {
            self.raised.get_or_init(|| error);
        }
    }
}

/// x′ = Ax + noise, or a function in place of A.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Dynamics {
    linear: LinearPrior,
    function: Option<Py<PyAny>>,
}

#[pymethods]
impl Dynamics {
    #[new]
    fn new(
        transition: Matrix<'_>,
        function: Option<Py<PyAny>>,
        noise: Matrix<'_>,
        mean: Vector<'_>,
        covariance: Matrix<'_>,
    ) -> PyResult<Self> {
        let start = Gaussian::from_covariance(vector(&mean), &matrix(&covariance))?;
        let whole = DMatrix::identity(start.dim(), start.dim());
        Ok(Self { linear: LinearPrior::new(matrix(&transition), &matrix(&noise), whole, start)?, function })
    }
}

impl state_space::Dynamics for (&LinearPrior, Function<'_>) {
    fn start(&self) -> Gaussian {
        self.0.start.clone()
    }

    fn transition(&self, step: usize, state: &DVector<f64>) -> Gaussian {
        let mut mean = DVector::zeros(state.len());
        self.1.call("transition", step, state.as_slice(), mean.as_mut_slice());
        Gaussian { mean, factor: self.0.step.factor.clone() }
    }
}

/// y = Cz + noise, or a function in place of C, which then has no rows.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Observation {
    linear: LinearObservation,
    function: Option<Py<PyAny>>,
}

#[pymethods]
impl Observation {
    #[new]
    fn new(readout: Matrix<'_>, function: Option<Py<PyAny>>, variances: Vector<'_>) -> PyResult<Self> {
        let noise = Noise::diagonal(vector(&variances));
        let linear = LinearObservation {
            matrix: matrix(&readout),
            offset: DVector::zeros(noise.variances.len()),
            noise,
        };
        if function.is_none() {
            linear.check()?;
        }
        Ok(Self { linear, function })
    }
}

impl state_space::Observation for (&LinearObservation, Function<'_>) {
    fn reads(&self) -> usize {
        self.0.reads()
    }

    fn width(&self) -> usize {
        self.0.width()
    }

    fn mean(&self, step: usize, latent: &[f64], frame: &mut [f64]) {
        self.1.call("observation", step, latent, frame);
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        self.0.noise.clone()
    }
}

type Flat<'py> = Bound<'py, PyArray1<f64>>;

/// The means and the covariances, both flat; the terms of the evidence; and draws of the path.
/// With no number of `paths` it filters, and with one it smooths.
#[pyfunction]
pub(super) fn infer<'py>(
    frames: Sequence,
    dynamics: &Bound<'py, PyAny>,
    observation: &Observation,
    iterations: Option<usize>,
    paths: Option<usize>,
    seed: u64,
) -> PyResult<(Flat<'py>, Flat<'py>, Flat<'py>, Vec<NewMatrix<'py>>)> {
    let py = dynamics.py();
    let raised = &OnceLock::new();
    let (moving, seeing);
    let inner: &dyn state_space::Dynamics = match dynamics.cast::<Gpdm>() {
        Ok(gpdm) => &gpdm.get().0,
        Err(_) => match dynamics.cast::<Dynamics>()?.get() {
            Dynamics { linear, function: None } => linear,
            Dynamics { linear, function: Some(function) } => {
                moving = (linear, Function { function, raised });
                &moving
            }
        },
    };
    let observation: &dyn state_space::Observation = match observation {
        Observation { linear, function: None } => linear,
        Observation { linear, function: Some(function) } => {
            seeing = (linear, Function { function, raised });
            &seeing
        }
    };
    let usual = Unscented::default();
    let settings = Unscented { iterations: iterations.unwrap_or(usual.iterations), ..usual };
    let steps = frames.0.len();
    let n = inner.start().dim() as f64;
    let bytes = 8.0 * steps as f64 * n * (4.0 * n + 7.0 + paths.unwrap_or(0) as f64);
    check_memory(bytes, || format!("the posterior of {}", frames.0.name()), "take fewer frames at a time")?;

    let work = |progress: &Progress| {
        let dynamics = Watched { inner, progress };
        let frames = &frames.0;
        let mut means = Vec::new();
        let mut covariances = Vec::new();
        let mut draws = Vec::new();
        let mut keep = |state: Gaussian| {
            means.extend_from_slice(state.mean.as_slice());
            covariances.extend_from_slice(state.covariance().as_slice());
        };
        let terms = if let Some(paths) = paths {
            let (posterior, terms) = inference::smooth(&dynamics, observation, frames, &settings)?;
            (0..steps).for_each(|step| keep(posterior.smoothed(step)));
            let mut rng = StdRng::seed_from_u64(seed);
            for _ in 0..paths {
                progress.check()?;
                draws.push(posterior.sample(&mut rng));
            }
            terms
        } else {
            let (states, terms) = inference::filter(&dynamics, observation, frames, &settings)?;
            (0..steps).for_each(|step| keep(states.get(step)));
            terms
        };
        Ok((means, covariances, terms, draws))
    };
    // Attaching once keeps the thread's Python state alive, so each call of a function need not make one.
    let outcome = run(py, |progress| Python::attach(|py| py.detach(|| work(progress))));
    if let Some(error) = raised.get() {
        return Err(error.clone_ref(py));
    }
    let (means, covariances, terms, draws) = outcome?;
    Ok((
        means.into_pyarray(py),
        covariances.into_pyarray(py),
        terms.into_pyarray(py),
        give_matrices(py, draws),
    ))
}
