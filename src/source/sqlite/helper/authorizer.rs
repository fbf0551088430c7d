//! The engine's own check of each statement, made on what SQLite parsed and independent of the guard.

use std::cell::RefCell;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::query::is_reading_pragma;

/// These functions reach outside the database, in the builds of SQLite that have them.
const DENIED_FUNCTIONS: [&str; 2] = ["load_extension", "fts3_tokenizer"];

const RTREE_SUFFIXES: [&str; 3] = ["_node", "_rowid", "_parent"];

/// The most uses that are noted of one statement. They take about 2 MB.
pub const MAX_USES: usize = 1 << 14;

thread_local! {
    /// What the authorizer has been asked about, while someone wants to know.
    static NOTED: RefCell<Option<Vec<Use>>> = const { RefCell::new(None) };
}

/// One thing that a statement does, as SQLite tells the authorizer. That includes the tables behind a view.
#[derive(PartialEq)]
pub struct Use {
    pub action: Action,
    pub table: String,
    /// Empty for a write, and where a table is read for none of its columns.
    pub column: String,
    /// The innermost view, `WITH` table or trigger that does it.
    pub accessor: Option<String>,
}

/// The kind of a [`Use`].
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Read,
    Write,
    /// A pragma, a change of the schema, or anything else that is no query.
    Other,
}

/// Runs `compile`, and gives the first [`MAX_USES`] uses of the statement that it compiles.
pub fn note_uses(compile: &mut dyn FnMut()) -> Vec<Use> {
    NOTED.set(Some(Vec::new()));
    compile();
    NOTED.take().unwrap_or_default()
}

/// Lets a statement read, and do nothing else.
pub fn authorize(context: AuthContext<'_>) -> Authorization {
    note(&context);
    let allowed = match context.action {
        AuthAction::Select | AuthAction::Recursive | AuthAction::Read { .. } => true,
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
        _ => {
            note(&context);
            Authorization::Allow
        }
    }
}

fn note(context: &AuthContext<'_>) {
    NOTED.with_borrow_mut(|noted| {
        let Some(noted) = noted.as_mut().filter(|noted| noted.len() < MAX_USES) else {
            return;
        };
        let (action, table, column) = match context.action {
            AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => return,
            AuthAction::Read {
                table_name,
                column_name,
            } => (Action::Read, table_name, column_name),
            AuthAction::Insert { table_name }
            | AuthAction::Delete { table_name }
            | AuthAction::Update { table_name, .. } => (Action::Write, table_name, ""),
            _ => (Action::Other, "", ""),
        };
        noted.push(Use {
            action,
            table: table.to_owned(),
            column: column.to_owned(),
            accessor: context.accessor.map(str::to_owned),
        });
    });
}
