//! What a box sends. Each function gives one whole message.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::catalog::Catalog;
use super::envelope::MessageType;
use super::greeting::Greeting;
use super::summary::Summary;
use crate::json::{self, Encoded};

/// The words of [`ErrorKind::Busy`](super::ErrorKind::Busy). Released hubs know it by them, so they must not change.
pub const BUSY: &str = "the agent is busy: too many calls are waiting. Try again shortly";

/// The payload of `auth`. It has no `Debug`, since it holds the token.
#[derive(Serialize)]
pub struct Login {
    pub token: String,
    pub agent_id: String,
    /// The version of the program.
    pub version: String,
    pub hostname: String,
    #[serde(flatten)]
    pub greeting: Greeting,
}

/// A message as it goes on the wire.
#[derive(Serialize)]
struct Message<'a, P> {
    id: String,
    #[serde(rename = "type")]
    message_type: MessageType,
    timestamp: u64,
    /// It comes early, since a hub keeps only the start of a message that is too long, and needs the reply's id.
    payload: P,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'a Summary>,
}

/// Every payload but that of a `response`. They are one type so that the binary has one copy of the writer.
#[derive(Serialize)]
#[serde(untagged)]
enum Payload<'a> {
    Login(&'a Login),
    Heartbeat {
        sources: usize,
        timestamp: u64,
    },
    Alive {
        status: &'static str,
    },
    Catalog(&'a Catalog),
    Failure {
        command_id: &'a str,
        success: bool,
        error: &'a str,
    },
    JsonRpc(Encoded<'a>),
}

/// The payload of a `response`.
#[derive(Serialize)]
struct Success<'a, D> {
    command_id: &'a str,
    success: bool,
    data: &'a D,
}

pub fn write_login(login: &Login) -> String {
    write(MessageType::Auth, Payload::Login(login))
}

pub fn write_heartbeat(sources: usize) -> String {
    let timestamp = unix_seconds();
    write(
        MessageType::Heartbeat,
        Payload::Heartbeat { sources, timestamp },
    )
}

/// Writes the answer to a `ping`.
pub fn write_alive() -> String {
    write(MessageType::Heartbeat, Payload::Alive { status: "alive" })
}

pub fn write_catalog(catalog: &Catalog) -> String {
    write(MessageType::Catalog, Payload::Catalog(catalog))
}

/// Writes the answer to a command that succeeded.
pub fn write_response(command_id: &str, data: &impl Serialize) -> String {
    let payload = Success {
        command_id,
        success: true,
        data,
    };
    write(MessageType::Response, payload)
}

/// Writes the answer to a command that failed.
pub fn write_error(command_id: &str, error: &str) -> String {
    let payload = Payload::Failure {
        command_id,
        success: false,
        error,
    };
    write(MessageType::Error, payload)
}

/// Writes the answer to an `mcp` message. Give a summary only if the relay's greeting has asked for it.
pub fn write_mcp_reply(reply_to: &str, reply: Encoded<'_>, summary: Option<&Summary>) -> String {
    json::to_string(&Message {
        reply_to: Some(reply_to),
        summary,
        ..Message::new(MessageType::Mcp, Payload::JsonRpc(reply))
    })
}

/// The time as every `timestamp` has it.
pub fn unix_seconds() -> u64 {
    since_epoch().as_secs()
}

impl Login {
    /// Reads the payload of `auth`. A member that is missing is empty.
    #[cfg(feature = "hub")]
    pub fn read(payload: &crate::mcp::Object<'_>) -> Self {
        let read_text = |key| payload.string(key).unwrap_or_default().into_owned();
        Self {
            token: read_text("token"),
            agent_id: read_text("agent_id"),
            version: read_text("version"),
            hostname: read_text("hostname"),
            greeting: Greeting::read(payload),
        }
    }
}

impl<P> Message<'_, P> {
    fn new(message_type: MessageType, payload: P) -> Self {
        Self {
            id: make_id(),
            message_type,
            timestamp: unix_seconds(),
            payload,
            reply_to: None,
            summary: None,
        }
    }
}

fn write(message_type: MessageType, payload: impl Serialize) -> String {
    json::to_string(&Message::new(message_type, payload))
}

/// Ids are the time in nanoseconds, kept distinct where the clock is coarse or is set back.
fn make_id() -> String {
    thread_local!(static LAST_ID: Cell<u128> = const { Cell::new(0) });
    let id = since_epoch().as_nanos().max(LAST_ID.get() + 1);
    LAST_ID.set(id);
    id.to_string()
}

fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}
