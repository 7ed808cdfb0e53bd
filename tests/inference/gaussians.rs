//! Factored algebra against dense covariances, at sizes that reach every kernel, singular ones too.

use framefold::gaussian::{Conditional, Gaussian, SigmaRule};
use framefold::nalgebra::{dmatrix, dvector};

use crate::oracle::*;

#[test]
fn reversing_a_conditional_keeps_the_joint_distribution() {
    let rng = &mut rng(1);
    for (m, n) in [(1, 1), (3, 2), (2, 5), (6, 6), (9, 14), (20, 20), (70, 37), (100, 100)] {
        for (prior_rank, noise_rank) in [(2 * n, 2 * m), (2 * n, m / 3), (n / 2, m / 4), (0, 2 * m), (0, 0)] {
            let prior =
                Gaussian::from_covariance(normal_vector(n, rng), &covariance(n, prior_rank, rng)).unwrap();
            let noise = covariance(m, noise_rank, rng);
            let Gaussian { mean: offset, factor } =
                Gaussian::from_covariance(normal_vector(m, rng), &noise).unwrap();
            let forward = Conditional { matrix: normal(m, n, rng) / (n as f64).sqrt(), offset, factor };
            let cross = prior.covariance() * forward.matrix.transpose();
            let wanted = Dense {
                mean: &forward.matrix * &prior.mean + &forward.offset,
                covariance: &forward.matrix * &cross + noise,
            };
            let (marginal, backward) = forward.reverse(&prior);
            backward.check().unwrap();
            wanted.assert_is(&marginal, 1e-9);
            wanted.assert_is(&forward.marginal(&prior), 1e-9);
            Dense::of(&prior).assert_is(&backward.marginal(&marginal), 1e-8);
            assert_close((&backward.matrix * &wanted.covariance).as_slice(), cross.as_slice(), 1e-8);
        }
    }
}

#[test]
fn densities_and_draws_match_the_closed_form() {
    let rng = &mut rng(2);
    let dense = Dense { mean: normal_vector(4, rng), covariance: covariance(4, 6, rng) };
    let gaussian = Gaussian::from_covariance(dense.mean.clone(), &dense.covariance).unwrap();
    let point = normal_vector(4, rng);
    assert_close(&[gaussian.log_density(&point)], &[dense.log_density(&point)], 1e-12);
    assert_close(gaussian.variances().as_slice(), dense.covariance.diagonal().as_slice(), 1e-12);
    dense.select(0..2).assert_is(&gaussian.leading(2), 1e-12);
    dense.assert_drew(&Matrix::from_rows(
        &(0..20_000).map(|_| gaussian.sample(rng).transpose()).collect::<Vec<_>>(),
    ));
}

#[test]
fn a_singular_gaussian_has_a_density_on_its_support_alone() {
    let line = Gaussian::from_covariance(dvector![0.0, 0.0], &dmatrix![1.0, 2.0; 2.0, 4.0]).unwrap();
    assert_close(&[line.log_density(&dvector![1.0, 2.0])], &[-0.5 - 0.5 * std::f64::consts::TAU.ln()], 1e-12);
    assert_eq!(line.log_density(&dvector![1.0, 2.1]), f64::NEG_INFINITY);
}

#[test]
fn a_zero_pivot_above_a_full_column_is_linearised_exactly() {
    let belief = Gaussian { mean: dvector![1.0, 2.0], factor: dmatrix![0.0, 0.0; 3.0, 4.0] };
    let (rule, matrix) = (SigmaRule::default(), dmatrix![1.0, 2.0; -1.0, 0.5]);
    let fit = rule.regress(&belief, &matrix * rule.points(&belief), &Matrix::zeros(2, 0)).unwrap();
    let wanted = Dense {
        mean: &matrix * &belief.mean,
        covariance: &matrix * belief.covariance() * matrix.transpose(),
    };
    wanted.assert_is(&fit.marginal(&belief), 1e-12);
}

#[test]
fn malformed_gaussians_are_refused() {
    let mean = || dvector![0.0, 0.0];
    for bad in [
        dmatrix![1.0, 2.0; 2.0, 1.0],
        dmatrix![1.0, 0.5; 0.0, 1.0],
        dmatrix![1.0, 0.0; 0.0, f64::NAN],
        dmatrix![1.0],
    ] {
        assert!(Gaussian::from_covariance(mean(), &bad).is_err());
    }
    assert!(Gaussian { mean: mean(), factor: dmatrix![1.0, 1.0; 0.0, 1.0] }.check().is_err());
}
