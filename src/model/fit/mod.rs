//! From sequences to a whole-frame model: try plans on most of the frames, then fit the best to all.

mod alternate;
mod build;
mod chains;
mod embed;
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
pub(crate) use training::{Training, checked, compact};

use self::build::{Built, Calibration, Plan, Sensed};
use self::chains::{Summed, missing_share};
use self::polish::Budget;
use self::prepare::Prepared;
use self::select::{MOST_SUCCESSORS, select};
use self::series::Series;
use self::trial::Trial;
use super::settings::MOST_LATENTS;
use super::whole::Whole;
use super::{DynamicsKind, Settings};
use crate::basis::{MOST_CHANNELS, MOST_COORDINATES, is_narrow};
use crate::error::{Error, Result};
use crate::inverse::{InverseMap, Recipe};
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
    let progress = &settings.progress;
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
        return Ok(Outcome { whole, settings, frames: kept.filled });
    }
    let series = (!is_video).then(|| Series::new(sequences, settings)).transpose()?;
    let all = Training::new(series.as_ref().map_or(sequences, |series| &series.calm), has_channels)?;
    let series = series.filter(|_| has_channels);
    let mut kept = within_limits(&all, settings, goal)?;
    let mut prepared = Prepared::new(&kept.filled, settings.scaling)?;
    let units = prepared.units.clone();
    let fit_chains = |series: &Series| {
        Summed::fit(series, &units, &series.calm, &series.sequences, settings, Budget::FINAL)
    };
    let mut chains = None;
    if let Some(series) = &series {
        prepared.inputs = series.inputs.clone();
        if missing_share(&kept.seen) > FEW_GAPS {
            progress.advance("filling gaps", 0, 1)?;
            kept.filled = chains.insert(fit_chains(series)?).fill(&units, &kept.seen, false)?;
            prepared.reduced = kept.filled.iter().map(|stretch| units.reduce(stretch)).collect();
        }
    }
    let sensed = series.as_ref().map(|series| Sensed { series, sensors: series.sensors(&units, &kept.seen) });
    progress.check()?;

    let (mut projected, plan, calibration, normal) =
        if goal == Goal::Texture && is_video && settings.names_only("budget") {
            let projected = prepared.projected(MOST_SUCCESSORS)?;
            let dim = projected.basis.rank().min(MOST_SUCCESSORS);
            let plan = Plan::new(settings, Recipe::principal(dim, dim, 0), DynamicsKind::Successors, 1);
            (projected, plan, Calibration::new(1.0), None)
        } else {
            let choose = || -> Result<_> {
                let mut trial = Trial::new(
                    &prepared,
                    MOST_COORDINATES,
                    sensed.clone().map(|sensed| (sensed, &kept.seen[..])),
                )?;
                trial.is_warm = goal == Goal::Denoising;
                let tried = select(&trial, settings, is_video)?;
                let normal =
                    (goal == Goal::Anything).then(|| trial.normal(&tried.built.process)).transpose()?;
                Ok((tried.plan, tried.calibration, normal))
            };
            let (chosen, projected) = rayon::join(choose, || prepared.projected(MOST_COORDINATES));
            let (plan, calibration, normal) = chosen?;
            (projected?, plan, calibration, normal)
        };

    progress.advance("fitting", 0, 1)?;
    let Plan { recipe, dynamics, order, .. } = plan;
    // Successors keep what happened, and a rare sharp event may be the very thing to recognise again.
    let keeps_spikes =
        dynamics == Some(DynamicsKind::Successors) && chains.is_none() && kept.len() == all.len();
    if let Some(series) = series.as_ref().filter(|_| keeps_spikes) {
        kept = Training::new(&series.sequences, true)?;
        prepared.reduced = kept.filled.iter().map(|stretch| units.reduce(stretch)).collect();
        projected = prepared.projected(MOST_COORDINATES)?;
    }
    let (built, settings) = match series.as_ref().filter(|_| dynamics == Some(DynamicsKind::Chains)) {
        Some(series) => {
            let rank = projected.basis.rank();
            if settings.dim.is_some_and(|dim| dim != rank) {
                return Err(Error::Usage(format!(
                    "chains have a latent for each of the {rank} ways in which the channels move; drop --dim"
                )));
            }
            let dim = Some(rank).filter(|&rank| rank <= MOST_LATENTS);
            let built = Built::of_chains(&projected, &chains.map_or_else(|| fit_chains(series), Ok)?);
            (built, Settings { dim, dynamics, scaling: Some(prepared.scaling), ..settings.clone() })
        }
        None => {
            // A kernel learns from every frame. Principal components are settled by far fewer than are kept.
            let source = if recipe.lambda.is_finite() { &all } else { &kept };
            let map =
                InverseMap::fit(&projected.inputs(&source.filled, recipe.components), &recipe, progress)?;
            let mut built = Built::new(&projected, &plan, map, sensed.as_ref(), progress)?;
            built.calibrate(&calibration);
            let order = (dynamics != Some(DynamicsKind::Successors)).then_some(order);
            (built, Settings { dynamics, order, ..settings.with_recipe(&recipe, prepared.scaling) })
        }
    };
    progress.advance("fitting", 1, 1)?;
    let mut normal = normal;
    if let Some(series) = series.as_ref().filter(|_| normal.is_some()) {
        let quiet = Settings { progress: Default::default(), ..settings.clone() };
        let given = within_limits(&Training::new(&series.sequences, true)?, &quiet, goal)?;
        normal = normal.map(|normal| normal.with_spikes(&given.seen, &kept.seen));
    }
    let Built { map, frames, process } = built;
    let timeline = Timeline::new(kept.filled.iter().map(Sequence::len));
    Ok(Outcome {
        whole: Whole { basis: projected.basis, map, frames, timeline, process, normal },
        settings,
        frames: kept.filled,
    })
}
