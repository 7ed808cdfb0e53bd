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
