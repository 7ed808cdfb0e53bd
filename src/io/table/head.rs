//! What the first rows of a table show: its dialect, its header and the kind of each column.

use super::cell::{Decimal, is_number};
use super::dialect::{Kind, find_decimal, find_separator};
use super::preamble::{
    Line, MOST_COLUMNS, column_kinds, commented_header, header_rows, is_mistyped_number, split, start_of_data,
};
use super::text::{Text, line_ends};
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::progress::Progress;
use crate::sequence::table::{Asides, Style};

/// The rows that are looked at, and so the most that can come before the data.
pub(super) const SAMPLE_LINES: usize = 256;
const SAMPLE_BYTES: usize = 1 << 18;

pub(super) struct Head {
    pub style: Style,
    pub decimal: Decimal,
    /// The rows of the header, each with a cell for every column.
    pub header: Vec<Vec<String>>,
    /// What most cells of each column hold.
    pub kinds: Vec<Kind>,
    /// The first cells of each column that are filled.
    pub samples: Vec<Vec<String>>,
    /// The number of leading columns that only label the rows.
    pub index: usize,
    pub asides: Asides,
    pub data_start: usize,
    /// The number of lines above the header that are neither blank nor comments.
    pub title_lines: usize,
}

fn sample(text: &str) -> &str {
    let end = line_ends(text)
        .zip(1..)
        .find(|&(end, lines)| lines >= SAMPLE_LINES || (lines >= 12 && end > SAMPLE_BYTES));
    end.map_or(text, |(end, _)| &text[..end])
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
        let start = start_of_data(&lines).ok_or_else(|| match lines.is_empty() {
            true => Error::Data(format!("{name} is empty")),
            false => Error::Data(format!("{name} has no rows of numbers in its first {SAMPLE_LINES} lines")),
        })?;
        let data: Vec<&Line> = lines[start..].iter().filter(|line| !line.comment).collect();
        let mut kinds = column_kinds(&data);
        let (mut header, mut first) = header_rows(&lines[..start], &data, &kinds, separator);
        let mut asides = Asides::default();
        if header.is_empty()
            && let Some(names) =
                lines[..start].last().and_then(|line| commented_header(line, &data, separator))
        {
            header.push(names);
            first = start - 1;
            let line = &lines[first];
            asides.commented_header = line.comment.then(|| sample[line.offset..line.end].trim().to_owned());
        }
        let rest = sample[lines[first].offset..].trim_start_matches(['\r', '\n']);
        asides.above = sample[..sample.len() - rest.len()].to_owned();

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
        let filled = |column: usize| {
            data.iter()
                .filter_map(|line| line.cells.get(column))
                .filter(|cell| !cell.is_empty())
                .cloned()
                .collect()
        };
        let samples = (0..width).map(filled).collect();
        let crlf = line_ends(sample).next().is_some_and(|end| sample[..=end].ends_with("\r\n"));
        let style =
            Style { separator, decimal_comma: decimal == Decimal::Comma, crlf, byte_order_mark: false };
        let title_lines =
            lines[..start].iter().filter(|line| !line.comment).count().saturating_sub(header.len());
        // Rows of empty cells between the header and the first numbers are missing frames.
        let data_start = lines[..start]
            .last()
            .filter(|_| !header.is_empty())
            .map_or(lines[start].offset, |above| above.end);
        Ok(Self { style, decimal, header, kinds, samples, index: 0, asides, data_start, title_lines })
    }

    /// The head of a table that is not text.
    #[cfg(feature = "python")]
    pub fn of_columns(
        header: Vec<Vec<String>>,
        kinds: Vec<Kind>,
        samples: Vec<Vec<String>>,
        index: usize,
    ) -> Self {
        Self {
            style: Style::default(),
            decimal: Decimal::Point,
            header,
            kinds,
            samples,
            index,
            asides: Asides::default(),
            data_start: 0,
            title_lines: 0,
        }
    }

    /// The filled cells of `column` in the first rows.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.samples[column].iter().map(String::as_str)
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
            if let Some(line) = split(&rest[start..], self.style.separator, &[]).first() {
                if !self.is_footer(line) {
                    break;
                }
                if !line.comment {
                    progress.note(&format!("{}: took {:?} as a closing line", text.name, &rest[start..]));
                }
                kept = &rest[..start];
            }
            rest = rest[..start].trim_end();
        }
        kept
    }

    fn is_footer(&self, line: &Line) -> bool {
        const SUMMARIES: &[&str] = &["total", "totals", "grand total", "sum", "mean", "average"];
        let first = line.cells[0].trim_end_matches(':');
        // In a single column, a lone word is more likely a mistyped number.
        let prose = self.kinds.len() > 1 || first.contains(' ');
        let short = line.cells.len() < self.kinds.len() && line.count(Kind::is_value) == 0;
        let sentence = self.style.separator == b' ' && line.cells.len() != self.kinds.len();
        let summary = SUMMARIES.iter().any(|word| word.eq_ignore_ascii_case(first))
            && self.cells(0).filter(|cell| *cell == line.cells[0]).count() < 2;
        let one_of_many =
            line.reach() == 1 && self.cells(0).filter(|cell| *cell == line.cells[0]).count() < 2;
        line.kinds[0] == Kind::Word
            && (summary || (prose && !is_mistyped_number(first) && (one_of_many || short || sentence)))
    }
}
