//! Filtering and forecasting under successor dynamics.
//!
//! The belief is a weight and a mean for each likely anchor. A and the noise do not depend on the
//! anchor, so all share one covariance.

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;

use super::walk::pick;
use super::{LEAP, Record, Successors};
use crate::error::Result;
use crate::gaussian::factor::add_scaled;
use crate::gaussian::{Gaussian, Settled, perturb};
use crate::linalg::{centred, cholesky, mul, mul_tr, second_moment, translate, vectorised};
use crate::state_space::Innovation;

/// An anchor with less weight than this is kept only by chance, and then at this weight.
const FAINT: f64 = 2e-4;
/// The same while no frame is seen. The belief then spreads, and a few hundred anchors stand for it.
const FAINT_UNSEEN: f64 = 2e-3;
/// The anchors to which a leap is tried at each step.
const LEAPS: usize = 8;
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
        vectorised!({
            for ((&anchor, weight), carried) in
                self.anchors.iter().zip(&self.weights).zip(carried.as_slice().chunks(dim))
            {
                for &(to, chance) in
                    dynamics.moves(anchor as usize).iter().filter(|(to, _)| slots[*to as usize] != u32::MAX)
                {
                    let share = weight * f64::from(chance) / arriving[to as usize];
                    add_scaled(&mut merged[slots[to as usize] as usize * dim..][..dim], share, carried);
                }
            }
        });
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
