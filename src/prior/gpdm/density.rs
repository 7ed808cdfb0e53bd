//! Equation (4) of Wang's note: the density of latent paths, with the transition function integrated out.

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::kernel::{GpdmKernel, Regression};
use crate::error::{Error, Result};
use crate::gaussian::{check_matrix, check_values};

/// The exact gradient holds four square matrices of this side: 3.2 GB.
const MOST_TRANSITIONS: usize = 10_000;
const HIGHEST_ORDER: usize = 32;

/// p(X) = p(first latents) · Π over latents of N(targets; 0, scale² K), where K is the kernel matrix
/// of the inputs. Several paths share one transition function, and no transition joins them.
///
/// A path has one row a step and one column a latent.
///
/// ```
/// use framefold::nalgebra::DMatrix;
/// use framefold::prior::{GpdmKernel, GpdmPrior};
///
/// let prior = GpdmPrior::new(1, GpdmKernel::isotropic(1, 1.0, 1.0, 1.0, 0.01))?;
/// let path = |step: f64| DMatrix::from_fn(50, 1, |t, _| (step * t as f64).sin());
/// assert!(prior.log_density(&[path(0.1)])? > prior.log_density(&[path(1.5)])?);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpdmPrior {
    /// The number of latents in the input: z_t, then z_{t−1}, and so on.
    pub order: usize,
    /// Whether the target is the step z_{t+1} − z_t, and each later input a step such as z_t − z_{t−1}. This
    /// suits smooth paths, whose successive points are nearly the same.
    pub increments: bool,
    /// The kernel on the inputs.
    pub kernel: GpdmKernel,
    /// The origin of the latents.
    pub centre: Vec<f64>,
    /// The unit of each latent's target.
    pub scales: Vec<f64>,
    /// The standard deviation about the origin of each latent, in the first `order` steps of a path.
    pub start: Vec<f64>,
}

/// A log density and its derivatives.
#[derive(Clone, Debug)]
pub struct GpdmGradient {
    /// log p(X).
    pub log_density: f64,
    /// By each value of each path.
    pub paths: Vec<DMatrix<f64>>,
    /// By each hyperparameter.
    pub kernel: GpdmKernel,
}

impl GpdmPrior {
    /// The prior as Wang writes it: no increments, unit scales and a standard normal start.
    pub fn new(order: usize, kernel: GpdmKernel) -> Result<Self> {
        let d = kernel.linear.len() / order.max(1);
        let prior = Self {
            order,
            increments: false,
            kernel,
            centre: vec![0.0; d],
            scales: vec![1.0; d],
            start: vec![1.0; d],
        };
        prior.check().map(|()| prior)
    }

    /// d, the number of latents.
    pub fn latents(&self) -> usize {
        self.centre.len()
    }

    /// log p(paths), for up to 10,000 transitions. The cost is cubic in their number.
    pub fn log_density(&self, paths: &[DMatrix<f64>]) -> Result<f64> {
        let (inputs, targets) = self.exact_transitions(paths)?;
        Ok(self.kernel.log_density(&inputs, &targets)? + self.other_terms(paths))
    }

    /// log p(paths) with its gradients, under the same limit.
    pub fn gradient(&self, paths: &[DMatrix<f64>]) -> Result<GpdmGradient> {
        let (inputs, targets) = self.exact_transitions(paths)?;
        Ok(self.pull_back(paths, &self.kernel.regress(&inputs, &targets)?))
    }

    /// Fails unless the sizes agree and the numbers are in range.
    pub fn check(&self) -> Result<()> {
        let d = self.latents();
        if !(1..=HIGHEST_ORDER).contains(&self.order) || d == 0 {
            return Err(Error::Usage(format!(
                "a GPDM has an order from 1 to {HIGHEST_ORDER}, and at least one latent"
            )));
        }
        let positive = |values: &[f64]| {
            values.len() == d && values.iter().all(|value| value.is_finite() && *value > 0.0)
        };
        if !positive(&self.scales) || !positive(&self.start) {
            return Err(Error::Data(format!(
                "the GPDM needs a scale and a start above zero for each of {d} latents"
            )));
        }
        check_values("the GPDM's centre", &self.centre)?;
        self.kernel.check(self.order * d + self.known())
    }

    /// The number of known inputs. They follow the latents in the kernel's input, and in each row of a path.
    pub(super) fn known(&self) -> usize {
        self.kernel.linear.len().saturating_sub(self.order * self.latents())
    }

    /// Entry `i` of the state at step `t` of `path`, which the known inputs of the next step follow.
    pub(super) fn entry(&self, path: &DMatrix<f64>, t: usize, i: usize) -> f64 {
        let d = self.latents();
        i.checked_sub(self.order * d)
            .map_or_else(|| path[(t - i / d, i % d)], |known| path[(t + 1, d + known)])
    }

    /// 1 with increments, else 0: the share of z_t that is carried into the next value.
    pub(super) fn carried(&self) -> f64 {
        f64::from(self.increments)
    }

    /// The path and step of the latest input of each transition.
    pub(super) fn places(&self, paths: &[DMatrix<f64>]) -> Vec<(usize, usize)> {
        let steps = |(index, path): (usize, &DMatrix<f64>)| {
            (self.order..path.nrows()).map(move |next| (index, next - 1))
        };
        paths.iter().enumerate().flat_map(steps).collect()
    }

    /// Input `k`, from the entries of a state.
    pub(super) fn input(&self, k: usize, state: impl Fn(usize) -> f64) -> f64 {
        match k.checked_sub(self.latents()) {
            None => state(k) - self.centre[k],
            Some(_) if k >= self.order * self.latents() => state(k),
            Some(later) if self.increments => state(later) - state(k),
            Some(later) => state(k) - self.centre[later % self.latents()],
        }
    }

    /// What a zero target means for a latent whose value is `now`.
    pub(super) fn baseline(&self, latent: usize, now: f64) -> f64 {
        if self.increments { now } else { self.centre[latent] }
    }

    /// The inputs and the scaled targets, one row a transition.
    pub(super) fn transitions(&self, paths: &[DMatrix<f64>]) -> Result<(DMatrix<f64>, DMatrix<f64>)> {
        self.check()?;
        let d = self.latents();
        let places = self.places(paths);
        for (index, path) in paths.iter().enumerate() {
            check_matrix(&format!("path {index}"), path, path.nrows(), d + self.known())?;
        }
        if places.is_empty() {
            return Err(Error::Data(format!(
                "a GPDM of order {0} needs a path of more than {0} steps",
                self.order
            )));
        }
        let inputs = DMatrix::from_fn(places.len(), self.kernel.linear.len(), |row, k| {
            let (index, t) = places[row];
            self.input(k, |i| self.entry(&paths[index], t, i))
        });
        let targets = DMatrix::from_fn(places.len(), d, |row, k| {
            let path = &paths[places[row].0];
            let t = places[row].1;
            (path[(t + 1, k)] - self.baseline(k, path[(t, k)])) / self.scales[k]
        });
        Ok((inputs, targets))
    }

    fn exact_transitions(&self, paths: &[DMatrix<f64>]) -> Result<(DMatrix<f64>, DMatrix<f64>)> {
        let count: usize = paths.iter().map(|path| path.nrows().saturating_sub(self.order)).sum();
        if count > MOST_TRANSITIONS {
            return Err(Error::Limit(format!(
                "the exact GPDM density takes at most {MOST_TRANSITIONS} transitions, not {count}; Gpdm::fit takes any number"
            )));
        }
        self.transitions(paths)
    }

    /// The density of the first steps, and the Jacobian of the scaling of the targets.
    fn other_terms(&self, paths: &[DMatrix<f64>]) -> f64 {
        let term = |path: &DMatrix<f64>, k: usize| {
            let first = path
                .column(k)
                .iter()
                .take(self.order)
                .map(|z| (z - self.centre[k]) / self.start[k])
                .collect::<Vec<_>>();
            let start: f64 = first.iter().map(|z| 0.5 * (z * z + TAU.ln()) + self.start[k].ln()).sum();
            -start - (path.nrows() - first.len()) as f64 * self.scales[k].ln()
        };
        paths.iter().flat_map(|path| (0..self.latents()).map(move |k| term(path, k))).sum()
    }

    /// Carries the gradients of the regression back to the paths, and adds the other terms.
    pub(super) fn pull_back(&self, paths: &[DMatrix<f64>], fit: &Regression) -> GpdmGradient {
        let d = self.latents();
        let carried = self.carried();
        let start = |path: &DMatrix<f64>| {
            let slope = |t, k: usize| {
                if t < self.order { (self.centre[k] - path[(t, k)]) / self.start[k].powi(2) } else { 0.0 }
            };
            DMatrix::from_fn(path.nrows(), d, slope)
        };
        let mut slopes: Vec<DMatrix<f64>> = paths.iter().map(start).collect();
        for (row, (index, t)) in self.places(paths).into_iter().enumerate() {
            for k in 0..d {
                let slope = &mut slopes[index];
                let target = fit.targets[(row, k)] / self.scales[k];
                slope[(t + 1, k)] += target;
                slope[(t, k)] += fit.inputs[(row, k)] - carried * target;
                for lag in 1..self.order {
                    slope[(t + 1 - lag, k)] += carried * fit.inputs[(row, lag * d + k)];
                    slope[(t - lag, k)] += (1.0 - 2.0 * carried) * fit.inputs[(row, lag * d + k)];
                }
            }
        }
        let kernel: Vec<f64> =
            fit.log_kernel.iter().zip(self.kernel.to_vec()).map(|(slope, value)| slope / value).collect();
        GpdmGradient {
            log_density: fit.log_density + self.other_terms(paths),
            paths: slopes,
            kernel: GpdmKernel::from_slice(&kernel),
        }
    }
}
