//! Puts the sound of a source under a finished picture.
//!
//! This is a second pass because only then is the length known. ffmpeg's own way of matching lengths
//! would cut the picture wherever the sound is shorter.

use std::path::Path;

use super::container::Container;
use super::ffmpeg::{self, Job};
use super::probe::{Probe, Track, probe};
use crate::error::Result;
use crate::progress::Progress;
use crate::sequence::Sound;

/// Where recordings are joined the clock starts again. The sound then runs on, as the picture does.
const RUN_ON: &str = "asetpts='PTS+if(lt(PTS,PREV_INPTS),st(0,ld(0)+PREV_INPTS+NB_SAMPLES/SR/TB-PTS),ld(0))'";

/// A finished picture. Times are in seconds.
pub(super) struct Remux<'a> {
    pub silent: &'a Path,
    pub name: &'a str,
    pub container: Container,
    pub frames: usize,
    pub length: f64,
    pub period: f64,
    /// When the last frame starts, if frames last unequally.
    pub uneven: Option<f64>,
}

fn decodes(sound: &Sound, track: &Track, name: &str) -> bool {
    let mut command = ffmpeg::command("ffmpeg");
    command.arg("-nostdin").args(ffmpeg::input(&sound.path));
    command.args(["-map", &format!("0:{}", track.index), "-frames:a", "1", "-f", "null", "-"]);
    Job::start(&mut command, name).is_ok_and(|job| job.wait().failure.is_none())
}

impl Remux<'_> {
    /// Writes the picture to `path`, with each track of `sound` that can be decoded.
    pub fn write(&self, sound: Option<&Sound>, path: &Path, progress: &Progress) -> Result<()> {
        let Some(sound) = sound else { return self.attempt(None, path) };
        let file = sound.path.display().to_string();
        let mut source = probe(&sound.path, &file)?;
        let Err(error) = self.attempt(Some((sound, &source)), path) else { return Ok(()) };
        let lost: Vec<Track> = source.tracks.extract_if(.., |track| !decodes(sound, track, &file)).collect();
        if lost.is_empty() {
            return Err(error);
        }
        for Track { index, codec } in lost {
            progress.note(&format!(
                "{file}: left out the sound in stream {index}, since ffmpeg cannot decode {codec}"
            ));
        }
        self.attempt(Some((sound, &source)), path)
    }

    fn attempt(&self, sound: Option<(&Sound, &Probe)>, path: &Path) -> Result<()> {
        let mut command = ffmpeg::command("ffmpeg");
        command.args(["-nostdin", "-copyts"]).args(ffmpeg::input(self.silent));
        if let Some((sound, source)) = sound {
            command.args(ffmpeg::input(&sound.path)).args(self.sound_options(sound, source));
        }
        if let Some(start) = self.uneven {
            // MP4 takes its length from the last frame to be decoded, and Matroska from the last to be shown.
            let (is_last, from) = match self.container {
                Container::Mp4 | Container::Mov => (format!("eq(N\\,{})", self.frames - 1), "(DTS-STARTDTS)"),
                _ => (format!("gt(PTS*TB\\,{})", start - 0.0005), "PTS"),
            };
            let stay = format!("if({is_last}\\,max(1\\,{}/TB-{from})\\,DURATION)", self.length);
            command.args(["-bsf:v", &format!("setts=pts=PTS:dts=DTS:duration={stay}")]);
        }
        command.args(["-map", "0:v", "-c:v", "copy"]);
        command.args(
            sound
                .iter()
                .flat_map(|(_, source)| &source.tracks)
                .flat_map(|track| ["-map".to_owned(), format!("1:{}", track.index)]),
        );
        self.container.output(&mut command, path);
        Job::start(&mut command, self.name)?.wait().check_written(true, self.name, "add the sound")
    }

    /// Sound that is wanted whole is copied. Otherwise it is cut to the frames and encoded again.
    fn sound_options(&self, sound: &Sound, source: &Probe) -> Vec<String> {
        let picture_end = source.duration.map(|duration| source.start + duration);
        let to_the_end = picture_end.is_some_and(|end| sound.start + self.length > end - 0.5 * self.period);
        let whole = to_the_end && sound.start.abs() < 1e-3;
        let mut options = vec!["-map_metadata".to_owned(), "1".to_owned()];
        options.extend(["-map_chapters", if whole { "1" } else { "-1" }].map(String::from));
        if whole && source.tracks.iter().all(|track| self.container.takes_sound(&track.codec)) {
            options.extend(["-c:a", "copy"].map(String::from));
            return options;
        }
        let end = if to_the_end { String::new() } else { format!(":end={:.6}", self.length) };
        let mut filters = format!(
            "{RUN_ON},asetpts=PTS-({:.6})/TB,atrim=start=0{end},aresample=async=1:first_pts=0",
            sound.start
        );
        if self.container == Container::Webm {
            filters += ",aformat=channel_layouts=mono|stereo|5.1|7.1";
        }
        options.extend(["-af".into(), filters, "-c:a".into()]);
        options.extend(self.container.sound_codec().split(' ').map(String::from));
        options
    }
}
