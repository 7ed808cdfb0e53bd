//! Saving and loading a classifier.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Classifier;
use super::encoder::Encoder;
use super::views::Views;
use crate::archive::{self, FrameStore};
use crate::basis::Scaling;
use crate::error::{Error, Result};
use crate::model::{Fitted, Model};
use crate::progress::Progress;

#[derive(Serialize, Deserialize)]
struct Stored<F, V> {
    labels: Vec<String>,
    models: Vec<F>,
    /// Whether it learned from examples.
    pooled: bool,
    /// Version 1 has none, and they are learned from the stretches that its models keep.
    views: Option<V>,
}

impl Classifier {
    /// What a file's header calls a classifier.
    pub(crate) const KIND: &str = "classifier";

    fn stored(&self) -> Result<(Stored<&Fitted, &Views>, Vec<&FrameStore>)> {
        let (models, stores): (_, Vec<_>) = self.try_models()?.iter().map(Model::stored).unzip();
        let views = self.views.as_deref();
        Ok((Stored { labels: self.labels.clone(), models, pooled: views.is_some(), views }, stores))
    }

    fn assemble((stored, stores): (Stored<Fitted, Views>, Vec<FrameStore>), name: &str) -> Result<Self> {
        let Stored { labels, models, pooled, mut views } = stored;
        let mut stores = stores.into_iter();
        let assemble = |fitted| Model::assemble(fitted, stores.next(), name);
        let models = models.into_iter().map(assemble).collect::<Result<Vec<_>>>()?;
        let damaged =
            || Error::Data(format!("{name} is damaged: its labels and models do not agree; train it again"));
        if models.len() != labels.len() {
            return Err(damaged());
        }
        let classifier = Self::from_models(labels.into_iter().zip(models).collect())?;
        let models = classifier.models();
        if pooled && views.is_none() {
            let kept = |model: &Model| -> Result<Vec<_>> {
                let stretches = model.kept_stretches(usize::MAX)?.into_iter().map(|(_, stretch)| stretch);
                Ok(stretches.filter(|stretch| stretch.len() > 1).collect())
            };
            let examples = models.iter().map(kept).collect::<Result<Vec<_>>>()?;
            if examples.len() < 2 || examples.iter().any(Vec::is_empty) {
                return Err(damaged());
            }
            let scaling = models[0].settings().scaling.unwrap_or(Scaling::Common);
            let encoder = Encoder::fit(&examples.concat(), scaling, Some(models[0].whole()?.dim()))?;
            views = Some(Views::fit(encoder, &examples, &Progress::default())?);
        }
        if views.as_ref().is_some_and(|views| !views.has_shape(models[0].shape(), models.len())) {
            return Err(damaged());
        }
        Ok(Self { views: views.map(Into::into), ..classifier })
    }

    /// Writes the classifier to one file. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (stored, stores) = self.stored()?;
        archive::save(path.as_ref(), Self::KIND, &stored, &stores)
    }

    /// Opens a saved classifier.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::assemble(archive::load(path.as_ref(), Self::KIND)?, &path.as_ref().display().to_string())
    }

    /// The bytes that [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (stored, stores) = self.stored()?;
        archive::to_bytes(Self::KIND, &stored, &stores)
    }

    /// The classifier in the bytes of a saved one.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::assemble(archive::from_bytes(bytes.into(), Self::KIND)?, "the classifier")
    }
}
