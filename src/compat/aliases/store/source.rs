//! A row of the store, and the source that it stands for.

use std::net::Ipv6Addr;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::{Map, Value};

use super::db_type::DbType;
use super::policy::Policy;
use crate::config::{AliasRights, Defaults, Secret, SecretSource, SourceConfig, resolve_path};
use crate::engine;
use crate::error::{Error, Result};

const URL_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One row of the store, not yet checked.
#[derive(Debug)]
pub struct Alias {
    pub name: String,
    /// The type as the store spells it, such as `mongo`.
    pub db_type: String,
    pub(super) params_json: Secret,
}

/// A row's `params_json`. The errors of its methods continue a sentence that starts with the alias.
struct Params(Map<String, Value>);

/// Where a database on a server is, as the row spells it.
struct Address {
    host: String,
    port: String,
    database: String,
}

impl Alias {
    /// Fails for a row that `add-db` cannot have written. The error quotes none of it.
    pub fn source(&self, policy: &Policy, defaults: &Defaults) -> Result<SourceConfig> {
        let mut source = self.build_source(defaults).map_err(|problem| {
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

    /// Builds the source without the policy's settings.
    fn build_source(&self, defaults: &Defaults) -> Result<SourceConfig, String> {
        let db_type = DbType::named(&self.db_type).map_err(|_| "has an unknown type")?;
        let params = serde_json::from_str(self.params_json.reveal());
        let params = Params(params.map_err(|_| "has parameters that are not a JSON object")?);
        let mut source = defaults.source(self.name.clone(), "");
        source.declared_type = Some(db_type.engine.name.into());
        if db_type.is(&engine::MONGODB) {
            source.dsn = params.read_secret("uri")?;
            source.database = Some(params.read_text("dbname")?);
        } else if db_type.is(&engine::SQLITE) {
            source.dsn = SecretSource::literal(&params.read_text("dbname")?);
        } else {
            source.dsn = SecretSource::literal(&params.build_url(db_type)?);
            source.password = Some(params.read_secret("password")?);
        }
        Ok(source)
    }
}

/// Makes `text` safe for any part of a URL.
pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, URL_ESCAPES)
}

impl Params {
    fn build_url(&self, db_type: &DbType) -> Result<String, String> {
        let address = self.read_address(db_type)?;
        let Ok(port) = address.port.parse::<u16>() else {
            return Err("has a port that is not a number up to 65535".into());
        };
        let host = match address.host.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            Ok(ip) => format!("[{ip}]"),
            Err(_) => escape(&address.host).to_string(),
        };
        let user = self.read_text("user")?;
        let server = format!("{}://{}@{host}:{port}", db_type.engine.name, escape(&user));
        let database = escape(&address.database);
        if !db_type.is(&engine::MSSQL) {
            return Ok(format!("{server}/{database}"));
        }
        // SQL Server's path would name an instance.
        let mut url = format!("{server}?database={database}");
        if let Ok(mode) = self.read_text("encrypt") {
            url.push_str("&encrypt=");
            url.extend(escape(&mode));
        }
        Ok(url)
    }

    fn read_address(&self, db_type: &DbType) -> Result<Address, String> {
        if !db_type.is(&engine::ORACLE) {
            return Ok(Address {
                host: self.read_text("host")?,
                port: self.read_text("port")?,
                database: self.read_text(db_type.database_key())?,
            });
        }
        let dsn = self.read_text("dsn")?;
        let problem = "has a dsn that is not host:port/service";
        let (server, service) = dsn.split_once('/').ok_or(problem)?;
        let (host, port) = server.rsplit_once(':').ok_or(problem)?;
        Ok(Address {
            host: host.into(),
            port: port.into(),
            database: service.into(),
        })
    }

    fn read_text(&self, key: &str) -> Result<String, String> {
        match self.0.get(key) {
            Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(format!("has no {key}")),
        }
    }

    fn read_secret(&self, key: &str) -> Result<SecretSource, String> {
        if let Ok(name) = self.read_text(&format!("{key}_env")) {
            return Ok(SecretSource::Env(name));
        }
        if let Ok(path) = self.read_text(&format!("{key}_file")) {
            return Ok(SecretSource::File(resolve_path(Path::new(""), &path)));
        }
        Ok(SecretSource::literal(&self.read_text(key)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::aliases::store::NewAlias;
    use crate::config::dsn::Url;

    fn store_alias(db_type: &str, host: &str, dbname: &str) -> SourceConfig {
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
            params_json: new.build_params().unwrap(),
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
                let credentials = store_alias(db_type, host, dbname)
                    .credentials(crate::engine::find(db_type).unwrap())
                    .unwrap();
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
