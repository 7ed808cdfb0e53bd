//! Runs ffmpeg and ffprobe, and collects what they complain of.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::io::disk::Process;

/// A command that prints errors only.
pub(super) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-hide_banner", "-v", "level+error"]).stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// A path in a form that cannot be taken for an option or a protocol.
pub(super) fn url(path: &Path) -> OsString {
    let mut url = OsString::from("file:");
    url.push(path);
    url
}

/// The arguments that read `path`. A playlist in it can reach local files only.
pub(super) fn input(path: &Path) -> [OsString; 4] {
    ["-protocol_whitelist".into(), "file".into(), "-i".into(), url(path)]
}

fn not_installed(program: &str, name: &str) -> Error {
    let advice = format!(
        "this video needs {program}, which is not on the PATH; install it with `apt-get install ffmpeg`, \
         `brew install ffmpeg` or `winget install ffmpeg`, or use .gif, .npy or a folder of PNG files"
    );
    Error::Io { place: name.into(), source: std::io::Error::other(advice) }
}

/// Looks along the PATH, which is a hundred times quicker than starting the program.
pub(in crate::io) fn check_installed(name: &str) -> Result<()> {
    let program = format!("ffmpeg{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(&program).is_file());
    if found { Ok(()) } else { Err(not_installed("ffmpeg", name)) }
}

/// A running ffmpeg or ffprobe. Dropping it ends the process.
pub(super) struct Job {
    process: Process,
    log: JoinHandle<Log>,
    stamps: Receiver<Logged>,
}

/// What the filter `showinfo` says of a frame.
#[derive(Clone, Copy, Default)]
pub(super) struct Logged {
    pub stamp: Option<i64>,
    pub top_field_first: Option<bool>,
}

/// What a job said on standard error, and how it ended.
#[derive(Default)]
pub(super) struct Log {
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// Its first few error messages. A job can have some and still succeed.
    pub complaints: Vec<String>,
    /// Whether it said that its input stops too soon.
    pub cut_short: bool,
}

impl Log {
    /// Fails unless the job took all that it was `fed`, and did its `task` for the file `name`.
    pub fn check_written(self, fed: bool, name: &str, task: &str) -> Result<()> {
        // Some versions report success after failing to write the end of the file.
        let is_unwritten = |line: &String| line.contains("Error writing") || line.contains("Error closing");
        let unwritten = self.complaints.into_iter().find(is_unwritten);
        match self.failure.or(unwritten).or((!fed).then(|| "it stopped taking frames".into())) {
            Some(why) => Err(Error::io(name.as_ref())(std::io::Error::other(format!(
                "ffmpeg could not {task}: {why}"
            )))),
            None => Ok(()),
        }
    }
}

impl Job {
    /// Starts `command` on behalf of the file `name`.
    pub fn start(command: &mut Command, name: &str) -> Result<Self> {
        let process = Process::spawn(command.stderr(Stdio::piped())).map_err(|error| match error.kind() {
            ErrorKind::NotFound => not_installed(&command.get_program().to_string_lossy(), name),
            _ => Error::io(command.get_program().as_ref())(error),
        })?;
        let errors = process.child().stderr.take();
        let (sender, stamps) = channel();
        let log =
            std::thread::spawn(move || errors.map(|errors| read_log(errors, &sender)).unwrap_or_default());
        Ok(Self { process, log, stamps })
    }

    /// The next frame that was logged; `None` after the last.
    pub fn next_logged(&self) -> Option<Logged> {
        self.stamps.recv_timeout(Duration::from_secs(10)).ok()
    }

    pub fn stdin(&self) -> ChildStdin {
        widened(self.process.child().stdin.take().expect("standard input is piped, and taken once"))
    }

    pub fn stdout(&self) -> ChildStdout {
        widened(self.process.child().stdout.take().expect("standard output is piped, and taken once"))
    }

    pub fn wait(self) -> Log {
        let mut log = self.log.join().unwrap_or_default();
        let ending = match self.process.wait() {
            Ok(status) if status.success() => return log,
            Ok(status) => format!("it ended with {status}"),
            Err(error) => error.to_string(),
        };
        log.failure = Some(if log.complaints.is_empty() { ending } else { log.complaints.join("; ") });
        log
    }
}

/// The default pipe holds 64 KB, so a 1080p frame would take a hundred context switches.
#[cfg(target_os = "linux")]
fn widened<P: std::os::fd::AsFd>(pipe: P) -> P {
    // A system that refuses leaves the pipe as it was.
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
    pipe
}

#[cfg(not(target_os = "linux"))]
fn widened<P>(pipe: P) -> P {
    pipe
}

/// Each line reads `[source] [level] text`, or lacks the source.
fn read_log(errors: ChildStderr, stamps: &Sender<Logged>) -> Log {
    let mut log = Log::default();
    for line in BufReader::new(errors).split(b'\n').map_while(std::result::Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if line.starts_with("[Parsed_showinfo") {
            if let Some((_, rest)) = line.split_once(" pts:").filter(|(before, _)| before.contains("] n:")) {
                let stamp = rest.split_whitespace().next().and_then(|stamp| stamp.parse().ok());
                let top_field_first =
                    [true, false].into_iter().find(|&top| rest.contains(if top { " i:T" } else { " i:B" }));
                // Nobody listens once the frames are no longer wanted.
                let _ = stamps.send(Logged { stamp, top_field_first });
            }
            continue;
        }
        let complaint = ["[error] ", "[fatal] ", "[panic] "].iter().find_map(|level| line.split_once(level));
        // The muxer's remarks on time stamps do not bear on the frames.
        let Some((_, text)) = complaint.filter(|_| !line.starts_with("[image2pipe")) else { continue };
        log.cut_short |= text.contains("partial file") || text.contains("ended prematurely");
        let text = text.rsplit_once(": ").filter(|_| text.starts_with("file:")).map_or(text, |(_, why)| why);
        if log.complaints.len() < 3 && !text.trim().is_empty() {
            log.complaints.push(text.trim().to_owned());
        }
    }
    log
}
