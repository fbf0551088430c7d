//! Writes the text that is sent: named parameters become the engine's placeholders, and `;` and a BOM go.
//!
//! Whatever is taken out leaves spaces, so that a position in an engine's error still fits the caller's SQL.

mod lists;
mod mysql;
mod spacing;
mod values;
mod variables;

use std::iter::repeat_n;

use serde_json::value::RawValue;

use super::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use super::lexer::{Kind, Lexer, Token};
use super::params::{Params, Value};
use crate::error::{Error, Result};

/// Gives the text to send, and the values of its placeholders.
///
/// `sql` has passed the guard, so it is readable, its parentheses balance and any `;` is outside the statement.
/// Without `params`, placeholders stay as they are.
pub fn bind(dialect: Dialect, sql: &str, params: Option<&Params>) -> Result<(String, Vec<Value>)> {
    let none = Params::default();
    let mut binder = Binder {
        dialect,
        params: params.unwrap_or(&none),
        lexer: Lexer::new(dialect, sql),
        previous: Token::NONE,
        text: String::with_capacity(sql.len()),
        values: Vec::new(),
        written: Vec::new(),
        groups: Vec::new(),
        has_list: false,
        is_declaring: false,
        variables: Vec::new(),
        value_count: 0,
        value_bytes: 0,
    };
    // The latest token, comments included.
    let mut before = Token::NONE;
    let mut end = 0;
    while let Some(token) = binder.lexer.next() {
        let gap = &sql[before.end()..token.start];
        // Some versions of an engine take a rarer kind of space for a letter.
        binder.text.extend(gap.chars().map(|c| {
            if matches!(c, '\t' | '\r' | '\n') {
                c
            } else {
                ' '
            }
        }));
        if dialect == Oracle && spacing::oracle_needs_space(before, token) {
            binder.text.push(' ');
        }
        before = token;
        if token.is(";") {
            binder.write_semicolon();
        } else if token.kind == Kind::Comment {
            binder.text.push_str(token.text);
        } else {
            match (token.kind, params) {
                // With the space, the guard's second reading sees the name or the call after the colon.
                (Kind::Parameter, _) if binder.is_separator(token) => {
                    binder.text.extend([": ", &token.text[1..]])
                }
                (Kind::Parameter | Kind::Positional, None) => binder.text.push_str(token.text),
                _ => binder.write(token)?,
            }
            binder.previous = token;
            end = binder.text.len();
        }
    }
    binder.check_variables()?;
    binder.text.truncate(end);
    let rewrites_lists = binder.has_list && params.is_some();
    let text = if rewrites_lists {
        lists::rewrite(dialect, &binder.text)?
    } else {
        binder.text
    };
    Ok((text, binder.values))
}

/// Copies a statement token by token, and collects the values of the placeholders that it writes.
struct Binder<'a> {
    dialect: Dialect,
    params: &'a Params,
    lexer: Lexer<'a>,
    previous: Token<'a>,
    text: String,
    values: Vec<Value>,
    /// What each parameter became before, for each [`Form`], where the engine can use a value twice.
    written: Vec<[Option<Box<str>>; Form::COUNT]>,
    /// The open parentheses and brackets.
    groups: Vec<Group>,
    has_list: bool,
    /// Within a T-SQL DECLARE.
    is_declaring: bool,
    /// The names that T-SQL has declared, without their `@`.
    variables: Vec<&'a str>,
    /// Values so far, those inside lists too.
    value_count: usize,
    value_bytes: usize,
}

/// What an open parenthesis or bracket holds, which decides what an array or a colon means inside it.
enum Group {
    /// `IN (...)`. `comma` is the offset in the text of its latest comma, once it has a member.
    List {
        comma: Option<usize>,
        is_empty: bool,
    },
    Subscript,
    Other,
}

/// One way to bind a value. A parameter may be used in several within one statement.
#[derive(Clone, Copy)]
enum Form {
    Scalar,
    /// One placeholder for each element of an array.
    Spread,
    /// A PostgreSQL array.
    List,
    /// Before `IS NULL` on PostgreSQL, which infers no type there and would fail the name's other uses too.
    Tested,
}

impl Form {
    const COUNT: usize = Self::Tested as usize + 1;
}

impl<'a> Binder<'a> {
    fn write(&mut self, token: Token<'a>) -> Result<()> {
        match token.kind {
            // With one value there is no order to get wrong, and CoreMCP's relays send this.
            Kind::Positional if token.text == "$1" && self.params.only().is_some() => {
                return self.write_parameter(token);
            }
            Kind::Positional => {
                return Err(Error::invalid(format!(
                    r#"{:.16} is a positional placeholder. Write :name and give its value in params, as {{"name": 1}}"#,
                    token.text
                )));
            }
            Kind::Parameter if !self.is_variable(token)? => return self.write_parameter(token),
            Kind::String if self.dialect == MySql => mysql::push_string(&mut self.text, token.text),
            _ if token.is(",") => {
                self.write_comma();
                return Ok(());
            }
            _ if token.is(")") || token.is("]") => {
                self.groups.pop();
                self.text.push_str(token.text);
            }
            _ if token.is("(") || token.is("[") => {
                self.open(token);
                return Ok(());
            }
            _ => {
                self.has_list |= token.is("in");
                if self.dialect == TSql
                    && self.groups.is_empty()
                    && token.is_any(&["declare", "select", "with"])
                {
                    self.is_declaring = token.is("declare");
                }
                self.text.push_str(token.text);
            }
        }
        self.note_member();
        Ok(())
    }

    fn open(&mut self, token: Token) {
        self.groups.push(match token.text {
            "(" if self.previous.is("in") => Group::List {
                comma: None,
                is_empty: true,
            },
            "[" if self.follows_value() => Group::Subscript,
            _ => Group::Other,
        });
        self.text.push_str(token.text);
    }

    /// Whether the colon parts two things, as in `a[1:n]` or `JSON_OBJECT('k':v)`.
    fn is_separator(&self, token: Token) -> bool {
        if self.dialect == Sqlite || !token.text.starts_with(':') {
            return false;
        }
        let previous = self.previous;
        let is_unknown = self.params.get(&token.text[1..]).is_none();
        match self.groups.last() {
            Some(Group::Subscript) => self.follows_value() || (previous.is("[") && is_unknown),
            Some(_) => {
                previous.kind == Kind::String
                    || (previous.end() == token.start && self.follows_value())
            }
            None => false,
        }
    }

    fn follows_value(&self) -> bool {
        match self.previous.kind {
            Kind::Symbol => self.previous.is(")") || self.previous.is("]"),
            Kind::Word => !self.dialect.is_reserved(self.previous.text),
            _ => true,
        }
    }

    fn write_parameter(&mut self, token: Token<'a>) -> Result<()> {
        let value = if token.kind == Kind::Positional {
            self.params.only()
        } else {
            self.params.get(&token.text[1..])
        };
        let (index, json) = value.ok_or_else(|| self.missing_value_error(token))?;
        if self.previous.kind != Kind::Symbol && self.previous.end() == token.start {
            self.text.push(' ');
        }
        let start = self.text.len();
        if self.dialect == Postgres && self.lexer.peek_code().is("is") {
            self.write_value(index, json, Form::Tested)?;
            self.note_member();
        } else if !json.get().starts_with('[') {
            self.write_value(index, json, Form::Scalar)?;
            self.note_member();
        } else if self.previous.is("in") {
            self.groups.push(Group::List {
                comma: None,
                is_empty: true,
            });
            self.text.push('(');
            self.write_members(index, json)?;
            self.groups.pop();
            self.text.push(')');
        } else if self.is_list_member() {
            self.write_members(index, json)?;
        } else {
            let form = self.array_form(token)?;
            self.write_value(index, json, form)?;
            self.note_member();
        }
        let width = self.text.len().saturating_sub(start);
        let padding = token.text.chars().count().saturating_sub(width);
        self.text.extend(repeat_n(' ', padding));
        Ok(())
    }

    fn is_list_member(&self) -> bool {
        matches!(self.groups.last(), Some(Group::List { .. }))
            && self.previous.is_any(&["(", ","])
            && self.lexer.peek_code().is_any(&[")", ","])
    }

    /// How an array is bound outside `IN (...)`.
    fn array_form(&self, token: Token) -> Result<Form> {
        let compared = self.previous.is_any(&["=", "<", ">", "like"]);
        match self.dialect {
            Postgres if self.is_cast_to_json() => Ok(Form::Scalar),
            Postgres => Ok(Form::List),
            // As JSON text it would quietly match nothing.
            _ if compared || self.dialect == Firebird => Err(Error::invalid(format!(
                "{0:.64} is an array. Use it as IN ({0:.64}), or give one value",
                token.text
            ))),
            _ => Ok(Form::Scalar),
        }
    }

    fn is_cast_to_json(&self) -> bool {
        let mut ahead = self.lexer.clone();
        let mut next_is = |words: &[&str]| ahead.next_code().is_some_and(|next| next.is_any(words));
        next_is(&["::", "as"]) && next_is(&["json", "jsonb"]) && !next_is(&["["])
    }

    fn write_members(&mut self, index: usize, array: &RawValue) -> Result<()> {
        let is_empty = array.get()[1..].trim_start().starts_with(']');
        if !is_empty {
            self.write_value(index, array, Form::Spread)?;
            self.note_member();
        } else if let Some(Group::List {
            comma: Some(comma), ..
        }) = self.groups.last()
        {
            // The comma before an empty array would be left without a member.
            self.text.replace_range(*comma..=*comma, " ");
        }
        Ok(())
    }

    fn write_comma(&mut self) {
        match self.groups.last_mut() {
            // Only empty arrays came before it.
            Some(Group::List { is_empty: true, .. }) => return self.text.push(' '),
            Some(Group::List { comma, .. }) => *comma = Some(self.text.len()),
            _ => {}
        }
        self.text.push(',');
    }

    fn note_member(&mut self) {
        if let Some(Group::List { is_empty, .. }) = self.groups.last_mut() {
            *is_empty = false;
        }
    }

    fn missing_value_error(&self, token: Token) -> Error {
        const SHOWN: usize = 12;
        let given: Vec<_> = self
            .params
            .names()
            .take(SHOWN)
            .map(|name| format!("{name:.64}"))
            .collect();
        let given = if given.is_empty() {
            "is empty".to_owned()
        } else {
            format!("has {}", given.join(", "))
        };
        Error::invalid(format!(
            r#"no value for {:.64}. Add "{:.64}" to params, which {given}"#,
            token.text,
            &token.text[1..]
        ))
    }
}
