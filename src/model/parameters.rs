//! What a model of a series learned, in the input's units and in steps of its time.

use nalgebra::DMatrix;
use serde::Serialize;

use super::Model;
use super::process::Prior;
use crate::linalg::{columns, quantile};

/// One chain of a sum of chains.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Component {
    /// The steps in one turn, if it oscillates.
    pub period: Option<f64>,
    /// The period of the season that it is a harmonic of, if it is one.
    pub season: Option<f64>,
    /// The steps in which each of its lags fades by a factor of e.
    pub time_constant: f64,
    /// Its number of lags. A higher one is smoother.
    pub order: usize,
    /// The standard deviation that it adds to each channel.
    pub deviations: Vec<f64>,
}

/// A series model's parameters. A matrix is a list of rows, and is empty if the model has no such part.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Parameters {
    /// The standard deviation of each channel's sensor noise.
    pub noise: Vec<f64>,
    /// Under chains: what each channel gains at a step, and the chains.
    pub drifts: Vec<f64>,
    /// See `drifts`.
    pub components: Vec<Component>,
    /// Under a linear ĝ: what a unit of each latent adds to each channel, a channel to a row.
    pub loadings: Vec<Vec<f64>>,
    /// Under linear dynamics: A in x′ = Ax + b + N(0, Q), whose state begins with the latents.
    pub transition: Vec<Vec<f64>>,
    /// Q.
    pub process_noise: Vec<Vec<f64>>,
}

fn rows(matrix: &DMatrix<f64>) -> Vec<Vec<f64>> {
    columns(&matrix.transpose()).map(<[f64]>::to_vec).collect()
}

impl Model {
    /// The parameters, if the model keeps each channel apart, as one of a series does.
    pub fn parameters(&self) -> Option<Parameters> {
        let whole = self.whole().ok().filter(|whole| whole.basis.keeps_channels())?;
        let atlas = &whole.process.atlas;
        let scale = |channel: usize| whole.basis.units.scale(channel);
        let noise =
            |i: usize| scale(i) * quantile(atlas.charts.iter().map(|chart| chart.noise[i]), 0.5).sqrt();
        let mut found = Parameters { noise: (0..atlas.size()).map(noise).collect(), ..Parameters::default() };
        if atlas.is_linear() {
            found.loadings = rows(&DMatrix::from_fn(atlas.size(), atlas.dim(), |i, k| {
                scale(i) * atlas.charts[0].columns[(i, 1 + k)]
            }));
        }
        if let Prior::Linear(linear) = &whole.process.prior {
            let step = &linear.prior.step;
            found.transition = rows(&step.matrix);
            found.process_noise = rows(&(&step.factor * step.factor.transpose()));
        }
        for group in whole.process.prior.groups() {
            found.drifts.resize(atlas.size(), 0.0);
            group
                .channels
                .iter()
                .zip(&group.drifts)
                .for_each(|(&i, drift)| found.drifts[i] = scale(i) * drift);
            for chain in &group.chains {
                let mut deviations = vec![0.0; atlas.size()];
                group
                    .channels
                    .iter()
                    .zip(chain.loadings.row_iter())
                    .for_each(|(&i, row)| deviations[i] = scale(i) * row.norm());
                found.components.push(Component {
                    period: (chain.shape.frequency > 0.0)
                        .then(|| std::f64::consts::TAU / chain.shape.frequency),
                    season: chain.period,
                    time_constant: chain.shape.rate.recip(),
                    order: chain.shape.order,
                    deviations,
                });
            }
        }
        Some(found)
    }
}
