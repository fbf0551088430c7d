//! CoreMCP's four commands, each a call to the gateway. No I/O.

use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::abbreviation::PLACEHOLDER;
use super::payloads::{Command, Data, Rows, SourceState, Status};
use super::schema;
use super::sync::SemanticContexts;
use crate::error::{Error, Kind, Result};
use crate::gateway::{Access, Call, Caller, Query};
use crate::link::to_relay::{self, unix_seconds};
use crate::mcp::cut_echo;
use crate::rows::Layout;
use crate::runtime;

/// How long `list_sources` waits to learn whether a source answers.
const STATUS_TIME: Duration = Duration::from_secs(5);

/// Answers one command, for one caller.
pub struct Responder<'a> {
    pub caller: &'a Caller,
    pub semantic_contexts: &'a SemanticContexts,
    pub command_id: &'a str,
}

impl Responder<'_> {
    /// Gives the whole `response` or `error` message. It must pass
    /// [`take_spelled_out`](super::abbreviation::take_spelled_out) on its way out.
    pub async fn answer(&self, payload: Option<&RawValue>) -> String {
        let problem = match runtime::catch_panic(self.run(payload)).await {
            Some(Ok(response)) => return response,
            Some(Err(error)) if error.kind == Kind::Refused => {
                format!("query validation failed: {error}")
            }
            Some(Err(error)) => error.to_string(),
            None => "rowgate failed on this command".into(),
        };
        to_relay::write_error(self.command_id, &problem)
    }

    async fn run(&self, payload: Option<&RawValue>) -> Result<String> {
        let command = Command::read(payload)?;
        let command_type = &*command.command_type;
        let caller = match command_type {
            // A relay asks this on a timer and it touches no database, so it gets no audit line.
            "health_check" => return Ok(self.check_health()),
            "list_sources" => &self.caller.clone().with_timeout(Some(STATUS_TIME)),
            _ => self.caller,
        };
        Call::audit(caller, command_type, async |call| {
            if !command.source.is_empty() || !command.query.is_empty() {
                call.note_request(Some(&command.source), Some(&command.query));
            }
            match command_type {
                "run_sql" => self.run_sql(call, &command).await,
                "get_schema" => self.get_schema(call, &command.source).await,
                "list_sources" => Ok(self.list_sources(call).await),
                other => Err(Error::invalid(format!(
                    "unknown command type: {}",
                    cut_echo(other)
                ))),
            }
        })
        .await
    }

    fn check_health(&self) -> String {
        self.respond(&Data::HealthCheck {
            sources: self.caller.sources().count(),
            status: "healthy",
            timestamp: unix_seconds(),
            metrics: &self.caller.figures(),
        })
    }

    async fn run_sql(&self, call: &Call<'_>, command: &Command<'_>) -> Result<String> {
        if command.source.is_empty() {
            return Err(Error::invalid("source name is required for SQL execution"));
        }
        if command.query.is_empty() {
            return Err(Error::invalid("query is required for SQL execution"));
        }
        let query = Query {
            sql: &command.query,
            params: command.read_params()?,
            layout: Layout::Objects,
            ..Query::default()
        };
        let max_bytes = self.caller.config().relay.max_result_bytes;
        let access = open_source(call, &command.source)?.with_max_result_bytes(max_bytes);
        let started = Instant::now();
        let result = access.read(query).await?.into_result();
        Ok(self.respond(&Data::RunSql {
            data: Rows {
                columns: &result.columns,
                rows: result.rows(),
            },
            remarks: &result.remarks,
            truncated: result.note.is_some(),
            note: result.note.as_deref(),
            execution_time: started.elapsed().as_millis() as u64,
            source: &command.source,
            timestamp: unix_seconds(),
        }))
    }

    async fn get_schema(&self, call: &Call<'_>, source: &str) -> Result<String> {
        if source.is_empty() {
            return Err(Error::invalid(
                "source name is required for schema retrieval",
            ));
        }
        let access = open_source(call, source)?;
        let started = Instant::now();
        let tables = schema::export_tables(&access).await?;
        let response = self.respond(&Data::GetSchema {
            schema: PLACEHOLDER,
            semantic_context: self.semantic_contexts.get(source).map(Box::as_ref),
            retrieval_time: started.elapsed().as_millis() as u64,
            source,
            timestamp: unix_seconds(),
        });
        Ok(tables.put_into(&response))
    }

    async fn list_sources(&self, call: &Call<'_>) -> String {
        call.forget_source();
        let sources = call.caller().sources();
        let attempts = sources.map(|policy| try_source(call, &policy.config().name));
        let states = runtime::join_all(attempts).await;
        self.respond(&Data::ListSources {
            count: states.len(),
            sources: &states,
        })
    }

    fn respond(&self, data: &Data<'_>) -> String {
        to_relay::write_response(self.command_id, data)
    }
}

/// Opens the source with exactly this name, or fails in CoreMCP's words.
fn open_source<'a>(call: &'a Call<'a>, name: &str) -> Result<Access<'a>> {
    let mut sources = call.caller().sources();
    if !sources.any(|policy| policy.config().name == name) {
        return Err(Error::invalid(format!(
            "source not found: {}",
            cut_echo(name)
        )));
    }
    Access::open(call, Some(name))
}

async fn try_source<'a>(call: &Call<'_>, name: &'a str) -> SourceState<'a> {
    let (status, error) = match Access::inspect(call, name).await {
        Ok(_) => (Status::Connected, None),
        Err(error) if error.kind == Kind::Timeout => (Status::Busy, None),
        Err(error) => (Status::Disconnected, Some(error.to_string())),
    };
    SourceState {
        name,
        status,
        error: error.map(|text| cut_echo(&text).into()),
    }
}
