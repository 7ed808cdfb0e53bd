//! Optical flow, and the pictures that it makes: what lies between two frames, and behind a mask.

mod field;
mod fill;
mod image;
mod patch;
mod retime;
mod search;

pub(crate) use self::image::{Image, Pyramid};
pub(crate) use field::Flow;
pub(crate) use fill::{Filled, fill};
pub(crate) use patch::{AREA, Patch, SIDE, dot, total};
pub use retime::Retimer;
