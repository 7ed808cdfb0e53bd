//! Frames as weighted sums of training frames.

use rayon::prelude::*;

use crate::archive::FrameStore;
use crate::error::Result;
use crate::linalg::vectorised;
use crate::sequence::{Depth, Scalar, Sequence, Values, with_depth, with_values};

/// A weight for each of some training frames, by index. The weights sum to one.
pub type Blend = Vec<(usize, f64)>;

/// Sums the weights of repeated frames, and drops those too small to see.
pub(crate) fn tidy(mut blend: Blend, negligible: f64) -> Blend {
    blend.sort_by_key(|&(frame, _)| frame);
    blend.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 += later.1).is_some());
    blend.retain(|(_, weight)| weight.abs() > negligible);
    let total: f64 = blend.iter().map(|(_, weight)| weight).sum();
    blend.iter_mut().for_each(|(_, weight)| *weight /= total);
    blend
}

/// The type for real-valued results computed from values of this `depth`.
pub(crate) fn real_depth(depth: Depth) -> Depth {
    if depth == Depth::F64 { Depth::F64 } else { Depth::F32 }
}

/// Values summed at a time: few enough that the sums stay in the cache.
const STRIP: usize = 4096;

/// Writes the blend of values `start..` of `frames` into `out`, which is at most a strip long.
fn mix<T: Scalar>(frames: &[(Values, f64)], start: usize, out: &mut [T]) {
    vectorised!(match frames.first().map(|(frame, _)| frame.depth()) {
        Some(Depth::U8) => {
            let mut sums = vec![0f32; out.len()];
            for (frame, weight) in frames {
                let weight = *weight as f32;
                sums.iter_mut()
                    .zip(&frame.bytes()[start..])
                    .for_each(|(sum, &pixel)| *sum += weight * f32::from(pixel));
            }
            out.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = T::nearest(sum.into()));
        }
        _ => {
            let mut sums = vec![0f64; out.len()];
            for (frame, weight) in frames {
                with_values!(frame, values => for (sum, &value) in sums.iter_mut().zip(&values[start..]) {
                    *sum += weight * Into::<f64>::into(value);
                });
            }
            out.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = T::nearest(sum));
        }
    });
}

/// One frame of type `depth` for each blend.
pub(crate) fn render(store: &FrameStore, blends: &[Blend], depth: Depth) -> Result<Sequence> {
    let width: usize = store.shape().iter().product();
    with_depth!(depth, T => {
        let mut values = vec![T::nearest(0.0); width * blends.len()];
        values.par_chunks_mut(width).zip(blends).try_for_each(|(out, blend)| {
            let frames = blend.iter().map(|&(index, weight)| Ok((store.frame(index)?, weight))).collect::<Result<Vec<_>>>()?;
            match frames.as_slice() {
                [(only, _)] if only.depth() == depth => out.copy_from_slice(bytemuck::cast_slice(only.bytes())),
                _ => out.chunks_mut(STRIP).enumerate().for_each(|(strip, out)| mix(&frames, strip * STRIP, out)),
            }
            Ok(())
        })?;
        Sequence::new(values, store.shape())
    })
}
