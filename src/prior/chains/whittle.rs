//! Fits one channel's spectrum as a sum of few chains, by Whittle's likelihood.
//!
//! With B the chains' spectra, v their variances and I the periodogram, the cost is Σ n (ln S + I/S) for
//! S = Bv. Fisher scoring makes each step a least squares problem in v ≥ 0, with weights n/S².

use std::collections::BTreeSet;
use std::f64::consts::PI;
use std::iter::successors;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Shape;
use super::periodogram::Bands;
use crate::linalg::{nonnegative_solution, tr_mul};

/// The nats that each number of the state must gain.
const STATE_COST: f64 = 0.5;
/// The nats that a shape must gain for having been searched for.
const SEARCH_COST: f64 = 5.0;
const MOST_SEARCHED: usize = 8;
/// A level that seems to come back fewer times than this may be a random walk that did so by chance.
/// Mistaking one is costly far ahead, so the return must gain so many nats.
const FEW_RETURNS: f64 = 64.0;
const RETURN_COST: f64 = 2.0;

/// The shapes on offer, and the spectrum of each in some bands. White noise has no shape.
pub(super) struct Dictionary {
    pub bands: Bands,
    pub shapes: Vec<Option<Shape>>,
    pub spectra: Vec<Vec<f64>>,
    /// The shapes from here on are trends, very smooth levels and resonators at any frequency. They
    /// extrapolate boldly, and enough of them could draw any spectrum, so each must prove itself.
    searched: usize,
    /// The entry that stands for a random walk, and the longest stretch.
    pub walk: usize,
    longest: f64,
}

/// Entries of a dictionary with their variances.
#[derive(Clone)]
pub(super) struct Fit {
    pub parts: Vec<(usize, f64)>,
    pub spectrum: Vec<f64>,
    cost: f64,
}

impl Dictionary {
    /// For stretches of up to `longest` steps, whose seasons may wander at these `peaks`.
    pub fn new(bands: Bands, longest: f64, peaks: &[f64]) -> Self {
        let ladder = |first: f64, factor: f64, last: f64| {
            successors(Some(first), move |time| Some(time * factor)).take_while(move |&time| time <= last)
        };
        let level = |order: usize| move |time: f64| Shape { order, rate: time.recip(), frequency: 0.0 };
        // The slowest stands for a random walk.
        let mut shapes: Vec<Shape> =
            ladder(1.0, 3.0, 0.5 * longest).chain([4.0 * longest]).map(level(1)).collect();
        let walk = shapes.len();
        shapes.extend(ladder(1.0, 2.5, longest / 16.0).map(level(2)));
        for &frequency in peaks {
            shapes.extend(ladder(4.0 / frequency, 3.0, longest / 6.0).map(|time| Shape {
                order: 1,
                rate: time.recip(),
                frequency,
            }));
        }
        let searched = 1 + shapes.len();
        shapes.extend([longest / 6.0, longest].map(level(2)));
        shapes.extend(ladder(0.7, 1.4, longest / 16.0).map(level(4)));
        shapes.extend(ladder(2.0, 1.3, longest / 32.0).map(level(6)));
        for width in [0.03, 0.1, 0.3] {
            let frequencies = ladder(4.0 / (width * longest), 1.0 + width, PI);
            shapes.extend(frequencies.flat_map(|frequency| {
                [1, 2].map(|order| Shape { order, rate: order as f64 * width * frequency, frequency })
            }));
        }
        let mut spectra = vec![vec![1.0; bands.frequencies.len()]];
        spectra.par_extend(shapes.par_iter().map(|shape| shape.spectrum(&bands.frequencies)));
        Self {
            bands,
            shapes: [None].into_iter().chain(shapes.into_iter().map(Some)).collect(),
            spectra,
            searched,
            walk,
            longest,
        }
    }

    fn price(&self, entry: usize) -> f64 {
        let size = self.shapes[entry].map_or(0, |shape| 1 + shape.size());
        STATE_COST * size as f64 + if entry >= self.searched { SEARCH_COST } else { 0.0 }
    }

    /// The best variances for some `entries`, from a `guess` at the spectrum.
    fn solve(&self, entries: &[usize], power: &[f64], guess: &[f64], trust: f64, rounds: usize) -> Fit {
        let counts = &self.bands.counts;
        let mut guess = guess.to_vec();
        let mut best = Fit { parts: Vec::new(), spectrum: guess.clone(), cost: f64::INFINITY };
        for _ in 0..rounds {
            let weights: Vec<f64> =
                counts.iter().zip(&guess).map(|(count, guess)| count.sqrt() / guess).collect();
            let design = DMatrix::from_fn(power.len(), entries.len(), |band, k| {
                self.spectra[entries[k]][band] * weights[band]
            });
            let target = DVector::from_fn(power.len(), |band, _| power[band] * weights[band]);
            let variances = nonnegative_solution(&tr_mul(&design, &design), &design.tr_mul(&target));
            let spectrum: Vec<f64> = (&design * &variances)
                .iter()
                .zip(&weights)
                .map(|(value, weight)| (value / weight).max(1e-30))
                .collect();
            let parts: Vec<(usize, f64)> =
                entries.iter().copied().zip(variances.iter().copied()).filter(|part| part.1 > 0.0).collect();
            let misfit: f64 = spectrum
                .iter()
                .zip(power)
                .zip(counts)
                .map(|((own, power), count)| count * (own.ln() + power / own))
                .sum();
            let cost = trust * misfit + parts.iter().map(|part| self.price(part.0)).sum::<f64>();
            // Half steps keep the weights from swinging.
            guess.iter_mut().zip(&spectrum).for_each(|(guess, own)| *guess = (*guess * own).sqrt());
            if cost < best.cost {
                best = Fit { parts, spectrum, cost };
            }
        }
        best
    }

    /// Of the searched resonators, or else levels, the one along which the likelihood rises most steeply.
    fn most_promising(&self, power: &[f64], spectrum: &[f64], is_resonator: bool) -> Option<usize> {
        let weights: Vec<[f64; 2]> = spectrum
            .iter()
            .zip(power)
            .zip(&self.bands.counts)
            .map(|((own, power), count)| [count / (own * own), power - own])
            .collect();
        let score = |entry: usize| {
            let terms = self.spectra[entry].iter().zip(&weights);
            let [slope, curve] = terms.fold([0.0; 2], |[slope, curve], (own, [weight, excess])| {
                [slope + weight * own * excess, curve + weight * own * own]
            });
            (entry, slope / curve.sqrt())
        };
        (self.searched..self.shapes.len())
            .filter(|&entry| self.shapes[entry].is_some_and(|shape| (shape.frequency > 0.0) == is_resonator))
            .map(score)
            .filter(|(_, score)| *score > 2.0)
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|best| best.0)
    }

    /// The likelihood counts for this share of itself, which is its `trust`.
    pub fn fit(&self, power: &[f64], trust: f64) -> Fit {
        let near = |band: usize| &power[band.saturating_sub(2)..power.len().min(band + 3)];
        let guess: Vec<f64> =
            (0..power.len()).map(|band| near(band).iter().sum::<f64>() / near(band).len() as f64).collect();
        let mut entries: Vec<usize> = (0..self.searched).collect();
        let mut best = self.solve(&entries, power, &guess, trust, 8);
        for _ in 0..MOST_SEARCHED {
            let with = |entry: usize| {
                (entry, self.solve(&[&entries[..], &[entry]].concat(), power, &best.spectrum, trust, 6))
            };
            let rivals = [false, true]
                .into_iter()
                .filter_map(|kind| self.most_promising(power, &best.spectrum, kind))
                .map(with);
            let Some((entry, rival)) =
                rivals.min_by(|a, b| a.1.cost.total_cmp(&b.1.cost)).filter(|rival| rival.1.cost < best.cost)
            else {
                break;
            };
            entries.push(entry);
            best = rival;
        }
        let best = self.pruned(best, power, trust);
        let returns = |&entry: &usize| {
            let is_slow = |shape: Shape| shape.frequency == 0.0 && shape.rate * self.longest < FEW_RETURNS;
            entry != self.walk && entry < self.searched && self.shapes[entry].is_some_and(is_slow)
        };
        if !best.parts.iter().any(|part| returns(&part.0)) {
            return best;
        }
        let rest = best.parts.iter().map(|part| part.0).filter(|entry| !returns(entry));
        let entries: Vec<usize> = BTreeSet::from_iter(rest.chain([0, self.walk])).into_iter().collect();
        let walking = self.pruned(self.solve(&entries, power, &best.spectrum, trust, 6), power, trust);
        if walking.cost < best.cost + RETURN_COST { walking } else { best }
    }

    /// The `best` fit so far, less the parts that do not earn their price.
    fn pruned(&self, mut best: Fit, power: &[f64], trust: f64) -> Fit {
        loop {
            let without = |&(dropped, _): &(usize, f64)| {
                let rest =
                    best.parts.iter().map(|part| part.0).filter(|&entry| entry != dropped && entry > 0);
                self.solve(&[0].into_iter().chain(rest).collect::<Vec<_>>(), power, &best.spectrum, trust, 3)
            };
            let rivals = best.parts.iter().filter(|part| part.0 > 0).map(without);
            match rivals.min_by(|a, b| a.cost.total_cmp(&b.cost)).filter(|rival| rival.cost < best.cost) {
                Some(rival) => best = rival,
                None => return best,
            }
        }
    }
}
