//! Smoothing and filtering with whole models.

use framefold::{DynamicsKind, KernelKind, Model, Sequence, Settings, scenes, smooth};

use crate::support::{CUBE, FLAG, FLAG_MODEL, altered, coverage, fit, normals, rhythm};

#[test]
fn a_model_of_clean_frames_removes_noise_of_any_level_and_finds_its_track_after_a_cut() {
    let clean =
        Sequence::concat(&[scenes::cube(80, 32, 2).frames, scenes::cube(180, 32, 3).frames.slice(100..180)])
            .unwrap();
    let paper =
        Model::fit(&[scenes::cube(1200, 32, 1).frames], &Settings { paper: true, ..Settings::default() })
            .unwrap();
    for (model, noise, bar) in [(&*CUBE, 20.0, 6.0), (&*CUBE, 100.0, 12.0), (&paper, 20.0, 12.0)] {
        let noisy = scenes::with_noise(&clean, noise, 4);
        for estimate in [model.smooth(&noisy).unwrap().mean, model.filter(&noisy).unwrap().mean] {
            let (error, at_cut) = (
                scenes::error(&estimate, &clean),
                scenes::error(&estimate.slice(79..82), &clean.slice(79..82)),
            );
            assert!(error < bar && at_cut < 2.0 * bar, "noise {noise}: {error}, and {at_cut} at the cut");
        }
    }
}

#[test]
fn clean_footage_that_the_model_cannot_make_comes_back_unharmed() {
    let clean =
        altered(
            &scenes::flag(40, 24, 15.0, 2).frames,
            |_, i, value| if (300..330).contains(&i) { 0.0 } else { value },
        );
    assert!(scenes::error(&FLAG_MODEL.smooth(&clean).unwrap().mean, &clean) < 2.0);
    assert!(scenes::error(&FLAG_MODEL.filter(&clean).unwrap().mean, &clean) < 2.0);
}

#[test]
fn a_mask_and_lost_frames_are_filled() {
    let clean = scenes::cube(60, 32, 2).frames;
    let mask = Sequence::new(
        (0..1024).map(|i| 255 * u8::from((10..20).contains(&(i / 32)))).collect::<Vec<_>>(),
        &[32, 32],
    )
    .unwrap();
    let holed =
        altered(&clean.masked(&mask).unwrap(), |t, _, value| if t % 20 == 10 { f64::NAN } else { value });
    let smoothed = CUBE.smooth_with_std(&holed).unwrap();
    assert!(scenes::error(&smoothed.mean, &clean) < 5.0);
    let std = smoothed.std.unwrap().to_rows();
    assert!(std.row(10).mean() > std.row(5).mean());
}

#[test]
fn a_series_is_smoothed_from_itself_with_its_gaps_filled_and_its_spikes_discounted() {
    let (noisy, clean) = rhythm(1000, 0.2, 1);
    let lost = |t: usize, i: usize| (300..315).contains(&t) || (i == 2 && (500..600).contains(&t));
    let damaged = altered(&noisy, |t, i, value| {
        if lost(t, i) {
            f64::NAN
        } else {
            value + if [20, 60, 250, 290, 700, 730, 731].contains(&t) && i == 0 { 10.0 } else { 0.0 }
        }
    });
    let smoothed = smooth(&damaged, &Settings::default(), true).unwrap();
    assert!(scenes::error(&smoothed.mean, &clean) < 0.09);
    assert!((smoothed.mean.to_rows() - clean.to_rows()).amax() < 0.5);
    assert!((0.85..0.95).contains(&coverage(
        &smoothed.mean,
        &smoothed.std.unwrap(),
        &scenes::with_noise(&clean, 0.2, 9)
    )));
}

#[test]
fn a_short_series_and_a_wandering_one_lose_much_of_their_noise() {
    let (mut normal, mut velocity, mut position) = (normals(1), 0.0, 0.0);
    let wander = |_| {
        velocity += 0.01 * normal();
        position += velocity;
        position
    };
    let wandering = Sequence::new((0..600).map(wander).collect::<Vec<f64>>(), &[]).unwrap();
    for (clean, bar) in [(rhythm(100, 0.0, 1).1, 0.15), (wandering, 0.075)] {
        let error = scenes::error(
            &smooth(&scenes::with_noise(&clean, 0.2, 2), &Settings::default(), false).unwrap().mean,
            &clean,
        );
        assert!(error < bar, "{error}");
    }
}

#[test]
fn sharp_beats_that_recur_are_not_taken_for_spikes() {
    let beats = altered(&rhythm(1000, 0.02, 1).0, |t, i, value| {
        0.2 * value + if i == 0 { [0.0, 2.0, 5.0, 2.0].get(t % 50).unwrap_or(&0.0) } else { &0.0 }
    });
    let worst =
        (smooth(&beats, &Settings::default(), false).unwrap().mean.to_rows() - beats.to_rows()).amax();
    assert!(worst < 1.0, "{worst}");
}

#[test]
fn a_series_model_learns_how_noisy_a_new_input_is() {
    let (model, (noisy, clean)) = (fit(&rhythm(1000, 0.01, 1).0), rhythm(9000, 0.3, 2));
    assert!(scenes::error(&model.smooth(&noisy).unwrap().mean, &clean) < 0.12);
    assert!(scenes::error(&model.filter(&noisy.slice(0..500)).unwrap().mean, &clean.slice(0..500)) < 0.18);
}

#[test]
fn successors_that_learn_from_a_noisy_series_do_not_pass_its_noise_on() {
    let settings = Settings { dynamics: Some(DynamicsKind::Successors), ..Settings::default() };
    let (model, (noisy, clean)) =
        (Model::fit(&[rhythm(1000, 0.3, 1).0], &settings).unwrap(), rhythm(300, 0.3, 2));
    assert!(scenes::error(&model.smooth(&noisy).unwrap().mean, &clean) < 0.15);
}

#[test]
fn a_value_of_little_confidence_counts_for_nothing() {
    let (model, clean) = (fit(&rhythm(1000, 0.02, 1).0), rhythm(100, 0.02, 2).0);
    let doubtful = |t: usize, i: usize| i == 1 && (40..60).contains(&t);
    let mut wrong = altered(&clean, |t, i, value| value + f64::from(doubtful(t, i)));
    wrong.source.confidence =
        Some((0..400).map(|i| if doubtful(i / 4, i % 4) { 0.05 } else { 1.0 }).collect());
    assert!((model.smooth(&wrong).unwrap().mean.to_rows() - clean.to_rows()).amax() < 0.15);
}

#[test]
fn time_stamps_act_as_missing_rows() {
    let (model, full) = (fit(&rhythm(500, 0.05, 1).0), rhythm(7, 0.05, 2).0);
    let mut stamped = Sequence::concat(&[full.slice(0..3), full.slice(5..7)]).unwrap();
    stamped.source.steps = Some([0, 1, 2, 5, 6].into());
    let holed = altered(&full, |t, _, value| if (3..5).contains(&t) { f64::NAN } else { value });
    assert!((model.log_evidence(&stamped).unwrap() - model.log_evidence(&holed).unwrap()).abs() < 1e-9);
    let rows = |frames: Sequence| frames.to_rows().select_rows(&[0, 1, 2, 5, 6]);
    assert!(
        (model.smooth(&stamped).unwrap().mean.to_rows() - rows(model.smooth(&holed).unwrap().mean)).amax()
            < 1e-9
    );
    assert!(
        (model.filter(&stamped).unwrap().mean.to_rows() - rows(model.filter(&holed).unwrap().mean)).amax()
            < 0.02
    );
}

#[test]
fn a_tracker_gives_the_same_whether_frames_come_singly_or_together() {
    let tiled =
        Model::fit(std::slice::from_ref(&FLAG), &Settings { tiles: true, ..Settings::default() }).unwrap();
    let clean = scenes::flag(20, 24, 15.0, 2).frames;
    let noisy = scenes::with_noise(&clean, 20.0, 1);
    for model in [&*FLAG_MODEL, &Model::from_bytes(tiled.to_bytes().unwrap()).unwrap()] {
        let mut tracker = model.tracker().unwrap();
        let singly = Sequence::concat(
            &(0..20).map(|t| tracker.push(&noisy.slice(t..t + 1)).unwrap().mean).collect::<Vec<_>>(),
        )
        .unwrap();
        assert!(scenes::error(&singly, &model.filter(&noisy).unwrap().mean) < 0.01);
        assert!(
            scenes::error(&singly, &clean) < 12.0
                && scenes::error(&model.smooth(&noisy).unwrap().mean, &clean) < 10.0
        );
        assert!(model.log_evidence(&clean).unwrap() > model.log_evidence(&noisy).unwrap());
    }
}

#[test]
fn a_gap_that_hides_a_sharp_turn_is_filled_from_both_sides() {
    let mut noise = normals(3);
    let (mut position, mut speed) = (0.0, 0.0);
    let mut step = |_| {
        speed = 0.95 * speed - 0.002 * position + 0.02 * noise();
        position += speed;
        position + 1e-4 * noise()
    };
    let walk = Sequence::new((0..2000).map(&mut step).collect::<Vec<f64>>(), &[1]).unwrap();
    let settings = Settings {
        dynamics: Some(DynamicsKind::Linear),
        kernel: Some(KernelKind::Linear),
        ..Settings::default()
    };
    let model = Model::fit(std::slice::from_ref(&walk), &settings).unwrap();
    for turn in [0.5, 0.8, 1.1, 1.4] {
        let turned = altered(&walk.slice(0..200), |t, _, value| {
            value + turn * ((t as f64 - 100.0) / 5.0).clamp(0.0, 1.0)
        });
        let holed = altered(&turned, |t, _, value| if (100..105).contains(&t) { f64::NAN } else { value });
        let filled = model.smooth(&holed).unwrap().mean;
        let error = filled.frame::<f64>(104)[0] - turned.frame::<f64>(104)[0];
        assert!(error.abs() < 0.3 * turn, "{error} for a turn of {turn}");
    }
}
