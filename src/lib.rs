//! Nonlinear latent dynamical models of video and multichannel series.

#[allow(dead_code, unused_imports)]
mod archive;
#[cfg(feature = "cli")]
pub mod cli;
mod disk;
mod error;
pub mod gaussian;
pub mod inference;
pub mod io;
mod linalg;
mod neighbours;
pub mod prior;
mod progress;
mod sequence;
pub mod state_space;
pub mod tiles;

pub use error::{Error, Result};
pub use nalgebra;
pub use progress::{Observer, Progress};
pub use sequence::*;
