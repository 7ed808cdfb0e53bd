//! Raises the filter's exact likelihood over a group's variances, and learns its sensors from the same passes.
//!
//! The spectrum knows nothing of gaps, outliers or uneven steps. The backward pass gives the gradient
//! ½(G − N) by any covariance, from which Fellner and Schall's step follows.

use std::sync::Arc;

use faer::MatRef;
use nalgebra::{DMatrix, DVector};

use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::log_student;
use crate::inference::{Direct, Frame, Gradient, Kalman, Pass, Term};
use crate::linalg::{outer, rescaled};
use crate::prior::{Chain, Chains, Known, Role};
use crate::sensor::{Channel, Rare, Tracking, Volatility};
use crate::sequence::stretches::{Stretch, spread_out};
use crate::state_space::Transition;

const MOST_ROUNDS: usize = 24;
const MOST_ROWS: usize = 3000;
const FEWEST_ROWS: usize = 500;
/// Rounds end when one gains fewer nats than this.
const SETTLED: f64 = 0.3;
/// The degrees of freedom that the last estimate of a variance counts for.
const INERTIA: f64 = 1.0;

/// The work that passes may take: rows × (the square of a state's size, plus a fixed cost).
#[derive(Clone, Copy)]
pub(super) struct Budget(f64);

impl Budget {
    pub const FINAL: Self = Self(1e8);
    pub const TRIAL: Self = Self(4e7);

    /// The passes over so many `rows` that it allows, for groups of these `sizes`.
    pub fn rounds(self, sizes: impl Iterator<Item = usize>, rows: usize) -> usize {
        (self.0 / (rows * sizes.map(|size| 1000 + size * size).sum::<usize>()) as f64) as usize
    }

    /// The stretches, of sequences of these `lengths`, on which it is best spent; and the passes over them.
    pub fn share(
        self,
        sizes: impl Iterator<Item = usize> + Clone,
        lengths: &[usize],
    ) -> (Vec<Stretch>, usize) {
        let rows = self.rounds(sizes.clone(), 3).clamp(FEWEST_ROWS, MOST_ROWS).min(lengths.iter().sum());
        (spread_out(lengths, rows, 1), self.rounds(sizes, rows).clamp(1, MOST_ROUNDS))
    }
}

/// The degrees of freedom that best suit `terms`, and the nats that they gain over the `present` ones.
pub(super) fn best_freedom(terms: &[Term], present: f64) -> (f64, f64) {
    let fit = |freedom: f64| {
        terms.iter().map(|term| log_student(0.0, term.seen, freedom)(term.distance)).sum::<f64>()
    };
    let rivals = [3.0, 5.0, 10.0, 30.0, 100.0, 1000.0].map(|freedom| (freedom, fit(freedom)));
    let (freedom, best) =
        rivals.into_iter().fold(rivals[0], |best, rival| if rival.1 > best.1 { rival } else { best });
    (freedom, best - fit(present))
}

/// What passes over some stretches found. G and N are by the state, and by each channel's noise.
struct Found {
    terms: Vec<Term>,
    /// The scores whose outer products make G, one after another.
    scores: Vec<f64>,
    information: DMatrix<f64>,
    noise: Vec<[f64; 2]>,
    /// For each channel: the size of each outlier and step, and each standardised error's square, the last first.
    outliers: Vec<Vec<f64>>,
    steps: Vec<Vec<f64>>,
    squares: Vec<Vec<f64>>,
}

impl Found {
    fn new(group: &Arc<Chains>, sensors: &[Channel], stretches: &[Vec<Measurement>]) -> Result<Self> {
        let count = sensors.len();
        let none = vec![Vec::new(); count];
        let mut found = Self {
            terms: Vec::new(),
            scores: Vec::new(),
            information: DMatrix::zeros(group.size(), group.size()),
            noise: vec![[0.0; 2]; count],
            outliers: none.clone(),
            steps: none.clone(),
            squares: none,
        };
        for frames in stretches {
            let likelihood = Direct::new(DMatrix::from_diagonal(&group.noise), group.freedom, false);
            let tracking = Tracking::new(sensors.into(), false);
            let mut pass = Pass::new(
                Box::new(Kalman::new(group.clone())),
                Box::new(likelihood),
                Some(tracking),
                count,
                true,
            );
            for frame in frames {
                found.terms.push(pass.step(&Frame::of(frame))?);
            }
            let mut frames = frames.iter().rev();
            pass.gradients(group.readout(), |gradient| {
                frames.next().into_iter().for_each(|frame| found.add(&gradient, frame, &group.noise))
            });
        }
        Ok(found)
    }

    fn add(
        &mut self,
        Gradient { node, score, information, smoothing }: &Gradient,
        frame: &Measurement,
        noise: &DVector<f64>,
    ) {
        let Some(account) = &node.account else { return };
        let has_past = node.record.motion.is_some();
        if has_past {
            self.information += *information;
            self.scores.extend_from_slice(score);
            account.explanation.steps.iter().for_each(|step| self.steps[step.channel].push(step.error));
        }
        account
            .explanation
            .outliers
            .iter()
            .for_each(|outlier| self.outliers[outlier.channel].push(outlier.error));
        for (i, sums) in
            self.noise.iter_mut().enumerate().filter(|(i, _)| account.visibility.weight(*i) > 0.0)
        {
            let variance = noise[i] / account.visibility.weight(i);
            sums[0] += variance * smoothing.score[i].powi(2);
            sums[1] += variance * smoothing.information[(i, i)];
            let predicted = &node.record.predicted;
            self.squares[i].push(
                (frame.values[i] - predicted.mean[i]).powi(2)
                    / (predicted.covariance.matrix[(i, i)].max(0.0) + variance),
            );
        }
    }

    /// The `group` after one step. Chains of a `slowest` rate or less keep what the whole spectrum gave them.
    fn improved(&self, group: &Chains, known: &[Known], slowest: f64) -> Result<Chains> {
        let size = group.size();
        let scores = outer(MatRef::from_column_major_slice(&self.scores, size, self.scores.len() / size));
        let chain = |(chain, place): (&Chain, std::ops::Range<usize>)| {
            if chain.role != Role::Learned || chain.shape.rate <= slowest {
                return Ok(chain.clone());
            }
            let noise = chain.shape.noise(Some(1.0));
            let copies = chain.loadings.ncols();
            let [scores, information] = [&scores, &self.information].map(|all| {
                let block = |a: usize, b: usize| {
                    all.view(
                        (place.start + a * noise.nrows(), place.start + b * noise.nrows()),
                        noise.shape(),
                    )
                    .dot(&noise)
                };
                DMatrix::from_fn(copies, copies, block) + DMatrix::identity(copies, copies) * INERTIA
            });
            Ok(Chain { loadings: &chain.loadings * rescaled(&scores, &information)?, ..chain.clone() })
        };
        let noise = DVector::from_fn(known.len(), |i, _| {
            let [score, information] = self.noise[i].map(|sum| sum.max(0.0) + INERTIA);
            (group.noise[i] * (score / information).clamp(0.1, 10.0))
                .clamp(known[i].least_noise, known[i].most_noise)
        });
        Ok(group.with(group.places().map(chain).collect::<Result<_>>()?, noise))
    }
}

/// The `group` and its `sensors` after so many `rounds` over some `stretches` of the `total` rows.
pub(super) fn polish(
    group: Chains,
    mut sensors: Vec<Channel>,
    known: &[Known],
    stretches: &[Vec<Measurement>],
    rounds: usize,
    total: usize,
) -> Result<(Arc<Chains>, Vec<Channel>)> {
    let stretches: Vec<Vec<Measurement>> = stretches
        .iter()
        .map(|frames| frames.iter().map(|frame| frame.select(&group.channels)).collect())
        .collect();
    let rows: usize = stretches.iter().map(Vec::len).sum();
    let mut group = Arc::new(group);
    let mut best = (f64::NEG_INFINITY, group.clone(), sensors.clone());
    for round in 0..rounds {
        let found = Found::new(&group, &sensors, &stretches)?;
        let evidence: f64 = found.terms.iter().map(|term| term.log_evidence).sum();
        for (i, sensor) in sensors.iter_mut().enumerate() {
            if rows == total {
                sensor.outliers = Rare::counted(&found.outliers[i], rows);
            }
            if sensor.steps.was_seen() && rows == total {
                sensor.steps = Rare::counted(&found.steps[i], rows);
            }
            sensor.volatility = Volatility::fit(&found.squares[i].iter().rev().copied().collect::<Vec<_>>());
        }
        let mut judged = (*group).clone();
        judged.freedom = best_freedom(&found.terms, group.freedom).0;
        let gain = evidence - best.0;
        if gain > 0.0 {
            best = (evidence, Arc::new(judged.clone()), sensors.clone());
        }
        // A part of the rows can mend a spectrum that gaps or outliers have spoiled, but cannot better a sound one.
        if gain.abs() < SETTLED
            || (round > 1 && gain < 0.0)
            || (rows < total && round == 1 && gain < 0.01 * rows as f64)
        {
            break;
        }
        group =
            Arc::new(found.improved(&judged, known, if rows < total { 32.0 / rows as f64 } else { 0.0 })?);
    }
    Ok((best.1, best.2))
}
