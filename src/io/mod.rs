//! Reading and writing sequences: video, images, arrays, tables and motion capture.
//!
//! A file's extension picks its format. Outputs appear whole or not at all. `docs/formats.md` lists
//! the formats and their limits.
//!
//! ```
//! use framefold::{Sequence, io};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("series.csv");
//! io::write(&path, &Sequence::new(vec![1.5, 2.0, f64::NAN, 4.0], &[2])?)?;
//! let series = io::read(&path)?;
//! assert_eq!((series.len(), series.frame::<f64>(0)), (2, vec![1.5, 2.0]));
//! # Ok::<(), framefold::Error>(())
//! ```

mod clip;
pub(crate) mod disk;
mod folder;
mod format;
mod frames;
mod images;
mod labelled;
mod mocap;
mod npy;
mod options;
mod pace;
mod places;
mod raster;
mod reader;
mod table;
mod uea;
mod video;
mod writer;

pub use crate::io::disk::{check_destination, write_atomically};
pub use labelled::read_labelled;
pub use options::{Position, ReadOptions};
pub use places::check_apart;
#[cfg(feature = "cli")]
pub(crate) use reader::is_read_whole;
pub use reader::{Reader, read, read_all, read_each, read_mask};
#[cfg(feature = "python")]
pub(crate) use table::typed::{Following, TypedColumn, TypedTable};
pub use table::write_records;
pub use writer::{Writer, check_output, write, write_all};
