//! Chooses the size and order of linear dynamics by held-out likelihood, which least squares gives
//! in closed form for every candidate at once.

use nalgebra::DMatrix;

use crate::error::Result;
use crate::generator::LEAST_VARIANCE;
use crate::linalg::{
    cholesky, log_determinant, mul, mul_tr, quantile, second_moment, side_by_side, solve_cholesky,
};
use crate::prior::{Autoregression, windows};

/// The most numbers in a state that is chosen automatically.
const LARGEST_STATE: usize = 64;
/// What one more number in the state must earn, in nats a frame.
const PENALTY: f64 = 0.01;

/// The best of `orders` for these latents, and its held-out cost in nats a frame.
fn best_order(train: &[DMatrix<f64>], held: &[DMatrix<f64>], orders: &[usize]) -> Result<(usize, f64)> {
    let dim = train[0].nrows();
    let typical =
        |paths: &[DMatrix<f64>]| quantile(paths.iter().map(|path| path.ncols() as f64), 0.5) as usize;
    let frames: usize = train.iter().map(DMatrix::ncols).sum();
    let affordable = |&&order: &&usize| {
        dim * order <= LARGEST_STATE.min(frames / 4) && 2 * order <= typical(train).min(typical(held))
    };
    let longest = orders.iter().filter(affordable).max().copied().unwrap_or(orders[0]);
    let seen = windows(train, longest + 1);
    let unseen = windows(held, longest + 1);
    let fitted = second_moment(&seen);
    let tested = second_moment(&unseen);
    let mut best = (orders[0], f64::INFINITY);
    for &order in orders.iter().filter(|&&order| order <= longest && !seen.is_empty()) {
        let corner = |moments: &DMatrix<f64>| {
            moments.view((0, 0), (dim * (order + 1), dim * (order + 1))).into_owned()
        };
        let fit = Autoregression::solve(&corner(&fitted), dim, seen.ncols())?.hedged(seen.ncols());
        let errors = side_by_side([&DMatrix::identity(dim, dim), &-fit.coefficients]);
        let factor = cholesky(&(fit.noise + DMatrix::identity(dim, dim) * LEAST_VARIANCE))?;
        let misfit = solve_cholesky(&factor, mul_tr(&mul(&errors, &corner(&tested)), &errors)).trace();
        let cost = 0.5 * (log_determinant(&factor) + misfit) + PENALTY * (dim * order) as f64;
        if cost < best.1 {
            best = (order, cost);
        }
    }
    Ok(best)
}

/// The order for latents that are already chosen.
pub(super) fn choose_order(train: &[DMatrix<f64>], held: &[DMatrix<f64>]) -> Result<usize> {
    Ok(best_order(train, held, &[2, 3])?.0)
}

/// How many leading principal coordinates move, and the order of their dynamics. The others are
/// taken to be white.
pub(super) fn choose_size(
    train: &[DMatrix<f64>],
    held: &[DMatrix<f64>],
    most: usize,
    order: Option<usize>,
    dim: Option<usize>,
) -> Result<(usize, usize)> {
    let [fitted, tested] =
        [train, held].map(|paths| side_by_side(paths).map(|value| value * value).column_mean());
    let white = fitted.zip_map(&tested, |fitted, tested| {
        0.5 * ((fitted + LEAST_VARIANCE).ln() + tested / (fitted + LEAST_VARIANCE))
    });
    let frames: usize = train.iter().map(DMatrix::ncols).sum();
    let most = most.min(white.len()).min((frames / 4).max(1)).min(LARGEST_STATE * 4 / order.unwrap_or(1));
    // However badly it extrapolates, a coordinate that plainly moves must not be taken for noise.
    let bar = 0.2 + 3.0 / (frames as f64).sqrt();
    let moves = |&i: &usize| {
        let pairs = |path: &DMatrix<f64>| {
            path.row(i).columns_range(1..).dot(&path.row(i).columns(0, path.ncols() - 1))
        };
        train.iter().map(pairs).sum::<f64>() > bar * fitted[i] * frames as f64
    };
    let least = (0..most).rfind(moves).map_or(1, |last| last + 1);
    let dims = dim.map_or_else(
        || {
            [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
                .into_iter()
                .filter(|dim| (least..most).contains(dim))
                .chain([most])
                .collect()
        },
        |dim| vec![dim],
    );
    let orders = order.map_or_else(|| vec![1, 2, 3, 4, 6, 8, 12, 16], |order| vec![order]);
    let mut best = (dims[0], orders[0], f64::INFINITY);
    for dim in dims {
        let leading =
            |paths: &[DMatrix<f64>]| paths.iter().map(|path| path.rows(0, dim).into()).collect::<Vec<_>>();
        let (order, cost) = best_order(&leading(train), &leading(held), &orders)?;
        let cost = cost + white.rows_range(dim..).sum();
        if cost < best.2 {
            best = (dim, order, cost);
        }
    }
    Ok((best.0, best.1))
}
