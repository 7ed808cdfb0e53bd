//! The GPDM prior, which Python holds as JSON, and the dynamics that it predicts.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use rand::prelude::*;

use super::arrays::{Matrix, NewMatrix, Vector, give_matrices, give_matrix, matrices, vector};
use super::work::run;
use super::{json, parse};
use crate::archive;
use crate::error::Error;
use crate::gaussian::check_values;
use crate::inference::sample_path;
use crate::prior::{GpdmPrior, GpdmSettings};
use crate::sequence::{check_memory, count};
use crate::state_space::Dynamics;

const KIND: &str = "gpdm";

/// The default settings, but for those that are given.
fn settings(order: Option<usize>, evaluations: Option<usize>) -> GpdmSettings {
    let usual = GpdmSettings::default();
    GpdmSettings {
        order: order.unwrap_or(usual.order),
        evaluations: evaluations.unwrap_or(usual.evaluations),
        ..usual
    }
}

fn checked(prior: &str) -> PyResult<GpdmPrior> {
    let prior: GpdmPrior = parse(prior)?;
    Ok(prior.check().map(|()| prior)?)
}

#[pyfunction]
pub(super) fn gpdm_learn(
    py: Python<'_>,
    paths: Vec<Matrix<'_>>,
    order: Option<usize>,
    evaluations: Option<usize>,
) -> PyResult<String> {
    let paths = matrices(&paths);
    Ok(json(&run(py, |progress| GpdmPrior::learn(&paths, &settings(order, evaluations), progress))?))
}

#[pyfunction]
pub(super) fn gpdm_log_density(py: Python<'_>, prior: &str, paths: Vec<Matrix<'_>>) -> PyResult<f64> {
    let prior = checked(prior)?;
    let paths = matrices(&paths);
    run(py, |_| prior.log_density(&paths))
}

/// The log density, its gradient by each path, and its gradient by the kernel as JSON.
#[pyfunction]
pub(super) fn gpdm_gradient<'py>(
    py: Python<'py>,
    prior: &str,
    paths: Vec<Matrix<'py>>,
) -> PyResult<(f64, Vec<NewMatrix<'py>>, String)> {
    let prior = checked(prior)?;
    let paths = matrices(&paths);
    let gradient = run(py, |_| prior.gradient(&paths))?;
    Ok((gradient.log_density, give_matrices(py, gradient.paths), json(&gradient.kernel)))
}

#[pyfunction]
pub(super) fn gpdm_refine<'py>(
    py: Python<'py>,
    prior: &str,
    paths: Vec<Matrix<'py>>,
    observations: Vec<Matrix<'py>>,
    evaluations: Option<usize>,
) -> PyResult<Vec<NewMatrix<'py>>> {
    let prior = checked(prior)?;
    let paths = matrices(&paths);
    let observations = matrices(&observations);
    let settings = settings(Some(prior.order), evaluations);
    Ok(give_matrices(py, run(py, |progress| prior.refine(&paths, &observations, &settings, progress))?))
}

/// A GPDM prior conditioned on paths.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Gpdm(pub crate::prior::Gpdm);

#[pymethods]
impl Gpdm {
    #[new]
    fn new(py: Python<'_>, prior: &str, paths: Vec<Matrix<'_>>, inducing: Option<usize>) -> PyResult<Self> {
        let prior = checked(prior)?;
        let paths = matrices(&paths);
        let inducing = inducing.unwrap_or(GpdmSettings::default().inducing);
        run(py, |_| crate::prior::Gpdm::condition(prior, &paths, inducing)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run(py, |_| {
            let gpdm: crate::prior::Gpdm = archive::from_bytes(bytes.to_vec().into(), KIND)?.0;
            gpdm.check().map(|()| Self(gpdm))
        })
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        run(py, |_| archive::to_bytes(KIND, &self.0, &[]))
    }

    fn prior(&self) -> String {
        json(self.0.prior())
    }

    /// The mean and the covariance of the next state.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        state: Vector<'py>,
    ) -> PyResult<(Bound<'py, PyArray1<f64>>, NewMatrix<'py>)> {
        let state = vector(&state);
        let dim = self.0.start().dim();
        if state.len() != dim {
            return Err(Error::Data(format!(
                "the state has {} but needs {dim}",
                count(state.len(), "value")
            ))
            .into());
        }
        check_values("the state", state.as_slice())?;
        let (covariance, mean) =
            run(py, |_| Ok(self.0.transition(0, &state)).map(|next| (next.covariance(), next.mean)))?;
        Ok((Vec::from(mean.data).into_pyarray(py), give_matrix(py, covariance)))
    }

    /// A path of whole states.
    fn sample<'py>(&self, py: Python<'py>, steps: usize, seed: u64) -> PyResult<NewMatrix<'py>> {
        let bytes = 8.0 * steps as f64 * self.0.start().dim() as f64;
        check_memory(bytes, || format!("a path of {}", count(steps, "step")), "ask for fewer")?;
        let path = run(py, |progress| {
            let watched = super::work::Watched { inner: &self.0, progress };
            sample_path(&watched, steps, &mut StdRng::seed_from_u64(seed))
        })?;
        Ok(give_matrix(py, path))
    }
}
