//! What `sslmode` and the other `ssl…` parameters ask of TLS.

use std::path::Path;

use futures_rustls::rustls::ProtocolVersion;

use super::parameters::{Parameters, invalid};
use crate::error::Result;
use crate::net::tls::{self, Identity, Trust};

/// When to use TLS. What to verify is in [`tls::Options`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
}

pub fn take_tls(given: &mut Parameters, base_dir: &Path) -> Result<(SslMode, tls::Options)> {
    let modes = [
        ("disable", (SslMode::Disable, Trust::Anyone)),
        ("allow", (SslMode::Allow, Trust::Anyone)),
        ("prefer", (SslMode::Prefer, Trust::Anyone)),
        ("require", (SslMode::Require, Trust::Anyone)),
        ("verify-ca", (SslMode::Require, Trust::Authority)),
        ("verify-full", (SslMode::Require, Trust::Full)),
    ];
    let root = given.take("sslrootcert");
    let is_system = root.as_deref() == Some("system");
    let ca_file = root.filter(|_| !is_system).map(|path| base_dir.join(path));
    let default = if is_system {
        (SslMode::Require, Trust::Full)
    } else {
        (SslMode::Prefer, Trust::Anyone)
    };
    let (mode, trust) = given.take_choice("sslmode", &modes)?.unwrap_or(default);
    // Anyone can get some certificate from a public authority, so only the name in it proves anything.
    let trust = match (trust, &ca_file) {
        (Trust::Full, _) => Trust::Full,
        _ if is_system => return Err(invalid("sslrootcert=system needs sslmode=verify-full")),
        (_, Some(_)) => Trust::Authority,
        (Trust::Authority, None) => {
            return Err(invalid("sslmode=verify-ca needs a file in sslrootcert"));
        }
        (Trust::Anyone, None) => Trust::Anyone,
    };

    let options = tls::Options {
        trust,
        ca_file,
        identity: take_identity(given, base_dir)?,
        only_version: take_only_version(given)?,
        alpn: Some("postgresql"),
        ca_setting: "sslrootcert",
        allow_short_key: false,
    };
    Ok((mode, options))
}

/// The client's certificate. Without `sslkey`, its file holds the key too.
fn take_identity(given: &mut Parameters, base_dir: &Path) -> Result<Option<Identity>> {
    let may_send = given.take_choice("sslcertmode", &[("disable", false), ("allow", true)])?;
    let certificate = given.take("sslcert").map(|path| base_dir.join(path));
    let key = given.take("sslkey").map(|path| base_dir.join(path));
    if may_send == Some(false) {
        return Ok(None);
    }
    Ok(certificate.map(|certificate| Identity {
        key: key.unwrap_or_else(|| certificate.clone()),
        certificate,
    }))
}

/// rustls speaks only TLS 1.2 and 1.3, so a bound leaves either both or one.
fn take_only_version(given: &mut Parameters) -> Result<Option<ProtocolVersion>> {
    let only_new = Some(ProtocolVersion::TLSv1_3);
    let lowest = [
        ("TLSv1", None),
        ("TLSv1.1", None),
        ("TLSv1.2", None),
        ("TLSv1.3", only_new),
    ];
    let highest = [
        ("TLSv1.2", Some(ProtocolVersion::TLSv1_2)),
        ("TLSv1.3", None),
    ];
    let by_lowest = given.take_choice("ssl_min_protocol_version", &lowest)?;
    let by_highest = given.take_choice("ssl_max_protocol_version", &highest)?;
    Ok(by_lowest.flatten().or(by_highest.flatten()))
}
