//! Reads the rows of a table whose layout is known, in parallel.

use std::ops::Range;

use rayon::prelude::*;

use super::Text;
use super::cell::{is_missing, is_number};
use super::dialect::{Records, is_blank, is_comment, line_ends};
use super::layout::{Layout, Role};
use crate::error::Result;
use crate::progress::Progress;
use crate::sequence::table::Cells;
use crate::sequence::{check_memory, count};

const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Body {
    /// The channels, row after row.
    pub values: Vec<f64>,
    /// The text of each column; none for a channel.
    pub cells: Vec<Cells>,
    /// Where each row starts in the text.
    pub offsets: Vec<usize>,
    /// The rows whose cells are all empty.
    empty: Vec<usize>,
    /// The offsets of the rows that end before the last channel.
    short: Vec<usize>,
}

impl Layout {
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
}

impl Body {
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Says what was made of rows that are not whole.
    pub fn describe(&self, text: Text, progress: &Progress) {
        if !self.empty.is_empty() {
            let rows = count(self.empty.len(), "row");
            progress.note(&format!("{}: took {rows} of empty cells as missing frames", text.name));
        }
        if let Some(&first) = self.short.first() {
            let rows = count(self.short.len(), "row");
            let note =
                text.error(first, format!("the row ends early; took the rest as missing, in {rows} in all"));
            progress.note(&note.to_string());
        }
    }

    /// Reads the rows from byte `start` on.
    pub fn parse(text: Text, start: usize, layout: &Layout, progress: &Progress) -> Result<Self> {
        let bytes = text.text.as_bytes();
        let lines = line_ends(text.text).count();
        let size = 16.0 * lines as f64 * (layout.roles.len() + 1) as f64;
        check_memory(size, || format!("{}: {lines} rows", text.name), "split the file, or save it as .npy")?;

        let pieces = pieces(bytes, start);
        let parse = |piece: &Range<usize>| {
            progress.check().and_then(|()| Self::parse_piece(text, piece.clone(), layout))
        };
        if let [only] = &pieces[..] {
            return parse(only);
        }
        // Gathered first, so that the error is that of the earliest line.
        let parts =
            pieces.par_iter().map(parse).collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        let mut whole = Self::new(layout);
        whole.values.reserve_exact(parts.iter().map(|part| part.values.len()).sum());
        for part in parts {
            whole.empty.extend(part.empty.iter().map(|row| row + whole.offsets.len()));
            whole.short.extend(part.short);
            whole.values.extend(part.values);
            whole.offsets.extend(part.offsets);
            whole.cells.iter_mut().zip(&part.cells).for_each(|(all, cells)| all.append(cells));
        }
        Ok(whole)
    }

    /// Spreadsheets leave rows of empty cells after the data.
    pub fn trim_empty_end(&mut self, channels: usize) {
        while self.empty.pop_if(|row| *row + 1 == self.offsets.len()).is_some() {
            self.offsets.pop();
        }
        self.values.truncate(self.len() * channels);
    }

    fn new(layout: &Layout) -> Self {
        let cells = vec![Cells::default(); layout.roles.len()];
        Self { values: Vec::new(), cells, offsets: Vec::new(), empty: Vec::new(), short: Vec::new() }
    }

    fn parse_piece(text: Text, piece: Range<usize>, layout: &Layout) -> Result<Self> {
        let mut body = Self::new(layout);
        let mut records = Records::new(&text.text[piece.clone()], layout.separator);
        let width = layout.roles.len();
        let needed = layout.channels.iter().max().map_or(0, |last| last + 1);
        while let Some(offset) = records.advance().map(|offset| piece.start + offset) {
            let first = records.cells().next().unwrap_or_default();
            if !first.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                if records.cells().all(is_blank) {
                    // With no time stamps, a row of empty cells is how pandas writes a missing frame.
                    let quoted = text.text[offset..].trim_start_matches(['\r', '\n']).starts_with('"');
                    if layout.time.is_some() || records.cells().count() < needed || (width == 1 && !quoted) {
                        continue;
                    }
                    body.empty.push(body.len());
                }
                let repeats = |row: &Vec<String>| {
                    !first.is_empty() && records.cells().zip(row).all(|(cell, name)| cell == name)
                };
                let labelled = layout.roles[0] == Role::Words && records.cells().count() == width;
                if (is_comment(first) && !labelled) || layout.header.iter().any(repeats) {
                    continue;
                }
            }
            let start = body.values.len();
            body.values.resize(start + layout.channels.len(), f64::NAN);
            let mut given = 0;
            for (column, cell) in records.cells().enumerate() {
                given += 1;
                match layout.roles.get(column) {
                    Some(Role::Channel(channel)) => {
                        body.values[start + channel] =
                            layout.value(cell, column).map_err(|why| text.error(offset, why))?;
                    }
                    Some(_) if cell.contains('\n') && is_unclosed(&text.text[offset..piece.end]) => {
                        return Err(text.error(offset, "a quotation mark is never closed"));
                    }
                    Some(_) => body.cells[column].push(cell),
                    None if is_blank(cell) => {}
                    None => return Err(text.error(offset, ragged(records.cells().count(), width))),
                }
            }
            // Spaces cannot show which cell is absent; other separators may drop empty ones at the end.
            if given < needed && layout.separator == b' ' {
                return Err(text.error(offset, ragged(given, width)));
            }
            for column in (given..width).filter(|&column| !matches!(layout.roles[column], Role::Channel(_))) {
                body.cells[column].push("");
            }
            body.short.extend((given < needed).then_some(offset));
            body.offsets.push(offset);
        }
        Ok(body)
    }
}

fn ragged(cells: usize, width: usize) -> String {
    format!(
        "the row has {} where the others have {width}; look for a stray or lost separator",
        count(cells, "cell")
    )
}

/// Whether the first record of `text` runs to its end inside quotes.
fn is_unclosed(text: &str) -> bool {
    let mut inside = false;
    for byte in text.trim_start().bytes() {
        inside ^= byte == b'"';
        if byte == b'\n' && !inside {
            break;
        }
    }
    inside
}

/// Cuts the text at ends of lines that have an even number of quotation marks before them.
fn pieces(bytes: &[u8], mut start: usize) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let (mut counted, mut quotes) = (start, 0);
    while let Some(from) = Some(counted + PIECE_BYTES).filter(|&from| from < bytes.len())
        && let Some(end) = memchr::memchr(b'\n', &bytes[from..]).map(|length| from + length + 1)
    {
        quotes += memchr::memchr_iter(b'"', &bytes[counted..end]).count();
        counted = end;
        if quotes % 2 == 0 {
            pieces.push(std::mem::replace(&mut start, end)..end);
        }
    }
    pieces.push(start..bytes.len());
    pieces
}
