//! Alarms for frames that a model does not expect, grouped into events.

mod events;

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};

pub use events::{Cause, Event, Place};

use self::events::Events;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::novelty::{Normal, Watch};
use crate::sequence::{Clock, Sequence};

/// The share of normal frames that raise an alarm, unless another is asked for.
pub const FALSE_ALARM_RATE: f64 = 0.001;

/// What a [`Detector`] made of some frames.
#[derive(Clone, Debug)]
pub struct Detection {
    /// How far each frame strayed, in standard deviations above what held-out normal frames did.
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
    watch: Watch,
    threshold: f64,
    events: Events,
    clock: Clock,
}

fn normal(model: &Model) -> Result<&Normal> {
    let none = || {
        Error::Usage(
            "this model held no frames out, so it has no threshold; fit it on its own, without --paper"
                .into(),
        )
    };
    model.whole()?.normal.as_ref().ok_or_else(none)
}

impl Model {
    /// A detector under which about a share `false_alarm_rate` of normal frames raise an alarm.
    pub fn detector(&self, false_alarm_rate: f64) -> Result<Detector> {
        let normal = normal(self)?;
        // The levels come from a finite sample of frames that are not independent, so the quantile is Student's.
        let quantile = StudentsT::new(0.0, 1.0, (normal.frames as f64 / 2.0).max(6.0))
            .ok()
            .filter(|_| (1e-12..=0.5).contains(&false_alarm_rate));
        let quantile = quantile.ok_or_else(|| {
            Error::Usage(format!(
                "--false-alarm-rate {false_alarm_rate} is past the limit: it must be from 1e-12 to 0.5"
            ))
        })?;
        // The signs share the rate.
        let threshold = -quantile.inverse_cdf(false_alarm_rate / normal.signs() as f64);
        Ok(Detector {
            model: self.clone(),
            watch: Watch::new(&self.whole()?.process),
            threshold,
            events: Events::default(),
            clock: Clock::default(),
        })
    }

    /// The score and alarm of every frame, and every event.
    pub fn detect(&self, sequence: &Sequence, false_alarm_rate: f64) -> Result<Detection> {
        let mut detector = self.detector(false_alarm_rate)?;
        let mut detection = detector.push(sequence)?;
        detection.events.extend(detector.finish());
        Ok(detection)
    }
}

impl Detector {
    /// Takes the next frames, one or many.
    pub fn push(&mut self, frames: &Sequence) -> Result<Detection> {
        let (model, input) = (self.model.clone(), self.model.admit(frames)?);
        let (whole, normal) = (model.whole()?, normal(&model)?);
        let (mut scores, mut heat, mut events) = (Vec::new(), Vec::new(), Vec::new());
        for batch in whole.basis.units.batches(&input) {
            model.progress.check()?;
            let reduced = whole.basis.units.reduce(&batch);
            let measured = whole.basis.measure_both(&batch, &reduced, &mut self.clock)?;
            let strayed = self.watch.push(&whole.process, &whole.basis, &reduced, &measured)?;
            let strayed = strayed.into_par_iter().with_min_len(1 + 4096 / batch.width());
            for novelty in strayed.map(|frame| normal.compare(&frame, &whole.basis)).collect::<Vec<_>>() {
                // A frame that is wholly missing is as usual as can be known.
                let score = novelty
                    .excesses
                    .iter()
                    .copied()
                    .reduce(f64::max)
                    .filter(|score| !score.is_nan())
                    .unwrap_or(0.0);
                events.extend(
                    self.events.push(score, score > self.threshold, &novelty).map(|open| open.close(&model)),
                );
                heat.extend(novelty.map.iter().map(|ratio| ratio.sqrt()));
                scores.push(score);
            }
        }
        let shape = whole
            .basis
            .units
            .picture()
            .map_or_else(|| model.shape().to_vec(), |[height, width, _]| vec![height, width]);
        let heat = Sequence::new(heat, &shape)?.with_source(crate::Source {
            depth: None,
            stamps: input.source.stamps.clone(),
            stack: None,
            video: None,
            ..input.source.for_new_frames()
        });
        Ok(Detection {
            alarms: scores.iter().map(|&score| score > self.threshold).collect(),
            scores,
            threshold: self.threshold,
            heat,
            events,
        })
    }

    /// The event that is still open when the frames end, if there is one.
    pub fn finish(self) -> Option<Event> {
        self.events.finish().map(|open| open.close(&self.model))
    }
}
