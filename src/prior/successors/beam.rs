//! Filtering, smoothing and sampling under successor dynamics.
//!
//! The belief is a weight and a mean for each likely anchor. A and the noise do not depend on the
//! anchor, so all share one covariance.

use nalgebra::{DMatrix, DVector};

use rand::prelude::*;

use super::{LEAP, Successors};
use crate::error::Result;
use crate::gaussian::factor::add_scaled;
use crate::gaussian::{Gaussian, Settled, perturb};
use crate::linalg::{centred, cholesky, mul, mul_tr, second_moment, tr_mul, translate};
use crate::state_space::Innovation;

/// An anchor with less weight than this is kept only by chance, and then at this weight.
const FAINT: f64 = 2e-4;
/// The same while no frame is seen. The belief then spreads, and a few hundred anchors stand for it.
const FAINT_UNSEEN: f64 = 2e-3;
/// The anchors to which a leap is tried at each step.
const LEAPS: usize = 8;
/// The paths of anchors that the smoother averages.
const PATHS: usize = 48;

#[derive(Clone, Debug)]
pub(crate) struct Beam {
    anchors: Vec<u32>,
    weights: Vec<f64>,
    means: DMatrix<f64>,
    /// The factor of the shared covariance.
    pub factor: DMatrix<f64>,
    predicted: Settled<DMatrix<f64>, 1>,
    faint: f64,
    /// Decides which faint anchors are kept. It is seeded, so a run is repeatable.
    rng: SmallRng,
}

/// One step of the filter, as the smoother needs it.
pub(crate) struct Record {
    anchors: Vec<u32>,
    weights: Vec<f64>,
    /// The predicted covariance.
    covariance: DMatrix<f64>,
    innovation: Innovation,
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

impl Beam {
    /// The belief before the first frame: any anchor.
    pub fn new(dynamics: &Successors) -> Result<Self> {
        Ok(Self {
            anchors: (0..dynamics.anchors.ncols() as u32).collect(),
            weights: dynamics.first_weights(),
            means: dynamics.anchors.clone(),
            factor: cholesky(&dynamics.spread)?,
            predicted: Settled::default(),
            faint: FAINT,
            rng: SmallRng::seed_from_u64(0),
        })
    }

    fn mean(&self) -> DVector<f64> {
        &self.means * DVector::from_column_slice(&self.weights)
    }

    /// The one Gaussian with the belief's moments.
    pub fn collapsed(&self) -> Result<Gaussian> {
        let (mean, mut offsets) = (self.mean(), self.means.clone());
        translate(&mut offsets, -1.0, &mean);
        offsets.column_iter_mut().zip(&self.weights).for_each(|(mut offset, weight)| offset *= weight.sqrt());
        Ok(Gaussian {
            mean,
            factor: cholesky(&(mul_tr(&offsets, &offsets) + mul_tr(&self.factor, &self.factor)))?,
        })
    }

    /// Moves one step on. Hypotheses that arrive at the same anchor merge into their mean.
    pub fn predict(&mut self, dynamics: &Successors) -> Result<()> {
        let (dim, total) = dynamics.anchors.shape();
        let (carried, average) = (mul(&dynamics.matrix, &self.means), &dynamics.matrix * self.mean());
        let mut arriving = vec![0.0; total];
        for (&anchor, weight) in self.anchors.iter().zip(&self.weights) {
            dynamics
                .moves(anchor as usize)
                .iter()
                .for_each(|&(to, chance)| arriving[to as usize] += weight * f64::from(chance));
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
            .inputs
            .select_columns(&anchors.iter().map(|&anchor| anchor as usize).collect::<Vec<_>>());
        let (merged, leaps) = means.as_mut_slice().split_at_mut(survivors * dim);
        leaps.chunks_mut(dim).for_each(|mean| add_scaled(mean, 1.0, average.as_slice()));
        crate::linalg::dispatch(
            #[inline(always)]
            || {
                for ((&anchor, weight), carried) in
                    self.anchors.iter().zip(&self.weights).zip(carried.as_slice().chunks(dim))
                {
                    for &(to, chance) in dynamics
                        .moves(anchor as usize)
                        .iter()
                        .filter(|(to, _)| slots[*to as usize] != u32::MAX)
                    {
                        let share = weight * f64::from(chance) / arriving[to as usize];
                        add_scaled(&mut merged[slots[to as usize] as usize * dim..][..dim], share, carried);
                    }
                }
            },
        );
        let sum: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= sum);
        let widen = || {
            let moved = mul(&dynamics.matrix, &self.factor);
            cholesky(&(mul_tr(&moved, &moved) + &dynamics.noise))
        };
        self.factor = self.predicted.try_get([&self.factor], widen)?.clone();
        (self.anchors, self.weights, self.means) = (anchors, weights, means);

        Ok(())
    }

    /// Takes in a frame, whose `log_density` is a function of its squared Mahalanobis distance.
    /// Returns the log evidence, the posterior mean of that distance, and the smoother's record.
    pub fn update(&mut self, innovation: Innovation, log_density: impl Fn(f64) -> f64) -> (f64, f64, Record) {
        let dim = self.means.nrows();
        let mut scores = -mul(&innovation.precision, &self.means);
        translate(&mut scores, 1.0, &innovation.pull);
        let distance = |(mean, score): (&[f64], &[f64])| {
            (innovation.constant
                - mean
                    .iter()
                    .zip(score)
                    .zip(&innovation.pull)
                    .map(|((mean, score), pull)| mean * (score + pull))
                    .sum::<f64>())
            .max(0.0)
        };
        let distances: Vec<f64> =
            self.means.as_slice().chunks(dim).zip(scores.as_slice().chunks(dim)).map(distance).collect();
        let best = log_density(distances.iter().copied().fold(f64::INFINITY, f64::min));
        self.weights
            .iter_mut()
            .zip(&distances)
            .for_each(|(weight, &distance)| *weight *= (log_density(distance) - best).exp());
        let mass: f64 = self.weights.iter().sum();
        self.weights.iter_mut().for_each(|weight| *weight /= mass);
        let distance = self.weights.iter().zip(&distances).map(|(weight, distance)| weight * distance).sum();

        if innovation.precision.iter().any(|&entry| entry != 0.0) {
            self.faint = FAINT;
        }
        thin(&mut self.weights, self.faint, &mut self.rng);
        let kept: Vec<usize> = (0..self.weights.len()).filter(|&i| self.weights[i] > 0.0).collect();
        let (covariance, sum) = (mul_tr(&self.factor, &self.factor), self.weights.iter().sum::<f64>());
        self.means = self.means.select_columns(&kept) + mul(&covariance, &scores.select_columns(&kept));
        (self.anchors, self.weights) = kept.iter().map(|&i| (self.anchors[i], self.weights[i] / sum)).unzip();
        self.factor = innovation.factor.clone();
        (
            best + mass.ln(),
            distance,
            Record { anchors: self.anchors.clone(), weights: self.weights.clone(), covariance, innovation },
        )
    }

    /// The state at each later step. Only the anchors are drawn, along so many independent `paths`.
    pub fn future<'a>(
        &self,
        dynamics: &'a Successors,
        paths: usize,
    ) -> impl Iterator<Item = Result<Gaussian>> + use<'a> {
        let mut rng = self.rng.clone();
        let picked: Vec<usize> = (0..paths).map(|_| pick(self.weights.iter().copied(), &mut rng)).collect();
        let mut anchors: Vec<usize> = picked.iter().map(|&index| self.anchors[index] as usize).collect();
        let (mut means, mut covariance) =
            (self.means.select_columns(&picked), mul_tr(&self.factor, &self.factor));
        std::iter::repeat_with(move || {
            anchors.iter_mut().for_each(|anchor| *anchor = dynamics.next_anchor(*anchor, &mut rng));
            means = mul(&dynamics.matrix, &means) + dynamics.inputs.select_columns(&anchors);
            covariance = mul_tr(&mul(&dynamics.matrix, &covariance), &dynamics.matrix) + &dynamics.noise;
            let (mean, offsets) = centred(means.clone());
            Ok(Gaussian { mean, factor: cholesky(&(second_moment(&offsets) + &covariance))? })
        })
    }

    /// Draws an anchor and a state.
    pub fn draw(&self, rng: &mut dyn RngCore) -> (usize, DVector<f64>) {
        let index = pick(self.weights.iter().copied(), rng);
        (self.anchors[index] as usize, perturb(self.means.column(index).into(), &self.factor, rng))
    }
}

/// An index drawn in proportion to `weights`, or the first if they are all zero.
fn pick(weights: impl Iterator<Item = f64> + Clone, rng: &mut dyn RngCore) -> usize {
    let mut left = rng.random::<f64>() * weights.clone().sum::<f64>();
    let reached = |weight: f64| {
        left -= weight;
        left < 0.0
    };
    weights.into_iter().position(reached).unwrap_or(0)
}

impl Successors {
    fn next_anchor(&self, anchor: usize, rng: &mut dyn RngCore) -> usize {
        if rng.random_bool(LEAP) {
            return rng.random_range(0..self.anchors.ncols());
        }
        let moves = self.moves(anchor);
        moves[pick(moves.iter().map(|&(_, chance)| chance.into()), rng)].0 as usize
    }

    /// Draws the states that follow an anchor and a state, without end.
    pub fn walk(
        &self,
        (mut anchor, mut state): (usize, DVector<f64>),
        temperature: f64,
        mut rng: StdRng,
    ) -> Result<impl Iterator<Item = DVector<f64>>> {
        let factor = cholesky(&self.noise)? * temperature;
        Ok(std::iter::repeat_with(move || {
            anchor = self.next_anchor(anchor, &mut rng);
            state = perturb(&self.matrix * &state + self.inputs.column(anchor), &factor, &mut rng);
            state.clone()
        }))
    }
}

/// Paths of anchors drawn backwards from the filter's weights: for each step, the anchor of each path.
fn anchor_paths(dynamics: &Successors, records: &[Record]) -> Vec<Vec<usize>> {
    let (total, mut rng) = (dynamics.anchors.ncols(), SmallRng::seed_from_u64(0));
    let mut sources = vec![Vec::new(); total];
    for from in 0..total {
        dynamics
            .moves(from)
            .iter()
            .for_each(|&(to, chance)| sources[to as usize].push((from, f64::from(chance))));
    }
    let (mut paths, mut weights): (Vec<Vec<usize>>, _) = (Vec::new(), vec![0.0; total]);
    for record in records.iter().rev() {
        record
            .anchors
            .iter()
            .zip(&record.weights)
            .for_each(|(&anchor, weight)| weights[anchor as usize] += weight);
        let step = |path: usize| {
            let sources = paths.last().map_or(&[][..], |later: &Vec<usize>| &sources[later[path]]);
            let chances =
                sources.iter().map(|&(from, chance)| weights[from] * chance).chain([LEAP / total as f64]);
            let source = sources.get(pick(chances, &mut rng));
            source.map_or_else(
                || record.anchors[pick(record.weights.iter().copied(), &mut rng)] as usize,
                |source| source.0,
            )
        };
        let anchors = (0..PATHS).map(step).collect();
        paths.push(anchors);
        record.anchors.iter().for_each(|&anchor| weights[anchor as usize] = 0.0);
    }
    paths.reverse();
    paths
}

/// The state at each step given all frames. Given its anchors the model is linear, so each path of
/// anchors takes one Bryson-Frazier pass, and the passes share their gains.
pub(crate) fn smooth_anchored(dynamics: &Successors, records: &[Record]) -> Result<Vec<Gaussian>> {
    let (dim, transition) = (dynamics.dim(), &dynamics.matrix);
    let score = |record: &Record, means: &DMatrix<f64>| {
        let mut scores = -mul(&record.innovation.precision, means);
        translate(&mut scores, 1.0, &record.innovation.pull);
        scores
    };
    let mut predicted: Vec<DMatrix<f64>> = Vec::with_capacity(records.len());
    for (t, anchors) in anchor_paths(dynamics, records).iter().enumerate() {
        predicted.push(match predicted.last() {
            None => dynamics.anchors.select_columns(anchors),
            Some(means) => {
                mul(transition, &(means + mul(&records[t - 1].covariance, &score(&records[t - 1], means))))
                    + dynamics.inputs.select_columns(anchors)
            }
        });
    }
    let (mut scores, mut information) = (DMatrix::zeros(dim, PATHS), DMatrix::zeros(dim, dim));
    let step = |(record, means): (&Record, DMatrix<f64>)| {
        let filtered = mul_tr(&record.innovation.factor, &record.innovation.factor);
        let onward = mul(transition, &filtered);
        let covariance = &filtered - tr_mul(&onward, &mul(&information, &onward));
        let carry = transition - mul(transition, &mul(&record.covariance, &record.innovation.precision));
        scores = score(record, &means) + tr_mul(&carry, &scores);
        information = &record.innovation.precision + tr_mul(&carry, &mul(&information, &carry));
        let (mean, offsets) = centred(means + mul(&record.covariance, &scores));
        Ok(Gaussian { mean, factor: cholesky(&(covariance + second_moment(&offsets)))? })
    };
    let mut states = records.iter().zip(predicted).rev().map(step).collect::<Result<Vec<_>>>()?;
    states.reverse();
    Ok(states)
}
