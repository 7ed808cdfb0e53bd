//! Outputs that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cleanup::{pending, remove};
use crate::error::{Error, Result};

/// A hidden file or folder beside its destination. `commit` renames it; dropping it removes it.
pub(crate) struct Staged {
    temporary: PathBuf,
    destination: PathBuf,
}

impl Staged {
    pub fn file(destination: &Path) -> Result<(Self, File)> {
        // A rename would replace a device or a named pipe, not write to it.
        if fs::metadata(destination).is_ok_and(|existing| !existing.is_file()) {
            let name = destination.display();
            return Err(Error::Usage(format!("{name} is not an ordinary file; give the name of a file")));
        }
        Self::create(destination, |path| File::create_new(path))
    }

    pub fn folder(destination: &Path) -> Result<Self> {
        Ok(Self::create(destination, |path| fs::create_dir(path))?.0)
    }

    fn create<T>(given: &Path, make: impl Fn(&Path) -> io::Result<T>) -> Result<(Self, T)> {
        // Resolved, so that a symbolic link is written through and not replaced.
        let destination =
            fs::canonicalize(given).or_else(|_| std::path::absolute(given)).map_err(Error::io(given))?;
        let Some(folder) = destination.parent().filter(|folder| folder.is_dir()) else {
            let name = given.display();
            return Err(Error::Usage(format!("{name}: its folder does not exist; create the folder first")));
        };
        if fs::metadata(&destination).is_ok_and(|existing| existing.permissions().readonly()) {
            return Err(Error::Usage(format!("{} is read-only; choose another name", given.display())));
        }
        let mut pending = pending();
        let made = tempfile::Builder::new()
            .prefix(".framefold-")
            .disable_cleanup(true)
            .make_in(folder, make)
            .map_err(Error::io(given))?;
        let temporary = made.path().to_owned();
        pending.paths.push(temporary.clone());
        Ok((Self { temporary, destination }, made.into_parts().0))
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        &self.temporary
    }

    pub fn commit(self) -> Result<()> {
        let _uninterrupted = pending();
        self.replace().map_err(Error::io(&self.destination))
    }

    fn replace(&self) -> io::Result<()> {
        let Ok(existing) = fs::metadata(&self.destination) else {
            return fs::rename(&self.temporary, &self.destination);
        };
        // Some file systems have no permissions to set.
        let _ = fs::set_permissions(&self.temporary, existing.permissions());
        if !(existing.is_dir() && self.temporary.is_dir()) {
            return fs::rename(&self.temporary, &self.destination);
        }
        let old = self.temporary.with_extension("old");
        fs::rename(&self.destination, &old)?;
        let moved = fs::rename(&self.temporary, &self.destination);
        match moved {
            Ok(()) => remove(&old),
            Err(_) => fs::rename(&old, &self.destination)?,
        }
        moved
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut pending = pending();
        remove(&self.temporary);
        pending.paths.retain(|path| *path != self.temporary);
    }
}

/// Fails if a file could not be written at `path`. Call it before long work.
pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
    Staged::file(path.as_ref()).map(drop)
}

/// Writes a file that appears whole or not at all. On failure an existing file is left as it was.
pub fn write_atomically(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    let (staged, mut file) = Staged::file(path.as_ref())?;
    file.write_all(bytes.as_ref()).map_err(Error::io(path.as_ref()))?;
    drop(file);
    staged.commit()
}
