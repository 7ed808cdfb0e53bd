//! How much of a path could be white noise, judged without a model.

use nalgebra::DMatrix;

use crate::linalg::{quantile, side_by_side};

/// The paths' fourth differences, which smooth motion hardly reaches, scaled to keep the variance of white noise.
pub(crate) fn fourth_differences(paths: &[DMatrix<f64>]) -> DMatrix<f64> {
    let dim = paths[0].nrows();
    let mut values = Vec::new();
    for window in paths.iter().flat_map(|path| path.as_slice().windows(5 * dim).step_by(dim)) {
        let difference = |i: usize| {
            [1.0, -4.0, 6.0, -4.0, 1.0]
                .iter()
                .zip(window[i..].iter().step_by(dim))
                .map(|(weight, value)| weight * value)
                .sum::<f64>()
        };
        values.extend((0..dim).map(|i| difference(i) / 70f64.sqrt()));
    }
    DMatrix::from_vec(dim, values.len() / dim, values)
}

/// Whether white noise would account for most of a typical coordinate's steps.
pub(crate) fn is_noisy(paths: &[DMatrix<f64>]) -> bool {
    let power = |changes: DMatrix<f64>| changes.map(|change| change * change).column_mean();
    let steps: Vec<_> =
        paths.iter().map(|path| path.columns_range(1..) - path.columns(0, path.ncols() - 1)).collect();
    let shares = power(fourth_differences(paths))
        .zip_map(&power(side_by_side(&steps)), |noise, step| 2.0 * noise / step);
    quantile(shares.iter().copied().filter(|share| share.is_finite()), 0.5) > 0.6
}
