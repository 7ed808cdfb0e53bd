//! Reads the rows of a table whose layout is known, in parallel.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::dialect::{Kind, Records, is_blank, is_comment};
use super::head::{Head, SAMPLE_LINES};
use super::layout::{Layout, Role};
use super::stamp::Instant;
use super::text::{Text, line_ends};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::table::Cells;
use crate::sequence::{check_memory, count};

const PIECE_BYTES: usize = 1 << 20;

/// The cells of a column. Those of a file are text.
#[derive(Clone)]
#[cfg_attr(not(feature = "python"), expect(dead_code, reason = "only a DataFrame has typed columns"))]
pub(super) enum Held {
    Text(Cells),
    Numbers(Vec<f64>),
    Instants(Vec<Instant>),
}

impl Held {
    /// A cell, without the spaces around it.
    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Text(cells) => cells.get(row).trim().into(),
            Self::Numbers(numbers) => numbers[row].to_string().into(),
            Self::Instants(instants) => {
                let time = chrono::DateTime::from_timestamp(instants[row].wall as i64, 0);
                let time = time.filter(|_| instants[row].wall.is_finite());
                time.map_or(String::new(), |time| time.naive_utc().to_string()).into()
            }
        }
    }

    /// The number in a cell of this `column`; NaN if it is missing.
    pub fn value(&self, row: usize, column: usize, layout: &Layout) -> std::result::Result<f64, String> {
        match self {
            Self::Numbers(numbers) if layout.missing_numbers.contains(&numbers[row]) => Ok(f64::NAN),
            Self::Numbers(numbers) if !numbers[row].is_infinite() => Ok(numbers[row]),
            _ => layout.value(&self.text(row), column),
        }
    }

    fn push(&mut self, cell: &str) {
        if let Self::Text(cells) = self {
            cells.push(cell);
        }
    }
}

pub(super) struct Body {
    pub len: usize,
    /// The channels, row after row.
    pub values: Vec<f64>,
    /// The cells of each column that is not a channel.
    pub columns: Vec<Held>,
    /// Comments, each with the number of rows before it.
    pub asides: Vec<(usize, String)>,
    /// Where each row starts in the text, if there is text.
    offsets: Vec<usize>,
    /// The rows whose cells are all empty.
    empty: Vec<usize>,
    /// The offsets of the rows that end before the last channel.
    short: Vec<usize>,
}

impl Body {
    /// The body of a table whose `columns` are in memory.
    #[cfg(feature = "python")]
    pub fn of_columns(columns: Vec<Held>, len: usize, layout: &Layout, text: Text) -> Result<Self> {
        let mut body = Self { len, columns, ..Self::new(layout) };
        body.values.reserve_exact(len * layout.channels.len());
        for row in 0..len {
            for &column in &layout.channels {
                let value = body.columns[column].value(row, column, layout);
                body.values.push(value.map_err(|why| body.error(text, row, why))?);
            }
        }
        Ok(body)
    }

    pub fn error(&self, text: Text, row: usize, what: impl std::fmt::Display) -> Error {
        match self.offsets.get(row) {
            Some(&offset) => text.error(offset, what),
            None => Error::Data(format!("{}, at position {row}: {what}", text.name)),
        }
    }

    /// Tells `head` what the columns hold that were blank in its rows. Returns whether any holds something.
    pub fn settle_blank_columns(&self, layout: &Layout, head: &mut Head) -> bool {
        let mut changed = false;
        for column in (0..layout.roles.len()).filter(|&column| layout.roles[column] == Role::Blank) {
            let cells = (0..self.len).map(|row| self.columns[column].text(row));
            let mut known = Vec::new();
            let kinds = cells.map(|cell| (Kind::of(&cell, &mut known), cell));
            for (kind, cell) in
                kinds.filter(|(kind, _)| !matches!(kind, Kind::Empty | Kind::Missing)).take(SAMPLE_LINES)
            {
                if head.samples[column].is_empty() || head.kinds[column] == Kind::Empty {
                    head.kinds[column] = kind;
                }
                head.samples[column].push(cell.into_owned());
                changed = true;
            }
        }
        changed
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
            whole.empty.extend(part.empty.iter().map(|row| row + whole.len));
            whole.asides.extend(part.asides.into_iter().map(|(row, aside)| (row + whole.len, aside)));
            whole.len += part.len;
            whole.short.extend(part.short);
            whole.values.extend(part.values);
            whole.offsets.extend(part.offsets);
            for pair in whole.columns.iter_mut().zip(&part.columns) {
                if let (Held::Text(all), Held::Text(cells)) = pair {
                    all.append(cells);
                }
            }
        }
        Ok(whole)
    }

    /// Spreadsheets leave rows of empty cells after the data.
    pub fn trim_empty_end(&mut self, channels: usize) {
        while self.empty.pop_if(|row| *row + 1 == self.len).is_some() {
            self.len -= 1;
        }
        self.values.truncate(self.len * channels);
        self.asides.iter_mut().for_each(|(row, _)| *row = self.len.min(*row));
    }

    fn new(layout: &Layout) -> Self {
        Self {
            len: 0,
            values: Vec::new(),
            columns: vec![Held::Text(Cells::default()); layout.roles.len()],
            asides: Vec::new(),
            offsets: Vec::new(),
            empty: Vec::new(),
            short: Vec::new(),
        }
    }

    fn parse_piece(text: Text, piece: Range<usize>, layout: &Layout) -> Result<Self> {
        let mut body = Self::new(layout);
        let mut records = Records::new(&text.text[piece.clone()], layout.style.separator);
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
                    body.empty.push(body.len);
                }
                let repeats = |row: &Vec<String>| {
                    !first.is_empty() && records.cells().zip(row).all(|(cell, name)| cell == name)
                };
                let labelled = layout.roles[0] == Role::Words && records.cells().count() == width;
                if is_comment(first) && !labelled {
                    let comment =
                        text.text[offset..piece.start + records.position()].trim_matches(['\r', '\n']);
                    body.asides.push((body.len, comment.to_owned()));
                    continue;
                }
                if layout.header.iter().any(repeats) {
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
                    Some(_) => body.columns[column].push(records.untrimmed(column, cell)),
                    None if is_blank(cell) => {}
                    None => return Err(text.error(offset, ragged(records.cells().count(), width))),
                }
            }
            // Spaces cannot show which cell is absent; other separators may drop empty ones at the end.
            if given < needed && layout.style.separator == b' ' {
                return Err(text.error(offset, ragged(given, width)));
            }
            for column in (given..width).filter(|&column| !matches!(layout.roles[column], Role::Channel(_))) {
                body.columns[column].push("");
            }
            body.short.extend((given < needed).then_some(offset));
            body.offsets.push(offset);
            body.len += 1;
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
    let mut counted = start;
    let mut quotes = 0;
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
