//! Priors over latent paths.

mod linear;

pub use linear::{LinearPrior, PathPrecision};
