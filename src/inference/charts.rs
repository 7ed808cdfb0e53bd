//! The update under an atlas: an exact Kalman update in each likely chart, then their mixture.
//!
//! The charts' weights depend on the prediction alone, so the evidence is a true density. Leaving
//! out the least likely charts makes it a lower bound.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;

use super::belief::{Covariance, Estimate, Likelihood, Message, Moments, Reading};
use super::solver::Solver;
use crate::basis::Visibility;
use crate::error::{Error, Result};
use crate::gaussian::factor::{add_product, add_scaled, owned, squared_row_lengths};
use crate::gaussian::{Gaussian, log_student, standard_normal};
use crate::generator::Atlas;
use crate::linalg::{
    Recent, centred, cholesky, columns, log_sum_exp, mul, nearest_factor, outer, product, second_moment,
    side_by_side, smallest, solve_lower, solve_lower_transposed, squared_distance, tr_mul, view,
};

/// A chart whose prior weight is this many nats below the best is not tried.
const IMPLAUSIBLE: f64 = 14.0;
/// A chart with less of the posterior than this is dropped from it.
const NEGLIGIBLE: f64 = 0.01;

/// One chart's share of the posterior, and its posterior of ξ, for z = m + Fξ under the prior N(m, FFᵀ).
struct Part {
    chart: usize,
    share: f64,
    mean: DVector<f64>,
    factor: DMatrix<f64>,
}

struct Mixture {
    parts: Vec<Part>,
    log_evidence: f64,
    /// The frame's squared Mahalanobis distance from the prediction of the best chart.
    distance: f64,
}

/// What the update in a linear atlas needs of one prediction's covariance: (FS)ᵀ, that times the
/// precision, W, and the log-determinant of a frame's covariance.
type Gains = (DMatrix<f64>, DMatrix<f64>, Arc<DMatrix<f64>>, f64);

/// A posterior's covariance, and the solver of its frame if that tells of the scatter.
type Situation = (Arc<Covariance>, Option<Arc<Solver>>);

pub(crate) struct Charts {
    atlas: Arc<Atlas>,
    typical_noise: f64,
    /// Whether estimates keep the factor of their covariance.
    keeps_factor: bool,
    solvers: Recent<Visibility, HashMap<(usize, u64), Arc<Solver>>>,
    gains: Recent<(Arc<Covariance>, Arc<Solver>), Gains>,
    variances: Recent<Situation, DVector<f64>>,
}

impl Charts {
    pub fn new(atlas: Arc<Atlas>, keeps_factor: bool) -> Self {
        Self {
            typical_noise: atlas.typical_noise(),
            atlas,
            keeps_factor,
            solvers: Recent::default(),
            gains: Recent::default(),
            variances: Recent::default(),
        }
    }

    /// The extra noise is moved to the nearest rung of a ladder, so that frames can share a solver.
    fn solver(&mut self, chart: usize, reading: &Reading) -> Result<Arc<Solver>> {
        let fresh = || Ok((reading.visibility.clone(), HashMap::new()));
        let solvers = self.solvers.get(|known| known == reading.visibility, fresh)?;
        if solvers.len() > 4 * self.atlas.charts.len() {
            solvers.clear();
        }
        let rung = (2.0 * (reading.extra / self.typical_noise).ln_1p()).round();
        Ok(match solvers.entry((chart, rung as u64)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let extra = self.typical_noise * (rung / 2.0).exp_m1();
                let solver =
                    Solver::new(&self.atlas.charts[chart], self.atlas.dim(), reading.visibility, extra)?;
                slot.insert(Arc::new(solver)).clone()
            }
        })
    }

    /// The charts worth trying, each with its log prior weight: those that the prior favours, and
    /// those that look most like the frame.
    fn candidates(&self, prior: &Moments, reading: &Reading) -> Result<Vec<(usize, f64)>> {
        let atlas = &self.atlas;
        if atlas.charts.len() == 1 {
            return Ok(vec![(0, 0.0)]);
        }
        let dim = atlas.dim();
        let size = atlas.size();
        let blurred = cholesky(
            &(outer(view(prior.covariance.factor())) + DMatrix::identity(dim, dim) / atlas.locality),
        )?;
        let whitening = solve_lower(&blurred, DMatrix::identity(dim, dim));
        let mean = &whitening * &prior.mean;
        let centres = mul(&whitening, &atlas.centres);
        let costs: Vec<f64> =
            columns(&centres).map(|centre| 0.5 * squared_distance(centre, mean.as_slice())).collect();
        let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
        let plausible: Vec<usize> = (0..costs.len()).filter(|&k| costs[k] <= least + IMPLAUSIBLE).collect();
        let total = log_sum_exp(&plausible.iter().map(|&k| -costs[k]).collect::<Vec<_>>());

        // The fewer the coordinates, the more charts can explain a frame, and the cheaper each is.
        let each = if reading.seen() == 0 { 16 } else { (32 / size).max(3) };
        let best = |cost: &dyn Fn(usize) -> f64| {
            smallest(&plausible.iter().map(|&k| cost(k)).collect::<Vec<_>>(), each)
        };
        let mut chosen = best(&|k| costs[k]);
        if reading.seen() > 0 {
            let distance = reading.visibility.distance_from(reading.values);
            chosen.extend(best(&|k| distance(&atlas.charts[k].columns.as_slice()[..size])));
        }
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen.into_iter().map(|i| (plausible[i], -costs[plausible[i]] - total)).collect())
    }

    fn mixture(&mut self, prior: &Moments, reading: &Reading) -> Result<Mixture> {
        let atlas = self.atlas.clone();
        let identity = || DMatrix::identity(atlas.dim(), atlas.dim());
        let factor = prior.covariance.factor();
        // Within a chart, the prior is multiplied by that chart's weight: ξ = gate η, for η ~ N(drawn, I).
        let gate = solve_lower_transposed(
            &cholesky(&(tr_mul(factor, factor) * atlas.locality + identity()))?,
            identity(),
        );
        let gated = mul(factor, &gate);
        let log_density = log_student(0.0, reading.seen(), atlas.freedom);
        let mut parts = Vec::new();
        let mut distances = Vec::new();
        for (chart, log_weight) in self.candidates(prior, reading)? {
            let mut offset = &prior.mean - atlas.centres.column(chart);
            let drawn = gated.tr_mul(&offset) * -atlas.locality;
            add_product(offset.as_mut_slice(), 1.0, &gated, drawn.as_slice());
            let mut part = Part { chart, share: log_weight, mean: &gate * drawn, factor: gate.clone() };
            let mut distance = 0.0;
            if reading.seen() > 0 {
                let solver = self.solver(chart, reading)?;
                let residual = solver.residual(reading.values, &offset);
                let (narrowing, log_determinant) = solver.narrowing(&gated)?;
                let explained = narrowing.tr_mul(&gated.tr_mul(&residual.information));
                distance = (residual.energy - explained.norm_squared()).max(0.0);
                part.share += log_density(distance) - 0.5 * log_determinant;
                part.factor = mul(&gate, &narrowing);
                add_product(part.mean.as_mut_slice(), 1.0, &part.factor, explained.as_slice());
            }
            parts.push(part);
            distances.push(distance);
        }
        let scores: Vec<f64> = parts.iter().map(|part| part.share).collect();
        let log_evidence = log_sum_exp(&scores);
        if !log_evidence.is_finite() {
            return Err(Error::Numerical(
                "a frame is too far from the model to be scored; check its units".into(),
            ));
        }
        let best = (0..scores.len()).fold(0, |best, k| if scores[k] > scores[best] { k } else { best });
        parts.iter_mut().for_each(|part| part.share = (part.share - log_evidence).exp());
        parts.retain(|part| part.share > NEGLIGIBLE);
        let total: f64 = parts.iter().map(|part| part.share).sum();
        parts.iter_mut().for_each(|part| part.share /= total);
        Ok(Mixture { parts, log_evidence, distance: distances[best] })
    }

    /// With one chart the gains depend on covariances alone, and are kept while those stay.
    fn condition_linear(&mut self, prior: &Moments, reading: &Reading) -> Result<Message> {
        let solver = self.solver(0, reading)?;
        let work = || {
            let (narrowing, log_determinant) = solver.narrowing(prior.covariance.factor())?;
            let root = mul(prior.covariance.factor(), &narrowing).transpose();
            let gains = mul(&root, &solver.precision);
            let information = Arc::new(&solver.precision - tr_mul(&gains, &gains));
            Ok(((prior.covariance.clone(), solver.clone()), (root, gains, information, log_determinant)))
        };
        let is_known = |key: &(_, _)| Arc::ptr_eq(&key.0, &prior.covariance) && Arc::ptr_eq(&key.1, &solver);
        let (root, gains, information, log_determinant) = &*self.gains.get(is_known, work)?;
        let residual = solver.residual(reading.values, &prior.mean);
        let explained = root * &residual.information;
        let distance = (residual.energy - explained.norm_squared()).max(0.0);
        Ok(Message {
            score: residual.information - gains.tr_mul(&explained),
            information: information.clone(),
            log_evidence: log_student(*log_determinant, reading.seen(), self.atlas.freedom)(distance),
            distance,
        })
    }

    /// The mean in one chart, from the posterior mean of the latents; and the solver, if the frame tells of ε.
    fn mean_within(
        &mut self,
        index: usize,
        latent: DVector<f64>,
        reading: &Reading,
    ) -> Result<(Estimate, Option<Arc<Solver>>)> {
        let informed = !self.atlas.scatter_is_noise && reading.seen() > 0;
        let solver = informed.then(|| self.solver(index, reading)).transpose()?;
        let chart = &self.atlas.charts[index];
        let offset = &latent - self.atlas.centres.column(index);
        let mut amounts = [&[1.0], offset.as_slice()].concat();
        // Given the latents, ε has the mean L⁻ᵀHe and the covariance (LLᵀ)⁻¹.
        if let Some(solver) = &solver {
            let scatter = solver.residual(reading.values, &offset).scatter;
            let scatter = DMatrix::from_vec(scatter.len(), 1, scatter.data.into());
            amounts.extend_from_slice(solve_lower_transposed(&solver.factor, scatter).as_slice());
        }
        let mut coordinates = DVector::zeros(chart.noise.len());
        add_product(coordinates.as_mut_slice(), 1.0, &chart.columns, &amounts);
        let amounts = vec![(index, amounts.into())];
        Ok((
            Estimate { latent, coordinates, amounts, noise: chart.noise.clone(), ..Estimate::default() },
            solver,
        ))
    }

    fn with_factor(&self, estimate: Estimate, factor: DMatrix<f64>) -> Estimate {
        Estimate {
            variances: squared_row_lengths(&factor).into(),
            factor: self.keeps_factor.then_some(factor),
            ..estimate
        }
    }

    /// The estimate from a `prior` over the latents that has not seen the frame.
    pub(super) fn estimate_from_prior(
        &mut self,
        prior: &Moments,
        reading: &Reading,
        with_variances: bool,
    ) -> Result<Estimate> {
        let size = self.atlas.size();
        let mut mixture = Estimate {
            latent: DVector::zeros(self.atlas.dim()),
            coordinates: DVector::zeros(size),
            noise: DVector::zeros(size),
            ..Estimate::default()
        };
        let mut means = Vec::new();
        let mut factors = Vec::new();
        for Part { chart, share, mean, factor } in self.mixture(prior, reading)?.parts {
            let (own, solver) =
                self.mean_within(chart, &prior.mean + prior.covariance.factor() * mean, reading)?;
            mixture.latent.axpy(share, &own.latent, 1.0);
            mixture.coordinates.axpy(share, &own.coordinates, 1.0);
            mixture.noise.axpy(share, &own.noise, 1.0);
            mixture.amounts.extend(own.amounts.into_iter().map(|(chart, amounts)| (chart, amounts * share)));
            if with_variances {
                let factor = mul(prior.covariance.factor(), &factor);
                factors.push(factor_within(&self.atlas, chart, &factor, solver.as_deref()) * share.sqrt());
                means.push((own.coordinates, share));
            }
        }
        if !with_variances {
            return Ok(mixture);
        }
        let apart = means.iter().map(|(mean, share)| (mean - &mixture.coordinates) * share.sqrt());
        factors.push(DMatrix::from_columns(&apart.collect::<Vec<_>>()));
        Ok(self.with_factor(mixture, side_by_side(&factors)))
    }
}

/// The factor of the coordinates' covariance in one chart, from that of the latents.
fn factor_within(
    atlas: &Atlas,
    chart: usize,
    factor: &DMatrix<f64>,
    solver: Option<&Solver>,
) -> DMatrix<f64> {
    let dim = atlas.dim();
    let mut columns = owned(view(&atlas.charts[chart].columns).get(.., 1..));
    if let Some(solver) = solver {
        let own = solve_lower(&solver.factor, columns.columns_range(dim..).transpose()).transpose();
        let moved = columns.columns(0, dim) - mul(&own, &solver.overlap);
        columns = side_by_side([&moved, &own]);
    }
    let moved = product(view(&columns).subcols(0, dim), view(factor));
    columns.as_mut_slice()[..moved.len()].copy_from_slice(moved.as_slice());
    columns
}

/// The message that turns `prior` N(m, FFᵀ) into the posterior m + Fξ, for this distribution of ξ.
pub(super) fn message_of(prior: &Moments, standard: &Gaussian, log_evidence: f64, distance: f64) -> Message {
    let identity = DMatrix::identity(standard.dim(), standard.dim());
    let inverse = crate::gaussian::factor::whiten(prior.covariance.factor(), identity.clone());
    let information = tr_mul(&inverse, &mul(&(identity - standard.covariance()), &inverse));
    Message {
        score: inverse.tr_mul(&standard.mean),
        information: Arc::new(information),
        log_evidence,
        distance,
    }
}

impl Likelihood for Charts {
    fn freedom(&self) -> f64 {
        self.atlas.freedom
    }

    fn condition(&mut self, _index: usize, prior: &Moments, reading: &Reading) -> Result<Message> {
        if self.atlas.is_linear() {
            return self.condition_linear(prior, reading);
        }
        let Mixture { parts, log_evidence, distance } = self.mixture(prior, reading)?;
        let mean =
            parts.iter().fold(DVector::zeros(prior.mean.len()), |sum, part| sum + &part.mean * part.share);
        let column = |part: &Part| {
            side_by_side([&part.factor, &DMatrix::from_columns(&[&part.mean - &mean])]) * part.share.sqrt()
        };
        let factor = side_by_side(&parts.iter().map(column).collect::<Vec<_>>());
        Ok(message_of(prior, &Gaussian { mean, factor }, log_evidence, distance))
    }

    fn estimate(
        &mut self,
        posterior: &Moments,
        without: &dyn Fn() -> Moments,
        reading: &Reading,
        with_variances: bool,
    ) -> Result<Estimate> {
        if !self.atlas.is_linear() {
            return self.estimate_from_prior(&without(), reading, with_variances);
        }
        let (mut estimate, solver) = self.mean_within(0, posterior.mean.clone(), reading)?;
        let factor = || factor_within(&self.atlas, 0, posterior.covariance.factor(), solver.as_deref());
        if with_variances && self.keeps_factor {
            return Ok(self.with_factor(estimate, factor()));
        }
        if with_variances {
            let is_known = |key: &(_, Option<Arc<Solver>>)| {
                Arc::ptr_eq(&key.0, &posterior.covariance)
                    && key.1.as_ref().map(Arc::as_ptr) == solver.as_ref().map(Arc::as_ptr)
            };
            let work = || {
                Ok(((posterior.covariance.clone(), solver.clone()), squared_row_lengths(&factor()).into()))
            };
            estimate.variances = self.variances.get(is_known, work)?.clone();
        }
        Ok(estimate)
    }

    fn is_curved(&self) -> bool {
        !self.atlas.is_linear()
    }

    /// In a curved atlas, each draw is taken in its nearest chart.
    fn of_draws(&mut self, _index: usize, draws: &DMatrix<f64>, rng: &mut StdRng) -> Result<Estimate> {
        let atlas = self.atlas.clone();
        if atlas.is_linear() {
            let (mean, offsets) = centred(draws.clone());
            let factor = factor_within(&atlas, 0, &nearest_factor(&second_moment(&offsets)), None);
            let nothing = Visibility::nothing(atlas.size());
            let reading = Reading {
                values: &DVector::zeros(atlas.size()),
                visibility: &nothing,
                extra: 0.0,
                volatility: None,
            };
            let (estimate, _) = self.mean_within(0, mean, &reading)?;
            return Ok(self.with_factor(estimate, factor));
        }
        let share = 1.0 / draws.ncols() as f64;
        let mut estimate = Estimate {
            latent: draws.column_mean(),
            coordinates: DVector::zeros(atlas.size()),
            noise: DVector::zeros(atlas.size()),
            ..Estimate::default()
        };
        let mut totals = DMatrix::zeros(1 + atlas.dim(), atlas.charts.len());
        let mut frames = DMatrix::zeros(atlas.size(), draws.ncols());
        let slots = frames.as_mut_slice().chunks_exact_mut(atlas.size());
        for ((draw, index), slot) in draws.column_iter().zip(atlas.nearest(draws)).zip(slots) {
            let chart = &atlas.charts[index];
            let offset = draw - atlas.centres.column(index);
            // Past the edge of the training frames, a chart is not trusted to extrapolate.
            let known =
                (&offset * (2.0 / (atlas.locality.sqrt() * offset.norm()).max(2.0))).insert_row(0, 1.0);
            add_product(estimate.coordinates.as_mut_slice(), share, &chart.columns, known.as_slice());
            add_scaled(estimate.noise.as_mut_slice(), share, chart.noise.as_slice());
            totals.column_mut(index).axpy(share, &known, 1.0);
            let scatter = standard_normal(chart.columns.ncols() - known.len(), 1, rng);
            add_product(slot, 1.0, &chart.columns, &[known.as_slice(), scatter.as_slice()].concat());
        }
        crate::linalg::translate(&mut frames, -1.0, &estimate.coordinates);
        let used = totals.column_iter().enumerate().filter(|(_, total)| total[0] > 0.0);
        estimate.amounts = used.map(|(chart, total)| (chart, total.into())).collect();
        Ok(self.with_factor(estimate, frames * share.sqrt()))
    }
}
