//! Keeps what access rules hide out of the server's messages, and out of the driver's own look-ups.

use super::code;
use crate::query::Clearance;

/// How the server starts a subquery when it prints one. Each row filter lies inside one.
const SUBQUERY_STARTS: [&str; 2] = ["(select", "(/* select"];

/// The clearance of the statement that a session is working on.
#[derive(Clone)]
pub struct Screen {
    pub clearance: Clearance,
    /// Whether the statement has begun to run. Until then, no message can be about a row.
    pub has_met_rows: bool,
}

impl Screen {
    pub fn new(clearance: &Clearance) -> Self {
        Self {
            clearance: clearance.clone(),
            has_met_rows: false,
        }
    }

    /// Whether the server's next message may be about a hidden row.
    pub fn withholds_values(&self) -> bool {
        self.has_met_rows && self.clearance.may_quote_hidden_rows
    }

    /// Whether the statement may read this table. The driver finds tables by a statement's words, and an alias may
    /// be the name of a hidden one.
    pub fn has_table(&self, schema: &str, name: &str) -> bool {
        let mut tables = self.clearance.tables.iter();
        tables.any(|table| table.schema.as_deref() == Some(schema) && table.name == name)
    }

    /// Whether the caller may name this column. A table without a version that the owner vouches for is a filter's.
    pub fn has_column(&self, schema: &str, table: &str, column: &str) -> bool {
        self.clearance.tables.iter().any(|it| {
            it.schema.as_deref() == Some(schema)
                && it.name == table
                && (it.version.is_some() || !it.is_vouched_for)
                && !it.hidden_columns.iter().any(|hidden| hidden == column)
        })
    }

    /// Cuts out of an error or a warning what may be a hidden value, a row filter, or a count of hidden rows.
    pub fn clean(&self, code: u16, message: &mut String) {
        // A syntax error quotes the text as it was sent, which the gateway restores.
        let mut tables = self.clearance.tables.iter();
        if code == code::SYNTAX_ERROR || !tables.any(|table| table.is_filtered) {
            return;
        }
        let lower = message.to_ascii_lowercase();
        let subqueries = SUBQUERY_STARTS.iter().filter_map(|it| lower.find(it));
        let value = message
            .find(['\'', '"'])
            .filter(|_| self.withholds_values());
        if let Some(start) = value.or(subqueries.min()) {
            message.replace_range(start.., "…");
        } else if code::NAME_A_ROW.contains(&code)
            && let Some(quote) = message.rfind('\'')
            && message[quote..].contains(|letter: char| letter.is_ascii_digit())
        {
            // The row's number follows the last quoted name, in whatever language.
            message.truncate(quote + 1);
        }
    }
}
