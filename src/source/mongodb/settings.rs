//! What a connection string asks for, and what a source is allowed to ask.

use std::path::PathBuf;

use mongodb::options::{AuthMechanism, Credential, Tls, TlsOptions};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::config::dsn::{Host, Url};
use crate::config::{Credentials, SourceConfig};
use crate::encoding::Encoding;
use crate::engine;
use crate::error::{Error, Result, Step};

/// The scheme of a DSN whose host is the name of an SRV record.
const SRV_SCHEME: &str = "mongodb+srv";

/// Options that choose a server, which the crate reads.
const PASSED_ON: &str = "appname connecttimeoutms directconnection loadbalanced localthresholdms \
    maxstalenessseconds readpreference readpreferencetags replicaset serverselectiontimeoutms srvmaxhosts \
    srvservicename";
/// Options for writes, pools and retries, common in a string that was made for an application.
const IGNORED: &str = "compressors heartbeatfrequencyms journal maxconnecting maxidletimems maxpoolsize \
    minpoolsize retryreads retrywrites servermonitoringmode serverselectiontryonce sockettimeoutms timeoutms \
    uuidrepresentation w waitqueuetimeoutms wtimeoutms zlibcompressionlevel";

/// Everything that a DSN says about a connection.
pub struct Settings {
    pub hosts: Vec<Host>,
    pub is_srv: bool,
    /// Whether only servers that the DSN itself names may be reached.
    pub is_confined: bool,
    pub database: String,
    pub credential: Option<Credential>,
    pub auth_source: Option<String>,
    pub read_concern: Option<String>,
    pub tls: Tls,
    passed_on: Vec<String>,
}

impl Settings {
    pub fn new(credentials: &Credentials, config: &SourceConfig) -> Result<Self> {
        if config
            .encoding
            .is_some_and(|encoding| encoding != Encoding::UTF_8)
        {
            return Err(unusable(
                "MongoDB's text is always UTF-8; leave the key `encoding` out",
            ));
        }
        let url = Url::parse(credentials.dsn.reveal())?;
        let mut settings = Self {
            hosts: url.hosts,
            is_srv: url.scheme == SRV_SCHEME,
            is_confined: !config.trusted || config.allow_hosts.is_some(),
            database: url.path,
            credential: None,
            auth_source: None,
            read_concern: None,
            tls: Tls::Disabled,
            passed_on: Vec::new(),
        };
        let mut wants_tls = None;
        let mut tls: Option<TlsOptions> = None;
        let mut mechanism = None;
        for (key, value) in &url.query {
            let name = key.to_ascii_lowercase();
            let value = value.reveal();
            let is_in = |list: &str| list.split(' ').any(|known| known == name);
            match name.as_str() {
                "authsource" => settings.auth_source = Some(value.to_owned()),
                "authmechanism" => mechanism = parse_mechanism(value)?,
                "readconcernlevel" => settings.read_concern = Some(value.to_owned()),
                "tls" | "ssl" => wants_tls = Some(parse_flag(key, value)?),
                "tlscafile" => {
                    tls.get_or_insert_default().ca_file_path = Some(check_file(key, value, config)?)
                }
                "tlscertificatekeyfile" => {
                    tls.get_or_insert_default().cert_key_file_path =
                        Some(check_file(key, value, config)?);
                }
                "tlsinsecure" | "tlsallowinvalidcertificates" if parse_flag(key, value)? => {
                    tls.get_or_insert_default().allow_invalid_certificates = Some(true);
                }
                "tlsinsecure" | "tlsallowinvalidcertificates" => {}
                _ if is_in(PASSED_ON) => {
                    settings.passed_on.push(format!("{name}={}", escape(value)))
                }
                _ if is_in(IGNORED) => {}
                _ => {
                    return Err(unusable(format!(
                        "the DSN option {key:.40} is not supported; leave it out"
                    )));
                }
            }
        }
        if wants_tls.unwrap_or(settings.is_srv || tls.is_some()) {
            settings.tls = Tls::Enabled(tls.unwrap_or_default());
        }
        let password = credentials.password.as_ref().or(url.password.as_ref());
        if url.user.is_some() || mechanism.is_some() {
            let mut credential = Credential::default();
            credential.username = url.user;
            credential.password = password.map(|password| password.reveal().to_owned());
            credential.mechanism = mechanism;
            settings.credential = Some(credential);
        } else if password.is_some() {
            return Err(unusable(
                "there is a password but no user; write mongodb://USER@HOST/DATABASE",
            ));
        }
        settings.check()?;
        Ok(settings)
    }

    /// The string for the crate to read, which has no secret for its errors to quote.
    pub fn uri(&self, hosts: &[Host]) -> String {
        let address = |host: &Host| {
            let port = host.port.map(|port| format!(":{port}")).unwrap_or_default();
            match &host.name {
                name if is_socket(host) => escape(name).replace("%2E", "."),
                name if name.contains(':') => format!("[{name}]{port}"),
                name => format!("{name}{port}"),
            }
        };
        let hosts: Vec<_> = hosts.iter().map(address).collect();
        let scheme = if self.is_srv {
            SRV_SCHEME
        } else {
            engine::MONGODB.name
        };
        let mark = if self.passed_on.is_empty() { "" } else { "?" };
        format!(
            "{scheme}://{}/{mark}{}",
            hosts.join(","),
            self.passed_on.join("&")
        )
    }

    fn check(&self) -> Result<()> {
        let is_name = |host: &Host| {
            !host.name.is_empty()
                && host
                    .name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c))
        };
        if self.hosts.is_empty()
            || !self
                .hosts
                .iter()
                .all(|host| is_name(host) || is_socket(host))
        {
            return Err(unusable(
                "the DSN names no valid host; write mongodb://HOST/DATABASE",
            ));
        }
        if self.is_confined && (self.is_srv || self.hosts.iter().any(is_socket)) {
            return Err(unusable(
                "this source may reach only servers that it names, so no SRV record or local socket; \
                 write mongodb://HOST:PORT/DATABASE",
            ));
        }
        if self.database.is_empty() {
            return Err(unusable(
                "the DSN names no database; write mongodb://HOST/DATABASE, with ?authSource=admin if the \
                 account was made there",
            ));
        }
        Ok(())
    }
}

pub fn is_socket(host: &Host) -> bool {
    host.name.starts_with('/') && host.name.ends_with(".sock")
}

/// Refuses the mechanisms that would fetch this machine's own identity from a cloud's metadata service, its files or
/// its variables.
fn parse_mechanism(name: &str) -> Result<Option<AuthMechanism>> {
    Ok(Some(match name.to_ascii_uppercase().as_str() {
        "DEFAULT" => return Ok(None),
        "SCRAM-SHA-256" => AuthMechanism::ScramSha256,
        "SCRAM-SHA-1" => AuthMechanism::ScramSha1,
        "MONGODB-X509" => AuthMechanism::MongoDbX509,
        "PLAIN" => AuthMechanism::Plain,
        _ => {
            return Err(unusable(
                "authMechanism must be SCRAM-SHA-256, SCRAM-SHA-1, MONGODB-X509 or PLAIN",
            ));
        }
    }))
}

fn check_file(key: &str, path: &str, config: &SourceConfig) -> Result<PathBuf> {
    if !config.trusted {
        return Err(unusable(format!(
            "{key} names a local file, which only a source in the operator's config may"
        )));
    }
    let path = crate::config::resolve_path(&config.base_dir, path);
    // The crate would take a file that holds no certificate for an empty list of them.
    crate::net::tls::read_certificates(&path)?;
    crate::net::tls::refuse_byte_order_mark(&path)?;
    Ok(path)
}

fn parse_flag(key: &str, value: &str) -> Result<bool> {
    value
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| unusable(format!("{key} must be true or false")))
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn unusable(message: impl Into<String>) -> Error {
    Error::connect(Step::Config, message)
}
