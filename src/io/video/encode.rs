//! Writes frames as a video, with the sound of their source.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::ffmpeg::{self, Job};
use crate::disk::Staged;
use crate::error::{Error, Result};
use crate::io::raster::Raster;
use crate::sequence::{Depth, Sound, Values};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Container {
    Mp4,
    Mov,
    Webm,
    /// Lossless.
    Mkv,
    Avi,
}

impl Container {
    pub fn deepest(self) -> Depth {
        if self == Self::Mkv { Depth::U16 } else { Depth::U8 }
    }

    fn picture_codec(self) -> &'static str {
        match self {
            Self::Mp4 | Self::Mov => "libx264 -preset veryfast -tune film -crf 15",
            Self::Webm => "libvpx-vp9 -crf 22 -b:v 0 -deadline realtime -cpu-used 6 -row-mt 1",
            Self::Mkv => "ffv1 -level 3",
            Self::Avi => "mpeg4 -q:v 2",
        }
    }

    fn sound_codec(self) -> &'static str {
        match self {
            Self::Mp4 | Self::Mov => "aac -b:a 192k",
            Self::Webm => "libopus -b:a 160k -af aformat=channel_layouts=mono|stereo|5.1|7.1",
            Self::Mkv => "flac",
            Self::Avi => "pcm_s16le",
        }
    }

    /// Adds the output. Its temporary name has no extension, so the format is spelled out.
    fn output(self, command: &mut Command, path: &Path) {
        let format = match self {
            Self::Mp4 => "mp4 -movflags +faststart",
            Self::Mov => "mov -movflags +faststart",
            Self::Webm => "webm",
            Self::Mkv => "matroska",
            Self::Avi => "avi",
        };
        command.args(["-fflags", "+bitexact", "-y", "-f"]).args(format.split(' ')).arg(ffmpeg::url(path));
    }
}

/// An encoder, fed from a thread of its own so that the caller can make the next frames meanwhile.
pub(in crate::io) struct VideoWriter {
    job: Option<Job>,
    feed: Option<(SyncSender<Values>, JoinHandle<std::io::Result<()>>)>,
    silent: PathBuf,
    name: String,
    container: Container,
    rate: f64,
    sound: Option<Sound>,
}

impl VideoWriter {
    pub fn new(
        path: &Path,
        name: &str,
        container: Container,
        raster: Raster,
        rate: f64,
        sound: Option<Sound>,
    ) -> Result<Self> {
        let given = match (raster.channels, raster.depth) {
            (1, Depth::U8) => "gray",
            (1, _) => "gray16le",
            (_, Depth::U8) => "rgb24",
            _ => "rgb48le",
        };
        let size = format!("{}x{}", raster.width, raster.height);
        let mut command = ffmpeg::command("ffmpeg");
        command.args([
            "-xerror",
            "-f",
            "rawvideo",
            "-pix_fmt",
            given,
            "-s",
            &size,
            "-framerate",
            &rate.to_string(),
        ]);
        command
            .args(["-i", "pipe:0", "-fps_mode", "passthrough", "-c:v"])
            .args(container.picture_codec().split(' '));
        if container != Container::Mkv {
            command.args(for_players(raster, container));
        } else if raster.width.min(raster.height) < 16 {
            // Version 3 cuts a frame into slices, which tiny frames cannot fill.
            command.args(["-level", "1"]);
        }
        container.output(&mut command, path);
        let job = Job::start(command.stdin(Stdio::piped()), name)?;
        let mut pipe = job.stdin();
        let (sender, batches) = sync_channel::<Values>(2);
        let feeder =
            std::thread::spawn(move || batches.iter().try_for_each(|batch| pipe.write_all(batch.bytes())));
        let (silent, name) = (path.to_owned(), name.to_owned());
        Ok(Self { job: Some(job), feed: Some((sender, feeder)), silent, name, container, rate, sound })
    }

    pub fn push(&mut self, pixels: Values) -> Result<()> {
        if self.feed.as_ref().is_some_and(|(sender, _)| sender.send(pixels).is_ok()) {
            return Ok(());
        }
        self.close()
    }

    /// Completes the picture. With sound, the result is a second file, staged for `destination`.
    pub fn finish(mut self, destination: &Path, frames: usize) -> Result<Option<Staged>> {
        self.close()?;
        let Some(sound) = &self.sound else { return Ok(None) };
        // Sound is added afterwards because only now is the length known; ffmpeg's own way of
        // matching lengths would cut the picture wherever the sound is shorter.
        let (staged, _) = Staged::file(destination)?;
        let mut command = ffmpeg::command("ffmpeg");
        command.arg("-nostdin").args(ffmpeg::input(&self.silent));
        command.args([
            "-ss",
            &format!("{:.6}", sound.start),
            "-t",
            &format!("{:.6}", frames as f64 / self.rate),
        ]);
        command.args(ffmpeg::input(&sound.path)).args(["-map", "0:v", "-map", "1:a", "-c:v", "copy", "-c:a"]);
        command.args(self.container.sound_codec().split(' '));
        self.container.output(&mut command, staged.path());
        self.check(Job::start(&mut command, &self.name)?, true, "add the sound")?;
        Ok(Some(staged))
    }

    fn close(&mut self) -> Result<()> {
        let fed = self.feed.take().is_some_and(|(sender, feeder)| {
            drop(sender);
            matches!(feeder.join(), Ok(Ok(())))
        });
        self.job.take().map_or(Ok(()), |job| self.check(job, fed, "write the video"))
    }

    fn check(&self, job: Job, fed: bool, task: &str) -> Result<()> {
        let log = job.wait();
        // Some versions report success after failing to write the end of the file.
        let unwritten = log
            .complaints
            .into_iter()
            .find(|line| line.contains("Error writing") || line.contains("Error closing"));
        match log.failure.or(unwritten).or((!fed).then(|| "it stopped taking frames".into())) {
            Some(why) => Err(Error::io(self.name.as_ref())(std::io::Error::other(format!(
                "ffmpeg could not {task}: {why}"
            )))),
            None => Ok(()),
        }
    }
}

/// Browsers play only 4:2:0, which needs even sides, and guess the colour matrix unless it is tagged.
fn for_players(raster: Raster, container: Container) -> Vec<String> {
    let (right, bottom) = (raster.width % 2, raster.height % 2);
    let matrix = if raster.height > 576 && container != Container::Avi { "bt709" } else { "smpte170m" };
    let mut filters =
        format!("scale=out_color_matrix={matrix}:out_range=tv:flags=bicubic+accurate_rnd,format=yuv420p");
    if right + bottom > 0 {
        filters = format!(
            "pad=iw+{right}:ih+{bottom},fillborders=right={right}:bottom={bottom}:mode=smear,{filters}"
        );
    }
    let tags = ["-color_range", "tv", "-color_primaries", "bt709", "-color_trc", "bt709"];
    ["-vf", &filters, "-colorspace", matrix].into_iter().chain(tags).map(str::to_owned).collect()
}
