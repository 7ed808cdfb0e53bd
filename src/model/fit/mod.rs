//! From sequences to a whole-frame model: try plans on most of the frames, then fit the best to all.

mod build;
mod embed;
mod gpdm;
mod impute;
mod order;
mod paper;
pub(crate) mod pooled;
mod prepare;
mod select;
mod training;
mod trial;

pub(super) use embed::embed;
pub(crate) use training::{LONGEST_GAP, Training, checked};

use self::build::{Built, Calibration, Plan};
use self::prepare::Prepared;
use self::select::{MOST_SUCCESSORS, select};
use super::whole::{Map, Whole};
use super::{DynamicsKind, Settings};
use crate::basis::{MOST_CHANNELS, MOST_COORDINATES};
use crate::error::Result;
use crate::inverse::{InverseMap, Recipe};
use crate::prior::roughness;
use crate::sequence::Sequence;
use crate::timeline::Timeline;

/// The most frames that a model keeps, of a narrow series and of wider frames.
const MOST_KEPT_NARROW: usize = 12_000;
const MOST_KEPT_WIDE: usize = 6000;

/// What a model is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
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

pub(super) fn fit(all: &Training, settings: &Settings, goal: Goal) -> Result<Outcome> {
    let (first, progress) = (&all.filled[0], &settings.progress);
    if settings.paper {
        crate::inverse::check_exact_size(all.len())?;
    }
    let most = if first.width() > MOST_CHANNELS { MOST_KEPT_WIDE } else { MOST_KEPT_NARROW };
    // A model for one goal is not meant to be saved, and shares the frames that are in memory anyway.
    let bytes = if goal == Goal::Anything || settings.budget.is_some() {
        settings.budget_bytes()
    } else {
        f64::INFINITY
    };
    let (mut kept, is_video) = (all.within(most, bytes, progress)?, first.image_shape().is_some());
    if settings.paper {
        let whole = paper::fit(&kept, settings)?;
        let settings = Settings { dim: Some(whole.dim()), ..settings.clone() };
        return Ok(Outcome { whole, settings, frames: kept.filled });
    }
    impute::impute(&mut kept, settings)?;
    let prepared = Prepared::new(&kept.filled, settings.scaling)?;
    progress.check()?;
    let (lesson, plan, calibration, normal) =
        if goal == Goal::Texture && is_video && settings.names_only("budget") {
            let lesson = prepared.lesson(MOST_SUCCESSORS)?;
            let dim = lesson.basis.rank().min(MOST_SUCCESSORS);
            let plan = Plan::new(settings, Recipe::principal(dim, dim, 0), DynamicsKind::Successors, 1);
            (lesson, plan, Calibration::new(1.0), None)
        } else {
            let choose = || -> Result<_> {
                let trial = prepared.trial(MOST_COORDINATES)?;
                let tried = select(&trial, settings, goal == Goal::Denoising, is_video)?;
                let normal =
                    (goal == Goal::Anything).then(|| trial.normal(&tried.built.process)).transpose()?;
                Ok((tried.plan, tried.calibration, normal))
            };
            let (chosen, lesson) = rayon::join(choose, || prepared.lesson(MOST_COORDINATES));
            let (plan, calibration, normal) = chosen?;
            (lesson?, plan, calibration, normal)
        };

    progress.advance("fitting", 0, 1)?;
    let Plan { recipe, dynamics, order, .. } = plan;
    // A kernel learns from every frame. Principal components are settled by far fewer than are kept.
    let source = if recipe.lambda.is_finite() { all } else { &kept };
    let map = InverseMap::fit(&lesson.inputs(&source.filled, recipe.components), &recipe, progress)?;
    let mut built = Built::new(&lesson, &plan, map, progress)?;
    built.calibrate(&calibration);
    progress.advance("fitting", 1, 1)?;

    let Built { map, frames, process } = built;
    let (timeline, roughness) =
        (Timeline::new(kept.filled.iter().map(Sequence::len)), roughness(&lesson.coordinates));
    let whole =
        Whole { basis: lesson.basis, map: Map::Tuned(map), frames, timeline, process, roughness, normal };
    let order = (dynamics != DynamicsKind::Successors).then_some(order);
    let settings =
        Settings { dynamics: Some(dynamics), order, ..settings.with_recipe(&recipe, prepared.scaling) };
    Ok(Outcome { whole, settings, frames: kept.filled })
}
