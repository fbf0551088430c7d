//! What the access rules found a statement to read, so that a driver can hold it against what its engine finds.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::pattern::{fold, matches};

/// How much longer a quotation may become when the caller's words are put back.
const MOST_GROWTH: usize = 1024;

/// Goes with each statement that has passed access rules. Without rules there is none, and nothing is checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clearance {
    /// All that the statement may read: what it names, what those views read, and what the row filters read.
    pub tables: Vec<ClearedTable>,
    /// Names that the rules took for built-in functions. None may stand for one of the database's own.
    pub built_in_calls: Vec<String>,
    /// Names that the rules could not account for as columns, in places where the engine calls a function without
    /// parentheses. None may stand for a function. On Oracle, one may have a schema and a dot before it.
    pub possible_calls: Vec<String>,
    /// On Oracle, the name and type of each visible column of the tables that the statement names.
    pub column_types: Vec<(String, String)>,
    /// The patterns in `allow_functions` of each entry, for the calls that only the engine can find.
    pub allowed_functions: Vec<Vec<String>>,
    /// On MySQL and Firebird, whether a row filter or a computed column could fail or warn on a hidden row, in words
    /// that quote it.
    pub may_quote_hidden_rows: bool,
    /// Whether the caller has written more than names and comparisons that cannot warn. Set only beside the above.
    pub has_expressions: bool,
    /// The parts of the caller's text that were replaced, in their order.
    pub replacements: Vec<Replacement>,
}

/// One table or view, under its name in the catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClearedTable {
    pub schema: Option<String>,
    pub name: String,
    /// The version that the driver gave when the table was judged. If it has another now, or is gone, the statement
    /// must fail with [`Clearance::outdated`] before it runs.
    pub version: Option<u64>,
    /// The columns that must not be read. Those that a row filter uses are not among them.
    pub hidden_columns: Vec<String>,
    /// Whether some of its rows are hidden.
    pub is_filtered: bool,
    /// Whether the owner answers for all that it reads, as for a view that the rules name exactly.
    pub is_vouched_for: bool,
    /// What a driver may look at for its own warnings. `None` if only a filter or a vouched view reads the table.
    pub visible: Option<VisiblePart>,
}

/// What the caller sees of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VisiblePart {
    /// All of them, those that a row filter uses too.
    pub hidden_columns: Vec<String>,
    /// All of its row filters, as one condition.
    pub filter: Option<String>,
}

/// A part of the caller's text, and what stands in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The number of characters before it in the caller's text.
    pub start: usize,
    pub old: String,
    pub new: String,
}

impl Clearance {
    /// Stands at the start of each derived table, so that a quotation of one can be told even if it is cut short.
    pub const MARK: &str = "/*rules*/ ";

    /// The error for a table that has changed since it was judged. The gateway then judges it afresh.
    pub fn outdated() -> Error {
        Error {
            is_outdated: true,
            ..Error::engine("the schema is being changed. Try again")
        }
    }

    /// The error for a statement in which the engine finds more than the rules did. It names nothing.
    pub fn exceeded() -> Error {
        Error {
            is_outdated: true,
            ..Error::refused("the access rules close something that this statement uses")
        }
    }

    /// Whether every entry of the rules allows one of the database's own functions.
    pub fn allows_function(&self, schema: &str, name: &str) -> bool {
        let qualified = format!("{schema}.{name}");
        let fits = |pattern: &String| {
            let name = if pattern.contains('.') {
                &qualified
            } else {
                name
            };
            matches(&fold(pattern), &fold(name))
        };
        let entries = &self.allowed_functions;
        !entries.is_empty() && entries.iter().all(|patterns| patterns.iter().any(fits))
    }

    /// Puts the caller's own words back where an engine quotes the text that was sent, as in the name of a column.
    pub fn restore_text(&self, quoted: &str) -> String {
        let mut text = quoted.to_owned();
        for Replacement { old, new, .. } in &self.replacements {
            // The caller chooses both a column's name and the old text, which a comment can make long.
            if new.trim().is_empty() || text.len() + old.len() > quoted.len() + MOST_GROWTH {
                continue;
            }
            if text.contains(new) {
                text = text.replacen(new, old, 1);
            } else if new.contains(Self::MARK)
                && let Some(start) = text.strip_suffix(new.trim_end())
            {
                // A column's name that ends with a derived table has lost the last space.
                text = format!("{start}{old}");
            }
        }
        if let Some(mark) = text.to_ascii_lowercase().find(Self::MARK.trim_end()) {
            text.replace_range(mark.., "…");
        }
        text
    }

    /// Does the same for the error of a statement, which may have no clearance.
    pub fn restore_error(clearance: Option<&Self>, mut error: Error) -> Error {
        if let Some(clearance) = clearance {
            error.message = clearance.restore_text(&error.message);
        }
        error
    }

    /// Turns a position in the text that was sent into one in the caller's text. Both count characters from 0.
    pub fn restore_position(&self, mut position: usize) -> usize {
        for replacement in &self.replacements {
            let Some(offset) = position.checked_sub(replacement.start) else {
                break;
            };
            let new_length = replacement.new.chars().count();
            if offset < new_length {
                return replacement.start;
            }
            position = position - new_length + replacement.old.chars().count();
        }
        position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restore(old: &str, quoted: &str) -> String {
        let replacement = Replacement {
            start: 0,
            old: old.into(),
            new: " (SELECT /*rules*/ a FROM t) t ".into(),
        };
        let clearance = Clearance {
            replacements: vec![replacement; 2],
            ..Clearance::default()
        };
        clearance.restore_text(quoted)
    }

    #[test]
    fn a_quotation_gets_the_callers_words_back_within_a_bound() {
        let sent = " (SELECT /*rules*/ a FROM t) t ";
        assert_eq!(restore("t", &format!("{sent}+{sent}")), "t+t");
        let long = format!("main./*{}*/t", "x".repeat(100_000));
        assert_eq!(restore(&long, &sent.repeat(1000)), " (SELECT …");
    }
}
