//! What a model of a series learned, in the input's units and time.

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use serde::Serialize;

use super::Model;
use super::process::Prior;
use super::verdict::rounded;
use crate::linalg::{columns, quantile, view};
use crate::sequence::calendar::DAY;

/// One chain of a sum of chains.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Component {
    /// The time of one turn, if it oscillates.
    pub period: Option<f64>,
    /// The period of the season that it is a harmonic of, if it is one.
    pub season: Option<f64>,
    /// The time in which each of its lags fades by a factor of e.
    pub time_constant: f64,
    /// Its number of lags. A higher one is smoother.
    pub order: usize,
    /// The standard deviation that it adds to each channel.
    pub deviations: Vec<f64>,
}

/// One way in which linear dynamics move: an eigenvalue of A, or a conjugate pair of them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mode {
    /// The time of one turn, if it oscillates.
    pub period: Option<f64>,
    /// The time in which it fades by a factor of e, if it fades.
    pub time_constant: Option<f64>,
}

/// A series model's parameters. A matrix is a list of rows, and is empty if the model has no such part.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Parameters {
    /// The unit of every time here: `seconds`, `weekdays`, `months`, the heading of a time column, or `steps`.
    pub time_unit: String,
    /// The time from one frame to the next.
    pub step: f64,
    /// The standard deviation of each channel's sensor noise. A known input or a switch has none.
    pub noise: Vec<f64>,
    /// The channels whose changes are in proportion to their size. Their figures hold at their usual level.
    pub logarithmic: Vec<usize>,
    /// Under chains: what each channel gains in a unit of time, and the chains.
    pub drifts: Vec<f64>,
    /// See `drifts`.
    pub components: Vec<Component>,
    /// Under a linear ĝ: what a unit of each latent adds to each channel, a channel to a row.
    pub loadings: Vec<Vec<f64>>,
    /// With them: each channel where the latents are zero.
    pub offsets: Vec<f64>,
    /// Under linear dynamics, over one step: A in x′ = Ax + b + N(0, Q), whose state begins with the latents.
    pub transition: Vec<Vec<f64>>,
    /// b.
    pub transition_offset: Vec<f64>,
    /// Q.
    pub process_noise: Vec<Vec<f64>>,
    /// The modes of A, from the most lasting.
    pub modes: Vec<Mode>,
}

impl Parameters {
    /// A `time` in words.
    pub(crate) fn duration(&self, time: f64) -> String {
        const UNITS: [(f64, &str); 4] =
            [(365.25 * DAY, "years"), (DAY, "days"), (3600.0, "hours"), (60.0, "minutes")];
        let larger = UNITS.into_iter().find(|(size, _)| self.time_unit == "seconds" && time >= 1.5 * size);
        let (size, unit) = larger.unwrap_or((1.0, &self.time_unit));
        format!("{} {unit}", rounded(time / size))
    }
}

/// The modes of a `matrix` that moves a state over one `step`; none if its eigenvalues cannot be found.
fn modes(matrix: &DMatrix<f64>, step: f64) -> Vec<Mode> {
    let mut roots = view(matrix).eigenvalues().unwrap_or_default();
    roots.retain(|root| root.im >= 0.0 && root.norm() > 1e-9);
    roots.sort_by(|a, b| b.norm().total_cmp(&a.norm()));
    let mode = |root: faer::c64| Mode {
        period: (root.arg() != 0.0).then(|| step * TAU / root.arg().abs()),
        time_constant: (root.norm() < 1.0).then(|| -step / root.norm().ln()),
    };
    roots.into_iter().map(mode).collect()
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
        let noise = |i: usize| {
            let process = &whole.process;
            if process.input_channels().contains(&i)
                || process.sensors.get(i).is_some_and(|sensor| sensor.is_exact())
            {
                return 0.0;
            }
            let variances = atlas.charts.iter().map(|chart| {
                let shared = chart.columns.row(i).columns_range(1 + atlas.dim()..).norm_squared();
                chart.noise[i] + if atlas.scatter_is_noise { shared } else { 0.0 }
            });
            scale(i) * quantile(variances, 0.5).sqrt()
        };
        let origin = self.fitted.record.origins.first();
        let (step, time_unit) =
            origin.and_then(|origin| origin.step.clone()).unwrap_or((1.0, "steps".into()));
        let mut found = Parameters {
            step,
            time_unit,
            noise: (0..atlas.size()).map(noise).collect(),
            ..Parameters::default()
        };
        let sensors = whole.process.sensors.iter().enumerate();
        found.logarithmic = sensors.filter_map(|(i, sensor)| sensor.logarithm.map(|_| i)).collect();
        if atlas.is_linear() {
            found.loadings = rows(&DMatrix::from_fn(atlas.size(), atlas.dim(), |i, k| {
                scale(i) * atlas.charts[0].columns[(i, 1 + k)]
            }));
            let offset = |i: usize| whole.basis.units.mean[i] + scale(i) * atlas.charts[0].columns[(i, 0)];
            found.offsets = (0..atlas.size()).map(offset).collect();
        }
        if let Prior::Linear(linear) = &whole.process.prior {
            let motion = &linear.prior.step;
            found.transition = rows(&motion.matrix);
            found.transition_offset = motion.offset.as_slice().to_vec();
            found.process_noise = rows(&(&motion.factor * motion.factor.transpose()));
            found.modes = modes(&motion.matrix, step);
        }
        for group in whole.process.prior.groups() {
            found.drifts.resize(atlas.size(), 0.0);
            group
                .channels
                .iter()
                .zip(&group.drifts)
                .for_each(|(&i, drift)| found.drifts[i] = scale(i) * drift / step);
            for chain in &group.chains {
                let mut deviations = vec![0.0; atlas.size()];
                group
                    .channels
                    .iter()
                    .zip(chain.loadings.row_iter())
                    .for_each(|(&i, row)| deviations[i] = scale(i) * row.norm());
                found.components.push(Component {
                    period: (chain.shape.frequency > 0.0).then(|| step * TAU / chain.shape.frequency),
                    season: chain.period.map(|period| step * period),
                    time_constant: step / chain.shape.rate,
                    order: chain.shape.order,
                    deviations,
                });
            }
        }
        Some(found)
    }
}
