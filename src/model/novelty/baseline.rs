//! All that a frame is measured against. It is worked out from the frames that a model keeps, when first needed.

use rayon::prelude::*;

use super::scene::{self, Scene};
use super::series::{self, Series};
use super::watch::{Strayed, Watch};
use super::{Cause, Normal, Novelty, Sign};
use crate::error::Result;
use crate::model::Model;
use crate::model::whole::Whole;
use crate::sequence::{Clock, Sequence};

/// The most training pictures that are looked at, and the most values of a series.
const MOST_PICTURES: usize = 256;
const MOST_VALUES: usize = 1 << 18;
/// The training frames of a series that the model is run over.
const MOST_WATCHED: usize = 2048;

#[derive(Debug)]
pub(crate) enum Baseline {
    /// With the excesses of each frame of each training stretch, judged against the others.
    Series(Series, Vec<Vec<Vec<f32>>>),
    Scene(Scene),
}

enum History {
    Series(series::History),
    Scene(scene::History),
}

/// Measures frames against a baseline as they come.
pub(crate) struct Comparison {
    watch: Watch,
    history: History,
    clock: Clock,
}

impl Baseline {
    pub(super) fn fit(model: &Model, normal: &Normal) -> Result<Self> {
        let Whole { basis, process, .. } = model.whole()?;
        let units = &basis.units;
        if let Some(layout) = units.picture() {
            let stretches = model.kept_stretches(MOST_PICTURES)?;
            let black = Sequence::new(vec![0f32; units.mean.len()], model.shape())?;
            let reduced: Vec<_> = stretches.iter().map(|(_, stretch)| units.reduce(stretch)).collect();
            return Ok(Self::Scene(Scene::fit(&reduced, layout, &units.reduce(&black))));
        }
        let stretches = model.kept_stretches((MOST_VALUES / basis.len()).max(MOST_WATCHED))?;
        let stretches = stretches.iter().map(|(first, stretch)| normal.as_given(*first, stretch));
        let stretches = stretches.collect::<Result<Vec<_>>>()?;
        let measure = |stretch| basis.measure(stretch, &mut Clock::default());
        let measured = stretches.iter().map(measure).collect::<Result<Vec<_>>>()?;
        let mut strayed: Vec<Strayed> = Vec::new();
        for (stretch, frames) in stretches.iter().zip(&measured) {
            let count = frames.len().min(MOST_WATCHED - strayed.len());
            if count > 0 {
                let reduced = units.reduce(&stretch.slice(0..count));
                strayed.extend(Watch::new(process).push(process, basis, &reduced, &frames[..count])?);
            }
        }
        let (series, normal) = Series::fit(process, &measured, &normal.as_if_held_out(&strayed));
        Ok(Self::Series(series, normal))
    }

    /// The signs, in the order of a frame's excesses.
    pub fn signs(&self) -> Vec<Sign> {
        match self {
            Self::Series(series, _) => series.signs(),
            Self::Scene(_) => {
                let causes =
                    [Cause::Motion, Cause::Appearance, Cause::Motion].into_iter().chain(scene::CAUSES);
                causes.map(|cause| Sign { cause, length: 1 }).collect()
            }
        }
    }
}

impl Comparison {
    pub fn new(model: &Model) -> Result<Self> {
        let history = match Normal::of(model)?.1 {
            Baseline::Series(series, _) => History::Series(series.start()),
            Baseline::Scene(_) => History::Scene(scene::History::default()),
        };
        Ok(Self { watch: Watch::new(&model.whole()?.process), history, clock: Clock::default() })
    }

    /// Takes the next frames, which `model` has admitted.
    pub fn push(&mut self, model: &Model, frames: &Sequence) -> Result<Vec<Novelty>> {
        let Whole { basis, process, .. } = model.whole()?;
        let (normal, baseline) = Normal::of(model)?;
        let reduced = basis.units.reduce(frames);
        let measured = basis.measure_both(frames, &reduced, &mut self.clock)?;
        let strayed = self.watch.push(process, basis, &reduced, &measured)?;
        let each = strayed.par_iter().with_min_len(1 + 4096 / frames.width());
        let mut novelties: Vec<Novelty> = each.map(|frame| normal.compare(frame, basis)).collect();
        match (baseline, &mut self.history) {
            (Baseline::Series(series, _), History::Series(history)) => {
                series.compare(history, &measured, &strayed, basis.keeps_channels(), &mut novelties)
            }
            (Baseline::Scene(scene), History::Scene(history)) => {
                scene.compare(history, &reduced, &mut novelties)
            }
            _ => unreachable!("a comparison stays with the model that it was made for"),
        }
        Ok(novelties)
    }
}
