//! Clouds of points, stored one to a column.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{Real, cholesky, mul_tr, outer, solve_cholesky, tr_mul, vectorised, view};
use crate::error::Result;

/// A matrix of zeros whose pages are not touched until they are written.
pub(crate) fn zeros<T: Real>(rows: usize, columns: usize) -> DMatrix<T> {
    DMatrix::from_vec(rows, columns, vec![T::zero(); rows * columns])
}

/// Each point.
#[inline(always)]
pub(crate) fn columns<T: nalgebra::Scalar>(points: &DMatrix<T>) -> std::slice::ChunksExact<'_, T> {
    points.as_slice().chunks_exact(points.nrows().max(1))
}

/// Matrices of one height, side by side.
pub(crate) fn side_by_side<'a>(parts: impl IntoIterator<Item = &'a DMatrix<f64>>) -> DMatrix<f64> {
    let mut rows = 0;
    let mut columns = 0;
    let mut values = Vec::new();
    for part in parts {
        (rows, columns) = (part.nrows(), columns + part.ncols());
        values.extend_from_slice(part.as_slice());
    }
    DMatrix::from_vec(rows, columns, values)
}

/// Adds `scale` times `shift` to every point.
pub(crate) fn translate(points: &mut DMatrix<f64>, scale: f64, shift: &DVector<f64>) {
    for point in points.as_mut_slice().chunks_exact_mut(shift.len().max(1)) {
        point.iter_mut().zip(shift.as_slice()).for_each(|(value, shift)| *value += scale * shift);
    }
}

/// Writes into `out` the sum of some points, each given by its index and its weight.
pub(crate) fn blend_columns(points: &DMatrix<f64>, blend: &[(usize, f64)], out: &mut [f64]) {
    out.fill(0.0);
    for &(frame, weight) in blend {
        out.iter_mut()
            .zip(&points.as_slice()[frame * points.nrows()..])
            .for_each(|(sum, value)| *sum += weight * value);
    }
}

/// The mean of the points, and the points less their mean.
pub(crate) fn centred(mut points: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    // Starting from the first point leaves a constant coordinate at exactly zero.
    let first =
        columns(&points).next().map_or_else(|| DVector::zeros(points.nrows()), DVector::from_column_slice);
    translate(&mut points, -1.0, &first);
    let rest = points.column_mean();
    translate(&mut points, -1.0, &rest);
    (first + rest, points)
}

/// The mean of xxᵀ over the points.
pub(crate) fn second_moment(points: &DMatrix<f64>) -> DMatrix<f64> {
    outer(view(points)) / points.ncols().max(1) as f64
}

/// The A and b for which A·input + b is nearest to each output, by least squares.
pub(crate) fn regression(
    inputs: DMatrix<f64>,
    outputs: DMatrix<f64>,
) -> Result<(DMatrix<f64>, DVector<f64>)> {
    let (centre, inputs) = centred(inputs);
    let (mean, outputs) = centred(outputs);
    let slope = solve_cholesky(&cholesky(&outer(view(&inputs)))?, mul_tr(&inputs, &outputs)).transpose();
    let offset = mean - &slope * centre;
    Ok((slope, offset))
}

/// ‖a − b‖².
#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    // Four running sums, so that the loop vectorises.
    let (a, a_rest) = a.as_chunks::<4>();
    let (b, b_rest) = b.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|i| sums[i] + (a[i] - b[i]) * (a[i] - b[i]));
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
}

/// ‖aᵢ − bⱼ‖², by one product. The points must lie about the origin, or small distances drown.
pub(crate) fn squared_distances(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    let norms: Vec<f64> = a.column_iter().map(|point| point.norm_squared()).collect();
    let mut out = tr_mul(a, b);
    let least = (1 << 15) / a.ncols().max(1) + 1;
    out.as_mut_slice().par_chunks_mut(a.ncols().max(1)).with_min_len(least).enumerate().for_each(
        |(j, column)| {
            let own = b.column(j).norm_squared();
            column
                .iter_mut()
                .zip(&norms)
                .for_each(|(slot, norm)| *slot = (norm + own - 2.0 * *slot).max(0.0));
        },
    );
    out
}

/// Up to `count` points that cover the cloud evenly, each the farthest from those before it, and
/// the squared distance within which they cover it. Repeated points are taken once.
pub(crate) fn farthest_points(points: &DMatrix<f64>, count: usize) -> (Vec<usize>, f64) {
    let mut gaps = vec![f64::INFINITY; points.ncols()];
    let mut chosen = Vec::new();
    let mut next = 0;
    let mut radius = f64::INFINITY;
    let mut negligible = 0.0;
    while chosen.len() < count && radius > negligible {
        chosen.push(next);
        let newest = &points.as_slice()[next * points.nrows()..][..points.nrows()];
        radius = 0.0;
        vectorised!({
            for (i, (gap, point)) in gaps.iter_mut().zip(columns(points)).enumerate() {
                *gap = gap.min(squared_distance(point, newest));
                if *gap > radius {
                    (next, radius) = (i, *gap);
                }
            }
        });
        negligible = f64::max(negligible, 1e-12 * radius);
    }
    (chosen, radius)
}

/// Up to `count` evenly spaced indices below `len`.
pub(crate) fn evenly_spaced(len: usize, count: usize) -> Vec<usize> {
    let count = count.min(len);
    (0..count).map(|i| i * len / count).collect()
}

/// The value that a share `level` of `values` falls below, or zero if there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, level: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((level * last as f64).round() as usize, f64::total_cmp).1
}

/// The indices of the `count` smallest values, smallest first.
pub(crate) fn smallest(values: &[f64], count: usize) -> Vec<usize> {
    let order = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]).then(a.cmp(b));
    let mut indices: Vec<usize> = (0..values.len()).collect();
    if count < indices.len() {
        indices.select_nth_unstable_by(count, order);
        indices.truncate(count);
    }
    indices.sort_unstable_by(order);
    indices
}
