//! The model and its verbs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use nalgebra::DMatrix;
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::arrays::{Matrix, NewMatrix, give, give_matrices, give_matrix, matrix};
use super::sequence::{Sequence, unwrapped};
use super::work::{Watch, run};
use super::{json, parse};
use crate::error::Result;
use crate::io;
use crate::model::Settings;
use crate::progress::Progress;
use crate::tasks::{SampleOptions, Smoothed, Tracked};

type Array<'py> = Bound<'py, PyAny>;
/// The mean, the standard deviations and the latents.
type Estimate<'py> = (Array<'py>, Option<Array<'py>>, Option<NewMatrix<'py>>);
/// The scores, the alarms, the threshold, the heat, and the events as JSON.
type Detection<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<bool>>, f64, Array<'py>, String);
/// The level, each season with its period, and the remainder.
type Decomposition<'py> = (Array<'py>, Vec<(f64, Array<'py>)>, Array<'py>);

fn decomposition(py: Python<'_>, parts: crate::Decomposition) -> PyResult<Decomposition<'_>> {
    let seasons = parts.seasons.into_iter().map(|season| Ok((season.period, give(py, season.values)?)));
    Ok((give(py, parts.level)?, seasons.collect::<PyResult<_>>()?, give(py, parts.remainder)?))
}

fn estimate(
    py: Python<'_>,
    mean: crate::Sequence,
    std: Option<crate::Sequence>,
    latents: Option<DMatrix<f64>>,
) -> PyResult<Estimate<'_>> {
    let std = std.map(|std| give(py, std)).transpose()?;
    Ok((give(py, mean)?, std, latents.map(|latents| give_matrix(py, latents))))
}

/// Does `work` with the settings in `json`, which report to the caller.
pub(super) fn run_with<T: Send>(
    py: Python<'_>,
    json: &str,
    work: impl FnOnce(&Settings) -> Result<T> + Send,
) -> PyResult<T> {
    let settings: Settings = parse(json)?;
    run(py, |progress| work(&Settings { progress: progress.clone(), ..settings }))
}

/// A fitted model.
#[pyclass(frozen, from_py_object, module = "framefold._native")]
#[derive(Clone)]
pub(super) struct Model(pub crate::Model);

impl Model {
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(crate::Model) -> Result<T> + Send,
    ) -> PyResult<T> {
        run(py, |progress| question(self.0.clone().with_progress(progress.clone())))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(py: Python<'_>, sequences: Vec<Sequence>, settings: &str, for_sampling: bool) -> PyResult<Self> {
        let sequences = unwrapped(sequences);
        run_with(py, settings, |settings| {
            // A model for one sample does not outlive the call, so it may share the caller's frames.
            let model = if for_sampling {
                crate::Model::fit_for_sampling(&sequences, settings)?
            } else {
                crate::Model::fit(&sequences, settings)?.detached()?
            };
            Ok(Self(model.with_progress(Progress::default())))
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        run(py, |_| crate::Model::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run(py, |_| crate::Model::from_bytes(bytes.to_vec())).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.ask(py, |model| model.save(path))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.ask(py, |model| model.to_bytes())
    }

    #[getter]
    fn channels(&self) -> Option<&[String]> {
        self.0.channels()
    }

    /// The summary as JSON, and as text.
    fn summary(&self, py: Python<'_>) -> PyResult<(String, String)> {
        self.ask(py, |model| Ok(model.summary())).map(|summary| (json(&summary), summary.to_string()))
    }

    fn report(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.ask(py, |model| {
            io::check_destination(&path)?;
            io::write_atomically(&path, model.report()?.as_bytes())
        })
    }

    fn card(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |model| model.card())
    }

    fn embed<'py>(&self, py: Python<'py>, frames: Sequence) -> PyResult<NewMatrix<'py>> {
        Ok(give_matrix(py, self.ask(py, |model| model.embed(&frames.0))?))
    }

    fn decode<'py>(&self, py: Python<'py>, latents: Matrix<'py>) -> PyResult<Array<'py>> {
        let latents = matrix(&latents);
        give(py, self.ask(py, |model| model.decode(&latents))?)
    }

    #[expect(clippy::too_many_arguments, reason = "they are the fields of SampleOptions")]
    fn sample<'py>(
        &self,
        py: Python<'py>,
        frames: usize,
        seed: u64,
        looped: bool,
        speed: f64,
        temperature: f64,
        exact: bool,
        regions: bool,
        camera: &str,
        from: Option<Sequence>,
    ) -> PyResult<(Array<'py>, NewMatrix<'py>)> {
        let from = from.map(|past| past.0);
        let camera = serde_json::from_value(camera.into()).map_err(|_| {
            crate::Error::Usage(format!("camera must be \"still\" or \"kept\", and not {camera:?}"))
        })?;
        let options =
            SampleOptions { frames, seed, looped, speed, temperature, exact, regions, camera, from };
        let sample = self.ask(py, |model| model.sample_with(&options))?;
        Ok((give(py, sample.frames)?, give_matrix(py, sample.latents)))
    }

    fn smooth<'py>(&self, py: Python<'py>, frames: Sequence, std: bool) -> PyResult<Estimate<'py>> {
        let smooth = if std { crate::Model::smooth_with_std } else { crate::Model::smooth };
        let Smoothed { mean, std, latents } = self.ask(py, |model| smooth(&model, &frames.0))?;
        estimate(py, mean, std, latents)
    }

    fn decompose<'py>(&self, py: Python<'py>, frames: Sequence) -> PyResult<Decomposition<'py>> {
        decomposition(py, self.ask(py, |model| model.decompose(&frames.0))?)
    }

    fn forecast<'py>(
        &self,
        py: Python<'py>,
        past: Sequence,
        frames: usize,
        future: Option<Sequence>,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let forecast = self.ask(py, |model| match &future {
            Some(future) => {
                model.forecast_with_inputs(&past.0, &future.0, Some(frames).filter(|&frames| frames > 0))
            }
            None => model.forecast(&past.0, frames),
        })?;
        Ok((give(py, forecast.mean)?, give(py, forecast.std)?))
    }

    fn forecast_paths<'py>(
        &self,
        py: Python<'py>,
        past: Sequence,
        frames: usize,
        count: usize,
        seed: u64,
    ) -> PyResult<Vec<Array<'py>>> {
        let paths = self.ask(py, |model| model.forecast_paths(&past.0, frames, count, seed))?;
        paths.into_iter().map(|path| give(py, path)).collect()
    }

    fn log_evidence(&self, py: Python<'_>, frames: Sequence) -> PyResult<f64> {
        self.ask(py, |model| model.log_evidence(&frames.0))
    }

    fn log_evidence_by_frame<'py>(
        &self,
        py: Python<'py>,
        frames: Sequence,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.ask(py, |model| model.log_evidence_by_frame(&frames.0))?.into_pyarray(py))
    }

    fn detect<'py>(
        &self,
        py: Python<'py>,
        frames: Sequence,
        false_alarm_rate: f64,
    ) -> PyResult<Detection<'py>> {
        detection(py, self.ask(py, |model| model.detect(&frames.0, false_alarm_rate))?)
    }

    fn tracker(&self, py: Python<'_>, std: bool) -> PyResult<Tracker> {
        Stream::new(py, self, |model| Ok(model.tracker()?.with_std(std))).map(Tracker)
    }

    fn detector(&self, py: Python<'_>, false_alarm_rate: f64) -> PyResult<Detector> {
        Stream::new(py, self, |model| model.detector(false_alarm_rate)).map(Detector)
    }
}

/// State that takes frames as they come, from one caller at a time.
struct Stream<T> {
    watch: Arc<Watch>,
    /// None once it is finished, or was interrupted part of the way through some frames.
    state: Mutex<Option<T>>,
}

impl<T: Send> Stream<T> {
    fn new(
        py: Python<'_>,
        model: &Model,
        start: impl FnOnce(crate::Model) -> Result<T> + Send,
    ) -> PyResult<Self> {
        let watch = Arc::<Watch>::default();
        let state = watch.run(py, || start(model.0.clone().with_progress(watch.progress())))?;
        Ok(Self { watch, state: Mutex::new(Some(state)) })
    }

    fn lock(&self) -> PyResult<std::sync::MutexGuard<'_, Option<T>>> {
        let state =
            self.state.try_lock().map_err(|_| PyRuntimeError::new_err("another thread is using this"))?;
        match *state {
            Some(_) => Ok(state),
            None => {
                Err(PyRuntimeError::new_err("this was finished or interrupted; get a new one from the model"))
            }
        }
    }

    fn push<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> Result<R> + Send) -> PyResult<R> {
        let mut slot = self.lock()?;
        let state = slot.as_mut().expect("the lock checks for it");
        let outcome = self.watch.run(py, || work(state));
        slot.take_if(|_| self.watch.progress().check().is_err());
        outcome
    }
}

/// Filters frames as they come.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Tracker(Stream<crate::Tracker>);

#[pymethods]
impl Tracker {
    fn push<'py>(&self, py: Python<'py>, frames: Sequence) -> PyResult<Estimate<'py>> {
        let Tracked { mean, std, latents } = self.0.push(py, |tracker| tracker.push(&frames.0))?;
        estimate(py, mean, std, latents)
    }
}

fn detection(py: Python<'_>, found: crate::Detection) -> PyResult<Detection<'_>> {
    let crate::Detection { scores, alarms, threshold, heat, events } = found;
    Ok((scores.into_pyarray(py), alarms.into_pyarray(py), threshold, give(py, heat)?, json(&events)))
}

/// Watches frames as they come.
#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Detector(Stream<crate::Detector>);

#[pymethods]
impl Detector {
    fn push<'py>(&self, py: Python<'py>, frames: Sequence) -> PyResult<Detection<'py>> {
        detection(py, self.0.push(py, |detector| detector.push(&frames.0))?)
    }

    /// The open event as JSON, or null.
    fn finish(&self) -> PyResult<String> {
        Ok(json(&self.0.lock()?.take().and_then(crate::Detector::finish)))
    }
}

/// The latents of each sequence, and the chosen settings as JSON.
#[pyfunction]
pub(super) fn embed<'py>(
    py: Python<'py>,
    sequences: Vec<Sequence>,
    settings: &str,
) -> PyResult<(Vec<NewMatrix<'py>>, Vec<f64>, String)> {
    let embedding = run_with(py, settings, |settings| crate::embed(&unwrapped(sequences), settings))?;
    Ok((give_matrices(py, embedding.latents), embedding.shares, json(&embedding.settings)))
}

/// Takes a series apart by chains learned from it.
#[pyfunction]
pub(super) fn decompose<'py>(
    py: Python<'py>,
    frames: Sequence,
    settings: &str,
) -> PyResult<Decomposition<'py>> {
    decomposition(py, run_with(py, settings, |settings| crate::decompose(&frames.0, settings))?)
}

/// Smooths frames with a model learned from them.
#[pyfunction]
pub(super) fn smooth<'py>(
    py: Python<'py>,
    frames: Sequence,
    settings: &str,
    std: bool,
) -> PyResult<Estimate<'py>> {
    let Smoothed { mean, std, latents } =
        run_with(py, settings, |settings| crate::smooth(&frames.0, settings, std))?;
    estimate(py, mean, std, latents)
}
