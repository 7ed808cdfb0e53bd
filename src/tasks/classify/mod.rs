//! Labels a sequence by the evidence of a model for each class.

mod ranking;
mod store;
mod validate;

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use ranking::{Confusion, Ranked, Ranking};

use self::validate::cross_validate;
use crate::basis::Scaling;
use crate::error::{Error, Result};
use crate::model::fit::pooled::{Common, TAIL};
use crate::model::fit::{Training, checked};
use crate::model::{Body, DynamicsKind, Model, Settings};
use crate::prior::PathScorer;
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::sequence::gaps::interpolated;

/// The most frames that the model of a class keeps.
const MOST_KEPT: usize = 4000;
/// Each channel gets its own scale only if that cuts the cross-validated loss to this share.
const CLEAR_WIN: f64 = 0.8;
/// An input whose frames lie this many times further from the basis than usual fits no class.
const STRANGE: f64 = 6.0;
/// Sequences that are labelled at one time.
const BATCH: usize = 64;

/// What cross-validation on the training set found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Calibration {
    /// Posteriors are the softmax of this times the log evidence of one frame. Frames are not as
    /// independent as the models take them to be, so Bayes' rule alone would give only 0 and 1.
    sharpness: f64,
    /// A path whose log density, for each frame, is below this in every class fits none.
    floor: f64,
    accuracy: f64,
}

/// A model for each label.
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
    models: Vec<Model>,
    /// Whether the models were fitted together, and so share f and ĝ.
    pooled: bool,
    calibration: Option<Calibration>,
}

impl Classifier {
    /// Fits a model to the sequences of each label. Of `settings`, it takes `dim`, `scaling` and `budget`.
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
        let kept = classes
            .values()
            .map(|class| Training::new(class, false)?.within(MOST_KEPT, share, &settings.progress))
            .collect::<Result<Vec<_>>>()?;

        let single = examples[0].1.image_shape().is_some() || examples[0].1.width() == 1;
        let scalings = settings.scaling.map_or_else(
            || [Scaling::Common, Scaling::Channel][..2 - usize::from(single)].to_vec(),
            |fixed| vec![fixed],
        );
        let attempt = |&scaling: &Scaling| {
            let common = Common::fit(&kept, scaling, settings)?;
            Ok((cross_validate(&common.latents, &settings.progress)?, common))
        };
        let mut tried = scalings.par_iter().map(attempt).collect::<Result<Vec<_>>>()?;
        let loss = |index: usize| {
            tried.get(index).and_then(|(outcome, _)| outcome.map(|(_, loss)| loss)).unwrap_or(f64::INFINITY)
        };
        let (outcome, common) = tried.swap_remove(usize::from(loss(1) < CLEAR_WIN * loss(0)));

        let (wholes, chosen) = common.models()?;
        let parts = wholes.into_iter().zip(kept).zip(classes.values());
        let models = parts
            .map(|((whole, kept), class)| {
                Model::new(Body::Whole(Box::new(whole)), chosen.clone(), class, kept.filled)
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            labels: classes.into_keys().cloned().collect(),
            models,
            pooled: true,
            calibration: outcome.map(|(calibration, _)| calibration),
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
        Ok(Self { labels, models, pooled: false, calibration: None })
    }

    /// As [`Model::detached`].
    pub fn detached(self) -> Result<Self> {
        Ok(Self { models: self.models.into_iter().map(Model::detached).collect::<Result<_>>()?, ..self })
    }

    /// The same classifier, reporting its work to `progress`.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self {
            models: self.models.into_iter().map(|model| model.with_progress(progress.clone())).collect(),
            ..self
        }
    }

    /// The labels, sorted if the classifier was fitted to examples.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The model of each label.
    pub fn models(&self) -> &[Model] {
        &self.models
    }

    /// The share of training examples that cross-validation labelled rightly, if every class had two.
    pub fn validation_accuracy(&self) -> Option<f64> {
        self.calibration.map(|calibration| calibration.accuracy)
    }

    /// The labels of one sequence, best first.
    pub fn classify(&self, sequence: &Sequence) -> Result<Ranking> {
        Ok(self.classify_all(std::slice::from_ref(sequence))?.remove(0))
    }

    /// The labels of each sequence. This is quicker than one at a time.
    pub fn classify_all(&self, sequences: &[Sequence]) -> Result<Vec<Ranking>> {
        let successors = |model| Model::whole(model).ok()?.process.prior.successors().filter(|_| self.pooled);
        let dynamics: Vec<_> = self.models.iter().filter_map(successors).collect();
        let scorers = dynamics
            .into_par_iter()
            .map(|dynamics| PathScorer::new(dynamics, TAIL))
            .collect::<Result<Vec<_>>>()?;
        let (first, mut rankings) = (&self.models[0], Vec::new());
        for batch in sequences.chunks(BATCH) {
            let frames =
                batch.iter().map(|sequence| first.admit(sequence)?.on_grid()).collect::<Result<Vec<_>>>()?;
            rankings.extend(match scorers.is_empty() {
                true => frames
                    .par_iter()
                    .map(|frames| Ok(Ranking::new(&self.labels, &self.filtered(frames)?, 1.0, true)))
                    .collect(),
                false => self.rank_paths(&frames, &scorers),
            }?);
            first.progress.advance("classifying", rankings.len(), sequences.len())?;
        }
        Ok(rankings)
    }

    /// Each model's evidence, by its own filter.
    fn filtered(&self, frames: &Sequence) -> Result<Vec<f64>> {
        let evidence = |model: &Model| {
            model.progress.check()?;
            model.clone().with_progress(Progress::default()).log_evidence(frames)
        };
        self.models.par_iter().map(evidence).collect()
    }

    /// Whole frames show the latents exactly. The classes then differ only in the density of that path.
    fn rank_paths(&self, sequences: &[Sequence], scorers: &[PathScorer]) -> Result<Vec<Ranking>> {
        let whole = self.models[0].whole()?;
        let split = |frames| {
            whole.process.split(
                &whole
                    .basis
                    .measure(&interpolated(frames, &whole.basis.units.mean)?, &mut Default::default())?,
            )
        };
        let parts = sequences.par_iter().map(split).collect::<Result<Vec<_>>>()?;
        let paths: Vec<_> = parts.iter().map(|(path, ..)| path).collect();
        let densities: Vec<Vec<f64>> =
            scorers.par_iter().map(|scorer| scorer.log_densities(&paths)).collect();
        let sharpness =
            self.calibration.map_or(validate::USUAL_SHARPNESS, |calibration| calibration.sharpness);
        let rank = |(index, frames): (usize, &Sequence)| {
            let (own, (_, shared, strangeness)) =
                (densities.iter().map(|densities| densities[index]), &parts[index]);
            let best = own.clone().fold(f64::NEG_INFINITY, f64::max) / frames.len() as f64;
            let fits = *strangeness < STRANGE
                && self.calibration.is_none_or(|calibration| best >= calibration.floor);
            let exact = !frames.has_gaps() && frames.source.confidence.is_none();
            let evidence =
                if exact { own.map(|path| path + shared).collect() } else { self.filtered(frames)? };
            Ok(Ranking::new(&self.labels, &evidence, (sharpness / frames.len() as f64).min(1.0), fits))
        };
        sequences.par_iter().enumerate().map(rank).collect()
    }
}
