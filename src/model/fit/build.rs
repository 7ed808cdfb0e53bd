//! Fits the parts that a plan names: f, then the dynamics of its latents, then ĝ.

use std::borrow::Cow;

use nalgebra::DMatrix;

use crate::basis::{Basis, Reduced};
use crate::error::Result;
use crate::generator::{Atlas, Interpolator, LEAST_VARIANCE};
use crate::inverse::{InverseMap, KernelKind, Recipe};
use crate::linalg::{
    centred, cholesky, mul, mul_tr, regression, second_moment, side_by_side, solve_cholesky, symmetric_eigen,
};
use crate::model::{DynamicsKind, Settings};
use crate::prior::{Manner, Offsets, Successors, is_noisy, lag, learn};
use crate::process::{Chain, Motion, Process};
use crate::progress::Progress;
use crate::sequence::Sequence;

/// Complete training stretches, in the coordinates of their own basis.
pub(crate) struct Lesson {
    pub basis: Basis,
    pub coordinates: Vec<DMatrix<f64>>,
    /// What f reads.
    pub principal: Vec<DMatrix<f64>>,
}

impl Lesson {
    pub fn new(basis: Basis, reduced: &[Reduced]) -> Self {
        let coordinates: Vec<_> = reduced.iter().map(|stretch| basis.project(stretch)).collect();
        Self {
            principal: coordinates.iter().map(|stretch| basis.principal(stretch)).collect(),
            coordinates,
            basis,
        }
    }

    /// At least the leading `components` of what f reads of `stretches`, which are the lesson's own or more.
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

/// A choice of parts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub recipe: Recipe,
    pub dynamics: DynamicsKind,
    pub order: usize,
    pub refine_path: bool,
    /// The standard deviation of the sensor noise in the input's units, if the user knows it.
    pub noise: Option<f64>,
}

impl Plan {
    pub fn new(settings: &Settings, recipe: Recipe, dynamics: DynamicsKind, order: usize) -> Self {
        Self { recipe, dynamics, order, refine_path: settings.refine_path, noise: settings.noise }
    }
}

/// What only held-out frames can tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Calibration {
    /// Factors on the variance of the charts' spread and of their noise.
    pub spread: f64,
    pub noise: f64,
    pub tail: f64,
    pub remainder: f64,
}

impl Calibration {
    /// The first guess, for frames whose remainder has this variance.
    pub fn new(remainder: f64) -> Self {
        Self { spread: 1.0, noise: 1.0, tail: 10.0, remainder }
    }
}

/// The parts, before calibration.
pub(crate) struct Built {
    pub map: InverseMap,
    /// The training frames' latents.
    pub frames: Interpolator,
    pub process: Process,
}

impl Built {
    pub fn new(lesson: &Lesson, plan: &Plan, mut map: InverseMap, progress: &Progress) -> Result<Self> {
        let mut latents: Vec<DMatrix<f64>> =
            lesson.principal.iter().map(|stretch| map.apply(stretch)).collect();
        if plan.refine_path {
            latents = super::gpdm::refined(&latents, &lesson.principal, plan.order, progress)?;
            map.realign(&lesson.principal, &latents)?;
        }
        let (raw, coordinates, dim) =
            (side_by_side(&latents), side_by_side(&lesson.coordinates), plan.recipe.dim);
        // f passes the sensor's noise on to the latents. Linear dynamics can tell the two apart.
        let (motion, paths, noise) = match plan.dynamics {
            DynamicsKind::Successors => {
                // Successors would replay a series' noise, so linear dynamics first take it out.
                let long = latents.iter().any(|path| path.ncols() > 4);
                let (latents, noise) =
                    if long && lesson.basis.units.is_narrow() && is_noisy(&lesson.coordinates) {
                        learn(&latents, 2).map(|learned| (learned.paths, learned.noise))?
                    } else {
                        (latents, DMatrix::zeros(dim, dim))
                    };
                let offsets = Offsets::new(&latents, lag(&latents), Manner::FAITHFUL.focus);
                let moment = offsets.moment();
                let successors = Successors::fit(&offsets, &moment, &moment, Manner::FAITHFUL)?;
                (Motion::Successors(Box::new(successors)), latents, noise)
            }
            DynamicsKind::Linear => {
                let learned = learn(&latents, plan.order)?;
                (
                    Motion::Chain {
                        chain: Chain::Linear(Box::new(learned.prior)),
                        anywhere: learned.anywhere,
                    },
                    learned.paths,
                    learned.noise,
                )
            }
            DynamicsKind::Gpdm => {
                (super::gpdm::motion(&latents, plan.order, progress)?, latents, DMatrix::zeros(dim, dim))
            }
        };
        let frames = Interpolator::new(side_by_side(&paths));
        let mut atlas = match plan.recipe.kernel {
            KernelKind::Gaussian => Atlas::fit(&frames, &coordinates)?,
            KernelKind::Linear => {
                // What is left is white in time, and so noise, unless the latents were too few to hold all that moves.
                let all_held = dim >= lesson.basis.rank()
                    || (plan.dynamics == DynamicsKind::Linear && dim < MOST_LINEAR);
                Atlas {
                    spread_is_noise: all_held,
                    ..linear_atlas(raw, coordinates, &noise, lesson.basis.units.is_narrow())?
                }
            }
        };
        if let Some(deviation) = plan.noise {
            let units = &lesson.basis.units;
            for (i, noise) in atlas.charts.iter_mut().flat_map(|chart| chart.noise.iter_mut().enumerate()) {
                // A principal coordinate's noise also stands for the signal that the latents leave.
                let least = if units.is_narrow() { LEAST_VARIANCE } else { *noise };
                *noise = (deviation / units.scale(i)).powi(2).max(least);
            }
        }
        Ok(Self { map, frames, process: Process { motion, atlas, unscented: None, remainder: 1.0 } })
    }

    pub fn calibrate(&mut self, calibration: &Calibration) {
        self.process.atlas.widen(calibration.spread, calibration.noise);
        self.process.atlas.tail = calibration.tail;
        self.process.remainder = calibration.remainder;
    }
}

/// The regression of coordinates on latents that carry white noise of covariance `latent_noise`.
///
/// Principal coordinates are uncorrelated, so their noise is diagonal. What is left in `correlated`
/// channels is split into each one's own noise and a spread that they share.
pub(crate) fn linear_atlas(
    latents: DMatrix<f64>,
    coordinates: DMatrix<f64>,
    latent_noise: &DMatrix<f64>,
    correlated: bool,
) -> Result<Atlas> {
    let ((size, frames), (slope, mean)) =
        (coordinates.shape(), regression(latents.clone(), coordinates.clone())?);
    let totals = coordinates.column_variance();
    let mut left = second_moment(&centred(coordinates - mul(&slope, &latents)).1)
        + mul_tr(&mul(&slope, latent_noise), &slope);
    // Few frames overstate the correlations, and miss whole directions.
    let doubt = (size as f64 / frames as f64).min(1.0);

    let own = left.diagonal().zip_map(&totals, |variance, total| {
        variance * (1.0 + doubt) + 0.01 * doubt.powi(3) * total + LEAST_VARIANCE
    });
    left.set_diagonal(&own);
    if !correlated {
        return Ok(Atlas::linear(&mean, &slope, &DMatrix::zeros(size, 0), own));
    }
    let unexplained =
        solve_cholesky(&cholesky(&left)?, DMatrix::identity(size, size)).diagonal().map(f64::recip);
    let roots = unexplained.map(f64::sqrt);
    let (variances, axes) = symmetric_eigen(&left.component_div(&(&roots * roots.transpose())))?;
    let least = variances[size - 1].max(1e-3);
    let rank = variances.iter().filter(|&&variance| variance > 1.05 * least).count();
    let spread = DMatrix::from_fn(size, rank, |i, j| roots[i] * axes[(i, j)] * (variances[j] - least).sqrt());
    Ok(Atlas::linear(&mean, &slope, &spread, unexplained * least))
}
