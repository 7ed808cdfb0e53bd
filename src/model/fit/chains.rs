//! Fits a sum of chains to a series: by its spectrum first, and then by the filter's exact likelihood.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::prelude::*;
use rayon::prelude::*;

use super::polish::{Budget, polish};
use super::series::{Series, bridged, filled, on_scales, standard_channels};
use crate::basis::{Basis, Measurement, Units};
use crate::error::Result;
use crate::gaussian::standard_normal;
use crate::generator::{Atlas, LEAST_VARIANCE};
use crate::linalg::{mul, regression, side_by_side};
use crate::model::Settings;
use crate::model::process::{Inputs, Prior, Process, Purpose};
use crate::prior::{Chains, Known, learn_chains};
use crate::sensor::faults::Steps;
use crate::sensor::{Channel, Rare};
use crate::sequence::stretches::{Stretch, spread_out};
use crate::sequence::{Clock, Sequence};

/// The spectrum is taken from about this many values, in stretches long enough for any season that was seen a few times.
const MOST_VALUES: usize = 1 << 20;
const MOST_ROWS: [usize; 2] = [8192, 65_536];
/// Past this share of missing values, the spectrum is taken again with the gaps filled by the first model.
const MANY_GAPS: f64 = 0.05;
/// The frames over which an input's effect may be spread.
const INPUT_LAGS: usize = 8;

/// Chains for every channel that is not an input.
#[derive(Clone)]
pub(super) struct Summed {
    groups: Vec<Arc<Chains>>,
    sensors: Arc<[Channel]>,
    inputs: Option<Arc<Inputs>>,
}

/// The share of values that are missing, in the channel that lacks most.
pub(super) fn missing_share(stretches: &[Sequence]) -> f64 {
    let mut missing = vec![0; stretches[0].width()];
    for stretch in stretches.iter().filter(|stretch| stretch.has_gaps()) {
        let values = stretch.values().to_vec::<f32>();
        values
            .iter()
            .enumerate()
            .filter(|(_, value)| value.is_nan())
            .for_each(|(i, _)| missing[i % stretch.width()] += 1);
    }
    f64::from(missing.into_iter().max().unwrap_or(0))
        / stretches.iter().map(Sequence::len).sum::<usize>() as f64
}

/// The `inputs` of each step of a stretch, from its complete `coordinates`.
pub(super) fn recent_inputs(inputs: &Inputs, coordinates: &DMatrix<f64>) -> DMatrix<f64> {
    let count = inputs.channels.len();
    DMatrix::from_fn(inputs.len(), coordinates.ncols(), |i, t| {
        coordinates[(inputs.channels[i % count], t.saturating_sub(i / count))]
    })
}

/// Finds the direct effect of the `inputs` on each of the `channels`, and takes it out of them. What is
/// left is correlated in time, so it is whitened first, by Cochrane and Orcutt's iteration.
fn remove_inputs(inputs: &mut Inputs, channels: &mut [Vec<Vec<f64>>]) -> Result<()> {
    let stretch = |k: usize| DMatrix::from_fn(channels.len(), channels[0][k].len(), |i, t| channels[i][k][t]);
    let known: Vec<DMatrix<f64>> =
        (0..channels[0].len()).map(|k| recent_inputs(inputs, &stretch(k))).collect();
    let mut effect = DMatrix::zeros(channels.len(), inputs.len());
    for (i, channel) in channels.iter_mut().enumerate().filter(|(i, _)| !inputs.channels.contains(i)) {
        let values: Vec<DMatrix<f64>> =
            channel.iter().map(|values| DMatrix::from_row_slice(1, values.len(), values)).collect();
        let mut memory = 1.0;
        for _ in 0..3 {
            let whitened = |all: &[DMatrix<f64>]| {
                side_by_side(
                    &all.iter()
                        .map(|own| own.columns_range(1..) - own.columns(0, own.ncols() - 1) * memory)
                        .collect::<Vec<_>>(),
                )
            };
            let weights = regression(whitened(&known), whitened(&values))?.0;
            effect.set_row(i, &weights.row(0));
            *channel = values
                .iter()
                .zip(&known)
                .map(|(values, known)| (values - mul(&weights, known)).data.into())
                .collect();
            let all = DVector::from(channel.concat());
            let change = channel
                .iter()
                .flat_map(|left| left.windows(2))
                .map(|pair| (pair[1] - pair[0]).powi(2))
                .sum::<f64>();
            memory = 1.0 - 0.5 * change / (all.len() as f64 * all.variance()).max(1e-300);
        }
    }
    inputs.effect = Some(effect);
    Ok(())
}

/// The smoother's errors on a simulated recording with the gaps of `frames`. Added to the true
/// recording's estimate, they make it a posterior draw (Durbin and Koopman).
fn simulated_errors(process: &Process, frames: &[Measurement]) -> Result<Vec<DVector<f64>>> {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut path = process.run(Purpose::Filtering, None).path(1.0, 1);
    let inputs = vec![0.0; process.input_channels().len()];
    let signals: Vec<DVector<f64>> =
        frames.iter().map(|_| path(&inputs).rows_range(process.atlas.dim()..).into()).collect();
    let deviations = process.atlas.charts[0].noise.map(f64::sqrt);
    let noisy = |(frame, signal): (&Measurement, &DVector<f64>)| {
        let noise = standard_normal(signal.len(), 1, &mut rng).column(0).component_mul(&deviations);
        Measurement::new(signal + noise, frame.visibility.clone())
    };
    let estimates = process.smooth(frames.iter().zip(&signals).map(noisy).collect(), false, None)?;
    Ok(signals.iter().zip(estimates).map(|(signal, estimate)| signal - estimate.coordinates).collect())
}

impl Summed {
    /// From `calm` stretches of the `series`, and the same with their spikes still in them.
    pub fn fit(
        series: &Series,
        units: &Units,
        calm: &[Sequence],
        spiky: &[Sequence],
        settings: &Settings,
        budget: Budget,
    ) -> Result<Self> {
        let rows = (MOST_VALUES / calm[0].width()).clamp(MOST_ROWS[0], MOST_ROWS[1]);
        let chosen = spread_out(&calm.iter().map(Sequence::len).collect::<Vec<_>>(), rows, 1);
        let calm = Stretch::cut(&chosen, calm);
        // Noise of a given size is noise in the input's units.
        let scales = match settings.noise {
            Some(_) => vec![None; calm[0].width()],
            None => series.logarithms(units, &bridged(&calm, units)?),
        };
        let calm = on_scales(&calm, units, &scales)?;
        let spiky = on_scales(&Stretch::cut(&chosen, spiky), units, &scales)?;
        let mut sensors = series.sensors(units, &calm).to_vec();
        sensors.iter_mut().zip(&scales).filter(|own| own.1.is_some()).for_each(|own| own.0.growth = 0.0);
        let fit = |complete: &[Sequence]| {
            Self::from_complete(series, units, [complete, &spiky], &sensors, settings, budget)
        };
        let mut fitted = fit(&bridged(&calm, units)?)?;
        // Filling costs a pass over every row, with about ten numbers of state for each channel.
        let sizes = std::iter::repeat_n(30, sensors.len().div_ceil(3));
        if missing_share(&calm) >= MANY_GAPS && budget.rounds(sizes, calm.iter().map(Sequence::len).sum()) > 0
        {
            fitted = fit(&fitted.fill(units, &calm, true)?)?;
        }
        Arc::make_mut(&mut fitted.sensors)
            .iter_mut()
            .zip(scales)
            .for_each(|(own, scale)| own.logarithm = scale);
        Ok(fitted)
    }

    fn from_complete(
        series: &Series,
        units: &Units,
        [complete, seen]: [&[Sequence]; 2],
        sensors: &[Channel],
        settings: &Settings,
        budget: Budget,
    ) -> Result<Self> {
        settings.progress.check()?;
        let rows: usize = complete.iter().map(Sequence::len).sum();
        let mut channels = standard_channels(complete, units);
        let mut inputs =
            series.known_inputs(units, (rows / (20 * series.inputs.len().max(1))).clamp(1, INPUT_LAGS));
        inputs.iter_mut().try_for_each(|inputs| remove_inputs(inputs, &mut channels))?;
        let mut sensors = sensors.to_vec();
        let steady = |(i, (channel, sensor)): (usize, (Vec<Vec<f64>>, &mut Channel))| {
            let Steps { sizes, fading, steady } = Steps::find(channel, series.resolution(i, units));
            sensor.steps = Rare::counted(&sizes, rows);
            (Known { fading, ..series.known(i, units, settings.noise) }, steady)
        };
        let mut channels: Vec<_> =
            channels.into_par_iter().zip(&mut sensors).enumerate().map(steady).collect();
        channels.retain(|(known, _)| !series.inputs.contains(&known.channel));
        let groups = learn_chains(&channels, Some(&settings.period[..]).filter(|given| !given.is_empty()))?;

        let measure = |stretch: &Sequence| {
            let mut frames = units.measure(stretch);
            let mut recent = Vec::new();
            for (frame, length) in frames.iter_mut().zip(Clock::default().lengths(stretch)) {
                frame.length = length;
                inputs.iter().for_each(|inputs| inputs.take(frame, &mut recent));
            }
            frames
        };
        let (stretches, rounds) = budget
            .share(groups.iter().map(Chains::size), &seen.iter().map(Sequence::len).collect::<Vec<_>>());
        let frames: Vec<Vec<Measurement>> = Stretch::cut(&stretches, seen).iter().map(measure).collect();
        let finish = |group: Chains| {
            settings.progress.check()?;
            let known: Vec<_> =
                group.channels.iter().map(|&i| series.known(i, units, settings.noise)).collect();
            let own = group.channels.iter().map(|&i| sensors[i].clone()).collect();
            polish(group, own, &known, &frames, rounds, rows)
        };
        let mut finished = Vec::new();
        for (group, own) in groups.into_par_iter().map(finish).collect::<Result<Vec<_>>>()? {
            group.channels.iter().zip(own).for_each(|(&i, sensor)| sensors[i] = sensor);
            finished.push(group);
        }
        Ok(Self { groups: finished, sensors: sensors.into(), inputs: inputs.map(Arc::new) })
    }

    /// The variance of each channel's noise.
    pub fn noise(&self) -> DVector<f64> {
        let mut noise = DVector::repeat(self.sensors.len(), LEAST_VARIANCE);
        for group in &self.groups {
            group.channels.iter().zip(&group.noise).for_each(|(&channel, own)| noise[channel] = *own);
        }
        noise
    }

    fn with_axes(&self, axes: &DMatrix<f64>) -> Process {
        let size = self.sensors.len();
        let atlas = Atlas::linear(&DVector::zeros(size), axes, &DMatrix::zeros(size, 0), self.noise());
        let atlas = Atlas {
            freedom: self.groups.iter().map(|group| group.freedom).fold(f64::MAX, f64::min),
            ..atlas
        };
        Process {
            sensors: self.sensors.clone(),
            inputs: self.inputs.clone(),
            ..Process::new(Prior::Chains(self.groups.clone()), atlas, LEAST_VARIANCE)
        }
    }

    /// The process whose latents are the principal coordinates of `basis`.
    pub fn process(&self, basis: &Basis) -> Process {
        self.with_axes(&basis.principal(&DMatrix::identity(basis.len(), basis.len())).transpose())
    }

    /// The process in which angles stay unwrapped, and nothing is asked of the latents.
    fn unwrapped(&self) -> Process {
        let sensors = self.sensors.iter().map(|sensor| Channel { angle: None, ..sensor.clone() }).collect();
        Process { sensors, ..self.with_axes(&DMatrix::zeros(self.sensors.len(), 1)) }
    }

    /// The coordinates of some `stretches`, whose angles are unwrapped, without their noise.
    pub fn denoised(&self, units: &Units, stretches: &[Sequence]) -> Result<Vec<DMatrix<f64>>> {
        let process = self.unwrapped();
        let smooth = |stretch: &Sequence| {
            let estimates = process.smooth(units.measure(stretch), false, None)?;
            Ok(DMatrix::from_columns(&estimates.into_iter().map(|own| own.coordinates).collect::<Vec<_>>()))
        };
        stretches.par_iter().map(smooth).collect()
    }

    /// The `stretches`, whose angles are unwrapped, with their gaps filled by these chains: by their mean
    /// plus sensor noise, or by a posterior draw, which has the spectrum of a complete recording.
    pub fn fill(&self, units: &Units, stretches: &[Sequence], is_drawn: bool) -> Result<Vec<Sequence>> {
        let process = self.unwrapped();
        let smooth = |stretch: &Sequence| {
            let frames = units.measure(stretch);
            let errors = is_drawn.then(|| simulated_errors(&process, &frames)).transpose()?;
            let mut estimates = process.smooth(frames, false, None)?;
            estimates
                .iter_mut()
                .zip(errors.iter().flatten())
                .for_each(|(estimate, error)| estimate.coordinates += error);
            let values = estimates.iter().flat_map(|own| {
                own.coordinates.iter().enumerate().map(|(i, value)| units.mean[i] + units.scale(i) * value)
            });
            stretch.with_values(values.collect::<Vec<_>>())
        };
        let deviations: Vec<f64> =
            self.noise().iter().enumerate().map(|(i, noise)| units.scale(i) * noise.sqrt()).collect();
        filled(stretches, &stretches.par_iter().map(smooth).collect::<Result<Vec<_>>>()?, &deviations)
    }
}
