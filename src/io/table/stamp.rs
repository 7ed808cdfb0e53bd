//! Dates and times of day: finds their format, reads them, and writes new ones like them.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{DateTime, Timelike};

use crate::sequence::calendar::midnight;

/// Where both fit, the earlier is preferred. Two-digit years lead, since `%Y` takes those too.
const DATES: &[&str] = &[
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%d-%b-%y",
    "%d %b %y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%Y%m%d",
    "%Y-%m",
    "%b %Y",
];
const JOINTS: &[&str] = &[" ", "T", ", ", "_"];
const TIMES: &[&str] = &[
    "%H:%M:%S%.f",
    "%H:%M",
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H.%M.%S",
    "%H-%M-%S",
    "%H:%M:%S,%3f",
    "%H:%M:%S:%3f",
    "%M:%S%.f",
    "%H%M%S",
];
const ZONES: &[&str] = &["", "Z", " UTC", " GMT", "%:z", " %:z", "%#z"];

/// A time on the wall clock, in seconds since 1970 or since midnight, and how far that is ahead of UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Instant {
    pub wall: f64,
    pub offset: f64,
}

impl Instant {
    /// One that states no zone.
    pub fn naive(wall: f64) -> Self {
        Self { wall, offset: 0.0 }
    }
}

/// A way of writing a date, a time of day or both.
#[derive(Clone, Debug)]
pub(super) struct Stamp {
    pub format: String,
    items: Vec<Item<'static>>,
    pub has_date: bool,
    pub has_time: bool,
}

impl Stamp {
    fn new(date: &str, joint: &str, time: &str, zone: &str) -> Self {
        let format = [date, joint, time, zone].concat();
        let items = StrftimeItems::new(&format).map(Item::to_owned).collect();
        Self { format, items, has_date: !date.is_empty(), has_time: !time.is_empty() }
    }

    /// Every format that reads `cell`.
    pub fn candidates(cell: &str) -> Vec<Self> {
        if !(4..=48).contains(&cell.len()) || cell.bytes().filter(u8::is_ascii_digit).count() < 3 {
            return Vec::new();
        }
        let after =
            |text, format| parse_and_remainder(&mut Parsed::new(), text, StrftimeItems::new(format)).ok();
        let mut found = Vec::new();
        for date in DATES.iter().chain(&[""]) {
            let Some(rest) = after(cell, date) else { continue };
            if rest.is_empty() {
                found.push(Self::new(date, "", "", ""));
                continue;
            }
            for joint in if date.is_empty() { &[""] } else { JOINTS } {
                let Some(rest) = rest.strip_prefix(joint) else { continue };
                // Digits alone, or with dashes, are a time only after a date.
                for time in TIMES.iter().filter(|time| !date.is_empty() || time.contains([':', '.'])) {
                    let Some(rest) = after(rest, time) else { continue };
                    let zones = ZONES.iter().filter(|zone| after(rest, zone) == Some(""));
                    found.extend(zones.map(|zone| Self::new(date, joint, time, zone)));
                }
            }
        }
        found.retain(|stamp| stamp.read(cell).is_some());
        // The cell may be a shortened one, so the full forms are tried after its own.
        let full = |stamp: &Self| match stamp.format.strip_suffix("%H:%M") {
            Some(start) => vec![Self { has_date: stamp.has_date, ..Self::new(start, "", TIMES[0], "") }],
            None if !stamp.has_time => {
                TIMES[..2].iter().map(|time| Self::new(&stamp.format, " ", time, "")).collect()
            }
            None => Vec::new(),
        };
        found.extend(found.iter().flat_map(full).collect::<Vec<_>>());
        found
    }

    pub fn read(&self, cell: &str) -> Option<Instant> {
        let mut parsed = Parsed::new();
        parse(&mut parsed, cell, self.items.iter()).ok()?;
        let mut seconds = 0.0;
        if self.has_date {
            if parsed.year().is_some_and(|year| year < 1000) {
                return None;
            }
            parsed.day.get_or_insert(1);
            seconds += midnight(parsed.to_naive_date().ok()?);
        }
        if self.has_time {
            if parsed.hour_mod_12().is_none() {
                parsed.set_hour(0).ok()?;
            }
            let time = parsed.to_naive_time().ok()?;
            seconds += f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) * 1e-9;
        }
        Some(Instant { wall: seconds, offset: parsed.offset().unwrap_or(0).into() })
    }

    /// Also reads a stamp that drops its zero seconds, or its time at midnight, as some exports do.
    pub fn read_even_if_shortened(&self, cell: &str) -> Option<Instant> {
        let mut endings = [":00", " 00:00:00", " 00:00", "T00:00:00"].iter().filter(|_| self.has_time);
        self.read(cell).or_else(|| endings.find_map(|ending| self.read(&format!("{cell}{ending}"))))
    }
}

/// The wall-clock time `seconds` in `format`, in the time zone of the stamp `like`.
pub(super) fn write_stamp(seconds: f64, format: &str, like: &str) -> Option<String> {
    let mut parsed = Parsed::new();
    // A stamp that does not parse has no zone to copy.
    let _ = parse(&mut parsed, like.trim(), StrftimeItems::new(format));
    let zone = chrono::FixedOffset::east_opt(parsed.offset().unwrap_or(0))?;
    let micros = seconds.is_finite().then(|| (seconds * 1e6).round() as i64)?;
    let time = DateTime::from_timestamp_micros(micros)?.naive_utc().and_local_timezone(zone).single()?;
    let mut text = String::new();
    write!(text, "{}", time.format(&format.replace("%#z", "%:z"))).ok()?;
    Some(text)
}
