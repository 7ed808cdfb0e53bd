//! Files as users bring them, good and bad, through the library and the command.

mod arrays;
#[cfg(feature = "cli")]
mod command;
mod images;
mod labelled;
mod preparation;
mod properties;
mod support;
mod tables;
mod time;
mod video;
