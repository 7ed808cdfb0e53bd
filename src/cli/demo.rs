//! The verb `demo`.

use std::path::PathBuf;

use super::console::print;
use super::table::aligned;
use crate::error::{Error, Result};
use crate::model::{Model, Settings};
use crate::progress::Progress;
use crate::tasks::SampleOptions;
use crate::tasks::classify::Classifier;
use crate::{io, scenes};

/// The winds that the classifier learns, each with the frames that a wave takes to pass.
const WINDS: [(&str, f64); 3] = [("breeze", 24.0), ("wind", 15.0), ("gale", 9.0)];

/// Render flags, learn them, and write a texture, a smoothed clip and a class ranking
#[derive(clap::Args)]
pub(super) struct Demo {
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", default_value = "framefold-demo")]
    output: PathBuf,
}

impl Demo {
    pub fn run(self, progress: &Progress) -> Result<()> {
        std::fs::create_dir_all(&self.output).map_err(Error::io(&self.output))?;
        let settings = Settings { progress: progress.clone(), ..Settings::default() };
        let file = |name: &str| self.output.join(name);
        let source = scenes::flag(400, 64, 15.0, 1).frames;
        let model = Model::fit(std::slice::from_ref(&source), &settings)?;
        model.save(file("flag.ffm"))?;
        print(model.summary())?;

        let filmed = scenes::summit(150, 96, 0.025, 1).frames;
        io::write(file("source.gif"), &filmed)?;
        let options = SampleOptions { frames: 150, looped: true, ..SampleOptions::default() };
        io::write(
            file("texture.gif"),
            &Model::fit_for_sampling(&[filmed], &settings)?.sample_with(&options)?.frames,
        )?;
        let clean = scenes::flag(60, 64, 15.0, 2).frames;
        let noisy = scenes::with_noise(&clean, 50.0, 3);
        let smoothed = model.smooth(&noisy)?.mean;
        io::write(file("noisy.gif"), &noisy)?;
        io::write(file("smoothed.gif"), &smoothed)?;
        print(format!(
            "\nsmoothing an unseen clip cut its error from {:.1} to {:.1} grey levels",
            scenes::error(&noisy, &clean),
            scenes::error(&smoothed, &clean)
        ))?;

        let examples = (10..)
            .zip(WINDS.repeat(4))
            .map(|(seed, (label, period))| (label.to_string(), scenes::flag(50, 24, period, seed).frames));
        let ranking = Classifier::fit(&examples.collect::<Vec<_>>(), &settings)?
            .classify(&scenes::flag(50, 24, 9.0, 4).frames)?;
        let mut rows = vec![["label", "posterior", "log evidence"].map(String::from).to_vec()];
        rows.extend(ranking.classes.iter().map(|class| {
            vec![class.label.clone(), format!("{:.3}", class.posterior), format!("{:.1}", class.log_evidence)]
        }));
        io::write_records(file("ranking.csv"), &rows)?;
        print(format!("\nan unseen clip of a gale:\n{}", aligned(&rows, 1)))?;
        print(format!(
            "\nwrote source.gif, texture.gif, noisy.gif, smoothed.gif, ranking.csv and flag.ffm in {}",
            self.output.display()
        ))
    }
}
