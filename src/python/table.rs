//! The columns of a DataFrame, read by the rules of a table's file.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::read::{Reader, options_for};
use super::sequence::Sequence;
use super::work::run;
use crate::io::{Following, TypedColumn, TypedTable};

/// Dates with their offsets from UTC, numbers with their kind, or text.
#[derive(FromPyObject)]
enum Column<'py> {
    Dates(Vector<'py>, Vector<'py>),
    Numbers(String, Vector<'py>),
    Text(Vec<String>),
}

impl From<Column<'_>> for TypedColumn {
    fn from(column: Column<'_>) -> Self {
        let copy = |cells: Vector<'_>| cells.as_array().to_vec();
        match column {
            Column::Dates(walls, offsets) => Self::Dates(copy(walls), copy(offsets)),
            Column::Numbers(kind, cells) if kind == "durations" => Self::Durations(copy(cells)),
            Column::Numbers(kind, cells) if kind == "truths" => Self::Truths(copy(cells)),
            Column::Numbers(_, cells) => Self::Numbers(copy(cells)),
            Column::Text(cells) => Self::Text(cells),
        }
    }
}

#[pyclass(frozen, module = "framefold._native")]
pub(super) struct Table(TypedTable);

#[pymethods]
impl Table {
    /// The channels are those of `model`, or else those called `wanted`, if either is given.
    #[new]
    fn new(
        py: Python<'_>,
        name: &str,
        header: Vec<Vec<String>>,
        columns: Vec<Column<'_>>,
        index: usize,
        model: Option<Reader>,
        wanted: Vec<String>,
    ) -> PyResult<Self> {
        let columns = columns.into_iter().map(Into::into).collect();
        let options = model.map_or_else(
            || crate::io::ReadOptions { model_channels: wanted, ..Default::default() },
            options_for,
        );
        run(py, |progress| TypedTable::read(name, header, columns, index, &options, progress)).map(Self)
    }

    #[getter]
    fn sequence(&self) -> Sequence {
        Sequence(self.0.sequence.clone())
    }

    /// The column of each channel.
    #[getter]
    fn channels(&self) -> Vec<usize> {
        self.0.channels.clone()
    }

    /// Each time column, with its next so many cells.
    fn following(&self, py: Python<'_>, frames: usize) -> PyResult<Vec<(usize, Py<PyAny>)>> {
        let convert = |(column, cells)| match cells {
            Following::Numbers(times) => Ok((column, times.into_py_any(py)?)),
            Following::Text(cells) => Ok((column, cells.into_py_any(py)?)),
        };
        self.0.following(frames).into_iter().map(convert).collect()
    }
}
