mod binding;
mod cases;
mod guard;
mod local_rules;
mod paging;
mod properties;
mod templates;
mod writes;

use serde_json::value::RawValue;

use super::{Dialect, Params, Statement};
use crate::error::{Kind, Result};

/// Lines of `+ SQL` that must pass and `- SQL` that must be refused. The verdicts are model-labelled.
const VERDICTS: [(Dialect, &str); 6] = [
    (Dialect::Sqlite, include_str!("verdicts/sqlite.txt")),
    (Dialect::Postgres, include_str!("verdicts/postgres.txt")),
    (Dialect::TSql, include_str!("verdicts/tsql.txt")),
    (Dialect::MySql, include_str!("verdicts/mysql.txt")),
    (Dialect::Oracle, include_str!("verdicts/oracle.txt")),
    (Dialect::Firebird, include_str!("verdicts/firebird.txt")),
];

fn verdicts() -> impl Iterator<Item = (Dialect, String, bool)> {
    VERDICTS.into_iter().flat_map(|(dialect, file)| {
        file.lines().map(move |line| {
            let sql = line[2..]
                .replace("<NBSP>", "\u{a0}")
                .replace("<NUL>", "\0")
                .replace("<CR>", "\r");
            (dialect, sql, line.starts_with('+'))
        })
    })
}

fn read(dialect: Dialect, sql: &str, params: &str) -> Result<Statement> {
    let params: Box<RawValue> = serde_json::from_str(params).unwrap();
    Statement::read(dialect, sql, &Params::from_json(&params)?)
}

/// What is wrong, unless `sql` gets the verdict.
fn misjudged(dialect: Dialect, sql: &str, allowed: bool) -> Option<String> {
    match (read(dialect, sql, "{}"), allowed) {
        (Ok(_), true) => None,
        (Err(error), false) if error.kind == Kind::Refused => None,
        (Ok(_), false) => Some(format!("{dialect} passed {sql:?}")),
        (Err(error), _) => Some(format!("{dialect} answered {sql:?} with: {error}")),
    }
}
