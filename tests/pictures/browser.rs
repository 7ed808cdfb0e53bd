//! The report at work in headless Chromium, which is found on the PATH or named by `CHROMIUM`.

use std::process::Command;

use framefold::Model;
use serde_json::{Value, json};

use crate::support::{NAMES, SERIES, VIDEO, between};

/// Opens the report with visitor.js in it, and returns what that saw.
fn visit(model: &Model, options: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let (page, visitor) = (folder.path().join("report.html"), include_str!("visitor.js"));
    let text = model.report().unwrap().replacen("<body>", &format!("<body><script>{visitor}</script>"), 1);
    std::fs::write(&page, text).unwrap();

    let mut command = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    command.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    // Chromium's sandbox does not start for root, who would own a folder made just now.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0 {
        command.arg("--no-sandbox");
    }
    let output = command.args(options).args(["--virtual-time-budget=5000", "--dump-dom"]).arg(page).output();
    let document = String::from_utf8(output.expect("chromium should be installed").stdout).unwrap();
    let seen: Value = serde_json::from_str(between(&document, "<output>", "</output>")).unwrap();
    assert_eq!(seen["faults"], json!([]));
    assert_eq!(seen["changes"], json!({"pointer": true, "key": true, "slider": true}));
    assert_eq!((&seen["stray"], &seen["overflows"]), (&json!(false), &json!(false)));
    seen
}

#[test]
#[ignore = "needs chromium"]
fn a_video_can_be_explored_and_played() {
    let seen = visit(&VIDEO, &["--window-size=1100,900"]);
    assert_eq!((&seen["pictures"], &seen["plays"]), (&json!(3), &json!(true)));
    assert_eq!(seen["paper"], "rgb(255, 255, 255)");
}

#[test]
#[ignore = "needs chromium"]
fn a_series_keeps_its_names_in_a_small_dark_window() {
    let seen = visit(&SERIES, &["--window-size=500,800", "--blink-settings=preferredColorScheme=0"]);
    assert_eq!(seen["names"], json!(NAMES));
    assert_eq!(seen["paper"], "rgb(20, 23, 28)");
}
