//! The parts of a table that are not channels, kept so that results can be written in its form.

use std::ops::Range;
use std::sync::Arc;

/// The header, dialect, time stamps and unmodelled columns of a table. Readers make it and writers
/// use it.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) columns: Arc<[Column]>,
    pub(crate) separator: u8,
    pub(crate) decimal_comma: bool,
    /// The time of each row of the file: in seconds if the stamps are dates, else in their own unit.
    pub(crate) times: Option<Arc<[f64]>>,
    pub(crate) rows: Rows,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// One cell for each header row.
    pub header: Vec<String>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Channel(usize),
    Text(Arc<Cells>, Filler),
}

/// What a column holds in a row that was added to fill a gap in time.
#[derive(Clone, Debug)]
pub(crate) enum Filler {
    Empty,
    /// The same as in the row before.
    Repeat,
    /// The time, as a number.
    Number,
    /// The time, in this `strftime` format.
    Date(String),
}

/// The row of the file for each frame.
#[derive(Clone, Debug)]
pub(crate) enum Rows {
    Run(Range<usize>),
    Listed(Arc<[Row]>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Row {
    Given(usize),
    /// A row that the file lacks, at `time`, later than its row `after`.
    Added {
        after: usize,
        time: f64,
    },
}

impl Table {
    pub(crate) fn len(&self) -> usize {
        match &self.rows {
            Rows::Run(run) => run.len(),
            Rows::Listed(rows) => rows.len(),
        }
    }

    /// The number of columns that are channels.
    pub(crate) fn width(&self) -> usize {
        self.columns.iter().filter(|column| matches!(column.content, Content::Channel(_))).count()
    }

    pub(crate) fn row(&self, frame: usize) -> Row {
        match &self.rows {
            Rows::Run(run) => Row::Given(run.start + frame),
            Rows::Listed(rows) => rows[frame],
        }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        let rows = match &self.rows {
            Rows::Run(run) => Rows::Run(run.start + range.start..run.start + range.end),
            Rows::Listed(rows) => Rows::Listed(rows[range].into()),
        };
        Self { rows, ..self.clone() }
    }

    /// The table with a row for every step, given the step of each row that it has.
    pub(super) fn on_grid(&self, steps: &[usize]) -> Self {
        let mut rows = Vec::new();
        for frame in 0..steps.len() {
            if frame > 0
                && let (Row::Given(after), Row::Given(next)) = (self.row(frame - 1), self.row(frame))
            {
                let (from, to) = self.times.as_ref().map_or((0.0, 0.0), |times| (times[after], times[next]));
                let gap = steps[frame] - steps[frame - 1];
                let time = |step| from + (to - from) * step as f64 / gap as f64;
                rows.extend((1..gap).map(|step| Row::Added { after, time: time(step) }));
            }
            rows.push(self.row(frame));
        }
        Self { rows: Rows::Listed(rows.into()), ..self.clone() }
    }

    /// The table with only the `chosen` channels, numbered in that order.
    pub(super) fn with_channels(&self, chosen: &[usize]) -> Self {
        let renumber = |column: &Column| match column.content {
            Content::Channel(old) => chosen
                .iter()
                .position(|&channel| channel == old)
                .map(|new| Column { header: column.header.clone(), content: Content::Channel(new) }),
            Content::Text(..) => Some(column.clone()),
        };
        Self { columns: self.columns.iter().filter_map(renumber).collect(), ..self.clone() }
    }
}

/// The cells of one column, in one allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    text: String,
    ends: Vec<usize>,
}

impl Cells {
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn append(&mut self, other: &Self) {
        self.ends.extend(other.ends.iter().map(|end| end + self.text.len()));
        self.text.push_str(&other.text);
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }
}
