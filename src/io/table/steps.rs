//! Snaps times to the steps of a regular grid.

use crate::sequence::calendar::{Calendar, DAY};

const HOUR: f64 = 3600.0;

/// The step of each time.
pub(super) struct Grid {
    pub steps: Vec<usize>,
    pub calendar: Calendar,
    /// The length of a step on the calendar's even scale; NaN if no two times differ.
    pub period: f64,
}

/// The lower median; NaN of nothing.
pub(in crate::io) fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len().saturating_sub(1) / 2;
    if values.is_empty() { f64::NAN } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

fn intervals(times: &[f64]) -> Vec<f64> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

fn usual(intervals: &[f64]) -> f64 {
    median(intervals.iter().copied().filter(|&interval| interval > 0.0).collect())
}

/// The mean of the intervals near `usual`, which rounded stamps do not bias as they do the median.
/// It has as few digits as their scatter allows, so that stamps made from it are as round as theirs.
fn period_near(usual: f64, intervals: &[f64]) -> f64 {
    let ordinary = || intervals.iter().filter(|&&interval| (interval / usual - 1.0).abs() < 0.5);
    let number = ordinary().count() as f64;
    let mean = ordinary().sum::<f64>() / number;
    let scatter = ordinary().fold(0.0, |most: f64, interval| most.max((interval - mean).abs()));
    let tolerance = (2.0 * scatter / number).min(0.01 * mean) + 1e-12 * mean;
    let mut rounded = (0..15).filter_map(|digits| format!("{mean:.digits$e}").parse::<f64>().ok());
    rounded.find(|round| (round - mean).abs() <= tolerance).unwrap_or(mean)
}

/// Adds a day wherever a time of day falls by more than half of one.
fn pass_midnight(times: &mut [f64]) {
    let mut days = 0.0;
    for row in 1..times.len() {
        days += f64::from(times[row] + days * DAY < times[row - 1] - DAY / 2.0);
        times[row] += days * DAY;
    }
}

/// When summer time ends, a wall clock goes back one hour in the night.
fn undo_falling_back(times: &[f64], intervals: &mut [f64], usual: f64) {
    for (interval, time) in intervals.iter_mut().zip(times) {
        let night = (time + HOUR).rem_euclid(DAY) <= 5.0 * HOUR;
        let elapsed = *interval + HOUR;
        if *interval < 0.0 && night && elapsed > 0.0 && elapsed < (4.0 * usual).max(0.25 * HOUR) {
            *interval = elapsed;
        }
    }
}

impl Grid {
    /// The grid of wall-clock `times` of this `kind`, each so many seconds ahead of UTC if there are
    /// `offsets`; or the first index at which time runs backwards. Equal times take different steps.
    pub fn new(times: &mut [f64], offsets: &[f64], kind: Calendar) -> Result<Self, usize> {
        if kind == Calendar::TimesOfDay {
            pass_midnight(times);
        }
        let wall = usual(&intervals(times));
        let calendar = if kind == Calendar::Dates { Calendar::of_dates(times, wall) } else { kind };
        let positions: Vec<f64> = times.iter().map(|&time| calendar.position(time)).collect();
        let mut intervals = intervals(&positions);
        // Days are counted on the wall clock, and hours as they pass.
        if kind != Calendar::Numbers && wall < DAY {
            intervals.iter_mut().zip(offsets.windows(2)).for_each(|(gap, zones)| *gap -= zones[1] - zones[0]);
            undo_falling_back(times, &mut intervals, wall);
        }
        if let Some(before) = intervals.iter().position(|&interval| interval < 0.0) {
            return Err(before + 1);
        }
        let period = period_near(usual(&intervals), &intervals);
        let mut steps = Vec::with_capacity(times.len());
        steps.extend(times.first().map(|_| 0usize));
        for (index, &interval) in intervals.iter().enumerate() {
            // A stamp that is merely late or early is made up for by the intervals beside it.
            let beside = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| intervals.get(at));
            let made_up: f64 =
                beside.filter(|&&other| other > 0.0).map(|other| (period - other).max(0.0)).sum();
            let periods = if interval < 2.5 * period { interval - made_up } else { interval } / period;
            let stride = (periods.round() as usize).clamp(1, 1 << 40);
            steps.push(steps[index].saturating_add(stride).min(usize::MAX / 2));
        }
        Ok(Self { steps, calendar, period })
    }

    /// The number of steps that have no row.
    pub fn absent(&self) -> usize {
        self.steps.last().map_or(0, |last| last + 1 - self.steps.len())
    }
}
