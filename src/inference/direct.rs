//! The update when each latent is seen directly, through noise that is white in time.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;

use super::belief::{Covariance, Estimate, Likelihood, Message, Moments, Reading};
use crate::basis::Visibility;
use crate::error::Result;
use crate::gaussian::log_student;
use crate::linalg::{Recent, inverse_and_log_determinant, outer, view};

/// W for one prediction's covariance and one frame's visibility, and the log-determinant of its inverse.
type Inverse = (Arc<DMatrix<f64>>, f64);

pub(crate) struct Direct {
    /// Its covariance.
    noise: DMatrix<f64>,
    freedom: f64,
    /// Whether estimates keep the factor of their covariance.
    keeps_factor: bool,
    known: Recent<(Arc<Covariance>, Visibility), Inverse>,
}

impl Direct {
    pub fn new(noise: DMatrix<f64>, freedom: f64, keeps_factor: bool) -> Self {
        Self { noise, freedom, keeps_factor, known: Recent::default() }
    }
}

impl Likelihood for Direct {
    fn freedom(&self) -> f64 {
        self.freedom
    }

    fn condition(&mut self, _index: usize, prior: &Moments, reading: &Reading) -> Result<Message> {
        let size = self.noise.nrows();
        let weight = |i: usize| reading.visibility.weight(i);
        let invert = || {
            // A missing value gets a row of the identity, which is then cleared.
            let invert = |signal: &DMatrix<f64>| {
                let entry = |i: usize, j: usize| match (weight(i) > 0.0 && weight(j) > 0.0, i == j) {
                    (true, true) => signal[(i, i)].max(0.0) + self.noise[(i, i)] / weight(i),
                    (true, false) => signal[(i, j)] + self.noise[(i, j)],
                    (false, on_diagonal) => f64::from(on_diagonal),
                };
                inverse_and_log_determinant(DMatrix::from_fn(size, size, entry))
            };
            // Beside very little noise, rounding may leave the prediction's covariance indefinite.
            let (mut information, log_determinant) = invert(&prior.covariance.matrix).or_else(|_| {
                invert(
                    &(outer(view(prior.covariance.factor()))
                        + DMatrix::identity(size, size) * 1e-9 * prior.covariance.matrix.amax()),
                )
            })?;
            (0..size).filter(|&i| weight(i) == 0.0).for_each(|i| information[(i, i)] = 0.0);
            Ok((
                (prior.covariance.clone(), reading.visibility.clone()),
                (Arc::new(information), log_determinant),
            ))
        };
        let is_known = |(covariance, visibility): &(Arc<Covariance>, Visibility)| {
            Arc::ptr_eq(covariance, &prior.covariance) && visibility == reading.visibility
        };
        let (information, mut log_determinant) = self.known.get(is_known, invert)?.clone();
        let mut errors =
            DVector::from_fn(
                size,
                |i, _| if weight(i) > 0.0 { reading.values[i] - prior.mean[i] } else { 0.0 },
            );
        let score = &*information * &errors;
        let mut distance = score.dot(&errors);
        // Volatility widens the density and leaves the gain alone, since it scales signal and noise alike.
        if let Some(volatility) = reading.volatility {
            errors.iter_mut().zip(volatility).for_each(|(error, volatility)| *error /= volatility.sqrt());
            log_determinant +=
                (0..size).filter(|&i| weight(i) > 0.0).map(|i| volatility[i].ln()).sum::<f64>();
            distance = (&*information * &errors).dot(&errors);
        }
        let log_evidence = log_student(log_determinant, reading.seen(), self.freedom)(distance.max(0.0));
        Ok(Message { score, information, log_evidence, distance })
    }

    fn estimate(
        &mut self,
        posterior: &Moments,
        _: &dyn Fn() -> Moments,
        _: &Reading,
        with_variances: bool,
    ) -> Result<Estimate> {
        let variances =
            with_variances.then(|| posterior.covariance.matrix.map_diagonal(|variance| variance.max(0.0)));
        Ok(Estimate {
            coordinates: posterior.mean.clone(),
            variances: variances.unwrap_or_default(),
            factor: (with_variances && self.keeps_factor).then(|| posterior.covariance.factor().clone()),
            noise: self.noise.diagonal(),
            ..Estimate::default()
        })
    }

    fn is_curved(&self) -> bool {
        false
    }

    fn of_draws(&mut self, _index: usize, draws: &DMatrix<f64>, _rng: &mut StdRng) -> Result<Estimate> {
        Ok(Estimate {
            coordinates: draws.column_mean(),
            variances: draws.column_variance(),
            noise: self.noise.diagonal(),
            ..Estimate::default()
        })
    }
}
