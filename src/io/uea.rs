//! The `.ts` format of the UEA time series archive.

use std::io::Read;
use std::path::Path;

use rayon::prelude::*;

use super::format::extension;
use super::table::is_missing;
use crate::error::{Error, Result};
use crate::io::disk;
use crate::sequence::{Sequence, Source, check_memory, count};

/// Whether a `.ts` file is text. MPEG transport streams share the extension, and start with 0x47.
pub(super) fn is_uea(path: &Path) -> bool {
    let mut start = Vec::new();
    extension(path) == "ts"
        && std::fs::File::open(path).and_then(|file| file.take(189).read_to_end(&mut start)).is_ok()
        && !matches!(start[..], [0x47, .., 0x47])
}

/// What the lines before `@data` declare.
#[derive(Default)]
struct Declared {
    labelled: bool,
    labels: Vec<String>,
    channels: Option<usize>,
    length: Option<usize>,
    equal_length: bool,
}

/// Each case with its label. Cases are named `file[0]`, `file[1]` and so on.
pub(super) fn read(path: &Path) -> Result<Vec<(Option<String>, Sequence)>> {
    let name = path.display();
    let bytes = disk::contents(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines = text
        .lines()
        .zip(1..)
        .flat_map(|(line, number)| line.split('\r').map(move |part| (part.trim(), number)));
    let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', '%']));
    let mut declared = Declared::default();
    loop {
        let Some((line, number)) = lines.next() else {
            return Err(Error::Data(format!("{name} has no @data line, so it is not a UEA .ts file")));
        };
        let mut words = line.split_whitespace();
        let tag = words.next().unwrap_or_default().to_lowercase();
        let value = words.next().unwrap_or_default().to_lowercase();
        match (tag.as_str(), value == "true") {
            ("@data", _) => break,
            ("@timestamps", true) => {
                return Err(Error::Data(format!(
                    "{name}, line {number}: cases with time stamps are not read; save each case as a table"
                )));
            }
            ("@classlabel" | "@targetlabel", true) => {
                declared.labelled = true;
                declared.labels = words.map(str::to_owned).collect();
            }
            ("@dimensions" | "@dimension", _) => declared.channels = value.parse().ok(),
            ("@serieslength", _) => declared.length = value.parse().ok(),
            ("@equallength", equal) => declared.equal_length = equal,
            _ => {}
        }
    }
    let lines: Vec<_> = lines.collect();
    let Some((first, _)) = lines.first() else {
        return Err(Error::Data(format!("{name} has no cases after @data")));
    };
    let channels = declared.channels.unwrap_or(first.split(':').count() - usize::from(declared.labelled));
    let size = |line: &str| line.split(':').map(|channel| channel.split(',').count()).max().unwrap_or(0);
    let values: f64 = lines.iter().map(|(line, _)| size(line) as f64 * line.split(':').count() as f64).sum();
    check_memory(values * 8.0, || name.to_string(), "split the file")?;
    let case = |(index, (line, number)): (usize, &(&str, usize))| {
        let (label, values) = parse_case(line, channels, &declared)
            .map_err(|why| Error::Data(format!("{name}, line {number}: {why}")))?;
        let source = Source { name: Some(format!("{name}[{index}]")), ..Source::default() };
        Ok((label, Sequence::new(values, &[channels])?.with_source(source)))
    };
    // Gathered first, so that the error is that of the earliest line.
    lines.par_iter().enumerate().map(case).collect::<Vec<_>>().into_iter().collect()
}

/// The label and the frames. A channel that is shorter than the others ends in missing values.
fn parse_case(
    line: &str,
    channels: usize,
    declared: &Declared,
) -> std::result::Result<(Option<String>, Vec<f64>), String> {
    let mut parts: Vec<&str> = line.split(':').map(str::trim).collect();
    let label = if declared.labelled { parts.pop() } else { None };
    if parts.len() != channels || channels == 0 {
        let label = if declared.labelled { " before its label" } else { "" };
        return Err(format!("the case has {}{label}, not {channels}", count(parts.len(), "channel")));
    }
    let label = match label {
        None | Some("?") => None,
        Some(label) if declared.labels.is_empty() || declared.labels.iter().any(|known| known == label) => {
            Some(label.to_owned())
        }
        Some(label) => {
            let known = declared.labels.iter().find(|known| known.eq_ignore_ascii_case(label));
            Some(
                known
                    .ok_or_else(|| format!("the label {label:?} is not among those of @classLabel"))?
                    .clone(),
            )
        }
    };
    let length = parts.iter().map(|part| part.split(',').count()).max().unwrap_or(0);
    if let Some(stated) = declared.length.filter(|&stated| declared.equal_length && stated != length) {
        return Err(format!("the case has {}, but @seriesLength is {stated}", count(length, "step")));
    }
    let mut values = vec![f64::NAN; length * channels];
    for (channel, part) in parts.iter().enumerate() {
        for (step, cell) in part.split(',').map(str::trim).enumerate().filter(|(_, cell)| !is_missing(cell)) {
            values[step * channels + channel] = cell.parse().map_err(|_| {
                format!("{cell:?} in channel {channel} is not a number; write ? for a missing value")
            })?;
        }
    }
    Ok((label, values))
}
