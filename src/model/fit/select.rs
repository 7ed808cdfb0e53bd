//! Chooses a model's parts by how well held-out stretches are predicted.
//!
//! The simplest model that the settings allow holds the place, and each of the others challenges it in turn.

use nalgebra::DVector;

use super::build::{MOST_LINEAR, Plan};
use super::order::{choose_order, choose_size};
use super::screen::looks_curved;
use super::trial::{Trial, Tried};
use crate::error::Result;
use crate::inverse::{Choices, KernelKind, Recipe, tune};
use crate::model::whole::Map;
use crate::model::{DynamicsKind, Settings};
use crate::prior::lag;

/// With fewer frames than this, a curved surface cannot be learned.
const FEWEST_FOR_CURVES: usize = 100;
/// The most latents of a GPDM, and of successors.
const MOST_GPDM: usize = 18;
pub(super) const MOST_SUCCESSORS: usize = 48;
/// The held-out evidence, in nats a frame, by which a plan must beat a simpler one.
const MARGIN: f64 = 0.05;
/// A GPDM of more latents than this is too sparse in its space to be worth trying unasked.
const MOST_SCREENED: usize = 8;
/// Forecasts are clearly better once their errors' log ratio is this many standard errors below zero.
const CLEAR: f64 = 2.0;

/// The earlier frames that f must read: one or two channels do not determine the state.
fn delays(trial: &Trial, settings: &Settings, kernel: KernelKind) -> usize {
    let rank = trial.projected.principal[0].nrows();
    let dim = settings.dim.unwrap_or(0);
    let needed =
        dim > rank || (kernel == KernelKind::Gaussian && rank <= 2 && (settings.dim.is_none() || rank == 1));
    settings.delays.unwrap_or(if needed {
        (2 * lag(&trial.projected.principal)).max(2 * dim.div_ceil(rank)).min(64)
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
        &trial.projected.principal,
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
    let curved = trial.projected.len() >= FEWEST_FOR_CURVES && settings.dim.is_none_or(|dim| dim <= 8);
    fixed.map_or(kernel == KernelKind::Linear || curved, |fixed| fixed == kernel)
}

/// The linear kernel, with these dynamics.
fn flat(trial: &Trial, settings: &Settings, dynamics: DynamicsKind) -> Result<Tried> {
    let train = &trial.projected.principal;
    let rank = trial.projected.principal[0].nrows();
    let components = settings.components.unwrap_or(rank).min(rank);
    let delays = delays(trial, settings, KernelKind::Linear);
    let (dim, order) = match (dynamics, settings.dim) {
        (DynamicsKind::Successors, dim) => {
            (dim.unwrap_or(components.min(MOST_SUCCESSORS).min(trial.projected.len().div_ceil(2))), 1)
        }
        (DynamicsKind::Gpdm, dim) => (dim.unwrap_or(components.min(MOST_GPDM)), settings.order.unwrap_or(2)),
        (_, Some(dim)) if dim > rank => (dim, settings.order.unwrap_or(1)),
        (_, dim) => choose_size(train, &trial.principal, components.min(MOST_LINEAR), settings.order, dim)?,
    };
    let recipe = match settings.lambda.or(settings.momentum).or(settings.jitter) {
        Some(_) => tuned(trial, settings, KernelKind::Linear, Some(dim))?.0,
        None => Recipe::principal(
            dim,
            if delays > 0 { components } else { settings.components.map_or(dim, |_| components) },
            delays,
        ),
    };
    let is_driven = trial.is_driven();
    if settings.order.is_none() && dim <= MOST_SCREENED && (dynamics == DynamicsKind::Gpdm || is_driven) {
        // One latent needs its past to make up a state, and several may already be one.
        let orders = match (dynamics, dim) {
            (DynamicsKind::Gpdm, 1) => [3, 6],
            (DynamicsKind::Gpdm, _) => [1, 2],
            _ => [2, (8 / dim).max(3)],
        };
        let attempt = |order: usize| trial.attempt(Plan::new(settings, recipe, dynamics, order));
        let (short, long) = rayon::join(|| attempt(orders[0]), || attempt(orders[1]));
        return challenged(trial, short?, long);
    }
    let longest = trial.projected.principal.iter().map(|stretch| stretch.ncols()).max().unwrap_or(0);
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
    let [train, held] = [&trial.projected.principal, &trial.principal]
        .map(|all| all.iter().map(|stretch| map.apply(stretch)).collect::<Vec<_>>());
    let order = match settings.order {
        Some(order) => order,
        None if dynamics == DynamicsKind::Gpdm => 2,
        None => choose_order(&train, &held)?,
    };
    trial.attempt_with(Plan::new(settings, recipe, dynamics, order), map)
}

/// The logarithm of the `rival`'s squared forecast error over the `best`'s, and its standard error.
fn log_ratio(trial: &Trial, best: &Tried, rival: &Tried) -> Result<(f64, f64)> {
    let (ours, theirs) = rayon::join(|| trial.forecast_errors(best), || trial.forecast_errors(rival));
    let [ours, theirs] = [ours?, theirs?].map(|errors| DVector::from_column_slice(errors).add_scalar(1e-30));
    let shares = &theirs / theirs.mean() - &ours / ours.mean();
    Ok(((theirs.mean() / ours.mean()).ln(), (shares.variance() / trial.independent_forecasts()).sqrt()))
}

/// The better of the two. A rival must surely have the higher held-out evidence, by more than its forecasts
/// may lose over many steps. On new sequences, clearly better forecasts are enough; at the end of one
/// series they may be luck. A rival that these frames cannot support is simply not chosen.
fn challenged(trial: &Trial, best: Tried, rival: Result<Tried>) -> Result<Tried> {
    let Ok(rival) = rival else { return Ok(best) };
    let gain = rival.sure_gain(&best);
    if trial.is_warm || (gain <= 0.0 && trial.has_context() && !trial.is_driven()) {
        return Ok(if gain > 0.0 { rival } else { best });
    }
    let Ok((ratio, error)) = log_ratio(trial, &best, &rival) else { return Ok(best) };
    // What is asked of a driven model is its response to its inputs, which one step hardly shows.
    if trial.is_driven() {
        return Ok(if ratio < 0.0 { rival } else { best });
    }
    // In nats for each value, a Gaussian forecast loses half of its squared error's log ratio.
    let each = gain / trial.projected.basis.rank() as f64;
    let wins = (each > 0.0 && each > 0.5 * (ratio + error) && ratio < CLEAR * error + MARGIN)
        || (ratio + CLEAR * error < 0.0 && !trial.has_context());
    Ok(if wins { rival } else { best })
}

/// A GPDM over the latents of `best`, or over a series' own channels, unless a quick test rules it out.
fn screened_gpdm(trial: &Trial, settings: &Settings, best: &Tried) -> Result<Option<Tried>> {
    let is_driven = trial.is_driven();
    let is_curved = best.plan.recipe.kernel == KernelKind::Gaussian;
    if settings.dim.unwrap_or(if is_curved { best.plan.recipe.dim } else { trial.projected.basis.rank() })
        > MOST_SCREENED
    {
        return Ok(None);
    }
    let paths = [&trial.projected.principal, &trial.principal];
    let expected = |steps: usize| trial.expected_error(&best.built.process, steps);
    if !is_curved || trial.sensed.is_some() && paths[0][0].nrows() <= MOST_SCREENED {
        let [train, held] = paths.map(|all| {
            all.iter().map(|own| own.rows(0, own.nrows().min(MOST_SCREENED)).into()).collect::<Vec<_>>()
        });
        let is_offered = allows(trial, settings, KernelKind::Linear)
            && (is_driven || looks_curved(&train, &held, expected)?);
        return is_offered.then(|| flat(trial, settings, DynamicsKind::Gpdm)).transpose();
    }
    let Map::Tuned(map) = &best.built.map else { return Ok(None) };
    let [train, held] = paths.map(|all| all.iter().map(|stretch| map.apply(stretch)).collect::<Vec<_>>());
    let plan = Plan::new(settings, best.plan.recipe, DynamicsKind::Gpdm, 2);
    looks_curved(&train, &held, expected)?.then(|| trial.attempt_with(plan, map.clone())).transpose()
}

/// The best plan that the settings allow. Successors and charts would give a training frame its own
/// noise back, so for denoising they are used only if they are asked for.
pub(crate) fn select(trial: &Trial, settings: &Settings, is_video: bool) -> Result<Tried> {
    let progress = &settings.progress;
    let denoising = trial.is_warm;
    let linear = allows(trial, settings, KernelKind::Linear);
    let undriven = settings.inputs.is_empty();
    // One channel has no surface to unfold. Whatever is nonlinear in it is left to its dynamics.
    let has_surface = trial.projected.basis.rank() > 1;
    let gaussian = allows(trial, settings, KernelKind::Gaussian) && has_surface && undriven && !denoising;
    let open = settings.dynamics.is_none() && settings.order.is_none();
    let dynamics = settings.wanted_dynamics().unwrap_or(DynamicsKind::Linear);
    match (dynamics, &trial.sensed) {
        (DynamicsKind::Chains, Some(sensed)) => return trial.attempt_chains(sensed, settings),
        (DynamicsKind::Successors, _) => return flat(trial, settings, dynamics),
        _ if !linear => return curved(trial, settings, dynamics),
        _ => {}
    }
    progress.advance("choosing the model", 0, 3)?;
    // The kernel is judged under linear dynamics, which are quick to fit.
    let kernels = || {
        let bent = || gaussian.then(|| curved(trial, settings, DynamicsKind::Linear).ok()).flatten();
        let (straight, bent) = rayon::join(|| flat(trial, settings, DynamicsKind::Linear), bent);
        let straight = straight?;
        Ok(bent.filter(|bent| bent.evidence > straight.evidence + MARGIN).unwrap_or(straight))
    };
    if dynamics == DynamicsKind::Gpdm {
        let straight = || flat(trial, settings, dynamics);
        return match gaussian && kernels()?.plan.recipe.kernel == KernelKind::Gaussian {
            true if trial.projected.basis.rank() > MOST_SCREENED => curved(trial, settings, dynamics),
            true => challenged(trial, straight()?, curved(trial, settings, dynamics)),
            false => straight(),
        };
    }
    let mut best = match trial.sensed.as_ref().filter(|_| settings.allows_chains()) {
        Some(sensed) => {
            let (chains, rival) = rayon::join(|| trial.attempt_chains(sensed, settings), kernels);
            challenged(trial, chains?, rival)?
        }
        None => kernels()?,
    };
    progress.advance("choosing the model", 2, 3)?;
    if !open {
        return Ok(best);
    }
    if let Some(rival) = screened_gpdm(trial, settings, &best).transpose() {
        best = challenged(trial, best, rival)?;
    }
    progress.check()?;
    if denoising || !undriven || settings.update.is_some() || best.plan.recipe.kernel == KernelKind::Gaussian
    {
        return Ok(best);
    }
    let Ok(mut rival) = flat(trial, settings, DynamicsKind::Successors) else { return Ok(best) };
    // Taking the noise out costs a pass of chains over every row, and successors of a model's own paths seldom beat it.
    if best.plan.dynamics != Some(DynamicsKind::Chains) {
        rival = trial.denoised(rival)?;
    }
    progress.check()?;
    if is_video {
        // Only successors keep a video's motion alive, so there they need not forecast better to win.
        return Ok(if log_ratio(trial, &best, &rival)?.0 < 1.5f64.ln() { rival } else { best });
    }
    challenged(trial, best, Ok(rival))
}
