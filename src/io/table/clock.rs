//! Reads the time columns of a table, in the way that fits them best.

use std::sync::Arc;

use rayon::prelude::*;

use super::body::{Body, Held};
use super::layout::Layout;
use super::stamp::{Instant, Stamp};
use super::steps::Grid;
use super::text::Text;
use super::time_columns::TimeColumns;
use crate::error::Result;
use crate::sequence::calendar::Calendar;
use crate::sequence::table::Filler;
use crate::sequence::{Stamps, count};

/// The label and the rows of one sequence of a table.
pub(super) type Group = (String, Vec<usize>);

/// The times and the grid of each sequence.
pub(super) struct Clock {
    sequences: Vec<(Arc<[f64]>, Grid)>,
    fillers: Vec<(usize, Filler)>,
}

impl Clock {
    /// Where the stamps can be read in several ways, such as day first and month first, the reading
    /// with the fewest gaps is taken, and of those the briefest.
    pub fn read(layout: &Layout, body: &Body, groups: &[Group], text: Text) -> Result<Option<Self>> {
        let Some(time) = &layout.time else { return Ok(None) };
        let columns = time.columns();
        let fail = |row: usize, what: &str| {
            let stamp: Vec<_> = columns.iter().map(|&column| body.columns[column].text(row)).collect();
            let stamp = stamp.join(" ");
            let label = layout.label(columns[0]);
            let what =
                format!("the time {stamp:?} of row {} {what}, or ignore {label} with --exclude", row + 1);
            body.error(text, row, what)
        };
        let readings = readings(layout, |column| &body.columns[column], body.len)
            .map_err(|row| fail(row, "cannot be read like those before it; mend it"))?;
        let clocks = readings.into_iter().map(|reading| {
            let sequence = |(_, rows): &Group| reading.grid(rows).map_err(|index| rows[index]);
            let sequences = groups.iter().map(sequence).collect::<std::result::Result<_, usize>>()?;
            Ok(Self { sequences, fillers: reading.fillers })
        });
        let best = clocks.min_by_key(|clock: &std::result::Result<Self, usize>| match clock {
            Ok(clock) => (false, clock.absent(), clock.span()),
            Err(row) => (true, usize::MAX - row, 0),
        });
        let cure = "sort the rows, name the column of sequences with --sequence-column";
        let clock = best.transpose().map_err(|row| fail(row, &format!("runs backwards; {cure}")))?;
        // A tracker writes a row for each animal, and those rows are not successive frames.
        let repeated =
            clock.iter().flat_map(|clock| &clock.sequences).zip(groups).find_map(|((times, _), group)| {
                Some(group.1[1 + times.windows(2).position(|pair| pair[0] == pair[1])?])
            });
        match repeated.filter(|_| layout.has_confidence()) {
            Some(row) => Err(fail(row, "repeats; name the column of tracks with --sequence-column")),
            None => Ok(clock),
        }
    }

    fn span(&self) -> u64 {
        let span = |times: &[f64]| times.first().zip(times.last()).map_or(0.0, |(first, last)| last - first);
        self.sequences.iter().map(|(times, _)| span(times)).sum::<f64>() as u64
    }

    fn absent(&self) -> usize {
        self.sequences.iter().map(|(_, grid)| grid.absent()).fold(0, usize::saturating_add)
    }

    /// The steps of a sequence, if they have gaps.
    pub fn gapped_steps(&self, group: usize) -> Option<Arc<[usize]>> {
        let grid = &self.sequences[group].1;
        (grid.absent() > 0).then(|| grid.steps[..].into())
    }

    pub fn stamps(&self, group: usize) -> Stamps {
        let (times, grid) = &self.sequences[group];
        Stamps::new(times.clone(), grid.period, grid.calendar)
    }

    pub fn filler(&self, column: usize) -> Filler {
        let own = self.fillers.iter().find(|(other, _)| *other == column);
        own.map_or(Filler::Empty, |(_, filler)| filler.clone())
    }

    /// What a note adds about the reading that was taken.
    pub fn describe(&self) -> String {
        let order = match self.fillers.first() {
            Some((_, Filler::Date(format))) if format.starts_with("%d") && format.contains("%m") => {
                ", day first"
            }
            Some((_, Filler::Date(format))) if format.starts_with("%m") => ", month first",
            _ => "",
        };
        let unit = match self.sequences.first().map(|(_, grid)| grid.calendar) {
            Some(Calendar::Weekdays) => ", on weekdays",
            Some(Calendar::Months { .. }) => ", in months",
            _ => "",
        };
        let pairs = self.sequences.iter().flat_map(|(times, _)| times.windows(2));
        let repeats = pairs.filter(|pair| pair[0] == pair[1]).count();
        let repeats = (repeats > 0).then(|| format!("; it repeats {}", count(repeats, "stamp")));
        let skips = (self.absent() > 0).then(|| format!("; it skips {}", count(self.absent(), "step")));
        format!("{order}{unit}{}{}", skips.unwrap_or_default(), repeats.unwrap_or_default())
    }
}

/// One way of reading the time columns.
pub(super) struct Reading {
    instants: Vec<Instant>,
    fillers: Vec<(usize, Filler)>,
    kind: Calendar,
}

impl Reading {
    /// The times and the grid of these rows, or the index among them at which time runs backwards.
    pub fn grid(&self, rows: &[usize]) -> std::result::Result<(Arc<[f64]>, Grid), usize> {
        let (mut times, offsets): (Vec<f64>, Vec<f64>) =
            rows.iter().map(|&row| (self.instants[row].wall, self.instants[row].offset)).unzip();
        let grid = Grid::new(&mut times, &offsets, self.kind)?;
        Ok((times.into(), grid))
    }

    /// Dates from this reading, with times of day from `other`.
    fn plus(&self, other: &Self) -> Self {
        let sum =
            |(a, b): (&Instant, &Instant)| Instant { wall: a.wall + b.wall, offset: a.offset + b.offset };
        Self {
            instants: self.instants.iter().zip(&other.instants).map(sum).collect(),
            fillers: [&self.fillers[..], &other.fillers].concat(),
            kind: self.kind,
        }
    }
}

/// The ways of reading some stamps, or else the furthest row that one reaches.
type Readings = std::result::Result<Vec<Reading>, usize>;

fn read_column(
    column: usize,
    rows: usize,
    stamp: Option<&Stamp>,
    instant: impl Fn(usize) -> Option<Instant> + Sync,
) -> std::result::Result<Reading, usize> {
    let instant = |row| instant(row).unwrap_or(Instant::naive(f64::NAN));
    let instants: Vec<Instant> = (0..rows).into_par_iter().with_min_len(4096).map(instant).collect();
    let (filler, kind) = match stamp {
        Some(stamp) if stamp.has_date => (Filler::Date(stamp.format.clone()), Calendar::Dates),
        Some(stamp) => (Filler::Date(stamp.format.clone()), Calendar::TimesOfDay),
        None => (Filler::Number, Calendar::Numbers),
    };
    match instants.iter().position(|instant| !instant.wall.is_finite()) {
        Some(row) => Err(row),
        None => Ok(Reading { instants, fillers: vec![(column, filler)], kind }),
    }
}

fn read_stamps(column: usize, held: &Held, rows: usize, formats: &[Stamp]) -> Readings {
    if let Held::Instants(instants) = held {
        return Ok(vec![read_column(column, rows, formats.first(), |row| Some(instants[row]))?]);
    }
    let mut found: Vec<Reading> = Vec::new();
    let mut furthest = 0;
    for stamp in formats {
        // A fuller form is needed only if its own short one fails.
        let is_short_form = |reading: &Reading| matches!(&reading.fillers[0].1, Filler::Date(short) if stamp.format.starts_with(short));
        // 22:30 is minutes and seconds only if the column cannot be hours and minutes.
        let lacks_hours = stamp.has_time && !stamp.format.contains(['H', 'I']);
        if found.iter().any(is_short_form) || (lacks_hours && !found.is_empty()) {
            continue;
        }
        match read_column(column, rows, Some(stamp), |row| stamp.read_even_if_shortened(&held.text(row))) {
            Ok(reading) if found.iter().any(|other| other.instants == reading.instants) => {}
            Ok(reading) => found.push(reading),
            Err(row) => furthest = furthest.max(row),
        }
    }
    if found.is_empty() { Err(furthest) } else { Ok(found) }
}

/// Every way of reading the so many `rows` of the time columns.
pub(super) fn readings<'a>(layout: &Layout, held: impl Fn(usize) -> &'a Held, rows: usize) -> Readings {
    match &layout.time {
        None => Ok(Vec::new()),
        &Some(TimeColumns::Number(column)) => {
            let held = held(column);
            let number = |row| match held {
                Held::Numbers(numbers) => Some(numbers[row]),
                _ => layout.decimal.number(&held.text(row)),
            };
            let plain = read_column(column, rows, None, |row| number(row).map(Instant::naive))?;
            // Dates such as 20240131 are numbers too, but jump at the end of each month.
            let formats = if rows > 0 { Stamp::candidates(&held.text(0)) } else { Vec::new() };
            let compact = formats.iter().find(|stamp| stamp.format == "%Y%m%d").and_then(|stamp| {
                let date = |row| Some(held.text(row)).filter(|cell| cell.len() == 8);
                read_column(column, rows, Some(stamp), |row| stamp.read(&date(row)?)).ok()
            });
            Ok([plain].into_iter().chain(compact).collect())
        }
        Some(TimeColumns::Stamps(columns)) => {
            let mut each = columns.iter().map(|(at, formats)| read_stamps(*at, held(*at), rows, formats));
            let first = each.next().unwrap_or(Err(0))?;
            let Some(times) = each.next().transpose()? else { return Ok(first) };
            Ok(times.iter().flat_map(|time| first.iter().map(|date| date.plus(time))).collect())
        }
    }
}
