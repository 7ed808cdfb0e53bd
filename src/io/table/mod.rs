//! Tables of text. `dialect` finds how cells are separated, `head` and `preamble` where the data
//! starts, `layout` and `time_columns` what each column is, `body` the values, and `clock` the steps.

mod body;
mod cell;
mod clock;
mod dialect;
mod head;
mod layout;
mod preamble;
mod stamp;
mod stream;
mod time_columns;
mod write;

use std::collections::HashMap;
use std::io::Read;

pub(super) use cell::is_missing;
#[cfg(feature = "python")]
pub(crate) use clock::snap;
pub(super) use stream::RowStream;
pub(super) use write::TableWriter;
pub use write::write_records;

use super::ReadOptions;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::table::{Row, Rows};
use crate::sequence::{Sequence, Source, Table, check_memory, count};
use body::Body;
use clock::Clock;
use head::Head;
use layout::Layout;

/// Text, and where it lies in its file, for messages.
#[derive(Clone, Copy)]
struct Text<'a> {
    name: &'a str,
    text: &'a str,
    first_line: usize,
}

impl Text<'_> {
    /// An error at the first line from byte `offset` on that is not blank.
    fn error(&self, offset: usize, what: impl std::fmt::Display) -> Error {
        let blank = self.text[offset..].bytes().take_while(|byte| b"\r\n".contains(byte)).count();
        let before = &self.text[..offset + blank];
        let line = self.first_line + dialect::line_ends(before).count();
        Error::Data(format!("{}, line {line}: {what}", self.name))
    }
}

/// All of a stream, within the limit on memory.
pub(super) fn read_to_end(mut input: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while input.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(Error::io(name.as_ref()))? > 0 {
        check_memory(bytes.len() as f64, || name.into(), "save it to a file first")?;
    }
    Ok(bytes)
}

/// The sequence in a table, or one for each value of its sequence column.
pub(super) fn read(
    bytes: &[u8],
    name: &str,
    options: &ReadOptions,
    progress: &Progress,
) -> Result<Vec<Sequence>> {
    if options.sequences && options.sequence_column.is_none() {
        return Err(Error::Usage(format!(
            "{name} is a table; name the column of sequences with --sequence-column"
        )));
    }
    let decoded = encoding_rs::UTF_8.decode(bytes).0;
    let mut text = Text { name, text: &decoded, first_line: 1 };
    let mut head = Head::find(text, options)?;
    text.text = head.without_footer(text, progress);
    let mut layout = Layout::new(&head, text, options, false)?;
    let mut body = Body::parse(text, head.data_start, &layout, progress)?;
    if head.learn_from(&layout, &body) {
        layout = Layout::new(&head, text, options, false)?;
        body = Body::parse(text, head.data_start, &layout, progress)?;
    }
    layout.check_channels(name)?;
    body.trim_empty_end(layout.channels.len());

    let groups = layout.sequence.map(|column| group_rows(&body, column));
    let clock = Clock::read(&layout, &body, groups.as_deref(), text)?;
    layout.describe(name, clock.as_ref(), progress);
    if head.title_lines > 0 {
        progress.note(&format!("{name}: left out {} above the table", count(head.title_lines, "line")));
    }
    body.describe(text, progress);
    let whole = layout.sequence_of(body, clock.as_ref(), text, options)?;
    let steps = |group: usize| clock.as_ref().and_then(|clock| clock.gapped_steps(group));
    let Some(groups) = groups else {
        return Ok(vec![whole.clone().with_source(Source { steps: steps(0), ..whole.source })]);
    };
    let part = |(group, (label, rows)): (usize, &(String, Vec<usize>))| {
        let width = whole.width();
        let values: Vec<f64> = rows.iter().flat_map(|&row| whole.frame(row)).collect();
        let pick = |all: &[f32]| rows.iter().flat_map(|row| &all[row * width..][..width]).copied().collect();
        let listed = Rows::Listed(rows.iter().map(|&row| Row::Given(row)).collect());
        let source = Source {
            name: Some(format!("{name}[{label}]")),
            steps: steps(group),
            confidence: whole.source.confidence.as_deref().map(pick),
            table: whole.source.table.clone().map(|table| Table { rows: listed, ..table }),
            ..whole.source.clone()
        };
        Ok(Sequence::new(values, &[width])?.with_source(source))
    };
    groups.iter().enumerate().map(part).collect()
}

/// The rows of each value of `column`, in order of first appearance. An empty cell repeats the one
/// above, as merged cells of a spreadsheet do.
fn group_rows(body: &Body, column: usize) -> Vec<(String, Vec<usize>)> {
    let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
    let mut known = HashMap::new();
    let mut label = "";
    for row in 0..body.len() {
        label = Some(body.cells[column].get(row)).filter(|cell| !cell.is_empty()).unwrap_or(label);
        let group = *known.entry(label).or_insert(groups.len());
        if group == groups.len() {
            groups.push((label.to_owned(), Vec::new()));
        }
        groups[group].1.push(row);
    }
    groups
}
