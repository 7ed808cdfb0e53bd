//! Weighs the views of a sequence by how well they labelled examples that were left out.

use nalgebra::{DMatrix, DVector};

use crate::linalg::{minimise, quantile};

/// Before any example is seen, each other view has this weight beside the first.
const MINOR: f64 = 0.1;

/// A held-out example: its class, and its score for each class (a row) in each view (a column).
pub(super) type Probe = (usize, DMatrix<f64>);

/// The weights w > 0 for which softmax(scores · w) is most probable as the probes' posterior.
pub(super) fn fit_weights(probes: &[Probe]) -> Vec<f64> {
    let (classes, views) = probes[0].1.shape();
    // Each view is measured in its usual lead of the best class over the next.
    let lead = |scores: &DMatrix<f64>, view: usize| {
        let (best, top) = scores.column(view).argmax();
        top - scores.column(view).remove_row(best).max()
    };
    let units = DVector::from_fn(views, |view, _| {
        let leads = || probes.iter().map(|(_, scores)| lead(scores, view));
        quantile(leads(), 0.5).max(0.1 * quantile(leads(), 0.9)).max(1e-6)
    });
    let usual = DVector::from_fn(views, |view, _| if view == 0 { 1.0 } else { MINOR });
    let direction = usual.normalize();
    // Smoothing the labels keeps the weights finite when no example is mislabelled.
    let smoothing = 1.0 / (probes.len() + 2) as f64;
    let cost = |logarithms: &[f64]| {
        let weights = DVector::from_column_slice(logarithms).map(f64::exp);
        // The prior is a unit Gaussian across the usual proportions, and keeps the first weight from zero.
        let across = &weights - &direction * direction.dot(&weights);
        let mut cost = 0.5 * (across.norm_squared() - logarithms[0]);
        let mut slope = DVector::zeros(views);
        let scaled = weights.component_div(&units);
        for (truth, scores) in probes {
            let mut logits = scores * &scaled;
            logits.add_scalar_mut(-logits.max());
            let mut errors = logits.map(f64::exp);
            let total = errors.sum();
            cost += total.ln() - (1.0 - smoothing) * logits[*truth] - smoothing * logits.mean();
            errors.apply(|odds| *odds = *odds / total - smoothing / classes as f64);
            errors[*truth] -= 1.0 - smoothing;
            slope.gemv_tr(1.0, scores, &errors, 1.0);
        }
        let mut gradient = (slope.component_div(&units) + across).component_mul(&weights);
        gradient[0] -= 0.5;
        // Of one probe, so that the first step of the search is of a sensible size.
        (cost / probes.len() as f64, (gradient / probes.len() as f64).data.into())
    };
    let found = minimise(usual.iter().map(|weight| (2.0 * weight).ln()).collect(), 40, cost);
    found.iter().zip(&units).map(|(logarithm, unit)| logarithm.exp() / unit).collect()
}

/// The share of probes whose class has the highest score under these weights.
pub(super) fn accuracy(probes: &[Probe], weights: &[f64]) -> f64 {
    let weights = DVector::from_column_slice(weights);
    let right = probes.iter().filter(|(truth, scores)| (scores * &weights).argmax().0 == *truth);
    right.count() as f64 / probes.len() as f64
}

/// The level under which the best score in a `view` is too low for any class: as far below the worst
/// probe as that is below the typical one, and a margin for few probes of `dim` latents.
pub(super) fn floor(probes: &[Probe], view: usize, dim: usize) -> f64 {
    let level = |share: f64| quantile(probes.iter().map(|(_, scores)| scores.column(view).max()), share);
    2.0 * level(0.0) - level(0.5) - dim as f64 / (probes.len() as f64).sqrt()
}
