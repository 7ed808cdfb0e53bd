//! The Gaussian process dynamical model: Wang's prior over paths, and the dynamics that it predicts.

mod curved;
mod density;
mod kernel;
mod learn;
mod predictor;
mod support;

pub(crate) use curved::Curved;
pub use density::{GpdmGradient, GpdmPrior};
pub use kernel::GpdmKernel;
pub use learn::GpdmSettings;
pub use predictor::Gpdm;
