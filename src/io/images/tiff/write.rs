//! Writes stacks: all the pixels in one run, as ImageJ needs them, and then the list of pages.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::describe::{Written, descriptions};
use crate::sequence::camera::Dialect;
use crate::sequence::{Depth, Sequence, Stack, with_depth};

const HEADER_BYTES: u64 = 8;
/// More than a page's directory takes, beside its description and palette.
const DIRECTORY_BYTES: u64 = 256;

/// TIFF's field types.
const ASCII: u16 = 2;
const SHORT: u16 = 3;
const LONG: u16 = 4;
const RATIONAL: u16 = 5;

/// A tag, its type, the number of its values and their bytes.
type Entry = (u16, u16, usize, Vec<u8>);

pub(in crate::io) struct TiffWriter {
    file: BufWriter<File>,
    series: Vec<Written>,
    /// Whether the next frames start a series.
    starting: bool,
    /// The bytes of the pixels and directories so far.
    size: f64,
}

/// The stack that the frames came from if it still describes them, and otherwise a plain one.
fn stack_of(frames: &Sequence, channels: usize) -> Stack {
    let own = frames.source.stack.as_deref();
    if let Some(stack) = own.filter(|stack| stack.samples > 0 && stack.channels() == channels) {
        return stack.clone();
    }
    let colour = channels == 3;
    let fields =
        if channels > 1 && !colour { vec![("hyperstack".into(), "true".into())] } else { Vec::new() };
    Stack {
        dialect: match own.map(|stack| &stack.dialect) {
            Some(calibrated @ (Dialect::ImageJ(_) | Dialect::Ome { .. })) => calibrated.clone(),
            _ => Dialect::ImageJ(fields),
        },
        time: 'T',
        planes: if colour || channels == 1 { Vec::new() } else { vec![('C', channels)] },
        samples: if colour { 3 } else { 1 },
        photometric: if colour { 2 } else { 1 },
        extra_samples: Vec::new(),
        palette: Vec::new(),
        resolution: own.and_then(|stack| stack.resolution),
        unit: own.map_or(1, |stack| stack.unit),
        zoom: own.map_or([1.0; 2], |stack| stack.zoom),
    }
}

/// Real values stay real, since a count of photons is mostly below one. Colour pictures keep their
/// depth, since few programs show any other.
fn depth_of(stack: &Stack, values: Depth, pixels: Option<Depth>) -> Depth {
    match (pixels, &stack.dialect) {
        (Some(pixels), _) if stack.is_colour() => pixels,
        (_, Dialect::ImageJ(_)) if values == Depth::F64 => Depth::F32,
        _ => values,
    }
}

fn past_the_limit() -> io::Error {
    io::Error::other("it is past TIFF's limit of 4 GB; write to .npy or a folder")
}

impl Written {
    fn like(frames: &Sequence, [height, width, channels]: [usize; 3]) -> Self {
        let stack = stack_of(frames, channels);
        let depth = depth_of(&stack, frames.values().depth(), frames.pixel_depth());
        Self { stack, height, width, depth, frames: 0, frame_rate: frames.source.frame_rate }
    }

    fn page_bytes(&self) -> usize {
        self.height * self.width * self.stack.samples * self.depth.bytes()
    }

    /// The bytes that so many `frames` add to a file.
    fn size(&self, frames: usize) -> f64 {
        let pages = frames as f64 * (self.stack.channels() / self.stack.samples) as f64;
        pages * (self.page_bytes() as u64 + DIRECTORY_BYTES) as f64
    }

    /// The directory of the page whose pixels start at `offset`.
    fn entries(&self, offset: u64, description: &[u8], is_first: bool) -> Vec<Entry> {
        let stack = &self.stack;
        let shorts = |tag, values: &[u16]| (tag, SHORT, values.len(), bytemuck::cast_slice(values).to_vec());
        let long = |tag, value: usize| (tag, LONG, 1, (value as u32).to_ne_bytes().to_vec());
        let is_whole = self.depth.peak().is_some();
        let has_palette =
            stack.photometric == 3 && is_whole && stack.palette.len() == 3 << (8 * self.depth.bytes());
        let photometric = if stack.photometric == 3 && !has_palette { 1 } else { stack.photometric };
        let mut entries = vec![
            long(256, self.width),
            long(257, self.height),
            shorts(258, &vec![8 * self.depth.bytes() as u16; stack.samples]),
            shorts(259, &[1]),
            shorts(262, &[photometric]),
            long(273, offset as usize),
            shorts(277, &[stack.samples as u16]),
            long(278, self.height),
            long(279, self.page_bytes()),
            shorts(296, &[stack.unit]),
            shorts(339, &vec![if is_whole { 1 } else { 3 }; stack.samples]),
        ];
        if is_first && !description.is_empty() {
            entries.push((270, ASCII, description.len() + 1, [description, &[0]].concat()));
        }
        for ((tag, [above, below]), zoom) in
            [282, 283].into_iter().zip(stack.resolution.unwrap_or([[1; 2]; 2])).zip(stack.zoom)
        {
            let resolution = f64::from(above) / f64::from(below) / zoom;
            let finest = (4e9 / resolution).clamp(1.0, 1e6).floor();
            let unchanged = zoom == 1.0 || stack.resolution.is_none();
            let fraction = if unchanged {
                [above, below]
            } else {
                [(resolution * finest).round() as u32, finest as u32]
            };
            entries.push((tag, RATIONAL, 1, bytemuck::cast_slice(&fraction).to_vec()));
        }
        entries.extend(has_palette.then(|| shorts(320, &stack.palette)));
        entries.extend((!stack.extra_samples.is_empty()).then(|| shorts(338, &stack.extra_samples)));
        entries.sort();
        entries
    }
}

/// A directory that starts at byte `at`, then the values that do not fit in it. Unless it is the last,
/// the next one follows those.
fn directory(entries: &[Entry], at: u64, is_last: bool) -> io::Result<Vec<u8>> {
    let offset = |at: u64| u32::try_from(at).map(u32::to_ne_bytes).map_err(|_| past_the_limit());
    let values_at = at + 6 + 12 * entries.len() as u64;
    let mut bytes = (entries.len() as u16).to_ne_bytes().to_vec();
    let mut values = Vec::new();
    for (tag, kind, count, value) in entries {
        bytes.extend([tag.to_ne_bytes(), kind.to_ne_bytes()].concat());
        bytes.extend((*count as u32).to_ne_bytes());
        if value.len() <= 4 {
            bytes.extend(value.iter().chain(&[0; 4]).take(4));
        } else {
            bytes.extend(offset(values_at + values.len() as u64)?);
            values.extend(value);
            values.resize(values.len().next_multiple_of(2), 0);
        }
    }
    let next = offset(values_at + values.len() as u64)?;
    bytes.extend(if is_last { [0; 4] } else { next });
    Ok([bytes, values].concat())
}

impl TiffWriter {
    pub fn new(file: File) -> io::Result<Self> {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        file.write_all(&[0; HEADER_BYTES as usize])?;
        Ok(Self { file, series: Vec::new(), starting: true, size: 0.0 })
    }

    /// Fails if so many `frames` like these would not fit. With `real`, they will be estimates of them.
    pub fn check_room(like: &Sequence, frames: usize, real: bool) -> io::Result<()> {
        let Some(shape) = like.image_shape() else { return Ok(()) };
        let mut series = Written::like(like, shape);
        if real && series.depth.peak().is_some() {
            series.depth = depth_of(&series.stack, Depth::F32, like.pixel_depth());
        }
        if series.size(frames) > f64::from(u32::MAX) { Err(past_the_limit()) } else { Ok(()) }
    }

    pub fn start_series(&mut self) {
        self.starting = true;
    }

    /// Adds pictures of this `shape`.
    pub fn push(&mut self, frames: &Sequence, shape: [usize; 3]) -> io::Result<()> {
        if std::mem::take(&mut self.starting) {
            self.series.push(Written::like(frames, shape));
        }
        let Some(series) = self.series.last_mut() else { return Ok(()) };
        series.frames += frames.len();
        self.size += series.size(frames.len());
        if self.size > f64::from(u32::MAX) {
            return Err(past_the_limit());
        }
        let samples = series.stack.samples;
        with_depth!(series.depth, T => for time in 0..frames.len() {
            let frame = frames.frame::<T>(time);
            if samples == shape[2] {
                self.file.write_all(bytemuck::cast_slice(&frame))?;
                continue;
            }
            for first in (0..shape[2]).step_by(samples) {
                let plane: Vec<T> = frame.chunks_exact(shape[2]).flat_map(|pixel| &pixel[first..][..samples]).copied().collect();
                self.file.write_all(bytemuck::cast_slice(&plane))?;
            }
        });
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let end = self.file.stream_position()?;
        self.file.write_all(&[0][..end as usize % 2])?;
        let first = end.next_multiple_of(2);
        let mut left: usize = self.series.iter().map(Written::pages).sum();
        let mut at = first;
        let mut pixels = HEADER_BYTES;
        let descriptions = descriptions(&self.series).into_iter().chain(std::iter::repeat(Vec::new()));
        for (series, description) in self.series.iter().zip(descriptions) {
            for page in 0..series.pages() {
                left -= 1;
                let bytes = directory(&series.entries(pixels, &description, page == 0), at, left == 0)?;
                self.file.write_all(&bytes)?;
                at += bytes.len() as u64;
                pixels += series.page_bytes() as u64;
            }
        }
        self.file.rewind()?;
        let order = if cfg!(target_endian = "big") { b"MM" } else { b"II" };
        self.file.write_all(&[&order[..], &42u16.to_ne_bytes(), &(first as u32).to_ne_bytes()].concat())?;
        self.file.flush()
    }
}
