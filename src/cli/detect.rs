//! The verb `detect`.

use std::path::PathBuf;

use super::console::print;
use super::input::{InputArgs, load_model};
use super::output::{Outputs, paths};
use crate::error::Result;
use crate::io::Writer;
use crate::plot::{self, Figure};
use crate::progress::Progress;
use crate::sequence::{Depth, Sequence, Source};
use crate::tasks::detect::{Event, FALSE_ALARM_RATE};

/// In a picture of the heat, an error this many times the usual one is white.
const WHITE_HOT: f32 = 8.0;

/// Score each frame by how unexpected it is, raise alarms, and list the events
#[derive(clap::Args)]
pub(super) struct Detect {
    /// The sequence to watch; - for standard input
    input: PathBuf,
    /// A model of normal data
    #[arg(short, long, value_name = "M.ffm")]
    model: PathBuf,
    /// The table of frame, score and alarm; - for standard output
    #[arg(short, long, value_name = "OUT.csv", default_value = "-")]
    output: PathBuf,
    /// The share of normal frames that may raise an alarm
    #[arg(long, value_name = "X", default_value_t = FALSE_ALARM_RATE)]
    false_alarm_rate: f64,
    /// Also write where each frame erred: a heat map of a video, or a value for each channel
    #[arg(long, value_name = "FILE")]
    heat: Option<PathBuf>,
    /// Print each event as a JSON object
    #[arg(long)]
    json: bool,
    /// Also draw the scores, the threshold and the alarms, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: InputArgs,
}

impl Detect {
    pub fn run(self, progress: &Progress) -> Result<()> {
        self.reading
            .check_apart(&[&self.input, &self.model], &paths([&self.output], [&self.heat, &self.plot]))?;
        self.plot.iter().try_for_each(plot::check_output)?;
        let (mut scores, mut threshold) = (Vec::new(), 0.0);
        let (mut outputs, model) = (
            Outputs::create(Writer::create(&self.output)?, self.heat.as_ref(), None)?,
            load_model(&self.model, progress)?,
        );
        let (mut detector, mut done) = (model.detector(self.false_alarm_rate)?, 0);
        // When the table goes to standard output, events must keep out of it.
        let tell = |event: Event| {
            let text = if self.json { serde_json::json!(event).to_string() } else { event.to_string() };
            if self.output.as_os_str() != "-" {
                return print(text);
            }
            progress.note(&text);
            Ok(())
        };
        let as_pixels = model.shape().len() > 1
            && self
                .heat
                .as_ref()
                .is_some_and(|path| path.extension().is_none_or(|extension| extension != "npy"));
        self.reading.for_model(&model, progress)?.for_each_batch(&self.input, "watching", |frames, _| {
            let detection = detector.push(&frames)?;
            if self.plot.is_some() {
                scores.extend(&detection.scores);
                threshold = detection.threshold;
            }
            let rows = (done..)
                .zip(&detection.scores)
                .zip(&detection.alarms)
                .flat_map(|((frame, &score), &alarm): ((u64, _), _)| [frame as f64, score, alarm.into()]);
            let table = Sequence::new(rows.collect::<Vec<f64>>(), &[3])?.with_source(Source {
                channels: Some(["frame", "score", "alarm"].map(String::from).into()),
                ..Source::default()
            });
            let mut heat = detection.heat;
            if as_pixels {
                heat = heat.with_values(
                    heat.values()
                        .to_vec::<f32>()
                        .iter()
                        .map(|ratio| 255.0 * ratio / WHITE_HOT)
                        .collect::<Vec<_>>(),
                )?;
                heat.source.depth = Some(Depth::U8);
            }
            done += frames.len() as u64;
            outputs.push(&table, Some(&heat), None)?;
            detection.events.into_iter().try_for_each(tell)
        })?;
        outputs.finish()?;
        self.plot.iter().try_for_each(|path| Figure::scores(&scores, threshold).save(path))?;
        detector.finish().into_iter().try_for_each(tell)
    }
}
