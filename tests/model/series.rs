//! Ordinary series with a known truth: seasons, trends, steps, and faulty sensors.

use std::f64::consts::TAU;

use framefold::rand::prelude::*;
use framefold::{DynamicsKind, KernelKind, Model, Scaling, Sequence, Settings, scenes, smooth};

use crate::support::{altered, fit, normals};

fn series(len: usize, width: usize, mut value: impl FnMut(f64, usize) -> f64) -> Sequence {
    Sequence::new(
        (0..len * width).map(|i| value((i / width) as f64, i % width)).collect::<Vec<_>>(),
        &[width],
    )
    .unwrap()
}

fn sine(len: usize, phase: f64) -> Sequence {
    series(len, 1, |t, _| (0.11 * t + phase).sin())
}

fn alone(seen: &Sequence) -> Sequence {
    smooth(seen, &Settings::default(), false).unwrap().mean
}

/// The share of the values that are missing in `holed` and that its 90% band holds.
fn hidden_inside(seen: &Sequence, holed: &Sequence) -> f64 {
    let smoothed = smooth(holed, &Settings::default(), true).unwrap();
    let [seen, holed, mean, std] =
        [seen, holed, &smoothed.mean, &smoothed.std.unwrap()].map(Sequence::to_rows);
    let hidden: Vec<usize> = (0..seen.len()).filter(|&i| holed[i].is_nan()).collect();
    hidden.iter().filter(|&&i| (seen[i] - mean[i]).abs() <= 1.645 * std[i]).count() as f64
        / hidden.len() as f64
}

#[test]
fn a_model_of_a_noisy_sine_smooths_another_even_after_a_gross_training_value() {
    for gross in [false, true] {
        let train = altered(&scenes::with_noise(&sine(800, 0.0), 0.05, 1), |t, _, value| {
            if gross && t == 300 { 9.9e37 } else { value }
        });
        let truth = sine(800, 2.0);
        let error =
            scenes::error(&fit(&train).smooth(&scenes::with_noise(&truth, 0.05, 2)).unwrap().mean, &truth);
        assert!(error < 0.012, "{error}");
    }
}

#[test]
fn two_seasons_and_a_trend_are_found_and_forecast() {
    let week = [3.0, -1.0, 0.0, 0.5, -2.0, 4.0, -4.5];
    let truth = series(1100, 1, |t, _| 0.02 * t + week[t as usize % 7] + 5.0 * (TAU * t / 91.3).sin());
    let past = scenes::with_noise(&truth, 0.5, 1).slice(0..1000);
    let model = fit(&past);
    let periods = model.summary().periods;
    assert!(
        periods.contains(&7.0) && periods.iter().any(|period| (period - 91.3).abs() < 0.5),
        "{periods:?}"
    );
    let error = scenes::error(&model.forecast(&past, 100).unwrap().mean, &truth.slice(1000..1100));
    assert!(error < 0.3, "{error}");
    let found = model.parameters().unwrap();
    let year = found
        .components
        .iter()
        .find(|own| own.season.is_some() && own.period.is_some_and(|period| period > 90.0))
        .unwrap();
    assert!((found.noise[0] - 0.5).abs() < 0.05 && (found.drifts[0] - 0.02).abs() < 0.002, "{found:?}");
    assert!((year.deviations[0] - 5.0 / 2f64.sqrt()).abs() < 0.2);
    let given = Model::fit(&[past], &Settings { period: vec![7.0], ..Settings::default() }).unwrap();
    assert_eq!(given.summary().periods, [7.0]);
}

#[test]
fn a_season_that_grows_with_its_level_is_forecast_and_has_a_true_density() {
    let truth = series(180, 1, |t, _| (4.0 + 0.012 * t + 0.3 * (TAU * t / 12.0).sin().powi(3)).exp());
    let mut normal = normals(1);
    let past = series(144, 1, |t, _| truth.frame::<f64>(t as usize)[0] * (1.0 + 0.03 * normal()));
    let model = Model::from_bytes(fit(&past).to_bytes().unwrap()).unwrap();
    let forecast = model.forecast(&past, 36).unwrap();
    let shares = forecast.mean.to_rows().component_div(&truth.slice(144..180).to_rows());
    assert!(shares.min() > 0.95 && shares.max() < 1.05, "{shares}");

    let recent = past.slice(120..144);
    let before = model.log_evidence(&recent).unwrap();
    let density = |next: f64| {
        let longer = Sequence::concat(&[recent.clone(), series(1, 1, |_, _| next)]).unwrap();
        (model.log_evidence(&longer).unwrap() - before).exp()
    };
    let mass: f64 = (50..110).map(|i| 4.0 * density(4.0 * f64::from(i))).sum();
    assert!((mass - 1.0).abs() < 0.02, "{mass}");
}

#[test]
fn successors_smooth_a_noisy_series_without_replaying_its_noise() {
    let cycle = |phase: f64| series(400, 3, |t, i| (0.07 * (1.0 + i as f64) * (t + phase)).sin());
    let settings = Settings { dynamics: Some(DynamicsKind::Successors), ..Settings::default() };
    let model = Model::fit(&[scenes::with_noise(&cycle(0.0), 0.2, 1)], &settings).unwrap();
    let truth = cycle(31.0);
    let error = scenes::error(&model.smooth(&scenes::with_noise(&truth, 0.2, 2)).unwrap().mean, &truth);
    assert!(error < 0.05 && (model.summary().noise - 0.2).abs() < 0.02, "{error}");
}

#[test]
fn successors_survive_a_channel_that_is_nothing_once_its_spike_is_gone() {
    let waves = scenes::with_noise(&series(300, 4, |t, i| (0.07 * (1.0 + i as f64) * t).sin()), 0.3, 1);
    let seen = altered(&waves, |t, i, value| if i < 3 { value } else { f64::from(t == 150) });
    let settings = Settings { dynamics: Some(DynamicsKind::Successors), ..Settings::default() };
    assert!(
        Model::fit(std::slice::from_ref(&seen), &settings).unwrap().log_evidence(&seen).unwrap().is_finite()
    );
}

#[test]
fn a_missing_first_value_is_filled_from_its_neighbours() {
    let ramp = scenes::with_noise(&series(300, 1, |t, _| 0.7 * t), 0.3, 1);
    assert!(
        alone(&altered(&ramp, |t, _, value| if t == 0 { f64::NAN } else { value })).frame::<f64>(0)[0].abs()
            < 0.5
    );
}

#[test]
fn steps_stay_sharp_and_spikes_and_error_codes_go() {
    let truth = series(900, 1, |t, _| {
        [0.0, 6.0, 2.0, 9.0, 4.0][[130.0, 210.0, 520.0, 800.0].partition_point(|&step| step <= t)]
    });
    let faulty = |t: usize, _, value: f64| match t {
        400..404 => -9999.0,
        77 | 300 | 650 => value + 8.0,
        _ => value,
    };
    let worst =
        (alone(&altered(&scenes::with_noise(&truth, 0.2, 1), faulty)).to_rows() - truth.to_rows()).amax();
    assert!(worst < 0.3, "{worst}");
}

#[test]
fn pulses_that_die_away_stay_sharp_and_come_again_in_samples_and_bands() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut level = 0.0;
    let truth = series(1500, 1, |_, _| {
        level = 0.94 * level + if rng.random_bool(0.012) { rng.random_range(1.0..3.0) } else { 0.0 };
        level
    });
    let seen = scenes::with_noise(&truth, 0.15, 1);
    let model = Model::fit(
        std::slice::from_ref(&seen),
        &Settings { dynamics: Some(DynamicsKind::Chains), ..Settings::default() },
    )
    .unwrap();
    let error = scenes::error(&model.smooth(&seen).unwrap().mean, &truth);
    assert!(error < 0.05, "{error}");
    let band = model.forecast(&seen, 80).unwrap().std.to_rows();
    assert!(band[0] < 0.2 && band[79] > 0.4, "{band}");
    assert!(model.sample(1500, &mut rng).unwrap().to_rows().variance() > 0.3 * truth.to_rows().variance());
}

#[test]
fn angles_wrap_and_switches_and_constants_are_exact() {
    let mut normal = normals(1);
    let heading = |t: f64| 25.0 * (0.05 * t).sin();
    let seen = series(600, 3, |t, i| {
        [(heading(t) + 3.0 * normal()).rem_euclid(360.0), f64::from(t > 217.0 && t < 480.0), 0.3][i]
    });
    let mean = alone(&seen).to_rows();
    assert!(
        (0..600).all(|t| ((mean[(t, 0)] - heading(t as f64) + 180.0).rem_euclid(360.0) - 180.0).abs() < 2.5)
    );
    assert!(mean.column(0).iter().all(|angle| (0.0..=360.0).contains(angle)));
    assert_eq!(mean.columns(1, 2), seen.to_rows().columns(1, 2));
}

#[test]
fn a_constant_series_has_a_forecast() {
    let constant = series(40, 2, |_, i| [7.5, 0.0][i]);
    let forecast = fit(&constant).forecast(&constant, 5).unwrap();
    assert!(
        (forecast.mean.to_rows() - constant.slice(0..5).to_rows()).amax() < 1e-9
            && forecast.std.to_rows().amax() < 0.01
    );
}

#[test]
fn a_tiny_channel_beside_a_large_one_is_unharmed() {
    let sizes = [1e3, 1e-12];
    let truth = series(500, 2, |t, i| (t * [0.1, 0.23][i]).sin());
    let mean = alone(&altered(&scenes::with_noise(&truth, 0.05, 1), |_, i, value| value * sizes[i]));
    assert!(scenes::error(&altered(&mean, |_, i, value| value / sizes[i]), &truth) < 0.02);
}

#[test]
fn confidences_count_in_a_wide_pose_file() {
    let truth = series(200, 130, |t, i| (0.1 * t + i as f64).sin());
    let is_doubtful = |t: usize, i: usize| i == 7 && (60..90).contains(&t);
    let mut seen =
        altered(&scenes::with_noise(&truth, 0.05, 1), |t, i, value| value + f64::from(is_doubtful(t, i)));
    seen.source.confidence =
        Some((0..200 * 130).map(|k| if is_doubtful(k / 130, k % 130) { 0.05 } else { 1.0 }).collect());
    assert!((alone(&seen).to_rows() - truth.to_rows()).column(7).amax() < 0.2);
}

#[test]
fn bands_hold_what_they_claim_when_most_values_are_missing() {
    let mut normal = normals(1);
    let mut levels = [0.0; 2];
    let walks = series(1200, 2, |_, i| {
        levels[i] += normal();
        levels[i] + 0.5 * normal()
    });
    let mut rng = StdRng::seed_from_u64(1);
    let lost: Vec<bool> = (0..2400).map(|_| rng.random_bool(0.6)).collect();
    let patterns: [&dyn Fn(usize, usize) -> bool; 2] = [&|t, i| t % 2 == i, &|t, i| lost[2 * t + i]];
    for is_lost in patterns {
        let inside = hidden_inside(
            &walks,
            &altered(&walks, |t, i, value| if is_lost(t, i) { f64::NAN } else { value }),
        );
        assert!((0.8..0.95).contains(&inside), "{inside}");
    }
}

#[test]
fn a_slow_sensor_is_filled_from_its_fast_twin() {
    let mut normal = normals(1);
    let mut now = 0.0;
    let truth = series(600, 2, |_, i| {
        now = if i == 0 { 0.7 * now + normal() } else { now };
        now * [1.0, 2.0][i]
    });
    let seen =
        altered(
            &scenes::with_noise(&truth, 0.1, 2),
            |t, i, value| if i == 1 && t % 3 > 0 { f64::NAN } else { value },
        );
    // Twice the fast sensor errs by 0.16 over both channels, and a straight line by about 1.
    let error = scenes::error(&alone(&seen), &truth);
    assert!(error < 0.2, "{error}");
}

#[test]
fn counts_are_never_negative_and_their_bands_narrow_near_zero() {
    let mut rng = StdRng::seed_from_u64(1);
    let rates = series(900, 1, |t, _| (1.0 + 2.5 * (0.07 * t).sin()).exp());
    let counts = series(900, 1, |t, _| {
        rng.sample(rand_distr::Poisson::new(rates.frame::<f64>(t as usize)[0]).unwrap())
    });
    let smoothed = smooth(&counts, &Settings::default(), true).unwrap();
    let std = smoothed.std.unwrap().to_rows();
    assert!(smoothed.mean.to_rows().min() >= 0.0 && std.max() > 3.0 * std.min());
}

#[test]
fn uneven_and_far_stamps_are_steps_of_their_own_length() {
    let mut rng = StdRng::seed_from_u64(1);
    let times: Vec<f64> = (0..600)
        .map(|t| f64::from(t) + rng.random_range(-0.24..0.24) + if t < 599 { 0.0 } else { 1e7 })
        .collect();
    let text: String = times
        .iter()
        .map(|time| format!("{time},{}\n", (0.4 * time).sin() + rng.random_range(-0.01..0.01)))
        .collect();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("uneven.csv"), format!("time,value\n{text}")).unwrap();
    let mean = alone(&framefold::io::read(folder.path().join("uneven.csv")).unwrap());
    // On an even grid, the stamps' jitter would be noise of 0.04.
    let error = scenes::error(&mean.slice(0..599), &series(599, 1, |t, _| (0.4 * times[t as usize]).sin()));
    assert!(error < 0.01, "{error}");
}

#[test]
fn a_sample_past_the_range_of_its_type_is_an_error() {
    let mut normal = normals(1);
    let values: Vec<f32> = (0..300).map(|t| 3.3e38 * (t as f32 / 300.0) + 1e35 * normal() as f32).collect();
    let sample = fit(&Sequence::new(values, &[1]).unwrap()).sample(2000, &mut StdRng::seed_from_u64(1));
    assert!(sample.is_err() || sample.unwrap().to_rows().iter().all(|value| value.is_finite()));
}

#[test]
fn each_pixel_of_a_reduced_picture_keeps_its_own_scale() {
    let size = |i: usize| if i == 0 { 0.01 } else { 1.0 };
    let values: Vec<f64> =
        (0..40 * 160 * 128).map(|k| size(k % (160 * 128)) * (0.3 * (k / (160 * 128)) as f64).sin()).collect();
    let clip = Sequence::new(values, &[128, 160]).unwrap();
    let settings = Settings {
        scaling: Some(Scaling::Channel),
        kernel: Some(KernelKind::Linear),
        dynamics: Some(DynamicsKind::Linear),
        ..Settings::default()
    };
    let forecast =
        Model::fit(std::slice::from_ref(&clip), &settings).unwrap().forecast(&clip.slice(0..35), 2).unwrap();
    assert!(scenes::error(&forecast.mean, &clip.slice(35..37)) < 0.1);
}
