//! The change from a clip's own values to planes of single-precision numbers near 1, and back.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::clipping::unclip;
use super::grid::Grid;
use super::lanes;
use super::plane::Plane;
use crate::error::{Error, Result};
use crate::linalg::vectorised;
use crate::sequence::{Depth, Scalar, Sequence, Values, describe_shape, with_values};

/// Brightness and two colour differences: an orthonormal basis in which real colours are nearly independent.
const OPPONENTS: [[f64; 3]; 3] = [
    [0.577_350_269_189_625_8; 3],
    [std::f64::consts::FRAC_1_SQRT_2, 0.0, -std::f64::consts::FRAC_1_SQRT_2],
    [0.408_248_290_463_863, -0.816_496_580_927_726, 0.408_248_290_463_863],
];
/// The least noise, in units of the scale: a hundred times the rounding of single precision.
const LEAST_NOISE: f64 = 1e-5;
/// The furthest that a value may lie from a model's offset, in units of its scale.
const FURTHEST: f64 = 1e4;
/// The most values in a frame. Colour at 3840×2160 has 25 million.
const MOST_VALUES: usize = 1 << 26;

/// plane = mixing · (pixel − offset) / scale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Units {
    /// Height, width and channels.
    pub shape: [usize; 3],
    offset: f64,
    pub scale: f64,
    /// Whether the planes are opponent colours. Otherwise they are the channels.
    opponent: bool,
}

/// The least and the greatest value of a sequence that is not NaN, and whether any is.
fn extremes(frames: &Sequence) -> (f64, f64, bool) {
    fn of<T: Scalar + PartialOrd>(values: &[T], [top, bottom]: [T; 2]) -> (f64, f64, bool) {
        const LANES: usize = 32;
        let (mut lows, mut highs, mut holed) = ([top; LANES], [bottom; LANES], false);
        vectorised!({
            for run in values.chunks(LANES) {
                for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(run) {
                    (*low, *high) =
                        (if value < *low { value } else { *low }, if value > *high { value } else { *high });
                }
            }
            holed = values.iter().fold(false, |holed, &value| holed | value.into().is_nan());
        });
        (
            lows.map(Into::into).into_iter().fold(f64::INFINITY, f64::min),
            highs.map(Into::into).into_iter().fold(f64::NEG_INFINITY, f64::max),
            holed,
        )
    }
    with_values!(frames.values(), values => {
        let ends = [f64::INFINITY, f64::NEG_INFINITY].map(Scalar::nearest);
        let parts = values.par_chunks(1 << 16).map(|part| of(part, ends));
        parts.reduce(|| (f64::INFINITY, f64::NEG_INFINITY, false), |a, b| (a.0.min(b.0), a.1.max(b.1), a.2 | b.2))
    })
}

/// Height, width and channels, or an error if the frames are not images or are too large.
pub(super) fn image_shape(frames: &Sequence) -> Result<[usize; 3]> {
    let (name, shape) = (frames.name(), describe_shape(frames.shape()));
    if frames.width() > MOST_VALUES {
        return Err(Error::Limit(format!(
            "{name} has {shape}, past the limit of {MOST_VALUES} values a frame; use --size or --crop"
        )));
    }
    frames.image_shape().ok_or_else(|| Error::Data(format!("{name} has {shape}, and tiles need images")))
}

impl Units {
    /// Units that suit these clips, of which there is at least one.
    pub fn of(clips: &[Sequence]) -> Result<Self> {
        let shape = image_shape(&clips[0])?;
        let (mut low, mut high, mut opponent, mut sample) =
            (f64::INFINITY, f64::NEG_INFINITY, shape[2] == 3, Vec::new());
        for clip in clips {
            clips[0].check_same_shape(clip)?;
            clip.check_finite()?;
            let (least, most, holed) = extremes(clip);
            (low, high) = (low.min(least), high.max(most));
            with_values!(clip.values(), values => {
                let missing = |value: &_| Into::<f64>::into(*value).is_nan();
                // Mixing would spread a hole in one channel to the others.
                opponent &= !(holed && values.chunks(3).any(|pixel| pixel.iter().any(missing) && !pixel.iter().all(missing)));
                let spaced = values.iter().step_by((values.len() / 1000) | 1).filter(|value| !missing(value));
                sample.extend(spaced.map(|&value| Into::<f64>::into(value)));
            });
        }
        if low > high {
            return Err(Error::Data(format!("{} has no pixel that is not missing", clips[0].name())));
        }
        sample.push(low);
        let offset = crate::linalg::quantile(sample, 0.5);
        let scale =
            [(high - offset).max(offset - low), offset.abs(), 1.0].into_iter().find(|&scale| scale > 0.0);
        let units = Self { shape, offset, scale: scale.unwrap_or(1.0), opponent };
        units.check().map(|()| units)
    }

    pub fn check(&self) -> Result<()> {
        let values = self.shape.iter().fold(1usize, |values, &side| values.saturating_mul(side));
        if !(1..=MOST_VALUES).contains(&values) || (self.opponent && self.shape[2] != 3) {
            return Err(Error::Data(format!("tiles cannot have frames of shape {:?}", self.shape)));
        }
        if !(self.offset.is_finite() && (1e-300..1e300).contains(&self.scale)) {
            return Err(Error::Data(
                "the range of the pixels must lie between 1e-300 and 1e300; rescale them".into(),
            ));
        }
        Ok(())
    }

    /// Fails unless a model in these units can take these frames.
    pub fn admit(&self, frames: &Sequence) -> Result<()> {
        let (name, wanted) = (frames.name(), describe_shape(&self.shape));
        if frames.image_shape() != Some(self.shape) {
            return Err(Error::Data(format!(
                "{name} has {}, but the model has {wanted}",
                describe_shape(frames.shape())
            )));
        }
        frames.check_finite()?;
        let (low, high, _) = extremes(frames);
        if (high - self.offset).max(self.offset - low) > FURTHEST * self.scale {
            return Err(Error::Data(format!(
                "{name} runs from {low} to {high}, far outside the model's range; give it the model's units"
            )));
        }
        Ok(())
    }

    pub fn grid(&self) -> Grid {
        lanes::grid(self.shape[0], self.shape[1])
    }

    /// The least standard deviation of the noise: that of rounding to the type of `frames`.
    pub fn least_noise(&self, frames: &Sequence) -> f64 {
        let rounding = if frames.pixel_depth().is_some() { 12f64.powf(-0.5) / self.scale } else { 0.0 };
        rounding.max(LEAST_NOISE)
    }

    /// The values in `plane` of a run of whole pixels.
    #[inline(always)]
    pub fn read<T: Scalar>(&self, pixels: &[T], plane: usize, out: &mut [f32]) {
        let standard = |value: T| (value.into() - self.offset) * (1.0 / self.scale);
        if self.opponent {
            let mix = OPPONENTS[plane];
            for (slot, pixel) in out.iter_mut().zip(pixels.as_chunks::<3>().0) {
                *slot = (mix[0] * standard(pixel[0])
                    + mix[1] * standard(pixel[1])
                    + mix[2] * standard(pixel[2])) as f32;
            }
        } else if self.shape[2] == 1 {
            out.iter_mut().zip(pixels).for_each(|(slot, &value)| *slot = standard(value) as f32);
        } else {
            out.iter_mut()
                .zip(pixels.chunks_exact(self.shape[2]))
                .for_each(|(slot, pixel)| *slot = standard(pixel[plane]) as f32);
        }
    }

    /// One plane of the clips, end to end.
    pub fn split(&self, clips: &[Sequence], plane: usize) -> Plane {
        let ([height, width, channels], frames) = (self.shape, clips.iter().map(Sequence::len).sum());
        let mut out = Plane::of_size(height, width, frames);
        out.values.par_chunks_mut(frames * out.pitch).enumerate().for_each(|(y, row)| {
            let mut lines = row.chunks_exact_mut(out.pitch);
            for clip in clips {
                with_values!(clip.values(), values => vectorised!(for (frame, line) in values.chunks_exact(clip.width()).zip(&mut lines) {
                    self.read(&frame[y * width * channels..][..width * channels], plane, line);
                }));
            }
        });
        out
    }

    /// The estimate of `input`, from the first frames of `planes`, with the bias taken out that
    /// clipping gives to noise of this standard deviation. If the planes go on with as many frames of
    /// variances, the standard deviations too.
    pub fn join(
        &self,
        planes: &[Plane],
        input: &Sequence,
        noise: f64,
    ) -> Result<(Sequence, Option<Sequence>)> {
        let frames = |variances: bool| {
            let values = match input.values().depth() {
                Depth::F64 => self.assemble::<f64>(planes, input, noise, variances),
                _ => self.assemble::<f32>(planes, input, noise, variances),
            };
            let mut source = input.source.clone();
            source.depth = input.pixel_depth().or(source.depth);
            Sequence::new(values, input.shape()).map(|frames| frames.with_source(source))
        };
        Ok((frames(false)?, (planes[0].frames > input.len()).then(|| frames(true)).transpose()?))
    }

    fn assemble<T: Scalar>(&self, planes: &[Plane], input: &Sequence, noise: f64, variances: bool) -> Values {
        let ([_, width, channels], first) = (self.shape, if variances { input.len() } else { 0 });
        let mut out = vec![T::zeroed(); input.len() * input.width()];
        out.par_chunks_mut(input.width()).enumerate().for_each(|(t, frame)| {
            let mut sums = vec![0.0; width * channels];
            vectorised!(for (y, line) in frame.chunks_exact_mut(width * channels).enumerate() {
                sums.fill(0.0);
                for (index, plane) in planes.iter().enumerate() {
                    let values = plane.line(y, first + t).iter().map(|&value| f64::from(value));
                    if self.opponent {
                        let mix =
                            OPPONENTS[index].map(|weight| if variances { weight * weight } else { weight });
                        for (pixel, value) in sums.as_chunks_mut::<3>().0.iter_mut().zip(values) {
                            *pixel = std::array::from_fn(|channel| pixel[channel] + mix[channel] * value);
                        }
                    } else {
                        sums.chunks_exact_mut(channels)
                            .zip(values)
                            .for_each(|(pixel, value)| pixel[index] = value);
                    }
                }
                for (slot, sum) in line.iter_mut().zip(&sums) {
                    *slot = T::nearest(if variances {
                        self.scale * sum.max(0.0).sqrt()
                    } else {
                        self.offset + self.scale * sum
                    });
                }
            })
        });
        if !variances {
            unclip(&mut out, input, noise);
        }
        out.into()
    }
}
