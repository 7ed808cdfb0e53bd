//! Runs every `sh` block of the manual, in order, on scenes that stand for a user's files.

use std::path::Path;
use std::process::Command;

use framefold::{Sequence, io, scenes};

use crate::support::{reversed, rhythm};

fn write_inputs(folder: &Path) {
    let flag = |period, seed| scenes::flag(60, 32, period, seed).frames;
    let mask =
        Sequence::new((0..32 * 48).map(|i| 255 * u8::from(i % 48 == 20)).collect::<Vec<_>>(), &[32, 48])
            .unwrap();
    let mut files = vec![
        ("clip.mp4".to_string(), flag(15.0, 1)),
        ("other.mp4".into(), flag(8.0, 2)),
        ("unknown.mp4".into(), flag(15.0, 3)),
        ("noisy.mp4".into(), scenes::with_noise(&flag(15.0, 1), 20.0, 1)),
        ("mask.png".into(), mask),
        ("sensors.csv".into(), rhythm(300, 0.1, 1).0),
    ];
    for (seed, part) in (0..).zip(["train", "train", "test"]) {
        let frames = rhythm(50, 0.1, seed).0;
        files.extend([
            (format!("{part}/back/{seed}.csv"), reversed(&frames)),
            (format!("{part}/on/{seed}.csv"), frames),
        ]);
    }
    for (name, frames) in files {
        std::fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
        io::write(folder.join(name), &frames).unwrap();
    }
}

#[test]
#[ignore = "needs ffmpeg and bash"]
fn every_command_in_the_manual_runs() {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    write_inputs(folder.path());
    let programs = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>();
    let path = std::env::join_paths(
        [Path::new(env!("CARGO_BIN_EXE_framefold")).parent().unwrap().to_path_buf()]
            .into_iter()
            .chain(programs),
    )
    .unwrap();
    for page in ["README.md", "docs/tasks.md", "docs/cli.md", "docs/formats.md"] {
        let text = std::fs::read_to_string(root.join(page)).unwrap();
        let blocks: Vec<&str> =
            text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(!blocks.is_empty(), "{page} shows no command");
        for block in blocks {
            let output = Command::new("bash")
                .args(["-e", "-o", "pipefail", "-c", block])
                .current_dir(folder.path())
                .env("PATH", &path)
                .output()
                .unwrap();
            assert!(output.status.success(), "{page}:\n{block}\n{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
