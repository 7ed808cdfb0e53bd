//! Finds seasons: lines in the spectrum, each with all of its harmonics, which are then taken out.

use std::f64::consts::{PI, TAU};

use rayon::prelude::*;
use rustfft::num_complex::Complex64;

use super::periodogram::{Changes, Transform, response};
use crate::linalg::quantile;

const MOST_SEASONS: usize = 6;
/// A season must be seen to repeat this many times.
const FEWEST_CYCLES: f64 = 3.0;
/// The strongest line may be up to this harmonic of its season: the half day of a week, say.
const HIGHEST_LEAD: usize = 16;
const MOST_HARMONICS: usize = 512;
/// The most lines of one channel.
const MOST_LINES: usize = 96;
/// The nats that a harmonic must gain, and that a new period must gain beyond the cost of searching for it.
const HARMONIC_COST: f64 = 2.5;
const SEASON_COST: f64 = 8.0;

/// One harmonic in one channel.
pub(super) struct Line {
    pub period: f64,
    pub frequency: f64,
    pub variance: f64,
    /// The spectrum of everything else near it.
    pub background: f64,
    amplitudes: Vec<Complex64>,
}

/// One channel's periodogram, and its running median.
struct Peaks {
    power: Vec<f64>,
    background: Vec<f64>,
    /// The grid points that make one resolvable step in frequency.
    bin: usize,
}

impl Peaks {
    fn new(transform: &Transform, changes: &Changes) -> Self {
        let power = transform.power(changes);
        let bin = (transform.resolution() / transform.spacing()).round().max(1.0) as usize;
        // The median of a mean of so many exponentials, by Wilson and Hilferty.
        let median = (1.0 - 1.0 / (9.0 * transform.repeats())).powi(3);
        let mut background = Vec::with_capacity(power.len());
        while background.len() < power.len() {
            let here = background.len();
            // A window that is even about its centre is not biased by a slope.
            let reach = (16 * bin + here / 16).min(here.max(bin));
            let near = power[here.saturating_sub(reach)..power.len().min(here + reach + 1)]
                .iter()
                .step_by(bin.div_ceil(2).max(reach / 64));
            background.extend(std::iter::repeat_n(quantile(near.copied(), 0.5) / median, 1 + reach / 8));
        }
        Self { power, background, bin }
    }

    /// The periodogram over its background. The skirt of a nearby line counts as background.
    fn ratio(&self, index: usize) -> f64 {
        let index = index.min(self.power.len() - 1);
        let ratio = self.power[index] / self.background[index];
        let mut near = self.power.iter().skip(index.saturating_sub(3 * self.bin / 2)).take(3 * self.bin + 1);
        if ratio > 3.0 && near.any(|&other| other > 2.0 * self.power[index]) { 1.0 } else { ratio }
    }
}

/// The periodograms of all channels.
struct Search<'a> {
    transform: &'a Transform,
    peaks: Vec<Peaks>,
}

impl Search<'_> {
    fn index(&self, frequency: f64) -> usize {
        (frequency / self.transform.spacing()).round() as usize
    }

    /// The log likelihood that a line adds where the periodogram is this many times its background.
    fn gain(&self, ratio: f64) -> f64 {
        if ratio > 1.0 { self.transform.repeats() * (ratio - 1.0 - ratio.ln()) } else { 0.0 }
    }

    /// The same for the channel that shows it best, less the cost of picking that channel.
    fn best_gain(&self, index: usize) -> f64 {
        self.gain(self.peaks.iter().map(|peaks| peaks.ratio(index)).fold(0.0, f64::max))
            - (self.peaks.len() as f64).ln()
    }

    fn harmonics(&self, base: f64) -> impl Iterator<Item = f64> + use<> {
        let top = PI + 0.25 * self.transform.resolution();
        (1..=MOST_HARMONICS).map(move |k| k as f64 * base).take_while(move |&frequency| frequency < top)
    }

    /// The top of the peak near `frequency`, by a parabola through the logarithms, and its ratio.
    fn summit(&self, frequency: f64, reach: f64) -> (f64, f64) {
        let last = self.transform.len() - 1;
        let near = self.index((frequency - reach).max(0.0)).clamp(1, last)
            ..=self.index(frequency + reach).clamp(1, last);
        let centre = self.index(frequency).min(last);
        let height = |index: usize| {
            let mirrored = index.min(2 * last - index);
            self.peaks.iter().map(|peaks| peaks.power[mirrored] / peaks.background[centre]).sum::<f64>()
        };
        let top = near.max_by(|&a, &b| height(a).total_cmp(&height(b))).unwrap_or(1);
        let [before, at, after] = [top - 1, top, top + 1].map(|index| height(index).ln());
        let shift = (0.5 * (after - before) / (2.0 * at - before - after).max(1e-12)).clamp(-1.0, 1.0);
        ((top as f64 + shift) * self.transform.spacing(), at.exp())
    }

    /// The `base` frequency as all of its clear harmonics have it, and the standard error of that.
    fn refined(&self, mut base: f64, mut precision: f64) -> (f64, f64) {
        let resolution = self.transform.resolution();
        for k in 1..=self.harmonics(base).count() {
            let reach = 0.5 * resolution;
            let (frequency, ratio) = self.summit(k as f64 * base, reach);
            let is_placed =
                k as f64 / precision.sqrt() < reach && (frequency - k as f64 * base).abs() < reach;
            if is_placed && self.best_gain(self.index(frequency)) > SEASON_COST {
                let own = self.precision(ratio) * (k * k) as f64;
                precision += own;
                base += (frequency / k as f64 - base) * own / precision;
            }
        }
        (base, precision.sqrt().recip())
    }

    /// One over the variance of the frequency of a peak of this `ratio`.
    fn precision(&self, ratio: f64) -> f64 {
        ratio / (0.5 * self.transform.resolution()).powi(2)
    }

    /// The period of the strongest season that has no harmonic among those `taken`.
    fn strongest(&self, taken: &[f64]) -> Option<f64> {
        let resolution = self.transform.resolution();
        let is_free = |frequency: f64| taken.iter().all(|known| (frequency - known).abs() > 3.0 * resolution);
        // What lies close beside a line is that line changing, and not another season.
        let is_apart = |frequency: f64| {
            is_free(frequency) && taken.iter().all(|known| (frequency / known - 1.0).abs() > 0.02)
        };
        let cost = SEASON_COST + (self.transform.longest as f64).ln();
        let candidates = (self.index(FEWEST_CYCLES * resolution)..self.transform.len())
            .map(|index| (index, self.best_gain(index)));
        let clear = candidates
            .filter(|&(index, gain)| gain > cost && is_apart(index as f64 * self.transform.spacing()));
        let clear: Vec<(usize, f64)> = clear.collect();
        // Of the lines that stand out most, the largest is likeliest to be a low harmonic.
        let best = clear.iter().fold(0.0, |best: f64, line| best.max(line.1));
        let size = |index: usize| {
            let power = self
                .peaks
                .iter()
                .filter(|peaks| peaks.ratio(index) > 3.0)
                .map(|peaks| peaks.power[index])
                .sum::<f64>();
            power / response(index as f64 * self.transform.spacing())
        };
        let sized = clear
            .iter()
            .filter(|line| line.1 >= (0.1 * best).min(4.0 * cost))
            .map(|line| (line.0, size(line.0)));
        let (index, _) = sized.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (lead, ratio) = self.summit(index as f64 * self.transform.spacing(), 0.5 * resolution);
        let family = |lead_harmonic: usize| {
            let base = lead / lead_harmonic as f64;
            let (base, error) =
                self.refined(base, self.precision(ratio) * (lead_harmonic * lead_harmonic) as f64);
            // A whole period that the data cannot rule out is far likelier than its neighbours.
            let whole = TAU / (TAU / base).round();
            let chance = 6.0 * error * TAU / (base * base);
            let is_whole = (whole - base).abs() < 3.0 * error && chance < 0.5;
            let base = if is_whole { whole } else { base };
            // No one line may carry a family, and each harmonic that is tried costs a little.
            let worth = |frequency: f64| {
                (self.best_gain(self.index(frequency)) - HARMONIC_COST).clamp(0.0, SEASON_COST) - 0.2
            };
            let gain: f64 = self
                .harmonics(base)
                .take(8 * lead_harmonic)
                .filter(|&frequency| is_free(frequency))
                .map(worth)
                .sum();
            // Two lines may share a base by chance, but hardly one whose period is whole.
            let cost = if is_whole && chance < 0.05 { 0.6 } else { 1.5 } * SEASON_COST;
            (base, gain - if lead_harmonic > 1 { cost } else { 0.0 })
        };
        let leads = (1..=HIGHEST_LEAD).filter(|&k| k == 1 || lead / k as f64 >= FEWEST_CYCLES * resolution);
        leads
            .map(family)
            .reduce(|best, rival| if rival.1 > best.1 { rival } else { best })
            .map(|(base, _)| TAU / base)
    }
}

/// Takes the seasons out of each channel's `changes`, and gives its lines, strongest first. They have
/// the `given` periods, or those that are found.
pub(super) fn remove_seasons(changes: &mut [Changes], given: Option<&[f64]>) -> Vec<Vec<Line>> {
    let transform = &Transform::new(
        &changes[0],
        if changes[0].iter().map(Vec::len).sum::<usize>() < 4096 { 8 } else { 3 },
    );
    let mut lines: Vec<Vec<Line>> = changes.iter().map(|_| Vec::new()).collect();
    let survey = |changes: &[Changes]| Search {
        transform,
        peaks: changes.par_iter().map(|own| Peaks::new(transform, own)).collect(),
    };
    let mut search = survey(changes);
    for season in 0..given.map_or(MOST_SEASONS, <[f64]>::len) {
        let mut taken: Vec<f64> = lines.iter().flatten().map(|line| line.frequency).collect();
        taken.sort_by(f64::total_cmp);
        taken.dedup();
        let Some(period) = given.map_or_else(|| search.strongest(&taken), |given| Some(given[season])) else {
            break;
        };
        // The first round uncovers the background, against which the second sees weaker harmonics.
        for _ in 0..2 {
            let each = changes.par_iter_mut().zip(&mut lines).zip(&search.peaks);
            each.for_each(|((changes, lines), peaks)| {
                for frequency in search.harmonics(TAU / period).map(|frequency| frequency.min(PI)) {
                    let index = search.index(frequency).min(transform.len() - 1);
                    let background = peaks.background[index] / response(frequency);
                    let is_first = given.is_some() && frequency == TAU / period;
                    match lines
                        .iter_mut()
                        .find(|line| (line.frequency - frequency).abs() < transform.resolution())
                    {
                        Some(line) => {
                            let more = transform.remove(changes, line.frequency);
                            line.amplitudes.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
                            line.background = background;
                        }
                        None if is_first || search.gain(peaks.ratio(index)) > HARMONIC_COST => {
                            let amplitudes = transform.remove(changes, frequency);
                            lines.push(Line { period, frequency, variance: 0.0, background, amplitudes });
                        }
                        None => {}
                    }
                }
            });
            search = survey(changes);
        }
    }
    for (lines, changes) in lines.iter_mut().zip(&*changes) {
        for line in &mut *lines {
            let squares = line
                .amplitudes
                .iter()
                .zip(changes)
                .map(|(amplitude, own)| amplitude.norm_sqr() * own.len() as f64);
            line.variance = 0.5 * squares.sum::<f64>() / transform.total as f64 / response(line.frequency);
        }
        lines.sort_by(|a, b| {
            (b.variance / b.background.sqrt()).total_cmp(&(a.variance / a.background.sqrt()))
        });
        lines.truncate(MOST_LINES);
    }
    lines
}
