//! Runs ffmpeg and ffprobe, and collects what they complain of.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::JoinHandle;

use crate::disk::Process;
use crate::error::{Error, Result};

/// A command that prints errors only.
pub(super) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-hide_banner", "-v", "error"]).stdin(Stdio::null()).stdout(Stdio::null());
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
    /// The time that it reached, in seconds, if `-progress` was asked for.
    pub reached: Option<f64>,
}

impl Job {
    /// Starts `command` on behalf of the file `name`.
    pub fn start(command: &mut Command, name: &str) -> Result<Self> {
        let process = Process::spawn(command.stderr(Stdio::piped())).map_err(|error| match error.kind() {
            ErrorKind::NotFound => not_installed(&command.get_program().to_string_lossy(), name),
            _ => Error::io(command.get_program().as_ref())(error),
        })?;
        let errors = process.child().stderr.take();
        Ok(Self { process, log: std::thread::spawn(|| errors.map(read_log).unwrap_or_default()) })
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

fn read_log(errors: ChildStderr) -> Log {
    let mut log = Log::default();
    for line in BufReader::new(errors).split(b'\n').map_while(std::result::Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let line = line.trim();
        match line.split_once('=').filter(|(key, _)| !key.contains(' ')) {
            Some(("out_time_us", time)) => log.reached = time.parse::<f64>().ok().map(|time| time / 1e6),
            Some(_) => {}
            // The muxer's remarks on time stamps do not bear on the frames.
            None if line.is_empty()
                || line.starts_with("[image2pipe")
                || line.starts_with("Last message") => {}
            None => {
                log.cut_short |= line.contains("partial file") || line.contains("ended prematurely");
                let text =
                    line.split_once("] ").filter(|_| line.starts_with('[')).map_or(line, |(_, text)| text);
                let text =
                    text.rsplit_once(": ").filter(|_| text.starts_with("file:")).map_or(text, |(_, why)| why);
                if log.complaints.len() < 3 {
                    log.complaints.push(text.to_owned());
                }
            }
        }
    }
    log
}
