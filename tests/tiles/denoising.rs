//! Denoising with no model, and the estimate of the noise.

use framefold::tiles::{Denoiser, denoise, noise_level};
use framefold::{Progress, Sequence};

use crate::scene::*;

#[test]
fn grey_and_colour_clips_lose_their_noise_and_get_honest_bands() {
    for shape in [&[21, 27][..], &[16, 70, 3], &[12, 12, 4]] {
        let truth = waves(80, shape);
        let seen = noisy::<u8>(&truth, 15.0);
        let result = cleaned(&seen);
        assert_within(result.noise, 14.3, 15.7);
        assert_within(error(&result.frames, &truth), 0.0, 4.5);
        assert_within(coverage(&result.frames, &result.deviations.unwrap(), &seen), 0.87, 0.95);
    }
}

#[test]
fn the_type_and_units_of_the_pixels_do_not_matter() {
    let seen = noisy::<f64>(&waves(40, &[16, 16]), 10.0);
    let wanted = cleaned(&seen).frames;
    for (scale, offset) in [(1e-30, 0.0), (1e30, 0.0), (1.0, 1e10)] {
        let found = cleaned(&map::<f64>(&seen, |_, value| value * scale + offset)).frames;
        assert_within(error(&map::<f64>(&found, |_, value| (value - offset) / scale), &wanted), 0.0, 0.02);
    }
    let found = cleaned(&map::<u16>(&seen, |_, value| value * 200.0)).frames;
    assert_within(error(&map::<f64>(&found, |_, value| value / 200.0), &wanted), 0.0, 0.05);
}

#[test]
fn clean_clips_are_unharmed() {
    let square = paint(40, &[24, 32], |t, y, x, _| {
        if (x - 0.5 * t - 4.0).abs() < 5.0 && (y - 11.0).abs() < 6.0 { 200.0 } else { 0.0 }
    });
    for truth in [waves(40, &[24, 32]), square, paint(5, &[9, 9], |_, _, _, _| 7.0)] {
        for truth in [map::<u8>(&truth, |_, value| value), truth] {
            assert_within(error(&cleaned(&truth).frames, &truth), 0.0, 0.4);
        }
    }
}

#[test]
fn tiny_frames_and_short_clips_work() {
    for (frames, shape, most) in [
        (400, [1, 1], 0.8),
        (200, [2, 3], 0.6),
        (60, [5, 40], 0.45),
        (1, [40, 40], 0.55),
        (2, [40, 40], 0.55),
        (6, [40, 40], 0.45),
    ] {
        let truth = waves(frames, &shape);
        assert_within(error(&cleaned(&noisy::<f32>(&truth, 20.0)).frames, &truth) / 20.0, 0.0, most);
    }
    let dot = waves(1, &[1, 1]);
    assert_within(error(&cleaned(&dot).frames, &dot), 0.0, 1e-6);
}

#[test]
fn clipping_leaves_no_bias_and_unclipped_shadows_are_not_crushed() {
    let truth = paint(150, &[16, 48], |_, _, x, _| [8.0, 128.0, 247.0][x as usize / 16]);
    let result = cleaned(&noisy::<u8>(&truth, 25.0));
    assert_within(result.noise, 23.5, 26.5);
    // Left alone, the bias at each end would be 6.5.
    assert_within(error(&result.frames, &truth), 0.0, 2.5);

    let shadow = |i: usize| i % 48 < 4;
    let (truth, grain) = (
        paint(150, &[16, 48], |_, _, x, _| if x < 4.0 { 15.0 } else { 128.0 }),
        noisy::<f64>(&paint(150, &[16, 48], |_, _, _, _| 0.0), 1.0),
    );
    let grain = values(&grain);
    let seen = map::<u8>(&truth, |i, value| value + grain[i] * if shadow(i) { 3.0 } else { 25.0 });
    assert_within(error_over(&cleaned(&seen).frames, &truth, shadow), 0.0, 2.0);
}

#[test]
fn borders_repeats_and_holes_do_not_fool_the_noise_estimate() {
    let seen = noisy::<f64>(&waves(30, &[48, 48]), 8.0);
    let boxed = map::<f64>(&seen, |i, value| if i / 48 % 48 < 24 { 16.0 } else { value });
    let repeated =
        Sequence::concat(&(0..90).map(|t| seen.slice(t / 3..t / 3 + 1)).collect::<Vec<_>>()).unwrap();
    let holed =
        map::<f64>(&seen, |i, value| if i % 37 == 0 || i / (48 * 48) % 2 == 1 { f64::NAN } else { value });
    for frames in [seen, boxed, repeated, holed] {
        assert_within(noise_level(&frames).unwrap(), 7.6, 8.6);
    }
}

#[test]
fn missing_pixels_channels_and_frames_are_filled() {
    let (truth, size) = (waves(60, &[20, 20, 3]), 1200);
    let kinds: [&dyn Fn(usize) -> bool; 4] =
        [&|i| i / 3 * 7919 % 11 < 3, &|i| i % 17 == 0, &|i| i / size % 15 == 7, &|i| {
            [210, 211, 230].contains(&(i % size / 3))
        }];
    for lost in kinds {
        let result = cleaned(&map::<f32>(
            &noisy::<f64>(&truth, 5.0),
            |i, value| if lost(i) { f64::NAN } else { value },
        ));
        assert_within(error_over(&result.frames, &truth, lost), 0.0, 5.0);
        assert_within(error_over(&result.frames, &truth, |i| !lost(i)), 0.0, 2.5);
        assert!(
            values(&result.deviations.unwrap())
                .iter()
                .all(|deviation| deviation.is_finite() && *deviation > 0.0)
        );
    }
}

#[test]
fn a_cut_does_not_bleed() {
    let other = paint(30, &[32, 32], |_, y, x, _| 100.0 + 60.0 * (0.02 * x * y).cos());
    let truth = Sequence::concat(&[waves(30, &[32, 32]), other]).unwrap();
    let found = cleaned(&noisy::<u8>(&truth, 20.0)).frames;
    let at = |t: usize| error(&found.slice(t..t + 1), &truth.slice(t..t + 1));
    assert_within(at(30) / at(45), 0.0, 1.2);
    assert_within(at(29) / at(0), 0.0, 1.3);
}

#[test]
fn a_long_clip_gives_one_result_in_any_pieces_and_on_any_threads() {
    let truth = waves(1000, &[18, 13]);
    let seen = noisy::<u8>(&truth, 15.0);
    let whole = cleaned(&seen);
    assert_within(
        (0..1000).map(|t| error(&whole.frames.slice(t..t + 1), &truth.slice(t..t + 1))).fold(0.0, f64::max),
        0.0,
        8.0,
    );
    for (piece, threads) in [(1, 1), (333, 3)] {
        let pieces = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let (mut denoiser, mut pieces) = (Denoiser::new(None, true, &Progress::default()), Vec::new());
            for start in (0..1000).step_by(piece) {
                pieces.extend(denoiser.push(&seen.slice(start..1000.min(start + piece))).unwrap());
                let held =
                    1000.min(start + piece) - pieces.iter().map(|piece| piece.frames.len()).sum::<usize>();
                assert!(held <= 480);
            }
            pieces.extend(denoiser.finish().unwrap());
            pieces
        });
        assert!(pieces.iter().flat_map(|piece| values(&piece.frames)).eq(values(&whole.frames)));
        assert!(
            pieces
                .iter()
                .flat_map(|piece| values(piece.deviations.as_ref().unwrap()))
                .eq(values(whole.deviations.as_ref().unwrap()))
        );
    }
}

#[test]
fn bad_input_is_named() {
    let clip = waves(4, &[8, 8]);
    for (frames, wanted) in [
        (Sequence::new(vec![1.0; 12], &[3]).unwrap(), "need images"),
        (clip.slice(0..0), "no frames"),
        (map::<f32>(&clip, |_, _| f64::NAN), "missing"),
        (map::<f32>(&clip, |i, value| if i == 130 { f64::INFINITY } else { value }), "frame 2"),
    ] {
        let message = denoise(&frames, false, &Progress::default()).unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
    let mut denoiser = Denoiser::new(None, false, &Progress::default());
    denoiser.push(&clip).unwrap();
    assert!(denoiser.push(&waves(4, &[8, 9])).is_err());
}
