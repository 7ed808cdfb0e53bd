//! The one error type. Every message names the place and, where there is one, the cure.

use std::path::Path;

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. The variants are the kinds of failure that a caller may treat differently.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data is malformed, or does not suit the question.
    #[error("{0}")]
    Data(String),
    /// An option is out of range, or contradicts another.
    #[error("{0}")]
    Usage(String),
    /// The job is past a documented limit of size.
    #[error("{0}")]
    Limit(String),
    /// The numbers broke down, for instance in a factorisation.
    #[error("{0}")]
    Numerical(String),
    /// The operating system refused to read or write.
    #[error("{place}: {source}")]
    Io {
        /// The file or stream.
        place: String,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// The caller asked the work to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Attaches a path to an I/O error, for use with `map_err`.
    pub fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |source| Self::Io { place: path.display().to_string(), source }
    }
}
