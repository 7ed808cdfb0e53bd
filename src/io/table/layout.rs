//! Decides what each column of a table is: a channel, time, a confidence, or something to keep.

use std::collections::HashSet;
use std::sync::Arc;

use super::Text;
use super::body::Body;
use super::cell::Decimal;
use super::clock::Clock;
use super::dialect::Kind;
use super::head::Head;
use super::time_columns::TimeColumns;
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::progress::Progress;
use crate::sequence::table::{Column, Content, Filler, Rows};
use crate::sequence::{Sequence, Source, Table, find_columns};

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
    pub separator: u8,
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
    pub fn new(head: &Head, text: Text, options: &ReadOptions, stream: bool) -> Result<Self> {
        let (file, preparation) = (text.name, &options.preparation);
        preparation.check_for_series(file)?;
        let names = column_names(&head.header, head.kinds.len());
        let known =
            |name: &String| !name.is_empty() && names.iter().any(|ours| ours.eq_ignore_ascii_case(name));
        let modelled = find_columns(&options.model_channels, &names, file).ok().filter(|columns| {
            !columns.is_empty()
                && columns.len() == options.model_channels.len()
                && options.model_channels.iter().all(known)
        });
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
                Kind::Number if is_confidence(&names[column], head, column) => Role::Confidence,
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
            separator: head.separator,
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

    fn quoted(&self, column: usize) -> String {
        match self.names[column].as_str() {
            "" => column.to_string(),
            name => format!("{name:?}"),
        }
    }

    /// Says what was taken as time and what was left out.
    pub fn describe(&self, file: &str, clock: Option<&Clock>, progress: &Progress) {
        let time: Vec<usize> = self.time.iter().flat_map(TimeColumns::columns).collect();
        let list = |wanted: &dyn Fn(usize) -> bool| {
            let columns: Vec<_> = (0..self.roles.len()).filter(|&column| wanted(column)).collect();
            let mut labels: Vec<_> = columns.iter().take(4).map(|&column| self.quoted(column)).collect();
            labels.extend((columns.len() > 4).then(|| format!("and {} more", columns.len() - 4)));
            let noun = if columns.len() > 1 { "columns" } else { "column" };
            (!labels.is_empty()).then(|| format!("{noun} {}", labels.join(", ")))
        };
        let role = |role| list(&|column| self.roles[column] == role);
        let notes = [
            list(&|column| time.contains(&column)).map(|columns| {
                format!("took {columns} as time{}", clock.map(Clock::describe).unwrap_or_default())
            }),
            list(&|column| self.roles[column] == Role::Time && !time.contains(&column))
                .map(|columns| format!("left out {columns} (an index)")),
            role(Role::Confidence).map(|columns| format!("took {columns} as confidence")),
            role(Role::Words).map(|columns| format!("left out {columns} (not numbers)")),
            list(&|column| self.roles[column] == Role::Blank && !self.names[column].is_empty())
                .map(|columns| format!("left out {columns} (empty)")),
        ];
        notes.iter().flatten().for_each(|note| progress.note(&format!("{file}: {note}")));
    }

    /// The rows of `body` as one sequence that remembers the rest of the table.
    pub fn sequence_of(
        &self,
        body: Body,
        clock: Option<&Clock>,
        text: Text,
        options: &ReadOptions,
    ) -> Result<Sequence> {
        let confidence = self.confidence(&body, text)?;
        let rows = Rows::Run(0..body.len());
        let columns = body.cells.into_iter().enumerate().filter_map(|(column, cells)| {
            let content = match self.roles[column] {
                Role::Channel(channel) => Content::Channel(channel),
                Role::Blank if self.names[column].is_empty() => return None,
                _ if self.sequence == Some(column) => Content::Text(Arc::new(cells), Filler::Repeat),
                _ => {
                    Content::Text(Arc::new(cells), clock.map_or(Filler::Empty, |clock| clock.filler(column)))
                }
            };
            Some(Column { header: self.header.iter().map(|row| row[column].clone()).collect(), content })
        });
        let table = Table {
            columns: columns.collect(),
            separator: self.separator,
            decimal_comma: self.decimal == Decimal::Comma,
            times: clock.map(|clock| clock.times.clone()),
            rows,
        };
        let names = || self.channels.iter().map(|&column| self.names[column].clone()).collect();
        let source = Source {
            name: Some(text.name.into()),
            channels: (!self.header.is_empty()).then(names),
            confidence,
            preparation: options.preparation.clone(),
            table: Some(table),
            ..Source::default()
        };
        Ok(Sequence::new(body.values, &[self.channels.len()])?.with_source(source))
    }

    /// A confidence column speaks for the channels to its left whose names start as its own does.
    fn confidence(&self, body: &Body, text: Text) -> Result<Option<Arc<[f32]>>> {
        if !self.roles.contains(&Role::Confidence) {
            return Ok(None);
        }
        let width = self.channels.len();
        let mut all = vec![1.0; body.values.len()];
        for column in (0..self.roles.len()).filter(|&column| self.roles[column] == Role::Confidence) {
            let point = stem(&self.names[column]);
            let left = (0..column).rev().take_while(|&other| self.roles[other] != Role::Confidence);
            let channels: Vec<usize> = left
                .filter_map(|other| match self.roles[other] {
                    Role::Channel(channel) if stem(&self.names[other]) == point => Some(channel),
                    _ => None,
                })
                .collect();
            for row in 0..body.len() {
                let value = self
                    .value(body.cells[column].get(row), column)
                    .map_err(|why| text.error(body.offsets[row], why))?;
                let value = if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) as f32 };
                channels.iter().for_each(|channel| all[row * width + channel] = value);
            }
        }
        Ok(Some(all.into()))
    }
}

/// A name without its last word: `Snout` for `Snout_x`.
fn stem(name: &str) -> &str {
    name.rsplit_once(['_', ' ', '.', '-']).map_or("", |(stem, _)| stem)
}

/// A pose tracker's `likelihood`, which lies between 0 and 1 as a log likelihood does not.
fn is_confidence(name: &str, head: &Head, column: usize) -> bool {
    name[stem(name).len()..].trim_start_matches(['_', ' ', '.', '-']).eq_ignore_ascii_case("likelihood")
        && head
            .cells(column)
            .filter_map(|cell| head.decimal.number(cell))
            .all(|value| value.is_nan() || (-1.0..=1.5).contains(&value))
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
