//! The sensor of a series: what stands between each channel's signal and its recorded values.
//!
//! A value is the signal plus white noise, unless it is an outlier. The noise may change its level,
//! grow with the signal, or be absent. The signal itself may step, wrap as an angle does, or lie on a
//! logarithmic scale.

pub(crate) mod faults;
mod logarithm;
mod survey;
mod tracking;

use rand::Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::linalg::quantile;

pub(crate) use logarithm::Logarithm;
pub(crate) use survey::{Survey, unwrap_angle};
pub(crate) use tracking::{Explanation, Residual, Tracking};

/// Something that seldom happens, and whose size follows a Cauchy distribution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rare {
    /// Its chance at each frame.
    pub chance: f64,
    pub scale: f64,
}

impl Rare {
    /// What is assumed of something that was never seen, in units of the signal's spread.
    pub const UNSEEN: Self = Self { chance: 1e-4, scale: 1.0 };

    /// From the `sizes` of those that were seen in so many `rows`.
    pub fn counted(sizes: &[f64], rows: usize) -> Self {
        let chance = (sizes.len() as f64 / (rows + 10) as f64).clamp(Self::UNSEEN.chance, 0.2);
        let scale = if sizes.len() < 3 { 1.0 } else { quantile(sizes.iter().map(|size| size.abs()), 0.5) };
        Self { chance, scale: scale.max(1e-9) }
    }

    pub fn was_seen(&self) -> bool {
        self.chance > Self::UNSEEN.chance
    }

    /// The variance of the Gaussian that has its median size. Draws and bands use that, since a Cauchy's has no bound.
    pub fn variance(&self) -> f64 {
        (self.scale / 0.6745).powi(2)
    }

    /// Its size at one frame, which is mostly zero.
    pub fn draw(&self, rng: &mut impl Rng) -> f64 {
        if rng.random_bool(self.chance) {
            self.variance().sqrt() * rng.sample::<f64, _>(StandardNormal)
        } else {
            0.0
        }
    }

    pub fn log_density(&self, size: f64) -> f64 {
        -(std::f64::consts::PI * self.scale).ln() - 2.0 * (size / self.scale).hypot(1.0).ln()
    }
}

/// How the variance of a prediction's error follows the recent errors, as a share λ of its usual one:
/// λ′ = 1 + memory (λ − 1) + gain (e² − λ), for the standardised error e.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Volatility {
    pub gain: f64,
    pub memory: f64,
}

impl Volatility {
    /// One error may raise it only so far.
    const MOST_SQUARE: f64 = 16.0;

    /// The one that best predicts these `squares` of standardised errors, if it is clearly better than none.
    pub fn fit(squares: &[f64]) -> Self {
        const FREEDOM: f64 = 8.0;
        const CLEAR: f64 = 8.0;
        let cost = |own: &Self| {
            let mut now = 1.0;
            let term = |&square: &f64| {
                let before = now;
                now = own.next(now, square);
                0.5 * (before.ln() + (FREEDOM + 1.0) * (square / before / FREEDOM).ln_1p())
            };
            squares.iter().map(term).sum::<f64>() + CLEAR * f64::from(own.gain > 0.0)
        };
        let rivals =
            [[0.0, 0.0], [0.03, 0.995], [0.08, 0.98], [0.2, 0.9]].map(|[gain, memory]| Self { gain, memory });
        rivals
            .into_iter()
            .map(|own| (cost(&own), own))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or_else(Self::default, |best| best.1)
    }

    pub fn next(&self, now: f64, square: f64) -> f64 {
        1.0 + self.memory * (now - 1.0) + self.gain * (square.min(Self::MOST_SQUARE * now) - now)
    }
}

/// One channel's sensor, in the model's units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Channel {
    /// The size of its signal: the standard deviation, or more if that has high peaks.
    pub spread: f64,
    /// Whether spikes are the signal itself, as with rain or a pulse. Only gross values are then outliers.
    pub is_spiky: bool,
    pub outliers: Rare,
    pub steps: Rare,
    pub volatility: Volatility,
    /// As for counts, the noise's variance is multiplied by 1 + this × the signal, but by no less than a tenth.
    pub growth: f64,
    /// The value below which it was never seen and cannot go, such as zero for counts.
    pub floor: Option<f64>,
    /// For an angle, its least value and a whole turn.
    pub angle: Option<[f64; 2]>,
    /// The scale on which its signal and noise add, if that is not its own.
    pub logarithm: Option<Logarithm>,
    /// For an exact channel such as a switch, the values that it takes.
    pub states: Vec<f64>,
}

impl Default for Channel {
    fn default() -> Self {
        Self {
            spread: 1.0,
            is_spiky: false,
            outliers: Rare::UNSEEN,
            steps: Rare::UNSEEN,
            volatility: Volatility::default(),
            growth: 0.0,
            floor: None,
            angle: None,
            logarithm: None,
            states: Vec::new(),
        }
    }
}

impl Channel {
    /// The sensor of a signal of this `spread`, of which nothing else is known.
    pub fn of_spread(spread: f64) -> Self {
        let unseen = Rare { scale: spread.max(1e-150), ..Rare::UNSEEN };
        Self { spread, outliers: unseen, steps: unseen, ..Self::default() }
    }

    pub fn is_exact(&self) -> bool {
        !self.states.is_empty()
    }

    /// How many times its usual variance the noise has at this `signal`.
    pub fn noise_at(&self, signal: f64) -> f64 {
        (1.0 + self.growth * signal).max(0.1)
    }

    /// An estimate of the signal, within the channel's range.
    pub fn confine(&self, signal: f64) -> f64 {
        match self.angle {
            Some([least, turn]) => least + (signal - least).rem_euclid(turn),
            None => self.floor.map_or(signal, |floor| signal.max(floor)),
        }
    }

    pub fn is_sound(&self) -> bool {
        let is_rare = |rare: Rare| (0.0..1.0).contains(&rare.chance) && rare.scale > 0.0;
        let Volatility { gain, memory } = self.volatility;
        is_rare(self.outliers)
            && is_rare(self.steps)
            && (0.0..=memory).contains(&gain)
            && memory < 1.0
            && self.angle.is_none_or(|[_, turn]| turn > 0.0)
            && self.logarithm.is_none_or(|scale| scale.is_sound())
    }
}
