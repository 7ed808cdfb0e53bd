//! The most memory that one sequence may take.

use crate::error::{Error, Result};

/// 8 GiB, or on Linux half of the machine's memory if that is less.
pub(crate) fn memory_limit() -> f64 {
    let most = (8u64 << 30) as f64;
    #[cfg(target_os = "linux")]
    let most = {
        let system = rustix::system::sysinfo();
        most.min(system.totalram as f64 * f64::from(system.mem_unit) / 2.0)
    };
    most
}

/// Refuses to hold `bytes` of `what`. The size is a float so that a lying header cannot overflow it.
pub(crate) fn check_memory(bytes: f64, what: impl FnOnce() -> String, cure: &str) -> Result<()> {
    if bytes <= memory_limit() {
        return Ok(());
    }
    let what = what();
    let size = bytes / 1e9;
    let limit = memory_limit() / 1e9;
    Err(Error::Limit(format!(
        "{what} would take {size:.1} GB, which is past the limit of {limit:.1} GB; {cure}"
    )))
}
