//! Samples of video.

use framefold::nalgebra::DMatrix;
use framefold::{Model, SampleOptions, Sequence, Settings, scenes};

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
