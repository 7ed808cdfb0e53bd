//! The training frames that a texture is made of, with the camera's motion taken out.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::regions::{Region, Survey};
use crate::archive::FrameStore;
use crate::error::Result;
use crate::flow::{Image, Motion, Pose, Shot, camera_motion};
use crate::model::Model;
use crate::sequence::{Timeline, image_shape};

/// The sides of the pictures that are moved along their flow. Others are blended.
const SIDES: Range<usize> = 16..1 << 16;
/// A shorter stay in the steady view leaves no room to join it and to leave it.
const SHORTEST_STAY: usize = 6;
/// Sketches have no more values than this.
const MOST_SKETCHED: usize = 20_000;

/// What a texture does with the motion of a hand-held camera.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Camera {
    /// Takes it out, with any drift in exposure. A clip from a tripod is left as it is.
    #[default]
    Still,
    /// Leaves it in.
    Kept,
}

pub(super) struct Footage<'a> {
    store: &'a FrameStore,
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// The index among the model's frames of each that is used, and what steadies it.
    frames: Vec<(usize, Option<Pose>)>,
    pub timeline: Timeline,
}

impl<'a> Footage<'a> {
    /// The model's frames as they are, if they are pictures that single precision can hold and follow.
    pub fn of(model: &'a Model) -> Result<Option<Self>> {
        let whole = model.whole()?;
        let spread = whole.basis.units.scale(0);
        let fits = (1e-8..1e8).contains(&spread)
            && whole.basis.units.mean.iter().all(|mean| mean.abs() < 1e5 * spread);
        let shape = image_shape(model.shape())
            .filter(|shape| fits && shape[..2].iter().all(|side| SIDES.contains(side)));
        Ok(shape.map(|shape| Self {
            store: &model.frames,
            shape,
            frames: (0..model.frames.len()).map(|index| (index, None)).collect(),
            timeline: whole.timeline.clone(),
        }))
    }

    /// Only the frames that hold one steady view, if the camera moves about one.
    pub fn steadied(self, model: &Model) -> Result<Self> {
        let total = self.frames.len();
        let (mut poses, zoom, comes_back) =
            match camera_motion(total, |index| self.shot(index), &model.progress)? {
                Motion::Fixed => return Ok(self),
                Motion::Trembling => {
                    model
                        .progress
                        .note("the camera trembles, but the scene is too faint or noisy to be steadied by");
                    return Ok(self);
                }
                Motion::Held { poses, zoom, comes_back } => (poses, zoom, comes_back),
                Motion::Panning => (vec![None; total], 1.0, false),
            };
        let what = if comes_back { "the camera moves" } else { "the camera pans and does not come back" };
        let mut stays: Vec<Vec<usize>> = Vec::new();
        for frames in self.timeline.sequences().map(Vec::from_iter) {
            let runs = frames.split(|&index| poses[index].is_none());
            stays.extend(runs.filter(|run| run.len() >= SHORTEST_STAY).map(<[usize]>::to_vec));
        }
        let frames: Vec<_> = stays.iter().flatten().map(|&index| (index, poses[index].take())).collect();
        if frames.is_empty() {
            model.progress.note(&format!(
                "{what}, and no view lasts long enough to be steadied, so joins will show; film a steadier clip"
            ));
            return Ok(self);
        }
        let mut note = format!("{what}, so the picture is steadied and {:.0}% larger", 100.0 * (zoom - 1.0));
        if frames.len() < total {
            note += &format!(", from the {} of {total} frames that hold that view", frames.len());
        }
        model.progress.note(&format!("{note}; --camera kept leaves it as it was"));
        Ok(Self { frames, timeline: Timeline::new(stays.iter().map(Vec::len)), ..self })
    }

    /// The model's index of a frame.
    pub fn original(&self, index: usize) -> usize {
        self.frames[index].0
    }

    pub fn shot(&self, index: usize) -> Result<Shot> {
        let (index, pose) = &self.frames[index];
        Ok(Shot::new(self.store.frame(*index)?, self.shape, pose.as_ref()))
    }

    /// The parts of the picture that need latents of their own. Those are the regions that move on their own,
    /// if they may be `apart`, or else the whole of a steadied picture, where the model's follow the camera.
    pub fn regions(&self, apart: bool) -> Result<Vec<Region>> {
        let is_steadied = self.frames[0].1.is_some();
        if !apart && !is_steadied {
            return Ok(Vec::new());
        }
        let survey = self.survey()?;
        let regions = if apart { survey.regions()? } else { Vec::new() };
        Ok(if regions.is_empty() && is_steadied { vec![survey.whole()?] } else { regions })
    }

    fn survey(&self) -> Result<Survey> {
        let sketch = |index: usize| {
            let (mut channels, mut cell) = self.shot(index)?.thumbnails();
            while channels.len() * channels[0].values.len() > MOST_SKETCHED && channels[0].values.len() > 1 {
                channels = channels.iter().map(Image::halved).collect();
                cell *= 2;
            }
            Ok((channels, cell))
        };
        let (sketches, cells): (_, Vec<usize>) =
            (0..self.frames.len()).into_par_iter().map(sketch).collect::<Result<_>>()?;
        Ok(Survey::new(sketches, cells[0]))
    }
}
