//! A frame as it is to be shown: through a homography, at another exposure, or only a window of it.

use std::ops::Range;
use std::sync::LazyLock;

use nalgebra::{Matrix3, Vector2, Vector3};
use rayon::prelude::*;

use super::image::Image;
use crate::linalg::{rounded, vectorised};
use crate::sequence::{Depth, Scalar, Values, with_depth, with_values};

/// Motion is found in thumbnails no longer than this.
const THUMBNAIL: usize = 400;
/// Lanczos's kernel of three lobes keeps detail that a cubic loses halfway between pixels.
const TAPS: usize = 6;
const PHASES: usize = 32;
/// The values of a row that are read at once, for grey and for colour: whole vectors that hold the taps.
const GREY: usize = 8;
const COLOUR: usize = 24;

static GREY_KERNEL: LazyLock<[[f32; GREY]; PHASES]> = LazyLock::new(|| kernel(1));
static COLOUR_KERNEL: LazyLock<[[f32; COLOUR]; PHASES]> = LazyLock::new(|| kernel(3));

/// The weights at each fraction of a pixel, each repeated for so many `channels`.
fn kernel<const SPAN: usize>(channels: usize) -> [[f32; SPAN]; PHASES] {
    let sinc =
        |x: f64| if x == 0.0 { 1.0 } else { (std::f64::consts::PI * x).sin() / (std::f64::consts::PI * x) };
    std::array::from_fn(|phase| {
        let weight = |tap: usize| {
            let offset = tap as f64 - 2.0 - phase as f64 / PHASES as f64;
            if tap < TAPS { sinc(offset) * sinc(offset / 3.0) } else { 0.0 }
        };
        let total: f64 = (0..TAPS).map(weight).sum();
        std::array::from_fn(|lane| (weight(lane / channels) / total) as f32)
    })
}

/// Where the camera stood for one frame, and how it exposed it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pose {
    /// From (row, column, 1) of the picture to the frame's.
    pub(super) map: Matrix3<f64>,
    /// What each channel is multiplied by.
    pub(super) gains: Vec<f32>,
}

/// The point to which a homography takes another.
#[inline(always)]
pub(super) fn mapped(map: &Matrix3<f64>, [y, x]: [f64; 2]) -> [f64; 2] {
    let point = map * Vector3::new(y, x, 1.0);
    [point[0] / point[2], point[1] / point[2]]
}

/// From the cells of a thumbnail to the pixels that it was made of.
pub(super) fn enlargement(block: usize) -> Matrix3<f64> {
    let block = block as f64;
    Matrix3::new_scaling(block).append_translation(&Vector2::repeat(0.5 * (block - 1.0)))
}

/// A picture that is cut from a frame with no missing values. Cloning shares the frame.
#[derive(Clone, Debug)]
pub(crate) struct Shot {
    values: Values,
    /// The height, width and channels of the frame.
    shape: [usize; 3],
    pose: Pose,
    /// The height and width of the picture.
    pub(super) size: [usize; 2],
    /// The pixels along a side of one cell of a thumbnail.
    pub(super) block: usize,
}

impl Shot {
    /// The whole of a frame, steadied if it has a `pose`.
    pub fn new(values: Values, shape: [usize; 3], pose: Option<&Pose>) -> Self {
        let [height, width, channels] = shape;
        let pose =
            pose.cloned().unwrap_or_else(|| Pose { map: Matrix3::identity(), gains: vec![1.0; channels] });
        Self { values, shape, pose, size: [height, width], block: height.max(width).div_ceil(THUMBNAIL) }
    }

    /// Only these rows and columns of the picture.
    pub fn cropped(mut self, [rows, columns]: &[Range<usize>; 2]) -> Self {
        self.pose.map.prepend_translation_mut(&Vector2::new(rows.start as f64, columns.start as f64));
        Self { size: [rows.len(), columns.len()], ..self }
    }

    /// A picture of the same size, which holds these values.
    pub(super) fn with_values(&self, values: Values) -> Self {
        Self { block: self.block, ..Self::new(values, [self.size[0], self.size[1], self.channels()], None) }
    }

    pub(super) fn channels(&self) -> usize {
        self.shape[2]
    }

    /// The frame's row and column at the picture's corner, if the picture is a plain window of it.
    fn corner(&self) -> Option<[usize; 2]> {
        let corner = mapped(&self.pose.map, [0.0; 2]).map(|place| place as usize);
        let window = Matrix3::new_translation(&Vector2::from(corner.map(|place| place as f64)));
        (self.pose.map == window && self.pose.gains.iter().all(|&gain| gain == 1.0)).then_some(corner)
    }

    /// Each channel of the picture at a small size, and the pixels along a side of one of its cells.
    pub fn thumbnails(&self) -> (Vec<Image>, usize) {
        let block = self.block;
        let small = with_values!(&self.values, values => vectorised!(block_means(values, self.shape, block)));
        if self.size == self.shape[..2] && self.corner().is_some() {
            return (small, block);
        }
        let [rows, columns] = self.size.map(|side| side.div_ceil(block));
        let map = enlargement(block).try_inverse().unwrap_or_default() * self.pose.map * enlargement(block);
        let moved = |(image, gain): (&Image, &f32)| {
            Image::from_fn(rows, columns, |y, x| {
                let [y, x] = mapped(&map, [y as f64, x as f64]);
                gain * image.sample(y as f32, x as f32)
            })
        };
        (small.iter().zip(&self.pose.gains).map(moved).collect(), block)
    }

    /// The picture's values, in the frame's type.
    pub fn picture(&self) -> Values {
        let [height, width] = self.size;
        let [_, pitch, channels] = self.shape;
        let Some([top, left]) = self.corner() else {
            let still = vec![0.0; width];
            let ones = vec![1.0; width];
            return self.paint(|y, row| self.add_row(y, [&still, &still], 0.0, &ones, row));
        };
        if width == pitch {
            return self.values.slice(top * pitch * channels..(top + height) * pitch * channels);
        }
        with_values!(&self.values, values => {
            let rows = (top..top + height).map(|y| &values[(y * pitch + left) * channels..][..width * channels]);
            rows.collect::<Vec<_>>().concat().into()
        })
    }

    /// Values of the picture's size and type, whose every row `fill` makes from zeros.
    pub(super) fn paint(&self, fill: impl Fn(usize, &mut [f32]) + Sync) -> Values {
        let length = self.size[1] * self.channels();
        with_depth!(self.values.depth(), T => {
            let mut values = vec![T::nearest(0.0); self.size[0] * length];
            let rows = values.par_chunks_mut(length).enumerate().with_min_len(1 + (1 << 16) / length);
            rows.for_each_init(|| vec![0.0; length], |row, (y, out)| {
                row.fill(0.0);
                fill(y, row);
                match bytemuck::try_cast_slice_mut::<T, u8>(out) {
                    Ok(bytes) if T::DEPTH == Depth::U8 => vectorised!(for (byte, value) in bytes.iter_mut().zip(&*row) {
                        *byte = rounded(value.clamp(0.0, 255.0)) as u8;
                    }),
                    _ => out.iter_mut().zip(&*row).for_each(|(slot, &value)| *slot = T::nearest(value.into())),
                }
            });
            values.into()
        })
    }

    /// Adds to each pixel of row `y` its weight times the picture at `reach` times its shift from there.
    pub(super) fn add_row(
        &self,
        y: usize,
        shifts: [&[f32]; 2],
        reach: f32,
        weights: &[f32],
        row: &mut [f32],
    ) {
        let map = self.pose.map.cast::<f32>().transpose().into();
        let places =
            [0, 1].map(|axis| vectorised!(places(map, axis, self.shape[axis], y as f32, shifts, reach)));
        let line = Line { places: &places, weights, gains: &self.pose.gains };
        with_values!(&self.values, values => match self.channels() {
            3 => vectorised!(line.add::<_, 3, COLOUR>(values, self.shape, &COLOUR_KERNEL, row)),
            _ => vectorised!(line.add::<_, 1, GREY>(values, self.shape, &GREY_KERNEL, row)),
        })
    }
}

/// Where along an `axis` of this `length` the rows of a homography take each shifted pixel of row `y`, in phases.
#[inline(always)]
fn places(
    map: [[f32; 3]; 3],
    axis: usize,
    length: usize,
    y: f32,
    shifts: [&[f32]; 2],
    reach: f32,
) -> Vec<u32> {
    let [above, below] = [map[axis], map[2]];
    let last = (length - 1) as f32;
    let mut places = vec![0; shifts[0].len()];
    let acrosses = &shifts[1][..places.len()];
    for (x, slot) in places.iter_mut().enumerate() {
        let down = y + reach * shifts[0][x];
        let across = x as i32 as f32 + reach * acrosses[x];
        let place = (above[0] * down + above[1] * across + above[2])
            / (below[0] * down + below[1] * across + below[2]);
        // Past its edge the frame is mirrored, which looks like more of it where a smear would not.
        *slot = rounded((last - (last - place.abs()).abs()).max(0.0) * PHASES as f32);
    }
    places
}

/// What a row takes from a frame: the places down and across, in phases, and how much of each.
struct Line<'a> {
    places: &'a [Vec<u32>; 2],
    weights: &'a [f32],
    gains: &'a [f32],
}

impl Line<'_> {
    /// It is quick where the frame has as many channels as the `kernel`.
    #[inline(always)]
    fn add<T: Scalar, const CHANNELS: usize, const SPAN: usize>(
        &self,
        values: &[T],
        [height, width, channels]: [usize; 3],
        kernel: &[[f32; SPAN]; PHASES],
        row: &mut [f32],
    ) {
        // Sums are finished a batch later, since to read a vector's lanes just after storing it stalls.
        const BATCH: usize = 32;
        let mut products = [[0.0; SPAN]; BATCH];
        let mut pending = [0; BATCH];
        for first in (0..self.weights.len()).step_by(BATCH) {
            let mut count = 0;
            for pixel in first..self.weights.len().min(first + BATCH) {
                let weight = self.weights[pixel];
                if weight == 0.0 {
                    continue;
                }
                let [y, x] =
                    [self.places[0][pixel] as usize / PHASES, self.places[1][pixel] as usize / PHASES];
                let [down, across] =
                    [self.places[0][pixel] as usize % PHASES, self.places[1][pixel] as usize % PHASES];
                if down + across == 0 {
                    for c in 0..channels {
                        row[pixel * channels + c] +=
                            weight * self.gains[c] * values[(y * width + x) * channels + c].into() as f32;
                    }
                } else if channels == CHANNELS && y >= 2 && x >= 2 && y + 4 <= height && x + 6 <= width {
                    let corner = &values[((y - 2) * width + x - 2) * CHANNELS..];
                    products[count] = weighted::<T, CHANNELS, SPAN>(
                        corner,
                        width * CHANNELS,
                        [&kernel[down], &kernel[across]],
                    );
                    pending[count] = pixel;
                    count += 1;
                } else {
                    for i in 0..TAPS {
                        let line = &values[((y + i).clamp(2, height + 1) - 2) * width * channels..];
                        for j in 0..TAPS {
                            let source = &line[((x + j).clamp(2, width + 1) - 2) * channels..];
                            let weight = weight * kernel[down][i * CHANNELS] * kernel[across][j * CHANNELS];
                            for c in 0..channels {
                                row[pixel * channels + c] += weight * self.gains[c] * source[c].into() as f32;
                            }
                        }
                    }
                }
            }
            for (&pixel, products) in pending[..count].iter().zip(&products) {
                for c in 0..CHANNELS {
                    let mut sum = products[c];
                    for tap in 1..TAPS {
                        sum += products[tap * CHANNELS + c];
                    }
                    row[pixel * CHANNELS + c] += self.weights[pixel] * self.gains[c] * sum;
                }
            }
        }
    }
}

/// The values from a `corner` on, summed down the columns and then weighted across.
#[inline(always)]
fn weighted<T: Scalar, const CHANNELS: usize, const SPAN: usize>(
    corner: &[T],
    pitch: usize,
    [down, across]: [&[f32; SPAN]; 2],
) -> [f32; SPAN] {
    let mut sums = [0.0; SPAN];
    for tap in 0..TAPS {
        let source = &corner[tap * pitch..][..SPAN];
        for lane in 0..SPAN {
            sums[lane] += down[tap * CHANNELS] * source[lane].into() as f32;
        }
    }
    for lane in 0..SPAN {
        sums[lane] *= across[lane];
    }
    sums
}

/// The mean of each channel over blocks of pixels.
#[inline(always)]
fn block_means<T: Scalar>(values: &[T], [height, width, channels]: [usize; 3], block: usize) -> Vec<Image> {
    let columns = width.div_ceil(block);
    let mut images = vec![Image::zeros(height.div_ceil(block), columns); channels];
    let length = width * channels;
    let mut band = vec![0.0; (columns + 1) * block * channels];
    let mut sums = vec![0.0; columns * block * channels];
    for (y, rows) in values.chunks(block * length).enumerate() {
        band.fill(0.0);
        for row in rows.chunks_exact(length) {
            band.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into() as f32);
        }
        // The last pixel stands in for those that the last block lacks.
        (length..sums.len()).for_each(|index| band[index] = band[index - channels]);
        // Summing from every pixel on does more than is needed, but in whole vectors.
        sums.fill(0.0);
        for shift in 0..block {
            sums.iter_mut().zip(&band[shift * channels..]).for_each(|(sum, value)| *sum += value);
        }
        let scale = 1.0 / (rows.len() / length * block) as f32;
        for (channel, image) in images.iter_mut().enumerate() {
            let cells = image.values[y * columns..].iter_mut().zip(sums.chunks_exact(block * channels));
            cells.for_each(|(slot, sums)| *slot = scale * sums[channel]);
        }
    }
    images
}
