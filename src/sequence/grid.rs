//! Moves between the rows of a table with gaps in time and the regular grid that a model sees.

use std::sync::Arc;

use super::{Depth, Scalar, Sequence, Source, Values, check_memory, count, with_depth};
use crate::error::{Error, Result};

/// A grid may have this many steps, or `MOST_STEPS_A_ROW` for each row if that is more.
const MOST_STEPS: usize = 1_000_000;
const MOST_STEPS_A_ROW: usize = 20;

impl Sequence {
    /// The sequence with a frame of NaN at each step that its time stamps skip. Written as a table,
    /// those rows get interpolated time stamps.
    ///
    /// ```
    /// let mut series = framefold::Sequence::new(vec![1.0, 2.0, 3.0], &[])?;
    /// series.source.steps = Some([0, 1, 4].into());
    /// let grid = series.on_grid()?;
    /// assert!(grid.len() == 5 && grid.frame::<f64>(2)[0].is_nan());
    /// assert_eq!(series.pick_rows(&grid)?.values().to_vec::<f64>(), [1.0, 2.0, 3.0]);
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn on_grid(&self) -> Result<Self> {
        let Some(steps) = self.gapped_steps()? else {
            return Ok(self.clone().with_source(Source { steps: None, ..self.source.clone() }));
        };
        let length = (steps[steps.len() - 1] - steps[0]).saturating_add(1);
        let width = self.width();
        let cure = "split it at the long gaps, or ignore the time stamps with --exclude and their column";
        let most = MOST_STEPS.max(MOST_STEPS_A_ROW * self.len());
        if length > most {
            return Err(Error::Limit(format!(
                "{}: the time stamps spread {} over {length} steps, which is past the limit of {most}; {cure}",
                self.name(),
                count(self.len(), "row"),
            )));
        }
        let what = || format!("{}: {length} time steps", self.name());
        check_memory(length as f64 * width as f64 * 8.0, what, cure)?;

        fn spread<T: Scalar>(values: &Values, steps: &[usize], width: usize, absent: T) -> Vec<T> {
            let mut grid = vec![absent; (steps[steps.len() - 1] - steps[0] + 1) * width];
            for (frame, step) in steps.iter().enumerate() {
                values.copy_to(frame * width, &mut grid[(step - steps[0]) * width..][..width]);
            }
            grid
        }
        let values: Values = match self.values.depth() {
            Depth::F64 => spread(&self.values, steps, width, f64::NAN).into(),
            _ => spread(&self.values, steps, width, f32::NAN).into(),
        };
        let confidence = |given: &Arc<[f32]>| spread(&given.to_vec().into(), steps, width, 0f32).into();
        let source = Source {
            steps: None,
            depth: self.pixel_depth(),
            confidence: self.source.confidence.as_ref().map(confidence),
            stamps: self.source.stamps.as_ref().map(|stamps| stamps.on_grid(steps)),
            table: self.source.table.as_ref().map(|table| table.on_grid(steps)),
            ..self.source.clone()
        };
        Ok(Self { shape: self.shape.clone(), values, source })
    }

    /// The sequence with no gap of more than `longest` steps, so that a far stamp costs little.
    pub(crate) fn with_gaps_up_to(&self, longest: usize) -> Result<Self> {
        let Some(steps) = self.gapped_steps()? else { return Ok(self.clone()) };
        let strides =
            [0].into_iter().chain(steps.windows(2).map(|pair| (pair[1] - pair[0]).min(longest + 1)));
        let steps = strides.scan(0, |step, stride| {
            *step += stride;
            Some(*step)
        });
        Ok(self.clone().with_source(Source { steps: Some(steps.collect()), ..self.source.clone() }))
    }

    /// The inverse of [`on_grid`](Self::on_grid): of a `result` with a frame for every step, the
    /// frames at this sequence's own rows. If they have this sequence's shape, they get its source.
    pub fn pick_rows(&self, result: &Self) -> Result<Self> {
        let steps = self.gapped_steps()?;
        let length = steps.map_or(self.len(), |steps| (steps[steps.len() - 1] - steps[0]).saturating_add(1));
        if result.len() != length {
            let name = self.name();
            let frames = count(result.len(), "frame");
            return Err(Error::Data(format!("{name} spans {length} steps but the result has {frames}")));
        }
        let width = result.width();
        let values = steps.map_or(result.values.clone(), |steps| {
            with_depth!(result.values.depth(), T => {
                let mut picked = vec![T::nearest(0.0); steps.len() * width];
                for (frame, step) in picked.chunks_exact_mut(width).zip(steps) {
                    result.values.copy_to((step - steps[0]) * width, frame);
                }
                picked.into()
            })
        });
        let source = if result.shape == self.shape {
            Source { depth: result.source.depth.or(self.pixel_depth()), ..self.source.clone() }
        } else {
            result.source.for_new_frames()
        };
        Ok(Self { shape: result.shape.clone(), values, source })
    }

    /// The steps of the frames, unless they follow one another.
    fn gapped_steps(&self) -> Result<Option<&[usize]>> {
        let Some(steps) = self.source.steps.as_deref() else { return Ok(None) };
        if steps.len() != self.len() || !steps.is_sorted_by(|earlier, later| earlier < later) {
            let name = self.name();
            return Err(Error::Data(format!("{name}: its steps must be one for each frame, and increase")));
        }
        Ok(steps.windows(2).any(|pair| pair[1] - pair[0] > 1).then_some(steps))
    }
}
