//! The verb `report`.

use std::path::PathBuf;

use super::input::load_model;
use crate::error::{Error, Result};
use crate::io;
use crate::progress::Progress;

/// Show what a model learned, in one web page that works offline
#[derive(clap::Args)]
pub(super) struct Report {
    /// A model file
    model: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "R.html")]
    output: PathBuf,
}

impl Report {
    pub fn run(self, progress: &Progress) -> Result<()> {
        let extension = self.output.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "html" && extension != "htm" {
            let name = self.output.display();
            return Err(Error::Usage(format!("{name}: the name of a report must end in .html")));
        }
        io::check_apart(&[&self.model], &[&self.output])?;
        io::check_destination(&self.output)?;
        io::write_atomically(&self.output, load_model(&self.model, progress)?.report()?)
    }
}
