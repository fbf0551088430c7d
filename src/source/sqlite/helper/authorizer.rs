//! The engine's own check of each statement, made on what SQLite parsed and independent of the guard.

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::analysis;
use crate::query::is_reading_pragma;

/// These functions reach outside the database, in the builds of SQLite that have them.
const DENIED_FUNCTIONS: [&str; 2] = ["load_extension", "fts3_tokenizer"];

const RTREE_SUFFIXES: [&str; 3] = ["_node", "_rowid", "_parent"];

/// Lets a statement read, and do nothing else.
pub fn authorize(context: AuthContext<'_>) -> Authorization {
    let allowed = match context.action {
        AuthAction::Select | AuthAction::Recursive => true,
        AuthAction::Read {
            table_name,
            column_name,
        } => {
            analysis::note_read(table_name, column_name);
            true
        }
        AuthAction::Function { function_name } => !DENIED_FUNCTIONS
            .iter()
            .any(|denied| denied.eq_ignore_ascii_case(function_name)),
        AuthAction::Pragma {
            pragma_name,
            pragma_value,
        } => is_reading_pragma(pragma_name, pragma_value.is_some()),
        // An R-tree prepares the statements that would write its storage as soon as it is read. They never run,
        // and a caller's own statement that writes such a table is refused once it is prepared.
        AuthAction::Insert { table_name }
        | AuthAction::Delete { table_name }
        | AuthAction::Update { table_name, .. } => {
            RTREE_SUFFIXES.iter().any(|end| table_name.ends_with(end))
        }
        _ => false,
    };
    if allowed {
        Authorization::Allow
    } else {
        Authorization::Deny
    }
}

/// Lets a statement change this database, but not reach another or change a setting.
pub fn authorize_write(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Pragma { .. }
        | AuthAction::Attach { .. }
        | AuthAction::Detach { .. } => authorize(context),
        _ => Authorization::Allow,
    }
}
