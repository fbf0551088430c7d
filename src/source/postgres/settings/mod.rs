//! What a DSN means, by libpq's rules.

mod environment;
mod parameters;
mod servers;
mod tls;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::parameters::{Parameters, invalid};
pub use self::servers::Server;
pub use self::tls::SslMode;
use crate::config::dsn::Pairs;
use crate::config::{Credentials, Secret, SourceConfig};
use crate::error::Result;
use crate::net::{self, tcp::Keepalive};

/// All that a connection needs to know of its DSN.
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
    pub tls: net::tls::Options,
    pub channel_binding: BindingMode,
    /// The login methods that the server may ask for, or with `!` those that it may not.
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

/// Whether the login is tied to the TLS certificate: `channel_binding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingMode {
    Disable,
    Prefer,
    Require,
}

/// Which of the servers will do: `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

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
        if let Some(password) = &credentials.password {
            given.set("password", password.clone());
        }
        if source.trusted {
            environment::fill_gaps(&mut given);
        }
        Self::interpret(given, &source.base_dir)
    }

    fn interpret(mut given: Parameters, base_dir: &Path) -> Result<Self> {
        for name in IGNORED {
            given.take(name);
        }
        for name in UNSUPPORTED {
            if given.take(name).is_some() {
                return Err(invalid(format!(
                    "the parameter {name} is not supported; remove it"
                )));
            }
        }
        given.take_choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let user = given
            .take("user")
            .ok_or_else(|| invalid("the DSN names no user; add one"))?;
        let (ssl_mode, tls) = tls::take_tls(&mut given, base_dir)?;
        let bindings = [
            ("disable", BindingMode::Disable),
            ("prefer", BindingMode::Prefer),
            ("require", BindingMode::Require),
        ];
        let roles = [
            ("any", Role::Any),
            ("read-write", Role::ReadWrite),
            ("read-only", Role::ReadOnly),
            ("primary", Role::Primary),
            ("standby", Role::Standby),
            ("prefer-standby", Role::PreferStandby),
        ];
        let require_auth = given.take("require_auth");
        let requires_password = require_auth
            .iter()
            .flat_map(|it| it.split(','))
            .any(|it| it.trim() == "password");
        let allows_cleartext = given.take_choice(
            "allow_cleartext_password",
            &[("true", true), ("false", false)],
        )?;
        let mut settings = Self {
            servers: servers::take_servers(&mut given)?,
            database: given.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: given.take("password").map(Secret::new),
            password_file: given.take("passfile").map(|path| base_dir.join(path)),
            application_name: given
                .take("application_name")
                .unwrap_or_else(|| "rowgate".to_owned()),
            ssl_mode,
            tls,
            channel_binding: given
                .take_choice("channel_binding", &bindings)?
                .unwrap_or(BindingMode::Prefer),
            require_auth,
            allow_cleartext_password: allows_cleartext.unwrap_or(requires_password),
            client_encoding: None,
            role: given
                .take_choice("target_session_attrs", &roles)?
                .unwrap_or(Role::Any),
            connect_timeout: given.take_seconds("connect_timeout")?,
            keepalive: take_keepalive(&mut given)?,
            session: parse_session_settings(given)?,
        };
        // `client_encoding` may also come in `options`, where a server setting's name has no letter case.
        settings.session.retain(|(name, value)| {
            let is_encoding = name.eq_ignore_ascii_case("client_encoding");
            if is_encoding {
                let encoding = value.reveal();
                settings.client_encoding = (!encoding.is_empty()).then(|| encoding.to_owned());
            }
            !is_encoding
        });
        Ok(settings)
    }
}

fn take_keepalive(given: &mut Parameters) -> Result<Option<Keepalive>> {
    let default = Keepalive::default();
    let keepalive = Keepalive {
        idle: given
            .take_seconds("keepalives_idle")?
            .unwrap_or(default.idle),
        interval: given
            .take_seconds("keepalives_interval")?
            .unwrap_or(default.interval),
        count: given
            .take_number("keepalives_count")?
            .unwrap_or(default.count),
    };
    let is_off = given.take("keepalives").as_deref() == Some("0");
    Ok((!is_off).then_some(keepalive))
}

/// The settings in `options`, then every parameter that is left.
fn parse_session_settings(mut given: Parameters) -> Result<Pairs> {
    // A DSN holds no NUL, so one can stand in for an escaped space.
    let options = given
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
    session.extend(given.into_rest());
    Ok(session)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::tls::Trust;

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
