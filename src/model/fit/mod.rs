//! From sequences to a whole-frame model: try plans on most of the frames, then fit the best to all.

mod alternate;
mod build;
mod chains;
mod embed;
mod judge;
mod order;
mod paper;
mod polish;
pub(crate) mod pooled;
mod prepare;
mod screen;
mod select;
mod series;
mod training;
mod trial;

pub(crate) use embed::embed;
pub(super) use judge::judge_tiles;
pub(crate) use training::{Training, checked, compact};

use self::build::{Built, Calibration, Plan, Projected, Sensed};
use self::chains::{Summed, missing_share};
use self::polish::Budget;
use self::prepare::Prepared;
use self::select::{MOST_SUCCESSORS, select};
use self::series::Series;
use self::trial::{Trial, Tried};
use super::novelty::Normal;
use super::settings::MOST_LATENTS;
use super::verdict::Judgement;
use super::whole::Whole;
use super::{DynamicsKind, Record, Settings};
use crate::basis::{MOST_CHANNELS, MOST_COORDINATES, is_narrow};
use crate::error::{Error, Result};
use crate::inverse::{InverseMap, Recipe};
use crate::prior::is_noisy;
use crate::sequence::{Sequence, Timeline};

/// Up to this share missing in any channel, straight lines are good enough to learn from.
const FEW_GAPS: f64 = 0.015;
/// The most frames that a model keeps, of a narrow series and of wider frames.
const MOST_KEPT_NARROW: usize = 12_000;
const MOST_KEPT_WIDE: usize = 6000;

/// What a model is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Anything,
    /// The very frames that were learned from are to be smoothed.
    Denoising,
    /// Only successors are needed to render video.
    Texture,
}

/// A model's parts, the settings that give them, and the frames that it keeps.
pub(super) struct Outcome {
    pub whole: Whole,
    pub settings: Settings,
    pub frames: Vec<Sequence>,
    pub record: Record,
}

/// The stretches that a model keeps.
fn within_limits(all: &Training, settings: &Settings, goal: Goal) -> Result<Training> {
    let most = if is_narrow(all.filled[0].shape()) { MOST_KEPT_NARROW } else { MOST_KEPT_WIDE };
    // A model for one goal is not meant to be saved, and shares the frames that are in memory anyway.
    let is_saved = goal == Goal::Anything || settings.budget.is_some();
    let quiet = crate::progress::Progress::default();
    all.within(
        most,
        if is_saved { settings.budget_bytes() } else { f64::INFINITY },
        if goal == Goal::Denoising { &quiet } else { &settings.progress },
    )
}

/// From [`checked`] sequences.
pub(super) fn fit(sequences: &[Sequence], settings: &Settings, goal: Goal) -> Result<Outcome> {
    let is_video = sequences[0].image_shape().is_some();
    let has_channels = !is_video && is_narrow(sequences[0].shape());
    if let Some(option) = settings.series_option().filter(|_| !has_channels) {
        return Err(Error::Usage(format!(
            "{option} needs a series of at most {MOST_CHANNELS} channels, which {} is not",
            sequences[0].name()
        )));
    }
    if settings.paper {
        let all = Training::new(sequences, false)?;
        crate::inverse::check_exact_size(all.len())?;
        let kept = within_limits(&all, settings, goal)?;
        let whole = paper::fit(&kept, settings)?;
        let settings = Settings { dim: Some(whole.dim()), ..settings.clone() };
        return Ok(Outcome { whole, settings, record: Record::new(&kept.seen, None), frames: kept.filled });
    }
    let series = (!is_video).then(|| Series::new(sequences, settings)).transpose()?;
    let all = Training::new(series.as_ref().map_or(sequences, |series| &series.calm), has_channels)?;
    let kept = within_limits(&all, settings, goal)?;
    let prepared = Prepared::new(&kept.filled, settings.scaling)?;
    let sensed = series
        .as_ref()
        .filter(|_| has_channels)
        .map(|series| Sensed { series, sensors: series.sensors(&prepared.units, &kept.seen) });
    let mut fitting = Fitting { settings, goal, all, kept, prepared, sensed, chains: None };
    fitting.fill_gaps()?;
    let choice = fitting.choose(is_video)?;
    fitting.finish(choice)
}

/// The frames that are learned from, and what is known of them so far.
struct Fitting<'a> {
    settings: &'a Settings,
    goal: Goal,
    all: Training,
    kept: Training,
    /// The kept frames in model units.
    prepared: Prepared,
    sensed: Option<Sensed<'a>>,
    chains: Option<Summed>,
}

/// What held-out frames chose, and all the kept frames in their basis.
struct Choice {
    projected: Projected,
    plan: Plan,
    calibration: Calibration,
    normal: Option<Normal>,
    judgement: Option<Judgement>,
}

impl Fitting<'_> {
    /// The chains of the whole `series`, which also fill and denoise it for other dynamics.
    fn chains(&mut self, series: &Series) -> Result<Summed> {
        let units = &self.prepared.units;
        let fit =
            || Summed::fit(series, units, &series.calm, &series.sequences, self.settings, Budget::FINAL);
        let chains = self.chains.take().map_or_else(fit, Ok)?;
        Ok(self.chains.insert(chains).clone())
    }

    fn fill_gaps(&mut self) -> Result<()> {
        let Some(Sensed { series, .. }) = self.sensed else { return Ok(()) };
        self.prepared.inputs = series.inputs.clone();
        if missing_share(&self.kept.seen) > FEW_GAPS {
            self.settings.progress.advance("filling gaps", 0, 1)?;
            self.kept.filled = self.chains(series)?.fill(&self.prepared.units, &self.kept.seen, false)?;
            self.prepared.replace(&self.kept.filled);
        }
        self.settings.progress.check()
    }

    fn choose(&self, is_video: bool) -> Result<Choice> {
        let Self { settings, goal, prepared, .. } = self;
        if *goal == Goal::Texture && is_video && settings.names_only("budget") {
            let projected = prepared.projected(MOST_SUCCESSORS)?;
            let dim = projected.basis.rank().min(MOST_SUCCESSORS);
            let plan = Plan::new(settings, Recipe::principal(dim, dim, 0), DynamicsKind::Successors, 1);
            return Ok(Choice {
                projected,
                plan,
                calibration: Calibration::new(1.0),
                normal: None,
                judgement: None,
            });
        }
        let choose = || -> Result<_> {
            let series = self.sensed.clone().map(|sensed| (sensed, &self.kept.seen[..]));
            let mut trial = Trial::new(prepared, MOST_COORDINATES, series)?;
            trial.is_warm = *goal == Goal::Denoising;
            let tried = select(&trial, settings, is_video)?;
            let normal = (*goal == Goal::Anything).then(|| trial.normal(&tried.built.process)).transpose()?;
            let Tried { plan, calibration, .. } = tried;
            let judgement = (*goal == Goal::Anything).then(|| judge::judge(trial, tried, &self.kept));
            Ok((plan, calibration, normal, judgement.transpose()?.flatten()))
        };
        let (chosen, projected) = rayon::join(choose, || prepared.projected(MOST_COORDINATES));
        let (plan, calibration, normal, judgement) = chosen?;
        Ok(Choice { projected: projected?, plan, calibration, normal, judgement })
    }

    /// The kept stretches of the `series` with their spikes still in them.
    fn as_given(&self, series: &Series) -> Result<Training> {
        let quiet = Settings { progress: Default::default(), ..self.settings.clone() };
        within_limits(&Training::new(&series.sequences, true)?, &quiet, self.goal)
    }

    fn build_chains(&mut self, series: &Series, projected: &Projected) -> Result<(Built, Settings)> {
        let rank = projected.basis.rank();
        if self.settings.dim.is_some_and(|dim| dim != rank) {
            return Err(Error::Usage(format!(
                "chains have a latent for each of the {rank} ways in which the channels move; drop --dim"
            )));
        }
        let settings = Settings {
            dim: Some(rank).filter(|&rank| rank <= MOST_LATENTS),
            dynamics: Some(DynamicsKind::Chains),
            scaling: Some(self.prepared.scaling),
            ..self.settings.clone()
        };
        Ok((Built::of_chains(projected, &self.chains(series)?), settings))
    }

    fn build(
        &mut self,
        Choice { projected, plan, calibration, .. }: &mut Choice,
    ) -> Result<(Built, Settings)> {
        let progress = &self.settings.progress;
        let Plan { recipe, dynamics, order, .. } = *plan;
        let replays = dynamics == Some(DynamicsKind::Successors);
        let mut built = match self.sensed.clone() {
            Some(sensed) if dynamics == Some(DynamicsKind::Chains) => {
                return self.build_chains(sensed.series, projected);
            }
            Some(sensed) if replays && is_noisy(&projected.coordinates) => {
                let chains = self.chains(sensed.series)?;
                Built::replaying(projected, &self.kept.seen, &chains, plan, &sensed)?
            }
            sensed => {
                // Successors keep what happened. Where a sensor shows no noise, its spikes happened too.
                if let Some(sensed) = sensed.as_ref().filter(|_| replays && self.chains.is_none()) {
                    self.kept = self.as_given(sensed.series)?;
                    self.prepared.replace(&self.kept.filled);
                    *projected = self.prepared.projected(MOST_COORDINATES)?;
                }
                // A kernel learns from every frame. Principal components are settled by far fewer than are kept.
                let source = if recipe.lambda.is_finite() { &self.all } else { &self.kept };
                let map =
                    InverseMap::fit(&projected.inputs(&source.filled, recipe.components), &recipe, progress)?;
                Built::new(projected, plan, map, sensed.as_ref(), progress)?
            }
        };
        built.calibrate(calibration);
        let order = (!replays).then_some(order);
        Ok((built, Settings { dynamics, order, ..self.settings.with_recipe(&recipe, self.prepared.scaling) }))
    }

    fn finish(mut self, mut choice: Choice) -> Result<Outcome> {
        self.settings.progress.advance("fitting", 0, 1)?;
        let (Built { map, frames, process }, settings) = self.build(&mut choice)?;
        self.settings.progress.advance("fitting", 1, 1)?;
        let normal = match (choice.normal, &self.sensed) {
            (Some(normal), Some(sensed)) => {
                Some(normal.with_spikes(&self.as_given(sensed.series)?.seen, &self.kept.seen))
            }
            (normal, _) => normal,
        };
        if self.goal == Goal::Anything {
            choice.projected.basis.span(&self.prepared.reduced, &self.kept.filled);
        }
        let timeline = Timeline::new(self.kept.filled.iter().map(Sequence::len));
        let whole = Whole { basis: choice.projected.basis, map, frames, timeline, process, normal };
        let record = Record::new(&self.kept.seen, choice.judgement);
        Ok(Outcome { whole, settings, record, frames: self.kept.filled })
    }
}
