//! Faults that other filters are known for, each as a small input with its right answer.

use framefold::Sequence;
use framefold::gaussian::{Gaussian, SigmaRule};
use framefold::inference::{Filter, Unscented, simulate, smooth};
use framefold::nalgebra::{dmatrix, dvector};
use framefold::prior::LinearPrior;
use framefold::state_space::{LinearObservation, Noise};

use crate::oracle::*;

fn standard() -> Gaussian {
    Gaussian::isotropic(dvector![0.0], 1.0)
}

#[test]
fn covariances_stay_valid_under_a_nearly_perfect_sensor() {
    let axes = Matrix::identity(3, 3);
    let matrix = dmatrix![1.0, 0.1, 0.005; 0.0, 1.0, 0.1; 0.0, 0.0, 1.0].kronecker(&axes);
    let noise = Matrix::from_diagonal(&dvector![0.0, 0.0, 1e-2]).kronecker(&axes);
    let prior = LinearPrior::new(
        matrix,
        &noise,
        Matrix::identity(3, 9),
        Gaussian::isotropic(Vector::zeros(9), 100.0),
    )
    .unwrap();
    let sensor = LinearObservation::new(axes, 1e-12);
    let (truth, frames) = simulate(&prior, &sensor, 10_000, &mut rng(8)).unwrap();
    let (posterior, terms) = smooth(&prior, &sensor, &frames, &Unscented::default()).unwrap();
    assert!(terms.iter().all(|term| term.is_finite()));
    let mut squares = 0.0;
    for step in 0..10_000 {
        let state = posterior.smoothed(step);
        state.check().unwrap();
        assert!(state.factor.diagonal().min() > 0.0 && state.variances()[0] < 1.01e-12);
        squares += (&state.mean - truth.row(step).transpose())
            .map(|error| error * error)
            .component_div(&state.variances())
            .mean();
    }
    assert_close(&[squares / 10_000.0], &[1.0], 0.2);
}

#[test]
fn each_step_gets_its_own_noise() {
    let walk = Moves(standard(), |step: usize, x: &Vector| {
        Gaussian::isotropic(x.clone(), [1.0, 10f64][step].sqrt())
    });
    let frames = Sequence::new(vec![1.0, 2.0, 3.0], &[]).unwrap();
    let (posterior, terms) =
        smooth(&walk, &LinearObservation::new(dmatrix![1.0], 1.0), &frames, &Unscented::default()).unwrap();
    assert_close(posterior.means().as_slice(), &[0.827586, 1.482759, 2.862069], 1e-6);
    assert_close(&[terms.iter().sum()], &[-5.597382], 1e-6);
}

#[test]
fn one_missing_value_does_not_drop_the_frame() {
    let sensors = LinearObservation::new(dmatrix![1.0; 1.0], 1.0);
    let update = Unscented::default().update(&sensors, 0, &standard(), &[2.0, f64::NAN]).unwrap();
    assert_close(
        &[update.posterior.mean[0], update.posterior.variances()[0], update.log_evidence],
        &[1.0, 0.5, -2.265512],
        1e-6,
    );
}

#[test]
fn large_frames_need_no_square_matrix() {
    let (rng, width) = (&mut rng(9), 256 * 256);
    let prior = LinearPrior::third_order(2, 1.0).unwrap();
    let camera = LinearObservation::new(normal(width, 2, rng), 1.0);
    let (truth, frames) = simulate(&prior, &camera, 100, rng).unwrap();
    let posterior = smooth(&prior, &camera, &frames, &Unscented::default()).unwrap().0;
    assert!((posterior.means() - truth).columns(0, 2).amax() < 5.0 / 256.0);
}

#[test]
fn bad_input_and_bad_models_are_errors_that_name_the_place() {
    let (settings, sensor) = (Unscented::default(), LinearObservation::new(dmatrix![1.0], 1.0));
    let walk = Moves(standard(), |_, x: &Vector| Gaussian::isotropic(x.clone(), 1.0));
    let frames = |values: &[f64], width| Sequence::new(values.to_vec(), &[width]).unwrap();
    let ones = frames(&[1.0; 4], 1);
    let broken = Moves(standard(), |step, x: &Vector| Gaussian::isotropic(x / (2.0 - step as f64), 1.0));
    let rootless = Sees::new(1, Noise::white(1, 1.0), |_, z| z[0].sqrt());
    let negative = Unscented { rule: SigmaRule { spread: 1.0, extra_weight: -5.0 }, ..settings };
    for (result, wanted) in [
        (smooth(&walk, &sensor, &frames(&[1.0, f64::INFINITY], 1), &settings), "frame 1"),
        (smooth(&walk, &sensor, &frames(&[1.0, 2.0], 2), &settings), "has 2 values"),
        (smooth(&walk, &LinearObservation::new(dmatrix![1.0], 0.0), &ones, &settings), "above zero"),
        (smooth(&walk, &LinearObservation::new(dmatrix![1.0, 1.0], 1.0), &ones, &settings), "reads 2"),
        (smooth(&broken, &sensor, &ones, &settings), "step 2"),
        (smooth(&walk, &rootless, &ones, &settings), "step 0"),
        (smooth(&walk, &sensor, &ones, &negative), "negative variances"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
    assert!(smooth(&walk, &sensor, &frames(&[], 1), &settings).unwrap().0.is_empty());
    assert!(Filter::new(standard(), settings.rule).unwrap().accept(standard()).is_err());
}
