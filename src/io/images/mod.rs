//! Single images and folders of them. The formats that hold many frames have their own modules.

pub(super) mod gif;
pub(super) mod pnm;
pub(super) mod tiff;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use image::codecs::png::{PngDecoder, PngEncoder};
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader};
use rayon::prelude::*;

use super::clip::{Clip, check_frame_size};
use super::folder;
use super::format::Format;
use super::raster::Raster;
use crate::error::{Error, Result};
use crate::sequence::{Depth, Sequence, Source, Values};

/// The images in `files` as one clip called `name`, decoded a few at a time in parallel.
pub(super) fn read_files(files: Vec<PathBuf>, name: String) -> Result<Clip> {
    if let Some(other) = files.iter().find(|file| !Format::of(file).is_image()) {
        let other = other.display();
        return Err(Error::Data(format!(
            "{name} matches {other}, which is not a PNG, JPEG, BMP or TIFF image"
        )));
    }
    let length = files.len();
    let batch = 2 * rayon::current_num_threads();
    let frames = (0..length).step_by(batch).flat_map(move |start| {
        files[start..length.min(start + batch)].par_iter().map(|file| read_image(file)).collect::<Vec<_>>()
    });
    let source = Source { name: Some(name), ..Source::default() };
    Ok(Clip { frames: Box::new(frames), source, length: Some(length), skipped: 0 })
}

/// Whether a PNG file is an animation, of which an image decoder would give the first frame only.
pub(super) fn is_animated(path: &Path) -> bool {
    let decoder = File::open(path).ok().and_then(|file| PngDecoder::new(io::BufReader::new(file)).ok());
    decoder.is_some_and(|decoder| decoder.is_apng().unwrap_or(false))
}

/// One frame, upright. Only a TIFF keeps its alpha.
fn read_image(path: &Path) -> Result<Sequence> {
    let name = path.display().to_string();
    if Format::of(path) == Format::Tiff {
        return tiff::read_moment(path);
    }
    let opened =
        ImageReader::open(path).and_then(ImageReader::with_guessed_format).map_err(Error::io(path))?;
    let mut decoder = opened.into_decoder().map_err(|error| unreadable(&name, error))?;
    let (width, height) = decoder.dimensions();
    check_frame_size(&name, width as usize, height as usize)?;
    let orientation = decoder.orientation().unwrap_or(image::metadata::Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(|error| unreadable(&name, error))?;
    image.apply_orientation(orientation);
    let width = image.width() as usize;
    let height = image.height() as usize;
    let colour = image.color();
    let (values, channels) = match (colour.has_color(), colour.bytes_per_pixel() / colour.channel_count()) {
        (false, 1) => (image.into_luma8().into_raw().into(), 1),
        (false, _) => (image.into_luma16().into_raw().into(), 1),
        (true, 1) => (image.into_rgb8().into_raw().into(), 3),
        (true, _) => (image.into_rgb16().into_raw().into(), 3),
    };
    frame(values, [height, width, channels], &name)
}

/// One frame from the file `name`. A grey one has no axis of channels.
fn frame(values: Values, shape: [usize; 3], name: &str) -> Result<Sequence> {
    let frame = Sequence::new(values, &shape[..if shape[2] == 1 { 2 } else { 3 }]).ok();
    let frame = frame
        .filter(|frame| frame.len() == 1)
        .ok_or_else(|| unreadable(name, "its pixels do not fill it"))?;
    Ok(frame.with_source(Source { name: Some(name.into()), ..Source::default() }))
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Data(format!("{name} is damaged, or is a kind of image that is not read: {why}"))
}

pub(super) fn write_png(mut out: impl Write, raster: &Raster, pixels: &[u8]) -> io::Result<()> {
    let colour = match (raster.channels, raster.depth) {
        (1, Depth::U8) => ExtendedColorType::L8,
        (1, _) => ExtendedColorType::L16,
        (_, Depth::U8) => ExtendedColorType::Rgb8,
        _ => ExtendedColorType::Rgb16,
    };
    let mut png = Vec::new();
    let width = raster.width as u32;
    let height = raster.height as u32;
    PngEncoder::new(&mut png).write_image(pixels, width, height, colour).map_err(io::Error::other)?;
    out.write_all(&png)
}

fn numbered_name(number: usize) -> String {
    format!("frame{number:06}.png")
}

/// Writes a PNG file for each frame, numbered from `first`.
pub(super) fn write_numbered(folder: &Path, first: usize, raster: &Raster, pixels: &[u8]) -> io::Result<()> {
    pixels.par_chunks_exact(raster.frame_bytes()).enumerate().try_for_each(|(index, frame)| {
        write_png(File::create(folder.join(numbered_name(first + index)))?, raster, frame)
    })
}

/// A folder is replaced as a whole, so it may hold nothing but the frames of an earlier run.
pub(super) fn check_replaceable(path: &Path) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let entries = std::fs::read_dir(path).map_err(Error::io(path))?;
    let names: Vec<_> = entries.flatten().map(|entry| folder::file_name(&entry.path())).collect();
    let ours = |name: &str| {
        let number = name.trim_matches(|c: char| !c.is_ascii_digit()).parse();
        name == ".DS_Store"
            || number.is_ok_and(|number| number < names.len() && name == numbered_name(number))
    };
    let here = std::fs::canonicalize(path).ok() == std::env::current_dir().ok();
    let why = match names.iter().find(|name| !ours(name)) {
        Some(other) => format!("already holds {other}"),
        None if here => "is the current folder".into(),
        None => return Ok(()),
    };
    Err(Error::Usage(format!("{} {why}; name a new folder for the frames", path.display())))
}
