//! Turns estimates in a model's coordinates into frames in the input's units.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Model;
use crate::error::Result;

use crate::generator::{Estimate, render};
use crate::sequence::{Depth, Scalar, Sequence, with_depth};

/// The latents of some estimates, a frame to a column.
pub(super) fn latents_of(estimates: &[Estimate]) -> DMatrix<f64> {
    DMatrix::from_iterator(
        estimates[0].latent.len(),
        estimates.len(),
        estimates.iter().flat_map(|estimate| estimate.latent.iter().copied()),
    )
}

impl Model {
    /// So many frames of type `depth`, each of which `fill` makes from its index, starting from zeros.
    fn build(&self, count: usize, depth: Depth, fill: impl Fn(usize, &mut [f64]) + Sync) -> Result<Sequence> {
        let width: usize = self.shape().iter().product();
        with_depth!(depth, T => {
            let mut values = vec![T::nearest(0.0); count * width];
            values.par_chunks_mut(width).with_min_len(1 + 4096 / width).enumerate().for_each_init(|| vec![0.0; width], |frame, (t, out)| {
                frame.fill(0.0);
                fill(t, frame);
                out.iter_mut().zip(frame).for_each(|(slot, value)| *slot = T::nearest(*value));
            });
            Sequence::new(values, self.shape())
        })
    }

    /// The frames that have these coordinates and no remainder.
    pub(super) fn frames_at(&self, coordinates: &DMatrix<f64>, depth: Depth) -> Result<Sequence> {
        let basis = &self.whole()?.basis;
        let reduced = basis.unproject(coordinates);
        self.build(coordinates.ncols(), depth, |t, frame| {
            frame.copy_from_slice(&basis.units.mean);
            basis.units.add_expanded(reduced.column(t).as_slice(), frame);
        })
    }

    /// The mean of each estimate. Where ĝ blends wide frames, the blend keeps what the coordinates cannot.
    pub(super) fn means(&self, estimates: &[Estimate], depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        if whole.process.atlas.is_linear()
            || (whole.basis.units.is_narrow() && whole.process.unscented.is_none())
        {
            let values = estimates.iter().flat_map(|estimate| estimate.coordinates.iter().copied());
            return self
                .frames_at(&DMatrix::from_iterator(whole.basis.len(), estimates.len(), values), depth);
        }
        let blends = match estimates.iter().all(|estimate| estimate.amounts.is_empty()) {
            true => self.blends(&latents_of(estimates))?,
            false => {
                estimates.par_iter().map(|estimate| whole.process.atlas.blend(&estimate.amounts)).collect()
            }
        };
        render(&self.frames, &blends, depth)
    }

    /// The standard deviation of each value that would have been observed.
    pub(super) fn deviations(&self, estimates: &[Estimate], depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        let (basis, units) = (&whole.basis, &whole.basis.units);
        self.build(estimates.len(), depth, |t, frame| {
            let Estimate { spread, noise, extra, .. } = &estimates[t];
            let doubt = spread
                .as_ref()
                .map_or_else(|| vec![0.0; units.reduced_len()], |spread| basis.variances_of(spread));
            units.add_expanded(
                &doubt.iter().map(|variance| variance.sqrt() as f32).collect::<Vec<_>>(),
                frame,
            );
            // Wide frames' noise is spread evenly over the values.
            let share = basis.len() as f64 / frame.len() as f64;
            let white = share * noise.mean() + (1.0 - share) * whole.process.remainder;
            let noise = |i: usize| extra + if units.is_narrow() { noise[i] } else { white };
            frame
                .iter_mut()
                .enumerate()
                .for_each(|(i, slot)| *slot = (*slot * *slot + units.scale(i).powi(2) * noise(i)).sqrt());
        })
    }
}
