//! Plots, the report, and the verbs that write them.

mod browser;
#[cfg(feature = "cli")]
mod command;
mod figures;
mod report;
mod support;
