//! The state of a series' sensors as frames come, and the ways in which a surprising frame may be explained.

use std::f64::consts::TAU;
use std::sync::Arc;

use nalgebra::DVector;

use super::Channel;
use crate::basis::Visibility;

/// A value within this many standard deviations of its prediction needs no explaining.
const SURPRISING: f64 = 2.5;
/// The chance that an outlier is followed by another.
const BURST: f64 = 0.3;
/// Values that stay astray for longer than this must be believed, unless they are gross.
const LONGEST_BURST: usize = 3;
/// An error this many times the signal's spread is no part of the signal's range.
const GROSS: f64 = 10.0;
/// The weight of the latest error in the running level of the errors.
const GAIN: f64 = 1.0 / 16.0;
/// A change in the noise is put forward once that level is out by this factor.
const OUT_BY: f64 = 2.5;
/// The log prior of a change in the noise, and that of each channel's new level.
const LOG_CHANGE: f64 = -5.0;
const LOG_LEVEL: f64 = -3.0;
/// The frames that a change has to prove itself, and the longest wait after one that did not.
const TRIAL: usize = 24;
const LONGEST_WAIT: usize = 512;

/// A seen value beside its prediction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    pub channel: usize,
    pub value: f64,
    pub error: f64,
    /// The error's variance, and the part of that which is noise.
    pub variance: f64,
    pub noise: f64,
}

/// One account of a frame. The values that it names are scored by `log_weight`, and the rest by the model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Explanation {
    pub log_weight: f64,
    pub outliers: Vec<Residual>,
    pub steps: Vec<Residual>,
    /// How far behind the best it may fall and still be worth following, beyond the usual margin.
    pub allowance: f64,
}

#[derive(Clone, Copy, Debug)]
struct State {
    /// The recent squared errors over their variances.
    excess: f64,
    /// The last value, if it was an outlier.
    outlier: Option<Residual>,
    /// The values in a row, from an outlier on, that have been astray.
    burst: usize,
    started: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Tracking {
    pub channels: Arc<[Channel]>,
    states: Vec<State>,
    /// One over how many times its usual variance each channel's noise now has, once any has changed.
    precisions: Option<Arc<DVector<f64>>>,
    /// Empty if no channel's errors come in spells.
    pub volatility: Vec<f64>,
    /// The frames until a change in the noise may be put forward again, the length of that wait, and the excess then.
    wait: usize,
    patience: usize,
    proposed: f64,
}

impl Tracking {
    /// The frames for which a change in the noise is followed beside its rival.
    pub const TRIAL: usize = TRIAL;

    /// With `spells`, errors are judged by the recent ones.
    pub fn new(channels: Arc<[Channel]>, spells: bool) -> Self {
        let spells = spells && channels.iter().any(|channel| channel.volatility.gain > 0.0);
        Self {
            states: vec![State { excess: 1.0, outlier: None, burst: 0, started: false }; channels.len()],
            volatility: vec![1.0; if spells { channels.len() } else { 0 }],
            channels,
            precisions: None,
            wait: 0,
            patience: TRIAL,
            proposed: 1.0,
        }
    }

    /// The same at the start of a sequence, with the noise at the levels that `other` has found.
    pub fn with_noise_of(self, other: &Self) -> Self {
        Self { precisions: other.precisions.clone(), ..self }
    }

    pub fn volatility_of(&self, channel: usize) -> f64 {
        self.volatility.get(channel).copied().unwrap_or(1.0)
    }

    /// How many times its usual variance the noise of `channel` has, at this `signal`.
    pub fn noise_of(&self, channel: usize, signal: f64) -> f64 {
        self.channels[channel].noise_at(signal) / self.precisions.as_ref().map_or(1.0, |all| all[channel])
    }

    /// The weights of a frame whose `signal` is about this, with these values left out.
    pub fn weigh(&self, given: &Visibility, signal: &DVector<f64>, left_out: &[Residual]) -> Visibility {
        if left_out.is_empty() && self.channels.iter().all(|channel| channel.growth == 0.0) {
            match (given, &self.precisions) {
                (_, None) => return given.clone(),
                (Visibility::Whole, Some(precisions)) => return Visibility::Weighted(precisions.clone()),
                _ => {}
            }
        }
        let mut weights =
            DVector::from_fn(signal.len(), |i, _| given.weight(i) / self.noise_of(i, signal[i]));
        left_out.iter().for_each(|residual| weights[residual.channel] = 0.0);
        Visibility::Weighted(Arc::new(weights))
    }

    fn square(&self, residual: &Residual) -> f64 {
        residual.error.powi(2) / (residual.variance * self.volatility_of(residual.channel))
    }

    /// The chances that the value is an outlier, a step, and neither.
    fn chances(&self, channel: usize, may_step: bool) -> [f64; 3] {
        let Channel { outliers, steps, .. } = self.channels[channel];
        let state = &self.states[channel];
        let outlier = if state.outlier.is_some() { outliers.chance.max(BURST) } else { outliers.chance };
        // A sequence may begin where the training sequences were, or anywhere.
        let step = match (may_step, state.started) {
            (false, _) => 0.0,
            (true, false) => 0.01,
            (true, true) => steps.chance,
        };
        [outlier, step, 1.0 - outlier - step]
    }

    fn is_gross(&self, residual: &Residual) -> bool {
        residual.error.abs() > GROSS * self.channels[residual.channel].spread
    }

    /// An outlier is anywhere, or as far off as the one before it. A gross value that repeats exactly
    /// is an error code, which no noisy signal would do.
    fn log_outlier(&self, residual: &Residual) -> f64 {
        let outliers = &self.channels[residual.channel].outliers;
        let anywhere = self.chances(residual.channel, false)[0].ln() + outliers.log_density(residual.error);
        let Some(last) = self.states[residual.channel].outlier else { return anywhere };
        let variance = 2.0 * residual.variance * self.volatility_of(residual.channel);
        let peak = -0.5 * (TAU * variance).ln();
        if last.value == residual.value && self.is_gross(residual) {
            return peak + 1.0;
        }
        let again = BURST.ln() + peak - 0.5 * (residual.error - last.error).powi(2) / variance;
        again.max(anywhere)
    }

    fn log_step(&self, residual: &Residual) -> f64 {
        self.chances(residual.channel, true)[1].ln()
            + self.channels[residual.channel].steps.log_density(residual.error)
    }

    /// The plain account of a frame, and then any others that are within `margin` nats of it. Ordinary
    /// errors follow Student's t with so many degrees of `freedom`.
    pub fn explanations(
        &self,
        residuals: &[Residual],
        may_step: bool,
        freedom: f64,
        margin: f64,
    ) -> Vec<Explanation> {
        let plain: f64 =
            residuals.iter().map(|residual| self.chances(residual.channel, may_step)[2]).product();
        let mut found = vec![Explanation { log_weight: plain.ln(), ..Explanation::default() }];
        let surprising: Vec<&Residual> =
            residuals.iter().filter(|residual| self.square(residual) > SURPRISING.powi(2)).collect();
        // How much better a value is explained by a log density of its own than as ordinary.
        let advantage = |residual: &Residual, own: f64| {
            let variance = residual.variance * self.volatility_of(residual.channel);
            own + 0.5 * ((freedom + 1.0) * (self.square(residual) / freedom).ln_1p() + (TAU * variance).ln())
        };
        for as_step in
            [false, true].into_iter().filter(|&as_step| !surprising.is_empty() && (may_step || !as_step))
        {
            let own = |residual: &Residual| {
                let Channel { is_spiky, steps, .. } = self.channels[residual.channel];
                let state = &self.states[residual.channel];
                match as_step {
                    true if is_spiky && state.started && !steps.was_seen() => f64::NEG_INFINITY,
                    true => self.log_step(residual),
                    false if (is_spiky || state.burst >= LONGEST_BURST) && !self.is_gross(residual) => {
                        f64::NEG_INFINITY
                    }
                    false => self.log_outlier(residual),
                }
            };
            let mut last_count = 0;
            for bar in [0.0, -margin] {
                let named: Vec<Residual> = surprising
                    .iter()
                    .filter(|residual| advantage(residual, own(residual)) > bar)
                    .map(|residual| **residual)
                    .collect();
                if std::mem::replace(&mut last_count, named.len()) == named.len() {
                    continue;
                }
                let ordinary = |residual: &Residual| self.chances(residual.channel, may_step)[2].ln();
                let log_weight =
                    plain.ln() + named.iter().map(|residual| own(residual) - ordinary(residual)).sum::<f64>();
                // Were this a step, the way back would be another, which a burst of outliers does not pay for.
                let allowance = named
                    .iter()
                    .map(|residual| -self.log_step(residual))
                    .filter(|cost| cost.is_finite())
                    .fold(0.0, f64::max);
                // A step must outlast the likelier outlier that it looks like at first.
                let outlying = named
                    .iter()
                    .map(|residual| self.log_outlier(residual) - self.log_step(residual))
                    .fold(0.0, f64::max)
                    .min(20.0);
                found.push(match as_step {
                    true => Explanation {
                        log_weight,
                        steps: named,
                        allowance: outlying,
                        ..Explanation::default()
                    },
                    false => Explanation { log_weight, outliers: named, allowance, ..Explanation::default() },
                });
            }
        }
        found
    }

    /// Takes in a frame's errors, as `explanation` has them.
    pub fn note(&mut self, residuals: &[Residual], explanation: &Explanation) {
        self.wait = self.wait.saturating_sub(1);
        for residual in residuals {
            let is_own = |other: &Residual| other.channel == residual.channel;
            let state = &mut self.states[residual.channel];
            let square = residual.error.powi(2) / residual.variance;
            state.outlier = explanation.outliers.iter().any(is_own).then_some(*residual);
            let is_astray = state.outlier.is_some() || (state.burst > 0 && square > SURPRISING.powi(2));
            state.burst = if is_astray { state.burst + 1 } else { 0 };
            state.started |= state.outlier.is_none();
            // Faults count only a little, so that one is no sign of new noise but many are.
            let is_fault = state.outlier.is_some() || explanation.steps.iter().any(is_own);
            state.excess +=
                GAIN * (square.min(if is_fault { 9.0 } else { 25.0 } * state.excess) - state.excess);
            state.excess = state.excess.clamp(1e-6, 1e18);
            if let Some(volatility) = self.volatility.get_mut(residual.channel).filter(|_| !is_fault) {
                *volatility = self.channels[residual.channel].volatility.next(*volatility, square);
            }
        }
    }

    /// Moves each volatility to its mean over a forecast of one more than `steps` steps.
    pub fn fade(&mut self, steps: usize) {
        for (volatility, channel) in self.volatility.iter_mut().zip(&*self.channels) {
            let mean = |steps: usize| (1.0 - channel.volatility.memory.powi(steps as i32)) / steps as f64;
            *volatility = 1.0 + (*volatility - 1.0) * mean(steps + 1) / mean(steps);
        }
    }

    /// If the recent errors suggest that some channels' noise has changed: the state in which it has,
    /// and the log prior of that.
    pub fn propose_change(&mut self, residuals: &[Residual]) -> Option<(Self, f64)> {
        let precision = |channel: usize| self.precisions.as_ref().map_or(1.0, |all| all[channel]);
        let ratio = |residual: &Residual| {
            let excess = self.states[residual.channel].excess;
            let channel = &self.channels[residual.channel];
            let is_out =
                !((1.0 / OUT_BY..OUT_BY).contains(&excess) || channel.is_exact() || channel.is_spiky);
            // Noise that is a small part of the error cannot be why the error has fallen.
            match is_out {
                true if excess > 1.0 => Some(1.0 + (excess - 1.0) * residual.variance / residual.noise),
                true if residual.noise > 0.1 * residual.variance && precision(residual.channel) < 1e3 => {
                    Some(excess)
                }
                _ => None,
            }
        };
        let changes: Vec<(usize, f64)> =
            residuals.iter().filter_map(|residual| Some((residual.channel, ratio(residual)?))).collect();
        let worst = changes.iter().map(|&(channel, _)| self.states[channel].excess).fold(0.0, f64::max);
        if changes.is_empty() || (self.wait > 0 && worst < 3.0 * self.proposed) {
            return None;
        }
        let mut changed = Self { wait: 4, patience: TRIAL, proposed: 1.0, ..self.clone() };
        let mut precisions = DVector::from_fn(self.states.len(), |i, _| precision(i));
        for &(channel, ratio) in &changes {
            precisions[channel] /= ratio;
            changed.states[channel].excess = 1.0;
            changed.volatility.get_mut(channel).into_iter().for_each(|volatility| *volatility = 1.0);
        }
        changed.precisions = Some(Arc::new(precisions));
        self.wait = self.patience;
        self.patience = LONGEST_WAIT.min(2 * self.patience);
        self.proposed = worst.max(1.0);
        Some((changed, LOG_CHANGE + LOG_LEVEL * changes.len() as f64))
    }
}
