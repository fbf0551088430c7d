//! A row of the store, and the source that it stands for.

use std::env;
use std::net::Ipv6Addr;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::{Map, Value};

use super::{DbType, Policy};
use crate::config::{AliasRights, Defaults, Secret, SecretSource, SourceConfig, resolve_path};
use crate::error::{Error, Result};

const URL_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug)]
pub struct Alias {
    pub name: String,
    /// As the store spells it, such as `mongo`.
    pub db_type: String,
    pub(super) params_json: Secret,
}

struct Params(Map<String, Value>);

impl Alias {
    /// Fails for a row that `add-db` cannot have written. The error quotes none of it.
    pub fn source(&self, policy: &Policy, defaults: &Defaults) -> Result<SourceConfig> {
        let mut source = self.located(defaults).map_err(|problem| {
            Error::invalid(format!(
                "Database alias '{}' {problem}; add it again with add-db.",
                self.name
            ))
        })?;
        let ceiling = if defaults.sets_row_limit {
            defaults.limits.max_row_limit
        } else {
            usize::MAX
        };
        source.limits.max_row_limit = policy.max_rows.min(ceiling);
        source.readonly = !policy.allow_writes && !policy.allow_ddl;
        if !source.readonly {
            // A routine can do anything, so neither switch opens one.
            source.procedures = Some(Vec::new());
        }
        source.alias = Some(AliasRights {
            db_type: self.db_type.clone(),
            allow_writes: policy.allow_writes,
            allow_ddl: policy.allow_ddl,
        });
        Ok(source)
    }

    fn located(&self, defaults: &Defaults) -> Result<SourceConfig, String> {
        let db_type = DbType::named(&self.db_type).map_err(|_| "has an unknown type")?;
        let params = serde_json::from_str(self.params_json.reveal());
        let params = Params(params.map_err(|_| "has parameters that are not a JSON object")?);
        let mut source = defaults.source(self.name.clone(), "");
        source.engine = Some(db_type.engine.into());
        match db_type.name {
            "mongo" => {
                source.dsn = params.secret("uri")?;
                source.database = Some(params.text("dbname")?);
            }
            "sqlite" => source.dsn = SecretSource::Literal(Secret::new(params.text("dbname")?)),
            _ => {
                source.dsn = SecretSource::Literal(Secret::new(params.url(db_type)?));
                source.password = Some(params.secret("password")?);
            }
        }
        Ok(source)
    }
}

/// Scripts know custom-mcp-database's words for a missing variable.
pub fn require_variables(source: &SourceConfig) -> Result<()> {
    for (key, secret) in [
        ("uri", Some(&source.dsn)),
        ("password", source.password.as_ref()),
    ] {
        if let Some(SecretSource::Env(name)) = secret
            && env::var_os(name).is_none_or(|value| value.is_empty())
        {
            return Err(Error::invalid(format!(
                "Environment variable '{name}' (for {key}) is not set."
            )));
        }
    }
    Ok(())
}

pub(super) fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, URL_ESCAPES)
}

impl Params {
    fn url(&self, db_type: &DbType) -> Result<String, String> {
        let (host, port, database) = if db_type.name == "oracle" {
            let dsn = self.text("dsn")?;
            let parts = dsn
                .split_once('/')
                .and_then(|(server, name)| Some((server.rsplit_once(':')?, name)));
            let ((host, port), service) = parts.ok_or("has a dsn that is not host:port/service")?;
            (host.into(), port.into(), service.into())
        } else {
            (
                self.text("host")?,
                self.text("port")?,
                self.text(db_type.database_key())?,
            )
        };
        let port: u16 = port
            .parse()
            .map_err(|_| "has a port that is not a number up to 65535")?;
        let host = match host.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => escaped(&host).to_string(),
        };
        let before_database = if db_type.name == "mssql" {
            "?database="
        } else {
            "/"
        };
        let scheme = if db_type.name == "mssql" {
            "sqlserver"
        } else {
            db_type.engine
        };
        let user = self.text("user")?;
        let encrypt = self
            .text("encrypt")
            .ok()
            .filter(|_| db_type.name == "mssql");
        let encrypt = encrypt
            .map(|mode| format!("&encrypt={}", escaped(&mode)))
            .unwrap_or_default();
        let (user, database) = (escaped(&user), escaped(&database));
        Ok(format!(
            "{scheme}://{user}@{host}:{port}{before_database}{database}{encrypt}"
        ))
    }

    fn text(&self, key: &str) -> Result<String, String> {
        match self.0.get(key) {
            Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(format!("has no {key}")),
        }
    }

    fn secret(&self, key: &str) -> Result<SecretSource, String> {
        let file = |path: String| SecretSource::File(resolve_path(Path::new(""), &path));
        self.text(&format!("{key}_env"))
            .map(SecretSource::Env)
            .or_else(|_| self.text(&format!("{key}_file")).map(file))
            .or_else(|_| {
                self.text(key)
                    .map(|text| SecretSource::Literal(Secret::new(text)))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::aliases::store::NewAlias;
    use crate::config::dsn::Url;

    fn stored(db_type: &str, host: &str, dbname: &str) -> SourceConfig {
        let new = NewAlias {
            alias: "a".into(),
            db_type: db_type.into(),
            host: Some(host.into()),
            port: Some(7),
            user: Some(r"PLANT\a@b:c".into()),
            dbname: Some(dbname.into()),
            password: Some(Secret::new("p@/?")),
            ..NewAlias::default()
        };
        let alias = Alias {
            name: "a".into(),
            db_type: db_type.into(),
            params_json: new.params_json().unwrap(),
        };
        alias
            .source(&Policy::from_env(), &Defaults::default())
            .unwrap()
    }

    #[test]
    fn no_field_can_leave_its_place_in_the_dsn() {
        for db_type in ["postgres", "mysql", "oracle", "firebird", "mssql"] {
            for (host, dbname) in [
                ("db.example.test", "/srv/a b.fdb"),
                ("::1", "x?sslkey=/k&y=@#+"),
            ] {
                let credentials = stored(db_type, host, dbname).credentials(db_type).unwrap();
                let url = Url::parse(credentials.dsn.reveal()).unwrap();
                assert_eq!(url.user.as_deref(), Some(r"PLANT\a@b:c"));
                assert_eq!((&*url.hosts[0].name, url.hosts[0].port), (host, Some(7)));
                let (path, query) = match db_type {
                    "mssql" => ("", vec![("database".to_owned(), Secret::new(dbname))]),
                    _ => (dbname, Vec::new()),
                };
                assert_eq!((&*url.path, url.query), (path, query), "{db_type}");
                assert_eq!(credentials.password, Some(Secret::new("p@/?")));
            }
        }
    }
}
