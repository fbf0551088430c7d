//! What a DSN means. Parameters have the names of the `mysql` client's options.

use std::path::{Path, PathBuf};

use crate::config::dsn::{Pairs, Url};
use crate::config::{Credentials, Secret, SourceConfig};
use crate::encoding::Encoding;
use crate::engine;
use crate::error::{Error, Result, Step};
use crate::net::tls::{Identity, Trust};

/// All that a connection needs to know of its DSN.
#[derive(Debug)]
pub struct Settings {
    pub server: Server,
    pub user: String,
    pub password: Option<Secret>,
    pub database: Option<String>,
    pub ssl_mode: SslMode,
    pub trust: Trust,
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
}

/// Where the server listens: at a host and port, or on a Unix socket.
#[derive(Debug, PartialEq, Eq)]
pub enum Server {
    Host(String, u16),
    Socket(PathBuf),
}

/// When to use TLS. What to verify is in [`Settings::trust`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SslMode {
    Disabled,
    Preferred,
    Required,
}

/// Other clients' hints, which change nothing about who is reached or how safely.
const IGNORED: [&str; 4] = [
    "useunicode",
    "parsetime",
    "connecttimeout",
    "allowpublickeyretrieval",
];

impl Settings {
    pub fn new(credentials: &Credentials, source: &SourceConfig) -> Result<Self> {
        let mut settings = Self::parse(credentials.dsn.reveal(), source)?;
        settings.password = credentials.password.clone().or(settings.password);
        let is_socket = matches!(settings.server, Server::Socket(_));
        if !source.trusted
            && (is_socket || settings.ca_file.is_some() || settings.identity.is_some())
        {
            return Err(invalid(
                "this source is not trusted, so it cannot use a local socket or file",
            ));
        }
        Ok(settings)
    }

    fn parse(dsn: &str, source: &SourceConfig) -> Result<Self> {
        let Url {
            user,
            password,
            hosts,
            path,
            query,
            ..
        } = Url::parse(dsn)?;
        let mut given = Parameters(query);
        given.take(&IGNORED);
        given.take_charset(source.encoding)?;
        let mut file = |names: &[&str]| given.take(names).map(|path| source.base_dir.join(path));
        let socket = file(&["socket", "unixsocket"]);
        let ca_file = file(&["sslca", "sslrootcert"]);
        let identity = match (file(&["sslcert"]), file(&["sslkey"])) {
            (Some(certificate), key) => Some(Identity {
                key: key.unwrap_or_else(|| certificate.clone()),
                certificate,
            }),
            (None, Some(_)) => return Err(invalid("ssl-key needs ssl-cert")),
            (None, None) => None,
        };
        let server = match (socket, &hosts[..]) {
            (Some(path), _) => Server::Socket(path),
            (None, [host]) if !host.name.is_empty() => {
                let port = host.port.unwrap_or(engine::MYSQL.default_port());
                Server::Host(host.name.clone(), port)
            }
            _ => {
                return Err(invalid(
                    "the DSN must name one host, as in mysql://user@host/database",
                ));
            }
        };
        let asked = given.take_tls(ca_file.as_deref())?;
        let (ssl_mode, trust) = match server {
            // A socket is as private as TLS would make it.
            Server::Socket(_) => (SslMode::Disabled, Trust::Anyone),
            Server::Host(..) => asked,
        };
        let user = given
            .take(&["user"])
            .or(user)
            .ok_or_else(|| invalid("the DSN names no user; add one"))?;
        let password = given.take(&["password"]).map(Secret::new).or(password);
        // An unknown parameter's name is not quoted: it may be the end of a password with a `?` in it.
        if !given.0.is_empty() {
            let known = "ssl-mode, ssl-ca, ssl-cert, ssl-key, socket, charset, user and password";
            return Err(invalid(format!(
                "the DSN has an unknown parameter; the known ones are {known}"
            )));
        }
        let database = Some(path).filter(|path| !path.is_empty());
        Ok(Self {
            server,
            user,
            password,
            database,
            ssl_mode,
            trust,
            ca_file,
            identity,
        })
    }
}

/// The DSN's parameters that nobody has taken yet.
struct Parameters(Pairs);

impl Parameters {
    /// The last value under any of `names`. An empty one stands for the default.
    fn take(&mut self, names: &[&str]) -> Option<String> {
        let (_, value) = self
            .0
            .extract_if(.., |(key, _)| names.contains(&&*normalise(key)))
            .last()?;
        Some(value.reveal().to_owned()).filter(|value| !value.is_empty())
    }

    /// The connection is always utf8mb4. Other clients ask for latin1 to get a column's bytes, as `encoding` does.
    fn take_charset(&mut self, encoding: Option<Encoding>) -> Result<()> {
        let Some(names) = self.take(&["charset", "characterencoding"]) else {
            return Ok(());
        };
        // Go's driver takes a list, and uses the first that the server knows.
        match normalise(names.split(',').next().unwrap_or_default()).as_str() {
            "utf8" | "utf8mb3" | "utf8mb4" => Ok(()),
            "latin1" if encoding.is_some() => Ok(()),
            _ => Err(invalid(
                "the DSN's charset can only be utf8mb4. Remove it: the server converts every column. If latin1 \
                 columns hold text of another encoding, name that with the source's key `encoding`",
            )),
        }
    }

    fn take_tls(&mut self, ca_file: Option<&Path>) -> Result<(SslMode, Trust)> {
        let has_ca = ca_file.is_some();
        let mode = self.take(&["sslmode"]).map(|mode| normalise(&mode));
        Ok(match mode.as_deref() {
            Some("disabled" | "disable") => (SslMode::Disabled, Trust::Anyone),
            Some("verifyidentity" | "verifyfull") => (SslMode::Required, Trust::Full),
            None | Some("preferred" | "prefer" | "required" | "require" | "verifyca") if has_ca => {
                (SslMode::Required, Trust::Authority)
            }
            None | Some("preferred" | "prefer") => (SslMode::Preferred, Trust::Anyone),
            Some("required" | "require") => (SslMode::Required, Trust::Anyone),
            Some("verifyca") => {
                return Err(invalid("ssl-mode=verify_ca needs a file in ssl-ca"));
            }
            Some(_) => {
                let modes = "disabled, preferred, required, verify_ca, verify_identity";
                return Err(invalid(format!("ssl-mode must be one of: {modes}")));
            }
        })
    }
}

/// Makes `ssl-mode`, `ssl_mode` and `sslMode` one name.
fn normalise(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '_'], "")
}

fn invalid(message: impl Into<String>) -> Error {
    Error::connect(Step::Config, message)
}
