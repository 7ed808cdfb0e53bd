//! TIFF files of one page or many, as microscopes write them.

use std::fs::File;
use std::io::{self, Cursor};
use std::path::Path;

use bytes::Bytes;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::{frame, unreadable};
use crate::disk;
use crate::error::{Error, Result};
use crate::io::clip::{Clip, check_frame_size};
use crate::io::raster::Raster;
use crate::sequence::{Depth, Sequence, Source, Values, with_depth};

type Pages = Decoder<Cursor<Bytes>>;

/// A frame for each page; in an ImageJ or OME stack, the channels and slices of a time point are the
/// channels of one frame. Thumbnails are skipped.
pub(in crate::io) fn read(path: &Path) -> Result<Clip> {
    let name = path.display().to_string();
    let failed = |error| unreadable(&name, error);
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 1 << 30;
    limits.intermediate_buffer_size = 1 << 30;
    let mut decoder = Decoder::new(Cursor::new(disk::contents(path)?)).map_err(failed)?.with_limits(limits);
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let imagej = |key: &str| {
        let value = description.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value?.trim().parse::<f64>().ok().filter(|value| description.starts_with("ImageJ") && *value > 0.0)
    };
    let size = |key| imagej(key).map_or(1, |size| (size as usize).max(1));

    let mut pages = Vec::new();
    for page in 0.. {
        let kind = decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType).map_err(failed)?;
        pages.extend((page == 0 || kind.unwrap_or(0) & 1 == 0).then_some(page));
        if !decoder.more_images() {
            break;
        }
        decoder.next_image().map_err(failed)?;
    }
    let planes = match ome_planes(&description, pages.len()) {
        Some(None) => {
            return Err(Error::Data(format!(
                "{name} does not keep the pages of a time point together; save it in the order XYCZT"
            )));
        }
        Some(Some(planes)) => planes,
        None => size("channels").saturating_mul(if size("frames") > 1 { size("slices") } else { 1 }),
    };
    if pages.len() < size("images") || !pages.len().is_multiple_of(planes) {
        return Err(Error::Data(format!(
            "{name} declares {} images but has {} pages; save it as OME-TIFF or as a folder of images",
            size("images").max(planes),
            pages.len()
        )));
    }
    let frame_rate = imagej("finterval").map(f64::recip).or(imagej("fps"));
    let source = Source { name: Some(name.clone()), frame_rate, ..Source::default() };
    let length = pages.len() / planes;
    let frames = (0..length).map(move |index| {
        let pages =
            pages[index * planes..][..planes].iter().map(|&page| read_page(&mut decoder, page, &name));
        interleave(pages.collect::<Result<_>>()?, &name)
    });
    Ok(Clip { frames: Box::new(frames), source, length: Some(length), skipped: 0 })
}

/// For an OME-TIFF, the pages of each time point, if they follow one another.
fn ome_planes(description: &str, pages: usize) -> Option<Option<usize>> {
    let attribute = |name: &str| description.split_once(&format!(" {name}=\""))?.1.split('"').next();
    let order = attribute("DimensionOrder")?;
    let size =
        |axis: char| attribute(&format!("Size{axis}")).and_then(|size| size.parse().ok()).unwrap_or(1usize);
    let time = if size('T') > 1 { 'T' } else { 'Z' };
    // RGB counts as three channels, though it takes one page.
    let samples = attribute("SamplesPerPixel").and_then(|samples| samples.parse().ok()).unwrap_or(1usize);
    let spread = |axis: char| if axis == 'C' { size(axis) / samples.max(1) } else { size(axis) }.max(1);
    let (faster, slower) = order.trim_start_matches("XY").split_once(time)?;
    let planes = |axes: &str| axes.chars().map(spread).fold(1, usize::saturating_mul);
    Some(match size(time) {
        ..=1 => Some(planes(faster).saturating_mul(planes(slower)).min(pages)),
        _ => (planes(slower) == 1).then(|| planes(faster)),
    })
}

fn read_page(decoder: &mut Pages, page: usize, name: &str) -> Result<Sequence> {
    fn floats<A, B>(values: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
        values.into_iter().map(convert).collect()
    }
    let failed = |error| unreadable(name, error);
    decoder.seek_to_image(page).map_err(failed)?;
    let (width, height) = decoder.dimensions().map_err(failed)?;
    let (width, height) = (width as usize, height as usize);
    check_frame_size(name, width, height)?;
    let (stored, kept) = match decoder.colortype().map_err(failed)? {
        ColorType::Gray(8 | 16 | 32 | 64) => (1, 1),
        ColorType::GrayA(8 | 16 | 32 | 64) => (2, 1),
        ColorType::RGB(8 | 16 | 32 | 64) => (3, 3),
        ColorType::RGBA(8 | 16 | 32 | 64) => (4, 3),
        ColorType::Multiband { bit_depth: 8 | 16 | 32 | 64, num_samples } => {
            (num_samples.into(), num_samples.into())
        }
        other => return Err(unreadable(name, format!("its pixels are {other:?}; save it as grey or RGB"))),
    };
    if stored > 1 && decoder.find_tag_unsigned::<u16>(Tag::PlanarConfiguration).map_err(failed)? == Some(2) {
        return Err(unreadable(
            name,
            "its channels lie in separate planes; save them interleaved, or as grey pages",
        ));
    }
    let values: Values = match decoder.read_image().map_err(failed)? {
        DecodingResult::U8(values) => values.into(),
        DecodingResult::U16(values) => values.into(),
        DecodingResult::F32(values) => values.into(),
        DecodingResult::F64(values) => values.into(),
        DecodingResult::F16(values) => floats(values, f32::from).into(),
        DecodingResult::I8(values) => floats(values, f32::from).into(),
        DecodingResult::I16(values) => floats(values, f32::from).into(),
        DecodingResult::U32(values) => floats(values, f64::from).into(),
        DecodingResult::I32(values) => floats(values, f64::from).into(),
        DecodingResult::U64(values) => floats(values, |value| value as f64).into(),
        DecodingResult::I64(values) => floats(values, |value| value as f64).into(),
    };
    if stored == kept {
        return frame(values, [height, width, kept], name);
    }
    let (depth, size) = (values.depth(), values.depth().bytes());
    let opaque: Bytes =
        values.bytes().chunks_exact(stored * size).flat_map(|pixel| &pixel[..kept * size]).copied().collect();
    frame(Values::from_bytes(depth, opaque), [height, width, kept], name)
}

/// One frame with a channel for each plane.
fn interleave(mut planes: Vec<Sequence>, name: &str) -> Result<Sequence> {
    if planes.len() == 1 {
        return Ok(planes.remove(0));
    }
    let stack = Sequence::concat(&planes)?;
    let [height, width, channels] = stack.image_shape().unwrap_or_default();
    let values = with_depth!(stack.values().depth(), T => {
        let stacked = stack.values().to_vec::<T>();
        let across = |value| stacked[value..].iter().step_by(stack.width()).copied();
        (0..stack.width()).flat_map(across).collect::<Vec<T>>().into()
    });
    frame(values, [height, width, channels * planes.len()], name)
}

/// Writes uncompressed pages. The file has no buffer, so that no failed write can go unseen.
pub(in crate::io) struct TiffWriter(TiffEncoder<File>);

fn to_io(error: TiffError) -> io::Error {
    match error {
        TiffError::IoError(error) => error,
        TiffError::IntSizeError => {
            io::Error::other("it is past TIFF's limit of 4 GB; write to .npy or a folder")
        }
        other => io::Error::other(other),
    }
}

impl TiffWriter {
    pub fn new(file: File) -> io::Result<Self> {
        TiffEncoder::new(file).map(Self).map_err(to_io)
    }

    pub fn push(&mut self, raster: &Raster, pixels: &[u8]) -> io::Result<()> {
        let (width, height) = (raster.width as u32, raster.height as u32);
        for frame in pixels.chunks_exact(raster.frame_bytes()) {
            macro_rules! page {
                ($colour:ident) => {
                    self.0.write_image::<colortype::$colour>(width, height, bytemuck::cast_slice(frame))
                };
            }
            let written = match (raster.channels, raster.depth) {
                (1, Depth::U8) => page!(Gray8),
                (1, Depth::U16) => page!(Gray16),
                (1, _) => page!(Gray32Float),
                (_, Depth::U8) => page!(RGB8),
                (_, Depth::U16) => page!(RGB16),
                _ => page!(RGB32Float),
            };
            written.map_err(to_io)?;
        }
        Ok(())
    }
}
