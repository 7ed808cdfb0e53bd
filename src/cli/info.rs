//! The verb `info`.

use std::path::PathBuf;

use super::console::print;
use super::input::load_model;
use crate::error::Result;
use crate::progress::Progress;

/// Say what a model learned
#[derive(clap::Args)]
pub(super) struct Info {
    /// A model file
    model: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let summary = load_model(&self.model, progress)?.summary();
        print(&if self.json { serde_json::json!(summary).to_string() } else { summary.to_string() })
    }
}
