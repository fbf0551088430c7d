//! What the DSN says, checked so that none of its text can add to a connect descriptor.

use std::net::IpAddr;

use crate::config::dsn::Url;
use crate::config::{Credentials, Secret, SourceConfig};
use crate::engine;
use crate::error::{Error, Result, Step};
use crate::net::tls::{Identity, Options, Trust};

const PLAIN_PORT: u16 = engine::ORACLE.default_port();
const TLS_PORT: u16 = 2484;
const MAX_NAME_BYTES: usize = 255;
const FORM: &str = "write oracle://user:password@host:1521/service";

/// Everything that a DSN says about a connection.
pub struct Settings {
    pub user: String,
    pub password: Secret,
    /// The listeners, which are tried in order.
    pub servers: Vec<Server>,
    pub tls: Option<Options>,
    /// What to ask a listener for, such as `SERVICE_NAME=plant`.
    database: String,
}

/// The address of a listener.
#[derive(Clone)]
pub struct Server {
    pub host: String,
    pub port: u16,
}

impl Settings {
    pub fn new(credentials: &Credentials, source: &SourceConfig) -> Result<Self> {
        if source.encoding.is_some() {
            return Err(unusable(
                "Oracle converts all text to UTF-8 itself, so encoding cannot apply; remove it",
            ));
        }
        let url = Url::parse(credentials.dsn.reveal())?;
        let mut options = Options {
            ca_setting: "sslrootcert",
            ..Options::default()
        };
        let mut service = url.path.as_str();
        let mut sid = "";
        let mut wants_tls = false;
        let mut wants_plain = false;
        let mut certificate = None;
        let mut key = None;
        for (name, value) in &url.query {
            let name = name.to_ascii_lowercase();
            let value = value.reveal();
            let file = || match source.trusted {
                true => Ok(Some(source.base_dir.join(value))),
                false => Err(unusable(format!(
                    "{name} names a local file, which this source may not read"
                ))),
            };
            match (name.as_str(), value.to_ascii_lowercase().as_str()) {
                ("service_name", _) => service = value,
                ("sid", _) => sid = value,
                ("protocol", "tcp") | ("sslmode", "disable") => {
                    wants_plain = true;
                    continue;
                }
                ("protocol", "tcps") => {}
                ("sslmode", "verify-full") => options.trust = Trust::Full,
                ("sslmode", "verify-ca") => options.trust = Trust::Authority,
                ("sslmode", "require") => options.trust = Trust::Anyone,
                ("sslrootcert", _) => options.ca_file = file()?,
                ("sslcert", _) => certificate = file()?,
                ("sslkey", _) => key = file()?,
                _ => {
                    return Err(unusable(
                        "the DSN has an unknown parameter or value; it takes service_name, sid, protocol (tcp, \
                         tcps), sslmode (disable, require, verify-ca, verify-full), sslrootcert, sslcert and sslkey",
                    ));
                }
            }
            wants_tls |= !matches!(name.as_str(), "service_name" | "sid");
        }
        if wants_tls && wants_plain {
            return Err(unusable(
                "the DSN turns TLS both on and off; remove one of the parameters",
            ));
        }
        if options.ca_file.is_some() && options.trust == Trust::Anyone {
            options.trust = Trust::Authority;
        }
        // Any site's certificate has a public authority, so without the name that would prove nothing.
        if options.trust == Trust::Authority && options.ca_file.is_none() {
            return Err(unusable(
                "sslmode=verify-ca needs the authority's file in sslrootcert; or use verify-full",
            ));
        }
        options.identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
            (None, None) => None,
            _ => return Err(unusable("give both sslcert and sslkey, or neither")),
        };
        let database = match (service, sid) {
            ("", "") => return Err(unusable(format!("the DSN names no service; {FORM}"))),
            (service, "") => format!("SERVICE_NAME={}", check_name("service name", service)?),
            ("", sid) => format!("SID={}", check_name("SID", sid)?),
            _ => {
                return Err(unusable(
                    "the DSN has both a service name and a sid; give one",
                ));
            }
        };
        let default_port = if wants_tls { TLS_PORT } else { PLAIN_PORT };
        let servers = url
            .hosts
            .iter()
            .map(|host| Server::new(&host.name, host.port.unwrap_or(default_port)));
        let servers = servers.collect::<Result<Vec<_>>>()?;
        match (url.user, credentials.password.clone().or(url.password)) {
            _ if servers.is_empty() => Err(unusable(format!("the DSN names no host; {FORM}"))),
            (Some(user), Some(password)) => Ok(Self {
                user,
                password,
                servers,
                tls: wants_tls.then_some(options),
                database,
            }),
            _ => Err(unusable(format!(
                "Oracle needs a user and a password; {FORM}, or set password_file"
            ))),
        }
    }

    /// The connect descriptor that a listener gets.
    pub fn descriptor(&self, Server { host, port }: &Server) -> String {
        let protocol = if self.tls.is_some() { "tcps" } else { "tcp" };
        format!(
            "(DESCRIPTION=(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))\
             (CONNECT_DATA=({})(CID=(PROGRAM=rowgate)(HOST=rowgate)(USER=rowgate))))",
            self.database
        )
    }
}

impl Server {
    pub fn new(host: &str, port: u16) -> Result<Self> {
        let host = if host.parse::<IpAddr>().is_ok() {
            host
        } else {
            check_name("host", host)?
        };
        Ok(Self {
            host: host.to_owned(),
            port,
        })
    }
}

/// A descriptor has no escapes, so a name is either plain or refused.
fn check_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-$#".contains(&byte);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(name);
    }
    Err(unusable(format!(
        "the {what} must be 1 to {MAX_NAME_BYTES} letters, digits or . _ - $ #; {FORM}"
    )))
}

fn unusable(message: impl Into<String>) -> Error {
    Error::connect(Step::Config, message)
}
