//! What readers, writers and model files need of the operating system.

mod cleanup;
mod staged;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;

pub(crate) use cleanup::Process;
#[cfg(feature = "cli")]
pub(crate) use cleanup::clean_up_and_exit;
pub(crate) use staged::Staged;
pub use staged::{check_destination, write_atomically};

use crate::error::{Error, Result};

/// Below this size, reading is quicker than mapping.
const MAP_FROM: u64 = 1 << 20;

/// The bytes of a file, mapped if it is large.
pub(crate) fn contents(path: &Path) -> Result<Bytes> {
    let load = || {
        let mut file = File::open(path)?;
        if file.metadata()?.len() >= MAP_FROM {
            // SAFETY: the map is only read. This crate replaces files by renaming, which leaves a
            // map intact; that no other program rewrites an input in use is a documented condition.
            return Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&file)? }));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    load().map_err(Error::io(path))
}
