//! Two steps that fit variances: one keeps them from going negative, and one keeps a covariance valid.

use nalgebra::{DMatrix, DVector};

use super::{cholesky, mul, nearest_factor, solve_cholesky, symmetric_eigen};
use crate::error::Result;

/// The v ≥ 0 that minimises ½vᵀGv − tᵀv, by Lawson and Hanson's active set.
pub(crate) fn nonnegative_solution(gram: &DMatrix<f64>, target: &DVector<f64>) -> DVector<f64> {
    let scales = gram.map_diagonal(|value| value.max(1e-300).sqrt().recip());
    let size = scales.len();
    let gram = DMatrix::from_fn(size, size, |i, j| {
        gram[(i, j)] * scales[i] * scales[j] + if i == j { 1e-10 } else { 0.0 }
    });
    let target = target.component_mul(&scales);
    let mut solution = DVector::zeros(size);
    let mut free: Vec<usize> = Vec::new();
    for _ in 0..4 * size {
        let (steepest, slope) = (&target - &gram * &solution).argmax();
        if slope <= 1e-7 * target.amax() || free.contains(&steepest) {
            break;
        }
        free.push(steepest);
        while let Ok(factor) = cholesky(&gram.select_rows(&free).select_columns(&free)) {
            let aim = solve_cholesky(
                &factor,
                DMatrix::from_iterator(free.len(), 1, free.iter().map(|&i| target[i])),
            );
            let blocked = free
                .iter()
                .zip(&aim)
                .filter(|(_, aim)| **aim <= 0.0)
                .map(|(&i, aim)| (i, solution[i] / (solution[i] - aim).max(1e-300)));
            let first = blocked.min_by(|a, b| a.1.total_cmp(&b.1));
            let share = first.map_or(1.0, |(_, share)| share);
            free.iter().zip(&aim).for_each(|(&i, aim)| solution[i] += share * (aim - solution[i]));
            let Some((stopped, _)) = first else { break };
            solution[stopped] = 0.0;
            free.retain(|&i| i != stopped);
            if free.is_empty() {
                break;
            }
        }
    }
    solution.component_mul(&scales).map(|value| value.max(0.0))
}

/// Fellner and Schall's step for a covariance LLᵀ whose likelihood has the gradient ½(G − N), both taken
/// through L: the factor M of N^(−½) G N^(−½), for which LM is the next L. No variance moves more than tenfold.
pub(crate) fn rescaled(scores: &DMatrix<f64>, information: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    if scores.is_empty() {
        return Ok(scores.clone());
    }
    let power = |matrix: &DMatrix<f64>, change: &dyn Fn(f64) -> f64| {
        let (values, axes) = symmetric_eigen(matrix)?;
        Ok(mul(&(&axes * DMatrix::from_diagonal(&values.map(change))), &axes.transpose()))
    };
    let root: DMatrix<f64> = power(information, &|value| value.max(1e-9).sqrt().recip())?;
    power(&mul(&root, &mul(scores, &root)), &|value| value.clamp(0.1, 10.0)).map(|step| nearest_factor(&step))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn the_nonnegative_solution_meets_the_conditions_of_an_optimum() {
        for seed in 0..20 {
            let design = random_matrix(30, 12, seed);
            let gram = design.tr_mul(&design);
            let target = design.tr_mul(&random_matrix(30, 1, seed + 99).column(0));
            let solution = nonnegative_solution(&gram, &target);
            let slopes = target - gram * &solution;
            assert!(
                solution
                    .iter()
                    .zip(&slopes)
                    .all(|(value, slope)| *value >= 0.0 && *slope < 1e-5 && (value * slope).abs() < 1e-6)
            );
        }
    }
}
