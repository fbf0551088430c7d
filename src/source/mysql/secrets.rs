//! Stored credentials that the guard cannot see: those behind a name without its database, and those in the
//! definition of a table that stands for one on another server.

use super::names;
use super::session::Session;
use crate::error::{Error, Result};
use crate::query::{self, Dialect};

pub const SYSTEM_DATABASES: [&str; 4] =
    ["mysql", "sys", "performance_schema", "information_schema"];
/// Engines that keep another server's login in a table's options or comment.
const REMOTE_ENGINES: [&str; 3] = ["FEDERATED", "CONNECT", "SPIDER"];
/// How those engines, and the connection strings that they take, give a password.
const PASSWORD_MARKS: [&str; 5] = ["password", "pwd", "://", "connection=", "option_list"];
/// The catalog's tables with comments and options, and those columns.
const OPTION_COLUMNS: [(&str, &[&str]); 2] = [
    ("tables", &["table_comment", "create_options"]),
    ("partitions", &["partition_comment"]),
];

/// The words before the table of an INSERT. Its columns follow it in brackets, and yet it is no call.
const BEFORE_TARGET: [&str; 9] = [
    "into",
    "insert",
    "replace",
    "ignore",
    "delayed",
    "table",
    ".",
    "low_priority",
    "high_priority",
];

/// In a system database, a bare `user` is `mysql.user`. So the guard is asked about each name in full.
pub fn refuse_bare_names(sql: &str, database: Option<&str>) -> Result<()> {
    let database = database.unwrap_or_default().to_lowercase();
    if !SYSTEM_DATABASES.contains(&database.as_str()) {
        return Ok(());
    }
    let mut tokens = names::tokens(sql).peekable();
    let mut is_target = false;
    while let Some(token) = tokens.next() {
        let is_call = !is_target && tokens.peek().is_some_and(|next| next.is("("));
        is_target = token.is_any(&BEFORE_TARGET);
        if let Some(name) = names::name(token).filter(|_| !is_call) {
            let probe = format!("SELECT 1 FROM {database}.`{}`", name.replace('`', "``"));
            query::find_effects(Dialect::MySql, &probe)?;
        }
    }
    Ok(())
}

/// Refuses a read of tables' comments and options while one of them holds a password. Hiding it in the result
/// would not do, since the query can encode it or test it letter by letter.
pub async fn refuse_table_options(session: &mut Session, sql: &str) -> Result<()> {
    // Under access rules, a word that is no table of the catalog must not tell of a hidden one.
    let may_read_catalog = session.screen.as_ref().is_none_or(|screen| {
        let mut tables = screen.clearance.tables.iter();
        tables.any(|table| table.schema.as_deref() == Some("information_schema"))
    });
    if !may_read_catalog || !reads_table_options(sql) {
        return Ok(());
    }
    let engines = REMOTE_ENGINES.join("', '");
    let mut has_engine = false;
    let query = format!(
        "SELECT 1 FROM information_schema.ENGINES WHERE ENGINE IN ('{engines}') AND SUPPORT <> 'NO' LIMIT 1"
    );
    session
        .for_each_row(&query, &mut |[]| has_engine = true)
        .await?;
    if !has_engine {
        return Ok(());
    }
    let mut has_password = false;
    // A table that cannot be opened shows no engine.
    let query = format!(
        "SELECT CONCAT_WS(' ', TABLE_COMMENT, CREATE_OPTIONS) FROM information_schema.TABLES \
         WHERE ENGINE IS NULL OR ENGINE IN ('{engines}') LIMIT {all};\
         SELECT PARTITION_COMMENT FROM information_schema.PARTITIONS WHERE PARTITION_NAME IS NOT NULL LIMIT {all}",
        all = u32::MAX
    );
    session
        .for_each_row(&query, &mut |[text]| {
            has_password |= text.is_some_and(|it| holds_password(&it))
        })
        .await?;
    if !has_password {
        return Ok(());
    }
    Err(Error::refused(
        "a table on this server keeps another server's password in its comment or options. Select other columns \
         of information_schema by name, or use describe_table",
    ))
}

/// The output of SHOW CREATE TABLE without the table's options, if those may hold a password.
pub fn hide_options(definition: &[u8]) -> Option<String> {
    let definition = String::from_utf8_lossy(definition);
    let (columns, options) = definition.split_once("\n)")?;
    let engine = options
        .trim_start()
        .strip_prefix("ENGINE=")
        .and_then(|rest| rest.split_whitespace().next());
    // Under some modes the engine is not shown, and a table keeps its CONNECTION when its engine is changed.
    let is_secret =
        options.contains("CONNECTION=") || (may_be_remote(engine) && holds_password(options));
    let engine = engine
        .map(|engine| format!(" ENGINE={engine}"))
        .unwrap_or_default();
    is_secret
        .then(|| format!("{columns}\n){engine} /* options hidden: they may hold a password */"))
}

pub fn is_secret_comment(engine: Option<&str>, comment: &str) -> bool {
    may_be_remote(engine) && holds_password(comment)
}

fn may_be_remote(engine: Option<&str>) -> bool {
    engine.is_none_or(|engine| {
        REMOTE_ENGINES
            .iter()
            .any(|remote| remote.eq_ignore_ascii_case(engine))
    })
}

fn holds_password(text: &str) -> bool {
    let text = text.to_lowercase();
    PASSWORD_MARKS.iter().any(|mark| text.contains(mark))
}

fn reads_table_options(sql: &str) -> bool {
    if names::starts_with(sql, &["show"]) {
        let mut subject = names::tokens(sql).skip(1).take(2);
        return subject.any(|token| token.is("status")) && names::mentions(sql, &["table"]);
    }
    // `TABLE t` and `*` name no column, and a natural join compares columns that it does not name.
    let mut pairs = names::tokens(sql).zip(names::tokens(sql).skip(1));
    let has_star = pairs.any(|(before, token)| token.is("*") && !before.is("("));
    let reads_all = has_star || names::mentions(sql, &["table", "natural"]);
    OPTION_COLUMNS.iter().any(|(table, columns)| {
        names::mentions(sql, &[table]) && (reads_all || names::mentions(sql, columns))
    })
}
