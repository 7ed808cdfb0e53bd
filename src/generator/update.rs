//! The measurement update under an atlas: an exact Kalman update in each chart, then their mixture.
//!
//! The charts' weights depend on the prediction alone, so the evidence is a true density. Leaving
//! out the least likely charts makes it a lower bound.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use nalgebra::{DMatrix, DVector};

use super::atlas::Atlas;
use super::solver::{Conditioned, Solver};
use crate::basis::{Measurement, Sight};
use crate::error::{Error, Result};
use crate::gaussian::factor::{add_product, add_scaled};
use crate::gaussian::{Gaussian, Settled, log_student};
use crate::linalg::{
    cholesky, log_sum_exp, mul, smallest, solve_lower, solve_lower_transposed, squared_distance,
};
use crate::state_space::Innovation;

/// A chart whose prior weight is this many nats below the best is not tried.
const IMPLAUSIBLE: f64 = 14.0;
/// A chart with less of the posterior than this is dropped from it.
const NEGLIGIBLE: f64 = 0.01;

/// One chart's account of a frame.
pub(super) struct Part {
    pub chart: usize,
    /// Its share of the posterior.
    pub share: f64,
    /// The posterior of ξ, for z = μ + Fξ under the prior N(μ, FFᵀ).
    pub mean: DVector<f64>,
    pub spread: DMatrix<f64>,
}

/// What a frame says, given a prior over its latents.
pub(crate) struct Sighting {
    /// log p(coordinates | prior).
    pub log_evidence: f64,
    /// The squared Mahalanobis distance of the frame from the prediction of the best chart.
    pub distance: f64,
    /// The part of that distance that lies in the latents.
    pub stray: f64,
    pub(super) parts: Vec<Part>,
}

/// Updates beliefs by frames, and keeps what successive frames can share.
pub(crate) struct Updater {
    /// The solvers of whole frames, and those of the last other `sight`.
    solvers: [HashMap<(usize, u64), Solver>; 2],
    sight: Sight,
    typical_noise: f64,
    posterior: Settled<DMatrix<f64>, 2>,
}

impl Updater {
    pub fn new(atlas: &Atlas) -> Self {
        Self {
            solvers: Default::default(),
            sight: Sight::Whole,
            typical_noise: atlas.typical_noise(),
            posterior: Settled::default(),
        }
    }

    /// The state given the frame, as the one Gaussian with the mixture's moments.
    pub fn posterior(&mut self, sighting: &Sighting, prior: &Gaussian) -> Gaussian {
        let (parts, dim) = (&sighting.parts, sighting.parts[0].mean.len());
        let (mut shift, mut columns) = (vec![0.0; dim], Vec::with_capacity(dim * (dim + 1) * parts.len()));
        parts.iter().for_each(|part| add_scaled(&mut shift, part.share, part.mean.as_slice()));
        for part in parts {
            let root = part.share.sqrt();
            columns.extend(part.spread.as_slice().iter().map(|value| root * value));
            columns.extend(part.mean.as_slice().iter().zip(&shift).map(|(own, all)| root * (own - all)));
        }
        let columns = DMatrix::from_vec(dim, columns.len() / dim, columns);
        let factor = self.posterior.get([&columns, &prior.factor], || {
            prior.substitute(&Gaussian::from_columns(DVector::zeros(dim), &columns)).factor
        });
        let mut mean = prior.mean.clone();
        add_product(mean.as_mut_slice(), 1.0, &prior.factor, &shift);
        Gaussian { mean, factor: factor.clone() }
    }

    /// The solver for a frame whose noise exceeds the chart's by the variance `extra`, which is moved
    /// to the nearest rung of a ladder so that frames can share it.
    pub(super) fn solver(
        &mut self,
        atlas: &Atlas,
        chart: usize,
        frame: &Measurement,
        extra: f64,
    ) -> Result<&mut Solver> {
        let partial = frame.sight != Sight::Whole;
        let solvers = &mut self.solvers[usize::from(partial)];
        if partial && self.sight != frame.sight {
            solvers.clear();
            self.sight = frame.sight.clone();
        } else if solvers.len() > 4 * atlas.charts.len() {
            solvers.clear();
        }
        let rung = (2.0 * (extra / self.typical_noise).ln_1p()).round();
        Ok(match solvers.entry((chart, rung as u64)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Solver::new(
                &atlas.charts[chart],
                atlas.dim(),
                &frame.sight,
                self.typical_noise * (rung / 2.0).exp_m1(),
            )?),
        })
    }

    /// The charts worth trying, each with its log prior weight: those that the prior favours, and
    /// those that look most like the frame.
    fn candidates(atlas: &Atlas, prior: &Gaussian, frame: &Measurement) -> Result<Vec<(usize, f64)>> {
        if atlas.charts.len() == 1 {
            return Ok(vec![(0, 0.0)]);
        }
        let (dim, size) = (atlas.dim(), atlas.charts[0].noise.len());
        let blurred = cholesky(&(prior.covariance() + DMatrix::identity(dim, dim) / atlas.locality))?;
        let whitening = solve_lower(&blurred, DMatrix::identity(dim, dim));
        let (centres, mean) = (mul(&whitening, &atlas.centres), &whitening * &prior.mean);
        let costs: Vec<f64> = centres
            .as_slice()
            .chunks_exact(dim)
            .map(|centre| 0.5 * squared_distance(centre, mean.as_slice()))
            .collect();
        let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
        let plausible: Vec<usize> = (0..costs.len()).filter(|&k| costs[k] <= least + IMPLAUSIBLE).collect();
        let total = log_sum_exp(&plausible.iter().map(|&k| -costs[k]).collect::<Vec<_>>());

        let unlikeness = frame.unlikeness();
        let unlike = |k: usize| unlikeness(&atlas.charts[k].columns.as_slice()[..size]);
        // The fewer the coordinates, the more charts can explain a frame, and the cheaper each is.
        let each = if frame.seen() == 0 { 16 } else { (32 / size).max(3) };
        let best = |cost: &dyn Fn(usize) -> f64| {
            smallest(&plausible.iter().map(|&k| cost(k)).collect::<Vec<_>>(), each)
        };
        let mut chosen =
            [best(&|k| costs[k]), if frame.seen() > 0 { best(&unlike) } else { Vec::new() }].concat();
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen.into_iter().map(|i| (plausible[i], -costs[plausible[i]] - total)).collect())
    }

    /// Conditions a `prior` over the latents on a frame, whose noise exceeds the model's by the variance `extra`.
    pub fn sight(
        &mut self,
        atlas: &Atlas,
        prior: &Gaussian,
        frame: &Measurement,
        extra: f64,
    ) -> Result<Sighting> {
        let (dim, seen) = (atlas.dim(), frame.seen());
        let identity = || DMatrix::identity(dim, dim);
        // Within a chart, the prior is multiplied by that chart's weight: ξ = gate η, for η ~ N(drawn, I).
        let gate = (atlas.locality > 0.0)
            .then(|| cholesky(&(prior.factor.tr_mul(&prior.factor) * atlas.locality + identity())))
            .transpose()?
            .map(|root| solve_lower_transposed(&root, identity()));
        let gated = gate.as_ref().map_or_else(|| prior.factor.clone(), |gate| &prior.factor * gate);
        let (mut parts, mut scores, mut best) = (Vec::new(), Vec::new(), (f64::NEG_INFINITY, 0.0, 0.0));
        let log_density = log_student(0.0, seen, atlas.tail);
        for (chart, log_weight) in Self::candidates(atlas, prior, frame)? {
            let mut offset = &prior.mean - atlas.centres.column(chart);
            let drawn = gate.as_ref().map(|_| gated.tr_mul(&offset) * -atlas.locality);
            drawn.iter().for_each(|drawn| add_product(offset.as_mut_slice(), 1.0, &gated, drawn.as_slice()));
            let Conditioned { mut mean, mut spread, distance, log_determinant } = match seen {
                0 => Conditioned {
                    mean: DVector::zeros(dim),
                    spread: identity(),
                    distance: 0.0,
                    log_determinant: 0.0,
                },
                _ => self.solver(atlas, chart, frame, extra)?.condition(frame, &offset, &gated)?,
            };
            if let Some((gate, drawn)) = gate.as_ref().zip(drawn) {
                (mean, spread) = (gate * (mean + drawn), gate * spread);
            }
            let score = log_weight + log_density(distance.max(0.0)) - 0.5 * log_determinant;
            if score > best.0 {
                best = (score, distance, mean.norm_squared());
            }
            parts.push(Part { chart, share: 0.0, mean, spread });
            scores.push(score);
        }
        let log_evidence = log_sum_exp(&scores);
        parts.iter_mut().zip(scores).for_each(|(part, score)| part.share = (score - log_evidence).exp());
        parts.retain(|part| part.share > NEGLIGIBLE);
        let total: f64 = parts.iter().map(|part| part.share).sum();
        if total == 0.0 {
            return Err(Error::Numerical(
                "a frame is too far from the model to be scored; check its units".into(),
            ));
        }
        parts.iter_mut().for_each(|part| part.share /= total);
        Ok(Sighting {
            log_evidence: if seen == 0 { 0.0 } else { log_evidence },
            distance: best.1,
            stray: best.2,
            parts,
        })
    }

    /// What a frame says under a linear atlas, about any prediction whose covariance has this `factor`,
    /// and the log density of the frame as a function of its squared Mahalanobis distance.
    pub fn innovation(
        &mut self,
        atlas: &Atlas,
        factor: &DMatrix<f64>,
        frame: &Measurement,
        extra: f64,
    ) -> Result<(Innovation, impl Fn(f64) -> f64 + use<>)> {
        let (innovation, log_determinant) = self.solver(atlas, 0, frame, extra)?.innovation(frame, factor)?;
        Ok((innovation, log_student(log_determinant, frame.seen(), atlas.tail)))
    }
}
