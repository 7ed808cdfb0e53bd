//! A view that moves: denoising, filling and retiming, against a scene that is known at every moment.

use framefold::{Retimer, Sequence};

use crate::scene::*;

fn retimed(frames: &Sequence, speed: f64) -> Sequence {
    let mut retimer = Retimer::new(speed).unwrap();
    let mut made = retimer.push(&frames.slice(0..1)).unwrap();
    made.extend(retimer.push(&frames.slice(1..frames.len())).unwrap());
    made.extend(retimer.finish());
    Sequence::concat(&made).unwrap()
}

#[test]
fn a_pan_is_averaged_along_its_motion_on_any_threads() {
    let truth = panning(24, &[56, 75], 2.3);
    let seen = noisy::<u8>(&truth, 20.0);
    let found = cleaned(&seen);
    assert_within(found.noise, 19.0, 21.5);
    let alone = error(&cleaned(&seen.slice(12..13)).frames, &truth.slice(12..13));
    assert_within(error(&found.frames, &truth) / alone, 0.0, 0.65);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    assert_eq!(values(&pool.install(|| cleaned(&seen)).frames), values(&found.frames));
}

#[test]
fn a_mask_and_lost_frames_are_filled_with_what_other_frames_saw() {
    let truth = panning(20, &[64, 96], 2.3);
    let masked = |i: usize| (24..38).contains(&(i / 96 % 64)) && (40..60).contains(&(i % 96));
    let lost = |i: usize| [7, 12, 13].contains(&(i / (64 * 96)));
    for hidden in [&masked as &dyn Fn(usize) -> bool, &lost] {
        let found = cleaned(&map::<f32>(&truth, |i, value| if hidden(i) { f64::NAN } else { value }));
        // The picture's own spread is 25.
        assert_within(error_over(&found.frames, &truth, hidden), 0.0, 6.0);
    }
}

#[test]
fn a_mask_on_a_plain_slope_is_filled_from_its_sides() {
    let truth = paint(6, &[48, 64], |t, y, x, _| 50.0 + t + 1.5 * y + 0.5 * x);
    let masked = |i: usize| (12..34).contains(&(i / 64 % 48)) && (10..50).contains(&(i % 64));
    let found = cleaned(&map::<f32>(&truth, |i, value| if masked(i) { f64::NAN } else { value }));
    assert_within(error_over(&found.frames, &truth, masked), 0.0, 1.2);
}

#[test]
fn slow_motion_shows_the_moments_between_frames() {
    let shape = [48, 67, 3];
    let clip = panning(4, &shape, 5.0);
    let slow = retimed(&clip, 0.25);
    assert_eq!(slow.len(), 16);
    assert_eq!(values(&slow.slice(8..9)), values(&clip.slice(2..3)));
    // A cross-fade is off by 15.
    assert_within(error(&slow.slice(0..13), &panning(13, &shape, 1.25)), 0.0, 2.5);
    assert_eq!(values(&retimed(&clip, 2.0).slice(1..2)), values(&clip.slice(2..3)));
}

#[test]
fn slow_motion_does_not_blend_across_a_cut_and_refuses_bad_input() {
    let cut = Sequence::concat(&[panning(1, &[48, 64], 0.0), waves(1, &[48, 64])]).unwrap();
    let slow = retimed(&cut, 0.25);
    assert_eq!(values(&slow.slice(1..2)), values(&cut.slice(0..1)));
    assert_eq!(values(&slow.slice(3..4)), values(&cut.slice(1..2)));
    assert_eq!(retimed(&waves(3, &[1, 2]), 0.5).len(), 6);
    assert!([0.0, -1.0, f64::NAN].iter().all(|&speed| Retimer::new(speed).is_err()));
    let series = Sequence::new(vec![1.0; 12], &[3]).unwrap();
    assert!(Retimer::new(0.5).unwrap().push(&series).unwrap_err().to_string().contains("for video"));
}
