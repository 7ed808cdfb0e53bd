//! The report at work in headless Chromium and Firefox, which are found on the PATH or named by `CHROMIUM` and `FIREFOX`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{NAMES, PLANT, SERIES, VIDEO, between, plant_channel};

/// A desktop in the light, and a phone in the dark. Each is a frame, since no window may be so narrow.
const SCREENS: [(u32, &str, &str); 2] =
    [(1100, "light", "rgb(255, 255, 255)"), (390, "dark", "rgb(20, 23, 28)")];

/// Gathers what visitor.js saw in each frame. Chromium prints the document, and Firefox what is dumped.
const GATHERER: &str = r#"<script>
const seen = {};
addEventListener("message", ({ data }) => {
  seen[data.name] = data;
  if (Object.keys(seen).length < 6) return;
  const text = JSON.stringify(seen).replace(/[<>&]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
  const line = document.body.appendChild(Object.assign(document.createElement("output"), { textContent: text }));
  window.dump?.(`${line.outerHTML}\n`);
});
</script>"#;

fn chromium(profile: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]);
    command.arg(format!("--user-data-dir={}", profile.display()));
    // Chromium's sandbox does not start for root, who would own a folder made just now.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.metadata().unwrap()) == 0 {
        command.arg("--no-sandbox");
    }
    command.args(["--virtual-time-budget=20000", "--dump-dom"]);
    command
}

fn firefox(profile: &Path) -> Command {
    let preferences = ["browser.dom.window.dump.enabled", "network.dns.disabled"];
    let lines = preferences.map(|name| format!("user_pref(\"{name}\", true);\n"));
    std::fs::write(profile.join("user.js"), lines.concat()).unwrap();
    let mut command = Command::new(std::env::var_os("FIREFOX").unwrap_or("firefox".into()));
    command.args(["--headless", "--no-remote", "--profile"]).arg(profile).env("HOME", profile);
    command
}

/// Opens each report on each screen with visitor.js in it, and returns what that saw.
fn visit(browser: fn(&Path) -> Command) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let profile = tempfile::tempdir().unwrap();
    let visitor = format!("<body><script>{}</script>", include_str!("visitor.js"));
    let mut frames = format!("<!DOCTYPE html><meta charset=utf-8>{GATHERER}");
    for (name, model) in [("video", &*VIDEO), ("series", &*SERIES), ("plant", &*PLANT)] {
        let page = model.report().unwrap().replacen("<body>", &visitor, 1);
        std::fs::write(folder.path().join(format!("{name}.html")), page).unwrap();
        for (width, scheme, _) in SCREENS {
            frames += &format!(
                r#"<iframe name="{name}{width}" src="{name}.html" width={width} height=800 style="position:fixed;color-scheme:{scheme}"></iframe>"#
            );
        }
    }
    let page = folder.path().join("all.html");
    std::fs::write(&page, frames).unwrap();
    let mut command = browser(profile.path());
    let mut process = command
        .arg(page)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("it should be installed");
    let lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        sender.send(lines.map_while(Result::ok).find(|line| line.contains("</output>")))
    });
    let line = receiver.recv_timeout(Duration::from_secs(180));
    process.kill().and_then(|()| process.wait()).unwrap();
    serde_json::from_str(between(&line.unwrap().expect("the pages should report"), "<output>", "</output>"))
        .unwrap()
}

fn assert_usable(all: &Value) {
    for (width, _, paper) in SCREENS {
        let [video, series, plant] = ["video", "series", "plant"].map(|name| &all[format!("{name}{width}")]);
        for seen in [video, series, plant] {
            let name = &seen["name"];
            assert_eq!((&seen["faults"], &seen["paper"]), (&json!([]), &json!(paper)), "{name}");
            assert_eq!(
                seen["changes"],
                json!({"pointer": true, "key": true, "slider": true, "play": true}),
                "{name}"
            );
            assert_eq!((&seen["stray"], &seen["overflows"]), (&json!(false), &json!(false)), "{name}");
            assert!(seen["disagreement"].as_f64().unwrap() < 0.01, "{name}: {}", seen["disagreement"]);
            assert!(seen["smallestText"].as_f64().unwrap() >= 10.5, "{name}: {}", seen["smallestText"]);
            assert_eq!(
                (&seen["collisions"], &seen["oneColumn"]),
                (&json!([]), &json!(width < 700)),
                "{name}"
            );
        }
        assert_eq!((&video["pictures"], &video["plays"]), (&json!(11), &json!(true)));
        assert_eq!(series["names"], json!(NAMES));

        let recording = &plant["recording"];
        assert_eq!(recording["names"], json!((0..70).map(plant_channel).collect::<Vec<_>>()));
        assert_eq!(
            recording["stretches"],
            json!([
                "north.csv, 2024-03-01 00:00 to 2024-03-09 07:00",
                "north.csv, 2024-03-13 12:00 to 2024-03-21 19:00",
                "south.csv, 2024-03-01 00:00 to 2024-03-05 03:00"
            ])
        );
        assert_eq!(recording["end"], "south.csv, 2024-03-04 08:00 to 2024-03-05 03:00");
        assert_eq!(recording["pieces"], json!([1, 2, 1, 1, 1, 1]));
        let levels: Vec<f64> =
            recording["levels"].as_array().unwrap().iter().map(|level| level.as_f64().unwrap()).collect();
        assert!(levels.len() > 1 && levels.is_sorted_by(|a, b| a < b), "{levels:?}");
        assert!(
            levels
                .iter()
                .chain([&plant["decoded"].as_f64().unwrap()])
                .all(|level| (level - 101_325.0).abs() < 10.0)
        );
    }
}

#[test]
#[ignore = "needs chromium"]
fn the_report_works_in_chromium() {
    assert_usable(&visit(chromium));
}

#[test]
#[ignore = "needs firefox"]
fn the_report_works_in_firefox() {
    assert_usable(&visit(firefox));
}
