//! The placeholders of Python's database drivers, rewritten as `:name`, so that one binder serves every style.
//!
//! Those drivers paste values into the text. Here a placeholder counts only between tokens, never inside a string
//! or a comment, and its value is bound. The exception is a whole number, as in `INTERVAL '%(n)s days'`.

use std::borrow::Cow;
use std::fmt::Write;

use super::Dialect::{self, MySql, Postgres};
use super::lexer::{Kind, Lexer, Token};
use super::params::{Params, Style};
use crate::error::{Error, Result};

/// PostgreSQL takes a literal after these, as in `INTERVAL '1 day'`, but no parameter.
const LITERAL_TYPES: &[&str] = &["date", "interval", "time", "timestamp", "timestamptz"];

/// The outcome has yet to pass the guard. Without values nothing is rewritten, `%%` included, as in Python.
pub fn with_named_placeholders<'a>(
    dialect: Dialect,
    sql: &'a str,
    params: &Params,
) -> Result<Cow<'a, str>> {
    if params.style == Style::Native || params.is_empty() {
        return Ok(sql.into());
    }
    let mut text = String::with_capacity(sql.len());
    let (mut lexer, mut previous) = (Lexer::new(dialect, sql), Token::NONE);
    let (mut copied, mut unnumbered, mut used) = (0, 0, 0);
    while let Some(token) = lexer.next() {
        text += &sql[copied..token.start];
        let rest = &sql[token.start..];
        copied = token.end();
        if token.is("%") && rest.starts_with("%%") {
            text.push('%');
            copied += 1;
        } else if let Some((key, length)) = placeholder(token, rest, params.style) {
            let name = match (key, params.style) {
                (Key::Name(name), Style::Keyed) => checked(name, params)?.to_owned(),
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
        } else if token.kind == Kind::String && matches!(dialect, Postgres | MySql) {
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
    if params.style == Style::Ordered && used != given {
        return Err(Error::invalid(format!(
            "the query takes {used} values, and params has {given}"
        )));
    }
    Ok(text.into())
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

enum Key<'a> {
    Name(&'a str),
    /// `None` is the one after the last.
    Number(Option<usize>),
}

/// The placeholder that starts with this token, and its length in bytes.
fn placeholder<'a>(token: Token, rest: &'a str, style: Style) -> Option<(Key<'a>, usize)> {
    match token.kind {
        Kind::Symbol if token.is("%") => {
            let (key, after) = match rest.strip_prefix("%(") {
                Some(inner) => {
                    let (name, after) = inner.split_at(inner.find(['(', ')'])?);
                    (Key::Name(name), after.strip_prefix(")s")?)
                }
                None => (Key::Number(None), rest.strip_prefix("%s")?),
            };
            (!after.starts_with(is_word_part)).then_some((key, rest.len() - after.len()))
        }
        Kind::Positional if style == Style::Ordered && token.text == "?" => {
            Some((Key::Number(None), 1))
        }
        Kind::Positional | Kind::Parameter if style == Style::Ordered => Some((
            Key::Number(Some(token.text[1..].parse().ok()?)),
            token.text.len(),
        )),
        _ => None,
    }
}

fn checked<'a>(name: &'a str, params: &Params) -> Result<&'a str> {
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
