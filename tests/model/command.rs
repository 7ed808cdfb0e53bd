//! The verbs, through the command.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use framefold::{Model, io, scenes};

use crate::support::{FLAG, FLAG_MODEL, altered, reversed, rhythm, without_rivals};

fn attempt(folder: &Path, arguments: &str, input: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_framefold"));
    let mut child = command
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

/// Standard output and standard error of a run that must succeed.
fn run(folder: &Path, arguments: &str) -> String {
    let output = attempt(folder, arguments, b"");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{arguments}: {text}");
    text
}

#[test]
fn the_command_and_the_library_fit_the_same_model() {
    let folder = tempfile::tempdir().unwrap();
    io::write(folder.path().join("flag.npy"), &FLAG).unwrap();
    run(folder.path(), "fit flag.npy -o flag.ffm");
    let theirs = Model::load(folder.path().join("flag.ffm")).unwrap();
    assert_eq!(theirs.embed(&FLAG).unwrap(), FLAG_MODEL.embed(&FLAG).unwrap());
    assert_eq!(theirs.log_evidence(&FLAG).unwrap(), FLAG_MODEL.log_evidence(&FLAG).unwrap());
}

#[test]
fn the_demo_needs_nothing_but_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_framefold"))
        .args(["demo", "-o"])
        .arg(folder.path())
        .env("PATH", "")
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(io::read(folder.path().join("texture.gif")).unwrap().len(), 150);
    assert!(
        std::fs::read_to_string(folder.path().join("ranking.csv"))
            .unwrap()
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("gale,")
    );
}

#[test]
fn a_table_goes_through_every_verb_and_keeps_its_other_columns() {
    let folder = tempfile::tempdir().unwrap();
    let (here, series) = (folder.path(), rhythm(400, 0.05, 1).0);
    let row = |t: usize| {
        format!(
            "{},{},run A\n",
            0.5 * t as f64,
            series.frame::<f64>(t).iter().map(f64::to_string).collect::<Vec<_>>().join(",")
        )
    };
    let table: String = std::iter::once("time,a,b,c,d,note\n".to_string())
        .chain((0..400).filter(|t| !(50..53).contains(t)).map(row))
        .collect();
    std::fs::write(here.join("in.csv"), &table).unwrap();
    let said = run(here, "fit in.csv -o m.ffm");
    let chosen = said.lines().find_map(|line| line.strip_prefix("settings")).unwrap().trim();
    run(here, &format!("fit in.csv -o again.ffm {chosen}"));
    let saved = |name: &str| without_rivals(&std::fs::read(here.join(name)).unwrap());
    assert!(saved("m.ffm") == saved("again.ffm"));
    assert!(run(here, "info m.ffm").contains("4 channels"));

    let lines = |name: &str| {
        std::fs::read_to_string(here.join(name)).unwrap().lines().map(String::from).collect::<Vec<_>>()
    };
    for (arguments, rows) in [
        ("smooth in.csv", 397),
        ("smooth in.csv --fill", 400),
        ("smooth in.csv -m m.ffm --std s.csv --latents z.csv", 397),
        ("filter in.csv -m m.ffm", 397),
    ] {
        run(here, &format!("{arguments} -o out.csv"));
        let lines = lines("out.csv");
        assert!(
            lines.len() == rows + 1
                && lines[0] == "time,a,b,c,d,note"
                && lines[2].starts_with("0.5,")
                && lines[2].ends_with(",run A"),
            "{arguments}"
        );
    }
    for (arguments, header, rows) in [
        ("decode z.csv -m m.ffm", "a,b,c,d", 397),
        ("embed in.csv --dim 2", "z1,z2", 397),
        ("sample m.ffm --frames 77", "a,b,c,d", 77),
        ("forecast in.csv -m m.ffm --frames 9 --paths paths.npy", "time,a,b,c,d", 9),
        ("detect in.csv -m m.ffm", "frame,score,alarm", 397),
    ] {
        run(here, &format!("{arguments} -o out.csv"));
        assert_eq!((lines("out.csv")[0].as_str(), lines("out.csv").len()), (header, rows + 1), "{arguments}");
    }
    let record: serde_json::Value =
        serde_json::from_str(run(here, "-q score in.csv -m m.ffm --json --per-frame terms.csv").trim())
            .unwrap();
    let total: f64 = lines("terms.csv")[1..]
        .iter()
        .map(|line| line.rsplit(',').next().unwrap().parse::<f64>().unwrap())
        .sum();
    assert!((record["log_evidence"].as_f64().unwrap() - total).abs() < 1e-6 && record["frames"] == 397);

    let streamed = attempt(here, "filter - -m m.ffm", table.as_bytes());
    assert_eq!(String::from_utf8(streamed.stdout).unwrap().lines().count(), 398);
}

#[test]
fn labelled_folders_train_a_classifier_that_can_be_saved_and_tested() {
    let folder = tempfile::tempdir().unwrap();
    for (seed, part) in (0..).zip(["train", "train", "train", "test"]) {
        for (label, frames) in [("on", rhythm(50, 0.1, seed).0), ("back", reversed(&rhythm(50, 0.1, seed).0))]
        {
            let place = folder.path().join(part).join(label);
            std::fs::create_dir_all(&place).unwrap();
            io::write(place.join(format!("{seed}.npy")), &frames).unwrap();
        }
    }
    run(folder.path(), "classify --train train --save c.ffm");
    assert!(run(folder.path(), "classify test -m c.ffm").contains("accuracy 1.000"));
    run(folder.path(), "fit train/on/0.npy train/on/1.npy -o on.ffm");
    run(folder.path(), "fit train/back/0.npy train/back/1.npy -o back.ffm");
    assert!(run(folder.path(), "classify test -m on.ffm -m back.ffm").contains("accuracy 1.000"));
}

#[test]
fn bad_input_gets_a_message_and_harms_no_output() {
    let folder = tempfile::tempdir().unwrap();
    let (here, series) = (folder.path(), rhythm(100, 0.05, 1).0);
    for (name, frames) in [
        ("good", series.clone()),
        ("one", series.slice(0..1)),
        ("roll", scenes::roll(50, 1).frames),
        ("flag", FLAG.slice(0..20)),
    ] {
        io::write(here.join(format!("{name}.npy")), &frames).unwrap();
    }
    let infinite = altered(&series, |t, _, value| if t == 7 { f64::INFINITY } else { value }).to_rows();
    std::fs::write(
        here.join("bad.csv"),
        infinite.row_iter().map(|row| format!("{},{}\n", row[0], row[1])).collect::<String>(),
    )
    .unwrap();
    run(here, "fit good.npy -o m.ffm");
    run(here, "fit flag.npy -o big.ffm");
    run(here, "fit flag.npy --size 18x12 -o small.ffm");
    // The model remembers to resize.
    run(here, "smooth flag.npy -m small.ffm -o out.npy");
    assert_eq!(io::read(here.join("out.npy")).unwrap().shape(), [12, 18, 3]);
    assert!(
        String::from_utf8(attempt(here, "score flag.npy -m big.ffm -m small.ffm", b"").stderr)
            .unwrap()
            .contains("cannot be compared")
    );

    std::fs::write(here.join("keep.npy"), "precious").unwrap();
    for (arguments, code, words) in [
        ("embed nowhere.npy", 1, "nowhere.npy"),
        ("embed one.npy", 1, "one.npy has 1 frame"),
        ("embed bad.csv", 1, "infinite"),
        ("smooth roll.npy -m m.ffm", 1, "roll.npy has 3 channels but the model has 4 channels"),
        ("smooth good.npy -m good.npy", 1, "good.npy"),
        ("smooth good.npy -m m.ffm --dim 2", 2, "--dim has no meaning"),
        ("smooth good.npy --std keep.npy", 2, "two outputs"),
        ("sample m.ffm --frames 1000000000000", 2, "limit"),
        ("decode good.npy -m big.ffm", 1, "good.npy: the latents have 4 columns"),
    ] {
        let output = attempt(here, &format!("{arguments} -o keep.npy"), b"");
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && message.contains(words), "{arguments}: {message}");
        assert_eq!(std::fs::read(here.join("keep.npy")).unwrap(), b"precious");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_video_is_learned_sampled_smoothed_and_scored() {
    let folder = tempfile::tempdir().unwrap();
    let (here, clean) = (folder.path(), scenes::flag(60, 48, 15.0, 1).frames);
    io::write(here.join("clip.mkv"), &clean).unwrap();
    io::write(here.join("noisy.mkv"), &scenes::with_noise(&clean, 20.0, 1)).unwrap();
    run(here, "fit clip.mkv -o m.ffm");
    run(here, "sample clip.mkv --frames 90 -o texture.mp4");
    let texture = io::read(here.join("texture.mp4")).unwrap();
    assert_eq!((texture.len(), texture.shape(), texture.source.frame_rate), (90, clean.shape(), Some(25.0)));
    for model in ["", " -m m.ffm"] {
        run(here, &format!("smooth noisy.mkv{model} -o clean.mkv"));
        assert!(scenes::error(&io::read(here.join("clean.mkv")).unwrap(), &clean) < 8.0);
    }
    assert!(run(here, "score texture.mp4 -m m.ffm").contains("log evidence"));
}
