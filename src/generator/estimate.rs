//! From a belief about the latents to a belief about the frame without its noise.

use nalgebra::{DMatrix, DVector};
use rand::RngCore;

use super::atlas::Atlas;
use super::update::{Part, Updater};
use super::{Blend, tidy};
use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::{Gaussian, perturb};
use crate::linalg::{mul, side_by_side, solve_lower, solve_lower_transposed, translate};

/// The posterior of a frame without its noise.
pub(crate) struct Estimate {
    pub latent: DVector<f64>,
    pub coordinates: DVector<f64>,
    /// The same as a blend of training frames, unless ĝ is linear.
    pub blend: Blend,
    /// Columns C such that CCᵀ is the covariance of the coordinates, if they were asked for.
    pub spread: Option<DMatrix<f64>>,
    /// The variance of the noise on each coordinate.
    pub noise: DVector<f64>,
    /// The variance by which this frame's noise exceeds that.
    pub extra: f64,
}

impl Estimate {
    /// How many standard deviations `value` lies from coordinate `index`.
    pub fn surprise(&self, index: usize, value: f64) -> f64 {
        let doubt = self.spread.as_ref().map_or(0.0, |spread| spread.row(index).norm_squared());
        (value - self.coordinates[index]).abs() / (doubt + self.noise[index] + self.extra).sqrt()
    }
}

impl Updater {
    /// The estimate from a `prior` over the latents that has not seen the frame.
    pub fn estimate(
        &mut self,
        atlas: &Atlas,
        prior: &Gaussian,
        frame: &Measurement,
        extra: f64,
        with_spread: bool,
    ) -> Result<Estimate> {
        let parts = self.sight(atlas, prior, frame, extra)?.parts;
        self.combine(atlas, prior, &parts, frame, extra, with_spread)
    }

    /// The estimate under a linear atlas, from a `posterior` over the latents that has seen the frame.
    pub fn complete(
        &mut self,
        atlas: &Atlas,
        posterior: &Gaussian,
        frame: &Measurement,
        extra: f64,
        with_spread: bool,
    ) -> Result<Estimate> {
        let dim = atlas.dim();
        let whole =
            Part { chart: 0, share: 1.0, mean: DVector::zeros(dim), spread: DMatrix::identity(dim, dim) };
        self.combine(atlas, posterior, &[whole], frame, extra, with_spread)
    }

    fn combine(
        &mut self,
        atlas: &Atlas,
        prior: &Gaussian,
        parts: &[Part],
        frame: &Measurement,
        extra: f64,
        with_spread: bool,
    ) -> Result<Estimate> {
        let (dim, size) = (atlas.dim(), atlas.charts[0].noise.len());
        let (mut coordinates, mut noise, mut blend) =
            (DVector::zeros(size), DVector::zeros(size), Blend::new());
        let (mut latent, mut means, mut spreads) = (DVector::zeros(dim), Vec::new(), Vec::new());
        for part in parts {
            let (chart, solver) = (&atlas.charts[part.chart], self.solver(atlas, part.chart, frame, extra)?);
            let own_latent = &prior.mean + &prior.factor * &part.mean;
            latent.axpy(part.share, &own_latent, 1.0);
            let offset = own_latent - atlas.centres.column(part.chart);
            // Given the latents, ε has the mean L⁻ᵀH(e − J offset) and the covariance (LLᵀ)⁻¹.
            let rest = if atlas.spread_is_noise {
                DVector::zeros(solver.overlap.nrows())
            } else {
                solver.read(frame).spread - &solver.overlap * &offset
            };
            let deviation =
                solve_lower_transposed(&solver.factor, DMatrix::from_vec(rest.len(), 1, rest.data.into()));
            let amounts = DVector::from_iterator(
                chart.columns.ncols(),
                [1.0].iter().chain(&offset).chain(&deviation).copied(),
            );
            let mean = &chart.columns * &amounts;
            coordinates.axpy(part.share, &mean, 1.0);
            noise.axpy(part.share, &chart.noise, 1.0);
            blend.extend(
                chart.members.iter().copied().zip((&chart.weights * amounts * part.share).iter().copied()),
            );
            if with_spread {
                let (slope, mut own) =
                    (chart.columns.columns(1, dim), chart.columns.columns_range(1 + dim..).into_owned());
                let mut moved = slope.into_owned();
                if !atlas.spread_is_noise {
                    own = solve_lower(&solver.factor, own.transpose()).transpose();
                    moved -= mul(&own, &solver.overlap);
                }
                let moved = mul(&moved, &mul(&prior.factor, &part.spread));
                spreads.push(side_by_side([&own, &moved]) * part.share.sqrt());
                means.push((mean, part.share));
            }
        }
        let apart = |(mean, share): (DVector<f64>, f64)| {
            DMatrix::from_vec(size, 1, ((mean - &coordinates) * share.sqrt()).data.into())
        };
        spreads.extend(means.into_iter().map(apart));
        Ok(Estimate {
            latent,
            coordinates,
            blend: tidy(blend, 1e-3),
            spread: with_spread.then(|| side_by_side(&spreads)),
            noise,
            extra,
        })
    }
}

impl Atlas {
    /// The estimate from equally likely `draws` of the latents, each taken in its nearest chart.
    pub fn estimate_from_draws(&self, draws: &DMatrix<f64>, extra: f64, rng: &mut dyn RngCore) -> Estimate {
        let (dim, size, share) = (self.dim(), self.charts[0].noise.len(), 1.0 / draws.ncols() as f64);
        let (mut coordinates, mut noise) = (DVector::zeros(size), DVector::zeros(size));
        let (mut totals, mut spread) =
            (DMatrix::zeros(1 + dim, self.charts.len()), DMatrix::zeros(size, draws.ncols()));
        for ((draw, index), mut slot) in
            draws.column_iter().zip(self.nearest(draws)).zip(spread.column_iter_mut())
        {
            let (chart, offset) = (&self.charts[index], draw - self.centres.column(index));
            // Past the edge of the training frames, a chart is not trusted to extrapolate.
            let amounts =
                (&offset * (2.0 / (self.locality.sqrt() * offset.norm()).max(2.0))).insert_row(0, 1.0);
            let mean = chart.columns.columns(0, 1 + dim) * &amounts;
            coordinates.axpy(share, &mean, 1.0);
            noise.axpy(share, &chart.noise, 1.0);
            totals.column_mut(index).axpy(share, &amounts, 1.0);
            slot.copy_from(&perturb(mean, &chart.columns.columns_range(1 + dim..).into(), rng));
        }
        translate(&mut spread, -1.0, &coordinates);
        let mut blend = Blend::new();
        for (chart, total) in self.charts.iter().zip(totals.column_iter()).filter(|(_, total)| total[0] > 0.0)
        {
            blend.extend(
                chart
                    .members
                    .iter()
                    .copied()
                    .zip((chart.weights.columns(0, 1 + dim) * total).iter().copied()),
            );
        }
        Estimate {
            latent: draws.column_mean(),
            coordinates,
            blend: tidy(blend, 1e-5),
            spread: Some(spread * share.sqrt()),
            noise,
            extra,
        }
    }
}
