//! From a belief about the latents to a belief about the frame without its noise.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngCore};
use rand_distr::StandardNormal;

use super::atlas::Atlas;
use super::update::{Part, Updater};
use super::{Blend, tidy};
use crate::basis::Measurement;
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::gaussian::factor::{add_product, add_scaled, owned};
use crate::linalg::{mul, product, side_by_side, solve_lower, solve_lower_transposed, translate, view};

/// A training frame with less than this share of the heaviest one's weight is left out of a blend.
const NEGLIGIBLE: f64 = 0.007;

/// The posterior of a frame without its noise.
pub(crate) struct Estimate {
    pub latent: DVector<f64>,
    pub coordinates: DVector<f64>,
    /// The same as amounts of the leading columns of some charts. With none, it is ĝ of the latent.
    pub amounts: Vec<(usize, DVector<f64>)>,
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
        let doubt = self.spread.as_ref().map_or(0.0, |spread| {
            spread.as_slice().chunks_exact(spread.nrows()).map(|column| column[index].powi(2)).sum()
        });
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
        let (dim, size) = (atlas.dim(), atlas.charts[0].noise.len());
        let mut mixture = Estimate {
            latent: DVector::zeros(dim),
            coordinates: DVector::zeros(size),
            amounts: Vec::new(),
            spread: None,
            noise: DVector::zeros(size),
            extra,
        };
        let (mut means, mut columns) = (Vec::new(), Vec::new());
        for Part { chart, share, mean, spread } in self.sight(atlas, prior, frame, extra)?.parts {
            let (mut latent, root) = (prior.mean.clone(), share.sqrt());
            add_product(latent.as_mut_slice(), 1.0, &prior.factor, mean.as_slice());
            let factor = with_spread.then(|| &prior.factor * spread);
            let own = self.within(atlas, chart, latent, factor.as_ref(), frame, extra)?;
            for (sum, own) in [
                (&mut mixture.latent, &own.latent),
                (&mut mixture.coordinates, &own.coordinates),
                (&mut mixture.noise, &own.noise),
            ] {
                add_scaled(sum.as_mut_slice(), share, own.as_slice());
            }
            mixture.amounts.extend(own.amounts.into_iter().map(|(chart, amounts)| (chart, amounts * share)));
            if let Some(spread) = own.spread {
                columns.extend(spread.as_slice().iter().map(|value| root * value));
                means.push((own.coordinates, root));
            }
        }
        for (mean, root) in means {
            columns.extend(
                mean.as_slice()
                    .iter()
                    .zip(mixture.coordinates.as_slice())
                    .map(|(own, all)| root * (own - all)),
            );
        }
        Ok(Estimate {
            spread: with_spread.then(|| DMatrix::from_vec(size, columns.len() / size, columns)),
            ..mixture
        })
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
        self.within(atlas, 0, posterior.mean.clone(), with_spread.then_some(&posterior.factor), frame, extra)
    }

    /// The estimate in one chart, from the posterior mean of the latents, and for its spread their `factor`.
    fn within(
        &mut self,
        atlas: &Atlas,
        index: usize,
        latent: DVector<f64>,
        factor: Option<&DMatrix<f64>>,
        frame: &Measurement,
        extra: f64,
    ) -> Result<Estimate> {
        let (chart, dim, offset) =
            (&atlas.charts[index], latent.len(), &latent - atlas.centres.column(index));
        let informed = !atlas.spread_is_noise && frame.seen() > 0;
        let solver = informed.then(|| self.solver(atlas, index, frame, extra)).transpose()?;
        let mut amounts = [&[1.0], offset.as_slice()].concat();
        // Given the latents, ε has the mean L⁻ᵀH(e − J offset) and the covariance (LLᵀ)⁻¹.
        if let Some(solver) = &solver {
            let mut rest = solver.read(frame).0;
            add_product(rest.as_mut_slice(), -1.0, &solver.overlap, offset.as_slice());
            let rest = DMatrix::from_vec(rest.len(), 1, rest.data.into());
            amounts.extend_from_slice(solve_lower_transposed(&solver.factor, rest).as_slice());
        }
        let mut coordinates = DVector::zeros(chart.noise.len());
        add_product(coordinates.as_mut_slice(), 1.0, &chart.columns, &amounts);
        let spread = factor.map(|factor| {
            let mut columns = owned(view(&chart.columns).get(.., 1..));
            if let Some(solver) = &solver {
                let own = solve_lower(&solver.factor, columns.columns_range(dim..).transpose()).transpose();
                let moved = columns.columns(0, dim) - mul(&own, &solver.overlap);
                columns = side_by_side([&moved, &own]);
            }
            let moved = product(view(&columns).subcols(0, dim), view(factor));
            columns.as_mut_slice()[..moved.len()].copy_from_slice(moved.as_slice());
            columns
        });
        Ok(Estimate {
            latent,
            coordinates,
            amounts: vec![(index, amounts.into())],
            spread,
            noise: chart.noise.clone(),
            extra,
        })
    }
}

impl Atlas {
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

    /// The estimate from equally likely `draws` of the latents, each taken in its nearest chart.
    pub fn estimate_from_draws(&self, draws: &DMatrix<f64>, extra: f64, rng: &mut dyn RngCore) -> Estimate {
        let (dim, size, share) = (self.dim(), self.charts[0].noise.len(), 1.0 / draws.ncols() as f64);
        let (mut coordinates, mut noise) = (DVector::zeros(size), DVector::zeros(size));
        let (mut totals, mut spread) =
            (DMatrix::zeros(1 + dim, self.charts.len()), DMatrix::zeros(size, draws.ncols()));
        let slots = spread.as_mut_slice().chunks_exact_mut(size);
        for ((draw, index), slot) in draws.column_iter().zip(self.nearest(draws)).zip(slots) {
            let (chart, offset) = (&self.charts[index], draw - self.centres.column(index));
            // Past the edge of the training frames, a chart is not trusted to extrapolate.
            let known =
                (&offset * (2.0 / (self.locality.sqrt() * offset.norm()).max(2.0))).insert_row(0, 1.0);
            add_product(coordinates.as_mut_slice(), share, &chart.columns, known.as_slice());
            add_scaled(noise.as_mut_slice(), share, chart.noise.as_slice());
            totals.column_mut(index).axpy(share, &known, 1.0);
            let mut amounts: Vec<f64> = known.data.into();
            amounts.resize_with(chart.columns.ncols(), || rng.sample(StandardNormal));
            add_product(slot, 1.0, &chart.columns, &amounts);
        }
        translate(&mut spread, -1.0, &coordinates);
        let used = totals.column_iter().enumerate().filter(|(_, total)| total[0] > 0.0);
        Estimate {
            latent: draws.column_mean(),
            coordinates,
            amounts: used.map(|(chart, total)| (chart, total.into())).collect(),
            spread: Some(spread * share.sqrt()),
            noise,
            extra,
        }
    }
}
