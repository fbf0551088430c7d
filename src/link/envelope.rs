//! What stands around the payload of every message, as either end reads it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::lenient::{read_list, read_object, read_variant};
use crate::gateway::Identity;
use crate::mcp::{Object, Revision};

/// An id is repeated in the answer, so it must not be able to outgrow one.
const LONGEST_ID: usize = 256;
const LONGEST_CLIENT_NAME: usize = 256;
const MOST_PATTERNS: usize = 1024;

/// The `type` of a message.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageType {
    // From an agent.
    Auth,
    Heartbeat,
    Catalog,
    Response,
    Error,
    // From a relay.
    Hello,
    Ping,
    WatchCatalog,
    Command,
    ConfigSync,
    // From either.
    Mcp,
}

/// A message that has arrived, with its payload not yet parsed.
pub struct Envelope<'a> {
    pub id: Cow<'a, str>,
    pub message_type: MessageType,
    pub payload: Option<&'a RawValue>,
    members: Object<'a>,
}

impl<'a> Envelope<'a> {
    /// Gives `None` for a message to pass over: one that is no JSON object, or has an unknown type or too long an id.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let members = serde_json::from_slice::<Object>(bytes).ok()?.in_any_case();
        // An id that is no string, such as a number, stands for its JSON text.
        let id = match members.get("id") {
            Some(json) => members.string("id").unwrap_or(json.get().into()),
            None => Cow::default(),
        };
        if id.len() > LONGEST_ID {
            return None;
        }
        Some(Self {
            id,
            message_type: read_variant(members.get("type")?)?,
            payload: members.get("payload"),
            members,
        })
    }

    /// The members of the payload, of which there are none if it is no object.
    pub fn read_payload(&self) -> Object<'a> {
        self.payload.and_then(read_object).unwrap_or_default()
    }

    /// The client that the relay speaks for, if it names one. One that cannot be read has no name and no source.
    pub fn read_client(&self) -> Option<Identity> {
        let client = read_object(self.members.get("client")?).unwrap_or_default();
        let name = client.string("name").unwrap_or_default();
        let sources = client
            .get("sources")
            .and_then(|list| read_list(list, MOST_PATTERNS));
        Some(match sources {
            // A long name is not cut to fit, since two names could then become one.
            Some(sources) if name.len() <= LONGEST_CLIENT_NAME => Identity {
                name: name.into_owned(),
                sources,
            },
            _ => Identity {
                name: String::new(),
                sources: Vec::new(),
            },
        })
    }

    /// The revision of MCP that the payload is in, from a relay that keeps the handshakes itself.
    pub fn read_revision(&self) -> Option<Revision> {
        Revision::named(&self.members.string("revision")?)
    }

    /// The bytes that the message's call keeps while it waits.
    pub fn held_bytes(&self) -> usize {
        let parts = [self.payload, self.members.get("client")];
        parts.iter().flatten().map(|part| part.get().len()).sum()
    }

    /// The id of the message that this one answers, if it is an answer.
    #[cfg(feature = "hub")]
    pub fn read_answered_id(&self) -> Option<Cow<'a, str>> {
        match self.message_type {
            MessageType::Mcp => self.members.string("reply_to"),
            MessageType::Response | MessageType::Error => self.read_payload().string("command_id"),
            _ => None,
        }
    }

    /// What stands beside a JSON-RPC reply. It is empty if nothing does.
    #[cfg(feature = "hub")]
    pub fn read_summary(&self) -> super::summary::Summary {
        let members = self.members.get("summary").and_then(read_object);
        super::summary::Summary::read(&members.unwrap_or_default())
    }
}
