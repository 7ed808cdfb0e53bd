//! The inverse map f, from frames to latents, by dynamic kernel PCA.
//!
//! [`DynamicKpca`] solves the published problem exactly. A [`Model`](crate::Model) normally uses
//! its landmark form, which is linear in the number of frames and tunes itself.

mod chain;
mod exact;
mod expansion;
mod harmonics;
pub mod kernel;
mod landmarks;
mod map;
mod tune;
mod unwarp;

pub(crate) use exact::check_exact_size;
pub use exact::{DynamicKpca, KpcaSettings};
pub(crate) use expansion::Expansion;
pub use map::KernelKind;
pub(crate) use map::{InverseMap, Recipe};
pub(crate) use tune::{Choices, tune};
