//! The extension module `framefold._native`. It converts and calls; `python/framefold` gives it
//! keywords, documentation and DataFrames.

mod arrays;
mod classify;
mod inference;
mod model;
mod prior;
mod read;
mod sequence;
mod table;
mod work;

use std::ffi::OsString;

use pyo3::exceptions::{PyArithmeticError, PyKeyboardInterrupt, PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Data(_) | Error::Usage(_) | Error::Limit(_) => PyValueError::new_err(message),
            Error::Numerical(_) => PyArithmeticError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
            // Given an errno, OSError picks its own subclass. Windows' codes are not errnos.
            Error::Io { place, source } => match source.raw_os_error().filter(|_| cfg!(unix)) {
                Some(code) => {
                    let reason = source.to_string().replace(&format!(" (os error {code})"), "");
                    PyOSError::new_err((code, reason, place))
                }
                None => std::io::Error::new(source.kind(), message).into(),
            },
        }
    }
}

/// Keyword arguments, which arrive as JSON so that serde's defaults and names are the only ones.
fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let fields: Map<String, Value> =
        serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let read =
        |fields: Map<_, _>| serde_json::from_value::<T>(fields.into()).map_err(|error| error.to_string());
    read(fields.clone()).map_err(|message| {
        if message.starts_with("unknown field") {
            return PyTypeError::new_err(message.replacen("field", "keyword", 1));
        }
        // Serde does not say which field was at fault: it is the one that fails so on its own.
        let culprit = fields
            .into_iter()
            .find(|field| read(Map::from_iter([field.clone()])).err().as_ref() == Some(&message));
        let named = culprit.map_or_else(|| message.clone(), |(name, _)| format!("{name}: {message}"));
        if message.starts_with("invalid type") {
            PyTypeError::new_err(named)
        } else {
            PyValueError::new_err(named)
        }
    })
}

fn json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

/// Runs the `framefold` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::classify::Classifier;
    #[pymodule_export]
    use super::inference::{Dynamics, Observation, infer};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::model::{Detector, Model, Tracker, decompose, embed, smooth};
    #[pymodule_export]
    use super::prior::{Gpdm, gpdm_gradient, gpdm_learn, gpdm_log_density, gpdm_refine};
    #[pymodule_export]
    use super::read::read;
    #[pymodule_export]
    use super::sequence::{Sequence, scene, write};
    #[pymodule_export]
    use super::table::Table;
    #[pymodule_export]
    use super::work::set_threads;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const FALSE_ALARM_RATE: f64 = crate::FALSE_ALARM_RATE;
}
