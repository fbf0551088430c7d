//! The `[hub]` section.

use std::collections::{BTreeMap, HashSet};

use super::keys::MAX_BYTES;
use super::section::Section;
use super::{Config, Defaults, TokenHash};
use crate::error::{Error, Result};

/// A hub has the room of this many boxes.
pub const CAPACITY: usize = 8;
const LONGEST_ID: usize = 64;

#[derive(Clone, Debug)]
pub struct HubConfig {
    /// Each agent's token, by its id.
    pub agents: BTreeMap<String, TokenHash>,
    /// Agents that one fleet query asks at once.
    pub fleet_concurrency: usize,
    /// A longer message from an agent is skipped.
    pub max_answer_bytes: usize,
}

pub fn read(mut section: Section<'_>, taken: &mut HashSet<TokenHash>) -> Result<HubConfig> {
    let entries = section.sections("agents")?;
    let mut hub = HubConfig {
        agents: BTreeMap::new(),
        fleet_concurrency: section
            .number("fleet_concurrency", 1..=4096)?
            .unwrap_or(256),
        max_answer_bytes: section
            .number("max_answer_bytes", 16 << 10..=MAX_BYTES)?
            .unwrap_or(4 << 20),
    };
    section.reject_unknown()?;
    for mut entry in entries {
        let id = entry.text("id")?.unwrap_or_default();
        let token = TokenHash::read(&mut entry, taken)?;
        // It stands in URLs, headers and source names as it is.
        let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.len() <= LONGEST_ID
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain {
            let problem = format!(
                "must be up to {LONGEST_ID} ASCII letters, digits, -, _ and ., such as plant-7"
            );
            return Err(entry.error("id", &problem));
        }
        if hub.agents.insert(id, token).is_some() {
            return Err(entry.error("id", "another agent has this id"));
        }
    }
    Ok(hub)
}

/// A hub runs no query and reads no value, so it cannot enforce these. Accepting one would promise a protection
/// that nobody gives.
pub fn refuse_settings_of_agents(config: &Config) -> Result<()> {
    let Config {
        defaults: given,
        relay,
        ..
    } = config;
    let usual = Defaults::default();
    let settings = [
        ("security.enable_pii_masking", given.enable_pii_masking),
        ("security.pii_patterns", config.pii_patterns.is_some()),
        (
            "security.blocked_keywords",
            !given.blocked_keywords.is_empty(),
        ),
        (
            "security.max_cell_bytes",
            given.limits.max_cell_bytes != usual.limits.max_cell_bytes,
        ),
        (
            "security.max_row_bytes",
            given.limits.max_row_bytes != usual.limits.max_row_bytes,
        ),
        (
            "security.max_schema_bytes",
            given.limits.max_schema_bytes != usual.limits.max_schema_bytes,
        ),
        ("security.temp_dir", given.temp.folder.is_some()),
        (
            "security.max_temp_bytes",
            given.temp.max_bytes != usual.temp.max_bytes,
        ),
        (
            "security.max_temp_bytes_per_day",
            given.temp.max_bytes_per_day.is_some(),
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
        .filter(|(_, is_set)| *is_set)
        .map(|(key, _)| *key)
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
