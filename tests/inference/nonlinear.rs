//! Nonlinear models, against a naive D×D unscented smoother and against quadrature.

use framefold::gaussian::{Gaussian, SigmaRule};
use framefold::inference::{Estimator, Unscented, simulate, smooth};
use framefold::nalgebra::{dmatrix, dvector};
use framefold::state_space::{Dynamics, Noise, Observation};

use crate::oracle::*;

#[test]
fn quadratic_dynamics_equal_the_textbook_unscented_smoother() {
    let (rng, steps) = (&mut rng(7), 8);
    let root = covariance(3, 6, rng).cholesky().unwrap().l() * 0.3;
    let dynamics = Moves(Gaussian::isotropic(dvector![0.3, -0.2, 0.1], 0.5), |_, x: &Vector| Gaussian {
        mean: dvector![
            0.8 * x[0] + 0.1 * x[1] * x[1],
            0.7 * x[1] - 0.2 * x[0] * x[2],
            0.5 * x[2] - 0.15 * x[0] * x[0]
        ],
        factor: &root * (1.0 + 0.5 * x[0].sin()),
    });
    let noise =
        Noise { variances: dvector![0.1, 0.2, 0.3, 0.1, 0.2], columns: Some(normal(5, 2, rng) * 0.2) };
    let camera =
        Sees::new(2, noise, |i, z| (z[0] * (i + 1) as f64 * 0.5).sin() + z[1] * z[1] * 0.1 * i as f64 + z[1]);
    let frames = simulate(&dynamics, &camera, steps, rng).unwrap().1;
    let image = |x: &Vector| Dense {
        mean: Vector::from_fn(5, |i, _| (camera.image)(i, x.as_slice())),
        covariance: dense_noise(&camera.noise),
    };
    for rule in
        [SigmaRule::default(), SigmaRule::scaled(3, 1.0, 2.0, 1.0), SigmaRule::scaled(3, 1.0, 0.0, 2.0)]
    {
        let (posterior, terms) =
            smooth(&dynamics, &camera, &frames, &Unscented { rule, iterations: 1, ..Default::default() })
                .unwrap();
        let (mut predicted, mut record) = (Dense::of(&dynamics.start()), Vec::new());
        for (step, term) in terms.iter().enumerate() {
            let ((frame, cross), value) =
                (predicted.unscented(rule, image), Vector::from(frames.frame::<f64>(step)));
            assert_close(&[*term], &[frame.log_density(&value)], 1e-9);
            let filtered = predicted.given(&frame, &cross, &value);
            filtered.assert_is(&posterior.filtered(step), 1e-9);
            let (next, cross) = filtered.unscented(rule, |x| Dense::of(&dynamics.transition(step, x)));
            record.push((filtered, cross, next.clone()));
            predicted = next;
        }
        let mut smoothed = record.pop().unwrap().0;
        for (step, (filtered, cross, next)) in record.into_iter().enumerate().rev() {
            let gain = cross * next.covariance.clone().try_inverse().unwrap();
            smoothed = Dense {
                mean: filtered.mean + &gain * (smoothed.mean - next.mean),
                covariance: filtered.covariance
                    + &gain * (smoothed.covariance - next.covariance) * gain.transpose(),
            };
            smoothed.assert_is(&posterior.smoothed(step), 1e-9);
        }
    }
}

/// The mean, variance and log evidence for a one-dimensional state, on a fine grid.
fn quadrature(prior: &Gaussian, camera: &dyn Observation, frame: &[f64]) -> [f64; 3] {
    let mut sums = [0.0; 3];
    for z in (-8000..8000).map(|i| f64::from(i) * 1e-3) {
        let mut likelihood =
            Dense { mean: Vector::zeros(frame.len()), covariance: dense_noise(&camera.noise(0, &[z])) };
        camera.mean(0, &[z], likelihood.mean.as_mut_slice());
        let mass = 1e-3
            * (Dense::of(prior).log_density(&dvector![z]) + likelihood.log_density(&frame.to_vec().into()))
                .exp();
        sums = [sums[0] + mass, sums[1] + mass * z, sums[2] + mass * z * z];
    }
    [sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]).powi(2), sums[0].ln()]
}

#[test]
fn iterating_finds_a_narrow_posterior_that_the_textbook_update_misses() {
    let prior = Gaussian::isotropic(dvector![0.0], 1.0);
    let camera = Sees::new(1, Noise::white(2, 0.0025), |i, z| {
        if i == 0 { (0.7 * z[0]).exp() } else { z[0] + 0.2 * z[0].powi(3) }
    });
    let frame = [2.05, 1.18];
    let [mean, variance, log_evidence] = quadrature(&prior, &camera, &frame);
    let update = |iterations, estimator| {
        Unscented { iterations, estimator, ..Default::default() }.update(&camera, 0, &prior, &frame).unwrap()
    };
    assert!((update(1, Estimator::Linearised).posterior.mean[0] - mean).abs() > 3.0 * variance.sqrt());
    let iterated = update(8, Estimator::Linearised);
    assert!((iterated.posterior.mean[0] - mean).abs() < 0.05 * variance.sqrt());
    assert!((iterated.posterior.variances()[0] / variance - 1.0).abs() < 0.02);
    assert!((iterated.log_evidence - log_evidence).abs() < 0.01);
    assert!((update(8, Estimator::Importance { draws: 200 }).log_evidence - log_evidence).abs() < 0.01);
}

#[test]
fn importance_sampled_evidence_is_a_density() {
    let prior = Gaussian::isotropic(dvector![0.0], 1.0);
    let camera = Sees::new(1, Noise::white(1, 0.25), |_, z| z[0] + 0.3 * z[0].powi(3));
    let settings = Unscented { estimator: Estimator::Importance { draws: 100 }, ..Default::default() };
    let density = |step: usize| {
        settings.update(&camera, step, &prior, &[step as f64 * 0.05 - 25.0]).unwrap().log_evidence.exp()
    };
    assert_close(&[(0..1000).map(density).sum::<f64>() * 0.05], &[1.0], 0.02);
}

#[test]
fn a_guess_finds_a_lost_track_and_a_bad_guess_does_no_harm() {
    let spot = |i: usize, z: &[f64]| (-(i as f64 * 0.25 - 5.0 - z[0]).powi(2) * 4.0).exp();
    let mut camera = Sees::new(1, Noise::white(40, 1e-3), spot);
    let prior = Gaussian { mean: dvector![0.0, 0.0], factor: dmatrix![0.7, 0.0; 0.35, 1.0] };
    let find = |camera: &dyn Observation, truth: f64| {
        let frame: Vec<f64> = (0..40).map(|i| spot(i, &[truth])).collect();
        Unscented::default().update(camera, 0, &prior, &frame).unwrap().posterior.mean
    };
    assert!((find(&camera, 3.5)[0] - 3.5).abs() > 1.0);
    camera.guess = Some(Gaussian::isotropic(dvector![3.3], 0.1));
    assert_close(find(&camera, 3.5).as_slice(), &[3.5, 1.75], 0.01);
    assert_close(find(&camera, 0.1).as_slice(), &[0.1, 0.05], 0.01);
}
