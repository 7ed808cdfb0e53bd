//! What a video or a microscope's stack says of its pixels, kept so that results can say the same.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How a video's pixels are to be shown. Names are ffmpeg's, and `None` is untagged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Video {
    pub(crate) matrix: Option<String>,
    pub(crate) primaries: Option<String>,
    pub(crate) transfer: Option<String>,
    pub(crate) full_range: bool,
    /// Whether it had more than 8 bits.
    pub(crate) deep: bool,
    /// A pixel's width and height, unless it is square.
    pub(crate) aspect: Option<[u32; 2]>,
    /// If it is interlaced, whether the top field comes first.
    pub(crate) top_field_first: Option<bool>,
    /// Whether a frame is the codec's own 4:2:0 planes, one after another, as a grey picture half as high again.
    #[serde(skip)]
    pub(crate) planar: bool,
}

/// Where the sound of a video is to be found.
#[derive(Clone, Debug, PartialEq)]
pub struct Sound {
    /// The file with the sound tracks.
    pub path: PathBuf,
    /// The time stamp in that file of the first frame, in seconds.
    pub start: f64,
}

/// The axes and the calibration of a TIFF stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub(crate) dialect: Dialect,
    /// The letter of the axis that was taken as time.
    pub(crate) time: char,
    /// The letters and lengths of the axes along which a frame's pages lie, the slowest first.
    pub(crate) planes: Vec<(char, usize)>,
    /// The values in a pixel of one page.
    pub(crate) samples: usize,
    /// TIFF's PhotometricInterpretation, ExtraSamples and ColorMap.
    pub(crate) photometric: u16,
    pub(crate) extra_samples: Vec<u16>,
    pub(crate) palette: Vec<u16>,
    /// Pixels to a unit, across and down, as fractions; and TIFF's ResolutionUnit.
    pub(crate) resolution: Option<[[u32; 2]; 2]>,
    pub(crate) unit: u16,
    /// How many times wider and higher a pixel has become by resizing.
    pub(crate) zoom: [f64; 2],
}

/// Keys with their values.
pub(crate) type Attributes = Vec<(String, String)>;

/// The convention of a stack's description, with what that holds beside the lengths of the axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Dialect {
    /// Any text.
    Plain(String),
    ImageJ(Attributes),
    Ome {
        image: Attributes,
        pixels: Attributes,
        channels: Vec<Attributes>,
    },
    /// tifffile's JSON object.
    Shaped(String),
}

impl Stack {
    /// The channels of a frame.
    pub(crate) fn channels(&self) -> usize {
        self.planes.iter().fold(self.samples, |product, &(_, length)| product.saturating_mul(length))
    }

    /// Whether a frame is one page of red, green and blue, with or without alpha.
    pub(crate) fn is_colour(&self) -> bool {
        self.photometric == 2 && self.channels() == self.samples && self.samples <= 4
    }
}
