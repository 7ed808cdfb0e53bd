//! Reading files, with the command's options or as a model needs them.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;

use super::classify::Classifier;
use super::model::Model;
use super::parse;
use super::sequence::Sequence;
use super::work::run;
use crate::error::{Error, Result};
use crate::io::{self, ReadOptions};
use crate::sequence::{Mask, Preparation};

/// The options of the command line's "Reading inputs".
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reading {
    size: Option<String>,
    crop: Option<String>,
    gray: bool,
    start: Option<String>,
    end: Option<String>,
    fps: Option<f64>,
    columns: Vec<String>,
    exclude: Vec<String>,
    missing: Vec<String>,
    sequences: bool,
    sequence_column: Option<String>,
    separator: Option<char>,
    decimal: Option<char>,
}

impl Reading {
    fn options(self) -> Result<ReadOptions> {
        fn word<T: std::str::FromStr<Err = Error>>(text: Option<String>) -> Result<Option<T>> {
            text.map(|text| text.parse()).transpose()
        }
        let Self { gray, columns, exclude, missing, separator, decimal, .. } = self;
        if separator.is_some_and(|mark| !mark.is_ascii() || "\"\r\n".contains(mark))
            || decimal.is_some_and(|mark| !".,".contains(mark))
        {
            return Err(Error::Usage("a separator is one ASCII mark, and a decimal mark is . or ,".into()));
        }
        Ok(ReadOptions {
            preparation: Preparation {
                size: word(self.size)?,
                crop: word(self.crop)?,
                gray,
                columns,
                exclude,
                missing,
            },
            start: word(self.start)?,
            end: word(self.end)?,
            frame_rate: self.fps,
            sequences: self.sequences,
            sequence_column: self.sequence_column,
            separator: separator.map(|mark| mark as u8),
            decimal_comma: decimal.map(|mark| mark == ','),
            ..ReadOptions::default()
        })
    }
}

#[derive(FromPyObject)]
#[expect(clippy::large_enum_variant, reason = "there is one to a call")]
pub(super) enum Marks {
    Pictures(Sequence),
    File(PathBuf),
}

/// What input is read for.
#[derive(FromPyObject)]
pub(super) enum Reader<'py> {
    Model(PyRef<'py, Model>),
    Classifier(PyRef<'py, Classifier>),
}

/// The options that read input as `reader` needs it.
pub(super) fn options_for(reader: Reader) -> ReadOptions {
    let medium = match &reader {
        Reader::Model(model) => model.0.medium(),
        Reader::Classifier(classifier) => classifier.0.medium(),
    };
    ReadOptions {
        preparation: medium.preparation.clone(),
        model_shape: Some(medium.shape.clone()),
        model_channels: medium.channels.clone().unwrap_or_default(),
        ..ReadOptions::default()
    }
}

/// Every sequence in these inputs, prepared for `model` if there is one, with its label if `labelled`.
#[pyfunction]
#[pyo3(signature = (paths, options="{}", model=None, labelled=false, mask=None))]
pub(super) fn read(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    options: &str,
    model: Option<Reader>,
    labelled: bool,
    mask: Option<Marks>,
) -> PyResult<Vec<(Option<String>, Sequence)>> {
    let mut options = match model {
        Some(model) => options_for(model),
        None => parse::<Reading>(options)?.options()?,
    };
    let found = run(py, |progress| {
        options.mask = match mask {
            Some(Marks::Pictures(pictures)) => Some(Mask::new(&pictures.0)?),
            Some(Marks::File(path)) => Some(io::read_mask(path)?),
            None => None,
        };
        match paths.as_slice() {
            [path] if labelled => io::read_labelled(path, &options, progress),
            _ => Ok(io::read_each(&paths, &options, progress)?.into_iter().map(|one| (None, one)).collect()),
        }
    })?;
    Ok(found.into_iter().map(|(label, sequence)| (label, Sequence(sequence))).collect())
}
