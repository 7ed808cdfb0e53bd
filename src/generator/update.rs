//! The measurement update under an atlas: an exact Kalman update in each chart, then their mixture.
//!
//! The charts' weights depend on the prediction alone, so the evidence is a true density. Leaving
//! out the least likely charts makes it a lower bound.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use nalgebra::{DMatrix, DVector};

use super::atlas::{Atlas, Chart};
use crate::basis::{Measurement, Sight};
use crate::error::Result;
use crate::gaussian::{Gaussian, log_student};
use crate::linalg::{
    cholesky, log_determinant, log_sum_exp, mul, outer, side_by_side, smallest, solve_lower,
    solve_lower_transposed, tr_mul, translate, view,
};
use crate::state_space::Innovation;

/// A chart whose prior weight is this many nats below the best is not tried.
const IMPLAUSIBLE: f64 = 14.0;
/// A chart with less of the posterior than this is dropped from it.
const NEGLIGIBLE: f64 = 0.01;

/// A chart, for one sight and level of noise. With the rows whitened by the noise, and
/// LLᵀ = I + WᵀW, the precision of a residual is I − HᵀH for H = L⁻¹Wᵀ.
pub(super) struct Solver {
    /// One over the standard deviation of each value's noise.
    sharpness: DVector<f64>,
    mean: DVector<f64>,
    /// [Hᵀ (I − HᵀH)J].
    readers: DMatrix<f64>,
    pub factor: DMatrix<f64>,
    /// HJ.
    pub overlap: DMatrix<f64>,
    /// Jᵀ(I − HᵀH)J, the precision that a frame gives about the latents.
    precision: DMatrix<f64>,
    log_determinant: f64,
}

impl Solver {
    fn new(chart: &Chart, dim: usize, sight: &Sight, extra: f64) -> Result<Self> {
        let own = || chart.noise.map(|noise| (noise + extra).recip());
        let (mut columns, precisions) = match sight {
            Sight::Whole => (chart.columns.clone(), own()),
            Sight::Weighted(weights) => (chart.columns.clone(), own().component_mul(weights)),
            Sight::Mixed(mixing) => (
                mul(mixing, &chart.columns),
                DVector::repeat(mixing.nrows(), (chart.noise.mean() + extra).recip()),
            ),
        };
        let (mean, sharpness) = (columns.column(0).into(), precisions.map(f64::sqrt));
        columns.column_iter_mut().for_each(|mut column| column.component_mul_assign(&sharpness));
        let (slope, spread): (DMatrix<f64>, _) =
            (columns.columns(1, dim).into(), columns.columns_range(1 + dim..).transpose());
        let factor = cholesky(&(outer(view(&spread)) + DMatrix::identity(spread.nrows(), spread.nrows())))?;
        let reader = solve_lower(&factor, spread);
        let overlap = mul(&reader, &slope);
        let informed = &slope - tr_mul(&reader, &overlap);
        // One logarithm serves several factors.
        let log_noise: f64 = precisions
            .as_slice()
            .chunks(6)
            .map(|some| -some.iter().filter(|&&precision| precision > 0.0).product::<f64>().ln())
            .sum();
        Ok(Self {
            precision: tr_mul(&slope, &informed),
            readers: side_by_side([&reader.transpose(), &informed]),
            log_determinant: log_noise + log_determinant(&factor),
            sharpness,
            mean,
            factor,
            overlap,
        })
    }

    pub fn read(&self, frame: &Measurement) -> Reading {
        let residual = (&frame.values - &self.mean).component_mul(&self.sharpness);
        let (read, dim) = (self.readers.tr_mul(&residual), self.precision.nrows());
        let (spread, pull) = read.rows_range_pair(..read.len() - dim, read.len() - dim..);
        Reading {
            energy: residual.norm_squared() - spread.norm_squared(),
            spread: spread.into(),
            pull: pull.into(),
        }
    }
}

/// A frame's whitened residual e from a chart's mean, as He, Jᵀ(I − HᵀH)e and eᵀ(I − HᵀH)e.
pub(super) struct Reading {
    pub spread: DVector<f64>,
    pull: DVector<f64>,
    energy: f64,
}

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

impl Sighting {
    /// The state given the frame, as the one Gaussian with the mixture's moments.
    pub fn posterior(&self, prior: &Gaussian) -> Gaussian {
        let dim = self.parts[0].mean.len();
        let mean = self.parts.iter().fold(DVector::zeros(dim), |sum, part| sum + &part.mean * part.share);
        let mut columns = Vec::with_capacity(dim * (dim + 1) * self.parts.len());
        for part in &self.parts {
            let apart = part.mean.iter().zip(&mean).map(|(own, all)| own - all);
            columns.extend(part.spread.iter().copied().chain(apart).map(|value| value * part.share.sqrt()));
        }
        let inner = Gaussian::from_columns(mean, &DMatrix::from_vec(dim, columns.len() / dim, columns));
        let (leading, mut factor) = (prior.factor.columns(0, dim), prior.factor.clone());
        factor.columns_mut(0, dim).copy_from(&(leading * inner.factor));
        Gaussian { mean: &prior.mean + leading * inner.mean, factor }
    }
}

/// Updates beliefs by frames, and keeps the solvers that successive frames can share.
pub(crate) struct Updater {
    sight: Sight,
    solvers: HashMap<(usize, u64), Solver>,
    typical_noise: f64,
}

impl Updater {
    pub fn new(atlas: &Atlas) -> Self {
        Self { sight: Sight::Whole, solvers: HashMap::new(), typical_noise: atlas.typical_noise() }
    }

    /// The solver for a frame whose noise exceeds the chart's by the variance `extra`, which is moved
    /// to the nearest rung of a ladder so that frames can share it.
    pub(super) fn solver(
        &mut self,
        atlas: &Atlas,
        chart: usize,
        frame: &Measurement,
        extra: f64,
    ) -> Result<&Solver> {
        if self.sight != frame.sight || self.solvers.len() > 4 * atlas.charts.len() {
            self.solvers.clear();
            self.sight = frame.sight.clone();
        }
        let rung = (2.0 * (extra / self.typical_noise).ln_1p()).round();
        Ok(match self.solvers.entry((chart, rung as u64)) {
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
        let mut offsets = atlas.centres.clone();
        translate(&mut offsets, -1.0, &prior.mean);
        let offsets = solve_lower(&blurred, offsets);
        let costs: Vec<f64> = offsets
            .as_slice()
            .chunks(dim)
            .map(|offset| 0.5 * offset.iter().map(|x| x * x).sum::<f64>())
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
        let identity = DMatrix::identity(dim, dim);
        // Within a chart, the prior is multiplied by that chart's weight: ξ ~ N(pull (c − μ), gate gateᵀ).
        let (gate, gated) = if atlas.locality > 0.0 {
            let gate = solve_lower_transposed(
                &cholesky(&(prior.factor.tr_mul(&prior.factor) * atlas.locality + &identity))?,
                identity.clone(),
            );
            (gate.clone(), &prior.factor * gate)
        } else {
            (identity.clone(), prior.factor.clone())
        };
        let (mut parts, mut scores, mut best) = (Vec::new(), Vec::new(), (f64::NEG_INFINITY, 0.0, 0.0));
        for (chart, log_weight) in Self::candidates(atlas, prior, frame)? {
            let solver = self.solver(atlas, chart, frame, extra)?;
            let Reading { energy, pull, .. } = solver.read(frame);
            let offset = &prior.mean - atlas.centres.column(chart);
            let drawn = gated.tr_mul(&offset) * -atlas.locality;
            let offset = offset + &gated * &drawn;

            let left = &pull - &solver.precision * &offset;
            let factor = cholesky(&(tr_mul(&gated, &mul(&solver.precision, &gated)) + &identity))?;
            let spread = solve_lower_transposed(&factor, identity.clone());
            let explained = spread.tr_mul(&gated.tr_mul(&left));
            let distance = energy - offset.dot(&(pull + &left)) - explained.norm_squared();
            let log_determinant = solver.log_determinant + log_determinant(&factor);
            let score = log_weight + log_student(log_determinant, seen, atlas.tail)(distance.max(0.0));
            let mean = &gate * (drawn + &spread * explained);
            if score > best.0 {
                best = (score, distance, mean.norm_squared());
            }
            let spread = if atlas.locality > 0.0 { &gate * spread } else { spread };
            parts.push(Part { chart, share: 0.0, mean, spread });
            scores.push(score);
        }
        let log_evidence = log_sum_exp(&scores);
        parts.iter_mut().zip(scores).for_each(|(part, score)| part.share = (score - log_evidence).exp());
        parts.retain(|part| part.share > NEGLIGIBLE);
        let total: f64 = parts.iter().map(|part| part.share).sum();
        if total == 0.0 {
            return Err(crate::error::Error::Numerical(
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
        let (solver, dim) = (self.solver(atlas, 0, frame, extra)?, atlas.dim());
        let Reading { energy, pull, .. } = solver.read(frame);
        let inner =
            cholesky(&(tr_mul(factor, &mul(&solver.precision, factor)) + DMatrix::identity(dim, dim)))?;
        let spread = solve_lower(&inner, factor.transpose());
        let (gains, explained) = (mul(&spread, &solver.precision), &spread * &pull);
        let innovation = Innovation {
            precision: &solver.precision - tr_mul(&gains, &gains),
            pull: pull - gains.tr_mul(&explained),
            constant: energy - explained.norm_squared(),
            factor: cholesky(&tr_mul(&spread, &spread))?,
        };
        Ok((
            innovation,
            log_student(solver.log_determinant + log_determinant(&inner), frame.seen(), atlas.tail),
        ))
    }
}
