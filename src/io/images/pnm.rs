//! Streams of binary PGM, PPM and PAM images: how frames come from ffmpeg, and pass through pipes.

use std::io::{self, BufRead, Read, Write};

use super::frame;
use crate::error::{Error, Result};
use crate::io::clip::{Clip, check_frame_size};
use crate::io::raster::Raster;
use crate::sequence::{Sequence, Source, Values};

pub(in crate::io) fn read(mut input: impl BufRead + Send + 'static, name: &'static str) -> Clip {
    let frames = std::iter::from_fn(move || read_frame(&mut input, name).transpose());
    let source = Source { name: Some(name.into()), ..Source::default() };
    Clip { frames: Box::new(frames), source, length: None, skipped: 0 }
}

/// The next image, or `None` if the stream ends before it.
pub(in crate::io) fn read_frame(input: &mut impl BufRead, name: &str) -> Result<Option<Sequence>> {
    let failed = Error::io(name.as_ref());
    let invalid = |why| Error::Data(format!("{name}: the stream of images {why}"));
    let words = header_words(input).map_err(&failed)?;
    let numbers: Vec<usize> = words.iter().skip(1).filter_map(|word| word.parse().ok()).collect();
    let (channels, width, height, peak) = match (words.first().map(String::as_str), &numbers[..]) {
        (None, _) => return Ok(None),
        (Some("P5"), &[width @ (1..), height @ (1..), peak @ 1..=65535]) => (1, width, height, peak),
        (Some("P6"), &[width @ (1..), height @ (1..), peak @ 1..=65535]) => (3, width, height, peak),
        (Some("P7"), &[width @ (1..), height @ (1..), channels @ (1 | 3), peak @ 1..=65535]) => {
            (channels, width, height, peak)
        }
        _ => return Err(invalid("has a header that is not that of a grey or RGB Netpbm image")),
    };
    check_frame_size(name, width, height)?;
    let size = width * height * channels * if peak > 255 { 2 } else { 1 };
    let mut bytes = Vec::with_capacity(size);
    if input.take(size as u64).read_to_end(&mut bytes).map_err(&failed)? < size {
        return Err(invalid("ends in the middle of a frame"));
    }
    let values: Values = match peak {
        ..=255 => bytes.into(),
        _ => bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect::<Vec<_>>().into(),
    };
    frame(values, [height, width, channels], name).map(Some)
}

/// The words of a header, and the one byte of white space after the last.
fn header_words(input: &mut impl BufRead) -> io::Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut in_comment = false;
    for byte in input.take(4096).bytes() {
        let byte = byte?;
        in_comment = byte == b'#' || (in_comment && byte != b'\n');
        if !in_comment && !byte.is_ascii_whitespace() {
            word.push(byte.into());
        } else if !in_comment && !word.is_empty() {
            words.push(std::mem::take(&mut word));
            let ended = if words[0] == "P7" { words[words.len() - 1] == "ENDHDR" } else { words.len() == 4 };
            if ended {
                break;
            }
        }
    }
    words.extend((!word.is_empty()).then_some(word));
    Ok(words)
}

pub(in crate::io) fn write(mut out: impl Write, raster: &Raster, pixels: &Values) -> io::Result<()> {
    let swapped = pixels.as_slice::<u16>().map(|values| values.iter().flat_map(|value| value.to_be_bytes()));
    let swapped: Option<Vec<u8>> = swapped.map(Iterator::collect);
    let kind = if raster.channels == 1 { 5 } else { 6 };
    let peak = if swapped.is_some() { 65535 } else { 255 };
    for frame in swapped.as_deref().unwrap_or(pixels.bytes()).chunks_exact(raster.frame_bytes()) {
        out.write_all(format!("P{kind}\n{} {}\n{peak}\n", raster.width, raster.height).as_bytes())?;
        out.write_all(frame)?;
    }
    out.flush()
}
