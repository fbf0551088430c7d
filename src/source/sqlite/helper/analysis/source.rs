//! The rows that a sample is taken from. Under access rules neither they nor their order depend on anything hidden.

use rusqlite::Connection;

use super::words::quote_name;
use crate::query::VisiblePart;
use crate::source::sqlite::helper::encoding;

const QUOTED_KEY: &str =
    "SELECT group_concat(format('\"%w\"', name) ORDER BY pk) FROM pragma_table_info(?1) WHERE pk";

/// Writes what follows `FROM` in a query for a table's visible rows, in the order in which they are stored.
///
/// Gives `None` if that is the order of a hidden column.
pub fn write_source(db: &Connection, table: &str, part: Option<&VisiblePart>) -> Option<String> {
    let mut source = format!("{} NOT INDEXED", quote_name(table));
    let Some(part) = part else {
        return Some(source);
    };
    for column in &part.hidden_columns {
        let (_, _, _, is_in_key, _) = db.column_metadata(None, table, &**column).ok()?;
        if is_in_key {
            return None;
        }
    }
    if let Some(filter) = &part.filter {
        let encoded = encoding::encode_strings(filter).ok()?;
        source.extend([" WHERE ", encoded.as_ref().unwrap_or(filter)]);
    }
    // On a table without rowids, SQLite may use an index in spite of `NOT INDEXED`.
    if db.column_metadata(None, table, "_rowid_").is_err() {
        let key: String = db.query_row(QUOTED_KEY, [table], |row| row.get(0)).ok()?;
        source.extend([" ORDER BY ", &key]);
    }
    Some(source)
}
