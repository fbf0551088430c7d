//! What CoreMCP's commands hold, and the `data` of their responses.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::gateway::Figures;
use crate::json::{self, Encoded};
use crate::link::lenient::read_object;
use crate::mcp::Object;
use crate::query::Params;
use crate::rows::Remarks;

/// The payload of a `command`. A text that is missing is empty.
pub struct Command<'a> {
    pub command_type: Cow<'a, str>,
    pub source: Cow<'a, str>,
    pub query: Cow<'a, str>,
    params: Option<&'a RawValue>,
}

/// The `data` of a response. Durations are in milliseconds.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Data<'a> {
    RunSql {
        data: Rows<'a>,
        #[serde(flatten)]
        remarks: &'a Remarks,
        #[serde(skip_serializing_if = "json::is_default")]
        truncated: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<&'a str>,
        execution_time: u64,
        source: &'a str,
        timestamp: u64,
    },
    GetSchema {
        schema: Encoded<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        semantic_context: Option<&'a RawValue>,
        retrieval_time: u64,
        source: &'a str,
        timestamp: u64,
    },
    ListSources {
        count: usize,
        sources: &'a [SourceState<'a>],
    },
    HealthCheck {
        sources: usize,
        status: &'static str,
        timestamp: u64,
        metrics: &'a Figures,
    },
}

/// The inner `data` of `run_sql`, which has each row as an object.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Rows<'a> {
    pub columns: &'a [String],
    pub rows: Encoded<'a>,
}

/// An item of the `sources` of `list_sources`.
#[derive(Serialize)]
pub struct SourceState<'a> {
    pub name: &'a str,
    pub status: Status,
    /// Why the source is disconnected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What came of trying a source.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Connected,
    Disconnected,
    /// It did not answer in time, as when other calls hold every connection.
    Busy,
}

impl<'a> Command<'a> {
    pub fn read(payload: Option<&'a RawValue>) -> Result<Self> {
        let members = match payload {
            Some(json) => read_object(json).ok_or_else(|| refuse_payload("not an object"))?,
            None => Object::default(),
        };
        let read_text = |key| match members.get(key) {
            Some(_) => members
                .string(key)
                .ok_or_else(|| refuse_payload(&format!("{key} must be a string"))),
            None => Ok(Cow::default()),
        };
        Ok(Self {
            command_type: read_text("command_type")?,
            source: read_text("source")?,
            query: read_text("query")?,
            params: members.get("params"),
        })
    }

    /// Only `run_sql` reads the parameters, so bad ones fail no other command.
    pub fn read_params(&self) -> Result<Params> {
        match self.params {
            Some(json) => Params::from_json(json).map_err(|error| refuse_payload(&error.message)),
            None => Ok(Params::default()),
        }
    }
}

fn refuse_payload(detail: &str) -> Error {
    Error::invalid(format!("Invalid command payload: {detail}"))
}
