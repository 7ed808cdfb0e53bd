//! Finds the columns of a table that tell the time or count the rows.

use super::dialect::Kind;
use super::head::Head;
use super::stamp::Stamp;
use super::steps::median;

/// The columns that tell the time.
#[derive(Clone, Debug)]
pub(super) enum TimeColumns {
    Number(usize),
    /// A column of stamps, or one of dates and one of times, with the formats that each may have.
    Stamps(Vec<(usize, Vec<Stamp>)>),
}

/// What the name of a column of numbers suggests, the best clock first.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Hint {
    Time,
    /// Time, if the numbers rise steadily: `t` may be a temperature.
    Perhaps,
    Index,
    /// A first column with an empty name, as pandas writes its row labels.
    Labels,
    /// An index, if the numbers count the rows.
    Unnamed,
}

fn hint(name: &str, has_header: bool, column: usize) -> Option<Hint> {
    const UNITS: &[&str] =
        &["s", "sec", "secs", "seconds", "ms", "us", "µs", "ns", "min", "h", "utc", "unix", "stamp"];
    let lower = name.to_lowercase();
    let bare = lower.split(['(', '[', '/']).next().unwrap_or_default();
    let words: Vec<&str> = bare.split([' ', '_', '-', '.', ':']).filter(|word| !word.is_empty()).collect();
    let words = match words.split_last() {
        Some((unit, rest)) if !rest.is_empty() && UNITS.contains(unit) => rest,
        _ => &words[..],
    };
    match words {
        ["time" | "timestamp" | "datetime" | "date" | "zeit" | "temps" | "tiempo"] | ["date", "time"] => {
            Some(Hint::Time)
        }
        [
            "t" | "ts" | "seconds" | "sec" | "secs" | "ms" | "millis" | "micros" | "elapsed" | "epoch"
            | "unix",
        ]
        | ["times" | "year" | "day" | "step" | "timestep" | "sample" | "tick"]
        | [_, "time" | "timestamp"]
        | ["time" | "timestamp", _] => Some(Hint::Perhaps),
        ["index" | "idx" | "frame" | "#"]
        | ["unnamed", "0"]
        | ["frame", "number" | "index" | "idx" | "id" | "no"] => Some(Hint::Index),
        [] if column == 0 && has_header => Some(Hint::Labels),
        [] | ["id" | "n" | "no" | "nr" | "i" | "row" | "count"] if column == 0 => Some(Hint::Unnamed),
        _ => None,
    }
}

impl TimeColumns {
    /// Among the `free` columns, those that tell the time, and others that only count or date the rows.
    pub fn find(head: &Head, names: &[String], free: impl Fn(usize) -> bool) -> (Option<Self>, Vec<usize>) {
        let of_kind = |kind| {
            (0..names.len()).filter(|&column| head.kinds[column] == kind && free(column)).collect::<Vec<_>>()
        };
        let formats = |column| {
            let first = head.cells(column).map(Stamp::candidates).find(|formats| !formats.is_empty());
            Some((column, first?))
        };
        let stamps: Vec<_> = of_kind(Kind::Stamp).into_iter().filter_map(formats).collect();
        // 10.11.12 is a date or a time of day; after a column of dates it is a time.
        let dates = stamps.iter().find(|(_, formats)| formats[0].has_date);
        let others = stamps.iter().filter(|(column, _)| dates.is_none_or(|dates| dates.0 != *column));
        let times = others
            .map(|(column, formats)| {
                (*column, formats.iter().filter(|format| !format.has_date).cloned().collect::<Vec<_>>())
            })
            .find(|(_, formats)| !formats.is_empty() && dates.is_none_or(|dates| !dates.1[0].has_time));
        let mut stamped: Vec<_> = dates.cloned().into_iter().chain(times).collect();
        if let [(_, dates), _] = &mut stamped[..] {
            dates.retain(|format| !format.has_time);
        }

        let numeric = of_kind(Kind::Number);
        let plausible = |&column: &usize| {
            let hint = hint(&names[column], !head.header.is_empty(), column)?;
            let values: Vec<f64> = head.cells(column).filter_map(|cell| head.decimal.number(cell)).collect();
            let rises: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let usual = median(rises.clone());
            let steady =
                rises.iter().filter(|&&rise| rise > 0.0 && (rise / usual - 1.0).abs() < 0.25).count();
            let rising = rises.iter().filter(|&&rise| rise > 0.0).count();
            let holds = match hint {
                Hint::Time | Hint::Index | Hint::Labels => true,
                Hint::Perhaps if rises.is_empty() => column == 0 && stamped.is_empty(),
                Hint::Perhaps if column == 0 && names[column] != "T" => 4 * rising >= 3 * rises.len(),
                Hint::Perhaps => 2 * steady >= rises.len() && (column < 2 || 10 * steady >= 9 * rises.len()),
                // A short run could be a channel by chance.
                Hint::Unnamed => {
                    let enough = if names[column].is_empty() { 10 } else { 2 };
                    rises.len() >= enough
                        && (0.0..=1.0).contains(&values[0])
                        && rises.iter().all(|&rise| rise == 1.0)
                }
            };
            let numbers = head.kinds.iter().filter(|&&kind| kind == Kind::Number).count();
            let only_channel = numbers == 1 && hint != Hint::Time;
            (holds && !only_channel).then_some((
                hint,
                column,
                usual > 0.0 || rises.is_empty() || hint == Hint::Time || (rising > 0 && values.is_sorted()),
            ))
        };
        let mut numbers: Vec<_> = numeric.iter().filter_map(plausible).collect();
        numbers.sort();
        let time = match numbers.iter().find(|(_, _, rises)| *rises) {
            _ if !stamped.is_empty() => Some(Self::Stamps(stamped)),
            best => best.map(|&(_, column, _)| Self::Number(column)),
        };
        (time, numbers.into_iter().map(|(_, column, _)| column).collect())
    }

    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Number(column) => vec![*column],
            Self::Stamps(stamps) => stamps.iter().map(|(column, _)| *column).collect(),
        }
    }
}
