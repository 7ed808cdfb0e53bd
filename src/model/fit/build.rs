//! Fits the parts that a plan names: f, then the dynamics of its latents, then ĝ.

use std::borrow::Cow;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::alternate::{self, Learned, Observed};
use super::chains::{Summed, recent_inputs};
use super::series::Series;
use crate::basis::{Basis, Reduced};
use crate::error::Result;
use crate::generator::{Atlas, Interpolated, Interpolator, LEAST_VARIANCE};
use crate::inverse::{InverseMap, KernelKind, KpcaSettings, Recipe};
use crate::linalg::{
    centred, cholesky, mul, mul_tr, regression, second_moment, side_by_side, solve_cholesky, symmetric_eigen,
};
use crate::model::process::{Prior, Process, Update};
use crate::model::whole::Map;
use crate::model::{DynamicsKind, Settings, UpdateKind};
use crate::prior::{Linear, LinearPrior, Offsets, Successors, Transitions, lag, learn};
use crate::progress::Progress;
use crate::sensor::Channel;
use crate::sequence::Sequence;

/// Complete training stretches, in the coordinates of their own basis.
pub(crate) struct Projected {
    pub basis: Basis,
    pub coordinates: Vec<DMatrix<f64>>,
    /// What f reads.
    pub principal: Vec<DMatrix<f64>>,
}

impl Projected {
    pub fn new(basis: Basis, reduced: &[Reduced]) -> Self {
        let coordinates = reduced.iter().map(|stretch| basis.project(stretch)).collect();
        Self::of_coordinates(basis, coordinates)
    }

    fn of_coordinates(basis: Basis, coordinates: Vec<DMatrix<f64>>) -> Self {
        Self {
            principal: coordinates.iter().map(|stretch| basis.principal(stretch)).collect(),
            coordinates,
            basis,
        }
    }

    /// At least the leading `components` of what f reads of `stretches`, which are the projected's own or more.
    pub fn inputs(&self, stretches: &[Sequence], components: usize) -> Cow<'_, [DMatrix<f64>]> {
        if stretches.iter().map(Sequence::len).sum::<usize>() == self.len() {
            return Cow::Borrowed(&self.principal);
        }
        stretches
            .iter()
            .map(|stretch| self.basis.leading(stretch, components.min(self.basis.rank())))
            .collect()
    }

    pub fn len(&self) -> usize {
        self.coordinates.iter().map(DMatrix::ncols).sum()
    }
}

/// The most latents that linear dynamics are given, unless more are asked for.
pub(super) const MOST_LINEAR: usize = 32;

/// The most directions in which channels share noise.
const MOST_SCATTER: usize = 48;
/// The rounds of alternation for a final model, and for a trial.
const ROUNDS: [usize; 2] = [40, 12];

/// A choice of parts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub recipe: Recipe,
    /// None for the published third-order prior.
    pub dynamics: Option<DynamicsKind>,
    pub order: usize,
    pub update: UpdateKind,
    pub refine_path: bool,
    /// The standard deviation of the sensor noise in the input's units, if the user knows it.
    pub noise: Option<f64>,
    /// Whether it is only being compared with others, and so may be fitted roughly.
    pub is_trial: bool,
}

impl Plan {
    pub fn new(settings: &Settings, recipe: Recipe, dynamics: DynamicsKind, order: usize) -> Self {
        let usual = if recipe.kernel == KernelKind::Linear { UpdateKind::Linear } else { UpdateKind::Charts };
        let update = settings.update.unwrap_or(usual);
        Self {
            recipe,
            dynamics: Some(dynamics),
            order,
            update,
            refine_path: settings.refine_path,
            noise: settings.noise,
            is_trial: false,
        }
    }
}

/// What only held-out frames can tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Calibration {
    /// Factors on the variance of the charts' scatter and of their noise.
    pub scatter: f64,
    pub noise: f64,
    pub freedom: f64,
    pub remainder: f64,
}

impl Calibration {
    /// The first guess, for frames whose remainder has this variance.
    pub fn new(remainder: f64) -> Self {
        Self { scatter: 1.0, noise: 1.0, freedom: 10.0, remainder }
    }
}

/// What a series brings to any model of it.
#[derive(Clone)]
pub(super) struct Sensed<'a> {
    pub series: &'a Series,
    pub sensors: Arc<[Channel]>,
}

/// The parts, before calibration.
pub(crate) struct Built {
    pub map: Map,
    /// The training frames' latents.
    pub frames: Interpolator,
    pub process: Process,
}

/// The dynamics that `plan` names. f passes the sensor's noise on to the latents, and they must tell the two apart.
fn dynamics(plan: &Plan, observed: Observed, progress: &Progress) -> Result<Learned> {
    let latents = observed.paths;
    let dim = latents[0].nrows();
    let rounds = ROUNDS[usize::from(plan.is_trial)];
    let unsmoothed =
        |prior: Prior| Learned { prior, paths: latents.to_vec(), noise: DMatrix::zeros(dim, dim) };
    match plan.dynamics {
        None => {
            let prior = LinearPrior::third_order(dim, KpcaSettings::VARIANCE)?;
            Ok(unsmoothed(Prior::Linear(Arc::new(Linear::new(prior.clone(), prior.start)))))
        }
        Some(DynamicsKind::Successors) => {
            let offsets = Offsets::new(latents, lag(latents), Transitions::FAITHFUL.focus);
            let moment = offsets.moment();
            let successors = Successors::fit(&offsets, &moment, &moment, Transitions::FAITHFUL)?;
            Ok(unsmoothed(Prior::Successors(Arc::new(successors))))
        }
        Some(DynamicsKind::Gpdm) => alternate::gpdm(observed, plan.order, rounds, progress),
        Some(_) if observed.inputs[0].nrows() > 0 => {
            alternate::driven(observed, plan.order, rounds, progress)
        }
        Some(DynamicsKind::Linear | DynamicsKind::Chains) => {
            let learned = learn(latents, plan.order)?;
            Ok(Learned {
                prior: Prior::Linear(Arc::new(Linear::new(learned.prior, learned.anywhere))),
                paths: learned.paths,
                noise: learned.noise,
            })
        }
    }
}

impl Built {
    pub(super) fn of_chains(projected: &Projected, chains: &Summed) -> Self {
        Self {
            map: Map::Principal,
            frames: Interpolator::new(side_by_side(&projected.principal)),
            process: chains.process(&projected.basis),
        }
    }

    pub(super) fn new(
        projected: &Projected,
        plan: &Plan,
        mut map: InverseMap,
        sensed: Option<&Sensed>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut latents: Vec<DMatrix<f64>> =
            projected.principal.iter().map(|stretch| map.apply(stretch)).collect();
        if plan.refine_path && !plan.is_trial {
            latents = alternate::refined(&latents, &projected.principal, plan.order, progress)?;
            map.realign(&projected.principal, &latents)?;
        }
        Self::around(projected, plan, Map::Tuned(map), &latents, sensed, progress)
    }

    /// Successors of a noisy series. They would replay its noise, so `chains` take that out of the
    /// stretches as they were `seen`, and hand it to the sensors.
    pub(super) fn replaying(
        Projected { basis, principal, .. }: &Projected,
        seen: &[Sequence],
        chains: &Summed,
        plan: &Plan,
        sensed: &Sensed,
    ) -> Result<Self> {
        let quiet = Progress::default();
        let clean = Projected::of_coordinates(basis.clone(), chains.denoised(&basis.units, seen)?);
        // The clean frames may vary in fewer ways than the plan has latents.
        let map = InverseMap::fit(principal, &plan.recipe, &quiet)?;
        let mut built = Self::new(&clean, plan, map, Some(sensed), &quiet)?;
        if plan.noise.is_none() {
            Arc::make_mut(&mut built.process.atlas).charts[0].noise += chains.noise();
        }
        Ok(built)
    }

    /// The dynamics and ĝ for the `latents` that `map` gives.
    pub(super) fn around(
        projected: &Projected,
        plan: &Plan,
        map: Map,
        latents: &[DMatrix<f64>],
        sensed: Option<&Sensed>,
        progress: &Progress,
    ) -> Result<Self> {
        let basis = &projected.basis;
        let inputs = sensed.and_then(|sensed| sensed.series.known_inputs(&basis.units, plan.order + 1));
        let recent = |own: &DMatrix<f64>| {
            inputs
                .as_ref()
                .map_or_else(|| DMatrix::zeros(0, own.ncols()), |inputs| recent_inputs(inputs, own))
        };
        let recent: Vec<DMatrix<f64>> = projected.coordinates.iter().map(recent).collect();
        let Learned { prior, paths, noise } =
            dynamics(plan, Observed { paths: latents, inputs: &recent }, progress)?;
        // The published ĝ is refined against f, and so must keep f's own latents.
        let frames =
            Interpolator::new(side_by_side(if matches!(map, Map::Exact { .. }) { latents } else { &paths }));
        let mut coordinates = side_by_side(&projected.coordinates);
        inputs
            .iter()
            .flat_map(|inputs| &inputs.channels)
            .for_each(|&input| coordinates.row_mut(input).fill(0.0));
        let update = match plan.update {
            UpdateKind::Unscented => {
                Update::Unscented(Arc::new(Interpolated::new(frames.clone(), coordinates.clone())))
            }
            UpdateKind::Linear | UpdateKind::Charts => Update::Charts,
        };
        let mut atlas = if plan.update == UpdateKind::Linear {
            // What is left is white in time, and so noise, unless the latents were too few to hold all that moves.
            let dim = plan.recipe.dim;
            let scatter_is_noise =
                dim >= basis.rank() || (plan.dynamics == Some(DynamicsKind::Linear) && dim < MOST_LINEAR);
            Atlas {
                scatter_is_noise,
                ..linear_atlas(side_by_side(latents), coordinates, &noise, basis.keeps_channels())?
            }
        } else {
            Atlas::fit(&frames, &coordinates)?
        };
        if sensed.is_some() && atlas.scatter_is_noise && prior.successors().is_none() {
            atlas.keep_shared_scatter();
        }
        if let Some(deviation) = plan.noise {
            for (i, noise) in atlas.charts.iter_mut().flat_map(|chart| chart.noise.iter_mut().enumerate()) {
                // A principal coordinate's noise also stands for the signal that the latents leave.
                let least = if basis.keeps_channels() { LEAST_VARIANCE } else { *noise };
                *noise = (deviation / basis.units.scale(i)).powi(2).max(least);
            }
        }
        let plain = || vec![Channel::default(); if basis.keeps_channels() { basis.len() } else { 0 }].into();
        let sensors = sensed.map_or_else(plain, |sensed| sensed.sensors.clone());
        Ok(Self {
            map,
            frames,
            process: Process {
                update,
                sensors,
                inputs: inputs.map(Arc::new),
                ..Process::new(prior, atlas, 1.0)
            },
        })
    }

    pub fn calibrate(&mut self, calibration: &Calibration) {
        let atlas = Arc::make_mut(&mut self.process.atlas);
        atlas.widen(calibration.scatter, calibration.noise);
        atlas.freedom = calibration.freedom;
        self.process.remainder = calibration.remainder;
    }
}

/// The regression of coordinates on latents that carry white noise of covariance `latent_noise`.
///
/// Principal coordinates are uncorrelated, so their noise is diagonal. What is left in `correlated`
/// channels is split into each one's own noise and a scatter that they share.
pub(crate) fn linear_atlas(
    latents: DMatrix<f64>,
    coordinates: DMatrix<f64>,
    latent_noise: &DMatrix<f64>,
    correlated: bool,
) -> Result<Atlas> {
    let (size, frames) = coordinates.shape();
    let (slope, mean) = regression(latents.clone(), coordinates.clone())?;
    let totals = coordinates.column_variance();
    let mut left = second_moment(&centred(coordinates - mul(&slope, &latents)).1)
        + mul_tr(&mul(&slope, latent_noise), &slope);
    // Few frames overstate the correlations, and miss whole directions.
    let crowding = (size as f64 / frames as f64).min(1.0);

    let own = left.diagonal().zip_map(&totals, |variance, total| {
        variance * (1.0 + crowding) + 0.01 * crowding.powi(3) * total + LEAST_VARIANCE
    });
    left.set_diagonal(&own);
    if !correlated {
        return Ok(Atlas::linear(&mean, &slope, &DMatrix::zeros(size, 0), own));
    }
    let unexplained =
        solve_cholesky(&cholesky(&left)?, DMatrix::identity(size, size)).diagonal().map(f64::recip);
    let roots = unexplained.map(f64::sqrt);
    let (variances, axes) = symmetric_eigen(&left.component_div(&(&roots * roots.transpose())))?;
    let least = variances[(size - 1).min(MOST_SCATTER)].max(1e-3);
    let rank = variances.iter().filter(|&&variance| variance > 1.05 * least).count();
    let scatter =
        DMatrix::from_fn(size, rank, |i, j| roots[i] * axes[(i, j)] * (variances[j] - least).sqrt());
    let floor = if size > MOST_SCATTER { variances.rows_range(rank..).mean().max(1e-3) } else { least };
    Ok(Atlas::linear(&mean, &slope, &scatter, unexplained * floor))
}
