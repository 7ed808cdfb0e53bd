//! Principal axes as weighted sums of the training frames, which is far less to save than the axes themselves.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::ser::{SerializeMap, Serializer};

use super::{Axes, Basis, Reduced};
use crate::error::Result;
use crate::linalg::vectorised;
use crate::sequence::Sequence;

/// The values of each frame that are summed at one time.
const LANES: usize = 64;
/// Sums that stray further than this from a unit axis have cancelled too much to stand for it.
const TOLERANCE: f32 = 1e-4;

/// The frames times `weights`. Each sum is in a fixed order, which gives the same bits on any machine.
fn combined(frames: &[Reduced], weights: &DMatrix<f32>) -> DMatrix<f32> {
    let frames: Vec<&[f32]> = frames.iter().flat_map(Reduced::frames).collect();
    let width = frames[0].len();
    let strip = |first: usize| {
        let mut values = vec![[0.0; LANES]; frames.len()];
        for (values, frame) in values.iter_mut().zip(&frames) {
            values.iter_mut().zip(&frame[first..]).for_each(|(slot, &value)| *slot = value);
        }
        let mut strip = Vec::with_capacity(weights.ncols());
        vectorised!(for column in weights.as_slice().chunks_exact(frames.len()) {
            let mut sums = [0.0; LANES];
            for (values, weight) in values.iter().zip(column) {
                for lane in 0..LANES {
                    sums[lane] += weight * values[lane];
                }
            }
            strip.push(sums);
        });
        strip
    };
    let strips: Vec<_> = (0..width).into_par_iter().step_by(LANES).map(strip).collect();
    DMatrix::from_fn(width, weights.ncols(), |row, column| strips[row / LANES][column][row % LANES])
}

/// Saves the one of the two that is needed.
pub(super) fn save<S: Serializer>(
    axes: &DMatrix<f32>,
    weights: &DMatrix<f32>,
    is_spanned: &bool,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    let (name, matrix) = if *is_spanned { ("weights", weights) } else { ("axes", axes) };
    let mut fields = serializer.serialize_map(Some(1))?;
    fields.serialize_entry(name, matrix)?;
    fields.end()
}

impl Basis {
    /// Has the axes saved as weights of the `frames` that they were fitted to, which are those that the model has
    /// `kept`, reduced. That is left undone where it would save little, since opening it then reads every frame.
    pub fn span(&mut self, frames: &[Reduced], kept: &[Sequence]) {
        let bytes: usize = kept.iter().map(|stretch| stretch.values().bytes().len()).sum();
        let Axes::Principal { axes, weights, is_spanned } = &mut self.axes else { return };
        if self.units.picture().is_none()
            || 4 * weights.len() > axes.len()
            || bytes > 16 * size_of_val(axes.as_slice())
        {
            return;
        }
        let sums = combined(frames, weights);
        if (&sums - &*axes).column_iter().all(|error| error.norm() < TOLERANCE) {
            *axes = sums;
            *is_spanned = true;
        }
    }

    /// Sums axes that were saved as weights again, from the model's `count` frames, if their sizes agree.
    pub fn restore(&mut self, count: usize, frame: impl Fn(usize) -> Result<Sequence> + Sync) -> Result<()> {
        let fits = self.units.is_sound() && self.len() <= super::MOST_COORDINATES;
        let shape = (count, self.len());
        let Axes::Principal { axes, weights, is_spanned } = &mut self.axes else { return Ok(()) };
        if fits && axes.is_empty() && !weights.is_empty() && weights.shape() == shape {
            let frames = (0..count).into_par_iter().map(|index| Ok(self.units.reduce(&frame(index)?)));
            *axes = combined(&frames.collect::<Result<Vec<_>>>()?, weights);
            *is_spanned = true;
        }
        Ok(())
    }
}
