//! Alarms for frames that a model does not expect, grouped into events.

mod events;
mod scores;

use std::collections::VecDeque;

use statrs::distribution::{ContinuousCDF, StudentsT};

pub use events::{Event, Place};

use self::events::Events;
use self::scores::{Judged, Scorer};
use crate::error::{Error, Result};
use crate::model::Model;
pub use crate::model::novelty::Cause;
use crate::model::novelty::{Baseline, Comparison, Normal, Novelty, Sign};
use crate::sequence::{Sequence, Source};

/// The share of normal frames that raise an alarm, unless another is asked for.
pub const FALSE_ALARM_RATE: f64 = 0.001;

/// The most frames that are measured at one time.
const BATCH: usize = 4096;

/// What a [`Detector`] made of some frames.
#[derive(Clone, Debug)]
pub struct Detection {
    /// How far each frame strayed, in standard deviations above what normal frames did.
    pub scores: Vec<f64>,
    /// Whether each score is above the threshold.
    pub alarms: Vec<bool>,
    /// The score above which there is an alarm.
    pub threshold: f64,
    /// The size of each frame's error over the usual one: for each channel, or as a reduced picture.
    pub heat: Sequence,
    /// The events that ended in these frames.
    pub events: Vec<Event>,
}

/// Watches a sequence as it arrives, in constant memory.
///
/// ```
/// # use framefold::{Model, Settings, scenes};
/// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
/// let mut detector = model.detector(framefold::FALSE_ALARM_RATE)?;
/// detector.push(&scenes::roll(300, 1).frames.slice(0..50))?;
/// let fault = detector.push(&framefold::Sequence::new(vec![50.0, 0.0, 0.0], &[3])?)?;
/// assert!(fault.alarms[0] && detector.finish().is_some());
/// # Ok::<(), framefold::Error>(())
/// ```
pub struct Detector {
    model: Model,
    comparison: Comparison,
    signs: Vec<Sign>,
    scorer: Scorer,
    /// The frames that have no score yet.
    waiting: VecDeque<Novelty>,
    threshold: f64,
    events: Events,
}

impl Model {
    /// A detector under which about a share `false_alarm_rate` of normal frames raise an alarm. It
    /// judges each frame as it comes, by the past alone.
    pub fn detector(&self, false_alarm_rate: f64) -> Result<Detector> {
        Detector::new(self, false_alarm_rate, false)
    }

    /// The score and alarm of every frame, and every event. A frame of a series is judged by the windows
    /// on both sides of it, which finds more faults than a [`Detector`] does, and where they begin.
    pub fn detect(&self, sequence: &Sequence, false_alarm_rate: f64) -> Result<Detection> {
        let mut detector = Detector::new(self, false_alarm_rate, true)?;
        let mut detection = detector.push(sequence)?;
        let rest = detector.flush()?;
        detection.scores.extend(rest.scores);
        detection.alarms.extend(rest.alarms);
        detection.events.extend(rest.events.into_iter().chain(detector.finish()));
        Ok(detection)
    }
}

impl Detector {
    /// One that `waits` gives a frame its score only when the windows that hold it have ended, or at [`flush`](Self::flush).
    pub(crate) fn new(model: &Model, rate: f64, waits: bool) -> Result<Self> {
        if !(1e-12..=0.5).contains(&rate) {
            return Err(Error::Usage(format!(
                "--false-alarm-rate {rate} is past the limit: it must be from 1e-12 to 0.5"
            )));
        }
        let (normal, baseline) = Normal::of(model)?;
        let signs = baseline.signs();
        let scorer = Scorer::new(signs.clone(), waits);
        let threshold = match baseline {
            Baseline::Series(_, stretches) => scorer.threshold(stretches, rate),
            // A few hundred pictures, which are not independent, show nothing of the tail. The signs share the rate.
            Baseline::Scene(_) => StudentsT::new(0.0, 1.0, (normal.frames as f64 / 2.0).max(6.0))
                .map(|student| -student.inverse_cdf(rate / signs.len() as f64))
                .map_err(|error| Error::Numerical(error.to_string()))?,
        };
        Ok(Self {
            model: model.clone(),
            comparison: Comparison::new(model)?,
            signs,
            scorer,
            waiting: VecDeque::new(),
            threshold,
            events: Events::default(),
        })
    }

    /// The score above which there is an alarm.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// Takes the next frames, one or many.
    pub fn push(&mut self, frames: &Sequence) -> Result<Detection> {
        let model = self.model.clone();
        let input = model.admit(frames)?;
        let mut detection = self.detection()?;
        let mut heat = Vec::new();
        for batch in model.whole()?.basis.units.batches(&input) {
            for start in (0..batch.len()).step_by(BATCH) {
                model.progress.check()?;
                for novelty in
                    self.comparison.push(&model, &batch.slice(start..batch.len().min(start + BATCH)))?
                {
                    heat.extend(novelty.map.iter().map(|ratio| ratio.sqrt()));
                    let judged = self.scorer.push(&novelty.excesses);
                    self.waiting.push_back(novelty);
                    judged.into_iter().for_each(|judged| self.settle(judged, &mut detection));
                }
            }
        }
        let source = Source {
            depth: None,
            stamps: input.source.stamps.clone(),
            stack: None,
            video: None,
            ..input.source.for_new_frames()
        };
        detection.heat = Sequence::new(heat, detection.heat.shape())?.with_source(source);
        Ok(detection)
    }

    /// The scores of the frames that still wait. Their heat has been given.
    pub(crate) fn flush(&mut self) -> Result<Detection> {
        let mut detection = self.detection()?;
        while let Some(judged) = self.scorer.next() {
            self.settle(judged, &mut detection);
        }
        Ok(detection)
    }

    /// One of no frames.
    fn detection(&self) -> Result<Detection> {
        let picture = self.model.whole()?.basis.units.picture();
        let shape =
            picture.map_or_else(|| self.model.shape().to_vec(), |[height, width, _]| vec![height, width]);
        let heat = Sequence::new(Vec::<f32>::new(), &shape)?;
        Ok(Detection {
            scores: Vec::new(),
            alarms: Vec::new(),
            threshold: self.threshold,
            heat,
            events: Vec::new(),
        })
    }

    /// Gives the earliest frame that waits its score.
    fn settle(&mut self, judged: Judged, detection: &mut Detection) {
        let Some(novelty) = self.waiting.pop_front() else { return };
        let score = judged.score(self.threshold);
        let alarm = score > self.threshold;
        // A wrong look or a standstill upsets the prediction too, so either need not be the strongest sign.
        let seen = |cause: &Cause| {
            let mut signs = self.signs.iter().zip(&novelty.excesses);
            signs.any(|(sign, &excess)| sign.cause == *cause && f64::from(excess) > self.threshold)
        };
        let cause = alarm.then(|| {
            [Cause::Appearance, Cause::Calm].into_iter().find(seen).unwrap_or(self.signs[judged.sign].cause)
        });
        detection
            .events
            .extend(self.events.push(score, cause, &novelty.map).map(|open| open.close(&self.model)));
        detection.scores.push(score);
        detection.alarms.push(alarm);
    }

    /// The event that is still open when the frames end, if there is one.
    pub fn finish(self) -> Option<Event> {
        self.events.finish().map(|open| open.close(&self.model))
    }
}
