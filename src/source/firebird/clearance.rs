//! Holds what the access rules found a statement to read against what the database has now.

use std::ops::ControlFlow;

use super::session::Session;
use super::{cursor, values};
use crate::error::Result;
use crate::query::Clearance;

/// The version of the relation `r`. A row's version is the number of the transaction that wrote it, and a change to
/// a column writes its table's row again.
pub const VERSION: &str = "r.RDB$RECORD_VERSION + COALESCE(
    (SELECT MAX(i.RDB$RECORD_VERSION) FROM RDB$INDICES i WHERE i.RDB$RELATION_NAME = r.RDB$RELATION_NAME), 0)";

/// Fails if a table has changed since it was judged, or if a stored function would take a built-in's place.
pub fn check(session: &mut Session, clearance: &Clearance) -> Result<()> {
    let tables = &clearance.tables;
    let table_names = format_list(tables.iter().map(|table| table.name.clone()));
    let mut sql = format!(
        "SELECT CAST(r.RDB$RELATION_NAME AS VARCHAR(252) CHARACTER SET NONE), {VERSION}
         FROM RDB$RELATIONS r WHERE r.RDB$RELATION_NAME IN ({table_names})"
    );
    let calls = &clearance.built_in_calls;
    if !calls.is_empty() {
        // A function with a module is a UDF, which cannot read tables. Old databases have one for many a built-in.
        sql += &format!(
            " UNION ALL SELECT NULL, NULL FROM RDB$FUNCTIONS
             WHERE RDB$PACKAGE_NAME IS NULL AND RDB$MODULE_NAME IS NULL AND RDB$FUNCTION_NAME IN ({})",
            format_list(calls.iter().map(|name| name.to_uppercase()))
        );
    }
    let encoding = session.encoding();
    let mut unconfirmed: Vec<_> = tables.iter().filter(|it| it.version.is_some()).collect();
    let mut calls_own_function = false;
    cursor::run_own(session, &sql, Vec::new(), &mut |row| {
        let [name, version] = values::columns(row);
        let version = Some(version.integer().unsigned_abs());
        match name.text(encoding) {
            Some(name) => unconfirmed.retain(|it| it.name != name || it.version != version),
            None => calls_own_function = true,
        }
        ControlFlow::Continue(())
    })?;
    if !unconfirmed.is_empty() {
        return Err(Clearance::outdated());
    }
    if calls_own_function {
        return Err(Clearance::exceeded());
    }
    Ok(())
}

/// Writes names as the strings of an IN list, which may not be empty.
fn format_list(names: impl Iterator<Item = String>) -> String {
    names.fold("''".into(), |list, name| {
        format!("{list}, '{}'", name.replace('\'', "''"))
    })
}
