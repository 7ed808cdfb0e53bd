//! Turns the time stamps of a table into steps on a regular grid.

use std::sync::Arc;

use rayon::prelude::*;

use super::Text;
use super::body::Body;
use super::layout::Layout;
use super::stamp::{DAY, Stamp};
use super::time_columns::TimeColumns;
use crate::error::Result;
use crate::sequence::count;
use crate::sequence::table::Filler;

/// The time of every row, and its step within its sequence.
pub(super) struct Clock {
    pub times: Arc<[f64]>,
    steps: Vec<Vec<usize>>,
    fillers: Vec<(usize, Filler)>,
}

impl Clock {
    /// Where the stamps can be read in several ways, such as day first and month first, the reading
    /// with the fewest gaps is taken, and of those the briefest.
    pub fn read(
        layout: &Layout,
        body: &Body,
        groups: Option<&[(String, Vec<usize>)]>,
        text: Text,
    ) -> Result<Option<Self>> {
        let Some(time) = &layout.time else { return Ok(None) };
        let every_row =
            [(String::new(), if groups.is_none() { (0..body.len()).collect() } else { Vec::new() })];
        let groups = groups.unwrap_or(&every_row);
        let columns = time.columns();
        let fail = |row: usize, what: &str| {
            let stamp: Vec<_> = columns.iter().map(|&column| body.cells[column].get(row)).collect();
            let (stamp, label) = (stamp.join(" "), layout.label(columns[0]));
            text.error(
                body.offsets[row],
                format!("the time {stamp:?} of row {} {what}, or ignore {label} with --exclude", row + 1),
            )
        };
        let mut readings = readings(layout, |row, column| body.cells[column].get(row), body.len())
            .map_err(|row| fail(row, "cannot be read like those before it; mend it"))?;
        let clocks = readings.drain(..).map(|Reading { mut times, fillers, wraps }| {
            let mut snap_group = |(_, rows): &(String, Vec<usize>)| {
                let mut own: Vec<f64> = rows.iter().map(|&row| times[row]).collect();
                if wraps {
                    pass_midnight(&mut own);
                }
                rows.iter().zip(&own).for_each(|(&row, &time)| times[row] = time);
                snap(&own).map_err(|index| rows[index])
            };
            let steps = groups.iter().map(&mut snap_group).collect::<std::result::Result<_, usize>>()?;
            Ok(Self { times: times.into(), steps, fillers })
        });
        let best = clocks.min_by_key(|clock: &std::result::Result<Self, usize>| match clock {
            Ok(clock) => (false, clock.absent(), clock.span()),
            Err(row) => (true, usize::MAX - row, 0),
        });
        best.transpose().map_err(|row| {
            fail(row, "runs backwards; sort the rows, name the column of sequences with --sequence-column")
        })
    }

    fn span(&self) -> u64 {
        self.times.first().zip(self.times.last()).map_or(0, |(first, last)| (last - first) as u64)
    }

    /// The number of steps that have no row.
    fn absent(&self) -> usize {
        let absent = |steps: &Vec<usize>| steps.last().map_or(0, |last| last + 1 - steps.len());
        self.steps.iter().map(absent).fold(0, usize::saturating_add)
    }

    /// The steps of a sequence, if they have gaps.
    pub fn gapped_steps(&self, group: usize) -> Option<Arc<[usize]>> {
        let steps = &self.steps[group];
        steps.last().is_some_and(|last| *last >= steps.len()).then(|| steps[..].into())
    }

    pub fn filler(&self, column: usize) -> Filler {
        self.fillers
            .iter()
            .find(|(other, _)| *other == column)
            .map_or(Filler::Empty, |(_, filler)| filler.clone())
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
        let repeats = self.times.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let repeats = (repeats > 0 && self.steps.len() == 1)
            .then(|| format!("; it repeats {}", count(repeats, "stamp")));
        let skips = (self.absent() > 0).then(|| format!("; it skips {}", count(self.absent(), "step")));
        format!("{order}{}{}", skips.unwrap_or_default(), repeats.unwrap_or_default())
    }
}

/// One way of reading the time columns.
pub(super) struct Reading {
    pub times: Vec<f64>,
    fillers: Vec<(usize, Filler)>,
    /// Whether the stamps have no date, and so start again at midnight.
    pub wraps: bool,
}

/// Every way of reading all the stamps, or else the furthest row that one reaches.
pub(super) fn readings<'a>(
    layout: &Layout,
    cell: impl Fn(usize, usize) -> &'a str + Sync,
    rows: usize,
) -> std::result::Result<Vec<Reading>, usize> {
    let read = |column: usize, parse: &(dyn Fn(&str) -> Option<f64> + Sync)| {
        let time = |row| parse(cell(row, column)).filter(|time| time.is_finite()).unwrap_or(f64::NAN);
        let times: Vec<f64> = match rows {
            ..4096 => (0..rows).map(time).collect(),
            _ => (0..rows).into_par_iter().map(time).collect(),
        };
        times.iter().position(|time| time.is_nan()).map_or(Ok(times), Err)
    };
    let mut readings = vec![Reading { times: vec![0.0; rows], fillers: Vec::new(), wraps: true }];
    match &layout.time {
        None => {}
        Some(TimeColumns::Number(column)) => {
            let times = read(*column, &|cell| layout.decimal.number(cell))?;
            readings = vec![Reading { times, fillers: vec![(*column, Filler::Number)], wraps: false }];
            // Dates such as 20240131 are numbers too, but jump at the end of each month.
            let compact = Stamp::candidates(if rows > 0 { cell(0, *column) } else { "" });
            if let Some(stamp) = compact.iter().find(|stamp| stamp.format == "%Y%m%d")
                && let Ok(times) = read(*column, &|cell| stamp.seconds(cell).filter(|_| cell.len() == 8))
            {
                readings.push(Reading {
                    times,
                    fillers: vec![(*column, Filler::Date(stamp.format.clone()))],
                    wraps: false,
                });
            }
        }
        Some(TimeColumns::Stamps(columns)) => {
            for (column, formats) in columns {
                let (mut extended, mut furthest) = (Vec::new(), 0);
                let mut seen: Vec<Vec<f64>> = Vec::new();
                for stamp in formats {
                    // A fuller form is needed only if its own short one fails.
                    if extended.iter().flat_map(|reading: &Reading| &reading.fillers).any(|(_, filler)| {
                        matches!(filler, Filler::Date(short) if stamp.format.starts_with(short))
                    }) {
                        continue;
                    }
                    match read(*column, &|cell| {
                        stamp.seconds(cell).or_else(|| stamp.seconds_if_shortened(cell))
                    }) {
                        Ok(times) if seen.contains(&times) => {}
                        Ok(times) => {
                            extended.extend(readings.iter().map(|reading| {
                                Reading {
                                    times: reading
                                        .times
                                        .iter()
                                        .zip(&times)
                                        .map(|(date, time)| date + time)
                                        .collect(),
                                    fillers: [
                                        &reading.fillers[..],
                                        &[(*column, Filler::Date(stamp.format.clone()))],
                                    ]
                                    .concat(),
                                    wraps: reading.wraps && !stamp.has_date,
                                }
                            }));
                            seen.push(times);
                        }
                        Err(row) => furthest = furthest.max(row),
                    }
                }
                if extended.is_empty() {
                    return Err(furthest);
                }
                readings = extended;
            }
        }
    }
    Ok(readings)
}

/// Adds a day wherever a time of day falls by more than half of one.
pub(super) fn pass_midnight(times: &mut [f64]) {
    let mut days = 0.0;
    for row in 1..times.len() {
        days += f64::from(times[row] + days * DAY < times[row - 1] - DAY / 2.0);
        times[row] += days * DAY;
    }
}

/// The lower median; NaN of nothing.
pub(super) fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len().saturating_sub(1) / 2;
    if values.is_empty() { f64::NAN } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

/// The step of each time on a grid whose period is the usual interval, or the first index at which
/// time runs backwards. Rows always take different steps, even if their stamps are equal.
pub(crate) fn snap(times: &[f64]) -> std::result::Result<Vec<usize>, usize> {
    let intervals: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if let Some(before) = intervals.iter().position(|&interval| interval < 0.0) {
        return Err(before + 1);
    }
    // The mean of the ordinary intervals is not biased by stamps that were rounded, as the median is.
    let usual = median(intervals.iter().copied().filter(|&interval| interval > 0.0).collect());
    let ordinary = intervals.iter().filter(|&&interval| (interval / usual - 1.0).abs() < 0.5);
    let (sum, number) = ordinary.fold((0.0, 0.0), |(sum, number), interval| (sum + interval, number + 1.0));
    let period = sum / number;
    let mut steps = Vec::with_capacity(times.len());
    steps.extend(times.first().map(|_| 0usize));
    for (index, interval) in intervals.iter().enumerate() {
        // A stamp that is merely late or early is made up for by the intervals beside it.
        let beside =
            [index.wrapping_sub(1), index + 1].map(|other| intervals.get(other).copied().unwrap_or(period));
        let made_up: f64 =
            beside.iter().filter(|&&other| other > 0.0).map(|other| (period - other).max(0.0)).sum();
        let periods =
            if *interval < 2.5 * period { (interval - made_up) / period } else { interval / period };
        steps.push(
            steps[index].saturating_add((periods.round() as usize).clamp(1, 1 << 40)).min(usize::MAX / 2),
        );
    }
    Ok(steps)
}
