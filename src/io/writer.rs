//! Writes any output, whole or as a stream.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::format::{Format, extension};
use super::images::gif::GifWriter;
use super::images::tiff::TiffWriter;
use super::images::{self, pnm};
use super::mocap::CaptureWriter;
use super::npy::NpyWriter;
use super::pace::Schedule;
use super::raster::Raster;
use super::table::{TableWriter, in_file_order};
use super::video::{self, Container, Encoding, VideoWriter};
use crate::error::{Error, Result};
use crate::io::disk::Staged;
use crate::progress::Progress;
use crate::sequence::{Depth, Sequence, count, describe_shape};

/// For frames that have no rate of their own.
const DEFAULT_FRAME_RATE: f64 = 25.0;
/// Frames are turned into pixels about this many values at a time.
const BATCH_VALUES: usize = 1 << 23;

/// Writes a sequence in the format that the extension names; a name with none is a folder of PNGs.
pub fn write(path: impl AsRef<Path>, sequence: &Sequence) -> Result<()> {
    let mut writer = Writer::create(path)?;
    writer.push(sequence)?;
    writer.finish()
}

/// Writes several sequences to one file, as [`Writer::push_all`] does.
pub fn write_all(path: impl AsRef<Path>, sequences: &[Sequence]) -> Result<()> {
    let mut writer = Writer::create(path)?;
    writer.push_all(sequences)?;
    writer.finish()
}

/// Fails if a sequence could not be written at `path`: an unknown extension, no such folder, or no
/// ffmpeg for a video. Call it before long work.
pub fn check_output(path: impl AsRef<Path>) -> Result<()> {
    Writer::create(path).map(drop)
}

/// Writes a sequence a few frames at a time, in memory that does not grow with its length.
///
/// The output appears when [`finish`](Self::finish) succeeds, and a writer that is dropped before
/// then leaves nothing. The first frames set the shape, the frame rate, a table's header and the
/// sound, through their [`Source`](crate::Source). `-` is standard output, flushed at every push:
/// rows of a table for a series, PPM or PGM images for video.
///
/// ```
/// use framefold::{Sequence, io};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("fade.gif");
/// let mut writer = io::Writer::create(&path)?;
/// for level in [0u8, 100, 200] {
///     writer.push(&Sequence::new(vec![level; 4 * 6], &[4, 6])?)?;
/// }
/// writer.finish()?;
/// assert_eq!(io::read(&path)?.len(), 3);
/// # Ok::<(), framefold::Error>(())
/// ```
pub struct Writer {
    // Fields drop in order, and the encoder must stop before its file is removed.
    sink: Option<(Sink, Vec<usize>)>,
    file: Option<File>,
    staged: Option<Staged>,
    path: PathBuf,
    name: String,
    format: Format,
    frames: usize,
    stacked: Option<usize>,
    schedule: Schedule,
    sound: bool,
    asides: bool,
    quality: Option<u8>,
    progress: Progress,
    failed: bool,
}

enum Sink {
    Npy(NpyWriter),
    Table(TableWriter),
    Tiff(TiffWriter),
    Capture(Box<CaptureWriter>, File),
    Pixels(Raster, Encoder),
}

enum Encoder {
    Video(VideoWriter),
    Gif(GifWriter),
    Png(File),
    Folder(PathBuf),
    Stream,
}

impl Writer {
    /// Starts an output, and fails at once if it could not be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut name = path.display().to_string();
        let format = match Format::of(path) {
            Format::Other if extension(path).is_empty() && !path.exists() => Format::Folder,
            format => format,
        };
        let (staged, file) = match format {
            Format::Npz | Format::Picture | Format::Other => {
                return Err(Error::Usage(format!(
                    "{name}: this format is not written; use .npy, .csv, .tsv, .mp4, .mov, .webm, .mkv, .avi, \
                     .gif, .tif, .bvh or .c3d, or end the name with / for a folder of PNG files"
                )));
            }
            Format::Stream => {
                name = "standard output".into();
                (None, None)
            }
            Format::Folder => {
                images::check_replaceable(path)?;
                (Some(Staged::folder(path)?), None)
            }
            _ => Staged::file(path).map(|(staged, file)| (Some(staged), Some(file)))?,
        };
        if let Format::Video(_) = format {
            video::check_installed(&name)?;
        }
        let path = path.to_owned();
        Ok(Self {
            sink: None,
            file,
            staged,
            path,
            name,
            format,
            frames: 0,
            stacked: None,
            schedule: Schedule::default(),
            sound: true,
            asides: true,
            quality: None,
            progress: Progress::default(),
            failed: false,
        })
    }

    /// Whether a video carries over the sound in [`Source::sound`](crate::Source). By default it does.
    pub fn with_sound(mut self, sound: bool) -> Self {
        self.sound = sound;
        self
    }

    /// Sets the quality of a lossy video, from 0 to 100. It is an error for any other output.
    pub fn with_quality(mut self, quality: Option<u8>) -> Result<Self> {
        let lossy = matches!(self.format, Format::Video(container) if container != Container::Mkv);
        if quality.is_some_and(|quality| quality > 100 || !lossy) {
            return Err(Error::Usage(format!(
                "{}: --quality runs from 0 to 100, and is for .mp4, .mov, .webm and .avi",
                self.name
            )));
        }
        self.quality = quality;
        Ok(self)
    }

    /// Says where notes go, such as that of a sound track that could not be kept.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Makes it write a table as it was understood, without its titles and comments.
    #[cfg(feature = "cli")]
    pub(crate) fn without_asides(mut self) -> Self {
        self.asides = false;
        self
    }

    /// Fails at once if it could not hold so many `frames` like these, or `real` estimates of them.
    pub fn check_room(&self, like: &Sequence, frames: usize, real: bool) -> Result<()> {
        match self.format {
            Format::Tiff => TiffWriter::check_room(like, frames, real).map_err(Error::io(self.name.as_ref())),
            Format::Video(_) | Format::Gif | Format::Png | Format::Folder => {
                Raster::new(&like.slice(0..0), Depth::U16, &self.name).map(drop)
            }
            Format::Bvh | Format::C3d => {
                CaptureWriter::new(self.format, &self.name, like, DEFAULT_FRAME_RATE).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Adds all the sequences of the output. They lie along the first axis of a `.npy` array, which
    /// needs equal lengths, and are the series of a TIFF file. The parts of one table go back in its
    /// order. Otherwise they follow one another.
    pub fn push_all(&mut self, sequences: &[Sequence]) -> Result<()> {
        let several = sequences.len() > 1;
        if self.format == Format::Npy && several {
            if let Some(other) = sequences.iter().find(|other| other.len() != sequences[0].len()) {
                let lengths = [&sequences[0], other]
                    .map(|one| format!("{} has {}", one.name(), count(one.len(), "frame")));
                return Err(Error::Data(format!(
                    "{} needs sequences of one length, but {}; write to .csv or .tif",
                    self.name,
                    lengths.join(" and ")
                )));
            }
            self.stacked = Some(sequences.len());
        }
        let is_table = matches!(self.format, Format::Table(_) | Format::Stream);
        let ordered = (is_table && several).then(|| in_file_order(sequences)).flatten();
        for sequence in ordered.as_deref().unwrap_or(sequences) {
            if let Some((Sink::Tiff(tiff), shape)) = &mut self.sink {
                tiff.start_series();
                *shape = sequence.shape().to_vec();
            }
            self.push(sequence)?;
        }
        Ok(())
    }

    /// Adds any number of frames. After an error the output cannot be finished.
    pub fn push(&mut self, frames: &Sequence) -> Result<()> {
        self.check_intact()?;
        if frames.is_empty() {
            return Ok(());
        }
        self.failed = true;
        if self.sink.is_none() {
            self.sink = Some((self.open(frames)?, frames.shape().to_vec()));
        }
        self.add(frames)?;
        self.failed = false;
        Ok(())
    }

    /// Completes the output and puts it in place.
    pub fn finish(self) -> Result<()> {
        Self::finish_all([self])
    }

    /// Completes several outputs, and only then puts any in place.
    pub fn finish_all(writers: impl IntoIterator<Item = Self>) -> Result<()> {
        let complete = writers.into_iter().map(Self::complete).collect::<Result<Vec<_>>>()?;
        complete.into_iter().flatten().try_for_each(Staged::commit)
    }

    fn complete(mut self) -> Result<Option<Staged>> {
        self.check_intact()?;
        let Some((sink, _)) = self.sink.take() else {
            return Err(Error::Data(format!("{}: there are no frames to write", self.name)));
        };
        let failed = Error::io(Path::new(&self.name));
        match sink {
            Sink::Npy(array) => match self.stacked {
                Some(sequences) => array.finish(&[sequences, self.frames / sequences]).map_err(failed)?,
                None => array.finish(&[self.frames]).map_err(failed)?,
            },
            Sink::Capture(capture, file) => capture.finish(file)?,
            Sink::Tiff(tiff) => tiff.finish().map_err(failed)?,
            Sink::Pixels(_, Encoder::Gif(gif)) => gif.finish().map_err(failed)?,
            Sink::Pixels(_, Encoder::Video(video)) => {
                if let Some(with_sound) = video.finish(&self.path, &self.progress)? {
                    self.staged = Some(with_sound);
                }
            }
            Sink::Pixels(_, Encoder::Folder(_)) => images::check_replaceable(&self.path)?,
            // These are complete after every push.
            complete => drop(complete),
        }
        Ok(self.staged.take())
    }

    fn check_intact(&self) -> Result<()> {
        if self.failed { Err(Error::Data(format!("{}: an earlier write failed", self.name))) } else { Ok(()) }
    }

    fn open(&mut self, first: &Sequence) -> Result<Sink> {
        let name = &self.name;
        let failed = Error::io(Path::new(name));
        let raster = |deepest| Raster::new(first, deepest, name);
        let rate = first.source.frame_rate.filter(|rate| rate.is_finite() && *rate > 0.0);
        let rate = rate.unwrap_or(DEFAULT_FRAME_RATE);
        let temporary = self.staged.as_ref().map_or(Path::new(""), Staged::path);
        let table = |out: Box<dyn Write + Send>, separator| {
            Sink::Table(TableWriter::new(out, first, separator, self.asides))
        };
        Ok(match (self.format, self.file.take()) {
            (Format::Npy, Some(file)) => Sink::Npy(NpyWriter::new(file, first).map_err(failed)?),
            (Format::Table(separator), Some(file)) => table(Box::new(file), separator),
            (Format::Bvh | Format::C3d, Some(file)) => {
                Sink::Capture(Box::new(CaptureWriter::new(self.format, name, first, rate)?), file)
            }
            (Format::Video(container), _) => {
                let video = &first.source.video.clone().unwrap_or_default();
                let raster = raster(container.deepest(video))?;
                let sound = first.source.sound.clone().filter(|_| self.sound);
                let encoding = Encoding { container, raster, video, rate, quality: self.quality, sound };
                Sink::Pixels(raster, Encoder::Video(VideoWriter::new(temporary, name, encoding)?))
            }
            (Format::Gif, Some(file)) => {
                let raster = raster(Depth::U8)?;
                Sink::Pixels(raster, Encoder::Gif(GifWriter::new(file, raster, rate).map_err(failed)?))
            }
            (Format::Tiff, Some(file)) => Sink::Tiff(TiffWriter::new(file).map_err(failed)?),
            (Format::Png, Some(file)) => Sink::Pixels(raster(Depth::U16)?, Encoder::Png(file)),
            (Format::Folder, _) => Sink::Pixels(raster(Depth::U16)?, Encoder::Folder(temporary.to_owned())),
            _ if first.image_shape().is_some() => Sink::Pixels(raster(Depth::U16)?, Encoder::Stream),
            _ => table(
                Box::new(std::io::stdout()),
                Some(first.source.table.as_ref().map_or(b',', |table| table.style.separator)),
            ),
        })
    }

    fn add(&mut self, frames: &Sequence) -> Result<()> {
        let Some((sink, shape)) = &mut self.sink else { return Ok(()) };
        let name = &self.name;
        let failed = Error::io(Path::new(&self.name));
        // Grey frames can join colour ones, but the other way round would lose the colour.
        let frames =
            &if frames.width() <= shape.iter().product() { frames.conform(shape) } else { frames.clone() };
        if frames.shape() != shape {
            let earlier = describe_shape(shape);
            let later = describe_shape(frames.shape());
            return Err(Error::Data(format!("{name} has {earlier}, so {later} cannot follow")));
        }
        let first = self.frames;
        self.frames += frames.len();
        let (raster, encoder) = match sink {
            Sink::Npy(array) => return array.push(frames).map_err(failed),
            Sink::Table(table) => return table.push(frames).map_err(failed),
            Sink::Capture(capture, _) => return capture.push(frames),
            Sink::Tiff(tiff) => {
                let series =
                    || Error::Usage(format!("{name} needs pictures, not a series; write to .npy or .csv"));
                return tiff.push(frames, frames.image_shape().ok_or_else(series)?).map_err(failed);
            }
            Sink::Pixels(raster, encoder) => (raster, encoder),
        };
        let spans = self.schedule.spans(frames);
        let batch = (BATCH_VALUES / frames.width()).max(rayon::current_num_threads());
        for start in (0..frames.len()).step_by(batch) {
            let end = frames.len().min(start + batch);
            let pixels = raster.pixels(&frames.values().slice(start * frames.width()..end * frames.width()));
            match encoder {
                Encoder::Video(video) => video.push(pixels, &spans[start..end])?,
                Encoder::Gif(gif) => gif.push(pixels.bytes(), &spans[start..end]).map_err(&failed)?,
                Encoder::Folder(folder) => {
                    images::write_numbered(folder, first + start, raster, pixels.bytes()).map_err(&failed)?;
                }
                Encoder::Png(file) if self.frames == 1 => {
                    images::write_png(file, raster, pixels.bytes()).map_err(&failed)?;
                }
                Encoder::Png(_) => {
                    return Err(Error::Usage(format!(
                        "{name} can hold one frame; name a folder, such as frames/, for a PNG file of each"
                    )));
                }
                Encoder::Stream => pnm::write(std::io::stdout().lock(), raster, &pixels).map_err(&failed)?,
            }
        }
        Ok(())
    }
}
