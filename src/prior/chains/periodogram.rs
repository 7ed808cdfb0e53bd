//! Periodograms of a channel's changes from step to step.
//!
//! Taking changes flattens a wandering signal's spectrum, and a Hann window keeps what is left from leaking.

use std::f64::consts::{PI, TAU};
use std::ops::Range;
use std::sync::Arc;

use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

/// A channel's changes, in each stretch of the recording.
pub(super) type Changes = Vec<Vec<f64>>;

pub(super) fn changes_of(stretches: &[Vec<f64>]) -> Changes {
    stretches.iter().map(|values| values.windows(2).map(|pair| pair[1] - pair[0]).collect()).collect()
}

/// The factor by which taking changes multiplies a spectrum.
pub(super) fn response(frequency: f64) -> f64 {
    4.0 * (0.5 * frequency).sin().powi(2)
}

/// The transform of stretches of given lengths, on one grid of frequencies.
pub(super) struct Transform {
    windows: Vec<Vec<f64>>,
    fft: Arc<dyn Fft<f64>>,
    /// The longest stretch, whose length sets the resolution, and all of them together.
    pub longest: usize,
    pub total: usize,
}

impl Transform {
    /// The grid has at least `fineness` frequencies for each that can be resolved.
    pub fn new(changes: &Changes, fineness: usize) -> Self {
        let longest = changes.iter().map(Vec::len).max().unwrap_or(1);
        let total: usize = changes.iter().map(Vec::len).sum();
        let window = |own: &Vec<f64>| {
            let hann: Vec<f64> =
                (0..own.len()).map(|t| (PI * (t as f64 + 0.5) / own.len() as f64).sin().powi(2)).collect();
            // Each stretch then counts by its length, and white noise keeps its variance.
            let scale = (own.len() as f64 / total as f64 / hann.iter().map(|w| w * w).sum::<f64>()).sqrt();
            hann.into_iter().map(|weight| weight * scale).collect()
        };
        let fft = FftPlanner::new().plan_fft_forward((fineness * longest).next_power_of_two().max(8));
        Self { windows: changes.iter().map(window).collect(), fft, longest, total }
    }

    /// The spacing of the grid, in radians a step.
    pub fn spacing(&self) -> f64 {
        TAU / self.fft.len() as f64
    }

    /// The least difference in frequency that can be resolved.
    pub fn resolution(&self) -> f64 {
        TAU / self.longest as f64
    }

    /// The number of frequencies from 0 to π.
    pub fn len(&self) -> usize {
        self.fft.len() / 2 + 1
    }

    /// The number of periodograms of the longest stretch that the whole is worth.
    pub fn repeats(&self) -> f64 {
        self.total as f64 / self.longest as f64
    }

    /// The mean of some `values` along the stretches, with the weight that a periodogram gives each moment.
    pub fn mean(&self, values: &[Vec<f64>]) -> f64 {
        let pairs = values.iter().zip(&self.windows).flat_map(|(values, window)| values.iter().zip(window));
        pairs.map(|(value, weight)| value * weight * weight).sum()
    }

    /// The transform of each stretch.
    pub fn amplitudes<'a>(&'a self, changes: &'a Changes) -> impl Iterator<Item = Vec<Complex64>> {
        changes.iter().zip(&self.windows).map(|(changes, window)| {
            let mut values: Vec<Complex64> =
                changes.iter().zip(window).map(|(change, weight)| (change * weight).into()).collect();
            values.resize(self.fft.len(), 0.0.into());
            self.fft.process(&mut values);
            values.truncate(self.len());
            values
        })
    }

    pub fn power(&self, changes: &Changes) -> Vec<f64> {
        let mut power = vec![1e-30; self.len()];
        for amplitudes in self.amplitudes(changes) {
            power.iter_mut().zip(amplitudes).for_each(|(sum, amplitude)| *sum += amplitude.norm_sqr());
        }
        power
    }

    /// Takes the wave of this `frequency` out of each stretch, and gives its complex amplitude there.
    pub fn remove(&self, changes: &mut Changes, frequency: f64) -> Vec<Complex64> {
        let turn = Complex64::cis(frequency);
        let phases = || std::iter::successors(Some(Complex64::from(1.0)), move |phase| Some(phase * turn));
        // At π a wave is its own mirror image.
        let sides = if PI - frequency < 0.5 * self.resolution() { 1.0 } else { 2.0 };
        let remove = |(changes, window): (&mut Vec<f64>, &Vec<f64>)| {
            let terms = changes
                .iter()
                .zip(window)
                .zip(phases())
                .map(|((change, weight), phase)| phase.conj() * (change * weight));
            let amplitude = terms.sum::<Complex64>() * sides / window.iter().sum::<f64>();
            changes.iter_mut().zip(phases()).for_each(|(change, phase)| *change -= (amplitude * phase).re);
            amplitude
        };
        changes.iter_mut().zip(&self.windows).map(remove).collect()
    }
}

/// Runs of frequencies over which a periodogram is averaged: narrow near zero and near each of some peaks.
pub(super) struct Bands {
    pub ranges: Vec<Range<usize>>,
    pub frequencies: Vec<f64>,
    /// The number of independent complex values in each.
    pub counts: Vec<f64>,
}

impl Bands {
    pub fn new(transform: &Transform, peaks: &[f64]) -> Self {
        let spacing = transform.spacing();
        let mut ranges = Vec::new();
        let mut start = ((transform.resolution() / spacing).round() as usize).min(transform.len() - 1);
        while start < transform.len() {
            let here = start as f64 * spacing;
            let nearest = peaks.iter().fold(here / 8.0, |nearest, peak| nearest.min((here - peak).abs()));
            let width = ((nearest / 4.0).min(PI / 128.0) / spacing).max(1.0) as usize;
            ranges.push(start..transform.len().min(start + width));
            start += width;
        }
        // The window halves the number of independent values.
        let each = 0.5 * transform.repeats() * spacing / transform.resolution();
        Self {
            frequencies: ranges
                .iter()
                .map(|range| 0.5 * (range.start + range.end - 1) as f64 * spacing)
                .collect(),
            counts: ranges.iter().map(|range| each * range.len() as f64).collect(),
            ranges,
        }
    }

    /// In each band, the mean of `power` at each index, as the spectrum of the values and not of their changes.
    pub fn average(&self, power: impl Fn(usize) -> f64) -> Vec<f64> {
        let mean = |(range, &frequency): (&Range<usize>, &f64)| {
            range.clone().map(&power).sum::<f64>() / range.len() as f64 / response(frequency)
        };
        self.ranges.iter().zip(&self.frequencies).map(mean).collect()
    }
}
