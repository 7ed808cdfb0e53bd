//! The pages of a TIFF file: their tags, and their values as they are stored.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tiff::decoder::ifd::Value;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use crate::error::Result;
use crate::io::clip::check_frame_size;
use crate::io::disk;
use crate::io::images::{frame, unreadable};
use crate::sequence::camera::Dialect;
use crate::sequence::{Sequence, Stack, Values, with_values};

const BLACK_IS_ZERO: u16 = 1;
const Y_CB_CR: u16 = 6;

/// Where a plane of pixels lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub page: usize,
    /// For a file that lists its first page alone, how many pages' worth of bytes lie before it.
    pub beyond: usize,
    /// The one sample that is wanted, where samples are frames.
    pub sample: Option<usize>,
}

/// What is read of a page's directory without the decoder.
#[derive(Clone, Default)]
struct Directory {
    photometric: u16,
    /// As Latin-1, which keeps every byte.
    description: String,
    is_thumbnail: bool,
}

/// The file, with some bytes replaced. Calling every page grey keeps the decoder from inverting or
/// refusing it, so that the values come as they are stored.
struct Patched {
    file: Cursor<Bytes>,
    patches: Arc<BTreeMap<u64, u8>>,
}

impl Read for Patched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.file.position();
        let length = self.file.read(buffer)?;
        for (at, byte) in self.patches.range(start..start + length as u64) {
            buffer[(at - start) as usize] = *byte;
        }
        Ok(length)
    }
}

impl Seek for Patched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// The chain of directories, and the patches that make each page grey; `None` if it is damaged.
fn directories(bytes: &[u8]) -> Option<(Vec<Directory>, BTreeMap<u64, u8>)> {
    let big_endian = bytes.starts_with(b"MM");
    let number = |at: usize, size: usize| {
        let digits = bytes.get(at..at.checked_add(size)?)?.iter();
        let add = |total: usize, &byte: &u8| total << 8 | usize::from(byte);
        Some(if big_endian { digits.fold(0, add) } else { digits.rfold(0, add) })
    };
    let (word, count_size) = if number(2, 2)? == 43 { (8, 8) } else { (4, 2) };
    let mut found = Vec::new();
    let mut patches = BTreeMap::new();
    let mut visited = HashSet::new();
    let mut next = number(word, word)?;
    while next > 0 {
        visited.insert(next).then_some(())?;
        let entries = number(next, count_size).filter(|&entries| entries <= 4096)?;
        let entry = |index: usize| next + count_size + index * (4 + 2 * word);
        let mut directory = Directory::default();
        for at in (0..entries).map(entry) {
            let value = at + 4 + word;
            let size = if number(at + 2, 2)? == 3 { 2 } else { 4 };
            match Tag::from_u16_exhaustive(number(at, 2)? as u16) {
                Tag::NewSubfileType => {
                    directory.is_thumbnail = !found.is_empty() && number(value, size)? & 1 == 1
                }
                Tag::PhotometricInterpretation => {
                    directory.photometric = number(value, size)? as u16;
                    if directory.photometric != Y_CB_CR {
                        let lowest = if big_endian { size - 1 } else { 0 };
                        let grey = |byte: usize| if byte == lowest { BLACK_IS_ZERO as u8 } else { 0 };
                        patches.extend((0..size).map(|byte| ((value + byte) as u64, grey(byte))));
                    }
                }
                Tag::ImageDescription if directory.description.is_empty() => {
                    let length = number(at + 4, word)?;
                    let start = if length > word { number(value, word)? } else { value };
                    let text =
                        bytes.get(start..start.checked_add(length)?)?.iter().take_while(|&&byte| byte > 0);
                    // Past the first page, only the short ones that start a series matter.
                    let most = if found.is_empty() { usize::MAX } else { 4096 };
                    directory.description = text.take(most).map(|&byte| char::from(byte)).collect();
                }
                _ => {}
            }
        }
        found.push(directory);
        next = number(entry(entries), word)?;
    }
    Some((found, patches))
}

pub(super) struct Pages {
    pub name: String,
    bytes: Bytes,
    directories: Arc<[Directory]>,
    patches: Arc<BTreeMap<u64, u8>>,
    decoder: Decoder<Patched>,
}

/// The size and the samples of a page.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Form {
    pub height: usize,
    pub width: usize,
    pub samples: usize,
    /// Whether each sample lies in a plane of its own.
    pub planar: bool,
    bits: usize,
}

fn decoder(bytes: &Bytes, patches: &Arc<BTreeMap<u64, u8>>, name: &str) -> Result<Decoder<Patched>> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 1 << 30;
    limits.intermediate_buffer_size = 1 << 30;
    let file = Patched { file: Cursor::new(bytes.clone()), patches: patches.clone() };
    Ok(Decoder::new(file).map_err(|error| unreadable(name, error))?.with_limits(limits))
}

impl Pages {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = disk::contents(path)?;
        let (directories, patches) = directories(&bytes)
            .ok_or_else(|| unreadable(&name, "its list of pages is broken or cut short"))?;
        let patches = Arc::new(patches);
        let decoder = decoder(&bytes, &patches, &name)?;
        Ok(Self { name, bytes, directories: directories.into(), patches, decoder })
    }

    /// Another reader of the same file.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self {
            name: self.name.clone(),
            bytes: self.bytes.clone(),
            directories: self.directories.clone(),
            patches: self.patches.clone(),
            decoder: decoder(&self.bytes, &self.patches, &self.name)?,
        })
    }

    /// The pages that are not thumbnails.
    pub fn listed(&self) -> Vec<usize> {
        (0..self.directories.len()).filter(|&page| !self.directories[page].is_thumbnail).collect()
    }

    pub fn description(&self, page: usize) -> &str {
        &self.directories[page].description
    }

    /// The values of a tag of the current page; none if it lacks them.
    fn numbers<T: TryFrom<u64>>(&mut self, tag: Tag) -> Vec<T> {
        self.decoder.find_tag_unsigned_vec(tag).ok().flatten().unwrap_or_default()
    }

    fn number(&mut self, tag: Tag, absent: usize) -> usize {
        self.numbers(tag).first().copied().unwrap_or(absent)
    }

    /// Turns to a page.
    pub fn form(&mut self, page: usize) -> Result<Form> {
        self.decoder.seek_to_image(page).map_err(|error| unreadable(&self.name, error))?;
        let height = self.number(Tag::ImageLength, 0);
        let width = self.number(Tag::ImageWidth, 0);
        check_frame_size(&self.name, width, height)?;
        let samples = self.number(Tag::SamplesPerPixel, 1).max(1);
        let planar = samples > 1 && self.number(Tag::PlanarConfiguration, 1) == 2;
        Ok(Form { height, width, samples, planar, bits: self.number(Tag::BitsPerSample, 1) })
    }

    /// What a page says of its pixels, as a stack with no further axes.
    pub fn stack(&mut self, page: usize, dialect: Dialect) -> Result<Stack> {
        let samples = self.form(page)?.samples;
        let mut fraction = |tag| match self.decoder.find_tag(tag) {
            Ok(Some(Value::Rational(above, below))) => Some([above, below]),
            _ => None,
        };
        let resolution = fraction(Tag::XResolution).zip(fraction(Tag::YResolution)).map(Into::into);
        let photometric = self.directories[page].photometric;
        Ok(Stack {
            dialect,
            time: 'T',
            planes: Vec::new(),
            samples,
            photometric: if photometric == Y_CB_CR { 2 } else { photometric },
            extra_samples: self.numbers(Tag::ExtraSamples),
            palette: self.numbers(Tag::ColorMap),
            resolution,
            unit: self.number(Tag::ResolutionUnit, 2) as u16,
            zoom: [1.0; 2],
        })
    }

    /// How many planes like `page` lie in a row from its first byte on, if it is not compressed.
    pub fn room_after(&mut self, page: usize) -> Result<usize> {
        let Form { height, width, samples, bits, .. } = self.form(page)?;
        let plain = self.number(Tag::Compression, 1) == 1 && bits.is_multiple_of(8);
        let rest = self.bytes.len().saturating_sub(self.number(Tag::StripOffsets, usize::MAX));
        Ok(rest.checked_div(height * width * samples * (bits / 8)).filter(|_| plain).unwrap_or(0))
    }

    fn decode(&mut self, place: Place, form: Form) -> Result<DecodingResult> {
        let mut decoded = DecodingResult::U8(Vec::new());
        let layout =
            self.decoder.read_image_to_buffer(&mut decoded).map_err(|error| unreadable(&self.name, error))?;
        if decoded.as_buffer(0).byte_len() < layout.complete_len {
            return Err(unreadable(&self.name, "a page is past the limit of 1 GiB"));
        }
        if place.beyond > 0 {
            let size = layout.complete_len;
            let start = self.number(Tag::StripOffsets, 0) + place.beyond * size;
            let stored = self
                .bytes
                .get(start..start + size)
                .ok_or_else(|| unreadable(&self.name, "it is cut short"))?;
            let mut buffer = decoded.as_buffer(0);
            let bytes = &mut buffer.as_bytes_mut()[..size];
            bytes.copy_from_slice(stored);
            if self.bytes.starts_with(b"MM") != cfg!(target_endian = "big") {
                bytes.chunks_exact_mut(form.bits / 8).for_each(<[u8]>::reverse);
            }
        }
        Ok(decoded)
    }

    /// One plane, with a channel for each of its samples.
    pub fn read(&mut self, place: Place) -> Result<Sequence> {
        fn floats<A, B>(values: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
            values.into_iter().map(convert).collect()
        }
        let form @ Form { height, width, samples, planar, bits } = self.form(place.page)?;
        if ![1, 2, 4, 8, 16, 32, 64].contains(&bits) {
            return Err(unreadable(
                &self.name,
                format!("its samples are packed in {bits} bits; save it with 16"),
            ));
        }
        let mut values: Values = match self.decode(place, form)? {
            DecodingResult::U8(packed) if bits < 8 => {
                unpack(&packed, if planar { width } else { width * samples }, bits).into()
            }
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
        let pixels = height * width;
        if values.len() != pixels * samples {
            return Err(unreadable(&self.name, "its pixels do not fill it"));
        }
        if let Some(sample) = place.sample {
            return frame(
                values.slice(sample * pixels..(sample + 1) * pixels),
                [height, width, 1],
                &self.name,
            );
        }
        if planar {
            values = with_values!(&values, planes => {
                (0..planes.len()).map(|at| planes[at % samples * pixels + at / samples]).collect::<Vec<_>>().into()
            });
        }
        if self.directories[place.page].photometric == Y_CB_CR {
            values = to_rgb(&values).ok_or_else(|| unreadable(&self.name, "its YCbCr is not of 8 bits"))?;
        }
        frame(values, [height, width, samples], &self.name)
    }
}

/// Rows of so many samples of a few `bits`, each row starting a byte.
fn unpack(packed: &[u8], samples: usize, bits: usize) -> Vec<u8> {
    let sample = |row: &[u8], at: usize| row[at * bits / 8] >> (8 - bits - at * bits % 8) & ((1 << bits) - 1);
    let rows = packed.chunks_exact((samples * bits).div_ceil(8).max(1));
    rows.flat_map(|row| (0..samples).map(move |at| sample(row, at))).collect()
}

/// JPEG's full-range BT.601.
fn to_rgb(values: &Values) -> Option<Values> {
    let rgb = |&[y, cb, cr]: &[u8; 3]| {
        let [y, cb, cr] = [f32::from(y), f32::from(cb) - 128.0, f32::from(cr) - 128.0];
        [y + 1.402 * cr, y - 0.344_136 * cb - 0.714_136 * cr, y + 1.772 * cb].map(|level| level.round() as u8)
    };
    Some(values.as_slice::<u8>()?.as_chunks().0.iter().flat_map(rgb).collect::<Vec<u8>>().into())
}
