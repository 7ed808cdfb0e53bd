//! How time stamps count: evenly, by weekdays, or by months.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime};

pub(crate) const DAY: f64 = 86_400.0;
/// 1970-01-05, the first Monday.
const MONDAY: f64 = 4.0 * DAY;

/// The scale on which a sequence's stamps are evenly spaced. Dates are seconds since 1970 on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Calendar {
    /// Plain numbers, in their own unit.
    Numbers,
    /// Seconds since a midnight.
    TimesOfDay,
    Dates,
    /// Monday follows Friday.
    Weekdays,
    /// On this `day` of each month, or on its last if it is shorter; moved within the month to a
    /// weekday if `working`.
    Months {
        day: u32,
        working: bool,
    },
}

pub(crate) fn date_of(seconds: f64) -> Option<NaiveDate> {
    Some(DateTime::from_timestamp(seconds.floor() as i64, 0)?.date_naive())
}

pub(crate) fn midnight(date: NaiveDate) -> f64 {
    date.and_time(NaiveTime::MIN).and_utc().timestamp() as f64
}

/// From 0 for Monday to 6 for Sunday.
fn weekday(seconds: f64) -> u32 {
    ((seconds - MONDAY) / DAY).rem_euclid(7.0) as u32
}

/// The date in the month of `date` on which a monthly stamp falls.
fn due_date(date: NaiveDate, day: u32, working: bool) -> Option<NaiveDate> {
    let day = day.min(date.num_days_in_month().into());
    let due = date.with_day(day)?;
    match due.weekday().num_days_from_monday() {
        weekend @ 5.. if working && day == 1 => due.with_day(day + 7 - weekend),
        weekend @ 5.. if working => due.with_day(day + 4 - weekend),
        _ => Some(due),
    }
}

impl Calendar {
    /// The calendar of these dates, whose usual interval is `usual` seconds.
    pub fn of_dates(times: &[f64], usual: f64) -> Self {
        if usual >= 27.0 * DAY {
            let dates: Vec<NaiveDate> = times.iter().filter_map(|&time| date_of(time)).collect();
            let latest = dates.iter().map(Datelike::day).max().unwrap_or(1);
            let fits = |&(day, working): &(u32, bool)| {
                dates.iter().all(|&date| due_date(date, day, working) == Some(date))
            };
            let rule = [(31, false), (latest, false), (1, true), (31, true)].into_iter().find(fits);
            return rule.map_or(Self::Dates, |(day, working)| Self::Months { day, working });
        }
        let skips_weekend = |pair: &[f64]| weekday(pair[0]) == 4 && weekday(pair[1]) == 0;
        let daily = times.windows(2).any(|pair| pair[1] - pair[0] <= DAY);
        if daily && times.iter().all(|&time| weekday(time) < 5) && times.windows(2).any(skips_weekend) {
            return Self::Weekdays;
        }
        Self::Dates
    }

    /// Where `time` lies on the even scale.
    pub fn position(self, time: f64) -> f64 {
        match self {
            Self::Weekdays => time - 2.0 * DAY * ((time - MONDAY) / (7.0 * DAY)).floor(),
            Self::Months { .. } => {
                date_of(time).map_or(0.0, |date| 12.0 * f64::from(date.year()) + f64::from(date.month0()))
            }
            Self::Numbers | Self::TimesOfDay | Self::Dates => time,
        }
    }

    /// The time that lies `distance` beyond `time` on the even scale; NaN past the end of the calendar.
    pub fn after(self, time: f64, distance: f64) -> f64 {
        match self {
            Self::Weekdays => {
                let position = self.position(time) + distance;
                position + 2.0 * DAY * ((position - MONDAY) / (5.0 * DAY)).floor()
            }
            Self::Months { day, working } => date_of(time)
                .and_then(|date| date.checked_add_months(Months::new(distance.round() as u32)))
                .and_then(|date| due_date(date, day, working))
                .map_or(f64::NAN, |date| midnight(date) + time.rem_euclid(DAY)),
            Self::Numbers | Self::TimesOfDay | Self::Dates => time + distance,
        }
    }
}
