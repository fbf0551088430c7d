//! Who may call, and where: the `[http]` and `[[clients]]` sections.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::section::Section;
use crate::error::Result;

const LONGEST_NAME: usize = 64;
/// What an agent takes from a relay.
const MOST_PATTERNS: usize = 1024;

#[derive(Clone, Debug)]
pub struct HttpConfig {
    pub listen: Option<String>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// In lower case, as are the hosts.
    pub allowed_origins: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub allow_anonymous: bool,
    /// Where the token of a port without `[[clients]]` is kept, in place of the usual folders.
    pub token_file: Option<PathBuf>,
    /// Settled by the command that opens the port.
    pub admission: Admission,
}

/// Who gets in through the port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Those in `[[clients]]`, which may be nobody.
    Clients,
    /// Whoever has the token from the token file. Nobody, if that file cannot be used.
    Owner(Option<TokenHash>),
    /// Every program on this machine.
    Anyone,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub name: String,
    pub token: TokenHash,
    /// Patterns of source names.
    pub sources: Vec<String>,
}

/// A token's SHA-256. Comparing two reveals nothing of a token, however long it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash(pub [u8; 32]);

impl TokenHash {
    #[cfg(feature = "tls")]
    pub fn of(token: &str) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(
            ring::digest::digest(&ring::digest::SHA256, token.as_bytes()).as_ref(),
        );
        Self(hash)
    }

    /// Reads `token_sha256`, which must differ from those in `taken`, and adds it to them.
    pub(super) fn read(section: &mut Section<'_>, taken: &mut HashSet<Self>) -> Result<Self> {
        const KEY: &str = "token_sha256";
        let text = section.text(KEY)?.unwrap_or_default();
        section.reject_unknown()?;
        let bytes = data_encoding::HEXLOWER_PERMISSIVE
            .decode(text.trim().as_bytes())
            .unwrap_or_default();
        let problem = "must be the 64 hex digits that `rowgate token` prints, not the token itself";
        let hash = Self(bytes.try_into().map_err(|_| section.error(KEY, problem))?);
        if !taken.insert(hash) {
            return Err(section.error(KEY, "is in use already; make another with `rowgate token`"));
        }
        Ok(hash)
    }
}

pub fn read_http(mut section: Section<'_>, base_dir: &Path) -> Result<HttpConfig> {
    let (certificate, key) = (
        section.path("tls_cert", base_dir)?,
        section.path("tls_key", base_dir)?,
    );
    let mut words = |key| {
        let words = section.texts(key)?.unwrap_or_default();
        Ok(words
            .iter()
            .map(|word| word.trim_end_matches('/').to_lowercase())
            .collect::<Vec<_>>())
    };
    let (allowed_origins, allowed_hosts) = (words("allowed_origins")?, words("allowed_hosts")?);
    let listen = section.trimmed_text("listen")?;
    let allow_anonymous = section.flag("allow_anonymous")?.unwrap_or(false);
    let token_file = section.path("token_file", base_dir)?;
    section.reject_unknown()?;
    let is_origin = |origin: &String| {
        origin
            .split_once("://")
            .is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']))
    };
    if !allowed_origins.iter().all(is_origin) {
        let problem = "takes origins such as https://app.example.test, with no path or wildcard";
        return Err(section.error("allowed_origins", problem));
    }
    if allowed_hosts
        .iter()
        .any(|host| host.contains(['/', '*']) || (host.contains(':') && !host.ends_with(']')))
    {
        return Err(section.error(
            "allowed_hosts",
            "takes host names, with no scheme, port or wildcard",
        ));
    }
    let tls = match (certificate, key) {
        (Some(_), None) => return Err(section.error("tls_cert", "needs tls_key beside it")),
        (None, Some(_)) => return Err(section.error("tls_key", "needs tls_cert beside it")),
        (certificate, key) => certificate.zip(key),
    };
    let admission = Admission::Clients;
    Ok(HttpConfig {
        listen,
        tls,
        allowed_origins,
        allowed_hosts,
        allow_anonymous,
        token_file,
        admission,
    })
}

pub fn read_clients(
    sections: Vec<Section<'_>>,
    taken: &mut HashSet<TokenHash>,
) -> Result<Vec<Client>> {
    let mut clients: Vec<Client> = Vec::new();
    for mut section in sections {
        let name = section.text("name")?.unwrap_or_default();
        let sources = section.texts("sources")?;
        let token = TokenHash::read(&mut section, taken)?;
        if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(section.error(
                "name",
                &format!("must be 1 to {LONGEST_NAME} bytes of printable text"),
            ));
        }
        if clients.iter().any(|client| client.name == name) {
            return Err(section.error("name", "another client has this name"));
        }
        let problem =
            format!(r#"must list up to {MOST_PATTERNS} names or patterns; ["*"] is every source"#);
        let sources = sources.filter(|patterns| patterns.len() <= MOST_PATTERNS);
        let sources = sources.ok_or_else(|| section.error("sources", &problem))?;
        clients.push(Client {
            name,
            token,
            sources,
        });
    }
    Ok(clients)
}
