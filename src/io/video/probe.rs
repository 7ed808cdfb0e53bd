//! What a video's container says of it.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use super::ffmpeg::{self, Job};
use crate::error::{Error, Result};

pub(super) struct Probe {
    /// Frames a second, on average.
    pub rate: Option<f64>,
    /// The stated length of the picture, in seconds.
    pub duration: Option<f64>,
    /// Whether every frame lasts as long, so that `duration` is where the last must end.
    pub regular: bool,
    /// If there is sound, the time from the start of the file to the first frame.
    pub sound_start: Option<f64>,
}

pub(super) fn probe(path: &Path, name: &str) -> Result<Probe> {
    let mut command = ffmpeg::command("ffprobe");
    command.args(["-of", "json", "-show_streams", "-show_format"]).args(ffmpeg::input(path));
    let job = Job::start(command.stdout(Stdio::piped()), name)?;
    let mut text = Vec::new();
    std::io::Read::read_to_end(&mut job.stdout(), &mut text).map_err(Error::io(path))?;
    if let Some(why) = job.wait().failure {
        return Err(Error::Data(format!(
            "{name} is damaged or is not a video ({why}); a table needs the extension .csv, .tsv or .txt"
        )));
    }
    let report: Value = serde_json::from_str(&String::from_utf8_lossy(&text)).unwrap_or_default();
    let streams = report["streams"].as_array().map_or(&[][..], Vec::as_slice);
    let is_picture =
        |stream: &&Value| stream["codec_type"] == "video" && stream["disposition"]["attached_pic"] != 1;
    let video =
        streams.iter().find(is_picture).ok_or_else(|| Error::Data(format!("{name} holds no video")))?;
    let format = &report["format"];

    let positive = |value: &Value| number(value).filter(|number| *number > 0.0);
    let (nominal, mean) = (positive(&video["r_frame_rate"]), positive(&video["avg_frame_rate"]));
    let rate = match (nominal, mean) {
        (Some(nominal), Some(mean)) if (nominal / mean - 1.0).abs() < 0.01 => Some(nominal),
        _ => mean.or(nominal),
    };
    let start = number(&video["start_time"]).unwrap_or(0.0);
    let avi = format["format_name"] == "avi";
    // For an AVI file that is cut short, ffprobe shortens the duration but not the count of frames.
    let counted = positive(&video["nb_frames"]).zip(positive(&video["time_base"])).filter(|_| avi);
    let duration = counted
        .map(|(frames, period)| frames * period)
        .or(positive(&video["duration"]))
        .or(positive(&video["tags"]["DURATION"]).map(|end| end - start))
        .or(positive(&format["duration"]));
    let has_sound = streams.iter().any(|stream| stream["codec_type"] == "audio");
    let sound_start = has_sound.then(|| (start - number(&format["start_time"]).unwrap_or(0.0)).max(0.0));
    Ok(Probe { rate, duration, regular: avi, sound_start })
}

/// Reads `2.5`, `30000/1001` or `00:01:02.5`.
fn number(value: &Value) -> Option<f64> {
    let text = value.as_str()?;
    let number = match text.split_once('/') {
        Some((above, below)) => above.parse::<f64>().ok()? / below.parse::<f64>().ok()?,
        None => {
            text.split(':').try_fold(0.0, |total, part| Some(total * 60.0 + part.parse::<f64>().ok()?))?
        }
    };
    number.is_finite().then_some(number)
}
