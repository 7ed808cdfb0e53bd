//! The verb `convert`.

use std::path::PathBuf;

use super::input::InputArgs;
use super::output::EncodingArgs;
use crate::error::Result;
use crate::flow::Retimer;
use crate::io::{self, ReadOptions, Reader, Writer};
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::sequence::pixels::without_idle_colour;

/// Frames pass through about this many values at a time.
const BATCH_VALUES: usize = 1 << 22;

/// Write exactly what the readers see, in another format
#[derive(clap::Args)]
pub(super) struct Convert {
    /// A video, a folder or pattern of images, an array or a table; - for standard input
    input: PathBuf,
    /// The file to write, in the format that its extension names; - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Add an empty row or frame at each step that the time stamps skip
    #[arg(long)]
    fill: bool,
    /// Play a video at this many times its speed, making the frames between its own along the motion
    #[arg(long, value_name = "X", conflicts_with = "fill")]
    speed: Option<f64>,
    #[command(flatten)]
    encoding: EncodingArgs,
    #[command(flatten)]
    reading: InputArgs,
}

impl Convert {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.reading.check_apart(&[&self.input], &[&self.output])?;
        let reading = self.reading.for_learning(progress)?;
        let options = reading.options.clone();
        let create = || Ok::<_, crate::Error>(self.encoding.writer(&self.output, progress)?.without_asides());
        let mut writer = create()?;
        if let Some(speed) = self.speed {
            let mut retimer = Retimer::new(speed)?;
            reading.for_each_batch(&self.input, "retiming", |frames, total| {
                writer.check_room(&frames, (total as f64 / speed) as usize, false)?;
                // One at a time, since each may become many.
                (0..frames.len()).try_for_each(|t| {
                    retimer.push(&frames.slice(t..t + 1))?.iter().try_for_each(|frame| writer.push(frame))
                })
            })?;
            retimer.finish().iter().try_for_each(|frame| writer.push(frame))?;
            return writer.finish();
        }
        if self.fill
            || options.mask.is_some()
            || options.sequence_column.is_some()
            || io::is_read_whole(&self.input)
        {
            let mut sequences = reading.read(&[&self.input])?;
            if self.fill {
                sequences = sequences.iter().map(Sequence::on_grid).collect::<Result<_>>()?;
            }
            writer.check_room(&sequences[0], sequences.iter().map(Sequence::len).sum(), false)?;
            writer.push_all(&sequences)?;
            return writer.finish();
        }
        // As for the other verbs, a clip is grey if all its frames are. It is taken to be so until a
        // frame shows otherwise, which a stream could not go back on.
        let repeatable = self.input.as_os_str() != "-" && self.output.as_os_str() != "-";
        if let Some(colour) = self.stream(writer, &options, repeatable, progress)? {
            let options = ReadOptions { model_shape: Some(colour), ..options };
            self.stream(create()?, &options, false, progress)?;
        }
        Ok(())
    }

    /// If colour turns up after grey frames, writes nothing and returns the shape of its frames.
    fn stream(
        &self,
        mut writer: Writer,
        options: &ReadOptions,
        mut grey: bool,
        progress: &Progress,
    ) -> Result<Option<Vec<usize>>> {
        let mut reader = Reader::open(&self.input, options, progress)?;
        let mut done = 0;
        let mut batch = 1;
        while let Some(frames) = reader.next_frames(batch)? {
            let plain = (grey && frames.shape().len() == 3).then(|| without_idle_colour(&frames));
            match plain {
                Some(None) if done > 0 => return Ok(Some(frames.shape().to_vec())),
                Some(None) => grey = false,
                _ => {}
            }
            let frames = plain.flatten().unwrap_or(frames);
            writer.check_room(&frames, done + frames.len() + reader.remaining().unwrap_or(0), false)?;
            writer.push(&frames)?;
            done += frames.len();
            batch = BATCH_VALUES / frames.width();
            progress.advance(
                "converting",
                done,
                reader.remaining().map_or(0, |remaining| done + remaining),
            )?;
        }
        writer.finish().map(|()| None)
    }
}
