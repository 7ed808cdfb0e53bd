//! The verb `score`.

use std::path::PathBuf;

use rayon::prelude::*;

use super::console::print;
use super::input::{InputArgs, load_model};
use super::output::paths;
use super::table::aligned;
use crate::error::Result;
use crate::io;
use crate::progress::Progress;

/// Print log p(input) in nats, and compare models by it
#[derive(clap::Args)]
pub(super) struct Score {
    /// The sequences to score
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// A model; give several to compare them
    #[arg(short, long = "model", value_name = "M.ffm", required = true)]
    models: Vec<PathBuf>,
    /// Also write a table of each frame's term
    #[arg(long, value_name = "FILE.csv")]
    per_frame: Option<PathBuf>,
    /// Print one JSON object for each input and model
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: InputArgs,
}

impl Score {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.reading
            .check_apart(&paths(self.inputs.iter().chain(&self.models), []), &paths([], [&self.per_frame]))?;
        self.per_frame.iter().try_for_each(io::check_destination)?;
        let models = self.models.iter().map(|path| load_model(path, progress)).collect::<Result<Vec<_>>>()?;
        models[1..].iter().try_for_each(|other| models[0].check_comparable(other))?;
        let reading = self.reading.for_model(&models[0], progress)?;
        let names: Vec<String> = self.models.iter().map(|path| path.display().to_string()).collect();
        let mut rows = vec![
            ["input", "model", "frames", "log evidence", "per frame", "from the best"]
                .map(String::from)
                .to_vec(),
        ];
        let mut terms_table = vec![[&["input".to_string(), "frame".to_string()], &names[..]].concat()];
        for path in &self.inputs {
            for sequence in reading.read(&[path])? {
                let terms = models
                    .par_iter()
                    .map(|model| model.log_evidence_by_frame(&sequence))
                    .collect::<Result<Vec<_>>>()?;
                let totals: Vec<f64> = terms.iter().map(|terms| terms.iter().sum()).collect();
                let input = sequence.name();
                let frames = sequence.len();
                let best = totals.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                for (model, total) in names.iter().zip(totals) {
                    let each = total / frames as f64;
                    let behind = total - best;
                    if self.json {
                        print(
                            serde_json::json!({"input": input, "model": model, "frames": frames, "log_evidence": total, "per_frame": each, "from_best": behind}),
                        )?;
                    }
                    rows.push(vec![
                        input.into(),
                        model.clone(),
                        frames.to_string(),
                        format!("{total:.1}"),
                        format!("{each:.3}"),
                        format!("{behind:.1}"),
                    ]);
                }
                let row = |t: usize| {
                    [input.to_string(), t.to_string()]
                        .into_iter()
                        .chain(terms.iter().map(|terms| terms[t].to_string()))
                        .collect()
                };
                terms_table.extend((0..frames).filter(|_| self.per_frame.is_some()).map(row));
            }
        }
        if let Some(path) = &self.per_frame {
            io::write_records(path, terms_table)?;
        }
        if models.len() == 1 {
            rows.iter_mut().for_each(|row| row.truncate(5));
        }
        if self.json { Ok(()) } else { print(aligned(&rows, 2)) }
    }
}
