//! Video, through ffmpeg as a subprocess.

mod container;
mod decode;
mod encode;
mod ffmpeg;
mod matroska;
mod probe;
mod sound;

pub(super) use container::Container;
pub(super) use decode::read;
pub(super) use encode::{Encoding, VideoWriter};
pub(super) use ffmpeg::check_installed;
