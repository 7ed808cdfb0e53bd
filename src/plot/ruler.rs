//! Labels an axis of time steps with the sequence's own dates or times.

use chrono::{DateTime, Datelike, NaiveDate};

use crate::sequence::Stamps;
use crate::sequence::calendar::{Calendar, DAY, date_of, midnight};

const MONTH: f64 = 30.44 * DAY;
/// The round intervals of a clock and of a calendar, in seconds and in months.
const SECONDS: [f64; 17] = [
    1.,
    2.,
    5.,
    15.,
    30.,
    60.,
    120.,
    300.,
    900.,
    1800.,
    3600.,
    10800.,
    21600.,
    43200.,
    DAY,
    2. * DAY,
    7. * DAY,
];
const MONTHS: [i32; 11] = [1, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000];

/// The time at some increasing steps.
#[derive(Clone, Debug)]
pub(crate) struct Ruler {
    steps: Vec<f64>,
    times: Vec<f64>,
    calendar: Calendar,
}

/// The value among `to` where the increasing `from` reaches `at`.
fn interpolate(from: &[f64], to: &[f64], at: f64) -> f64 {
    let after = from.partition_point(|&value| value < at).clamp(1, from.len() - 1);
    let share = (at - from[after - 1]) / (from[after] - from[after - 1]);
    to[after - 1] + (to[after] - to[after - 1]) * if share.is_finite() { share } else { 0.0 }
}

impl Ruler {
    /// For `steps` whose times are those of all these `stamps`, one after another.
    pub fn new<'a>(steps: &[f64], stamps: impl IntoIterator<Item = &'a Option<Stamps>>) -> Option<Self> {
        let stamps: Vec<&Stamps> = stamps.into_iter().map(Option::as_ref).collect::<Option<_>>()?;
        // A clock that falls back is taken to stand still.
        let times = stamps.iter().flat_map(|stamps| stamps.times()).scan(f64::MIN, |latest, &time| {
            *latest = time.max(*latest);
            Some(*latest)
        });
        let ruler =
            Self { steps: steps.to_vec(), times: times.collect(), calendar: stamps.first()?.calendar };
        (steps.len() == ruler.times.len() && ruler.times.first() < ruler.times.last()).then_some(ruler)
    }

    /// About `most` round times between two steps, as steps with labels. `plain` gives them for numbers.
    pub fn ticks(
        &self,
        steps: [f64; 2],
        most: f32,
        plain: impl Fn([f64; 2]) -> Vec<(f64, String)>,
    ) -> Vec<(f64, String)> {
        let [first, last] = steps.map(|step| interpolate(&self.steps, &self.times, step));
        let least = (last - first) / f64::from(most.max(3.0));
        let spell = |time: f64, format: &str| {
            let stamp = DateTime::from_timestamp_micros((time * 1e6).round() as i64);
            (time, stamp.map_or(String::new(), |stamp| stamp.format(format).to_string()))
        };
        let ticks: Vec<(f64, String)> = match SECONDS.into_iter().find(|&interval| interval >= least) {
            _ if self.calendar == Calendar::Numbers => plain([first, last]),
            _ if least < 0.5 => {
                let minute = 60.0 * (first / 60.0).floor();
                let ticks = plain([first - minute, last - minute]).into_iter();
                ticks.map(|(time, _)| spell(minute + time, "%H:%M:%S%.f")).collect()
            }
            Some(interval) => {
                let format = match interval {
                    ..60.0 => "%H:%M:%S",
                    _ if self.calendar == Calendar::TimesOfDay => "%H:%M",
                    ..DAY => "%Y-%m-%d %H:%M",
                    _ => "%Y-%m-%d",
                };
                // Weeks start on Mondays, and 1970 began on a Thursday.
                let multiples = (first / interval).floor() as i64 - 1..=(last / interval).ceil() as i64;
                let origin = if interval > 2.0 * DAY { 4.0 * DAY } else { 0.0 };
                multiples.map(|multiple| spell(origin + multiple as f64 * interval, format)).collect()
            }
            None => {
                let months =
                    MONTHS.into_iter().find(|&months| f64::from(months) * MONTH >= least).unwrap_or(120_000);
                let month =
                    |time| date_of(time).map_or(0, |date| 12 * date.year() + date.month0() as i32) / months;
                let start =
                    |at: i32| NaiveDate::from_ymd_opt(at.div_euclid(12), 1 + at.rem_euclid(12) as u32, 1);
                let starts = (month(first)..=month(last)).filter_map(|multiple| start(multiple * months));
                starts.map(|date| spell(midnight(date), if months < 12 { "%Y-%m" } else { "%Y" })).collect()
            }
        };
        let inside = ticks.into_iter().filter(|(time, _)| (first..=last).contains(time));
        inside.map(|(time, label)| (interpolate(&self.times, &self.steps, time), label)).collect()
    }
}
