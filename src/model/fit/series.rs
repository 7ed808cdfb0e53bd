//! A series' channels before any model: which are inputs or angles, and what their sensors are like.

use std::sync::Arc;

use nalgebra::DVector;
use rand::prelude::*;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::basis::Units;
use crate::error::{Error, Result};
use crate::generator::LEAST_VARIANCE;
use crate::linalg::quantile;
use crate::model::Settings;
use crate::model::process::Inputs;
use crate::prior::{Known, likeliest_logarithm};
use crate::sensor::{Channel, Logarithm, Rare, Survey, faults, unwrap_angle};
use crate::sequence::gaps::interpolated;
use crate::sequence::{Sequence, find_columns};

/// A channel is surveyed in this many stretches of this many rows at most.
const SURVEYED: [usize; 2] = [64, 1024];
/// In units of a channel's variance. Below this, rounding would spoil the filter's covariances.
const LEAST_NOISE: f64 = 1e-12;

pub(super) struct Series {
    /// With angles unwrapped, and with doubtful and gross values missing.
    pub sequences: Vec<Sequence>,
    /// The same without their spikes.
    pub calm: Vec<Sequence>,
    pub inputs: Vec<usize>,
    surveys: Vec<Survey>,
    /// For each channel, the size of each spike; none if spikes are its signal.
    spikes: Vec<Option<Vec<f64>>>,
}

/// Each channel of each sequence.
fn channels_of(sequences: &[Sequence]) -> Vec<Vec<Vec<f64>>> {
    let width = sequences[0].width();
    let values: Vec<Vec<f64>> = sequences.iter().map(|sequence| sequence.values().to_vec()).collect();
    let channel = |i: usize| {
        values.iter().map(|values| values.iter().skip(i).step_by(width).copied().collect()).collect()
    };
    (0..width).into_par_iter().map(channel).collect()
}

/// The same, in the model's units.
pub(super) fn standard_channels(sequences: &[Sequence], units: &Units) -> Vec<Vec<Vec<f64>>> {
    let mut channels = channels_of(sequences);
    for (i, channel) in channels.iter_mut().enumerate() {
        channel.iter_mut().flatten().for_each(|value| *value = units.standard(i, *value));
    }
    channels
}

/// The `stretches` that the model's units take to each channel's logarithmic scale, where it has one.
pub(super) fn on_scales(
    stretches: &[Sequence],
    units: &Units,
    scales: &[Option<Logarithm>],
) -> Result<Vec<Sequence>> {
    let mut channels = channels_of(stretches);
    for (i, (channel, scale)) in channels.iter_mut().zip(scales).enumerate() {
        for (value, scale) in channel.iter_mut().flatten().zip(scale.iter().cycle()) {
            *value = units.mean[i] + units.scale(i) * scale.apply(units.standard(i, *value));
        }
    }
    from_channels(&channels, stretches)
}

fn from_channels(channels: &[Vec<Vec<f64>>], like: &[Sequence]) -> Result<Vec<Sequence>> {
    let sequence = |(k, like): (usize, &Sequence)| {
        like.with_values(
            (0..like.len())
                .flat_map(|t| channels.iter().map(move |channel| channel[k][t]))
                .collect::<Vec<_>>(),
        )
    };
    like.iter().enumerate().map(sequence).collect()
}

impl Series {
    pub fn new(given: &[Sequence], settings: &Settings) -> Result<Self> {
        let first = &given[0];
        let names = first
            .source
            .channels
            .as_deref()
            .map_or_else(|| vec![String::new(); first.width()], <[_]>::to_vec);
        let inputs = find_columns(&settings.inputs, &names, first.name())?;
        let angles = find_columns(&settings.angles, &names, first.name())?;
        if inputs.len() == first.width() {
            return Err(Error::Usage(format!(
                "--inputs names every channel of {}, which leaves none to model",
                first.name()
            )));
        }
        let mut channels = channels_of(&given.iter().map(Sequence::trusted).collect::<Result<Vec<_>>>()?);
        let survey = |(i, channel): (usize, &mut Vec<Vec<f64>>)| {
            let pieces: Vec<&[f64]> = channel.iter().flat_map(|values| values.chunks(SURVEYED[1])).collect();
            let stride = channel.iter().map(Vec::len).sum::<usize>().div_ceil(SURVEYED[0] * SURVEYED[1]);
            let seen: Vec<f64> = pieces
                .into_iter()
                .step_by(stride)
                .flatten()
                .copied()
                .filter(|value| !value.is_nan())
                .collect();
            let is_input = inputs.contains(&i);
            let survey = Survey::new(
                &seen,
                (is_input || !angles.is_empty()).then(|| !is_input && angles.contains(&i)),
            );
            for values in channel.iter_mut().filter(|_| !is_input) {
                let mut last = None;
                for value in values.iter_mut().filter(|value| !value.is_nan()) {
                    match survey.angle {
                        Some([_, turn]) => {
                            *value = *last.insert(unwrap_angle(*value, last.unwrap_or(*value), turn))
                        }
                        None if survey.is_gross(*value, last) => *value = f64::NAN,
                        None => last = Some(*value),
                    }
                }
            }
            survey
        };
        let surveys = channels.par_iter_mut().enumerate().map(survey).collect();
        let sequences = from_channels(&channels, given)?;
        let calm = |(i, channel): (usize, &mut Vec<Vec<f64>>)| {
            let mut sizes = Vec::new();
            for values in channel.iter_mut().filter(|_| !inputs.contains(&i)) {
                for t in faults::spikes(values)? {
                    let spike = std::mem::replace(&mut values[t], f64::NAN);
                    sizes.extend(
                        values[..t].iter().rfind(|value| !value.is_nan()).map(|before| spike - before),
                    );
                }
            }
            Some(sizes)
        };
        let spikes = channels.par_iter_mut().enumerate().map(calm).collect();
        Ok(Self { calm: from_channels(&channels, given)?, sequences, inputs, surveys, spikes })
    }

    /// The known inputs, of which a step reads so many frames.
    pub fn known_inputs(&self, units: &Units, lags: usize) -> Option<Inputs> {
        let log_scales = self.inputs.iter().map(|&input| units.scale(input).ln()).collect();
        (!self.inputs.is_empty()).then(|| Inputs {
            channels: self.inputs.clone(),
            log_scales,
            lags,
            effect: None,
        })
    }

    /// Each channel's sensor, as far as calm `stretches` show it without a model.
    pub fn sensors(&self, units: &Units, stretches: &[Sequence]) -> Arc<[Channel]> {
        let rows = self.calm.iter().map(Sequence::len).sum();
        let sensor = |(i, values): (usize, Vec<Vec<f64>>)| {
            let survey = &self.surveys[i];
            let scale = units.scale(i);
            let zero = units.standard(i, 0.0);
            let may_count =
                survey.is_nonnegative && survey.states.is_empty() && survey.angle.is_none() && zero < 0.0;
            let grows = may_count && faults::grows(&values, 0.0);
            let spikes: Vec<f64> = self.spikes[i].iter().flatten().map(|size| size / scale).collect();
            Channel {
                spread: values
                    .iter()
                    .flatten()
                    .fold(1.0, |most: f64, &value| most.max(0.25 * units.standard(i, value).abs())),
                is_spiky: self.spikes[i].is_none(),
                outliers: Rare::counted(&spikes, rows),
                growth: if grows { -zero.recip() } else { 0.0 },
                floor: (grows || (may_count && survey.rests_at_zero)).then_some(zero),
                angle: survey.angle.map(|[least, turn]| [units.standard(i, least), turn / scale]),
                states: survey.states.iter().map(|&state| units.standard(i, state)).collect(),
                ..Channel::default()
            }
        };
        channels_of(stretches).into_par_iter().enumerate().map(sensor).collect::<Vec<_>>().into()
    }

    /// The logarithmic scale of each channel that has one, from `complete` stretches.
    pub fn logarithms(&self, units: &Units, complete: &[Sequence]) -> Vec<Option<Logarithm>> {
        let find = |(i, stretches): (usize, Vec<Vec<f64>>)| {
            let Survey { states, angle, rests_at_zero, .. } = &self.surveys[i];
            let is_free = states.is_empty() && angle.is_none() && !rests_at_zero && !self.inputs.contains(&i);
            is_free.then(|| likeliest_logarithm(&stretches, units.standard(i, 0.0))).flatten()
        };
        standard_channels(complete, units).into_par_iter().enumerate().map(find).collect()
    }

    /// The range of a channel's noise, whose standard deviation may be `given`.
    pub fn known(&self, channel: usize, units: &Units, given: Option<f64>) -> Known {
        let standard = |deviation: f64| (deviation / units.scale(channel)).powi(2);
        let survey = &self.surveys[channel];
        // Rounding to a grid is noise of a twelfth of its square.
        let least_noise = match given {
            Some(given) => standard(given).max(LEAST_NOISE),
            None if survey.states.is_empty() => (standard(survey.resolution) / 12.0).max(LEAST_NOISE),
            None => LEAST_VARIANCE,
        };
        Known { channel, least_noise, most_noise: given.map_or(f64::MAX, |_| least_noise), fading: None }
    }

    /// The size below which a change of this channel is only rounding, in the model's units.
    pub fn resolution(&self, channel: usize, units: &Units) -> f64 {
        let survey = &self.surveys[channel];
        if survey.states.is_empty() { survey.resolution / units.scale(channel) } else { 0.0 }
    }
}

/// The other channel whose changes best predict those of channel `own` between the rows where that was
/// `seen`, and the slope; none unless it explains much of them. All `lines` are complete.
fn partner(own: usize, seen: &[f64], lines: &[Vec<f64>]) -> Option<(usize, f64)> {
    const MOST_CHANGES: usize = 512;
    const LEAST_SHARE: f64 = 0.4;
    let rows: Vec<usize> = (0..seen.len()).filter(|&t| !seen[t].is_nan()).collect();
    let pairs: Vec<&[usize]> = rows.windows(2).step_by(1 + rows.len() / MOST_CHANGES).collect();
    let changes = |line: &[f64]| {
        DVector::from_iterator(pairs.len(), pairs.iter().map(|pair| line[pair[1]] - line[pair[0]]))
    };
    let ours = changes(seen);
    let explained = |other: usize| {
        let theirs = changes(&lines[other]);
        let slope = ours.dot(&theirs) / theirs.norm_squared();
        (slope * ours.dot(&theirs) / ours.norm_squared(), other, slope)
    };
    let clear = (0..lines.len())
        .filter(|&other| other != own && pairs.len() > 8)
        .map(explained)
        .filter(|fit| fit.0 > LEAST_SHARE);
    clear.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other, slope)| (other, slope))
}

/// The `stretches` with a first guess in their gaps: what a partner channel says, plus a straight line
/// through what it leaves, made as rough as the values that were seen.
pub(super) fn bridged(stretches: &[Sequence], units: &Units) -> Result<Vec<Sequence>> {
    if !stretches.iter().any(Sequence::has_gaps) {
        return Ok(stretches.to_vec());
    }
    let lined = |stretches: &[Sequence]| -> Result<_> {
        Ok(channels_of(
            &stretches
                .iter()
                .map(|stretch| interpolated(stretch, &units.mean))
                .collect::<Result<Vec<_>>>()?,
        ))
    };
    let lines: Vec<Vec<Vec<f64>>> = lined(stretches)?;
    let joined: Vec<Vec<f64>> = lines.iter().map(|channel| channel.concat()).collect();
    let mut left = channels_of(stretches);
    let find = |(own, channel): (usize, &Vec<Vec<f64>>)| {
        let seen = channel.concat();
        partner(own, &seen, &joined)
            .filter(|_| seen.iter().filter(|value| value.is_nan()).count() > seen.len() / 10)
    };
    let partners: Vec<Option<(usize, f64)>> = left.par_iter().enumerate().map(find).collect();
    let add_partners = |channels: &mut [Vec<Vec<f64>>], sign: f64| {
        for (channel, &(other, slope)) in channels
            .iter_mut()
            .zip(&partners)
            .filter_map(|(channel, partner)| Some((channel, partner.as_ref()?)))
        {
            channel
                .iter_mut()
                .flatten()
                .zip(&joined[other])
                .for_each(|(value, other)| *value += sign * slope * other);
        }
    };
    add_partners(&mut left, -1.0);
    let deviation = |channel: &Vec<Vec<f64>>| {
        let seen: Vec<f64> = channel.iter().flatten().copied().filter(|value| !value.is_nan()).collect();
        // The median size of a second difference of white noise is 0.674 √6 deviations.
        quantile(seen.windows(3).map(|three| (three[0] - 2.0 * three[1] + three[2]).abs()), 0.5) / 1.65
    };
    let mut guesses: Vec<Vec<Vec<f64>>> = lined(&from_channels(&left, stretches)?)?;
    add_partners(&mut guesses, 1.0);
    filled(stretches, &from_channels(&guesses, stretches)?, &left.iter().map(deviation).collect::<Vec<_>>())
}

/// The `stretches` with each gap filled by its `estimates`, plus white noise of each channel's `deviations`.
/// Without that noise, filled values would teach a model that there is less of it.
pub(super) fn filled(
    stretches: &[Sequence],
    estimates: &[Sequence],
    deviations: &[f64],
) -> Result<Vec<Sequence>> {
    let mut rng = SmallRng::seed_from_u64(0);
    let fill = |(seen, estimate): (&Sequence, &Sequence)| {
        let mut values = seen.values().to_vec::<f64>();
        let guesses = estimate.values().to_vec::<f64>().into_iter().zip(deviations.iter().cycle());
        for (value, (guess, deviation)) in values.iter_mut().zip(guesses).filter(|(value, _)| value.is_nan())
        {
            *value = guess + deviation * rng.sample::<f64, _>(StandardNormal);
        }
        seen.with_values(values)
    };
    stretches.iter().zip(estimates).map(fill).collect()
}
