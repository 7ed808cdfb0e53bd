//! Keeps a job from writing over what it reads, or writing two outputs to one place.

use std::path::{Path, PathBuf};

use same_file::Handle;

use super::folder;
use super::reader::archive_and_key;
use crate::error::{Error, Result};

fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The path with links and dots resolved, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}

/// The identity of an ordinary file, or of the one behind a standard `stream`. To open a pipe would block.
fn identity(path: &Path, stream: fn() -> std::io::Result<Handle>) -> Option<Handle> {
    let handle =
        if is_stream(path) { stream().ok() } else { path.is_file().then(|| Handle::from_path(path).ok())? };
    handle.filter(|handle| handle.as_file().metadata().is_ok_and(|about| about.is_file()))
}

/// The files and folders that reading `input` opens.
fn opened_by(input: &Path) -> Vec<PathBuf> {
    match archive_and_key(&input.to_string_lossy()) {
        _ if input.exists() || is_stream(input) => vec![input.to_owned()],
        Some((archive, _)) => vec![archive],
        None => folder::matching(input),
    }
}

/// Whether writing `output` would replace `input`, a part of it, or the folder that holds it.
fn overwrites(output: &Path, input: &Path) -> bool {
    let written = identity(output, Handle::stdout);
    let place = resolved(output);
    opened_by(input).iter().any(|file| {
        let same = written.is_some() && written == identity(file, Handle::stdin);
        let nested =
            || resolved(file).starts_with(&place) || (place.exists() && place.starts_with(resolved(file)));
        same || (!is_stream(output) && !is_stream(file) && nested())
    })
}

/// Fails if one of the `outputs` is one of the `inputs` or another output, however the paths are spelled.
pub fn check_apart(inputs: &[&Path], outputs: &[&Path]) -> Result<()> {
    for (index, output) in outputs.iter().enumerate() {
        let name = if is_stream(output) { "standard output".into() } else { output.display().to_string() };
        if let Some(input) = inputs.iter().find(|input| overwrites(output, input)) {
            let input =
                if is_stream(input) { "on standard input".into() } else { input.display().to_string() };
            return Err(Error::Usage(format!(
                "{name} would replace the input {input}; give the output its own name"
            )));
        }
        // Names that differ in case alone are one file on most Macs and PCs.
        let place = |path: &Path| PathBuf::from(resolved(path).to_string_lossy().to_lowercase());
        let clashes = |other: &&Path| {
            let written = identity(output, Handle::stdout);
            place(output).starts_with(place(other))
                || place(other).starts_with(place(output))
                || (written.is_some() && written == identity(other, Handle::stdout))
        };
        if outputs[..index].iter().any(clashes) {
            return Err(Error::Usage(format!("{name} is named for two outputs; give each its own name")));
        }
    }
    Ok(())
}
