//! The placeholders of Python's database drivers, rewritten as `:name`, so that one binder serves every style.
//!
//! Those drivers paste values into the text. Here a placeholder counts only between tokens, never inside a string
//! or a comment, and its value is bound. The exception is a whole number, as in `INTERVAL '%(n)s days'`.

use std::fmt::Write;

use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::query::Dialect::{self, MySql, Postgres};
use crate::query::{self, Lexer, Params, Token, TokenKind};

/// PostgreSQL takes a literal after these, as in `INTERVAL '1 day'`, but no parameter.
const LITERAL_TYPES: &[&str] = &["date", "interval", "time", "timestamp", "timestamptz"];

/// The placeholders that the SQL may use besides `:name`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `%(name)s`.
    Keyed,
    /// `%s` and numbers. The values are named `_1`, `_2` and so on.
    Ordered,
}

/// Reads a JSON object or array of values, and says which placeholders go with it.
pub fn read_params(json: &RawValue) -> Result<(Params, Style)> {
    if !json.get().starts_with('[') {
        return Ok((Params::from_json(json)?, Style::Keyed));
    }
    let numbered = query::read_members(json)?
        .into_iter()
        .zip(1..)
        .map(|((_, value), number)| (format!("_{number}"), value));
    Ok((Params::from_members(numbered.collect())?, Style::Ordered))
}

/// Rewrites each placeholder as `:name`. The outcome has yet to pass the guard.
///
/// Without values nothing is rewritten, `%%` included, as in Python.
pub fn name_placeholders(
    dialect: Dialect,
    sql: &str,
    params: &Params,
    style: Style,
) -> Result<String> {
    if params.is_empty() {
        return Ok(sql.into());
    }
    let mut text = String::with_capacity(sql.len());
    let mut lexer = Lexer::new(dialect, sql);
    let mut previous = Token::NONE;
    let mut copied = 0;
    let mut unnumbered = 0;
    let mut used = 0;
    while let Some(token) = lexer.next() {
        text += &sql[copied..token.start];
        let rest = &sql[token.start..];
        copied = token.end();
        if token.is("%") && rest.starts_with("%%") {
            text.push('%');
            copied += 1;
        } else if let Some((key, length)) = read_placeholder(token, rest, style) {
            let name = match (key, style) {
                (Key::Name(name), Style::Keyed) => check_name(name, params)?.to_owned(),
                (Key::Number(number), Style::Ordered) => {
                    unnumbered += usize::from(number.is_none());
                    let number = number.unwrap_or(unnumbered);
                    used = used.max(number);
                    format!("_{number}")
                }
                (Key::Name(_), _) => {
                    return Err(Error::invalid(
                        "params is an array, so write each placeholder as %s",
                    ));
                }
                _ => {
                    return Err(Error::invalid(
                        "params is an object, so write each placeholder as %(name)s",
                    ));
                }
            };
            if dialect == Postgres && previous.is_any(LITERAL_TYPES) {
                text.truncate(text.trim_end().len() - previous.text.len());
                let _ = write!(text, "CAST(:{name} AS {})", previous.text);
            } else {
                // As wide as `%(name)s`, so that a position in an error still fits.
                let _ = write!(text, " :{name}  ");
            }
            copied = token.start + length;
        } else if token.kind == TokenKind::String && matches!(dialect, Postgres | MySql) {
            push_string(&mut text, dialect, token.text, params);
        } else if dialect == Postgres {
            text += &token.text.replace("%%", "%");
        } else {
            text += token.text;
        }
        previous = token;
        lexer = Lexer::at(dialect, sql, copied);
    }
    let given = params.names().count();
    if style == Style::Ordered && used != given {
        return Err(Error::invalid(format!(
            "the query takes {used} values, and params has {given}"
        )));
    }
    Ok(text)
}

/// Writes the digits of an integer in place of its `%(name)s`. They cannot end the string, as other values could.
fn push_string(text: &mut String, dialect: Dialect, mut rest: &str, params: &Params) {
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        let integer = after.strip_prefix('(').and_then(|inner| {
            let (name, after) = inner.split_at(inner.find(|c| !is_word_part(c))?);
            Some((
                params.get(name)?.1.get().parse::<i64>().ok()?,
                after.strip_prefix(")s")?,
            ))
        });
        if let Some((integer, after)) = integer {
            let _ = write!(text, "{integer}");
            rest = after;
        } else {
            text.push('%');
            rest = after
                .strip_prefix('%')
                .filter(|_| dialect == Postgres)
                .unwrap_or(after);
        }
    }
    text.push_str(rest);
}

/// How a placeholder names its value.
enum Key<'a> {
    Name(&'a str),
    /// `None` is the one after the last.
    Number(Option<usize>),
}

/// The placeholder that starts with this token, and its length in bytes.
fn read_placeholder<'a>(token: Token, rest: &'a str, style: Style) -> Option<(Key<'a>, usize)> {
    match token.kind {
        TokenKind::Symbol if token.is("%") => {
            let (key, after) = match rest.strip_prefix("%(") {
                Some(inner) => {
                    let (name, after) = inner.split_at(inner.find(['(', ')'])?);
                    (Key::Name(name), after.strip_prefix(")s")?)
                }
                None => (Key::Number(None), rest.strip_prefix("%s")?),
            };
            (!after.starts_with(is_word_part)).then_some((key, rest.len() - after.len()))
        }
        TokenKind::Positional if style == Style::Ordered && token.text == "?" => {
            Some((Key::Number(None), 1))
        }
        TokenKind::Positional | TokenKind::Parameter if style == Style::Ordered => Some((
            Key::Number(Some(token.text[1..].parse().ok()?)),
            token.text.len(),
        )),
        _ => None,
    }
}

fn check_name<'a>(name: &'a str, params: &Params) -> Result<&'a str> {
    if name.starts_with(|c: char| c.is_ascii_digit())
        || name.is_empty()
        || !name.chars().all(is_word_part)
    {
        return Err(Error::invalid(format!(
            "%({name:.64})s needs a name of letters, digits and _ that starts with no digit"
        )));
    }
    match params.get(name) {
        Some(_) => Ok(name),
        None => Err(Error::invalid(format!(
            r#"no value for %({name:.64})s. Add "{name:.64}" to params"#
        ))),
    }
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::Dialect::{Oracle, Sqlite};
    use crate::query::{Statement, Value};

    fn bound(dialect: Dialect, sql: &str, params: &str) -> Result<(String, Vec<Value>)> {
        let (params, style) = read_params(&RawValue::from_string(params.into()).unwrap())?;
        let statement = Statement::read(
            dialect,
            &name_placeholders(dialect, sql, &params, style)?,
            &params,
        )?;
        Ok((
            statement
                .text()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            statement.values().into(),
        ))
    }

    #[test]
    fn python_placeholders_are_bound() {
        let one = Value::Integer(1);
        let text = |text: &str| Value::Text(text.into());
        for (dialect, sql, params, sent, values) in [
            (
                Postgres,
                "SELECT %(a)s::int, %(a)s",
                r#"{"a":1}"#,
                "SELECT $1 ::int, $1",
                vec![one.clone()],
            ),
            (
                Postgres,
                "SELECT 7%%%s, 'a%%'",
                "[1]",
                "SELECT 7% $1 , 'a%'",
                vec![one.clone()],
            ),
            (
                Postgres,
                "SELECT '%(a)s', /* %s */ :a",
                r#"{"a":"%%'"}"#,
                "SELECT '%(a)s', /* %s */ $1",
                vec![text("%%'")],
            ),
            (
                Postgres,
                "SELECT INTERVAL %s",
                r#"["1 day"]"#,
                "SELECT CAST($1 AS INTERVAL)",
                vec![text("1 day")],
            ),
            (
                Postgres,
                "SELECT 'a%%', n %size",
                "{}",
                "SELECT 'a%%', n %size",
                vec![],
            ),
            (
                MySql,
                "SELECT '%H:%s%%', 5 % 2, %s",
                "[1]",
                "SELECT '%H:%s%%', 5 % 2, ?",
                vec![one.clone()],
            ),
            (
                Oracle,
                "SELECT :2, :1 FROM dual",
                r#"[1,"b"]"#,
                "SELECT :1 , :2 FROM dual",
                vec![text("b"), one.clone()],
            ),
            (
                Sqlite,
                "SELECT ?, %s",
                r#"[1,"b"]"#,
                "SELECT ?1 , ?2",
                vec![one.clone(), text("b")],
            ),
        ] {
            assert_eq!(
                bound(dialect, sql, params).unwrap(),
                (sent.into(), values),
                "{sql}"
            );
        }
    }

    #[test]
    fn values_that_do_not_fit_the_placeholders_are_explained() {
        for (sql, params, advice) in [
            ("SELECT %s, %s", "[1]", "takes 2 values, and params has 1"),
            ("SELECT %s", "[1,2]", "takes 1 values, and params has 2"),
            ("SELECT %s", r#"{"a":1}"#, "params is an object"),
            ("SELECT %(a)s", "[1]", "params is an array"),
            ("SELECT %(b)s", r#"{"a":1}"#, "no value for %(b)s"),
            ("SELECT %(a b)s", r#"{"a b":1}"#, "needs a name"),
        ] {
            let message = bound(Postgres, sql, params).unwrap_err().message;
            assert!(message.contains(advice), "{sql}: {message}");
        }
    }
}
