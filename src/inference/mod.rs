//! Filtering, smoothing, evidence and simulation, for any [`Dynamics`](crate::state_space::Dynamics)
//! and [`Observation`](crate::state_space::Observation).
//!
//! [`filter`] and [`smooth`] run the [`Unscented`] update over a whole sequence. [`Filter`] and
//! [`Smoother`] go a step at a time, and take the result of any update.
//!
//! ```
//! use framefold::gaussian::Gaussian;
//! use framefold::inference::{Unscented, smooth};
//! use framefold::nalgebra::{dmatrix, dvector};
//! use framefold::prior::LinearPrior;
//! use framefold::state_space::LinearObservation;
//!
//! let start = Gaussian::isotropic(dvector![0.0], 10.0);
//! let walk = LinearPrior::new(dmatrix![1.0], &dmatrix![0.1], dmatrix![1.0], start)?;
//! let sensor = LinearObservation::new(dmatrix![1.0], 0.01);
//! let frames = framefold::Sequence::new(vec![1.0, f64::NAN, 3.0], &[])?;
//! let (path, _log_evidence) = smooth(&walk, &sensor, &frames, &Unscented::default())?;
//! assert!((path.smoothed(1).mean[0] - 2.0).abs() < 0.01);
//! # Ok::<(), framefold::Error>(())
//! ```

mod beam;
mod belief;
mod charts;
mod direct;
mod filter;
mod iterated;
mod kalman;
#[cfg(test)]
mod oracles;
mod packed;
mod pass;
mod recursion;
mod run;
mod smoother;
mod solver;
mod unscented;

pub(crate) use beam::Beam;
pub(crate) use belief::{Belief, Estimate, Likelihood};
pub(crate) use charts::Charts;
pub(crate) use direct::Direct;
pub use filter::Filter;
pub(crate) use iterated::Iterated;
pub(crate) use kalman::Kalman;
pub use packed::Marginals;
pub(crate) use pass::{Frame, Future, Gradient, Pass, Term};
pub use run::{filter, sample_path, simulate, smooth};
pub use smoother::{Posterior, Smoother};
pub use unscented::{Estimator, Unscented, Update};
