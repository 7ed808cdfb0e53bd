//! Saving and loading a model.

use std::path::Path;
use std::sync::Arc;

use super::{Body, Fitted, Model};
use crate::archive::{self, FrameStore};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::{Sequence, image_shape};

const KIND: &str = "model";

impl Model {
    /// Writes the model, with the frames that it keeps, to one file. It appears whole or not at all.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// # let folder = tempfile::tempdir().unwrap();
    /// let path = folder.path().join("roll.ffm");
    /// model.save(&path)?;
    /// assert_eq!(Model::load(&path)?.shape(), [3]);
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        archive::save(path.as_ref(), KIND, &*self.fitted, &[&self.frames])
    }

    /// Opens a saved model. Its frames are read when they are needed, which for a short clip is at once.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (fitted, stores) = archive::load(path.as_ref(), KIND)?;
        Self::assemble(fitted, stores.into_iter().next(), &path.as_ref().display().to_string())
    }

    /// The bytes that [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        archive::to_bytes(KIND, &*self.fitted, &[&self.frames])
    }

    /// The model in the bytes of a saved one.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let (fitted, stores) = archive::from_bytes(bytes.into(), KIND)?;
        Self::assemble(fitted, stores.into_iter().next(), "the model")
    }

    /// What a file holds of it.
    pub(crate) fn stored(&self) -> (&Fitted, &FrameStore) {
        (&self.fitted, &self.frames)
    }

    /// Joins loaded parts, once every size is known to agree.
    pub(crate) fn assemble(mut fitted: Fitted, frames: Option<FrameStore>, name: &str) -> Result<Self> {
        if let (Body::Whole(whole), Some(frames)) = (&mut fitted.body, &frames)
            && whole.basis.units.shape == frames.shape()
        {
            whole.basis.restore(frames.len(), |index| Sequence::new(frames.frame(index)?, frames.shape()))?;
        }
        let medium = &fitted.medium;
        let named = medium.channels.as_ref().is_none_or(|names| {
            Some(names.len()) == medium.shape.iter().try_fold(1usize, |width, &side| width.checked_mul(side))
        });
        let fits = |frames: usize| match &fitted.body {
            Body::Whole(whole) => whole.has_shape(&medium.shape, frames),
            Body::Tiled(tiles) => image_shape(&medium.shape) == Some(tiles.shape()),
        };
        let is_sound = named && fitted.record.judgement.as_ref().is_none_or(|judgement| judgement.is_sound());
        match frames.filter(|frames| is_sound && frames.shape() == medium.shape && fits(frames.len())) {
            Some(frames) => Ok(Self { fitted: Arc::new(fitted), frames, progress: Progress::default() }),
            None => Err(Error::Data(format!(
                "{name} is damaged: the sizes of its parts do not agree; fit the model again"
            ))),
        }
    }
}
