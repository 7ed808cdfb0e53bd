//! Exact squared distances between 8-bit frames, from an integer Gram kernel chosen at run time.
//!
//! Frames are packed, 48 to a panel, into 32-bit words that each hold a few pixels less 128. One
//! instruction then multiplies a word of one frame with a word of each of 8 or 16 others.

use faer::{Accum, MatRef, Par};
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::vectorised;

/// Frames in a panel: a common multiple of every path's tile sides.
const PANEL: usize = 48;
/// Pixels in a block. Blocks that never change add nothing to a distance, and are skipped.
const BLOCK: usize = 8;
/// Words packed at a time. Two panels then fit in the cache, and sums stay exact: below 2²⁴ in
/// `f32`, and far below 2³¹ in `i32`.
const WORDS: usize = 1024;

/// The dot products between two panels: entry `[j][i]` pairs frame `j` of one with frame `i` of the other.
type Tile = [[i32; PANEL]; PANEL];

/// An instruction set, and with it a way to pack pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    /// One pixel to a word, as `f32`, multiplied by faer.
    Portable,
    /// Two pixels to a word, as `i16`.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// Four pixels to a word, as `i8`.
    #[cfg(target_arch = "x86_64")]
    Vnni,
}

impl Path {
    /// The paths that this processor can run, fastest last.
    fn available() -> Vec<Self> {
        let mut paths = vec![Self::Portable];
        #[cfg(target_arch = "x86_64")]
        {
            paths.extend(is_x86_feature_detected!("avx2").then_some(Self::Avx2));
            let vnni = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
            paths.extend(vnni.then_some(Self::Vnni));
        }
        paths
    }
}

/// Packs and multiplies words of `PIXELS` pixels.
struct Words<const PIXELS: usize, F> {
    multiply: F,
}

impl<const PIXELS: usize, F: Fn(&[u32], &[u32], &mut Tile) + Sync> Words<PIXELS, F> {
    #[inline(always)]
    fn word(pixels: &[u8]) -> u32 {
        let centred = |i: usize| i32::from(pixels[i]) - 128;
        match PIXELS {
            1 => (centred(0) as f32).to_bits(),
            2 => u32::from(centred(0) as u16) | u32::from(centred(1) as u16) << 16,
            _ => u32::from_le_bytes(std::array::from_fn(|i| centred(i) as u8)),
        }
    }

    fn pack(frames: &[&[u8]], blocks: &[usize], packed: &mut Vec<u32>) {
        let panel_len = blocks.len() * BLOCK / PIXELS * PANEL;
        packed.resize(frames.len().div_ceil(PANEL) * panel_len, 0);
        packed.par_chunks_mut(panel_len).zip(frames.par_chunks(PANEL)).for_each(|(panel, frames)| {
            for (rows, &start) in panel.chunks_exact_mut(BLOCK / PIXELS * PANEL).zip(blocks) {
                for (lane, frame) in frames.iter().enumerate() {
                    for (row, pixels) in block(frame, start).chunks_exact(PIXELS).enumerate() {
                        rows[row * PANEL + lane] = Self::word(pixels);
                    }
                }
            }
        });
    }

    /// Adds −2 (aᵢ − 128)·(bⱼ − 128), over `blocks`, to `out[(i, j)]`.
    fn accumulate(&self, a: &[&[u8]], b: Option<&[&[u8]]>, blocks: &[usize], out: &mut DMatrix<f64>) {
        let mut packed_a = Vec::new();
        let mut packed_b = Vec::new();
        for blocks in blocks.chunks(WORDS * PIXELS / BLOCK) {
            Self::pack(a, blocks, &mut packed_a);
            if let Some(b) = b {
                Self::pack(b, blocks, &mut packed_b);
            }
            let panel_len = blocks.len() * BLOCK / PIXELS * PANEL;
            let right = if b.is_some() { &packed_b } else { &packed_a };
            let strips = out.as_mut_slice().par_chunks_mut(PANEL * a.len()).zip(right.par_chunks(panel_len));
            strips.enumerate().with_max_len(1).for_each(|(strip, (columns, right))| {
                let mut tile = [[0; PANEL]; PANEL];
                for (i, left) in
                    packed_a.chunks(panel_len).enumerate().skip(if b.is_some() { 0 } else { strip })
                {
                    (self.multiply)(left, right, &mut tile);
                    for (column, sums) in columns.chunks_mut(a.len()).zip(&tile) {
                        for (slot, &sum) in column[i * PANEL..].iter_mut().zip(sums) {
                            *slot -= 2.0 * f64::from(sum);
                        }
                    }
                }
            });
        }
    }
}

/// The pixels of `frame` from `start`, padded past its end with the value that packs to zero.
#[inline(always)]
fn block(frame: &[u8], start: usize) -> [u8; BLOCK] {
    match frame[start..].first_chunk() {
        Some(whole) => *whole,
        None => std::array::from_fn(|i| frame.get(start + i).copied().unwrap_or(128)),
    }
}

/// Σ (pixel − 128)².
fn energy(pixels: &[u8]) -> f64 {
    let sum = |run: &[u8]| vectorised!(run.iter().map(|&pixel| (i32::from(pixel) - 128).pow(2)).sum::<i32>());
    pixels.chunks(1 << 16).map(|run| f64::from(sum(run))).sum()
}

fn multiply_portable(left: &[u32], right: &[u32], tile: &mut Tile) {
    let panel = |words| {
        MatRef::<f32>::from_column_major_slice(bytemuck::cast_slice(words), PANEL, left.len() / PANEL)
    };
    let mut sums = faer::Mat::zeros(PANEL, PANEL);
    faer::linalg::matmul::matmul(
        &mut sums,
        Accum::Replace,
        panel(left),
        panel(right).transpose(),
        1.0,
        Par::Seq,
    );
    *tile = std::array::from_fn(|j| std::array::from_fn(|i| sums[(i, j)] as i32));
}

/// The register-tiled product: `VECTORS` vectors of `LANES` frames against `SPAN` single frames.
#[cfg(any(test, target_arch = "x86_64"))]
#[inline(always)]
fn multiply_tiled<V: bytemuck::Pod, const VECTORS: usize, const SPAN: usize>(
    left: &[u32],
    right: &[u32],
    tile: &mut Tile,
    add_products: impl Fn(V, V, u32) -> V,
) {
    let lanes = size_of::<V>() / 4;
    let left = left.as_chunks::<PANEL>().0;
    let right = right.as_chunks::<PANEL>().0;
    for i in (0..PANEL / (VECTORS * lanes)).map(|i| i * VECTORS * lanes) {
        for j in (0..PANEL / SPAN).map(|j| j * SPAN) {
            let mut sums = [[V::zeroed(); VECTORS]; SPAN];
            for (left, right) in left.iter().zip(right) {
                let load = |v: usize| {
                    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&left[i + v * lanes..][..lanes]))
                };
                let vectors: [V; VECTORS] = std::array::from_fn(load);
                for (sums, &word) in sums.iter_mut().zip(&right[j..j + SPAN]) {
                    for (sum, &vector) in sums.iter_mut().zip(&vectors) {
                        *sum = add_products(*sum, vector, word);
                    }
                }
            }
            for (row, sums) in tile[j..].iter_mut().zip(sums) {
                row[i..i + VECTORS * lanes].copy_from_slice(bytemuck::cast_slice(&sums));
            }
        }
    }
}

/// The VNNI instruction wants one side unsigned, so the left pixels get their 128 back, and each
/// sum is then too large by 128 times the sum of the right frame's bytes.
#[cfg(any(test, target_arch = "x86_64"))]
#[inline(always)]
fn multiply_bytes<V: bytemuck::Pod>(
    left: &[u32],
    right: &[u32],
    tile: &mut Tile,
    add_products: impl Fn(V, V, u32) -> V,
) {
    multiply_tiled::<V, 3, 8>(left, right, tile, &add_products);
    let mut totals = [0i32; PANEL];
    for words in right.as_chunks::<PANEL>().0 {
        for (total, &word) in totals.iter_mut().zip(words) {
            let word = word as i32;
            *total += (word >> 24) + (word << 8 >> 24) + (word << 16 >> 24) + (word << 24 >> 24);
        }
    }
    for (row, total) in tile.iter_mut().zip(totals) {
        row.iter_mut().for_each(|sum| *sum -= 128 * total);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Tile;

    #[target_feature(enable = "avx2")]
    pub(super) fn multiply_avx2(left: &[u32], right: &[u32], tile: &mut Tile) {
        super::multiply_tiled::<__m256i, 2, 6>(left, right, tile, |sum, vector, word| {
            _mm256_add_epi32(sum, _mm256_madd_epi16(vector, _mm256_set1_epi32(word as i32)))
        });
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    pub(super) fn multiply_vnni(left: &[u32], right: &[u32], tile: &mut Tile) {
        // SAFETY: both types are 64 bytes, and any bits are valid in either.
        let wide = |words| unsafe { std::mem::transmute::<[u32; 16], __m512i>(words) };
        super::multiply_bytes::<[u32; 16]>(left, right, tile, |sum, vector, word| {
            let unsigned = _mm512_xor_si512(wide(vector), _mm512_set1_epi8(-128));
            let sum = _mm512_dpbusd_epi32(wide(sum), unsigned, _mm512_set1_epi32(word as i32));
            // SAFETY: as above.
            unsafe { std::mem::transmute::<__m512i, [u32; 16]>(sum) }
        });
    }
}

/// ‖aᵢ − bⱼ‖² for frames of one length. Without `b` it is between the frames of `a`, and only the
/// lower triangle is meaningful.
pub(crate) fn byte_distances(a: &[&[u8]], b: Option<&[&[u8]]>) -> DMatrix<f64> {
    distances_by(Path::available().pop().unwrap_or(Path::Portable), a, b)
}

fn distances_by(path: Path, a: &[&[u8]], b: Option<&[&[u8]]>) -> DMatrix<f64> {
    match path {
        Path::Portable => distances(&Words::<1, _> { multiply: multiply_portable }, a, b),
        #[cfg(target_arch = "x86_64")]
        Path::Avx2 => {
            // SAFETY: `Path::available` offers this path only where the processor has AVX2.
            let multiply = |left: &[u32], right: &[u32], tile: &mut Tile| unsafe {
                x86::multiply_avx2(left, right, tile)
            };
            distances(&Words::<2, _> { multiply }, a, b)
        }
        #[cfg(target_arch = "x86_64")]
        Path::Vnni => {
            // SAFETY: `Path::available` offers this path only where the processor has AVX-512 and VNNI.
            let multiply = |left: &[u32], right: &[u32], tile: &mut Tile| unsafe {
                x86::multiply_vnni(left, right, tile)
            };
            distances(&Words::<4, _> { multiply }, a, b)
        }
    }
}

fn distances<const PIXELS: usize>(
    words: &Words<PIXELS, impl Fn(&[u32], &[u32], &mut Tile) + Sync>,
    a: &[&[u8]],
    b: Option<&[&[u8]]>,
) -> DMatrix<f64> {
    let mut out = super::zeros(a.len(), b.unwrap_or(a).len());
    if out.is_empty() {
        return out;
    }
    let mut changes = vec![0u8; a[0].len()];
    changes.par_chunks_mut(WORDS).enumerate().for_each(|(strip, changes)| {
        for frame in a.iter().chain(b.unwrap_or(&[])) {
            let pairs = frame[strip * WORDS..].iter().zip(&a[0][strip * WORDS..]);
            changes.iter_mut().zip(pairs).for_each(|(bits, (own, first))| *bits |= own ^ first);
        }
    });
    let (blocks, still): (Vec<usize>, Vec<usize>) = (0..changes.len())
        .step_by(BLOCK)
        .partition(|&start| changes[start..].iter().take(BLOCK).any(|&bits| bits != 0));
    let skipped: f64 = still.into_iter().map(|start| energy(&block(a[0], start))).sum();
    let norms =
        |frames: &[&[u8]]| -> Vec<f64> { frames.par_iter().map(|frame| energy(frame) - skipped).collect() };
    let norms_a = norms(a);
    let norms_b = b.map_or_else(|| norms_a.clone(), norms);
    out.as_mut_slice().par_chunks_mut(a.len()).enumerate().for_each(|(j, column)| {
        let first = if b.is_some() { 0 } else { j };
        column[first..].iter_mut().zip(&norms_a[first..]).for_each(|(slot, norm)| *slot = norm + norms_b[j]);
    });
    words.accumulate(a, b, &blocks, &mut out);
    out
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// The VNNI path with its one instruction spelled out, so that it is tested on any processor.
    fn emulated_vnni(left: &[u32], right: &[u32], tile: &mut Tile) {
        multiply_bytes::<[u32; 16]>(left, right, tile, |sum, vector, word| {
            std::array::from_fn(|lane| {
                let pairs = vector[lane].to_le_bytes().into_iter().zip(word.to_le_bytes());
                sum[lane]
                    .wrapping_add_signed(pairs.map(|(a, b)| i32::from(a ^ 128) * i32::from(b as i8)).sum())
            })
        });
    }

    #[test]
    fn every_path_equals_a_scalar_loop() {
        let mut rng = StdRng::seed_from_u64(1);
        for (count, width) in [(2, 1), (53, 37), (7, 4099), (101, 2500)] {
            // Extreme values would show saturation; the constant stretch is skipped.
            let mut pixel = |i: usize| {
                if (16..40).contains(&i) { 9 } else { [0, 255, rng.random()][rng.random_range(0..3)] }
            };
            let frames: Vec<Vec<u8>> = (0..count).map(|_| (0..width).map(&mut pixel).collect()).collect();
            let a: Vec<&[u8]> = frames.iter().map(Vec::as_slice).collect();
            let exact = DMatrix::from_fn(count, count, |i, j| {
                a[i].iter().zip(a[j]).map(|(&x, &y)| (f64::from(x) - f64::from(y)).powi(2)).sum::<f64>()
            });
            for b in [None, Some(&a[1..])] {
                let emulated = distances(&Words::<4, _> { multiply: emulated_vnni }, &a, b);
                for got in
                    Path::available().into_iter().map(|path| distances_by(path, &a, b)).chain([emulated])
                {
                    match b {
                        None => assert_eq!(got.lower_triangle(), exact.lower_triangle()),
                        Some(_) => assert_eq!(got, exact.columns(1, count - 1)),
                    }
                }
            }
        }
    }
}
