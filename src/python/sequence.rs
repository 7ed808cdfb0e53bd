//! Sequences: from arrays, files and scenes, and back to arrays and files.

use std::path::PathBuf;

use numpy::{PyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{NewMatrix, borrow, give, give_matrix, share};
use super::work::run;
use crate::error::Error;
use crate::flow::Retimer;
use crate::io;
use crate::scenes;
use crate::sequence::calendar::Calendar;
use crate::sequence::{Source, check_memory};

/// Frames, and what is known of their source.
#[pyclass(frozen, from_py_object, module = "framefold._native")]
#[derive(Clone)]
pub(super) struct Sequence(pub crate::Sequence);

pub(super) fn unwrapped(sequences: Vec<Sequence>) -> Vec<crate::Sequence> {
    sequences.into_iter().map(|sequence| sequence.0).collect()
}

#[pymethods]
impl Sequence {
    #[new]
    #[pyo3(signature = (array, name=None))]
    fn new(array: &Bound<'_, PyUntypedArray>, name: Option<String>) -> PyResult<Self> {
        let frames = crate::Sequence::new(borrow(array)?, array.shape().get(1..).unwrap_or_default())?;
        Ok(Self(frames.with_source(Source { name, ..Source::default() })))
    }

    /// A read-only view, since the memory may be a mapped file's.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        share(py, &self.0, false)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn fps(&self) -> Option<f64> {
        self.0.source.frame_rate
    }

    #[getter]
    fn channels(&self) -> Option<&[String]> {
        self.0.source.channels.as_deref()
    }

    /// The time stamps of the frames, or of so many `following` ones, and whether they are dates.
    fn times<'py>(&self, py: Python<'py>, following: usize) -> Option<(Bound<'py, PyArray1<f64>>, bool)> {
        let source = &self.0.source;
        let stamps = if following > 0 { source.following(following).stamps } else { source.stamps.clone() }?;
        Some((PyArray1::from_slice(py, stamps.times()), stamps.calendar != Calendar::Numbers))
    }

    fn on_grid(&self, py: Python<'_>) -> PyResult<Self> {
        run(py, |_| self.0.on_grid()).map(Self)
    }

    fn at_speed(&self, py: Python<'_>, speed: f64) -> PyResult<Self> {
        run(py, |progress| {
            let mut retimer = Retimer::new(speed)?;
            let bytes = 2.0 * self.0.values().bytes().len() as f64 / speed;
            check_memory(bytes, || "the retimed clip".into(), "use the command `convert --speed`")?;
            let mut frames = Vec::new();
            for t in 0..self.0.len() {
                frames.extend(retimer.push(&self.0.slice(t..t + 1))?);
                progress.advance("retiming", t + 1, self.0.len())?;
            }
            frames.extend(retimer.finish());
            crate::Sequence::concat(&frames).map(Self)
        })
    }
}

/// Writes frames, in the form of `like` if that is given.
#[pyfunction]
pub(super) fn write(
    py: Python<'_>,
    path: PathBuf,
    frames: Sequence,
    like: Option<Sequence>,
    fps: Option<f64>,
    quality: Option<u8>,
) -> PyResult<()> {
    let mut frames = frames.0;
    if let Some(Sequence(like)) = like {
        like.check_same_shape(&frames)?;
        let source = Source { depth: like.pixel_depth(), ..like.source.clone() };
        frames.source = if like.len() == frames.len() { source } else { source.for_new_frames() };
    }
    if fps.is_some_and(|rate| !(1e-3..=1e6).contains(&rate)) {
        return Err(Error::Usage("fps must lie between 0.001 and 1000000".into()).into());
    }
    // At another frame rate the sound would drift from the picture.
    frames.source.sound.take_if(|_| fps.is_some() && fps != frames.source.frame_rate);
    frames.source.frame_rate = fps.or(frames.source.frame_rate);
    run(py, |progress| {
        // In pieces, so that Ctrl-C is seen, and leaves no output.
        let mut writer = io::Writer::create(&path)?.with_progress(progress.clone()).with_quality(quality)?;
        writer.check_room(&frames, frames.len(), false)?;
        let piece = ((1 << 24) / frames.width()).max(1);
        for first in (0..frames.len()).step_by(piece) {
            writer.push(&frames.slice(first..frames.len().min(first + piece)))?;
            progress.check()?;
        }
        writer.finish()
    })
}

/// The frames and the true states of a rendered scene.
#[pyfunction]
pub(super) fn scene<'py>(
    py: Python<'py>,
    name: &str,
    frames: usize,
    size: usize,
    period: f64,
    seed: u64,
) -> PyResult<(Bound<'py, PyAny>, NewMatrix<'py>)> {
    let scene = run(py, |_| {
        if frames == 0 || size == 0 || !period.is_normal() {
            return Err(Error::Usage("a scene needs frames, a size and a period above zero".into()));
        }
        let bytes = 48.0 * frames as f64 * (size as f64).powi(2);
        check_memory(bytes, || "the scene".into(), "ask for fewer or smaller frames")?;
        Ok(match name {
            "roll" => scenes::roll(frames, seed),
            "cube" => scenes::cube(frames, size, seed),
            _ => scenes::flag(frames, size, period, seed),
        })
    })?;
    Ok((give(py, scene.frames)?, give_matrix(py, scene.states)))
}
