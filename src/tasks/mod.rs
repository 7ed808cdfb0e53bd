//! The questions that can be put to a model.

pub(crate) mod classify;
mod decompose;
pub(crate) mod detect;
mod forecast;
mod latents;
mod sample;
mod score;
mod smooth;
mod track;

pub use decompose::{Decomposition, Season, decompose};
pub use forecast::Forecast;
pub use latents::{Embedding, embed};
pub use sample::{Camera, Sample, SampleOptions};
pub use smooth::{Smoothed, smooth};
pub use track::{Tracked, Tracker};
