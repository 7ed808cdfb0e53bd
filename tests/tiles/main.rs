//! The tiled model on scenes whose truth is known.

mod denoising;
mod model;
mod motion;
mod scene;
mod sensors;
