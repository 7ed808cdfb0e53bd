//! The forward pass, a frame at a time: predict, score the frame, and take it in.

use super::{Motion, Process};
use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::{Gaussian, SigmaRule, log_student};
use crate::generator::{Estimate, LEAST_VARIANCE, Updater};
use crate::inference::{Filter, Posterior, Smoother};
use crate::linalg::log_sum_exp;
use crate::prior::{Beam, Record};
use crate::state_space::Dynamics;

/// The chance at each step that the state is drawn afresh.
const RESTART: f64 = 1e-4;
/// A restart within so many standard deviations of the prediction is a sharp turn, and not a cut.
const LONGEST_BRIDGE: f64 = 12.0;
/// The degrees of freedom of the Student's t that scores the remainder.
const REMAINDER_TAIL: f64 = 8.0;
/// The weight of the latest frame in the remainder's expected level.
const REMAINDER_GAIN: f64 = 0.3;

/// The power to which the smoother raises each anchor's likelihood. A frame's errors are not truly
/// independent of the last one's, so at full power too few anchors would survive to bridge a gap.
const SMOOTHING_TRUST: f64 = 0.25;

/// How one frame compared with its prediction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    /// log p(frame | earlier frames), in the input's units.
    pub log_evidence: f64,
    /// The squared Mahalanobis distance of its coordinates from the prediction.
    pub distance: f64,
    /// The number of coordinates that were seen.
    pub seen: usize,
    /// The variance by which its noise was taken to exceed the model's.
    pub extra: f64,
}

/// What the coordinates leave of each frame: white, at a level that follows the recent frames'.
pub(super) struct Remainder {
    level: f64,
}

impl Remainder {
    pub fn new(level: f64) -> Self {
        Self { level }
    }

    /// The log density of the next frame's remainder.
    pub fn score(&mut self, frame: &Measurement) -> f64 {
        let (dim, expected) = (frame.remainder_dim, self.level);
        if dim == 0 {
            return 0.0;
        }
        self.level *= ((frame.remainder / dim as f64).max(LEAST_VARIANCE) / expected).powf(REMAINDER_GAIN);
        log_student(dim as f64 * expected.ln(), dim, REMAINDER_TAIL)(frame.remainder / expected)
    }
}

/// One Gaussian belief, with or without a record for the smoother.
pub(super) enum Single {
    Causal(Box<Filter>),
    /// A restart ends one chain and begins another. Each ended one has a last step that was never seen.
    Recorded {
        current: Box<Smoother>,
        ended: Vec<Posterior>,
    },
}

impl Single {
    fn belief(&self) -> &Gaussian {
        match self {
            Self::Causal(filter) => filter.belief(),
            Self::Recorded { current, .. } => current.belief(),
        }
    }

    fn predict(&mut self, dynamics: &dyn Dynamics) -> Result<()> {
        match self {
            Self::Causal(filter) => filter.predict(dynamics).map(drop),
            Self::Recorded { current, .. } => current.predict(dynamics).map(drop),
        }
    }

    fn accept(&mut self, posterior: Gaussian) -> Result<()> {
        match self {
            Self::Causal(filter) => filter.accept(posterior),
            Self::Recorded { current, .. } => current.accept(posterior),
        }
    }

    /// Before a restart that follows a gap, leads the path across the gap to the `latents` that were
    /// found. Otherwise the smoother would fill it from one side alone.
    fn bridge(&mut self, latents: &Gaussian) -> Result<()> {
        let predicted = self.belief();
        let standard = predicted.leading(latents.dim()).standardise(latents);
        if standard.mean.norm() < LONGEST_BRIDGE {
            self.accept(predicted.substitute(&standard))
        } else {
            Ok(())
        }
    }

    /// Replaces this step's prediction with `start`.
    fn restart(&mut self, start: Gaussian, dynamics: &dyn Dynamics) -> Result<()> {
        match self {
            Self::Causal(filter) => **filter = Filter::new(start, SigmaRule::default())?,
            Self::Recorded { current, ended } => ended.push(
                std::mem::replace(&mut **current, Smoother::new(start, SigmaRule::default())?).finish(),
            ),
        }
        self.predict(dynamics)
    }
}

pub(super) enum Belief {
    Single(Single),
    Anchored { beam: Box<Beam>, records: Option<Vec<Record>> },
}

/// The state of a pass. Its methods take the process that made it.
pub(crate) struct Forward {
    pub(super) belief: Belief,
    pub(super) updater: Updater,
    /// The variance by which all frames' noise exceeds the model's.
    pub extra: f64,
    remainder: Remainder,
    /// The prediction of the latest frame's latents, where the atlas needs it for an estimate.
    prior: Option<Gaussian>,
    steps: usize,
    seen_any: bool,
    /// Whether the last frame was wholly missing.
    after_gap: bool,
}

impl Forward {
    /// A pass in constant memory.
    pub fn new(process: &Process, extra: f64) -> Result<Self> {
        Self::start(process, extra, false)
    }

    pub(super) fn start(process: &Process, extra: f64, recorded: bool) -> Result<Self> {
        let belief = match &process.motion {
            Motion::Successors(successors) => {
                Belief::Anchored { beam: Box::new(Beam::new(successors)?), records: recorded.then(Vec::new) }
            }
            Motion::Chain { chain, .. } => {
                let (start, rule) = (chain.dynamics().start(), SigmaRule::default());
                Belief::Single(match recorded {
                    true => {
                        Single::Recorded { current: Box::new(Smoother::new(start, rule)?), ended: Vec::new() }
                    }
                    false => Single::Causal(Box::new(Filter::new(start, rule)?)),
                })
            }
        };
        Ok(Self {
            belief,
            updater: Updater::new(&process.atlas),
            extra,
            remainder: Remainder::new(process.remainder),
            prior: None,
            steps: 0,
            seen_any: false,
            after_gap: false,
        })
    }

    /// Predicts the next frame and takes it in.
    pub fn step(&mut self, process: &Process, frame: &Measurement) -> Result<Term> {
        self.predict(process)?;
        self.update(process, frame)
    }

    /// Passes over so many missing frames. Past a point, more would make no difference.
    pub fn skip(&mut self, process: &Process, frames: usize) -> Result<()> {
        (0..frames.min(10_000)).try_for_each(|_| self.predict(process))
    }

    /// Moves to the next frame.
    pub fn predict(&mut self, process: &Process) -> Result<()> {
        self.steps += 1;
        self.prior = None;
        match (&mut self.belief, &process.motion) {
            (Belief::Single(single), Motion::Chain { chain, .. }) => single.predict(chain.dynamics()),
            (Belief::Anchored { beam, .. }, Motion::Successors(successors)) if self.steps > 1 => {
                beam.predict(successors)
            }
            _ => Ok(()),
        }
    }

    /// The present belief about the latents.
    pub fn latents(&self, process: &Process) -> Result<Gaussian> {
        match &self.belief {
            Belief::Single(single) => Ok(single.belief().leading(process.atlas.dim())),
            Belief::Anchored { beam, .. } => beam.collapsed(),
        }
    }

    /// The present frame without its noise. `frame` is what the last update saw, or a missing frame
    /// if there has been none since the prediction.
    pub fn estimate(
        &mut self,
        process: &Process,
        frame: &Measurement,
        extra: f64,
        with_spread: bool,
    ) -> Result<Estimate> {
        let latents = self.latents(process)?;
        let prior = self.prior.as_ref().unwrap_or(&latents);
        process.estimate(&mut self.updater, prior, &latents, frame, extra, with_spread)
    }

    /// The frame that was last predicted, with its spread.
    pub fn expect(&mut self, process: &Process) -> Result<Estimate> {
        self.estimate(process, &Measurement::missing(process.size()), self.extra, true)
    }

    /// Takes in the frame that was last predicted.
    pub fn update(&mut self, process: &Process, frame: &Measurement) -> Result<Term> {
        let mut term =
            Term { log_evidence: frame.log_jacobian, distance: 0.0, seen: frame.seen(), extra: self.extra };
        // The remainder is scored first. It then tells the noise level of this very frame, and the
        // product p(remainder | past) p(coordinates | remainder, past) is still a density.
        term.log_evidence += self.remainder.score(frame);
        term.extra += (frame.remainder / frame.remainder_dim.max(1) as f64 - process.remainder).max(0.0);
        let (log_evidence, distance) = match &mut self.belief {
            Belief::Anchored { beam, records } => {
                let (innovation, log_density) =
                    self.updater.innovation(&process.atlas, &beam.factor, frame, term.extra)?;
                let trust = if records.is_some() { SMOOTHING_TRUST } else { 1.0 };
                let (log_evidence, distance, record) =
                    beam.update(innovation, |distance| trust * log_density(distance));
                records.iter_mut().zip([record]).for_each(|(records, record)| records.push(record));
                (log_evidence, distance)
            }
            Belief::Single(_) if term.seen == 0 => (0.0, 0.0),
            Belief::Single(_) => self.update_single(process, frame, term.extra)?,
        };
        self.seen_any |= term.seen > 0;
        self.after_gap = term.seen == 0;
        Ok(Term {
            log_evidence: term.log_evidence + if term.seen > 0 { log_evidence } else { 0.0 },
            distance,
            ..term
        })
    }

    fn update_single(&mut self, process: &Process, frame: &Measurement, extra: f64) -> Result<(f64, f64)> {
        let (Belief::Single(single), Motion::Chain { chain, anywhere }) = (&mut self.belief, &process.motion)
        else {
            return Ok((0.0, 0.0));
        };
        let (dim, seen) = (process.atlas.dim(), frame.seen() as f64);
        let mut prior = single.belief().leading(dim);
        let mut sighting = self.updater.sight(&process.atlas, &prior, frame, extra)?;
        // A sequence may begin as the training sequences did, or anywhere.
        let chance: f64 = if self.seen_any { RESTART } else { 0.5 };
        let mut log_chance = (1.0 - chance).ln();
        let (mut log_evidence, distance) = (sighting.log_evidence + log_chance, sighting.distance);
        // A restart is tried only where it could matter.
        if !self.seen_any
            || sighting.stray > 12.0 + 3.0 * dim as f64
            || distance > 10.0 + seen + 4.0 * (2.0 * seen).sqrt()
        {
            let fresh = self.updater.sight(&process.atlas, &anywhere.leading(dim), frame, extra)?;
            let rival = fresh.log_evidence + chance.ln();
            if rival > log_evidence {
                if self.after_gap && self.seen_any {
                    single.bridge(&self.updater.posterior(&fresh, &anywhere.leading(dim)))?;
                }
                single.restart(anywhere.clone(), chain.dynamics())?;
                (sighting, prior, log_chance) = (fresh, anywhere.leading(dim), chance.ln());
            }
            log_evidence = log_sum_exp(&[log_evidence, rival]);
        }
        self.prior = Some(prior);
        let Some(observation) = &process.unscented else {
            return single
                .accept(self.updater.posterior(&sighting, single.belief()))
                .map(|()| (log_evidence, distance));
        };
        let update = observation.update(self.steps - 1, single.belief(), frame, extra)?;
        single.accept(update.posterior).map(|()| (update.log_evidence + log_chance, distance))
    }
}

impl Process {
    /// A frame without its noise, from beliefs about its latents that have not, and have, seen it.
    pub(super) fn estimate(
        &self,
        updater: &mut Updater,
        prior: &Gaussian,
        posterior: &Gaussian,
        frame: &Measurement,
        extra: f64,
        with_spread: bool,
    ) -> Result<Estimate> {
        if self.atlas.is_linear() {
            return updater.complete(&self.atlas, posterior, frame, extra, with_spread);
        }
        if self.unscented.is_none() {
            return updater.estimate(&self.atlas, prior, frame, extra, with_spread);
        }
        let estimate = updater.estimate(
            &self.atlas,
            posterior,
            &Measurement::missing(self.size()),
            extra,
            with_spread,
        )?;
        Ok(Estimate { amounts: Vec::new(), latent: posterior.mean.clone(), ..estimate })
    }
}
