//! The variables and statement texts of MySQL and MariaDB that hold a password in plain text.

use super::mention::Mention;
use crate::query::Dialect::MySql;
use crate::query::lexer::{Lexer, Token};

pub const SECRET_VARIABLES: [&str; 2] = ["report_password", "file_key_management_filekey"];
const LISTS_OF_VARIABLES: [&str; 5] = [
    "global_variables",
    "session_variables",
    "system_variables",
    "persisted_variables",
    "variables_by_thread",
];
/// These keep statements after they have run, and MariaDB leaves passwords in. The lists of sessions are not among
/// them: a statement stands there only while it runs, and leaving its row out would hide the session.
const LISTS_OF_STATEMENTS: [&str; 4] = [
    "events_statements_current",
    "events_statements_history",
    "events_statements_history_long",
    "prepared_statements_instances",
];
/// The brackets keep the filter from matching its own text.
const GIVES_PASSWORD: &str = "identifie[d][[:space:]]+(by|via|with)|passwor[d][[:space:]]*([^[:space:][:alnum:]_,]|for)|:/[/][^ /]*:[^ ]*@";

/// What stands in for a table that lists variables or statements.
pub(super) fn subquery(mention: &Mention) -> Option<String> {
    let schema = mention.schema?;
    let is_catalog = schema.matches("information_schema") || schema.matches("performance_schema");
    if !is_catalog {
        return None;
    }
    let is_among = |tables: &[&str]| tables.iter().any(|table| mention.name.matches(table));
    let condition = if is_among(&LISTS_OF_VARIABLES) {
        harmless_variable_condition()
    } else if is_among(&LISTS_OF_STATEMENTS) {
        format!("sql_text IS NULL OR LOWER(sql_text) NOT REGEXP '{GIVES_PASSWORD}'")
    } else {
        return None;
    };
    // LIMIT keeps the server from testing the query's conditions before this one.
    Some(format!(
        "SELECT * FROM {} WHERE {condition} LIMIT 1000000",
        mention.path
    ))
}

/// Leaves the secret variables out of `SHOW [GLOBAL] VARIABLES [LIKE … | WHERE …]`.
pub(super) fn filter_show_variables(sql: String) -> String {
    let mut lexer = Lexer::new(MySql, &sql);
    let mut next = || lexer.next_code().unwrap_or(Token::NONE);
    if !next().is("show") {
        return sql;
    }
    let mut subject = next();
    if subject.is_any(&["global", "session", "local"]) {
        subject = next();
    }
    if !subject.is("variables") {
        return sql;
    }
    let clause = next();
    let condition = match clause {
        _ if clause.is("where") => sql[clause.end()..].to_owned(),
        _ if clause.text.is_empty() => "1".to_owned(),
        _ => format!("Variable_name {}", &sql[clause.start..]),
    };
    format!(
        "{} WHERE IF({}, ({condition}), 0)",
        &sql[..subject.end()],
        harmless_variable_condition()
    )
}

fn harmless_variable_condition() -> String {
    format!(
        "LOWER(Variable_name) NOT IN ('{}')",
        SECRET_VARIABLES.join("', '")
    )
}
