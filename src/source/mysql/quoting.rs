//! Keeps the guard's verdict true under an `sql_mode` that changes how the server reads quotes.
//!
//! The guard reads `"x"` as a string, and a backslash as an escape. Binding has doubled every escaped quote, so a
//! string ends at the same place in every mode. What is left is what the tokens mean.

use std::borrow::Cow;

use super::names;
use super::variables::Variables;
use crate::error::{Error, Result};
use crate::query::{self, Dialect, Effects, TokenKind};
use crate::rows::Sink;

/// Under ANSI_QUOTES, writes each `"x"` as a name in backticks, and has the guard judge the statement again.
pub fn apply_ansi_quotes<'a>(
    sql: &'a str,
    effects: Effects,
    variables: &Variables,
    blocked_keywords: &[String],
) -> Result<Cow<'a, str>> {
    if !variables.has_mode("ANSI_QUOTES") || !sql.contains('"') {
        return Ok(sql.into());
    }
    let mut text = String::with_capacity(sql.len());
    let mut copied = 0;
    for token in names::tokens(sql).filter(|token| token.kind == TokenKind::String) {
        let opened = token.text.strip_prefix('"');
        if let Some(name) = opened.and_then(|rest| rest.strip_suffix('"')) {
            text += &sql[copied..token.start];
            text += &format!("`{}`", name.replace("\"\"", "\"").replace('`', "``"));
            copied = token.end();
        }
    }
    text += &sql[copied..];
    query::refuse_blocked(Dialect::MySql, &text, blocked_keywords)?;
    if query::find_effects(Dialect::MySql, &text)? != effects {
        return Err(Error::refused(
            "under this server's ANSI_QUOTES, the statement does something else",
        ));
    }
    Ok(text.into())
}

/// Under NO_BACKSLASH_ESCAPES a backslash is itself, which whoever wrote the statement may not have known.
pub fn check_backslashes(sql: &str, variables: &Variables, sink: &mut Sink) -> Result<()> {
    if !variables.has_mode("NO_BACKSLASH_ESCAPES") {
        return Ok(());
    }
    let has =
        |part| names::tokens(sql).any(|it| it.kind == TokenKind::String && it.text.contains(part));
    // A custom tool doubles each backslash of an input, and a path on a Windows share starts with two.
    if has(r"\\") {
        return Err(Error::invalid(
            "this server has NO_BACKSLASH_ESCAPES, so two backslashes in a string may mean one or two; pass \
             that text in params",
        ));
    }
    if has(r"\") {
        sink.warn(
            "This server has NO_BACKSLASH_ESCAPES: a backslash in a string is itself, and escapes nothing.",
        );
    }
    Ok(())
}
