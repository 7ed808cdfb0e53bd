//! The linear prior, and inference on linear models, against one dense Gaussian over the whole path.

use framefold::Sequence;
use framefold::gaussian::Gaussian;
use framefold::inference::{Estimator, Unscented, filter, simulate, smooth};
use framefold::nalgebra::dmatrix;
use framefold::prior::LinearPrior;
use framefold::state_space::{Dynamics, LinearObservation, Noise};
use rand::rngs::StdRng;

use crate::oracle::*;

fn random_prior(n: usize, noise_rank: usize, rng: &mut StdRng) -> LinearPrior {
    let start = Gaussian::from_covariance(normal_vector(n, rng), &covariance(n, 2 * n, rng)).unwrap();
    let matrix = normal(n, n, rng) * (0.5 / (n as f64).sqrt());
    let mut prior =
        LinearPrior::new(matrix, &covariance(n, noise_rank, rng), normal(2, n, rng), start).unwrap();
    prior.step.offset = normal_vector(n, rng);
    prior
}

fn random_sensor(d: usize, width: usize, rng: &mut StdRng) -> LinearObservation {
    let noise = Noise {
        variances: normal_vector(width, rng).map(|x| 0.5 + x * x),
        columns: Some(normal(width, 2, rng)),
    };
    LinearObservation { matrix: normal(width, d, rng), offset: normal_vector(width, rng), noise }
}

/// All states, stacked: (I − shift ⊗ A) x is the start followed by the offsets and noises.
fn dense_path(prior: &LinearPrior, steps: usize) -> Dense {
    let n = prior.dim();
    let shift = Matrix::from_fn(steps, steps, |i, j| f64::from(i == j + 1));
    let unroll =
        (Matrix::identity(n * steps, n * steps) - shift.kronecker(&prior.step.matrix)).try_inverse().unwrap();
    let mut mean = Vector::from_fn(n * steps, |i, _| prior.step.offset[i % n]);
    let mut root = Matrix::identity(steps, steps).kronecker(&prior.step.factor);
    mean.rows_mut(0, n).copy_from(&prior.start.mean);
    root.view_mut((0, 0), (n, n)).copy_from(&prior.start.factor);
    Dense::of(&Gaussian { mean: &unroll * mean, factor: unroll * root })
}

/// All frames, stacked, and the covariance of the states with them.
fn dense_frames(path: &Dense, sensor: &LinearObservation, steps: usize) -> (Dense, Matrix) {
    let (width, each) = (sensor.offset.len(), Matrix::identity(steps, steps));
    let matrix = each.kronecker(&sensor.matrix.clone().resize_horizontally(path.mean.len() / steps, 0.0));
    let cross = &path.covariance * matrix.transpose();
    let mean = &matrix * &path.mean + Vector::from_fn(width * steps, |i, _| sensor.offset[i % width]);
    (Dense { mean, covariance: matrix * &cross + each.kronecker(&dense_noise(&sensor.noise)) }, cross)
}

/// The path given the present ones among the first `values`, and their log density.
fn dense_posterior(
    prior: &LinearPrior,
    sensor: &LinearObservation,
    steps: usize,
    values: &[f64],
) -> (Dense, f64) {
    let path = dense_path(prior, steps);
    let (frames, cross) = dense_frames(&path, sensor, steps);
    let present: Vec<usize> = (0..values.len()).filter(|&i| !values[i].is_nan()).collect();
    let (seen, value) =
        (frames.select(present.clone()), Vector::from_column_slice(values).select_rows(&present));
    (path.given(&seen, &cross.select_columns(&present), &value), seen.log_density(&value))
}

#[test]
fn unscented_inference_equals_the_dense_joint_gaussian() {
    let (rng, steps) = (&mut rng(3), 5);
    for (n, noise_rank, d, width) in
        [(1, 2, 1, 1), (4, 8, 2, 3), (6, 2, 6, 2), (5, 9, 3, 60), (40, 10, 18, 7)]
    {
        let (prior, sensor) = (random_prior(n, noise_rank, rng), random_sensor(d, width, rng));
        let mut values = simulate(&prior, &sensor, steps, rng).unwrap().1.values().to_vec::<f64>();
        values[2 * width..=3 * width].fill(f64::NAN);
        let frames = Sequence::new(values.clone(), &[width]).unwrap();
        let given = |count: usize| dense_posterior(&prior, &sensor, steps, &values[..count * width]);
        let by_sigma_points = Moves(prior.start(), |step, state: &Vector| prior.transition(step, state));
        let textbook = Unscented { iterations: 1, ..Unscented::default() };
        let sampled = Unscented { estimator: Estimator::Importance { draws: 3 }, ..Unscented::default() };
        let wanted: Vec<_> = (1..=steps).map(given).collect();
        for (dynamics, settings) in
            [(&prior as &dyn Dynamics, sampled), (&by_sigma_points, textbook), (&prior, Unscented::default())]
        {
            let (posterior, terms) = smooth(dynamics, &sensor, &frames, &settings).unwrap();
            let (filtered, filter_terms) = filter(dynamics, &sensor, &frames, &settings).unwrap();
            assert_close(&filter_terms, &terms, 1e-9);
            for step in 0..steps {
                let at = |seen: usize| wanted[seen].0.select(step * n..(step + 1) * n);
                assert_close(&[terms[..=step].iter().sum()], &[wanted[step].1], 1e-9);
                at(step).assert_is(&filtered.get(step), 1e-9);
                at(step).assert_is(&posterior.filtered(step), 1e-9);
                at(steps - 1).assert_is(&posterior.smoothed(step), 1e-9);
                if step > 0 {
                    at(step - 1).assert_is(&posterior.predicted(step), 1e-9);
                }
            }
        }
    }
}

#[test]
fn a_steady_state_is_left_at_a_gap_and_found_again() {
    let (rng, steps, n, width) = (&mut rng(5), 90, 3, 4);
    let (prior, sensor) = (random_prior(n, 6, rng), random_sensor(2, width, rng));
    let mut values = simulate(&prior, &sensor, steps, rng).unwrap().1.values().to_vec::<f64>();
    values[45 * width..=47 * width].fill(f64::NAN);
    let frames = Sequence::new(values.clone(), &[width]).unwrap();
    let (posterior, terms) = smooth(&prior, &sensor, &frames, &Unscented::default()).unwrap();
    let (wanted, evidence) = dense_posterior(&prior, &sensor, steps, &values);
    assert_close(&[terms.iter().sum()], &[evidence], 1e-9);
    assert_close(&filter(&prior, &sensor, &frames, &Unscented::default()).unwrap().1, &terms, 1e-9);
    (0..steps)
        .for_each(|step| wanted.select(step * n..(step + 1) * n).assert_is(&posterior.smoothed(step), 1e-9));
    assert_eq!(posterior.predicted(40).factor, posterior.predicted(44).factor);
}

/// Each row is one draw, flattened.
fn draws(mut draw: impl FnMut() -> Matrix) -> Matrix {
    let rows: Vec<_> =
        (0..10_000).map(|_| Vector::from_column_slice(draw().transpose().as_slice()).transpose()).collect();
    Matrix::from_rows(&rows)
}

#[test]
fn draws_of_paths_frames_and_posteriors_have_the_right_moments() {
    let (rng, steps) = (&mut rng(4), 4);
    let (prior, sensor) = (random_prior(3, 2, rng), random_sensor(2, 2, rng));
    let path = dense_path(&prior, steps);
    path.assert_drew(&draws(|| prior.sample(steps, rng)));
    dense_frames(&path, &sensor, steps)
        .0
        .assert_drew(&draws(|| simulate(&prior, &sensor, steps, rng).unwrap().1.to_rows()));
    let frames = simulate(&prior, &sensor, steps, rng).unwrap().1;
    let posterior = smooth(&prior, &sensor, &frames, &Unscented::default()).unwrap().0;
    dense_posterior(&prior, &sensor, steps, &frames.values().to_vec())
        .0
        .assert_drew(&draws(|| posterior.sample(rng)));
}

#[test]
fn path_precision_and_density_match_the_dense_path() {
    let rng = &mut rng(5);
    let prior = random_prior(3, 6, rng);
    for steps in [1, 2, 6] {
        let (dense, path) = (dense_path(&prior, steps), prior.sample(steps, rng));
        let product = prior.path_precision(steps).unwrap().to_dense() * &dense.covariance;
        assert_close(product.as_slice(), Matrix::identity(3 * steps, 3 * steps).as_slice(), 1e-9);
        let stacked = Vector::from_column_slice(path.transpose().as_slice());
        assert_close(&[prior.log_density(&path).unwrap()], &[dense.log_density(&stacked)], 1e-9);
    }
    assert!(random_prior(3, 1, rng).path_precision(4).is_err());
}

#[test]
fn the_stationary_state_is_a_fixed_point() {
    let mut prior = random_prior(5, 2, &mut rng(6));
    prior.start = prior.stationary().unwrap();
    let path = dense_path(&prior, 3);
    path.select(10..15).assert_is(&prior.start, 1e-10);
    let lagged = &prior.readout * path.covariance.view((10, 0), (5, 5)) * prior.readout.transpose();
    assert_close(prior.autocovariances(3).unwrap()[2].as_slice(), lagged.as_slice(), 1e-10);
    for scale in [1.0, 1.5] {
        prior.step.matrix = Matrix::identity(5, 5) * scale;
        assert!(prior.stationary().is_err());
    }
}

#[test]
fn the_third_order_preset_is_independent_chains_with_positions_first() {
    let prior = LinearPrior::third_order(2, 3000.0).unwrap();
    assert_eq!(
        prior.step.matrix.select_rows(&[1, 3, 5]).select_columns(&[1, 3, 5]),
        dmatrix![0.9, 0.2, 0.0; 0.0, 0.9, 0.2; 0.0, 0.0, 0.9]
    );
    assert_eq!(prior.readout, Matrix::identity(2, 6));
    assert_close(prior.start.leading(2).covariance().as_slice(), &[3000.0, 0.0, 0.0, 3000.0], 1e-10);
    Dense::of(&prior.start).assert_is(&prior.step.marginal(&prior.start), 1e-10);
    let loaded: LinearPrior = serde_json::from_str(&serde_json::to_string(&prior).unwrap()).unwrap();
    assert_eq!(loaded, prior);
    assert!(LinearPrior { readout: Matrix::identity(2, 5), ..loaded }.check().is_err());
}

#[test]
fn expectation_maximisation_reaches_the_likelihood_of_the_truth() {
    use framefold::nalgebra::{dmatrix, dvector};
    let start = Gaussian::isotropic(dvector![0.0, 0.0], 1.0);
    let truth = LinearPrior::new(
        dmatrix![0.8, 0.4; -0.4, 0.7],
        &dmatrix![0.3, 0.1; 0.1, 0.2],
        Matrix::identity(2, 2),
        start,
    )
    .unwrap();
    let sensor = LinearObservation::new(Matrix::identity(2, 2), 0.1);
    let [train, test] =
        [1, 2].map(|seed| framefold::inference::simulate(&truth, &sensor, 3000, &mut rng(seed)).unwrap().1);
    let (prior, noise) = LinearPrior::fit(&[train.to_rows()], 1).unwrap();
    let found = LinearObservation {
        noise: framefold::state_space::Noise::diagonal(noise.diagonal()),
        ..sensor.clone()
    };
    let evidence = |prior, sensor| {
        framefold::inference::smooth(prior, sensor, &test, &Unscented::default())
            .unwrap()
            .1
            .iter()
            .sum::<f64>()
            / 3000.0
    };
    assert!(evidence(&prior, &found) > evidence(&truth, &sensor) - 0.02);
    assert!((prior.step.matrix - truth.step.matrix).amax() < 0.1);
}
