//! A process run over frames: one pass for each of its independent parts, joined into whole frames.

use std::borrow::Cow;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;
use rayon::prelude::*;

use super::{Process, Remainder, Update};
use crate::basis::Measurement;
use crate::error::Result;
use crate::generator::{Refined, Refiner};
use crate::inference::{Charts, Direct, Estimate, Frame, Future, Iterated, Likelihood, Pass, Term};
use crate::sensor::{Tracking, unwrap_angle};

/// The frames from which a smoother learns the level of the noise at its start.
const WARM_UP: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Filtering,
    Smoothing,
    /// Frames are held to the noise that was learned.
    Scoring,
    /// The same, and predictions keep their whole covariance.
    Watching,
}

/// What is wanted of each frame, beside its evidence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Nothing,
    Prediction,
    Filtered { with_variances: bool },
}

pub(crate) struct Outcome {
    /// Its evidence is in the input's units.
    pub term: Term,
    pub estimate: Option<Estimate>,
}

/// A frame with its angles unwrapped and its inputs set apart.
pub(super) struct Ready {
    measurement: Measurement,
    pub inputs: Vec<f64>,
    extra: f64,
    /// The log density of the remainder, and the change of units.
    log_rest: f64,
}

impl Ready {
    pub fn of(&self, channels: Option<&[usize]>) -> Cow<'_, Measurement> {
        match channels.filter(|channels| channels.len() < self.measurement.values.len()) {
            Some(channels) => Cow::Owned(self.measurement.select(channels)),
            None => Cow::Borrowed(&self.measurement),
        }
    }

    pub fn frame<'a>(&'a self, own: &'a Measurement) -> Frame<'a> {
        Frame { extra: self.extra, inputs: &self.inputs, ..Frame::of(own) }
    }
}

pub(super) struct Part {
    /// None for all coordinates.
    pub channels: Option<Vec<usize>>,
    pub pass: Pass,
}

impl Part {
    fn step(&mut self, ready: &Ready, wanted: Wanted) -> Result<Outcome> {
        let own = ready.of(self.channels.as_deref());
        let frame = ready.frame(&own);
        self.pass.predict(frame.length, frame.inputs)?;
        let prediction = (wanted == Wanted::Prediction).then(|| self.pass.expected()).transpose()?;
        let term = self.pass.update(&frame)?;
        let estimate = match wanted {
            Wanted::Filtered { with_variances } => Some(self.pass.filtered(&frame, with_variances)?),
            _ => prediction,
        };
        Ok(Outcome { term, estimate })
    }
}

pub(crate) struct Run {
    process: Process,
    pub(super) parts: Vec<Part>,
    remainder: Remainder,
    inputs: Vec<f64>,
    /// The last value of each channel, near which an angle is unwrapped.
    last: Vec<f64>,
}

/// The frames after those that a run has seen.
pub(crate) struct Ahead {
    futures: Vec<Future>,
    inputs: Vec<f64>,
}

impl Process {
    fn likelihood(&self, purpose: Purpose, refiner: Option<&Arc<Refiner>>) -> Box<dyn Likelihood> {
        let charts = Charts::new(self.atlas.clone(), purpose == Purpose::Watching || self.sensors.is_empty());
        match &self.update {
            Update::Charts => Box::new(charts),
            Update::Own(own) => {
                Box::new(Iterated { observation: own.0.clone(), refined: None, charts: None, index: 0 })
            }
            Update::Unscented(plain) => Box::new(Iterated {
                observation: plain.clone(),
                refined: refiner
                    .map(|refiner| Arc::new(Refined { plain: plain.clone(), refiner: refiner.clone() }) as _),
                charts: Some(charts),
                index: 0,
            }),
        }
    }

    /// A run at the start of a sequence. With a `refiner`, an unscented update sees the refined ĝ.
    pub fn run(&self, purpose: Purpose, refiner: Option<&Arc<Refiner>>) -> Run {
        let is_watching = purpose == Purpose::Watching;
        let adapts = !is_watching && purpose != Purpose::Scoring;
        let is_smoothing = purpose == Purpose::Smoothing;
        let part = |(index, belief)| {
            let group: Option<&Arc<crate::prior::Chains>> = self.prior.groups().get(index);
            let (likelihood, sensors) = match group {
                Some(group) => (
                    Box::new(Direct::new(DMatrix::from_diagonal(&group.noise), group.freedom, is_watching))
                        as _,
                    group.channels.iter().map(|&channel| self.sensors[channel].clone()).collect(),
                ),
                None => (self.likelihood(purpose, refiner), self.sensors.clone()),
            };
            let size = group.map_or(self.atlas.size(), |group| group.channels.len());
            let tracking =
                (!sensors.is_empty()).then(|| Tracking::new(sensors, group.is_some() && !is_watching));
            let mut pass = Pass::new(belief, likelihood, tracking, size, is_smoothing);
            pass.adapts = adapts;
            Part { channels: group.map(|group| group.channels.clone()), pass }
        };
        Run {
            parts: self.prior.beliefs(is_smoothing).into_iter().enumerate().map(part).collect(),
            remainder: Remainder { level: self.remainder },
            inputs: Vec::new(),
            last: vec![0.0; self.sensors.len()],
            process: self.clone(),
        }
    }

    /// Each frame without its noise, given all of them.
    pub fn smooth(
        &self,
        frames: Vec<Measurement>,
        with_variances: bool,
        refiner: Option<&Arc<Refiner>>,
    ) -> Result<Vec<Estimate>> {
        let mut run = self.run(Purpose::Smoothing, refiner);
        if !self.sensors.is_empty() {
            let mut trial = self.run(Purpose::Filtering, None);
            let seen = frames.iter().skip_while(|frame| frame.seen() == 0);
            trial.advance(seen.take(WARM_UP).cloned().collect(), Wanted::Nothing)?;
            run.parts
                .iter_mut()
                .zip(&trial.parts)
                .for_each(|(part, trial)| part.pass.take_noise_from(&trial.pass));
        }
        let frames: Vec<Ready> = frames.into_iter().map(|frame| run.ready(frame)).collect();
        let smooth = |mut part: Part| {
            let own: Vec<_> = frames.iter().map(|ready| ready.of(part.channels.as_deref())).collect();
            let seen = || frames.iter().zip(&own).map(|(ready, own)| ready.frame(own));
            seen().try_for_each(|frame| part.pass.step(&frame).map(drop))?;
            Ok(part.pass.smooth(seen(), with_variances)?.into_iter())
        };
        let mut parts = run.parts.into_par_iter().map(smooth).collect::<Result<Vec<_>>>()?;
        let join = |ready: &Ready| {
            self.join(parts.iter_mut().filter_map(Iterator::next), &ready.inputs, ready.extra)
        };
        Ok(frames.iter().map(join).collect())
    }

    /// The whole frame, from the estimate of each part.
    pub(super) fn join(
        &self,
        mut parts: impl Iterator<Item = Estimate>,
        inputs: &[f64],
        extra: f64,
    ) -> Estimate {
        let size = self.atlas.size();
        let mut whole = if self.prior.groups().is_empty() {
            parts.next().unwrap_or_default()
        } else {
            Estimate::default()
        };
        for (group, part) in self.prior.groups().iter().zip(parts) {
            let pairs = [
                (&mut whole.coordinates, part.coordinates),
                (&mut whole.variances, part.variances),
                (&mut whole.noise, part.noise),
            ];
            for (all, own) in pairs.into_iter().filter(|(_, own)| !own.is_empty()) {
                if all.is_empty() {
                    *all = DVector::zeros(size);
                }
                group.channels.iter().zip(&own).for_each(|(&channel, value)| all[channel] = *value);
            }
            if let Some(own) = part.factor {
                let all = whole.factor.get_or_insert_with(|| DMatrix::zeros(size, size));
                for (&column, values) in group.channels.iter().zip(own.column_iter()) {
                    group.channels.iter().zip(&values).for_each(|(&row, value)| all[(row, column)] = *value);
                }
            }
        }
        self.add_inputs(&mut whole.coordinates, inputs);
        if !self.prior.groups().is_empty() {
            self.leave_logarithms(&mut whole);
            whole.latent = self.project(&whole.coordinates);
        }
        Estimate { extra, ..whole }
    }

    /// Takes each channel that has a logarithmic scale back to its own.
    fn leave_logarithms(&self, estimate: &mut Estimate) {
        let scales = self.sensors.iter().enumerate().filter_map(|(i, sensor)| Some((i, sensor.logarithm?)));
        for (i, scale) in scales {
            let mean = estimate.coordinates[i];
            let variances = [estimate.variances.get_mut(i), estimate.noise.get_mut(i)];
            let stretch = scale.stretch(mean, variances.iter().flatten().map(|own| **own).sum());
            variances.into_iter().flatten().for_each(|variance| *variance *= stretch * stretch);
            estimate.factor.iter_mut().for_each(|factor| factor.row_mut(i).scale_mut(stretch));
            estimate.coordinates[i] = scale.value(mean, self.atlas.charts[0].noise[i]);
        }
    }

    fn add_inputs(&self, coordinates: &mut DVector<f64>, recent: &[f64]) {
        let Some(inputs) = &self.inputs else { return };
        *coordinates += inputs.offset(recent, coordinates.len());
        inputs.channels.iter().zip(recent).for_each(|(&channel, value)| coordinates[channel] = *value);
    }
}

impl Run {
    /// The remainder is scored first. It then tells the noise level of this very frame, and the
    /// product p(remainder | past) p(coordinates | remainder, past) is still a density.
    pub(super) fn ready(&mut self, mut frame: Measurement) -> Ready {
        for (channel, sensor) in self.process.sensors.iter().enumerate() {
            if let Some(([_, turn], value)) = sensor.angle.zip(frame.value(channel)) {
                self.last[channel] = unwrap_angle(value, self.last[channel], turn);
                frame.values[channel] = self.last[channel];
            }
            if let Some((scale, value)) = sensor.logarithm.zip(frame.value(channel)) {
                frame.values[channel] = scale.apply(value);
                frame.log_jacobian += scale.log_slope(value);
            }
        }
        self.process.inputs.iter().for_each(|inputs| inputs.take(&mut frame, &mut self.inputs));
        Ready {
            extra: (frame.remainder / frame.remainder_dim.max(1) as f64 - self.process.remainder).max(0.0),
            log_rest: frame.log_jacobian + self.remainder.score(&frame),
            inputs: self.inputs.clone(),
            measurement: frame,
        }
    }

    /// Takes in the next frames.
    pub fn advance(&mut self, frames: Vec<Measurement>, wanted: Wanted) -> Result<Vec<Outcome>> {
        let frames: Vec<Ready> = frames.into_iter().map(|frame| self.ready(frame)).collect();
        let run = |part: &mut Part| {
            Ok(frames.iter().map(|ready| part.step(ready, wanted)).collect::<Result<Vec<_>>>()?.into_iter())
        };
        let mut parts = self.parts.par_iter_mut().map(run).collect::<Result<Vec<_>>>()?;
        let join = |ready: &Ready| {
            let mut term = Term { log_evidence: ready.log_rest, ..Term::default() };
            let mut estimates = Vec::new();
            for outcome in parts.iter_mut().filter_map(Iterator::next) {
                term += outcome.term;
                estimates.extend(outcome.estimate);
            }
            let estimate = (!estimates.is_empty())
                .then(|| self.process.join(estimates.into_iter(), &ready.inputs, ready.extra));
            Outcome { term, estimate }
        };
        Ok(frames.iter().map(join).collect())
    }

    /// What follows the frames so far. Where it has no closed form, so many `paths` stand for it.
    pub fn ahead(&self, paths: usize) -> Ahead {
        Ahead {
            futures: self.parts.iter().map(|part| part.pass.future(paths)).collect(),
            inputs: self.inputs.clone(),
        }
    }

    /// The next frame of `ahead`, which has these `inputs`.
    pub fn forecast(&mut self, ahead: &mut Ahead, inputs: &[f64]) -> Result<Estimate> {
        self.process.inputs.iter().for_each(|known| known.push(&mut ahead.inputs, present(inputs)));
        let each = self
            .parts
            .iter_mut()
            .zip(&mut ahead.futures)
            .map(|(part, future)| part.pass.ahead(future, &ahead.inputs));
        Ok(self.process.join(each.collect::<Result<Vec<_>>>()?.into_iter(), &ahead.inputs, 0.0))
    }

    /// One draw of the future. From each step's inputs it gives the latents, and under a linear
    /// atlas the coordinates below them. `temperature` scales each step's noise.
    pub fn path(&self, temperature: f64, seed: u64) -> impl FnMut(&[f64]) -> DVector<f64> + use<> {
        let mut seeds = StdRng::seed_from_u64(seed);
        let mut parts: Vec<_> =
            self.parts.iter().map(|part| part.pass.path(temperature, seeds.random())).collect();
        let process = self.process.clone();
        let mut recent = self.inputs.clone();
        move |inputs| {
            process.inputs.iter().for_each(|known| known.push(&mut recent, present(inputs)));
            let is_linear = process.atlas.is_linear();
            let draws = parts.iter_mut().map(|draw| {
                let latent = draw(&recent);
                let coordinates = match process.prior.groups() {
                    [] if is_linear => {
                        process.atlas.charts[0].columns.columns(0, 1 + latent.len())
                            * latent.clone().insert_row(0, 1.0)
                    }
                    [] => DVector::zeros(0),
                    _ => latent.clone(),
                };
                Estimate { latent, coordinates, ..Estimate::default() }
            });
            let whole = process.join(draws, &recent, 0.0);
            [whole.latent.as_slice(), whole.coordinates.as_slice()].concat().into()
        }
    }
}

fn present(values: &[f64]) -> impl Iterator<Item = Option<f64>> {
    values.iter().map(|&value| (!value.is_nan()).then_some(value))
}
