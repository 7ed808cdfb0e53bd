//! Centres and scales frames, and reduces large images to blocks of pixels.

use faer::MatRef;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Measurement;
use crate::error::{Error, Result};
use crate::linalg::{evenly_spaced, vectorised};
use crate::sequence::{Scalar, Sequence, Values, image_shape, with_values};

/// Images are reduced until they have no more values than this.
const MOST_REDUCED: usize = 20_000;
/// The mean and scale are taken from about this many values, or from 32 frames if that is more.
const MOST_SURVEYED: usize = 1 << 23;
/// Frames are reduced in batches of about this many values.
const BATCH: usize = 1 << 21;

/// How the channels of a series are scaled before a model is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    /// All by one factor, as suits pixels and channels in the same units.
    Common,
    /// Each to unit variance.
    Channel,
}

/// v = (y − mean) / scale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Units {
    pub shape: Vec<usize>,
    /// The side of the blocks in which pixels are summed.
    block: usize,
    pub mean: Vec<f64>,
    /// One for all values, or one for each.
    scale: Vec<f64>,
}

/// Frames in model units. A block's value is its sum over the root of its size, which keeps white noise as it is.
#[derive(Clone, Debug)]
pub(crate) struct Reduced {
    /// Missing values add nothing.
    values: Values,
    width: usize,
    pub summaries: Vec<Summary>,
}

/// What reduction would otherwise lose of a frame.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    /// ‖v‖² over the values that were seen.
    pub energy: f64,
    pub seen: usize,
    pub log_jacobian: f64,
    /// The share of each block that was seen, unless all were whole.
    pub shares: Option<Vec<f32>>,
}

impl Reduced {
    /// A share of some frames.
    pub fn slice(&self, frames: std::ops::Range<usize>) -> Self {
        let values = self.values.slice(frames.start * self.width..frames.end * self.width);
        Self { values, width: self.width, summaries: self.summaries[frames].to_vec() }
    }

    /// Each frame.
    pub fn frames(&self) -> std::slice::ChunksExact<'_, f32> {
        bytemuck::cast_slice(self.values.bytes()).chunks_exact(self.width)
    }

    /// A frame to a column.
    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(
            bytemuck::cast_slice(self.values.bytes()),
            self.width,
            self.summaries.len(),
        )
    }
}

/// The mean and variance of each value over `frames`, or zeros for one that is never seen.
fn survey(frames: &[Values]) -> (Vec<f64>, Vec<f64>) {
    const STRIP: usize = 1024;
    let mut mean = vec![0.0; frames[0].len()];
    let mut variance = vec![0.0; frames[0].len()];
    mean.par_chunks_mut(STRIP).zip(variance.par_chunks_mut(STRIP)).enumerate().for_each(
        |(strip, (mean, variance))| {
            let [mut values, mut counts, mut origins] = [(); 3].map(|()| vec![0.0; mean.len()]);
            // Sums about the first value that is seen are exact for a constant, and safe under a large offset.
            for frame in frames {
                frame.copy_to::<f64>(strip * STRIP, &mut values);
                let sums = mean.iter_mut().zip(variance.iter_mut()).zip(&mut counts).zip(&mut origins);
                vectorised!({
                    for ((((sum, squares), count), origin), &value) in sums.zip(&values) {
                        *origin = if *count > 0.0 { *origin } else { value };
                        let (step, weight) = if value.is_nan() { (0.0, 0.0) } else { (value - *origin, 1.0) };
                        (*sum, *squares, *count) = (*sum + step, *squares + step * step, *count + weight);
                    }
                });
            }
            for (((mean, variance), count), origin) in
                mean.iter_mut().zip(variance).zip(counts).zip(origins).filter(|((_, count), _)| *count > 0.0)
            {
                (*mean, *variance) =
                    (origin + *mean / count, (*variance / count - (*mean / count).powi(2)).abs());
            }
        },
    );
    (mean, variance)
}

impl Units {
    /// The units of sequences of one shape.
    pub fn fit(sequences: &[Sequence], scaling: Scaling) -> Result<Self> {
        let shape = sequences[0].shape().to_vec();
        let width = sequences[0].width();
        let frames: Vec<Values> = sequences.iter().flat_map(Sequence::frames).collect();
        let sample: Vec<Values> = evenly_spaced(frames.len(), (MOST_SURVEYED / width).max(32))
            .into_iter()
            .map(|t| frames[t].clone())
            .collect();
        let (mut mean, mut variance) = survey(&sample);
        if variance.iter().all(|&variance| variance == 0.0) {
            (mean, variance) = survey(&frames);
        }
        let name = sequences[0].name();
        let mut common = (variance.iter().sum::<f64>() / width as f64).sqrt();
        // A constant series has no spread to be measured by, so its size must do.
        if common < 1e-150 && image_shape(&shape).is_none() {
            common = mean.iter().fold(1.0, |most: f64, mean| most.max(mean.abs()));
        }
        if !common.is_finite() {
            return Err(Error::Data(format!("{name} has values past the limit of 1e150; rescale it")));
        }
        if common < 1e-150 {
            return Err(Error::Data(format!(
                "{name} is constant or missing throughout, so there is no motion to learn"
            )));
        }
        let scale = match scaling {
            Scaling::Common => vec![common],
            Scaling::Channel => {
                let is_white = |channel: usize| {
                    let values =
                        sample.iter().map(|frame| frame.slice(channel..channel + 1).to_vec::<f64>()[0]);
                    let changes = values.clone().zip(values.skip(1)).map(|(a, b)| (a - b).powi(2));
                    changes.filter(|square| !square.is_nan()).sum::<f64>()
                        > variance[channel] * sample.len() as f64
                };
                // Variation within rounding error is none: that of the channel's own size, or white residue of the others'.
                let own = |channel: usize| {
                    let spread = variance[channel].sqrt();
                    let is_rounding = spread <= 1e-150 + 1e-13 * mean[channel].abs()
                        || (spread < 1e-13 * common && is_white(channel));
                    if is_rounding { common } else { spread }
                };
                (0..width).map(own).collect()
            }
        };
        let mut units = Self { shape, block: 1, mean, scale };
        while units.reduced_len() > MOST_REDUCED
            && image_shape(&units.shape).is_some_and(|[h, w, _]| units.block < h.max(w))
        {
            units.block += 1;
        }
        Ok(units)
    }

    pub(super) fn identity(width: usize) -> Self {
        Self { shape: vec![width], block: 1, mean: vec![0.0; width], scale: vec![1.0] }
    }

    /// The value of channel `index` in these units. The bound keeps squares finite.
    pub fn standard(&self, index: usize, value: f64) -> f64 {
        ((value - self.mean[index]) / self.scale(index)).clamp(-1e15, 1e15)
    }

    /// Each frame, with its channels as its coordinates. Double precision keeps a precise sensor's last digits.
    pub fn measure(&self, series: &Sequence) -> Vec<Measurement> {
        let width = self.mean.len();
        let log_scales: Vec<f64> = (0..width).map(|index| self.scale(index).ln()).collect();
        let measure = |(t, values): (usize, &mut [f64])| {
            values.iter_mut().enumerate().for_each(|(index, value)| *value = self.standard(index, *value));
            let mut frame = Measurement::of_values(values);
            series
                .source
                .confidence
                .iter()
                .for_each(|confidence| frame.trust(&confidence[t * width..][..width]));
            frame.log_jacobian = -(0..width)
                .filter(|&index| !values[index].is_nan())
                .map(|index| log_scales[index])
                .sum::<f64>();
            frame
        };
        series.values().to_vec::<f64>().chunks_mut(width).enumerate().map(measure).collect()
    }

    /// The scale of value `index`.
    pub fn scale(&self, index: usize) -> f64 {
        self.scale[index.min(self.scale.len() - 1)]
    }

    /// Height, width and channels. A series is one row of single values.
    fn layout(&self) -> [usize; 3] {
        image_shape(&self.shape).unwrap_or([1, self.mean.len(), 1])
    }

    /// The height, width and channels of a reduced frame.
    fn reduced_layout(&self) -> [usize; 3] {
        let [height, width, channels] = self.layout();
        [height.div_ceil(self.block), width.div_ceil(self.block), channels]
    }

    /// The same, if frames are pictures.
    pub fn picture(&self) -> Option<[usize; 3]> {
        image_shape(&self.shape).map(|_| self.reduced_layout())
    }

    /// The number of values in a reduced frame.
    pub fn reduced_len(&self) -> usize {
        self.reduced_layout().iter().product()
    }

    /// The sequence, in pieces whose reduced frames take little memory.
    pub fn batches(&self, sequence: &Sequence) -> impl Iterator<Item = Sequence> {
        let size = (BATCH / self.reduced_len()).max(16);
        (0..sequence.len())
            .step_by(size)
            .map(move |start| sequence.slice(start..sequence.len().min(start + size)))
    }

    pub fn reduce(&self, sequence: &Sequence) -> Reduced {
        let width = self.mean.len();
        let len = self.reduced_len();
        let mut values = vec![0f32; len * sequence.len()];
        let roots: Vec<f32> = self.block_sizes().into_iter().map(f32::sqrt).collect();
        let log_jacobian =
            -self.scale.iter().map(|scale| scale.ln()).sum::<f64>() * (width / self.scale.len()) as f64;
        let summaries = with_values!(sequence.values(), stored => {
            let frames = stored.par_chunks(width).zip(values.par_chunks_mut(len)).with_min_len(1 + (1 << 15) / width);
            frames.map(|(frame, out)| self.reduce_frame(frame, &roots, log_jacobian, out)).collect()
        });
        Reduced { values: values.into(), width: len, summaries }
    }

    fn block_sizes(&self) -> Vec<f32> {
        let [height, width, _] = self.layout();
        let [rows, columns, channels] = self.reduced_layout();
        let side = |index: usize, len: usize| self.block.min(len - index * self.block);
        (0..rows * columns * channels)
            .map(|i| (side(i / channels / columns, height) * side(i / channels % columns, width)) as f32)
            .collect()
    }

    fn reduce_frame<T: Scalar>(
        &self,
        frame: &[T],
        roots: &[f32],
        whole_jacobian: f64,
        out: &mut [f32],
    ) -> Summary {
        let standard = |start: usize, slots: &mut [f32]| {
            vectorised!({
                let inverse = 1.0 / self.scale[0];
                let centred =
                    frame[start..].iter().zip(&self.mean[start..]).map(|(&value, mean)| value.into() - mean);
                // The bound keeps squares finite in single precision.
                let bounded = |value: f64| value.clamp(-1e15, 1e15) as f32;
                match self.scale.len() {
                    1 => slots
                        .iter_mut()
                        .zip(centred)
                        .for_each(|(slot, value)| *slot = bounded(value * inverse)),
                    _ => slots
                        .iter_mut()
                        .zip(centred.zip(&self.scale[start..]))
                        .for_each(|(slot, (value, scale))| *slot = bounded(value / scale)),
                }
            })
        };
        let energy = self.sum_blocks(out, standard);
        let mut summary = Summary { energy, seen: frame.len(), log_jacobian: whole_jacobian, shares: None };
        if energy.is_nan() {
            let missing = |index: usize| frame[index].into().is_nan();
            let mut shares = vec![0.0; out.len()];
            let seen = self.sum_blocks(&mut shares, |start, slots| {
                slots.iter_mut().enumerate().for_each(|(i, slot)| *slot = f32::from(!missing(start + i)))
            });
            shares.iter_mut().zip(roots).for_each(|(share, root)| *share /= (root * root).round());
            let energy = self.sum_blocks(out, |start, slots| {
                standard(start, slots);
                slots.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
            });
            let log_jacobian = match *self.scale {
                [common] => -seen * common.ln(),
                _ => -(0..frame.len()).filter(|&i| !missing(i)).map(|i| self.scale[i].ln()).sum::<f64>(),
            };
            summary = Summary { energy, seen: seen as usize, log_jacobian, shares: Some(shares) };
        }
        if self.block > 1 {
            out.iter_mut().zip(roots).for_each(|(value, root)| *value /= root);
        }
        summary
    }

    /// Sums, over each block, the values that `fill` gives from an index on. Returns their sum of squares.
    fn sum_blocks(&self, out: &mut [f32], fill: impl Fn(usize, &mut [f32])) -> f64 {
        vectorised!({
            if self.block == 1 {
                fill(0, out);
                return sum_of_squares(out);
            }
            let [height, width, channels] = self.layout();
            let [_, columns, _] = self.reduced_layout();
            let mut row = vec![0.0; width * channels];
            let mut band = vec![0.0; width * channels];
            let mut energy = 0.0;
            for (index, out) in out.chunks_mut(columns * channels).enumerate() {
                band.fill(0.0);
                for y in index * self.block..height.min((index + 1) * self.block) {
                    fill(y * width * channels, &mut row);
                    energy += sum_of_squares(&row);
                    band.iter_mut().zip(&row).for_each(|(sum, value)| *sum += value);
                }
                for (sums, pixels) in out.chunks_mut(channels).zip(band.chunks(self.block * channels)) {
                    sums.iter_mut()
                        .enumerate()
                        .for_each(|(channel, sum)| *sum = pixels[channel..].iter().step_by(channels).sum());
                }
            }
            energy
        })
    }

    /// Adds a reduced frame, spread evenly over its blocks and in the input's units, to `frame`.
    pub fn add_expanded(&self, reduced: &[f32], frame: &mut [f64]) {
        if self.block == 1 {
            return frame
                .iter_mut()
                .zip(reduced)
                .enumerate()
                .for_each(|(i, (slot, &value))| *slot += self.scale(i) * f64::from(value));
        }
        let [_, width, channels] = self.layout();
        let [_, columns, _] = self.reduced_layout();
        let levels =
            reduced.iter().zip(self.block_sizes()).map(|(value, size)| f64::from(value / size.sqrt()));
        let levels: Vec<f64> = levels.collect();
        for (y, row) in frame.chunks_mut(width * channels).enumerate() {
            let levels = levels[y / self.block * columns * channels..].chunks(channels);
            let mut index = y * width * channels;
            for (pixels, level) in row.chunks_mut(self.block * channels).zip(levels) {
                for (slot, level) in pixels.iter_mut().zip(level.iter().cycle()) {
                    *slot += level * self.scale(index);
                    index += 1;
                }
            }
        }
    }

    pub fn is_sound(&self) -> bool {
        let width = self.shape.iter().try_fold(1usize, |width, &side| width.checked_mul(side));
        let blocks =
            self.block == 1 || (self.block > 1 && self.block < 1 << 20 && image_shape(&self.shape).is_some());
        let scales =
            [1, self.mean.len()].contains(&self.scale.len()) && self.scale.iter().all(|&scale| scale > 0.0);
        self.shape.len() <= 3 && width == Some(self.mean.len()) && !self.mean.is_empty() && blocks && scales
    }
}

#[inline(always)]
pub(super) fn sum_of_squares(values: &[f32]) -> f64 {
    let (lanes, rest) = values.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for lane in lanes {
        sums = std::array::from_fn(|i| sums[i] + f64::from(lane[i]) * f64::from(lane[i]));
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()
}
