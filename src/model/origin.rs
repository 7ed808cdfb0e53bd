//! Where a stretch of frames lay in its recording, so that it can be shown there.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sequence::Sequence;
use crate::sequence::calendar::{Calendar, DAY};

/// What times count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reckoning {
    #[default]
    Frames,
    /// Plain numbers, in this unit or under this heading.
    Numbers(String),
    TimesOfDay,
    Dates,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The file, without its folder.
    pub name: Option<String>,
    pub reckoning: Reckoning,
    /// The length of a step, and its unit.
    pub step: Option<(f64, String)>,
    /// The number of the first frame, and the stamp of each if they have any.
    first: usize,
    stamps: Vec<f64>,
    /// A bit for each value of a series, which is set if the value was not seen. It is empty if all were.
    unseen: Vec<u8>,
}

impl Origin {
    pub fn of(frames: &Sequence) -> Self {
        let source = &frames.source;
        let stamps = source.stamps.as_ref().filter(|stamps| stamps.times.len() == frames.len());
        let seconds = || "seconds".to_string();
        let (reckoning, step) = match stamps.map(|stamps| (stamps.calendar, stamps.period)) {
            None => match source.frame_rate {
                Some(rate) => (Reckoning::Numbers(seconds()), Some((rate.recip(), seconds()))),
                None => (Reckoning::Frames, None),
            },
            Some((Calendar::Numbers, period)) => {
                let unit = match &source.table {
                    Some(table) => table.time_heading(),
                    None if frames.image_shape().is_some() => seconds(),
                    // A table in memory leaves no heading, and mostly just counts its rows.
                    None => if period == 1.0 { "steps" } else { "time" }.into(),
                };
                (Reckoning::Numbers(unit.clone()), Some((period, unit)))
            }
            Some((Calendar::TimesOfDay, period)) => (Reckoning::TimesOfDay, Some((period, seconds()))),
            Some((Calendar::Dates, period)) => (Reckoning::Dates, Some((period, seconds()))),
            Some((Calendar::Weekdays, period)) => (Reckoning::Dates, Some((period / DAY, "weekdays".into()))),
            Some((Calendar::Months { .. }, period)) => (Reckoning::Dates, Some((period, "months".into()))),
        };
        let mut unseen = Vec::new();
        if frames.image_shape().is_none() && frames.has_gaps() {
            let bits =
                |eight: &[f64]| eight.iter().rfold(0, |bits, value| bits << 1 | u8::from(value.is_nan()));
            unseen = frames.values().to_vec::<f64>().chunks(8).map(bits).collect();
        }
        let file = |name: &String| Path::new(name).file_name().map(|file| file.to_string_lossy().into());
        Self {
            name: source.name.as_ref().and_then(file),
            reckoning,
            step: step.filter(|(length, _)| *length > 0.0),
            first: source.first,
            stamps: stamps.map_or_else(Vec::new, |stamps| stamps.times.to_vec()),
            unseen,
        }
    }

    /// Of single `frames` from one recording, which need not be neighbours.
    pub fn joined<'a>(frames: impl Iterator<Item = &'a Sequence>) -> Self {
        let each: Vec<Self> = frames.map(Self::of).collect();
        let stamps = each.iter().map(|own| own.time(0)).collect();
        Self { stamps, unseen: Vec::new(), ..each.into_iter().next().unwrap_or_default() }
    }

    /// The time of its `frame`.
    pub fn time(&self, frame: usize) -> f64 {
        let counted = (self.first as f64 + frame as f64) * self.step.as_ref().map_or(1.0, |step| step.0);
        self.stamps.get(frame).copied().unwrap_or(counted)
    }

    /// Whether the value with this `index`, counted frame after frame, was seen.
    pub fn was_seen(&self, index: usize) -> bool {
        self.unseen.get(index / 8).is_none_or(|bits| bits >> (index % 8) & 1 == 0)
    }
}
