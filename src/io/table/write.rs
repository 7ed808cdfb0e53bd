//! Writes tables: sequences in the form of their source, and small tables of results.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::cell::{is_missing, is_number};
use super::stamp::write_stamp;
use super::text::encode;
use crate::error::{Error, Result};
use crate::io::disk::write_atomically;
use crate::io::format::Format;
use crate::sequence::table::{Content, Filler, Row, Style};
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
    let mut text = Lines::new(Style { separator, ..Style::default() });
    for row in rows {
        row.into_iter().for_each(|cell| text.words(cell.as_ref()));
        text.end_row();
    }
    match format {
        Format::Stream => io::stdout().write_all(&text.bytes).map_err(Error::io("standard output".as_ref())),
        _ => write_atomically(path, text.bytes),
    }
}

/// Whether a spreadsheet would run the cell.
fn is_formula(cell: &str) -> bool {
    let marked = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    marked && !is_number(cell) && !is_missing(cell.trim())
}

/// Text that is being built, a cell at a time.
struct Lines {
    bytes: Vec<u8>,
    style: Style,
}

impl Lines {
    fn new(style: Style) -> Self {
        Self { bytes: Vec::new(), style }
    }

    fn words(&mut self, cell: &str) {
        let Style { separator, decimal_comma, .. } = self.style;
        let cell: Cow<str> = if is_formula(cell) { format!("'{cell}").into() } else { cell.into() };
        // Every usual separator is quoted, since a spreadsheet may split on another than ours.
        let splits =
            |byte: u8| byte == separator || b"\"\r\n;\t".contains(&byte) || (byte == b',' && !decimal_comma);
        if cell.bytes().any(splits) || (cell.is_empty() && separator == b' ') {
            encode(&format!("\"{}\"", cell.replace('"', "\"\"")), &mut self.bytes);
        } else {
            encode(&cell, &mut self.bytes);
        }
        self.bytes.push(separator);
    }

    /// The shortest digits that read back as the same value of type `depth`.
    fn number(&mut self, value: f64, depth: Depth) {
        let mut buffer = zmij::Buffer::new();
        let digits = if depth == Depth::F32 { buffer.format(value as f32) } else { buffer.format(value) };
        let digits = digits.strip_suffix(".0").unwrap_or(digits).as_bytes();
        if self.style.decimal_comma {
            self.bytes.extend(digits.iter().map(|&byte| if byte == b'.' { b',' } else { byte }));
        } else {
            self.bytes.extend_from_slice(digits);
        }
        self.bytes.push(self.style.separator);
    }

    fn end_line(&mut self) {
        self.bytes.extend_from_slice(if self.style.crlf { b"\r\n" } else { b"\n" });
    }

    fn end_row(&mut self) {
        self.bytes.pop_if(|last| *last == self.style.separator);
        self.end_line();
    }

    /// Lines that are not rows, as they were. One that hides a formula becomes a single cell of text.
    fn aside(&mut self, text: &str) {
        for line in text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')) {
            // Excel's hint is true only of the separator that it names.
            if line.strip_prefix("sep=").is_some_and(|mark| mark.as_bytes() != [self.style.separator]) {
                continue;
            }
            if line.split([',', ';', '\t']).any(|cell| is_formula(cell.trim_start_matches('"'))) {
                self.words(line);
                self.end_row();
            } else {
                encode(line, &mut self.bytes);
                self.end_line();
            }
        }
    }
}

pub(in crate::io) struct TableWriter {
    out: Box<dyn Write + Send>,
    style: Style,
    /// Whether the source's titles and comments are written.
    asides: bool,
    /// The number of columns, once the header is written.
    columns: Option<usize>,
}

/// The table that frames came from, if it still describes them.
fn table_of(frames: &Sequence) -> Option<&Table> {
    let table = frames.source.table.as_ref();
    table.filter(|table| table.len() == frames.len() && table.width() == frames.width())
}

/// If the sequences are parts of one table, their runs of rows in the order of that table.
pub(in crate::io) fn in_file_order(sequences: &[Sequence]) -> Option<Vec<Sequence>> {
    let first = table_of(sequences.first()?)?;
    let mut rows = Vec::new();
    for (part, sequence) in sequences.iter().enumerate() {
        let table = table_of(sequence).filter(|table| Arc::ptr_eq(&table.columns, &first.columns))?;
        rows.extend((0..table.len()).map(|frame| (table.row(frame), part, frame)));
    }
    // Draws of a forecast all follow one row, and stay one after another.
    rows.sort_by_key(|(row, ..)| row.in_file());
    let runs = rows.chunk_by(|a, b| a.1 == b.1 && a.2 + 1 == b.2);
    Some(runs.map(|run| sequences[run[0].1].slice(run[0].2..run[0].2 + run.len())).collect())
}

impl TableWriter {
    /// With no `separator` given, it is the source's. A comma gives way to a source's semicolons or
    /// decimal commas. Without `asides`, the table is written as it was understood.
    pub fn new(out: Box<dyn Write + Send>, first: &Sequence, separator: Option<u8>, asides: bool) -> Self {
        let mut style = table_of(first).map_or_else(Style::default, |table| table.style);
        style.separator = match separator {
            Some(b',') if style.decimal_comma || style.separator == b';' => b';',
            given => given.unwrap_or(style.separator),
        };
        style.crlf &= asides;
        style.byte_order_mark &= asides;
        Self { out, style, asides, columns: None }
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
        let rows = (PIECE_VALUES / frames.width()).max(1);
        let style = self.style;
        let asides = self.asides;
        let piece =
            |&start: &usize| format_rows(frames, start..frames.len().min(start + rows), style, asides);
        let starts: Vec<usize> = (0..frames.len()).step_by(rows).collect();
        for starts in starts.chunks(64) {
            let pieces =
                if let [only] = starts { vec![piece(only)] } else { starts.par_iter().map(piece).collect() };
            pieces.iter().try_for_each(|piece| self.out.write_all(piece))?;
        }
        self.out.flush()
    }

    fn header(&self, frames: &Sequence) -> Vec<u8> {
        let mut text = Lines::new(Style { decimal_comma: false, ..self.style });
        if self.style.byte_order_mark {
            text.bytes.extend("\u{feff}".bytes());
        }
        let Some(table) = table_of(frames) else {
            if let Some(names) = frames.source.channels.as_ref().filter(|names| names.len() == frames.width())
            {
                names.iter().for_each(|name| text.words(name));
                text.end_row();
            }
            return text.bytes;
        };
        if self.asides {
            text.aside(&table.asides.above);
            if let Some(comment) = &table.asides.commented_header
                && table.style.separator == self.style.separator
            {
                text.aside(comment);
                return text.bytes;
            }
        }
        for row in 0..table.columns[0].header.len() {
            table.columns.iter().for_each(|column| text.words(&column.header[row]));
            text.end_row();
        }
        text.bytes
    }
}

fn format_rows(frames: &Sequence, rows: Range<usize>, style: Style, asides: bool) -> Vec<u8> {
    let depth = frames.values().depth();
    let table = table_of(frames);
    let mut values = vec![0.0; frames.width()];
    let mut text = Lines::new(style);
    text.bytes.reserve(rows.len() * values.len() * 20);
    for frame in rows {
        frames.values().copy_to(frame * values.len(), &mut values);
        let Some(table) = table else {
            values.iter().for_each(|&value| text.number(value, depth));
            text.end_row();
            continue;
        };
        let row = table.row(frame);
        let time = frames.source.stamps.as_ref().and_then(|stamps| stamps.times().get(frame).copied());
        if asides && matches!(row, Row::Given(0)) {
            table.asides.after(0).for_each(|aside| text.aside(aside));
        }
        for column in table.columns.iter() {
            match (&column.content, row, time) {
                (Content::Channel(channel), ..) => text.number(values[*channel], depth),
                (Content::Text(cells, _), Row::Given(row), _)
                | (Content::Text(cells, Filler::Repeat), Row::After(row), _) => text.words(cells.get(row)),
                // Rounded to fifteen digits, so that 0.1 + 0.2 is written as 0.3.
                (Content::Text(_, Filler::Number), Row::After(_), Some(time)) => {
                    text.number(format!("{time:.14e}").parse().unwrap_or(time), Depth::F64);
                }
                (Content::Text(cells, Filler::Date(format)), Row::After(row), Some(time)) => {
                    text.words(&write_stamp(time, format, cells.get(row)).unwrap_or_default());
                }
                (Content::Text(..), Row::After(_), _) => text.words(""),
            }
        }
        text.end_row();
        if let (true, Row::Given(row)) = (asides, row) {
            table.asides.after(row + 1).for_each(|aside| text.aside(aside));
        }
    }
    text.bytes
}
