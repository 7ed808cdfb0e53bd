//! Opens any input, whole or as a stream.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::format::{Format, extension};
use super::frames::Frames;
use super::table::RowStream;
use super::{ReadOptions, folder, images, mocap, npy, table, uea, video};
use crate::error::{Error, Result};
use crate::io::disk;
use crate::progress::Progress;
use crate::sequence::{Mask, Sequence, count};

const STANDARD_INPUT: &str = "standard input";

/// Reads the one sequence in a file, a folder of images or a pattern such as `frames/*.png`.
pub fn read(path: impl AsRef<Path>) -> Result<Sequence> {
    let path = path.as_ref();
    only(read_all(path, &ReadOptions::default(), &Progress::default())?, path)
}

/// Reads every sequence in an input. There is at least one, and none is empty.
///
/// `file.npz:key` names an array of an archive, and `-` is standard input. What was taken as time
/// and what was left out is passed to `progress` as notes.
pub fn read_all(path: impl AsRef<Path>, options: &ReadOptions, progress: &Progress) -> Result<Vec<Sequence>> {
    match open(path.as_ref(), options, progress, false)? {
        Input::Whole(sequences, _) => Ok(sequences),
        Input::Frames(frames) => Ok(Vec::from_iter(all_of(*frames, options)?)),
        Input::Rows(_) => unreachable!("rows are streamed only on request"),
    }
}

fn all_of(mut frames: Frames, options: &ReadOptions) -> Result<Option<Sequence>> {
    let expected = frames.length().unwrap_or(0);
    frames.take(usize::MAX, expected, options.model_shape.is_none())
}

/// Reads a picture, or a clip with a picture for each frame, as a mask.
pub fn read_mask(path: impl AsRef<Path>) -> Result<Mask> {
    let path = path.as_ref();
    Mask::from_pieces(&path.display().to_string(), |take| {
        let mut reader = Reader::open(path, &ReadOptions::default(), &Progress::default())?;
        let batch = if matches!(reader.0, Input::Whole(..)) { usize::MAX } else { 16 };
        while let Some(pictures) = reader.next_frames(batch)? {
            take(&pictures)?;
        }
        Ok(())
    })
}

/// Reads several inputs in turn. If some are in colour, the grey ones become colour too.
pub fn read_each(
    paths: &[impl AsRef<Path>],
    options: &ReadOptions,
    progress: &Progress,
) -> Result<Vec<Sequence>> {
    let mut all = Vec::new();
    for path in paths {
        all.extend(read_all(path, options, progress)?);
    }
    match_colours(&mut all);
    Ok(all)
}

pub(super) fn match_colours(sequences: &mut [Sequence]) {
    if let Some(colour) = sequences.iter().find(|sequence| matches!(sequence.shape(), [_, _, 3])) {
        let shape = colour.shape().to_vec();
        sequences.iter_mut().for_each(|sequence| *sequence = sequence.conform(&shape));
    }
}

fn only(mut sequences: Vec<Sequence>, path: &Path) -> Result<Sequence> {
    match sequences.len() {
        1 => Ok(sequences.remove(0)),
        many => Err(Error::Usage(format!("{} holds {many} sequences, where one is needed", path.display()))),
    }
}

/// Reads one sequence a few frames at a time. Video, images and standard input take bounded memory.
///
/// Standard input holds rows of a table, or PPM or PGM images one after another. [`steps`](crate::Source::steps)
/// count on from one batch to the next, so a gap in time between two batches shows.
pub struct Reader(Input);

enum Input {
    /// With the number of frames that a `Reader` has given out.
    Whole(Vec<Sequence>, usize),
    Frames(Box<Frames>),
    Rows(Box<RowStream>),
}

impl Reader {
    /// Opens an input, named as for [`read_all`].
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        Ok(Self(match open(path.as_ref(), options, progress, true)? {
            Input::Whole(sequences, _) => Input::Whole(vec![only(sequences, path.as_ref())?], 0),
            input => input,
        }))
    }

    /// As [`open`](Self::open), for frames that go on to the video `output`. Where both store 4:2:0 planes and
    /// the options change no pixel, frames are those planes, which saves half the values and two conversions.
    #[cfg(feature = "cli")]
    pub(crate) fn open_planes(
        path: &Path,
        output: &Path,
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let takes_planes = matches!(Format::of(output), Format::Video(container) if container.takes_planes());
        let as_it_is = options.mask.is_none() && options.preparation == Default::default();
        if !(takes_planes && as_it_is && matches!(Format::of(path), Format::Video(_)) && path.is_file()) {
            return Self::open(path, options, progress);
        }
        let clip = video::read(path, options, true, progress)?;
        Ok(Self(Input::Frames(Box::new(Frames::new(clip, options, progress, false)?))))
    }

    /// About how many frames are still to come, if that is known.
    pub fn remaining(&self) -> Option<usize> {
        match &self.0 {
            Input::Whole(whole, given) => Some(whole[0].len() - given),
            Input::Frames(frames) => frames.length(),
            Input::Rows(_) => None,
        }
    }

    /// From one to `most` frames, or `None` at the end. On standard input it returns what has
    /// arrived, and does not wait for more. An input with no frames at all is an error.
    pub fn next_frames(&mut self, most: usize) -> Result<Option<Sequence>> {
        let most = most.max(1);
        match &mut self.0 {
            Input::Whole(whole, given) => {
                let range = *given..whole[0].len().min(given.saturating_add(most));
                *given = range.end;
                Ok((!range.is_empty()).then(|| whole[0].slice(range)))
            }
            Input::Frames(frames) => {
                let most = if frames.live { 1 } else { most };
                let expected = frames.length().unwrap_or(0).min(most);
                frames.take(most, expected, false)
            }
            Input::Rows(rows) => rows.next_rows(most),
        }
    }
}

fn open(path: &Path, options: &ReadOptions, progress: &Progress, stream: bool) -> Result<Input> {
    let name = path.display().to_string();
    let whole = |sequences: Vec<Sequence>| {
        Ok(Input::Whole(sequences.into_iter().map(|whole| options.select(whole)).collect::<Result<_>>()?, 0))
    };
    let frames = |clip| Ok(Input::Frames(Box::new(Frames::new(clip, options, progress, false)?)));
    let format = Format::of(path);
    if format == Format::Stream {
        let mut input = BufReader::with_capacity(1 << 16, std::io::stdin());
        let start = input.fill_buf().map_err(Error::io(Path::new(STANDARD_INPUT)))?;
        return if matches!(start, [b'P', b'5'..=b'7', b'\n' | b' ', ..]) {
            let clip = images::pnm::read(input, STANDARD_INPUT);
            Ok(Input::Frames(Box::new(Frames::new(clip, options, progress, true)?)))
        } else if stream {
            Ok(Input::Rows(Box::new(RowStream::new(Box::new(input), STANDARD_INPUT, options, progress)?)))
        } else {
            whole(table::read(
                &table::read_to_end(input, STANDARD_INPUT)?,
                STANDARD_INPUT,
                options,
                progress,
            )?)
        };
    }
    if let Err(absent) = std::fs::metadata(path) {
        if let Some((file, key)) = archive_and_key(&name) {
            return whole(npy::read_archive(&file, Some(key), options)?);
        }
        let files = folder::matching(path);
        return if files.is_empty() {
            Err(Error::io(path)(absent))
        } else {
            frames(images::read_files(files, name)?)
        };
    }
    match format {
        Format::Npy => whole(npy::read(disk::contents(path)?, &name, options)?),
        Format::Npz => whole(npy::read_archive(path, None, options)?),
        Format::Table(_) => whole(table::read(&disk::contents(path)?, &name, options, progress)?),
        Format::Bvh => whole(vec![mocap::bvh::read(&disk::contents(path)?, &name)?]),
        Format::C3d => whole(vec![mocap::c3d::read(disk::contents(path)?, &name, progress)?]),
        Format::Folder => frames(images::read_files(images_in(path, progress)?, name)?),
        Format::Png if images::is_animated(path) => frames(video::read(path, options, false, progress)?),
        Format::Png | Format::Picture => frames(images::read_files(vec![path.to_owned()], name)?),
        Format::Gif => frames(images::gif::read(path)?),
        Format::Tiff => match <[_; 1]>::try_from(images::tiff::read(path)?) {
            Ok([only]) => frames(only),
            Err(series) => {
                let each = series
                    .into_iter()
                    .map(|clip| all_of(Frames::new(clip, options, progress, false)?, options));
                Ok(Input::Whole(each.filter_map(Result::transpose).collect::<Result<_>>()?, 0))
            }
        },
        _ if uea::is_uea(path) => whole(uea::read(path)?.into_iter().map(|(_, sequence)| sequence).collect()),
        _ => match extension(path).as_str() {
            "xls" | "xlsx" | "ods" | "parquet" | "json" | "mat" | "h5" | "hdf5" | "pkl" => {
                Err(Error::Data(format!("{name}: this format is not read; save the data as .csv or .npy")))
            }
            "ffm" => Err(Error::Usage(format!("{name} is a model, where a sequence is needed"))),
            _ => frames(video::read(path, options, false, progress)?),
        },
    }
}

/// Whether an input is an array, a table or a capture, for which a `Reader` would save no memory, or holds
/// several sequences.
#[cfg(feature = "cli")]
pub(crate) fn is_read_whole(path: &Path) -> bool {
    matches!(Format::of(path), Format::Npy | Format::Npz | Format::Table(_) | Format::Bvh | Format::C3d)
        || uea::is_uea(path)
        || (Format::of(path) == Format::Tiff && images::tiff::read(path).is_ok_and(|series| series.len() > 1))
        || (!path.exists() && archive_and_key(&path.to_string_lossy()).is_some())
}

/// Splits `file.npz:key`.
pub(super) fn archive_and_key(name: &str) -> Option<(PathBuf, &str)> {
    let end = name.to_ascii_lowercase().rfind(".npz:")? + ".npz".len();
    Some((name[..end].into(), &name[end + 1..]))
}

fn images_in(path: &Path, progress: &Progress) -> Result<Vec<PathBuf>> {
    let name = path.display();
    let (files, others): (Vec<_>, Vec<_>) =
        folder::list(path)?.into_iter().partition(|file| Format::of(file).is_image());
    if files.is_empty() {
        return Err(Error::Data(format!(
            "{name} holds no PNG, JPEG, BMP or TIFF images; name the files to read"
        )));
    }
    if let Some(other) = others.first() {
        let others = count(others.len(), "other file");
        let other = folder::file_name(other);
        progress.note(&format!("{name}: read the images and left out {others}, such as {other}"));
    }
    Ok(files)
}
