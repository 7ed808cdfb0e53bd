//! Finds columns by name or number, and puts a series' channels in a model's order.

use super::{Sequence, Source, Values, with_values};
use crate::error::{Error, Result};

pub(super) fn whole_numbers(text: &str, separators: &[char]) -> Vec<usize> {
    text.split(separators).map(|part| part.trim().parse().ok()).collect::<Option<_>>().unwrap_or_default()
}

pub(super) fn column_range(text: &str) -> Option<(usize, usize)> {
    match whole_numbers(text, &['-'])[..] {
        [only] => Some((only, only)),
        [first, last] => Some((first, last)),
        _ => None,
    }
}

/// By exact name, else by name in any case.
fn named_columns(wanted: &str, names: &[String]) -> Vec<usize> {
    let matching = |same: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&at| same(&names[at])).collect();
    let exact: Vec<usize> = matching(&|name| name == wanted);
    if exact.is_empty() { matching(&|name| name.to_lowercase() == wanted.to_lowercase()) } else { exact }
}

/// By name, else by number.
pub(super) fn matching_columns(wanted: &str, names: &[String]) -> Vec<usize> {
    let named = named_columns(wanted.trim(), names);
    match column_range(wanted) {
        Some((first, last)) if named.is_empty() && last < names.len() => (first..=last).collect(),
        _ => named,
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let shown: Vec<&str> = names.into_iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
    shown[..shown.len().min(30)].join(", ")
}

/// The positions among `names` of the `wanted` columns of `file`, each once.
pub(crate) fn find_columns(wanted: &[String], names: &[String], file: &str) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    let mut taken = vec![false; names.len()];
    for wanted in wanted {
        let matches = matching_columns(wanted, names);
        if matches.is_empty() {
            let named = listed(names);
            let or = if named.is_empty() { "" } else { ", or " };
            let last = names.len().saturating_sub(1);
            return Err(Error::Data(format!(
                "{file} has no column {wanted:?}; choose from {named}{or}0 to {last}"
            )));
        }
        found.extend(matches.into_iter().filter(|&column| !std::mem::replace(&mut taken[column], true)));
    }
    Ok(found)
}

/// The column among `names` for each of a model's `channels`, or `None` if names have nothing to say.
/// Names that match only in part are an error, since neither they nor the order can be trusted.
pub(crate) fn match_channels(
    channels: &[String],
    names: &[String],
    file: &str,
) -> Result<Option<Vec<usize>>> {
    if channels.iter().any(String::is_empty) {
        return Ok(None);
    }
    let mut taken = vec![false; names.len()];
    let mut take = |(at, channel): (usize, &String)| {
        let in_place = (names.get(at) == Some(channel) && !taken[at]).then_some(at);
        let column = in_place.or_else(|| named_columns(channel, names).into_iter().find(|&at| !taken[at]))?;
        taken[column] = true;
        Some(column)
    };
    let found: Vec<Option<usize>> = channels.iter().enumerate().map(&mut take).collect();
    match found.iter().position(Option::is_none) {
        _ if found.iter().all(Option::is_none) => Ok(None),
        None => Ok(found.into_iter().collect()),
        Some(absent) => Err(Error::Data(format!(
            "{file} has no column {:?}, though it has others of {}; rename the column, or list the \
             columns in that order with --columns",
            channels[absent],
            listed(channels)
        ))),
    }
}

impl Sequence {
    /// The series with only the `chosen` channels, in that order.
    pub(crate) fn select_channels(&self, chosen: &[usize]) -> Self {
        fn choose<T: Copy>(values: &[T], width: usize, chosen: &[usize]) -> Vec<T> {
            values
                .chunks_exact(width)
                .flat_map(|frame| chosen.iter().map(|&channel| frame[channel]))
                .collect()
        }
        let width = self.width();
        if chosen.iter().copied().eq(0..width) {
            return self.clone();
        }
        let names = self.source.channels.as_deref();
        let source = Source {
            channels: names.map(|names| chosen.iter().map(|&channel| names[channel].clone()).collect()),
            confidence: self.source.confidence.as_ref().map(|all| choose(all, width, chosen).into()),
            table: self.source.table.as_ref().map(|table| table.with_channels(chosen)),
            ..self.source.clone()
        };
        let values: Values = with_values!(&self.values, values => choose(values, width, chosen).into());
        Self { shape: vec![chosen.len()], values, source }
    }

    /// The series with its channels matched by name to `channels`, unless the user put them in order.
    pub(crate) fn in_order_of(&self, channels: Option<&[String]>) -> Result<Self> {
        let names = self.source.channels.as_deref().filter(|names| names.len() == self.width());
        let Some((channels, names)) = channels.zip(names) else { return Ok(self.clone()) };
        if !self.source.preparation.columns.is_empty() {
            return Ok(self.clone());
        }
        let found = match_channels(channels, names, self.name())?;
        Ok(found.map_or_else(|| self.clone(), |chosen| self.select_channels(&chosen)))
    }
}
