//! The belief under successor dynamics: a weight and a mean for each likely anchor. The motion does
//! not depend on the anchor, so all share one covariance.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;

use super::belief::{Belief, Covariance, Ensemble, Likelihood, Message, Moments, Reading, Record};
use super::recursion::{Backward, Riccati};
use crate::error::Result;
use crate::gaussian::factor::add_scaled;
use crate::gaussian::{log_student, standard_normal};
use crate::linalg::{
    Sparse, centred, columns, mul, nearest_factor, outer, second_moment, translate, vectorised, view,
};
use crate::prior::{LEAP, Successors, pick};
use crate::state_space::{Motion, Step};

/// An anchor with less weight than this is kept only by chance, and then at this weight.
const FAINT: f64 = 2e-4;
/// The same while no frame is seen. The belief then spreads, and a few hundred anchors stand for it.
const FAINT_UNSEEN: f64 = 2e-3;
/// The anchors to which a leap is tried at each step.
const LEAPS: usize = 8;
/// The paths of anchors that the smoother averages.
const PATHS: usize = 48;
/// The power to which a smoother raises each anchor's likelihood. A frame's
/// errors are not truly independent of the last one's, so at full power too few anchors would bridge a gap.
const TEMPERING: f64 = 0.25;

#[derive(Clone)]
pub(crate) struct Beam {
    dynamics: Arc<Successors>,
    motion: Arc<Motion>,
    readout: Arc<Sparse>,
    anchors: Vec<u32>,
    weights: Vec<f64>,
    means: DMatrix<f64>,
    covariance: Riccati,
    faint: f64,
    power: f64,
    /// Decides which faint anchors are kept. It is seeded, so a run is repeatable.
    rng: SmallRng,
}

/// Raises some weights below `faint` to it and zeroes the others, leaving every expectation as it was.
fn thin(weights: &mut [f64], faint: f64, rng: &mut SmallRng) {
    let mut carried = rng.random::<f64>() * faint;
    for weight in weights.iter_mut().filter(|weight| **weight < faint) {
        carried += *weight;
        *weight = if carried >= faint { faint } else { 0.0 };
        carried -= *weight;
    }
}

fn normalise(weights: &mut [f64]) -> f64 {
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
    sum
}

/// The offset of each of `means` from the prediction that `message` answers, and the score there: u − Wδ.
fn scores_at(means: &DMatrix<f64>, predicted: &Moments, message: &Message) -> [DMatrix<f64>; 2] {
    let mut offsets = means.clone();
    translate(&mut offsets, -1.0, &predicted.mean);
    let mut scores = -mul(&message.information, &offsets);
    translate(&mut scores, 1.0, &message.score);
    [offsets, scores]
}

impl Beam {
    /// The belief before the first frame: any anchor.
    pub fn new(dynamics: Arc<Successors>, is_tempered: bool) -> Self {
        let readout = Sparse::leading(dynamics.dim(), dynamics.dim());
        let motion = Motion {
            matrix: Sparse::from_dense(&dynamics.matrix),
            noise: Sparse::from_dense(&dynamics.noise),
        };
        Self {
            motion: Arc::new(motion),
            anchors: (0..dynamics.anchors.ncols() as u32).collect(),
            weights: dynamics.first_weights(),
            means: dynamics.anchors.clone(),
            covariance: Riccati::new(dynamics.scatter.clone(), &readout, None),
            readout: Arc::new(readout),
            dynamics,
            faint: FAINT,
            power: if is_tempered { TEMPERING } else { 1.0 },
            rng: SmallRng::seed_from_u64(0),
        }
    }

    fn mean(&self) -> DVector<f64> {
        &self.means * DVector::from_column_slice(&self.weights)
    }

    /// Columns whose outer product is the scatter of the means about `mean`.
    fn scatter(&self, mean: &DVector<f64>) -> DMatrix<f64> {
        let mut offsets = self.means.clone();
        translate(&mut offsets, -1.0, mean);
        offsets.column_iter_mut().zip(&self.weights).for_each(|(mut offset, weight)| offset *= weight.sqrt());
        offsets
    }

    /// Paths of anchors drawn backwards from the filter's weights: for each step, the anchor of each path.
    fn anchor_paths(&self, records: &[&Record]) -> Vec<Vec<usize>> {
        let total = self.dynamics.anchors.ncols();
        let mut rng = SmallRng::seed_from_u64(0);
        let mut sources = vec![Vec::new(); total];
        for from in 0..total {
            for &(to, chance) in self.dynamics.moves(from) {
                sources[to as usize].push((from, f64::from(chance)));
            }
        }
        let mut paths: Vec<Vec<usize>> = Vec::new();
        let mut weights = vec![0.0; total];
        for Record { anchors, .. } in records.iter().rev() {
            anchors.iter().for_each(|&(anchor, weight)| weights[anchor as usize] += f64::from(weight));
            let step = |path: usize| {
                let sources = paths.last().map_or(&[][..], |later| &sources[later[path]]);
                let chances =
                    sources.iter().map(|&(from, chance)| weights[from] * chance).chain([LEAP / total as f64]);
                match sources.get(pick(chances, &mut rng)) {
                    Some(&(from, _)) => from,
                    None => {
                        anchors[pick(anchors.iter().map(|&(_, weight)| weight.into()), &mut rng)].0 as usize
                    }
                }
            };
            let drawn = (0..PATHS).map(step).collect();
            paths.push(drawn);
            anchors.iter().for_each(|&(anchor, _)| weights[anchor as usize] = 0.0);
        }
        paths.reverse();
        paths
    }
}

impl Belief for Beam {
    fn boxed(&self) -> Box<dyn Belief> {
        Box::new(self.clone())
    }

    fn is_continuous(&self) -> bool {
        false
    }

    fn is_linear(&self) -> bool {
        false
    }

    /// Hypotheses that arrive at the same anchor merge into their mean.
    fn predict(&mut self, _step: &Step) -> Result<()> {
        let dynamics = &*self.dynamics;
        let (dim, total) = dynamics.anchors.shape();
        let carried = mul(&dynamics.matrix, &self.means);
        let average = &dynamics.matrix * self.mean();
        let mut arriving = vec![0.0; total];
        for (&anchor, weight) in self.anchors.iter().zip(&self.weights) {
            for &(to, chance) in dynamics.moves(anchor as usize) {
                arriving[to as usize] += weight * f64::from(chance);
            }
        }
        let reached: Vec<u32> = (0..total as u32).filter(|&anchor| arriving[anchor as usize] > 0.0).collect();
        let mut kept: Vec<f64> = reached.iter().map(|&anchor| arriving[anchor as usize]).collect();
        thin(&mut kept, std::mem::replace(&mut self.faint, FAINT_UNSEEN), &mut self.rng);
        let (mut anchors, mut weights): (Vec<u32>, Vec<f64>) =
            reached.into_iter().zip(kept).filter(|&(_, weight)| weight > 0.0).unzip();
        let mut slots = vec![u32::MAX; total];
        anchors.iter().zip(0..).for_each(|(&anchor, slot)| slots[anchor as usize] = slot);

        let survivors = anchors.len();
        anchors.extend((0..LEAPS).map(|_| self.rng.random_range(0..total as u32)));
        weights.resize(anchors.len(), LEAP / LEAPS as f64);
        let mut means = dynamics
            .offsets
            .select_columns(&anchors.iter().map(|&anchor| anchor as usize).collect::<Vec<_>>());
        let (merged, leaps) = means.as_mut_slice().split_at_mut(survivors * dim);
        leaps.chunks_mut(dim).for_each(|mean| add_scaled(mean, 1.0, average.as_slice()));
        vectorised!(for ((&anchor, weight), carried) in
            self.anchors.iter().zip(&self.weights).zip(columns(&carried))
        {
            for &(to, chance) in dynamics.moves(anchor as usize) {
                if slots[to as usize] != u32::MAX {
                    let share = weight * f64::from(chance) / arriving[to as usize];
                    add_scaled(&mut merged[slots[to as usize] as usize * dim..][..dim], share, carried);
                }
            }
        });
        normalise(&mut weights);
        self.covariance.advance(self.motion.clone(), &self.readout, None);
        self.anchors = anchors;
        self.weights = weights;
        self.means = means;
        Ok(())
    }

    fn predicted(&self) -> Moments {
        let mean = self.mean();
        let covariance = &self.covariance.latent.matrix + outer(view(&self.scatter(&mean)));
        Moments { mean, covariance: Covariance::new(covariance) }
    }

    fn filtered(&self, with_covariance: bool) -> Moments {
        let mean = self.mean();
        let covariance =
            with_covariance.then(|| self.covariance.filtered() + outer(view(&self.scatter(&mean))));
        Moments { mean, covariance: Covariance::new(covariance.unwrap_or_default()) }
    }

    /// Its leaps do that job.
    fn restarted(&self, _past: bool) -> Option<Box<dyn Belief>> {
        None
    }

    fn has_levels(&self) -> bool {
        false
    }

    fn step_level(&mut self, _latent: usize, _shift: f64, _variance: f64) {}

    /// The likelihood must be linear, so that one message serves every anchor.
    fn update(&mut self, likelihood: &mut dyn Likelihood, index: usize, reading: &Reading) -> Result<Record> {
        let predicted = Moments { mean: self.mean(), covariance: self.covariance.latent.clone() };
        let mut message =
            (reading.seen() > 0).then(|| likelihood.condition(index, &predicted, reading)).transpose()?;
        let mut shared = message.clone();
        if let Some((message, result)) = message.as_mut().zip(shared.as_mut()) {
            let [offsets, scores] = scores_at(&self.means, &predicted, message);
            let distance = |(offset, score): (&[f64], &[f64])| {
                let terms = offset
                    .iter()
                    .zip(score)
                    .zip(&message.score)
                    .map(|((offset, own), first)| offset * (own + first));
                (message.distance - terms.sum::<f64>()).max(0.0)
            };
            let distances: Vec<f64> = columns(&offsets).zip(columns(&scores)).map(distance).collect();
            let density = log_student(0.0, reading.seen(), likelihood.freedom());
            let best = density(distances.iter().copied().fold(f64::INFINITY, f64::min));
            let mut mass = 0.0;
            for (weight, &distance) in self.weights.iter_mut().zip(&distances) {
                let ratio = density(distance) - best;
                mass += *weight * ratio.exp();
                *weight *= (self.power * ratio).exp();
            }
            normalise(&mut self.weights);
            result.log_evidence += best + mass.ln() - density(message.distance);
            result.distance =
                self.weights.iter().zip(&distances).map(|(weight, distance)| weight * distance).sum();
            self.means += mul(&predicted.covariance.matrix, &scores);
            self.faint = FAINT;
        }
        thin(&mut self.weights, self.faint, &mut self.rng);
        let kept: Vec<usize> = (0..self.weights.len()).filter(|&i| self.weights[i] > 0.0).collect();
        self.means = self.means.select_columns(&kept);
        (self.anchors, self.weights) = kept.iter().map(|&i| (self.anchors[i], self.weights[i])).unzip();
        normalise(&mut self.weights);
        self.covariance.information = message.map(|message| message.information);
        Ok(Record {
            motion: self.covariance.motion.clone(),
            predicted,
            cross: self.covariance.cross.clone(),
            message: shared,
            anchors: self
                .anchors
                .iter()
                .zip(&self.weights)
                .map(|(&anchor, &weight)| (anchor, weight as f32))
                .collect(),
        })
    }

    /// Given its anchors the model is linear, so each path of anchors is smoothed exactly, and the paths share their gains.
    fn smooth(&self, records: &[&Record], with_covariance: bool) -> Vec<Moments> {
        let dynamics = &*self.dynamics;
        let scores = |record: &Record, means: &DMatrix<f64>| {
            let [_, scores] = scores_at(means, &record.predicted, record.message.as_ref()?);
            Some(scores)
        };
        let mut predicted: Vec<DMatrix<f64>> = Vec::with_capacity(records.len());
        for (t, anchors) in self.anchor_paths(records).iter().enumerate() {
            predicted.push(match predicted.last() {
                None => dynamics.anchors.select_columns(anchors),
                Some(means) => {
                    let shift =
                        scores(records[t - 1], means).map(|scores| mul(&records[t - 1].cross, &scores));
                    let filtered = shift.map_or(means.clone(), |shift| means + shift);
                    mul(&dynamics.matrix, &filtered) + dynamics.offsets.select_columns(anchors)
                }
            });
        }
        let mut backward = Backward::new(&self.readout, PATHS, with_covariance);
        let step = |(&record, means): (_, DMatrix<f64>)| {
            let smoothing = backward.step(record, scores(record, &means));
            let (mean, offsets) = centred(means + smoothing.shift);
            let covariance = with_covariance.then(|| &smoothing.covariance.matrix + second_moment(&offsets));
            Moments { mean, covariance: Covariance::new(covariance.unwrap_or_default()) }
        };
        let mut path: Vec<Moments> = records.iter().zip(predicted).rev().map(step).collect();
        path.reverse();
        path
    }

    fn ensemble(&self, count: usize, temperature: f64, mut rng: StdRng) -> Box<dyn Ensemble> {
        let picked: Vec<usize> = (0..count).map(|_| pick(self.weights.iter().copied(), &mut rng)).collect();
        let scatter = mul(
            &nearest_factor(&self.covariance.filtered()),
            &standard_normal(self.means.nrows(), count, &mut rng),
        );
        Box::new(Walks {
            anchors: picked.iter().map(|&index| self.anchors[index] as usize).collect(),
            states: self.means.select_columns(&picked) + scatter,
            factor: nearest_factor(&self.dynamics.noise) * temperature,
            dynamics: self.dynamics.clone(),
            rng,
        })
    }
}

struct Walks {
    dynamics: Arc<Successors>,
    anchors: Vec<usize>,
    states: DMatrix<f64>,
    factor: DMatrix<f64>,
    rng: StdRng,
}

impl Ensemble for Walks {
    fn advance(&mut self, _step: &Step) -> DMatrix<f64> {
        self.anchors
            .iter_mut()
            .for_each(|anchor| *anchor = self.dynamics.next_anchor(*anchor, &mut self.rng));
        let noise =
            mul(&self.factor, &standard_normal(self.states.nrows(), self.states.ncols(), &mut self.rng));
        self.states = mul(&self.dynamics.matrix, &self.states)
            + self.dynamics.offsets.select_columns(&self.anchors)
            + noise;
        self.states.clone()
    }
}
