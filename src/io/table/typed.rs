//! A table that is in memory with typed columns, such as a DataFrame, read by the rules of a file.

use super::body::{Body, Held};
use super::dialect::Kind;
use super::head::{Head, SAMPLE_LINES};
use super::layout::Layout;
use super::preamble::commonest_kind;
use super::stamp::{Instant, write_stamp};
use super::text::Text;
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::sequence::table::{Content, Filler};

/// The cells of one column. NaN is missing.
pub(crate) enum TypedColumn {
    Numbers(Vec<f64>),
    /// 0 and 1, which a file spells as words.
    Truths(Vec<f64>),
    /// Seconds since 1970 on the wall clock, and how far that is ahead of UTC.
    Dates(Vec<f64>, Vec<f64>),
    /// Seconds.
    Durations(Vec<f64>),
    Text(Vec<String>),
}

/// The times that follow a time column's own.
pub(crate) enum Following {
    /// In the unit of [`TypedColumn`].
    Numbers(Vec<f64>),
    Text(Vec<String>),
}

impl TypedColumn {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(all) | Self::Truths(all) | Self::Dates(all, _) | Self::Durations(all) => all.len(),
            Self::Text(cells) => cells.len(),
        }
    }

    /// Its kind, and its first cells as a file would spell them.
    fn sample(&self, named: bool) -> (Kind, Vec<String>) {
        let mut known = Vec::new();
        let spelled = |value: &f64| zmij::Buffer::new().format(*value).to_owned();
        match self {
            Self::Numbers(all) if named && all.iter().all(|value| value.is_nan()) => {
                (Kind::Empty, Vec::new())
            }
            Self::Numbers(all) => {
                (Kind::Number, all.iter().take(SAMPLE_LINES).filter(|v| !v.is_nan()).map(spelled).collect())
            }
            Self::Truths(_) => (Kind::Word, Vec::new()),
            Self::Dates(..) => (Kind::Stamp, vec!["2000-01-01 00:00:00".into()]),
            Self::Durations(_) => (Kind::Stamp, vec!["00:00:00".into()]),
            Self::Text(cells) => {
                let first = cells.iter().filter(|cell| !cell.is_empty()).take(SAMPLE_LINES);
                (
                    commonest_kind(first.clone().map(|cell| Kind::of(cell, &mut known))),
                    first.cloned().collect(),
                )
            }
        }
    }

    fn held(self) -> Held {
        match self {
            Self::Numbers(all) | Self::Truths(all) => Held::Numbers(all),
            Self::Dates(walls, offsets) => Held::Instants(
                walls.into_iter().zip(offsets).map(|(wall, offset)| Instant { wall, offset }).collect(),
            ),
            Self::Durations(all) => Held::Instants(all.into_iter().map(Instant::naive).collect()),
            Self::Text(cells) => Held::Text(cells.iter().map(String::as_str).collect()),
        }
    }
}

/// A typed table as a sequence, and which of its columns are what.
pub(crate) struct TypedTable {
    pub sequence: Sequence,
    /// The column of each channel.
    pub channels: Vec<usize>,
    /// Each time column, with its format and last cell if it is text.
    time: Vec<(usize, Option<(String, String)>)>,
}

impl TypedTable {
    /// Each row of `header` has a cell for every column. The first `index` columns are never channels.
    pub fn read(
        name: &str,
        header: Vec<Vec<String>>,
        columns: Vec<TypedColumn>,
        index: usize,
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let rows = columns.first().map_or(0, TypedColumn::len);
        if rows == 0 {
            return Err(Error::Data(format!("{name} has no frames")));
        }
        if columns.iter().any(|column| column.len() != rows)
            || header.iter().any(|row| row.len() != columns.len())
        {
            return Err(Error::Data(format!("{name}: its columns and its header differ in length")));
        }
        let named = |column: usize| header.iter().any(|row| !row[column].is_empty());
        let (kinds, samples) =
            columns.iter().enumerate().map(|(at, column)| column.sample(named(at))).unzip();
        let text = Text { name, text: "", first_line: 0 };
        let layout = Layout::new(&Head::of_columns(header, kinds, samples, index), name, options, false)?;
        layout.check_channels(name)?;
        let body =
            Body::of_columns(columns.into_iter().map(TypedColumn::held).collect(), rows, &layout, text)?;
        let mut sequence = layout.sequences(body, text, options, progress)?.remove(0);
        let table = sequence.source.table.take();
        let columns = table.iter().flat_map(|table| table.columns.iter().enumerate());
        let time = columns.filter_map(|(at, column)| match &column.content {
            Content::Text(cells, Filler::Date(format)) if !cells.is_empty() => {
                Some((at, Some((format.clone(), cells.get(rows - 1).to_owned()))))
            }
            Content::Text(_, Filler::Date(format)) if format == "%Y%m%d" => {
                Some((at, Some((format.clone(), String::new()))))
            }
            Content::Text(_, Filler::Date(_) | Filler::Number) => Some((at, None)),
            _ => None,
        });
        Ok(Self { time: time.collect(), sequence, channels: layout.channels })
    }

    /// Each time column, going on for so many `frames`.
    pub fn following(&self, frames: usize) -> Vec<(usize, Following)> {
        let Some(stamps) = self.sequence.source.following(frames).stamps else { return Vec::new() };
        let cells = |spelling: &Option<(String, String)>| match spelling {
            Some((format, last)) => {
                let spell = |&time: &f64| write_stamp(time, format, last).unwrap_or_default();
                Following::Text(stamps.times().iter().map(spell).collect())
            }
            None => Following::Numbers(stamps.times().to_vec()),
        };
        self.time.iter().map(|(column, spelling)| (*column, cells(spelling))).collect()
    }
}
