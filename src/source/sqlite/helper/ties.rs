//! What access rules have to know of a relation beyond its columns and keys.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};

use super::analysis::is_among;
use super::cells::{is_true, read_cells, to_text};
use crate::source::schema::{Name, Relation};

const VIRTUAL_TABLES: &str = "
    SELECT name, lower(sql) GLOB '*using*fts[345]*' OR lower(sql) GLOB '*using*rtree*'
    FROM sqlite_schema WHERE type = 'table' AND rootpage = 0";

/// What FTS and R-trees put after a virtual table's name, to name the tables that hold its data.
const STORAGE_SUFFIXES: &str =
    "config content data docsize idx node parent rowid segdir segments stat";

/// With `ON CONFLICT REPLACE` an insert may delete a row, and so set off a cascade as a trigger could.
const HAS_NO_TRIGGER: &str = "
    SELECT NOT EXISTS (SELECT 1 FROM sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE
        AND (type = 'trigger' OR ?2 AND sql LIKE '%conflict%replace%'))";

const REFERRERS: &str = "
    SELECT DISTINCT entry.name FROM sqlite_schema AS entry, pragma_foreign_key_list(entry.name) AS key
    WHERE entry.type = 'table' AND entry.sql LIKE '%references%' AND key.\"table\" = ?1 COLLATE NOCASE";

/// A table that a module serves, and whose data may lie in ordinary tables.
pub struct VirtualTable {
    name: String,
    /// If not, any table whose name is this one's with a suffix may hold its data.
    has_known_module: bool,
}

pub fn list_virtual_tables(db: &Connection) -> Result<Vec<VirtualTable>> {
    let mut tables = Vec::new();
    let mut statement = db.prepare(VIRTUAL_TABLES)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        let [name, has_known_module] = read_cells(row);
        tables.push(VirtualTable {
            name: to_text(name),
            has_known_module: is_true(has_known_module),
        });
    }
    Ok(tables)
}

/// Marks a relation that SQLite keeps for itself or for one of these virtual tables.
pub fn mark_storage(relation: &mut Relation, virtual_tables: &[VirtualTable]) {
    let name = &relation.name.name;
    let ties = &mut relation.ties;
    for owner in virtual_tables {
        if let Some(suffix) = find_suffix(name, &owner.name)
            && (!owner.has_known_module || is_among(suffix, STORAGE_SUFFIXES))
        {
            ties.ancestors.push(Name::bare(&owner.name));
        }
    }
    ties.is_system |= !ties.ancestors.is_empty() || find_suffix(name, "sqlite").is_some();
}

/// `table` is the name as it is stored. The relation's referrers must be filled in.
pub fn has_no_trigger(db: &Connection, table: ValueRef<'_>, relation: &Relation) -> Result<bool> {
    let has_referrers = !relation.ties.referrers.is_empty();
    db.query_row(HAS_NO_TRIGGER, (table, has_referrers), |row| row.get(0))
}

/// Lists the stored names of the tables that have a foreign key to this one.
pub fn list_referrers(db: &Connection, table: ValueRef<'_>) -> Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    let mut statement = db.prepare(REFERRERS)?;
    let mut rows = statement.query([table])?;
    while let Some(row) = rows.next()? {
        names.push(row.get_ref(0)?.as_bytes().unwrap_or_default().to_vec());
    }
    Ok(names)
}

/// Gives what follows `stem` and an underscore in `name`.
fn find_suffix<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(stem.len())?;
    rest.strip_prefix('_')
        .filter(|_| start.eq_ignore_ascii_case(stem))
}
