//! Turns estimates in a model's coordinates into frames in the input's units.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Model;
use super::process::Update;
use crate::error::Result;
use crate::generator::{Blend, render};
use crate::inference::Estimate;
use crate::linalg::mul;
use crate::sequence::{Depth, Scalar, Sequence, with_depth};

/// The latents of some estimates, a frame to a column.
pub(crate) fn latents_of(estimates: &[Estimate]) -> DMatrix<f64> {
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

    /// The frames that have these coordinates and no remainder, within each sensor's range.
    pub(crate) fn frames_at(&self, coordinates: &DMatrix<f64>, depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        let units = &whole.basis.units;
        if whole.basis.keeps_channels() {
            return self.build(coordinates.ncols(), depth, |t, frame| {
                for (i, (slot, &value)) in frame.iter_mut().zip(&coordinates.column(t)).enumerate() {
                    let value = whole.process.sensors.get(i).map_or(value, |sensor| sensor.confine(value));
                    *slot = units.mean[i] + units.scale(i) * value;
                }
            });
        }
        let reduced = whole.basis.unproject(coordinates);
        self.build(coordinates.ncols(), depth, |t, frame| {
            frame.copy_from_slice(&units.mean);
            units.add_expanded(reduced.column(t).as_slice(), frame);
        })
    }

    /// ĝ's weights at each column of `latents`.
    pub(crate) fn blends(&self, latents: &DMatrix<f64>) -> Result<Vec<Blend>> {
        Ok(self.whole()?.frames.blends(latents, self.refiner()?.map(|refiner| &**refiner)))
    }

    /// ĝ of each column of `latents`, in frames of type `depth`.
    pub(crate) fn generate(&self, latents: &DMatrix<f64>, depth: Depth) -> Result<Sequence> {
        let process = &self.whole()?.process;
        let frames = if let Update::Own(own) = &process.update {
            self.build(latents.ncols(), depth, |t, frame| own.0.mean(t, latents.column(t).as_slice(), frame))?
        } else if process.atlas.is_linear() && self.shape().len() < 2 {
            let columns = process.atlas.charts[0].columns.columns(0, 1 + latents.nrows());
            self.frames_at(&mul(&columns.into(), &latents.clone().insert_row(0, 1.0)), depth)?
        } else {
            render(&self.frames, &self.blends(latents)?, depth)?
        };
        Ok(frames.with_source(self.fitted.medium.source()))
    }

    /// The mean of each estimate. Where ĝ blends wide frames, the blend keeps what the coordinates cannot.
    pub(crate) fn means(&self, estimates: &[Estimate], depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        let process = &whole.process;
        if process.atlas.is_linear()
            || (whole.basis.keeps_channels() && matches!(process.update, Update::Charts))
        {
            let values = estimates.iter().flat_map(|estimate| estimate.coordinates.iter().copied());
            return self
                .frames_at(&DMatrix::from_iterator(whole.basis.len(), estimates.len(), values), depth);
        }
        let blends = match estimates.iter().all(|estimate| estimate.amounts.is_empty()) {
            true => self.blends(&latents_of(estimates))?,
            false => estimates.par_iter().map(|estimate| process.atlas.blend(&estimate.amounts)).collect(),
        };
        render(&self.frames, &blends, depth)
    }

    /// The standard deviation of each value that would have been observed.
    pub(crate) fn deviations(&self, estimates: &[Estimate], depth: Depth) -> Result<Sequence> {
        let whole = self.whole()?;
        let basis = &whole.basis;
        let units = &basis.units;
        self.build(estimates.len(), depth, |t, frame| {
            let Estimate { variances, factor, noise, extra, .. } = &estimates[t];
            if basis.keeps_channels() {
                for (i, slot) in
                    frame.iter_mut().enumerate().filter(|(i, _)| !whole.process.input_channels().contains(i))
                {
                    *slot = units.scale(i) * (variances[i] + noise[i]).sqrt();
                }
                return;
            }
            if let Some(factor) = factor {
                let signal: Vec<f32> =
                    basis.variances_of(factor).iter().map(|variance| variance.sqrt() as f32).collect();
                units.add_expanded(&signal, frame);
            }
            // Wide frames' noise is spread evenly over the values.
            let share = basis.len() as f64 / frame.len() as f64;
            let white = extra + share * noise.mean() + (1.0 - share) * whole.process.remainder;
            frame
                .iter_mut()
                .enumerate()
                .for_each(|(i, slot)| *slot = (*slot * *slot + units.scale(i).powi(2) * white).sqrt());
        })
    }

    /// The `estimate` of `input`, with the values that were seen of its known inputs and exact channels as they were.
    pub(crate) fn with_exact_values(&self, estimate: Sequence, input: &Sequence) -> Result<Sequence> {
        let process = &self.whole()?.process;
        let is_exact = |(i, sensor): (usize, &crate::sensor::Channel)| {
            sensor.is_exact() || process.input_channels().contains(&i)
        };
        let exact: Vec<bool> = process.sensors.iter().enumerate().map(is_exact).collect();
        if !exact.contains(&true) {
            return Ok(estimate);
        }
        let units = &self.whole()?.basis.units;
        self.build(estimate.len(), estimate.values().depth(), |t, frame| {
            estimate.values().copy_to(t * exact.len(), frame);
            for (i, seen) in
                input.frame::<f64>(t).into_iter().enumerate().filter(|(i, seen)| exact[*i] && !seen.is_nan())
            {
                // A value that the sensor never gave is judged as any other is.
                let is_known = |state: &f64| (state - units.standard(i, seen)).abs() < 1e-6;
                if process.input_channels().contains(&i) || process.sensors[i].states.iter().any(is_known) {
                    frame[i] = seen;
                }
            }
        })
    }
}
