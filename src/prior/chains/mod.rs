//! The linear-Gaussian prior of a series, as a sum of independent chains.
//!
//! Each channel is its level, plus a steady drift if it has one, plus a share of each chain, plus white
//! noise. The state is the levels, then the drifts, then the chains. Its motion is block diagonal.

mod couple;
mod periodogram;
mod scale;
mod seasons;
mod shape;
mod whittle;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

pub(crate) use couple::{Known, learn_chains};
pub(crate) use scale::likeliest_logarithm;

use self::shape::Shape;
use crate::error::Result;
use crate::gaussian::standard_normal;
use crate::linalg::{Sparse, nearest_factor};
use crate::state_space::{Breaks, Motion, Step, Transition};

/// The most numbers in the state of a group.
const LARGEST_STATE: usize = 2048;

/// Independent copies of one shape, and what each adds to each channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chain {
    pub shape: Shape,
    /// A row for each channel and a column for each copy.
    pub loadings: DMatrix<f64>,
    /// For a harmonic of a season that all but repeats, that season's period in steps.
    pub period: Option<f64>,
    pub role: Role,
}

/// Where a chain's variance comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Learned,
    /// It changes too little to be seen.
    Assumed,
    /// It takes one channel's steps in place of that channel's level, and has next to no noise of its own.
    Steps,
}

/// Channels that inform each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chains {
    /// Their places in a frame.
    pub channels: Vec<usize>,
    /// The variance of each one's level at the start.
    pub levels: Vec<f64>,
    /// What each is expected to gain at a step, give or take half of that.
    pub drifts: Vec<f64>,
    pub chains: Vec<Chain>,
    /// The variance of each one's sensor noise, and the degrees of freedom of the Student's t that scores them.
    pub noise: DVector<f64>,
    pub freedom: f64,
    #[serde(skip)]
    usual: OnceLock<Usual>,
}

/// H, the motion over a step of the usual length with a factor of its Q, and where each channel's steps go.
#[derive(Clone, Debug)]
struct Usual {
    readout: Sparse,
    motion: Arc<Motion>,
    factor: Sparse,
    levels: Vec<(usize, f64)>,
}

impl Chains {
    /// The same channels, under other `chains` and `noise`.
    pub fn with(&self, chains: Vec<Chain>, noise: DVector<f64>) -> Self {
        Self { chains, noise, usual: OnceLock::new(), ..self.clone() }
    }

    /// Each drifting channel, and where its drift is in the state.
    fn drifting(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.drifts.len()).filter(|&i| self.drifts[i] != 0.0).zip(self.levels.len()..)
    }

    /// Each chain, and where it is in the state.
    pub fn places(&self) -> impl Iterator<Item = (&Chain, Range<usize>)> {
        self.chains.iter().scan(self.levels.len() + self.drifting().count(), |end, chain| {
            let start = *end;
            *end += chain.shape.size() * chain.loadings.ncols();
            Some((chain, start..*end))
        })
    }

    /// The size of the state.
    pub fn size(&self) -> usize {
        self.places().last().map_or(self.levels.len() + self.drifting().count(), |(_, place)| place.end)
    }

    /// The matrix with this `block` for each copy of each chain.
    fn blocks(&self, block: impl Fn(&Shape) -> DMatrix<f64>) -> Sparse {
        let mut all = Sparse::zeros(self.size(), self.size());
        for (chain, place) in self.places() {
            let block = block(&chain.shape);
            place.step_by(block.nrows()).for_each(|first| all.place(first, first, &block));
        }
        all
    }

    fn motion(&self, length: f64) -> Arc<Motion> {
        let mut matrix = self.blocks(|shape| shape.matrix(length));
        matrix.entries.extend((0..self.levels.len()).map(|level| (level, level, 1.0)));
        matrix
            .entries
            .extend(self.drifting().flat_map(|(level, drift)| [(level, drift, length), (drift, drift, 1.0)]));
        Arc::new(Motion { matrix, noise: self.blocks(|shape| shape.noise(Some(length))) })
    }

    fn usual(&self) -> &Usual {
        self.usual.get_or_init(|| {
            let mut readout = Sparse::leading(self.levels.len(), self.size());
            for (chain, place) in self.places() {
                for (copy, first) in place.step_by(chain.shape.size()).enumerate() {
                    readout.place(0, first, &chain.loadings.columns(copy, 1).into());
                }
            }
            let level = |i: usize| {
                let weight = |chain: &Chain| chain.loadings.get((i, 0)).copied().unwrap_or(0.0);
                let own = self.places().find(|(chain, _)| chain.role == Role::Steps && weight(chain) != 0.0);
                own.map_or((i, 1.0), |(chain, place)| (place.start, weight(chain)))
            };
            Usual {
                levels: (0..self.levels.len()).map(level).collect(),
                readout,
                motion: self.motion(1.0),
                factor: self.blocks(|shape| nearest_factor(&shape.noise(Some(1.0)))),
            }
        })
    }

    /// Whether all sizes agree, in frames of so many channels.
    pub fn has_shape(&self, width: usize) -> bool {
        let count = self.channels.len();
        count > 0
            && self.channels.is_sorted_by(|a, b| a < b)
            && self.channels[count - 1] < width
            && [self.levels.len(), self.drifts.len(), self.noise.len()] == [count; 3]
            && self.noise.iter().chain(&self.levels).all(|&variance| variance > 0.0)
            && self.chains.iter().all(|chain| chain.shape.is_sound() && chain.loadings.nrows() == count)
            && self.freedom > 0.0
            && self.size() <= LARGEST_STATE
    }
}

impl Transition for Chains {
    fn start(&self) -> (DVector<f64>, DMatrix<f64>) {
        let mut mean = DVector::zeros(self.size());
        let mut covariance = DMatrix::zeros(self.size(), self.size());
        self.blocks(|shape| shape.noise(None)).add_to(&mut covariance);
        self.levels.iter().enumerate().for_each(|(level, variance)| covariance[(level, level)] = *variance);
        for (level, drift) in self.drifting() {
            mean[drift] = self.drifts[level];
            covariance[(drift, drift)] = (0.5 * self.drifts[level]).powi(2);
        }
        (mean, covariance)
    }

    fn readout(&self) -> &Sparse {
        &self.usual().readout
    }

    fn breaks(&self) -> Breaks<'_> {
        Breaks::Levels(&self.usual().levels)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn is_continuous(&self) -> bool {
        true
    }

    fn advance(&self, step: &Step, mean: &mut DVector<f64>, _: Option<&DMatrix<f64>>) -> Result<Arc<Motion>> {
        let motion = if step.length == 1.0 { self.usual().motion.clone() } else { self.motion(step.length) };
        *mean = motion.matrix.apply(mean);
        Ok(motion)
    }

    fn draw(&self, _step: &Step, states: &mut DMatrix<f64>, temperature: f64, rng: &mut dyn RngCore) {
        let Usual { motion, factor, .. } = self.usual();
        *states = motion.matrix.times(states)
            + factor.times(&standard_normal(states.nrows(), states.ncols(), rng)) * temperature;
    }
}
