//! Keeps track of temporary files and child processes, so that none outlives its job.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// Everything that an interrupt must remove.
pub(super) struct Pending {
    pub paths: Vec<PathBuf>,
    children: Vec<Weak<Mutex<Child>>>,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending { paths: Vec::new(), children: Vec::new() });

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holding this keeps an interrupt from landing in the middle of a change on disk.
pub(super) fn pending() -> MutexGuard<'static, Pending> {
    lock(&PENDING)
}

/// Removes a temporary file or folder, if it is there.
pub(super) fn remove(path: &Path) {
    // Another thread may add a file to the folder while it is being emptied.
    for _ in 0..100 {
        if std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)).is_ok() || !path.exists() {
            return;
        }
    }
}

fn stop(child: &Mutex<Child>) {
    let mut child = lock(child);
    // Both fail only if the process has already gone.
    let _ = child.kill();
    let _ = child.wait();
}

/// Ends every child, removes every unfinished output, and exits.
#[cfg(feature = "cli")]
pub(crate) fn clean_up_and_exit(code: i32) -> ! {
    let pending = pending();
    pending.children.iter().filter_map(Weak::upgrade).for_each(|child| stop(&child));
    pending.paths.iter().for_each(|path| remove(path));
    std::process::exit(code)
}

/// A child process that is ended when it is dropped.
pub(crate) struct Process(Arc<Mutex<Child>>);

impl Process {
    pub fn spawn(command: &mut Command) -> std::io::Result<Self> {
        let mut pending = pending();
        let child = Arc::new(Mutex::new(command.spawn()?));
        pending.children.retain(|child| child.strong_count() > 0);
        pending.children.push(Arc::downgrade(&child));
        Ok(Self(child))
    }

    /// For taking the pipes.
    pub fn child(&self) -> MutexGuard<'_, Child> {
        lock(&self.0)
    }

    /// Polls, because a blocking wait would hold the lock that an interrupt needs.
    pub fn wait(&self) -> std::io::Result<ExitStatus> {
        loop {
            let status = self.child().try_wait()?;
            match status {
                Some(status) => return Ok(status),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        stop(&self.0);
    }
}
