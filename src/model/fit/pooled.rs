//! Models of several classes, which share one basis and pool what a few examples cannot teach alone.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::prepare::Prepared;
use super::select::MOST_SUCCESSORS;
use super::training::Training;
use crate::basis::{Basis, Scaling};
use crate::error::Result;
use crate::generator::{Atlas, Interpolator, LEAST_VARIANCE};
use crate::inverse::{InverseMap, Recipe};
use crate::linalg::side_by_side;
use crate::model::process::{Prior, Process};
use crate::model::whole::{Map, Whole};
use crate::model::{DynamicsKind, Settings};
use crate::prior::{Offsets, Successors, Transitions, lag};
use crate::sequence::Sequence;

/// The weight of all classes' offsets, beside a class's own, in its covariances.
const POOLING: f64 = 0.7;
/// The degrees of freedom of every class's errors.
pub(crate) const TAIL: u32 = 10;

/// The parts that all classes share: f and ĝ.
pub(crate) struct Common {
    basis: Basis,
    map: InverseMap,
    atlas: Atlas,
    settings: Settings,
    prepared: Prepared,
    /// For each class, the latents of each of its stretches.
    pub latents: Vec<Vec<DMatrix<f64>>>,
}

impl Common {
    pub fn fit(classes: &[Training], scaling: Scaling, settings: &Settings) -> Result<Self> {
        let stretches: Vec<Sequence> = classes.iter().flat_map(|class| class.filled.clone()).collect();
        let prepared = Prepared::new(&stretches, Some(scaling))?;
        let projected = prepared.projected(settings.dim.unwrap_or(MOST_SUCCESSORS))?;
        let rank = projected.principal[0].nrows();
        let dim = settings.dim.unwrap_or(rank.min(MOST_SUCCESSORS));
        let recipe = Recipe::principal(dim, dim.min(rank), 0);
        let map = InverseMap::fit(&projected.principal, &recipe, &settings.progress)?;
        let paths: Vec<DMatrix<f64>> = projected.principal.iter().map(|stretch| map.apply(stretch)).collect();
        let (narrow, zero) = (projected.basis.keeps_channels(), DMatrix::zeros(dim, dim));
        let atlas = Atlas {
            freedom: TAIL.into(),
            ..super::build::linear_atlas(
                side_by_side(&paths),
                side_by_side(&projected.coordinates),
                &zero,
                narrow,
            )?
        };
        let mut paths = paths.into_iter();
        Ok(Self {
            latents: classes.iter().map(|class| paths.by_ref().take(class.filled.len()).collect()).collect(),
            settings: Settings {
                dynamics: Some(DynamicsKind::Successors),
                ..settings.with_recipe(&recipe, scaling)
            },
            basis: projected.basis,
            map,
            atlas,
            prepared,
        })
    }

    /// A model for each class, and the settings that describe them.
    pub fn models(self) -> Result<(Vec<Whole>, Settings)> {
        let remainder = if self.basis.keeps_channels() {
            LEAST_VARIANCE
        } else {
            self.prepared.trial(self.basis.len())?.remainder()
        };
        let whole = |(successors, paths): (Successors, &Vec<DMatrix<f64>>)| Whole {
            basis: self.basis.clone(),
            map: Map::Tuned(self.map.clone()),
            frames: Interpolator::new(side_by_side(paths)),
            timeline: successors.graph.timeline.clone(),
            process: Process::new(Prior::Successors(successors.into()), self.atlas.clone(), remainder),
            normal: None,
        };
        Ok((dynamics(&self.latents)?.into_iter().zip(&self.latents).map(whole).collect(), self.settings))
    }
}

/// The dynamics of each class, from the latents of its stretches.
pub(crate) fn dynamics(classes: &[Vec<DMatrix<f64>>]) -> Result<Vec<Successors>> {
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
