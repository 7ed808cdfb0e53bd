//! Classes.

use framefold::{Classifier, Ranking, Sequence, Settings};

use crate::support::{altered, normals, reversed, rhythm};

fn trained(examples: impl Iterator<Item = (String, Sequence)>) -> Classifier {
    Classifier::fit(&examples.collect::<Vec<_>>(), &Settings::default()).unwrap()
}

/// Noise with a bump, which is early or late.
fn bump(class: u64, seed: u64, noise: f64) -> (String, Sequence) {
    let mut normal = normals(seed);
    let centre = [20.0, 40.0][class as usize] + 2.0 * normal();
    let values: Vec<f64> =
        (0..60).map(|t| (-((f64::from(t) - centre) / 4.0).powi(2)).exp() + noise * normal()).collect();
    (["early", "late"][class as usize].into(), Sequence::new(values, &[1]).unwrap())
}

/// A resonance, whose damping is the class.
fn resonance(class: u64, seed: u64, len: usize) -> (String, Sequence) {
    let radius: f64 = [0.6, 0.95][class as usize];
    let mut normal = normals(seed);
    let mut values = vec![0.0; 2];
    for t in 0..len + 48 {
        values.push(1.84 * radius * values[t + 1] - radius * radius * values[t] + normal());
    }
    (radius.to_string(), Sequence::new(values.split_off(50), &[1]).unwrap())
}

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
    trained((0..24).map(|seed| example(seed as usize % 3, seed)))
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
fn the_evidence_sees_where_a_thing_happens_even_from_one_example() {
    let many = trained((0..20).map(|seed| bump(seed % 2, seed, 0.1)));
    let one = trained((0..2).map(|seed| bump(seed, seed, 0.1)));
    assert_eq!((many.validation_accuracy(), one.validation_accuracy()), (Some(1.0), None));
    for (label, frames) in (100..120).map(|seed| bump(seed % 2, seed, 0.1)) {
        for Ranking { classes, .. } in [&many, &one].map(|classifier| classifier.classify(&frames).unwrap()) {
            assert!(
                classes[0].label == label && classes[0].log_evidence > classes[1].log_evidence,
                "{classes:?}"
            );
        }
    }
}

#[test]
fn short_pieces_are_labelled_from_long_recordings() {
    for count in [2, 8] {
        let classifier = trained((0..count).map(|seed| resonance(seed % 2, seed, 1500)));
        let right =
            |(label, frames): &(String, Sequence)| classifier.classify(frames).unwrap().label() == label;
        let hits = (100..140).map(|seed| resonance(seed % 2, seed, 80)).filter(right).count();
        assert!(hits >= 38, "{hits} of 40, from {count} recordings");
    }
}

#[test]
fn the_evidence_of_all_next_values_sums_to_one() {
    let scaled =
        |(label, frames): (String, Sequence)| (label, altered(&frames, |_, _, value| 7.0 * value + 100.0));
    let bumps = trained((0..20).map(|seed| scaled(bump(seed % 2, seed, 0.1))));
    let resonances = trained((0..20).map(|seed| scaled(resonance(seed % 2, seed, 60))));
    for (classifier, (label, frames)) in
        [(bumps, scaled(bump(0, 50, 0.1))), (resonances, scaled(resonance(1, 50, 60)))]
    {
        let evidence = |ranking: Ranking| {
            ranking.classes.into_iter().find(|class| class.label == label).unwrap().log_evidence
        };
        let past = evidence(classifier.classify(&frames.slice(0..19)).unwrap());
        let last = frames.frame::<f64>(18)[0];
        let longer = |step: i32| {
            altered(
                &frames.slice(0..20),
                |t, _, value| if t < 19 { value } else { last + 0.4 * f64::from(step) },
            )
        };
        let rankings = classifier.classify_all(&(-200..200).map(longer).collect::<Vec<_>>()).unwrap();
        let mass: f64 = rankings.into_iter().map(|ranking| 0.4 * (evidence(ranking) - past).exp()).sum();
        assert!((mass - 1.0).abs() < 0.005, "{label}: {mass}");
    }
}

#[test]
fn posteriors_match_the_accuracy_where_classes_overlap() {
    let classifier = trained((0..150).map(|seed| bump(seed % 2, seed, 1.5)));
    let (labels, sequences): (Vec<_>, Vec<_>) = (1000..1400).map(|seed| bump(seed % 2, seed, 1.5)).unzip();
    let rankings = classifier.classify_all(&sequences).unwrap();
    let accuracy = rankings.iter().zip(&labels).filter(|(ranking, label)| ranking.label() == *label).count()
        as f64
        / 400.0;
    let claimed = rankings.iter().map(|ranking| ranking.classes[0].posterior).sum::<f64>() / 400.0;
    assert!(
        (0.65..0.92).contains(&accuracy) && (claimed - accuracy).abs() < 0.07,
        "{claimed} against {accuracy}"
    );
}

#[test]
fn constant_and_binary_channels_do_no_harm_and_the_models_still_label() {
    let with_switches = |(label, frames): (String, Sequence)| {
        let row = |(t, value): (usize, f64)| [value, 5.0, f64::from(t % 50 == 7)];
        let values: Vec<f64> =
            frames.values().to_vec::<f64>().into_iter().enumerate().flat_map(row).collect();
        (label, Sequence::new(values, &[3]).unwrap())
    };
    let classifier = trained((0..12).map(|seed| with_switches(resonance(seed % 2, seed, 100))));
    let apart = Classifier::from_models(
        classifier.labels().iter().cloned().zip(classifier.models().to_vec()).collect(),
    )
    .unwrap();
    for (label, frames) in (50..56).map(|seed| with_switches(resonance(seed % 2, seed, 100))) {
        assert_eq!(classifier.classify(&frames).unwrap().label(), label);
        assert_eq!(apart.classify(&frames).unwrap().label(), label);
    }
}

#[test]
fn noise_fits_no_class() {
    let noise: Vec<f64> = std::iter::repeat_with(normals(1)).take(200).collect();
    assert!(!classifier().classify(&Sequence::new(noise, &[4]).unwrap()).unwrap().fits);
}
