//! Reads sequences with their labels.

use std::path::Path;

use super::format::{Format, extension};
use super::reader::match_colours;
use super::{ReadOptions, folder, read_all, uea};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::Sequence;

/// Reads a folder with one folder for each label, or a UEA `.ts` file. Any other input gives its
/// sequences with no label.
///
/// Each file or folder of images under a label is a sequence. So are a label's own loose images,
/// taken together.
pub fn read_labelled(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    progress: &Progress,
) -> Result<Vec<(Option<String>, Sequence)>> {
    let path = path.as_ref();
    if uea::is_uea(path) {
        return uea::read(path)?
            .into_iter()
            .map(|(label, whole)| Ok((label, options.select(whole)?)))
            .collect();
    }
    let entries = if path.is_dir() { folder::list(path)? } else { Vec::new() };
    let (classes, loose): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.is_dir());
    if classes.is_empty() {
        return Ok(read_all(path, options, progress)?.into_iter().map(|sequence| (None, sequence)).collect());
    }
    let left_out = |file: &Path, why| progress.note(&format!("left out {}, which {why}", file.display()));
    loose.iter().for_each(|file| left_out(file, "is in no label's folder"));
    let mut labels = Vec::new();
    let mut sequences = Vec::new();
    for class in &classes {
        let is_frame = |file: &Path| matches!(Format::of(file), Format::Png | Format::Picture);
        let (frames, mut inputs): (Vec<_>, Vec<_>) =
            folder::list(class)?.into_iter().partition(|file| is_frame(file));
        for prose in inputs.extract_if(.., |file| is_prose(file)) {
            left_out(&prose, "is not data");
        }
        if inputs.is_empty() && frames.is_empty() {
            return Err(Error::Data(format!(
                "{} is empty; give the label an example, or remove it",
                class.display()
            )));
        } else if inputs.is_empty() {
            inputs.push(class.clone());
        } else {
            frames.iter().for_each(|file| left_out(file, "is a single image"));
        }
        for input in inputs {
            sequences.extend(read_all(input, options, progress)?);
        }
        labels.resize(sequences.len(), Some(folder::file_name(class)));
    }
    match_colours(&mut sequences);
    Ok(labels.into_iter().zip(sequences).collect())
}

fn is_prose(file: &Path) -> bool {
    let name = folder::file_name(file).to_lowercase();
    name.starts_with("readme")
        || name.starts_with("license")
        || ["md", "pdf", "json"].contains(&&*extension(file))
}
