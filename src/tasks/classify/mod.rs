//! Labels a sequence by several views of it, of which one is its evidence under each class.

mod aligned;
mod autoregression;
mod calibration;
mod encoder;
mod ranking;
mod ridge;
mod store;
mod views;
mod windows;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use ranking::{Confusion, Ranked, Ranking};

use self::encoder::Encoder;
use self::views::{Verdict, Views};
use crate::basis::Scaling;
use crate::error::{Error, Result};
use crate::model::fit::{Training, checked, pooled};
use crate::model::{DynamicsKind, Medium, Model, Settings};
use crate::progress::Progress;
use crate::sequence::gaps::interpolated;
use crate::sequence::{Sequence, Values};

/// The most frames that the model of a class keeps.
const MOST_KEPT: usize = 4000;
/// Sequences that are labelled between two reports of progress.
const BATCH: usize = 256;

/// Labels sequences, and has a model for each label.
///
/// ```
/// use framefold::{Classifier, Settings, scenes};
///
/// let clip = |period, seed| scenes::flag(40, 12, period, seed).frames;
/// let examples: Vec<_> = (0..6).map(|i| if i < 3 { ("gale".into(), clip(7.0, i)) } else { ("breeze".into(), clip(16.0, i)) }).collect();
/// let classifier = Classifier::fit(&examples, &Settings::default())?;
/// assert_eq!(classifier.classify(&clip(16.0, 9))?.label(), "breeze");
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier {
    labels: Vec<String>,
    medium: Medium,
    /// What was learned from examples. Models that were fitted apart have none.
    views: Option<Arc<Views>>,
    /// Labelling seldom needs the models, so they are fitted when first asked for, to `kept` with `settings`.
    models: OnceLock<Vec<Model>>,
    kept: Vec<Vec<Sequence>>,
    settings: Settings,
}

impl Classifier {
    /// Learns from the sequences of each label. Of `settings`, it takes `dim`, `scaling` and `budget`.
    pub fn fit(examples: &[(String, Sequence)], settings: &Settings) -> Result<Self> {
        settings.check()?;
        let dynamics = settings.dynamics.filter(|&kind| kind != DynamicsKind::Successors);
        Settings { dim: None, scaling: None, budget: None, dynamics, ..settings.clone() }
            .check_unused("for a classifier; fit each class's model yourself, and compare those")?;
        let sequences = checked(&examples.iter().map(|(_, sequence)| sequence.clone()).collect::<Vec<_>>())?;
        let mut classes: BTreeMap<&String, Vec<Sequence>> = BTreeMap::new();
        examples
            .iter()
            .zip(sequences)
            .for_each(|((label, _), sequence)| classes.entry(label).or_default().push(sequence));
        if classes.len() < 2 {
            return Err(Error::Data(format!(
                "every example has the label {:?}; a classifier needs two labels or more",
                examples[0].0
            )));
        }
        let share = settings.budget_bytes() / classes.len() as f64;
        let keep = |class: &Vec<Sequence>| {
            Ok(Training::new(class, false)?.within(MOST_KEPT, share, &Progress::default())?.filled)
        };
        let kept = classes.values().map(keep).collect::<Result<Vec<_>>>()?;
        let first = &kept[0][0];
        let usual = if first.image_shape().is_some() { Scaling::Common } else { Scaling::Channel };
        let scaling = settings.scaling.unwrap_or(usual);
        let encoder = Encoder::fit(&kept.concat(), scaling, settings.dim)?;
        let fill = |class: &Vec<Sequence>| class.iter().map(|example| filled(example, &encoder)).collect();
        let examples = classes.values().map(fill).collect::<Result<Vec<Vec<_>>>>()?;
        Ok(Self {
            views: Some(Views::fit(encoder, &examples, &settings.progress)?.into()),
            labels: classes.into_keys().cloned().collect(),
            medium: Medium::of(first),
            models: OnceLock::new(),
            kept,
            settings: Settings { scaling: Some(scaling), ..settings.clone() },
        })
    }

    /// From models that were fitted apart. Their posteriors are those of Bayes' rule, with equal priors.
    pub fn from_models(models: Vec<(String, Model)>) -> Result<Self> {
        let (labels, models): (Vec<String>, Vec<Model>) = models.into_iter().unzip();
        let first =
            models.first().ok_or_else(|| Error::Usage("a classifier needs at least one model".into()))?;
        models.iter().try_for_each(|other| first.check_comparable(other))?;
        if let Some(label) =
            labels.iter().enumerate().find_map(|(i, label)| labels[..i].contains(label).then_some(label))
        {
            return Err(Error::Usage(format!("two models have the label {label:?}; rename one")));
        }
        Ok(Self {
            labels,
            medium: first.medium().clone(),
            views: None,
            settings: Settings { progress: first.progress.clone(), ..Settings::default() },
            models: models.into(),
            kept: Vec::new(),
        })
    }

    /// As [`Model::detached`].
    pub fn detached(mut self) -> Result<Self> {
        for stretch in self.kept.iter_mut().flatten() {
            let values = stretch.values();
            *stretch =
                stretch.with_values(Values::from_bytes(values.depth(), values.bytes().to_vec().into()))?;
        }
        if let Some(models) = self.models.take() {
            self.models = models.into_iter().map(Model::detached).collect::<Result<Vec<_>>>()?.into();
        }
        Ok(self)
    }

    /// The same classifier, reporting its work to `progress`.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.models.get_mut().into_iter().flatten().for_each(|model| model.progress = progress.clone());
        self.settings.progress = progress;
        self
    }

    /// The labels, sorted if the classifier was fitted to examples.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// A model of each label, to sample from or to score frame by frame. Those of examples share one
    /// basis. They are fitted at the first call, and there are none if that fails.
    pub fn models(&self) -> &[Model] {
        self.try_models().unwrap_or_default()
    }

    /// As [`models`](Self::models), with the reason for a failure.
    pub fn try_models(&self) -> Result<&[Model]> {
        if let Some(models) = self.models.get() {
            return Ok(models);
        }
        // Two threads may both get here; their models are the same.
        let models = pooled::models(&self.kept, &self.settings)?;
        Ok(self.models.get_or_init(|| models))
    }

    /// The kind of frames that it labels.
    #[cfg(feature = "cli")]
    pub(crate) fn medium(&self) -> &Medium {
        &self.medium
    }

    /// The share of training examples that cross-validation labelled rightly, if every class had two.
    pub fn validation_accuracy(&self) -> Option<f64> {
        self.views.as_ref()?.accuracy
    }

    /// The labels of one sequence, best first.
    pub fn classify(&self, sequence: &Sequence) -> Result<Ranking> {
        Ok(self.classify_all(std::slice::from_ref(sequence))?.remove(0))
    }

    /// The labels of each sequence. This is quicker than one at a time.
    pub fn classify_all(&self, sequences: &[Sequence]) -> Result<Vec<Ranking>> {
        self.classify_reporting(sequences, &self.settings.progress)
    }

    /// The same, reporting to another `progress`.
    pub(crate) fn classify_reporting(
        &self,
        sequences: &[Sequence],
        progress: &Progress,
    ) -> Result<Vec<Ranking>> {
        let mut rankings = Vec::new();
        for batch in sequences.chunks(BATCH) {
            let admit = |sequence| self.medium.admit(sequence)?.on_grid();
            let batch = batch.iter().map(admit).collect::<Result<Vec<_>>>()?;
            if !batch.iter().all(is_complete) {
                self.try_models()?;
            }
            let rank = |frames| self.rank(frames, progress);
            rankings.extend(batch.par_iter().map(rank).collect::<Result<Vec<_>>>()?);
            progress.advance("classifying", rankings.len(), sequences.len())?;
        }
        Ok(rankings)
    }

    fn rank(&self, frames: &Sequence, progress: &Progress) -> Result<Ranking> {
        progress.check()?;
        let filtered = || -> Result<Vec<f64>> {
            let evidence = |model: &Model| {
                progress.check()?;
                model.clone().with_progress(Progress::default()).log_evidence(frames)
            };
            self.try_models()?.par_iter().map(evidence).collect()
        };
        let Some(views) = &self.views else {
            let evidence = filtered()?;
            return Ok(Ranking::new(&self.labels, &evidence, &evidence, true));
        };
        let Verdict { log_evidence, logits, fits } = views.judge(&filled(frames, &views.encoder)?);
        // The views see gaps filled in. Only a filter gives the density of just the values that were seen.
        let evidence = if is_complete(frames) { log_evidence } else { filtered()? };
        Ok(Ranking::new(&self.labels, &evidence, &logits, fits))
    }
}

fn is_complete(frames: &Sequence) -> bool {
    !frames.has_gaps() && frames.source.confidence.is_none()
}

/// The frames with a line drawn across each gap, and across what a tracker doubted.
fn filled(frames: &Sequence, encoder: &Encoder) -> Result<Sequence> {
    interpolated(&frames.trusted()?, &encoder.units.mean)
}
