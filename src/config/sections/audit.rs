//! The `[audit]` section.

use std::path::PathBuf;

use crate::config::keys::keys;
use crate::config::read::{self, MAX_BYTES};
use crate::config::section::Section;
use crate::error::Result;

keys! {
    /// Where the audit log is written, and how much of it is kept.
    #[derive(Clone, Debug)]
    pub struct AuditConfig {
        pub path: PathBuf = PathBuf::new() => read::path,
        /// The size of each file.
        pub max_bytes: usize = 1 << 20 => read::number(1024..=MAX_BYTES),
        /// The number of files, the current one included.
        pub keep: usize = 4 => read::number(1..=1000),
    }
}

/// Gives `None` if the log is off.
pub fn read(section: &mut Section<'_>) -> Result<Option<AuditConfig>> {
    let mut audit = AuditConfig::default();
    audit.read_keys(section)?;
    section.reject_unknown()?;
    if section.was_given("path") {
        Ok(Some(audit))
    } else if section.was_any_given() {
        Err(section.error("path", "is missing, so nothing would be recorded"))
    } else {
        Ok(None)
    }
}
