//! Nonlinear latent dynamical models of video and multichannel series.
//!
//! One fitted [`Model`] samples, smooths, forecasts and scores:
//!
//! ```
//! use framefold::rand::prelude::*;
//! use framefold::{Model, Settings, scenes};
//!
//! let clip = scenes::flag(100, 24, 15.0, 1).frames; // or `io::read("flag.mp4")?`
//! let model = Model::fit(&[clip.clone()], &Settings::default())?;
//! let texture = model.sample(300, &mut StdRng::seed_from_u64(1))?;
//! let noisy = scenes::with_noise(&clip, 30.0, 2);
//! let clean = model.smooth(&noisy)?.mean;
//! assert_eq!(texture.len(), 300);
//! assert!(scenes::error(&clean, &clip) < 10.0);
//! assert!(model.log_evidence(&clean)? > model.log_evidence(&noisy)?);
//! # Ok::<(), framefold::Error>(())
//! ```
//!
//! [`Classifier`] and [`Detector`] turn that evidence into labels and alarms, and [`io`] reads and
//! writes files. The parts are useful alone, in [`nalgebra`]'s types:
//!
//! | Module | Part |
//! | --- | --- |
//! | [`prior`] | Linear-Gaussian and GPDM priors over latent paths |
//! | [`inverse`] | Dynamic kernel PCA, the map from frames to latents |
//! | [`generator`] | The map back, by neighbours and refinement |
//! | [`inference`] | The unscented filter and smoother, for any model in [`state_space`]'s terms |
//! | [`tiles`] | The grid of small models that denoises video |

mod archive;
mod basis;
#[cfg(feature = "cli")]
pub mod cli;
mod error;
mod flow;
pub mod gaussian;
pub mod generator;
pub mod inference;
pub mod inverse;
pub mod io;
mod linalg;
mod model;
pub mod plot;
pub mod prior;
mod progress;
#[cfg(feature = "python")]
mod python;
mod report;
pub mod scenes;
mod sensor;
mod sequence;
pub mod state_space;
mod tasks;
pub mod tiles;

pub use basis::Scaling;
pub use error::{Error, Result};
pub use flow::Retimer;
pub use inverse::{KernelKind, kernel};
pub use model::{
    Candidate, Component, DynamicsKind, Errors, Finding, Mode, Model, Parameters, Settings, Summary,
    UpdateKind, Verdict,
};
pub use progress::{Observer, Progress};
pub use sequence::*;
pub use tasks::classify::{Classifier, Confusion, Ranked, Ranking};
pub use tasks::detect::{Cause, Detection, Detector, Event, FALSE_ALARM_RATE, Place};
pub use tasks::{
    Camera, Decomposition, Embedding, Forecast, Sample, SampleOptions, Season, Smoothed, Tracked, Tracker,
    decompose, embed, smooth,
};
pub use {nalgebra, rand};
