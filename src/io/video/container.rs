//! The codecs and the colour tags of each kind of video file.

use std::path::Path;
use std::process::Command;

use super::ffmpeg;
use crate::io::raster::Raster;
use crate::sequence::{Depth, Video};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Container {
    Mp4,
    Mov,
    Webm,
    /// Lossless.
    Mkv,
    Avi,
}

/// Whether players take an untagged picture of this size to be BT.709, and not BT.601.
pub(super) fn is_high_definition(width: usize, height: usize) -> bool {
    width >= 1280 || height > 576
}

/// The matrix as ffmpeg's scaler names it, if that can apply it.
pub(super) fn scaler_matrix(tag: &str) -> Option<&'static str> {
    match tag {
        "bt709" => Some("bt709"),
        "smpte170m" | "bt470bg" => Some("bt601"),
        "bt2020nc" | "bt2020c" => Some("bt2020"),
        "smpte240m" => Some("smpte240m"),
        "fcc" => Some("fcc"),
        _ => None,
    }
}

impl Container {
    /// Whether it stores 4:2:0 planes under any tags.
    #[cfg(feature = "cli")]
    pub fn takes_planes(self) -> bool {
        matches!(self, Self::Mp4 | Self::Mov | Self::Webm)
    }

    /// The widest pixels that it takes of frames from this `video`.
    pub fn deepest(self, video: &Video) -> Depth {
        if self == Self::Mkv || (video.deep && self != Self::Avi) { Depth::U16 } else { Depth::U8 }
    }

    /// The options that encode `raster`, at a `quality` from 0 to 100, to be shown as `video` was.
    pub(super) fn picture(self, raster: &Raster, video: &Video, quality: Option<u8>) -> Vec<String> {
        let loss =
            |worst: f64, usual: f64| quality.map_or(usual, |given| worst * (1.0 - f64::from(given) / 100.0));
        let mut options = match self {
            // At 0 the encoder turns to a lossless profile that few players read.
            Self::Mp4 | Self::Mov => {
                format!("libx264 -preset veryfast -tune film -crf {}", loss(51.0, 15.0).max(1.0))
            }
            Self::Webm => format!(
                "libvpx-vp9 -crf {} -b:v 0 -deadline realtime -cpu-used 6 -row-mt 1",
                loss(63.0, 22.0).round()
            ),
            // Version 3 cuts a frame into slices, which tiny frames cannot fill.
            Self::Mkv => format!("ffv1 -level {}", if raster.width.min(raster.height) < 16 { 1 } else { 3 }),
            Self::Avi => format!("mpeg4 -qmin 1 -q:v {:.1}", 31f64.powf(loss(1.0, 0.2))),
        };
        if let Some(top) = video.top_field_first {
            options += if top { " -field_order tt" } else { " -field_order bb" };
            if !matches!(self, Self::Webm | Self::Mkv) {
                options += " -flags +ildct+ilme";
            }
        }
        let mut options: Vec<String> =
            ["-c:v"].into_iter().chain(options.split(' ')).map(String::from).collect();
        options.extend(["-vf".into(), self.filters(raster, video).join(",")]);
        options
    }

    /// Browsers play only 4:2:0, which needs even sides. Tags are set on the frames, since ffmpeg 7.1
    /// and later take them from there alone.
    fn filters(self, raster: &Raster, video: &Video) -> Vec<String> {
        let fields = video.top_field_first.map_or("prog", |top| if top { "tff" } else { "bff" });
        let primaries = video.primaries.as_deref().unwrap_or("bt709");
        let transfer = video.transfer.as_deref().unwrap_or("bt709");
        let mut filters = vec![format!("setparams=field_mode={fields}")];
        let mut tags = format!("setparams=color_primaries={primaries}:color_trc={transfer}");
        if self != Self::Mkv {
            let [right, bottom] = [raster.width % 2, raster.height % 2];
            if right + bottom > 0 {
                filters.push(format!(
                    "pad=iw+{right}:ih+{bottom},fillborders=right={right}:bottom={bottom}:mode=smear"
                ));
            }
            let guessed = match is_high_definition(raster.width + right, raster.height + bottom) {
                true => "bt709",
                false => "smpte170m",
            };
            // AVI holds no tags, so its matrix must be the one that players guess.
            let own = video.matrix.as_deref().filter(|tag| scaler_matrix(tag).is_some());
            let wide = (primaries == "bt2020").then_some("bt2020nc");
            let matrix = own.or(wide).filter(|_| self != Self::Avi).unwrap_or(guessed);
            let range = if video.full_range && self != Self::Avi { "pc" } else { "tv" };
            let layout = if raster.depth == Depth::U8 { "yuv420p" } else { "yuv420p10le" };
            filters.extend((!video.planar).then(|| format!(
                "scale=out_color_matrix={}:out_range={range}:interl=-1:flags=bicubic+accurate_rnd,format={layout}",
                scaler_matrix(matrix).unwrap_or_default()
            )));
            tags += &format!(":colorspace={matrix}:range={range}");
        }
        let [wide, high] = video.aspect.unwrap_or([1, 1]);
        filters.extend([tags, format!("setsar={wide}/{high}:max=65535")]);
        filters
    }

    pub(super) fn sound_codec(self) -> &'static str {
        match self {
            Self::Mp4 | Self::Mov => "aac -b:a 192k",
            Self::Webm => "libopus -b:a 160k",
            Self::Mkv => "flac",
            Self::Avi => "pcm_s16le",
        }
    }

    /// Whether it holds sound of this `codec` as it is.
    pub(super) fn takes_sound(self, codec: &str) -> bool {
        match self {
            Self::Mp4 => ["aac", "mp3", "ac3", "eac3", "alac"].contains(&codec),
            Self::Mov => ["aac", "ac3", "alac", "pcm_s16le", "pcm_s16be", "pcm_s24le"].contains(&codec),
            Self::Webm => ["opus", "vorbis"].contains(&codec),
            Self::Mkv => ["flac", "opus", "vorbis", "pcm_s16le", "pcm_s24le"].contains(&codec),
            Self::Avi => codec == "pcm_s16le",
        }
    }

    /// Adds the output. Its temporary name has no extension, so the format is spelled out.
    pub(super) fn output(self, command: &mut Command, path: &Path) {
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
