//! Keeps what access rules hide out of the server's messages, and out of the driver's own look-ups.

use super::code;
use crate::query::Clearance;

/// How the server starts a subquery when it prints one. Each row filter lies inside one.
const SUBQUERY_STARTS: [&str; 2] = ["(select", "(/* select"];

/// The clearance of the statement that a session is working on.
#[derive(Clone)]
pub struct Screen {
    pub clearance: Clearance,
    /// The text that the clearance's positions count in.
    sql: String,
}

impl Screen {
    pub fn new(clearance: &Clearance, sql: &str) -> Self {
        Self {
            clearance: clearance.clone(),
            sql: sql.into(),
        }
    }

    /// Whether the statement may read this table. The driver finds tables by a statement's words, and an alias may
    /// be the name of a hidden one.
    pub fn has_table(&self, schema: &str, name: &str) -> bool {
        let mut tables = self.clearance.tables.iter();
        tables.any(|table| table.schema.as_deref() == Some(schema) && table.name == name)
    }

    pub fn has_column(&self, schema: &str, table: &str, column: &str) -> bool {
        let mut tables = self.clearance.tables.iter();
        let is_hidden =
            tables.any(|it| it.name == table && it.hidden_columns.iter().any(|it| it == column));
        self.has_table(schema, table) && !is_hidden
    }

    /// Cuts a row filter out of an error or a warning, and a row's number, which may count hidden rows.
    pub fn clean(&self, code: u16, message: &mut String) {
        if code == code::SYNTAX_ERROR {
            return self.cut_quoted_text(message);
        }
        if self.clearance.tables.iter().all(|table| !table.is_filtered) {
            return;
        }
        let lower = message.to_ascii_lowercase();
        let starts = SUBQUERY_STARTS.iter().filter_map(|it| lower.find(it));
        if let Some(start) = starts.min() {
            message.replace_range(start.., "(…");
        } else if let Some((_, tail)) = message.rsplit_once('\'') {
            // The row's number is the one that follows the last quoted name, in whatever language.
            let kept = message.len() - tail.len();
            let is_position = code::NAME_A_ROW.contains(&code);
            if is_position && tail.contains(|letter: char| letter.is_ascii_digit()) {
                message.truncate(kept);
            }
        }
    }

    /// A syntax error quotes the text from where it is. Only the caller's own words are left of that.
    fn cut_quoted_text(&self, message: &mut String) {
        let Some((head, rest)) = message.split_once('\'') else {
            return;
        };
        let quoted = rest.rsplit_once('\'').unwrap_or_default().0;
        // MariaDB marks where it has cut a long text.
        let quoted = quoted.trim_end_matches("...");
        let own_length = self.sql.rfind(quoted).map_or(0, |offset| {
            self.count_own_letters(self.sql[..offset].chars().count())
        });
        let own: String = quoted.chars().take(own_length).collect();
        let ending = if own == quoted { "" } else { "…" };
        *message = format!("{head}'{own}{ending}'");
    }

    /// How many characters lie between a position and the next text that the rules put in.
    fn count_own_letters(&self, mut position: usize) -> usize {
        for replacement in &self.clearance.replacements {
            if position < replacement.start + replacement.new.chars().count() {
                return replacement.start.saturating_sub(position);
            }
            position = position - replacement.new.chars().count() + replacement.old.chars().count();
        }
        usize::MAX
    }
}
