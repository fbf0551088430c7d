//! JSON-RPC replies. Each is written once, and keeps beside its text what a transport needs to know of it.

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;

use super::object::read_string;
use crate::error::Kind;
use crate::json::{self, Encoded};
use crate::rows::ColumnType;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const UNKNOWN_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const UNKNOWN_RESOURCE: i32 = -32002;
#[cfg(feature = "http")]
pub const HEADER_MISMATCH: i32 = -32020;
pub const UNSUPPORTED_VERSION: i32 = -32022;

/// A whole reply, or a batch of them.
pub struct Reply {
    pub json: String,
    /// The code of a JSON-RPC error, from which HTTP takes its status.
    #[cfg(feature = "http")]
    pub fault_code: Option<i32>,
    /// Given for the result of a tool.
    pub summary: Option<Summary>,
}

/// How a tool call ended, for a reader that passes the answer on without looking into it.
#[derive(Clone, Default)]
pub struct Summary {
    /// The kind of the error, if the call failed.
    pub error: Option<Kind>,
    /// The rows that were returned, or changed.
    pub rows: Option<u64>,
    pub column_types: Vec<ColumnType>,
}

/// A request's id: a string or an integer, as the JSON text that it arrived in.
#[derive(Clone, Copy, Serialize)]
pub struct Id<'a>(&'a RawValue);

/// A JSON-RPC error.
#[derive(Serialize)]
pub struct Fault {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
}

/// A reply as it goes on the wire. It has either a result or an error.
#[derive(Serialize)]
struct Message<'a, T> {
    jsonrpc: &'static str,
    /// An unreadable id is left out: the schemas and the TypeScript clients reject `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Id<'a>>,
    #[serde(flatten)]
    body: Body<'a, T>,
}

/// The member that follows a reply's id.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body<'a, T> {
    Result(T),
    Error(&'a Fault),
}

impl Reply {
    pub fn result(id: Id<'_>, result: &impl Serialize) -> Self {
        Self::write(Some(id), Body::Result(result))
    }

    pub(super) fn batch(replies: &[Self]) -> Self {
        let items: Vec<_> = replies.iter().map(|reply| Encoded(&reply.json)).collect();
        Self {
            json: json::to_string(&items),
            #[cfg(feature = "http")]
            fault_code: None,
            summary: None,
        }
    }

    fn write<T: Serialize>(id: Option<Id<'_>>, body: Body<'_, T>) -> Self {
        Self {
            #[cfg(feature = "http")]
            fault_code: match body {
                Body::Result(_) => None,
                Body::Error(fault) => Some(fault.code),
            },
            json: json::to_string(&Message {
                jsonrpc: "2.0",
                id,
                body,
            }),
            summary: None,
        }
    }
}

impl<'a> Id<'a> {
    /// `None` for a value that is neither a string nor an integer.
    pub fn new(value: &'a RawValue) -> Option<Self> {
        let digits = value.get().trim_start_matches('-');
        let is_integer = digits.bytes().all(|byte| byte.is_ascii_digit());
        (is_integer || value.get().starts_with('"')).then_some(Self(value))
    }

    /// A text that is the same for every spelling of one id, and differs between `7` and `"7"`.
    pub fn key(self) -> String {
        match read_string(self.0) {
            Some(text) => format!("\"{text}"),
            None => self.0.get().into(),
        }
    }
}

impl Fault {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    pub fn internal(cause: &dyn fmt::Display) -> Self {
        Self::new(INTERNAL_ERROR, cause.to_string())
    }

    /// Reads the `error` of a peer's reply.
    #[cfg(feature = "hub")]
    pub fn read(json: &RawValue) -> Option<Self> {
        let error = super::object::Object::new(json)?;
        Some(Self {
            code: error.get("code")?.get().parse().ok()?,
            message: error.string("message")?.into_owned(),
            data: error.get("data").map(RawValue::to_owned),
        })
    }

    pub fn with_data(self, data: &impl Serialize) -> Self {
        Self {
            data: RawValue::from_string(json::to_string(data)).ok(),
            ..self
        }
    }

    pub fn reply(&self, id: Option<Id<'_>>) -> Reply {
        Reply::write::<()>(id, Body::Error(self))
    }
}
