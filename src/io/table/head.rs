//! Looks at the first rows of a table: skips its title, and finds its header and kinds of column.

use super::Text;
use super::body::Body;
use super::cell::{Decimal, is_number};
use super::dialect::{Kind, Records, find_decimal, find_separator, is_comment};
use super::layout::{Layout, Role};
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::progress::Progress;

/// The rows that are looked at, and so the most that can come before the data.
pub(super) const SAMPLE_LINES: usize = 256;
const SAMPLE_BYTES: usize = 1 << 18;
const MOST_COLUMNS: usize = 1 << 20;

pub(super) struct Head {
    pub separator: u8,
    pub decimal: Decimal,
    /// The rows of the header, each with a cell for every column.
    pub header: Vec<Vec<String>>,
    /// What most cells of each column hold.
    pub kinds: Vec<Kind>,
    /// The first rows of data.
    pub rows: Vec<Vec<String>>,
    pub data_start: usize,
}

/// A record that is not blank.
pub(super) struct Line {
    offset: usize,
    cells: Vec<String>,
    kinds: Vec<Kind>,
    comment: bool,
}

impl Line {
    fn count(&self, wanted: impl Fn(Kind) -> bool) -> usize {
        self.kinds.iter().filter(|&&kind| wanted(kind)).count()
    }

    /// The number of cells up to the last that is filled.
    fn reach(&self) -> usize {
        self.kinds.iter().rposition(|&kind| kind != Kind::Empty).map_or(0, |last| last + 1)
    }

    /// How many of its cells in columns of values are words, and how many are values.
    fn words_and_values(&self, columns: &[Kind]) -> (usize, usize) {
        let kinds =
            || self.kinds.iter().zip(columns).filter(|(_, column)| column.is_value()).map(|(kind, _)| *kind);
        (kinds().filter(|&kind| kind == Kind::Word).count(), kinds().filter(|kind| kind.is_value()).count())
    }

    /// Whether it reads 0, 1, 2 and so on, as pandas names columns that have no names.
    fn counts_columns(&self) -> bool {
        let cells = &self.cells[usize::from(self.cells[0].is_empty())..];
        !cells.is_empty() && cells.iter().zip(0..).all(|(cell, number)| *cell == number.to_string())
    }
}

fn sample(text: &str) -> &str {
    let mut ends =
        memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).filter(|&end| !text[end..].starts_with("\r\n"));
    let end = ends
        .by_ref()
        .zip(1..)
        .find(|&(end, lines)| lines >= SAMPLE_LINES || (lines >= 12 && end > SAMPLE_BYTES));
    end.map_or(text, |(end, _)| &text[..end])
}

fn split(text: &str, separator: u8, missing: &[String]) -> Vec<Line> {
    let mut records = Records::new(text, separator);
    let mut lines = Vec::new();
    while let Some(offset) = records.advance() {
        let cells: Vec<String> = records.cells().take(MOST_COLUMNS + 1).map(str::to_owned).collect();
        let kind = |cell: &String| {
            if missing.contains(cell) && !is_number(cell) { Kind::Missing } else { Kind::of(cell) }
        };
        let comment = cells.first().is_some_and(|first| is_comment(first));
        lines.push(Line { offset, kinds: cells.iter().map(kind).collect(), cells, comment });
    }
    lines.retain(|line| line.reach() > 0);
    lines
}

/// What most of the filled cells of each column hold. Numbers win a tie, so a typo is reported.
fn column_kinds(lines: &[&Line]) -> Vec<Kind> {
    let mut counts = vec![[0usize; 5]; lines.iter().map(|line| line.cells.len()).max().unwrap_or(0)];
    for line in lines {
        counts.iter_mut().zip(&line.kinds).for_each(|(counts, &kind)| counts[kind as usize] += 1);
    }
    let commonest = |counts: &[usize; 5]| {
        let filled =
            [Kind::Word, Kind::Stamp, Kind::Number].into_iter().filter(|&kind| counts[kind as usize] > 0);
        let unfilled = if counts[Kind::Missing as usize] > 0 { Kind::Missing } else { Kind::Empty };
        filled.max_by_key(|&kind| counts[kind as usize]).unwrap_or(unfilled)
    };
    counts.iter().map(commonest).collect()
}

impl Head {
    /// Whether the last line of `text` is a row of data, so that a stream need not be read further.
    pub fn is_complete(text: &str, options: &ReadOptions) -> bool {
        let separator = options.separator.unwrap_or_else(|| find_separator(text));
        let lines = split(text, separator, &options.preparation.missing);
        let Some((last, earlier)) = lines.split_last() else { return false };
        let under_header = earlier.last().is_some_and(|above| above.cells.len() == last.cells.len());
        let words = last.count(|kind| kind == Kind::Word);
        !last.comment
            && last.count(|kind| kind == Kind::Number) > 0
            && (under_header
                || (2 * words < last.cells.len() && !(last.cells.len() > 1 && last.counts_columns())))
    }

    pub fn find(text: Text, options: &ReadOptions) -> Result<Self> {
        let name = text.name;
        let sample = sample(text.text);
        if sample.contains('\0') {
            return Err(Error::Data(format!("{name} is not plain text; save it as CSV in UTF-8")));
        }
        let separator = options.separator.unwrap_or_else(|| find_separator(sample));
        let lines = split(sample, separator, &options.preparation.missing);
        if let Some(wide) = lines.iter().find(|line| line.cells.len() > MOST_COLUMNS) {
            let limit = text
                .error(wide.offset, format!("the row is past the limit of {MOST_COLUMNS} cells; use .npy"));
            return Err(Error::Limit(limit.to_string()));
        }
        let start = data_start(&lines).ok_or_else(|| match lines.is_empty() {
            true => Error::Data(format!("{name} is empty")),
            false => Error::Data(format!("{name} has no rows of numbers in its first {SAMPLE_LINES} lines")),
        })?;
        let data: Vec<&Line> = lines[start..].iter().filter(|line| !line.comment).collect();
        let mut kinds = column_kinds(&data);
        let mut header = header_rows(&lines[..start], &data, &kinds, separator);

        // A header says how many columns there are; without one, most rows do.
        let mut lengths: Vec<usize> = data.iter().map(|line| line.cells.len()).collect();
        lengths.sort_unstable();
        let usual = lengths[lengths.len() / 2];
        let width = header.iter().map(Vec::len).max().unwrap_or(0).max(usual);
        kinds.resize(width, Kind::Empty);
        header.iter_mut().for_each(|row| row.resize(width, String::new()));

        let whole_pairs = data.iter().all(|line| line.cells.len() <= 2 && is_number(&line.cells.join(",")));
        let one_name = start > 0 && lines[start - 1].cells.len() == 1 && !lines[start - 1].comment;
        if separator == b',' && options.separator.is_none() && usual == 2 && whole_pairs {
            if options.decimal_comma == Some(true) {
                return Self::find(text, &ReadOptions { separator: Some(b';'), ..options.clone() });
            } else if one_name && options.decimal_comma.is_none() {
                let why =
                    "this could be one number or two; give --decimal , for one or --separator , for two";
                return Err(text.error(data[0].offset, why));
            }
        }
        let numbers = data.iter().flat_map(|line| line.cells.iter().zip(&kinds));
        let numbers = numbers.filter(|(_, kind)| **kind == Kind::Number).map(|(cell, _)| cell.as_str());
        let decimal = match options.decimal_comma {
            Some(true) => Decimal::Comma,
            Some(false) => Decimal::Point,
            None => find_decimal(numbers, separator),
        };
        let rows = data.iter().map(|line| line.cells.clone()).collect();
        Ok(Self { separator, decimal, header, kinds, rows, data_start: lines[start].offset })
    }

    /// The filled cells of `column` in the first rows.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows
            .iter()
            .filter_map(move |row| row.get(column))
            .map(String::as_str)
            .filter(|cell| !cell.is_empty())
    }

    /// The text without the lines of prose, if any, that follow the data.
    pub fn without_footer<'a>(&self, text: Text<'a>, progress: &Progress) -> &'a str {
        let mut kept = text.text;
        let mut rest = text.text.trim_end();
        for _ in 0..8 {
            let start = rest.rfind(['\n', '\r']).map_or(0, |end| end + 1);
            if start <= self.data_start || rest[start..].matches('"').count() % 2 == 1 {
                break;
            }
            if let Some(line) = split(&rest[start..], self.separator, &[]).first() {
                // In a single column, a word with a digit is more likely a mistyped number.
                let prose = self.kinds.len() > 1 || line.cells[0].contains(' ');
                let one_cell =
                    line.reach() == 1 || (self.separator == b' ' && line.cells.len() != self.kinds.len());
                if !(prose
                    && line.kinds[0] == Kind::Word
                    && (one_cell || line.count(Kind::is_value) == 0 && line.cells.len() < self.kinds.len()))
                {
                    break;
                }
                if !line.comment {
                    progress.note(&format!("{}: left out the closing line {:?}", text.name, &rest[start..]));
                }
                kept = &rest[..start];
            }
            rest = rest[..start].trim_end();
        }
        kept
    }

    /// Settles the columns that were blank in the first rows. Returns whether any has changed.
    pub fn learn_from(&mut self, layout: &Layout, body: &Body) -> bool {
        let mut changed = false;
        for (column, kind) in self.kinds.iter_mut().enumerate() {
            if *kind == Kind::Empty && matches!(layout.roles[column], Role::Blank) {
                let cells = &body.cells[column];
                let kinds = (0..cells.len()).map(|row| Kind::of(cells.get(row)));
                *kind = kinds
                    .clone()
                    .find(|kind| !matches!(kind, Kind::Empty | Kind::Missing))
                    .unwrap_or(Kind::Empty);
                changed |= *kind != Kind::Empty;
            }
        }
        changed
    }
}

/// The first line of data: the first that looks like those at the end of the sample.
fn data_start(lines: &[Line]) -> Option<usize> {
    let numeric = |line: &&Line| !line.comment && line.count(|kind| kind == Kind::Number) > 0;
    let late: Vec<&Line> = lines.iter().filter(numeric).collect();
    let late = &late[late.len() / 2..];
    let columns = column_kinds(late);
    let shortest = late.iter().map(|line| line.cells.len()).min()?;
    let is_header = |line: &Line| !line.comment && matches!(line.words_and_values(&columns), (2.., 0));
    let is_data = |index: &usize| {
        let line = &lines[*index];
        // A title can hold a year or a date, but then a header follows it.
        let lone = line.count(Kind::is_value) < columns.iter().filter(|kind| kind.is_value()).count();
        let titles = lone
            && lines[index + 1..].iter().take(8).any(is_header)
            && !lines[..*index].iter().any(is_header);
        !line.comment
            && line.cells.len() >= shortest
            && matches!(line.words_and_values(&columns), (0, 1..))
            && !titles
    };
    let mut start =
        (0..lines.len()).find(is_data).or_else(|| lines.iter().position(|line| numeric(&line)))?;

    // Rows just above may be data too: all missing, cut short, or with a typo to report.
    while let Some(above) = start.checked_sub(1).map(|above| &lines[above]).filter(|line| !line.comment) {
        let (words, values) = above.words_and_values(&columns);
        let under_header = start > 1 && is_header(&lines[start - 2]);
        let mut cells = above.cells.iter().zip(&above.kinds).zip(&columns);
        let named = cells.any(|((cell, kind), column)| {
            *kind == Kind::Word
                && column.is_value()
                && !cell.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        });
        let full = above.cells.len() >= shortest;
        let all_missing = words == 0 && full && above.count(|kind| kind == Kind::Missing) > 0;
        if !(all_missing || (values > 0 && (under_header || (full && words > 0 && !named)))) {
            break;
        }
        start -= 1;
    }
    let fractional = |line: &Line| line.cells.iter().any(|cell| is_number(cell) && cell.contains(['.', ',']));
    let (first, next) = (&lines[start], lines.get(start + 1));
    let indexed = first.cells[0].is_empty() && next.is_some_and(|next| next.cells[0] == "0");
    let unnamed = start == 0
        && first.counts_columns()
        && (indexed
            || (first.cells.len() > 1
                && next.is_some_and(|next| {
                    next.cells.iter().all(|cell| cell.is_empty() || cell.contains(['.', ',']))
                        && fractional(next)
                })));
    let start = start + usize::from(unnamed);
    lines[start..].iter().position(|line| !line.comment).map(|skipped| start + skipped)
}

/// The lines just above the data that have a cell for most columns.
fn header_rows(above: &[Line], data: &[&Line], kinds: &[Kind], separator: u8) -> Vec<Vec<String>> {
    let used = kinds.iter().filter(|&&kind| kind != Kind::Empty).count();
    let reach = data.iter().map(|line| line.reach()).min().unwrap_or(0);
    let is_rule = |line: &&Line| line.cells.iter().all(|cell| cell.chars().all(|c| "-=_+: ".contains(c)));
    let spans = |line: &Line| {
        let filled = line.count(|kind| kind != Kind::Empty);
        2 * filled >= used && line.reach() + 1 >= reach && (filled > 1 || used == 1 || line.reach() > 1)
    };
    let cells = |line: &Line| {
        let blank =
            |(cell, kind): (&String, &Kind)| if *kind == Kind::Empty { String::new() } else { cell.clone() };
        line.cells.iter().zip(&line.kinds).map(blank).collect::<Vec<_>>()
    };
    let mut rows: Vec<Vec<String>> = Vec::new();
    for line in above.iter().rev().filter(|line| !is_rule(line) && !line.comment) {
        // Further rows give units or groups. A title or a setting is shorter, or holds a value.
        let further =
            separator != b' ' && used > 2 && line.reach() >= reach && line.count(Kind::is_value) == 0;
        let units = rows.len() == 1 && line.reach() >= reach && looks_like_units(&rows[0]);
        if rows.len() == 4 || !spans(line) || !(rows.is_empty() || further || units) {
            break;
        }
        rows.insert(0, cells(line));
    }
    // NumPy writes the header as a comment.
    if let Some(line) = above.last().filter(|line| rows.is_empty() && line.comment) {
        let mut names = cells(line);
        let bare = names[0].trim_start_matches(['#', '%', '/', ' ']).to_owned();
        if !bare.is_empty() {
            names[0] = bare;
        } else if names.len() > data[0].cells.len() {
            names.remove(0);
        }
        if names.len() == 1 {
            names = names[0]
                .split([' ', ',', ';', '\t'])
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect();
        }
        rows.extend((names.len() == data[0].cells.len()).then_some(names));
    }
    // R writes no name for its first column, which labels the rows.
    let first_counts = data.iter().zip(1..).all(|(line, number)| line.cells[0] == number.to_string());
    for row in &mut rows {
        if row.len() + 1 == data[0].cells.len()
            && row.len() < reach
            && (first_counts || kinds[0] != Kind::Number)
        {
            row.insert(0, String::new());
        }
    }
    rows
}

fn looks_like_units(row: &[String]) -> bool {
    row.iter().any(|cell| cell.starts_with(['[', '(']))
        || row.first().is_some_and(|first| ["s", "ms", "sec", "seconds"].contains(&first.as_str()))
}
