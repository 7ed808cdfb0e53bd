//! The motion between two frames, and pictures that are moved along it.

use std::f32::consts::PI;

use super::image::Image;
use super::patch::{AREA, Patch, SIDE, cubic};
use crate::linalg::vectorised;

/// The pixels from one patch to the next.
pub(super) const STRIDE: usize = SIDE / 2;

/// A displacement for each of a grid of patches that overlap by half.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    /// Down and across, in the pixels that were matched.
    pub(super) vectors: [Image; 2],
    /// The variance of a patch's change where it stands, and along the flow.
    pub changes: [Image; 2],
    /// The pixels of the frame to one that was matched.
    pub(super) zoom: f32,
}

impl Flow {
    /// The place on the grid of a point of the frame.
    #[inline(always)]
    pub fn node(&self, point: [f32; 2]) -> [f32; 2] {
        point.map(|place| ((place + 0.5) / self.zoom - 0.5 * SIDE as f32) / STRIDE as f32)
    }

    /// The displacement at a point of the frame, in its pixels.
    #[inline(always)]
    pub fn at(&self, point: [f32; 2]) -> [f32; 2] {
        let [y, x] = self.node(point);
        [self.zoom * self.vectors[0].sample(y, x), self.zoom * self.vectors[1].sample(y, x)]
    }

    /// The picture that shows, at each point, `image` at `reach` times the displacement from there.
    /// What comes from outside it is missing. The flow must be of full size.
    pub(super) fn warp(&self, image: &Image, reach: f32) -> Image {
        let bump = |offset: usize| (PI * (offset as f32 + 0.5) / SIDE as f32).sin().powi(2);
        let window: Patch = std::array::from_fn(|k| bump(k / SIDE) * bump(k % SIDE));
        let [down, across] = &self.vectors;
        let pitch = (down.width + 1) * STRIDE;
        let mut sums = vec![0.0; (down.height + 1) * STRIDE * pitch];
        let mut weights = sums.clone();
        vectorised!(for node in 0..down.values.len() {
            let top = node / down.width * STRIDE;
            let left = node % down.width * STRIDE;
            let corner = [top as f32 + reach * down.values[node], left as f32 + reach * across.values[node]];
            let mut patch = image.patch(corner, cubic);
            let mut weight = window;
            for k in 0..AREA {
                weight[k] = if patch[k].is_nan() { 0.0 } else { weight[k] };
                patch[k] = if patch[k].is_nan() { 0.0 } else { weight[k] * patch[k] };
            }
            for (plane, patch) in [(&mut sums, &patch), (&mut weights, &weight)] {
                for (y, source) in patch.as_chunks::<SIDE>().0.iter().enumerate() {
                    let line = &mut plane[(top + y) * pitch + left..][..SIDE];
                    (0..SIDE).for_each(|x| line[x] += source[x]);
                }
            }
        });
        Image::from_fn(image.height, image.width, |y, x| sums[y * pitch + x] / weights[y * pitch + x])
    }

    /// The two frames, each moved to the moment `share` of the way between them, for which the flow
    /// was found. Where only one of them holds a point, both show that.
    pub(super) fn meet(&self, [from, to]: [&Image; 2], share: f32) -> [Image; 2] {
        let early = self.warp(from, -share);
        let late = self.warp(to, 1.0 - share);
        [early.or(&late).or(from), late.or(&early).or(to)]
    }

    /// The picture at that moment.
    pub fn blend(&self, frames: [&Image; 2], share: f32) -> Image {
        let [early, late] = self.meet(frames, share);
        early.zip(&late, |early, late| early + share * (late - early))
    }
}
