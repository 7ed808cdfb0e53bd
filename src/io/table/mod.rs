//! Tables. `dialect` finds how cells are separated, `head` and `preamble` where the data starts, `layout`
//! and `time_columns` what each column is, `body` the values, and `clock` and `steps` the time.

mod assemble;
mod body;
mod cell;
mod clock;
mod dialect;
mod head;
mod layout;
mod preamble;
mod stamp;
mod steps;
mod stream;
mod text;
mod time_columns;
#[cfg(feature = "python")]
pub(crate) mod typed;
mod write;

use std::io::Read;

pub(super) use cell::is_missing;
pub(super) use steps::median;
pub(super) use stream::RowStream;
pub use write::write_records;
pub(super) use write::{TableWriter, in_file_order};

use super::ReadOptions;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::{Sequence, check_memory, count};
use body::Body;
use head::Head;
use layout::Layout;
use text::Text;

/// All of a stream, within the limit on memory.
pub(super) fn read_to_end(mut input: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while input.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(Error::io(name.as_ref()))? > 0 {
        check_memory(bytes.len() as f64, || name.into(), "save it to a file first")?;
    }
    Ok(bytes)
}

/// The sequence in a table, or one for each value of its sequence column.
pub(super) fn read(
    bytes: &[u8],
    name: &str,
    options: &ReadOptions,
    progress: &Progress,
) -> Result<Vec<Sequence>> {
    if options.sequences && options.sequence_column.is_none() {
        return Err(Error::Usage(format!(
            "{name} is a table; name the column of sequences with --sequence-column"
        )));
    }
    let decoded = text::decode(bytes);
    let mut text = Text { name, text: &decoded, first_line: 1 };
    let mut head = Head::find(text, options)?;
    head.style.byte_order_mark = encoding_rs::Encoding::for_bom(bytes).is_some();
    text.text = head.without_footer(text, progress);
    let mut layout = Layout::new(&head, name, options, false)?;
    let mut body = Body::parse(text, head.data_start, &layout, progress)?;
    if body.settle_blank_columns(&layout, &mut head) {
        layout = Layout::new(&head, name, options, false)?;
        body = Body::parse(text, head.data_start, &layout, progress)?;
    }
    layout.check_channels(name)?;
    body.trim_empty_end(layout.channels.len());
    body.asides.push((body.len, decoded[text.text.len()..].trim_start_matches(['\r', '\n']).to_owned()));
    if head.title_lines > 0 {
        progress
            .note(&format!("{name}: took {} above the table as a title", count(head.title_lines, "line")));
    }
    layout.sequences(body, text, options, progress)
}
