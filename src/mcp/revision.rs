//! The five revisions of the protocol, and how a request says which it speaks.

use std::borrow::Cow;

use serde::Serialize;

use super::codec::{Request, cut_echo};
use super::object::Object;
use super::reply::{Fault, INVALID_PARAMS, UNSUPPORTED_VERSION};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// A revision of MCP. Later ones compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    /// No handshake: each request describes itself.
    Modern,
}

/// The `data` of the fault for an unsupported version.
#[derive(Serialize)]
struct Versions<'a> {
    supported: [&'static str; 1],
    requested: &'a str,
}

impl Revision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Nov2024,
            Self::Mar2025,
            Self::Jun2025,
            Self::Nov2025,
            Self::Modern,
        ];
        all.into_iter().find(|revision| revision.name() == name)
    }

    /// The answer to `initialize`: the revision asked for, or else the newest that has a handshake.
    pub fn negotiate(requested: &str) -> Self {
        Self::named(requested)
            .unwrap_or(Self::Nov2025)
            .min(Self::Nov2025)
    }

    /// `Some` if the request describes itself, in which case no earlier state applies to it.
    pub fn declared_by(request: &Request<'_>) -> Result<Option<Self>, Fault> {
        match Self::version_declared_by(request)? {
            Some(version) if version != Self::Modern.name() => Err(Self::unsupported(&version)),
            version => Ok(version.map(|_| Self::Modern)),
        }
    }

    pub fn version_declared_by<'a>(request: &Request<'a>) -> Result<Option<Cow<'a, str>>, Fault> {
        let meta = request
            .params
            .get("_meta")
            .and_then(Object::new)
            .unwrap_or_default();
        if meta.get(VERSION_KEY).is_none() && request.method != "server/discover" {
            return Ok(None);
        }
        let version = meta
            .get(CAPABILITIES_KEY)
            .and_then(Object::new)
            .and(meta.string(VERSION_KEY));
        version.map(Some).ok_or_else(Self::missing_meta)
    }

    pub fn missing_meta() -> Fault {
        let message = format!(
            "params._meta needs {VERSION_KEY} (a string) and {CAPABILITIES_KEY} (an object)"
        );
        Fault::new(INVALID_PARAMS, message)
    }

    pub fn unsupported(version: &str) -> Fault {
        let data = Versions {
            supported: [Self::Modern.name()],
            requested: cut_echo(version),
        };
        Fault::new(UNSUPPORTED_VERSION, "unsupported protocol version").with_data(&data)
    }
}
