//! What the tests share.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use framefold::io::{self, ReadOptions};
use framefold::{Observer, Preparation, Progress, Result, Sequence};

pub const NAN: f64 = f64::NAN;

/// A folder that is removed when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn save(&self, name: &str, sequence: &Sequence) -> PathBuf {
        io::write(self.path(name), sequence).unwrap();
        self.path(name)
    }

    /// Every name in the folder, hidden ones too.
    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs ffmpeg in the folder, on arguments that hold no spaces.
    pub fn ffmpeg(&self, arguments: &str) {
        assert!(self.try_ffmpeg(arguments), "ffmpeg {arguments}");
    }

    /// What ffprobe says of these `entries` of some `streams` of a file.
    pub fn probe(&self, name: &str, streams: &str, entries: &str) -> String {
        let mut command = Command::new("ffprobe");
        command.args(["-v", "error", "-of", "csv=p=0", "-select_streams", streams, "-show_entries", entries]);
        String::from_utf8(command.arg(self.path(name)).output().unwrap().stdout).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command, in the folder, on arguments that hold no spaces.
    #[cfg(feature = "cli")]
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_framefold"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    /// Runs the command, and returns its notes.
    #[cfg(feature = "cli")]
    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{arguments}: {notes}");
        notes
    }

    #[cfg(feature = "cli")]
    #[track_caller]
    pub fn fails(&self, arguments: &str, message: &str) {
        let output = self.command(arguments).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && notes.contains(message),
            "{arguments}: {notes}"
        );
    }

    pub fn try_ffmpeg(&self, arguments: &str) -> bool {
        let mut command = Command::new("ffmpeg");
        command.current_dir(self.0.path()).args(["-nostdin", "-v", "error", "-y"]).args(arguments.split(' '));
        command.stdout(std::process::Stdio::null()).status().unwrap().success()
    }
}

#[derive(Default)]
struct Notes(Mutex<String>);

impl Observer for Notes {
    fn advance(&self, _: &str, _: usize, _: usize) {}
    fn note(&self, text: &str) {
        self.0.lock().unwrap().push_str(&format!("{text}\n"));
    }
    fn cancelled(&self) -> bool {
        false
    }
}

pub fn read_with(path: PathBuf, options: &ReadOptions) -> Result<Vec<Sequence>> {
    io::read_all(path, options, &Progress::default())
}

/// The sequences in a table, and the notes that reading it gave.
pub fn noted_table(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<(Vec<Sequence>, String)> {
    let (scratch, notes) = (Scratch::new(), Arc::new(Notes::default()));
    let sequences = io::read_all(scratch.file("table.csv", text), options, &Progress::new(notes.clone()))?;
    Ok((sequences, notes.0.lock().unwrap().clone()))
}

pub fn table(text: impl AsRef<[u8]>) -> Result<Sequence> {
    Ok(noted_table(text, &ReadOptions::default())?.0.remove(0))
}

/// The text of a sequence that is written as `.csv`.
pub fn as_csv(sequence: &Sequence) -> String {
    std::fs::read_to_string(Scratch::new().save("out.csv", sequence)).unwrap()
}

pub fn prepared(preparation: Preparation) -> ReadOptions {
    ReadOptions { preparation, ..ReadOptions::default() }
}

pub fn words(list: &[&str]) -> Vec<String> {
    list.iter().map(|word| word.to_string()).collect()
}

pub fn values(sequence: &Sequence) -> Vec<f64> {
    sequence.values().to_vec()
}

/// Equal, with NaN equal to NaN.
pub fn same(ours: &[f64], theirs: &[f64]) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
}

#[track_caller]
pub fn assert_values(sequence: &Sequence, expected: &[f64]) {
    assert!(same(&values(sequence), expected), "{:?} is not {expected:?}", values(sequence));
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted, though it should fail with {parts:?}") };
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error} lacks one of {parts:?}");
}

/// A smooth 8-bit clip in which every frame, row, column and channel differs.
pub fn ramp(frames: usize, shape: &[usize]) -> Sequence {
    let (width, channels) = (shape[1], shape.get(2).copied().unwrap_or(1));
    let size = shape[0] * width * channels;
    let level = |index: usize| {
        let (pixel, channel) = (index % size / channels, index % channels);
        (40 + 4 * (index / size) + 2 * (pixel % width) + pixel / width + 20 * channel) as u8
    };
    Sequence::new((0..frames * size).map(level).collect::<Vec<_>>(), shape).unwrap()
}

/// A `.npy` file, built without the library.
pub fn npy(kind: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {kind}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}
