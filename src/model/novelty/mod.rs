//! How far normal frames stray from their predictions, and a frame measured against that.

mod baseline;
mod level;
mod nearest;
mod patches;
mod scene;
mod series;
mod watch;

use std::sync::{Arc, OnceLock};

use nalgebra::DVector;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use baseline::{Baseline, Comparison};
pub(crate) use watch::Watch;

use self::level::Level;
use self::patches::{fit_blur, pooled, sharp_squares};
use self::watch::{Signs, Strayed};
use super::Model;
use crate::basis::Basis;
use crate::error::{Error, Result};
use crate::linalg::evenly_spaced;
use crate::sequence::Sequence;

/// Beside its own usual error, every place in a picture is allowed this many times the mean over all
/// places, both as that usually is and as it is in the present frame.
const RESTLESSNESS: f32 = 2.0;

/// A picture's signs follow the scene from stretch to stretch, so a few held-out stretches
/// understate their spread by about this factor. Its worst patch, the second sign, is judged within its frame.
const SCENE_CHANGE: f64 = 1.75;
const PATCH_SIGN: usize = 1;
/// No sign is trusted to be steadier than this, in its logarithm.
const STEADIEST: f64 = 0.2;

/// How far held-out normal frames strayed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Normal {
    /// The mean and standard deviation of each sign.
    levels: Vec<(f64, f64)>,
    /// The number of frames that they come from.
    pub frames: usize,
    /// A picture's errors come in smooth blobs. These weights predict each from its neighbours,
    /// and only what they leave counts.
    blur: [f32; 4],
    /// The usual squared error at each channel, or about each pixel of a reduced picture.
    usual: Vec<f32>,
    /// The usual largest squared innovation in a frame.
    usual_move: f32,
    /// The spikes that were smoothed out of a series' kept frames, but are part of what is normal:
    /// the place of each among all their values, and its value.
    #[serde(default)]
    spikes: (Vec<usize>, Vec<f64>),
    #[serde(skip)]
    baseline: OnceLock<Arc<Baseline>>,
}

/// A kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// Frames were not where the dynamics predicted them.
    Motion,
    /// Predictions kept erring in one direction.
    Drift,
    /// A part of the picture looked wrong.
    Appearance,
    /// A stretch of a series was like none of the training frames.
    Shape,
    /// A channel, or a part of the picture, changed less than it ever does.
    Calm,
}

/// One way in which the window of `length` frames that ends at a frame may be odd.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sign {
    pub cause: Cause,
    pub length: usize,
}

/// One frame, measured against the normal ones.
pub(crate) struct Novelty {
    /// Each sign, in standard deviations above its usual level.
    pub excesses: Vec<f32>,
    /// The squared error at each place, over the usual one.
    pub map: Vec<f32>,
}

impl Normal {
    pub fn new(held: &[Strayed], basis: &Basis) -> Self {
        let picture = basis.units.picture();
        let largest =
            |frame: &Strayed| frame.innovation.iter().fold(1e-8f32, |top, error| top.max(error * error));
        let usual_move = held.iter().map(largest).sum::<f32>() / held.len() as f32;
        let mut normal = Self {
            levels: vec![(0.0, 1.0); 2 + usize::from(picture.is_some())],
            frames: held.len(),
            blur: [0.0; 4],
            usual: Vec::new(),
            usual_move,
            spikes: Default::default(),
            baseline: OnceLock::new(),
        };
        if let Some(layout) = picture {
            normal.blur =
                fit_blur(evenly_spaced(held.len(), 16).into_iter().map(|t| &held[t].errors[..]), layout);
        }
        let maps: Vec<Vec<f32>> = held.par_iter().map(|frame| normal.squares(frame, basis)).collect();
        let mut usual = vec![1e-8; maps[0].len()];
        maps.iter().for_each(|map| {
            usual.iter_mut().zip(map).for_each(|(sum, square)| *sum += square / held.len() as f32)
        });
        if let Some([height, width, _]) = picture {
            // A place that was still in these few frames may yet move.
            let floor = RESTLESSNESS * usual.iter().sum::<f32>() / usual.len() as f32;
            usual = pooled(&usual, [height, width, 1]).into_iter().map(|level| level + floor).collect();
        }
        normal.usual = usual;
        let signs: Vec<Vec<f32>> = held
            .iter()
            .zip(maps)
            .map(|(frame, map)| normal.judge(frame, map, picture.is_some()).excesses)
            .collect();
        for (index, level) in normal.levels.iter_mut().enumerate() {
            let values =
                DVector::from_iterator(signs.len(), signs.iter().map(|signs| f64::from(signs[index])));
            let allowance = if picture.is_some() && index != PATCH_SIGN { SCENE_CHANGE } else { 1.0 };
            *level = (values.mean(), allowance * values.variance().sqrt().max(STEADIEST));
        }
        normal
    }

    /// The squared error at each channel, or about each pixel.
    fn squares(&self, frame: &Strayed, basis: &Basis) -> Vec<f32> {
        let Some(layout) = basis.units.picture() else {
            return frame.errors.iter().map(|error| error * error).collect();
        };
        pooled(&sharp_squares(&frame.errors, self.blur, layout), layout)
    }

    /// Notes the values that are in the `given` stretches, but were left out of the `kept` ones.
    pub fn with_spikes(self, given: &[Sequence], kept: &[Sequence]) -> Self {
        if !given.iter().map(Sequence::len).eq(kept.iter().map(Sequence::len)) {
            return self;
        }
        let values = |stretch: &Sequence| stretch.values().to_vec::<f64>();
        let pairs = given.iter().flat_map(values).zip(kept.iter().flat_map(values)).enumerate();
        let spikes = pairs.filter(|(_, (given, kept))| kept.is_nan() && !given.is_nan());
        Self { spikes: spikes.map(|(place, (given, _))| (place, given)).unzip(), ..self }
    }

    /// A kept `stretch` that begins at frame `first`, as it was given.
    fn as_given(&self, first: usize, stretch: &Sequence) -> Result<Sequence> {
        let mut values = stretch.values().to_vec::<f64>();
        for (place, &value) in self.spikes.0.iter().zip(&self.spikes.1) {
            let slot = place.checked_sub(first * stretch.width()).and_then(|place| values.get_mut(place));
            slot.into_iter().for_each(|slot| *slot = value);
        }
        stretch.with_values(values)
    }

    /// What `model` measures frames against.
    pub fn of(model: &Model) -> Result<(&Self, &Baseline)> {
        let none = || {
            let cure = "fit it on its own, without --paper";
            Error::Usage(format!("this model held no frames out, so it has no threshold; {cure}"))
        };
        let normal = model.whole()?.normal.as_ref().ok_or_else(none)?;
        // Two threads may both get here; their baselines are the same.
        let baseline = match normal.baseline.get() {
            Some(known) => known.clone(),
            None => Baseline::fit(model, normal)?.into(),
        };
        Ok((normal, normal.baseline.get_or_init(|| baseline)))
    }

    /// The mean squares of a series' training frames, grown by as much as held-out frames strayed further.
    fn as_if_held_out(&self, strayed: &[Strayed]) -> Vec<[f32; 2]> {
        let growth = [0, 1].map(|index| {
            let own = strayed.iter().map(|frame| [frame.signs.surprise, frame.signs.drift][index] as f32);
            (self.levels[index].0 as f32 - Level::of(own, 0.0).mean).max(0.0).exp()
        });
        strayed.iter().map(|frame| [0, 1].map(|index| frame.squares[index] * growth[index])).collect()
    }

    /// By the model's predictions alone. A picture has its swerve, its worst patch and its surprise.
    fn compare(&self, frame: &Strayed, basis: &Basis) -> Novelty {
        let mut novelty = self.judge(frame, self.squares(frame, basis), basis.units.picture().is_some());
        // A wrong motion shows in the innovation, and not in what the coordinates leave.
        if let Some(layout) = basis.units.picture() {
            let moved =
                pooled(&frame.innovation.iter().map(|error| error * error).collect::<Vec<_>>(), layout);
            novelty
                .map
                .iter_mut()
                .zip(moved)
                .for_each(|(ratio, moved)| *ratio = ratio.max(moved / self.usual_move));
        }
        novelty
    }

    fn judge(&self, frame: &Strayed, mut map: Vec<f32>, is_picture: bool) -> Novelty {
        let unrest = if is_picture { RESTLESSNESS * map.iter().sum::<f32>() / map.len() as f32 } else { 0.0 };
        map.iter_mut().zip(&self.usual).for_each(|(error, usual)| *error /= usual + unrest);
        let worst = f64::from(map.iter().copied().fold(1e-3, f32::max)).ln();
        let Signs { surprise, drift, swerve } = frame.signs;
        let signs = if is_picture && !surprise.is_nan() {
            [swerve, worst, surprise]
        } else {
            [surprise, drift, f64::NAN]
        };

        Novelty {
            excesses: signs
                .iter()
                .zip(&self.levels)
                .map(|(sign, (mean, deviation))| ((sign - mean) / deviation) as f32)
                .collect(),
            map,
        }
    }

    pub fn is_sound(&self, basis: &Basis) -> bool {
        let places =
            basis.units.picture().map_or(basis.units.reduced_len(), |[height, width, _]| height * width);
        self.usual.len() == places
            && self.levels.len() == 2 + usize::from(basis.units.picture().is_some())
            && self.levels.iter().all(|level| level.1 > 0.0)
    }
}
