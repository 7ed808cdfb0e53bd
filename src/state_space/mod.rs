//! The two halves of a state-space model: how the state moves, and how it is seen.
//!
//! Steps count from 0. The state has n coordinates, of which the first d are seen, in frames of D values.

mod transition;

use nalgebra::{DMatrix, DVector};
use rand::RngCore;
use serde::{Deserialize, Serialize};

pub(crate) use transition::{Breaks, Motion, Step, Transition, Unscented};

use crate::error::{Error, Result};
use crate::gaussian::factor::add_product;
use crate::gaussian::{Conditional, Gaussian, SigmaRule, check_matrix, check_values};

/// A Markov chain over states.
pub trait Dynamics: Sync {
    /// The distribution of the state at step 0.
    fn start(&self) -> Gaussian;

    /// The mean and covariance of the state at `step + 1`, given the state at `step`.
    fn transition(&self, step: usize, state: &DVector<f64>) -> Gaussian;

    /// The linear-Gaussian transition that best matches this one where `belief` puts the state.
    ///
    /// By default it is the unscented statistical linearisation, with the noise averaged over the
    /// sigma points.
    fn linearise(&self, step: usize, belief: &Gaussian, rule: &SigmaRule) -> Result<Conditional> {
        let n = belief.dim();
        let points = rule.points(belief);
        let mut state = belief.mean.clone();
        let mut images = Vec::with_capacity(points.len());
        let mut factors = Vec::with_capacity(2 * n + 1);
        for point in points.as_slice().chunks_exact(n.max(1)) {
            state.as_mut_slice().copy_from_slice(point);
            let next = self.transition(step, &state);
            if next.dim() != n || next.factor.shape() != (n, n) {
                return Err(Error::Data(format!(
                    "the transition at step {step} does not keep the state's size, {n}"
                )));
            }
            images.extend_from_slice(next.mean.as_slice());
            factors.push(next.factor);
        }
        let images = DMatrix::from_vec(n, 2 * n + 1, images);
        if let Some(first) = factors.first()
            && factors.iter().all(|factor| factor.as_slice() == first.as_slice())
        {
            return rule.regress(belief, images, first);
        }
        let (centre, outer) = rule.noise_weights(n);
        let weighted = factors.iter().enumerate().flat_map(|(index, factor)| {
            let root = if index == 0 { centre } else { outer }.sqrt();
            factor.as_slice().iter().map(move |value| root * value)
        });
        rule.regress(belief, images, &DMatrix::from_iterator(n, n * factors.len(), weighted))
    }

    /// Draws the state at `step + 1`. By default the transition is taken to be Gaussian.
    fn draw(&self, step: usize, state: &DVector<f64>, rng: &mut dyn RngCore) -> DVector<f64> {
        self.transition(step, state).sample(rng)
    }
}

/// A Gaussian over frames, given the leading coordinates of the state.
pub trait Observation: Sync {
    /// d, the number of leading coordinates that it reads.
    fn reads(&self) -> usize;

    /// D, the number of values in a frame.
    fn width(&self) -> usize;

    /// Writes the mean frame for these d coordinates into `frame`.
    fn mean(&self, step: usize, latent: &[f64], frame: &mut [f64]);

    /// The covariance of the frame about that mean.
    fn noise(&self, step: usize, latent: &[f64]) -> Noise;

    /// Where the d coordinates may be, judging from the frame alone. An iterated update starts there
    /// as well as from its prediction, which lets it find a lost track. By default there is no guess.
    fn guess(&self, _step: usize, _frame: &[f64]) -> Option<Gaussian> {
        None
    }
}

/// The covariance diag(variances) + UUᵀ, which takes memory linear in D.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// The D variances, each above zero.
    pub variances: DVector<f64>,
    /// U, with D rows, if the values are correlated.
    pub columns: Option<DMatrix<f64>>,
}

impl Noise {
    /// Independent noise with these variances.
    pub fn diagonal(variances: DVector<f64>) -> Self {
        Self { variances, columns: None }
    }

    /// Independent noise of one variance on `width` values.
    pub fn white(width: usize, variance: f64) -> Self {
        Self::diagonal(DVector::from_element(width, variance))
    }

    /// Fails unless this is a positive definite covariance of `width` values.
    pub fn check(&self, width: usize) -> Result<()> {
        if self.variances.len() != width {
            return Err(Error::Data(format!(
                "the noise has {} variances for {width} values",
                self.variances.len()
            )));
        }
        if let Some(index) =
            self.variances.as_slice().iter().position(|value| !(value.is_finite() && *value > 0.0))
        {
            let value = self.variances[index];
            return Err(Error::Data(format!(
                "noise variance {index} is {value}, and must be finite and above zero"
            )));
        }
        self.columns
            .as_ref()
            .map_or(Ok(()), |columns| check_matrix("the noise's factor", columns, width, columns.ncols()))
    }
}

/// y = Cz + b + noise, for the leading coordinates z.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearObservation {
    /// C, of D rows and d columns.
    pub matrix: DMatrix<f64>,
    /// b.
    pub offset: DVector<f64>,
    /// The covariance of the noise.
    pub noise: Noise,
}

impl LinearObservation {
    /// y = Cz + white noise of this variance.
    pub fn new(matrix: DMatrix<f64>, variance: f64) -> Self {
        Self { offset: DVector::zeros(matrix.nrows()), noise: Noise::white(matrix.nrows(), variance), matrix }
    }

    /// Fails unless the sizes agree and the numbers are finite.
    pub fn check(&self) -> Result<()> {
        check_matrix("the observation matrix", &self.matrix, self.width(), self.reads())?;
        check_values("the observation offset", self.offset.as_slice())?;
        self.noise.check(self.width())
    }
}

impl Observation for LinearObservation {
    fn reads(&self) -> usize {
        self.matrix.ncols()
    }

    fn width(&self) -> usize {
        self.offset.len()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        frame.copy_from_slice(self.offset.as_slice());
        add_product(frame, 1.0, &self.matrix, latent);
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        self.noise.clone()
    }
}
