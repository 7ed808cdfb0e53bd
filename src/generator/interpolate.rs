//! Locally linear weights over the training frames nearest to a latent point.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::Blend;
use crate::linalg::Neighbours;

/// The neighbours that ĝ blends.
const NEIGHBOURS: usize = 16;
/// How far past its neighbours ĝ extrapolates, in their standard deviations.
const REACH: f64 = 2.0;

/// The latents of the training frames, a frame to a column, and an index over them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Interpolator {
    pub latents: DMatrix<f64>,
    #[serde(skip)]
    index: OnceLock<Arc<Neighbours>>,
}

/// The weighted least-squares plane through some frames, as a linear function of those frames.
pub(super) struct Plane {
    pub members: Vec<usize>,
    /// The members' weights, which sum to one.
    pub shares: DVector<f64>,
    /// The members' mean latent.
    pub centre: DVector<f64>,
    /// The change in each member's weight for a unit step along each latent.
    pub slopes: DMatrix<f64>,
    /// Each member's latent less the centre, a member to a column.
    pub offsets: DMatrix<f64>,
}

impl Interpolator {
    pub fn new(latents: DMatrix<f64>) -> Self {
        Self { latents, index: OnceLock::new() }
    }

    /// The plane through `count` frames near `latent`. Their weights taper to zero at the next
    /// neighbour, so that nothing jumps when one frame replaces another.
    pub(super) fn plane(&self, latent: &[f64], count: usize, ridge: f64) -> Plane {
        let mut found =
            self.index.get_or_init(|| Neighbours::new(&self.latents).into()).nearest(latent, count + 1);
        let farthest = found.last().map_or(0.0, |hit| hit.squared_distance);
        // The margins keep the weights positive when every neighbour is equally far.
        let edge = farthest * if found.len() > count { 1.0 + 1e-6 } else { 1.5 } + f64::MIN_POSITIVE;
        found.truncate(count);
        let mut shares = DVector::from_iterator(
            found.len(),
            found.iter().map(|hit| (1.0 - hit.squared_distance / edge).powi(2)),
        );
        shares /= shares.sum();
        let members: Vec<usize> = found.iter().map(|hit| hit.index).collect();
        let mut offsets = self.latents.select_columns(&members);
        let centre = &offsets * &shares;
        crate::linalg::translate(&mut offsets, -1.0, &centre);
        let weighted = DMatrix::from_fn(offsets.nrows(), offsets.ncols(), |i, j| offsets[(i, j)] * shares[j]);
        let dim = latent.len();
        let scatter = &weighted * offsets.transpose();
        let floor = ridge * scatter.trace() / dim as f64 + 1e-12 * (edge + centre.norm_squared()) + 1e-200;
        let solved =
            (scatter + DMatrix::identity(dim, dim) * floor).cholesky().map(|factor| factor.solve(&weighted));
        Plane { members, shares, centre, slopes: solved.unwrap_or(weighted * 0.0).transpose(), offsets }
    }

    /// The weights of ĝ at `latent`.
    pub fn blend(&self, latent: &[f64]) -> Blend {
        let plane = self.plane(latent, NEIGHBOURS, 0.01);
        let lean = &plane.slopes * (DVector::from_column_slice(latent) - &plane.centre);
        // Σ lean²/share is the squared Mahalanobis distance of the point from its neighbours.
        let distance = lean.zip_map(&plane.shares, |lean, share| lean * lean / share).sum().sqrt();
        let reach = REACH * (latent.len() as f64).sqrt();
        let weights = plane.shares + lean * (reach / distance.max(reach));
        plane.members.into_iter().zip(weights.iter().copied()).collect()
    }
}
