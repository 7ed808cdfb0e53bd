//! The published method, with its fixed settings.

use nalgebra::DMatrix;

use super::build::{Built, Calibration, Plan};
use super::prepare::Prepared;
use super::training::Training;
use crate::basis::{MOST_COORDINATES, Scaling};
use crate::error::Result;
use crate::inverse::{DynamicKpca, KpcaSettings, Recipe};
use crate::model::whole::{Map, Whole};
use crate::model::{DynamicsKind, Settings, UpdateKind};
use crate::sequence::{Sequence, Timeline};

pub(super) fn inverse_map(sequences: &[Sequence], settings: &Settings) -> Result<DynamicKpca> {
    let published = KpcaSettings::default();
    let dim = settings.dim.unwrap_or(published.dim);
    let lambda = settings.lambda.unwrap_or(published.lambda);
    DynamicKpca::fit_watched(sequences, &KpcaSettings { dim, lambda, ..published }, &settings.progress)
}

/// The published f, with the published prior and update unless the `settings` name others.
pub(super) fn fit(kept: &Training, settings: &Settings) -> Result<Whole> {
    let prepared = Prepared::new(&kept.filled, Some(Scaling::Common))?;
    let map = inverse_map(&kept.filled, settings)?;
    let remainder = prepared.trial(MOST_COORDINATES)?.remainder();
    let projected = prepared.projected(MOST_COORDINATES)?;
    let timeline = Timeline::new(kept.filled.iter().map(Sequence::len));
    let latents: Vec<DMatrix<f64>> =
        timeline.sequences().map(|frames| map.path.columns_range(frames).into()).collect();
    let dim = map.path.nrows();
    let is_anchored = settings.dynamics == Some(DynamicsKind::Successors);
    let plan = Plan {
        dynamics: settings.dynamics,
        update: settings.update.unwrap_or(if is_anchored {
            UpdateKind::Linear
        } else {
            UpdateKind::Unscented
        }),
        ..Plan::new(
            settings,
            Recipe::principal(dim, dim, 0),
            DynamicsKind::Linear,
            settings.order.unwrap_or(2),
        )
    };
    let map = Map::Exact { expansion: map.expansion, spectrum: map.eigenvalues.data.into() };
    let mut built = Built::around(&projected, &plan, map, &latents, None, &settings.progress)?;
    built.calibrate(&Calibration { freedom: f64::MAX, ..Calibration::new(remainder) });
    let Built { map, frames, process } = built;
    Ok(Whole { basis: projected.basis, map, frames, timeline, process, normal: None })
}
