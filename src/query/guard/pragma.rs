//! Tells SQLite's pragmas that read from those that change a setting.

use super::cursor::Cursor;
use crate::error::Result;
use crate::query::Dialect::Sqlite;
use crate::query::name::Name;
use crate::query::words::List;

/// Whether SQLite's `PRAGMA name`, or `PRAGMA name(argument)`, only reads.
pub fn is_reading_pragma(name: &str, has_argument: bool) -> bool {
    let name = Name::fold(Sqlite, name.chars());
    Sqlite.lists(List::PragmaWithArgument, &name).is_some()
        || (!has_argument && Sqlite.lists(List::Pragma, &name).is_some())
}

/// Checks a statement whose current token is PRAGMA.
pub fn check(mut cursor: Cursor) -> Result<()> {
    cursor.advance()?;
    if cursor.next.is(".") {
        cursor.advance()?;
        cursor.advance()?;
    }
    let name = cursor.now.name.as_str();
    if is_reading_pragma(name, !cursor.next.is_end()) {
        cursor.skip_rest()
    } else if reads_without_argument(name) {
        Err(cursor.refuse(
            "is a pragma that changes a setting when given a value. Leave the value out to read it",
        ))
    } else {
        Err(cursor.refuse(
            "is not a pragma known to only read. Use one such as table_info, index_list or foreign_key_list",
        ))
    }
}

/// Whether plain `PRAGMA name` only reads.
pub fn reads_without_argument(name: &str) -> bool {
    is_reading_pragma(name, false)
}
