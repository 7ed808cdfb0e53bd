//! Reads the frames of a video: upright, at full range, and none invented.

use std::io::BufReader;
use std::path::Path;
use std::process::Stdio;

use super::ffmpeg::{self, Job, Log};
use super::probe::{Probe, probe};
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::io::clip::{Clip, ReadAhead};
use crate::io::images::pnm;
use crate::progress::Progress;
use crate::sequence::{Sound, Source, count};

pub(in crate::io) fn read(path: &Path, options: &ReadOptions, progress: &Progress) -> Result<Clip> {
    let name = path.display().to_string();
    // The two programs start side by side, unless the first frame depends on the frame rate.
    let (job, probe, skipped) = if options.start.is_some() {
        let probe = probe(path, &name)?;
        let skipped = options.range(&name, probe.rate)?.start.min(i64::MAX as usize);
        (start_decoder(path, &name, skipped)?, probe, skipped)
    } else {
        (start_decoder(path, &name, 0)?, probe(path, &name)?, 0)
    };
    let absolute = std::path::absolute(path).map_err(Error::io(path))?;
    // At another frame rate the sound would drift from the picture.
    let sound = probe
        .sound_start
        .filter(|_| options.frame_rate.is_none())
        .map(|start| Sound { path: absolute, start });
    let source = Source { name: Some(name.clone()), frame_rate: probe.rate, sound, ..Source::default() };
    let length = probe.duration.zip(probe.rate).map(|(duration, rate)| (duration * rate).round() as usize);

    let progress = progress.clone();
    let mut pipe = BufReader::new(job.stdout());
    let (mut job, mut frames) = (Some(job), 0);
    let next = move || {
        job.as_ref()?;
        let ending = match pnm::read_frame(&mut pipe, &name) {
            Ok(Some(frame)) => {
                frames += 1;
                return Some(Ok(frame));
            }
            Ok(None) => None,
            Err(error @ Error::Data(_)) => Some(error),
            Err(error) => {
                job = None;
                return Some(Err(error));
            }
        };
        let log = job.take()?.wait();
        if frames == 0 && skipped > 0 && log.failure.is_none() {
            return None;
        }
        check_whole(&log, &probe, skipped + frames, &name, &progress).err().or(ending).map(Err)
    };
    Ok(Clip { frames: Box::new(ReadAhead::new(|| Ok(std::iter::from_fn(next)))), source, length, skipped })
}

fn start_decoder(path: &Path, name: &str, skipped: usize) -> Result<Job> {
    let threads = rayon::current_num_threads().min(16).to_string();
    // The default conversion darkens by a level or more. Of the formats, ffmpeg picks the one that
    // loses least, and each PAM header carries the true frame size.
    let exact = "scale=flags=bilinear+accurate_rnd+full_chroma_int";
    let filters = format!("trim=start_frame={skipped},{exact},format=gray|gray16be|rgb24|rgb48be");
    let mut command = ffmpeg::command("ffmpeg");
    command.args(["-nostdin", "-progress", "pipe:2", "-threads", &threads, "-filter_threads", &threads]);
    command.args(ffmpeg::input(path)).args(["-map", "0:V:0", "-vf", &filters, "-fps_mode", "passthrough"]);
    command.args(["-c:v", "pam", "-threads", "1", "-f", "image2pipe", "pipe:1"]);
    Job::start(command.stdout(Stdio::piped()), name)
}

/// ffmpeg reports success on a file that is cut short, so its words and its clock are checked too.
fn check_whole(log: &Log, probe: &Probe, frames: usize, name: &str, progress: &Progress) -> Result<()> {
    let period = probe.rate.map_or(0.04, f64::recip);
    let lacking = probe.duration.zip(log.reached).map(|(stated, reached)| (stated - reached) / period);
    let complaint = log.complaints.first();
    let short = match (lacking, complaint) {
        (Some(lacking), Some(_)) => lacking > 2.5,
        // Elsewhere a last frame may be shown for long, as in a screen recording.
        (Some(lacking), None) => probe.regular && lacking > 3.5,
        (None, complaint) => complaint.is_some(),
    };
    if log.failure.is_some() || log.cut_short || short {
        let why = log.failure.as_ref().or(complaint).map_or("its header promises more", String::as_str);
        let cure = if frames > 0 { format!("; --end {frames} reads that much") } else { String::new() };
        let frames = count(frames, "frame");
        return Err(Error::Data(format!(
            "{name} is damaged or cut short: it stops after {frames} ({why}){cure}"
        )));
    }
    if let Some(complaint) = complaint {
        progress.note(&format!("{name} has damage that ffmpeg concealed ({complaint})"));
    }
    Ok(())
}
