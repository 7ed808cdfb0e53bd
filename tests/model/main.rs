//! The inverse map, the generator, and whole models with every question that is put to them.

#[cfg(feature = "cli")]
mod alarms;
mod command;
mod dynamics;
mod evidence;
mod fitting;
mod format;
mod generator;
mod kpca;
mod labels;
mod layers;
#[cfg(feature = "cli")]
mod manual;
mod series;
mod showing;
mod smoothing;
mod support;
mod textures;
mod video;
