//! ĝ with a covariance: overlapping charts, each linear and Gaussian near its own centre.
//!
//! In a chart, a frame's coordinates are u = m + J(z − c) + Wε + noise, with ε ~ N(0, I). J is the
//! plane through the neighbours of c, and W is their scatter about it. A linear ĝ is one chart.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::interpolate::{Interpolator, Plane};
use super::{Blend, tidy};
use crate::error::Result;
use crate::gaussian::factor::add_product;
use crate::linalg::{farthest_points, mul, smallest, squared_distances, symmetric_eigen, tr_mul};

/// The frames that shape a chart.
const MEMBERS: usize = 40;
/// The directions of scatter that it keeps.
const MOST_SCATTER: usize = 20;
const FRAMES_PER_CHART: usize = 8;
const MOST_CHARTS: usize = 300;
/// A training frame with less than this share of the heaviest one's weight is left out of a blend.
const NEGLIGIBLE: f64 = 0.007;
/// No variance is below this, in units of the data's own.
pub(crate) const LEAST_VARIANCE: f64 = 1e-8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chart {
    /// [m J W].
    pub columns: DMatrix<f64>,
    /// The variance of the noise on each coordinate.
    pub noise: DVector<f64>,
    /// Training frames, and the weights on them that make each of `columns`. A linear ĝ has none.
    pub members: Vec<usize>,
    pub weights: DMatrix<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Atlas {
    pub charts: Vec<Chart>,
    /// The charts' centres c, which cover the latents evenly.
    pub centres: DMatrix<f64>,
    /// Chart k holds near its centre, with weight ∝ exp(−½ locality ‖z − cₖ‖²).
    pub locality: f64,
    /// The degrees of freedom of the Student's t that scores a frame.
    #[serde(alias = "tail")]
    pub freedom: f64,
    /// Whether Wε is the correlated part of the sensor's noise, and not signal that the latents miss.
    #[serde(alias = "spread_is_noise")]
    pub scatter_is_noise: bool,
}

impl Chart {
    fn fit(plane: Plane, centre: DVector<f64>, coordinates: &DMatrix<f64>) -> Result<Self> {
        let count = plane.members.len();
        let dim = centre.len();
        let size = coordinates.nrows();
        let frames = coordinates.select_columns(&plane.members);
        // Column j makes member j's residual from the plane, times the root of its share.
        let mut residuals = DMatrix::identity(count, count) - &plane.slopes * &plane.offsets;
        crate::linalg::translate(&mut residuals, -1.0, &plane.shares);
        residuals
            .column_iter_mut()
            .zip(plane.shares.iter())
            .for_each(|(mut column, share)| column *= share.sqrt());
        let scatter = mul(&frames, &residuals);
        let (variances, directions) = symmetric_eigen(&tr_mul(&scatter, &scatter))?;
        let rank = MOST_SCATTER.min(size - 1).min(count.saturating_sub(dim + 1) / 2);
        let noise = (variances.rows(rank, count - rank).sum() / (size - rank) as f64).max(LEAST_VARIANCE);

        let mut weights = DMatrix::zeros(count, 1 + dim + rank);
        weights.set_column(0, &(&plane.shares + &plane.slopes * (centre - plane.centre)));
        weights.columns_mut(1, dim).copy_from(&plane.slopes);
        for i in 0..rank {
            let above_noise = (1.0 - noise / variances[i].max(noise)).sqrt();
            weights.set_column(1 + dim + i, &(&residuals * directions.column(i) * above_noise));
        }
        // Single precision is ample, and halves the model file.
        let rounded = |matrix: DMatrix<f64>| matrix.map(|value| f64::from(value as f32));
        Ok(Self {
            columns: rounded(mul(&frames, &weights)),
            noise: DVector::repeat(size, noise),
            members: plane.members,
            weights: rounded(weights),
        })
    }
}

impl Atlas {
    /// Charts over training frames with these latents and `coordinates`.
    pub fn fit(frames: &Interpolator, coordinates: &DMatrix<f64>) -> Result<Self> {
        let latents = &frames.latents;
        let (chosen, radius) =
            farthest_points(latents, (latents.ncols() / FRAMES_PER_CHART).clamp(1, MOST_CHARTS));
        let centres = latents.select_columns(&chosen);
        let members = (MEMBERS.max(12 * latents.nrows())).max(4 * latents.ncols() / MOST_CHARTS);
        let fit = |k: usize| {
            Chart::fit(
                frames.plane(centres.column(k).as_slice(), members.min(128), 1e-3),
                centres.column(k).into(),
                coordinates,
            )
        };
        let charts = (0..chosen.len()).into_par_iter().map(fit).collect::<Result<_>>()?;
        let least = 1e-4 * latents.column_variance().sum() + f64::MIN_POSITIVE;
        Ok(Self {
            charts,
            centres,
            locality: 2.0 / radius.max(least),
            freedom: f64::MAX,
            scatter_is_noise: false,
        })
    }

    /// The one chart u = mean + slope z + scatter ε + noise.
    pub fn linear(
        mean: &DVector<f64>,
        slope: &DMatrix<f64>,
        scatter: &DMatrix<f64>,
        noise: DVector<f64>,
    ) -> Self {
        let mean = DMatrix::from_column_slice(mean.len(), 1, mean.as_slice());
        let columns = crate::linalg::side_by_side([&mean, slope, scatter]);
        let chart =
            Chart { weights: DMatrix::zeros(0, columns.ncols()), columns, noise, members: Vec::new() };
        Self {
            charts: vec![chart],
            centres: DMatrix::zeros(slope.ncols(), 1),
            locality: 0.0,
            freedom: f64::MAX,
            scatter_is_noise: false,
        }
    }

    pub fn dim(&self) -> usize {
        self.centres.nrows()
    }

    /// The number of coordinates.
    pub fn size(&self) -> usize {
        self.charts[0].noise.len()
    }

    /// The training frames that make up these `amounts` of the charts' columns.
    pub fn blend(&self, amounts: &[(usize, DVector<f64>)]) -> Blend {
        let members = |(chart, amounts): &(usize, DVector<f64>)| {
            let chart = &self.charts[*chart];
            let mut weights = vec![0.0; chart.members.len()];
            add_product(&mut weights, 1.0, &chart.weights, amounts.as_slice());
            chart.members.iter().copied().zip(weights)
        };
        let blend = tidy(amounts.iter().flat_map(members).collect(), 0.0);
        let heaviest = blend.iter().map(|(_, weight)| weight.abs()).fold(0.0, f64::max);
        tidy(blend, NEGLIGIBLE * heaviest)
    }

    /// Whether ĝ is linear, and so needs no training frames.
    pub fn is_linear(&self) -> bool {
        self.charts[0].members.is_empty()
    }

    /// The mean variance of the noise on a coordinate.
    pub fn typical_noise(&self) -> f64 {
        crate::linalg::quantile(self.charts.iter().map(|chart| chart.noise.mean()), 0.5)
    }

    /// The index of the chart nearest to each column of `latents`.
    pub fn nearest(&self, latents: &DMatrix<f64>) -> Vec<usize> {
        squared_distances(&self.centres, latents)
            .as_slice()
            .chunks(self.charts.len())
            .map(|distances| smallest(distances, 1)[0])
            .collect()
    }

    /// Sensors err independently, so where channels of a linear atlas clearly scatter together, that is
    /// taken for signal. The rest of the scatter then joins each channel's noise.
    pub fn keep_shared_scatter(&mut self) {
        const CLEAR: f64 = 4.0;
        let first = 1 + self.dim();
        let Chart { columns, noise, weights, .. } = &mut self.charts[0];
        let strength = |j: usize| {
            1.0 + columns.column(j).iter().zip(&*noise).map(|(own, noise)| own * own / noise).sum::<f64>()
        };
        let mut strengths: Vec<f64> = (first..columns.ncols()).map(strength).collect();
        strengths.resize(noise.len(), 1.0);
        let end = first + strengths.iter().filter(|&&own| own > CLEAR * strengths[noise.len() / 2]).count();
        if end > first {
            *noise += columns.columns_range(end..).map(|value| value * value).column_sum();
            *columns = columns.columns(0, end).into();
            *weights = DMatrix::zeros(0, end);
            self.scatter_is_noise = false;
        }
    }

    /// Scales the variance of the scatter and of the noise. A chart flatters its own members, so
    /// both must be set on frames that it has not seen.
    pub fn widen(&mut self, scatter: f64, noise: f64) {
        let first = 1 + self.dim();
        for chart in &mut self.charts {
            for matrix in [&mut chart.columns, &mut chart.weights] {
                matrix
                    .columns_range_mut(first..)
                    .apply(|value| *value = f64::from((*value * scatter.sqrt()) as f32));
            }
            chart.noise *= noise;
        }
    }

    /// Whether it maps `dim` latents to so many `coordinates`, through fewer than `frames` frames.
    pub fn has_shape(&self, dim: usize, coordinates: usize, frames: usize) -> bool {
        let sound = |chart: &Chart| {
            let (rows, columns) = chart.columns.shape();
            (rows, chart.noise.len(), chart.weights.shape())
                == (coordinates, coordinates, (chart.members.len(), columns))
                && columns > dim
                && chart.members.iter().all(|&member| member < frames)
                && chart.noise.iter().all(|&noise| noise > 0.0)
        };
        let charts = self.charts.len();
        charts > 0
            && self.centres.shape() == (dim, charts)
            && self.charts.iter().all(sound)
            && self.locality >= 0.0
            && self.freedom > 0.0
    }
}
