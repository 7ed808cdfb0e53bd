//! Animated GIF.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Write};
use std::path::Path;

use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, DynamicImage};
use rayon::prelude::*;

use super::{frame, unreadable};
use crate::error::Result;
use crate::io::clip::{Clip, ReadAhead, check_frame_size};
use crate::io::disk;
use crate::io::pace::rate_of;
use crate::io::raster::Raster;
use crate::sequence::calendar::Calendar;
use crate::sequence::{Source, Stamps};

/// Browsers show a frame with a shorter delay than this, in hundredths of a second, for ten.
const SHORTEST_DELAY: u16 = 2;

pub(in crate::io) fn read(path: &Path) -> Result<Clip> {
    let name = path.display().to_string();
    let bytes = disk::contents(path)?;
    // A first pass, without pixels, finds the length and the frame rate.
    let mut options = gif::DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut outline = options.read_info(&bytes[..]).map_err(|error| unreadable(&name, error))?;
    let width = outline.width().into();
    let height = outline.height().into();
    check_frame_size(&name, width, height)?;
    let mut delays = Vec::new();
    // Damage is reported when decoding reaches it, so that --end can stop short of it.
    while let Ok(Some(frame)) = outline.read_next_frame() {
        check_frame_size(&name, frame.width.into(), frame.height.into())?;
        delays.push(f64::from(if frame.delay < SHORTEST_DELAY { 10 } else { frame.delay }));
    }
    let length = delays.len();
    let frame_rate = rate_of(&delays).map(|rate| (1e8 * rate).round() / 1e6);
    let source = Source { name: Some(name.clone()), frame_rate, ..Source::default() };
    let frames = ReadAhead::new(move || {
        let decoder = GifDecoder::new(Cursor::new(bytes)).map_err(|error| unreadable(&name, error))?;
        let mut delays = delays.into_iter();
        let mut elapsed = 0.0;
        Ok(decoder.into_frames().map(move |decoded| {
            let image = DynamicImage::from(decoded.map_err(|error| unreadable(&name, error))?.into_buffer());
            let mut frame = frame(image.into_rgb8().into_raw().into(), [height, width, 3], &name)?;
            let stamps =
                Stamps::new([elapsed / 100.0].into(), 1.0 / frame_rate.unwrap_or(10.0), Calendar::Numbers);
            elapsed += delays.next().unwrap_or(10.0);
            frame.source.stamps = Some(Stamps { end: elapsed / 100.0, ..stamps });
            Ok(frame)
        }))
    });
    Ok(Clip { frames: Box::new(frames), source, length: Some(length), skipped: 0 })
}

/// Writes a GIF that repeats for ever. Grey is exact; each colour frame gets its own palette.
pub(in crate::io) struct GifWriter {
    encoder: gif::Encoder<BufWriter<File>>,
    raster: Raster,
    /// The hundredths of a second in a step, and in the frames so far.
    period: f64,
    elapsed: f64,
}

fn to_io(error: gif::EncodingError) -> io::Error {
    match error {
        gif::EncodingError::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl GifWriter {
    pub fn new(file: File, raster: Raster, rate: f64) -> io::Result<Self> {
        let side = |side: usize| {
            side.try_into().map_err(|_| io::Error::other("a side is past GIF's limit of 65535"))
        };
        let greys: Vec<u8> = (0..=255).flat_map(|level| [level; 3]).collect();
        let encoder =
            gif::Encoder::new(BufWriter::new(file), side(raster.width)?, side(raster.height)?, &greys);
        let mut encoder = encoder.map_err(to_io)?;
        encoder.set_repeat(gif::Repeat::Infinite).map_err(to_io)?;
        Ok(Self { encoder, raster, period: (100.0 / rate).max(SHORTEST_DELAY.into()), elapsed: 0.0 })
    }

    /// Adds frames that start and end at these `spans`, in steps.
    pub fn push(&mut self, pixels: &[u8], spans: &[[f64; 2]]) -> io::Result<()> {
        let Raster { width, height, channels, .. } = self.raster;
        // The quantiser learns from one pixel in this many.
        let sampling = (width * height / 10_000).clamp(1, 30) as i32;
        // Delays are whole, so they are rounded in a way that lets no error build up.
        let delay = |&[_, end]: &[f64; 2]| {
            let delay =
                (end * self.period - self.elapsed).round().clamp(SHORTEST_DELAY.into(), u16::MAX.into());
            self.elapsed += delay;
            delay as u16
        };
        let delays: Vec<u16> = spans.iter().map(delay).collect();
        let encode = |(index, pixels): (usize, &[u8])| {
            let mut frame = match channels {
                1 => gif::Frame::from_indexed_pixels(width as u16, height as u16, pixels, None),
                _ => gif::Frame::from_rgb_speed(width as u16, height as u16, pixels, sampling),
            };
            frame.delay = delays[index];
            frame.make_lzw_pre_encoded();
            frame
        };
        let frames: Vec<_> =
            pixels.par_chunks_exact(self.raster.frame_bytes()).enumerate().map(encode).collect();
        frames.iter().try_for_each(|frame| self.encoder.write_lzw_pre_encoded_frame(frame)).map_err(to_io)
    }

    pub fn finish(self) -> io::Result<()> {
        self.encoder.into_inner().map_err(to_io)?.flush()
    }
}
