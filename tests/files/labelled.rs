//! Folders of labels, and UEA `.ts` files.

use framefold::io::{self, ReadOptions};
use framefold::{Progress, Result, Sequence};

use crate::support::*;

fn read(path: std::path::PathBuf) -> Result<Vec<(Option<String>, Sequence)>> {
    io::read_labelled(path, &ReadOptions::default(), &Progress::default())
}

fn ts(text: &str) -> Result<Vec<(Option<String>, Sequence)>> {
    read(Scratch::new().file("cases.ts", text))
}

#[test]
fn cases_may_differ_in_length_and_have_gaps() {
    let cases =
        ts("# about\r\n@ClassLabel True Up down\r\n@DATA\r\n1,2,3:4,?,6:up\r\n\r\n7:8,9: down\r\n").unwrap();
    assert_eq!([cases[0].0.as_deref(), cases[1].0.as_deref()], [Some("Up"), Some("down")]);
    assert_values(&cases[0].1, &[1.0, 4.0, 2.0, NAN, 3.0, 6.0]);
    assert_values(&cases[1].1, &[7.0, 8.0, NAN, 9.0]);
    let unlabelled = ts("@classLabel false\n@data\n1,2:3,4\n").unwrap();
    assert_eq!((&unlabelled[0].0, unlabelled[0].1.shape()), (&None, &[2][..]));
}

#[test]
fn a_bad_case_names_its_line() {
    let head = "@dimensions 2\n@equalLength true\n@seriesLength 2\n@classLabel true a\n@data\n";
    assert_refused(ts(&format!("{head}1,2:a\n")), &["cases.ts, line 6", "1 channel"]);
    assert_refused(ts(&format!("{head}1,2:3,x:a\n")), &["line 6", "\"x\""]);
    assert_refused(ts(&format!("{head}1,2:3,4:b\n")), &["line 6", "\"b\""]);
    assert_refused(ts(&format!("{head}1:3:a\n")), &["line 6", "@seriesLength"]);
    assert_refused(ts(&format!("{head}1,2:3,inf:a\n")), &["cases.ts[0]", "infinite"]);
    assert_refused(ts("1,2:3,4\n"), &["@data"]);
}

#[test]
fn each_folder_is_a_label() {
    let scratch = Scratch::new();
    scratch.file("wave/README.md", "prose");
    scratch.file(".git/config", "hidden");
    scratch.save("wave/take10.npy", &ramp(4, &[2, 2]));
    scratch.save("wave/take2", &ramp(3, &[2, 2, 3]));
    scratch.save("clap", &ramp(2, &[2, 2]));
    let examples = read(scratch.path("")).unwrap();
    let found: Vec<_> =
        examples.iter().map(|(label, clip)| (label.as_deref().unwrap(), clip.len(), clip.width())).collect();
    assert_eq!(found, [("clap", 2, 12), ("wave", 3, 12), ("wave", 4, 12)]);
    std::fs::create_dir(scratch.path("jump")).unwrap();
    assert_refused(read(scratch.path("")), &["jump is empty"]);
}
