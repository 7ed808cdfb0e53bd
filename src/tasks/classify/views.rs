//! Five views of a path, each with a score for every class, and the posterior that they give together.
//!
//! Two are regressions: on the shapes that it holds, and on its values at fixed shares of its length.
//! Three are densities: aligned by values, aligned by differences, and stationary.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::aligned::Aligned;
use super::autoregression::{Autoregressions, scatter};
use super::calibration::{Probe, accuracy, fit_weights, floor};
use super::encoder::{Encoded, Encoder};
use super::ridge::{Features, Ridge};
use super::windows::{FEATURES, Windows};
use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{evenly_spaced, quantile};
use crate::progress::Progress;
use crate::sequence::Sequence;

/// The columns of a table of scores. The densities are of one frame.
const VIEWS: usize = 5;
const VALUES: usize = 2;
const DIFFERENCES: usize = 3;
const STATIONARY: usize = 4;

/// The ridge penalties on shapes, and on time-locked values.
const PENALTIES: [f64; 2] = [0.05, 0.01];
/// The most time-locked values.
const MOST_LOCKED: usize = 2048;
/// The most examples that are left out in turn, which keeps training linear in their number.
const MOST_PROBES: usize = 200;
/// The autoregressions leave out a fold at a time.
const FOLDS: usize = 3;
/// When there are too few examples to find them: the weight of the shapes, beside one for each other view of a latent.
const SHAPE_WEIGHT: f64 = 4.0;
/// Then, too, examples longer than this are taken for recordings of a steady process, and not of one act.
const LONGEST_ACT: usize = 512;
/// An input whose remainder has this many times the usual variance fits no class.
const STRANGE: f64 = 6.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Views {
    pub encoder: Encoder,
    /// The variance of a value of the remainder.
    remainder: f64,
    classes: usize,
    /// The least, median and greatest length of an example.
    lengths: [usize; 3],
    windows: Windows,
    shapes: Ridge,
    locked: Ridge,
    values: Aligned,
    differences: Aligned,
    stationary: Autoregressions,
    weights: Vec<f64>,
    /// The density that labelled held-out examples best, which is the one reported.
    evidence: usize,
    /// For each view, the score under which an input fits no class, if any example was held out.
    floors: Option<Vec<f64>>,
    /// Of held-out examples, if every class had two.
    pub accuracy: Option<f64>,
}

/// What the views make of a sequence.
pub(super) struct Verdict {
    pub log_evidence: Vec<f64>,
    /// Log posteriors, but for a constant.
    pub logits: Vec<f64>,
    pub fits: bool,
}

fn differenced(path: &DMatrix<f32>) -> DMatrix<f32> {
    path.columns_range(1..) - path.columns_range(..path.ncols() - 1)
}

/// The times at which a path of `dim` latents and this usual `length` is read.
fn locked_len(length: usize, dim: usize) -> usize {
    length.min(MOST_LOCKED / dim).max(2)
}

/// Writes the path at evenly spaced times from its first frame to its last.
fn resample(path: &DMatrix<f32>, out: &mut [f32]) {
    let last = path.ncols() - 1;
    let step = last as f64 / (out.len() / path.nrows() - 1) as f64;
    for (index, frame) in out.chunks_exact_mut(path.nrows()).enumerate() {
        let time = index as f64 * step;
        let [before, after] = [0, 1].map(|ahead| path.column((time as usize + ahead).min(last)));
        let share = (time - (time as usize) as f64) as f32;
        frame.iter_mut().enumerate().for_each(|(i, slot)| *slot = before[i] + share * (after[i] - before[i]));
    }
}

/// A column of `size` values for each path.
fn table(
    paths: &[DMatrix<f32>],
    size: usize,
    write: impl Fn(&DMatrix<f32>, &mut [f32]) + Sync,
) -> DMatrix<f32> {
    let mut table = DMatrix::zeros(size, paths.len());
    table.as_mut_slice().par_chunks_mut(size).zip(paths).for_each(|(column, path)| write(path, column));
    table
}

impl Views {
    /// From the examples of each class, which have no gaps and two frames or more.
    pub fn fit(encoder: Encoder, examples: &[Vec<Sequence>], progress: &Progress) -> Result<Self> {
        let dim = encoder.dim();
        let mut truths = Vec::new();
        let mut members: Vec<Vec<usize>> = Vec::new();
        for (class, examples) in examples.iter().enumerate() {
            members.push((truths.len()..truths.len() + examples.len()).collect());
            truths.resize(truths.len() + examples.len(), class);
        }
        let encode = |example| progress.check().map(|()| encoder.encode(example));
        let encoded: Vec<Encoded> = examples.par_iter().flatten().map(encode).collect::<Result<_>>()?;
        let remainder = encoded.iter().map(Encoded::remainder_variance).sum::<f64>() / encoded.len() as f64;
        let paths: Vec<DMatrix<f32>> = encoded.into_iter().map(|encoded| encoded.path).collect();
        let lengths = [0.0, 0.5, 1.0]
            .map(|level| quantile(paths.iter().map(|path| path.ncols() as f64), level) as usize);
        let spare: Vec<usize> =
            members.iter().filter(|members| members.len() > 1).flatten().copied().collect();
        let probed: Vec<usize> =
            evenly_spaced(spare.len(), MOST_PROBES).into_iter().map(|i| spare[i]).collect();

        progress.advance("fitting", 0, 3)?;
        let windows = Windows::fit(&paths, &members, lengths[1]);
        let features = table(&paths, FEATURES, |path, out| windows.features(path, out));
        progress.advance("fitting", 1, 3)?;
        let (shapes, by_shapes) = Ridge::fit(features, Features::Unlike, PENALTIES[0], &truths, &probed)?;
        let features = table(&paths, dim * locked_len(lengths[1], dim), resample);
        let (locked, by_locked) = Ridge::fit(features, Features::Alike, PENALTIES[1], &truths, &probed)?;
        let folds = |members: &Vec<usize>| -> [DMatrix<f64>; FOLDS] {
            let fold = |fold| members.iter().filter(move |&example| example % FOLDS == fold);
            std::array::from_fn(|index| scatter(fold(index).map(|&example| &paths[example]), dim))
        };
        let scatters: Vec<_> = members.par_iter().map(folds).collect();
        let without = |left_out: usize| {
            let kept = |folds: &[DMatrix<f64>; FOLDS]| {
                (0..FOLDS).filter(|&i| i != left_out).map(|i| &folds[i]).sum()
            };
            Autoregressions::fit(&scatters.iter().map(kept).collect::<Vec<_>>(), dim)
        };
        let mut views = Self {
            values: Aligned::fit(&paths, &members),
            differences: Aligned::fit(&paths.iter().map(differenced).collect::<Vec<_>>(), &members),
            stationary: without(FOLDS)?,
            // Rounding in single precision must not look strange.
            remainder: remainder.max(1e-4),
            classes: members.len(),
            weights: [SHAPE_WEIGHT, 1.0].into_iter().chain([1.0 / dim as f64; 3]).collect(),
            evidence: if lengths[1] > LONGEST_ACT { STATIONARY } else { VALUES },
            floors: None,
            accuracy: None,
            encoder,
            lengths,
            windows,
            shapes,
            locked,
        };

        progress.advance("fitting", 2, 3)?;
        let stationary = (0..FOLDS).map(without).collect::<Result<Vec<_>>>()?;
        let probe = |(index, &example): (usize, &usize)| {
            progress.check()?;
            let mut scores = views.densities(&paths[example], &stationary[example % FOLDS], Some(example));
            scores.set_column(0, &by_shapes.column(index));
            scores.set_column(1, &by_locked.column(index));
            Ok((truths[example], scores))
        };
        let probes: Vec<Probe> = probed.par_iter().enumerate().map(probe).collect::<Result<_>>()?;
        if members.iter().filter(|members| members.len() > 1).count() > 1 {
            views.calibrate(&probes, spare.len() == paths.len());
        }
        progress.advance("fitting", 3, 3)?;
        Ok(views)
    }

    fn calibrate(&mut self, probes: &[Probe], of_every_class: bool) {
        let alone =
            |view: usize| accuracy(probes, &std::array::from_fn::<_, VIEWS, _>(|i| f64::from(i == view)));
        self.weights = fit_weights(probes);
        self.evidence = (VALUES..VIEWS).max_by(|&a, &b| alone(a).total_cmp(&alone(b))).unwrap_or(STATIONARY);
        if of_every_class {
            self.floors = Some((0..VIEWS).map(|view| floor(probes, view, self.encoder.dim())).collect());
            self.accuracy = Some(accuracy(probes, &self.weights));
        }
    }

    /// A table of scores with its densities filled in.
    fn densities(
        &self,
        path: &DMatrix<f32>,
        stationary: &Autoregressions,
        left_out: Option<usize>,
    ) -> DMatrix<f64> {
        // Where a density is of later frames given the first, every class has the same one for that.
        let first = log_student(0.0, path.nrows(), 2.0)(path.column(0).norm_squared().into());
        let mut scores = DMatrix::zeros(self.classes, VIEWS);
        for (view, start, densities) in [
            (VALUES, 0.0, self.values.log_densities(path, self.classes, left_out)),
            (DIFFERENCES, first, self.differences.log_densities(&differenced(path), self.classes, left_out)),
            (STATIONARY, first, stationary.log_densities(path)),
        ] {
            scores.set_column(
                view,
                &DVector::from_vec(densities).map(|later| (start + later) / path.ncols() as f64),
            );
        }
        scores
    }

    /// Of a sequence with no gaps.
    pub fn judge(&self, sequence: &Sequence) -> Verdict {
        let encoded = self.encoder.encode(sequence);
        let path = &encoded.path;
        let (dim, length) = path.shape();
        let usual = length.clamp(self.lengths[0], self.lengths[2]);
        let likeness = length.min(usual) as f64 / length.max(usual) as f64;
        let mut scores = self.densities(path, &self.stationary, None);
        let mut features = vec![0.0; FEATURES];
        self.windows.features(path, &mut features);
        scores
            .column_mut(0)
            .copy_from_slice(&self.shapes.scores(&features, self.windows.reliability(length, usual)));
        features.resize(dim * locked_len(self.lengths[1], dim), 0.0);
        resample(path, &mut features);
        scores
            .column_mut(1)
            .copy_from_slice(&self.locked.scores(&features, std::iter::repeat(likeness as f32)));

        // No example can be followed past its end, so a longer input is aligned only in part.
        let followed = (usual as f64 / length as f64).min(1.0);
        let mut weights = DVector::from_column_slice(&self.weights);
        weights.rows_range_mut(VALUES..STATIONARY).scale_mut(followed);
        // Nor can a few frames say as much as an example does.
        weights.rows_range_mut(VALUES..).scale_mut((length as f64 / usual as f64).min(1.0).sqrt());
        let is_usual =
            |view: usize| self.floors.as_ref().is_none_or(|floors| scores.column(view).max() >= floors[view]);
        let rest = encoded.log_density_of_rest(self.remainder);
        Verdict {
            log_evidence: scores
                .column(self.evidence)
                .iter()
                .map(|each| each * length as f64 + rest)
                .collect(),
            logits: (&scores * weights).data.into(),
            fits: encoded.remainder_variance() < STRANGE * self.remainder
                && is_usual(STATIONARY)
                && (length != usual || is_usual(self.evidence)),
        }
    }

    /// Whether all sizes agree, with each other and with frames of this `shape` in so many `classes`.
    pub fn has_shape(&self, shape: &[usize], classes: usize) -> bool {
        let dim = self.encoder.dim();
        self.encoder.has_shape(shape)
            && self.classes == classes
            && self.lengths[0] > 0
            && self.lengths.is_sorted()
            && self.remainder > 0.0
            && self.windows.has_dim(dim)
            && self.shapes.has_shape(FEATURES, classes)
            && self.locked.has_shape(dim * locked_len(self.lengths[1], dim), classes)
            && self.values.has_shape(dim, classes)
            && self.differences.has_shape(dim, classes)
            && self.stationary.has_shape(dim, classes)
            && (VALUES..VIEWS).contains(&self.evidence)
            && self.floors.iter().chain([&self.weights]).all(|each| each.len() == VIEWS)
    }
}
