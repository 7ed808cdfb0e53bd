//! Classes and alarms.

use framefold::{Cause, Classifier, FALSE_ALARM_RATE, Place, Ranking, Sequence, Settings};

use crate::support::{FLAG, FLAG_MODEL, altered, fit, normals, reversed, rhythm};

/// Three rhythms that differ only in how they move, in examples of unequal length.
fn example(class: usize, seed: u64) -> (String, Sequence) {
    let frames = rhythm(40 + seed as usize % 17, 0.1, seed).0;
    let (label, frames) = [
        ("forwards", frames.clone()),
        ("backwards", reversed(&frames)),
        ("mirrored", altered(&frames, |_, i, value| if i == 2 { -value } else { value })),
    ][class]
        .clone();
    (label.into(), frames)
}

fn classifier() -> Classifier {
    Classifier::fit(
        &(0..24).map(|seed| example(seed as usize % 3, seed)).collect::<Vec<_>>(),
        &Settings::default(),
    )
    .unwrap()
}

#[test]
fn a_saved_classifier_labels_unseen_sequences_with_or_without_gaps() {
    let classifier = Classifier::from_bytes(classifier().to_bytes().unwrap()).unwrap();
    for (label, frames) in (100..115).map(|seed| example(seed as usize % 3, seed)) {
        for frames in [
            altered(&frames, |t, i, value| if t % 9 == 4 || (t + i) % 11 == 0 { f64::NAN } else { value }),
            frames,
        ] {
            let ranking = classifier.classify(&frames).unwrap();
            assert!(ranking.label() == label && ranking.fits, "{label}: {ranking:?}");
            assert!((ranking.classes.iter().map(|class| class.posterior).sum::<f64>() - 1.0).abs() < 1e-9);
            assert!((0.5..0.9999).contains(&ranking.classes[0].posterior), "{ranking:?}");
        }
    }
}

#[test]
fn a_sequence_gets_the_same_evidence_alone_and_among_others_of_any_length() {
    let classifier = classifier();
    let sequences: Vec<_> =
        (0..21).map(|i| example(i % 3, 100 + i as u64).1.slice(0..1 + 7 * i % 40)).collect();
    let evidence =
        |ranking: &Ranking| ranking.classes.iter().map(|class| class.log_evidence).collect::<Vec<_>>();
    for (sequence, together) in sequences.iter().zip(classifier.classify_all(&sequences).unwrap()) {
        assert!(evidence(&together).iter().all(|evidence| evidence.is_finite()));
        assert_eq!(evidence(&together), evidence(&classifier.classify(sequence).unwrap()));
    }
}

#[test]
fn a_classifiers_evidence_is_that_of_its_models() {
    let (classifier, (label, frames)) = (classifier(), example(0, 100));
    let model = &classifier.models()[classifier.labels().iter().position(|own| *own == label).unwrap()];
    let (quick, filtered) =
        (classifier.classify(&frames).unwrap().classes[0].log_evidence, model.log_evidence(&frames).unwrap());
    assert!((quick - filtered).abs() < 0.01 * frames.len() as f64, "{quick} against {filtered}");
}

#[test]
fn noise_fits_no_class() {
    let noise: Vec<f64> = std::iter::repeat_with(normals(1)).take(200).collect();
    assert!(!classifier().classify(&Sequence::new(noise, &[4]).unwrap()).unwrap().fits);
}

#[test]
fn a_faulty_sensor_is_one_event_that_names_its_channel() {
    let mut train = rhythm(2000, 0.1, 1).0;
    train.source.channels = Some(["a", "b", "c", "d"].map(String::from).into());
    let (model, normal) = (fit(&train), rhythm(5000, 0.1, 2).0);
    let share = |rate: f64| {
        model.detect(&normal, rate).unwrap().alarms.iter().filter(|&&alarm| alarm).count() as f64 / 5000.0
    };
    assert!(
        share(FALSE_ALARM_RATE) < 0.005 && (0.03..0.2).contains(&share(0.1)),
        "{} and {}",
        share(FALSE_ALARM_RATE),
        share(0.1)
    );

    let faulty =
        altered(&normal.slice(0..300), |t, i, value| value + f64::from(i == 3 && (100..140).contains(&t)));
    let detection = model.detect(&faulty, 1e-4).unwrap();
    let [event] = detection.events.as_slice() else { panic!("{:?}", detection.events) };
    assert!(event.first == 100 && (139..165).contains(&event.last), "{event}");
    assert!(matches!(&event.place, Place::Channels(names) if names[0] == "d"), "{event}");

    let mut detector = model.detector(1e-4).unwrap();
    let streamed: Vec<f64> =
        (0..300).flat_map(|t| detector.push(&faulty.slice(t..t + 1)).unwrap().scores).collect();
    assert_eq!(streamed, detection.scores);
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
