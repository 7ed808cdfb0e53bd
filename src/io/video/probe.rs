//! What a video's container says of it.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use super::container::{is_high_definition, scaler_matrix};
use super::ffmpeg::{self, Job};
use crate::error::{Error, Result};
use crate::io::pace::rate_of;
use crate::sequence::Video;

/// The rate of a clip whose header leaves it in doubt is judged from this many packets.
const PACKETS_FOR_RATE: usize = 3000;

pub(super) struct Probe {
    /// Steps a second.
    pub rate: Option<f64>,
    /// The stated start and length of the picture, in seconds.
    pub start: f64,
    pub duration: Option<f64>,
    /// Whether that length is the picture's own, and not that of the whole file.
    pub states_end: bool,
    pub frames: Option<f64>,
    /// Whether every frame lasts as long, so that `duration` is where the last must end.
    pub regular: bool,
    pub video: Video,
    /// Whether the matrix is not stated, and is BT.709 by the picture's size.
    pub untagged_hd: bool,
    /// Whether its planes could be written back as they are: 8 bits, 4:2:0 with even sides, and no fields.
    pub plain_planes: bool,
    pub tracks: Vec<Track>,
    pub has_subtitles: bool,
}

/// A stream of sound.
pub(super) struct Track {
    pub index: u64,
    pub codec: String,
}

fn report(path: &Path, name: &str, questions: &[&str]) -> Result<Value> {
    let mut command = ffmpeg::command("ffprobe");
    command.args(["-of", "json"]).args(questions).args(ffmpeg::input(path));
    let job = Job::start(command.stdout(Stdio::piped()), name)?;
    let mut text = Vec::new();
    std::io::Read::read_to_end(&mut job.stdout(), &mut text).map_err(Error::io(path))?;
    if let Some(why) = job.wait().failure {
        return Err(Error::Data(format!(
            "{name} is damaged or is not a video ({why}); a table needs the extension .csv, .tsv or .txt"
        )));
    }
    Ok(serde_json::from_str(&String::from_utf8_lossy(&text)).unwrap_or_default())
}

/// The times of the picture's first so many packets, in order; none unless all have one and the clock runs on.
pub(super) fn packet_times(path: &Path, name: &str, most: usize) -> Result<Vec<f64>> {
    let span = format!("%+#{}", most.min(i32::MAX as usize));
    let questions =
        ["-select_streams", "V:0", "-read_intervals", &span, "-show_entries", "packet=pts_time,dts_time"];
    let report = report(path, name, &questions)?;
    let packets = || report["packets"].as_array().into_iter().flatten();
    let runs_on = packets().filter_map(|packet| number(&packet["dts_time"])).is_sorted();
    let times: Option<Vec<f64>> = packets().map(|packet| number(&packet["pts_time"])).collect();
    let mut times = times.filter(|_| runs_on).unwrap_or_default();
    times.sort_by(f64::total_cmp);
    Ok(times)
}

pub(super) fn probe(path: &Path, name: &str) -> Result<Probe> {
    let report = report(path, name, &["-show_streams", "-show_format"])?;
    let streams = report["streams"].as_array().map_or(&[][..], Vec::as_slice);
    let is_picture =
        |stream: &&Value| stream["codec_type"] == "video" && stream["disposition"]["attached_pic"] != 1;
    let stream =
        streams.iter().find(is_picture).ok_or_else(|| Error::Data(format!("{name} holds no video")))?;
    let format = &report["format"];

    let start = number(&stream["start_time"]).unwrap_or(0.0);
    let avi = format["format_name"] == "avi";
    let frames = positive(&stream["nb_frames"]);
    // For an AVI file that is cut short, ffprobe shortens the duration but not the count of frames.
    let counted = frames.zip(positive(&stream["time_base"])).filter(|_| avi);
    let own_duration = counted
        .map(|(frames, period)| frames * period)
        .or(positive(&stream["duration"]))
        .or(positive(&stream["tags"]["DURATION"]).map(|end| end - start));
    let track = |stream: &Value| Track {
        index: stream["index"].as_u64().unwrap_or(0),
        codec: tag(&stream["codec_name"]).or(tag(&stream["codec_tag_string"])).unwrap_or("it".into()),
    };
    let mut video = video_of(stream);
    let [width, height] = ["width", "height"].map(|side| stream[side].as_u64().unwrap_or(0) as usize);
    // Motion JPEG is BT.601 at any size, and says so.
    let is_yuv =
        stream["pix_fmt"].as_str().is_some_and(|layout| layout.contains("yu") || layout.contains("yv"));
    let untagged_hd = is_yuv && video.matrix.is_none() && is_high_definition(width, height);
    if is_yuv && video.matrix.is_none() {
        video.matrix = Some(if untagged_hd { "bt709" } else { "smpte170m" }.into());
    }
    video.full_range &= is_yuv;
    Ok(Probe {
        rate: rate(stream, path, name)?,
        start,
        duration: own_duration.or(positive(&format["duration"])),
        states_end: own_duration.is_some(),
        frames,
        regular: avi,
        plain_planes: matches!(stream["pix_fmt"].as_str(), Some("yuv420p" | "yuvj420p"))
            && (width | height) % 2 == 0
            && video.top_field_first.is_none()
            && video.matrix.as_deref().and_then(scaler_matrix).is_some(),
        video,
        untagged_hd,
        tracks: streams.iter().filter(|stream| stream["codec_type"] == "audio").map(track).collect(),
        has_subtitles: streams.iter().any(|stream| stream["codec_type"] == "subtitle"),
    })
}

/// The header's rate if its two figures agree, and otherwise that of the packets' stamps.
fn rate(stream: &Value, path: &Path, name: &str) -> Result<Option<f64>> {
    let nominal = positive(&stream["r_frame_rate"]);
    let mean = positive(&stream["avg_frame_rate"]);
    let near = |rate: f64, other: Option<f64>| other.filter(|other| (rate / other - 1.0).abs() < 0.01);
    if let Some(nominal) = mean.and_then(|mean| near(mean, nominal)) {
        return Ok(Some(nominal));
    }
    // Interlaced video may state the rate of its fields, and have a packet for each.
    if stream["field_order"] != "progressive" && mean.is_some_and(|mean| near(2.0 * mean, nominal).is_some())
    {
        return Ok(mean);
    }
    let times = packet_times(path, name, PACKETS_FOR_RATE)?;
    let found = rate_of(&times.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>());
    Ok(found
        .map(|rate| near(rate, nominal).or(near(rate, Some(rate.round()))).unwrap_or(rate))
        .or(mean)
        .or(nominal))
}

fn video_of(stream: &Value) -> Video {
    let rotation =
        stream["side_data_list"].as_array().into_iter().flatten().find_map(|data| data["rotation"].as_f64());
    let quarter_turns = (rotation.unwrap_or(0.0) / 90.0).round().rem_euclid(4.0) as u8;
    let aspect = stream["sample_aspect_ratio"].as_str().and_then(|ratio| {
        let (wide, high) = ratio.split_once(':')?;
        Some([wide.parse().ok()?, high.parse().ok()?])
            .filter(|&[wide, high]| wide != high && wide > 0 && high > 0)
    });
    // ffmpeg writes tb and bt for top and bottom first, though it documents them the other way round.
    let top_field_first = match stream["field_order"].as_str() {
        Some("tt" | "tb") => Some(true),
        Some("bb" | "bt") => Some(false),
        _ => None,
    };
    Video {
        matrix: tag(&stream["color_space"]),
        primaries: tag(&stream["color_primaries"]),
        transfer: tag(&stream["color_transfer"]),
        full_range: stream["color_range"] == "pc",
        deep: false,
        planar: false,
        aspect: aspect.map(|[wide, high]| if quarter_turns % 2 == 1 { [high, wide] } else { [wide, high] }),
        top_field_first: top_field_first.filter(|_| quarter_turns == 0),
    }
}

/// A name that means something.
fn tag(value: &Value) -> Option<String> {
    value.as_str().filter(|name| !["unknown", "unspecified", "reserved"].contains(name)).map(String::from)
}

fn positive(value: &Value) -> Option<f64> {
    number(value).filter(|number| *number > 0.0)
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
