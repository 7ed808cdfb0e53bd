//! Cross-validation on the training set, which calibrates the posteriors and judges shared settings.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Calibration;
use crate::error::Result;
use crate::linalg::{log_sum_exp, quantile};
use crate::model::fit::pooled::{TAIL, dynamics};
use crate::prior::PathScorer;
use crate::progress::Progress;

const FOLDS: usize = 3;
/// The sharpness when there are too few examples to find it.
pub(super) const USUAL_SHARPNESS: f64 = 2.0;

/// The calibration and its log loss, from the latent paths of each class, unless a class has only one.
pub(super) fn cross_validate(
    classes: &[Vec<DMatrix<f64>>],
    progress: &Progress,
) -> Result<Option<(Calibration, f64)>> {
    if classes.iter().any(|paths| paths.len() < 2) {
        return Ok(None);
    }
    // For each held-out path, its class and each class's log density for one frame.
    let mut scores: Vec<(usize, Vec<f64>)> = Vec::new();
    for fold in 0..FOLDS {
        progress.advance("cross-validating", fold, FOLDS)?;
        let part = |class: usize, held: bool| {
            classes[class]
                .iter()
                .enumerate()
                .filter(move |(i, _)| ((i + class) % FOLDS == fold) == held)
                .map(|(_, path)| path)
        };
        let models = dynamics(
            &(0..classes.len()).map(|class| part(class, false).cloned().collect()).collect::<Vec<_>>(),
        )?;
        let (truths, held): (Vec<usize>, Vec<_>) =
            (0..classes.len()).flat_map(|class| part(class, true).map(move |path| (class, path))).unzip();
        let score = |model| Ok(PathScorer::new(model, TAIL)?.log_densities(&held));
        let densities = models.par_iter().map(score).collect::<Result<Vec<_>>>()?;
        let each_frame =
            |i: usize| densities.iter().map(|densities| densities[i] / held[i].ncols() as f64).collect();
        scores.extend(truths.into_iter().zip((0..held.len()).map(each_frame)));
    }
    let count = scores.len() as f64;
    // Smoothing the labels keeps the sharpness finite when no example is mislabelled.
    let doubt = 1.0 / (count + 2.0);
    let loss = |sharpness: f64| {
        let one = |(class, densities): &(usize, Vec<f64>)| {
            let logits: Vec<f64> =
                densities.iter().map(|density| sharpness * (density - densities[*class])).collect();
            log_sum_exp(&logits) - doubt * logits.iter().sum::<f64>() / logits.len() as f64
        };
        scores.iter().map(one).sum::<f64>() / count
    };
    let candidates =
        (-12..14).map(|step| (f64::from(step) / 2.0).exp2()).map(|sharpness| (sharpness, loss(sharpness)));
    let (sharpness, loss) = candidates
        .fold((USUAL_SHARPNESS, f64::INFINITY), |best, rival| if rival.1 < best.1 { rival } else { best });
    let best = |densities: &[f64]| densities.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let level = |share: f64| quantile(scores.iter().map(|(_, densities)| best(densities)), share);
    let right = scores.iter().filter(|(class, densities)| densities[*class] == best(densities)).count();
    // As far below the worst example as that is below the typical one, and a margin for few examples.
    let floor = 2.0 * level(0.0) - level(0.5) - classes[0][0].nrows() as f64 / count.sqrt();
    Ok(Some((Calibration { sharpness, floor, accuracy: right as f64 / count }, loss)))
}
