//! What a channel's values show at a glance: their range, and whether they are an angle, a switch or never negative.

use std::f64::consts::TAU;

use crate::linalg::quantile;

/// A switch or a set point has at most this many values, …
const MOST_STATES: usize = 8;
/// … and changes in no more than this share of its rows.
const MOST_CHANGES: f64 = 0.2;
/// A value this many times the range of the middle 80% beyond that range is gross.
const FENCE: f64 = 10.0;

/// `value` plus the whole turns that bring it nearest to `near`.
pub(crate) fn unwrap_angle(value: f64, near: f64, turn: f64) -> f64 {
    value - turn * ((value - near) / turn).round()
}

/// In the input's units.
#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    fence: [f64; 2],
    pub is_nonnegative: bool,
    /// Whether it often rests at exactly zero.
    pub rests_at_zero: bool,
    /// Its least value and a whole turn.
    pub angle: Option<[f64; 2]>,
    pub states: Vec<f64>,
    /// The least difference between values, if they lie on a grid.
    pub resolution: f64,
}

/// The least value and the turn of an angle in degrees or radians, whose `values` fit that range.
fn ranges(values: &[f64]) -> impl Iterator<Item = [f64; 2]> {
    let [low, high] = [0.001, 0.999].map(|level| quantile(values.iter().copied(), level));
    let fits = move |&[least, turn]: &[f64; 2]| low >= least - 1e-3 * turn && high <= least + 1.001 * turn;
    [[0.0, TAU], [-0.5 * TAU, TAU], [0.0, 360.0], [-180.0, 360.0]].into_iter().filter(fits)
}

/// An angle leaps by nearly a whole turn, and seldom by about half of one.
fn wraps(values: &[f64], turn: f64) -> bool {
    let leaps = |range: std::ops::Range<f64>| {
        values.windows(2).filter(|pair| range.contains(&((pair[1] - pair[0]).abs() / turn))).count()
    };
    let whole = leaps(0.85..1.01);
    let hard_switch = values.iter().filter(|&&value| value == values[0]).count() > values.len() / 4;
    whole > 0 && whole > leaps(0.35..0.65) && !hard_switch
}

impl Survey {
    /// Whether `value` is no part of the signal, as an error code is: it lies past the fence, and far
    /// from the `last` sound value. A true peak climbs there.
    pub fn is_gross(&self, value: f64, last: Option<f64>) -> bool {
        let [low, high] = self.fence;
        self.states.is_empty()
            && !(low..=high).contains(&value)
            && last.is_none_or(|last| (value - last).abs() > 0.5 * (high - low))
    }

    /// Of a channel's `values` in time order, missing ones left out. It is taken for an angle if told so.
    pub fn new(values: &[f64], is_angle: Option<bool>) -> Self {
        let mut distinct = values.to_vec();
        distinct.sort_unstable_by(f64::total_cmp);
        let at = |level: f64| distinct.get((level * distinct.len() as f64) as usize).copied().unwrap_or(0.0);
        // Where most values are equal, the others must set the range.
        let levels = [0.1, 0.01, 0.001, 0.0].into_iter().map(|level| [at(level), at(1.0 - level - 1e-12)]);
        let fence_of = |[low, high]: [f64; 2]| [low - FENCE * (high - low), high + FENCE * (high - low)];
        // So must values that often pass the fence on both sides, as a coarse sensor's last digit does.
        let is_wide = |[low, high]: [f64; 2]| high > low && (low <= at(0.02) || high >= at(0.98));
        let [low, high] = levels.into_iter().find(|&range| is_wide(fence_of(range))).unwrap_or([at(0.5); 2]);
        let fence = fence_of([low, high]);
        let is_constant = high - low <= 1e-13 * high.abs();
        let is_nonnegative = values.iter().all(|&value| value >= 0.0 || value < fence[0]);
        let rests_at_zero = at(0.02) == 0.0;
        distinct.dedup();

        let changes = values.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let blips = values.windows(3).filter(|three| three[0] != three[1] && three[1] != three[2]).count();
        let holds = changes as f64 <= MOST_CHANGES * values.len() as f64 && 4 * blips <= changes;
        let is_exact = is_constant || (distinct.len() <= MOST_STATES && (holds || distinct.len() == 2));
        let gaps: Vec<f64> = distinct.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let resolution = quantile(gaps.iter().copied(), 0.25);
        let is_gridded = 2 * distinct.len() < values.len() && quantile(gaps, 0.5) < 1.01 * resolution;
        let angle = match is_angle {
            Some(true) => ranges(values).next().or(Some([0.0, 360.0])),
            None if !is_exact => ranges(values).find(|&[_, turn]| wraps(values, turn)),
            _ => None,
        };
        Self {
            fence,
            is_nonnegative,
            rests_at_zero,
            angle,
            states: if is_exact { distinct.into_iter().take(MOST_STATES).collect() } else { Vec::new() },
            resolution: if is_gridded { resolution } else { 0.0 },
        }
    }
}
