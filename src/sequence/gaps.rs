//! Missing values, and a first guess at them for the steps of fitting that need whole frames.

use rayon::prelude::*;

use crate::error::Result;
use crate::linalg::quantile;
use crate::sequence::{Scalar, Sequence, Values, with_depth, with_values};

/// Where a value must be either used or left out, one whose confidence is below this is left out.
const LEAST_CONFIDENCE: f64 = 0.5;

impl Sequence {
    /// The series with its doubtful values marked as missing.
    pub(crate) fn trusted(&self) -> Result<Self> {
        let Some(confidence) = &self.source.confidence else { return Ok(self.clone()) };
        let mut values = self.values().to_vec::<f64>();
        for channel in 0..self.width() {
            let own = || confidence[channel..].iter().step_by(self.width()).map(|&value| f64::from(value));
            // A point that is seldom sure is judged by its own standard, so that some of it remains.
            let bar = LEAST_CONFIDENCE.min(quantile(own(), 0.5));
            let values = values[channel..].iter_mut().step_by(self.width()).zip(own());
            values.filter(|(_, confidence)| *confidence < bar).for_each(|(value, _)| *value = f64::NAN);
        }
        self.with_values(values)
    }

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
    let len = sequence.len();
    let width = sequence.width();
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
