//! What `fit` chooses, and how it takes awkward data.

use framefold::gaussian::Gaussian;
use framefold::nalgebra::{DMatrix, dmatrix, dvector};
use framefold::prior::LinearPrior;
use framefold::rand::prelude::*;
use framefold::{DynamicsKind, KernelKind, Model, SampleOptions, Sequence, Settings, scenes};

use crate::support::{CUBE, FLAG, altered, fit, normals, rhythm, with_threads, without_rivals, worst_r2};

/// Every verb gives finite numbers.
fn assert_sound(model: &Model, input: &Sequence) {
    let smoothed = model.smooth_with_std(input).unwrap();
    let forecast = model.forecast(input, 3).unwrap();
    let sample = |looped| {
        model.sample_with(&SampleOptions { frames: 20, looped, ..SampleOptions::default() }).unwrap().frames
    };
    let decoded = model.decode(&model.embed(input).unwrap()).unwrap();
    for frames in [
        smoothed.mean,
        smoothed.std.unwrap(),
        forecast.mean,
        forecast.std,
        sample(false),
        sample(true),
        decoded,
        model.filter(input).unwrap().mean,
    ] {
        assert!(frames.values().to_vec::<f64>().iter().all(|value| value.is_finite()));
    }
    assert!(model.log_evidence(input).unwrap().is_finite());
    assert!(model.detect(input, 0.01).unwrap().scores.iter().all(|score| score.is_finite()));
}

#[test]
fn the_cube_gets_two_curved_latents_that_carry_over_to_unseen_frames() {
    assert_eq!((CUBE.settings().kernel, CUBE.settings().dim), (Some(KernelKind::Gaussian), Some(2)));
    let unseen = scenes::cube(400, 32, 9);
    assert!(worst_r2(&CUBE.embed(&unseen.frames).unwrap(), &unseen.states) > 0.95);
}

#[test]
fn linear_dynamics_are_told_from_the_noise_that_they_are_seen_through() {
    let matrix = dmatrix![0.9, 0.3; -0.3, 0.85];
    let truth = LinearPrior::new(
        matrix.clone(),
        &dmatrix![0.1, 0.03; 0.03, 0.1],
        DMatrix::identity(2, 2),
        Gaussian::isotropic(dvector![0.0, 0.0], 1.0),
    )
    .unwrap();
    let mut normal = normals(1);
    let seen = truth.sample(8000, &mut StdRng::seed_from_u64(2)).map(|value| value + 0.5 * normal());
    let (learned, noise) = LinearPrior::fit(&[seen], 1).unwrap();
    assert!((learned.step.matrix - matrix).amax() < 0.03);
    assert!((noise - DMatrix::identity(2, 2) * 0.25).amax() < 0.03);
    let growing = DMatrix::from_fn(100, 1, |t, _| 1.05f64.powi(t as i32));
    assert!(LinearPrior::fit(&[growing], 2).unwrap().0.stationary().is_ok());
}

#[test]
fn awkward_data_gives_a_sound_model() {
    let series = rhythm(200, 0.05, 1).0;
    let padded = |t: usize| [series.frame::<f64>(t), vec![0.0, series.frame::<f64>(t)[0]]].concat();
    let repeated =
        Sequence::concat(&(0..60).map(|t| FLAG.slice(t / 20..t / 20 + 1)).collect::<Vec<_>>()).unwrap();
    let cases = [
        (
            "a constant channel and a duplicated one",
            vec![Sequence::new((0..200).flat_map(padded).collect::<Vec<_>>(), &[6]).unwrap()],
        ),
        ("a black border", vec![scenes::cube(120, 16, 1).frames]),
        ("one channel", vec![Sequence::new(series.to_rows().column(0).as_slice().to_vec(), &[]).unwrap()]),
        (
            "a pure tone",
            vec![
                Sequence::new((0..300).map(|t| (f64::from(t) / 5.0).sin()).collect::<Vec<_>>(), &[]).unwrap(),
            ],
        ),
        ("thirty frames", vec![FLAG.slice(0..30)]),
        ("six frames", vec![FLAG.slice(0..6)]),
        ("six rows", vec![series.slice(0..6)]),
        ("repeated frames", vec![repeated]),
        ("many short sequences", (0..60).map(|i| series.slice(3 * i..3 * i + 3)).collect()),
        ("huge units", vec![altered(&series, |_, _, value| value * 1e100)]),
        ("tiny units", vec![altered(&series, |_, _, value| value * 1e-100)]),
        (
            "gaps",
            vec![altered(&series, |t, i, value| {
                if (t + 3 * i) % 7 == 0 || (90..110).contains(&t) { f64::NAN } else { value }
            })],
        ),
        (
            "lost pixels",
            vec![altered(&FLAG.slice(0..40), |t, i, value| if i < 90 || t == 7 { f64::NAN } else { value })],
        ),
        (
            "one late step",
            vec![Sequence::new((0..100).map(|t| f64::from(t > 95)).collect::<Vec<_>>(), &[]).unwrap()],
        ),
    ];
    for (name, sequences) in cases {
        println!("{name}");
        for dynamics in [None, Some(DynamicsKind::Successors), Some(DynamicsKind::Gpdm)] {
            assert_sound(
                &Model::fit(&sequences, &Settings { dynamics, ..Settings::default() }).unwrap(),
                &sequences[0],
            );
        }
    }
}

#[test]
fn hopeless_data_and_settings_get_a_message_with_the_cause() {
    let series = rhythm(50, 0.05, 1).0;
    let settings = |change: fn(&mut Settings)| {
        let mut settings = Settings::default();
        change(&mut settings);
        settings
    };
    let cases = [
        (vec![series.slice(0..1)], settings(|_| ()), "has 1 frame"),
        (vec![altered(&FLAG.slice(0..20), |_, _, _| 7.0)], settings(|_| ()), "constant"),
        (vec![series.clone()], settings(|settings| settings.inputs = vec!["9".into()]), "9"),
        (vec![FLAG.clone()], settings(|settings| settings.period = vec![7.0]), "--period needs a series"),
        (
            vec![altered(&series, |_, i, value| if i == 2 { f64::NAN } else { value })],
            settings(|_| ()),
            "channel 2 is always missing",
        ),
        (
            vec![altered(&series, |t, i, value| if (t, i) == (7, 1) { f64::INFINITY } else { value })],
            settings(|_| ()),
            "frame 7, channel 1 is infinite",
        ),
        (vec![series.clone(), scenes::roll(50, 1).frames], settings(|_| ()), "3 channels"),
        (vec![series.clone()], settings(|settings| settings.dim = Some(1000)), "past the limit"),
        (vec![series.clone()], settings(|settings| settings.lambda = Some(f64::NAN)), "past the limit"),
        (
            vec![series.clone()],
            settings(|settings| (settings.paper, settings.order) = (true, Some(2))),
            "--order has no meaning with --paper",
        ),
        (vec![FLAG.clone()], settings(|settings| settings.budget = Some(0.001)), "--budget"),
    ];
    for (sequences, settings, words) in cases {
        let message = Model::fit(&sequences, &settings).unwrap_err().to_string();
        assert!(message.contains(words), "{message:?} lacks {words:?}");
    }
}

#[test]
fn no_transition_is_learned_across_sequences() {
    // Each clip climbs steadily, and ends far from where the next one starts.
    let clip = |len: usize, start: f64| {
        Sequence::new(
            (0..len).map(|t| start + 0.1 * t as f64 + 1e-3 * (t as f64).sin()).collect::<Vec<_>>(),
            &[],
        )
        .unwrap()
    };
    for dynamics in [DynamicsKind::Linear, DynamicsKind::Gpdm] {
        let settings =
            Settings { dynamics: Some(dynamics), kernel: Some(KernelKind::Linear), ..Settings::default() };
        let forecast = Model::fit(&[clip(40, 0.0), clip(7, 50.0), clip(113, -30.0)], &settings)
            .unwrap()
            .forecast(&clip(40, 0.0), 1)
            .unwrap();
        let (mean, std) = (forecast.mean.frame::<f64>(0)[0], forecast.std.frame::<f64>(0)[0]);
        assert!((mean - 4.0).abs() < 0.1 && std < 0.3, "{dynamics:?}: {mean} ± {std}");
    }
}

#[test]
fn an_offset_moves_the_results_and_not_the_latents() {
    let roll = scenes::roll(500, 3).frames;
    let moved = altered(&roll, |_, _, value| value + 1000.0);
    let [(latents, smoothed), (moved_latents, moved_smoothed)] = [&roll, &moved].map(|frames| {
        let model = fit(frames);
        (model.embed(frames).unwrap(), model.smooth(frames).unwrap().mean.to_rows())
    });
    assert!((latents - moved_latents).amax() < 1e-2);
    assert!((moved_smoothed.add_scalar(-1000.0) - smoothed).amax() < 1e-2);
}

#[test]
fn reported_settings_and_any_number_of_threads_give_the_same_model() {
    for frames in [scenes::cube(500, 16, 4).frames, rhythm(400, 0.05, 2).0, FLAG.slice(0..60)] {
        let model = with_threads(1, || fit(&frames));
        let again = with_threads(1, || Model::fit(std::slice::from_ref(&frames), model.settings()).unwrap());
        let saved = |model: &Model| without_rivals(&model.to_bytes().unwrap());
        assert!(saved(&model) == saved(&again), "{}", model.settings());
        let threaded = with_threads(3, || fit(&frames));
        assert_eq!(model.settings().to_string(), threaded.settings().to_string());
        let (ours, theirs) = (model.embed(&frames).unwrap(), threaded.embed(&frames).unwrap());
        assert!((&ours - theirs).amax() < 1e-3 * ours.amax());
    }
}

#[test]
fn a_long_series_is_learned_from_landmarks_and_a_bounded_number_of_frames() {
    let roll = scenes::roll(80_000, 5);
    let model = fit(&roll.frames);
    assert!(model.summary().frames_kept <= 12_000 && model.to_bytes().unwrap().len() < 5_000_000);
    assert!(worst_r2(&model.embed(&roll.frames).unwrap(), &roll.states) > 0.98);
}

#[test]
fn past_its_budget_a_model_keeps_stretches() {
    let model =
        Model::fit(std::slice::from_ref(&FLAG), &Settings { budget: Some(0.2), ..Settings::default() })
            .unwrap();
    assert!((30..=200_000 / FLAG.width()).contains(&model.summary().frames_kept));
    assert_sound(&model, &FLAG.slice(0..10));
}

#[test]
fn a_gpdm_keeps_its_rhythm_with_or_without_a_refined_path() {
    let (seen, clean) = rhythm(400, 0.02, 1);
    for (order, refine_path) in [(1, false), (2, false), (2, true)] {
        let settings = Settings {
            dynamics: Some(DynamicsKind::Gpdm),
            order: Some(order),
            refine_path,
            ..Settings::default()
        };
        let sample = Model::fit(std::slice::from_ref(&seen), &settings)
            .unwrap()
            .sample(2000, &mut StdRng::seed_from_u64(1))
            .unwrap();
        let late = sample.slice(1600..2000);
        let pace = |frames: &Sequence| scenes::error(&frames.slice(0..397), &frames.slice(3..400));
        let (size, pace) = (
            (late.to_rows().row_variance().sum() / clean.to_rows().row_variance().sum()).sqrt(),
            pace(&late) / pace(&clean),
        );
        assert!(
            (0.8..1.2).contains(&size) && (0.8..1.2).contains(&pace),
            "order {order}: size {size}, pace {pace}"
        );
    }
}
