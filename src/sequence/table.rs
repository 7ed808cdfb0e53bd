//! The parts of a table that are not channels, kept so that results can be written in its form.

use std::ops::Range;
use std::sync::Arc;

/// The header, dialect, comments and unmodelled columns of a table. Readers make it and writers
/// use it.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) columns: Arc<[Column]>,
    pub(crate) style: Style,
    pub(crate) asides: Arc<Asides>,
    pub(crate) rows: Rows,
}

/// How the text of a table is spelled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub separator: u8,
    pub decimal_comma: bool,
    pub crlf: bool,
    pub byte_order_mark: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { separator: b',', decimal_comma: false, crlf: false, byte_order_mark: false }
    }
}

/// The lines of a file that are neither header nor rows: titles, comments and closing prose.
#[derive(Clone, Debug, Default)]
pub(crate) struct Asides {
    pub above: String,
    /// The header, if it was written as a comment.
    pub commented_header: Option<String>,
    /// Each with the number of rows before it, in order.
    pub between: Vec<(usize, String)>,
}

impl Asides {
    /// Those that come after so many `rows`.
    pub fn after(&self, rows: usize) -> impl Iterator<Item = &str> {
        let later = &self.between[self.between.partition_point(|(before, _)| *before < rows)..];
        later.iter().take_while(move |(before, _)| *before == rows).map(|(_, aside)| aside.as_str())
    }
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
    /// A row that the file lacks, later than this one.
    After(usize),
}

impl Row {
    /// The row of the file that it is, or follows.
    pub fn in_file(self) -> usize {
        let (Self::Given(row) | Self::After(row)) = self;
        row
    }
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

    /// The heading of a time column of plain numbers.
    pub(crate) fn time_heading(&self) -> String {
        let column =
            self.columns.iter().find(|column| matches!(column.content, Content::Text(_, Filler::Number)));
        // Several rows of a header name the other columns, and not this one.
        let heading = column.filter(|column| column.header.len() < 3).map(|column| column.header.join(" "));
        heading
            .map(|heading| heading.trim().to_owned())
            .filter(|heading| !heading.is_empty())
            .unwrap_or("index".into())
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
        let gaps = steps.windows(2).map(|pair| pair[1] - pair[0]).chain([1]).enumerate();
        let rows = gaps.flat_map(|(frame, gap)| {
            let row = self.row(frame);
            [row].into_iter().chain(std::iter::repeat_n(Row::After(row.in_file()), gap - 1))
        });
        Self { rows: Rows::Listed(rows.collect()), ..self.clone() }
    }

    /// So many rows after the last, with the columns that can go on: the time only if it is `timed`.
    pub(super) fn following(&self, frames: usize, timed: bool) -> Option<Self> {
        let last = Row::After(self.row(self.len().checked_sub(1)?).in_file());
        let goes_on = |column: &&Column| match &column.content {
            Content::Channel(_) | Content::Text(_, Filler::Repeat) => true,
            Content::Text(_, Filler::Number | Filler::Date(_)) => timed,
            Content::Text(_, Filler::Empty) => false,
        };
        Some(Self {
            columns: self.columns.iter().filter(goes_on).cloned().collect(),
            style: self.style,
            asides: Arc::default(),
            rows: Rows::Listed(vec![last; frames].into()),
        })
    }

    /// The table with a column for each of these `parts` of each channel. None unless it has a header to name them in.
    pub(crate) fn with_parts(&self, parts: &[String]) -> Option<Self> {
        let mut columns = Vec::new();
        for column in self.columns.iter() {
            let Content::Channel(channel) = column.content else {
                columns.push(column.clone());
                continue;
            };
            for (at, part) in parts.iter().enumerate() {
                let mut header = column.header.clone();
                // Of names above units, the name gets it.
                let row = if header.len() == 2 { 0 } else { header.len().checked_sub(1)? };
                header[row] = format!("{}.{part}", header[row]);
                columns.push(Column { header, content: Content::Channel(channel * parts.len() + at) });
            }
        }
        Some(Self { columns: columns.into(), asides: Arc::default(), ..self.clone() })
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

    #[cfg(feature = "python")]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }
}

impl<'a> FromIterator<&'a str> for Cells {
    fn from_iter<I: IntoIterator<Item = &'a str>>(cells: I) -> Self {
        let mut all = Self::default();
        cells.into_iter().for_each(|cell| all.push(cell));
        all
    }
}
