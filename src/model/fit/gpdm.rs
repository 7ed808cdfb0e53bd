//! GPDM dynamics for a model's latents.

use nalgebra::DMatrix;

use crate::error::Result;
use crate::linalg::side_by_side;
use crate::prior::{Gpdm, GpdmPrior, GpdmSettings, starts};
use crate::process::{Chain, Motion};
use crate::progress::Progress;

/// The principal coordinates that the path's refinement explains.
const MOST_EXPLAINED: usize = 32;

fn transposed(paths: &[DMatrix<f64>]) -> Vec<DMatrix<f64>> {
    paths.iter().map(DMatrix::transpose).collect()
}

/// `latents` moved to the balanced MAP estimate, given the frames' `principal` coordinates.
pub(super) fn refined(
    latents: &[DMatrix<f64>],
    principal: &[DMatrix<f64>],
    order: usize,
    progress: &Progress,
) -> Result<Vec<DMatrix<f64>>> {
    let (paths, settings) = (transposed(latents), GpdmSettings { order, ..GpdmSettings::default() });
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

pub(super) fn motion(latents: &[DMatrix<f64>], order: usize, progress: &Progress) -> Result<Motion> {
    let gpdm = Gpdm::fit(&transposed(latents), &GpdmSettings { order, ..GpdmSettings::default() }, progress)?;
    let blur = DMatrix::from_diagonal(&side_by_side(latents).column_variance()) * 1e-4;
    Ok(Motion::Chain { chain: Chain::Gpdm(Box::new(gpdm)), anywhere: starts(latents, order, &blur)?.1 })
}
