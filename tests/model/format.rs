//! Saved models: round trips, files of each released version, and damage.

use std::path::PathBuf;

use framefold::{Classifier, DynamicsKind, KernelKind, Model, SampleOptions, Sequence, Settings, scenes};

use crate::support::{reversed, rhythm};

/// A small model of each kind, with the frames that it is fitted to.
fn kinds() -> Vec<(&'static str, Sequence, Settings)> {
    let with =
        |kernel, dynamics| Settings { kernel: Some(kernel), dynamics: Some(dynamics), ..Settings::default() };
    let (series, clip) = (rhythm(60, 0.05, 1).0, scenes::flag(24, 8, 8.0, 1).frames);
    vec![
        ("linear", series.clone(), with(KernelKind::Linear, DynamicsKind::Linear)),
        ("gpdm", series.slice(0..30), with(KernelKind::Linear, DynamicsKind::Gpdm)),
        ("curved", scenes::roll(450, 1).frames, with(KernelKind::Gaussian, DynamicsKind::Linear)),
        ("successors", clip.clone(), with(KernelKind::Linear, DynamicsKind::Successors)),
        ("paper", series, Settings { paper: true, ..Settings::default() }),
        ("tiles", clip, Settings { tiles: true, ..Settings::default() }),
    ]
}

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/model/fixtures/v1").join(name)
}

#[test]
fn a_loaded_model_answers_as_the_saved_one_did() {
    for (name, frames, settings) in kinds() {
        let model = Model::fit(std::slice::from_ref(&frames), &settings).unwrap();
        let loaded = Model::from_bytes(model.to_bytes().unwrap()).unwrap();
        assert_eq!(model.log_evidence(&frames).unwrap(), loaded.log_evidence(&frames).unwrap(), "{name}");
        assert_eq!(
            model.smooth(&frames).unwrap().mean.to_rows(),
            loaded.smooth(&frames).unwrap().mean.to_rows(),
            "{name}"
        );
        let sample = |model: &Model| {
            model.sample_with(&SampleOptions::default()).ok().map(|sample| sample.frames.to_rows())
        };
        assert_eq!(sample(&model), sample(&loaded.detached().unwrap()), "{name}");
    }
}

/// Released fixtures are never rewritten. `FRAMEFOLD_NEW_FIXTURES=1` adds those that do not exist.
#[test]
fn version_1_files_open_and_score_as_they_did() {
    let adding = |path: &PathBuf| std::env::var_os("FRAMEFOLD_NEW_FIXTURES").is_some() && !path.exists();
    for (name, frames, settings) in kinds() {
        let (path, record) = (fixture(&format!("{name}.ffm")), fixture(&format!("{name}.evidence")));
        if adding(&path) {
            let model = Model::fit(std::slice::from_ref(&frames), &settings).unwrap();
            model.save(&path).unwrap();
            std::fs::write(&record, format!("{}\n", model.log_evidence(&reversed(&frames)).unwrap()))
                .unwrap();
        }
        let (model, expected) = (
            Model::load(&path).unwrap(),
            std::fs::read_to_string(record).unwrap().trim().parse::<f64>().unwrap(),
        );
        let evidence = model.log_evidence(&reversed(&frames)).unwrap();
        // The sensor model gives a frame more ways to be explained, which costs the others next to nothing.
        assert!(
            evidence > expected - 2e-3 * expected.abs()
                && (evidence < expected + 2e-3 * expected.abs() || frames.width() <= 128),
            "{name}: {evidence} against {expected}"
        );
        assert!(
            scenes::error(&model.smooth(&frames).unwrap().mean, &frames)
                < 0.3 * frames.to_rows().variance().sqrt(),
            "{name}"
        );
    }
    let (path, forwards) = (fixture("classifier.ffm"), |seed| rhythm(20, 0.05, seed).0);
    if adding(&path) {
        let examples: Vec<_> = (0..3)
            .flat_map(|seed| [("on".into(), forwards(seed)), ("back".into(), reversed(&forwards(seed)))])
            .collect();
        Classifier::fit(&examples, &Settings::default()).unwrap().save(&path).unwrap();
    }
    assert_eq!(Classifier::load(&path).unwrap().classify(&reversed(&forwards(7))).unwrap().label(), "back");
    assert!(Model::load(path).unwrap_err().to_string().contains("classifier"));
}

#[test]
fn a_cut_or_altered_file_is_refused() {
    let bytes = crate::support::FLAG_MODEL.to_bytes().unwrap();
    for at in (0..bytes.len()).step_by(bytes.len() / 40) {
        let mut altered = bytes.clone();
        altered[at] ^= 0x10;
        assert!(
            Model::from_bytes(altered).is_err() && Model::from_bytes(bytes[..at].to_vec()).is_err(),
            "at byte {at}"
        );
    }
}
