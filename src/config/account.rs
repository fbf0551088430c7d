//! Tells whether two sources log in as the same account, as those for two databases on one server often do.

use super::dsn::{self, Host, Pairs, Url};
use super::engine::Form;
use super::{Credentials, Secret, SourceConfig};

/// Engines whose accounts belong to the server. With the others, any part of the DSN may choose the account.
const SERVER_WIDE: [&str; 4] = ["postgres", "mysql", "mssql", "firebird"];
/// A setting with one of these in its name says where to log in, as whom, or with what proof.
const LOGIN_WORDS: [&str; 12] = [
    "host", "server", "source", "addr", "port", "socket", "user", "uid", "pass", "pwd", "cert",
    "key",
];

/// Equal for credentials that one server would judge alike.
#[derive(Clone, PartialEq, Eq)]
pub struct AccountKey {
    engine: &'static str,
    /// A source that a relay wrote must not make the operator's own sources wait.
    is_trusted: bool,
    hosts: Vec<Host>,
    settings: Pairs,
    password: Option<Secret>,
}

impl AccountKey {
    pub fn new(config: &SourceConfig, engine: &'static str, credentials: &Credentials) -> Self {
        let parts = SERVER_WIDE
            .contains(&engine)
            .then(|| login_parts(engine, credentials.dsn.reveal()));
        let whole_dsn = || (Vec::new(), vec![(String::new(), credentials.dsn.clone())]);
        let (hosts, settings) = parts.flatten().unwrap_or_else(whole_dsn);
        Self {
            engine,
            is_trusted: config.trusted,
            hosts,
            settings,
            password: credentials.password.clone(),
        }
    }
}

/// The DSN without its database and its other options. `None` if it cannot be split.
fn login_parts(engine: &str, dsn: &str) -> Option<(Vec<Host>, Pairs)> {
    let (hosts, mut settings) = match Form::of(dsn) {
        Form::Url(_) => {
            let Url {
                user,
                password,
                hosts,
                path,
                mut query,
                ..
            } = Url::parse(dsn).ok()?;
            query.extend(user.map(|user| ("user".into(), Secret::new(user))));
            query.extend(password.map(|password| ("password".into(), password)));
            // SQL Server's path names an instance, which has accounts of its own.
            query.extend((engine == "mssql").then(|| ("server".into(), Secret::new(path))));
            (hosts, query)
        }
        Form::Libpq => (Vec::new(), dsn::key_values(dsn).ok()?),
        Form::Ado => (Vec::new(), dsn::ado_settings(dsn)),
        Form::Sqlite | Form::Unknown => return None,
    };
    settings.retain_mut(|(name, _)| {
        name.make_ascii_lowercase();
        LOGIN_WORDS.iter().any(|word| name.contains(word))
    });
    Some((hosts, settings))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Defaults;

    fn key(dsn: &str) -> AccountKey {
        let config = Defaults::default().source("db".into(), dsn);
        let engine = config.engine_name().unwrap();
        AccountKey::new(&config, engine, &config.credentials(engine).unwrap())
    }

    #[test]
    fn the_database_and_other_options_do_not_count() {
        for [first, second] in [
            ["mysql://u:p@h/erp", "mariadb://u:p@h/mes?ssl-mode=required"],
            [
                "postgres://u:p@h/erp",
                "postgres://h/mes?user=u&password=p&application_name=x",
            ],
            [
                "host=h user=u password=p dbname=erp",
                "host=h dbname=mes user=u password=p",
            ],
            [
                "sqlserver://u:p@h?database=erp",
                "sqlserver://u:p@h?database=mes",
            ],
            [
                "Server=h;UID=u;PWD=p;Initial Catalog=erp",
                "server=h;uid=u;pwd=p;database=mes",
            ],
            ["firebird://u:p@h/erp", "firebird://u:p@h//var/db/mes.fdb"],
            ["oracle://u:p@h/erp", "oracle://u:p@h/erp"],
        ] {
            assert!(key(first) == key(second), "{second}");
        }
    }

    #[test]
    fn another_server_user_or_proof_is_another_account() {
        for [first, second] in [
            ["mysql://u:p@h/erp", "mysql://u:p@other/erp"],
            ["mysql://u:p@h/erp", "mysql://u:p@h:3307/erp"],
            ["mysql://u:p@h/erp", "mysql://v:p@h/erp"],
            ["mysql://u:p@h/erp", "mysql://u:q@h/erp"],
            ["mysql://u:p@h/erp", "mysql://u:p@h/erp?ssl-cert=u.crt"],
            ["mysql://u:p@h/erp", "postgres://u:p@h/erp"],
            ["sqlserver://u:p@h/LIVE", "sqlserver://u:p@h/TEST"],
            ["Data Source=h;UID=u;PWD=p", "Data Source=other;UID=u;PWD=p"],
            ["oracle://u:p@h/erp", "oracle://u:p@h/mes"],
            ["mongodb://u:p@h/erp", "mongodb://u:p@h/mes"],
        ] {
            assert!(key(first) != key(second), "{second}");
        }
    }
}
