//! A tile's dynamics: an independent second-order chain for each latent.
//!
//! z_t = a z_{t−1} + b z_{t−2} + N(0, q_t), seen through white noise. The process variance q_t follows
//! the clip, so that a tile is averaged for long while it rests and let go while it moves.

use std::ops::Range;

use super::lanes::{LANES, Lanes, ZERO, lagged_products, total};
use crate::linalg::vectorised;

/// The bounds on the two correlations, inside which a chain is stable in single precision.
const LIMITS: [f32; 2] = [0.995, 0.9];

/// The power, in noise variances summed over the frames, that is put down to chance.
const CHANCE: f32 = 8.0;
/// The correlation of a change that is too faint to show its own. Only a slow one could be told from noise.
pub(super) const SLOW: f32 = 0.9;
/// The degrees of freedom of a tile's Student's t, whose tail allows for sudden motion.
pub(super) const FREEDOM: f32 = 6.0;
/// The least process variance, in noise variances. One far below the noise could never grow again.
pub(super) const LEAST_PROCESS: f32 = 0.003;
/// The rounds in which steps are weighed by that t.
const REWEIGHINGS: usize = 4;
/// The frames' worth of moments that a chain is lent by those of like frequency.
const LENT: f32 = 100.0;
/// What keeps the regression of a lane that is still, or a straight line, clear of rounding.
const RIDGE: f32 = 1e-3;
/// A clip's own variance replaces a model's when it is this many times larger.
const OUTDONE: f32 = 30.0;
/// The weight of the tile's factor in a lane's, and of no change in the tile's, in degrees of freedom.
const POOLING: [f32; 2] = [2.0, 0.5];

/// The stationary law of each chain.
#[derive(Clone, Debug)]
pub(super) struct Chains {
    pub variance: Lanes,
    /// The correlation of successive values.
    pub correlation: Lanes,
    /// The partial correlation at lag two, which is b.
    pub partial: Lanes,
}

impl Chains {
    /// The Yule-Walker fit to a centred series, none of whose `segments` leads into the next.
    ///
    /// With `noise` in the series the second lag cannot be trusted, so the chains are of first order.
    /// Each live lane gets the variance `floor` besides, of a slow change.
    pub fn fit(
        series: &[Lanes],
        segments: &[Range<usize>],
        live: usize,
        noise: Option<&Lanes>,
        floor: &Lanes,
    ) -> Self {
        let moment = |lag: usize| {
            let parts = segments.iter().map(|segment| lagged_products(&series[segment.clone()], lag));
            parts.reduce(|sum, part| std::array::from_fn(|k| sum[k] + part[k])).unwrap_or(ZERO)
        };
        let [power, first] = [0, 1].map(moment);
        let (second, partials) = if noise.is_none() { (moment(2), LIMITS[1]) } else { (ZERO, 0.0) };
        let share = 1.0 / series.len() as f32;
        // Power that the noise alone might well have given is discounted.
        let chance = CHANCE / (series.len() as f32 - 1.0).max(1.0);
        let noise = noise.unwrap_or(&ZERO);
        let mut chains = Self { variance: ZERO, correlation: ZERO, partial: ZERO };
        vectorised!(for k in 0..live.min(LANES) {
            let floor = floor[k];
            let excess = (share * power[k] - noise[k]).max(1e-9 * floor);
            let trust = (1.0 - (chance * noise[k] / excess).powi(2)).max(0.0);
            let variance = trust * excess + floor;
            let lagged = trust * (share * first[k]).max(-excess).min(excess) + SLOW * floor;
            let correlation = (lagged / variance).clamp(-LIMITS[0], LIMITS[0]);
            let twice = (share * second[k] + SLOW * SLOW * floor) / variance;
            let partial = (twice - correlation.powi(2)) / (1.0 - correlation.powi(2));
            chains.variance[k] = variance;
            chains.correlation[k] = correlation;
            chains.partial[k] = partial.max(-partials).min(partials);
        });
        chains
    }

    /// The chains that best predict the typical step of the same series, under Student's t. Least squares would
    /// fit its few wild steps. `like` averages each lane with those of like frequency.
    pub fn typical(
        &self,
        series: &[Lanes],
        segments: &[Range<usize>],
        floor: f32,
        like: impl Fn(&Lanes) -> Lanes,
    ) -> Self {
        let steps = || segments.iter().flat_map(|segment| series[segment.clone()].windows(3));
        let count = steps().count() as f32;
        let live = self.variance.map(|variance| f32::from(variance > 0.0));
        let mut chains = self.clone();
        for _ in 0..if count > 0.0 { REWEIGHINGS } else { 0 } {
            let a = chains.lag_one();
            let precision = chains.process_variance().map(|q| if q > 0.0 { q.recip() } else { 0.0 });
            // Moments of the last value x, the step d to it and the next step y. Among those of three values,
            // single precision would lose the steps.
            let mut moments = [ZERO; 6];
            vectorised!(for step in steps() {
                let [before, last, next] = [&step[0], &step[1], &step[2]];
                let mut squares = ZERO;
                for k in 0..LANES {
                    squares[k] =
                        (next[k] - a[k] * last[k] - chains.partial[k] * before[k]).powi(2) * precision[k];
                }
                let weight = (FREEDOM + total(&live)) / (FREEDOM + total(&squares)) / count;
                for k in 0..LANES {
                    let [x, d, y] = [last[k], last[k] - before[k], next[k] - last[k]];
                    for (moment, product) in
                        moments.iter_mut().zip([x * x, x * d, d * d, y * x, y * d, y * y])
                    {
                        moment[k] += weight * product;
                    }
                }
            });
            let scale = moments[5].map(|square| square + floor);
            let [xx, xd, dd, yx, yd] = [0, 1, 2, 3, 4].map(|index| -> Lanes {
                let own = std::array::from_fn(|k| moments[index][k] / scale[k]);
                let lent = like(&own);
                std::array::from_fn(|k| own[k] + LENT / count * lent[k])
            });
            for k in (0..LANES).filter(|&k| live[k] > 0.0) {
                // The next step is −decay · x − b · d.
                let [own, step] = [xx[k], dd[k]].map(|square| square + RIDGE * (1.0 + square));
                let determinant = own * step - xd[k] * xd[k];
                let b = ((yx[k] * xd[k] - yd[k] * own) / determinant).clamp(-LIMITS[1], LIMITS[1]);
                let decay = -(yx[k] + b * xd[k]) / own;
                let correlation = (1.0 - decay / (1.0 - b)).clamp(-LIMITS[0], LIMITS[0]);
                let decay = (1.0 - correlation) * (1.0 - b);
                let [xx, xd, dd, yx, yd, yy] = moments.each_ref().map(|moment| moment[k]);
                let left = yy + decay * (decay * xx + 2.0 * (yx + b * xd)) + b * (b * dd + 2.0 * yd);
                chains.variance[k] =
                    (left.max(0.0) + floor) / ((1.0 - correlation * correlation) * (1.0 - b * b));
                chains.correlation[k] = correlation;
                chains.partial[k] = b;
            }
        }
        chains
    }

    /// These chains with no live variance below `floor`, but those of `other` wherever its variance is
    /// far larger, and larger than `chance`.
    pub fn unless_outdone(&self, other: &Self, chance: f32, floor: f32) -> Self {
        let pick = |own: &Lanes, theirs: &Lanes| {
            std::array::from_fn(|k| {
                if other.variance[k] > OUTDONE * self.variance[k] + chance { theirs[k] } else { own[k] }
            })
        };
        Self {
            variance: pick(
                &self.variance.map(|variance| if variance > 0.0 { variance.max(floor) } else { 0.0 }),
                &other.variance,
            ),
            correlation: pick(&self.correlation, &other.correlation),
            partial: pick(&self.partial, &other.partial),
        }
    }

    /// Whether the chains are stable, and only the first `live` vary.
    pub fn is_valid(&self, live: usize) -> bool {
        (0..LANES).all(|k| {
            let variance =
                if k < live { (1e-20..1e20).contains(&self.variance[k]) } else { self.variance[k] == 0.0 };
            variance && self.correlation[k].abs() <= LIMITS[0] && self.partial[k].abs() <= LIMITS[1]
        })
    }

    /// a.
    #[inline(always)]
    pub fn lag_one(&self) -> Lanes {
        std::array::from_fn(|k| self.correlation[k] * (1.0 - self.partial[k]))
    }

    /// The q that keeps the stationary variance.
    #[inline(always)]
    pub fn process_variance(&self) -> Lanes {
        std::array::from_fn(|k| {
            self.variance[k] * (1.0 - self.correlation[k].powi(2)) * (1.0 - self.partial[k].powi(2))
        })
    }

    /// The stationary belief.
    pub fn start(&self) -> Belief {
        let cross = std::array::from_fn(|k| self.variance[k] * self.correlation[k]);
        Belief { means: [ZERO; 2], covariance: [self.variance, cross, self.variance] }
    }
}

/// A Gaussian over (z_t, z_{t−1}) in each lane.
#[derive(Clone, Debug)]
pub(super) struct Belief {
    pub means: [Lanes; 2],
    /// The variance of z_t, the covariance, and the variance of z_{t−1}.
    pub covariance: [Lanes; 3],
}

impl Belief {
    /// The mean and variance of the next value in lane `k`, and its covariance with the present one.
    #[inline(always)]
    pub fn predict(&self, k: usize, a: f32, b: f32, q: f32) -> [f32; 3] {
        let [p11, p12, p22] = [self.covariance[0][k], self.covariance[1][k], self.covariance[2][k]];
        let cross = a * p11 + b * p12;
        [a * self.means[0][k] + b * self.means[1][k], a * cross + b * (a * p12 + b * p22) + q, cross]
    }

    /// Moves lane `k` on to that prediction, conditioned on `seen` with this `precision`. Returns the
    /// share of the predicted variance that is kept.
    #[inline(always)]
    pub fn update(&mut self, k: usize, [mean, variance, cross]: [f32; 3], seen: f32, precision: f32) -> f32 {
        let keep = 1.0 / (1.0 + variance * precision);
        let step = (seen - mean) * precision * keep;
        self.means[1][k] = self.means[0][k] + cross * step;
        self.means[0][k] = mean + variance * step;
        self.covariance[2][k] = self.covariance[0][k] - cross * (cross * precision * keep);
        self.covariance[1][k] = cross * keep;
        self.covariance[0][k] = variance * keep;
        keep
    }
}

/// MacKay's factor for a variance: what the data used of it over what they could have used, drawn
/// towards the whole tile's factor.
#[inline(always)]
pub(super) fn rescaling(used: f32, usable: f32, tile: f32) -> f32 {
    (used + POOLING[0] * tile) / (usable + POOLING[0])
}

/// The same for all the lanes of a tile together, drawn towards 1.
#[inline(always)]
pub(super) fn tile_rescaling(used: &Lanes, usable: &Lanes) -> f32 {
    (total(used) + POOLING[1]) / (total(usable) + POOLING[1])
}
