//! Nonlinear latent dynamical models of video and multichannel series.

mod archive;
mod basis;
mod classify;
#[cfg(feature = "cli")]
pub mod cli;
mod detect;
mod disk;
mod error;
mod gaps;
pub mod gaussian;
pub mod generator;
pub mod inference;
pub mod inverse;
pub mod io;
pub mod kernel;
mod linalg;
mod model;
mod neighbours;
pub mod plot;
pub mod prior;
mod process;
mod progress;
#[cfg(feature = "python")]
mod python;
mod report;
pub mod scenes;
mod sequence;
pub mod state_space;
mod stretches;
mod texture;
pub mod tiles;

pub use basis::Scaling;
pub use classify::{Classifier, Confusion, Ranked, Ranking};
pub use detect::{Cause, Detection, Detector, Event, FALSE_ALARM_RATE, Place};
pub use error::{Error, Result};
pub use inverse::KernelKind;
pub use model::{
    DynamicsKind, Embedding, Forecast, Model, Sample, SampleOptions, Settings, Smoothed, Summary, Tracked,
    Tracker, embed, smooth,
};
pub use progress::{Observer, Progress};
pub use sequence::*;
pub use {nalgebra, rand};
