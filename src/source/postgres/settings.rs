//! What a DSN means, by libpq's rules.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_rustls::rustls::ProtocolVersion;

use super::environment;
use crate::config::dsn::{self, Pairs, Url};
use crate::config::{Credentials, Secret, SourceConfig};
use crate::error::{Error, Result, Step};
use crate::net::tcp::Keepalive;
use crate::net::tls::{self, Identity, Trust};

#[derive(Debug)]
pub struct Settings {
    /// Tried in order. Never empty.
    pub servers: Vec<Server>,
    pub user: String,
    pub database: String,
    pub password: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub application_name: String,
    pub ssl_mode: SslMode,
    pub tls: tls::Options,
    /// Required, disabled, or with `None` used where the server offers it.
    pub channel_binding: Option<bool>,
    pub require_auth: Option<String>,
    /// Whether a server that is neither local nor verified may have the password itself.
    pub allow_cleartext_password: bool,
    pub client_encoding: Option<String>,
    pub role: Role,
    pub connect_timeout: Option<Duration>,
    pub keepalive: Option<Keepalive>,
    /// Server settings for every call, such as `search_path`.
    pub session: Pairs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// A host name, an address, or the folder of a Unix socket.
    pub host: String,
    /// Where to connect instead, while `host` stays the name that the certificate must hold.
    pub address: Option<String>,
    pub port: u16,
}

/// When to use TLS. What to verify is in [`Settings::tls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Any,
    Writable(bool),
    Standby(bool),
    PreferStandby,
}

/// Parameters that are not yet understood. Of several with one name, the last counts.
pub struct Parameters(Pairs);

/// Hints that change nothing about who is reached or how safely.
const IGNORED: [&str; 9] = [
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "tcp_user_timeout",
    "fallback_application_name",
];
const UNSUPPORTED: [&str; 6] = [
    "replication",
    "requirepeer",
    "service",
    "sslcrl",
    "sslcrldir",
    "sslpassword",
];

impl Settings {
    pub fn new(credentials: &Credentials, source: &SourceConfig) -> Result<Self> {
        let mut given = Parameters::parse(credentials.dsn.reveal())?;
        given.0.extend(
            credentials
                .password
                .clone()
                .map(|password| ("password".to_owned(), password)),
        );
        if source.trusted {
            environment::fill_gaps(&mut given);
        }
        Self::interpret(given, &source.base_dir)
    }

    fn interpret(mut given: Parameters, base_dir: &Path) -> Result<Self> {
        for name in IGNORED {
            given.take(name);
        }
        if let Some(name) = UNSUPPORTED
            .into_iter()
            .find(|name| given.take(name).is_some())
        {
            return Err(invalid(format!(
                "the parameter {name} is not supported; remove it"
            )));
        }
        given.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let user = given
            .take("user")
            .ok_or_else(|| invalid("the DSN names no user; add one"))?;
        let (ssl_mode, tls) = given.tls(base_dir)?;
        let bindings = [
            ("disable", Some(false)),
            ("prefer", None),
            ("require", Some(true)),
        ];
        let roles = [
            ("any", Role::Any),
            ("read-write", Role::Writable(true)),
            ("read-only", Role::Writable(false)),
            ("primary", Role::Standby(false)),
            ("standby", Role::Standby(true)),
            ("prefer-standby", Role::PreferStandby),
        ];
        let require_auth = given.take("require_auth");
        let requires_password = require_auth
            .iter()
            .flat_map(|it| it.split(','))
            .any(|it| it.trim() == "password");
        let allows_cleartext = given.choice(
            "allow_cleartext_password",
            &[("true", true), ("false", false)],
        )?;
        let mut settings = Self {
            servers: given.servers()?,
            database: given.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: given.take("password").map(Secret::new),
            password_file: given.take("passfile").map(|path| base_dir.join(path)),
            application_name: given
                .take("application_name")
                .unwrap_or_else(|| "rowgate".to_owned()),
            ssl_mode,
            tls,
            channel_binding: given.choice("channel_binding", &bindings)?.flatten(),
            require_auth,
            allow_cleartext_password: allows_cleartext.unwrap_or(requires_password),
            client_encoding: None,
            role: given
                .choice("target_session_attrs", &roles)?
                .unwrap_or(Role::Any),
            connect_timeout: given.seconds("connect_timeout")?,
            keepalive: given.keepalive()?,
            session: given.into_session()?,
        };
        // It may also come in `options`, where a server setting's name has no letter case.
        while let Some(at) = settings
            .session
            .iter()
            .position(|it| it.0.eq_ignore_ascii_case("client_encoding"))
        {
            let (_, name) = settings.session.remove(at);
            settings.client_encoding =
                Some(name.reveal().to_owned()).filter(|name| !name.is_empty());
        }
        Ok(settings)
    }
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }
}

impl Parameters {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value.reveal())
    }

    /// Sets a parameter unless it is already given.
    pub fn suggest(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.0.insert(0, (name.to_owned(), Secret::new(value)));
        }
    }

    fn parse(dsn: &str) -> Result<Self> {
        if dsn::split_scheme(dsn.trim()).is_none() {
            return dsn::key_values(dsn).map(Self);
        }
        let url = Url::parse(dsn)?;
        let hosts: Vec<_> = url.hosts.iter().map(|host| host.name.as_str()).collect();
        let ports: Vec<_> = url
            .hosts
            .iter()
            .map(|host| host.port.map(|port| port.to_string()).unwrap_or_default())
            .collect();
        let parts = [
            ("user", url.user.as_deref().unwrap_or_default()),
            ("password", url.password.as_ref().map_or("", Secret::reveal)),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", &url.path),
        ];
        let mut given = Self(url.query);
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            given.suggest(name, value);
        }
        // JDBC's spelling, which libpq accepts too.
        if given.choice("ssl", &[("true", ())])?.is_some() {
            given.suggest("sslmode", "require");
        }
        Ok(given)
    }

    /// An empty value stands for the default.
    fn take(&mut self, name: &str) -> Option<String> {
        let value = self
            .get(name)
            .filter(|value| !value.is_empty())
            .map(str::to_owned);
        self.0.retain(|(key, _)| key != name);
        value
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name) else {
            return Ok(None);
        };
        match choices
            .iter()
            .find(|(choice, _)| choice.eq_ignore_ascii_case(&value))
        {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
                Err(invalid(format!(
                    "{name} must be one of: {}",
                    names.join(", ")
                )))
            }
        }
    }

    /// Zero or less stands for the default.
    fn number(&mut self, name: &str) -> Result<Option<u32>> {
        let Some(value) = self.take(name) else {
            return Ok(None);
        };
        let number: i32 = value
            .trim()
            .parse()
            .map_err(|_| invalid(format!("{name} must be a whole number")))?;
        Ok(u32::try_from(number).ok().filter(|number| *number > 0))
    }

    fn seconds(&mut self, name: &str) -> Result<Option<Duration>> {
        Ok(self
            .number(name)?
            .map(|seconds| Duration::from_secs(seconds.into())))
    }

    fn keepalive(&mut self) -> Result<Option<Keepalive>> {
        let default = Keepalive::default();
        let keepalive = Keepalive {
            idle: self.seconds("keepalives_idle")?.unwrap_or(default.idle),
            interval: self
                .seconds("keepalives_interval")?
                .unwrap_or(default.interval),
            count: self.number("keepalives_count")?.unwrap_or(default.count),
        };
        Ok((self.take("keepalives").as_deref() != Some("0")).then_some(keepalive))
    }

    fn servers(&mut self) -> Result<Vec<Server>> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
            let list = self.take(name);
            list.iter()
                .flat_map(|list| list.split(','))
                .map(|item| item.trim().to_owned())
                .collect::<Vec<_>>()
        });
        let count = hosts.len().max(addresses.len()).max(1);
        let fits = |list: &[String]| list.is_empty() || list.len() == count;
        if !(fits(&hosts) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
            return Err(invalid(
                "host, hostaddr and port must list the same number of servers",
            ));
        }
        let item = |list: &[String], index: usize| {
            list.get(index).filter(|item| !item.is_empty()).cloned()
        };
        let server = |index| {
            let port = match item(&ports, index % ports.len().max(1)).map(|port| port.parse()) {
                None => 5432,
                Some(Ok(port @ 1..)) => port,
                Some(_) => return Err(invalid("the port is not a number from 1 to 65535")),
            };
            let address = item(&addresses, index);
            let host = item(&hosts, index).or_else(|| address.clone());
            Ok(Server {
                host: host.ok_or_else(|| invalid("the DSN names no host; add one"))?,
                address,
                port,
            })
        };
        (0..count).map(server).collect()
    }

    fn tls(&mut self, base_dir: &Path) -> Result<(SslMode, tls::Options)> {
        let modes = [
            ("disable", (SslMode::Disable, Trust::Anyone)),
            ("allow", (SslMode::Allow, Trust::Anyone)),
            ("prefer", (SslMode::Prefer, Trust::Anyone)),
            ("require", (SslMode::Require, Trust::Anyone)),
            ("verify-ca", (SslMode::Require, Trust::Authority)),
            ("verify-full", (SslMode::Require, Trust::Full)),
        ];
        let root = self.take("sslrootcert");
        let is_system = root.as_deref() == Some("system");
        let ca_file = root.filter(|_| !is_system).map(|path| base_dir.join(path));
        let default = if is_system {
            (SslMode::Require, Trust::Full)
        } else {
            (SslMode::Prefer, Trust::Anyone)
        };
        let (mode, trust) = self.choice("sslmode", &modes)?.unwrap_or(default);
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

        let sends_certificate =
            self.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        let [certificate, key] =
            ["sslcert", "sslkey"].map(|name| self.take(name).map(|path| base_dir.join(path)));
        let identity = certificate
            .filter(|_| sends_certificate != Some(false))
            .map(|certificate| Identity {
                key: key.unwrap_or_else(|| certificate.clone()),
                certificate,
            });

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
        let lowest = self.choice("ssl_min_protocol_version", &lowest)?.flatten();
        let only_version = lowest.or(self.choice("ssl_max_protocol_version", &highest)?.flatten());
        let alpn = Some("postgresql");
        Ok((
            mode,
            tls::Options {
                trust,
                ca_file,
                identity,
                only_version,
                alpn,
                ca_setting: "sslrootcert",
                allow_short_key: false,
            },
        ))
    }

    /// The settings in `options`, then every parameter that is left.
    fn into_session(mut self) -> Result<Pairs> {
        // A DSN holds no NUL, so one can stand in for an escaped space.
        let options = self
            .take("options")
            .unwrap_or_default()
            .replace("\\ ", "\0");
        let mut session = Vec::new();
        for word in options
            .split_ascii_whitespace()
            .filter(|word| *word != "-c")
        {
            let setting = word
                .strip_prefix("--")
                .or(word.strip_prefix("-c"))
                .unwrap_or(word);
            let (name, value) = setting
                .split_once('=')
                .ok_or_else(|| invalid("options must be a list of -c name=value"))?;
            let value = value.replace('\0', " ").replace("\\\\", "\\");
            session.push((name.replace('-', "_"), Secret::new(value)));
        }
        session.append(&mut self.0);
        Ok(session)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::connect(Step::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(dsn: &str) -> Result<Settings> {
        Settings::interpret(Parameters::parse(dsn)?, Path::new("/etc/rowgate"))
    }

    #[test]
    fn both_forms_mean_the_same() {
        let url =
            "postgres://u:p@a:1,b/d?search_path=x&options=-c%20work_mem%3D1MB%20--a.b-c%3Dx%5C%20y";
        let pairs = r"user=u password=p host=a,b port=1, dbname=d search_path=x options='-cwork_mem=1MB --a.b-c=x\\ y'";
        for dsn in [url, pairs] {
            let found = settings(dsn).unwrap();
            let servers: Vec<_> = found
                .servers
                .iter()
                .map(|server| (&*server.host, server.port))
                .collect();
            assert_eq!(servers, [("a", 1), ("b", 5432)]);
            assert_eq!(
                (&*found.user, &*found.database, found.password),
                ("u", "d", Some(Secret::new("p")))
            );
            let session: Vec<_> = found
                .session
                .iter()
                .map(|(name, value)| (&**name, value.reveal()))
                .collect();
            assert_eq!(
                session,
                [("work_mem", "1MB"), ("a.b_c", "x y"), ("search_path", "x")]
            );
        }
    }

    #[test]
    fn a_root_certificate_raises_the_trust() {
        for (extra, mode, trust) in [
            ("", SslMode::Prefer, Trust::Anyone),
            ("ssl=true", SslMode::Require, Trust::Anyone),
            (
                "sslmode=require&sslrootcert=ca.pem",
                SslMode::Require,
                Trust::Authority,
            ),
            ("sslrootcert=system", SslMode::Require, Trust::Full),
        ] {
            let found = settings(&format!("postgres://u@h?{extra}")).unwrap();
            assert_eq!((found.ssl_mode, found.tls.trust), (mode, trust), "{extra}");
        }
    }

    #[test]
    fn a_safeguard_is_never_dropped_in_silence() {
        for (extra, named) in [
            ("sslmode=verify", "verify-full"),
            ("sslmode=verify-ca", "sslrootcert"),
            ("sslmode=require sslrootcert=system", "verify-full"),
            ("sslcrl=list.pem", "sslcrl"),
            ("gssencmode=require", "gssencmode"),
            ("port=1,2", "same number"),
        ] {
            let error = settings(&format!("user=u host=h {extra}")).unwrap_err();
            assert!(error.message.contains(named), "{error}");
        }
    }
}
