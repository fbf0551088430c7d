//! The messages of the relay link as types, for both of its ends. No I/O.
//!
//! docs/relay-protocol.md describes them on the wire. CoreMCP's relay and released boxes and hubs speak it too, so
//! every addition keeps to two rules: a reader passes over what it does not know, and a box sends nothing new, beyond
//! members of its login, to a relay whose [`Greeting`] has not asked for it.

mod catalog;
mod envelope;
mod greeting;
pub mod lenient;
#[cfg(feature = "hub")]
pub mod released_box;
mod summary;
#[cfg(feature = "hub")]
pub mod to_agent;
pub mod to_relay;
#[cfg(feature = "hub")]
pub mod too_long;

pub use catalog::Catalog;
#[cfg(feature = "hub")]
pub use catalog::CatalogSource;
pub use envelope::{Envelope, MessageType};
pub use greeting::{Capability, Greeting};
pub use summary::{ErrorKind, Summary};

/// The header that holds the agent's id, so that a proxy can pick among several hubs.
pub const AGENT_HEADER: &str = "x-agent-id";
/// The close code for a link whose id has logged in again.
pub const REPLACED: u16 = 4409;
