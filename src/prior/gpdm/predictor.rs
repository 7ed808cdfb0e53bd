//! A GPDM conditioned on its training paths: Markov dynamics, made cheap by inducing points (FITC).

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::kernel::{centre_columns, scale_columns};
use super::{GpdmPrior, GpdmSettings};
use crate::error::{Error, Result};
use crate::gaussian::factor::{add_product, place, squared_row_lengths};
use crate::gaussian::{Conditional, Gaussian, SigmaRule, check_matrix};
use crate::linalg::{
    cholesky, exp_in_place, mul, mul_tr, outer, solve_cholesky, solve_lower, tr_mul, vectorised, view,
};
use crate::progress::Progress;
use crate::state_space::Dynamics;

/// The most transitions that the predictor is conditioned on; more are thinned evenly.
const MOST_ROWS: usize = 20_000;
/// The most inducing points that may be asked for.
const MOST_INDUCING: usize = 4096;
/// Inducing points are added until they leave less than this share of the RBF's variance. What they leave
/// acts as process noise, and a clean flow's RBF is 10⁹ times that. A smaller share is lost in rounding.
const EXPLAINED: f64 = 1e-10;
/// The least reach, in squared widths of the RBF.
const LEAST_REACH: f64 = 0.5;
/// A state whose squared distance exceeds the reach by this many reaches is brought half way back.
const HALF_RETURN: f64 = 3.0;

/// The dynamics that a GPDM predicts, on the state z_t followed by as many earlier latents as its order needs.
///
/// Among its training states it is the Gaussian process's prediction, with the noise of the latents
/// correlated as their leave-one-out errors are. Far from them a Gaussian process forgets the motion,
/// and a long sample would come to rest or blow up. So a state that lies further from the inducing
/// points than any training state does is first moved part of the way back to the nearest ones.
///
/// ```
/// use framefold::nalgebra::DMatrix;
/// use framefold::prior::{Gpdm, GpdmSettings};
/// use framefold::rand::prelude::*;
///
/// let circle = DMatrix::from_fn(80, 2, |t, axis| (0.3 * t as f64 + 1.5 * axis as f64).sin());
/// let gpdm = Gpdm::fit(&[circle], &GpdmSettings::default(), &Default::default())?;
/// let path = framefold::inference::sample_path(&gpdm, 200, &mut StdRng::seed_from_u64(1))?;
/// assert!(path.amax() < 2.0);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gpdm {
    prior: GpdmPrior,
    start: Gaussian,
    /// The states at the inducing points, as columns.
    anchors: DMatrix<f64>,
    /// Their inputs in widths of the RBF, as rows.
    inducing: DMatrix<f64>,
    /// The squared distance from the inducing points within which a state is left alone.
    reach: f64,
    /// Takes the features, which are the RBF values and then the inputs, to the scaled targets.
    weights: DMatrix<f64>,
    /// The quadratic form in the features that the data adds to the kernel's own variance.
    explained: DMatrix<f64>,
    /// The factor of the covariance of the next latents, for a unit of predictive variance.
    noise: DMatrix<f64>,
}

impl Gpdm {
    /// Learns a prior from `paths`, each with one row a step, and conditions it on them.
    pub fn fit(paths: &[DMatrix<f64>], settings: &GpdmSettings, progress: &Progress) -> Result<Self> {
        Self::condition(GpdmPrior::learn(paths, settings, progress)?, paths, settings.inducing)
    }

    /// Conditions `prior` on `paths`, through at most `inducing` of their states.
    pub fn condition(prior: GpdmPrior, paths: &[DMatrix<f64>], inducing: usize) -> Result<Self> {
        if !(1..=MOST_INDUCING).contains(&inducing) {
            return Err(Error::Usage(format!("a GPDM takes from 1 to {MOST_INDUCING} inducing points")));
        }
        let (inputs, targets) = prior.transitions(paths)?;
        let kernel = &prior.kernel;
        let d = prior.latents();
        let p = inputs.ncols();
        let places = prior.places(paths);
        let count = places.len().min(MOST_ROWS);
        let rows: Vec<usize> = (0..count).map(|i| i * places.len() / count).collect();
        let inputs = inputs.select_rows(&rows);
        let targets = targets.select_rows(&rows);
        let states = DMatrix::from_fn(count, p, |row, i| {
            let (index, t) = places[rows[row]];
            prior.entry(&paths[index], t, i)
        });
        let scaled = scale_columns(&inputs, kernel.sharpness.iter().map(|value| value.sqrt()));
        let Pivots { chosen, basis, left, reach } = Pivots::choose(&scaled, inducing);
        let m = chosen.len();

        // In the basis φ = T · features, the function's weights are standard normal a priori.
        let mut to_basis = DMatrix::zeros(m + p, m + p);
        place(
            &mut to_basis,
            0,
            0,
            &(solve_lower(&basis.select_rows(&chosen), DMatrix::identity(m, m)) * kernel.rbf.sqrt()),
        );
        (0..p).for_each(|k| to_basis[(m + k, m + k)] = kernel.linear[k].sqrt());
        let precision: Vec<f64> =
            left.iter().map(|left| (kernel.noise + kernel.rbf * left.max(0.0)).powf(-0.5)).collect();
        let design = DMatrix::from_fn(count, m + p, |i, j| {
            precision[i]
                * if j < m {
                    basis[(i, j)] * kernel.rbf.sqrt()
                } else {
                    inputs[(i, j - m)] * to_basis[(j, j)]
                }
        });
        let targets = DMatrix::from_fn(count, d, |i, k| targets[(i, k)] * precision[i]);
        let factor =
            cholesky(&(outer(view(&design).transpose()) + DMatrix::identity(m + p, m + p)))?.lower_triangle();
        let weights = solve_cholesky(&factor, tr_mul(&design, &targets));
        let root = solve_lower(&factor, DMatrix::identity(m + p, m + p));
        let explained = outer(view(&mul(&root, &to_basis)).transpose())
            - outer(view(&to_basis).subrows(0, m).transpose());

        // Standardised leave-one-out errors, with the model's own identity counted as d + 1 more.
        let errors = targets - mul(&design, &weights);
        let leverage = squared_row_lengths(&mul_tr(&design, &root));
        let errors = DMatrix::from_fn(count, d, |i, k| errors[(i, k)] / (1.0 - leverage[i]).max(1e-6).sqrt());
        let covariance =
            (tr_mul(&errors, &errors) + DMatrix::identity(d, d) * (d + 1) as f64) / (count + d + 1) as f64;
        let noise =
            DMatrix::from_diagonal(&prior.scales.clone().into()) * cholesky(&covariance)?.lower_triangle();

        let mut spread =
            (centre_columns(&states).transpose() / (count as f64).sqrt()).resize_horizontally(count + p, 0.0);
        (0..p).for_each(|i| spread[(i, count + i)] = prior.scales[i % d] * kernel.noise.sqrt());
        let model = Self {
            start: Gaussian::from_columns(states.row_mean_tr(), &spread).leading(prior.order * d),
            anchors: states.select_rows(&chosen).transpose(),
            inducing: scaled.select_rows(&chosen),
            reach,
            weights: tr_mul(&weights, &to_basis),
            explained,
            noise,
            prior,
        };
        model.check().map(|()| model)
    }

    /// The prior that was conditioned.
    pub fn prior(&self) -> &GpdmPrior {
        &self.prior
    }

    /// Fails unless the sizes agree and the numbers are finite.
    pub fn check(&self) -> Result<()> {
        self.prior.check()?;
        self.start.check()?;
        let d = self.prior.latents();
        let m = self.inducing.nrows();
        let p = self.prior.kernel.linear.len();
        if m == 0 || self.start.dim() != self.prior.order * d || !(self.reach > 0.0 && self.reach.is_finite())
        {
            return Err(Error::Data(
                "the GPDM's start, reach or inducing points do not suit its prior".into(),
            ));
        }
        check_matrix("the GPDM's matrix of anchors", &self.anchors, p, m)?;
        check_matrix("the GPDM's matrix of inducing points", &self.inducing, m, p)?;
        check_matrix("the GPDM's matrix of weights", &self.weights, d, m + p)?;
        check_matrix("the GPDM's variance form", &self.explained, m + p, m + p)?;
        Gaussian { mean: DVector::zeros(d), factor: self.noise.clone() }.check()
    }

    /// For states as columns: the features, with squared distances where the RBF values will be.
    fn distances(&self, states: &DMatrix<f64>) -> DMatrix<f64> {
        let (m, p) = self.inducing.shape();
        let mut features = DMatrix::zeros(m + p, states.ncols());
        vectorised!({
            for (column, state) in
                features.as_mut_slice().chunks_exact_mut(m + p).zip(states.as_slice().chunks_exact(p))
            {
                for (k, axis) in self.inducing.as_slice().chunks_exact(m).enumerate() {
                    column[m + k] = self.prior.input(k, |i| state[i]);
                    let at = column[m + k] * self.prior.kernel.sharpness[k].sqrt();
                    column.iter_mut().zip(axis).for_each(|(sum, point)| *sum += (point - at) * (point - at));
                }
            }
        });
        features
    }

    /// Moves the states that are out of reach towards their nearest anchors. Says whether there were any.
    fn bring_back(&self, states: &mut DMatrix<f64>, distances: &DMatrix<f64>) -> bool {
        let (m, p) = self.inducing.shape();
        let mut any = false;
        for (state, distances) in
            states.as_mut_slice().chunks_exact_mut(p).zip(distances.as_slice().chunks_exact(m + p))
        {
            let nearest = distances[..m]
                .iter()
                .fold(f64::INFINITY, |least, &value| if value < least { value } else { least });
            let excess = nearest / self.reach - 1.0;
            if excess > 0.0 {
                let mut shares: Vec<f64> =
                    distances[..m].iter().map(|value| 2.0 * (nearest - value) / self.reach).collect();
                exp_in_place(&mut shares);
                let share = excess / (excess + HALF_RETURN);
                state.iter_mut().for_each(|value| *value *= 1.0 - share);
                add_product(state, share / shares.iter().sum::<f64>(), &self.anchors, &shares);
                any = true;
            }
        }
        any
    }

    /// The factor of the process noise, where the dynamics are certain.
    pub(crate) fn noise(&self) -> DMatrix<f64> {
        &self.noise * self.prior.kernel.noise.sqrt()
    }

    /// The same dynamics, with process noise of this lower triangular `factor`.
    pub(crate) fn with_noise(self, factor: &DMatrix<f64>) -> Self {
        Self { noise: factor / self.prior.kernel.noise.sqrt(), ..self }
    }

    /// The state at each step of some `paths`, as columns.
    pub(super) fn states(&self, paths: &[DMatrix<f64>]) -> DMatrix<f64> {
        let places = self.prior.places(paths);
        DMatrix::from_fn(self.start.dim(), places.len(), |i, k| {
            self.prior.entry(&paths[places[k].0], places[k].1, i)
        })
    }

    /// The mean successors of the `states`, as columns, under these `known` inputs; and for the first
    /// `count` of them, what the factor of the noise must be multiplied by.
    pub(super) fn predict(
        &self,
        states: DMatrix<f64>,
        known: &[f64],
        count: usize,
    ) -> (DMatrix<f64>, Vec<f64>) {
        let (m, p) = self.inducing.shape();
        let d = self.prior.latents();
        let size = self.start.dim();
        let kernel = &self.prior.kernel;
        assert_eq!(
            (states.nrows(), known.len()),
            (size, p - size),
            "the state or the inputs have the wrong size"
        );
        let mut states = states.resize_vertically(p, 0.0);
        states.as_mut_slice().chunks_exact_mut(p).for_each(|state| state[size..].copy_from_slice(known));
        let mut features = self.distances(&states);
        if self.bring_back(&mut states, &features) {
            features = self.distances(&states);
        }
        for column in features.as_mut_slice().chunks_exact_mut(m + p) {
            column[..m].iter_mut().for_each(|value| *value *= -0.5);
            exp_in_place(&mut column[..m]);
        }
        let targets = mul(&self.weights, &features);
        let next = DMatrix::from_fn(size, states.ncols(), |i, j| match i.checked_sub(d) {
            None => self.prior.baseline(i, states[(i, j)]) + self.prior.scales[i] * targets[(i, j)],
            Some(latent) => states[(latent, j)],
        });
        let first: DMatrix<f64> = features.columns(0, count).into();
        let explained = mul(&self.explained, &first);
        let widening = |j: usize| {
            (1.0 + (kernel.rbf + first.column(j).dot(&explained.column(j))).max(0.0) / kernel.noise).sqrt()
        };
        (next, (0..count).map(widening).collect())
    }

    /// The unscented linearisation, with the sigma points taken together and the noise at their centre.
    pub(super) fn linearised(
        &self,
        belief: &Gaussian,
        known: &[f64],
        rule: &SigmaRule,
    ) -> Result<Conditional> {
        let size = self.start.dim();
        check_matrix("the belief's factor", &belief.factor, size, size)?;
        let (images, widening) = self.predict(rule.points(belief), known, 1);
        rule.regress(belief, images, &(self.noise() * widening[0]).resize(size, size, 0.0))
    }
}

impl Dynamics for Gpdm {
    /// The moments of all training states, since a new sequence may begin anywhere in the motion.
    fn start(&self) -> Gaussian {
        self.start.clone()
    }

    fn transition(&self, _step: usize, state: &DVector<f64>) -> Gaussian {
        let size = state.len();
        let (next, widening) = self.predict(
            DMatrix::from_column_slice(size, 1, state.as_slice()),
            &vec![0.0; self.prior.known()],
            1,
        );
        Gaussian { mean: next.column(0).into(), factor: (self.noise() * widening[0]).resize(size, size, 0.0) }
    }

    fn linearise(&self, _step: usize, belief: &Gaussian, rule: &SigmaRule) -> Result<Conditional> {
        self.linearised(belief, &vec![0.0; self.prior.known()], rule)
    }
}

/// A pivoted Cholesky factorisation of the unit RBF matrix: each pivot is the point least explained so far.
struct Pivots {
    chosen: Vec<usize>,
    /// The factor, with a row for each point and a column for each pivot.
    basis: DMatrix<f64>,
    /// The variance of each point that the pivots leave.
    left: Vec<f64>,
    /// The greatest squared distance from a point to the pivots.
    reach: f64,
}

impl Pivots {
    fn choose(points: &DMatrix<f64>, most: usize) -> Self {
        let n = points.nrows();
        let mut chosen = Vec::new();
        let mut basis = Vec::new();
        let mut left = vec![1.0f64; n];
        let mut nearest = vec![f64::INFINITY; n];
        while chosen.len() < most.min(n) {
            let pivot = (0..n).fold(0, |best, i| if left[i] > left[best] { i } else { best });
            if left[pivot] < EXPLAINED {
                break;
            }
            let mut column = vec![0.0; n];
            for axis in points.as_slice().chunks_exact(n) {
                column
                    .iter_mut()
                    .zip(axis)
                    .for_each(|(sum, point)| *sum -= 0.5 * (point - axis[pivot]).powi(2));
            }
            // Half of the points stay out of it, so that the reach also holds for unseen ones.
            if chosen.len() <= n / 2 {
                nearest
                    .iter_mut()
                    .zip(&column)
                    .for_each(|(nearest, value)| *nearest = nearest.min(-2.0 * value));
            }
            exp_in_place(&mut column);
            let earlier = faer::MatRef::from_column_major_slice(&basis, n, chosen.len());
            let known = crate::linalg::product(earlier, earlier.subrows(pivot, 1).transpose());
            let scale = left[pivot].powf(-0.5);
            for ((value, known), left) in column.iter_mut().zip(known.as_slice()).zip(&mut left) {
                *value = (*value - known) * scale;
                *left -= *value * *value;
            }
            basis.extend(column);
            chosen.push(pivot);
        }
        let reach = nearest.into_iter().fold(LEAST_REACH, f64::max);
        Self { basis: DMatrix::from_vec(n, chosen.len(), basis), chosen, left, reach }
    }
}
