//! Reads a table row by row, as its lines arrive.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use super::body::{Body, Held};
use super::clock::readings;
use super::head::Head;
use super::layout::Layout;
use super::text::{Text, decode, line_ends};
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::io::options::no_frames;
use crate::progress::Progress;
use crate::sequence::Sequence;

const LONGEST_LINE: usize = 1 << 26;
/// The period of the grid is judged from this many of the latest time stamps.
const REMEMBERED_STAMPS: usize = 16;

pub(in crate::io) struct RowStream {
    lines: Lines,
    layout: Layout,
    options: ReadOptions,
    range: Range<usize>,
    rows_read: usize,
    /// The cells of the time columns in the latest rows.
    stamps: VecDeque<Vec<String>>,
    step: usize,
}

struct Lines {
    input: Box<BufReader<dyn Read + Send>>,
    name: &'static str,
    /// Lines that have been read but not parsed.
    pending: String,
    first_line: usize,
}

impl Lines {
    /// Adds a line to `pending`, waiting for it if need be. Returns false at the end.
    fn read(&mut self) -> Result<bool> {
        let mut line = Vec::new();
        let mut input = (&mut self.input).take(LONGEST_LINE as u64);
        if input.read_until(b'\n', &mut line).map_err(Error::io(self.name.as_ref()))? == LONGEST_LINE {
            return Err(Error::Limit(format!(
                "{}: a line is past the limit of {LONGEST_LINE} bytes",
                self.name
            )));
        }
        self.pending.push_str(&decode(&line));
        Ok(!line.is_empty())
    }

    fn text(&self) -> Text<'_> {
        Text { name: self.name, text: &self.pending, first_line: self.first_line }
    }

    fn discard(&mut self, bytes: usize) {
        self.first_line += line_ends(&self.pending).take_while(|&end| end < bytes).count();
        self.pending.drain(..bytes);
    }
}

impl RowStream {
    /// Reads up to the first row of data, and no further.
    pub fn new(
        input: Box<BufReader<dyn Read + Send>>,
        name: &'static str,
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<Self> {
        if options.sequences || options.sequence_column.is_some() {
            return Err(Error::Usage(format!(
                "{name} is read as one sequence; leave out --sequences and --sequence-column"
            )));
        }
        let mut lines = Lines { input, name, pending: String::new(), first_line: 1 };
        for _ in 0..super::head::SAMPLE_LINES {
            if !lines.read()? || Head::is_complete(&lines.pending, options) {
                break;
            }
        }
        let head = Head::find(lines.text(), options)?;
        let layout = Layout::new(&head, name, options, true)?;
        layout.check_channels(name)?;
        layout.describe(name, None, progress);
        lines.discard(head.data_start);
        let range = options.range(name, None)?;
        let options = options.clone();
        Ok(Self { lines, layout, options, range, rows_read: 0, stamps: VecDeque::new(), step: 0 })
    }

    /// Waits for one row, and adds those that have arrived with it, up to `most`.
    pub fn next_rows(&mut self, most: usize) -> Result<Option<Sequence>> {
        while self.rows_read < self.range.end {
            if self.lines.pending.is_empty() && !self.lines.read()? {
                if self.rows_read <= self.range.start {
                    return Err(no_frames(self.lines.name, self.rows_read, self.options.start));
                }
                break;
            }
            for _ in 1..most {
                if !self.lines.input.buffer().contains(&b'\n') || !self.lines.read()? {
                    break;
                }
            }
            let end = line_ends(&self.lines.pending).nth(most - 1);
            let end = end.map_or(self.lines.pending.len(), |end| end + 1);
            let first = self.rows_read;
            let rows = self.parse(end)?;
            self.lines.discard(end);
            self.rows_read += rows.len();
            let wanted = self.range.start.saturating_sub(first)..rows.len().min(self.range.end - first);
            if !wanted.is_empty() {
                return self.options.prepare(&rows.slice(wanted), first).map(Some);
            }
        }
        Ok(None)
    }

    fn parse(&mut self, end: usize) -> Result<Sequence> {
        let text = Text { text: &self.lines.pending[..end], ..self.lines.text() };
        let body = Body::parse(text, 0, &self.layout, &Progress::default())?;
        let columns = self.layout.time.as_ref().map(|time| time.columns()).unwrap_or_default();
        let mut steps = Vec::new();
        for row in (0..body.len).filter(|_| !columns.is_empty()) {
            if self.stamps.len() == REMEMBERED_STAMPS {
                self.stamps.pop_front();
            }
            self.stamps.push_back(
                columns.iter().map(|&column| body.columns[column].text(row).into_owned()).collect(),
            );
            self.step += last_stride(&self.layout, &self.stamps, &columns).map_err(|what| {
                let stamp = body.columns[columns[0]].text(row);
                let label = self.layout.label(columns[0]);
                body.error(
                    text,
                    row,
                    format!("the time {stamp:?} {what}; mend it, or ignore {label} with --exclude"),
                )
            })?;
            steps.push(self.step);
        }
        let mut rows = self.layout.sequence_of(body, None, text, &self.options)?;
        rows.source.steps = (!columns.is_empty()).then(|| steps.into());
        rows.source.frame_rate = self.options.frame_rate;
        Ok(rows)
    }
}

/// The number of steps from the last stamp but one to the last.
fn last_stride(
    layout: &Layout,
    stamps: &VecDeque<Vec<String>>,
    columns: &[usize],
) -> std::result::Result<usize, &'static str> {
    let held = |at: usize| Held::Text(stamps.iter().map(|cells| cells[at].as_str()).collect());
    let held: Vec<Held> = (0..columns.len()).map(held).collect();
    let readings = readings(layout, |column| &held[usize::from(column != columns[0])], stamps.len())
        .map_err(|_| "cannot be read like those before it")?;
    let rows: Vec<usize> = (0..stamps.len()).collect();
    let grids = readings.iter().filter_map(|reading| Some(reading.grid(&rows).ok()?.1.steps));
    match grids.min_by_key(|steps| steps.last().copied()).as_deref() {
        Some([.., before, last]) => Ok(last - before),
        Some(_) => Ok(0),
        None => Err("runs backwards"),
    }
}
