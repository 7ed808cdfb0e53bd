//! Writes frames as a video, each at its own time.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::container::Container;
use super::ffmpeg::{self, Job};
use super::matroska;
use super::sound::Remux;
use crate::error::Result;
use crate::io::disk::Staged;
use crate::io::raster::Raster;
use crate::progress::Progress;
use crate::sequence::{Sound, Values, Video};

/// How a video is to be made.
pub(in crate::io) struct Encoding<'a> {
    pub container: Container,
    pub raster: Raster,
    pub video: &'a Video,
    /// Steps a second.
    pub rate: f64,
    pub quality: Option<u8>,
    pub sound: Option<Sound>,
}

/// Frames, and the time of each in seconds.
type Batch = (Values, Vec<f64>);

/// An encoder, fed from a thread of its own so that the caller can make the next frames meanwhile.
pub(in crate::io) struct VideoWriter {
    job: Option<Job>,
    feed: Option<(SyncSender<Batch>, JoinHandle<std::io::Result<()>>)>,
    silent: PathBuf,
    name: String,
    container: Container,
    rate: f64,
    /// The ticks of the file's clock in a step.
    ticks: f64,
    /// When the last frame starts and ends, in steps.
    last: [f64; 2],
    frames: usize,
    sound: Option<Sound>,
}

/// `rate` as a fraction, which is exact for whole rates and for those of NTSC.
fn fraction(rate: f64) -> [f64; 2] {
    let is_whole =
        |below: &f64| (rate * below).round() > 0.0 && (rate * below - (rate * below).round()).abs() < 1e-3;
    let below = [1.0, 1001.0].into_iter().find(is_whole).unwrap_or((6e4 / rate).clamp(1.0, 1e9).floor());
    [(rate * below).round(), below]
}

impl VideoWriter {
    pub fn new(path: &Path, name: &str, encoding: Encoding) -> Result<Self> {
        let Encoding { container, raster, video, rate, quality, sound } = encoding;
        let [above, below] = fraction(rate);
        let rate = above / below;
        // AVI has a slot for each step. Elsewhere a step is a whole number of short ticks.
        let (ticks, tick) = match container {
            Container::Avi => (1.0, format!("{below}/{above}")),
            _ => {
                let parts = (1e4 / above).ceil();
                (below * parts, format!("1/{}", above * parts))
            }
        };
        let mut command = ffmpeg::command("ffmpeg");
        command.args(["-xerror", "-f", "matroska", "-i", "pipe:0", "-map_metadata", "-1"]);
        command.args(["-fps_mode", "passthrough", "-enc_time_base", &tick]);
        command.args(container.picture(&raster, video, quality));
        container.output(&mut command, path);
        let job = Job::start(command.stdin(Stdio::piped()), name)?;
        let mut pipe = job.stdin();
        let (sender, batches) = sync_channel::<Batch>(2);
        let feeder = std::thread::spawn(move || {
            matroska::write_header(&mut pipe, &raster, rate)?;
            batches.iter().try_for_each(|(pixels, times)| {
                let mut frames = pixels.bytes().chunks_exact(raster.frame_bytes()).zip(times);
                frames.try_for_each(|(frame, time)| matroska::write_frame(&mut pipe, frame, time))
            })
        });
        Ok(Self {
            job: Some(job),
            feed: Some((sender, feeder)),
            silent: path.to_owned(),
            name: name.to_owned(),
            container,
            rate,
            ticks,
            last: [f64::NEG_INFINITY; 2],
            frames: 0,
            sound,
        })
    }

    /// Adds frames that start and end at these `spans`, in steps.
    pub fn push(&mut self, pixels: Values, spans: &[[f64; 2]]) -> Result<()> {
        // No two frames may share a tick, nor a millisecond where the step allows, which is Matroska's tick.
        let least = (1.0 / self.ticks).max((1.1e-3 * self.rate).min(1.0));
        let time = |&[start, end]: &[f64; 2]| {
            let start = ((start.max(self.last[0] + least)) * self.ticks).round() / self.ticks;
            self.last = [start, end];
            start / self.rate
        };
        let times = spans.iter().map(time).collect();
        self.frames += spans.len();
        if self.feed.as_ref().is_some_and(|(sender, _)| sender.send((pixels, times)).is_ok()) {
            return Ok(());
        }
        self.close()
    }

    /// Completes the picture. If there is more to add, the result is a second file, staged for `destination`.
    pub fn finish(mut self, destination: &Path, progress: &Progress) -> Result<Option<Staged>> {
        self.close()?;
        let [start, end] = self.last;
        // Stamps do not say when the last frame ends, and an encoder's guess holds only at an even pace.
        let is_even = (end - self.frames as f64).abs() < 0.5 || self.container == Container::Avi;
        let uneven = (!is_even).then_some(start / self.rate);
        if self.sound.is_none() && is_even {
            return Ok(None);
        }
        let remux = Remux {
            silent: &self.silent,
            name: &self.name,
            container: self.container,
            frames: self.frames,
            length: end.max(start) / self.rate,
            period: self.rate.recip(),
            uneven,
        };
        let (staged, _) = Staged::file(destination)?;
        remux.write(self.sound.as_ref(), staged.path(), progress)?;
        Ok(Some(staged))
    }

    fn close(&mut self) -> Result<()> {
        let fed = self.feed.take().is_some_and(|(sender, feeder)| {
            drop(sender);
            matches!(feeder.join(), Ok(Ok(())))
        });
        self.job.take().map_or(Ok(()), |job| job.wait().check_written(fed, &self.name, "write the video"))
    }
}
