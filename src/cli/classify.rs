//! The verb `classify`.

use std::path::{Path, PathBuf};

use super::console::print;
use super::input::{InputArgs, load_model};
use super::output::paths;
use super::table::aligned;
use crate::error::{Error, Result};
use crate::model::Settings;
use crate::progress::Progress;
use crate::sequence::Sequence;
use crate::tasks::classify::{Classifier, Confusion, Ranking};
use crate::{archive, io};

/// Label sequences by the evidence of a model for each class
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("classes").args(["train", "models"]).required(true))]
pub(super) struct Classify {
    /// The sequences to label. A .ts file, or a folder with a folder for each label, also gives the accuracy
    #[arg(required_unless_present = "save")]
    inputs: Vec<PathBuf>,
    /// Learn from a folder with a folder for each label, or from a .ts file
    #[arg(long, value_name = "DIR")]
    train: Option<PathBuf>,
    /// A saved classifier; or a model for each class, labelled by its file's name
    #[arg(short, long = "model", value_name = "M.ffm")]
    models: Vec<PathBuf>,
    /// Save the classifier
    #[arg(short = 'o', long, value_name = "FILE.ffm")]
    save: Option<PathBuf>,
    /// Print one JSON object for each sequence
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    reading: InputArgs,
}

fn is_labelled(path: &Path) -> bool {
    let visible_folder = |entry: std::fs::DirEntry| {
        entry.path().is_dir() && !entry.file_name().to_string_lossy().starts_with('.')
    };
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ts")) && io::is_read_whole(path)
        || path.read_dir().is_ok_and(|entries| entries.flatten().any(visible_folder))
}

impl Classify {
    fn classifier(&self, progress: &Progress) -> Result<Classifier> {
        let Some(folder) = &self.train else {
            self.settings.check_unused(super::input::ALREADY_FITTED)?;
            return match self.models.as_slice() {
                [only] if archive::kind(only)?.as_deref() == Some(Classifier::KIND) => Classifier::load(only),
                paths => {
                    let label =
                        |path: &PathBuf| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    Classifier::from_models(
                        paths
                            .iter()
                            .map(|path| Ok((label(path), load_model(path, progress)?)))
                            .collect::<Result<_>>()?,
                    )
                }
            };
        };
        let unlabelled = |sequence: &Sequence| {
            Error::Data(format!(
                "{} has no label; put each example in a folder named for its label",
                sequence.name()
            ))
        };
        let examples = self.reading.for_learning(progress)?.read_labelled(folder)?.into_iter();
        let examples = examples
            .map(|(label, sequence)| Ok((label.ok_or_else(|| unlabelled(&sequence))?, sequence)))
            .collect::<Result<Vec<_>>>()?;
        let classifier =
            Classifier::fit(&examples, &Settings { progress: progress.clone(), ..self.settings.clone() })?;
        let accuracy = classifier
            .validation_accuracy()
            .map_or_else(String::new, |accuracy| format!("; cross-validated accuracy {accuracy:.3}"));
        progress.note(&format!(
            "{} examples of {} classes{accuracy}",
            examples.len(),
            classifier.labels().len()
        ));
        Ok(classifier)
    }

    pub fn run(self, progress: &Progress) -> Result<()> {
        let read = paths(self.inputs.iter().chain(&self.models), [&self.train]);
        self.reading.check_apart(&read, &paths([], [&self.save]))?;
        self.save.iter().try_for_each(io::check_destination)?;
        let classifier = self.classifier(progress)?.with_progress(progress.clone());
        self.save.iter().try_for_each(|path| classifier.save(path))?;
        let reading = self.reading.for_medium(classifier.medium(), progress)?;
        let mut inputs = Vec::new();
        for path in &self.inputs {
            inputs.extend(if is_labelled(path) {
                reading.read_labelled(path)?
            } else {
                reading.read(&[path])?.into_iter().map(|sequence| (None, sequence)).collect()
            });
        }
        let (truths, sequences): (Vec<Option<String>>, Vec<Sequence>) = inputs.into_iter().unzip();
        let rankings = classifier.classify_all(&sequences)?;
        let mut rows = vec![["input", "label", "posterior", "log evidence"].map(String::from).to_vec()];
        for ((sequence, truth), Ranking { classes, fits }) in sequences.iter().zip(&truths).zip(&rankings) {
            let input = sequence.name();
            let best = &classes[0];
            if self.json {
                let record = serde_json::json!({"input": input, "label": best.label, "posterior": best.posterior, "log_evidence": best.log_evidence, "fits": fits, "truth": truth, "classes": classes});
                print(record)?;
            }
            let label =
                if *fits { best.label.clone() } else { format!("fits none (nearest: {})", best.label) };
            rows.push(vec![
                input.into(),
                label,
                format!("{:.3}", best.posterior),
                format!("{:.1}", best.log_evidence),
            ]);
        }
        if !self.json && !sequences.is_empty() {
            print(aligned(&rows, 2))?;
        }
        let pairs: Vec<(&str, &str)> = truths
            .iter()
            .zip(&rankings)
            .filter_map(|(truth, ranking)| Some((truth.as_deref()?, ranking.label())))
            .collect();
        match (pairs.is_empty(), self.json) {
            (true, _) => Ok(()),
            (_, true) => {
                progress.note(&tally(&Confusion::new(&pairs)));
                Ok(())
            }
            (_, false) => print(format!("\n{}", tally(&Confusion::new(&pairs)))),
        }
    }
}

fn tally(confusion: &Confusion) -> String {
    let header = std::iter::once("true \\ given".to_string()).chain(confusion.labels.clone()).collect();
    let row = |(label, counts): (&String, &Vec<usize>)| {
        std::iter::once(label.clone()).chain(counts.iter().map(usize::to_string)).collect()
    };
    let rows: Vec<Vec<String>> =
        std::iter::once(header).chain(confusion.labels.iter().zip(&confusion.counts).map(row)).collect();
    format!("{}\naccuracy {:.3}", aligned(&rows, 1), confusion.accuracy())
}
