//! A new alias, checked and turned into the row that both programs read.

use std::path::{self, Path};

use serde_json::{Map, Value};

use crate::config::{Secret, resolve_path};
use crate::error::{Error, Result};

const LONGEST_ALIAS: usize = 128;
const LONGEST_FIELD: usize = 4096;

/// The flags of `add-db`. An empty text counts as absent.
#[derive(Clone, Debug, Default)]
pub struct NewAlias {
    pub alias: String,
    pub db_type: String,
    pub host: Option<String>,
    pub port: Option<i64>,
    pub user: Option<String>,
    /// The service name on Oracle, and the path on Firebird and SQLite.
    pub dbname: Option<String>,
    /// SQL Server's `encrypt`. custom-mcp-database would choke on a further key in the types that it knows.
    pub encrypt: Option<String>,
    pub password: Option<Secret>,
    pub password_env: Option<String>,
    pub password_file: Option<String>,
    pub uri: Option<Secret>,
    pub uri_env: Option<String>,
    pub uri_file: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct DbType {
    /// As the store spells it.
    pub name: &'static str,
    pub engine: &'static str,
    /// What its secret is called: `password`, `uri`, or nothing for a file.
    pub secret: Option<&'static str>,
    /// The port that is usual, for the types that are reached by host, port and user.
    pub port: Option<u16>,
}

impl DbType {
    /// The first four are custom-mcp-database's, in the order of its menu.
    pub const ALL: [Self; 7] = [
        Self::server("postgres", 5432),
        Self::server("mysql", 3306),
        Self::server("oracle", 1521),
        Self {
            name: "mongo",
            engine: "mongodb",
            secret: Some("uri"),
            port: None,
        },
        Self::server("mssql", 1433),
        Self::server("firebird", 3050),
        Self {
            name: "sqlite",
            engine: "sqlite",
            secret: None,
            port: None,
        },
    ];

    pub fn named(name: &str) -> Result<&'static Self> {
        Self::ALL
            .iter()
            .find(|db_type| db_type.name == name)
            .ok_or_else(|| {
                let names = Self::ALL.map(|db_type| db_type.name).join(", ");
                Error::invalid(format!("Unsupported database type. Use one of {names}."))
            })
    }

    /// The key of `params_json` that holds the database's name.
    pub(super) fn database_key(&self) -> &'static str {
        if self.name == "mysql" {
            "database"
        } else {
            "dbname"
        }
    }

    const fn server(name: &'static str, port: u16) -> Self {
        Self {
            name,
            engine: name,
            secret: Some("password"),
            port: Some(port),
        }
    }
}

impl NewAlias {
    /// The secret that this type needs, if none of its three forms is given.
    pub fn missing_secret(&self) -> Option<&'static str> {
        DbType::named(&self.db_type)
            .ok()?
            .secret
            .filter(|key| self.secret_forms(key).is_empty())
    }

    /// Checks all but the secret, so that nobody types one in vain.
    pub fn check(&self) -> Result<()> {
        self.address(DbType::named(&self.db_type)?).map(drop)
    }

    pub(super) fn params_json(&self) -> Result<Secret> {
        let db_type = DbType::named(&self.db_type)?;
        let mut params = self.address(db_type)?;
        if let Some(key) = db_type.secret {
            let [(suffix, value)] = self.secret_forms(key)[..] else {
                let count = if self.missing_secret().is_some() {
                    "one"
                } else {
                    "only one"
                };
                return Err(Error::invalid(format!(
                    "Provide {count} of '{key}', '{key}_env', or '{key}_file'."
                )));
            };
            let key = format!("{key}{suffix}");
            if suffix == "_env" && value.contains(['=', '$', ' ', ':']) {
                return Err(Error::invalid(format!(
                    "{key} takes the name of a variable, without a $."
                )));
            }
            params.insert(key.clone(), checked(&key, value)?.into());
        }
        Ok(Secret::new(Value::Object(params).to_string()))
    }

    /// Each given form of the secret `key`, with the ending that its key has in the store.
    pub(super) fn secret_forms(&self, key: &str) -> Vec<(&'static str, &str)> {
        let (literal, variable, file) = match key {
            "uri" => (&self.uri, &self.uri_env, &self.uri_file),
            _ => (&self.password, &self.password_env, &self.password_file),
        };
        let literal = literal.as_ref().map(Secret::reveal);
        [
            ("", literal),
            ("_env", variable.as_deref()),
            ("_file", file.as_deref()),
        ]
        .into_iter()
        .filter_map(|(suffix, value)| Some((suffix, value.filter(|value| !value.is_empty())?)))
        .collect()
    }

    fn address(&self, db_type: &DbType) -> Result<Map<String, Value>> {
        let alias = &self.alias;
        if alias.trim().is_empty()
            || alias.chars().count() > LONGEST_ALIAS
            || alias.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "An alias needs 1 to {LONGEST_ALIAS} printable characters."
            )));
        }
        let required = |key: &str, value: &Option<String>| match value.as_deref() {
            Some(value) if !value.is_empty() => checked(key, value).map(str::to_owned),
            _ => Err(Error::invalid(format!(
                "{key} is required for {}.",
                db_type.name
            ))),
        };
        let mut params = Map::new();
        match (self.encrypt.as_deref(), db_type.name) {
            (None | Some(""), _) => {}
            (Some(mode @ ("disable" | "false" | "true" | "strict")), "mssql") => {
                params.insert("encrypt".into(), mode.into());
            }
            _ => {
                return Err(Error::invalid(
                    "encrypt is for mssql only: disable, false, true or strict.",
                ));
            }
        }
        let mut dbname = required("dbname", &self.dbname)?;
        if db_type.port.is_some() {
            let host = required("host", &self.host)?;
            let port = self
                .port
                .filter(|port| (1..=65_535).contains(port))
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "port is required for {}: a number from 1 to 65535.",
                        db_type.name
                    ))
                })?;
            params.insert("user".into(), required("user", &self.user)?.into());
            if db_type.name == "oracle" {
                params.insert(
                    "dsn".into(),
                    format!("{}:{port}/{dbname}", bracketed(&host)).into(),
                );
                return Ok(params);
            }
            params.extend([("host".into(), host.into()), ("port".into(), port.into())]);
        } else if db_type.name == "sqlite" {
            // A client starts the server in a folder of its own choosing.
            let path = path::absolute(resolve_path(Path::new(""), &dbname)).ok();
            dbname = path
                .and_then(|path| path.into_os_string().into_string().ok())
                .unwrap_or(dbname);
        }
        params.insert(db_type.database_key().into(), dbname.into());
        Ok(params)
    }
}

/// Puts an IPv6 address in brackets.
pub(super) fn bracketed(host: &str) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("[{host}]")
    } else {
        host.into()
    }
}

fn checked<'a>(key: &str, value: &'a str) -> Result<&'a str> {
    if value.len() > LONGEST_FIELD || value.contains('\0') {
        return Err(Error::invalid(format!(
            "{key} takes up to {LONGEST_FIELD} bytes, and no NUL."
        )));
    }
    Ok(value)
}
