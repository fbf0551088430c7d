//! `db_execute_query`: its arguments, the `MCP_DB_*` switches, and the shape of its result.

use std::fmt::Write;

use serde_json::value::RawValue;

use super::{db_type, introduced, source};
use crate::compat::aliases::placeholders::{self, Style};
use crate::compat::aliases::store::Policy;
use crate::config::SourceConfig;
use crate::error::{Error, Result};
use crate::gateway::{Executed, Gateway, Query};
use crate::mcp::quoted;
use crate::query::{self, Effects, Params};
use crate::rows::{Layout, Table};

pub const DEFAULT_LIMIT: i64 = 10;

const FAILED: &str = "Query execution failed";
const EMPTY_FILTER: &str =
    r#"{"data":[],"row_count":0,"error":"Empty queries not allowed to prevent large results"}"#;
const NO_DOCUMENTS: &str = r#"{"data":[],"row_count":0,"truncated":false}"#;
/// For the fields around the rows, with the longest numbers.
const FRAME_BYTES: usize = 112;

pub struct Request<'a> {
    pub alias: &'a str,
    /// SQL, or the JSON text of a MongoDB filter.
    pub query: &'a str,
    /// The JSON text of an object or an array.
    pub params: Option<&'a str>,
    pub collection: Option<&'a str>,
    pub oracle_schema: Option<&'a str>,
    /// Brought within 1 and `MCP_DB_MAX_ROWS`.
    pub limit: i64,
    /// One of the two that write rows as objects.
    pub layout: Layout,
}

pub async fn execute_query(gateway: &Gateway, request: Request<'_>) -> Result<String> {
    let source = source(gateway, request.alias)?;
    let limit = usize::try_from(request.limit.max(1))
        .unwrap_or(usize::MAX)
        .min(Policy::from_env().max_rows);
    let gateway =
        gateway.with_result_bytes(gateway.result_bytes(source).saturating_sub(FRAME_BYTES));
    let query = Query {
        source: Some(request.alias),
        limit: Some(limit),
        layout: request.layout,
        ..Query::default()
    };

    if db_type(source) == "mongo" {
        let Some(sql) = &find(&request)? else {
            return Ok(EMPTY_FILTER.into());
        };
        return documents(&gateway, Query { sql, ..query }).await;
    }
    let is_oracle = db_type(source) == "oracle";
    let (params, style) = params(request.params)?;
    let rewrite = |dialect, sql: &str, params: &Params| {
        placeholders::name_placeholders(dialect, sql, params, style)
    };
    let query = Query {
        sql: request.query,
        params,
        rewrite: Some(&rewrite),
        schema: request
            .oracle_schema
            .filter(|schema| is_oracle && !schema.is_empty()),
        lower_case_names: is_oracle,
        ..query
    };
    match gateway
        .execute(query, &permit)
        .await
        .map_err(|error| introduced(error, FAILED))?
    {
        Executed {
            table,
            affected: Some(affected),
            ..
        } if table.columns_json() == "[]" => Ok(format!(
            r#"{{"data":[],"row_count":{affected}{}}}"#,
            table.closing_members()
        )),
        Executed {
            table, affected, ..
        } => Ok(result(table.rows(), &table, affected)),
    }
}

async fn documents(gateway: &Gateway, find: Query<'_>) -> Result<String> {
    // This tool has no projection, sort or skip.
    let table = match gateway.query(find).await {
        Ok(table) => table.advising("The operator can raise that cap.", "Narrow the filter."),
        // To MongoDB, a collection that nothing was written to yet is empty.
        Err(Error {
            unknown_table: Some(_),
            ..
        }) => return Ok(NO_DOCUMENTS.into()),
        Err(error) => return Err(introduced(error, FAILED)),
    };
    // One that was cut or masked is a string. It stays in its row, so that `data` holds only objects.
    let documents = table.rows().map(|row| {
        let cell = row
            .strip_prefix(r#"{"document":"#)
            .and_then(|rest| rest.strip_suffix('}'));
        cell.filter(|cell| cell.starts_with('{')).unwrap_or(row)
    });
    Ok(result(documents, &table, None))
}

fn permit(source: &SourceConfig, effects: Effects) -> Result<()> {
    let Some(alias) = &source.alias else {
        return Err(Error::refused(format!(
            "this statement writes, and '{}' is not an alias. The MCP_DB_* variables open aliases only",
            source.name
        )));
    };
    let lacks = (
        effects.changes_rows && !alias.allow_writes,
        effects.changes_schema && !alias.allow_ddl,
    );
    let (blocked, switches) = match lacks {
        (false, false) => return Ok(()),
        (true, false) => ("Write statements", "MCP_DB_ALLOW_WRITES=1"),
        (false, true) => ("DDL statements", "MCP_DB_ALLOW_DDL=1"),
        (true, true) => (
            "Statements with both a write and DDL",
            "MCP_DB_ALLOW_WRITES=1 and MCP_DB_ALLOW_DDL=1",
        ),
    };
    Err(Error::refused(format!(
        "{blocked} are blocked. To allow them, set MCP_DB_READONLY=0 and {switches}."
    )))
}

fn params(json: Option<&str>) -> Result<(Params, Style)> {
    let Some(json) = json.filter(|json| !json.trim().is_empty()) else {
        return Ok((Params::default(), Style::Keyed));
    };
    let json = serde_json::from_str(json);
    placeholders::read_params(
        json.map_err(|error| Error::invalid(format!("params is not valid JSON: {error}")))?,
    )
}

/// The gateway's form of a MongoDB `find`, or `None` for an empty filter.
fn find(request: &Request<'_>) -> Result<Option<String>> {
    let invalid = |reason: &dyn std::fmt::Display| {
        Error::invalid(format!("Invalid MongoDB filter JSON: {reason}"))
    };
    let filter: &RawValue = serde_json::from_str(request.query).map_err(|error| invalid(&error))?;
    if !filter.get().starts_with('{') {
        return Err(invalid(
            &r#"it must be an object, such as {"status": "open"}"#,
        ));
    }
    if query::members(filter).is_ok_and(|members| members.is_empty()) {
        return Ok(None);
    }
    let collection = request.collection.filter(|name| !name.is_empty());
    let collection = collection
        .ok_or_else(|| Error::invalid("MongoDB query requires a 'collection' to be specified."))?;
    Ok(Some(format!(
        r#"{{"collection":{},"filter":{filter}}}"#,
        quoted(collection)
    )))
}

fn result<'a>(rows: impl Iterator<Item = &'a str>, table: &Table, affected: Option<u64>) -> String {
    let mut text = String::from(r#"{"data":["#);
    for (index, row) in rows.enumerate() {
        text.extend([if index == 0 { "" } else { "," }, row]);
    }
    let note = table.note();
    let _ = write!(
        text,
        r#"],"row_count":{},"truncated":{}"#,
        table.rows().len(),
        note.is_some()
    );
    text += &table.closing_members();
    if let Some(affected) = affected.filter(|_| note.is_some()) {
        let _ = write!(text, r#","rows_affected":{affected}"#);
    }
    // Clients know what `truncated` alone means: there are more rows than `limit`.
    if let Some(note) = note.filter(|_| !table.is_only_row_capped()) {
        let _ = write!(text, r#","note":{}"#, quoted(&note));
    }
    text + "}"
}
