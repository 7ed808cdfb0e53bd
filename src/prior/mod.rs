//! Priors over latent paths.

mod gpdm;
mod learn;
mod linear;
mod successors;

pub use gpdm::{Gpdm, GpdmGradient, GpdmKernel, GpdmPrior, GpdmSettings};
pub(crate) use learn::{Autoregression, is_noisy, jolts, learn, roughness, starts, windows};
pub use linear::{LinearPrior, PathPrecision};
pub(crate) use successors::{
    Beam, Graph, Manner, Offsets, PathScorer, Record, Successors, Timeline, lag, smooth_anchored,
};
