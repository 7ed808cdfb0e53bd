//! The options that say how inputs are read, shared by the verbs.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::io::{self, Position, ReadOptions};
use crate::model::{Medium, Model};
use crate::progress::Progress;
use crate::sequence::{Crop, Preparation, Sequence, Size};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reading inputs")]
pub(super) struct InputArgs {
    /// Resize frames to WIDTHxHEIGHT, or to WIDTH in proportion
    #[arg(long)]
    size: Option<Size>,
    /// Keep this rectangle of each frame, before resizing
    #[arg(long, value_name = "WxH+LEFT+TOP")]
    crop: Option<Crop>,
    /// Turn colour into grey
    #[arg(long, alias = "grey")]
    gray: bool,
    /// Start at this frame, counted from 0, or at a time such as 4.8s or 1:30
    #[arg(long, value_name = "FRAME")]
    start: Option<Position>,
    /// Stop before this frame or time
    #[arg(long, value_name = "FRAME")]
    end: Option<Position>,
    /// Frames a second, in place of what the input says
    #[arg(long, value_name = "RATE")]
    fps: Option<f64>,
    /// Model only these columns: names, numbers from 0, or ranges such as 2-5
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    columns: Vec<String>,
    /// Do not model these columns, nor take them as time
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    exclude: Vec<String>,
    /// Numbers or words that stand for a missing value
    #[arg(long, value_delimiter = ',', value_name = "LIST", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// Treat the pixels that are white in this picture, or in each frame of this clip, as missing
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// The first axis of an array lists sequences
    #[arg(long)]
    sequences: bool,
    /// The column of a table that names the sequence of each row
    #[arg(long, value_name = "COLUMN")]
    sequence_column: Option<String>,
    /// What separates a table's cells: a character, "tab" or "space" [default: found from the text]
    #[arg(long, value_name = "MARK", value_parser = separator)]
    separator: Option<u8>,
    /// A table's decimal mark [default: found from the text]
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::Usage("write one character, \"tab\" or \"space\"".into())),
    }
}

impl InputArgs {
    /// For inputs that no model has a say in.
    fn options(&self) -> ReadOptions {
        let Self { size, crop, gray, columns, exclude, missing, .. } = self.clone();
        ReadOptions {
            preparation: Preparation { size, crop, gray, columns, exclude, missing },
            start: self.start,
            end: self.end,
            frame_rate: self.fps,
            sequences: self.sequences,
            sequence_column: self.sequence_column.clone(),
            separator: self.separator,
            decimal_comma: self.decimal.as_ref().map(|mark| mark == ","),
            ..ReadOptions::default()
        }
    }

    /// Fails if one of the `outputs` is one of the `inputs`, the mask, or another output.
    pub fn check_apart(&self, inputs: &[&Path], outputs: &[&Path]) -> Result<()> {
        io::check_apart(&[inputs, self.mask.as_deref().as_slice()].concat(), outputs)
    }

    /// For inputs to learn from.
    pub fn for_learning<'a>(&self, progress: &'a Progress) -> Result<Reading<'a>> {
        Reading::new(self.options(), self.mask.as_deref(), progress)
    }

    /// For inputs to `model`.
    pub fn for_model<'a>(&self, model: &Model, progress: &'a Progress) -> Result<Reading<'a>> {
        self.for_medium(model.medium(), progress)
    }

    /// For inputs that must be of this kind.
    pub fn for_medium<'a>(&self, medium: &Medium, progress: &'a Progress) -> Result<Reading<'a>> {
        Reading::new(
            self.options_for(&medium.preparation, &medium.shape, medium.channels.as_deref())?,
            self.mask.as_deref(),
            progress,
        )
    }

    /// For inputs to a model that remembers `preparation` and has frames of `shape`, with the names
    /// `channels`. An option may add to the preparation, but not contradict it.
    fn options_for(
        &self,
        preparation: &Preparation,
        shape: &[usize],
        channels: Option<&[String]>,
    ) -> Result<ReadOptions> {
        fn agree<T: PartialEq>(given: Option<T>, remembered: Option<T>) -> Option<Option<T>> {
            (given.is_none() || remembered.is_none() || given == remembered).then(|| given.or(remembered))
        }
        let options = self.options();
        let given = options.preparation.clone();
        let remembered = preparation.clone();
        let list = |items: Vec<String>| (!items.is_empty()).then_some(items);
        let both = |given: Vec<String>, remembered: &[String]| {
            remembered
                .iter()
                .cloned()
                .chain(given.into_iter().filter(|item| !remembered.contains(item)))
                .collect()
        };
        let merge = || {
            Some(Preparation {
                size: agree(given.size, remembered.size)?,
                crop: agree(given.crop, remembered.crop)?,
                gray: given.gray || remembered.gray,
                columns: agree(list(given.columns), list(remembered.columns))?.unwrap_or_default(),
                exclude: both(given.exclude, &remembered.exclude),
                missing: both(given.missing, &remembered.missing),
            })
        };
        let merged = merge().ok_or_else(|| {
            Error::Usage(format!(
                "the model prepares its input with {preparation}, which contradicts {}; leave that out",
                options.preparation
            ))
        })?;
        let model_channels = channels.filter(|_| self.columns.is_empty()).unwrap_or_default().to_vec();
        Ok(ReadOptions { preparation: merged, model_shape: Some(shape.to_vec()), model_channels, ..options })
    }
}

/// Opens a model that reports to `progress`.
pub(super) fn load_model(path: &Path, progress: &Progress) -> Result<Model> {
    Ok(Model::load(path)?.with_progress(progress.clone()))
}

/// Why settings cannot go with `--model`.
pub(super) const ALREADY_FITTED: &str = "for a model that is already fitted; use it with `fit`";

/// Reads inputs as the options say.
pub(super) struct Reading<'a> {
    pub options: ReadOptions,
    progress: &'a Progress,
}

impl<'a> Reading<'a> {
    fn new(options: ReadOptions, mask: Option<&Path>, progress: &'a Progress) -> Result<Self> {
        Ok(Self { options: ReadOptions { mask: mask.map(io::read_mask).transpose()?, ..options }, progress })
    }

    /// Whether the frames are read with nothing cut away.
    pub fn keeps_everything(&self) -> bool {
        let ReadOptions { start, end, preparation: Preparation { size, crop, gray, .. }, .. } = self.options;
        start.is_none() && end.is_none() && size.is_none() && crop.is_none() && !gray
    }

    /// Every sequence in these inputs.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Vec<Sequence>> {
        io::read_each(paths, &self.options, self.progress)
    }

    /// Every sequence in a folder of labels or a `.ts` file, with its label.
    pub fn read_labelled(&self, path: &Path) -> Result<Vec<(Option<String>, Sequence)>> {
        io::read_labelled(path, &self.options, self.progress)
    }

    /// An input that must hold one sequence.
    pub fn read_one(&self, path: &Path) -> Result<Sequence> {
        match <[Sequence; 1]>::try_from(self.read(&[path])?) {
            Ok([only]) => Ok(only),
            Err(all) => Err(Error::Usage(format!(
                "{} holds {} sequences, and this takes one",
                path.display(),
                all.len()
            ))),
        }
    }

    /// Gives an input to `work` a few frames at a time, as they arrive, with about how many there are in
    /// all. They are reported as `stage`.
    pub fn for_each_batch(
        &self,
        path: &Path,
        stage: &str,
        work: impl FnMut(Sequence, usize) -> Result<()>,
    ) -> Result<()> {
        self.drain(io::Reader::open(path, &self.options, self.progress)?, stage, work)
    }

    /// The same, from a reader that is open.
    pub fn drain(
        &self,
        mut reader: io::Reader,
        stage: &str,
        mut work: impl FnMut(Sequence, usize) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        let mut batch = 1;
        while let Some(frames) = reader.next_frames(batch)? {
            (done, batch) = (done + frames.len(), ((1 << 22) / frames.width()).clamp(1, 1 << 16));
            let total = reader.remaining().map_or(0, |remaining| done + remaining);
            work(frames, total)?;
            self.progress.advance(stage, done, total)?;
        }
        Ok(())
    }
}
