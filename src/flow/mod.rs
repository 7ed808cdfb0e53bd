//! Optical flow, and the pictures that it makes: what lies between two frames, behind a mask, and in a steady view.

mod field;
mod fill;
mod image;
mod morph;
mod patch;
mod register;
mod retime;
mod search;
mod shot;
mod steady;

pub(crate) use self::image::{Image, Pyramid};
pub(crate) use field::Flow;
pub(crate) use fill::{Filled, fill};
pub(crate) use morph::Morph;
pub(crate) use patch::{AREA, Patch, SIDE, dot, total};
pub use retime::Retimer;
pub(crate) use shot::{Pose, Shot};
pub(crate) use steady::{Motion, camera_motion};
