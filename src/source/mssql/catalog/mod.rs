//! The schema: one ordered query per scan, all of it text, and the reading of its rows.

mod objects;
mod queries;
mod survey;
mod sys_ties;
mod sys_views;
#[cfg(feature = "mssql2000")]
mod system_tables;
mod versions;

use self::objects::first_columns;
pub use self::objects::{Relations, Routines};
use self::queries::{Queries, quote_text};
pub use self::survey::{build_survey_query, name_product, read_survey_row};
pub use self::versions::{Found, VersionCheck};
use super::target::WriteTarget;

/// Picks the queries for a server's major version.
pub fn queries(major: u32) -> Queries {
    match major {
        #[cfg(feature = "mssql2000")]
        ..=8 => system_tables::QUERIES,
        _ => sys_views::QUERIES,
    }
}

/// Words the row of [`Queries::account`] for `rowgate check`.
pub fn describe_account(row: &[Option<String>]) -> Vec<String> {
    let [is_sysadmin, table_count, example] = first_columns(row);
    let table_count: i64 = table_count.parse().unwrap_or_default();
    let power = if is_sysadmin == "1" {
        "is a sysadmin".to_owned()
    } else if table_count > 0 {
        format!("can change {table_count} tables, such as {example}")
    } else {
        return Vec::new();
    };
    vec![format!(
        "the account {power}; use a login that is in db_datareader alone"
    )]
}

/// Asks for the triggers and cascades that a write may set off. `None` if it changes no table.
pub fn build_effects_query(target: &WriteTarget, major: u32) -> Option<String> {
    let mut ids = String::new();
    let mut statements = Vec::new();
    for table in target.tables.iter().filter(|table| !table.is_empty()) {
        let table = quote_text(table);
        ids += &format!(", OBJECT_ID({table})");
        if table.matches('.').count() > 1 {
            statements.push(format!(
                "SELECT 'foreign' AS effect, {table} WHERE PARSENAME({table}, 3) <> DB_NAME()"
            ));
        }
    }
    statements.extend((queries(major).effects)(target, ids.strip_prefix(", ")?));
    Some(statements.join(";\n"))
}

/// Words a row of [`build_effects_query`], which holds a kind of effect and one or two names.
pub fn describe_effect(row: &[Option<String>]) -> String {
    let [kind, name, table] = first_columns(row);
    match kind {
        "trigger" => format!("the trigger {name} runs on {table}"),
        "cascade" => format!("the foreign key {name} cascades into {table}"),
        "hidden" => {
            format!(
                "foreign keys that the account cannot see without VIEW DEFINITION may cascade from {name}"
            )
        }
        "foreign" => {
            format!("{name} is in another database, where it may have triggers or cascades")
        }
        _ => format!(
            "{name} is a view or a synonym, and the table behind it may have triggers or cascades"
        ),
    }
}
