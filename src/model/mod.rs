//! [`Model`]: the fitted parts together, and the questions that can be put to them.

pub(crate) mod describe;
pub(crate) mod fit;
mod medium;
pub(crate) mod novelty;
pub(crate) mod origin;
mod own;
mod parameters;
pub(crate) mod process;
pub(crate) mod render;
mod settings;
mod store;
pub(crate) mod verdict;
pub(crate) mod whole;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use describe::Summary;
pub(crate) use medium::Medium;
pub use parameters::{Component, Mode, Parameters};
pub use settings::{DynamicsKind, Settings, UpdateKind};
pub use verdict::{Candidate, Errors, Finding, Verdict};

use self::fit::Goal;
use self::origin::Origin;
use self::process::{Purpose, Run};
use self::verdict::Judgement;
use self::whole::{Map, Whole};
use crate::archive::FrameStore;
use crate::error::{Error, Result};
use crate::generator::Refiner;
use crate::progress::Progress;
use crate::sequence::stretches::{Stretch, representative};
use crate::sequence::{Preparation, Sequence, Values};
use crate::tiles::{Tiles, predict_better};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Body {
    Whole(Box<Whole>),
    Tiled(Tiles),
}

/// What a fit noted for its user. No result depends on it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// One for each stretch that the model keeps.
    pub origins: Vec<Origin>,
    pub judgement: Option<Judgement>,
}

impl Record {
    /// For kept stretches as they were `seen`.
    fn new(seen: &[Sequence], judgement: Option<Judgement>) -> Self {
        Self { origins: seen.iter().map(Origin::of).collect(), judgement }
    }
}

/// All that a model file holds, the kept frames aside.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fitted {
    pub settings: Settings,
    pub medium: Medium,
    /// The number of frames in each training sequence.
    pub lengths: Vec<usize>,
    pub body: Body,
    #[serde(default)]
    pub record: Record,
    #[serde(skip)]
    refiner: OnceLock<Arc<Refiner>>,
    /// All the tiles, and those that scoring needs.
    #[serde(skip)]
    tiles: [OnceLock<Tiles>; 2],
}

/// A latent dynamical model of a video or a series. It cannot change, and cloning it is cheap.
///
/// ```
/// use framefold::{Model, Settings, scenes};
///
/// let model = Model::fit(&[scenes::roll(600, 1).frames], &Settings::default())?;
/// let unseen = scenes::roll(100, 2).frames;
/// let smoothed = model.smooth(&scenes::with_noise(&unseen, 0.3, 3))?.mean;
/// assert_eq!((smoothed.len(), smoothed.shape()), (100, &[3][..]));
/// assert!(model.log_evidence(&unseen)?.is_finite());
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) fitted: Arc<Fitted>,
    pub(crate) frames: FrameStore,
    pub(crate) progress: Progress,
}

impl Model {
    /// Learns from sequences whose frames have one shape. No transition joins one to the next.
    pub fn fit(sequences: &[Sequence], settings: &Settings) -> Result<Self> {
        Self::fit_for(sequences, settings, Goal::Anything)
    }

    /// As [`fit`](Self::fit), for a model that is wanted only to [`sample`](Self::sample) from. On
    /// video it holds no frames out, so its evidence is not calibrated, and it keeps every frame that it can whatever their size.
    pub fn fit_for_sampling(sequences: &[Sequence], settings: &Settings) -> Result<Self> {
        // Only recorded poses are sure to keep a body's bones and joints within their limits.
        let is_capture = sequences.first().is_some_and(|first| first.source.capture.is_some());
        let replays = (is_capture && settings.names_only("budget")).then_some(DynamicsKind::Successors);
        Self::fit_for(
            sequences,
            &Settings { dynamics: replays.or(settings.dynamics), ..settings.clone() },
            Goal::Texture,
        )
    }

    pub(crate) fn fit_for(sequences: &[Sequence], settings: &Settings, goal: Goal) -> Result<Self> {
        settings.check()?;
        let sequences = fit::checked(sequences)?;
        if settings.tiles && settings.names_only("tiles") {
            let body = Body::Tiled(Tiles::fit(&sequences, &settings.progress)?);
            let record = Record::new(&[], fit::judge_tiles(&sequences, Vec::new())?);
            // The one frame that is kept gives the file its shape and type.
            let model = Self::new(body, settings.clone(), &sequences, vec![sequences[0].slice(0..1)])?;
            return Ok(model.with_record(record));
        }
        if settings.tiles && sequences[0].image_shape().is_none() {
            return Err(Error::Usage(format!("--tiles needs a video, which {} is not", sequences[0].name())));
        }
        let mut outcome = fit::fit(&sequences, settings, goal)?;
        if goal == Goal::Anything && settings.names_only("budget") && !outcome.whole.basis.keeps_channels() {
            outcome.settings.tiles = predict_better(&outcome.frames, outcome.whole.noise())?;
        }
        let mut record = outcome.record;
        if let Some(latents) = record.judgement.take_if(|_| outcome.settings.tiles) {
            record.judgement = fit::judge_tiles(&outcome.frames, latents.verdict.candidates)?;
        }
        let body = Body::Whole(Box::new(outcome.whole));
        Ok(Self::new(body, outcome.settings, &sequences, outcome.frames)?.with_record(record))
    }

    /// For a model that is not yet shared.
    fn with_record(mut self, record: Record) -> Self {
        Arc::get_mut(&mut self.fitted).expect("a new model has one owner").record = record;
        self
    }

    /// The model with these parts, which were fitted to `sequences` and keep these `frames` of them.
    pub(crate) fn new(
        body: Body,
        mut settings: Settings,
        sequences: &[Sequence],
        frames: Vec<Sequence>,
    ) -> Result<Self> {
        let progress = std::mem::take(&mut settings.progress);
        let medium = Medium::of(&sequences[0]);
        let fitted = Fitted {
            settings,
            medium,
            lengths: sequences.iter().map(Sequence::len).collect(),
            body,
            record: Record::default(),
            refiner: OnceLock::new(),
            tiles: Default::default(),
        };
        Ok(Self { fitted: Arc::new(fitted), frames: FrameStore::new(frames)?, progress })
    }

    /// The same model, with its own copy of the frames that it keeps. Until then it shares the
    /// training sequences' memory, and keeps all of that alive.
    pub fn detached(self) -> Result<Self> {
        let copy = |index: usize| {
            Sequence::new(
                Values::from_bytes(self.frames.depth(), self.frames.frame(index)?.bytes().to_vec().into()),
                self.shape(),
            )
        };
        Ok(Self {
            frames: FrameStore::new((0..self.frames.len()).map(copy).collect::<Result<_>>()?)?,
            ..self
        })
    }

    /// The same model, reporting its work to `progress`.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// What was given or chosen. Fitting the same frames with these gives the same model.
    pub fn settings(&self) -> &Settings {
        &self.fitted.settings
    }

    pub(crate) fn medium(&self) -> &Medium {
        &self.fitted.medium
    }

    /// The shape of a frame.
    pub fn shape(&self) -> &[usize] {
        &self.fitted.medium.shape
    }

    /// What was done to the training frames, and is done to every later input.
    pub fn preparation(&self) -> &Preparation {
        &self.fitted.medium.preparation
    }

    /// The names of a series' channels, if they have any.
    pub fn channels(&self) -> Option<&[String]> {
        self.fitted.medium.channels.as_deref()
    }

    /// No frames, of the kind that the model makes.
    #[cfg(feature = "cli")]
    pub(crate) fn no_frames(&self) -> Result<Sequence> {
        let values = Values::from_bytes(self.fitted.medium.stored, Default::default());
        Ok(Sequence::new(values, self.shape())?.with_source(self.fitted.medium.source()))
    }

    pub(crate) fn whole(&self) -> Result<&Whole> {
        match &self.fitted.body {
            Body::Whole(whole) => Ok(whole),
            Body::Tiled(_) => Err(Error::Usage(
                "a tiled model only smooths, filters, forecasts and scores; fit one without --tiles".into(),
            )),
        }
    }

    /// The tiles that predict its frames, if they do. Beside latents they are learned from the kept frames
    /// when first needed, since they would be larger than those in a file.
    pub(crate) fn tiles(&self) -> Result<Option<&Tiles>> {
        self.learned_tiles(&self.fitted.tiles[0], Tiles::fit)
    }

    /// The same, or as many of them as give the evidence.
    pub(crate) fn scoring_tiles(&self) -> Result<Option<&Tiles>> {
        match self.fitted.tiles[0].get() {
            Some(all) => Ok(Some(all)),
            None => self.learned_tiles(&self.fitted.tiles[1], Tiles::fit_for_scoring),
        }
    }

    fn learned_tiles<'a>(
        &'a self,
        known: &'a OnceLock<Tiles>,
        fit: fn(&[Sequence], &Progress) -> Result<Tiles>,
    ) -> Result<Option<&'a Tiles>> {
        let whole = match &self.fitted.body {
            Body::Whole(whole) => whole,
            Body::Tiled(tiles) => return Ok(Some(tiles)),
        };
        if self.settings().tiles && known.get().is_none() {
            let frame = |index: usize| {
                Ok(Sequence::new(self.frames.frame(index)?, self.shape())?
                    .with_source(self.fitted.medium.source()))
            };
            let stretch =
                |frames: Range<usize>| Sequence::concat(&frames.map(frame).collect::<Result<Vec<_>>>()?);
            let stretches = whole.timeline.sequences().map(stretch).collect::<Result<Vec<_>>>()?;
            // Two threads may both get here; the tiles are the same.
            let _ = known.set(fit(&stretches, &self.progress)?);
        }
        Ok(known.get())
    }

    pub(crate) fn kept_frames(&self) -> Result<Vec<Values>> {
        (0..self.frames.len()).map(|index| self.frames.frame(index)).collect()
    }

    /// Representative stretches of the frames that it keeps, with at `most` so many frames in all,
    /// each with the index of its first.
    pub(crate) fn kept_stretches(&self, most: usize) -> Result<Vec<(usize, Sequence)>> {
        let runs: Vec<_> = self.whole()?.timeline.sequences().collect();
        let cut = |Stretch { sequence, frames }: Stretch| {
            let first = runs[sequence].start + frames.start;
            let mut bytes = Vec::new();
            for index in first..first + frames.len() {
                bytes.extend_from_slice(self.frames.frame(index)?.bytes());
            }
            Ok((first, Sequence::new(Values::from_bytes(self.frames.depth(), bytes.into()), self.shape())?))
        };
        representative(&runs.iter().map(ExactSizeIterator::len).collect::<Vec<_>>(), most)
            .into_iter()
            .map(cut)
            .collect()
    }

    /// What refines ĝ, if f is the published one. Elsewhere refining does not lower the error.
    pub(crate) fn refiner(&self) -> Result<Option<&Arc<Refiner>>> {
        let known = &self.fitted.refiner;
        if let (Map::Exact { expansion, .. }, None) = (&self.whole()?.map, known.get()) {
            // Two threads may both get here; the refiners are the same.
            let _ = known.set(Arc::new(Refiner::new(expansion.clone(), &self.kept_frames()?)));
        }
        Ok(known.get())
    }

    /// A run at the start of a sequence.
    pub(crate) fn start(&self, purpose: Purpose) -> Result<Run> {
        Ok(self.whole()?.process.run(purpose, self.refiner()?))
    }

    pub(crate) fn admit(&self, sequence: &Sequence) -> Result<Sequence> {
        self.fitted.medium.admit(sequence)
    }
}
