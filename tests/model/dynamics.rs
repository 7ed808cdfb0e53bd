//! Nonlinear and driven systems, the choice of update, and a user's own parts.

use framefold::gaussian::Gaussian;
use framefold::inference::{self, Unscented};
use framefold::nalgebra::{dmatrix, dvector};
use framefold::prior::LinearPrior;
use framefold::rand::prelude::*;
use framefold::state_space::LinearObservation;
use framefold::{DynamicsKind, Model, Sequence, Settings, UpdateKind, embed, scenes};

use crate::support::{altered, fit, normals};

#[test]
fn a_gpdm_is_chosen_for_a_chaotic_flow_and_its_bands_grow_and_its_samples_stay_on_it() {
    let model = fit(&scenes::with_noise(&scenes::lorenz(1500, 1), 0.5, 1));
    assert_eq!(model.settings().dynamics, Some(DynamicsKind::Gpdm));
    let truth = scenes::lorenz(400, 2);
    let seen = scenes::with_noise(&truth, 0.5, 2);
    assert!(scenes::error(&model.smooth(&seen).unwrap().mean, &truth) < 0.12);
    let forecast = model.forecast(&seen.slice(0..300), 600).unwrap();
    assert!(scenes::error(&forecast.mean.slice(0..20), &truth.slice(300..320)) < 0.6);
    assert!(forecast.std.frame::<f64>(0)[0] < 0.7 && forecast.std.frame::<f64>(599)[0] > 4.0);

    let attractor = scenes::lorenz(3000, 3).to_rows();
    for seed in 0..3 {
        let sample = model.sample(1500, &mut StdRng::seed_from_u64(seed)).unwrap().to_rows();
        let distance = |t: usize| {
            attractor.row_iter().map(|row| row.metric_distance(&sample.row(t))).fold(f64::INFINITY, f64::min)
        };
        // Another true orbit lies about 0.4 away.
        let mean = (0..1500).step_by(25).map(distance).sum::<f64>() / 60.0;
        assert!(mean < 0.8, "{mean}");
        assert!((sample.row_variance().sum() / attractor.row_variance().sum() - 1.0).abs() < 0.3);
    }
}

/// A lag whose gain saturates, and the input that drives it, which is the second channel.
fn driven(len: usize, seed: u64) -> Sequence {
    let mut normal = normals(seed);
    let mut state = [0.0; 2];
    let mut step = |_| {
        state[0] = 0.8 * state[0] + 0.6 * normal();
        state[1] = 0.7 * state[1] + state[0].tanh();
        [state[1] + 0.05 * normal(), 100.0 + 7.0 * state[0]]
    };
    Sequence::new((0..len).flat_map(&mut step).collect::<Vec<f64>>(), &[2]).unwrap()
}

#[test]
fn known_inputs_drive_each_kind_of_dynamics_and_come_back_untouched() {
    let test = driven(200, 2);
    let future = Sequence::from_rows(&test.slice(50..200).to_rows().columns(1, 1).into()).unwrap();
    for (dynamics, bar) in
        [(None, 0.15), (Some(DynamicsKind::Linear), 0.6), (Some(DynamicsKind::Chains), 0.6)]
    {
        let settings = Settings { dynamics, inputs: vec!["1".into()], ..Settings::default() };
        let model =
            Model::from_bytes(Model::fit(&[driven(600, 1)], &settings).unwrap().to_bytes().unwrap()).unwrap();
        let forecast = model.forecast_with_inputs(&test.slice(0..50), &future, None).unwrap().mean.to_rows();
        let error = (forecast.column(1) - test.slice(50..200).to_rows().column(0)).norm() / 150f64.sqrt();
        assert!(error < bar, "{dynamics:?}: {error}");
        assert_eq!(forecast.column(0), future.to_rows().column(0));
        assert_eq!(model.smooth(&test).unwrap().mean.to_rows().column(1), test.to_rows().column(1));
        assert!(model.forecast(&test, 5).unwrap_err().to_string().contains("--future"));
        assert!(model.sample(50, &mut StdRng::seed_from_u64(1)).unwrap().to_rows().column(1).mean() > 80.0);

        // The evidence is conditional on the inputs, so their units do not enter it.
        let rescaled = |frames: &Sequence| altered(frames, |_, i, value| value * [1.0, 64.0][i]);
        let other = Model::fit(&[rescaled(&driven(600, 1))], model.settings()).unwrap();
        assert!(
            (other.log_evidence(&rescaled(&test)).unwrap() - model.log_evidence(&test).unwrap()).abs() < 5.0
        );
    }
}

#[test]
fn every_update_works_with_the_published_map_and_with_a_gpdm() {
    let train = scenes::cube(400, 16, 1).frames;
    let clean = scenes::cube(40, 16, 2).frames;
    let noisy = scenes::with_noise(&clean, 50.0, 3);
    for (paper, update) in [
        (true, None),
        (true, Some(UpdateKind::Charts)),
        (false, Some(UpdateKind::Unscented)),
        (false, Some(UpdateKind::Linear)),
    ] {
        let settings = Settings {
            paper,
            update,
            dynamics: Some(DynamicsKind::Gpdm),
            dim: Some(2),
            ..Settings::default()
        };
        let error = scenes::error(
            &Model::fit(std::slice::from_ref(&train), &settings).unwrap().smooth(&noisy).unwrap().mean,
            &clean,
        );
        assert!(error < 25.0, "{settings}: {error}");
    }
}

#[test]
fn a_model_of_own_parts_agrees_with_the_plain_unscented_smoother() {
    let start = Gaussian::isotropic(dvector![0.0, 0.0], 2.0);
    let prior = LinearPrior::new(
        dmatrix![0.9, 0.3; -0.3, 0.8],
        &dmatrix![0.2, 0.1; 0.1, 0.3],
        dmatrix![1.0, 0.0],
        start,
    )
    .unwrap();
    let sensor = LinearObservation::new(dmatrix![1.0; -2.0], 0.3);
    let (_, frames) = inference::simulate(&prior, &sensor, 30, &mut StdRng::seed_from_u64(1)).unwrap();
    let frames = altered(&frames, |t, i, value| if t == 11 || (t, i) == (20, 0) { f64::NAN } else { value });
    let (path, log_evidence) = inference::smooth(&prior, &sensor, &frames, &Unscented::default()).unwrap();
    let model = Model::from_parts(prior, sensor).unwrap();
    let latents = model.smooth(&frames).unwrap().latents.unwrap();
    // A model's first state may also be anywhere, so only later steps agree closely.
    assert!((10..30).all(|t| (latents[t] - path.smoothed(t).mean[0]).abs() < 1e-4));
    assert!((model.log_evidence(&frames).unwrap() - log_evidence.iter().sum::<f64>()).abs() < 1.0);
    assert!(model.to_bytes().unwrap_err().to_string().contains("cannot be saved"));
}

#[test]
fn one_swinging_spot_has_few_latents_and_their_shares_are_told() {
    let pixel = |k: usize| {
        let x = (k % 32) as f64 - 16.0 - 11.0 * (0.27 * (k / 256) as f64).sin();
        200.0 * (-(x * x + ((k / 32 % 8) as f64 - 4.0).powi(2)) / 8.0).exp()
    };
    let clip = Sequence::new((0..160 * 256).map(pixel).collect::<Vec<_>>(), &[8, 32]).unwrap();
    let found = embed(&[scenes::with_noise(&clip, 4.0, 1)], &Settings::default()).unwrap();
    assert!(found.latents[0].ncols() <= 2 && found.shares.len() == found.latents[0].ncols());
    assert!(found.shares.iter().sum::<f64>() > 0.8);
}
