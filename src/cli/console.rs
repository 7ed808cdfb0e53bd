//! What the command shows: results on standard output, notes and progress on standard error.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use crate::error::{Error, Result};
use crate::progress::{Observer, PATIENCE};

/// Prints a line of results. Unlike `println!`, it does not panic on a closed pipe.
pub(super) fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{text}").map_err(Error::io("standard output".as_ref()))
}

/// From now on Ctrl-C, or a request to end, removes unfinished outputs and exits with the code 130.
pub(super) fn clean_up_on_interrupt() {
    // SAFETY: ignoring a signal runs no code.
    #[cfg(unix)]
    let ignore_hangup = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let under_nohup = ignore_hangup() == libc::SIG_IGN;
    // It fails only if it was set before in this process, and then that handler stands.
    let _ = ctrlc::set_handler(|| crate::io::disk::clean_up_and_exit(130));
    #[cfg(unix)]
    if under_nohup {
        ignore_hangup();
    }
}

pub(super) struct Console {
    quiet: bool,
    /// When bars may start to show; never, unless standard error is a terminal.
    bars_from: Option<Instant>,
    bar: Mutex<Option<ProgressBar>>,
}

impl Console {
    pub fn new(quiet: bool) -> Arc<Self> {
        let bars_from = (!quiet && std::io::stderr().is_terminal()).then(|| Instant::now() + PATIENCE);
        Arc::new(Self { quiet, bars_from, bar: Mutex::default() })
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn clear(&self) {
        if let Some(bar) = self.bar().take() {
            bar.finish_and_clear();
        }
    }

    /// Writes a line on standard error. Text from a file cannot send codes to the terminal.
    pub fn say(&self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && c != '\n', " ");
        let write = || drop(writeln!(std::io::stderr(), "{text}"));
        match &*self.bar() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

impl Observer for Console {
    fn advance(&self, stage: &str, done: usize, total: usize) {
        if self.bars_from.is_none_or(|from| Instant::now() < from) {
            return;
        }
        if total > 0 && done >= total {
            return self.clear();
        }
        let mut shown = self.bar();
        let length = (total > 0).then_some(total as u64);
        if let Some(old) = shown.take_if(|bar| bar.message() != stage || bar.length() != length) {
            old.finish_and_clear();
        }
        let bar = shown.get_or_insert_with(|| {
            let (bar, template) = match length {
                Some(length) => (ProgressBar::new(length), "{msg} {wide_bar} {pos}/{len}, {eta} left"),
                None => (ProgressBar::no_length(), "{msg} {spinner} {pos}"),
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            bar.with_style(style).with_message(stage.to_owned())
        });
        bar.set_position(done as u64);
    }

    fn note(&self, text: &str) {
        if !self.quiet {
            self.say(text);
        }
    }

    /// Ctrl-C ends the process from its own thread, so the work is never asked to stop.
    fn cancelled(&self) -> bool {
        false
    }
}
