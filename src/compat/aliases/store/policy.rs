//! The `MCP_DB_*` variables. They govern aliases only.

use std::env;
use std::num::IntErrorKind;

use super::db_type::DbType;
use super::entry::{GivenSecret, NewAlias};
use crate::error::{Error, Result};

const REFERENCES: &str = "MCP_DB_ALLOWED_REFERENCES";
const DEFAULT_ROWS: usize = 1000;
const MOST_ROWS: i64 = 1_000_000_000;

/// What the operator allows on aliases, as the variables were when it was read.
#[derive(Clone, Debug)]
pub struct Policy {
    pub readonly: bool,
    /// Already false while `readonly` holds, as is `allow_ddl`.
    pub allow_writes: bool,
    pub allow_ddl: bool,
    pub max_rows: usize,
    pub allow_admin_tools: bool,
    /// The variables and files that a model may name, separated by commas. One that holds a password has
    /// `@HOST` after it, or `@*`.
    references: String,
}

impl Policy {
    pub fn from_env() -> Self {
        Self::read(&|name| env::var(name).unwrap_or_default())
    }

    /// Fails unless a model may add this alias. It chooses the host, so it could send any password there.
    pub fn permit_reference(&self, new: &NewAlias) -> Result<()> {
        new.build_params()?;
        let db_type = DbType::named(&new.db_type)?;
        let secret = db_type.secret.map(|key| new.find_secret(key)).transpose()?;
        let reference = match secret {
            Some(GivenSecret::Variable(reference) | GivenSecret::File(reference)) => reference,
            Some(GivenSecret::Literal(_)) => {
                let remedy = "give a variable or a file, never the secret itself";
                return Err(Error::refused(remedy));
            }
            None => new.dbname.as_deref().unwrap_or_default(),
        };
        let is_listed = |entry: &str| {
            self.references
                .split(',')
                .any(|listed| listed.trim() == entry)
        };
        let host = new.host.as_deref().filter(|_| db_type.port.is_some());
        // `@*` covers no socket, which may admit this process without any password.
        let is_network_host = host.is_some_and(|host| !host.contains(['/', '@', ',']));
        if is_network_host && is_listed(&format!("{reference}@*")) {
            return Ok(());
        }
        let entry = match host {
            Some(host) => format!("{reference}@{host}"),
            None if reference.contains('@') => {
                return Err(Error::refused("this path cannot have an @ in it"));
            }
            None => reference.to_owned(),
        };
        if is_listed(&entry) {
            return Ok(());
        }
        Err(Error::refused(format!(
            "the operator has not permitted this reference. They can add {entry} to {REFERENCES}, or run add-db"
        )))
    }

    fn read(variable: &dyn Fn(&str) -> String) -> Self {
        let is_one_of =
            |name: &str, words: [&str; 4]| words.contains(&&*variable(name).trim().to_lowercase());
        let is_on = |name: &str| is_one_of(name, ["1", "true", "yes", "on"]);
        // A mistyped value must not lift it.
        let readonly = !is_one_of("MCP_DB_READONLY", ["0", "false", "no", "off"]);
        Self {
            readonly,
            allow_writes: !readonly && is_on("MCP_DB_ALLOW_WRITES"),
            allow_ddl: !readonly && is_on("MCP_DB_ALLOW_DDL"),
            max_rows: parse_max_rows(&variable("MCP_DB_MAX_ROWS")),
            allow_admin_tools: is_on("MCP_DB_ALLOW_ADMIN_TOOLS"),
            references: variable(REFERENCES),
        }
    }
}

/// A number out of range counts as the nearest one within it, and any other text as absent.
fn parse_max_rows(text: &str) -> usize {
    let rows = match text.trim().parse::<i64>() {
        Ok(rows) => rows.clamp(1, MOST_ROWS),
        Err(error) => match error.kind() {
            IntErrorKind::PosOverflow => MOST_ROWS,
            IntErrorKind::NegOverflow => 1,
            _ => return DEFAULT_ROWS,
        },
    };
    usize::try_from(rows).unwrap_or(DEFAULT_ROWS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    #[test]
    fn a_reference_serves_only_the_use_that_was_permitted() {
        let listed = "ERP_PW@erp, /run/pw@*,EVENTS_URI, /srv/line.db,AT@h";
        let policy = Policy::read(&|name| {
            if name == REFERENCES {
                listed.into()
            } else {
                String::new()
            }
        });
        let permits = |db_type: &str, host: &str, reference: &str| {
            let (variable, file) = match reference.starts_with('/') {
                true => (None, Some(reference.to_owned())),
                false => (Some(reference.to_owned()), None),
            };
            let mut new = NewAlias {
                alias: "a".into(),
                db_type: db_type.into(),
                host: Some(host.into()),
                port: Some(1),
                user: Some("u".into()),
                dbname: Some(reference.into()),
                password_env: variable.clone(),
                password_file: file.clone(),
                uri_env: variable,
                uri_file: file,
                ..NewAlias::default()
            };
            if reference == "typed" {
                new.password = Some(Secret::new("ERP_PW"));
                new.password_env = None;
            }
            policy.permit_reference(&new).is_ok()
        };
        assert!(permits("postgres", "erp", "ERP_PW"));
        assert!(permits("oracle", "any", "/run/pw"));
        assert!(permits("mongo", "", "EVENTS_URI"));
        assert!(permits("sqlite", "", "/srv/line.db"));
        for (db_type, host, reference) in [
            ("postgres", "other", "ERP_PW"),
            ("postgres", "erp", "HOME"),
            ("postgres", "erp", "typed"),
            ("postgres", "erp", "EVENTS_URI"),
            ("postgres", "/run/postgresql", "/run/pw"),
            ("mongo", "", "ERP_PW"),
            ("mongo", "", "AT@h"),
            ("sqlite", "", "/srv/other.db"),
        ] {
            assert!(
                !permits(db_type, host, reference),
                "{db_type} {host} {reference}"
            );
        }
    }
}
