//! What a hub sends. Each function gives one whole message.

use serde::Serialize;

use super::envelope::MessageType;
use super::greeting::Greeting;
use crate::gateway::Identity;
use crate::json;
use crate::mcp::Revision;

/// A JSON-RPC request that a hub makes for one of its clients.
pub struct Request<'a, P> {
    /// Its patterns are of the agent's own source names.
    pub client: &'a Identity,
    pub revision: Revision,
    pub method: &'a str,
    pub params: &'a P,
}

/// A message as it goes on the wire.
#[derive(Serialize)]
struct Message<'a, P> {
    /// Only a message that is due an answer has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(rename = "type")]
    message_type: MessageType,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<Client<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<&'static str>,
    payload: P,
}

/// The `client` of a message.
#[derive(Serialize)]
struct Client<'a> {
    name: &'a str,
    sources: &'a [String],
}

/// The payload of an `mcp` message: a request, or without an id a notification.
#[derive(Serialize)]
struct JsonRpc<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    method: &'a str,
    params: P,
}

/// The `params` of `notifications/cancelled`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    request_id: u64,
}

/// The payload of a `command` that takes no arguments.
#[derive(Serialize)]
struct Command {
    command_type: &'static str,
}

/// An empty payload.
#[derive(Serialize)]
struct Empty {}

/// Writes the hub's greeting, which tells a box that its login was accepted.
pub fn write_hello() -> String {
    let greeting = Greeting::of_this_hub();
    json::to_string(&Message::new(MessageType::Hello, greeting))
}

pub fn write_watch_catalog() -> String {
    json::to_string(&Message::new(MessageType::WatchCatalog, Empty {}))
}

/// With a client, the figures in the answer name only that client's sources.
pub fn write_health_check(id: u64, client: Option<&Identity>) -> String {
    let command = Command {
        command_type: "health_check",
    };
    json::to_string(&Message {
        id: Some(id.to_string()),
        client: client.map(Client::from),
        ..Message::new(MessageType::Command, command)
    })
}

/// The envelope and the request in it both get `id`.
pub fn write_request(id: u64, request: &Request<'_, impl Serialize>) -> String {
    let payload = JsonRpc {
        jsonrpc: "2.0",
        id: Some(id),
        method: request.method,
        params: request.params,
    };
    json::to_string(&Message {
        id: Some(id.to_string()),
        client: Some(request.client.into()),
        revision: Some(request.revision.name()),
        ..Message::new(MessageType::Mcp, payload)
    })
}

pub fn write_cancellation(request_id: u64, client: &Identity) -> String {
    let payload = JsonRpc {
        jsonrpc: "2.0",
        id: None,
        method: "notifications/cancelled",
        params: Cancellation { request_id },
    };
    json::to_string(&Message {
        client: Some(client.into()),
        ..Message::new(MessageType::Mcp, payload)
    })
}

impl<P> Message<'_, P> {
    fn new(message_type: MessageType, payload: P) -> Self {
        Self {
            id: None,
            message_type,
            client: None,
            revision: None,
            payload,
        }
    }
}

impl<'a> From<&'a Identity> for Client<'a> {
    fn from(identity: &'a Identity) -> Self {
        Self {
            name: &identity.name,
            sources: &identity.sources,
        }
    }
}
