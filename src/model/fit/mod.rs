//! From sequences to a whole-frame model: try plans on most of the frames, then fit the best to all.

mod build;
mod gpdm;
mod order;
mod paper;
pub(crate) mod pooled;
mod select;
mod training;
mod trial;

use nalgebra::DMatrix;

pub(crate) use select::Goal;
pub(crate) use training::{Training, checked};

use self::build::{Built, Lesson, Plan};
use self::trial::{Trial, Tried};
use super::whole::{Map, Whole};
use super::{DynamicsKind, Settings};
use crate::basis::{Basis, MOST_CHANNELS, MOST_COORDINATES, Reduced, Scaling, Units};
use crate::error::Result;
use crate::inverse::{InverseMap, KernelKind, Recipe};
use crate::linalg::quantile;
use crate::prior::{Timeline, roughness};
use crate::sequence::Sequence;

/// The most frames that a model keeps, of a series and of a video.
const MOST_KEPT: [usize; 2] = [12_000, 6000];
/// The principal axes that f alone needs.
const EMBEDDING_AXES: usize = 32;

/// Up to this share of missing values, straight lines across the gaps are good enough to learn from.
const FEW_GAPS: f64 = 0.005;

/// A model's parts, the settings that give them, and the frames that it keeps.
pub(super) struct Outcome {
    pub whole: Whole,
    pub settings: Settings,
    pub frames: Vec<Sequence>,
}

/// The kept stretches in model units, and a trial on them.
struct Prepared {
    scaling: Scaling,
    reduced: Vec<Reduced>,
    trial: Trial,
}

impl Prepared {
    /// Pixels share a scale, and so do channels of like spread. Others get their own, which makes
    /// their units irrelevant.
    fn new(kept: &Training, settings: &Settings, axes: usize) -> Result<Self> {
        settings.progress.check()?;
        let scaling = match settings.scaling.or(kept.filled[0].image_shape().map(|_| Scaling::Common)) {
            Some(fixed) => fixed,
            None => {
                let own = Units::fit(&kept.filled, Scaling::Channel)?;
                let spread =
                    |level: f64| quantile((0..own.mean.len()).map(|channel| own.scale(channel)), level);
                if spread(1.0) < 2.0 * spread(0.0) { Scaling::Common } else { Scaling::Channel }
            }
        };
        let units = Units::fit(&kept.filled, scaling)?;
        let reduced: Vec<Reduced> = kept.filled.iter().map(|stretch| units.reduce(stretch)).collect();
        Ok(Self { trial: Trial::new(&units, &reduced, axes)?, scaling, reduced })
    }

    fn lesson(&self, axes: usize) -> Result<Lesson> {
        Ok(Lesson::new(
            Basis::fit(self.trial.lesson.basis.units.clone(), &self.reduced, axes)?,
            &self.reduced,
        ))
    }
}

/// f, learned from every frame and not only from those that are kept, and what it read of them.
fn inverse_map(
    all: &Training,
    lesson: &Lesson,
    recipe: &Recipe,
) -> Result<(InverseMap, Option<Vec<DMatrix<f64>>>)> {
    let recipe = Recipe { components: recipe.components.min(lesson.principal[0].nrows()), ..*recipe };
    let inputs: Option<Vec<_>> = (all.len() > lesson.len())
        .then(|| all.filled.iter().map(|stretch| lesson.basis.leading(stretch, recipe.components)).collect());
    Ok((InverseMap::fit(inputs.as_ref().unwrap_or(&lesson.principal), &recipe)?, inputs))
}

fn kept(all: &Training, settings: &Settings) -> Result<Training> {
    all.within(
        MOST_KEPT[usize::from(all.filled[0].width() > MOST_CHANNELS)],
        settings.budget_bytes(),
        &settings.progress,
    )
}

/// The settings that give `recipe` again.
fn recipe_settings(recipe: &Recipe, scaling: Scaling, settings: &Settings) -> Settings {
    let tuned = |value: f64| recipe.lambda.is_finite().then_some(value);
    Settings {
        dim: Some(recipe.dim),
        kernel: Some(recipe.kernel),
        scaling: Some(scaling),
        components: Some(recipe.components),
        delays: Some(recipe.delays),
        width: (recipe.kernel == KernelKind::Gaussian).then_some(recipe.width),
        lambda: tuned(recipe.lambda),
        momentum: tuned(recipe.momentum),
        jitter: tuned(recipe.jitter),
        ..settings.clone()
    }
}

/// Replaces the straight lines across a series' gaps with what a linear model of it expects there.
fn impute(kept: &mut Training, settings: &Settings) -> Result<()> {
    let linear = Settings {
        kernel: Some(KernelKind::Linear),
        dynamics: Some(DynamicsKind::Linear),
        scaling: settings.scaling,
        ..Settings::default()
    };
    for _ in 0..3 {
        settings.progress.check()?;
        let trial = Prepared::new(kept, &linear, MOST_COORDINATES)?.trial;
        let (process, basis) =
            (select::select(&trial, &linear, Goal::Denoising, false)?.built.process, &trial.lesson.basis);
        for (seen, filled) in kept.seen.iter().zip(&mut kept.filled).filter(|(seen, _)| seen.has_gaps()) {
            let (estimates, mut values) =
                (process.smooth(&basis.measure(seen)?, 0.0, false)?, seen.values().to_vec::<f64>());
            for (frame, estimate) in values.chunks_mut(seen.width()).zip(estimates) {
                let missing = frame.iter_mut().enumerate().filter(|(_, value)| value.is_nan());
                missing.for_each(|(i, value)| {
                    *value = basis.units.mean[i] + basis.units.scale(i) * estimate.coordinates[i]
                });
            }
            *filled = seen.with_values(values)?;
        }
    }
    Ok(())
}

pub(super) fn fit(all: &Training, settings: &Settings, goal: Goal) -> Result<Outcome> {
    let (mut kept, is_video) = (kept(all, settings)?, all.filled[0].image_shape().is_some());
    if settings.paper {
        let whole = paper::fit(&kept, settings)?;
        let settings = Settings { dim: Some(whole.frames.latents.nrows()), ..settings.clone() };
        return Ok(Outcome { whole, settings, frames: kept.filled });
    }
    if !is_video && all.filled[0].width() <= MOST_CHANNELS && kept.missing_share() > FEW_GAPS {
        impute(&mut kept, settings)?;
    }
    let prepared = Prepared::new(&kept, settings, MOST_COORDINATES)?;
    let Tried { plan, calibration, built: tried, .. } =
        select::select(&prepared.trial, settings, goal, is_video)?;
    let normal = (goal == Goal::Anything).then(|| prepared.trial.normal(&tried.process)).transpose()?;
    settings.progress.advance("fitting", 0, 1)?;
    let lesson = prepared.lesson(MOST_COORDINATES)?;
    // Principal components are settled by far fewer frames than are kept.
    let source = if plan.recipe.lambda.is_finite() && all.len() > kept.len() { all } else { &kept };
    let mut built =
        Built::new(&lesson, &plan, inverse_map(source, &lesson, &plan.recipe)?.0, &settings.progress)?;
    built.calibrate(&calibration);
    settings.progress.advance("fitting", 1, 1)?;

    let (Built { map, frames, process }, Plan { recipe, dynamics, order, .. }) = (built, plan);
    let order = (dynamics != DynamicsKind::Successors).then_some(order);
    let settings =
        Settings { dynamics: Some(dynamics), order, ..recipe_settings(&recipe, prepared.scaling, settings) };
    let timeline = Timeline::new(kept.filled.iter().map(Sequence::len));
    let roughness = roughness(&lesson.coordinates);
    Ok(Outcome {
        whole: Whole {
            basis: lesson.basis,
            map: Map::Tuned(map),
            frames,
            timeline,
            process,
            roughness,
            normal,
        },
        settings,
        frames: kept.filled,
    })
}

/// Learns f alone, and returns the latents of `sequences`, d×T each, and the settings that it chose.
/// Having no use for ĝ, it judges kernels by how well their latents predict themselves.
pub(super) fn embed(sequences: &[Sequence], settings: &Settings) -> Result<(Vec<DMatrix<f64>>, Settings)> {
    let all = Training::new(sequences, false)?;
    let complete = |means: &[f64]| {
        sequences
            .iter()
            .map(|sequence| crate::gaps::interpolated(sequence, means))
            .collect::<Result<Vec<_>>>()
    };
    if settings.paper {
        let gaps = sequences.iter().any(Sequence::has_gaps);
        let means = if gaps { Units::fit(&all.filled, Scaling::Common)?.mean } else { Vec::new() };
        let path = paper::inverse_map(&complete(&means)?, settings)?.path;
        let latents = Timeline::new(sequences.iter().map(Sequence::len))
            .sequences()
            .map(|frames| path.columns_range(frames).into())
            .collect();
        return Ok((latents, Settings { dim: Some(path.nrows()), ..settings.clone() }));
    }
    let axes = EMBEDDING_AXES.max(settings.components.max(settings.dim).unwrap_or(0));
    let prepared = Prepared::new(
        &all.within(MOST_KEPT[1], f64::INFINITY, &crate::Progress::default())?,
        settings,
        axes,
    )?;
    let (trial, mut best) = (&prepared.trial, None);
    for kernel in [KernelKind::Gaussian, KernelKind::Linear]
        .into_iter()
        .filter(|&kernel| select::allows(trial, settings, kernel))
    {
        settings.progress.check()?;
        let known = best.map(|(recipe, _): (Recipe, f64)| recipe);
        let dim = settings
            .dim
            .or(known.map(|recipe| recipe.dim))
            .or((kernel == KernelKind::Linear).then(|| trial.principal[0].nrows().min(2)));
        let rival = select::tuned(
            trial,
            &Settings {
                delays: known.map(|recipe| recipe.delays).or(settings.delays),
                momentum: known.map(|recipe| recipe.momentum).or(settings.momentum),
                jitter: known.map(|recipe| recipe.jitter).or(settings.jitter),
                ..settings.clone()
            },
            kernel,
            dim,
        )?;
        // A projection is smooth even where it folds the surface, so it must win clearly.
        best = best.filter(|best| best.1 + 0.25 * best.0.dim as f64 > rival.1).or(Some(rival));
    }
    let recipe = best.map_or_else(|| Recipe::principal(1, 1, 0), |best| best.0);
    let lesson = prepared.lesson(axes)?;
    let (map, inputs) = inverse_map(&all, &lesson, &recipe)?;
    let intact = all.len() == sequences.iter().map(Sequence::len).sum::<usize>()
        && !all.seen.iter().any(Sequence::has_gaps);
    let inputs = match inputs {
        _ if !intact => complete(&lesson.basis.units.mean)?
            .iter()
            .map(|sequence| lesson.basis.leading(sequence, map.components()))
            .collect(),
        inputs => inputs.unwrap_or(lesson.principal),
    };
    Ok((
        inputs.iter().map(|inputs| map.apply(inputs)).collect(),
        recipe_settings(&recipe, prepared.scaling, settings),
    ))
}
