//! A quick test of whether dynamics are nonlinear, so that a GPDM is fitted only where it may win.

use nalgebra::DMatrix;

use crate::error::Result;
use crate::linalg::{
    cholesky, evenly_spaced, exp_in_place, mul, mul_tr, outer, side_by_side, solve_cholesky,
    squared_distances, view,
};
use crate::prior::{lag, windows};

/// The frames that are read, the radial features, and the most windows of each kind.
const PAST: usize = 6;
const CENTRES: usize = 64;
const MOST_WINDOWS: usize = 2000;
/// Radial features must cut the held-out error to this share.
const CLEAR_GAIN: f64 = 0.8;
/// Errors this many times those of the best model so far are more than a smoother could make up.
const HOPELESS: f64 = 4.0;

/// Whether radial features of the last few latents predict `held`-out paths clearly better than linear ones alone.
/// The best model so far has an `expected` squared error at so many steps ahead.
pub(super) fn looks_curved(
    train: &[DMatrix<f64>],
    held: &[DMatrix<f64>],
    expected: impl Fn(usize) -> Result<f64>,
) -> Result<bool> {
    let dim = train[0].nrows();
    let ahead = (2 * lag(train)).min(32);
    let [train, held] = [train, held].map(|paths| {
        let all = windows(paths, ahead + PAST);
        all.select_columns(&evenly_spaced(all.ncols(), MOST_WINDOWS))
    });
    if train.ncols() < 3 * CENTRES || held.ncols() < PAST {
        return Ok(false);
    }
    let past = |windows: &DMatrix<f64>| DMatrix::from(windows.rows_range(ahead * dim..));
    let centres = past(&train).select_columns(&evenly_spaced(train.ncols(), CENTRES));
    let width = 2.0 * centres.column_variance().sum() + f64::MIN_POSITIVE;
    let features = |windows: &DMatrix<f64>| {
        let mut radial = squared_distances(&centres, &past(windows)) / -width;
        exp_in_place(radial.as_mut_slice());
        side_by_side([&(past(windows) / width.sqrt()).insert_row(0, 1.0).transpose(), &radial.transpose()])
            .transpose()
    };
    let [seen, unseen] = [&train, &held].map(features);
    let error = |count: usize| {
        let seen: DMatrix<f64> = seen.rows(0, count).into();
        let ridge = DMatrix::identity(count, count) * 1e-6 * seen.ncols() as f64;
        let weights = solve_cholesky(
            &cholesky(&(outer(view(&seen)) + ridge))?,
            mul_tr(&seen, &train.rows(0, dim).into()),
        );
        Ok::<_, crate::Error>(
            (mul(&weights.transpose(), &unseen.rows(0, count).into()) - held.rows(0, dim)).norm_squared(),
        )
    };
    let radial = error(seen.nrows())?;
    // Several channels may show the state at once. One shows it only by its past, as it shows a season.
    Ok(radial < CLEAR_GAIN * error(1 + PAST * dim)?
        && (dim > 1 || radial < HOPELESS * held.ncols() as f64 * expected(ahead)?))
}
