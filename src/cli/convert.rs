//! The verb `convert`.

use std::path::PathBuf;

use super::input::InputArgs;
use crate::error::Result;
use crate::io::{self, Reader, Writer};
use crate::progress::Progress;
use crate::sequence::Sequence;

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
    /// Add an empty row at each step that the time stamps skip
    #[arg(long)]
    fill: bool,
    #[command(flatten)]
    reading: InputArgs,
}

impl Convert {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let options = self.reading.options();
        let mut writer = Writer::create(&self.output)?;
        if self.fill || options.sequences || options.sequence_column.is_some() || io::is_uea(&self.input) {
            let mut sequences = io::read_all(&self.input, &options, progress)?;
            if self.fill {
                sequences = sequences.iter().map(Sequence::on_grid).collect::<Result<_>>()?;
            }
            return io::write_all(&self.output, &sequences);
        }
        let mut reader = Reader::open(&self.input, &options, progress)?;
        let (mut done, mut batch) = (0, 1);
        while let Some(frames) = reader.next_frames(batch)? {
            writer.push(&frames)?;
            done += frames.len();
            batch = BATCH_VALUES / frames.width();
            progress.advance(
                "converting",
                done,
                reader.remaining().map_or(0, |remaining| done + remaining),
            )?;
        }
        writer.finish()
    }
}
