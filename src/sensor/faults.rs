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

/// The steps in complete `values` without spikes: where each lands, and its size. Changes of the
/// `resolution` are not steps. There are none unless they come at random and are most of the signal.
pub(crate) fn steps(values: &[f64], resolution: f64) -> Vec<(usize, f64)> {
    let usual = quantile(changes(values), 0.7).max(resolution);
    let times: Vec<usize> =
        (1..values.len()).filter(|&t| (values[t] - values[t - 1]).abs() > 0.8 * WILD * usual).collect();
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let step = |(k, &t): (usize, &usize)| {
        let before = k.checked_sub(1).map_or(0, |last| times[last]).max(t.saturating_sub(2 * REACH));
        let after = times.get(k + 1).copied().unwrap_or(values.len()).min(t + 2 * REACH);
        (t, mean(&values[t..after]) - mean(&values[before..t]))
    };
    let steps: Vec<(usize, f64)> = times.iter().enumerate().map(step).collect();
    let is_brief = quantile(times.windows(2).map(|pair| (pair[1] - pair[0]) as f64), 0.3) < REACH as f64
        && times.len() > 2;
    // Over limited spans, so that steps that were missed do not add up.
    let change = |values: &[f64], span: usize| {
        values.windows(span).map(|run| (run[span - 1] - run[0]).powi(2)).sum::<f64>()
    };
    let steady = without_steps(values, &steps);
    let is_most = [4 * REACH, 4 * REACH + values.len() / 16]
        .iter()
        .all(|&span| change(&steady, span) < 0.5 * change(values, span));
    if is_most && !is_brief && !keep_a_beat(&times) { steps } else { Vec::new() }
}

pub(crate) fn without_steps(values: &[f64], steps: &[(usize, f64)]) -> Vec<f64> {
    let mut steps = steps.iter().peekable();
    let mut level = 0.0;
    let steady = |(t, value): (usize, &f64)| {
        level += steps.next_if(|step| step.0 == t).map_or(0.0, |step| step.1);
        value - level
    };
    values.iter().enumerate().map(steady).collect()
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
