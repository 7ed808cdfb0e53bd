//! Picks latents that each say something new.
//!
//! When one axis moves slowly, the next eigenvector is often a function of the first, or is mixed
//! with one. So each latent is the mixture of eigenvectors with the most variance, for its cost,
//! that neighbours in the earlier latents do not predict.

use nalgebra::{DMatrix, DVector};

use crate::error::Result;
use crate::linalg::Neighbours;
use crate::linalg::{evenly_spaced, second_moment, symmetric_eigen};

const NEIGHBOURS: usize = 8;
const PROBES: usize = 600;
/// Without a given size, latents are added while this share of the next one's variance is new.
const LEAST_NOVELTY: f64 = 0.4;
/// Without a given size, no more latents than this are kept.
pub(super) const MOST_LATENTS: usize = 6;

/// Orthonormal rows that mix the rows of `values` into latents. `values` are uncorrelated functions
/// of unit variance, a frame to a column in order of time, with these `eigenvalues`.
pub(super) fn novel_mixtures(
    values: &DMatrix<f64>,
    eigenvalues: &DVector<f64>,
    dim: Option<usize>,
) -> Result<DMatrix<f64>> {
    let count = values.nrows();
    let ease = DMatrix::from_diagonal(&eigenvalues.map(f64::sqrt));
    let mut mixtures = DMatrix::identity(1, count);
    while mixtures.nrows() < dim.unwrap_or(MOST_LATENTS).min(count) {
        let others = DMatrix::identity(count, count) - mixtures.tr_mul(&mixtures);
        let novelty = &others * unpredicted(&(&mixtures * values), values) * &others;
        let best = symmetric_eigen(&(&ease * (&novelty + &others * 1e-6) * &ease))?.1;
        let mixture = (&others * &ease * best.column(0)).normalize();
        if dim.is_none() && mixture.dot(&(&novelty * &mixture)) < LEAST_NOVELTY {
            break;
        }
        let row = mixtures.nrows();
        mixtures = mixtures.insert_row(row, 0.0);
        mixtures.set_row(row, &mixture.transpose());
    }
    Ok(mixtures)
}

/// The covariance of what is left of `values` once predicted from neighbours in `latents`.
fn unpredicted(latents: &DMatrix<f64>, values: &DMatrix<f64>) -> DMatrix<f64> {
    let index = Neighbours::new(latents);
    // Neighbours in time agree in everything, so they are no evidence of a function.
    let apart = (latents.ncols() / 20).min(8);
    let residual = |probe: usize| {
        let found = index.nearest(latents.column(probe).as_slice(), NEIGHBOURS + 2 * apart + 1);
        let distant = found.iter().map(|hit| hit.index).filter(|other| other.abs_diff(probe) > apart);
        values.column(probe)
            - values.select_columns(&distant.take(NEIGHBOURS).collect::<Vec<_>>()).column_mean()
    };
    second_moment(&DMatrix::from_columns(
        &evenly_spaced(latents.ncols(), PROBES).into_iter().map(residual).collect::<Vec<_>>(),
    ))
}
