//! Noise as cameras make it.

use framefold::tiles::noise_level;
use framefold::{Sequence, Settings, smooth};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::Poisson;

use crate::scene::*;

/// Unit white noise in the shape of these frames.
fn grain(like: &Sequence) -> Vec<f64> {
    values(&noisy::<f64>(&map::<f64>(like, |_, _| 0.0), 1.0))
}

#[test]
fn photon_counts_keep_their_brightness_and_their_bands_follow_it() {
    let light = paint(100, &[40, 64], |t, _, x, _| if x < 40.0 { 0.1 } else { 4.0 + 2.0 * (0.1 * t).sin() });
    let dim = |i: usize| i % 64 < 32;
    let bright = |i: usize| i % 64 >= 48;
    for (gain, offset) in [(1.0, 0.0), (20.0, 100.0)] {
        let mut rng = StdRng::seed_from_u64(2);
        let truth = map::<f64>(&light, |_, light| offset + gain * light);
        let found =
            cleaned(&map::<u16>(&light, |_, light| offset + gain * rng.sample(Poisson::new(light).unwrap())));
        let mean_over = |frames: &Sequence, part: &dyn Fn(usize) -> bool| {
            let inside: Vec<f64> = values(frames)
                .into_iter()
                .enumerate()
                .filter(|pair| part(pair.0))
                .map(|pair| pair.1)
                .collect();
            inside.iter().sum::<f64>() / inside.len() as f64
        };
        assert_within((mean_over(&found.frames, &dim) - offset) / gain, 0.095, 0.105);
        assert_within(error_over(&found.frames, &truth, bright) / gain, 0.0, 0.3);
        assert_within(error_over(&found.frames, &truth, dim) / gain, 0.0, 0.03);
        let deviations = found.deviations.unwrap();
        assert_within(mean_over(&deviations, &dim) / gain / 0.1f64.sqrt(), 0.85, 1.2);
        assert_within(mean_over(&deviations, &bright) / gain / 2.0, 0.85, 1.2);
    }
}

#[test]
fn specks_and_hot_pixels_cost_next_to_nothing() {
    let truth = waves(40, &[32, 40]);
    let plain = noisy::<u8>(&truth, 4.0);
    let mut rng = StdRng::seed_from_u64(3);
    let hot = |i: usize| [210, 777].contains(&(i % 1280));
    let specked = map::<u8>(&plain, |_, value| {
        if rng.random_bool(0.01) { 255.0 * f64::from(rng.random_bool(0.5)) } else { value }
    });
    let best = error(&cleaned(&plain).frames, &truth);
    assert_within(error(&cleaned(&specked).frames, &truth) / best, 0.0, 1.2);
    let dark = paint(40, &[32, 40], |t, y, x, _| 40.0 + 0.3 * y + 5.0 * (0.2 * x + 0.1 * t).sin());
    let stuck = map::<u8>(&noisy::<u8>(&dark, 4.0), |i, value| if hot(i) { value + 100.0 } else { value });
    assert_within(error_over(&cleaned(&stuck).frames, &dark, hot), 0.0, 3.0);
}

#[test]
fn noise_that_is_smeared_or_held_is_measured_in_full() {
    let truth = paint(60, &[48, 64], |_, y, x, _| 128.0 + 40.0 * (0.3 * y).sin() * (0.2 * x).cos());
    let grain = grain(&truth);
    let at = |i: usize| grain[i % grain.len()];
    // Both have a deviation of 10.
    let smeared = map::<f32>(&truth, |i, value| value + 5.0 * (at(i) + at(i + 1) + at(i + 64) + at(i + 65)));
    let held =
        map::<f32>(&truth, |i, value| value + 5.0 * (0..4).map(|lag| at(i + lag * 48 * 64)).sum::<f64>());
    for seen in [smeared, held] {
        assert_within(noise_level(&seen).unwrap(), 8.5, 11.5);
        assert_within(error(&cleaned(&seen).frames, &truth), 0.0, 5.0);
    }
}

#[test]
fn colour_noise_at_half_size_is_taken_out_as_well_as_in_a_codecs_own_planes() {
    let truth = paint(40, &[48, 64, 3], |_, y, x, c| 128.0 + 30.0 * (0.2 * y + c).sin() * (0.15 * x).cos());
    let grain = grain(&truth);
    let seen = map::<f32>(&truth, |i, value| {
        let [line, x] = [i / 3 / 64, i / 3 % 64];
        let coarse = 3 * (line / 2 * 2 * 64 + x / 2 * 2);
        // BT.601: what blue and red difference add to each channel.
        let [blue, red] = [[0.0, 1.402], [-0.344, -0.714], [1.772, 0.0]][i % 3];
        value + 8.0 * (grain[i / 3 * 3] + blue * grain[coarse + 1] + red * grain[coarse + 2])
    });
    assert_within(noise_level(&seen).unwrap() / error(&seen, &truth), 0.9, 1.15);
    assert_within(error(&cleaned(&seen).frames, &truth) / error(&seen, &truth), 0.0, 0.16);
}

#[test]
fn a_small_dark_thing_in_a_bright_scene_has_its_own_noise() {
    let is_dark = |i: usize| (8..24).contains(&(i / 96 % 64)) && (8..40).contains(&(i % 96));
    let flat = paint(60, &[64, 96], |_, _, x, _| 170.0 + 0.8 * x);
    let truth = map::<f64>(&flat, |i, value| if is_dark(i) { 50.0 } else { value });
    let grain = grain(&truth);
    let found = cleaned(&map::<u8>(&truth, |i, value| value + (3.0 * value).sqrt() * grain[i]));
    let nothing = map::<f64>(&truth, |_, _| 0.0);
    assert_within(error_over(&found.deviations.unwrap(), &nothing, is_dark) / 150f64.sqrt(), 0.85, 1.25);
    assert_within(error(&found.frames, &truth), 0.0, 2.5);
}

#[test]
fn a_given_noise_level_is_the_strength() {
    let truth = waves(40, &[24, 32]);
    let seen = noisy::<u8>(&truth, 15.0);
    let [measured, told, low, none] = [None, Some(15.0), Some(5.0), Some(0.0)].map(|noise| {
        error(&smooth(&seen, &Settings { noise, ..Settings::default() }, false).unwrap().mean, &truth)
    });
    assert_within(told / measured, 0.97, 1.03);
    assert_within(low, 2.0 * told, none);
    assert_within(none, 14.5, 15.5);
}
