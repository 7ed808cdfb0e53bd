//! Learns f alone. Having no use for ĝ, it judges kernels by how well their latents predict themselves.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::prepare::Prepared;
use super::select::{allows, tuned};
use super::training::Training;
use super::trial::Trial;
use super::{MOST_KEPT_WIDE, paper};
use crate::error::Result;
use crate::generator::Interpolator;
use crate::inverse::{InverseMap, KernelKind, Recipe};
use crate::linalg::{blend_columns, evenly_spaced, side_by_side, squared_distance};
use crate::model::Settings;
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::sequence::Timeline;
use crate::sequence::gaps::interpolated;

/// The principal axes that f needs.
const AXES: usize = 32;
/// A projection is smooth even where it folds the surface, so it must win by so many nats for each latent.
const HANDICAP: f64 = 0.25;
/// The held-out frames on which latents are judged.
const PROBES: usize = 300;
/// Further latents are dropped if all of them together explain less than this share of the variance.
const NEGLIGIBLE: f64 = 0.02;

fn choose(trial: &Trial, settings: &Settings) -> Result<Recipe> {
    if !allows(trial, settings, KernelKind::Gaussian) {
        let dim = settings.dim.unwrap_or(trial.principal[0].nrows().min(2));
        return Ok(tuned(trial, settings, KernelKind::Linear, Some(dim))?.0);
    }
    let (curved, score) = tuned(trial, settings, KernelKind::Gaussian, settings.dim)?;
    if !allows(trial, settings, KernelKind::Linear) {
        return Ok(curved);
    }
    // Scores can be compared only under one prior, and from the same frames.
    let alike = Settings {
        delays: Some(curved.delays),
        momentum: Some(curved.momentum),
        jitter: Some(curved.jitter),
        ..settings.clone()
    };
    let (flat, rival) = tuned(trial, &alike, KernelKind::Linear, Some(curved.dim))?;
    let enough = flat.components * (1 + flat.delays) >= flat.dim;
    Ok(if enough && rival > score + HANDICAP * curved.dim as f64 { flat } else { curved })
}

/// For each number of leading latents from none on, the share of the held-out frames' variance that ĝ of them leaves.
fn unexplained(trial: &Trial, recipe: &Recipe) -> Result<Vec<f64>> {
    let map = trial.map(recipe)?;
    let [train, held] = [&trial.projected.principal, &trial.principal].map(|stretches| {
        let latents: Vec<_> = stretches.iter().map(|stretch| map.apply(stretch)).collect();
        (side_by_side(&latents), side_by_side(stretches))
    });
    let probes = evenly_spaced(held.0.ncols(), PROBES);
    let left = |dim: usize| {
        let frames = Interpolator::new(train.0.rows(0, dim).into());
        let error = |&t: &usize| {
            let mut guess = vec![0.0; train.1.nrows()];
            blend_columns(&train.1, &frames.blend(&held.0.column(t).as_slice()[..dim]), &mut guess);
            squared_distance(&guess, held.1.column(t).as_slice())
        };
        probes.iter().map(error).sum::<f64>()
            / held.1.select_columns(&probes).norm_squared().max(f64::MIN_POSITIVE)
    };
    Ok([1.0].into_iter().chain((1..=recipe.dim).into_par_iter().map(left).collect::<Vec<_>>()).collect())
}

/// The best recipe with only the latents that held-out frames support, and the share of their variance that each adds.
fn supported(trial: &Trial, settings: &Settings) -> Result<(Recipe, Vec<f64>)> {
    let mut recipe = choose(trial, settings)?;
    let left = unexplained(trial, &recipe)?;
    let least = left.iter().copied().fold(1.0, f64::min);
    let is_enough = |&dim: &usize| left[dim] < least + NEGLIGIBLE.max(0.2 * least);
    recipe.dim = settings.dim.or((1..recipe.dim).find(is_enough)).unwrap_or(recipe.dim);
    Ok((recipe, left.windows(2).take(recipe.dim).map(|pair| (pair[0] - pair[1]).max(0.0)).collect()))
}

/// The latents of `sequences`, d×T each, the share of each, and the settings that were chosen.
pub(crate) fn embed(
    sequences: &[Sequence],
    settings: &Settings,
) -> Result<(Vec<DMatrix<f64>>, Vec<f64>, Settings)> {
    let all = Training::new(sequences, false)?;
    let complete =
        sequences.iter().map(|sequence| interpolated(sequence, &all.fallback)).collect::<Result<Vec<_>>>()?;
    let timeline = Timeline::new(sequences.iter().map(Sequence::len));
    if settings.paper {
        let path = paper::inverse_map(&complete, settings)?.path;
        let latents = timeline.sequences().map(|frames| path.columns_range(frames).into()).collect();
        return Ok((latents, Vec::new(), Settings { dim: Some(path.nrows()), ..settings.clone() }));
    }
    let axes = AXES.max(settings.components.max(settings.dim).unwrap_or(0));
    let prepared = Prepared::new(
        &all.within(MOST_KEPT_WIDE, f64::INFINITY, &Progress::default())?.filled,
        settings.scaling,
    )?;
    settings.progress.advance("choosing the map", 0, 2)?;
    let (recipe, projected) =
        rayon::join(|| supported(&prepared.trial(axes)?, settings), || prepared.projected(axes));
    let (recipe, shares) = recipe?;
    let projected = projected?;
    settings.progress.advance("choosing the map", 1, 2)?;
    let inputs = projected.inputs(&all.filled, recipe.components);
    let map = InverseMap::fit(&inputs, &recipe, &settings.progress)?;
    // Long gaps cut the training stretches, and then they no longer match the sequences.
    let inputs =
        if all.len() == timeline.len() { inputs } else { projected.inputs(&complete, recipe.components) };
    Ok((
        inputs.iter().map(|inputs| map.apply(inputs)).collect(),
        shares,
        settings.with_recipe(&recipe, prepared.scaling),
    ))
}
