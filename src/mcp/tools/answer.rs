//! What a tool gives back. MCP carries a result as text, so this is where a tool's value becomes JSON.

use serde::Serialize;

use crate::json;
use crate::mcp::reply::Summary;
use crate::rows::{Layout, ResultSet};

/// The result of a tool that succeeded.
pub struct Answer {
    pub text: String,
    /// A second block of text, for a format that has no place for a note.
    pub note: Option<String>,
    /// Whether the text is a JSON object that goes into `structuredContent` too.
    pub is_structured: bool,
    pub summary: Summary,
}

impl Answer {
    pub fn text(text: String) -> Self {
        Self {
            text,
            note: None,
            is_structured: false,
            summary: Summary::default(),
        }
    }

    pub fn json(value: &impl Serialize) -> Self {
        Self::text(json::to_string(value))
    }

    /// Shows a result in the shape that goes with the layout of its rows.
    pub fn rows(mut result: ResultSet, layout: Layout) -> Self {
        let summary = Summary {
            error: None,
            rows: Some(result.row_count() as u64),
            column_types: std::mem::take(&mut result.column_types),
        };
        let (text, note) = match layout {
            Layout::Arrays => (json::to_string(&result.compact()), None),
            Layout::Objects | Layout::SpacedObjects => result.into_rows_and_note(),
        };
        Self {
            note,
            summary,
            ..Self::text(text)
        }
    }

    /// Says how many rows the call returned or changed.
    pub fn with_row_count(mut self, rows: Option<u64>) -> Self {
        self.summary.rows = rows;
        self
    }
}
