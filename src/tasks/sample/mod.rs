//! Samples: plain draws, and draws that are steered to stay on the training frames.

mod draw;
mod footage;
mod joins;
mod looping;
mod regions;
mod retime;
mod route;
mod steer;
mod texture;

pub(super) use draw::check_length;
pub use draw::{Sample, SampleOptions};
pub use footage::Camera;
