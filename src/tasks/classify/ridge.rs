//! Ridge regression of the class on features, with its leave-one-out scores in closed form.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::linalg::{cholesky, columns, converted, mul, outer, solve_cholesky, solve_lower, tr_mul, view};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ridge {
    mean: Vec<f32>,
    /// A column for each class, of a weight for each centred feature.
    weights: DMatrix<f32>,
    intercepts: Vec<f32>,
}

/// Whether features are in one unit, or are each divided by their spread.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Features {
    Alike,
    Unlike,
}

impl Ridge {
    /// From a column of `features` for each example, which are scaled to a mean squared length of one
    /// beside the `penalty`. Also returns, for each of the `probes`, its scores had it been left out.
    pub fn fit(
        features: DMatrix<f32>,
        kind: Features,
        penalty: f64,
        truths: &[usize],
        probes: &[usize],
    ) -> Result<(Self, DMatrix<f64>)> {
        let (size, count) = features.shape();
        let classes = truths.iter().max().map_or(0, |last| last + 1);
        let mut mean = vec![0.0; size];
        let mut variances = vec![0.0; size];
        for example in columns(&features) {
            mean.iter_mut().zip(example).for_each(|(mean, value)| *mean += value / count as f32);
        }
        for example in columns(&features) {
            let errors = example.iter().zip(&mean).map(|(value, mean)| value - mean);
            variances.iter_mut().zip(errors).for_each(|(sum, error)| *sum += error * error / count as f32);
        }
        let spreads = DVector::from_vec(variances).map(f32::sqrt);
        // The floor keeps a feature that hardly varies from being magnified.
        let floor = 0.1 * spreads.mean() + 1e-9;
        let mut gains =
            spreads.map(|spread| if kind == Features::Unlike { 1.0 / (spread + floor) } else { 1.0 });
        gains /= gains.component_mul(&spreads).norm().max(1e-6);
        let mut design = Vec::with_capacity((size + 1) * count);
        for example in columns(&features) {
            design.extend(
                example.iter().zip(&mean).zip(gains.as_slice()).map(|((x, mean), gain)| (x - mean) * gain),
            );
            design.push(1.0);
        }
        drop(features);
        let design = DMatrix::from_vec(size + 1, count, design);
        let targets =
            DMatrix::from_fn(count, classes, |i, class| f64::from(truths[i] == class) - 1.0 / classes as f64);
        let (weights, held_out) = solve(&design, &targets, penalty, probes)?;
        let ridge = Self {
            mean,
            weights: DMatrix::from_fn(size, classes, |i, class| weights[(i, class)] * gains[i]),
            intercepts: weights.row(size).iter().copied().collect(),
        };
        Ok((ridge, held_out))
    }

    /// The score of each class. A feature counts only as far as its `reliability`, and is otherwise at its mean.
    pub fn scores(&self, features: &[f32], reliability: impl Iterator<Item = f32>) -> Vec<f64> {
        let centred =
            features.iter().zip(&self.mean).zip(reliability).map(|((x, mean), share)| (x - mean) * share);
        let scores = self.weights.tr_mul(&DVector::from_iterator(features.len(), centred));
        scores.iter().zip(&self.intercepts).map(|(score, intercept)| f64::from(score + intercept)).collect()
    }

    /// Whether all sizes agree.
    pub fn has_shape(&self, features: usize, classes: usize) -> bool {
        self.weights.shape() == (features, classes)
            && self.mean.len() == features
            && self.intercepts.len() == classes
    }
}

/// W = (XXᵀ + λ)⁻¹XY by the smaller of the two Gram matrices, and a column of leave-one-out scores
/// yᵢ − (yᵢ − Wᵀxᵢ)/(1 − hᵢ) for each probe, where hᵢ is its leverage.
fn solve(
    design: &DMatrix<f32>,
    targets: &DMatrix<f64>,
    penalty: f64,
    probes: &[usize],
) -> Result<(DMatrix<f32>, DMatrix<f64>)> {
    let is_dual = design.ncols() <= design.nrows();
    let side = if is_dual { view(design).transpose() } else { view(design) };
    let mut gram: DMatrix<f64> = converted(view(&outer(side)));
    (0..gram.nrows()).for_each(|i| gram[(i, i)] += penalty);
    let factor = cholesky(&gram)?;
    let single = |matrix: &DMatrix<f64>| converted::<f64, f32>(view(matrix));
    let double = |matrix: &DMatrix<f32>| converted::<f32, f64>(view(matrix));
    let own = targets.select_rows(probes).transpose();
    let (weights, mut errors, divisors): (_, _, Vec<f64>) = if is_dual {
        // With A = (XᵀX + λ)⁻¹Y, the error is λAᵢ, and 1 − hᵢ is λ times the diagonal of that inverse.
        let dual = solve_cholesky(&factor, targets.clone());
        let units = DMatrix::from_fn(design.ncols(), probes.len(), |i, j| f64::from(i == probes[j]));
        let diagonal =
            solve_lower(&factor, units).column_iter().map(|column| column.norm_squared()).collect();
        (mul(design, &single(&dual)), dual.select_rows(probes).transpose(), diagonal)
    } else {
        let weights = solve_cholesky(&factor, double(&mul(design, &single(targets))));
        let probed = double(&design.select_columns(probes));
        let errors = &own - tr_mul(&weights, &probed);
        let left =
            solve_lower(&factor, probed).column_iter().map(|column| 1.0 - column.norm_squared()).collect();
        (single(&weights), errors, left)
    };
    errors.column_iter_mut().zip(divisors).for_each(|(mut error, divisor)| error /= divisor.max(1e-9));
    Ok((weights, own - errors))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn held_out_scores_equal_those_of_a_fit_without_the_example() {
        for (size, count) in [(5, 20), (20, 7)] {
            let design = random_matrix(size, count, 1);
            let targets = random_matrix(count, 3, 2);
            let (_, held_out) = solve(&design.clone().cast(), &targets, 0.1, &[1, 4]).unwrap();
            for (found, probe) in held_out.column_iter().zip([1, 4]) {
                let rest = design.clone().remove_column(probe);
                let inverse =
                    (&rest * rest.transpose() + DMatrix::identity(size, size) * 0.1).try_inverse().unwrap();
                let weights = inverse * rest * targets.clone().remove_row(probe);
                assert!((weights.tr_mul(&design.column(probe)) - found).amax() < 1e-4);
            }
        }
    }
}
