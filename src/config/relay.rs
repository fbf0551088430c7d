//! The `[relay]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::keys::MAX_BYTES;
use super::section::Section;
use super::sources::read_secret;
use super::{AllowedHost, AllowedHosts, Secret, SecretSource};
use crate::error::Result;

const TOKEN_VARIABLE: &str = "ROWGATE_RELAY_TOKEN";

#[derive(Clone, Debug)]
pub struct RelayConfig {
    /// A URL's query may hold a secret.
    pub server: Option<Secret>,
    pub token: Option<SecretSource>,
    pub agent_id: Option<String>,
    pub proxy: Option<SecretSource>,
    pub ca_file: Option<PathBuf>,
    pub accept_sources: bool,
    pub allow_hosts: Option<AllowedHosts>,
    pub allow_plaintext: bool,
    pub silence_timeout: Duration,
    /// Takes the place of the sources' own for `run_sql`, whose reader is a program.
    pub max_result_bytes: usize,
}

pub fn read(mut section: Section<'_>, base_dir: &Path) -> Result<RelayConfig> {
    let from_environment = || {
        let is_set = std::env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty());
        is_set.then(|| SecretSource::Env(TOKEN_VARIABLE.into()))
    };
    let relay = RelayConfig {
        server: section.trimmed_text("server")?.map(Secret::new),
        token: read_secret(&mut section, "token", base_dir)?.or_else(from_environment),
        agent_id: section.trimmed_text("agent_id")?,
        proxy: read_secret(&mut section, "proxy", base_dir)?,
        ca_file: section.path("ca_file", base_dir)?,
        accept_sources: section.flag("accept_sources")?.unwrap_or(false),
        allow_hosts: read_hosts(&mut section)?,
        allow_plaintext: section.flag("allow_plaintext")?.unwrap_or(false),
        silence_timeout: section
            .duration("silence_timeout")?
            .unwrap_or(Duration::from_secs(75)),
        max_result_bytes: section
            .number("max_result_bytes", 1024..=MAX_BYTES)?
            .unwrap_or(1 << 20),
    };
    section.reject_unknown()?;
    Ok(relay)
}

fn read_hosts(section: &mut Section<'_>) -> Result<Option<AllowedHosts>> {
    let Some(entries) = section.texts("allow_hosts")? else {
        return Ok(None);
    };
    let hosts: Option<AllowedHosts> = entries
        .iter()
        .map(|entry| AllowedHost::parse(entry))
        .collect();
    let problem =
        "takes host names, addresses and networks such as 192.0.2.0/24, with no port or wildcard";
    hosts
        .map(Some)
        .ok_or_else(|| section.error("allow_hosts", problem))
}
