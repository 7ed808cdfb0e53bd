//! The published method, with its fixed settings.

use super::build::Lesson;
use super::prepare::Prepared;
use super::training::Training;
use crate::basis::{MOST_COORDINATES, Scaling};
use crate::error::Result;
use crate::generator::{Atlas, Interpolated, Interpolator, LEAST_VARIANCE, tidy};
use crate::inverse::{DynamicKpca, KpcaSettings};
use crate::linalg::{blend_columns, evenly_spaced, side_by_side, squared_distance};
use crate::model::Settings;
use crate::model::whole::{Map, Whole};
use crate::prior::{LinearPrior, roughness};
use crate::process::{Chain, Motion, Process};
use crate::sequence::Sequence;
use crate::timeline::Timeline;

pub(super) fn inverse_map(sequences: &[Sequence], settings: &Settings) -> Result<DynamicKpca> {
    let published = KpcaSettings::default();
    let (dim, lambda) = (settings.dim.unwrap_or(published.dim), settings.lambda.unwrap_or(published.lambda));
    DynamicKpca::fit_watched(sequences, &KpcaSettings { dim, lambda, ..published }, &settings.progress)
}

pub(super) fn fit(kept: &Training, settings: &Settings) -> Result<Whole> {
    let (prepared, map) =
        (Prepared::new(&kept.filled, Some(Scaling::Common))?, inverse_map(&kept.filled, settings)?);
    let remainder = prepared.trial(MOST_COORDINATES)?.remainder();
    let Lesson { basis, coordinates: stretches, .. } = prepared.lesson(MOST_COORDINATES)?;
    let coordinates = side_by_side(&stretches);
    let frames = Interpolator::new(map.path.clone());

    // ĝ's error at a training frame, with that frame's own weight given to the others.
    let error = |t: usize| {
        let mut blend = frames.blend(map.path.column(t).as_slice());
        blend.retain(|&(frame, _)| frame != t);
        let mut guess = vec![0.0; basis.len()];
        blend_columns(
            &coordinates,
            &tidy(blend.into_iter().map(|(frame, weight)| (frame, weight.abs() + 1e-9)).collect(), 0.0),
            &mut guess,
        );
        squared_distance(&guess, coordinates.column(t).as_slice())
    };
    let probes = evenly_spaced(kept.len(), 300);
    let noise = (probes.iter().map(|&t| error(t)).sum::<f64>() / (probes.len() * basis.len()) as f64)
        .max(LEAST_VARIANCE);

    let prior = LinearPrior::third_order(map.path.nrows(), KpcaSettings::VARIANCE)?;
    let process = Process {
        atlas: Atlas::fit(&frames, &coordinates)?,
        motion: Motion::Chain { anywhere: prior.start.clone(), chain: Chain::Linear(Box::new(prior)) },
        unscented: Some(Interpolated { frames: Interpolator::new(map.path), coordinates, noise }),
        remainder,
    };
    let map = Map::Exact { expansion: map.expansion, spectrum: map.eigenvalues.data.into() };
    Ok(Whole {
        basis,
        map,
        frames,
        timeline: Timeline::new(kept.filled.iter().map(Sequence::len)),
        process,
        roughness: roughness(&stretches),
        normal: None,
    })
}
