//! A smoothed sum of chains, taken apart into its level and its seasons.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Process;
use super::run::{Part, Purpose, Ready};
use crate::basis::Measurement;
use crate::error::Result;
use crate::inference::Estimate;
use crate::prior::{Chain, Chains};
use crate::state_space::Transition;

/// Periods that differ by less than this share are one season.
const SAME_PERIOD: f64 = 0.03;
/// A resonator is at a harmonic if its turns in a season are this near to a whole number.
const HARMONIC: f64 = 0.15;

impl Chain {
    /// The steps for which it remembers.
    fn memory(&self) -> f64 {
        self.shape.order as f64 / self.shape.rate
    }

    /// The period of the season that it belongs to. A resonator is one if it lasts for a whole turn.
    fn season(&self) -> Option<f64> {
        self.period.or(Some(TAU / self.shape.frequency).filter(|&period| period < self.memory()))
    }

    /// Whether it is a resonator at a harmonic of this `season`, and so only changes that season's shape.
    fn reshapes(&self, season: f64) -> bool {
        let turns = season * self.shape.frequency / TAU;
        self.period.is_none() && turns > 0.5 && (turns - turns.round()).abs() < HARMONIC
    }

    /// 0 for the level, then each of the `seasons`, and last what comes and goes within any of them.
    fn part(&self, seasons: &[f64]) -> usize {
        match self.season() {
            Some(period) => match seasons.iter().position(|&season| self.reshapes(season)) {
                Some(index) => index + 1,
                None => seasons.partition_point(|&season| season <= period),
            },
            None if seasons.first().is_some_and(|shortest| self.memory() < 0.5 * shortest) => {
                seasons.len() + 1
            }
            None => 0,
        }
    }
}

/// For each frame, the level of each channel, and then that with one season after another added: a column each.
///
/// The backward pass gives the score r of each predicted state, and a chain's smoothed state is then x′ = Fx + Qr.
fn sums(group: &Chains, mut part: Part, frames: &[Ready], seasons: &[f64]) -> Result<Vec<DMatrix<f64>>> {
    for ready in frames {
        part.pass.step(&ready.frame(&ready.of(part.channels.as_deref())))?;
    }
    let mut steps = Vec::new();
    part.pass.gradients(group.readout(), |gradient| {
        let record = &gradient.node.record;
        let signal = &record.predicted.mean + gradient.smoothing.shift.column(0);
        steps.push((record.motion.clone(), DVector::from_column_slice(gradient.score), signal));
    });
    let mut state = DVector::zeros(group.size());
    let mut all = Vec::with_capacity(steps.len());
    for (motion, score, signal) in steps.into_iter().rev() {
        state = match motion {
            Some(motion) => motion.matrix.apply(&state) + motion.noise.apply(&score),
            None => group.start().1 * score,
        };
        // A level may step, which the recursion leaves out, so the sums are what remains of the signal.
        let mut sums = DMatrix::from_fn(signal.len(), seasons.len() + 1, |channel, _| signal[channel]);
        for (chain, place) in group.places() {
            let copies = DVector::from_iterator(
                chain.loadings.ncols(),
                place.step_by(chain.shape.size()).map(|at| state[at]),
            );
            let share = &chain.loadings * copies;
            sums.column_iter_mut().take(chain.part(seasons)).for_each(|mut sum| sum -= &share);
        }
        all.push(sums);
    }
    Ok(all)
}

impl Process {
    /// The periods of the seasons that it can be taken apart into, in steps, from the shortest.
    pub fn seasons(&self) -> Vec<f64> {
        let chains = self.prior.groups().iter().flat_map(|group| &group.chains);
        let repeating: Vec<f64> = chains.clone().filter_map(|chain| chain.period).collect();
        let apart = chains.filter(|chain| !repeating.iter().any(|&season| chain.reshapes(season)));
        let mut periods: Vec<f64> = apart.filter_map(Chain::season).collect();
        periods.sort_by(f64::total_cmp);
        periods.dedup_by(|later, kept| *later < (1.0 + SAME_PERIOD) * *kept);
        periods
    }

    /// Of chains: the smoothed level of the `frames`, and then that with one season after another added.
    pub fn running_sums(&self, frames: Vec<Measurement>) -> Result<Vec<Vec<Estimate>>> {
        let seasons = self.seasons();
        let mut run = self.run(Purpose::Smoothing, None);
        let frames: Vec<Ready> = frames.into_iter().map(|frame| run.ready(frame)).collect();
        // A change in the noise may widen the state, which the recursion for the chains would miss.
        run.parts.iter_mut().for_each(|part| part.pass.adapts = false);
        let groups = run.parts.into_par_iter().zip(self.prior.groups());
        let groups =
            groups.map(|(part, group)| sums(group, part, &frames, &seasons)).collect::<Result<Vec<_>>>()?;
        let sum = |k: usize| {
            let joined = |(t, ready): (usize, &Ready)| {
                let each = groups
                    .iter()
                    .map(|sums| Estimate { coordinates: sums[t].column(k).into(), ..Estimate::default() });
                self.join(each, &ready.inputs, 0.0)
            };
            frames.iter().enumerate().map(joined).collect()
        };
        Ok((0..=seasons.len()).map(sum).collect())
    }
}
