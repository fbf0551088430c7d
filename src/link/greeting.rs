//! What each end tells the other of itself: a box in its login, and a relay in the `hello` that accepts it.

use serde::{Deserialize, Serialize};

use super::lenient::{read_list, read_number, read_variant};
use crate::mcp::Object;

/// The version of the protocol that this release speaks. A peer that names none has version 0.
const PROTOCOL: u32 = 1;
const MOST_CAPABILITIES: usize = 256;

/// A peer's version of the protocol, and what it can do beyond CoreMCP's messages.
///
/// Only the capabilities decide what is sent, so that any two versions get along.
#[derive(Default, Serialize)]
pub struct Greeting {
    protocol: u32,
    capabilities: Vec<Capability>,
}

/// One addition to the protocol. Its name on the wire never changes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    /// The box's `query_database` takes `offset`. One without this would give the first page again.
    QueryOffset,
    /// The box can put a [`Summary`](super::Summary) beside a reply, or the relay wants one there.
    Summary,
}

impl Greeting {
    pub fn of_this_box() -> Self {
        Self {
            protocol: PROTOCOL,
            capabilities: vec![Capability::QueryOffset, Capability::Summary],
        }
    }

    #[cfg(feature = "hub")]
    pub fn of_this_hub() -> Self {
        Self {
            protocol: PROTOCOL,
            capabilities: vec![Capability::Summary],
        }
    }

    /// Reads the payload of `auth` or `hello`, and passes over the capabilities that this release does not know.
    pub fn read(payload: &Object<'_>) -> Self {
        let names = payload
            .get("capabilities")
            .and_then(|list| read_list(list, MOST_CAPABILITIES))
            .unwrap_or_default();
        Self {
            protocol: read_number(payload, "protocol").unwrap_or_default(),
            capabilities: names.into_iter().filter_map(read_variant).collect(),
        }
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
