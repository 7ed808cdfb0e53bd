//! Missing values, and a first guess at them for the steps of fitting that need whole frames.

use rayon::prelude::*;

use crate::error::Result;
use crate::linalg::quantile;
use crate::sequence::{Scalar, Sequence, Values, with_depth, with_values};

impl Sequence {
    /// Whether any value is missing.
    pub fn has_gaps(&self) -> bool {
        self.values().depth().peak().is_none()
            && with_values!(self.values(), values => values.par_chunks(1 << 16).any(|chunk| {
                chunk.iter().fold(false, |any, &value| any | Into::<f64>::into(value).is_nan())
            }))
    }

    /// A share of each frame's values.
    pub(crate) fn frames(&self) -> impl Iterator<Item = Values> {
        (0..self.len()).map(|t| self.values().slice(t * self.width()..(t + 1) * self.width()))
    }

    /// The runs of frames at consecutive time steps, each with the number of steps that were skipped
    /// before it. `last` is the step of the frame before these, if it is known, and is moved on.
    pub(crate) fn unbroken_runs(&self, last: &mut Option<usize>) -> Vec<(usize, Self)> {
        let Some(steps) = self.source.steps.as_ref().filter(|steps| steps.len() == self.len()) else {
            *last = last.map(|step| step + self.len());
            return vec![(0, self.clone())];
        };
        let mut end = 0;
        let run = |steps: &[usize]| {
            end += steps.len();
            (
                last.replace(steps[steps.len() - 1]).map_or(0, |before| steps[0].saturating_sub(before + 1)),
                self.slice(end - steps.len()..end),
            )
        };
        steps.chunk_by(|a, b| a + 1 == *b).map(run).collect()
    }
}

/// Fills each channel's gaps by straight lines in time, and one that is never seen with `fallback`.
pub(crate) fn interpolated(sequence: &Sequence, fallback: &[f64]) -> Result<Sequence> {
    if !sequence.has_gaps() {
        return Ok(sequence.clone());
    }
    let (len, width) = (sequence.len(), sequence.width());
    with_depth!(sequence.values().depth(), T => {
        let mut values = sequence.values().to_vec::<T>();
        // For each channel, the first step of its open gap and the value before it.
        let mut open: Vec<(usize, Option<f64>)> = vec![(0, None); width];
        for t in 0..=len {
            for (channel, (start, before)) in open.iter_mut().enumerate() {
                let after = values.get(t * width + channel).map(|&value| Into::<f64>::into(value));
                if after.is_some_and(f64::is_nan) {
                    continue;
                }
                let from = before.or(after).unwrap_or(fallback[channel]);
                let slope = (after.unwrap_or(from) - from) / (t + 1 - *start) as f64;
                (*start..t).for_each(|step| values[step * width + channel] = T::nearest(from + slope * (step + 1 - *start) as f64));
                (*start, *before) = (t + 1, after);
            }
        }
        sequence.with_values(values)
    })
}

/// The series with brief, wild excursions marked as missing: values far from the median of their
/// neighbours in time, by the measure of that channel's larger steps.
pub(crate) fn without_spikes(sequence: &Sequence) -> Result<Sequence> {
    const REACH: usize = 3;
    const WILD: f64 = 5.0;
    let (len, width) = (sequence.len(), sequence.width());
    let mut values = sequence.values().to_vec::<f64>();
    let spikes = |channel: usize| -> Vec<usize> {
        let series: Vec<f64> = values[channel..].iter().step_by(width).copied().collect();
        let step = quantile(
            series.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|step| !step.is_nan()),
            0.75,
        );
        let is_wild = |t: usize| {
            let near = || series[t.saturating_sub(REACH)..len.min(t + REACH + 1)].iter().copied();
            let far = |value: f64| (series[t] - value).abs() > WILD * step;
            near().any(far) && far(quantile(near().filter(|value| !value.is_nan()), 0.5))
        };
        // A channel that mostly holds still, such as a switch, has no usual step to judge by.
        let wild: Vec<usize> = (0..len).filter(|&t| step > 0.0 && is_wild(t)).collect();
        // Excursions that are common, or that keep a beat as a pulse does, are the signal itself.
        let waits: Vec<f64> = wild
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) as f64)
            .filter(|&wait| wait > 2.0 * REACH as f64)
            .collect();
        let beats = waits.len() >= 4
            && quantile(waits.iter().copied(), 0.85) < 1.8 * quantile(waits.iter().copied(), 0.15);
        if beats || wild.len() > 2 + len / 20 {
            Vec::new()
        } else {
            wild.into_iter().map(|t| t * width + channel).collect()
        }
    };
    let found: Vec<usize> = (0..width).into_par_iter().flat_map_iter(spikes).collect();
    found.into_iter().for_each(|index| values[index] = f64::NAN);
    sequence.with_values(values)
}
