//! Kernels, as functions of the squared distance between two frames, and those distances.

use faer::MatRef;
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linalg::{Real, byte_distances, exp_in_place, outer, product, zeros};
use crate::sequence::{Depth, Scalar, Values};

/// How alike two frames are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// k(y, y′) = (y − ȳ)·(y′ − ȳ), about the mean training frame ȳ.
    Linear,
    /// k(y, y′) = exp(−‖y − y′‖² / 2 width²).
    Gaussian {
        /// The distance over which frames stop being alike.
        width: f64,
    },
}

impl Kernel {
    /// Replaces squared distances by kernel values. The linear kernel gives −½‖y − y′‖², which
    /// differs from its inner product only by terms in y alone or y′ alone.
    pub(crate) fn apply(self, distances: &mut [f64]) {
        let slope = self.slope(1.0);
        distances.par_chunks_mut(1 << 14).for_each(|chunk| {
            chunk.iter_mut().for_each(|value| *value *= slope);
            if self != Self::Linear {
                exp_in_place(chunk);
            }
        });
    }

    /// The derivative in the squared distance, where the kernel has this `value`.
    pub(crate) fn slope(self, value: f64) -> f64 {
        match self {
            Self::Linear => -0.5,
            Self::Gaussian { width } => -0.5 * value / (width * width),
        }
    }
}

/// ‖aᵢ − bⱼ‖² between complete frames of one length. Without `b` it is between the frames of `a`,
/// and only the lower triangle is meaningful. Exact for 8-bit frames.
pub(crate) fn frame_distances(a: &[Values], b: Option<&[Values]>) -> DMatrix<f64> {
    if a.iter().chain(b.unwrap_or(&[])).all(|frame| frame.depth() == Depth::U8) {
        let bytes: fn(&[Values]) -> Vec<&[u8]> = |frames| frames.iter().map(Values::bytes).collect();
        return byte_distances(&bytes(a), b.map(bytes).as_deref());
    }
    // Narrow frames are cheap in double precision, and lie close enough together to need it.
    if a.first().map_or(0, Values::len) <= 256 {
        real_distances::<f64>(a, b)
    } else {
        real_distances::<f32>(a, b)
    }
}

/// Works through the frames a strip of values at a time, each centred on the mean of `a`: without
/// that, single precision would lose small differences between large values.
fn real_distances<T: Real + Scalar>(a: &[Values], b: Option<&[Values]>) -> DMatrix<f64> {
    const STRIP: usize = 4096;
    let width = a.first().map_or(0, Values::len);
    let mut out = zeros::<f64>(a.len(), b.unwrap_or(a).len());
    for start in (0..width).step_by(STRIP) {
        let len = STRIP.min(width - start);
        let mut mean = vec![0.0; len];
        let mut strip = vec![0.0; len];
        for frame in a {
            frame.copy_to::<f64>(start, &mut strip);
            mean.iter_mut().zip(&strip).for_each(|(mean, value)| *mean += value / a.len() as f64);
        }
        let centre = |frames: &[Values]| -> (Vec<T>, Vec<f64>) {
            let mut values = vec![T::zero(); len * frames.len()];
            let fill = |strip: &mut Vec<f64>, (row, frame): (&mut [T], &Values)| {
                frame.copy_to::<f64>(start, strip);
                row.iter_mut()
                    .zip(strip.iter().zip(&mean))
                    .for_each(|(slot, (value, mean))| *slot = T::nearest(value - mean));
                row.iter().map(|&value| Into::<f64>::into(value).powi(2)).sum()
            };
            let norms = values.par_chunks_mut(len).zip(frames).map_init(|| vec![0.0; len], fill).collect();
            (values, norms)
        };
        let left = centre(a);
        let right = b.map(centre);
        let rows = MatRef::from_row_major_slice(&left.0, a.len(), len);
        let dots = match &right {
            Some((values, norms)) => product(rows, MatRef::from_column_major_slice(values, len, norms.len())),
            None => outer(rows),
        };
        let norms = &right.as_ref().unwrap_or(&left).1;
        let columns = out.as_mut_slice().par_chunks_mut(a.len()).zip(dots.as_slice().par_chunks(a.len()));
        columns.zip(norms).for_each(|((column, dots), own)| {
            for ((slot, &dot), norm) in column.iter_mut().zip(dots).zip(&left.1) {
                *slot += (norm + own - 2.0 * Into::<f64>::into(dot)).max(0.0);
            }
        });
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_differences_between_large_values_survive() {
        let mut other = vec![30000u16; 4096];
        other[77] += 3;
        let frames = [Values::from(vec![30000u16; 4096]), other.into()];
        assert_eq!(frame_distances(&frames, None)[(1, 0)], 9.0);
        assert_eq!(frame_distances(&frames, Some(&frames[1..])).as_slice(), [9.0, 0.0]);
    }
}
