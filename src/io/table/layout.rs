//! Decides what each column of a table is: a channel, time, a confidence, or something to keep.

use std::collections::HashSet;

use super::cell::{Decimal, is_missing, is_number};
use super::dialect::{Kind, is_blank};
use super::head::Head;
use super::time_columns::TimeColumns;
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::sequence::table::{Asides, Style};
use crate::sequence::{find_columns, match_channels};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// With its number among the channels.
    Channel(usize),
    /// Time stamps, or numbers that count the rows.
    Time,
    Confidence,
    /// Not modelled, because it is not numbers.
    Words,
    /// Not modelled, because the options say so.
    Unwanted,
    /// Empty, at least in the first rows.
    Blank,
}

pub(super) struct Layout {
    pub style: Style,
    pub asides: Asides,
    pub decimal: Decimal,
    pub header: Vec<Vec<String>>,
    pub names: Vec<String>,
    pub roles: Vec<Role>,
    /// The column of each channel.
    pub channels: Vec<usize>,
    pub time: Option<TimeColumns>,
    pub sequence: Option<usize>,
    pub missing_words: Vec<String>,
    pub missing_numbers: Vec<f64>,
}

impl Layout {
    /// In a `stream` the first rows are all that is known, so a blank column is a channel.
    pub fn new(head: &Head, file: &str, options: &ReadOptions, stream: bool) -> Result<Self> {
        let preparation = &options.preparation;
        preparation.check_for_series(file)?;
        let names = column_names(&head.header, head.kinds.len());
        let modelled = match_channels(&options.model_channels, &names, file)?;
        let mut excluded = match options.model_shape {
            Some(_) => preparation.excluded(&names),
            None => find_columns(&preparation.exclude, &names, file)?,
        };
        // The model's names outrank numbers, which may count the columns of another table.
        excluded.retain(|column| modelled.as_ref().is_none_or(|modelled| !modelled.contains(column)));
        let mut chosen = modelled.map_or_else(|| find_columns(&preparation.columns, &names, file), Ok)?;
        let sequence = find_columns(options.sequence_column.as_slice(), &names, file)?.first().copied();
        let mut roles: Vec<Role> = (0..names.len())
            .map(|column| match head.kinds[column] {
                Kind::Number if is_confidence(&names, head, column) => Role::Confidence,
                Kind::Number | Kind::Missing => Role::Channel(0),
                Kind::Empty
                    if stream
                        && (!names[column].is_empty()
                            || (head.header.is_empty() && column + 1 < names.len())) =>
                {
                    Role::Channel(0)
                }
                Kind::Empty => Role::Blank,
                Kind::Stamp | Kind::Word => Role::Words,
            })
            .collect();
        excluded.iter().chain(&sequence).for_each(|&column| roles[column] = Role::Unwanted);
        chosen.retain(|&column| roles[column] != Role::Unwanted);
        let mut is_chosen = vec![false; names.len()];
        chosen.iter().for_each(|&column| is_chosen[column] = true);

        let free = |column: usize| {
            roles[column] != Role::Unwanted && (!is_chosen[column] || head.kinds[column] == Kind::Stamp)
        };
        let (time, counters) = TimeColumns::find(head, &names, free);
        time.iter()
            .flat_map(TimeColumns::columns)
            .chain(counters)
            .for_each(|column| roles[column] = Role::Time);
        chosen.retain(|&column| roles[column] != Role::Time);
        roles[..head.index]
            .iter_mut()
            .filter(|role| **role != Role::Time)
            .for_each(|role| *role = Role::Unwanted);

        let with_role = |wanted: &dyn Fn(usize) -> bool| {
            (0..roles.len()).filter(|&column| wanted(column)).collect::<Vec<_>>()
        };
        if chosen.is_empty() && preparation.columns.is_empty() {
            // A model's channel may be missing throughout.
            let with_blanks = with_role(&|column| {
                roles[column] == Role::Channel(0)
                    || (roles[column] == Role::Blank && (head.header.is_empty() || !names[column].is_empty()))
            });
            let fits = options
                .model_shape
                .as_ref()
                .is_some_and(|shape| shape.iter().product::<usize>() == with_blanks.len());
            chosen = if fits { with_blanks } else { with_role(&|column| roles[column] == Role::Channel(0)) };
        }
        roles.iter_mut().filter(|role| **role == Role::Channel(0)).for_each(|role| *role = Role::Unwanted);
        chosen.iter().enumerate().for_each(|(channel, &column)| roles[column] = Role::Channel(channel));
        Ok(Self {
            style: head.style,
            asides: head.asides.clone(),
            decimal: head.decimal,
            header: head.header.clone(),
            names,
            roles,
            channels: chosen,
            time,
            sequence,
            missing_words: preparation.missing.iter().map(|word| word.trim().to_owned()).collect(),
            missing_numbers: preparation.missing_numbers(),
        })
    }

    pub fn check_channels(&self, file: &str) -> Result<()> {
        if self.channels.is_empty() {
            return Err(Error::Data(format!(
                "{file} has no column of numbers left to model; name one with --columns"
            )));
        }
        Ok(())
    }

    /// How messages refer to a column.
    pub fn label(&self, column: usize) -> String {
        format!("column {}", self.quoted(column))
    }

    pub fn quoted(&self, column: usize) -> String {
        match self.names[column].as_str() {
            "" => column.to_string(),
            name => format!("{name:?}"),
        }
    }

    /// The number in a cell of `column`; NaN if it is missing.
    #[inline]
    pub fn value(&self, cell: &str, column: usize) -> std::result::Result<f64, String> {
        let why = match self.decimal.number(cell) {
            Some(value) if self.missing_numbers.contains(&value) => return Ok(f64::NAN),
            Some(value) if !value.is_infinite() => return Ok(value),
            Some(_) => "is infinite; write NaN for a missing value",
            None if is_missing(cell) || self.missing_words.iter().any(|word| word == cell) => {
                return Ok(f64::NAN);
            }
            None if is_blank(cell) => return Ok(f64::NAN),
            None if is_number(cell) => {
                "leaves its decimal mark in doubt; mend it, or give --decimal . or --decimal ,"
            }
            None => {
                "is not a number; mend it, name it with --missing, or leave the column out with --exclude"
            }
        };
        let cell: String = cell.chars().take(40).collect();
        Err(format!("{cell:?} in {} {why}", self.label(column)))
    }

    pub fn has_confidence(&self) -> bool {
        self.roles.contains(&Role::Confidence)
    }

    /// A confidence `column` speaks for the channels to its left whose names start as its own does.
    pub fn channels_of_point(&self, column: usize) -> Vec<usize> {
        let left = (0..column).rev().take_while(|&other| self.roles[other] != Role::Confidence);
        left.filter_map(|other| match self.roles[other] {
            Role::Channel(channel) if stem(&self.names[other]) == stem(&self.names[column]) => Some(channel),
            _ => None,
        })
        .collect()
    }
}

/// A name without its last word: `Snout` for `Snout_x`.
fn stem(name: &str) -> &str {
    name.rsplit_once(['_', ' ', '.', '-']).map_or("", |(stem, _)| stem)
}

/// Whether the last word of `name` is one of these.
fn ends_in(name: &str, words: &[&str]) -> bool {
    let last = name[stem(name).len()..].trim_start_matches(['_', ' ', '.', '-']);
    words.iter().any(|word| last.eq_ignore_ascii_case(word))
}

/// A pose tracker's confidence, which lies between 0 and about 1 as a log likelihood does not. A score
/// is one only beside a point's coordinates.
fn is_confidence(names: &[String], head: &Head, column: usize) -> bool {
    let scores_a_point = |column: usize| {
        let follows = |left: &String| stem(left) == stem(&names[column]) && ends_in(left, &["y", "z"]);
        ends_in(&names[column], &["score", "confidence", "conf"])
            && names[..column].last().is_some_and(follows)
    };
    // SLEAP's score of a whole animal is the sum of those of its points.
    if names[column].eq_ignore_ascii_case("instance.score") {
        return (0..names.len()).any(scores_a_point);
    }
    let mut values = head.cells(column).filter_map(|cell| head.decimal.number(cell));
    (ends_in(&names[column], &["likelihood"]) || scores_a_point(column))
        && values.all(|value| value.is_nan() || (-1.0..=1.5).contains(&value))
}

/// The first header row if it tells the columns apart; else the rows joined, as in `Snout_x`.
fn column_names(header: &[Vec<String>], width: usize) -> Vec<String> {
    let distinct =
        |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).collect::<HashSet<_>>().len();
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let rows = match header {
        [] => return vec![String::new(); width],
        [only] => return only.clone(),
        // DeepLabCut's first row names the network, and its first column names the rows.
        [first, rest @ ..] if first[0].eq_ignore_ascii_case("scorer") => {
            let mut names = column_names(rest, width);
            names[0] = "frame".into();
            return names;
        }
        [first, rest @ ..]
            if distinct(first) == filled(first)
                && rest.iter().all(|row| filled(row) <= filled(first) + 1) =>
        {
            return first.clone();
        }
        rows => rows,
    };
    let joined = |column: usize| {
        rows.iter()
            .map(|row| row[column].as_str())
            .filter(|cell| !cell.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    };
    (0..width).map(joined).collect()
}
