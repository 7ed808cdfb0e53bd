//! The two traits that the passes run over: a belief about the state, and a likelihood of frames.
//!
//! They meet in the latents z. A likelihood answers a prediction N(m, P) with a [`Message`], and the
//! posterior is N(m + Pu, P − PWP).

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;

use crate::basis::Visibility;
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::linalg::{mul, nearest_factor};
use crate::sensor::Channel;
use crate::state_space::{Motion, Step};

/// A covariance, and its factor once that has been needed. While a filter is in its steady state it
/// hands out the same one, so whatever follows from it can be kept.
#[derive(Debug)]
pub(crate) struct Covariance {
    pub matrix: DMatrix<f64>,
    factor: OnceLock<DMatrix<f64>>,
}

impl Covariance {
    pub fn new(matrix: DMatrix<f64>) -> Arc<Self> {
        Arc::new(Self { matrix, factor: OnceLock::new() })
    }

    pub fn factor(&self) -> &DMatrix<f64> {
        self.factor.get_or_init(|| nearest_factor(&self.matrix))
    }
}

/// A Gaussian over the latents. Where only the mean was asked for, the covariance is empty.
#[derive(Clone, Debug)]
pub(crate) struct Moments {
    pub mean: DVector<f64>,
    pub covariance: Arc<Covariance>,
}

impl Moments {
    pub fn gaussian(&self) -> Gaussian {
        Gaussian { mean: self.mean.clone(), factor: self.covariance.factor().clone() }
    }

    /// These moments, given what `message` says.
    pub fn given(&self, message: &Message, with_covariance: bool) -> Self {
        let prior = &self.covariance.matrix;
        let covariance = if with_covariance {
            prior - mul(prior, &mul(&message.information, prior))
        } else {
            DMatrix::zeros(0, 0)
        };
        Self { mean: &self.mean + prior * &message.score, covariance: Covariance::new(covariance) }
    }
}

/// What a frame says of a prediction.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    /// u, the gradient of the log evidence by the predicted mean.
    pub score: DVector<f64>,
    /// W, the negative of its Hessian.
    pub information: Arc<DMatrix<f64>>,
    pub log_evidence: f64,
    /// The frame's squared Mahalanobis distance from the prediction.
    pub distance: f64,
}

/// A frame's coordinates, as the sensor passes them on.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub values: &'a DVector<f64>,
    pub visibility: &'a Visibility,
    /// The variance by which its noise exceeds the model's.
    pub extra: f64,
    /// For each coordinate, how many times its usual variance the error of a prediction now has.
    pub volatility: Option<&'a [f64]>,
}

impl Reading<'_> {
    pub fn seen(&self) -> usize {
        self.visibility.seen(self.values.len())
    }
}

/// A belief about a frame without its noise.
#[derive(Clone, Debug, Default)]
pub(crate) struct Estimate {
    pub latent: DVector<f64>,
    pub coordinates: DVector<f64>,
    /// The same as amounts of the leading columns of some charts. With none, it is ĝ of the latent.
    pub amounts: Vec<(usize, DVector<f64>)>,
    /// If they were asked for: the variance of each coordinate, and for a picture columns C such that
    /// CCᵀ is their covariance.
    pub variances: DVector<f64>,
    pub factor: Option<DMatrix<f64>>,
    /// The variance of the noise on each coordinate.
    pub noise: DVector<f64>,
    /// The variance by which this frame's noise exceeds that.
    pub extra: f64,
}

/// p(coordinates | latents). It may keep what successive frames can share.
pub(crate) trait Likelihood: Send {
    /// The degrees of freedom of the Student's t that scores a frame.
    fn freedom(&self) -> f64;

    /// What a reading with at least one value says of `prior`.
    fn condition(&mut self, index: usize, prior: &Moments, reading: &Reading) -> Result<Message>;

    /// The frame without its noise, from beliefs about its latents that have, and have not, seen it.
    fn estimate(
        &mut self,
        posterior: &Moments,
        without: &dyn Fn() -> Moments,
        reading: &Reading,
        with_variances: bool,
    ) -> Result<Estimate>;

    /// Whether `estimate` needs covariances even for a mean.
    fn is_curved(&self) -> bool;

    /// The frame at step `index`, from equally likely `draws` of its latents.
    fn of_draws(&mut self, index: usize, draws: &DMatrix<f64>, rng: &mut StdRng) -> Result<Estimate>;
}

/// One step of the forward pass, as the backward pass needs it.
#[derive(Clone)]
pub(crate) struct Record {
    /// The motion that led here; none at the start and after a restart.
    pub motion: Option<Arc<Motion>>,
    pub predicted: Moments,
    /// The predicted covariance of the state with the latents.
    pub cross: Arc<DMatrix<f64>>,
    pub message: Option<Message>,
    /// Under successors, the likely anchors and their weights.
    pub anchors: Vec<(u32, f32)>,
}

/// Draws of the future.
pub(crate) trait Ensemble: Send {
    /// The latents of each draw, one step on.
    fn advance(&mut self, step: &Step) -> DMatrix<f64>;

    /// Lets each latent's level step as its sensor has seen it do, if it has a level.
    fn take_steps(&mut self, _sensors: &[Channel]) {}
}

/// The belief about the present state.
pub(crate) trait Belief: Send + Sync {
    fn boxed(&self) -> Box<dyn Belief>;

    /// Whether a step may have any length.
    fn is_continuous(&self) -> bool;

    /// Whether predictions are Gaussian however far they reach.
    fn is_linear(&self) -> bool;

    fn predict(&mut self, step: &Step) -> Result<()>;

    /// The latents, before the present frame. A mixture may give only the diagonal of its scatter.
    fn predicted(&self) -> Moments;

    /// The latents, given the present frame too.
    fn filtered(&self, with_covariance: bool) -> Moments;

    /// The belief if the state has just been drawn afresh, where the dynamics allow for that.
    /// With no `past`, nothing is carried over.
    fn restarted(&self, past: bool) -> Option<Box<dyn Belief>>;

    /// Whether a latent's level may step.
    fn has_levels(&self) -> bool;

    /// Moves the level of `latent` by `shift`, and adds `variance` to it.
    fn step_level(&mut self, latent: usize, shift: f64, variance: f64);

    /// Multiplies the covariance of a state that has levels by `factor`.
    fn widen(&mut self, _factor: f64) {}

    /// Takes in the present frame, which may be wholly missing. A record's message has the frame's evidence.
    fn update(&mut self, likelihood: &mut dyn Likelihood, index: usize, reading: &Reading) -> Result<Record>;

    /// The latents at each of the steps that gave these `records`, given all of them.
    fn smooth(&self, records: &[&Record], with_covariance: bool) -> Vec<Moments>;

    /// So many draws of the present state, ready to go on.
    fn ensemble(&self, count: usize, temperature: f64, rng: StdRng) -> Box<dyn Ensemble>;
}
