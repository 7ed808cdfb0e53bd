//! The iterated unscented update as a model's likelihood, over ĝ or a user's own observation.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;

use super::belief::{Estimate, Likelihood, Message, Moments, Reading};
use super::charts::{Charts, message_of};
use super::unscented::Unscented;
use crate::basis::Visibility;
use crate::error::Result;
use crate::gaussian::factor::squared_row_lengths;
use crate::gaussian::{Gaussian, SigmaRule};
use crate::linalg::{centred, columns, mul};
use crate::state_space::{Noise, Observation};

/// An observation, as one reading shows it.
struct Seen<'a> {
    observation: &'a dyn Observation,
    reading: &'a Reading<'a>,
    guess: Option<Gaussian>,
}

impl Observation for Seen<'_> {
    fn reads(&self) -> usize {
        self.observation.reads()
    }

    fn width(&self) -> usize {
        self.reading.values.len()
    }

    fn mean(&self, step: usize, latent: &[f64], frame: &mut [f64]) {
        let Visibility::Mixed(mixing) = self.reading.visibility else {
            return self.observation.mean(step, latent, frame);
        };
        let mut whole = DMatrix::zeros(mixing.ncols(), 1);
        self.observation.mean(step, latent, whole.as_mut_slice());
        frame.copy_from_slice(mul(mixing, &whole).as_slice());
    }

    fn noise(&self, step: usize, latent: &[f64]) -> Noise {
        let mut noise = self.observation.noise(step, latent);
        if let Visibility::Mixed(mixing) = self.reading.visibility {
            let columns = noise.columns.map(|columns| mul(mixing, &columns));
            noise = Noise { columns, ..Noise::white(mixing.nrows(), noise.variances.mean()) };
        }
        for (i, variance) in noise.variances.iter_mut().enumerate() {
            *variance = (*variance + self.reading.extra) / self.reading.visibility.weight(i).max(1e-12);
        }
        noise
    }

    fn guess(&self, _step: usize, _frame: &[f64]) -> Option<Gaussian> {
        self.guess.clone()
    }
}

pub(crate) struct Iterated {
    pub observation: Arc<dyn Observation + Send>,
    /// A truer and costlier form of it, on which the iteration ends.
    pub refined: Option<Arc<dyn Observation + Send>>,
    /// ĝ's charts, which give the covariance of its estimates. Another observation's is taken from sigma points.
    pub charts: Option<Charts>,
    /// The step of the last frame.
    pub index: usize,
}

impl Iterated {
    fn of_points(&self, points: &DMatrix<f64>) -> (DMatrix<f64>, DVector<f64>) {
        let width = self.observation.width();
        let mut frames = DMatrix::zeros(width, points.ncols());
        for (point, frame) in columns(points).zip(frames.as_mut_slice().chunks_exact_mut(width)) {
            self.observation.mean(self.index, point, frame);
        }
        let Noise { mut variances, columns } =
            self.observation.noise(self.index, points.column(0).as_slice());
        columns.iter().for_each(|columns| variances += DVector::from(squared_row_lengths(columns)));
        (frames, variances)
    }
}

impl Likelihood for Iterated {
    fn freedom(&self) -> f64 {
        f64::MAX
    }

    fn condition(&mut self, index: usize, prior: &Moments, reading: &Reading) -> Result<Message> {
        self.index = index;
        let values = DVector::from_fn(reading.values.len(), |i, _| {
            if reading.visibility.weight(i) > 0.0 { reading.values[i] } else { f64::NAN }
        });
        let guess = match reading.visibility {
            Visibility::Mixed(mixing) => self.observation.guess(index, mixing.tr_mul(&values).as_slice()),
            _ => self.observation.guess(index, values.as_slice()),
        };
        let seen = Seen { observation: &*self.observation, reading, guess };
        let rule = Unscented::default();
        let predicted = prior.gaussian();
        let mut fit = rule.standard_update(&seen, index, &predicted, values.as_slice())?;
        // Refining is costly and moves nearby frames alike, so all sigma points share the move at their centre.
        if let Some(refined) = &self.refined {
            let latent = predicted.substitute(&fit.posterior).mean;
            let frame_of = |observation| {
                let mut frame = DVector::zeros(values.len());
                Seen { observation, reading, guess: None }.mean(
                    index,
                    latent.as_slice(),
                    frame.as_mut_slice(),
                );
                frame
            };
            let moved = &values - frame_of(&**refined) + frame_of(&*self.observation);
            fit = rule.relinearised(&seen, index, &predicted, moved.as_slice(), &fit.posterior)?;
        }
        Ok(message_of(prior, &fit.posterior, fit.log_evidence, fit.distance))
    }

    fn estimate(
        &mut self,
        posterior: &Moments,
        _: &dyn Fn() -> Moments,
        _: &Reading,
        with_variances: bool,
    ) -> Result<Estimate> {
        let latent = posterior.mean.clone();
        if let Some(charts) = &mut self.charts {
            let size = self.observation.width();
            let unseen = Reading {
                values: &DVector::zeros(size),
                visibility: &Visibility::nothing(size),
                extra: 0.0,
                volatility: None,
            };
            let mut estimate = charts.estimate_from_prior(posterior, &unseen, with_variances)?;
            self.observation.mean(self.index, latent.as_slice(), estimate.coordinates.as_mut_slice());
            return Ok(Estimate { latent, amounts: Vec::new(), ..estimate });
        }
        let rule = SigmaRule::default();
        let (frames, noise) = self.of_points(&rule.points(&posterior.gaussian()));
        let slopes = DMatrix::from_fn(frames.nrows(), latent.len(), |i, k| {
            (frames[(i, 1 + 2 * k)] - frames[(i, 2 + 2 * k)]) / (2.0 * rule.spread)
        });
        let variances = squared_row_lengths(&slopes).into();
        Ok(Estimate { latent, coordinates: frames.column(0).into(), variances, noise, ..Estimate::default() })
    }

    fn is_curved(&self) -> bool {
        true
    }

    fn of_draws(&mut self, index: usize, draws: &DMatrix<f64>, rng: &mut StdRng) -> Result<Estimate> {
        if let Some(charts) = &mut self.charts {
            return charts.of_draws(index, draws, rng);
        }
        self.index = index;
        let (frames, noise) = self.of_points(draws);
        let (coordinates, offsets) = centred(frames);
        Ok(Estimate {
            latent: draws.column_mean(),
            coordinates,
            variances: offsets.column_variance(),
            noise,
            ..Estimate::default()
        })
    }
}
