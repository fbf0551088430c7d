//! custom-mcp-database's tools. Each gives JSON text, which the commands of the same names print too.

mod admin;
mod query;
mod table;

pub use query::{DEFAULT_LIMIT, Request, execute_query};
pub use table::{find, list};

use crate::compat::aliases::store::Policy;
use crate::config::SourceConfig;
use crate::error::{Error, Kind, Result};
use crate::gateway::Gateway;
use crate::mcp::{echoed, quoted};

const CUT_LIST: &str = r#","truncated":true,"note":"The rest would pass max_result_bytes.""#;

pub async fn list_collections(gateway: &Gateway, alias: &str) -> Result<String> {
    let source = source(gateway, alias)?;
    if db_type(source) != "mongo" {
        return Err(Error::invalid(format!(
            "Alias '{alias}' is not a MongoDB database."
        )));
    }
    let max_bytes = gateway.result_bytes(source);
    let names = gateway.relation_names(alias, max_bytes).await;
    let names = names
        .map_err(|error| introduced(error, &format!("Failed to list collections for '{alias}'")))?;
    Ok(bounded_list(
        gateway,
        "collections",
        names.iter().map(|name| quoted(name)).collect(),
        max_bytes,
    ))
}

/// Without a gateway, what the variables allow. With one, whatever any of its tools can change.
pub fn security_status(gateway: Option<&Gateway>) -> String {
    let Policy {
        mut readonly,
        mut allow_writes,
        mut allow_ddl,
        mut max_rows,
        ..
    } = Policy::from_env();
    if let Some(gateway) = gateway {
        if !gateway.config().server.use_aliases {
            (readonly, allow_writes, allow_ddl) = (true, false, false);
        }
        for (source, config) in gateway.sources().zip(gateway.source_configs()) {
            if config.alias.is_none() && (source.writable || source.procedures_may_write) {
                readonly = false;
                allow_writes = true;
                allow_ddl |= source.writable && config.allow_ddl;
            }
        }
        let highest_cap = gateway
            .source_configs()
            .map(|config| config.limits.max_row_limit)
            .max();
        max_rows = max_rows.min(highest_cap.unwrap_or(max_rows));
    }
    let status = format!(
        r#"{{"readonly":{readonly},"allow_writes":{allow_writes},"allow_ddl":{allow_ddl},"max_rows":{max_rows},"mongo_javascript_blocked":true}}"#
    );
    gateway.map_or_else(|| status.clone(), |gateway| warned(gateway, &status))
}

/// Puts the call's warning first in a JSON object, or in the start of one.
fn warned(gateway: &Gateway, object: &str) -> String {
    match gateway.warning() {
        Some(warning) => format!(r#"{{"warnings":[{}],{}"#, quoted(warning), &object[1..]),
        None => object.into(),
    }
}

/// Every source that the other tools take as an alias.
fn list_aliases(gateway: &Gateway, max_bytes: usize) -> String {
    let entry = |source: &SourceConfig| {
        format!(
            r#"{{"alias":{},"type":{}}}"#,
            quoted(&source.name),
            quoted(db_type(source))
        )
    };
    bounded_list(
        gateway,
        "aliases",
        gateway.source_configs().map(entry).collect(),
        max_bytes,
    )
}

fn source<'a>(gateway: &'a Gateway, alias: &str) -> Result<&'a SourceConfig> {
    gateway
        .source_configs()
        .find(|source| source.name == alias)
        .ok_or_else(|| {
            Error::invalid(format!(
                "Database alias '{}' not found in configuration.",
                echoed(alias)
            ))
        })
}

fn db_type(source: &SourceConfig) -> &str {
    match (&source.alias, source.engine_name()) {
        (Some(alias), _) => &alias.db_type,
        (None, Ok("mongodb")) => "mongo",
        (None, engine) => engine.unwrap_or("unknown"),
    }
}

/// Puts `failure` before what went wrong at the database. A refusal or a mistake in the request stands alone.
fn introduced(error: Error, failure: &str) -> Error {
    match error.kind {
        Kind::Refused | Kind::Invalid => error,
        _ => error.after(failure),
    }
}

fn bounded_list(gateway: &Gateway, key: &str, items: Vec<String>, max_bytes: usize) -> String {
    let mut text = warned(gateway, &format!(r#"{{"{key}":["#));
    for (index, item) in items.iter().enumerate() {
        if text.len() + item.len() + CUT_LIST.len() + ",]}".len() > max_bytes {
            return format!("{text}]{CUT_LIST}}}");
        }
        text.extend([if index == 0 { "" } else { "," }, item]);
    }
    text + "]}"
}
