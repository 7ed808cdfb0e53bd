//! Writes tables: sequences in the form of their source, and small tables of results.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::cell::{is_missing, is_number};
use super::stamp::write_stamp;
use crate::disk::write_atomically;
use crate::error::{Error, Result};
use crate::io::format::Format;
use crate::sequence::table::{Content, Filler, Row};
use crate::sequence::{Depth, Sequence, Table};

/// Rows are formatted in pieces of about this many values, in parallel.
const PIECE_VALUES: usize = 1 << 15;

/// Writes rows of text, the header among them, as `.csv` or `.tsv`; `-` is standard output.
/// A cell that a spreadsheet would run as a formula gets an apostrophe before it.
pub fn write_records<R>(path: impl AsRef<Path>, rows: impl IntoIterator<Item = R>) -> Result<()>
where
    R: IntoIterator<Item: AsRef<str>>,
{
    let (path, format) = (path.as_ref(), Format::of(path.as_ref()));
    let separator = match format {
        Format::Table(separator) => separator.unwrap_or(b','),
        Format::Stream => b',',
        _ => {
            return Err(Error::Usage(format!("{} is to hold a table; name it .csv or .tsv", path.display())));
        }
    };
    let mut text = Lines::new(separator, false);
    for row in rows {
        row.into_iter().for_each(|cell| text.words(cell.as_ref()));
        text.end_row();
    }
    match format {
        Format::Stream => io::stdout().write_all(&text.bytes).map_err(Error::io("standard output".as_ref())),
        _ => write_atomically(path, text.bytes),
    }
}

/// Text that is being built, a cell at a time.
struct Lines {
    bytes: Vec<u8>,
    separator: u8,
    decimal_comma: bool,
}

impl Lines {
    fn new(separator: u8, decimal_comma: bool) -> Self {
        Self { bytes: Vec::new(), separator, decimal_comma }
    }

    fn words(&mut self, cell: &str) {
        let formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
        let cell: Cow<str> = if formula && !is_number(cell) && !is_missing(cell) {
            format!("'{cell}").into()
        } else {
            cell.into()
        };
        // Every usual separator is quoted, since a spreadsheet may split on another than ours.
        let splits = |byte: u8| {
            byte == self.separator || b"\"\r\n;\t".contains(&byte) || (byte == b',' && !self.decimal_comma)
        };
        if cell.bytes().any(splits) || (cell.is_empty() && self.separator == b' ') {
            self.bytes.extend(format!("\"{}\"", cell.replace('"', "\"\"")).bytes());
        } else {
            self.bytes.extend_from_slice(cell.as_bytes());
        }
        self.bytes.push(self.separator);
    }

    /// The shortest digits that read back as the same value of type `depth`.
    fn number(&mut self, value: f64, depth: Depth) {
        let mut buffer = zmij::Buffer::new();
        let digits = if depth == Depth::F32 { buffer.format(value as f32) } else { buffer.format(value) };
        let digits = digits.strip_suffix(".0").unwrap_or(digits).as_bytes();
        if self.decimal_comma {
            self.bytes.extend(digits.iter().map(|&byte| if byte == b'.' { b',' } else { byte }));
        } else {
            self.bytes.extend_from_slice(digits);
        }
        self.bytes.push(self.separator);
    }

    fn end_row(&mut self) {
        self.bytes.pop_if(|last| *last == self.separator);
        self.bytes.push(b'\n');
    }
}

pub(in crate::io) struct TableWriter {
    out: Box<dyn Write + Send>,
    separator: u8,
    decimal_comma: bool,
    /// The number of columns, once the header is written.
    columns: Option<usize>,
}

/// The table that frames came from, if it still describes them.
fn table_of(frames: &Sequence) -> Option<&Table> {
    frames
        .source
        .table
        .as_ref()
        .filter(|table| table.len() == frames.len() && table.width() == frames.width())
}

impl TableWriter {
    /// With no `separator` given, it is a comma, or a semicolon if the source had those or decimal commas.
    pub fn new(out: Box<dyn Write + Send>, first: &Sequence, separator: Option<u8>) -> Self {
        let decimal_comma = table_of(first).is_some_and(|table| table.decimal_comma);
        let semicolons = decimal_comma || table_of(first).is_some_and(|table| table.separator == b';');
        let separator =
            separator.filter(|&given| given != b',').unwrap_or(if semicolons { b';' } else { b',' });
        Self { out, separator, decimal_comma, columns: None }
    }

    pub fn push(&mut self, frames: &Sequence) -> io::Result<()> {
        let columns = table_of(frames).map_or(frames.width(), |table| table.columns.len());
        match self.columns.replace(columns) {
            None => self.out.write_all(&self.header(frames))?,
            Some(earlier) if earlier != columns => {
                return Err(io::Error::other("the rows do not all have the same columns"));
            }
            Some(_) => {}
        }
        let (rows, style) = ((PIECE_VALUES / frames.width()).max(1), (self.separator, self.decimal_comma));
        let piece = |&start: &usize| {
            format_rows(frames, start..frames.len().min(start + rows), Lines::new(style.0, style.1))
        };
        let starts: Vec<usize> = (0..frames.len()).step_by(rows).collect();
        for starts in starts.chunks(64) {
            let pieces =
                if let [only] = starts { vec![piece(only)] } else { starts.par_iter().map(piece).collect() };
            pieces.iter().try_for_each(|piece| self.out.write_all(piece))?;
        }
        self.out.flush()
    }

    fn header(&self, frames: &Sequence) -> Vec<u8> {
        let mut text = Lines::new(self.separator, false);
        if let Some(table) = table_of(frames) {
            for row in 0..table.columns[0].header.len() {
                table.columns.iter().for_each(|column| text.words(&column.header[row]));
                text.end_row();
            }
        } else if let Some(names) =
            frames.source.channels.as_ref().filter(|names| names.len() == frames.width())
        {
            names.iter().for_each(|name| text.words(name));
            text.end_row();
        }
        text.bytes
    }
}

fn format_rows(frames: &Sequence, rows: Range<usize>, mut text: Lines) -> Vec<u8> {
    let (table, depth) = (table_of(frames), frames.values().depth());
    let mut values = vec![0.0; frames.width()];
    text.bytes.reserve(rows.len() * values.len() * 20);
    for frame in rows {
        frames.values().copy_to(frame * values.len(), &mut values);
        let Some(table) = table else {
            values.iter().for_each(|&value| text.number(value, depth));
            text.end_row();
            continue;
        };
        for column in table.columns.iter() {
            match (&column.content, table.row(frame)) {
                (Content::Channel(channel), _) => text.number(values[*channel], depth),
                (Content::Text(cells, _), Row::Given(row))
                | (Content::Text(cells, Filler::Repeat), Row::Added { after: row, .. }) => {
                    text.words(cells.get(row))
                }
                // Rounded to fifteen digits, so that 0.1 + 0.2 is written as 0.3.
                (Content::Text(_, Filler::Number), Row::Added { time, .. }) => {
                    text.number(format!("{time:.14e}").parse().unwrap_or(time), Depth::F64);
                }
                (Content::Text(cells, Filler::Date(format)), Row::Added { after, time }) => {
                    text.words(&write_stamp(time, format, cells.get(after)).unwrap_or_default());
                }
                (Content::Text(_, Filler::Empty), Row::Added { .. }) => text.words(""),
            }
        }
        text.end_row();
    }
    text.bytes
}
