//! Groups alarms that come close together, and says what went wrong and where.

use serde::Serialize;

use crate::linalg::smallest;
use crate::model::Model;
use crate::model::novelty::Cause;

/// An event ends after this many frames with no alarm.
const PATIENCE: usize = 10;
/// A place is named if its error is at least this share of the worst one's.
const NOTABLE: f32 = 0.3;

/// Where the errors of an event were largest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// The channels of a series, worst first, by name or else by number.
    Channels(Vec<String>),
    /// A rectangle of a video: left, top, width and height in pixels.
    Rectangle([usize; 4]),
}

/// A run of alarms.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// The first frame with an alarm.
    pub first: usize,
    /// The last frame with an alarm.
    pub last: usize,
    /// The highest score.
    pub peak: f64,
    /// What kind of fault it was.
    pub cause: Cause,
    /// Where it was.
    pub place: Place,
}

impl std::fmt::Display for Event {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = match self.cause {
            Cause::Motion => "unexpected motion",
            Cause::Drift => "drift",
            Cause::Appearance => "unexpected appearance",
            Cause::Shape => "unfamiliar shape",
            Cause::Calm => "too calm",
        };
        write!(out, "frames {}-{}: {cause}, score {:.1}, ", self.first, self.last, self.peak)?;
        match &self.place {
            Place::Channels(names) => write!(out, "in {}", names.join(", ")),
            Place::Rectangle([left, top, width, height]) => write!(out, "at {width}x{height}+{left}+{top}"),
        }
    }
}

/// An event so far.
pub(super) struct Open {
    first: usize,
    last: usize,
    peak: f64,
    /// Over the frames with an alarm: how many each kind of sign raised, and each place's largest error.
    votes: Vec<(Cause, usize)>,
    map: Vec<f32>,
}

impl Open {
    pub fn close(self, model: &Model) -> Event {
        let least = NOTABLE * self.map.iter().copied().fold(0.0, f32::max);
        let mut notable =
            smallest(&self.map.iter().map(|&top| -f64::from(top)).collect::<Vec<_>>(), self.map.len());
        notable.retain(|&place| self.map[place] >= least);
        let place = match (model.whole().ok().and_then(|whole| whole.basis.units.picture()), model.shape()) {
            (Some([rows, columns, _]), &[height, width, ..]) => {
                let extent = |places: Vec<usize>, count: usize, pixels: usize| {
                    let first = places.iter().min().unwrap_or(&0) * pixels / count;
                    let last = (places.iter().max().unwrap_or(&0) + 1) * pixels / count;
                    (first, last - first)
                };
                let (left, width) =
                    extent(notable.iter().map(|place| place % columns).collect(), columns, width);
                let (top, height) =
                    extent(notable.iter().map(|place| place / columns).collect(), rows, height);
                Place::Rectangle([left, top, width, height])
            }
            _ => Place::Channels(
                notable
                    .iter()
                    .take(5)
                    .map(|&i| {
                        model.channels().map_or_else(|| format!("channel {i}"), |names| names[i].clone())
                    })
                    .collect(),
            ),
        };
        let cause =
            self.votes.iter().max_by_key(|(_, count)| *count).map_or(Cause::Motion, |(cause, _)| *cause);
        Event { first: self.first, last: self.last, peak: self.peak, cause, place }
    }
}

#[derive(Default)]
pub(super) struct Events {
    frames: usize,
    open: Option<Open>,
}

impl Events {
    /// Takes the next frame, with the kind of sign that raised an `alarm`, and returns the event that it ends, if any.
    pub fn push(&mut self, score: f64, alarm: Option<Cause>, map: &[f32]) -> Option<Open> {
        let frame = self.frames;
        self.frames += 1;
        if let Some(cause) = alarm {
            let fresh =
                || Open { first: frame, last: frame, peak: score, votes: Vec::new(), map: map.to_vec() };
            let open = self.open.get_or_insert_with(fresh);
            open.last = frame;
            open.peak = open.peak.max(score);
            match open.votes.iter_mut().find(|(own, _)| *own == cause) {
                Some((_, count)) => *count += 1,
                None => open.votes.push((cause, 1)),
            }
            open.map.iter_mut().zip(map).for_each(|(top, ratio)| *top = top.max(*ratio));
        }
        self.open.take_if(|open| frame >= open.last + PATIENCE)
    }

    pub fn finish(self) -> Option<Open> {
        self.open
    }
}
