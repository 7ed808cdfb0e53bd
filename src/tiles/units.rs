//! The change from a clip's own values to planes of single-precision numbers near 1, and back.

use nalgebra::Matrix3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::blend::Estimate;
use super::clipping::unclip;
use super::grid::Grid;
use super::lanes;
use crate::error::{Error, Result};
use crate::flow::Image;
use crate::linalg::{evenly_spaced, quantile, vectorised};
use crate::sequence::{Depth, Scalar, Sequence, Values, describe_shape, with_values};

/// Brightness and two colour differences: an orthonormal basis in which real colours are nearly independent.
const OPPONENTS: [[f32; 3]; 3] = [
    [0.577_350_26; 3],
    [std::f32::consts::FRAC_1_SQRT_2, 0.0, -std::f32::consts::FRAC_1_SQRT_2],
    [0.408_248_3, -0.816_496_6, 0.408_248_3],
];
/// The share of the variance of Y, Cb and Cr that reaches red, green and blue, once enlarged bilinearly.
const PLANAR_SHARES: [f32; 3] = [1.0, 0.43, 0.33];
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
    /// If a frame is a video's own planes, which are taken as they are, the levels of red, green or blue to one of theirs.
    #[serde(skip)]
    planar: Option<f32>,
    /// The shares of red, green and blue in the first plane, if they are those of a video's luma.
    #[serde(skip)]
    luma: Option<[f32; 3]>,
}

/// The least and the greatest value of a sequence that is not NaN, and whether any is.
fn extremes(frames: &Sequence) -> (f64, f64, bool) {
    fn of<T: Scalar + PartialOrd>(values: &[T], [top, bottom]: [T; 2]) -> (f64, f64, bool) {
        const LANES: usize = 32;
        let mut lows = [top; LANES];
        let mut highs = [bottom; LANES];
        let mut holed = false;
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
    let name = frames.name();
    let shape = describe_shape(frames.shape());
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
        let mut low = f64::INFINITY;
        let mut high = f64::NEG_INFINITY;
        let mut opponent = shape[2] == 3;
        let mut sample = Vec::new();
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
        let offset = quantile(sample, 0.5);
        let scale =
            [(high - offset).max(offset - low), offset.abs(), 1.0].into_iter().find(|&scale| scale > 0.0);
        let video = clips[0].source.video.as_ref().filter(|video| video.planar);
        let planar = video.map(|video| if video.full_range { 1.0 } else { 255.0 / 219.0 });
        let units = Self { shape, offset, scale: scale.unwrap_or(1.0), opponent, planar, luma: None };
        units.check().map(|()| units)
    }

    /// The same with a video's luma for brightness, if the colour of `frames` is coarser than their
    /// detail, as a codec leaves it. The mean of the channels would mix that colour's noise into the detail's.
    pub fn with_luma_of(self, frames: &Sequence) -> Self {
        let [height, width, _] = self.shape;
        if !self.opponent || height.min(width) < 2 {
            return self;
        }
        // The finest checks in green, and in red less blue. White noise makes the second √2 times the first.
        let mut checks = [0.0; 2];
        // Lines are taken in pairs, since a codec treats odd and even ones differently.
        let lines =
            evenly_spaced(frames.len() * height - 1, 16).into_iter().flat_map(|line| [line, line + 1]);
        for line in lines.filter(|line| (line + 1) % height > 0) {
            let values = frames.values().slice(3 * line * width..3 * (line + 2) * width).to_vec::<f64>();
            for x in (0..3 * (width - 1)).step_by(3) {
                let check = |at: usize| {
                    values[at] - values[at + 3] - values[at + 3 * width] + values[at + 3 * width + 3]
                };
                // A missing value adds nothing.
                checks[0] += check(x + 1).abs().max(0.0);
                checks[1] += (check(x) - check(x + 2)).abs().max(0.0);
            }
        }
        let matrix = frames.source.video.as_ref().and_then(|video| video.matrix.as_deref());
        let [red, blue] = match matrix {
            Some("bt709" | "smpte240m") => [0.2126, 0.0722],
            Some("bt2020nc" | "bt2020c") => [0.2627, 0.0593],
            _ => [0.299, 0.114],
        };
        Self { luma: (checks[1] < checks[0]).then_some([red, 1.0 - red - blue, blue]), ..self }
    }

    /// From red, green and blue to the planes.
    fn mixing(&self) -> [[f32; 3]; 3] {
        let first = self.luma.map_or(OPPONENTS[0], |shares| shares.map(|share| share * 3f32.sqrt()));
        [first, OPPONENTS[1], OPPONENTS[2]]
    }

    /// What each plane adds to red, green and blue.
    fn unmixing(&self) -> [[f32; 3]; 3] {
        Matrix3::from(self.mixing()).try_inverse().unwrap_or_default().transpose().into()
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
        let name = frames.name();
        let wanted = describe_shape(&self.shape);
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

    pub fn planes(&self) -> usize {
        if self.planar.is_some() { 3 } else { self.shape[2] }
    }

    /// Whether the first plane is the brightness of the others too.
    pub fn is_colour(&self) -> bool {
        self.opponent || self.planar.is_some()
    }

    /// The first plane's value where every channel has this one.
    pub fn brightness(&self, value: f64) -> f32 {
        ((value - self.offset) / self.scale * if self.opponent { 3f64.sqrt() } else { 1.0 }) as f32
    }

    /// The root mean square in the input's units, given the variance in each plane.
    pub fn deviation(&self, variances: impl Iterator<Item = f32>) -> f64 {
        let mean = match self.planar {
            Some(gain) => {
                gain * gain
                    * variances.zip(PLANAR_SHARES).map(|(variance, share)| share * variance).sum::<f32>()
            }
            None if self.luma.is_some() => {
                let shares =
                    self.unmixing().map(|row| row.iter().map(|weight| weight * weight).sum::<f32>() / 3.0);
                variances.zip(shares).map(|(variance, share)| share * variance).sum()
            }
            None => variances.sum::<f32>() / self.planes() as f32,
        };
        self.scale * f64::from(mean).sqrt()
    }

    /// Where a plane starts in a frame, its height and its width.
    fn extent(&self, plane: usize) -> [usize; 3] {
        let [rows, width, _] = self.shape;
        let height = rows * 2 / 3;
        match plane {
            _ if self.planar.is_none() => [plane, rows, width],
            0 => [0, height, width],
            _ => [height * width * (plane + 3) / 4, height / 2, width / 2],
        }
    }

    /// One plane of each frame.
    pub fn split(&self, frames: &Sequence, plane: usize) -> Vec<Image> {
        fn read<T: Scalar>(units: &Units, frame: &[T], plane: usize) -> Image {
            let [start, height, width] = units.extent(plane);
            let mut image = Image::zeros(height, width);
            let slots = image.values.iter_mut();
            let standard = |value: T| ((value.into() - units.offset) * (1.0 / units.scale)) as f32;
            vectorised!(if units.opponent {
                let mix = units.mixing()[plane];
                for (slot, &[red, green, blue]) in slots.zip(frame.as_chunks().0) {
                    *slot = mix[0] * standard(red) + mix[1] * standard(green) + mix[2] * standard(blue);
                }
            } else if units.shape[2] == 1 {
                slots.zip(&frame[start..]).for_each(|(slot, &value)| *slot = standard(value));
            } else {
                slots
                    .zip(frame.chunks_exact(units.shape[2]))
                    .for_each(|(slot, pixel)| *slot = standard(pixel[plane]));
            });
            image
        }
        with_values!(frames.values(), values => {
            values.par_chunks_exact(frames.width()).map(|frame| read(self, frame, plane)).collect()
        })
    }

    /// The estimate of `input`, without the bias that clipping gives to noise with these deviations
    /// `at_limits`, and its standard deviations if the planes have variances.
    pub fn join(
        &self,
        planes: &[Estimate],
        input: &Sequence,
        at_limits: [Option<f64>; 2],
    ) -> Result<(Sequence, Option<Sequence>)> {
        let frames = |variances: bool| {
            let values = match input.values().depth() {
                Depth::F64 => self.assemble::<f64>(planes, input, at_limits, variances),
                _ => self.assemble::<f32>(planes, input, at_limits, variances),
            };
            let mut source = input.source.clone();
            source.depth = input.pixel_depth().or(source.depth);
            Sequence::new(values, input.shape()).map(|frames| frames.with_source(source))
        };
        Ok((frames(false)?, (!planes[0].variances.is_empty()).then(|| frames(true)).transpose()?))
    }

    fn assemble<T: Scalar>(
        &self,
        planes: &[Estimate],
        input: &Sequence,
        at_limits: [Option<f64>; 2],
        variances: bool,
    ) -> Values {
        let own = |value: f32| match variances {
            true => T::nearest(self.scale * f64::from(value.max(0.0).sqrt())),
            false => T::nearest(self.offset + self.scale * f64::from(value)),
        };
        let mut out = vec![T::zeroed(); input.len() * input.width()];
        out.par_chunks_mut(input.width()).enumerate().for_each(|(t, frame)| {
            let values = |plane: usize| {
                let Estimate { means, variances: others } = &planes[plane];
                if variances { &others[t].values } else { &means[t].values }
            };
            vectorised!(if self.opponent {
                let mix = self
                    .unmixing()
                    .map(|row| row.map(|weight| if variances { weight * weight } else { weight }));
                let sources = values(0).iter().zip(values(1)).zip(values(2));
                for (pixel, ((a, b), c)) in frame.as_chunks_mut::<3>().0.iter_mut().zip(sources) {
                    (0..3).for_each(|k| pixel[k] = own(mix[0][k] * a + mix[1][k] * b + mix[2][k] * c));
                }
            } else {
                for plane in 0..planes.len() {
                    let slots = frame[self.extent(plane)[0]..].iter_mut();
                    match self.shape[2] {
                        1 => slots.zip(values(plane)).for_each(|(slot, &value)| *slot = own(value)),
                        step => slots
                            .step_by(step)
                            .zip(values(plane))
                            .for_each(|(slot, &value)| *slot = own(value)),
                    }
                }
            })
        });
        if !variances {
            unclip(&mut out, input, at_limits);
        }
        out.into()
    }
}
