//! Finds out, before a dry run, whether a statement could reach a table that has no transactions.

use std::collections::HashSet;

use super::names;
use super::session::Session;
use crate::error::{Error, Result};

const WITHOUT_TRANSACTIONS: &str = "
    SELECT t.TABLE_SCHEMA, t.TABLE_NAME, t.ENGINE FROM information_schema.TABLES t
    JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE e.TRANSACTIONS <> 'YES'
    AND t.TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'sys')";
/// Objects that can write to tables which the statement does not name.
const INDIRECT: [&str; 3] = [
    "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.VIEWS",
    "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS",
    FUNCTIONS,
];
const FUNCTIONS: &str = "SELECT ROUTINE_SCHEMA, ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_TYPE = 'FUNCTION'";

/// Any word of the statement may be a table's name, so this errs towards refusing.
pub async fn check(session: &mut Session, database: Option<&str>, sql: &str) -> Result<()> {
    let names: HashSet<_> = names::tokens(sql)
        .filter_map(names::name)
        .map(|it| it.to_lowercase())
        .collect();
    let is_named = |schema: &str, name: &str| {
        let schema = schema.to_lowercase();
        names.contains(&name.to_lowercase())
            && (names.contains(&schema) || database.is_some_and(|own| own.to_lowercase() == schema))
    };
    let screen = session.screen.clone();
    let is_used = |schema: &str, name: &str| match &screen {
        Some(screen) => screen.has_table(schema, name),
        None => is_named(schema, name),
    };
    let mut schemas_in_reach = HashSet::new();
    for query in INDIRECT {
        session
            .for_each_row(query, &mut |row| {
                let [schema, name] = row.map(Option::unwrap_or_default);
                if is_used(&schema, &name) || (query == FUNCTIONS && is_named(&schema, &name)) {
                    schemas_in_reach.insert(schema);
                }
            })
            .await?;
    }
    let mut found = None;
    session
        .for_each_row(WITHOUT_TRANSACTIONS, &mut |row| {
            let [schema, table, engine] = row.map(Option::unwrap_or_default);
            if is_used(&schema, &table) {
                found = Some(format!("it names the {engine} table {table}"));
            } else if found.is_none() && schemas_in_reach.contains(&schema) {
                found = Some(format!(
                    "a view, trigger or function may lead it to the {engine} table {table}"
                ));
            }
        })
        .await?;
    let Some(mut reason) = found else {
        return Ok(());
    };
    if screen.is_some() {
        // The table may be a hidden one, which a row filter or a function uses.
        reason = "it may reach a table without transactions".into();
    }
    Err(Error::refused(format!(
        "this statement has no dry run: {reason}, where nothing can be rolled back. Count the rows with a SELECT"
    )))
}
