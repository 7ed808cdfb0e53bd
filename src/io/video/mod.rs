//! Video, through ffmpeg as a subprocess.

mod decode;
mod encode;
mod ffmpeg;
mod probe;

pub(super) use decode::read;
pub(super) use encode::{Container, VideoWriter};
pub(super) use ffmpeg::check_installed;
