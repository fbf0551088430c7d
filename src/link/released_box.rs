//! The one place that reads a kind out of words: a summary for the reply of a box that cannot send one.
//!
//! It serves only boxes whose login lacks [`Capability::Summary`](super::Capability::Summary). The words here are
//! those of the releases before the greeting, and do not follow later changes to rowgate's messages.

use serde::Deserialize;

use super::summary::{ErrorKind, Summary};

/// The members in which a tool's result counts its rows.
#[derive(Deserialize)]
struct Counts {
    /// Only `execute_write` has this member.
    committed: Option<bool>,
    rows_affected: Option<u64>,
    row_count: Option<u64>,
}

/// Summarises a JSON-RPC error from its message.
pub fn summarise_fault(message: &str) -> Summary {
    match message {
        "the agent is busy: too many calls are waiting. Try again shortly" => {
            Summary::of_failure(ErrorKind::Busy)
        }
        _ => Summary::default(),
    }
}

/// Summarises a tool's failure from its text.
pub fn summarise_failure(text: &str) -> Summary {
    let cause = skip_lead_of_db_tool(text).unwrap_or(text);
    Summary::of_failure(if cause.starts_with("refused: ") {
        ErrorKind::Refused
    } else if cause.starts_with("timed out") {
        ErrorKind::Timeout
    } else if cause.starts_with("cannot connect") {
        ErrorKind::Unreachable
    } else {
        ErrorKind::Engine
    })
}

/// Summarises a tool's success from its text, which does not tell the types of its columns.
pub fn summarise_success(text: &str) -> Summary {
    let counts = serde_json::from_str::<Counts>(text).ok();
    Summary {
        rows: counts.and_then(Counts::into_rows),
        ..Summary::default()
    }
}

/// The `db_*` tools put their own words before the cause.
fn skip_lead_of_db_tool(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("Error executing tool ")?;
    let (_tool, cause) = rest.split_once(": ")?;
    Some(cause.trim_start_matches("Query execution failed: "))
}

impl Counts {
    fn into_rows(self) -> Option<u64> {
        match self.committed {
            Some(_) => self.rows_affected,
            None => self.row_count,
        }
    }
}
