//! What kind of values a column held. JSON alone cannot tell: a decimal, a date and a text are all strings.

use serde::{Deserialize, Serialize};

use super::Cell;

/// The type of a column's values before masking.
///
/// It follows from the values and not from a declared type, so it means the same on every engine, SQLite included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    /// There was no value but NULL.
    #[default]
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Temporal,
    Text,
    Binary,
    Json,
    Array,
    /// There were values of several types. A type that only a later release knows is read as this too.
    #[serde(other)]
    Mixed,
}

impl ColumnType {
    pub(super) fn of(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Bool(_) => Self::Boolean,
            Cell::Integer(_) => Self::Integer,
            Cell::Decimal(_) => Self::Decimal,
            Cell::Float32(_) | Cell::Float64(_) => Self::Float,
            Cell::Temporal(_) => Self::Temporal,
            Cell::Text(_) | Cell::Encoded(..) => Self::Text,
            Cell::Binary(_) => Self::Binary,
            Cell::Json(_) => Self::Json,
        }
    }

    /// The type of a column that has values of both types. Integers pass as decimals or floats.
    pub(super) fn merge(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Null, only) | (only, Self::Null) => only,
            (Self::Integer, wider @ (Self::Decimal | Self::Float))
            | (wider @ (Self::Decimal | Self::Float), Self::Integer) => wider,
            _ => Self::Mixed,
        }
    }
}
