//! A new alias, checked and turned into the row that both programs read.

use std::net::Ipv6Addr;
use std::path::{self, Path};

use serde_json::{Map, Value};

use super::db_type::DbType;
use crate::config::{Secret, resolve_path};
use crate::engine;
use crate::error::{Error, Result};

const LONGEST_ALIAS: usize = 128;
const LONGEST_FIELD: usize = 4096;
const ENCRYPT_MODES: [&str; 4] = ["disable", "false", "true", "strict"];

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

/// One of the three ways to give a secret, with the text that was given.
#[derive(Clone, Copy)]
pub(super) enum GivenSecret<'a> {
    Literal(&'a str),
    Variable(&'a str),
    File(&'a str),
}

impl NewAlias {
    /// The secret that this type needs, if none of its three forms is given.
    pub fn missing_secret(&self) -> Option<&'static str> {
        let key = DbType::named(&self.db_type).ok()?.secret?;
        self.list_secrets(key).is_empty().then_some(key)
    }

    /// Checks all but the secret, so that nobody types one in vain.
    pub fn check(&self) -> Result<()> {
        self.build_address(DbType::named(&self.db_type)?).map(drop)
    }

    /// Checks all, and builds the store's `params_json` column.
    pub(super) fn build_params(&self) -> Result<Secret> {
        let db_type = DbType::named(&self.db_type)?;
        let mut params = self.build_address(db_type)?;
        if let Some(key) = db_type.secret {
            let (key, value) = match self.find_secret(key)? {
                GivenSecret::Literal(secret) => (key.to_owned(), secret),
                GivenSecret::Variable(name) if name.contains(['=', '$', ' ', ':']) => {
                    let problem = format!("{key}_env takes the name of a variable, without a $.");
                    return Err(Error::invalid(problem));
                }
                GivenSecret::Variable(name) => (format!("{key}_env"), name),
                GivenSecret::File(path) => (format!("{key}_file"), path),
            };
            check_field(&key, value)?;
            params.insert(key, value.into());
        }
        Ok(Secret::new(Value::Object(params).to_string()))
    }

    /// Finds the one form in which the secret `key` is given.
    pub(super) fn find_secret(&self, key: &str) -> Result<GivenSecret<'_>> {
        let count = match self.list_secrets(key)[..] {
            [only] => return Ok(only),
            [] => "one",
            _ => "only one",
        };
        Err(Error::invalid(format!(
            "Provide {count} of '{key}', '{key}_env', or '{key}_file'."
        )))
    }

    fn list_secrets(&self, key: &str) -> Vec<GivenSecret<'_>> {
        let (literal, variable, file) = match key {
            "uri" => (&self.uri, &self.uri_env, &self.uri_file),
            _ => (&self.password, &self.password_env, &self.password_file),
        };
        let forms = [
            drop_empty(literal.as_ref().map(Secret::reveal)).map(GivenSecret::Literal),
            drop_empty(variable.as_deref()).map(GivenSecret::Variable),
            drop_empty(file.as_deref()).map(GivenSecret::File),
        ];
        forms.into_iter().flatten().collect()
    }

    /// Builds every parameter but the secret.
    fn build_address(&self, db_type: &DbType) -> Result<Map<String, Value>> {
        check_alias(&self.alias)?;
        let mut params = Map::new();
        if let Some(mode) = drop_empty(self.encrypt.as_deref()) {
            if !db_type.is(&engine::MSSQL) || !ENCRYPT_MODES.contains(&mode) {
                let problem = "encrypt is for mssql only: disable, false, true or strict.";
                return Err(Error::invalid(problem));
            }
            params.insert("encrypt".into(), mode.into());
        }
        let mut dbname = require_field(db_type, "dbname", &self.dbname)?;
        if db_type.port.is_some() {
            let host = require_field(db_type, "host", &self.host)?;
            let port = self.require_port(db_type)?;
            let user = require_field(db_type, "user", &self.user)?;
            params.insert("user".into(), user.into());
            if db_type.is(&engine::ORACLE) {
                let dsn = format!("{}:{port}/{dbname}", bracket_ipv6(host));
                params.insert("dsn".into(), dsn.into());
                return Ok(params);
            }
            params.insert("host".into(), host.into());
            params.insert("port".into(), port.into());
        } else if db_type.is(&engine::SQLITE) {
            // A client starts the server in a folder of its own choosing.
            dbname = make_absolute(&dbname).unwrap_or(dbname);
        }
        params.insert(db_type.database_key().into(), dbname.into());
        Ok(params)
    }

    fn require_port(&self, db_type: &DbType) -> Result<i64> {
        match self.port {
            Some(port @ 1..=65_535) => Ok(port),
            _ => Err(Error::invalid(format!(
                "port is required for {}: a number from 1 to 65535.",
                db_type.name
            ))),
        }
    }
}

fn check_alias(alias: &str) -> Result<()> {
    let is_too_long = alias.chars().count() > LONGEST_ALIAS;
    if alias.trim().is_empty() || is_too_long || alias.contains(char::is_control) {
        let problem = format!("An alias needs 1 to {LONGEST_ALIAS} printable characters.");
        return Err(Error::invalid(problem));
    }
    Ok(())
}

fn require_field(db_type: &DbType, key: &str, value: &Option<String>) -> Result<String> {
    let Some(value) = drop_empty(value.as_deref()) else {
        let problem = format!("{key} is required for {}.", db_type.name);
        return Err(Error::invalid(problem));
    };
    check_field(key, value)?;
    Ok(value.to_owned())
}

fn check_field(key: &str, value: &str) -> Result<()> {
    if value.len() > LONGEST_FIELD || value.contains('\0') {
        let problem = format!("{key} takes up to {LONGEST_FIELD} bytes, and no NUL.");
        return Err(Error::invalid(problem));
    }
    Ok(())
}

fn drop_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

fn make_absolute(path: &str) -> Option<String> {
    let path = path::absolute(resolve_path(Path::new(""), path)).ok()?;
    path.into_os_string().into_string().ok()
}

fn bracket_ipv6(host: String) -> String {
    if host.parse::<Ipv6Addr>().is_ok() {
        format!("[{host}]")
    } else {
        host
    }
}
