//! `db_add_database` and `db_remove_database`

use std::borrow::Cow;

use serde::Serialize;

use super::common::{self, READS};
use crate::compat::aliases::store::{NewAlias, Policy, Store};
use crate::error::{Error, Result};
use crate::gateway::Caller;
use crate::mcp::tools::ValueType::{Integer, Text};
use crate::mcp::tools::{Answer, Argument, Arguments, Family, Hints, Invocation, Role, Tool};

/// Keeps a status line or an error that repeats an argument within the smallest `max_result_bytes`.
const MAX_ALIAS_BYTES: usize = 64;

const ALIAS: Argument = Argument::required("alias", Text, "").with_role(Role::Source);

pub static ADD_DATABASE: Tool = Tool {
    name: "db_add_database",
    description: "Add or replace an alias. Its secret is named by a variable or a file that the operator has \
        permitted. A SQL server needs host, port, user, dbname and a password; mongo needs dbname and a URI.",
    arguments: &[
        ALIAS,
        Argument::required(
            "db_type",
            Text,
            "postgres, mysql, oracle, mongo, mssql, firebird or sqlite",
        ),
        Argument::optional("host", Text, ""),
        Argument::optional("port", Integer, ""),
        Argument::optional("user", Text, ""),
        Argument::optional(
            "dbname",
            Text,
            "The database, Oracle service or SQLite path",
        ),
        Argument::optional("password_env", Text, ""),
        Argument::optional("password_file", Text, ""),
        Argument::optional("uri_env", Text, ""),
        Argument::optional("uri_file", Text, ""),
    ],
    hints: Hints {
        read_only: false,
        ..READS
    },
    family: Family::Aliases { is_offered },
    run: Some(|it| Box::pin(async { report(&ADD_DATABASE, it, add(&it.arguments).await) })),
};

pub static REMOVE_DATABASE: Tool = Tool {
    name: "db_remove_database",
    description: "Remove an alias. The database itself is not touched.",
    arguments: &[ALIAS],
    hints: Hints {
        read_only: false,
        destructive: Some(true),
        ..READS
    },
    family: Family::Aliases { is_offered },
    run: Some(|it| Box::pin(async { report(&REMOVE_DATABASE, it, remove(&it.arguments).await) })),
};

/// The result of either tool.
#[derive(Serialize)]
struct Done {
    status: String,
}

/// A client that may use only some sources must not be able to make others. Nor may an agent give a restricted
/// database a second name, which the access rules do not fit.
fn is_offered(caller: &Caller) -> bool {
    let config = caller.config();
    config.server.use_aliases
        && config.access.iter().all(|rule| rule.covers_every_source())
        && caller.identity().is_none()
        && Policy::from_env().allow_admin_tools
}

fn report(tool: &Tool, invocation: &Invocation<'_>, status: Result<String>) -> Result<Answer> {
    let answer =
        status.map(|status| common::answer_with_warnings(invocation.call, Done { status }));
    common::frame(tool, invocation, answer)
}

async fn add(arguments: &Arguments<'_>) -> Result<String> {
    if ["password", "uri"]
        .iter()
        .any(|secret| arguments.0.get(secret).is_some())
    {
        return Err(Error::refused(
            "this tool takes no secret itself. Name one with password_env, password_file, uri_env or uri_file",
        ));
    }
    let text = |name| Ok::<_, Error>(arguments.text(name)?.map(Cow::into_owned));
    let new = NewAlias {
        alias: arguments.required_text("alias")?.into_owned(),
        db_type: arguments.required_text("db_type")?.into_owned(),
        host: text("host")?,
        port: arguments.integer("port")?,
        user: text("user")?,
        dbname: text("dbname")?,
        password_env: text("password_env")?,
        password_file: text("password_file")?,
        uri_env: text("uri_env")?,
        uri_file: text("uri_file")?,
        ..NewAlias::default()
    };
    if new.alias.len() > MAX_ALIAS_BYTES {
        return Err(Error::invalid(format!(
            "alias takes at most {MAX_ALIAS_BYTES} bytes"
        )));
    }
    Policy::from_env().permit_reference(&new)?;
    // The store may wait for another program's lock.
    smol::unblock(move || Store::locate()?.add(new)).await
}

async fn remove(arguments: &Arguments<'_>) -> Result<String> {
    let alias = arguments.required_text("alias")?.into_owned();
    smol::unblock(move || Store::locate()?.remove(&alias)).await
}
