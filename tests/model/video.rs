//! Video whose frames never come back, where the tiles carry what the latents miss.

use framefold::{Model, Sequence, Settings, scenes};

use crate::support::*;

/// Ripples that each drift at random, about a still pattern, with no noise but that of rounding.
fn ripples(frames: usize) -> Sequence {
    let mut normal = normals(4);
    let mut heights = vec![0.0; 25 * 25];
    let mut values = Vec::new();
    for t in 0..frames + 30 {
        heights.iter_mut().for_each(|height| *height = 0.95 * *height + 12.0 * normal());
        let pixel = |i: usize| {
            let near = |[y, x]: [usize; 2]| heights[(i / 48 + y) / 2 * 25 + (i % 48 + x) / 2];
            let ripple = [[0, 0], [0, 1], [1, 0], [1, 1]].map(near).iter().sum::<f64>() / 4.0;
            (128.0 + 60.0 * (0.3 * (i % 48) as f64).sin() + if i < 48 * 32 { ripple } else { 0.0 }) as u8
        };
        values.extend((0..48 * 48).map(pixel).filter(|_| t >= 30));
    }
    Sequence::new(values, &[48, 48]).unwrap()
}

#[test]
fn a_forecast_starts_from_the_last_frame_and_fades_to_the_mean() {
    let clip = ripples(220);
    let model = Model::from_bytes(fit(&clip.slice(0..140)).to_bytes().unwrap()).unwrap();
    assert!(model.settings().tiles);
    let forecast = model.forecast(&clip.slice(140..160), 60).unwrap();
    let error = |frames: &Sequence, t: usize, truth: usize| {
        scenes::error(&frames.slice(t..t + 1), &clip.slice(truth..truth + 1))
    };
    assert!(error(&forecast.mean, 0, 160) < 1.1 * error(&clip, 159, 160));
    assert!(error(&forecast.mean, 59, 219) < 0.85 * error(&clip, 159, 219));
    assert!(forecast.mean.values().to_vec::<f64>().iter().all(|value| (0.0..=255.0).contains(value)));
    assert!((0.8..0.98).contains(&coverage(&forecast.mean, &forecast.std, &clip.slice(160..220))));
    // The remainder has a past, so frames out of order are far less likely.
    let test = clip.slice(140..160);
    let shuffled =
        Sequence::concat(&(0..20).map(|t| test.slice(t * 7 % 20..t * 7 % 20 + 1)).collect::<Vec<_>>())
            .unwrap();
    let gain = model.log_evidence(&test).unwrap() - model.log_evidence(&shuffled).unwrap();
    assert!(gain > 0.1 * test.values().len() as f64, "{gain}");
    assert!(!CUBE.settings().tiles);
}

#[test]
fn the_evidence_is_the_same_whether_or_not_all_the_tiles_have_been_learned() {
    let clip = ripples(110);
    let bytes = fit(&clip.slice(0..100)).to_bytes().unwrap();
    let [scoring, filtering] = [bytes.clone(), bytes].map(|bytes| Model::from_bytes(bytes).unwrap());
    let test = clip.slice(100..110);
    filtering.filter(&test).unwrap();
    assert_eq!(scoring.log_evidence(&test).unwrap(), filtering.log_evidence(&test).unwrap());
}

#[test]
fn the_band_is_that_of_the_observed_values_with_a_model_or_without() {
    let clip = ripples(160);
    let model = fit(&clip.slice(0..100));
    let noisy = scenes::with_noise(&clip.slice(100..160), 10.0, 1);
    let again = scenes::with_noise(&clip.slice(100..160), 10.0, 2);
    let alone = framefold::smooth(&noisy, &Settings::default(), true).unwrap();
    let given = model.smooth_with_std(&noisy).unwrap();
    let filtered = model.tracker().unwrap().with_std(true).push(&noisy).unwrap();
    for (mean, std) in [(alone.mean, alone.std), (given.mean, given.std), (filtered.mean, filtered.std)] {
        let share = coverage(&mean, &std.unwrap(), &again);
        assert!((0.85..0.95).contains(&share), "{share}");
    }
}

#[test]
fn the_sensor_noise_is_named_apart_from_what_the_latents_miss() {
    let summary = fit(&ripples(100)).summary();
    assert!(summary.sensor_noise.unwrap() < 0.3 * summary.noise, "{summary}");
    assert!(summary.to_string().contains("from the sensor"));
}
