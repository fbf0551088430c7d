//! What a caller asks of a TLS connection.

use std::path::PathBuf;

use futures_rustls::rustls::ProtocolVersion;

use super::pem::Identity;

/// The TLS settings of one source or relay. The default checks the issuer and the name against the public authorities.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub trust: Trust,
    /// The only authorities to trust. Without it: the built-in public ones and the system's bundle.
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
    /// Speak this version alone, in place of both 1.2 and 1.3.
    pub only_version: Option<ProtocolVersion>,
    /// Take an RSA key too short for ring to check, and so take its signature unchecked. Only for a caller that
    /// asks nothing of the certificate: whoever could forge that signature could as well bring a key of their own.
    pub allow_short_key: bool,
    /// The application protocol to announce in the handshake.
    pub alpn: Option<&'static str>,
    /// What the user calls `ca_file`, for advice in errors.
    pub ca_setting: &'static str,
}

/// What the server's certificate must prove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// Nothing: the link is encrypted, to whoever answers.
    Anyone,
    /// That an authority in the CA file issued it. Without a CA file the name is checked too, since a public
    /// authority issues certificates to anyone.
    Authority,
    /// That a trusted authority issued it, and that it names the host.
    #[default]
    Full,
}

impl Trust {
    /// What `rowgate check` says of a link with this TLS version.
    pub fn describe(self, version: &str) -> String {
        let proof = match self {
            Self::Anyone => "certificate not verified",
            Self::Authority => "authority verified",
            Self::Full => "authority and name verified",
        };
        format!("{version} ({proof})")
    }
}
