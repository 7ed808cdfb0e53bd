//! Splits text into records, and finds the separator and the decimal mark.

use std::borrow::Cow;
use std::io::Cursor;

use csv::{ReaderBuilder, StringRecord};

use super::cell::{Decimal, is_missing, is_number};
use super::stamp::Stamp;

/// The records of a table. A space as the separator stands for any run of spaces and tabs.
pub(super) struct Records<'a> {
    reader: csv::Reader<Cursor<Cow<'a, [u8]>>>,
    record: StringRecord,
    spaces: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .buffer_capacity(text.len().clamp(1, 1 << 16));
        let spaces = separator == b' ';
        let bytes = if spaces && text.contains('\t') {
            text.replace('\t', " ").into_bytes().into()
        } else {
            text.as_bytes().into()
        };
        Self { reader: builder.from_reader(Cursor::new(bytes)), record: StringRecord::new(), spaces }
    }

    /// Moves to the next record, and returns its offset in the text.
    pub fn advance(&mut self) -> Option<usize> {
        let offset = self.position();
        // Valid text in memory, with any number of cells in a row, gives the reader no way to fail.
        self.reader.read_record(&mut self.record).ok()?.then_some(offset)
    }

    /// The offset at which the current record ends.
    pub fn position(&self) -> usize {
        self.reader.position().byte() as usize
    }

    /// Cell `column` of the current record, which is `trimmed` without the spaces around it.
    pub fn untrimmed<'s>(&'s self, column: usize, trimmed: &'s str) -> &'s str {
        self.record.get(column).filter(|cell| !self.spaces && cell.trim() == trimmed).unwrap_or(trimmed)
    }

    /// The cells of the current record, trimmed.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let spaces = self.spaces;
        self.record.iter().map(trimmed).filter(move |cell| !spaces || !cell.is_empty())
    }
}

#[inline]
fn trimmed(cell: &str) -> &str {
    if cell.as_bytes().first().is_some_and(|first| matches!(first, b'0'..=b'9' | b'-'))
        && cell.as_bytes().last().is_some_and(u8::is_ascii_digit)
    {
        return cell;
    }
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'));
    // The reader leaves the quotes on a cell that has a space before them.
    cell.strip_prefix('"').and_then(|inside| inside.strip_suffix('"')).unwrap_or(cell)
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Empty,
    Missing,
    Number,
    Stamp,
    Word,
}

impl Kind {
    /// `known` remembers the formats of stamps, since trying one is quicker than finding one.
    pub fn of(cell: &str, known: &mut Vec<Stamp>) -> Self {
        match cell {
            _ if is_blank(cell) => Self::Empty,
            _ if is_missing(cell) => Self::Missing,
            _ if is_number(cell) => Self::Number,
            _ if known.iter().take(4).any(|stamp| stamp.read(cell).is_some()) => Self::Stamp,
            _ => match Stamp::candidates(cell).into_iter().next() {
                Some(stamp) => {
                    known.push(stamp);
                    Self::Stamp
                }
                None => Self::Word,
            },
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Stamp)
    }
}

/// Exports that were saved twice end in stray separators of another kind, which count as nothing.
pub(super) fn is_blank(cell: &str) -> bool {
    cell.bytes().all(|byte| b",;".contains(&byte))
}

/// Whether a record that starts with `first` is a comment.
pub(super) fn is_comment(first: &str) -> bool {
    (first.starts_with(['#', '%']) || first.starts_with("//")) && !is_missing(first)
}

/// The separator that leaves the least of the last lines of `sample` unread as numbers and dates.
pub(super) fn find_separator(sample: &str) -> u8 {
    let lines =
        sample.rsplit(['\n', '\r']).filter(|line| !line.trim().is_empty() && !is_comment(line.trim_start()));
    let lines: Vec<_> = lines.filter(|line| line.contains(|c: char| c.is_ascii_digit())).take(12).collect();
    let lines = lines[..lines.len().div_ceil(2).max(lines.len().saturating_sub(4))].join("\n");
    let cost = |&separator: &u8| {
        let mut records = Records::new(&lines, separator);
        let mut unread = 0;
        let mut split = false;
        let mut known = Vec::new();
        while records.advance().is_some() {
            split |= records.cells().count() > 1;
            let words = records.cells().filter(|cell| Kind::of(cell, &mut known) == Kind::Word);
            unread += words.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
            // Cut at its commas, `1,10 100,25` would seem to hold the number `10 100`.
            unread += records
                .cells()
                .filter(|cell| separator == b',' && cell.contains(' ') && is_number(cell))
                .count();
        }
        // Spaces also part words, and dates from times, so they must do better than the others.
        (unread, !split || separator == b' ')
    };
    let best = b"\t;,| ".iter().copied().min_by_key(cost).unwrap_or(b',');
    match best {
        b'\t' if !lines.contains('\t') => {
            if sample.contains(';') || lines.contains(',') {
                b';'
            } else {
                b','
            }
        }
        b',' if lines.contains(' ') && !lines.contains(',') => b' ',
        best => best,
    }
}

/// The decimal mark that the `cells` prove.
pub(super) fn find_decimal<'a>(cells: impl Iterator<Item = &'a str>, separator: u8) -> Decimal {
    let mut points = 0;
    let mut commas = 0;
    let mut any_comma = false;
    for cell in cells {
        any_comma |= cell.contains(',') && is_number(cell);
        match Decimal::shown_by(cell) {
            Some(Decimal::Point) => points += 1,
            Some(_) => commas += 1,
            None => {}
        }
    }
    match (points, commas) {
        (1.., 0) => Decimal::Point,
        (0, 1..) => Decimal::Comma,
        // Semicolons are used so that commas can be decimal marks.
        (0, 0) if separator == b';' && any_comma => Decimal::Comma,
        _ => Decimal::Unknown,
    }
}
