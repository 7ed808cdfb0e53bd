//! Predicts held-out frames one step ahead, and compares the errors with those of the plainest methods.

use std::sync::PoisonError;

use nalgebra::DVector;
use rayon::prelude::*;

use super::build::Plan;
use super::training::Training;
use super::trial::{Trial, Tried};
use crate::error::Result;
use crate::gaussian::BAND;
use crate::generator::real_depth;
use crate::inverse::KernelKind;
use crate::linalg::{evenly_spaced, quantile};
use crate::model::origin::Origin;
use crate::model::process::{Purpose, Wanted};
use crate::model::verdict::{Candidate, Errors, Exhibit, Finding, Judgement, Verdict};
use crate::model::whole::Whole;
use crate::model::{Body, DynamicsKind, Model, Settings};
use crate::progress::Progress;
use crate::sensor::unwrap_angle;
use crate::sequence::stretches::{Stretch, representative, split};
use crate::sequence::{Clock, Crop, Depth, Preparation, Scalar, Sequence, Size, Timeline, count};
use crate::tiles::Tiles;

/// The most frames that are followed, and the frames seen before each stretch: of a series, and of a video.
const FOLLOWED: [usize; 2] = [600, 48];
const CONTEXT: [usize; 2] = [512, 6];
/// The frames of a new sequence that are seen before any is predicted.
const LEAD_IN: usize = 4;
/// Large frames are predicted until they come to this many values, or to `FEWEST` frames.
const MOST_VALUES: usize = 1 << 22;
/// Fewer frames than this show nothing.
const FEWEST: usize = 6;
/// A gain is clear at so many standard errors and this share of the error: over all channels, or in any one.
const CLEAR: [[f64; 2]; 2] = [[2.5, 0.02], [4.0, 0.1]];
/// Tiles are independent, so those of a square of this side, learned from so many frames, can stand for all.
const TILED_SIDE: usize = 48;
const TILED_FRAMES: usize = 96;
/// Each of their predictions costs a step of its own.
const TILED_PREDICTIONS: usize = 16;
/// What is kept to be shown: the values of a series, and the frames of a video with their longer side.
const SHOWN_VALUES: usize = 8192;
const SHOWN_FRAMES: usize = 4;
const SHOWN_SIDE: usize = 128;

/// A held-out frame, and what was expected of it.
struct Prediction {
    seen: Sequence,
    mean: Sequence,
    std: Sequence,
    /// The last of each value that was seen before it.
    last: Vec<f64>,
}

/// A held-out stretch behind the frames that lead into it, and which of all those to predict.
struct Passage {
    frames: Sequence,
    predicted: Vec<usize>,
}

impl Passage {
    /// Passages that stand for the `held` stretches of the `sequences`, with about so many frames to predict at `most`.
    fn all(sequences: &[Sequence], held: &[Stretch], most: usize) -> Vec<Self> {
        let kind = usize::from(sequences[0].image_shape().is_some());
        let chosen =
            representative(&held.iter().map(|own| own.frames.len()).collect::<Vec<_>>(), FOLLOWED[kind]);
        let each = most.max(FEWEST).div_ceil(chosen.len().max(1));
        let passage = |part: &Stretch| {
            let Stretch { sequence, frames } = &held[part.sequence];
            let start = frames.start + part.frames.start;
            let context = start.min(CONTEXT[kind]);
            let frames = sequences[*sequence].slice(start - context..start + part.frames.len());
            let first = context.max(LEAD_IN.min(frames.len().div_ceil(2)));
            let predicted =
                evenly_spaced(frames.len() - first, each).into_iter().map(|t| first + t).collect();
            Self { frames, predicted }
        };
        chosen.iter().map(passage).collect()
    }

    /// Pairs the frames with the mean and the deviations that `predict` gives for each.
    fn predictions(
        &self,
        mut predict: impl FnMut(usize) -> Result<[Sequence; 2]>,
    ) -> Result<Vec<Prediction>> {
        let prediction = |&t: &usize| {
            let mut last = vec![f64::NAN; self.frames.width()];
            for earlier in (0..t).rev() {
                let unknown =
                    last.iter_mut().zip(self.frames.frame(earlier)).filter(|(last, _)| last.is_nan());
                unknown.for_each(|(last, value)| *last = value);
                if !last.iter().any(|value| value.is_nan()) {
                    break;
                }
            }
            let [mean, std] = predict(t)?;
            Ok(Prediction { seen: self.frames.slice(t..t + 1), mean, std, last })
        };
        self.predicted.iter().map(prediction).collect()
    }
}

impl Trial<'_> {
    /// Keeps the name and the evidence of a model that was `tried`.
    pub(super) fn noted(&self, tried: Tried) -> Result<Tried> {
        self.candidates
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(tried.plan.candidate(tried.evidence));
        Ok(tried)
    }
}

impl Plan {
    /// The plan as a candidate with this held-out `evidence`.
    fn candidate(&self, evidence: f64) -> Candidate {
        let kernel = if self.recipe.kernel == KernelKind::Gaussian { " from a Gaussian kernel" } else { "" };
        let latents = format!("{}{kernel}", count(self.recipe.dim, "latent"));
        let name = match self.dynamics {
            Some(DynamicsKind::Chains) => "a sum of chains".into(),
            Some(DynamicsKind::Successors) => format!("successors, in {latents}"),
            Some(DynamicsKind::Gpdm) => format!("a GPDM of order {}, in {latents}", self.order),
            Some(DynamicsKind::Linear) | None => {
                format!("linear dynamics of order {}, in {latents}", self.order)
            }
        };
        Candidate { name, evidence, chosen: false }
    }
}

/// The judgement of the `tried` model, whose `trial` split the `kept` stretches. There is none if it held nothing out.
pub(super) fn judge(trial: Trial, tried: Tried, kept: &Training) -> Result<Option<Judgement>> {
    let Training { seen, filled, .. } = kept;
    let mut candidates = trial.candidates.into_inner().unwrap_or_default();
    candidates.sort_by(|a, b| b.evidence.total_cmp(&a.evidence).then_with(|| a.name.cmp(&b.name)));
    candidates.dedup_by(|a, b| a.name == b.name && a.evidence == b.evidence);
    let own = tried.plan.candidate(tried.evidence);
    candidates
        .iter_mut()
        .for_each(|other| other.chosen = other.name == own.name && other.evidence == own.evidence);

    let (learned, held) = trial.split;
    let learned = Stretch::cut(&learned, filled);
    if learned.iter().map(Sequence::len).sum::<usize>() == kept.len() {
        return Ok(None);
    }
    let whole = Whole {
        basis: trial.projected.basis,
        map: tried.built.map,
        frames: tried.built.frames,
        timeline: Timeline::new(learned.iter().map(Sequence::len)),
        process: tried.built.process,
        normal: None,
    };
    let model = Model::new(Body::Whole(Box::new(whole)), Settings::default(), filled, learned.clone())?;
    let whole @ Whole { basis, process, .. } = model.whole()?;
    let depth = real_depth(seen[0].values().depth());
    let predict = |passage: &Passage| {
        let mut measured = basis.measure(&passage.frames, &mut Clock::default())?;
        let first = passage.predicted.first().copied().unwrap_or(0);
        let later = measured.split_off(first);
        let mut run = model.start(Purpose::Filtering)?;
        run.advance(measured, Wanted::Nothing)?;
        let outcomes = run.advance(later, Wanted::Prediction)?;
        passage.predictions(|t| {
            let estimate = outcomes[t - first].estimate.as_slice();
            Ok([model.means(estimate, depth)?, model.deviations(estimate, depth)?])
        })
    };
    let passages = Passage::all(seen, &held, MOST_VALUES / seen[0].width())
        .par_iter()
        .map(predict)
        .collect::<Result<Vec<_>>>()?;
    let usual = if basis.keeps_channels() { medians(&learned) } else { basis.units.mean.clone() };
    let turn = |i: usize| Some(whole.angle(i)?[1]);
    compare(passages, &usual, &turn, process.input_channels(), candidates)
}

/// Of nine squares across a `clip` of this shape, the one in which it changes most.
fn busiest(clip: &Sequence, [rows, columns, channels]: [usize; 3]) -> Crop {
    let [height, width] = [rows, columns].map(|side| side.min(TILED_SIDE));
    let frames: Vec<Vec<f32>> = evenly_spaced(clip.len(), 4).into_iter().map(|t| clip.frame(t)).collect();
    let change = |crop: &Crop| -> f32 {
        let pixels = (0..height * width)
            .map(|at| ((crop.top + at / width) * columns + crop.left + at % width) * channels);
        let changes =
            pixels.flat_map(|at| frames.windows(2).map(move |pair| (pair[1][at] - pair[0][at]).abs()));
        changes.filter(|change| !change.is_nan()).sum()
    };
    let square = |at: usize| Crop {
        width,
        height,
        left: (columns - width) * (1 + 2 * (at % 3)) / 6,
        top: (rows - height) * (1 + 2 * (at / 3)) / 6,
    };
    (0..9).map(square).max_by(|a, b| change(a).total_cmp(&change(b))).unwrap_or(square(4))
}

/// The judgement of tiles of these `clips`.
pub(in crate::model) fn judge_tiles(
    clips: &[Sequence],
    candidates: Vec<Candidate>,
) -> Result<Option<Judgement>> {
    let Some(shape) = clips[0].image_shape() else { return Ok(None) };
    let crop = Some(busiest(&clips[0], shape));
    let cropped = |frames: &Sequence| {
        let mut frames = frames.clone();
        frames.source.preparation = Preparation::default();
        Preparation { crop, ..Preparation::default() }.apply(&frames)
    };
    let (learned, held) = split(&clips.iter().map(Sequence::len).collect::<Vec<_>>());
    let learned = Stretch::cut(&learned, clips);
    let some = representative(&learned.iter().map(Sequence::len).collect::<Vec<_>>(), TILED_FRAMES);
    let learned = Stretch::cut(&some, &learned).iter().map(cropped).collect::<Result<Vec<_>>>()?;
    // The square may be masked, or the frames too few, though the whole can be fitted.
    let Ok(tiles) = Tiles::fit(&learned, &Progress::default()) else { return Ok(None) };
    let unseen = learned[0].with_values(vec![f32::NAN; learned[0].width()])?;
    let predict = |Passage { frames, predicted }| {
        let passage = Passage { frames: cropped(&frames)?, predicted };
        let mut state = tiles.start();
        let mut done = 0;
        passage.predictions(|t| {
            for earlier in std::mem::replace(&mut done, t)..t {
                tiles.filter(&mut state, &passage.frames.slice(earlier..earlier + 1), false)?;
            }
            let next = tiles.filter(&mut state.clone(), &unseen, true)?;
            Ok([next.frame, next.deviations.unwrap_or(unseen.clone())])
        })
    };
    let passages =
        Passage::all(clips, &held, TILED_PREDICTIONS).into_iter().map(predict).collect::<Result<Vec<_>>>()?;
    let frames = Sequence::concat(&learned)?.to_rows();
    let mean = |pixel: usize| {
        let column = frames.column(pixel);
        let seen = column.iter().filter(|value| !value.is_nan());
        seen.clone().sum::<f64>() / seen.count() as f64
    };
    compare(passages, &(0..frames.ncols()).map(mean).collect::<Vec<_>>(), &|_| None, &[], candidates)
}

fn medians(stretches: &[Sequence]) -> Vec<f64> {
    let values: Vec<f64> = stretches.iter().flat_map(|stretch| stretch.values().to_vec::<f64>()).collect();
    let width = stretches[0].width();
    (0..width).map(|channel| quantile(values[channel..].iter().step_by(width).copied(), 0.5)).collect()
}

/// Sums over the values of one channel that were seen.
#[derive(Clone, Copy, Default)]
struct Tally {
    model: f64,
    last: f64,
    usual: f64,
    inside: f64,
    count: f64,
}

impl Tally {
    fn plus(self, other: &Self) -> Self {
        Self {
            model: self.model + other.model,
            last: self.last + other.last,
            usual: self.usual + other.usual,
            inside: self.inside + other.inside,
            count: self.count + other.count,
        }
    }
}

impl Prediction {
    /// A tally for each channel of a series, or one for a picture. An angle has a `turn`.
    fn tallies(&self, usual: &[f64], turn: &(dyn Fn(usize) -> Option<f64> + Sync)) -> Vec<Tally> {
        let [seen, mean, std] = [&self.seen, &self.mean, &self.std].map(|frames| frames.frame::<f64>(0));
        let mut tallies =
            vec![Tally::default(); if self.seen.image_shape().is_some() { 1 } else { seen.len() }];
        for (i, value) in seen.into_iter().enumerate() {
            let error = |guess: f64| {
                turn(i).map_or(guess - value, |turn| unwrap_angle(guess - value, 0.0, turn)).abs()
            };
            let [model, last, usual] = [mean[i], self.last[i], usual[i]].map(error);
            if (model + last + usual).is_finite() {
                let inside = f64::from(u8::from(model <= BAND * std[i]));
                let channel = i.min(tallies.len() - 1);
                tallies[channel] = tallies[channel].plus(&Tally { model, last, usual, inside, count: 1.0 });
            }
        }
        tallies
    }
}

/// The model's error over the `rival`'s, and whether it is clearly lower: over all channels, and in any.
/// Each channel counts by the inverse of the two errors' sum, so that neither its units nor a gross ratio decides.
fn contest(
    frames: &[Vec<Tally>],
    totals: &[(usize, Tally)],
    rival: impl Fn(&Tally, &Tally) -> f64,
) -> (f64, [bool; 2]) {
    let over = |channels: &[(usize, Tally)], [errors, share]: [f64; 2]| {
        let weighted = |frame: &Vec<Tally>, error: &dyn Fn(&Tally, &Tally) -> f64| -> f64 {
            let each = channels.iter().map(|(i, all)| error(&frame[*i], all) / (all.model + rival(all, all)));
            each.filter(|share| share.is_finite()).sum()
        };
        let ours = DVector::from_iterator(
            frames.len(),
            frames.iter().map(|frame| weighted(frame, &|own, _| own.model)),
        );
        let theirs = DVector::from_iterator(frames.len(), frames.iter().map(|frame| weighted(frame, &rival)));
        let gains = &theirs - &ours;
        let ratio = if theirs.sum() > 0.0 { ours.sum() / theirs.sum() } else { 1.0 };
        (ratio, ratio < 1.0 - share && gains.mean() > errors * (gains.variance() / gains.len() as f64).sqrt())
    };
    let (ratio, is_clear) = over(totals, CLEAR[0]);
    (ratio, [is_clear, totals.chunks(1).any(|channel| over(channel, CLEAR[1]).1)])
}

/// None if nothing was both predicted and seen. Known `inputs` are not predicted.
fn compare(
    passages: Vec<Vec<Prediction>>,
    usual: &[f64],
    turn: &(dyn Fn(usize) -> Option<f64> + Sync),
    inputs: &[usize],
    candidates: Vec<Candidate>,
) -> Result<Option<Judgement>> {
    let mut frames: Vec<Vec<Tally>> =
        passages.par_iter().flatten().map(|own| own.tallies(usual, turn)).collect();
    frames.retain(|frame| frame.iter().any(|tally| tally.count > 0.0));
    let total = |i: usize| (i, frames.iter().map(|frame| &frame[i]).fold(Tally::default(), Tally::plus));
    let channels = (0..frames.first().map_or(0, Vec::len)).filter(|i| !inputs.contains(i));
    let totals: Vec<(usize, Tally)> = channels.map(total).filter(|(_, all)| all.count > 0.0).collect();
    let Some(longest) = passages.iter().max_by_key(|own| own.len()).filter(|_| !totals.is_empty()) else {
        return Ok(None);
    };
    let (relative_error, beats_both) =
        contest(&frames, &totals, |own, all| if all.last <= all.usual { own.last } else { own.usual });
    let finding = match beats_both {
        _ if frames.len() < FEWEST => Finding::Unsure,
        [true, _] => Finding::Learned,
        [_, true] => Finding::Partly,
        _ if contest(&frames, &totals, |own, _| own.usual).1.contains(&true) => Finding::NoBetter,
        _ => Finding::Nothing,
    };
    let errors = |&(channel, all): &(usize, Tally)| Errors {
        channel,
        model: all.model / all.count,
        last_value: all.last / all.count,
        usual_value: all.usual / all.count,
        coverage: all.inside / all.count,
    };
    // A constant channel lies in any band.
    let moving =
        totals.iter().map(|(_, all)| all).filter(|all| all.last > 0.0).fold(Tally::default(), Tally::plus);
    let verdict = Verdict {
        finding,
        frames: frames.len(),
        relative_error,
        coverage: if moving.count > 0.0 { moving.inside / moving.count } else { 1.0 },
        errors: totals.iter().map(errors).collect(),
        candidates,
    };
    Ok(Some(Judgement { verdict, exhibit: exhibit(longest)? }))
}

fn exhibit(passage: &[Prediction]) -> Result<Exhibit> {
    let first = &passage[0].seen;
    let Some([rows, columns, channels]) = first.image_shape() else {
        let width = first.width().min(SHOWN_VALUES / 16);
        let shown = &passage[..passage.len().min(SHOWN_VALUES / width)];
        let all = |part: fn(&Prediction) -> &Sequence| {
            shown.iter().flat_map(|own| part(own).frame::<f64>(0).into_iter().take(width)).collect()
        };
        let origin = Origin::joined(shown.iter().map(|own| &own.seen));
        return Ok(Exhibit::Series {
            origin,
            width,
            values: [all(|own| &own.seen), all(|own| &own.mean), all(|own| &own.std)],
        });
    };
    let [height, width] = [rows, columns].map(|side| (side * SHOWN_SIDE / rows.max(columns)).clamp(1, side));
    let shrunk = |frame: &Sequence| -> Result<Vec<f64>> {
        let plain = Sequence::new(frame.values().clone(), frame.shape())?;
        let small =
            Preparation { size: Some(Size { width, height: Some(height) }), ..Preparation::default() }
                .apply(&plain)?;
        let colours = if matches!(channels, 3 | 4) { [0, 1, 2] } else { [0; 3] };
        Ok(small
            .frame::<f64>(0)
            .chunks(channels)
            .flat_map(|pixel| colours.map(|colour| pixel[colour]))
            .collect())
    };
    let [black, white] = match first.pixel_depth() {
        Some(Depth::U8) => [0.0, 255.0],
        _ => shrunk(first)?
            .into_iter()
            .fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)]),
    };
    let picture = |frame: &Sequence| -> Result<Vec<u8>> {
        Ok(shrunk(frame)?
            .into_iter()
            .map(|value| u8::nearest(255.0 * (value - black) / (white - black)))
            .collect())
    };
    let pair = |own: &Prediction| Ok((Origin::of(&own.seen), [picture(&own.seen)?, picture(&own.mean)?]));
    let frames = evenly_spaced(passage.len(), SHOWN_FRAMES).into_iter().map(|t| pair(&passage[t]));
    Ok(Exhibit::Video { shape: [height, width], frames: frames.collect::<Result<_>>()? })
}
