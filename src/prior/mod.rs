//! Priors over latent paths.

mod gpdm;
mod learn;
mod linear;
mod roughness;
mod successors;

pub use gpdm::{Gpdm, GpdmGradient, GpdmKernel, GpdmPrior, GpdmSettings};
pub(crate) use learn::{Autoregression, learn, starts, windows};
pub use linear::{LinearPrior, PathPrecision};
pub(crate) use roughness::{is_noisy, jolts, roughness};
pub(crate) use successors::{
    Beam, Graph, Manner, Offsets, PathScorer, Record, Successors, lag, smooth_anchored,
};
