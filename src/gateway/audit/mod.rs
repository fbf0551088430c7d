//! The audit log: its lines, the thread that writes them, and its files.

mod file;
mod line;
mod writer;

pub use line::Line;
pub use writer::{Receipt, Writer};

use crate::config::AuditConfig;

/// Says what is wrong with the log's path, if anything is.
pub fn find_problem(log: &AuditConfig) -> Option<String> {
    let error = file::open(&log.path).err()?;
    Some(format!(
        "cannot open the audit log {}: {error}",
        log.path.display()
    ))
}
