//! One channel of one frame, and its coarser copies.

use super::patch::SIDE;
use crate::linalg::vectorised;

/// Values row by row. NaN is a missing pixel.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub height: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

impl Image {
    pub fn zeros(height: usize, width: usize) -> Self {
        Self { height, width, values: vec![0.0; height * width] }
    }

    pub fn from_fn(height: usize, width: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let mut image = Self::zeros(height, width);
        for (y, row) in image.values.chunks_exact_mut(width).enumerate() {
            row.iter_mut().enumerate().for_each(|(x, slot)| *slot = value(y, x));
        }
        image
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.values[y * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn at(&self, y: usize, x: usize) -> f32 {
        self.values[y * self.width + x]
    }

    /// `combine` of this image and another, pixel by pixel.
    pub fn zip(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(&a, &b)| combine(a, b)).collect();
        Self { values, ..*self }
    }

    pub fn map(&self, change: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |value, _| change(value))
    }

    /// The sum of one or more images.
    pub fn sum(images: &[Self]) -> Self {
        images[1..].iter().fold(images[0].clone(), |sum, image| sum.zip(image, |a, b| a + b))
    }

    /// The variance of a sample of the pixels that are there.
    pub(super) fn variance(&self) -> f32 {
        let seen =
            || self.values.iter().step_by(7).filter(|value| !value.is_nan()).map(|&value| f64::from(value));
        let count = seen().count() as f64;
        let mean = seen().sum::<f64>() / count;
        (seen().map(|value| (value - mean).powi(2)).sum::<f64>() / count) as f32
    }

    pub fn has_holes(&self) -> bool {
        vectorised!(self.values.iter().fold(false, |any, value| any | value.is_nan()))
    }

    /// Whether every pixel is missing.
    pub fn is_lost(&self) -> bool {
        self.values.iter().all(|value| value.is_nan())
    }

    /// Half the size, rounded up. Each pixel is the mean of those of its four that are there.
    pub fn halved(&self) -> Self {
        #[inline(always)]
        fn mean(four: [f32; 4]) -> f32 {
            let [a, b, c, d] = four.map(|value| if value.is_nan() { 0.0 } else { value });
            let [e, f, g, h] = four.map(|value| if value.is_nan() { 0.0 } else { 1.0 });
            (a + b + c + d) / (e + f + g + h)
        }
        let mut half = Self::zeros(self.height.div_ceil(2), self.width.div_ceil(2));
        vectorised!(for (y, row) in half.values.chunks_exact_mut(half.width).enumerate() {
            let upper = self.row(2 * y);
            let lower = self.row((2 * y + 1).min(self.height - 1));
            row[row.len() - 1] = mean([upper, upper, lower, lower].map(|row| row[self.width - 1]));
            for (slot, (&[a, b], &[c, d])) in
                row.iter_mut().zip(upper.as_chunks().0.iter().zip(lower.as_chunks().0))
            {
                *slot = mean([a, b, c, d]);
            }
        });
        half
    }

    /// The same under the weights 1, 3, 3, 1 wherever no pixel is missing. Plain means would let fine
    /// detail pass for coarse, and seem to move another way.
    fn reduced(&self) -> Self {
        let mut half = Self::zeros(self.height.div_ceil(2), self.width.div_ceil(2));
        let mut line = vec![0.0; self.width + 3];
        vectorised!(for (y, row) in half.values.chunks_exact_mut(half.width).enumerate() {
            let [a, b, c, d] = [0, 1, 2, 3].map(|tap| self.row((2 * y + tap).clamp(1, self.height) - 1));
            for (x, slot) in line[1..][..self.width].iter_mut().enumerate() {
                *slot = a[x] + 3.0 * (b[x] + c[x]) + d[x];
            }
            line[0] = line[1];
            line[self.width + 1] = line[self.width];
            line[self.width + 2] = line[self.width];
            let pairs = line.as_chunks().0;
            for ((slot, [a, b]), [c, d]) in row.iter_mut().zip(pairs).zip(&pairs[1..]) {
                *slot = (a + 3.0 * (b + c) + d) / 64.0;
            }
        });
        if half.has_holes() { half.or(&self.halved()) } else { half }
    }

    /// With the `other`'s pixels in its holes.
    pub fn or(&self, other: &Self) -> Self {
        self.zip(other, |own, other| if own.is_nan() { other } else { own })
    }

    /// The bilinear value at a point, which is moved inside the image.
    #[inline(always)]
    pub fn sample(&self, y: f32, x: f32) -> f32 {
        let (top, bottom, down) = straddle(y, self.height);
        let (left, right, across) = straddle(x, self.width);
        let line = |y: usize| self.at(y, left) + across * (self.at(y, right) - self.at(y, left));
        line(top) + down * (line(bottom) - line(top))
    }

    /// The columns at any `places`, which are moved inside the image.
    pub(super) fn columns_at(&self, places: &[f32]) -> Self {
        let sides: Vec<_> = places.iter().map(|&place| straddle(place, self.width)).collect();
        Self::from_fn(self.height, places.len(), |y, x| {
            let (left, right, across) = sides[x];
            self.at(y, left) + across * (self.at(y, right) - self.at(y, left))
        })
    }

    /// The row at any height, which is moved inside the image.
    pub(super) fn row_at(&self, y: f32) -> Vec<f32> {
        let (top, bottom, down) = straddle(y, self.height);
        self.row(top)
            .iter()
            .zip(self.row(bottom))
            .map(|(upper, lower)| upper + down * (lower - upper))
            .collect()
    }

    /// With each hole spanned by a membrane: a coarser copy gives the start, and relaxation the rest.
    /// An image with no pixels becomes zero.
    pub fn inpainted(&self) -> Self {
        self.relaxed(12)
    }

    /// A coarser copy has a quarter of the pixels, and is given twice the `sweeps`.
    fn relaxed(&self, sweeps: usize) -> Self {
        // Over-relaxation converges several times as fast.
        const OVERSHOOT: f32 = 1.5;
        let holes: Vec<[usize; 2]> = (0..self.values.len())
            .filter(|&index| self.values[index].is_nan())
            .map(|index| [index / self.width, index % self.width])
            .collect();
        if holes.is_empty() || holes.len() == self.values.len() {
            return self.map(|value| if value.is_nan() { 0.0 } else { value });
        }
        let coarse = self.halved().relaxed(2 * sweeps);
        let mut image = self.clone();
        for &[y, x] in &holes {
            image.values[y * self.width + x] = coarse.sample(0.5 * y as f32 - 0.25, 0.5 * x as f32 - 0.25);
        }
        for &[y, x] in (0..sweeps).flat_map(|_| &holes) {
            image.values[y * self.width + x] += OVERSHOOT * (image.around(y, x) - image.at(y, x));
        }
        image
    }

    /// The mean of a pixel's four neighbours.
    pub fn around(&self, y: usize, x: usize) -> f32 {
        let vertical = self.at(y.saturating_sub(1), x) + self.at((y + 1).min(self.height - 1), x);
        0.25 * (vertical + self.at(y, x.saturating_sub(1)) + self.at(y, (x + 1).min(self.width - 1)))
    }

    /// The mean of the pixels that are there within `reach` of each.
    pub fn local_mean(&self, reach: usize) -> Self {
        let sums = self.map(|value| if value.is_nan() { 0.0 } else { value }).folded(reach, |a, b| a + b);
        let counts = self.map(|value| f32::from(!value.is_nan())).folded(reach, |a, b| a + b);
        sums.zip(&counts, |sum, count| sum / count)
    }

    /// `combine` folded over the square within `reach` of each pixel, one axis after the other.
    pub fn folded(&self, reach: usize, combine: impl Fn(f32, f32) -> f32) -> Self {
        let mut across = self.clone();
        for (row, source) in
            across.values.chunks_exact_mut(self.width).zip(self.values.chunks_exact(self.width))
        {
            fold_shifts(row, source, (1..=reach).take(self.width - 1), &combine);
        }
        let mut down = across.clone();
        let shifts = (1..=reach).take(self.height - 1).map(|rows| rows * self.width);
        fold_shifts(&mut down.values, &across.values, shifts, &combine);
        down
    }
}

fn fold_shifts(
    out: &mut [f32],
    source: &[f32],
    shifts: impl Iterator<Item = usize>,
    combine: &impl Fn(f32, f32) -> f32,
) {
    for shift in shifts {
        out[shift..].iter_mut().zip(source).for_each(|(slot, &value)| *slot = combine(*slot, value));
        out.iter_mut().zip(&source[shift..]).for_each(|(slot, &value)| *slot = combine(*slot, value));
    }
}

/// The indices on each side of `place` on an axis, and its share of the way between them.
#[inline(always)]
fn straddle(place: f32, length: usize) -> (usize, usize, f32) {
    let place = place.max(0.0).min((length - 1) as f32);
    let below = place as u32;
    (below as usize, (below as usize + 1).min(length - 1), place - below as f32)
}

/// An image at sizes that halve, down to the smallest that holds a patch.
pub(crate) struct Pyramid {
    pub(super) levels: Vec<Image>,
    /// The pixels of the frame to one of the first level.
    pub(super) zoom: f32,
}

impl Pyramid {
    /// For the finest flow.
    pub fn full(image: Image) -> Self {
        let coarser = |image: &Image| (image.height.min(image.width) > 2 * SIDE).then(|| image.reduced());
        Self { levels: std::iter::successors(Some(image), coarser).collect(), zoom: 1.0 }
    }

    /// For a flow at half the size, which takes a quarter of the time and sees half the noise.
    pub fn half(image: &Image) -> Self {
        Self { zoom: 2.0, ..Self::full(image.reduced()) }
    }
}
