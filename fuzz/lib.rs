//! What the fuzz targets do. The parsers are compiled from their source, which reaches the private
//! ones and spares building the numerical code. `docs/formats.md` says how to run them.

#![allow(dead_code, unused_imports, unexpected_cfgs)]

#[path = "../src/archive/mod.rs"]
mod archive;
#[path = "../src/error.rs"]
mod error;
#[path = "../src/io/mod.rs"]
mod io;
#[path = "../src/progress.rs"]
mod progress;
#[path = "../src/sequence/mod.rs"]
mod sequence;

/// All that the parsers use of the numerical code. Here their loops run on the baseline instructions.
mod linalg {
    macro_rules! vectorised {
        ($body:expr) => {
            (|| $body)()
        };
    }
    pub(crate) use vectorised;

    pub fn quantile(_: impl IntoIterator<Item = f64>, _: f64) -> f64 {
        unreachable!("only fitting takes quantiles")
    }

    pub fn evenly_spaced(_: usize, _: usize) -> Vec<usize> {
        unreachable!("only fitting picks stretches")
    }

    pub fn rounded(value: f32) -> u32 {
        value.round_ties_even() as u32
    }

    type Matrix = nalgebra::DMatrix<f64>;

    pub fn cholesky(_: &Matrix) -> crate::error::Result<Matrix> {
        unreachable!("only saving fits a predictor of pixels")
    }

    pub fn solve_cholesky(_: &Matrix, _: Matrix) -> Matrix {
        unreachable!("only saving fits a predictor of pixels")
    }

    pub fn tr_mul(_: &Matrix, _: &Matrix) -> Matrix {
        unreachable!("only saving fits a predictor of pixels")
    }
}

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use archive::FrameStore;
use io::{Position, ReadOptions, Reader};
use progress::Progress;
use sequence::{Crop, Sequence, Size, Source};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Whatever is read has frames, has no infinity, and can be written.
fn read(path: &Path, options: &ReadOptions, output: &str) {
    for sequence in io::read_all(path, options, &Progress::default()).unwrap_or_default().iter().take(2) {
        assert!(!sequence.is_empty() && sequence.check_finite().is_ok());
        let short = sequence.source.steps.as_ref().is_none_or(|steps| steps[steps.len() - 1] < 1000);
        if short {
            let grid = sequence.on_grid().unwrap();
            assert_eq!(sequence.pick_rows(&grid).unwrap().len(), sequence.len());
            io::write(FOLDER.path().join(output), &grid).unwrap();
        }
    }
}

/// Whatever capture is written, as its own frames or as new ones, reads back with as many.
fn read_capture(path: &Path, options: &ReadOptions, output: &str) {
    read(path, options, "out.npy");
    let output = FOLDER.path().join(output);
    for own in io::read_all(path, options, &Progress::default()).unwrap_or_default() {
        for frames in [own.clone().with_source(own.source.for_new_frames()), own] {
            if let Ok(again) = io::write(&output, &frames).and_then(|()| io::read(&output)) {
                assert_eq!(again.len(), frames.len());
            }
        }
    }
}

fn stream(bytes: &[u8], options: &ReadOptions, batch: usize) {
    rustix::stdio::dup2_stdin(std::fs::File::open(save("stream", bytes)).unwrap()).unwrap();
    let Ok(mut reader) = Reader::open("-", options, &Progress::default()) else { return };
    while let Ok(Some(frames)) = reader.next_frames(batch) {
        assert!((1..=batch).contains(&frames.len()));
    }
}

/// Tables, whole and streamed, BVH and `.ts` files, and option values. The first byte picks among them.
pub fn text(data: &[u8]) {
    let Some((&choice, bytes)) = data.split_first() else { return };
    let mut options = ReadOptions::default();
    match choice >> 2 & 7 {
        1 => options.sequence_column = Some("0".into()),
        2 => options.preparation.exclude = vec!["0".into()],
        3 => options.preparation.columns = vec!["1-2".into(), "a".into()],
        4 => options.preparation.missing = vec!["-200".into(), "x".into()],
        5 => options.start = Some(Position::Frame(2)),
        6 => options.decimal_comma = Some(true),
        7 => options.model_shape = Some(vec![2]),
        _ => {}
    }
    match choice & 3 {
        0 => read(&save("in.csv", bytes), &options, "out.csv"),
        1 => read_capture(&save("in.bvh", bytes), &options, "out.bvh"),
        2 => stream(bytes, &options, 1 + usize::from(choice >> 5)),
        _ => {
            read(&save("in.ts", bytes), &options, "out.npy");
            let text = String::from_utf8_lossy(bytes);
            let _ = (text.parse::<Size>(), text.parse::<Crop>(), text.parse::<Position>());
        }
    }
}

/// Arrays, archives of them, C3D files, streams of images and model files. The first byte picks among them.
pub fn binary(data: &[u8]) {
    let Some((&choice, bytes)) = data.split_first() else { return };
    let options = ReadOptions { sequences: choice & 4 != 0, ..ReadOptions::default() };
    match choice & 3 {
        0 if choice & 8 != 0 => read_capture(&save("in.c3d", bytes), &options, "out.c3d"),
        0 => read(&save("in.npy", bytes), &options, "out.npy"),
        1 => read(&save("in.npz", bytes), &options, "out.npy"),
        2 => stream(&[b"P", bytes].concat(), &options, 1),
        _ => {
            // The checksum is made right, or nothing behind it would be reached.
            let signed = [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat();
            let Ok((_, stores)) = archive::from_bytes::<ciborium::Value>(signed.into(), "model") else { return };
            for store in &stores {
                for frame in (0..store.len().min(3)).filter_map(|index| store.frame(index).ok()) {
                    assert_eq!(frame.len(), store.shape().iter().product::<usize>());
                }
            }
        }
    }
}
