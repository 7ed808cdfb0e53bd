//! Learns dynamics by alternating a regression with the smoother, which tells the sensor's noise from the process's.
//!
//! Each round smooths the latents under the present dynamics, takes a Fellner-Schall step on both
//! noises, and regresses again on the smoothed path.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::basis::Visibility;
use crate::error::{Error, Result};
use crate::inference::{Direct, Frame, Kalman, Pass};
use crate::linalg::{cholesky, columns, evenly_spaced, mul, mul_tr, rescaled, side_by_side, tr_mul};
use crate::model::process::Prior;
use crate::prior::{Curved, Gpdm, GpdmPrior, GpdmSettings, Linear, learn};
use crate::progress::Progress;
use crate::state_space::Transition;

/// Paths are cut into pieces of this many steps, of which the rounds use about this many steps in all.
const PIECE: usize = 1536;
const MOST_STEPS: usize = 4608;
/// With more latents than this, rounds are costly and the path is too sparse in its space to gain much.
const FEW_LATENTS: usize = 8;
const INDUCING: usize = 96;
/// The kernel is learned again once in so many rounds, by so many evaluations.
const RELEARNING: [usize; 2] = [3, 10];
/// Errors are scored as Student's t, so that a poor early model does not take each for a restart.
const FREEDOM: f64 = 10.0;
/// The principal coordinates that the path's refinement explains.
const MOST_EXPLAINED: usize = 32;

/// Dynamics, the latents without their noise, and that noise's covariance.
pub(super) struct Learned {
    pub prior: Prior,
    pub paths: Vec<DMatrix<f64>>,
    pub noise: DMatrix<f64>,
}

/// Stretches of latents, and the known inputs of each of their steps.
#[derive(Clone, Copy)]
pub(super) struct Observed<'a> {
    pub paths: &'a [DMatrix<f64>],
    pub inputs: &'a [DMatrix<f64>],
}

/// A smoothed path, with G and N by the process noise and by the sensor's.
struct Passed {
    path: DMatrix<f64>,
    sums: [DMatrix<f64>; 4],
    log_evidence: f64,
}

fn pass(
    dynamics: &Arc<dyn Transition>,
    noise: &DMatrix<f64>,
    path: &DMatrix<f64>,
    inputs: &DMatrix<f64>,
) -> Result<Passed> {
    let dim = path.nrows();
    let likelihood = Direct::new(noise.clone(), FREEDOM, false);
    let mut pass = Pass::new(Box::new(Kalman::new(dynamics.clone())), Box::new(likelihood), None, dim, true);
    let mut passed =
        Passed { path: path.clone(), sums: [(); 4].map(|()| DMatrix::zeros(dim, dim)), log_evidence: 0.0 };
    for (t, values) in columns(path).enumerate() {
        let values = &DVector::from_column_slice(values);
        let inputs = &inputs.as_slice()[t * inputs.nrows()..][..inputs.nrows()];
        passed.log_evidence += pass
            .step(&Frame { values, visibility: &Visibility::Whole, extra: 0.0, length: 1.0, inputs })?
            .log_evidence;
    }
    let mut t = path.ncols();
    pass.gradients(dynamics.readout(), |gradient| {
        t -= 1;
        let smoothing = &gradient.smoothing;
        passed.path.set_column(t, &(&gradient.node.record.predicted.mean + smoothing.shift.column(0)));
        if gradient.node.record.motion.is_some() {
            let score = DVector::from_column_slice(&gradient.score[..dim]);
            passed.sums[0].ger(1.0, &score, &score, 1.0);
            passed.sums[1] += gradient.information.view((0, 0), (dim, dim));
        }
        passed.sums[2].ger(1.0, &smoothing.score.column(0), &smoothing.score.column(0), 1.0);
        passed.sums[3] += &*smoothing.information;
    });
    Ok(passed)
}

fn pieces(all: &[DMatrix<f64>]) -> Vec<DMatrix<f64>> {
    let cut = |path: &DMatrix<f64>| {
        let count = path.ncols().div_ceil(PIECE);
        (0..count)
            .map(|i| path.columns_range(i * path.ncols() / count..(i + 1) * path.ncols() / count).into())
            .collect::<Vec<_>>()
    };
    let pieces: Vec<DMatrix<f64>> = all.iter().flat_map(cut).collect();
    let total: usize = all.iter().map(DMatrix::ncols).sum();
    evenly_spaced(pieces.len(), (pieces.len() * MOST_STEPS).div_ceil(total))
        .into_iter()
        .map(|i| pieces[i].clone())
        .collect()
}

/// So many `rounds`, from what a linear smoother makes of the latents. `regress` takes smoothed paths and,
/// after the first round, the factor of the process noise. It gives dynamics and that factor.
fn alternate<T: Transition + 'static>(
    observed: Observed,
    rounds: usize,
    progress: &Progress,
    mut regress: impl FnMut(Observed, Option<&DMatrix<f64>>) -> Result<(T, DMatrix<f64>)>,
    prior: fn(Arc<T>) -> Prior,
) -> Result<Learned> {
    let seen = pieces(observed.paths);
    let inputs = &pieces(observed.inputs);
    let dim = seen[0].nrows();
    let identity = DMatrix::identity(dim, dim);
    let first = learn(&seen, 2)?;
    let (dynamics, mut process) = regress(Observed { paths: &first.paths, inputs }, None)?;
    let mut sensor = cholesky(&(first.noise + mul_tr(&process, &process) * 0.01 + &identity * 1e-12))?;
    let mut best: Option<(f64, Arc<T>, DMatrix<f64>)> = None;
    let mut dynamics = Arc::new(dynamics);
    let round = |_| {
        progress.check()?;
        let noise = mul_tr(&sensor, &sensor);
        let own = dynamics.clone();
        let shared: Arc<dyn Transition> = own.clone();
        let passed = seen
            .par_iter()
            .zip(inputs)
            .map(|(path, inputs)| pass(&shared, &noise, path, inputs))
            .collect::<Result<Vec<_>>>()?;
        let log_evidence = passed.iter().map(|passed| passed.log_evidence).sum();
        if best.as_ref().is_none_or(|best| log_evidence > best.0) {
            best = Some((log_evidence, own, noise));
        }
        for (factor, first) in [(&mut process, 0), (&mut sensor, 2)] {
            let sum = |index: usize| {
                tr_mul(factor, &mul(&passed.iter().map(|passed| &passed.sums[index]).sum(), factor))
                    + &identity
            };
            let next = mul(factor, &rescaled(&sum(first), &sum(first + 1))?);
            *factor = cholesky(&(mul_tr(&next, &next) + &identity * 1e-12))?;
        }
        let paths: Vec<DMatrix<f64>> = passed.into_iter().map(|passed| passed.path).collect();
        dynamics = Arc::new(regress(Observed { paths: &paths, inputs }, Some(&process))?.0);
        Ok(())
    };
    // As the process noise vanishes, rounding may spoil a round. The best so far then stands.
    if let Err(error) = (0..rounds).try_for_each(round)
        && !(matches!(error, Error::Numerical(_)) && best.is_some())
    {
        return Err(error);
    }
    let (_, dynamics, noise) = best.unwrap_or_else(|| (0.0, dynamics, mul_tr(&sensor, &sensor)));
    let shared: Arc<dyn Transition> = dynamics.clone();
    let smooth = |(path, inputs)| Ok(pass(&shared, &noise, path, inputs)?.path);
    Ok(Learned {
        paths: observed.paths.par_iter().zip(observed.inputs).map(smooth).collect::<Result<_>>()?,
        prior: prior(dynamics),
        noise,
    })
}

/// Linear dynamics that are driven by known inputs.
pub(super) fn driven(
    observed: Observed,
    order: usize,
    rounds: usize,
    progress: &Progress,
) -> Result<Learned> {
    let dim = observed.paths[0].nrows();
    let regress = |smoothed: Observed, factor: Option<&DMatrix<f64>>| {
        // The inputs explain much that a first smoother would take for noise, so the first regression is on what was seen.
        let own = if factor.is_some() { smoothed } else { observed };
        let linear = Linear::regressed(own.paths, own.inputs, order, factor)?;
        let factor = linear.prior.step.factor.view((0, 0), (dim, dim)).into();
        Ok((linear, factor))
    };
    alternate(observed, rounds, progress, regress, Prior::Linear)
}

/// The paths with a step to a row, and their inputs beside them.
fn rows(observed: Observed) -> Vec<DMatrix<f64>> {
    observed
        .paths
        .iter()
        .zip(observed.inputs)
        .map(|(path, inputs)| side_by_side([&path.transpose(), &inputs.transpose()]))
        .collect()
}

pub(super) fn gpdm(observed: Observed, order: usize, rounds: usize, progress: &Progress) -> Result<Learned> {
    let dim = observed.paths[0].nrows();
    let known = observed.inputs[0].nrows();
    let settings = GpdmSettings { order, ..GpdmSettings::default() };
    if observed.paths.iter().all(|path| path.ncols() <= 4) || dim > FEW_LATENTS {
        let paths = rows(observed);
        let gpdm = Gpdm::condition(
            GpdmPrior::learn_driven(&paths, known, &settings, progress)?,
            &paths,
            settings.inducing,
        )?;
        return Ok(Learned {
            prior: Prior::Gpdm(Arc::new(Curved::new(gpdm))),
            paths: observed.paths.to_vec(),
            noise: DMatrix::zeros(dim, dim),
        });
    }
    let mut last: Option<GpdmPrior> = None;
    let mut round = 0;
    let regress = |smoothed: Observed, factor: Option<&DMatrix<f64>>| {
        let paths = rows(smoothed);
        let prior = match last.as_ref().zip(factor) {
            None => GpdmPrior::learn_driven(
                &paths,
                known,
                &GpdmSettings { evaluations: RELEARNING[1], ..settings },
                progress,
            )?,
            Some((last, factor)) => {
                let deviations = factor.row_iter().map(|row| row.norm()).collect();
                last.relearned(
                    &paths,
                    deviations,
                    if round % RELEARNING[0] == 1 { RELEARNING[1] } else { 0 },
                    progress,
                )?
            }
        };
        round += 1;
        let gpdm = Gpdm::condition(last.insert(prior).clone(), &paths, INDUCING)?;
        let factor = factor.cloned().unwrap_or_else(|| gpdm.noise());
        Ok((Curved::new(gpdm.with_noise(&factor)), factor))
    };
    let mut learned = alternate(observed, rounds, progress, regress, Prior::Gpdm)?;
    // Inputs may drive a system far from where it has been, so only one that runs on its own is held to its paths.
    if let Prior::Gpdm(curved) = &mut learned.prior
        && known == 0
    {
        let paths = rows(Observed { paths: &learned.paths, ..observed });
        *curved = Arc::new(Curved::supported_by(curved.prior.clone(), &paths));
    }
    Ok(learned)
}

/// `latents` moved to the balanced MAP estimate, given the frames' `principal` coordinates.
pub(super) fn refined(
    latents: &[DMatrix<f64>],
    principal: &[DMatrix<f64>],
    order: usize,
    progress: &Progress,
) -> Result<Vec<DMatrix<f64>>> {
    let transposed = |paths: &[DMatrix<f64>]| paths.iter().map(DMatrix::transpose).collect::<Vec<_>>();
    let paths = transposed(latents);
    let settings = GpdmSettings { order, ..GpdmSettings::default() };
    let observations: Vec<_> = principal
        .iter()
        .map(|frames| frames.rows(0, frames.nrows().min(MOST_EXPLAINED)).transpose())
        .collect();
    Ok(transposed(&GpdmPrior::learn(&paths, &settings, progress)?.refine(
        &paths,
        &observations,
        &settings,
        progress,
    )?))
}
