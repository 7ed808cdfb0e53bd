//! Lossless coding of 8-bit pictures: each value is predicted from those before it, and zstd takes the errors.
//!
//! Each channel is split into four planes, one for each corner of a 2×2 block. A plane is predicted from the
//! planes before it, its own row above and the last frame, so a whole row is done at once. The weights are
//! fitted to the clip, and so they learn what its codec and its colour conversion did. Every sum is in a
//! fixed order, which gives the same prediction on any machine.

use nalgebra::DMatrix;
use rayon::prelude::*;
use zstd::zstd_safe::CParameter;

use crate::error::Result;
use crate::linalg::{cholesky, evenly_spaced, rounded, solve_cholesky, tr_mul, vectorised};
use crate::sequence::Values;

/// The corners, in the order in which they are coded.
const CORNERS: [[usize; 2]; 4] = [[0, 0], [1, 1], [0, 1], [1, 0]];
/// Errors are sorted into streams by whether the sum of their neighbours' is past each of these.
const CLASSES: [u16; 7] = [1, 4, 9, 18, 36, 72, 144];
/// Errors go two to a byte, since a Huffman code spends at least a bit on each. This one says that more follows.
const ESCAPE: u8 = 15;
/// The values of each plane, from each pair of frames, to which the weights are fitted.
const SAMPLES: usize = 600;
/// Rows are predicted in whole vectors of this many values.
const LANES: usize = 64;

/// A value that a prediction reads: its plane, of which the last frame's come second, and its offset there.
#[derive(Clone, Copy)]
struct Tap {
    plane: usize,
    offset: usize,
}

/// How frames of one shape are split into planes, each with a margin of one value.
pub(super) struct Layout {
    shape: [usize; 3],
    rows: usize,
    columns: usize,
    /// For each plane of a block's first frame, and then of a later one.
    taps: Vec<Vec<Tap>>,
}

impl Layout {
    /// If the `shape` is that of a picture that is worth it.
    pub fn of(shape: &[usize]) -> Option<Self> {
        let shape = crate::sequence::image_shape(shape)
            .filter(|&[height, width, channels]| height.min(width) >= 32 && channels <= 4)?;
        let mut layout =
            Self { shape, rows: shape[0].div_ceil(2), columns: shape[1].div_ceil(2), taps: Vec::new() };
        let planes = layout.planes();
        layout.taps = (0..2 * planes).map(|index| layout.taps_of(index % planes, index >= planes)).collect();
        Some(layout)
    }

    fn planes(&self) -> usize {
        4 * self.shape[2]
    }

    fn pitch(&self) -> usize {
        self.columns + 2
    }

    /// The number of weights: a constant and one for each tap, plane after plane.
    pub fn weights(&self) -> usize {
        self.taps.iter().map(|taps| 1 + taps.len()).sum()
    }

    fn taps_of(&self, plane: usize, has_past: bool) -> Vec<Tap> {
        let [channel, corner] = [plane / 4, plane % 4];
        let mut taps = Vec::new();
        for (other, cell) in (0..4 * (channel + 1)).flat_map(|other| (0..9).map(move |cell| (other, cell))) {
            let apart = |axis: usize, at: usize| {
                (2 * at + CORNERS[other % 4][axis]).abs_diff(2 + CORNERS[corner][axis])
            };
            let distance = apart(0, cell / 3).pow(2) + apart(1, cell % 3).pow(2);
            let is_known = (other % 4 < corner || (other % 4 == corner && cell < 3))
                && distance <= if corner < 2 { 8 } else { 5 };
            let offset = cell / 3 * self.pitch() + cell % 3;
            if is_known || (other / 4 < channel && distance == 0) {
                taps.push(Tap { plane: other, offset });
            }
            // The first channel carries the motion, and the others follow it.
            if has_past && (distance == 0 || (channel == 0 && (is_known || distance <= 2))) {
                taps.push(Tap { plane: self.planes() + other, offset });
            }
        }
        taps
    }

    /// The planes of a frame and of the one before it. The slack lets a row be read in whole vectors.
    fn blank(&self) -> Vec<Vec<u8>> {
        vec![vec![0; (self.rows + 2) * self.pitch() + LANES]; 2 * self.planes()]
    }

    /// The indices in a frame of the values of a plane's row. Past an odd edge there are none.
    fn indices(&self, plane: usize, row: usize) -> impl Iterator<Item = usize> {
        let [height, width, channels] = self.shape;
        let [down, across] = CORNERS[plane % 4];
        // Green goes first, being nearest to the brightness that a codec keeps best.
        let channel = (plane / 4 + 1) % channels;
        let y = (2 * row + down).min(height);
        ((y * width + across) * channels + channel..(y + 1).min(height) * width * channels)
            .step_by(2 * channels)
    }

    /// Repeats the ends of a row that is complete into the margins about it.
    fn extend(&self, plane: &mut [u8], row: usize) {
        let pitch = self.pitch();
        let start = (row + 1) * pitch;
        plane[start] = plane[start + 1];
        plane[start + pitch - 1] = plane[start + pitch - 2];
        if row == 0 {
            plane.copy_within(start..start + pitch, 0);
        }
        if row + 1 == self.rows {
            plane.copy_within(start..start + pitch, start + pitch);
        }
    }

    /// The weights that predict the second of each of these `pairs` with about the least absolute error.
    pub fn fit(&self, pairs: &[[Values; 2]]) -> Result<Vec<f32>> {
        let split = |[before, frame]: &[Values; 2]| {
            let mut planes = self.blank();
            for (index, plane) in planes.iter_mut().enumerate() {
                let bytes = if index < self.planes() { frame.bytes() } else { before.bytes() };
                for row in 0..self.rows {
                    let slots = plane[(row + 1) * self.pitch() + 1..].iter_mut();
                    slots
                        .zip(self.indices(index % self.planes(), row))
                        .for_each(|(slot, at)| *slot = bytes[at]);
                }
            }
            planes
        };
        let frames: Vec<_> = pairs.par_iter().map(split).collect();
        let inner = self.columns - 3;
        let places = evenly_spaced((self.rows - 3) * inner, SAMPLES * frames.len());
        let fit_plane = |(index, taps): (usize, &Vec<Tap>)| {
            let own = Tap { plane: index % self.planes(), offset: self.pitch() + 1 };
            let mut table = DMatrix::from_fn(places.len(), taps.len() + 2, |sample, column| {
                let place = (1 + places[sample] / inner) * self.pitch() + 1 + places[sample] % inner;
                let tap = column.checked_sub(1).map(|tap| taps.get(tap).unwrap_or(&own));
                tap.map_or(1.0, |tap| frames[sample % frames.len()][tap.plane][place + tap.offset].into())
            });
            let count = taps.len() + 1;
            let solve = |table: &DMatrix<f64>| -> Result<_> {
                let moments = tr_mul(table, table);
                let normal = moments.view((0, 0), (count, count)) + DMatrix::identity(count, count);
                Ok(solve_cholesky(&cholesky(&normal)?, moments.view((0, count), (count, 1)).into()))
            };
            let errors = table.columns(0, count) * solve(&table)? - table.column(count);
            let trust = errors.column(0).map(|error| (1.0 + error.abs()).sqrt().recip());
            table.column_iter_mut().for_each(|mut column| column.component_mul_assign(&trust));
            Ok(solve(&table)?.iter().map(|&weight| weight as f32).collect())
        };
        Ok(self.taps.par_iter().enumerate().map(fit_plane).collect::<Result<Vec<Vec<f32>>>>()?.concat())
    }

    /// Goes through `count` frames row by row. Given a row's place and its predictions, `code` turns those
    /// into its values, and gives each one's error as a symbol.
    fn walk(&self, weights: &[f32], count: usize, mut code: impl FnMut(Row) -> Option<()>) -> Option<()> {
        let pitch = self.pitch();
        let mut planes = self.blank();
        let mut errors = self.blank();
        let mut sums = vec![0.0; self.columns.next_multiple_of(LANES)];
        let mut values = vec![0; self.columns];
        let mut classes = vec![0; self.columns];
        for frame in 0..count {
            planes.rotate_left(self.planes());
            for plane in 0..self.planes() {
                let index = plane + frame.min(1) * self.planes();
                let first: usize = self.taps[..index].iter().map(|taps| 1 + taps.len()).sum();
                // The plane whose errors are most like this one's. The very first has none, and reads a blank.
                let like =
                    if plane == 0 { self.planes() } else { plane - if plane % 4 == 0 { 4 } else { 1 } };
                for row in 0..self.rows {
                    let start = row * pitch;
                    vectorised!({
                        predict(&planes, start, &self.taps[index], &weights[first..], &mut sums, &mut values);
                        classify(&errors[plane][start..], &errors[like][start..], pitch, &mut classes);
                    });
                    let values = &mut values[..];
                    let symbols = &mut errors[plane][start + pitch + 1..][..self.columns];
                    code(Row { frame, plane, row, classes: &classes, values, symbols })?;
                    planes[plane][start + pitch + 1..][..self.columns].copy_from_slice(values);
                    self.extend(&mut planes[plane], row);
                }
            }
        }
        Some(())
    }

    /// One block of `frames`.
    pub fn encode(&self, weights: &[f32], frames: &[Values]) -> std::io::Result<Vec<u8>> {
        let mut streams = vec![[const { Vec::new() }; CLASSES.len() + 1]; self.planes()];
        self.walk(weights, frames.len(), |Row { frame, plane, row, classes, values, symbols }| {
            let bytes = frames[frame].bytes();
            symbols.fill(0);
            for ((value, symbol), at) in values.iter_mut().zip(&mut *symbols).zip(self.indices(plane, row)) {
                let error = bytes[at].wrapping_sub(*value).cast_signed();
                *symbol = ((error << 1) ^ (error >> 7)).cast_unsigned();
                *value = bytes[at];
            }
            let streams = &mut streams[plane];
            classes
                .iter()
                .zip(&*symbols)
                .for_each(|(&class, &symbol)| streams[usize::from(class)].push(symbol));
            Some(())
        });
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        // Errors repeat only by chance, and a chance match costs more than it saves.
        compressor.set_parameter(CParameter::MinMatch(7))?;
        compressor.set_parameter(CParameter::HashLog(6))?;
        let mut block = Vec::new();
        for mut symbols in streams.into_iter().flatten() {
            symbols.resize(symbols.len().next_multiple_of(2), 0);
            let pairs: Vec<u8> =
                symbols.as_chunks().0.iter().map(|&[a, b]| a.min(ESCAPE) | b.min(ESCAPE) << 4).collect();
            symbols.retain(|&symbol| symbol >= ESCAPE);
            block.extend(compressor.compress(&pairs)?);
            block.extend(compressor.compress(&symbols)?);
        }
        Ok(block)
    }

    /// The `count` frames of a block, unless it is damaged.
    pub fn decode(&self, weights: &[f32], mut block: &[u8], count: usize) -> Option<Vec<u8>> {
        let mut decompressor = zstd::bulk::Decompressor::new().ok()?;
        let mut room = 2 * count * self.planes() * (self.rows * self.columns + CLASSES.len());
        let mut next = || {
            let packed = block.split_off(..zstd::zstd_safe::find_frame_compressed_size(block).ok()?)?;
            let size = usize::try_from(zstd::zstd_safe::get_frame_content_size(packed).ok()??).ok()?;
            room = room.checked_sub(size)?;
            decompressor.decompress(packed, size).ok()
        };
        let stream = |_| {
            let mut symbols =
                next()?.iter().map(|pair| [pair & 15, pair >> 4]).collect::<Vec<_>>().into_flattened();
            let escaped: Vec<usize> = memchr::memchr_iter(ESCAPE, &symbols).collect();
            escaped.into_iter().zip(next()?).for_each(|(at, symbol)| symbols[at] = symbol);
            Some(symbols)
        };
        let streams: Vec<Vec<u8>> =
            (0..self.planes() * (CLASSES.len() + 1)).map(stream).collect::<Option<_>>()?;
        if streams.iter().map(Vec::len).sum::<usize>() < count * self.planes() * self.rows * self.columns {
            return None;
        }
        let mut streams: Vec<_> = streams.iter().map(|stream| stream.iter()).collect();
        let size: usize = self.shape.iter().product();
        let mut bytes = vec![0; count * size];
        self.walk(weights, count, |Row { frame, plane, row, classes, values, symbols }| {
            let streams = &mut streams[plane * (CLASSES.len() + 1)..];
            for (symbol, &class) in symbols.iter_mut().zip(classes) {
                *symbol = *streams[usize::from(class)].next()?;
            }
            for (value, symbol) in values.iter_mut().zip(&*symbols) {
                *value = value.wrapping_add((symbol >> 1) ^ (symbol & 1).wrapping_neg());
            }
            let bytes = &mut bytes[frame * size..];
            self.indices(plane, row).zip(&*values).for_each(|(at, &value)| bytes[at] = value);
            Some(())
        })?;
        Some(bytes)
    }
}

struct Row<'a> {
    frame: usize,
    plane: usize,
    row: usize,
    /// The stream that each error belongs in.
    classes: &'a [u8],
    values: &'a mut [u8],
    /// The errors 0, −1, 1, −2 and so on, as 0, 1, 2, 3.
    symbols: &'a mut [u8],
}

#[inline(always)]
fn predict(
    planes: &[Vec<u8>],
    start: usize,
    taps: &[Tap],
    weights: &[f32],
    sums: &mut [f32],
    out: &mut [u8],
) {
    sums.fill(weights[0]);
    for (tap, weight) in taps.iter().zip(&weights[1..]) {
        let values = &planes[tap.plane][start + tap.offset..][..sums.len()];
        for x in 0..sums.len() {
            sums[x] += weight * f32::from(values[x]);
        }
    }
    for (slot, sum) in out.iter_mut().zip(sums) {
        *slot = rounded(sum.clamp(0.0, 255.0)) as u8;
    }
}

/// From the errors of the row above, and those about the same place in a plane that is `like` this one.
#[inline(always)]
fn classify(own: &[u8], like: &[u8], pitch: usize, classes: &mut [u8]) {
    let count = classes.len();
    let above = &own[..count + 2];
    let north = &like[..count + 2];
    let level = &like[pitch..][..count + 2];
    let south = &like[2 * pitch..][..count + 2];
    for x in 0..count {
        let around =
            u16::from(north[x + 1]) + u16::from(level[x]) + u16::from(level[x + 2]) + u16::from(south[x + 1]);
        let nearest = u16::from(above[x + 1]) + u16::from(level[x + 1]);
        let sum = 2 * nearest + u16::from(above[x]) + u16::from(above[x + 2]) + around / 2;
        let mut class = 0;
        for bound in &CLASSES {
            class += u8::from(sum > *bound);
        }
        classes[x] = class;
    }
}
