//! Reads the frames of a video: upright, at full range, each with its time, and none invented.

use std::io::BufReader;
use std::path::Path;
use std::process::{ChildStdout, Stdio};
use std::sync::Arc;

use super::ffmpeg::{self, Job, Log, Logged};
use super::probe::{Probe, packet_times, probe};
use crate::error::{Error, Result};
use crate::io::clip::{Clip, ReadAhead};
use crate::io::images::pnm;
use crate::io::{Position, ReadOptions};
use crate::progress::Progress;
use crate::sequence::calendar::Calendar;
use crate::sequence::{Depth, Sequence, Sound, Source, Stamps, Video, count};

/// A codec shows a frame within so many packets of reading it.
const MOST_REORDERED: usize = 32;

/// The form in which ffmpeg gives frames.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Pixels { bt709: bool },
    Planes,
}

/// With `planes`, frames are the codec's own planes if those are plain.
pub(in crate::io) fn read(
    path: &Path,
    options: &ReadOptions,
    planes: bool,
    progress: &Progress,
) -> Result<Clip> {
    let name = path.display().to_string();
    // Most clips need nothing that the probe tells, so the two programs start side by side.
    let usual = if planes { Form::Planes } else { Form::Pixels { bt709: false } };
    let eager = options.start.is_none().then(|| start_decoder(path, &name, i64::MIN, usual)).transpose()?;
    let mut probe = probe(path, &name)?;
    probe.video.planar = planes && probe.plain_planes;
    let form = if probe.video.planar { Form::Planes } else { Form::Pixels { bt709: probe.untagged_hd } };
    let wanted_from = wanted_from(path, &name, options, &probe)?;
    let job = match eager.filter(|_| form == usual) {
        Some(job) => job,
        None => start_decoder(path, &name, wanted_from, form)?,
    };
    if probe.has_subtitles {
        progress.note(&format!("{name}: its subtitles are not carried into results"));
    }
    let mut decoder = Decoder {
        pipe: BufReader::new(job.stdout()),
        job: Some(job),
        period: probe.rate.map_or(0.04, f64::recip),
        probe,
        name: name.clone(),
        progress: progress.clone(),
        wanted_from,
        seen: 0,
        origin: 0.0,
        shift: 0.0,
        latest: f64::NEG_INFINITY,
    };
    let mut next = decoder.next().transpose()?;
    let probe = &decoder.probe;
    // At another frame rate the sound would drift from the picture.
    let has_sound = !probe.tracks.is_empty() && options.frame_rate.is_none();
    let absolute = std::path::absolute(path).map_err(Error::io(path))?;
    let deep = next.as_ref().is_some_and(|(frame, _)| frame.values().depth() != Depth::U8);
    let source = Source {
        name: Some(name),
        frame_rate: probe.rate,
        video: Some(Arc::new(Video { deep, ..probe.video.clone() })),
        sound: has_sound.then_some(Sound { path: absolute, start: decoder.origin }),
        ..Source::default()
    };
    let spanned = probe.duration.zip(probe.rate).map(|(duration, rate)| duration * rate);
    let length =
        spanned.map(|spanned| probe.frames.map_or(spanned, |frames| frames.min(spanned)).round() as usize);
    let skipped = decoder.seen - usize::from(next.is_some());

    // A frame lasts until the next one, so the decoder stays one ahead.
    let mut failure = None;
    let frames = std::iter::from_fn(move || {
        let Some((mut frame, time)) = next.take() else { return failure.take().map(Err) };
        next = decoder.next().and_then(|frame| frame.map_err(|error| failure = Some(error)).ok());
        let end = next.as_ref().map_or_else(|| decoder.end(time), |(_, time)| *time);
        frame.source.stamps =
            Some(Stamps { end, ..Stamps::new([time].into(), decoder.period, Calendar::Numbers) });
        Some(Ok(frame))
    });
    Ok(Clip { frames: Box::new(ReadAhead::new(|| Ok(frames))), source, length, skipped })
}

/// A stamp, in microseconds, before which no frame is wanted. Those frames need not be converted.
fn wanted_from(path: &Path, name: &str, options: &ReadOptions, probe: &Probe) -> Result<i64> {
    let frame = match options.start {
        None => return Ok(i64::MIN),
        Some(Position::Frame(frame)) => frame,
        Some(Position::Seconds(seconds)) => {
            (seconds * options.frame_rate.or(probe.rate).unwrap_or(0.0)) as usize
        }
    };
    // A frame never comes before the packet of its number, though packets may give no frame.
    let times = packet_times(path, name, frame.saturating_add(MOST_REORDERED))?;
    let Some(&last) = times.get(frame).or(times.last()) else { return Ok(i64::MIN) };
    let seconds = match options.start {
        Some(Position::Seconds(seconds)) if options.frame_rate.is_none() => last.min(times[0] + seconds),
        _ => last,
    };
    Ok(((seconds - 2.0 * probe.rate.map_or(1.0, f64::recip)) * 1e6) as i64)
}

fn start_decoder(path: &Path, name: &str, wanted_from: i64, form: Form) -> Result<Job> {
    let threads = rayon::current_num_threads().min(16).to_string();
    let select =
        if wanted_from > i64::MIN { format!("select='gte(pts,{wanted_from})',") } else { String::new() };
    // The default conversion darkens by a level or more. Of the formats, ffmpeg picks the one that
    // loses least, and each header carries the true frame size.
    let (codec, scale) = match form {
        // The same range on both sides leaves the levels alone. It must be the full one, since recent
        // versions take yuvj420p to have that whatever they are told.
        Form::Planes => ("pgmyuv", "in_range=pc:out_range=pc,format=yuv420p".into()),
        Form::Pixels { bt709 } => {
            let matrix = if bt709 { "bt709" } else { "auto" };
            let flags = "bilinear+accurate_rnd+full_chroma_int";
            (
                "pam",
                format!(
                    "in_color_matrix={matrix}:interl=-1:flags={flags},format=gray|gray16be|rgb24|rgb48be"
                ),
            )
        }
    };
    let filters = format!("settb=AVTB,showinfo=checksum=0,{select}scale={scale}");
    let mut command = ffmpeg::command("ffmpeg");
    command.args(["-v", "repeat+level+info", "-nostats", "-nostdin", "-copyts"]);
    command.args(["-threads", &threads, "-filter_threads", &threads]);
    command.args(ffmpeg::input(path)).args(["-map", "0:V:0", "-vf", &filters, "-fps_mode", "passthrough"]);
    command.args(["-c:v", codec, "-threads", "1", "-f", "image2pipe", "pipe:1"]);
    Job::start(command.stdout(Stdio::piped()), name)
}

/// A frame that has its colour planes side by side, with one after the other.
fn planes_in_turn(frame: &Sequence) -> Result<Sequence> {
    let (luma, chroma) = frame.values().bytes().split_at(frame.width() * 2 / 3);
    let lines = |first: usize| chroma.chunks(frame.shape()[1].div_ceil(2)).skip(first).step_by(2);
    frame.with_values([luma].into_iter().chain(lines(0)).chain(lines(1)).collect::<Vec<_>>().concat())
}

/// Frames, each with its time in seconds from the clip's first.
struct Decoder {
    job: Option<Job>,
    pipe: BufReader<ChildStdout>,
    probe: Probe,
    period: f64,
    name: String,
    progress: Progress,
    wanted_from: i64,
    /// The frames so far, with those that were not wanted.
    seen: usize,
    /// The stamp of the first frame, what is added to stamps since the clock started again, and the latest time.
    origin: f64,
    shift: f64,
    latest: f64,
}

impl Decoder {
    /// Counts a frame, and says whether it comes through the pipe.
    fn count(&mut self, Logged { stamp, top_field_first }: Logged) -> bool {
        let seconds = stamp.map(|micros| micros as f64 / 1e6);
        if self.seen == 0 {
            self.origin = seconds.unwrap_or(self.probe.start);
            // Containers often misstate the order of the fields.
            if let Some(stated) = &mut self.probe.video.top_field_first {
                *stated = top_field_first.unwrap_or(*stated);
            }
        }
        let expected = (self.latest + self.period).max(0.0);
        let mut time = seconds.map_or(expected, |seconds| seconds - self.origin + self.shift);
        if time <= self.latest {
            // Far back, the clock has started again. Otherwise one stamp is out of place.
            let restarted = time < self.latest - 8.0 * self.period;
            self.shift += if restarted { expected - time } else { 0.0 };
            time = if restarted { expected } else { self.latest + 0.5 * self.period };
        }
        self.seen += 1;
        self.latest = time;
        stamp.unwrap_or(i64::MIN) >= self.wanted_from
    }

    /// When the last frame ends, which starts at `time`.
    fn end(&self, time: f64) -> f64 {
        let stated = self.probe.duration.filter(|_| self.probe.states_end);
        let stated = stated.map_or(0.0, |duration| self.probe.start + duration - self.origin);
        if stated > time + 1.75 * self.period { stated } else { time + self.period }
    }

    /// ffmpeg reports success on a file that is cut short, so its words and its clock are checked too.
    fn check_whole(&self, log: &Log) -> Result<()> {
        let name = &self.name;
        let reached = self.origin - self.probe.start + (self.latest + self.period).max(0.0);
        let lacking = self.probe.duration.map(|stated| (stated - reached) / self.period);
        let complaint = log.complaints.first();
        let short = match (lacking, complaint) {
            (Some(lacking), Some(_)) => lacking > 2.5,
            // Elsewhere a last frame may be shown for long, as in a screen recording.
            (Some(lacking), None) => self.probe.regular && lacking > 3.5,
            (None, complaint) => complaint.is_some(),
        };
        if log.failure.is_some() || log.cut_short || short {
            let why = log.failure.as_ref().or(complaint).map_or("its header promises more", String::as_str);
            let cure =
                if self.seen > 0 { format!("; --end {} reads that much", self.seen) } else { String::new() };
            let frames = count(self.seen, "frame");
            return Err(Error::Data(format!(
                "{name} is damaged or cut short: it stops after {frames} ({why}){cure}"
            )));
        }
        if let Some(complaint) = complaint {
            self.progress.note(&format!("{name} has damage that ffmpeg concealed ({complaint})"));
        }
        Ok(())
    }
}

impl Iterator for Decoder {
    type Item = Result<(Sequence, f64)>;

    fn next(&mut self) -> Option<Self::Item> {
        let job = self.job.take()?;
        let ending = match pnm::read_frame(&mut self.pipe, &self.name) {
            Ok(Some(frame)) => {
                // ffmpeg logs each frame before it writes it. With no log, frames are a step apart.
                loop {
                    let logged = job.next_logged();
                    if self.count(logged.unwrap_or_default()) || logged.is_none() {
                        break;
                    }
                }
                self.job = Some(job);
                let frame = if self.probe.video.planar { planes_in_turn(&frame) } else { Ok(frame) };
                return Some(frame.map(|frame| (frame, self.latest)));
            }
            Ok(None) => None,
            Err(error @ Error::Data(_)) => Some(error),
            Err(error) => return Some(Err(error)),
        };
        while let Some(logged) =
            job.next_logged().filter(|logged| logged.stamp.unwrap_or(i64::MIN) < self.wanted_from)
        {
            self.count(logged);
        }
        self.check_whole(&job.wait()).err().or(ending).map(Err)
    }
}
