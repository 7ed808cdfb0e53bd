//! The classifier.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::model::{Model, run_with};
use super::sequence::{Sequence, unwrapped};
use super::work::run;
use crate::progress::Progress;

/// A model for each label.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Classifier(pub crate::Classifier);

#[pymethods]
impl Classifier {
    #[staticmethod]
    fn fit(py: Python<'_>, examples: Vec<(String, Sequence)>, settings: &str) -> PyResult<Self> {
        let examples: Vec<_> = examples.into_iter().map(|(label, frames)| (label, frames.0)).collect();
        let fitted =
            run_with(py, settings, |settings| crate::Classifier::fit(&examples, settings)?.detached())?;
        Ok(Self(fitted.with_progress(Progress::default())))
    }

    #[staticmethod]
    fn from_models(models: Vec<(String, Model)>) -> PyResult<Self> {
        let models = models.into_iter().map(|(label, model)| (label, model.0)).collect();
        Ok(Self(crate::Classifier::from_models(models)?))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        run(py, |_| crate::Classifier::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run(py, |_| crate::Classifier::from_bytes(bytes.to_vec())).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, |_| self.0.save(path))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        run(py, |_| self.0.to_bytes())
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    #[getter]
    fn models(&self, py: Python<'_>) -> PyResult<Vec<Model>> {
        run(py, |_| Ok(self.0.try_models()?.iter().cloned().map(Model).collect()))
    }

    #[getter]
    fn validation_accuracy(&self) -> Option<f64> {
        self.0.validation_accuracy()
    }

    /// For each sequence, each label with its evidence and posterior, best first, and whether any fits.
    #[expect(clippy::type_complexity, reason = "it is a nest of Python's tuples")]
    fn classify(
        &self,
        py: Python<'_>,
        sequences: Vec<Sequence>,
    ) -> PyResult<Vec<(Vec<(String, f64, f64)>, bool)>> {
        let rankings = run(py, |progress| self.0.classify_reporting(&unwrapped(sequences), progress))?;
        let row = |class: crate::Ranked| (class.label, class.log_evidence, class.posterior);
        Ok(rankings.into_iter().map(|one| (one.classes.into_iter().map(row).collect(), one.fits)).collect())
    }
}
