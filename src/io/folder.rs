//! Lists the files of a folder or a pattern, in natural order.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// What a folder holds, without hidden files.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(Error::io(folder))?;
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = paths.map_err(Error::io(folder))?;
    paths.retain(|path| !is_hidden(path));
    paths.sort_by_cached_key(|path| (natural_key(&file_name(path)), path.clone()));
    Ok(paths)
}

pub(super) fn is_hidden(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    name.starts_with('.') || ["thumbs.db", "desktop.ini", "__macosx"].contains(&name.as_str())
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The files that match a name with `*`, `?` or ffmpeg's `%04d`; none if it is not such a name.
pub(super) fn matching(pattern: &Path) -> Vec<PathBuf> {
    let name = file_name(pattern);
    let numbered = name.split_once('%').and_then(|(before, rest)| {
        Some((before, rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix('d')?))
    });
    let wildcard = glob::Pattern::new(&name).ok().filter(|_| name.contains(['*', '?']));
    let matches = |candidate: &str| match (numbered, &wildcard) {
        (Some((before, after)), _) => candidate
            .strip_prefix(before)
            .and_then(|rest| rest.strip_suffix(after))
            .is_some_and(|number| number.parse::<u64>().is_ok()),
        (None, wildcard) => wildcard.as_ref().is_some_and(|wildcard| wildcard.matches(candidate)),
    };
    let folder = pattern.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut paths = list(folder).unwrap_or_default();
    paths.retain(|path| matches(&file_name(path)));
    paths
}

/// Orders runs of digits by value, so that `img2` comes before `img10`.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let run = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
            (digits.len() + 1, digits)
        }
        false => (0, run.to_ascii_lowercase()),
    };
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(run).collect()
}
