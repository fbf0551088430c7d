//! The `[security]` section: what sources inherit, and the masking patterns. The keys that hold for the whole process
//! are fields of [`Config`](crate::config::Config), and are declared there.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::keys::keys;
use crate::config::read::{self, MAX_BYTES};
use crate::config::section::Section;
use crate::error::Result;

/// A pebibyte, which leaves sums of sizes far from overflow.
const MAX_DISK_BYTES: u64 = 1 << 50;

keys! {
    /// What every source inherits.
    #[derive(Clone, Debug)]
    pub struct Defaults {
        pub temp: TempConfig = TempConfig::default() => flatten,
        pub limits: Limits = Limits::default() => flatten,
        /// Whether `max_row_limit` is the operator's own choice, which a relay then cannot raise.
        pub sets_row_limit: bool = false,
        pub enable_pii_masking: bool = false => read::flag,
        pub blocked_keywords: Vec<String> = Vec::new() => read_keywords,
    }
}

keys! {
    /// The bounds of one call. A key that is declared here is one of `[security]` and of each source.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Limits {
        pub max_row_limit: usize = 1000 => read::limit(1_000_000_000),
        /// Bounds the whole text of an answer, notes included.
        pub max_result_bytes: usize = 48_000 => read::number(1024..=MAX_BYTES),
        /// A longer value is cut and marked.
        pub max_cell_bytes: usize = 16 << 10 => read::number(16..=MAX_BYTES),
        /// A longer row from the server fails the call and is never buffered.
        pub max_row_bytes: usize = 4 << 20 => read::number(1024..=MAX_BYTES),
        /// The memory that a SQLite database's parsed schema may take.
        pub max_schema_bytes: usize = 12 << 20 => read::number(1 << 20..=MAX_BYTES),
        /// Covers waiting and connecting too.
        pub query_timeout: Duration = Duration::from_secs(30) => read::duration,
    }
}

keys! {
    /// The bounds of SQLite's temporary files.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct TempConfig {
        /// `None` leaves the choice to the system's usual folders.
        pub folder as "temp_dir": Option<PathBuf> = None => read::path,
        /// The space for all running queries together.
        pub max_bytes as "max_temp_bytes": u64 = 1 << 30 => read::large_number(0..=MAX_DISK_BYTES),
        /// What may be written in 24 hours, to spare the flash.
        pub max_bytes_per_day as "max_temp_bytes_per_day": Option<u64> = None
            => read::large_number(0..=MAX_DISK_BYTES),
    }
}

keys! {
    /// One of the operator's own masking patterns.
    #[derive(Clone, Debug)]
    pub struct PiiPattern {
        pub name: String = String::new() => read::text,
        pub pattern: String = String::new() => read::text,
        pub replacement: String = "***MASKED***".into() => read::text_filled_in_yaml,
    }
}

/// Leaves the unknown keys unjudged, since the section has further keys.
pub fn read_defaults(section: &mut Section<'_>, defaults: &mut Defaults) -> Result<()> {
    defaults.read_keys(section)?;
    defaults.sets_row_limit = section.was_given("max_row_limit");
    Ok(())
}

/// Drops the empty words, by which a file says that it unblocks a word on purpose.
pub fn read_keywords(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<String>>> {
    let mut words = read::texts(section, key)?;
    if let Some(words) = &mut words {
        words.retain(|word| !word.is_empty());
    }
    Ok(words)
}

/// Reads the enabled patterns. A list without any counts as absent.
pub fn read_patterns(security: &mut Section<'_>, key: &str) -> Result<Option<Vec<PiiPattern>>> {
    let mut patterns = Vec::new();
    for (index, section) in security.open_list(key)?.iter_mut().enumerate() {
        let mut pattern = PiiPattern::default();
        pattern.read_keys(section)?;
        if !section.was_given("name") {
            pattern.name = format!("#{}", index + 1);
        }
        let is_enabled = read::flag(section, "enabled")?.unwrap_or(true);
        section.reject_unknown()?;
        if is_enabled {
            check_pattern(&pattern.pattern)
                .map_err(|problem| section.error("pattern", &problem))?;
            patterns.push(pattern);
        }
    }
    Ok((!patterns.is_empty()).then_some(patterns))
}

fn check_pattern(pattern: &str) -> Result<(), String> {
    if pattern.is_empty() {
        return Err("is missing or empty; give a regular expression".into());
    }
    // In double quotes TOML reads `\b` as a backspace, and the pattern would never match.
    if pattern.contains('\u{8}') {
        return Err(r"has \b inside double quotes; put it in 'single quotes'".into());
    }
    match regex_lite::Regex::new(pattern) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("is not a valid regular expression: {error}")),
    }
}
