//! `rowgate setup`

use std::num::NonZeroU16;

use argh::FromArgs;

use super::{prompt, query, report, say};
use crate::cli::{Failure, Outcome};
use crate::compat::aliases::store::{DbType, NewAlias, Store};
use crate::compat::aliases::tools::{self, Copies};
use crate::rows::Layout;

/// Add an alias by answering questions, and test it.
#[derive(FromArgs)]
#[argh(subcommand, name = "setup", help_triggers("-h", "--help", "help"))]
pub struct Setup {}

impl Setup {
    pub fn run(self) -> Outcome {
        say("Add a database connection. Press Ctrl-C to abort.\n")?;
        let answers = prompt::run_interruptibly(|| {
            let new = interview()?;
            say(&summarize(&new)).ok()?;
            Some(prompt::confirm("Save this connection?")?.then_some(new))
        });
        let new = match answers {
            None => return say("\nAborted. Nothing was saved.").and(Err(Failure::Reported)),
            Some(None) => return say("Not saved."),
            Some(Some(new)) => new,
        };
        report(Store::locate().and_then(|store| store.add(new.clone())))?;
        match prompt::run_interruptibly(|| prompt::confirm("Test the connection now?")) {
            Some(true) => test(&new),
            Some(false) => Ok(()),
            None => say(""),
        }
    }
}

fn interview() -> Option<NewAlias> {
    let alias = prompt::ask("Alias (a short name, such as prod_ro)", None)?;
    let db_type = &DbType::ALL[prompt::choose("Database type:", &DbType::ALL.map(|it| it.name))?];
    let mut new = NewAlias {
        alias,
        db_type: db_type.name.into(),
        ..NewAlias::default()
    };
    if let Some(usual) = db_type.port {
        new.host = Some(prompt::ask("Host", Some("localhost"))?);
        while new.port.is_none() {
            match prompt::ask("Port", Some(&usual.to_string()))?.parse::<NonZeroU16>() {
                Ok(port) => new.port = Some(port.get().into()),
                Err(_) => say("  (enter a number from 1 to 65535)").ok()?,
            }
        }
        new.user = Some(prompt::ask("User", None)?);
    }
    let is_file = matches!(db_type.name, "sqlite" | "firebird");
    new.dbname = Some(prompt::ask(
        if is_file {
            "Database file"
        } else {
            "Database name"
        },
        None,
    )?);
    let (label, literal, variable, file) = match db_type.secret {
        None => return Some(new),
        Some("uri") => (
            "MongoDB URI",
            &mut new.uri,
            &mut new.uri_env,
            &mut new.uri_file,
        ),
        Some(key) => (
            key,
            &mut new.password,
            &mut new.password_env,
            &mut new.password_file,
        ),
    };
    let forms = [
        "Type it now, hidden",
        "From an environment variable",
        "From a file",
    ];
    match prompt::choose(&format!("Where does the {label} come from?"), &forms)? {
        0 => {
            while literal
                .as_ref()
                .is_none_or(|secret| secret.reveal().is_empty())
            {
                *literal = Some(prompt::ask_secret(&format!("  {label} (hidden): "))?);
            }
        }
        1 => *variable = Some(prompt::ask("  Name of the variable", None)?),
        _ => *file = Some(prompt::ask("  Path of the file", None)?),
    }
    Some(new)
}

fn summarize(new: &NewAlias) -> String {
    let port = new.port.map(|port| port.to_string());
    let fields = [
        ("host", new.host.as_deref()),
        ("port", port.as_deref()),
        ("user", new.user.as_deref()),
        ("dbname", new.dbname.as_deref()),
        ("password", new.password.as_ref().map(|_| "<hidden>")),
        ("password_env", new.password_env.as_deref()),
        ("password_file", new.password_file.as_deref()),
        ("uri", new.uri.as_ref().map(|_| "<hidden>")),
        ("uri_env", new.uri_env.as_deref()),
        ("uri_file", new.uri_file.as_deref()),
    ];
    let lines: String = fields
        .iter()
        .filter_map(|(key, value)| Some(format!("\n  {key}: {}", (*value)?)))
        .collect();
    format!(
        "\nSummary:\n  alias: {}\n  type:  {}{lines}",
        new.alias, new.db_type
    )
}

fn test(new: &NewAlias) -> Outcome {
    let alias = &new.alias;
    let outcome = query::run_tool(None, "setup", async |call| {
        let query = match &*new.db_type {
            "mongo" => return tools::list_collections(call, alias, Copies::One).await,
            "oracle" => "SELECT 1 FROM DUAL",
            "firebird" => "SELECT 1 FROM RDB$DATABASE",
            _ => "SELECT 1",
        };
        let request = tools::Request {
            alias,
            query,
            params: None,
            collection: None,
            oracle_schema: None,
            limit: 1,
            layout: Layout::Objects,
            copies: Copies::One,
        };
        tools::execute_query(call, request).await
    })?;
    match outcome {
        Ok(_) => say("Connection OK."),
        Err(error) => say(&format!(
            "Connection test failed: {error}\nThe alias is saved. To mend it, run setup or add-db."
        ))
        .and(Err(Failure::Reported)),
    }
}
