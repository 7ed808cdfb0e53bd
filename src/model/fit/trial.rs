//! Fits a plan to most of the frames, and measures it on the stretches that were held out.

use std::sync::{Arc, Mutex, OnceLock};

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::build::{Built, Calibration, Plan, Projected, Sensed};
use super::chains::Summed;
use super::polish::{Budget, best_freedom};
use super::prepare::Prepared;
use crate::basis::{Basis, Measurement, Reduced};
use crate::error::Result;
use crate::generator::LEAST_VARIANCE;
use crate::inference::Term;
use crate::inverse::{InverseMap, Recipe};
use crate::linalg::{evenly_spaced, quantile};
use crate::model::novelty::{Normal, Watch};
use crate::model::process::{Process, Purpose, Run, Wanted};
use crate::model::{Candidate, DynamicsKind, Settings, UpdateKind};
use crate::prior::{is_noisy, lag};
use crate::progress::Progress;
use crate::sensor::unwrap_angle;
use crate::sequence::stretches::{Stretch, representative, split, split_at_ends, spread_out};
use crate::sequence::{Clock, Sequence};

/// Evidence is measured on this many held-out frames at most. A wide frame says more, and costs more.
const MOST_SCORED_NARROW: usize = 600;
const MOST_SCORED_WIDE: usize = 256;
const MOST_WIDENINGS: usize = 5;
/// Forecasts are made from this many moments, of up to this many steps, each by so many paths.
const FORECASTS: usize = 16;
const LONGEST_FORECAST: usize = 96;
const PATHS: usize = 48;
/// The frames that are seen before a forecast within a new sequence.
const LEAD_IN: usize = 8;
/// The training frames that are seen before the held-out end of a series: by chains, and by dynamics of a short memory.
const CONTEXT: [usize; 2] = [1024, 64];

pub(crate) struct Trial<'a> {
    pub projected: Projected,
    /// The held-out stretches, as f reads them and as measurements.
    pub principal: Vec<DMatrix<f64>>,
    held: Vec<Vec<Measurement>>,
    reduced: Vec<Reduced>,
    pub(super) sensed: Option<Sensed<'a>>,
    /// Of a series: the training stretches with their gaps, their chains once tried, and the frames before each held-out end.
    seen: Vec<Sequence>,
    chains: OnceLock<Summed>,
    contexts: Vec<Vec<Measurement>>,
    /// Whether evidence is measured with that context, as suits smoothing the series itself.
    pub is_warm: bool,
    /// The stretches that are learned from and held out, and every plan that has been tried.
    pub(super) split: (Vec<Stretch>, Vec<Stretch>),
    pub(super) candidates: Mutex<Vec<Candidate>>,
}

/// A plan, fitted and calibrated.
pub(crate) struct Tried {
    pub plan: Plan,
    pub built: Built,
    pub calibration: Calibration,
    /// The held-out log evidence, in nats a frame.
    pub evidence: f64,
    terms: Vec<Term>,
    errors: OnceLock<Vec<f64>>,
}

impl Tried {
    /// The held-out evidence, in nats a frame, by which it surely beats `other`: two standard errors are taken off.
    pub fn sure_gain(&self, other: &Self) -> f64 {
        let gains =
            self.terms.iter().zip(&other.terms).map(|(ours, theirs)| ours.log_evidence - theirs.log_evidence);
        let gains = DVector::from(gains.collect::<Vec<_>>());
        self.evidence - other.evidence - 2.0 * (gains.variance() / gains.len() as f64).sqrt()
    }
}

fn horizon_within(frames: usize) -> usize {
    (frames / 4).clamp(1, LONGEST_FORECAST)
}

fn mean_evidence(terms: &[Term]) -> f64 {
    terms.iter().map(|term| term.log_evidence).sum::<f64>() / terms.len() as f64
}

impl Prepared {
    /// Most of the frames, in a basis of at most so many `axes`, with the rest held out.
    pub fn trial(&self, axes: usize) -> Result<Trial<'static>> {
        Trial::new(self, axes, None)
    }
}

impl<'a> Trial<'a> {
    /// Splits the stretches, and fits a basis of at most `axes` axes to the larger part. A `series` is
    /// judged on its stretches as they were seen, and not as they were filled.
    pub(super) fn new(
        prepared: &Prepared,
        axes: usize,
        series: Option<(Sensed<'a>, &[Sequence])>,
    ) -> Result<Self> {
        let reduced = &prepared.reduced;
        let lengths: Vec<usize> = reduced.iter().map(|stretch| stretch.summaries.len()).collect();
        let (mut learned, judged) = if series.is_some() { split_at_ends(&lengths) } else { split(&lengths) };
        let cut = |stretches: &[Stretch]| {
            stretches.iter().map(|own| reduced[own.sequence].slice(own.frames.clone())).collect::<Vec<_>>()
        };
        // If all the motion fell in the held-out part, nothing can be held out.
        let moves = |stretch: &Reduced| stretch.frames().zip(stretch.frames().skip(1)).any(|(a, b)| a != b);
        if !cut(&learned).iter().any(moves) {
            learned = spread_out(&lengths, usize::MAX, 1);
        }
        let train = cut(&learned);
        let held = cut(&judged);
        let projected =
            Projected::new(Basis::fit(prepared.units.clone(), &train, axes, &prepared.inputs)?, &train);
        let basis = &projected.basis;
        let mut trial = Self {
            principal: held.iter().map(|stretch| basis.principal(&basis.project(stretch))).collect(),
            held: held.iter().map(|stretch| basis.measure_reduced(stretch)).collect::<Result<_>>()?,
            contexts: vec![Vec::new(); held.len()],
            reduced: held,
            sensed: None,
            seen: Vec::new(),
            chains: OnceLock::new(),
            is_warm: false,
            split: (learned.clone(), judged.clone()),
            candidates: Mutex::default(),
            projected,
        };
        if let Some((sensed, seen)) = series {
            for (k, Stretch { sequence, frames }) in judged.into_iter().enumerate() {
                let first = frames.start.saturating_sub(CONTEXT[0]);
                trial.contexts[k] = trial
                    .projected
                    .basis
                    .measure(&seen[sequence].slice(first..frames.end), &mut Clock::default())?;
                trial.held[k] = trial.contexts[k].split_off(frames.start - first);
            }
            trial.seen = Stretch::cut(&learned, seen);
            trial.seen.retain(|stretch| stretch.len() > 1);
            trial.sensed = Some(sensed);
        }
        Ok(trial)
    }

    /// Whether the held-out stretches go on from training ones, and are not sequences of their own.
    pub fn has_context(&self) -> bool {
        self.contexts.iter().all(|context| context.len() >= LEAD_IN)
    }

    pub fn is_driven(&self) -> bool {
        self.sensed.as_ref().is_some_and(|sensed| !sensed.series.inputs.is_empty())
    }

    /// Forecasts overlap, and so are worth no more than this many.
    pub fn independent_forecasts(&self) -> f64 {
        let each = |frames: &Vec<Measurement>| frames.len() as f64 / horizon_within(frames.len()) as f64;
        self.held.iter().map(each).sum::<f64>().min(0.5 * FORECASTS as f64)
    }

    fn most_scored(&self) -> usize {
        if self.projected.basis.keeps_channels() { MOST_SCORED_NARROW } else { MOST_SCORED_WIDE }
    }

    /// The held-out stretches on which evidence is measured, with about so many frames at `most`.
    fn scored(&self, most: usize) -> Vec<Stretch> {
        let lengths: Vec<usize> = self.held.iter().map(Vec::len).collect();
        if self.has_context() {
            let share = |(sequence, &len): (usize, &usize)| Stretch {
                sequence,
                frames: 0..len.min(most.div_ceil(lengths.len()).max(LEAD_IN)),
            };
            return lengths.iter().enumerate().map(share).collect();
        }
        representative(&lengths, most)
    }

    /// A run that has seen what came before a held-out `stretch`, if it is to be `warm`.
    fn run_up(&self, process: &Process, stretch: usize, warm: bool) -> Result<Run> {
        let context = &self.contexts[stretch];
        let length = if warm { CONTEXT[usize::from(process.prior.groups().is_empty())] } else { 0 };
        let mut run = process.run(Purpose::Filtering, None);
        run.advance(context[context.len().saturating_sub(length)..].to_vec(), Wanted::Nothing)?;
        Ok(run)
    }

    fn terms(&self, process: &Process, most: usize) -> Result<Vec<Term>> {
        let terms = |Stretch { sequence, frames }: Stretch| {
            let outcomes = self
                .run_up(process, sequence, self.is_warm)?
                .advance(self.held[sequence][frames].to_vec(), Wanted::Nothing)?;
            Ok(outcomes.into_iter().map(|outcome| outcome.term).collect())
        };
        Ok(self.scored(most).into_par_iter().map(terms).collect::<Result<Vec<Vec<_>>>>()?.concat())
    }

    /// The usual variance of a held-out frame's remainder.
    pub fn remainder(&self) -> f64 {
        let levels =
            self.held.iter().flatten().map(|frame| frame.remainder / frame.remainder_dim.max(1) as f64);
        quantile(levels, 0.5).max(LEAST_VARIANCE)
    }

    /// How far the held-out frames stray from what `process` expects of them.
    pub fn normal(&self, process: &Process) -> Result<Normal> {
        let watch = |Stretch { sequence, frames }: Stretch| {
            let reduced = self.reduced[sequence].slice(frames.clone());
            let mut strayed = Watch::new(process).push(
                process,
                &self.projected.basis,
                &reduced,
                &self.held[sequence][frames],
            )?;
            // The first frame has no past to be predicted from.
            Ok(strayed.split_off(usize::from(strayed.len() > 1)))
        };
        let strayed =
            self.scored(self.most_scored()).into_par_iter().map(watch).collect::<Result<Vec<_>>>()?;
        Ok(Normal::new(&strayed.into_iter().flatten().collect::<Vec<_>>(), &self.projected.basis))
    }

    /// f, fitted to the larger part.
    pub fn map(&self, recipe: &Recipe) -> Result<InverseMap> {
        InverseMap::fit(&self.projected.principal, recipe, &Progress::default())
    }

    /// A sum of chains, for a series.
    pub(super) fn attempt_chains(&self, sensed: &Sensed, settings: &Settings) -> Result<Tried> {
        let basis = &self.projected.basis;
        let chains =
            Summed::fit(sensed.series, &basis.units, &self.seen, &self.seen, settings, Budget::TRIAL)?;
        let built = Built::of_chains(&self.projected, self.chains.get_or_init(|| chains));
        let terms = self.terms(&built.process, self.most_scored())?;
        self.noted(Tried {
            plan: Plan::new(
                settings,
                Recipe::principal(basis.rank(), basis.rank(), 0),
                DynamicsKind::Chains,
                1,
            ),
            calibration: Calibration::new(LEAST_VARIANCE),
            evidence: mean_evidence(&terms),
            terms,
            errors: OnceLock::new(),
            built,
        })
    }

    /// The factors on the charts' scatter, and on their noise if that `is_free`, that suit held-out frames best.
    fn widening(&self, process: &Process, is_free: bool) -> Result<[f64; 2]> {
        let evidence = |[scatter, noise]: [f64; 2]| {
            // Sensors would explain a poor fit away as outliers, and take as long again.
            let mut wider = Process { sensors: [].into(), ..process.clone() };
            Arc::make_mut(&mut wider.atlas).widen(scatter, noise);
            self.terms(&wider, MOST_SCORED_WIDE).map(|terms| mean_evidence(&terms))
        };
        let mut best = ([1.0; 2], evidence([1.0; 2])?);
        for (which, step) in [(1, 3.0), (0, 2.0)].into_iter().skip(usize::from(!is_free)) {
            for _ in 0..MOST_WIDENINGS {
                let mut factors = best.0;
                factors[which] *= step;
                match evidence(factors)? {
                    rival if rival > best.1 => best = (factors, rival),
                    _ => break,
                }
            }
        }
        Ok(best.0)
    }

    pub fn attempt(&self, plan: Plan) -> Result<Tried> {
        self.attempt_with(plan, self.map(&plan.recipe)?)
    }

    /// As [`attempt`](Self::attempt), with f already fitted.
    pub fn attempt_with(&self, plan: Plan, map: InverseMap) -> Result<Tried> {
        let rough = Plan { is_trial: true, ..plan };
        self.judged(
            plan,
            Built::new(&self.projected, &rough, map, self.sensed.as_ref(), &Progress::default())?,
        )
    }

    /// The same `successors`, of a noisy series without its noise.
    pub(super) fn denoised(&self, successors: Tried) -> Result<Tried> {
        let plan = successors.plan;
        match self.sensed.as_ref().zip(self.chains.get()).filter(|_| is_noisy(&self.projected.coordinates)) {
            Some((sensed, chains)) => {
                self.judged(plan, Built::replaying(&self.projected, &self.seen, chains, &plan, sensed)?)
            }
            None => Ok(successors),
        }
    }

    fn judged(&self, plan: Plan, mut built: Built) -> Result<Tried> {
        let mut calibration = Calibration::new(self.remainder());
        built.calibrate(&calibration);
        if plan.update == UpdateKind::Charts {
            [calibration.scatter, calibration.noise] = self.widening(&built.process, plan.noise.is_none())?;
            built.calibrate(&calibration);
        }
        let terms = self.terms(&built.process, self.most_scored())?;
        let (freedom, gain) = best_freedom(&terms, calibration.freedom);
        calibration.freedom = freedom;
        Arc::make_mut(&mut built.process.atlas).freedom = freedom;
        self.noted(Tried {
            plan,
            built,
            calibration,
            evidence: mean_evidence(&terms) + gain / terms.len() as f64,
            terms,
            errors: OnceLock::new(),
        })
    }

    /// The total variance that `process` gives a frame so many `steps` after the training frames.
    pub fn expected_error(&self, process: &Process, steps: usize) -> Result<f64> {
        let mut run = self.run_up(process, 0, true)?;
        let mut ahead = run.ahead(PATHS);
        let last = (0..steps).try_fold(Default::default(), |_, _| run.forecast(&mut ahead, &[]))?;
        Ok(last.variances.sum() + last.noise.sum())
    }

    /// The squared error of a forecast of the `future` by `run`. Without a series' context, each
    /// principal axis counts in proportion to its variance: the main motion counts most.
    fn forecast_error(
        &self,
        process: &Process,
        run: &mut Run,
        future: &[Measurement],
        by_variance: bool,
    ) -> Result<f64> {
        let basis = &self.projected.basis;
        let inputs = process.input_channels();
        let mut ahead = run.ahead(PATHS);
        let mut total = 0.0;
        for frame in future {
            let known: Vec<f64> =
                inputs.iter().map(|&input| frame.value(input).unwrap_or(f64::NAN)).collect();
            let expected = run.forecast(&mut ahead, &known)?.coordinates;
            let error = DMatrix::from_fn(expected.len(), 1, |i, _| {
                let error = frame.value(i).map_or(0.0, |value| expected[i] - value);
                process
                    .sensors
                    .get(i)
                    .and_then(|sensor| sensor.angle)
                    .map_or(error, |[_, turn]| unwrap_angle(error, 0.0, turn))
            });
            total += match by_variance {
                true => basis
                    .principal(&error)
                    .iter()
                    .zip(&basis.variances)
                    .map(|(error, variance)| error * error * variance)
                    .sum(),
                false => error.norm_squared(),
            };
        }
        Ok(total)
    }

    /// The squared error of each of some forecasts. A held-out end follows its context; a new sequence begins cold.
    pub fn forecast_errors<'t>(&self, tried: &'t Tried) -> Result<&'t [f64]> {
        if let Some(known) = tried.errors.get() {
            return Ok(known);
        }
        let process = &tried.built.process;
        let along = |(stretch, frames): (usize, &Vec<Measurement>)| {
            let horizon = horizon_within(frames.len());
            let mut run = self.run_up(process, stretch, true)?;
            let mut done = 0;
            let from = |origin: usize| {
                run.advance(frames[std::mem::replace(&mut done, origin)..origin].to_vec(), Wanted::Nothing)?;
                self.forecast_error(process, &mut run, &frames[origin..origin + horizon], false)
            };
            evenly_spaced(frames.len() + 1 - horizon, FORECASTS.div_ceil(self.held.len()))
                .into_iter()
                .map(from)
                .collect()
        };
        let starts: Vec<&[Measurement]> = self
            .held
            .iter()
            .flat_map(|frames| (0..frames.len().div_ceil(2)).map(|start| &frames[start..]))
            .collect();
        let horizon = (8 * lag(&self.projected.principal)).max(16);
        let cold = |start: usize| {
            let (past, future) = starts[start].split_at(LEAD_IN.min(starts[start].len().div_ceil(2)));
            let mut run = process.run(Purpose::Filtering, None);
            run.advance(past.to_vec(), Wanted::Nothing)?;
            self.forecast_error(process, &mut run, &future[..future.len().min(horizon)], true)
        };
        let errors = match self.has_context() {
            true => self.held.par_iter().enumerate().map(along).collect::<Result<Vec<Vec<f64>>>>()?.concat(),
            false => {
                evenly_spaced(starts.len(), FORECASTS).into_par_iter().map(cold).collect::<Result<_>>()?
            }
        };
        Ok(tried.errors.get_or_init(|| errors))
    }
}
