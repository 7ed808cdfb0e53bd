//! Learns chains from complete channels: each one's seasons and spectrum, then what they share.

use std::collections::BTreeSet;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use rustfft::num_complex::Complex64;

use super::periodogram::{Bands, Changes, Transform, changes_of, response};
use super::seasons::{Line, remove_seasons};
use super::whittle::{Dictionary, Fit};
use super::{Chain, Chains, Role, Shape};
use crate::error::Result;
use crate::linalg::{cholesky, mul, mul_tr, rescaled, solve_cholesky, symmetric_eigen, tr_mul};

/// The strongest lines, whose size and phase may wander about their usual ones.
const MOST_WANDERING: usize = 6;
/// A level or a season that seemed steady may still change by too little to have been seen. It is
/// taken to change just enough that a filter forgets it over this share of the recording.
const MEMORY: f64 = 0.125;
/// A drift must be this many standard errors from zero.
const CLEAR_DRIFT: f64 = 3.0;
/// A level's variance at the start, in units of the channel's own: without a drift, and with one.
const LEVEL_VARIANCE: [f64; 2] = [0.25, 25.0];
/// A step costs time quadratic in a group's state, so groups are kept small.
const LARGEST_GROUP: usize = 8;
const LARGEST_STATE: usize = 128;
/// Channels whose surprises correlate less than this tell each other too little to be worth joining.
const LEAST_CORRELATION: f64 = 0.25;
/// Beside a random walk, channels share only chains that forget this many times over the recording, and so can be told apart.
const FEWEST_LIVES: f64 = 32.0;
const ROUNDS: usize = 24;

/// What is known of a channel beside its values.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    /// Its place in a frame.
    pub channel: usize,
    /// The range in which the variance of its noise lies.
    pub least_noise: f64,
    pub most_noise: f64,
    /// The rate at which its steps die away, if they do.
    pub fading: Option<f64>,
}

/// One channel, fitted alone.
struct Single {
    known: Known,
    lines: Vec<Line>,
    fit: Fit,
    drift: f64,
    amplitudes: Vec<Vec<Complex64>>,
}

impl Single {
    fn variance(&self, entry: usize) -> f64 {
        self.fit.parts.iter().find(|part| part.0 == entry).map_or(0.0, |part| part.1)
    }

    /// The real part of its cross-periodogram with `other`, in each band.
    fn cross(&self, other: &Self, bands: &Bands) -> Vec<f64> {
        bands.average(|index| {
            self.amplitudes.iter().zip(&other.amplitudes).map(|(a, b)| (a[index] * b[index].conj()).re).sum()
        })
    }
}

/// Groups of chains for some channels, from the values of each in each stretch. Seasons have the given
/// `periods`, or those that are found.
pub(crate) fn learn_chains(
    channels: &[(Known, Vec<Vec<f64>>)],
    periods: Option<&[f64]>,
) -> Result<Vec<Chains>> {
    let mut changes: Vec<Changes> = channels.iter().map(|(_, stretches)| changes_of(stretches)).collect();
    let transform = Transform::new(&changes[0], 1);
    let mean = |own: &Changes| own.iter().flatten().sum::<f64>() / transform.total as f64;
    let mut drifts = vec![0.0; channels.len()];
    let mut centre = |changes: &mut [Changes]| {
        for (own, drift) in changes.iter_mut().zip(&mut drifts) {
            let mean = mean(own);
            own.iter_mut().flatten().for_each(|change| *change -= mean);
            *drift += mean;
        }
    };
    centre(&mut changes);
    let lines = remove_seasons(&mut changes, periods);
    centre(&mut changes);

    let mut strongest: Vec<&Line> = lines.iter().flatten().collect();
    strongest.sort_by(|a, b| b.variance.total_cmp(&a.variance));
    let mut peaks: Vec<f64> = Vec::new();
    for line in strongest {
        if peaks.len() < MOST_WANDERING && !peaks.contains(&line.frequency) {
            peaks.push(line.frequency);
        }
    }
    let dictionary = Dictionary::new(Bands::new(&transform, &peaks), transform.longest as f64, &peaks);
    let single = |(((known, _), changes), (lines, drift)): ((&(Known, _), &Changes), (_, f64))| {
        let amplitudes: Vec<_> = transform.amplitudes(changes).collect();
        let power =
            dictionary.bands.average(|index| amplitudes.iter().map(|own| own[index].norm_sqr()).sum());
        let power: Vec<f64> = power.iter().map(|power| power.max(known.least_noise)).collect();
        let fit = dictionary.fit(&power, steadiness(changes));
        // A mean change has the variance of the changes' spectrum near zero, and of the two ends.
        let slowest = fit.spectrum[0] * response(dictionary.bands.frequencies[0]) / transform.total as f64;
        let fast = fit.parts.iter().filter(|part| {
            dictionary.shapes[part.0].is_none_or(|shape| shape.rate * transform.longest as f64 > 2.0)
        });
        let ends = 2.0 * changes.len() as f64 * fast.map(|part| part.1).sum::<f64>()
            / (transform.total as f64).powi(2);
        let drift = if drift.abs() > CLEAR_DRIFT * (slowest + ends).sqrt() { drift } else { 0.0 };
        Single { known: *known, lines, fit, drift, amplitudes }
    };
    let singles: Vec<Single> =
        channels.par_iter().zip(&changes).zip(lines.into_par_iter().zip(drifts)).map(single).collect();
    let join = |members: Vec<usize>| {
        joined(&members.into_iter().map(|i| &singles[i]).collect::<Vec<_>>(), &dictionary, &transform)
    };
    groups(&singles, &dictionary).into_par_iter().map(join).collect()
}

/// The share of their number that `changes` are worth, given that they may come in loud and quiet spells.
fn steadiness(changes: &Changes) -> f64 {
    const SPELL: usize = 32;
    let levels = changes
        .iter()
        .flat_map(|own| own.chunks_exact(SPELL))
        .map(|run| run.iter().map(|change| change * change).sum::<f64>());
    let levels = DVector::from(levels.collect::<Vec<_>>());
    (levels.sum().powi(2) / (levels.len() as f64 * levels.norm_squared())).clamp(0.25, 1.0).min(1.0)
}

/// Joins the channels whose surprises correlate most, while their groups stay small.
fn groups(singles: &[Single], dictionary: &Dictionary) -> Vec<Vec<usize>> {
    let whitened = |single: &Single| {
        let bands =
            dictionary.bands.ranges.iter().zip(&dictionary.bands.frequencies).zip(&single.fit.spectrum);
        let scales: Vec<(usize, f64)> = bands
            .flat_map(|((range, &frequency), own)| {
                range.clone().map(move |index| (index, (own * response(frequency)).sqrt()))
            })
            .collect();
        let values = single.amplitudes.iter().flat_map(|own| {
            scales.iter().flat_map(|&(index, scale)| [own[index].re / scale, own[index].im / scale])
        });
        let values = DVector::from(values.collect::<Vec<_>>());
        &values / values.norm().max(1e-150)
    };
    let surprises = DMatrix::from_columns(&singles.par_iter().map(whitened).collect::<Vec<_>>());
    let correlations = tr_mul(&surprises, &surprises).abs();
    let least = LEAST_CORRELATION.max(4.0 / (surprises.nrows() as f64).sqrt());
    let mut pairs: Vec<(usize, usize)> = (0..singles.len())
        .flat_map(|j| (0..j).map(move |i| (i, j)))
        .filter(|&pair| correlations[pair] > least)
        .collect();
    pairs.sort_by(|&a, &b| correlations[b].total_cmp(&correlations[a]));
    let size = |&i: &usize| {
        1 + 2 * singles[i].lines.len()
            + singles[i]
                .fit
                .parts
                .iter()
                .filter_map(|part| dictionary.shapes[part.0])
                .map(|shape| shape.size())
                .sum::<usize>()
    };
    let mut owners: Vec<usize> = (0..singles.len()).collect();
    let mut groups: Vec<Vec<usize>> = owners.iter().map(|&i| vec![i]).collect();
    for (i, j) in pairs {
        let [keeper, other] = [owners[i], owners[j]];
        let members = || groups[keeper].iter().chain(&groups[other]);
        if keeper != other
            && members().count() <= LARGEST_GROUP
            && members().map(size).sum::<usize>() <= LARGEST_STATE
        {
            let moved = std::mem::take(&mut groups[other]);
            moved.iter().for_each(|&member| owners[member] = keeper);
            groups[keeper].extend(moved);
            groups[keeper].sort_unstable();
        }
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// The loadings of each entry of the dictionary, with the channels independent.
fn apart(
    members: &[&Single],
    dictionary: &Dictionary,
    is_shared: impl Fn(usize) -> bool,
) -> Vec<(usize, DMatrix<f64>)> {
    // White noise, and the briefest chain, through which channels share what is nearly white.
    let always = [0, 1].into_iter().filter(|&entry| entry == 0 || is_shared(entry));
    let entries: BTreeSet<usize> =
        members.iter().flat_map(|single| single.fit.parts.iter().map(|part| part.0)).chain(always).collect();
    let loadings = |entry: usize| {
        let variance = |single: &&Single| {
            // Each channel starts with a little of what the others have, and with some noise.
            let room = single
                .fit
                .spectrum
                .iter()
                .zip(&dictionary.spectra[entry])
                .map(|(all, own)| all / own)
                .fold(f64::INFINITY, f64::min);
            match entry {
                0 => single
                    .variance(0)
                    .max(0.01 * room)
                    .clamp(single.known.least_noise, single.known.most_noise),
                _ => single.variance(entry).max(if is_shared(entry) { 0.05 * room } else { 0.0 }),
            }
        };
        let deviations = DVector::from_iterator(members.len(), members.iter().map(variance).map(f64::sqrt));
        let used: Vec<usize> = (0..members.len()).filter(|&i| deviations[i] > 0.0).collect();
        (entry, DMatrix::from_diagonal(&deviations).select_columns(&used))
    };
    entries.into_iter().map(loadings).collect()
}

/// Raises the matrix form of Whittle's likelihood, S = Σ bₖWₖWₖᵀ, over the noise and the shared loadings W.
fn couple(
    parts: &mut [(usize, DMatrix<f64>)],
    members: &[&Single],
    dictionary: &Dictionary,
    is_shared: impl Fn(usize) -> bool,
) -> Result<()> {
    let size = members.len();
    let counts = &dictionary.bands.counts;
    let crosses: Vec<Vec<f64>> =
        members.iter().flat_map(|a| members.iter().map(|b| a.cross(b, &dictionary.bands))).collect();
    let spectra = DMatrix::from_fn(parts.len(), counts.len(), |k, band| dictionary.spectra[parts[k].0][band]);
    for round in 0..ROUNDS {
        let covariances: Vec<f64> =
            parts.iter().flat_map(|(_, loadings)| Vec::from(mul_tr(loadings, loadings).data)).collect();
        // A column for each band, holding first S, and then 2nS⁻¹ beside 2nS⁻¹IS⁻¹.
        let mut information = mul(&DMatrix::from_vec(size * size, parts.len(), covariances), &spectra);
        let mut scores = information.clone();
        for (band, count) in counts.iter().enumerate() {
            let spectrum = DMatrix::from_column_slice(size, size, information.column(band).as_slice());
            let inverse = solve_cholesky(&cholesky(&spectrum)?, DMatrix::identity(size, size));
            let seen = DMatrix::from_iterator(size, size, crosses.iter().map(|cross| cross[band]));
            scores.column_mut(band).copy_from_slice((&inverse * seen * &inverse * (2.0 * count)).as_slice());
            information.column_mut(band).copy_from_slice((inverse * (2.0 * count)).as_slice());
        }
        let sums = [scores, information].map(|all| mul_tr(&all, &spectra));
        for (k, (entry, loadings)) in
            parts.iter_mut().enumerate().filter(|(_, part)| part.0 == 0 || is_shared(part.0))
        {
            let [scores, information] = sums.each_ref().map(|all| {
                tr_mul(
                    loadings,
                    &(DMatrix::from_column_slice(size, size, all.column(k).as_slice()) * &*loadings),
                )
            });
            if *entry == 0 {
                for (i, Single { known, .. }) in members.iter().enumerate() {
                    let ratio = ((scores[(i, i)] + 1.0) / (information[(i, i)] + 1.0)).sqrt();
                    loadings[(i, i)] =
                        (loadings[(i, i)].powi(2) * ratio).clamp(known.least_noise, known.most_noise).sqrt();
                }
            } else if loadings.ncols() > 0 {
                // The information in a direction is its degrees of freedom. Halfway, those with few are dropped.
                let (freedoms, axes) = symmetric_eigen(&information)?;
                let cost = 2.0 * dictionary.shapes[*entry].map_or(0, |shape| 1 + shape.size()) as f64;
                let is_pruning = (ROUNDS / 2..ROUNDS - 3).contains(&round);
                let kept = axes
                    .columns(0, freedoms.iter().filter(|&&freedom| !is_pruning || freedom > cost).count())
                    .into_owned();
                let [scores, information] = [scores, information].map(|sum| tr_mul(&kept, &(sum * &kept)));
                *loadings = &*loadings
                    * kept
                    * rescaled(
                        &scores,
                        &(information + DMatrix::identity(scores.nrows(), scores.nrows()) * 0.5 * cost),
                    )?;
            }
        }
    }
    Ok(())
}

fn joined(members: &[&Single], dictionary: &Dictionary, transform: &Transform) -> Result<Chains> {
    let is_shared = |entry: usize| {
        let forgets = |shape: Shape| shape.rate * transform.total as f64 > FEWEST_LIVES * shape.order as f64;
        members.len() > 1 && (entry == dictionary.walk || dictionary.shapes[entry].is_some_and(forgets))
    };
    let mut parts = apart(members, dictionary, is_shared);
    if members.len() > 1 {
        couple(&mut parts, members, dictionary, is_shared)?;
    }
    let noise = parts[0].1.map_diagonal(|deviation| deviation * deviation);
    let chain = |(entry, loadings): (usize, DMatrix<f64>)| {
        Some(Chain { shape: dictionary.shapes[entry]?, loadings, period: None, role: Role::Learned })
    };
    let mut chains: Vec<Chain> =
        parts.into_iter().filter(|part| part.1.ncols() > 0).filter_map(chain).collect();
    // A filter's memory is √(background / q) steps, where q = 2 × rate × variance drives the chain.
    let memory = MEMORY * transform.longest as f64;
    for (row, single) in members.iter().enumerate() {
        let alone = |variance: f64| {
            DMatrix::from_fn(members.len(), 1, |i, _| if i == row { variance.sqrt() } else { 0.0 })
        };
        let is_slow = |shape: Shape| shape.frequency == 0.0 && shape.rate * memory < 1.0;
        if !single.fit.parts.iter().any(|part| dictionary.shapes[part.0].is_some_and(is_slow))
            && transform.repeats() < 2.0
        {
            let rate = 1.0 / transform.longest as f64;
            // At higher frequencies, where it would have been seen, it must stay well below the spectrum.
            let own = Shape { order: 1, rate, frequency: 0.0 }.spectrum(&dictionary.bands.frequencies);
            let room = single
                .fit
                .spectrum
                .iter()
                .zip(own)
                .skip(8)
                .map(|(all, own)| 0.1 * all / own)
                .fold(f64::INFINITY, f64::min);
            let loadings = alone(room.min(single.fit.spectrum[0] / (memory * memory * rate)));
            chains.push(Chain {
                shape: Shape { order: 1, rate, frequency: 0.0 },
                loadings,
                period: None,
                role: Role::Assumed,
            });
        }
        chains.extend(single.known.fading.map(|rate| Chain {
            shape: Shape { order: 1, rate, frequency: 0.0 },
            loadings: alone(single.known.least_noise),
            period: None,
            role: Role::Steps,
        }));
        for line in single.lines.iter().filter(|line| line.variance > 0.0) {
            let rate = (line.background.max(single.known.least_noise) / (memory * memory * line.variance))
                .min(1.0 / transform.longest as f64);
            let loadings = alone(line.variance);
            chains.push(Chain {
                shape: Shape { order: 1, rate, frequency: line.frequency },
                loadings,
                period: Some(line.period),
                role: Role::Assumed,
            });
        }
    }
    Ok(Chains {
        channels: members.iter().map(|single| single.known.channel).collect(),
        levels: members.iter().map(|single| LEVEL_VARIANCE[usize::from(single.drift != 0.0)]).collect(),
        drifts: members.iter().map(|single| single.drift).collect(),
        chains,
        noise,
        freedom: 10.0,
        usual: Default::default(),
    })
}
