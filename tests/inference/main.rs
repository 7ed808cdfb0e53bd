//! Gaussians, priors, the filter and the smoother, each against an independent oracle.

mod faults;
mod gaussians;
mod gpdm;
mod linear;
mod nonlinear;
mod oracle;
