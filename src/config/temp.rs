//! The keys of `[security]` that bound SQLite's temporary files.

use std::path::{Path, PathBuf};

use super::section::Section;
use crate::error::Result;

/// A pebibyte, which leaves sums of sizes far from overflow.
const MOST_BYTES: u64 = 1 << 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TempConfig {
    /// `None` leaves the choice to the system's usual folders.
    pub folder: Option<PathBuf>,
    /// For all running queries together.
    pub max_bytes: u64,
    pub max_bytes_per_day: Option<u64>,
}

impl Default for TempConfig {
    fn default() -> Self {
        Self {
            folder: None,
            max_bytes: 1 << 30,
            max_bytes_per_day: None,
        }
    }
}

pub fn read(security: &mut Section<'_>, base_dir: &Path) -> Result<TempConfig> {
    Ok(TempConfig {
        folder: security.path("temp_dir", base_dir)?,
        max_bytes: security
            .number("max_temp_bytes", 0..=MOST_BYTES)?
            .unwrap_or(TempConfig::default().max_bytes),
        max_bytes_per_day: security.number("max_temp_bytes_per_day", 0..=MOST_BYTES)?,
    })
}
