//! The evidence p(Y): a density over the frames, in the input's units.

use super::{Body, Model};
use crate::error::{Error, Result};
use crate::process::Forward;
use crate::sequence::{Sequence, describe_shape};

impl Model {
    /// log p(sequence) in nats. Missing values are integrated out.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// let frames = scenes::roll(300, 1).frames;
    /// assert!(model.log_evidence(&frames)? > model.log_evidence(&scenes::with_noise(&frames, 0.5, 2))?);
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn log_evidence(&self, sequence: &Sequence) -> Result<f64> {
        Ok(self.log_evidence_by_frame(sequence)?.iter().sum())
    }

    /// log p(frame | earlier frames) for each frame.
    pub fn log_evidence_by_frame(&self, sequence: &Sequence) -> Result<Vec<f64>> {
        let input = self.admit(sequence)?;
        let whole = match &self.fitted.body {
            Body::Whole(whole) => whole,
            Body::Tiled(tiles) => return tiles.log_evidence(&input, &self.progress),
        };
        let (frames, mut forward) = (input.on_grid()?, Forward::new(&whole.process, 0.0)?);
        let mut terms = Vec::with_capacity(frames.len());
        for batch in whole.basis.units.batches(&frames) {
            for frame in whole.basis.measure(&batch)? {
                terms.push(forward.step(&whole.process, &frame)?.log_evidence);
                self.progress.advance("scoring", terms.len(), frames.len())?;
            }
        }
        Ok(super::latents::own_rows(&input, &nalgebra::DMatrix::from_vec(1, terms.len(), terms))?.data.into())
    }

    /// Fails unless the two models' evidence is a density over the same values, and so can be compared.
    pub fn check_comparable(&self, other: &Self) -> Result<()> {
        let describe = |model: &Self| {
            format!("{} {}", describe_shape(model.shape()), model.preparation()).trim_end().to_string()
        };
        let picture = |model: &Self| {
            (
                model.shape().iter().product::<usize>(),
                model.preparation().crop,
                model.shape().get(..2).map(<[usize]>::to_vec),
            )
        };
        let columns =
            |model: &Self| (model.preparation().columns.clone(), model.preparation().exclude.clone());
        let same_channels = self
            .channels()
            .zip(other.channels())
            .map_or_else(|| columns(self) == columns(other), |(ours, theirs)| ours == theirs);
        if picture(self) == picture(other) && same_channels {
            return Ok(());
        }
        Err(Error::Data(format!(
            "the models prepare their input differently ({}, and {}), so their evidence cannot be compared; fit both with the same --size, --crop, --gray and --columns",
            describe(self),
            describe(other)
        )))
    }
}
