//! Models of several classes, which share one basis and pool what a few examples cannot teach alone.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::build::{Projected, linear_atlas};
use super::prepare::Prepared;
use super::select::MOST_SUCCESSORS;
use super::trial::Trial;
use crate::error::Result;
use crate::generator::{Atlas, Interpolator, LEAST_VARIANCE};
use crate::inverse::{InverseMap, Recipe};
use crate::linalg::side_by_side;
use crate::model::process::{Prior, Process};
use crate::model::whole::{Map, Whole};
use crate::model::{Body, DynamicsKind, Model, Settings};
use crate::prior::{Offsets, Successors, Transitions, lag};
use crate::sequence::Sequence;

/// The weight of all classes' offsets, beside a class's own, in its covariances.
const POOLING: f64 = 0.7;
/// The degrees of freedom of every class's errors.
const FREEDOM: f64 = 10.0;

/// A model for each class, from its stretches, which have no gaps.
pub(crate) fn models(classes: &[Vec<Sequence>], settings: &Settings) -> Result<Vec<Model>> {
    let prepared = Prepared::new(&classes.concat(), settings.scaling)?;
    let Projected { basis, coordinates, principal } =
        prepared.projected(settings.dim.unwrap_or(MOST_SUCCESSORS))?;
    let rank = principal[0].nrows();
    let dim = settings.dim.unwrap_or(rank.min(MOST_SUCCESSORS));
    let recipe = Recipe::principal(dim, dim.min(rank), 0);
    let map = InverseMap::fit(&principal, &recipe, &settings.progress)?;
    let paths: Vec<DMatrix<f64>> = principal.iter().map(|stretch| map.apply(stretch)).collect();
    let narrow = basis.keeps_channels();
    let atlas =
        linear_atlas(side_by_side(&paths), side_by_side(&coordinates), &DMatrix::zeros(dim, dim), narrow)?;
    let atlas = Atlas { freedom: FREEDOM, ..atlas };
    let remainder =
        if narrow { LEAST_VARIANCE } else { Trial::new(&prepared, basis.len(), None)?.remainder() };
    let chosen = Settings {
        dynamics: Some(DynamicsKind::Successors),
        ..settings.with_recipe(&recipe, prepared.scaling)
    };

    let mut paths = paths.into_iter();
    let latents: Vec<Vec<_>> =
        classes.iter().map(|class| paths.by_ref().take(class.len()).collect()).collect();
    let model = |((successors, paths), class): ((Successors, &Vec<_>), &Vec<Sequence>)| {
        let whole = Whole {
            basis: basis.clone(),
            map: Map::Tuned(map.clone()),
            frames: Interpolator::new(side_by_side(paths)),
            timeline: successors.graph.timeline.clone(),
            process: Process::new(Prior::Successors(successors.into()), atlas.clone(), remainder),
            normal: None,
        };
        Model::new(Body::Whole(Box::new(whole)), chosen.clone(), class, class.clone())
    };
    dynamics(&latents)?.into_iter().zip(&latents).zip(classes).map(model).collect()
}

/// The dynamics of each class, from the latents of its stretches.
fn dynamics(classes: &[Vec<DMatrix<f64>>]) -> Result<Vec<Successors>> {
    let lag = lag(&classes.concat());
    let offsets: Vec<Offsets> =
        classes.par_iter().map(|paths| Offsets::new(paths, lag, Transitions::LOOSE.focus)).collect();
    let moments: Vec<DMatrix<f64>> = offsets.iter().map(Offsets::moment).collect();
    let shared = moments.iter().sum::<DMatrix<f64>>() / moments.len() as f64;
    offsets
        .par_iter()
        .zip(&moments)
        .map(|(offsets, own)| {
            Successors::fit(
                offsets,
                &shared,
                &(&shared * POOLING + own * (1.0 - POOLING)),
                Transitions::LOOSE,
            )
        })
        .collect()
}
