//! What a model tells its user: the verdict, the parameters and the parts of a series.

use std::f64::consts::TAU;

use framefold::nalgebra::DMatrix;
use framefold::rand::prelude::*;
use framefold::{DynamicsKind, Finding, KernelKind, Model, Sequence, Settings, Verdict, decompose, scenes};

fn series(frames: usize, value: impl Fn(f64) -> f64) -> Sequence {
    Sequence::new((0..frames).map(|t| value(t as f64)).collect::<Vec<_>>(), &[]).unwrap()
}

fn noise(frames: usize, deviation: f64, seed: u64) -> Vec<f64> {
    scenes::with_noise(&series(frames, |_| 0.0), deviation, seed).values().to_vec()
}

fn verdict(frames: Sequence, settings: Settings) -> Verdict {
    Model::fit(&[frames], &settings).unwrap().verdict().unwrap().clone()
}

#[test]
fn a_noisy_wave_is_predicted_as_well_as_its_noise_allows() {
    let wave = scenes::with_noise(&series(2000, |t| 50.0 + 10.0 * (TAU * t / 20.0).sin()), 0.5, 1);
    let model = Model::fit(&[wave], &Settings::default()).unwrap();
    let found = model.verdict().unwrap();
    let errors = &found.errors[0];
    // The mean size of a Gaussian is 0.8 deviations, and that of a sine 2/π of its height.
    assert!((errors.model - 0.4).abs() < 0.05 && (errors.usual_value - 6.37).abs() < 0.2, "{errors:?}");
    assert!((errors.last_value - 2.07).abs() < 0.1 && (found.coverage - 0.9).abs() < 0.05, "{found:?}");
    assert!((found.relative_error - errors.model / errors.last_value).abs() < 1e-9);
    assert_eq!((found.finding, found.frames), (Finding::Learned, 400));
    assert!(found.candidates.len() > 1 && found.candidates.iter().filter(|own| own.chosen).count() == 1);
    let text = model.summary().to_string();
    assert!(text.starts_with("verdict       It learned the dynamics") && text.contains("(chosen)"), "{text}");
    assert_eq!(Model::from_bytes(model.to_bytes().unwrap()).unwrap().summary().to_string(), text);
}

#[test]
fn noise_teaches_nothing_and_a_random_walk_no_more_than_its_last_value() {
    for seed in 0..4 {
        let white = noise(500, 1.0, seed);
        let walk: Vec<f64> = (1..=500).map(|t| white[..t].iter().sum()).collect();
        let skewed = white.iter().map(|value| value.exp()).collect();
        for (values, finding) in
            [(white, Finding::Nothing), (skewed, Finding::Nothing), (walk, Finding::NoBetter)]
        {
            let found = verdict(Sequence::new(values, &[]).unwrap(), Settings::default());
            assert_eq!(found.finding, finding, "seed {seed}: {found:?}");
        }
    }
    assert_eq!(verdict(series(12, f64::sin), Settings::default()).finding, Finding::Unsure);
}

#[test]
fn one_wave_among_many_noisy_channels_is_learned_in_part() {
    let wave = |(at, value): (usize, f64)| {
        if at % 60 == 0 { (0.3 * (at / 60) as f64).sin() + 0.15 * value } else { value }
    };
    let values: Vec<f64> = noise(400 * 60, 1.0, 1).into_iter().enumerate().map(wave).collect();
    let settings = Settings { dynamics: Some(DynamicsKind::Chains), ..Settings::default() };
    let found = verdict(Sequence::new(values, &[60]).unwrap(), settings);
    assert!(
        found.finding == Finding::Partly && found.errors[0].model < 0.7 * found.errors[0].plain(),
        "{found:?}"
    );
}

#[test]
fn video_is_judged_by_its_latents_or_its_tiles() {
    let mut bytes = vec![0u8; 120 * 16 * 16];
    StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
    let random = Sequence::new(bytes, &[16, 16]).unwrap();
    for tiles in [false, true] {
        let settings = Settings { tiles, ..Settings::default() };
        assert_eq!(verdict(random.clone(), settings.clone()).finding, Finding::Nothing);
        assert_eq!(verdict(scenes::flag(150, 24, 15.0, 1).frames, settings).finding, Finding::Learned);
    }
}

#[test]
fn linear_dynamics_give_their_period_and_their_matrices_in_the_inputs_units() {
    let kicks = [noise(3000, 1.0, 1), noise(3000, 1.0, 2)];
    let (sin, cos) = (TAU / 25.0).sin_cos();
    let mut state = [0.0; 2];
    let mut rows = DMatrix::zeros(3000, 3);
    for (t, mut row) in rows.row_iter_mut().enumerate() {
        state = [
            0.97 * (cos * state[0] - sin * state[1]) + kicks[0][t],
            0.97 * (sin * state[0] + cos * state[1]) + kicks[1][t],
        ];
        row.copy_from_slice(&[state[0], state[1], state[0] - state[1]]);
    }
    let mut rows = scenes::with_noise(&Sequence::from_rows(&rows).unwrap(), 1.5, 3).to_rows();
    rows.column_mut(0).apply(|value| *value = 1000.0 + 50.0 * *value);
    let mut frames = Sequence::from_rows(&rows).unwrap();
    frames.source.frame_rate = Some(10.0);
    let settings = Settings {
        dim: Some(2),
        order: Some(1),
        kernel: Some(KernelKind::Linear),
        dynamics: Some(DynamicsKind::Linear),
        ..Settings::default()
    };
    let model = Model::fit(&[frames], &settings).unwrap();
    let found = model.parameters().unwrap();
    let mode = &found.modes[0];
    assert_eq!((found.time_unit.as_str(), found.step), ("seconds", 0.1));
    assert!(
        (mode.period.unwrap() - 2.5).abs() < 0.1 && (mode.time_constant.unwrap() - 3.3).abs() < 0.8,
        "{mode:?}"
    );
    assert!((found.noise[0] - 75.0).abs() < 10.0 && (found.noise[1] - 1.5).abs() < 0.2, "{:?}", found.noise);
    let matrix = |rows: &[Vec<f64>]| DMatrix::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j]);
    let loadings = matrix(&found.loadings);
    let decoded = model.decode(&DMatrix::from_row_slice(1, 2, &[1.0, 0.0])).unwrap().frame::<f64>(0);
    assert!((0..3).all(|i| (found.offsets[i] + loadings[(i, 0)] - decoded[i]).abs() < 1e-6));
    let kicked = &loadings * matrix(&found.process_noise).view((0, 0), (2, 2)) * loadings.transpose();
    assert!(
        (kicked[(0, 0)].sqrt() - 50.0).abs() < 6.0 && (kicked[(1, 1)].sqrt() - 1.0).abs() < 0.12,
        "{kicked}"
    );
}

fn level(t: f64) -> f64 {
    100.0 + 0.01 * t + if t < 600.0 { 0.0 } else { 25.0 }
}

fn day(t: f64) -> f64 {
    5.0 * (TAU * t / 24.0).sin() + 2.0 * (TAU * t / 8.0).cos()
}

fn cycle(t: f64) -> f64 {
    3.0 * (TAU * t / 100.0).sin()
}

#[test]
fn a_series_comes_apart_into_its_level_and_seasons_across_a_step_and_a_gap() {
    let mut values = noise(1200, 0.5, 1);
    values
        .iter_mut()
        .zip(0..)
        .for_each(|(value, t)| *value += [level, day, cycle].map(|part| part(t.into())).iter().sum::<f64>());
    values[300..320].fill(f64::NAN);
    values[900] += 40.0;
    let given = Sequence::new(values.clone(), &[]).unwrap();
    let parts = decompose(&given, &Settings { period: vec![24.0, 100.0], ..Settings::default() }).unwrap();
    let names: Vec<String> = parts.parts().into_iter().map(|part| part.0).collect();
    assert_eq!(names, ["level", "season24", "season100", "remainder"]);
    for ((name, part), truth) in parts.parts().into_iter().zip([level, day, cycle]) {
        let error = scenes::error(part, &series(1200, truth));
        // A level that can step also follows some of the noise.
        assert!(error < if name == "level" { 0.5 } else { 0.2 }, "{name}: {error}");
    }
    assert!((parts.remainder.frame::<f64>(900)[0] - 40.0).abs() < 2.0);
    let joined = parts.joined().unwrap();
    for (t, value) in values.into_iter().enumerate() {
        let sum: f64 = joined.frame::<f64>(t).iter().sum();
        assert!((sum - value).abs() < 1e-9 || (sum.is_nan() && value.is_nan()));
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_gives_the_verdict_the_periods_in_time_and_the_parts() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_framefold"));
        let output = command.current_dir(folder.path()).args(arguments.split(' ')).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let row = |(hour, noise): (u32, f64)| {
        format!("2024-01-{:02} {:02}:00,{}\n", 1 + hour / 24, hour % 24, 20.0 + day(hour.into()) + noise)
    };
    let rows: String = (0..).zip(noise(720, 0.5, 1)).map(row).collect();
    std::fs::write(folder.path().join("load.csv"), format!("time,load\n{rows}")).unwrap();
    let (_, notes) = run("fit load.csv --dynamics chains -o m.ffm");
    assert!(notes.contains("It learned the dynamics") && notes.contains("(24.0 hours)"), "{notes}");
    let info: serde_json::Value = serde_json::from_str(&run("info m.ffm --json").1).unwrap();
    assert_eq!(
        (&info["verdict"]["finding"], &info["parameters"]["time_unit"]),
        (&"learned".into(), &"seconds".into())
    );
    assert!(info["parameters"]["components"].as_array().unwrap().iter().any(|own| own["season"] == 86_400.0));

    assert!(run("decompose load.csv -m m.ffm -o parts.csv").0);
    let text = std::fs::read_to_string(folder.path().join("parts.csv")).unwrap();
    assert!(
        text.starts_with("time,load.level,load.season24,load.remainder\n2024-01-01 00:00,"),
        "{text:.90}"
    );
    let parts = framefold::io::read(folder.path().join("parts.csv")).unwrap().frame::<f64>(102);
    assert!((parts[0] - 20.0).abs() < 0.3 && (parts[1] - day(102.0)).abs() < 0.3, "{parts:?}");
    let (is_done, message) = run("decompose load.csv --dynamics linear -o parts.csv");
    assert!(!is_done && message.contains("--dynamics chains"), "{message}");
}
