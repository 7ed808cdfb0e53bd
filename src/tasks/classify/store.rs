//! Saving and loading a classifier.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Calibration, Classifier};
use crate::archive::{self, FrameStore};
use crate::error::{Error, Result};
use crate::model::{Fitted, Model};

#[derive(Serialize, Deserialize)]
struct Stored<F> {
    labels: Vec<String>,
    models: Vec<F>,
    pooled: bool,
    calibration: Option<Calibration>,
}

impl Classifier {
    /// What a file's header calls a classifier.
    pub(crate) const KIND: &str = "classifier";

    fn stored(&self) -> (Stored<&Fitted>, Vec<&FrameStore>) {
        let (models, stores): (_, Vec<_>) = self.models.iter().map(Model::stored).unzip();
        (
            Stored {
                labels: self.labels.clone(),
                models,
                pooled: self.pooled,
                calibration: self.calibration,
            },
            stores,
        )
    }

    fn assemble((stored, stores): (Stored<Fitted>, Vec<FrameStore>), name: &str) -> Result<Self> {
        let (Stored { labels, models, pooled, calibration }, mut stores) = (stored, stores.into_iter());
        let models = models
            .into_iter()
            .map(|fitted| Model::assemble(fitted, stores.next(), name))
            .collect::<Result<Vec<_>>>()?;
        let dim = |model: &Model| {
            model
                .whole()
                .ok()
                .filter(|whole| whole.process.prior.successors().is_some())
                .map(|whole| whole.dim())
        };
        if models.len() != labels.len()
            || (pooled && models.iter().any(|model| dim(model).is_none() || dim(model) != dim(&models[0])))
        {
            return Err(Error::Data(format!(
                "{name} is damaged: its labels and models do not agree; train it again"
            )));
        }
        Ok(Self { pooled, calibration, ..Self::from_models(labels.into_iter().zip(models).collect())? })
    }

    /// Writes the classifier to one file. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (stored, stores) = self.stored();
        archive::save(path.as_ref(), Self::KIND, &stored, &stores)
    }

    /// Opens a saved classifier.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::assemble(archive::load(path.as_ref(), Self::KIND)?, &path.as_ref().display().to_string())
    }

    /// The bytes that [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (stored, stores) = self.stored();
        archive::to_bytes(Self::KIND, &stored, &stores)
    }

    /// The classifier in the bytes of a saved one.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::assemble(archive::from_bytes(bytes.into(), Self::KIND)?, "the classifier")
    }
}
