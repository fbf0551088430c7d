//! The settings that only an agent can enforce.

use super::root::Config;
use super::sections::security::{Defaults, Limits, TempConfig};
use crate::error::{Error, Result};

/// A hub runs no query and reads no value. Accepting one of these would promise a protection that nobody gives.
pub fn refuse_in_hub(config: &Config) -> Result<()> {
    let Defaults {
        limits,
        temp,
        enable_pii_masking,
        blocked_keywords,
        ..
    } = &config.defaults;
    let relay = &config.relay;
    let usual_limits = Limits::default();
    let usual_temp = TempConfig::default();
    let settings = [
        ("access", !config.access.is_empty()),
        ("security.enable_pii_masking", *enable_pii_masking),
        ("security.pii_patterns", config.pii_patterns.is_some()),
        ("security.blocked_keywords", !blocked_keywords.is_empty()),
        (
            "security.max_cell_bytes",
            limits.max_cell_bytes != usual_limits.max_cell_bytes,
        ),
        (
            "security.max_row_bytes",
            limits.max_row_bytes != usual_limits.max_row_bytes,
        ),
        (
            "security.max_schema_bytes",
            limits.max_schema_bytes != usual_limits.max_schema_bytes,
        ),
        ("security.temp_dir", temp.folder.is_some()),
        (
            "security.max_temp_bytes",
            temp.max_bytes != usual_temp.max_bytes,
        ),
        (
            "security.max_temp_bytes_per_day",
            temp.max_bytes_per_day.is_some(),
        ),
        ("relay.allow_hosts", relay.allow_hosts.is_some()),
        ("relay.accept_sources", relay.accept_sources),
        ("relay.allow_plaintext", relay.allow_plaintext),
        ("relay.ca_file", relay.ca_file.is_some()),
        ("relay.proxy", relay.proxy.is_some()),
        ("relay.server", relay.server.is_some()),
    ];
    let misplaced: Vec<_> = settings
        .iter()
        .filter_map(|&(key, is_set)| is_set.then_some(key))
        .collect();
    if misplaced.is_empty() {
        return Ok(());
    }
    let file = config.path.clone().unwrap_or_default();
    Err(Error::invalid(format!(
        "{}: {}: a hub cannot enforce this; move it to the config of each agent",
        file.display(),
        misplaced.join(", ")
    )))
}
