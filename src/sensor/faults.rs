//! Spikes and steps that show without a model. They are set aside before a first one is fitted.

use crate::linalg::quantile;

/// A value is held against so many neighbours on each side.
const REACH: usize = 3;
/// A spike or a step is this many times the size of a channel's larger changes.
const WILD: f64 = 5.0;
/// Past this share of the rows, they are the signal's ordinary way.
const MOST_FAULTS: f64 = 0.15;

fn changes(values: &[f64]) -> impl Iterator<Item = f64> {
    values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|change| !change.is_nan())
}

/// Whether events at these `times` keep a beat, as a pulse or a square wave does.
fn keep_a_beat(times: &[usize]) -> bool {
    let starts: Vec<usize> = times.chunk_by(|a, b| b - a <= REACH).map(|run| run[0]).collect();
    let waits = || starts.windows(3).map(|three| (three[2] - three[0]) as f64);
    starts.len() >= 6 && quantile(waits(), 0.85) < 1.4 * quantile(waits(), 0.15)
}

/// Where one channel's `values` are briefly far from their neighbours; none if that is the signal itself.
pub(crate) fn spikes(values: &[f64]) -> Option<Vec<usize>> {
    let usual = quantile(changes(values), 0.7);
    let is_wild = |&t: &usize| {
        let near = &values[t.saturating_sub(REACH)..values.len().min(t + REACH + 1)];
        let is_far = |other: f64, change: f64| (values[t] - other).abs() > WILD * change;
        // The tip of a steep peak is far from its neighbours too, but so are they from each other.
        near.iter().any(|&other| is_far(other, usual))
            && is_far(
                quantile(near.iter().copied().filter(|value| !value.is_nan()), 0.5),
                usual.max(quantile(changes(near), 0.3)),
            )
    };
    let wild: Vec<usize> = (0..values.len()).filter(is_wild).collect();
    // In a channel that mostly holds still there is no noise for a spike to be part of.
    let most = 2.0 + if usual > 0.0 { MOST_FAULTS * values.len() as f64 } else { 0.0 };
    (!keep_a_beat(&wild) && wild.len() as f64 <= most).then(|| if usual > 0.0 { wild } else { Vec::new() })
}

/// A channel's steps, and its values without them.
pub(crate) struct Steps {
    pub sizes: Vec<f64>,
    /// The rate at which a step dies away, as a pulse of calcium or a flood does; none if it stays.
    pub fading: Option<f64>,
    pub steady: Vec<Vec<f64>>,
}

impl Steps {
    /// The steps that land at these `times` in each of the `stretches`, and fade at this rate.
    fn at(stretches: &[Vec<f64>], times: &[Vec<usize>], fading: Option<f64>) -> Self {
        let kept = fading.map_or(1.0, |rate| (-rate).exp());
        let mut sizes = Vec::new();
        let steady = |(values, times): (&Vec<f64>, &Vec<usize>)| {
            let mut steady: Vec<f64> = Vec::with_capacity(values.len());
            let mut times = times.iter().copied().peekable();
            let mut level = 0.0;
            for (t, value) in values.iter().enumerate() {
                level *= kept;
                if times.next_if_eq(&t).is_some() {
                    let before = &steady[t.saturating_sub(2 * REACH)..];
                    let before = before.iter().sum::<f64>() / before.len() as f64;
                    let after = &values[t..times.peek().copied().unwrap_or(values.len()).min(t + 2 * REACH)];
                    let shares = || (0..after.len()).map(|k| kept.powi(k as i32));
                    let along = after.iter().zip(shares()).map(|(value, share)| (value - before) * share);
                    let reached = along.sum::<f64>() / shares().map(|share| share * share).sum::<f64>();
                    sizes.push(reached - std::mem::replace(&mut level, reached));
                }
                steady.push(value - level);
            }
            steady
        };
        Self { steady: stretches.iter().zip(times).map(steady).collect(), sizes, fading }
    }

    /// The steps in complete `stretches` without spikes. Changes of the `resolution` are not steps.
    /// There are none unless they come at random and are most of the signal.
    pub fn find(stretches: Vec<Vec<f64>>, resolution: f64) -> Self {
        let usual = quantile(stretches.iter().flat_map(|values| changes(values)), 0.7).max(resolution);
        let leaps = |values: &Vec<f64>| -> Vec<usize> {
            (1..values.len()).filter(|&t| (values[t] - values[t - 1]).abs() > 0.8 * WILD * usual).collect()
        };
        let times: Vec<Vec<usize>> = stretches.iter().map(leaps).collect();
        let waits = || times.iter().flat_map(|times| times.windows(2)).map(|pair| (pair[1] - pair[0]) as f64);
        let is_brief = waits().count() > 1 && quantile(waits(), 0.3) < REACH as f64;
        if is_brief || times.iter().all(Vec::is_empty) || times.iter().any(|times| keep_a_beat(times)) {
            return Self { sizes: Vec::new(), fading: None, steady: stretches };
        }
        // Over limited spans, so that steps that were missed do not add up.
        let spans = [4 * REACH, 4 * REACH + stretches.iter().map(Vec::len).max().unwrap_or(0) / 16];
        let change = |stretches: &[Vec<f64>]| {
            let runs = |span: usize| stretches.iter().flat_map(move |values| values.windows(span));
            spans.map(|span| runs(span).map(|run| (run[span - 1] - run[0]).powi(2)).sum::<f64>())
        };
        let whole = change(&stretches);
        // The greater share of the change that the steps leave.
        let left = |fading: Option<f64>| {
            let left = change(&Self::at(&stretches, &times, fading).steady);
            ((left[0] / whole[0]).max(left[1] / whole[1]), fading)
        };
        let rates = std::iter::successors(Some(1.0 / REACH as f64), |rate| Some(rate / 1.15));
        let rates = rates.take_while(|rate| rate * spans[1] as f64 > 0.5).map(Some);
        let staying = left(None);
        let fading = rates.map(left).min_by(|a, b| a.0.total_cmp(&b.0));
        match fading.filter(|fading| fading.0 < 0.5 * staying.0).unwrap_or(staying) {
            (share, fading) if share < 0.5 => Self::at(&stretches, &times, fading),
            _ => Self { sizes: Vec::new(), fading: None, steady: stretches },
        }
    }
}

/// Whether the noise in `stretches` grows in proportion to their height above `zero`, as that of counts does.
pub(crate) fn grows(stretches: &[Vec<f64>], zero: f64) -> bool {
    const CLEAR: f64 = 20.0;
    let pair = |run: &[f64]| [run.iter().sum::<f64>() / 7.0 - zero, (run[2] - 2.0 * run[3] + run[4]).powi(2)];
    let pairs: Vec<[f64; 2]> = stretches
        .iter()
        .flat_map(|values| values.windows(7).step_by(2).map(pair))
        .filter(|[height, _]| !height.is_nan())
        .collect();
    let count = pairs.len() as f64;
    let least = 0.1 * pairs.iter().map(|[height, _]| height).sum::<f64>() / count;
    let cost = |shape: &dyn Fn(f64) -> f64| {
        let scale = pairs.iter().map(|[height, square]| square / shape(*height)).sum::<f64>() / count;
        0.5 * pairs.iter().map(|[height, _]| (scale * shape(*height)).ln()).sum::<f64>()
    };
    cost(&|height| height.max(least)) + CLEAR + 0.05 * count < cost(&|_| 1.0)
}
