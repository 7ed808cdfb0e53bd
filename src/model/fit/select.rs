//! Chooses a model's parts by how well held-out stretches are predicted.
//!
//! The kernel is chosen by held-out evidence, and the dynamics by the error of forecasts many steps ahead.

use super::build::{MOST_LINEAR, Plan};
use super::order::{choose_order, choose_size};
use super::trial::{Trial, Tried};
use crate::error::Result;
use crate::inverse::{Choices, KernelKind, Recipe, tune};
use crate::model::{DynamicsKind, Settings};
use crate::prior::lag;

/// With fewer frames than this, a curved surface cannot be learned.
const FEWEST_FOR_CURVES: usize = 100;
/// The most latents of a GPDM, and of successors.
const MOST_GPDM: usize = 18;
pub(super) const MOST_SUCCESSORS: usize = 48;
/// The held-out evidence, in nats a frame, by which a plan must beat a simpler one.
const MARGIN: f64 = 0.05;

/// The earlier frames that f must read: one or two channels do not determine the state.
fn delays(trial: &Trial, settings: &Settings, kernel: KernelKind) -> usize {
    let (rank, dim) = (trial.lesson.principal[0].nrows(), settings.dim.unwrap_or(0));
    let needed =
        dim > rank || (kernel == KernelKind::Gaussian && rank <= 2 && (settings.dim.is_none() || rank == 1));
    settings.delays.unwrap_or(if needed {
        (2 * lag(&trial.lesson.principal)).max(2 * dim.div_ceil(rank)).min(64)
    } else {
        0
    })
}

/// f with the kernel tuned, and how well its latents predict themselves.
pub(super) fn tuned(
    trial: &Trial,
    settings: &Settings,
    kernel: KernelKind,
    dim: Option<usize>,
) -> Result<(Recipe, f64)> {
    tune(
        &trial.lesson.principal,
        &trial.principal,
        kernel,
        delays(trial, settings, kernel),
        &Choices { dim, ..settings.choices() },
        &settings.progress,
    )
}

/// The kernels that the settings and the amount of data allow.
pub(super) fn allows(trial: &Trial, settings: &Settings, kernel: KernelKind) -> bool {
    let fixed = settings.kernel.or(settings.width.map(|_| KernelKind::Gaussian));
    let curved = trial.lesson.len() >= FEWEST_FOR_CURVES && settings.dim.is_none_or(|dim| dim <= 8);
    fixed.map_or(kernel == KernelKind::Linear || curved, |fixed| fixed == kernel)
}

/// The linear kernel, with these dynamics.
pub(super) fn flat(trial: &Trial, settings: &Settings, dynamics: DynamicsKind) -> Result<Tried> {
    let (train, rank) = (&trial.lesson.principal, trial.lesson.principal[0].nrows());
    let (components, delays) =
        (settings.components.unwrap_or(rank).min(rank), delays(trial, settings, KernelKind::Linear));
    let (dim, order) = match (dynamics, settings.dim) {
        (DynamicsKind::Successors, dim) => {
            (dim.unwrap_or(components.min(MOST_SUCCESSORS).min(trial.lesson.len().div_ceil(2))), 1)
        }
        (DynamicsKind::Gpdm, dim) => (dim.unwrap_or(components.min(MOST_GPDM)), settings.order.unwrap_or(2)),
        (DynamicsKind::Linear, Some(dim)) if dim > rank => (dim, settings.order.unwrap_or(1)),
        (DynamicsKind::Linear, dim) => {
            choose_size(train, &trial.principal, components.min(MOST_LINEAR), settings.order, dim)?
        }
    };
    let recipe = match settings.lambda.or(settings.momentum).or(settings.jitter) {
        Some(_) => tuned(trial, settings, KernelKind::Linear, Some(dim))?.0,
        None => Recipe::principal(
            dim,
            if delays > 0 { components } else { settings.components.map_or(dim, |_| components) },
            delays,
        ),
    };
    let longest = trial.lesson.principal.iter().map(|stretch| stretch.ncols()).max().unwrap_or(0);
    let open =
        dynamics == DynamicsKind::Linear && settings.order.is_none() && longest >= 6 && dim <= MOST_LINEAR;
    // Least squares misjudges the order under noise. Dynamics that model the noise mostly need two.
    let tried =
        trial.attempt(Plan::new(settings, recipe, dynamics, if open { order.max(2) } else { order }))?;
    if !open || order <= 2 {
        return Ok(tried);
    }
    settings.progress.check()?;
    let short = trial.attempt(Plan::new(settings, recipe, dynamics, 2))?;
    Ok(if short.evidence + MARGIN > tried.evidence { short } else { tried })
}

/// The Gaussian kernel, with these dynamics.
fn curved(trial: &Trial, settings: &Settings, dynamics: DynamicsKind) -> Result<Tried> {
    let recipe = tuned(trial, settings, KernelKind::Gaussian, settings.dim)?.0;
    let map = trial.map(&recipe)?;
    settings.progress.check()?;
    let [train, held] = [&trial.lesson.principal, &trial.principal]
        .map(|all| all.iter().map(|stretch| map.apply(stretch)).collect::<Vec<_>>());
    let order = match settings.order {
        Some(order) => order,
        None if dynamics == DynamicsKind::Gpdm => 2,
        None => choose_order(&train, &held)?,
    };
    trial.attempt_with(Plan::new(settings, recipe, dynamics, order), map)
}

/// The best plan that the settings allow. Successors and charts would give a training frame its own
/// noise back, so for `denoising` they are used only if they are asked for.
pub(crate) fn select(trial: &Trial, settings: &Settings, denoising: bool, is_video: bool) -> Result<Tried> {
    let (progress, [linear, gaussian]) = (
        &settings.progress,
        [KernelKind::Linear, KernelKind::Gaussian].map(|kernel| allows(trial, settings, kernel)),
    );
    let open = settings.dynamics.is_none() && settings.order.is_none() && linear;
    if settings.dynamics == Some(DynamicsKind::Successors) {
        return flat(trial, settings, DynamicsKind::Successors);
    }
    let dynamics = settings.dynamics.unwrap_or(DynamicsKind::Linear);
    if !linear {
        return curved(trial, settings, dynamics);
    }
    progress.advance("choosing the model", 0, 3)?;
    // The kernel is judged under linear dynamics, which are quick to fit.
    let (best, rival) = rayon::join(
        || flat(trial, settings, DynamicsKind::Linear),
        || (gaussian && !denoising).then(|| curved(trial, settings, DynamicsKind::Linear)),
    );
    progress.advance("choosing the model", 2, 3)?;
    let best = best?;
    // A candidate that these frames cannot support is simply not chosen.
    if let Some(Ok(rival)) = rival
        && rival.evidence > best.evidence + MARGIN
    {
        return if dynamics == DynamicsKind::Linear { Ok(rival) } else { curved(trial, settings, dynamics) };
    }
    if dynamics == DynamicsKind::Gpdm {
        return flat(trial, settings, dynamics);
    }
    if !open || denoising {
        return Ok(best);
    }
    let rival = flat(trial, settings, DynamicsKind::Successors)?;
    progress.check()?;
    let horizon = (8 * lag(&trial.lesson.principal)).max(16);
    let error = |tried: &Tried| trial.forecast_errors(&tried.built.process, horizon);
    let (ours, theirs) = (error(&best)?, error(&rival)?);
    // Only successors keep a video's motion alive, so there they need not forecast better to win.
    Ok(if theirs < ours * if is_video { 1.5 } else { 0.9 } { rival } else { best })
}
