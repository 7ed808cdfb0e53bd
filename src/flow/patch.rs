//! 8×8 pixels as a fixed array, which the compiler keeps in vector registers.

use super::image::Image;

pub(crate) const SIDE: usize = 8;
pub(crate) const AREA: usize = SIDE * SIDE;

pub(crate) type Patch = [f32; AREA];

/// The sum of a patch, in an order that vectorises.
#[inline(always)]
pub(crate) fn total(patch: &Patch) -> f32 {
    let wide: [f32; 16] =
        std::array::from_fn(|k| (patch[k] + patch[k + 16]) + (patch[k + 32] + patch[k + 48]));
    let narrow: [f32; 4] = std::array::from_fn(|k| (wide[k] + wide[k + 8]) + (wide[k + 4] + wide[k + 12]));
    (narrow[0] + narrow[2]) + (narrow[1] + narrow[3])
}

#[inline(always)]
pub(crate) fn dot(a: &Patch, b: &Patch) -> f32 {
    let mut products = [0.0; AREA];
    for k in 0..AREA {
        products[k] = a[k] * b[k];
    }
    total(&products)
}

/// The weights of the two pixels about a point.
#[inline(always)]
pub(super) fn linear(share: f32) -> [f32; 2] {
    [1.0 - share, share]
}

/// The weights of the four pixels about a point, after Keys. They keep fine detail.
#[inline(always)]
pub(super) fn cubic(share: f32) -> [f32; 4] {
    let rest = 1.0 - share;
    let inner = |x: f32| 1.0 + x * x * (1.5 * x - 2.5);
    [-0.5 * share * rest * rest, inner(share), inner(rest), -0.5 * rest * share * share]
}

impl Image {
    /// The patch whose corner is at any point. What lies outside the image is missing.
    #[inline(always)]
    pub(super) fn patch<const TAPS: usize>(
        &self,
        [y, x]: [f32; 2],
        kernel: impl Fn(f32) -> [f32; TAPS],
    ) -> Patch {
        let down = kernel(y - y.floor());
        let across = kernel(x - x.floor());
        let top = y.floor() as i32 as isize + 1 - TAPS as isize / 2;
        let left = x.floor() as i32 as isize + 1 - TAPS as isize / 2;
        let span = SIDE + TAPS - 1;
        if top >= 0 && left >= 0 && top as usize + span <= self.height && left as usize + span <= self.width {
            return convolve(
                &self.values[top as usize * self.width + left as usize..],
                self.width,
                down,
                across,
            );
        }
        const PITCH: usize = 16;
        let mut block = [0.0; PITCH * PITCH];
        let inside = |index: isize, length: usize| index.max(0).min(length as isize - 1) as usize;
        for (row, line) in block.chunks_exact_mut(PITCH).take(span).enumerate() {
            let source = self.row(inside(top + row as isize, self.height));
            for (column, slot) in line[..span].iter_mut().enumerate() {
                *slot = source[inside(left + column as isize, self.width)];
            }
        }
        let mut patch = convolve(&block, PITCH, down, across);
        let outside = |place: f32, length: usize| (place < -0.5) | (place > length as f32 - 0.5);
        for (k, slot) in patch.iter_mut().enumerate() {
            let lost =
                outside(y + (k / SIDE) as f32, self.height) | outside(x + (k % SIDE) as f32, self.width);
            *slot = if lost { f32::NAN } else { *slot };
        }
        patch
    }
}

#[inline(always)]
fn convolve<const TAPS: usize>(
    values: &[f32],
    pitch: usize,
    down: [f32; TAPS],
    across: [f32; TAPS],
) -> Patch {
    let mut lines = [0.0; 2 * AREA];
    for (y, line) in lines.as_chunks_mut::<SIDE>().0.iter_mut().take(SIDE + TAPS - 1).enumerate() {
        let source = &values[y * pitch..][..SIDE + TAPS - 1];
        for tap in 0..TAPS {
            for x in 0..SIDE {
                line[x] += across[tap] * source[x + tap];
            }
        }
    }
    let mut patch = [0.0; AREA];
    for tap in 0..TAPS {
        for k in 0..AREA {
            patch[k] += down[tap] * lines[k + tap * SIDE];
        }
    }
    patch
}
