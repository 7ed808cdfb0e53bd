//! The evidence p(Y): a density over the frames, in the input's units.

use crate::error::{Error, Result};
use crate::inference::Estimate;
use crate::model::Model;
use crate::model::process::{Purpose, Run, Wanted};
use crate::sequence::{Clock, Sequence, describe_shape};

/// The frames that are filtered between two reports of progress.
const BATCH: usize = 1024;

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
        if let Some(tiles) = self.scoring_tiles()? {
            return tiles.log_evidence(&input, &self.progress);
        }
        let mut terms = Vec::with_capacity(input.len());
        self.follow(
            &mut self.start(Purpose::Scoring)?,
            &mut Clock::default(),
            &input,
            Wanted::Nothing,
            |log_evidence, _| {
                terms.push(log_evidence);
                self.progress.advance("scoring", terms.len(), input.len())
            },
        )?;
        Ok(terms)
    }

    /// Takes admitted `frames` into `run`, and gives `visit` the evidence of each and what is `wanted` of it.
    pub(super) fn follow(
        &self,
        run: &mut Run,
        clock: &mut Clock,
        frames: &Sequence,
        wanted: Wanted,
        mut visit: impl FnMut(f64, Option<Estimate>) -> Result<()>,
    ) -> Result<()> {
        let basis = &self.whole()?.basis;
        let size = if basis.keeps_channels() { BATCH } else { BATCH / 8 };
        for start in (0..frames.len()).step_by(size) {
            self.progress.check()?;
            let measured = basis.measure(&frames.slice(start..frames.len().min(start + size)), clock)?;
            run.advance(measured, wanted)?
                .into_iter()
                .try_for_each(|outcome| visit(outcome.term.log_evidence, outcome.estimate))?;
        }
        Ok(())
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
        let inputs = |model: &Self| {
            model.whole().map(|whole| whole.process.input_channels().to_vec()).unwrap_or_default()
        };
        if picture(self) == picture(other) && same_channels && inputs(self) == inputs(other) {
            return Ok(());
        }
        Err(Error::Data(format!(
            "the models prepare their input differently ({}, and {}), so their evidence cannot be compared; fit both with the same --size, --crop, --gray, --columns and --inputs",
            describe(self),
            describe(other)
        )))
    }
}
