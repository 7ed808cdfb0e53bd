//! Replaces the straight lines across a series' gaps with what a linear model of it expects there.

use super::prepare::Prepared;
use super::select::flat;
use super::training::Training;
use crate::basis::MOST_CHANNELS;
use crate::error::Result;
use crate::model::{DynamicsKind, Settings};

/// Up to this share of missing values, straight lines are good enough to learn from.
const FEW_GAPS: f64 = 0.005;
const ROUNDS: usize = 3;

pub(super) fn impute(kept: &mut Training, settings: &Settings) -> Result<()> {
    let first = &kept.filled[0];
    if first.image_shape().is_some() || first.width() > MOST_CHANNELS || kept.missing_share() <= FEW_GAPS {
        return Ok(());
    }
    for round in 0..ROUNDS {
        settings.progress.advance("filling gaps", round, ROUNDS)?;
        let trial = Prepared::new(&kept.filled, settings.scaling)?.trial(MOST_CHANNELS)?;
        let (process, basis) =
            (flat(&trial, &Settings::default(), DynamicsKind::Linear)?.built.process, &trial.lesson.basis);
        for (seen, filled) in kept.seen.iter().zip(&mut kept.filled).filter(|(seen, _)| seen.has_gaps()) {
            let estimates = process.smooth(&basis.measure(seen)?, 0.0, false)?;
            let mut values = seen.values().to_vec::<f64>();
            for (frame, estimate) in values.chunks_mut(seen.width()).zip(estimates) {
                for (i, value) in frame.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
                    *value = basis.units.mean[i] + basis.units.scale(i) * estimate.coordinates[i];
                }
            }
            *filled = seen.with_values(values)?;
        }
    }
    Ok(())
}
