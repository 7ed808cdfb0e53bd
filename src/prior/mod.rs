//! Priors over latent paths.

mod gpdm;
mod linear;

pub use gpdm::{Gpdm, GpdmGradient, GpdmKernel, GpdmPrior, GpdmSettings};
pub use linear::{LinearPrior, PathPrecision};
