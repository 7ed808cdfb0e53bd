//! The names by which a result's channels find their places in a capture file.

use std::collections::{HashMap, HashSet};

use crate::sequence::{Sequence, count};

/// The `names`, with a number after each that repeats an earlier one.
pub(super) fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let numbered = |(index, name): (usize, String)| match seen.insert(name.clone()) {
        true => name,
        false => format!("{name}#{index}"),
    };
    names.into_iter().enumerate().map(numbered).collect()
}

/// For each of a file's channels, which have these `names`, the one of `frames` that goes there.
pub(super) fn places(names: &[String], frames: &Sequence) -> Result<Vec<Option<usize>>, String> {
    let given = frames.source.channels.as_deref().unwrap_or_default();
    let given: HashMap<&String, usize> = given.iter().take(frames.width()).zip(0..).collect();
    let found: Vec<Option<usize>> = names.iter().map(|name| given.get(name).copied()).collect();
    if found.iter().flatten().count() == frames.width() {
        Ok(found)
    } else if frames.width() == names.len() {
        Ok((0..names.len()).map(Some).collect())
    } else {
        let has = count(frames.width(), "channel");
        Err(format!("the {has} to write are not among the capture's {}; write to .csv or .npy", names.len()))
    }
}
