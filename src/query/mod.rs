//! SQL as tokens: the lexer, the read-only guard, parameter binding and rewrites. No I/O.

mod bind;
mod blank;
mod blocked;
#[cfg(any(feature = "mysql", feature = "oracle"))]
mod defined;
mod dialect;
#[cfg(feature = "graphql")]
mod graphql;
mod guard;
mod language;
mod lexer;
#[cfg(feature = "mongodb")]
mod mongo;
mod name;
mod paging;
mod params;
mod secrets;
mod template;
#[cfg(test)]
mod tests;
mod turkish;
mod words;

use std::borrow::Cow;

pub use blank::blanked;
pub use blocked::refuse_blocked;
#[cfg(any(feature = "mysql", feature = "oracle"))]
pub use defined::Defined;
pub use dialect::Dialect;
#[cfg(feature = "graphql")]
pub use graphql::is_name as is_graphql_name;
pub use guard::{Effects, effects, is_reading_pragma};
pub use language::Language;
pub use lexer::{Kind as TokenKind, Lexer, Token};
#[cfg(feature = "mongodb")]
pub use mongo::MongoQuery;
pub use params::{Params, Value, decimal_parts, hex_bytes, members};
pub use template::{Input, InputType, Template};
pub use turkish::{fold_turkish, repair_turkish};

use crate::error::{Error, Result};

/// One statement that the guard has passed as a read. Only this module can build one.
#[derive(Clone, Debug)]
pub struct Statement {
    text: String,
    values: Vec<Value>,
    schema: Option<String>,
}

/// One statement that the guard has passed as a write. It is no [`Statement`], so no read can run it.
#[derive(Clone, Debug)]
pub struct Write {
    statement: Statement,
    dialect: Dialect,
    effects: Effects,
    is_guarded: bool,
}

impl Write {
    /// As [`Statement::read`], for DML or DDL. Whether its [`Effects`] are permitted is the caller's question.
    pub fn new(dialect: Dialect, sql: &str, params: &Params) -> Result<Self> {
        let effects = guard::effects(dialect, sql)?;
        if effects.is_read() {
            return Err(Error::invalid(
                "this statement only reads. Send it as a query",
            ));
        }
        // A definition can have parameters and variables of its own.
        let params = (!effects.changes_schema || !params.is_empty()).then_some(params);
        let (text, values) = bind::bind(dialect, sql, params)?;
        if text != sql && guard::effects(dialect, &text)? != effects {
            return Err(Error::refused(
                "binding its parameters changes what the statement does",
            ));
        }
        let text = secrets::hide(dialect, text);
        Ok(Self {
            statement: Statement {
                text,
                values,
                schema: None,
            },
            dialect,
            effects,
            is_guarded: false,
        })
    }

    /// Refuses what has no filter, what cannot be counted and, for a dry run, what cannot be undone.
    pub fn guarded(self, is_dry_run: bool) -> Result<Self> {
        let Self {
            dialect, effects, ..
        } = self;
        Err(Error::refused(
            if effects.hides_rows && dialect != Dialect::Postgres {
                format!(
                    "{dialect} does not count the rows of a write inside another statement. Send the write alone"
                )
            } else if effects.lacks_where {
                "an UPDATE or DELETE needs a WHERE clause of its own. Say which rows it is for"
                    .into()
            } else if is_dry_run && self.commits_itself() {
                format!(
                    "this statement has no dry run: {dialect} commits DDL at once, and cannot roll it back"
                )
            } else if is_dry_run && effects.steps_sequence {
                "this statement has no dry run: it moves a sequence, which cannot be rolled back"
                    .into()
            } else {
                return Ok(Self {
                    is_guarded: true,
                    ..self
                });
            },
        ))
    }

    /// If so, its count is held against a bound, and must not leave out rows that the engine's own count does.
    pub fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    /// Whether it is sure to change no row unless it is committed. A table of MySQL may have no transactions.
    pub fn waits_for_commit(&self) -> bool {
        self.dialect != Dialect::MySql && !self.commits_itself()
    }

    fn commits_itself(&self) -> bool {
        self.effects.changes_schema && matches!(self.dialect, Dialect::MySql | Dialect::Oracle)
    }

    pub fn in_schema(self, schema: Option<&str>) -> Result<Self> {
        Ok(Self {
            statement: self.statement.in_schema(schema)?,
            ..self
        })
    }

    /// As [`Statement::for_sql_server`]. Of DDL, only a view and `SELECT INTO` are read as queries.
    pub fn for_sql_server(&self, major_version: u32) -> Result<Cow<'_, Self>> {
        let tokens =
            Lexer::new(Dialect::TSql, self.text()).filter(|token| token.kind != TokenKind::Comment);
        let is_query = tokens.take(4).enumerate().any(|(place, token)| {
            token.is("view") || (place == 0 && token.is_any(&["select", "with"]))
        });
        if self.effects.changes_schema && !is_query {
            return Ok(Cow::Borrowed(self));
        }
        let Cow::Owned(text) = paging::translate(self.text(), self.values(), major_version)? else {
            return Ok(Cow::Borrowed(self));
        };
        if guard::effects(Dialect::TSql, &text)? != self.effects {
            return Err(Error::refused(
                "writing its LIMIT as T-SQL changes what the statement does",
            ));
        }
        let mut paged = self.clone();
        paged.statement.text = text;
        Ok(Cow::Owned(paged))
    }

    pub fn effects(&self) -> Effects {
        self.effects
    }

    pub fn text(&self) -> &str {
        self.statement.text()
    }

    pub fn values(&self) -> &[Value] {
        self.statement.values()
    }

    pub fn schema(&self) -> Option<&str> {
        self.statement.schema()
    }
}

impl Statement {
    /// Guards `sql`, turns each `:name` into the dialect's own placeholder, and guards the outcome again.
    pub fn read(dialect: Dialect, sql: &str, params: &Params) -> Result<Self> {
        guard::check(dialect, sql)?;
        let (text, values) = bind::bind(dialect, sql, Some(params))?;
        if text != sql {
            guard::check(dialect, &text)?;
        }
        Ok(Self {
            text: secrets::hide(dialect, text),
            values,
            schema: None,
        })
    }

    /// Sets what [`Self::schema`] gives.
    pub fn in_schema(self, schema: Option<&str>) -> Result<Self> {
        let is_plain = |name: &str| {
            name.bytes()
                .all(|c| c.is_ascii_alphanumeric() || b"_$#".contains(&c))
        };
        if schema.is_some_and(|name| !(1..=128).contains(&name.len()) || !is_plain(name)) {
            return Err(Error::invalid(
                "oracle_schema must be 1 to 128 letters, digits, _, $ or #",
            ));
        }
        Ok(Self {
            schema: schema.map(String::from),
            ..self
        })
    }

    /// This T-SQL statement with its LIMIT and OFFSET written for that version: 8 is SQL Server 2000, 11 is 2012.
    ///
    /// A bound row count is written into the text, so a value may be left without a placeholder.
    pub fn for_sql_server(&self, major_version: u32) -> Result<Cow<'_, Self>> {
        match paging::translate(&self.text, &self.values, major_version)? {
            Cow::Borrowed(_) => Ok(Cow::Borrowed(self)),
            Cow::Owned(text) => {
                guard::check(Dialect::TSql, &text)?;
                Ok(Cow::Owned(Self {
                    text,
                    ..self.clone()
                }))
            }
        }
    }

    /// The text to send, with placeholders such as `?1`, `$1` or `@P1`.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// On Oracle, the schema that is current for this statement alone: 1 to 128 letters, digits, `_`, `$` or `#`.
    pub fn schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    /// The values of the placeholders, in order.
    pub fn values(&self) -> &[Value] {
        &self.values
    }
}
