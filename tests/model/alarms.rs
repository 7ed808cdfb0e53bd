//! Alarms.

use framefold::{Cause, Detection, FALSE_ALARM_RATE, Place, Sequence};

use crate::support::{FLAG, FLAG_MODEL, altered, fit, normals, reversed, rhythm};

fn share(alarms: &[bool]) -> f64 {
    alarms.iter().filter(|&&alarm| alarm).count() as f64 / alarms.len() as f64
}

/// xₜ = memory · xₜ₋₁ + noise.
fn autoregression(memory: f64, len: usize, seed: u64) -> Sequence {
    let mut normal = normals(seed);
    let values = std::iter::successors(Some(0.0), |last| Some(memory * last + normal()));
    Sequence::new(values.take(len).collect::<Vec<f64>>(), &[1]).unwrap()
}

#[test]
fn the_rate_asked_for_is_the_rate_given_in_a_file_and_in_a_stream() {
    for memory in [0.0, 0.9] {
        let model = fit(&autoregression(memory, 4000, 1));
        let normal = autoregression(memory, 20_000, 2);
        // A few thousand rows show little of the far tail, so there the threshold errs high.
        for (rate, least) in [(0.002, 0.1), (0.1, 0.33)] {
            for Detection { alarms, .. } in
                [model.detect(&normal, rate), model.detector(rate).unwrap().push(&normal)].map(Result::unwrap)
            {
                assert!(
                    (least..3.0).contains(&(share(&alarms) / rate)),
                    "{memory}: {} for {rate}",
                    share(&alarms)
                );
            }
        }
    }
}

#[test]
fn a_trend_that_goes_on_is_no_fault_even_under_a_larger_season() {
    for (slope, season) in [(0.05, 0.0), (0.01, 8.0)] {
        let rising = altered(&autoregression(0.5, 3000, 1), |t, _, value| {
            value + slope * t as f64 + season * (t as f64 / 4.0).sin()
        });
        let detection =
            fit(&rising.slice(0..1000)).detect(&rising.slice(1000..3000), FALSE_ALARM_RATE).unwrap();
        assert!(share(&detection.alarms) < 0.02, "{:?}", detection.events);
    }
}

#[test]
fn a_faulty_sensor_is_one_event_that_names_its_channel() {
    let mut train = rhythm(2000, 0.1, 1).0;
    train.source.channels = Some(["a", "b", "c", "d"].map(String::from).into());
    let model = fit(&train);
    let faulty =
        altered(&rhythm(600, 0.1, 2).0, |t, i, value| value + f64::from(i == 3 && (300..340).contains(&t)));
    let whole = model.detect(&faulty, 1e-5).unwrap();
    let live = model.detector(1e-5).unwrap().push(&faulty).unwrap();
    for (detection, last) in [(&whole, 345), (&live, 365)] {
        let [event] = detection.events.as_slice() else { panic!("{:?}", detection.events) };
        assert!((299..=300).contains(&event.first) && (339..last).contains(&event.last), "{event}");
        assert!(matches!(&event.place, Place::Channels(names) if names[0] == "d"), "{event}");
        assert!(
            detection
                .scores
                .iter()
                .zip(&detection.alarms)
                .all(|(&score, &alarm)| alarm == (score > detection.threshold))
        );
    }
    let mut detector = model.detector(1e-5).unwrap();
    let by_rows: Vec<f64> =
        (0..600).flat_map(|t| detector.push(&faulty.slice(t..t + 1)).unwrap().scores).collect();
    assert_eq!(by_rows, live.scores);
}

#[test]
fn a_stuck_sensor_is_too_calm() {
    let stuck = altered(
        &autoregression(0.5, 600, 2),
        |t, _, value| if (200..300).contains(&t) { 0.2 } else { value },
    );
    let detection = fit(&autoregression(0.5, 2000, 1)).detect(&stuck, 1e-4).unwrap();
    assert!(share(&detection.alarms[200..300]) > 0.8, "{:?}", detection.events);
    assert!(detection.events.iter().all(|event| event.cause == Cause::Calm), "{:?}", detection.events);
}

#[test]
fn constant_binary_and_rarely_changing_channels_are_fitted_and_watched() {
    let plant = |len: usize, seed: u64| {
        let level = autoregression(0.9, len, seed).values().to_vec::<f64>();
        let row = |t: usize| {
            [level[t], 3.0, f64::from(t % 40 < 20), f64::from(t % 250 == 99), f64::from(t % 40 >= 20), 0.0]
        };
        Sequence::new((0..len).flat_map(row).collect::<Vec<f64>>(), &[6]).unwrap()
    };
    let model = fit(&plant(800, 1));
    let moved = altered(&plant(500, 2), |t, i, value| value + f64::from(i == 1 && (400..420).contains(&t)));
    let Detection { scores, alarms, events, .. } = model.detect(&moved, FALSE_ALARM_RATE).unwrap();
    assert!(scores.iter().all(|score| score.is_finite()));
    assert!(share(&alarms[..390]) < 0.03 && share(&alarms[400..420]) == 1.0, "{events:?}");
    assert!(
        matches!(&events.last().unwrap().place, Place::Channels(names) if names[0] == "channel 1"),
        "{events:?}"
    );
}

#[test]
fn a_coarse_sensor_whose_last_digit_flickers_is_normal() {
    let gauge = |seed: u64| {
        let mut normal = normals(seed);
        let reading = |_| (32.0 + 0.33 * normal()).round() + 0.01 * normal();
        Sequence::new((0..600).map(reading).collect::<Vec<f64>>(), &[1]).unwrap()
    };
    let sunk = altered(&gauge(2), |t, _, value| value - 2.0 * f64::from(t >= 500));
    let Detection { alarms, events, .. } = fit(&gauge(1)).detect(&sunk, FALSE_ALARM_RATE).unwrap();
    assert!(share(&alarms[..480]) < 0.03 && share(&alarms[500..]) > 0.9, "{events:?}");
}

#[test]
fn a_switch_that_never_moved_in_training_is_a_fault_when_it_does() {
    let off = Sequence::new(vec![0.0; 300], &[1]).unwrap();
    let thrown = altered(&off, |t, _, _| f64::from((100..110).contains(&t)));
    let alarms = fit(&off).detect(&thrown, FALSE_ALARM_RATE).unwrap().alarms;
    assert!(share(&alarms[..100]) == 0.0 && share(&alarms[100..110]) == 1.0, "{alarms:?}");
}

#[test]
fn a_faint_object_on_still_ground_is_seen_while_leaves_move_elsewhere() {
    let yard = |len: usize, seed: u64| {
        let mut normal = normals(seed);
        let pixel = |i: usize| 120.0 + (i % 7) as f64 + normal() * if i % 1024 < 320 { 40.0 } else { 1.0 };
        Sequence::new((0..len * 1024).map(pixel).collect::<Vec<f64>>(), &[32, 32]).unwrap()
    };
    let is_object = |t: usize, i: usize| {
        (20..30).contains(&t) && (22..26).contains(&(i / 32)) && (8..12).contains(&(i % 32))
    };
    let watched = altered(&yard(50, 2), |t, i, value| value + 25.0 * f64::from(is_object(t, i)));
    let events = fit(&yard(150, 1)).detect(&watched, FALSE_ALARM_RATE).unwrap().events;
    let [event] = events.as_slice() else { panic!("{events:?}") };
    assert!((event.first, event.last) == (20, 29), "{event}");
    assert!(matches!(event.place, Place::Rectangle([6..=9, 20..=23, 3..=7, 3..=7])), "{event}");
}

#[test]
fn a_frozen_picture_is_too_calm() {
    let frames: Vec<_> = (0..60).map(|t: usize| t.min(30)).map(|t| FLAG.slice(t..t + 1)).collect();
    let detection = FLAG_MODEL.detect(&Sequence::concat(&frames).unwrap(), FALSE_ALARM_RATE).unwrap();
    assert!(
        share(&detection.alarms[..30]) == 0.0 && share(&detection.alarms[35..]) == 1.0,
        "{:?}",
        detection.events
    );
    assert_eq!(detection.events[0].cause, Cause::Calm);
}

#[test]
fn video_alarms_catch_a_wrong_look_and_a_wrong_motion() {
    let normal = FLAG.slice(0..80);
    let calm = FLAG_MODEL.detect(&normal, FALSE_ALARM_RATE).unwrap();
    assert!(calm.events.is_empty(), "{:?} {:.1?}", calm.events, calm.scores);

    let blotted = altered(&normal, |t, i, value| {
        if (30..40).contains(&t) && (8..12).contains(&(i / 108)) && (20..24).contains(&(i / 3 % 36)) {
            0.0
        } else {
            value
        }
    });
    let event = FLAG_MODEL.detect(&blotted, FALSE_ALARM_RATE).unwrap().events.remove(0);
    assert!(event.first == 30 && event.cause == Cause::Appearance, "{event}");
    assert!(matches!(event.place, Place::Rectangle([18..=21, 6..=9, 3..=8, 3..=8])), "{event}");

    let rewound = Sequence::concat(&[normal.slice(0..40), reversed(&normal.slice(10..39))]).unwrap();
    let alarms = FLAG_MODEL.detect(&rewound, FALSE_ALARM_RATE).unwrap().alarms;
    assert!(!alarms[..40].contains(&true) && alarms[40], "{alarms:?}");
}
