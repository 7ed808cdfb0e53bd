//! Groups alarms that come close together, and says what went wrong and where.

use serde::Serialize;

use crate::linalg::smallest;
use crate::model::Model;
use crate::model::novelty::Novelty;

/// An event ends after this many frames with no alarm.
const PATIENCE: usize = 10;
/// A place is named if its error is at least this share of the worst one's.
const NOTABLE: f32 = 0.3;

/// The sign that was strongest in an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// Frames were not where the dynamics predicted them.
    Motion,
    /// Predictions kept erring in one direction.
    Drift,
    /// A part of the picture looked wrong.
    Appearance,
}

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
    /// Over the frames with an alarm: each sign's sum, and each place's largest error.
    excesses: Vec<f64>,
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
                    let (first, last) = (
                        places.iter().min().unwrap_or(&0) * pixels / count,
                        (places.iter().max().unwrap_or(&0) + 1) * pixels / count,
                    );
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
        // A wrong look upsets the prediction too, so it need not be the stronger sign.
        let cause = match place {
            Place::Channels(_) if self.excesses[1] > self.excesses[0] => Cause::Drift,
            Place::Rectangle(_) if self.excesses[1] > 0.5 * self.excesses[0] => Cause::Appearance,
            _ => Cause::Motion,
        };
        Event { first: self.first, last: self.last, peak: self.peak, cause, place }
    }
}

#[derive(Default)]
pub(super) struct Events {
    frames: usize,
    open: Option<Open>,
}

impl Events {
    /// Takes the next frame, and returns the event that it ends, if any.
    pub fn push(&mut self, score: f64, alarm: bool, novelty: &Novelty) -> Option<Open> {
        let frame = self.frames;
        self.frames += 1;
        if alarm {
            let fresh = || Open {
                first: frame,
                last: frame,
                peak: score,
                excesses: vec![0.0; novelty.excesses.len()],
                map: vec![0.0; novelty.map.len()],
            };
            let open = self.open.get_or_insert_with(fresh);
            (open.last, open.peak) = (frame, open.peak.max(score));
            open.excesses.iter_mut().zip(&novelty.excesses).for_each(|(sum, excess)| *sum += excess);
            open.map.iter_mut().zip(&novelty.map).for_each(|(top, ratio)| *top = top.max(*ratio));
        }
        self.open.take_if(|open| frame >= open.last + PATIENCE)
    }

    pub fn finish(self) -> Option<Open> {
        self.open
    }
}
