//! Writes the text that is sent: named parameters become the engine's placeholders, and `;` and a BOM go.
//!
//! Whatever is taken out leaves spaces, so that a position in an engine's error still fits the caller's SQL.

mod lists;
mod mysql;
mod spacing;
mod variables;

use std::iter::repeat_n;

use serde_json::value::RawValue;

use super::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use super::lexer::{Kind, Lexer, Token};
use super::params::{MAX_VALUES, Params, Value, members};
use crate::error::{Error, Result};

/// SQL Server takes 2,100 parameters, two of which carry the statement.
const MAX_TSQL_VALUES: usize = 2098;
/// Some engines need a copy of a value for each use, so a small request could ask for a great deal.
const MAX_BOUND_BYTES: usize = 4 << 20;
/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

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
        count: 0,
        bytes: 0,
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

struct Binder<'a> {
    dialect: Dialect,
    params: &'a Params,
    lexer: Lexer<'a>,
    previous: Token<'a>,
    text: String,
    values: Vec<Value>,
    /// What each parameter became before, for each [`Form`], where the engine can use a value twice.
    written: Vec<[Option<Box<str>>; 4]>,
    /// The open parentheses and brackets.
    groups: Vec<Group>,
    has_list: bool,
    /// Within a T-SQL DECLARE.
    is_declaring: bool,
    /// The names that T-SQL has declared, without their `@`.
    variables: Vec<&'a str>,
    /// Values so far, those inside lists too.
    count: usize,
    bytes: usize,
}

enum Group {
    /// `IN (...)`. `comma` is the offset in the text of its latest comma, once it has a member.
    List {
        comma: Option<usize>,
        is_empty: bool,
    },
    Subscript,
    Other,
}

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
        let (index, json) = value.ok_or_else(|| self.missing(token))?;
        if self.previous.kind != Kind::Symbol && self.previous.end() == token.start {
            self.text.push(' ');
        }
        let start = self.text.len();
        if self.dialect == Postgres
            && self
                .lexer
                .clone()
                .next_code()
                .is_some_and(|next| next.is("is"))
        {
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
        self.text.extend(repeat_n(
            ' ',
            token.text.chars().count().saturating_sub(width),
        ));
        Ok(())
    }

    fn is_list_member(&self) -> bool {
        matches!(self.groups.last(), Some(Group::List { .. }))
            && (self.previous.is("(") || self.previous.is(","))
            && self
                .lexer
                .clone()
                .next_code()
                .is_some_and(|next| next.is(")") || next.is(","))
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
        if !array.get()[1..].trim_start().starts_with(']') {
            self.write_value(index, array, Form::Spread)?;
            self.note_member();
        } else if let Some(Group::List {
            comma: Some(comma), ..
        }) = self.groups.last()
        {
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

    /// Using one placeholder twice lets the engine see that `GROUP BY f(:x)` repeats the select list.
    fn write_value(&mut self, index: usize, json: &RawValue, form: Form) -> Result<()> {
        if self.written.len() <= index {
            self.written.resize_with(index + 1, Default::default);
        }
        let start = self.text.len();
        if let Some(before) = &self.written[index][form as usize] {
            self.text.push_str(before);
            return self.spend(0, self.text.len() - start);
        }
        self.spend(0, json.get().len())?;
        match form {
            Form::Scalar | Form::Tested => self.write_scalar(json)?,
            Form::Spread => self.write_elements(json, true)?,
            Form::List => {
                let list = self.list(json, 1)?;
                self.write_placeholder(list);
            }
        }
        if matches!(self.dialect, Sqlite | Postgres | TSql) {
            self.written[index][form as usize] = Some(self.text[start..].into());
        }
        Ok(())
    }

    /// An array inside the outer one is a row, for `(a, b) IN (:pairs)`.
    fn write_elements(&mut self, array: &RawValue, is_outer: bool) -> Result<()> {
        for (position, (_, element)) in members(array)?.into_iter().enumerate() {
            if position > 0 {
                self.text.push(',');
            }
            if is_outer && element.get().starts_with('[') {
                self.text.push('(');
                self.write_elements(element, false)?;
                self.text.push(')');
            } else {
                self.write_scalar(element)?;
            }
        }
        Ok(())
    }

    fn list(&mut self, json: &RawValue, dimension: usize) -> Result<Value> {
        self.spend(1, 0)?;
        if !json.get().starts_with('[') {
            return Value::scalar(json);
        }
        if dimension > MAX_DIMENSIONS {
            return Err(Error::invalid(format!(
                "an array in params nests more than {MAX_DIMENSIONS} deep. To pass it as JSON, write :name::jsonb"
            )));
        }
        let elements = members(json)?
            .into_iter()
            .map(|(_, element)| self.list(element, dimension + 1));
        elements.collect::<Result<_>>().map(Value::List)
    }

    fn write_scalar(&mut self, json: &RawValue) -> Result<()> {
        self.spend(1, 0)?;
        self.write_placeholder(Value::scalar(json)?);
        Ok(())
    }

    fn write_placeholder(&mut self, value: Value) {
        if let (MySql, Value::Number(digits)) = (self.dialect, &value)
            && let Some(decimal) = mysql::decimal_type(digits)
        {
            self.text.push_str(&format!("CAST(? AS {decimal})"));
            return self.values.push(value);
        }
        self.values.push(value);
        let mark = match self.dialect {
            MySql | Firebird => return self.text.push('?'),
            Sqlite => "?",
            Postgres => "$",
            TSql => "@P",
            Oracle => ":",
        };
        self.text.push_str(mark);
        self.text.push_str(&self.values.len().to_string());
    }

    fn spend(&mut self, values: usize, bytes: usize) -> Result<()> {
        self.count += values;
        self.bytes += bytes;
        let max_values = if self.dialect == TSql {
            MAX_TSQL_VALUES
        } else {
            MAX_VALUES
        };
        if self.count <= max_values && self.bytes <= MAX_BOUND_BYTES {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the query binds more than {max_values} values or {} MiB. Split them over several calls",
            MAX_BOUND_BYTES >> 20
        )))
    }

    fn missing(&self, token: Token) -> Error {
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
