//! Tells the format of a file from its name.

use std::path::Path;

use super::video::Container;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    /// `-`: standard input or output.
    Stream,
    Folder,
    Npy,
    Npz,
    /// With the separator that the extension promises, if it does.
    Table(Option<u8>),
    Bvh,
    C3d,
    Gif,
    Tiff,
    Png,
    /// Another kind of single image.
    Picture,
    Video(Container),
    /// Left to ffmpeg to read.
    Other,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match extension(path).as_str() {
            _ if path.as_os_str() == "-" => Self::Stream,
            _ if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) => Self::Folder,
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "csv" => Self::Table(Some(b',')),
            "txt" | "dat" => Self::Table(None),
            "tsv" | "tab" => Self::Table(Some(b'\t')),
            "bvh" => Self::Bvh,
            "c3d" => Self::C3d,
            "gif" => Self::Gif,
            "tif" | "tiff" => Self::Tiff,
            "png" => Self::Png,
            "jpg" | "jpeg" | "bmp" => Self::Picture,
            "mp4" | "m4v" => Self::Video(Container::Mp4),
            "mov" => Self::Video(Container::Mov),
            "webm" => Self::Video(Container::Webm),
            "mkv" => Self::Video(Container::Mkv),
            "avi" => Self::Video(Container::Avi),
            _ => Self::Other,
        }
    }

    /// Whether a folder of such files can be one sequence.
    pub fn is_image(self) -> bool {
        matches!(self, Self::Png | Self::Picture | Self::Tiff)
    }
}

/// In lower case, and empty if there is none.
pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
