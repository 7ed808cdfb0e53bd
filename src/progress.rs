//! How long work reports its progress, passes on notes, and learns that it should stop.

use std::sync::Arc;

use crate::error::{Error, Result};

/// Work that ends sooner than this shows no bar.
#[cfg(feature = "cli")]
pub(crate) const PATIENCE: std::time::Duration = std::time::Duration::from_millis(400);

/// Watches long work, from any thread.
///
/// ```
/// use framefold::{Error, Model, Observer, Progress, Settings, scenes};
///
/// struct Impatient;
/// impl Observer for Impatient {
///     fn advance(&self, _stage: &str, _done: usize, _total: usize) {}
///     fn note(&self, text: &str) {
///         eprintln!("{text}");
///     }
///     fn cancelled(&self) -> bool {
///         true
///     }
/// }
/// let settings = Settings { progress: Progress::new(std::sync::Arc::new(Impatient)), ..Settings::default() };
/// assert!(matches!(Model::fit(&[scenes::roll(300, 1).frames], &settings), Err(Error::Interrupted)));
/// # Ok::<(), framefold::Error>(())
/// ```
pub trait Observer: Send + Sync {
    /// `done` of `total` steps of `stage` are finished. A `total` of 0 means that it is unknown.
    fn advance(&self, stage: &str, done: usize, total: usize);
    /// Something that the user should know, such as a column that was left out.
    fn note(&self, text: &str);
    /// Whether the work should end with [`Error::Interrupted`].
    fn cancelled(&self) -> bool;
}

/// A handle on an [`Observer`]. The default has none, so it is silent and never cancels.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<dyn Observer>>);

impl Progress {
    /// Reports to `observer`.
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self(Some(observer))
    }

    /// Reports a step, and fails if the work was cancelled.
    pub fn advance(&self, stage: &str, done: usize, total: usize) -> Result<()> {
        if let Some(observer) = &self.0 {
            observer.advance(stage, done, total);
        }
        self.check()
    }

    /// Fails if the work was cancelled.
    pub fn check(&self) -> Result<()> {
        if self.0.as_ref().is_some_and(|observer| observer.cancelled()) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Passes on a note.
    pub fn note(&self, text: &str) {
        if let Some(observer) = &self.0 {
            observer.note(text);
        }
    }
}

impl std::fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Progress")
    }
}
