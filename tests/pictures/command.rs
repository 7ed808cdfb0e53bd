//! `--plot` and the verb `report`.

use std::path::Path;
use std::process::Command;

use framefold::io;

use crate::support::SERIES;

const PLOTTERS: [&str; 3] = ["embed", "forecast --frames 20", "detect"];

/// The exit code and the messages of a command whose arguments hold no spaces.
fn run(folder: &Path, arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_framefold"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_verb_draws() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, read) = (folder.path(), |name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    SERIES.save(folder.join("m.ffm")).unwrap();
    io::write(folder.join("in.npy"), &framefold::scenes::roll(100, 2).frames).unwrap();
    for (verb, shown) in PLOTTERS.into_iter().zip(["100 frames", "90% band", "in 100 frames"]) {
        let (code, messages) = run(folder, &format!("{verb} in.npy -m m.ffm -o out.csv --plot p.svg"));
        assert!(code == Some(0) && read("p.svg").contains(shown), "{verb}: {messages}");
    }
    assert_eq!(run(folder, "report m.ffm -o r.html").0, Some(0));
    assert_eq!(read("r.html"), SERIES.report().unwrap());
}

#[test]
fn a_bad_name_is_refused_before_the_work() {
    let folder = tempfile::tempdir().unwrap();
    for verb in PLOTTERS {
        let (code, messages) = run(folder.path(), &format!("{verb} in.npy -m m.ffm -o out.csv --plot p.pdf"));
        assert!(code == Some(2) && messages.contains(".png or .svg"), "{verb}: {messages}");
    }
    let (code, messages) = run(folder.path(), "report m.ffm -o m.ffm");
    assert!(code == Some(2) && messages.contains(".html"), "{messages}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn heat_is_laid_over_the_picture_and_a_calm_clip_is_said_to_be_calm() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    crate::support::VIDEO.save(folder.join("m.ffm")).unwrap();
    let calm = framefold::scenes::flag(150, 24, 15.0, 1).frames.slice(0..20);
    io::write(folder.join("calm.npy"), &calm).unwrap();
    let (_, messages) = run(folder, "detect calm.npy -m m.ffm -o out.csv");
    assert!(messages.contains("scores above") && messages.contains("no events in 20 frames"), "{messages}");

    let place = |y: usize, x: usize| (10 * 24 + y) * 108 + 3 * x;
    let mut pixels = calm.values().to_vec::<u8>();
    (8..12).for_each(|y| pixels[place(y, 20)..place(y, 24)].fill(0));
    io::write(folder.join("in.npy"), &framefold::Sequence::new(pixels.clone(), calm.shape()).unwrap())
        .unwrap();
    assert_eq!(run(folder, "detect in.npy -m m.ffm -o out.csv --heat heat.tif").0, Some(0));
    let heat = io::read(folder.join("heat.tif")).unwrap();
    assert_eq!(heat.shape(), calm.shape());
    let shown = heat.values().to_vec::<u8>();
    assert!(shown[place(10, 22)] > 150 && shown[place(10, 22) + 2] == 0);
    assert_eq!(shown[place(22, 2)..][..3], pixels[place(22, 2)..][..3]);
}
