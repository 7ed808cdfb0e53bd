//! Fits a plan to most of the frames, and measures it on the stretches that were held out.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::build::{Built, Calibration, Lesson, Plan};
use crate::basis::{Basis, Measurement, Reduced, Units};
use crate::error::Result;
use crate::gaussian::log_student;
use crate::generator::LEAST_VARIANCE;
use crate::inverse::{InverseMap, Recipe};
use crate::linalg::{evenly_spaced, quantile};
use crate::process::{Forward, Normal, Process, Term, Watch};
use crate::progress::Progress;
use crate::stretches::{Stretch, representative, split};

/// Evidence is measured on this many held-out frames at most. A wide frame says more, and costs more.
const MOST_SCORED_NARROW: usize = 600;
const MOST_SCORED_WIDE: usize = 256;
/// Forecasts are made from this many moments, each after a few frames have been seen.
const FORECASTS: usize = 16;
const LEAD_IN: usize = 8;
const PATHS: usize = 48;

pub(crate) struct Trial {
    pub lesson: Lesson,
    /// The held-out stretches, as f reads them and as measurements.
    pub principal: Vec<DMatrix<f64>>,
    held: Vec<Vec<Measurement>>,
    reduced: Vec<Reduced>,
}

/// A plan, fitted and calibrated.
pub(crate) struct Tried {
    pub plan: Plan,
    pub built: Built,
    pub calibration: Calibration,
    /// The held-out log evidence, in nats a frame.
    pub evidence: f64,
}

impl Trial {
    /// Splits reduced stretches, and fits a basis of at most `axes` axes to the larger part.
    pub fn new(units: &Units, reduced: &[Reduced], axes: usize) -> Result<Self> {
        let (train, held) = split(&reduced.iter().map(|stretch| stretch.summaries.len()).collect::<Vec<_>>());
        let cut = |stretches: Vec<Stretch>| {
            stretches
                .into_iter()
                .map(|stretch| reduced[stretch.sequence].slice(stretch.frames))
                .collect::<Vec<_>>()
        };
        let (mut train, held) = (cut(train), cut(held));
        // If all the motion fell in the held-out part, nothing can be held out.
        let moves = |stretch: &Reduced| stretch.frames().zip(stretch.frames().skip(1)).any(|(a, b)| a != b);
        if !train.iter().any(moves) {
            train = reduced.to_vec();
        }
        let lesson = Lesson::new(Basis::fit(units.clone(), &train, axes)?, &train);
        let principal =
            held.iter().map(|stretch| lesson.basis.principal(&lesson.basis.project(stretch))).collect();
        let measured =
            held.iter().map(|stretch| lesson.basis.measure_reduced(stretch)).collect::<Result<_>>()?;
        Ok(Self { lesson, principal, held: measured, reduced: held })
    }

    /// The held-out stretches on which evidence is measured.
    fn scored(&self) -> Vec<Stretch> {
        let most = if self.lesson.basis.units.is_narrow() { MOST_SCORED_NARROW } else { MOST_SCORED_WIDE };
        representative(&self.held.iter().map(Vec::len).collect::<Vec<_>>(), most)
    }

    fn terms(&self, process: &Process) -> Result<Vec<Term>> {
        let stretches = self.scored();
        let terms = stretches
            .into_par_iter()
            .map(|stretch| process.terms(&self.held[stretch.sequence][stretch.frames], 0.0));
        Ok(terms.collect::<Result<Vec<_>>>()?.concat())
    }

    fn evidence(&self, process: &Process) -> Result<f64> {
        let terms = self.terms(process)?;
        Ok(terms.iter().map(|term| term.log_evidence).sum::<f64>() / terms.len() as f64)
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
            let mut strayed = Watch::new(process)?.push(
                process,
                &self.lesson.basis,
                &self.reduced[sequence].slice(frames.clone()),
                &self.held[sequence][frames],
            )?;
            // The first frame has no past to be predicted from.
            Ok(strayed.split_off(usize::from(strayed.len() > 1)))
        };
        let stretches = self.scored();
        let strayed = stretches.into_par_iter().map(watch).collect::<Result<Vec<_>>>()?;
        Ok(Normal::new(&strayed.into_iter().flatten().collect::<Vec<_>>(), &self.lesson.basis))
    }

    /// f, fitted to the larger part.
    pub fn map(&self, recipe: &Recipe) -> Result<InverseMap> {
        InverseMap::fit(&self.lesson.principal, recipe, &Progress::default())
    }

    pub fn attempt(&self, plan: Plan) -> Result<Tried> {
        self.attempt_with(plan, self.map(&plan.recipe)?)
    }

    /// As [`attempt`](Self::attempt), with f already fitted.
    pub fn attempt_with(&self, plan: Plan, map: InverseMap) -> Result<Tried> {
        let mut built =
            Built::new(&self.lesson, &Plan { refine_path: false, ..plan }, map, &Progress::default())?;
        let mut calibration = Calibration::new(self.remainder());
        built.calibrate(&calibration);
        if !built.process.atlas.is_linear() {
            let mut evidence = self.evidence(&built.process)?;
            for (spread, noise) in [(1.0, 3.0), (2.0, 1.0)]
                .into_iter()
                .filter(|&(_, noise)| noise == 1.0 || plan.noise.is_none())
            {
                for _ in 0..5 {
                    let narrower = built.process.atlas.clone();
                    built.process.atlas.widen(spread, noise);
                    let wider = self.evidence(&built.process)?;
                    if wider <= evidence {
                        built.process.atlas = narrower;
                        break;
                    }
                    (evidence, calibration.spread, calibration.noise) =
                        (wider, calibration.spread * spread, calibration.noise * noise);
                }
            }
        }
        let terms = self.terms(&built.process)?;
        let shape = |tail: f64| {
            terms.iter().map(|term| log_student(0.0, term.seen, tail)(term.distance)).sum::<f64>()
        };
        let tails = [3.0, 5.0, 10.0, 30.0, 100.0, 1000.0].map(|tail| (tail, shape(tail)));
        let (tail, best) =
            tails.into_iter().fold(tails[0], |best, rival| if rival.1 > best.1 { rival } else { best });
        let evidence = (terms.iter().map(|term| term.log_evidence).sum::<f64>() + best
            - shape(calibration.tail))
            / terms.len() as f64;
        (calibration.tail, built.process.atlas.tail) = (tail, tail);
        Ok(Tried { plan, built, calibration, evidence })
    }

    /// The squared error of forecasts of up to `horizon` steps, along each principal axis in
    /// proportion to its variance: the main motion counts most.
    pub fn forecast_errors(&self, process: &Process, horizon: usize) -> Result<f64> {
        let starts: Vec<&[Measurement]> = self
            .held
            .iter()
            .flat_map(|frames| (0..frames.len().div_ceil(2)).map(|start| &frames[start..]))
            .collect();
        let errors = |start: usize| {
            let (past, future) = starts[start].split_at(LEAD_IN.min(starts[start].len().div_ceil(2)));
            let mut forward = Forward::new(process, 0.0)?;
            past.iter().try_for_each(|frame| forward.step(process, frame).map(drop))?;
            let mut total = 0.0;
            for (frame, estimate) in future.iter().take(horizon).zip(forward.forecast(process, PATHS, false)?)
            {
                let error = self
                    .lesson
                    .basis
                    .principal(&DMatrix::from_columns(&[estimate?.coordinates - &frame.values]));
                total += error
                    .iter()
                    .zip(&self.lesson.basis.variances)
                    .map(|(error, variance)| error * error * variance)
                    .sum::<f64>();
            }
            Ok(total)
        };
        Ok(evenly_spaced(starts.len(), FORECASTS)
            .into_par_iter()
            .map(errors)
            .collect::<Result<Vec<f64>>>()?
            .into_iter()
            .sum())
    }
}
