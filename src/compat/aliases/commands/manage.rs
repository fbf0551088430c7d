//! `rowgate add-db`, `remove-db` and `list-aliases`

use argh::FromArgs;

use super::{prompt, report};
use crate::cli::Outcome;
use crate::compat::aliases::store::{DbType, NewAlias, Store};
use crate::config::Secret;
use crate::error::{Error, Result};

/// Add an alias to the store, or replace one. Given no secret, it asks for one.
#[derive(FromArgs)]
#[argh(subcommand, name = "add-db", help_triggers("-h", "--help", "help"))]
pub struct AddDb {
    /// the name that agents use
    #[argh(option)]
    alias: String,
    /// postgres, mysql, oracle, mongo, mssql, firebird or sqlite
    #[argh(option, long = "type", arg_name = "type", from_str_fn(parse_type))]
    db_type: String,
    /// the server; not for mongo or sqlite
    #[argh(option)]
    host: Option<String>,
    /// the server's port
    #[argh(option)]
    port: Option<i64>,
    /// the account
    #[argh(option)]
    user: Option<String>,
    /// the database, the Oracle service, or the path of a Firebird or SQLite file
    #[argh(option)]
    dbname: Option<String>,
    /// for mssql: disable, false, true or strict
    #[argh(option)]
    encrypt: Option<String>,
    /// the password, which is then stored as plain text
    #[argh(option)]
    password: Option<String>,
    /// the variable that holds the password
    #[argh(option)]
    password_env: Option<String>,
    /// the file that holds the password
    #[argh(option)]
    password_file: Option<String>,
    /// the MongoDB URI, which is then stored as plain text
    #[argh(option)]
    uri: Option<String>,
    /// the variable that holds the URI
    #[argh(option)]
    uri_env: Option<String>,
    /// the file that holds the URI
    #[argh(option)]
    uri_file: Option<String>,
}

/// Remove an alias from the store.
#[derive(FromArgs)]
#[argh(subcommand, name = "remove-db", help_triggers("-h", "--help", "help"))]
pub struct RemoveDb {
    /// its name
    #[argh(option)]
    alias: String,
}

/// List the aliases in the store.
#[derive(FromArgs)]
#[argh(
    subcommand,
    name = "list-aliases",
    help_triggers("-h", "--help", "help")
)]
pub struct ListAliases {}

impl AddDb {
    pub fn run(self) -> Outcome {
        report(add(NewAlias {
            alias: self.alias,
            db_type: self.db_type,
            host: self.host,
            port: self.port,
            user: self.user,
            dbname: self.dbname,
            encrypt: self.encrypt,
            password: self.password.map(Secret::new),
            password_env: self.password_env,
            password_file: self.password_file,
            uri: self.uri.map(Secret::new),
            uri_env: self.uri_env,
            uri_file: self.uri_file,
        }))
    }
}

impl RemoveDb {
    pub fn run(self) -> Outcome {
        report(Store::locate().and_then(|store| store.remove(&self.alias)))
    }
}

impl ListAliases {
    pub fn run(self) -> Outcome {
        report(
            Store::locate()
                .and_then(|store| store.list())
                .map(|aliases| {
                    let lines = aliases
                        .iter()
                        .map(|it| format!("\n  - Alias: {}, Type: {}", it.name, it.db_type));
                    match lines.collect::<String>() {
                        lines if lines.is_empty() => "No database aliases configured.".into(),
                        lines => format!("Configured database aliases:{lines}"),
                    }
                }),
        )
    }
}

fn add(mut new: NewAlias) -> Result<String> {
    new.check()?;
    if let Some(key) = new.missing_secret() {
        let (label, secret) = if key == "uri" {
            ("MongoDB URI", &mut new.uri)
        } else {
            ("Password", &mut new.password)
        };
        let question = format!("{label} for '{}': ", new.alias);
        let answer = prompt::run_interruptibly(move || prompt::ask_secret(&question));
        let none = || {
            Error::invalid(format!(
                "No {key} was given. Type it, or use --{key}-env or --{key}-file."
            ))
        };
        *secret = Some(answer.ok_or_else(none)?);
    }
    Store::locate()?.add(new)
}

fn parse_type(name: &str) -> Result<String, String> {
    DbType::named(name)
        .map(|_| name.into())
        .map_err(|error| error.message)
}
