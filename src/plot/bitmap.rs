//! A small colour picture, and its encoding.

use base64::prelude::*;
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

use crate::error::{Error, Result};

pub(super) fn unencodable(cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("a picture could not be encoded: {cause}"))
}

#[derive(Clone, Debug)]
pub(crate) struct Picture {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<[u8; 3]>,
}

impl Picture {
    /// A `data:` address that holds the picture.
    pub fn address(&self) -> Result<String> {
        let mut file = Vec::new();
        JpegEncoder::new_with_quality(&mut file, 80)
            .encode(
                self.pixels.as_flattened(),
                self.width as u32,
                self.height as u32,
                ExtendedColorType::Rgb8,
            )
            .map_err(unencodable)?;
        Ok(format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(file)))
    }

    /// The width and height at which its longer side is `side`.
    pub fn fitted(&self, side: f32) -> [f32; 2] {
        [self.width, self.height].map(|length| side * length as f32 / self.width.max(self.height) as f32)
    }
}
