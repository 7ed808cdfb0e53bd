//! The verb `detect`.

use std::path::PathBuf;

use super::console::print;
use super::input::{InputArgs, load_model};
use super::output::paths;
use crate::error::Result;
use crate::io::Writer;
use crate::plot::overlay::Overlay;
use crate::plot::{self, Figure};
use crate::progress::Progress;
use crate::sequence::{Sequence, Source, count};
use crate::tasks::detect::{Detection, Detector, Event, FALSE_ALARM_RATE};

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
    /// Also write where each frame erred: in red over a video, or as a value for each channel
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
        let mut table = Writer::create(&self.output)?;
        let mut heat =
            self.heat.as_ref().map(Writer::create).transpose()?.map(|writer| writer.with_sound(false));
        let model = load_model(&self.model, progress)?;
        // A stream is answered row by row. In a file, a row can wait for those after it.
        let is_stream = self.input.as_os_str() == "-" || self.input.exists() && !self.input.is_file();
        let mut detector = Detector::new(&model, self.false_alarm_rate, !is_stream)?;
        let threshold = detector.threshold();
        progress.note(&format!("scores above {threshold:.2} raise an alarm"));
        let is_array = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "npy");
        let as_pictures = self.heat.as_ref().is_some_and(|path| model.shape().len() > 1 && !is_array(path));
        let mut overlay = Overlay::default();

        let mut scores = Vec::new();
        let mut done = 0;
        let mut events = 0;
        let mut record = |detection: Detection| {
            if self.plot.is_some() {
                scores.extend(&detection.scores);
            }
            let rows = (done..).zip(&detection.scores).zip(&detection.alarms);
            let rows = rows
                .flat_map(|((frame, &score), &alarm): ((usize, _), _)| [frame as f64, score, alarm.into()]);
            let channels = Some(["frame", "score", "alarm"].map(String::from).into());
            let rows = Sequence::new(rows.collect::<Vec<f64>>(), &[3])?;
            done += rows.len();
            events += detection.events.len();
            if !rows.is_empty() {
                table.push(&rows.with_source(Source { channels, ..Source::default() }))?;
            }
            detection.events.into_iter().try_for_each(|event| self.tell(&event, progress))
        };
        self.reading.for_model(&model, progress)?.for_each_batch(&self.input, "watching", |frames, _| {
            let detection = detector.push(&frames)?;
            match &mut heat {
                Some(writer) if as_pictures => {
                    writer.push(&overlay.draw(&model.admit(&frames)?, &detection.heat)?)?
                }
                Some(writer) => writer.push(&detection.heat)?,
                None => {}
            }
            record(detection)
        })?;
        record(detector.flush()?)?;
        Writer::finish_all(std::iter::once(table).chain(heat))?;
        self.plot.iter().try_for_each(|path| Figure::scores(&scores, threshold).save(path))?;
        match detector.finish() {
            Some(event) => self.tell(&event, progress)?,
            None if events == 0 => progress.note(&format!("no events in {}", count(done, "frame"))),
            None => {}
        }
        Ok(())
    }

    fn tell(&self, event: &Event, progress: &Progress) -> Result<()> {
        let text = if self.json { serde_json::json!(event).to_string() } else { event.to_string() };
        // When the table goes to standard output, events must keep out of it.
        if self.output.as_os_str() != "-" {
            return print(text);
        }
        progress.note(&text);
        Ok(())
    }
}
