//! CoreMCP's four commands, each a call to the gateway. No I/O.

use std::fmt::Write;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::sync::Meanings;
use crate::error::{Error, Kind, Result};
use crate::gateway::{Access, Call, Caller, Query};
use crate::json;
use crate::mcp::{Object, cut_echo};
use crate::query::Params;
use crate::rows::Layout;
use crate::rows::quote;
use crate::runtime;
use crate::transport::relay::envelope;

/// How long `list_sources` waits to learn whether a source answers.
const STATUS_TIME: Duration = Duration::from_secs(5);

pub struct Context<'a> {
    pub caller: &'a Caller,
    pub meanings: &'a Meanings,
    pub id: &'a str,
}

/// Gives the whole `response` or `error` message.
pub async fn answer(context: &Context<'_>, payload: Option<&RawValue>) -> String {
    let failed = || Err(Error::new(Kind::Internal, "rowgate failed on this command"));
    match runtime::catch_panic(run(context, payload))
        .await
        .unwrap_or_else(failed)
    {
        Ok(response) => response + "}}",
        Err(error) if error.kind == Kind::Refused => {
            envelope::error(context.id, &format!("query validation failed: {error}"))
        }
        Err(error) => envelope::error(context.id, &error.to_string()),
    }
}

async fn run(context: &Context<'_>, payload: Option<&RawValue>) -> Result<String> {
    let command = payload
        .map_or(Some(Object::default()), envelope::fields)
        .ok_or_else(|| invalid("not an object"))?;
    let text = |key| match command.get(key) {
        Some(_) => command
            .string(key)
            .ok_or_else(|| invalid(&format!("{key} must be a string"))),
        None => Ok("".into()),
    };
    let (kind, source, sql) = (text("command_type")?, text("source")?, text("query")?);
    // A relay asks this on a timer, and it touches no database.
    if kind == "health_check" {
        let (sources, now) = (context.caller.sources().count(), envelope::now());
        let figures = serde_json::to_string(&context.caller.figures()).unwrap_or_default();
        let data = format!(
            r#"{{"sources":{sources},"status":"healthy","timestamp":{now},"metrics":{figures}}}"#
        );
        return Ok(envelope::open_response(context.id) + &data);
    }
    let caller = match &*kind {
        "list_sources" => &context.caller.clone().with_timeout(Some(STATUS_TIME)),
        _ => context.caller,
    };
    Call::audit(caller, &kind, async |call| {
        if !source.is_empty() || !sql.is_empty() {
            call.note_request(Some(&source), Some(&sql));
        }
        perform(call, context, &kind, &source, &sql, command.get("params")).await
    })
    .await
}

async fn perform(
    call: &Call<'_>,
    context: &Context<'_>,
    kind: &str,
    source: &str,
    sql: &str,
    params: Option<&RawValue>,
) -> Result<String> {
    match kind {
        "run_sql" if source.is_empty() => {
            Err(Error::invalid("source name is required for SQL execution"))
        }
        "run_sql" if sql.is_empty() => Err(Error::invalid("query is required for SQL execution")),
        "run_sql" => {
            let params = params.map(Params::from_json).transpose();
            let params = params
                .map_err(|error| invalid(&error.message))?
                .unwrap_or_default();
            run_sql(context, open(call, source)?, sql, params).await
        }
        "get_schema" if source.is_empty() => Err(Error::invalid(
            "source name is required for schema retrieval",
        )),
        "get_schema" => get_schema(context, open(call, source)?).await,
        "list_sources" => Ok(list_sources(call, context).await),
        other => Err(Error::invalid(format!(
            "unknown command type: {}",
            cut_echo(other)
        ))),
    }
}

fn invalid(detail: &str) -> Error {
    Error::invalid(format!("Invalid command payload: {detail}"))
}

fn open<'a>(call: &'a Call<'a>, name: &str) -> Result<Access<'a>> {
    if !call
        .caller()
        .sources()
        .any(|policy| policy.config().name == name)
    {
        return Err(Error::invalid(format!(
            "source not found: {}",
            cut_echo(name)
        )));
    }
    Access::open(call, Some(name))
}

async fn run_sql(
    context: &Context<'_>,
    access: Access<'_>,
    sql: &str,
    params: Params,
) -> Result<String> {
    let started = Instant::now();
    let access = access.with_max_result_bytes(context.caller.config().relay.max_result_bytes);
    let source = &access.config().name;
    let query = Query {
        sql,
        params,
        layout: Layout::Objects,
        ..Query::default()
    };
    let result = access.read(query).await?.into_result();
    let columns = json::to_string(&result.columns);
    let age = match json::to_string(&result.remarks).trim_matches(['{', '}']) {
        "" => String::new(),
        members => format!(",{members}"),
    };
    let rows = result.rows().0;
    let note = &result.note;
    let mut out = envelope::open_response(context.id);
    let _ = write!(
        out,
        r#"{{"data":{{"Columns":{columns},"Rows":{rows}}}{age}"#
    );
    if let Some(note) = note {
        let _ = write!(out, r#","truncated":true,"note":{}"#, quote(&note));
    }
    Ok(closed(out, "execution_time", started, source))
}

async fn get_schema(context: &Context<'_>, access: Access<'_>) -> Result<String> {
    let started = Instant::now();
    let source = &*access.config().name;
    let opening = envelope::open_response(context.id) + r#"{"schema":"#;
    let mut out = super::schema::export_tables(&access, opening).await?;
    if let Some(meanings) = context.meanings.get(source) {
        out.extend([r#","semantic_context":"#, meanings.get()]);
    }
    Ok(closed(out, "retrieval_time", started, source))
}

fn closed(mut data: String, time_key: &str, started: Instant, source: &str) -> String {
    let (time, source, now) = (
        started.elapsed().as_millis(),
        quote(source),
        envelope::now(),
    );
    let _ = write!(
        data,
        r#","{time_key}":{time},"source":{source},"timestamp":{now}}}"#
    );
    data
}

async fn list_sources(call: &Call<'_>, context: &Context<'_>) -> String {
    let entries = runtime::join_all(call.caller().sources().map(async |policy| {
        let source = policy.config();
        let status = match Access::inspect(call, &source.name).await {
            Ok(_) => r#""connected""#.into(),
            Err(error) if error.kind == Kind::Timeout => r#""busy""#.into(),
            Err(error) => format!(
                r#""disconnected","error":{}"#,
                quote(cut_echo(&error.to_string()))
            ),
        };
        format!(r#"{{"name":{},"status":{status}}}"#, quote(&source.name))
    }))
    .await;
    // The call is about no single source.
    call.forget_source();
    format!(
        r#"{}{{"count":{},"sources":[{}]}}"#,
        envelope::open_response(context.id),
        entries.len(),
        entries.join(",")
    )
}
