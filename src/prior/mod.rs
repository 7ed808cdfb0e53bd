//! Priors over latent paths.

mod chains;
mod driven;
mod gpdm;
mod learn;
mod linear;
mod roughness;
mod successors;

pub(crate) use chains::{Chain, Chains, Known, Role, learn_chains, likeliest_logarithm};
pub(crate) use driven::Linear;
pub(crate) use gpdm::Curved;
pub use gpdm::{Gpdm, GpdmGradient, GpdmKernel, GpdmPrior, GpdmSettings};
pub(crate) use learn::{Autoregression, learn, starts, windows};
pub use linear::{LinearPrior, PathPrecision};
pub(crate) use roughness::is_noisy;
pub(crate) use successors::{Graph, LEAP, Offsets, Successors, Transitions, lag, pick};
