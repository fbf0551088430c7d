//! The `[http]` section.

use std::path::PathBuf;

use crate::config::keys::keys;
use crate::config::read;
use crate::config::section::Section;
use crate::config::token::TokenHash;
use crate::error::Result;

keys! {
    /// The port on which rowgate listens, and who may reach it.
    #[derive(Clone, Debug)]
    pub struct HttpConfig {
        /// From [`TlsKeys`].
        pub tls: Option<TlsFiles> = None,
        /// The web pages that may call, in lower case.
        pub allowed_origins: Vec<String> = Vec::new() => read_addresses,
        /// The names that the `Host` header may have, in lower case.
        pub allowed_hosts: Vec<String> = Vec::new() => read_addresses,
        pub listen: Option<String> = None => read::trimmed_text,
        pub allow_anonymous: bool = false => read::flag,
        /// Where the token of a port without `[[clients]]` is kept, in place of the usual folders.
        pub token_file: Option<PathBuf> = None => read::path,
        /// Settled by the command that opens the port.
        #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only a port reads it"))]
        pub admission: Admission = Admission::Clients,
    }
}

keys! {
    /// The two keys that turn TLS on. Neither may stand without the other.
    struct TlsKeys {
        pub tls_cert: Option<PathBuf> = None => read::path,
        pub tls_key: Option<PathBuf> = None => read::path,
    }
}

/// The files with which the port speaks TLS.
#[derive(Clone, Debug)]
#[cfg_attr(
    not(feature = "http"),
    expect(dead_code, reason = "only a port reads them")
)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Who gets in through the port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(feature = "http"),
    expect(dead_code, reason = "only a port sets it")
)]
pub enum Admission {
    /// Those in `[[clients]]`, which may be nobody.
    Clients,
    /// Whoever has the token from the token file. Nobody, if that file cannot be used.
    Owner(Option<TokenHash>),
    /// Every program on this machine.
    Anyone,
}

pub fn read(section: &mut Section<'_>, http: &mut HttpConfig) -> Result<()> {
    let mut tls = TlsKeys::default();
    tls.read_keys(section)?;
    http.read_keys(section)?;
    section.reject_unknown()?;
    if !http.allowed_origins.iter().all(|origin| is_origin(origin)) {
        let problem = "takes origins such as https://app.example.test, with no path or wildcard";
        return Err(section.error("allowed_origins", problem));
    }
    if !http.allowed_hosts.iter().all(|host| is_host_name(host)) {
        let problem = "takes host names, with no scheme, port or wildcard";
        return Err(section.error("allowed_hosts", problem));
    }
    http.tls = match (tls.tls_cert, tls.tls_key) {
        (Some(_), None) => return Err(section.error("tls_cert", "needs tls_key beside it")),
        (None, Some(_)) => return Err(section.error("tls_key", "needs tls_cert beside it")),
        (Some(certificate), Some(key)) => Some(TlsFiles { certificate, key }),
        (None, None) => None,
    };
    Ok(())
}

/// Spells each address as a header would: in lower case, and without a last slash.
fn read_addresses(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<String>>> {
    let mut addresses = read::texts(section, key)?;
    for address in addresses.iter_mut().flatten() {
        *address = address.trim_end_matches('/').to_lowercase();
    }
    Ok(addresses)
}

fn is_origin(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']))
}

fn is_host_name(text: &str) -> bool {
    // An IPv6 address has colons too, within its brackets.
    let has_port = text.contains(':') && !text.ends_with(']');
    !has_port && !text.contains(['/', '*'])
}
