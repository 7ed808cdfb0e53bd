//! Tells the title and the header of a table from its data.

use std::ops::Range;

use super::cell::is_number;
use super::dialect::{Kind, Records, is_comment};

pub(super) const MOST_COLUMNS: usize = 1 << 20;

/// A record that is not blank.
pub(super) struct Line {
    pub offset: usize,
    pub end: usize,
    pub cells: Vec<String>,
    pub kinds: Vec<Kind>,
    pub comment: bool,
}

impl Line {
    pub fn count(&self, wanted: impl Fn(Kind) -> bool) -> usize {
        self.kinds.iter().filter(|&&kind| wanted(kind)).count()
    }

    /// The number of cells up to the last that is filled.
    pub fn reach(&self) -> usize {
        self.kinds.iter().rposition(|&kind| kind != Kind::Empty).map_or(0, |last| last + 1)
    }

    /// How many of its cells in columns of values are words, and how many are values.
    fn words_and_values(&self, columns: &[Kind]) -> (usize, usize) {
        let kinds =
            || self.kinds.iter().zip(columns).filter(|(_, column)| column.is_value()).map(|(kind, _)| *kind);
        (kinds().filter(|&kind| kind == Kind::Word).count(), kinds().filter(|kind| kind.is_value()).count())
    }

    /// Whether it reads 0, 1, 2 and so on, as pandas names columns that have no names.
    pub fn counts_columns(&self) -> bool {
        let cells = &self.cells[usize::from(self.cells[0].is_empty())..];
        !cells.is_empty() && cells.iter().zip(0..).all(|(cell, number)| *cell == number.to_string())
    }
}

pub(super) fn split(text: &str, separator: u8, missing: &[String]) -> Vec<Line> {
    let mut records = Records::new(text, separator);
    let mut lines = Vec::new();
    let mut known = Vec::new();
    while let Some(offset) = records.advance() {
        let cells: Vec<String> = records.cells().take(MOST_COLUMNS + 1).map(str::to_owned).collect();
        let kind = |cell: &String| {
            if missing.contains(cell) && !is_number(cell) {
                Kind::Missing
            } else {
                Kind::of(cell, &mut known)
            }
        };
        let comment = cells.first().is_some_and(|first| is_comment(first));
        lines.push(Line {
            offset,
            end: records.position(),
            kinds: cells.iter().map(kind).collect(),
            cells,
            comment,
        });
    }
    lines.retain(|line| line.reach() > 0);
    lines
}

/// What most of the filled cells hold. Numbers win a tie, so a typo is reported.
pub(super) fn commonest_kind(kinds: impl Iterator<Item = Kind>) -> Kind {
    let mut counts = [0usize; 5];
    kinds.for_each(|kind| counts[kind as usize] += 1);
    let filled =
        [Kind::Word, Kind::Stamp, Kind::Number].into_iter().filter(|&kind| counts[kind as usize] > 0);
    let unfilled = if counts[Kind::Missing as usize] > 0 { Kind::Missing } else { Kind::Empty };
    filled.max_by_key(|&kind| counts[kind as usize]).unwrap_or(unfilled)
}

pub(super) fn column_kinds(lines: &[&Line]) -> Vec<Kind> {
    let width = lines.iter().map(|line| line.cells.len()).max().unwrap_or(0);
    let column = |at: usize| commonest_kind(lines.iter().filter_map(|line| line.kinds.get(at).copied()));
    (0..width).map(column).collect()
}

/// The lines of DeepLabCut's header. Each names itself in its first cell, and the rest may be numbers.
fn pose_header(lines: &[Line]) -> Option<Range<usize>> {
    let find = |name: &str| lines.iter().position(|line| line.cells[0].eq_ignore_ascii_case(name));
    Some(find("scorer")?..find("coords")? + 1).filter(|rows| (3..=4).contains(&rows.len()))
}

/// The first line of data: the first that looks like those at the end of the sample.
pub(super) fn start_of_data(lines: &[Line]) -> Option<usize> {
    if let Some(header) = pose_header(lines) {
        return (header.end..lines.len()).find(|&index| !lines[index].comment);
    }
    let numeric = |line: &&Line| !line.comment && line.count(|kind| kind == Kind::Number) > 0;
    let all: Vec<&Line> = lines.iter().filter(numeric).collect();
    let late = &all[all.len() / 2..];
    let settled = |(late, overall)| if matches!(late, Kind::Empty | Kind::Missing) { overall } else { late };
    let columns: Vec<Kind> = column_kinds(late).into_iter().zip(column_kinds(&all)).map(settled).collect();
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
            *kind == Kind::Word && column.is_value() && !is_mistyped_number(cell)
        });
        let full = above.cells.len() >= shortest;
        // In a row of units, a dash says that there is none.
        let dashes = above.cells.iter().all(|cell| cell.chars().all(|c| "-–—".contains(c)));
        let all_missing = words == 0 && full && !dashes && above.count(|kind| kind == Kind::Missing) > 0;
        if !(all_missing || (values > 0 && (under_header || (full && words > 0 && !named)))) {
            break;
        }
        start -= 1;
    }
    let fractional = |line: &Line| line.cells.iter().any(|cell| is_number(cell) && cell.contains(['.', ',']));
    let first = &lines[start];
    let next = lines.get(start + 1);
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

/// Whether a word is more like `6..1` or `about 2.5` than like a name.
pub(super) fn is_mistyped_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_numeric() || c == '-')
        || word.split([' ', '<', '>', '~']).skip(1).any(is_number)
}

fn header_cells(line: &Line) -> Vec<String> {
    let blank =
        |(cell, kind): (&String, &Kind)| if *kind == Kind::Empty { String::new() } else { cell.clone() };
    line.cells.iter().zip(&line.kinds).map(blank).collect()
}

/// The lines just above the data that have a cell for most columns, and the index of the first.
pub(super) fn header_rows(
    above: &[Line],
    data: &[&Line],
    kinds: &[Kind],
    separator: u8,
) -> (Vec<Vec<String>>, usize) {
    if let Some(header) = pose_header(above) {
        return (above[header.clone()].iter().map(header_cells).collect(), header.start);
    }
    let used = kinds.iter().filter(|&&kind| kind != Kind::Empty).count();
    let reach = data.iter().map(|line| line.reach()).min().unwrap_or(0);
    let is_rule = |line: &&Line| line.cells.iter().all(|cell| cell.chars().all(|c| "-=_+: ".contains(c)));
    let spans = |line: &Line| {
        let filled = line.count(|kind| kind != Kind::Empty);
        2 * filled >= used && line.reach() + 1 >= reach && (filled > 1 || used == 1 || line.reach() > 1)
    };
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut first = above.len();
    for (index, line) in above.iter().enumerate().rev().filter(|(_, line)| !is_rule(line) && !line.comment) {
        // Further rows give units or groups. A title or a setting is shorter, or holds a value.
        let further =
            separator != b' ' && used > 2 && line.reach() >= reach && line.count(Kind::is_value) == 0;
        let units = rows.len() == 1 && line.reach() >= reach && looks_like_units(&rows[0]);
        if rows.len() == 4 || !spans(line) || !(rows.is_empty() || further || units) {
            break;
        }
        rows.insert(0, header_cells(line));
        first = index;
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
    (rows, first)
}

/// The names in a header that NumPy wrote as a comment, which it does not part as it does the cells.
pub(super) fn commented_header(line: &Line, data: &[&Line], separator: u8) -> Option<Vec<String>> {
    let mut names = header_cells(line);
    let bare = names[0].trim_start_matches(['#', '%', '/', ' ']).to_owned();
    if !bare.is_empty() {
        names[0] = bare;
    } else if separator == b' ' || names.len() > data[0].cells.len() {
        names.remove(0);
    }
    if let [only] = &names[..] {
        names =
            only.split([' ', ',', ';', '\t']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    }
    // A setting reads `key: value` or `key = 3`, and a sentence ends in a stop.
    let prose = names.iter().any(|name| name.ends_with([':', '=', '.', '!']) || name.contains(": "))
        || names.iter().skip(1).any(|name| is_number(name));
    let title = prose || (!line.comment && separator != b'\t');
    (!title && names.len() == data[0].cells.len()).then_some(names)
}

fn looks_like_units(row: &[String]) -> bool {
    row.iter().any(|cell| cell.starts_with(['[', '(']))
        || row.first().is_some_and(|first| ["s", "ms", "sec", "seconds"].contains(&first.as_str()))
}
