//! The level of white noise in images, from the finest detail in the calmest blocks of frame differences.
//!
//! Blocks are chosen by their low frequencies and measured by their high ones. Under white noise the
//! two are independent, so the choice does not bias the measure.

use rayon::prelude::*;

use super::basis::Cosines;
use super::clipping::variance_kept;
use super::lanes::{LANES, SIDE, ZERO};
use super::units::Units;
use crate::error::Result;
use crate::linalg::{evenly_spaced, quantile, vectorised};
use crate::sequence::{Scalar, Sequence, with_values};

/// The most blocks that are measured in a clip.
const BLOCKS: usize = 4000;
/// The share of them that counts as calm. Of few blocks, up to half do.
const CALM: f64 = 0.3;

/// The standard deviation of the white noise in image frames, in their own units, as it was before any
/// clipping. For colour it is the root mean square over the channels. It is never below the rounding
/// error of an integer type.
///
/// Missing pixels, repeated frames and borders that never change are passed over.
pub fn noise_level(frames: &Sequence) -> Result<f64> {
    let units = Units::of(std::slice::from_ref(frames))?;
    Ok(overall(&plane_variances(&units, frames), &units))
}

/// The standard deviation in the input's units, given the variance in each plane.
pub(super) fn overall(variances: &[f32], units: &Units) -> f64 {
    units.scale * f64::from(variances.iter().sum::<f32>() / variances.len() as f32).sqrt()
}

/// The variance of the noise in each plane.
pub(super) fn plane_variances(units: &Units, frames: &Sequence) -> Vec<f32> {
    let least = units.least_noise(frames).powi(2) as f32;
    let planes: Vec<Energy> =
        (0..units.shape[2]).map(|plane| survey(units, frames, plane, BLOCKS).unwrap_or_default()).collect();
    // Video keeps colour at half size, which moves its noise to the low frequencies, at up to four
    // times the strength of the brightness's.
    let most = if planes.len() == 3 { 4.0 * planes[0].high } else { 0.0 };
    let variance =
        |(index, plane): (usize, &Energy)| plane.high.max(if index > 0 { plane.low.min(most) } else { 0.0 });
    planes.iter().enumerate().map(|plane| (variance(plane) as f32).max(least)).collect()
}

/// The variance of the noise in one plane, from at most so many `blocks`, if any shows it.
pub(super) fn measure(units: &Units, frames: &Sequence, plane: usize, blocks: usize) -> Option<f32> {
    survey(units, frames, plane, blocks).map(|calm| calm.high as f32)
}

/// The energy of the plane's calm blocks.
fn survey(units: &Units, frames: &Sequence, plane: usize, blocks: usize) -> Option<Energy> {
    let peak = frames.pixel_depth().and_then(|depth| depth.peak());
    with_values!(frames.values(), values => {
        let present = |frame: &&[_]| frame.iter().any(|&value| !Into::<f64>::into(value).is_nan());
        let all: Vec<_> = values.chunks_exact(frames.width()).filter(present).collect();
        let changes = |pair: &&[&[_]]| bytemuck::cast_slice::<_, u8>(pair[0]) != bytemuck::cast_slice::<_, u8>(pair[1]);
        let pairs: Vec<_> = all.windows(2).filter(changes).collect();
        // With no change between frames, the picture itself is measured.
        let pairs = if pairs.is_empty() { all.chunks(1).take(1).collect() } else { pairs };
        Survey::new(units, plane, peak, &pairs)?.variance(blocks)
    })
}

/// The mean squared coefficient of a block at low and at high frequencies.
#[derive(Clone, Copy, Default)]
struct Energy {
    low: f64,
    high: f64,
}

struct Survey<'a, T> {
    units: &'a Units,
    plane: usize,
    peak: Option<f64>,
    /// Successive frames that differ, or one frame alone.
    pairs: Vec<&'a [&'a [T]]>,
    /// A block's extent in pairs, rows and columns. Only tiny frames need more than one pair.
    sides: [usize; 3],
    cosines: Cosines,
    /// The frequency from which a coefficient is high.
    split: f64,
}

impl<'a, T: Scalar> Survey<'a, T> {
    fn new(units: &'a Units, plane: usize, peak: Option<f64>, pairs: &[&'a [&'a [T]]]) -> Option<Self> {
        let (height, width) = (units.shape[0].min(SIDE), units.shape[1].min(SIDE));
        let depth = LANES / (height * width);
        // Differences that share a frame are correlated, so a block takes every second one.
        let pairs: Vec<_> = pairs.iter().copied().step_by(depth.min(2)).collect();
        let sides = [depth.min(pairs.len()), height, width];
        (sides.iter().product::<usize>() >= 4).then(|| {
            let cosines = Cosines::new(&sides);
            let split = quantile(cosines.frequencies.iter().copied(), 0.5);
            Self { units, plane, peak, pairs, sides, cosines, split }
        })
    }

    fn variance(&self, blocks: usize) -> Option<Energy> {
        let ([depth, height, width], [rows, columns, _]) = (self.sides, self.units.shape);
        let (places, times) = ((rows / height) * (columns / width), self.pairs.len() / depth);
        let times = evenly_spaced(times, (blocks / places).max(16));
        let per_place = evenly_spaced(places, blocks.div_ceil(times.len()))
            .into_par_iter()
            .with_min_len(32)
            .map(|place| {
                let corner = (place / (columns / width) * height, place % (columns / width) * width);
                let energies: Vec<Energy> =
                    times.iter().filter_map(|time| self.energy(time * depth, corner)).collect();
                // A place that never changes is a border or a caption, and says nothing of the picture.
                if energies.iter().any(|energy| energy.low + energy.high > 0.0) {
                    energies
                } else {
                    Vec::new()
                }
            });
        let energies: Vec<Energy> = per_place.flatten_iter().collect();
        let share = (100.0 / energies.len() as f64).clamp(CALM, 0.5);
        let calm = quantile(energies.iter().map(|energy| energy.low), share);
        let median =
            quantile(energies.iter().filter(|energy| energy.low <= calm).map(|energy| energy.high), 0.5);
        // The median of a chi-squared variable over its mean, after Wilson and Hilferty.
        let freedom =
            self.cosines.frequencies.iter().filter(|&&frequency| frequency >= self.split).count() as f64;
        (!energies.is_empty())
            .then(|| Energy { low: calm, high: median / (1.0 - 2.0 / (9.0 * freedom)).powi(3) })
    }

    /// The energy of one block, scaled to what the noise alone would give if none were missing or clipped.
    fn energy(&self, first: usize, (top, left): (usize, usize)) -> Option<Energy> {
        let ([depth, height, width], [_, columns, channels]) = (self.sides, self.units.shape);
        let (mut block, live, count) = (ZERO, self.cosines.live(), self.pairs[0].len());
        let mut clipped = 0;
        for (line, target) in block.chunks_exact_mut(width).take(depth * height).enumerate() {
            for (frame, sign) in self.pairs[first + line / height].iter().zip([1.0, -1.0]) {
                let pixels =
                    &frame[((top + line % height) * columns + left) * channels..][..width * channels];
                let mut values = [0.0; SIDE];
                self.units.read(pixels, self.plane, &mut values);
                target.iter_mut().zip(values).for_each(|(sum, value)| *sum += sign * value);
                let at_limit =
                    |value: &&T| self.peak.is_some_and(|peak| [0.0, peak].contains(&(**value).into()));
                clipped += pixels.iter().filter(at_limit).count();
            }
        }
        let present = block[..live].iter().filter(|value| !value.is_nan());
        let (seen, sum) = (present.clone().count(), present.sum::<f32>());
        let clipped = clipped as f64 / (seen * count * channels) as f64;
        if seen < (live / 8).max(2) || clipped > 0.6 {
            return None;
        }
        block[..live]
            .iter_mut()
            .for_each(|value| *value = if value.is_nan() { 0.0 } else { *value - sum / seen as f32 });
        let coefficients = vectorised!(self.cosines.project(&block));
        let gain = count as f64 * variance_kept(clipped) * (seen - 1) as f64 / (live - 1) as f64;
        let band = |high: bool| {
            let inside = self
                .cosines
                .frequencies
                .iter()
                .zip(coefficients)
                .filter(|&(&frequency, _)| (frequency >= self.split) == high);
            let (sum, count) = inside
                .fold((0.0, 0.0), |(sum, count), (_, value)| (sum + f64::from(value).powi(2), count + 1.0));
            sum / (count * gain)
        };
        Some(Energy { low: band(false), high: band(true) })
    }
}
