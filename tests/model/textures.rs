//! Samples of video.

use std::sync::{Arc, LazyLock, Mutex};

use framefold::nalgebra::DMatrix;
use framefold::{Camera, Model, Observer, Progress, SampleOptions, Sequence, Settings, scenes};

use crate::support::{FLAG, FLAG_MODEL, with_threads};

fn sample(model: &Model, options: SampleOptions) -> Sequence {
    model.sample_with(&options).unwrap().frames
}

/// The size of each step.
fn steps(frames: &Sequence) -> DMatrix<f64> {
    DMatrix::from_fn(frames.len() - 1, 1, |t, _| {
        scenes::error(&frames.slice(t..t + 1), &frames.slice(t + 1..t + 2))
    })
}

/// The index of the nearest source frame to each frame, and the distance to it.
fn nearest(frames: &Sequence, source: &Sequence) -> Vec<(usize, f64)> {
    let best = |t: usize| {
        (0..source.len())
            .map(|s| (s, scenes::error(&frames.slice(t..t + 1), &source.slice(s..s + 1))))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap()
    };
    (0..frames.len()).map(best).collect()
}

fn assert_moves_like_the_source(frames: &Sequence, speed: f64) {
    let (ours, theirs) = (steps(frames) / speed, steps(&FLAG));
    assert!(
        (0.8..1.2).contains(&(ours.mean() / theirs.mean())),
        "a mean step of {} against {}",
        ours.mean(),
        theirs.mean()
    );
    assert!(ours.max() < 1.25 * theirs.max() && ours.min() > 0.5 * theirs.min());
}

#[test]
fn a_texture_moves_like_its_source_and_tours_it() {
    let frames = sample(&FLAG_MODEL, SampleOptions { frames: 600, ..SampleOptions::default() });
    assert_eq!(
        (frames.shape(), frames.values().depth(), frames.source.frame_rate),
        (FLAG.shape(), FLAG.values().depth(), Some(25.0))
    );
    assert_moves_like_the_source(&frames, 1.0);
    let visited: std::collections::HashSet<usize> =
        nearest(&frames, &FLAG).into_iter().map(|(index, _)| index).collect();
    assert!(visited.len() > FLAG.len() * 2 / 3);
}

#[test]
fn a_loop_of_any_length_closes_without_a_seam() {
    for (frames, speed) in [(15, 1.0), (52, 1.0), (700, 1.0), (90, 0.5)] {
        let looped =
            sample(&FLAG_MODEL, SampleOptions { frames, speed, looped: true, ..SampleOptions::default() });
        assert_eq!(looped.len(), frames);
        assert_moves_like_the_source(&Sequence::concat(&[looped.clone(), looped]).unwrap(), speed);
    }
}

#[test]
fn a_sample_can_be_slowed_and_can_continue_a_clip() {
    assert_moves_like_the_source(
        &sample(&FLAG_MODEL, SampleOptions { speed: 0.5, ..SampleOptions::default() }),
        0.5,
    );
    let past = scenes::flag(30, 24, 15.0, 5).frames;
    let continued = sample(
        &FLAG_MODEL,
        SampleOptions { frames: 40, from: Some(past.clone()), ..SampleOptions::default() },
    );
    assert_moves_like_the_source(&Sequence::concat(&[past, continued]).unwrap(), 1.0);
}

#[test]
fn a_higher_temperature_jumps_more_often() {
    let fading = |temperature| {
        nearest(&sample(&FLAG_MODEL, SampleOptions { temperature, ..SampleOptions::default() }), &FLAG)
            .iter()
            .filter(|(_, distance)| *distance > 0.0)
            .count()
    };
    assert!(fading(4.0) > fading(0.3));
}

#[test]
fn a_seed_gives_one_video_at_any_thread_count() {
    let draw = |threads, seed| {
        with_threads(threads, || {
            sample(
                &Model::fit_for_sampling(std::slice::from_ref(&FLAG), &Settings::default()).unwrap(),
                SampleOptions { seed, looped: true, ..SampleOptions::default() },
            )
        })
    };
    assert!(draw(1, 1).values().bytes() == draw(3, 1).values().bytes());
    assert!(draw(1, 1).values().bytes() != draw(1, 2).values().bytes());
}

#[test]
fn regions_that_move_on_their_own_make_frames_that_the_source_never_held() {
    let other = scenes::flag(200, 24, 11.0, 2).frames;
    let sky = vec![200u8; 12 * 36 * 3];
    let stacked = Sequence::new(
        (0..200)
            .flat_map(|t| [FLAG.frame::<u8>(t), sky.clone(), other.frame(t)].concat())
            .collect::<Vec<_>>(),
        &[60, 36, 3],
    )
    .unwrap();
    let model = Model::fit_for_sampling(std::slice::from_ref(&stacked), &Settings::default()).unwrap();
    let frames = sample(&model, SampleOptions { frames: 100, regions: true, ..SampleOptions::default() });
    let top = Sequence::new(
        (0..100).flat_map(|t| frames.frame::<u8>(t)[..FLAG.width()].to_vec()).collect::<Vec<_>>(),
        FLAG.shape(),
    )
    .unwrap();
    let novelty = |frames: &Sequence, source: &Sequence| {
        nearest(frames, source).iter().map(|(_, distance)| distance).sum::<f64>() / 100.0
    };
    let (whole, part) = (novelty(&frames, &stacked), novelty(&top, &FLAG));
    assert!(whole > 1.0 && part < 0.3, "{whole} and {part}");
    assert_moves_like_the_source(&top, 1.0);
}

#[derive(Default)]
struct Notes(Mutex<String>);

impl Observer for Notes {
    fn advance(&self, _: &str, _: usize, _: usize) {}
    fn note(&self, text: &str) {
        self.0.lock().unwrap().push_str(text);
    }
    fn cancelled(&self) -> bool {
        false
    }
}

/// A texture of the clip, and what was said of it.
fn texture(clip: &Sequence, options: SampleOptions) -> (Sequence, String) {
    let notes = Arc::new(Notes::default());
    let settings = Settings { progress: Progress::new(notes.clone()), ..Settings::default() };
    let frames = sample(&Model::fit_for_sampling(std::slice::from_ref(clip), &settings).unwrap(), options);
    (frames, notes.0.lock().unwrap().clone())
}

fn of_length(frames: usize) -> SampleOptions {
    SampleOptions { frames, ..SampleOptions::default() }
}

/// Grey frames, given the value at each time, row and column.
fn drawn(frames: usize, [height, width]: [usize; 2], value: impl Fn(f64, f64, f64) -> f64) -> Sequence {
    let pixel =
        |i: usize| value((i / width / height) as f64, (i / width % height) as f64, (i % width) as f64) as u8;
    Sequence::new((0..frames * height * width).map(pixel).collect::<Vec<_>>(), &[height, width]).unwrap()
}

fn disc(y: f64, x: f64, radius: f64) -> f64 {
    (radius - y.hypot(x)).clamp(0.0, 1.0)
}

/// How much the bottom sixth of the picture changes over time.
fn unrest(frames: &Sequence) -> f64 {
    frames.to_rows().columns_range(frames.width() * 5 / 6..).row_variance().mean().sqrt()
}

static HAND_HELD: LazyLock<Sequence> = LazyLock::new(|| scenes::summit(70, 64, 0.04, 1).frames);

#[test]
fn a_hand_held_clip_gives_a_steady_texture_unless_the_camera_is_kept() {
    let (steady, notes) = texture(&HAND_HELD, of_length(60));
    assert_eq!(steady.shape(), HAND_HELD.shape());
    assert!(notes.contains("the camera moves") && notes.contains("2 regions"), "{notes}");
    assert!(unrest(&steady) < 0.2 * unrest(&HAND_HELD), "{} of {}", unrest(&steady), unrest(&HAND_HELD));
    // The sky at the top is smooth, so it shows the exposure, and would show an empty border.
    let sky = |frames: &Sequence| frames.to_rows().columns(0, 3 * 96).column_mean().variance().sqrt();
    assert!(sky(&steady) < 0.2 * sky(&HAND_HELD), "{} of {}", sky(&steady), sky(&HAND_HELD));

    let (kept, notes) = texture(&HAND_HELD, SampleOptions { camera: Camera::Kept, ..of_length(60) });
    assert!(unrest(&kept) > 0.6 * unrest(&HAND_HELD) && !notes.contains("camera"), "{notes}");
}

#[test]
fn a_clip_from_a_tripod_is_left_as_it_is_and_the_share_of_new_frames_is_true() {
    // A body that turns on a plain ground must not pass for the camera's motion either.
    for clip in [scenes::summit(70, 48, 0.0, 1).frames, scenes::cube(70, 48, 1).frames] {
        let (frames, notes) = texture(&clip, SampleOptions { regions: false, ..of_length(100) });
        let new = nearest(&frames, &clip).iter().filter(|(_, distance)| *distance > 0.0).count();
        assert!(
            new < 60 && notes.contains(&format!(" {new}% ")) && !notes.contains("camera"),
            "{new}: {notes}"
        );
    }
}

#[test]
fn a_pan_that_never_comes_back_is_named() {
    let wide = scenes::summit(1, 240, 0.0, 1).frames.frame::<f64>(0);
    for (pace, outcome) in [(0.5, "frames that hold that view"), (3.0, "joins will show")] {
        let pan =
            drawn(80, [48, 64], |t, y, x| wide[3 * ((190 + y as usize) * 360 + (x + pace * t) as usize) + 1]);
        let notes = texture(&pan, of_length(10)).1;
        assert!(notes.contains("pans and does not come back") && notes.contains(outcome), "{notes}");
    }
}

#[test]
fn joins_and_slowed_frames_show_a_moving_body_once() {
    // The orbit widens, so no two turns line up. The loops are of about a whole number of turns.
    let clip = drawn(80, [64, 64], |t, y, x| {
        let (sine, cosine) = (0.3 * t).sin_cos();
        30.0 + 200.0 * disc(y - 32.0 - (10.0 + 0.1 * t) * sine, x - 32.0 - (10.0 + 0.1 * t) * cosine, 9.0)
    });
    let half_shown = |frames: &Sequence| {
        (0..frames.len())
            .map(|t| frames.frame::<u8>(t).iter().filter(|value| (80..180).contains(*value)).count())
            .max()
            .unwrap()
    };
    for (speed, looped) in [(1.0, false), (1.0, true), (0.5, false), (1.0 / 3.0, true)] {
        let frames = texture(&clip, SampleOptions { speed, looped, ..of_length(126) }).0;
        assert!(
            half_shown(&frames) < 2 * half_shown(&clip),
            "{} and {}",
            half_shown(&frames),
            half_shown(&clip)
        );
    }
}

#[test]
fn parts_that_move_in_step_or_by_turns_stay_together() {
    let swing = |t: f64, pace: f64| 8.0 * (pace * t + (0.05 * t).sin()).sin();
    let pair = |left: &dyn Fn(f64) -> f64, right: &dyn Fn(f64) -> f64| {
        let clip = drawn(150, [32, 64], |t, y, x| {
            200.0 * (disc(y - 16.0 - left(t), x - 14.0, 5.0) + disc(y - 16.0 - right(t), x - 50.0, 5.0))
        });
        texture(&clip, of_length(5)).1
    };
    assert!(pair(&|t| swing(t, 0.4), &|t| swing(t, 0.27)).contains("2 regions"));
    assert!(pair(&|t| swing(t, 0.4), &|t| swing(t + 4.0, 0.4)).contains("one path"));
    let turn = |t: f64, pace: f64| if (t / 25.0) % 2.0 < 1.0 { 8.0 * (pace * (t % 25.0)).sin() } else { 0.0 };
    assert!(pair(&|t| turn(t, 0.5), &|t| turn(t + 25.0, 0.75)).contains("one path"));
}

#[test]
fn a_saved_model_of_footage_is_small_and_loses_nothing() {
    let settings = Settings { dynamics: Some(framefold::DynamicsKind::Successors), ..Settings::default() };
    let model = Model::fit(std::slice::from_ref(&HAND_HELD), &settings).unwrap();
    let bytes = model.to_bytes().unwrap();
    // Its principal axes alone would be several times the size of the frames.
    assert!(bytes.len() < HAND_HELD.values().len(), "{} of {}", bytes.len(), HAND_HELD.values().len());
    let loaded = Model::from_bytes(bytes.clone()).unwrap();
    assert_eq!(loaded.embed(&HAND_HELD).unwrap(), model.embed(&HAND_HELD).unwrap());
    assert!(
        sample(&loaded, of_length(30)).values().bytes() == sample(&model, of_length(30)).values().bytes()
    );
    assert!(loaded.to_bytes().unwrap() == bytes);
}
