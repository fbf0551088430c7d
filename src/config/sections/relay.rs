//! The `[relay]` section.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::hosts::{AllowedHost, AllowedHosts};
use crate::config::keys::keys;
use crate::config::read::{self, MAX_BYTES};
use crate::config::secret::{Secret, SecretSource};
use crate::config::section::Section;
use crate::error::Result;

const TOKEN_VARIABLE: &str = "ROWGATE_RELAY_TOKEN";

keys! {
    /// The outbound link to a relay, and what that relay may do on this box.
    #[derive(Clone, Debug)]
    pub struct RelayConfig {
        /// The relay's URL, whose query may hold a secret.
        pub server: Option<Secret> = None => read_url,
        pub token: Option<SecretSource> = find_token_variable() => read::secret,
        pub agent_id: Option<String> = None => read::trimmed_text,
        pub proxy: Option<SecretSource> = None => read::secret,
        /// A PEM file of the only authorities to trust.
        pub ca_file: Option<PathBuf> = None => read::path,
        /// Lets the relay add sources although there are local ones.
        pub accept_sources: bool = false => read::flag,
        /// The only hosts that the relay's sources may be on. `None` allows all.
        pub allow_hosts: Option<AllowedHosts> = None => read_hosts,
        /// Permits `ws://` beyond loopback.
        pub allow_plaintext: bool = false => read::flag,
        /// A link that is silent for this long is replaced.
        pub silence_timeout: Duration = Duration::from_secs(75) => read::duration,
        /// Takes the place of the sources' own limit for `run_sql`, whose reader is a program.
        pub max_result_bytes: usize = 1 << 20 => read::number(1024..=MAX_BYTES),
    }
}

pub fn read(section: &mut Section<'_>, relay: &mut RelayConfig) -> Result<()> {
    relay.read_keys(section)?;
    section.reject_unknown()
}

fn find_token_variable() -> Option<SecretSource> {
    let is_set = env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty());
    is_set.then(|| SecretSource::Env(TOKEN_VARIABLE.into()))
}

fn read_url(section: &mut Section<'_>, key: &str) -> Result<Option<Secret>> {
    Ok(read::trimmed_text(section, key)?.map(Secret::new))
}

fn read_hosts(section: &mut Section<'_>, key: &str) -> Result<Option<AllowedHosts>> {
    let Some(entries) = read::texts(section, key)? else {
        return Ok(None);
    };
    let problem =
        "takes host names, addresses and networks such as 192.0.2.0/24, with no port or wildcard";
    let mut hosts = Vec::new();
    for entry in &entries {
        hosts.push(AllowedHost::parse(entry).ok_or_else(|| section.error(key, problem))?);
    }
    Ok(Some(hosts.into()))
}
