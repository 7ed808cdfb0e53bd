//! NumPy's `.npy` arrays and `.npz` archives.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use rayon::prelude::*;

use super::ReadOptions;
use crate::error::{Error, Result};
use crate::sequence::{
    Depth, Scalar, Sequence, Source, Values, check_memory, find_columns, with_depth, with_values,
};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Real headers of plain arrays take under 200 bytes.
const LONGEST_HEADER: usize = 4096;

/// The sequence in an array, or one for each index of its first axis.
pub(super) fn read(bytes: Bytes, name: &str, options: &ReadOptions) -> Result<Vec<Sequence>> {
    let (values, shape) = parse(bytes, name)?;
    let named = |values, shape: &[usize], name| {
        Ok(Sequence::new(values, shape)?.with_source(Source { name: Some(name), ..Source::default() }))
    };
    let sequences: Vec<Sequence> = match shape[..] {
        [_, ref frame @ ..] if !options.sequences && frame.len() <= 3 => {
            vec![named(values, frame, name.into())?]
        }
        [sequences, _, ref frame @ ..] if options.sequences && frame.len() <= 3 => {
            let size = values.len() / sequences;
            let one = |index| {
                named(values.slice(index * size..(index + 1) * size), frame, format!("{name}[{index}]"))
            };
            (0..sequences).map(one).collect::<Result<_>>()?
        }
        _ => {
            return Err(Error::Data(format!(
                "{name} has the shape {shape:?}; arrays are (T), (T, D), (T, H, W) or (T, H, W, C), \
                 with one more axis in front if --sequences is given"
            )));
        }
    };
    if options.model_shape.is_none()
        && !options.preparation.exclude.is_empty()
        && sequences[0].shape().len() < 2
    {
        find_columns(&options.preparation.exclude, &vec![String::new(); sequences[0].width()], name)?;
    }
    Ok(sequences)
}

/// The array `key` of an archive, or its only array.
pub(super) fn read_archive(path: &Path, key: Option<&str>, options: &ReadOptions) -> Result<Vec<Sequence>> {
    let file = path.display();
    let damaged =
        |why: &dyn std::fmt::Display| Error::Data(format!("{file} is damaged or not an .npz file: {why}"));
    let opened = BufReader::new(File::open(path).map_err(Error::io(path))?);
    let mut archive = zip::ZipArchive::new(opened).map_err(|error| damaged(&error))?;
    let keys: Vec<_> = archive.file_names().filter_map(|entry| entry.strip_suffix(".npy")).collect();
    let key = match (key, &keys[..]) {
        (_, []) => return Err(damaged(&"it holds no arrays")),
        (None, [only]) => only.to_string(),
        (Some(key), _) if keys.contains(&key) => key.to_owned(),
        (_, [first, ..]) => {
            let lacks = key.map_or(String::new(), |key| format!(" but not {key}"));
            let keys = keys[..keys.len().min(30)].join(", ");
            return Err(Error::Data(format!(
                "{file} holds {keys}{lacks}; name one array, as in {file}:{first}"
            )));
        }
    };
    let name = format!("{file}:{key}");
    let entry = archive.by_name(&format!("{key}.npy")).map_err(|error| damaged(&error))?;
    let size = entry.size();
    check_memory(size as f64, || name.clone(), "save it as .npy, which is read from disk as needed")?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    // The extra byte makes the reader reach the end of the entry, where it checks the CRC.
    entry.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
    if bytes.len() as u64 != size {
        return Err(damaged(&format!("{key} does not have its stated size")));
    }
    read(bytes.into(), &name, options)
}

fn parse_header(bytes: &[u8], name: &str) -> Result<(NpyHeader, usize)> {
    let invalid = |why: &str| Error::Data(format!("{name} is not a valid .npy file: {why}"));
    let (start, length) = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]) as usize),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(invalid("it does not start as one")),
    };
    let text = bytes[start..].get(..length).filter(|_| length <= LONGEST_HEADER);
    let text = text.ok_or_else(|| invalid("its header is cut short or too long"))?;
    // Only records nest brackets, and the header parser takes time exponential in their depth.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(not_real(name, "records"));
    }
    if memchr::memmem::find(text, b"'|O'").is_some() {
        return Err(not_real(name, "Python objects"));
    }
    let header = NpyHeader::from_reader(bytes).map_err(|_| invalid("its header cannot be read"))?;
    Ok((header, start + length))
}

fn not_real(name: &str, kind: &str) -> Error {
    Error::Data(format!("{name} holds {kind}, not plain real numbers; save it with .astype(float)"))
}

/// The values in row-major order, and the shape.
fn parse(bytes: Bytes, name: &str) -> Result<(Values, Vec<usize>)> {
    let (header, start) = parse_header(&bytes, name)?;
    let DType::Plain(kind) = header.dtype() else { return Err(not_real(name, "records")) };
    let size = kind.size_field() as usize;
    let wrong_type = || not_real(name, &format!("values of the type {kind}"));
    if !matches!(kind.type_char(), TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float) {
        return Err(wrong_type());
    }
    let shape: Vec<usize> = header.shape().iter().map(|&side| side as usize).collect();
    let held = bytes.len() - start;
    let needed = shape.iter().try_fold(size, |bytes, &side| bytes.checked_mul(side));
    let data = match needed {
        Some(0) => return Err(Error::Data(format!("{name} is empty: its shape is {shape:?}"))),
        Some(needed) if needed <= held => bytes.slice(start..start + needed),
        _ => {
            return Err(Error::Data(format!(
                "{name} is damaged or cut short: its header claims the shape {shape:?}, but {held} bytes follow"
            )));
        }
    };
    let big = kind.endianness() == Endianness::Big;
    let convert = Convert { data: &data, big, name };
    let mapped = |depth| Values::from_bytes(depth, data.clone());
    let values = match (kind.type_char(), size, big) {
        (TypeChar::Uint, 1, _) => mapped(Depth::U8),
        (TypeChar::Uint, 2, false) => mapped(Depth::U16),
        (TypeChar::Float, 4, false) => mapped(Depth::F32),
        (TypeChar::Float, 8, false) => mapped(Depth::F64),
        (TypeChar::Bool, 1, _) => convert.each(|[byte]| f32::from(byte != 0))?,
        (TypeChar::Uint, 2, _) => convert.each(u16::from_le_bytes)?,
        (TypeChar::Uint, 4, _) => convert.each(|bytes| f64::from(u32::from_le_bytes(bytes)))?,
        (TypeChar::Uint, 8, _) => convert.each(|bytes| u64::from_le_bytes(bytes) as f64)?,
        (TypeChar::Int, 1, _) => convert.each(|bytes| f32::from(i8::from_le_bytes(bytes)))?,
        (TypeChar::Int, 2, _) => convert.each(|bytes| f32::from(i16::from_le_bytes(bytes)))?,
        (TypeChar::Int, 4, _) => convert.each(|bytes| f64::from(i32::from_le_bytes(bytes)))?,
        (TypeChar::Int, 8, _) => convert.each(|bytes| i64::from_le_bytes(bytes) as f64)?,
        (TypeChar::Float, 2, _) => convert.each(|bytes| half::f16::from_le_bytes(bytes).to_f32())?,
        (TypeChar::Float, 4, _) => convert.each(f32::from_le_bytes)?,
        (TypeChar::Float, 8, _) => convert.each(f64::from_le_bytes)?,
        // The layout of a long double depends on the machine that wrote it.
        _ => return Err(wrong_type()),
    };
    if header.order() == Order::C || shape.len() < 2 {
        return Ok((values, shape));
    }
    check_memory(values.bytes().len() as f64, || name.into(), CURE)?;
    Ok((with_values!(&values, values => to_row_major(values, &shape).into()), shape))
}

const CURE: &str =
    "save it in C order as uint8, uint16, float32 or float64, which are read from disk as needed";

struct Convert<'a> {
    data: &'a [u8],
    big: bool,
    name: &'a str,
}

impl Convert<'_> {
    fn each<const N: usize, T: Scalar>(
        &self,
        from_little_endian: impl Fn([u8; N]) -> T + Sync,
    ) -> Result<Values> {
        let items = self.data.as_chunks::<N>().0;
        check_memory(items.len() as f64 * size_of::<T>() as f64, || self.name.into(), CURE)?;
        let value = |&(mut item): &[u8; N]| {
            if self.big {
                item.reverse();
            }
            from_little_endian(item)
        };
        Ok(items.par_iter().with_min_len(1 << 16).map(value).collect::<Vec<T>>().into())
    }
}

fn to_row_major<T: Scalar>(values: &[T], shape: &[usize]) -> Vec<T> {
    // Where each value of the first frame lies; those of frame t lie t further on.
    let mut offsets = vec![0];
    let mut stride = shape[0];
    for &side in &shape[1..] {
        offsets =
            offsets.iter().flat_map(|offset| (0..side).map(move |index| offset + index * stride)).collect();
        stride *= side;
    }
    const BLOCK: usize = 32;
    let mut out = vec![T::zeroed(); values.len()];
    out.par_chunks_mut(BLOCK * offsets.len()).enumerate().for_each(|(block, frames)| {
        for (index, offset) in offsets.iter().enumerate() {
            let slots = frames[index..].iter_mut().step_by(offsets.len());
            slots.zip(&values[offset + block * BLOCK..]).for_each(|(slot, &value)| *slot = value);
        }
    });
    out
}

/// Writes an array whose length is not known until the end.
pub(super) struct NpyWriter {
    file: BufWriter<File>,
    depth: Depth,
    shape: Vec<usize>,
}

impl NpyWriter {
    /// Room for the longest shape, and a multiple of 64 as the format asks.
    const HEADER_BYTES: usize = 128;

    pub fn new(file: File, first: &Sequence) -> std::io::Result<Self> {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        file.write_all(&[0; Self::HEADER_BYTES])?;
        Ok(Self { file, depth: first.values().depth(), shape: first.shape().to_vec() })
    }

    pub fn push(&mut self, frames: &Sequence) -> std::io::Result<()> {
        match frames.values() {
            values if values.depth() == self.depth => self.file.write_all(values.bytes()),
            _ if self.depth.peak().is_some() => {
                Err(std::io::Error::other("the frames change their type midway"))
            }
            values => {
                with_depth!(self.depth, T => self.file.write_all(bytemuck::cast_slice(&values.to_vec::<T>())))
            }
        }
    }

    /// `leading` is the number of frames, or the number of sequences and the frames in each.
    pub fn finish(mut self, leading: &[usize]) -> std::io::Result<()> {
        let kind = match self.depth {
            Depth::U8 => "|u1",
            Depth::U16 => "<u2",
            Depth::F32 => "<f4",
            Depth::F64 => "<f8",
        };
        let shape: String = leading.iter().chain(&self.shape).map(|side| format!("{side}, ")).collect();
        let width = Self::HEADER_BYTES - MAGIC.len() - 5;
        let text =
            format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({}), }}", shape.trim_end());
        self.file.rewind()?;
        self.file.write_all(
            &[MAGIC, &[1, 0, width as u8 + 1, 0], format!("{text:width$}\n").as_bytes()].concat(),
        )?;
        self.file.flush()
    }
}
