//! Files as users bring them, good and bad, through the library and the command.

mod arrays;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod footage;
mod images;
#[cfg(feature = "cli")]
mod keeping;
mod labelled;
#[cfg(feature = "cli")]
mod mocap;
mod preparation;
mod properties;
#[cfg(feature = "cli")]
mod stacks;
mod support;
mod tables;
mod time;
mod video;
