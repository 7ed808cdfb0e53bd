//! A belief that is one Gaussian, under any [`Transition`].

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;

use super::belief::{Belief, Ensemble, Likelihood, Message, Moments, Reading, Record};
use super::recursion::{Backward, Riccati};
use crate::error::Result;
use crate::gaussian::factor::add_product;
use crate::gaussian::standard_normal;
use crate::linalg::{mul, nearest_factor, translate};
use crate::sensor::Channel;
use crate::state_space::{Breaks, Step, Transition};

#[derive(Clone)]
pub(crate) struct Kalman {
    transition: Arc<dyn Transition>,
    /// The predicted state.
    mean: DVector<f64>,
    covariance: Riccati,
    message: Option<Message>,
}

impl Kalman {
    pub fn new(transition: Arc<dyn Transition>) -> Self {
        let (mean, covariance) = transition.start();
        Self {
            covariance: Riccati::new(covariance, transition.readout(), None),
            transition,
            mean,
            message: None,
        }
    }

    fn filtered_mean(&self) -> DVector<f64> {
        let mut mean = self.mean.clone();
        if let Some(message) = &self.message {
            add_product(mean.as_mut_slice(), 1.0, &self.covariance.cross, message.score.as_slice());
        }
        mean
    }

    fn with_covariance(&self, state: DMatrix<f64>, past: bool) -> Riccati {
        Riccati::new(state, self.transition.readout(), self.covariance.motion.clone().filter(|_| past))
    }
}

impl Record {
    /// The frame's score, as the one path of a backward pass.
    pub fn scores(&self) -> Option<DMatrix<f64>> {
        let score = &self.message.as_ref()?.score;
        Some(DMatrix::from_column_slice(score.len(), 1, score.as_slice()))
    }
}

impl Belief for Kalman {
    fn boxed(&self) -> Box<dyn Belief> {
        Box::new(self.clone())
    }

    fn is_continuous(&self) -> bool {
        self.transition.is_continuous()
    }

    fn is_linear(&self) -> bool {
        self.transition.is_linear()
    }

    fn predict(&mut self, step: &Step) -> Result<()> {
        self.mean = self.filtered_mean();
        self.message = None;
        let filtered = (!self.transition.is_linear()).then(|| self.covariance.filtered());
        let motion = self.transition.advance(step, &mut self.mean, filtered.as_ref())?;
        self.covariance.advance(motion, self.transition.readout(), filtered);
        Ok(())
    }

    fn predicted(&self) -> Moments {
        Moments {
            mean: self.transition.readout().apply(&self.mean),
            covariance: self.covariance.latent.clone(),
        }
    }

    fn filtered(&self, with_covariance: bool) -> Moments {
        let predicted = self.predicted();
        self.message.as_ref().map_or(predicted.clone(), |message| predicted.given(message, with_covariance))
    }

    /// With a past, the state keeps its mean and gains the covariance of all states. So a sharp turn
    /// inside a gap is still filled from both sides.
    fn restarted(&self, past: bool) -> Option<Box<dyn Belief>> {
        let Breaks::Restart(anywhere) = self.transition.breaks() else { return None };
        let carried = self.covariance.filtered();
        // A state that has run away is no guide to the next.
        let past = past
            && anywhere.leading(1).covariance()[(0, 0)] * 100.0 > (self.mean[0] - anywhere.mean[0]).powi(2);
        let state = if past { carried + anywhere.covariance() } else { anywhere.covariance() };
        let mean = if past { &self.mean } else { &anywhere.mean };
        Some(Box::new(Self {
            mean: mean.clone(),
            covariance: self.with_covariance(state, past),
            ..self.clone()
        }))
    }

    fn has_levels(&self) -> bool {
        matches!(self.transition.breaks(), Breaks::Levels(_))
    }

    fn widen(&mut self, factor: f64) {
        if self.has_levels() {
            self.covariance = self.with_covariance(self.covariance.filtered() * factor, true);
        }
    }

    fn step_level(&mut self, latent: usize, shift: f64, variance: f64) {
        let Breaks::Levels(levels) = self.transition.breaks() else { return };
        let (place, weight) = levels[latent];
        let mut state = self.covariance.filtered();
        state[(place, place)] += variance / (weight * weight);
        self.mean[place] += shift / weight;
        self.covariance = self.with_covariance(state, true);
    }

    fn update(&mut self, likelihood: &mut dyn Likelihood, index: usize, reading: &Reading) -> Result<Record> {
        let predicted = self.predicted();
        self.message =
            (reading.seen() > 0).then(|| likelihood.condition(index, &predicted, reading)).transpose()?;
        self.covariance.information = self.message.as_ref().map(|message| message.information.clone());
        Ok(Record {
            motion: self.covariance.motion.clone(),
            predicted,
            cross: self.covariance.cross.clone(),
            message: self.message.clone(),
            anchors: Vec::new(),
        })
    }

    fn smooth(&self, records: &[&Record], with_covariance: bool) -> Vec<Moments> {
        let mut backward = Backward::new(self.transition.readout(), 1, with_covariance);
        let step = |&record| {
            let smoothing = backward.step(record, Record::scores(record));
            Moments {
                mean: &record.predicted.mean + smoothing.shift.column(0),
                covariance: smoothing.covariance,
            }
        };
        let mut path: Vec<Moments> = records.iter().rev().map(step).collect();
        path.reverse();
        path
    }

    fn ensemble(&self, count: usize, temperature: f64, mut rng: StdRng) -> Box<dyn Ensemble> {
        let factor = nearest_factor(&self.covariance.filtered());
        let mut states = mul(&factor, &standard_normal(factor.ncols(), count, &mut rng));
        translate(&mut states, 1.0, &self.filtered_mean());
        Box::new(Draws { transition: self.transition.clone(), states, temperature, rng })
    }
}

struct Draws {
    transition: Arc<dyn Transition>,
    states: DMatrix<f64>,
    temperature: f64,
    rng: StdRng,
}

impl Ensemble for Draws {
    fn advance(&mut self, step: &Step) -> DMatrix<f64> {
        self.transition.draw(step, &mut self.states, self.temperature, &mut self.rng);
        self.transition.readout().times(&self.states)
    }

    fn take_steps(&mut self, sensors: &[Channel]) {
        let Breaks::Levels(levels) = self.transition.breaks() else { return };
        for (&(place, weight), sensor) in levels.iter().zip(sensors).filter(|(_, own)| own.steps.was_seen()) {
            for level in self.states.row_mut(place).iter_mut() {
                *level += self.temperature * sensor.steps.draw(&mut self.rng) / weight;
            }
        }
    }
}
