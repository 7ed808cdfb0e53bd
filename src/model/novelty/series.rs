//! A series measured against the training frames: by its nearest windows, by how little it changes,
//! and by the errors of the model's predictions.

use super::level::Level;
use super::nearest::{LENGTHS, LOCATED, Match, Reference, Search};
use super::watch::{Strayed, WINDOW};
use super::{Cause, Novelty, Sign};
use crate::basis::{Measurement, Visibility};
use crate::model::process::Process;

/// The frames over which a channel's change is summed.
const CALM_LENGTHS: [usize; 2] = [16, 64];
/// A channel that wanders is compared less its recent level, which has this time constant.
const MEMORY: f32 = 64.0;
/// A training frame is judged only against those that are this share of all away from it.
const APART: f64 = 0.2;

/// How a coordinate is compared.
#[derive(Clone, Debug)]
struct Channel {
    index: usize,
    /// A whole turn, if it is an angle.
    turn: Option<f64>,
    centre: f32,
    scale: f32,
    /// If it wanders, its trend in each frame.
    drift: Option<f32>,
    /// The mean size of a step, once scaled.
    usual_change: f32,
}

/// What normal frames of a series are like.
#[derive(Debug)]
pub(crate) struct Series {
    varying: Vec<Channel>,
    constant: Vec<Channel>,
    reference: Reference,
    /// Of the root mean square distance at each length that the training frames can show.
    distances: Vec<Level>,
    /// For each varying channel, its usual squared difference from the nearest window.
    usual_errors: Vec<f32>,
    /// For each length and varying channel.
    calm: Vec<Vec<Level>>,
    /// Of the model's surprise and drift.
    innovations: [Level; 2],
}

/// What must be remembered of the frames so far.
pub(crate) struct History {
    search: Search,
    recent: Recent,
}

struct Recent {
    frames: usize,
    /// For each varying channel: its recent level, its last value, and the total of its changes at recent frames.
    levels: Vec<RecentLevel>,
    last: Vec<f32>,
    totals: Vec<[f64; 2 * CALM_LENGTHS[1]]>,
}

/// Frames as they are compared, one after another.
#[derive(Default)]
struct Scaled {
    values: Vec<f32>,
    /// For each frame, the squared distance of the constant channels from their values.
    extra: Vec<f32>,
    /// For each frame, length and channel, the logarithm of the usual change over the recent one.
    calm: Vec<f32>,
}

impl Channel {
    /// NaN where it is missing or doubted.
    fn read(&self, frame: &Measurement) -> f32 {
        if matches!(frame.visibility, Visibility::Mixed(_)) || frame.visibility.weight(self.index) < 0.5 {
            return f32::NAN;
        }
        let value =
            self.turn.map_or(frame.values[self.index], |turn| frame.values[self.index].rem_euclid(turn));
        ((value as f32 - self.centre) / self.scale).clamp(-1e12, 1e12)
    }

    fn fit(index: usize, turn: Option<f64>, stretches: &[Vec<Measurement>]) -> Self {
        let plain = Self { index, turn, centre: 0.0, scale: 1.0, drift: None, usual_change: 0.0 };
        let mut runs: Vec<Vec<f32>> =
            stretches.iter().map(|frames| frames.iter().map(|frame| plain.read(frame)).collect()).collect();
        // The variance between quarters of the frames, over that within them.
        let slowness = |values: &[f32]| {
            let quarters =
                values.chunks(values.len().div_ceil(4)).map(|part| Level::of(part.iter().copied(), 0.0));
            let between = Level::of(quarters.clone().map(|level| level.mean), 0.0).deviation.powi(2);
            let within = Level::of(quarters.map(|level| level.deviation.powi(2)), 0.0).mean;
            between / (within + 0.01 * between + 1e-30)
        };
        let steps = runs.iter().flat_map(|run| run.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
        let change = Level::of(steps, 0.0).mean;
        let centre = Level::of(runs.iter().flatten().copied(), 0.0).mean;
        let wanders = slowness(&runs.concat()) > 1.0;
        let drift = has_trend(&runs.concat()).then(|| slope(&runs)).or(wanders.then_some(0.0));
        for run in &mut runs {
            let mut level = RecentLevel::default();
            run.iter_mut().for_each(|value| *value = level.take_from(*value, drift));
        }
        let values = runs.concat();
        let range =
            values.iter().copied().fold(f32::MIN, f32::max) - values.iter().copied().fold(f32::MAX, f32::min);
        // A switch that is seldom thrown has a tiny variance, so its range counts too.
        let spread = Level::of(values.iter().copied(), range / 4.0).deviation;
        if change == 0.0 || spread <= 0.0 {
            return Self { centre, scale: spread.max(1.0), ..plain };
        }
        // A slow channel has shown less of what it can do than a quick one.
        let scale = spread * (1.0 + 16.0 * slowness(&values)).sqrt();
        Self { centre, scale, drift: drift.map(|drift| drift / scale), usual_change: change / scale, ..plain }
    }
}

/// The rise in a frame, within the `runs`. Any time may have passed between them.
fn slope(runs: &[Vec<f32>]) -> f32 {
    let rise = |run: &Vec<f32>| {
        let [early, late] = [&run[..run.len() / 2], &run[run.len() / 2..]];
        let mean = |half: &[f32]| Level::of(half.iter().copied(), 0.0).mean;
        let is_seen = |half: &[f32]| half.iter().any(|value| !value.is_nan());
        if is_seen(early) && is_seen(late) { mean(late) - mean(early) } else { 0.0 }
    };
    2.0 * runs.iter().map(rise).sum::<f32>() / runs.iter().map(Vec::len).sum::<usize>() as f32
}

/// Whether the means of eighths of the values lie so near a sloping line that chance would do it once in ten thousand.
fn has_trend(values: &[f32]) -> bool {
    let eighth = |k: usize| values[k * values.len() / 8..(k + 1) * values.len() / 8].iter().copied();
    let means: [f32; 8] = std::array::from_fn(|k| Level::of(eighth(k), 0.0).mean);
    let time = Level::of((0..8).map(|k| k as f32), 0.0);
    let level = Level::of(means.into_iter(), f32::MIN_POSITIVE);
    let correlation = (0..8).map(|k| time.excess(k as f32) * level.excess(means[k])).sum::<f32>() / 8.0;
    correlation.abs() > 0.965
}

/// The mean of a channel's recent values. At first it is that of all of them, so that no one counts for long.
#[derive(Clone, Copy, Default)]
struct RecentLevel {
    mean: f32,
    seen: f32,
}

impl RecentLevel {
    /// Moves on by a frame, and returns its `value` less the level, if the channel has a `drift`.
    fn take_from(&mut self, value: f32, drift: Option<f32>) -> f32 {
        let Some(drift) = drift else { return value };
        self.mean += drift;
        if !value.is_nan() {
            self.seen = MEMORY.min(self.seen + 1.0);
            self.mean += (value - self.mean) / self.seen;
        }
        value - self.mean
    }
}

impl Recent {
    fn new(width: usize) -> Self {
        Self {
            frames: 0,
            levels: vec![RecentLevel::default(); width],
            last: vec![f32::NAN; width],
            totals: vec![[0.0; 2 * CALM_LENGTHS[1]]; width],
        }
    }

    fn push(&mut self, varying: &[Channel], constant: &[Channel], frames: &[Measurement], out: &mut Scaled) {
        for frame in frames {
            self.frames += 1;
            let now = self.frames;
            for (i, channel) in varying.iter().enumerate() {
                let value = channel.read(frame);
                out.values.push(self.levels[i].take_from(value, channel.drift));
                let change =
                    (value - std::mem::replace(&mut self.last[i], value)).abs() / channel.usual_change;
                let totals = &mut self.totals[i];
                let change = if change.is_nan() { 1.0 } else { change.min(1e3) };
                totals[now % totals.len()] = totals[(now - 1) % totals.len()] + f64::from(change);
            }
            for length in CALM_LENGTHS {
                let calm = |totals: &[f64; 2 * CALM_LENGTHS[1]]| {
                    let Some(before) = now.checked_sub(length) else { return f32::NAN };
                    let sum = totals[now % totals.len()] - totals[before % totals.len()];
                    -(sum as f32 / length as f32 + 0.1).ln()
                };
                out.calm.extend(self.totals.iter().map(calm));
            }
            out.extra.push(constant.iter().map(|channel| channel.read(frame).powi(2).max(0.0)).sum());
        }
    }
}

fn distance(found: &Match, level: usize) -> f32 {
    (found.squares[level] / LENGTHS[level] as f32).sqrt()
}

/// Past four deviations it grows only as a logarithm, so that a sign with a heavy tail does not drown the others.
fn tempered(excess: f32) -> f32 {
    if excess > 4.0 { 4.0 + 2.0 * (excess / 2.0 - 1.0).ln() } else { excess }
}

impl Series {
    /// From training `stretches`, and the mean squares of the `innovations` of some of their frames.
    /// Also returns the excesses of each frame of each stretch, judged against the others.
    pub fn fit(
        process: &Process,
        stretches: &[Vec<Measurement>],
        innovations: &[[f32; 2]],
    ) -> (Self, Vec<Vec<Vec<f32>>>) {
        let turn = |index: usize| Some(process.sensors.get(index)?.angle?[1]);
        // What follows from known inputs may be new and yet right, so then the model alone must judge.
        let width = if process.input_channels().is_empty() { process.atlas.size() } else { 0 };
        let (varying, constant): (Vec<_>, Vec<_>) = (0..width)
            .map(|index| Channel::fit(index, turn(index), stretches))
            .partition(|channel| channel.usual_change > 0.0);
        let mut scaled = Scaled::default();
        for stretch in stretches {
            Recent::new(varying.len()).push(&varying, &constant, stretch, &mut scaled);
        }
        // The frames up to each one in its own stretch.
        let ages: Vec<usize> = stretches.iter().flat_map(|stretch| 1..=stretch.len()).collect();
        let count = ages.len();
        let reference = Reference::new(&scaled.values, count);
        let apart = (APART * count as f64).ceil() as usize;
        let matches = Search::new(&reference, apart).push(&reference, &scaled.values, &scaled.extra);

        let is_shown = |&length: &usize| {
            3 * length <= count && 4 * ages.iter().filter(|&&age| age >= length).count() >= count
        };
        let distances = |level: usize| {
            let whole = matches.iter().zip(&ages).filter(|(_, age)| **age >= LENGTHS[level]);
            let Level { mean, deviation } =
                Level::of_heavy(whole.map(|(found, _)| distance(found, level)), 0.0);
            Level { mean, deviation: deviation.max(0.05 * mean).max(0.01) }
                .learned_from(count as f32 / LENGTHS[level] as f32)
        };
        let size = varying.len();
        let calm = |level: usize| -> Vec<Level> {
            let values =
                |i: usize| scaled.calm[level * size + i..].iter().step_by(CALM_LENGTHS.len() * size).copied();
            (0..size)
                .map(|i| {
                    Level::of_heavy(values(i), 0.1).learned_from(count as f32 / CALM_LENGTHS[level] as f32)
                })
                .collect()
        };
        let usual_error = |i: usize| {
            let error = |(t, found): (usize, &Match)| reference.value(t, i) - reference.value(found.frame, i);
            Level::of(matches.iter().enumerate().map(|pair| error(pair).powi(2)), 0.0).mean.max(1e-3)
        };
        let series = Self {
            distances: (0..LENGTHS.into_iter().take_while(is_shown).count()).map(distances).collect(),
            calm: (0..CALM_LENGTHS.into_iter().take_while(is_shown).count()).map(calm).collect(),
            usual_errors: (0..size).map(usual_error).collect(),
            // The cube root of a mean square is nearly Gaussian. No model is trusted to be a hundred times too wide.
            innovations: [0, 1].map(|i| Level::of_heavy(innovations.iter().map(|pair| pair[i].cbrt()), 0.1)),
            varying,
            constant,
            reference,
        };
        let mut excesses =
            (0..count).map(|t| series.excesses(&scaled, t, &matches[t], innovations[t % innovations.len()]));
        let normal =
            stretches.iter().map(|stretch| excesses.by_ref().take(stretch.len()).collect()).collect();
        (series, normal)
    }

    /// The signs, in the order of a frame's excesses.
    pub fn signs(&self) -> Vec<Sign> {
        let windows =
            LENGTHS.into_iter().take(self.distances.len()).map(|length| Sign { cause: Cause::Shape, length });
        let calm =
            CALM_LENGTHS.into_iter().take(self.calm.len()).map(|length| Sign { cause: Cause::Calm, length });
        let own = [Sign { cause: Cause::Motion, length: 1 }, Sign { cause: Cause::Drift, length: WINDOW }];
        own.into_iter().chain(windows).chain(calm).collect()
    }

    /// How calm each varying channel has been at frame `t`, over the length of this `level`.
    fn calmness(&self, scaled: &Scaled, t: usize, level: usize) -> impl Iterator<Item = f32> {
        let values = &scaled.calm[(t * CALM_LENGTHS.len() + level) * self.varying.len()..];
        self.calm[level].iter().zip(values).map(|(usual, &value)| usual.excess(value))
    }

    fn excesses(&self, scaled: &Scaled, t: usize, found: &Match, innovations: [f32; 2]) -> Vec<f32> {
        // A fault can mislead the filter for long after, but an exact repeat of training frames is normal.
        let is_repeat = !self.varying.is_empty() && distance(found, LOCATED) < 1e-4;
        let own = self.innovations.iter().zip(innovations);
        let own =
            own.map(|(usual, square)| if is_repeat { 0.0 } else { tempered(usual.excess(square.cbrt())) });
        let windows = self.distances.iter().enumerate().map(|(level, usual)| {
            let excess = usual.excess(distance(found, level));
            if level == 0 { tempered(excess) } else { excess }
        });
        let calm = (0..self.calm.len())
            .map(|level| tempered(self.calmness(scaled, t, level).fold(f32::NAN, f32::max)));
        own.chain(windows).chain(calm).collect()
    }

    pub fn start(&self) -> History {
        History { search: Search::new(&self.reference, 0), recent: Recent::new(self.varying.len()) }
    }

    /// Gives the next `frames` their excesses. If coordinates `are_channels`, it adds to their maps too.
    pub fn compare(
        &self,
        history: &mut History,
        frames: &[Measurement],
        strayed: &[Strayed],
        are_channels: bool,
        novelties: &mut [Novelty],
    ) {
        let mut scaled = Scaled::default();
        history.recent.push(&self.varying, &self.constant, frames, &mut scaled);
        let matches = history.search.push(&self.reference, &scaled.values, &scaled.extra);
        for (t, (found, novelty)) in matches.iter().zip(novelties).enumerate() {
            novelty.excesses = self.excesses(&scaled, t, found, strayed[t].squares);
            if !are_channels {
                continue;
            }
            let mut raise = |channel: &Channel, ratio: f32| {
                novelty.map[channel.index] = novelty.map[channel.index].max(ratio)
            };
            for (i, (channel, usual)) in self.varying.iter().zip(&self.usual_errors).enumerate() {
                let error = scaled.values[t * self.varying.len() + i] - self.reference.value(found.frame, i);
                raise(channel, error * error / usual);
            }
            for level in 0..self.calm.len() {
                let excesses = self.varying.iter().zip(self.calmness(&scaled, t, level));
                excesses.for_each(|(channel, excess)| raise(channel, excess * excess.abs()));
            }
        }
    }
}
