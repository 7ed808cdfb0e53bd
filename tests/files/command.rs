//! The command's streams, exit codes and conduct under faults.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Output, Stdio};

use framefold::io;

use crate::support::*;

const FRAMEFOLD: &str = env!("CARGO_BIN_EXE_framefold");

fn piped(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn assert_ends(output: Output, code: i32, message: &str) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{errors}");
    assert!(errors.contains(message) && errors.is_empty() == message.is_empty(), "{errors}");
}

#[test]
fn exit_codes_tell_bad_data_from_bad_usage() {
    let scratch = Scratch::new();
    scratch.file("in.csv", "time,a,b\n0,-200,2\n1,3,4\n");
    let run = |arguments| scratch.command(arguments).output().unwrap();
    assert_ends(run("convert in.csv -o out.npy --missing -200 --threads 1"), 0, "as time");
    assert_values(&io::read(scratch.path("out.npy")).unwrap(), &[NAN, 2.0, 3.0, 4.0]);
    assert_ends(run("convert in.csv -o out.npy --quiet"), 0, "");
    assert_ends(run("convert absent.csv -o out.npy --quiet"), 1, "absent.csv");
    assert_ends(run("convert in.csv -o out.xyz"), 2, "out.xyz");
    assert_ends(run("convert in.csv -o out.npy --size 0"), 2, "not a size");
    assert_ends(run("convert in.csv -o out.npy --start 1 --end 1"), 2, "--end");
    assert!(String::from_utf8(run("completions bash").stdout).unwrap().contains("--columns"));
}

#[test]
fn each_row_of_a_stream_is_answered_before_the_next_arrives() {
    let scratch = Scratch::new();
    let mut child = piped(scratch.command("convert - -o - --quiet"));
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    input.write_all(b"Pump test 4\ntime;a;b\n10:00:00;1,5;\n").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), "time;a;b");
    assert_eq!(output.next().unwrap().unwrap(), "10:00:00;1,5;NaN");
    input.write_all(b"10:00:01;2;3,5\n").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), "10:00:01;2;3,5");
    input.write_all(b"09:00:00;2;3\n").unwrap();
    assert_ends(child.wait_with_output().unwrap(), 1, "standard input, line 5");
}

#[test]
fn frames_pass_through_a_pipe_and_late_colour_survives() {
    let scratch = Scratch::new();
    let grey = ramp(2, &[3, 5]).conform(&[3, 5, 3]);
    let clip = framefold::Sequence::concat(&[grey, ramp(2, &[3, 5, 3])]).unwrap();
    scratch.save("in.tif", &clip);
    let mut sender = piped(scratch.command("convert in.tif -o -"));
    let receiver = scratch.command("convert - -o piped.npy").stdin(sender.stdout.take().unwrap()).output();
    assert_ends(receiver.unwrap(), 0, "");
    assert_ends(sender.wait_with_output().unwrap(), 0, "");
    assert_ends(scratch.command("convert in.tif -o direct.npy").output().unwrap(), 0, "");
    for name in ["piped.npy", "direct.npy"] {
        assert_values(&io::read(scratch.path(name)).unwrap(), &values(&clip));
    }
}

#[test]
fn a_stream_counts_lines_that_end_in_a_carriage_return() {
    let scratch = Scratch::new();
    let input = std::fs::File::open(scratch.file("in.csv", "a,b\r1,2\r3,4\r5,6\r7,x\r")).unwrap();
    assert_ends(scratch.command("convert - -o -").stdin(input).output().unwrap(), 1, "line 5");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = Scratch::new();
    scratch.file("long.csv", "1.5,2.5\n".repeat(100_000));
    let mut child = piped(scratch.command("convert long.csv -o -"));
    child.stdout.take().unwrap().read_exact(&mut [0; 8]).unwrap();
    assert_ends(child.wait_with_output().unwrap(), 0, "");
}

#[test]
fn without_ffmpeg_the_message_says_how_to_get_it() {
    let scratch = Scratch::new();
    scratch.file("in.mp4", "");
    for arguments in ["convert in.mp4 -o out.npy", "convert in.npy -o out.mp4"] {
        assert_ends(
            scratch.command(arguments).env("PATH", "").output().unwrap(),
            1,
            "apt-get install ffmpeg",
        );
    }
}

#[cfg(unix)]
mod faults {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    /// Puts a shell script on the PATH in place of ffmpeg.
    fn with_ffmpeg(scratch: &Scratch, script: &str, arguments: &str) -> Command {
        let program = scratch.file("bin/ffmpeg", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = scratch.command(arguments);
        command.env("PATH", format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap()));
        command
    }

    fn signal(signal: &str, process: &str) -> bool {
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {process}")])
            .output()
            .unwrap()
            .status
            .success()
    }

    #[track_caller]
    fn assert_unharmed(scratch: &Scratch, name: &str) {
        assert_eq!(std::fs::read(scratch.path(name)).unwrap(), b"precious");
        assert!(scratch.names().iter().all(|name| !name.starts_with('.')), "{:?}", scratch.names());
    }

    /// A limit on the size of files fails writes midway, as a full disk does.
    fn fill_the_disk(names: &[&str]) {
        let scratch = Scratch::new();
        scratch.save("in.npy", &ramp(40, &[64, 64, 3]));
        for name in names {
            scratch.file(name, "precious");
            let script = format!("trap '' XFSZ; ulimit -f 2; exec \"$0\" convert in.npy -o {name}");
            let run =
                Command::new("sh").current_dir(scratch.path("")).args(["-c", &script, FRAMEFOLD]).output();
            assert_ends(run.unwrap(), 1, name);
            assert_unharmed(&scratch, name);
        }
    }

    #[test]
    fn a_full_disk_harms_nothing() {
        fill_the_disk(&["keep.npy", "keep.csv", "keep.gif", "keep.tif"]);
    }

    #[test]
    #[ignore = "needs ffmpeg"]
    fn a_full_disk_harms_no_video() {
        fill_the_disk(&["keep.mp4", "keep.mkv", "keep.webm", "keep.avi"]);
    }

    #[test]
    fn an_encoder_that_dies_harms_nothing() {
        let scratch = Scratch::new();
        scratch.save("in.npy", &ramp(300, &[64, 64, 3]));
        scratch.file("keep.mp4", "precious");
        for script in ["head -c 1000 >/dev/null; kill -9 $$", "exit 0"] {
            assert_ends(
                with_ffmpeg(&scratch, script, "convert in.npy -o keep.mp4").output().unwrap(),
                1,
                "keep.mp4: ffmpeg",
            );
            assert_unharmed(&scratch, "keep.mp4");
        }
    }

    #[test]
    #[ignore = "needs ffmpeg"]
    fn a_decoder_that_dies_is_not_the_end_of_the_clip() {
        let scratch = Scratch::new();
        scratch.save("in.mp4", &ramp(5, &[16, 16]));
        scratch.file("keep.npy", "precious");
        let run =
            with_ffmpeg(&scratch, "printf 'P5 1 1 255 x'; kill -9 $$", "convert in.mp4 -o keep.npy").output();
        assert_ends(run.unwrap(), 1, "stops after 1 frame");
        assert_unharmed(&scratch, "keep.npy");
    }

    #[test]
    fn an_interrupt_leaves_no_file_and_no_process() {
        let scratch = Scratch::new();
        scratch.save("in.npy", &ramp(5, &[16, 16]));
        scratch.file("keep.mp4", "precious");
        let child =
            piped(with_ffmpeg(&scratch, "echo $$ >bin/id; exec sleep 600", "convert in.npy -o keep.mp4"));
        let encoder = loop {
            match std::fs::read_to_string(scratch.path("bin/id")) {
                Ok(id) if id.ends_with('\n') => break id,
                _ => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        assert!(signal("INT", &child.id().to_string()));
        assert_ends(child.wait_with_output().unwrap(), 130, "");
        assert!(!signal("0", &encoder));
        assert_unharmed(&scratch, "keep.mp4");
    }
}
