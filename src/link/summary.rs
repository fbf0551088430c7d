//! How a call ended, as it travels beside a JSON-RPC reply. A relay need not look into the reply to learn it.

use serde::Serialize;

use crate::error::Kind;
use crate::mcp;
use crate::rows::ColumnType;

/// No engine gives a result with more columns than this.
#[cfg(feature = "hub")]
const MOST_COLUMNS: usize = 4096;

/// An [`mcp::Summary`] on the wire.
#[derive(Clone, Default, Serialize)]
pub struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
    /// The rows that were returned, or changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub column_types: Vec<ColumnType>,
}

/// Why a call failed. The names are part of the protocol, so they stay as they are when [`Kind`] changes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "hub", derive(serde::Deserialize))]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Refused,
    Invalid,
    Engine,
    Timeout,
    /// There was no connection to the database, so the statement was not sent.
    Unreachable,
    /// The connection to the database broke after the statement was sent.
    Disconnected,
    /// The box's queue is full. Nothing ran.
    Busy,
    Internal,
}

impl Summary {
    pub fn of_failure(kind: ErrorKind) -> Self {
        Self {
            error: Some(kind),
            ..Self::default()
        }
    }

    /// Reads the members of `summary`. A kind that this release does not know counts as absent.
    #[cfg(feature = "hub")]
    pub(super) fn read(members: &mcp::Object<'_>) -> Self {
        use super::lenient::{read_list, read_number, read_variant};

        let column_types = members
            .get("column_types")
            .and_then(|list| read_list(list, MOST_COLUMNS));
        Self {
            error: members.get("error").and_then(read_variant),
            rows: read_number(members, "rows"),
            column_types: column_types.unwrap_or_default(),
        }
    }
}

impl From<mcp::Summary> for Summary {
    fn from(summary: mcp::Summary) -> Self {
        Self {
            error: summary.error.map(ErrorKind::from),
            rows: summary.rows,
            column_types: summary.column_types,
        }
    }
}

impl From<Kind> for ErrorKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Refused => Self::Refused,
            Kind::Invalid => Self::Invalid,
            Kind::Engine => Self::Engine,
            Kind::Timeout => Self::Timeout,
            Kind::Connect(_) | Kind::Stale => Self::Unreachable,
            Kind::Disconnected => Self::Disconnected,
            Kind::Internal => Self::Internal,
        }
    }
}

#[cfg(feature = "hub")]
impl From<ErrorKind> for Kind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Refused => Self::Refused,
            ErrorKind::Invalid => Self::Invalid,
            ErrorKind::Engine => Self::Engine,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::Unreachable | ErrorKind::Busy => Self::Stale,
            ErrorKind::Disconnected => Self::Disconnected,
            ErrorKind::Internal => Self::Internal,
        }
    }
}
