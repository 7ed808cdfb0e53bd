//! A fitted tiled model: smoothing, filtering, evidence and saving.

use framefold::tiles::Tiles;
use framefold::{Progress, Sequence};

use crate::scene::*;

fn fit(clips: &[Sequence]) -> Tiles {
    Tiles::fit(clips, &Progress::default()).unwrap()
}

fn evidence(model: &Tiles, frames: &Sequence) -> Vec<f64> {
    model.log_evidence(frames, &Progress::default()).unwrap()
}

#[test]
fn a_clean_model_smooths_and_filters_a_new_noisy_clip() {
    let all = waves(260, &[19, 22, 3]);
    let (model, truth) = (fit(&[all.slice(0..120), all.slice(130..200)]), all.slice(200..260));
    let seen = map::<f32>(&noisy::<f64>(&truth, 20.0), |i, value| {
        if i % 101 == 0 || i / truth.width() == 30 { f64::NAN } else { value }
    });
    let smoothed = model.smooth(&seen, true, &Progress::default()).unwrap();
    assert_within(smoothed.noise, 19.0, 21.0);
    assert_within(error(&smoothed.frames, &truth), 0.0, 4.0);

    let (mut state, terms) = (model.start(), evidence(&model, &seen));
    let steps: Vec<_> =
        (0..60).map(|t| model.filter(&mut state, &seen.slice(t..t + 1), true).unwrap()).collect();
    let frames = Sequence::concat(&steps.iter().map(|step| step.frame.clone()).collect::<Vec<_>>()).unwrap();
    let deviations =
        Sequence::concat(&steps.iter().flat_map(|step| step.deviations.clone()).collect::<Vec<_>>()).unwrap();
    assert_within(error(&frames, &truth), error(&smoothed.frames, &truth), 6.0);
    assert_within(coverage(&frames, &deviations, &noisy::<f64>(&truth, 20.0)), 0.87, 0.96);
    assert_eq!(terms[30], 0.0);
    for (step, term) in steps.iter().zip(terms) {
        assert_eq!(step.log_evidence, term);
        assert_within(step.evidence_map.iter().sum::<f64>() - term, -1e-6, 1e-6);
    }
}

/// Integrates the density of the next frame over the value at `index`, and gives the logarithm.
fn log_integral(model: &Tiles, past: &Sequence, next: &Sequence, index: usize) -> f64 {
    let mut state = model.start();
    (0..past.len()).for_each(|t| drop(model.filter(&mut state, &past.slice(t..t + 1), false).unwrap()));
    let at = |step: i32| {
        let frame =
            map::<f64>(next, |i, value| if i == index { value + 2.0 * f64::from(step) } else { value });
        model.filter(&mut state.clone(), &frame, false).unwrap().log_evidence
    };
    at(0) + (-150..=150).map(|step| 2.0 * (at(step) - at(0)).exp()).sum::<f64>().ln()
}

#[test]
fn evidence_is_a_density_in_which_each_pixel_counts_once() {
    // Integrating any one pixel out gives the density without it, and with no pixels that is 1.
    let seen = noisy::<f64>(&waves(46, &[11, 13]), 6.0);
    let (model, past, next) = (fit(&[seen.slice(0..40)]), seen.slice(40..45), seen.slice(45..46));
    for index in [0, 5 * 13 + 6, 9 * 13 + 2, 142] {
        let without = map::<f64>(&next, |i, value| if i == index { f64::NAN } else { value });
        let wanted = evidence(&model, &Sequence::concat(&[past.clone(), without]).unwrap())[5];
        assert_within(log_integral(&model, &past, &next, index) - wanted, -2e-3, 2e-3);
        let alone = map::<f64>(&next, |i, value| if i == index { value } else { f64::NAN });
        assert_within(log_integral(&model, &past, &alone, index), -2e-3, 2e-3);
    }
}

#[test]
fn evidence_is_in_the_units_of_the_input_and_near_the_truth_on_white_noise() {
    let seen = noisy::<f64>(&paint(140, &[17, 16, 3], |_, _, _, _| 3.0), 0.01);
    let terms = evidence(&fit(&[seen.slice(0..100)]), &seen.slice(100..140));
    let entropy = 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 1e-4).ln();
    assert_within(terms.iter().sum::<f64>() / (40 * seen.width()) as f64 + entropy, -0.06, 0.01);
}

#[test]
fn evidence_prefers_the_right_model_and_points_at_an_intruder() {
    let all = noisy::<u8>(&waves(130, &[24, 24]), 3.0);
    let other = noisy::<u8>(
        &paint(100, &[24, 24], |t, y, x, _| 128.0 + 50.0 * (0.6 * y - 0.1 * x + 0.5 * t).sin()),
        3.0,
    );
    let (model, test) = (fit(&[all.slice(0..100)]), all.slice(100..130));
    assert!(
        evidence(&model, &test).iter().sum::<f64>()
            > evidence(&fit(&[other]), &test).iter().sum::<f64>() + 1000.0
    );
    let intruded =
        map::<u8>(
            &test,
            |i, value| if i / 576 == 29 && i % 576 / 24 / 4 == 5 && i % 24 < 4 { 255.0 } else { value },
        );
    let mut state = model.start();
    let maps: Vec<_> = (0..30)
        .map(|t| model.filter(&mut state, &intruded.slice(t..t + 1), false).unwrap().evidence_map)
        .collect();
    let worst = (0..576).min_by(|&a, &b| maps[29][a].total_cmp(&maps[29][b])).unwrap();
    assert!(worst / 24 >= 16 && worst % 24 < 8);
}

/// Every `step`th frame.
fn hurried(frames: &Sequence, step: usize) -> Sequence {
    let kept: Vec<_> = (0..frames.len()).step_by(step).map(|t| frames.slice(t..t + 1)).collect();
    Sequence::concat(&kept).unwrap()
}

#[test]
fn evidence_names_the_pace_though_one_model_saw_half_the_frames() {
    let all = noisy::<u8>(&waves(160, &[24, 24]), 3.0);
    let models = [1, 2].map(|step| fit(&[hurried(&all.slice(0..130), step)]));
    for (right, step) in [1, 2].into_iter().enumerate() {
        let test = hurried(&all.slice(130..160), step).slice(0..12);
        let totals = models.each_ref().map(|model| evidence(model, &test).iter().sum::<f64>());
        assert!(totals[right] > totals[1 - right], "{totals:?}");
    }
}

#[test]
fn a_gap_in_the_stamps_is_as_good_as_lost_frames() {
    let all = noisy::<f32>(&waves(120, &[16, 16]), 3.0);
    let model = fit(&[all.slice(0..100)]);
    let lost = map::<f32>(
        &all.slice(100..117),
        |i, value| if (10..16).contains(&(i / 256)) { f64::NAN } else { value },
    );
    let mut cut = Sequence::concat(&[all.slice(100..110), all.slice(116..117)]).unwrap();
    let unstamped = evidence(&model, &cut)[10];
    cut.source.steps = Some((0..10).chain([16]).collect());
    let stamped = evidence(&model, &cut)[10];
    assert_within(stamped - evidence(&model, &lost)[16], -0.5, 0.5);
    assert!(stamped > unstamped + 20.0, "{stamped} and {unstamped}");
}

#[test]
fn a_model_survives_saving_and_damage_is_refused() {
    let clip = noisy::<u8>(&waves(20, &[5, 13]), 4.0);
    let model = fit(std::slice::from_ref(&clip));
    let stored = serde_json::to_value(&model).unwrap();
    assert_eq!(evidence(&serde_json::from_value(stored.clone()).unwrap(), &clip), evidence(&model, &clip));
    for (place, value) in [
        ("/orders/3", 200),
        ("/typical/0", -1),
        ("/variances/0", -1),
        ("/correlations/1", 2),
        ("/units/shape/0", 0),
        ("/units/shape/1", 99),
        ("/noise/0", 0),
    ] {
        let mut damaged = stored.clone();
        *damaged.pointer_mut(place).unwrap() = value.into();
        assert!(serde_json::from_value::<Tiles>(damaged).is_err(), "{place}");
    }
    let mut skewed = stored.clone();
    skewed["rotations"] = vec![5; 3 * 24 * 24].into();
    assert!(serde_json::from_value::<Tiles>(skewed).unwrap_err().to_string().contains("damaged"));
    let progress = Progress::default();
    assert!(
        model.smooth(&waves(3, &[8, 8]), false, &progress).unwrap_err().to_string().contains("the model has")
    );
    assert!(model.log_evidence(&map::<f64>(&clip, |_, value| value * 1e30), &progress).is_err());
    assert!(model.filter(&mut fit(&[waves(3, &[8, 8])]).start(), &clip.slice(0..1), false).is_err());
    assert!(Tiles::fit(&[], &progress).is_err());
}

#[test]
fn very_long_and_very_short_training_clips_give_sound_models() {
    let truth = waves(40, &[8, 8]);
    for frames in [1, 2, 5000] {
        let model = fit(&[waves(frames, &[8, 8])]);
        model.check().unwrap();
        let smoothed = model.smooth(&noisy::<f32>(&truth, 10.0), false, &Progress::default()).unwrap();
        assert_within(error(&smoothed.frames, &truth), 0.0, 7.0);
        assert!(evidence(&model, &truth).iter().all(|term| term.is_finite()));
    }
}

#[test]
fn a_newcomer_to_a_still_scene_is_not_erased() {
    let inside = |t: f64, y: f64, x: f64| {
        (100.0..106.0).contains(&t) && (6.0..14.0).contains(&y) && (9.0..15.0).contains(&x)
    };
    let truth = paint(200, &[24, 24], |t, y, x, _| if inside(t, y, x) { 190.0 } else { 80.0 + x });
    let (model, seen) = (fit(&[map::<u8>(&truth.slice(0..50), |_, value| value)]), noisy::<u8>(&truth, 15.0));
    let mut state = model.start();
    let filtered: Vec<_> =
        (0..200).map(|t| model.filter(&mut state, &seen.slice(t..t + 1), false).unwrap().frame).collect();
    let smoothed = model.smooth(&seen, false, &Progress::default()).unwrap().frames;
    let errors = [cleaned(&seen).frames, smoothed, Sequence::concat(&filtered).unwrap()].map(|found| {
        error_over(&found, &truth, |i| inside((i / 576) as f64, (i / 24 % 24) as f64, (i % 24) as f64))
    });
    assert!(errors.iter().all(|&error| error < 15.0), "{errors:?}");
}
