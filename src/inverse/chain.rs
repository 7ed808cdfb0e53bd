//! The prior of one latent coordinate, as the operators that the eigenproblems need.

use nalgebra::{DMatrix, DVector, Matrix2, Vector2};

use crate::linalg::{second_moment, side_by_side};

/// A stationary linear-Gaussian chain x′ = Ax + ω, of which one coordinate hᵀx is observed.
pub(super) struct Chain {
    pub transition: DMatrix<f64>,
    pub observation: DVector<f64>,
    pub stationary: DMatrix<f64>,
}

impl Chain {
    /// The covariance of the observed coordinate with itself, 0 to `len` − 1 steps on: hᵀAᵗΣ∞h.
    pub fn autocovariance(&self, len: usize) -> Vec<f64> {
        let first = &self.stationary * &self.observation;
        let states = std::iter::successors(Some(first), |state| Some(&self.transition * state));
        // Flushing the tail to zero keeps subnormal numbers out of the factorisation.
        let flush = |value: f64| if value.abs() < 1e-100 { 0.0 } else { value };
        states.take(len).map(|state| flush(self.observation.dot(&state))).collect()
    }

    /// PV, for the Toeplitz matrix P of that autocovariance with one block for each of `lengths`.
    /// Each triangle of P is a recursion, so the cost is linear in the length.
    pub fn covariance_times(&self, lengths: &[usize], vectors: &DMatrix<f64>) -> DMatrix<f64> {
        let cross = &self.stationary * &self.observation;
        let mut out = vectors * -self.observation.dot(&cross);
        let mut state = cross.clone();
        let mut next = cross.clone();
        for (mut out, vector) in out.column_iter_mut().zip(vectors.column_iter()) {
            let mut start = 0;
            for &len in lengths {
                for backwards in [false, true] {
                    state.fill(0.0);
                    for t in (0..len).map(|i| start + if backwards { len - 1 - i } else { i }) {
                        next.axpy(vector[t], &cross, 0.0);
                        next.gemv(1.0, &self.transition, &state, 1.0);
                        std::mem::swap(&mut state, &mut next);
                        out[t] += self.observation.dot(&state);
                    }
                }
                start += len;
            }
        }
        out
    }
}

/// The self-tuned prior: a position whose velocity keeps a share `momentum` of itself and takes
/// process noise of unit variance, seen through f with white errors of variance `jitter`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct VelocityPrior {
    pub momentum: f64,
    pub jitter: f64,
}

/// A Kalman filter for [`VelocityPrior`], run on many signals at once. Its prediction errors e whiten the
/// signal: Σe² is the banded form of fᵀ(P + jitter·I)⁻¹f, to a constant factor.
pub(super) struct Whitener {
    transition: Matrix2<f64>,
    jitter: f64,
    pub settled_variance: f64,
    covariance: Matrix2<f64>,
    position: Vec<f64>,
    velocity: Vec<f64>,
}

impl Whitener {
    /// The filter at the start of a sequence, where it knows neither position nor velocity.
    pub fn new(prior: VelocityPrior, signals: usize) -> Self {
        let mut filter = Self {
            transition: Matrix2::new(1.0, prior.momentum, 0.0, prior.momentum),
            jitter: prior.jitter,
            settled_variance: 1.0,
            covariance: Matrix2::zeros(),
            position: vec![0.0; signals],
            velocity: vec![0.0; signals],
        };
        filter.restart();
        filter.settled_variance = (0..50).fold(0.0, |_, _| filter.advance().1);
        filter.restart();
        filter
    }

    /// Goes back to that start.
    pub fn restart(&mut self) {
        self.covariance = Matrix2::new(1e12, 0.0, 0.0, 1.0 / (1.0 - self.transition.m22.powi(2)));
        self.position.fill(0.0);
        self.velocity.fill(0.0);
    }

    /// Moves the covariance on by one frame, and returns that frame's gain and error variance.
    fn advance(&mut self) -> (Vector2<f64>, f64) {
        let variance = self.covariance.m11 + self.jitter;
        let gain = self.covariance.column(0) / variance;
        let posterior = self.covariance - gain * gain.transpose() * variance;
        self.covariance = self.transition * posterior * self.transition.transpose() + Matrix2::repeat(1.0);
        (gain, variance)
    }

    /// Replaces the next frames of the signals by their prediction errors.
    /// Early errors, which are larger, are scaled to the size of settled ones.
    pub fn whiten(&mut self, frames: &mut [f64]) {
        let momentum = self.transition.m22;
        for frame in frames.chunks_exact_mut(self.position.len()) {
            let (gain, variance) = self.advance();
            let scale = (self.settled_variance / variance).sqrt();
            for ((value, position), velocity) in
                frame.iter_mut().zip(&mut self.position).zip(&mut self.velocity)
            {
                let error = *value - *position;
                *velocity = momentum * (*velocity + gain.y * error);
                *position += gain.x * error + *velocity;
                *value = scale * error;
            }
        }
    }
}

impl VelocityPrior {
    /// The prediction errors of several sequences, side by side.
    pub fn errors(self, sequences: &[DMatrix<f64>]) -> DMatrix<f64> {
        let whiten = |sequence: &DMatrix<f64>| {
            let mut errors = sequence.clone();
            Whitener::new(self, errors.nrows()).whiten(errors.as_mut_slice());
            errors
        };
        side_by_side(&sequences.iter().map(whiten).collect::<Vec<_>>())
    }

    /// The log-determinant of the covariance of the prediction errors: twice their entropy.
    pub fn entropy(self, sequences: &[DMatrix<f64>]) -> f64 {
        second_moment(&self.errors(sequences)).determinant().max(f64::MIN_POSITIVE).ln()
    }
}
