//! Holds what the access rules found a statement to read against what the server has now.
//!
//! A table's version is a hash of its SHOW CREATE TABLE, which is the cheapest thing that follows every ALTER.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use super::names::{self, to_literal};
use super::session::Session;
use super::variables::{Access, PartialDates};
use crate::error::{Error, Kind, Result};
use crate::query::{Clearance, Dialect, Token, TokenKind};
use crate::source::schema::Name;

/// Common words that no server takes for a stored function, which saves asking. Those that are not reserved must
/// touch their parenthesis.
const ALWAYS_BUILT_IN: &str = "abs all and as avg between by case cast ceil ceiling char char_length coalesce \
    concat concat_ws convert count curdate date date_add date_format date_sub datediff day dayofweek decimal distinct \
    else exists extract floor from greatest group_concat having hour if ifnull in interval join least left length like \
    lower lpad max min minute month not now nullif on or quarter replace right round select set stddev str_to_date \
    substr substring sum then timestampdiff trim union unix_timestamp upper using values week when where year";

/// The settings that may be read. Some other variables count warnings or transactions, those of hidden rows too.
const OPEN_VARIABLES: &str = "character_set_database collation_connection collation_database default_week_format \
    group_concat_max_len lc_time_names sql_mode system_time_zone time_zone version version_comment";

/// Refuses the syntax with which this engine reads more than a statement names.
pub fn refuse_side_doors(sql: &str) -> Result<()> {
    for (token, next) in pair_tokens(sql) {
        // On MariaDB a default may be computed from other columns, hidden rows count as examined, and in the mode
        // ORACLE any table may be asked for a sequence's value.
        let is_sequence = || {
            matches!(
                next.text.trim_matches(['`', '"']).to_lowercase().as_str(),
                "currval" | "nextval"
            )
        };
        // The lexer gives the first `@` of a system variable as a token of its own.
        let is_variable = token.text == "@" && next.text.starts_with('@');
        let reads_more = (token.is("default") && next.is("("))
            || (token.is("rows") && next.is("examined"))
            || (token.is(".") && is_sequence())
            || (is_variable && !is_open_variable(next.text));
        if reads_more {
            let words = &sql[token.start..next.end().max(token.end())];
            return Err(Error::refused(format!(
                "the access rules close `{words:.64}`"
            )));
        }
    }
    Ok(())
}

fn is_open_variable(written: &str) -> bool {
    let name = written.rsplit(['@', '.']).next().unwrap_or_default();
    OPEN_VARIABLES
        .split(' ')
        .any(|it| it.eq_ignore_ascii_case(name))
}

/// Opens a statement's transaction. Fails if a table has changed since it was judged, or if a stored function would
/// take the place of one that is built in on other servers.
pub async fn begin(
    session: &mut Session,
    clearance: &Clearance,
    sql: &str,
    access: Access,
    deadline: Instant,
) -> Result<()> {
    let mut script = String::new();
    let mut expected = Vec::new();
    for table in &clearance.tables {
        if let Some(version) = table.version {
            script += &build_version_query(table.schema.as_deref(), &table.name);
            expected.push(version);
        }
    }
    let calls = format_doubtful_calls(sql, clearance);
    if !calls.is_empty() {
        script += &format!(
            ";SELECT NULL, NULL FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() \
             AND ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_NAME IN (NULL{calls}) LIMIT 1"
        );
    }
    let mut versions = Vec::new();
    let mut calls_own_function = false;
    let mut take = |[_, definition]: [Option<String>; 2]| match definition {
        Some(definition) => versions.push(to_version(&definition)),
        None => calls_own_function = true,
    };
    let begun = session
        .begin_with(access, deadline, &script, &mut take)
        .await;
    match begun {
        Err(error) if is_rejection(&error) && versions.len() < expected.len() => {
            Err(Clearance::outdated())
        }
        Err(error) => Err(error),
        Ok(()) if versions != expected => Err(Clearance::outdated()),
        Ok(()) if calls_own_function => Err(Clearance::exceeded()),
        Ok(()) => Ok(()),
    }
}

/// Gives `None` if there is no such table, or if the account may not see how it is made.
pub async fn fetch_version(
    session: &mut Session,
    name: &Name,
    deadline: Instant,
) -> Result<Option<u64>> {
    // The session's settings shape the text, so they must be those of a statement.
    let access = Access::Read {
        max_rows: 1,
        partial_dates: PartialDates::AsConfigured,
    };
    let script = build_version_query(name.schema.as_deref(), &name.name);
    let mut version = None;
    let mut take = |[_, text]: [Option<String>; 2]| version = text.as_deref().map(to_version);
    match session
        .begin_with(access, deadline, &script, &mut take)
        .await
    {
        Err(error) if !is_rejection(&error) => Err(error),
        _ => Ok(version),
    }
}

fn is_rejection(error: &Error) -> bool {
    error.kind == Kind::Engine && !error.is_lock_wait
}

fn build_version_query(schema: Option<&str>, table: &str) -> String {
    format!(
        ";SHOW CREATE TABLE {}.{}",
        Dialect::MySql.quote_name(schema.unwrap_or_default()),
        Dialect::MySql.quote_name(table)
    )
}

/// The next value of an AUTO_INCREMENT column is left out, since each new row changes it.
fn to_version(definition: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    let is_counter = |word: &&str| {
        word.strip_prefix("AUTO_INCREMENT=")
            .is_some_and(|value| value.parse::<u64>().is_ok())
    };
    for word in definition.split(' ').filter(|word| !is_counter(word)) {
        word.hash(&mut hasher);
    }
    hasher.finish()
}

/// Lists the words that the rules took for built in and this server may not, each after a comma.
fn format_doubtful_calls(sql: &str, clearance: &Clearance) -> String {
    let mut calls: Vec<&str> = Vec::new();
    for (token, next) in pair_tokens(sql) {
        if token.kind != TokenKind::Word || !next.is("(") {
            continue;
        }
        let is_word = |word: &str| word.eq_ignore_ascii_case(token.text);
        let is_reserved = Dialect::MySql.is_reserved(token.text);
        let is_sure =
            (is_reserved || token.end() == next.start) && ALWAYS_BUILT_IN.split(' ').any(is_word);
        let is_trusted = is_reserved || clearance.built_in_calls.iter().any(|it| is_word(it));
        if is_trusted && !is_sure && !calls.iter().any(|it| is_word(it)) {
            calls.push(token.text);
        }
    }
    let literals = calls.iter().map(|call| format!(", {}", to_literal(call)));
    literals.collect()
}

/// Each token with the one after it.
fn pair_tokens(sql: &str) -> impl Iterator<Item = (Token<'_>, Token<'_>)> {
    let mut tokens = names::tokens(sql).peekable();
    std::iter::from_fn(move || Some((tokens.next()?, *tokens.peek().unwrap_or(&Token::NONE))))
}
