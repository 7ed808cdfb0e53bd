//! Learns f alone. Having no use for ĝ, it judges kernels by how well their latents predict themselves.

use nalgebra::DMatrix;

use super::prepare::Prepared;
use super::select::{allows, tuned};
use super::training::Training;
use super::trial::Trial;
use super::{MOST_KEPT_WIDE, paper};
use crate::error::Result;
use crate::inverse::{InverseMap, KernelKind, Recipe};
use crate::model::Settings;
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::sequence::Timeline;
use crate::sequence::gaps::interpolated;

/// The principal axes that f needs.
const AXES: usize = 32;
/// A projection is smooth even where it folds the surface, so it must win by so many nats for each latent.
const HANDICAP: f64 = 0.25;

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

/// The latents of `sequences`, d×T each, and the settings that were chosen.
pub(crate) fn embed(sequences: &[Sequence], settings: &Settings) -> Result<(Vec<DMatrix<f64>>, Settings)> {
    let all = Training::new(sequences, false)?;
    let complete =
        sequences.iter().map(|sequence| interpolated(sequence, &all.fallback)).collect::<Result<Vec<_>>>()?;
    let timeline = Timeline::new(sequences.iter().map(Sequence::len));
    if settings.paper {
        let path = paper::inverse_map(&complete, settings)?.path;
        let latents = timeline.sequences().map(|frames| path.columns_range(frames).into()).collect();
        return Ok((latents, Settings { dim: Some(path.nrows()), ..settings.clone() }));
    }
    let axes = AXES.max(settings.components.max(settings.dim).unwrap_or(0));
    let prepared = Prepared::new(
        &all.within(MOST_KEPT_WIDE, f64::INFINITY, &Progress::default())?.filled,
        settings.scaling,
    )?;
    settings.progress.advance("choosing the map", 0, 2)?;
    let (recipe, projected) =
        rayon::join(|| choose(&prepared.trial(axes)?, settings), || prepared.projected(axes));
    let (recipe, projected) = (recipe?, projected?);
    settings.progress.advance("choosing the map", 1, 2)?;
    let inputs = projected.inputs(&all.filled, recipe.components);
    let map = InverseMap::fit(&inputs, &recipe, &settings.progress)?;
    // Long gaps cut the training stretches, and then they no longer match the sequences.
    let inputs =
        if all.len() == timeline.len() { inputs } else { projected.inputs(&complete, recipe.components) };
    Ok((
        inputs.iter().map(|inputs| map.apply(inputs)).collect(),
        settings.with_recipe(&recipe, prepared.scaling),
    ))
}
