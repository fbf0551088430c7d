//! The two types that prove a query has passed its guard. A driver accepts nothing else, and nothing outside `query`
//! can build or change one without the guard.

use std::borrow::Cow;
use std::sync::Arc;

use super::clearance::Clearance;
use super::dialect::Dialect;
use super::guard::{self, Effects};
use super::lexer::{Kind, Lexer};
use super::params::{Params, Value};
use super::{bind, paging, secrets};
use crate::error::{Error, Result};

/// One statement that the guard has passed as a read. Only `query` can build one.
#[derive(Clone, Debug)]
pub struct Statement {
    text: String,
    values: Vec<Value>,
    schema: Option<String>,
    clearance: Option<Arc<Clearance>>,
    /// What it was before the access rules rewrote it.
    original: Option<Box<Self>>,
}

/// One statement that the guard has passed as a write. It is no [`Statement`], so no read can run it.
#[derive(Clone, Debug)]
pub struct Write {
    statement: Statement,
    dialect: Dialect,
    effects: Effects,
    is_bounded: bool,
}

impl Statement {
    /// Guards `sql`, turns each `:name` into the dialect's own placeholder, and guards the outcome again.
    pub fn read(dialect: Dialect, sql: &str, params: &Params) -> Result<Self> {
        guard::check(dialect, sql)?;
        let (text, values) = bind::bind(dialect, sql, Some(params))?;
        if text != sql {
            guard::check(dialect, &text)?;
        }
        Ok(Self::new(secrets::hide(dialect, text), values))
    }

    /// Wraps text that the caller, one of the guards, has just checked.
    pub(super) fn new(text: String, values: Vec<Value>) -> Self {
        Self {
            text,
            values,
            schema: None,
            clearance: None,
            original: None,
        }
    }

    /// Makes an Oracle schema current for this statement. The name goes into SQL, so it must be plain.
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

    /// Guards the text that the access rules have made of this read.
    pub fn replace(
        &self,
        dialect: Dialect,
        text: String,
        values: Vec<Value>,
        clearance: Clearance,
    ) -> Result<Self> {
        guard::check(dialect, &text).map_err(|_| Clearance::exceeded())?;
        Ok(Self {
            clearance: Some(Arc::new(clearance)),
            original: Some(Box::new(self.clone())),
            ..Self::new(text, values)
        })
    }

    /// The statement in the caller's own terms, whether access rules have rewritten it or not.
    pub fn original(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }

    /// What the access rules found the statement to read, if there are any.
    pub fn clearance(&self) -> Option<&Clearance> {
        self.clearance.as_deref()
    }

    pub fn share_clearance(&self) -> Option<Arc<Clearance>> {
        self.clearance.clone()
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

impl Write {
    /// Guards and binds DML or DDL. The caller decides whether its [`Effects`] are permitted.
    pub fn new(dialect: Dialect, sql: &str, params: &Params) -> Result<Self> {
        let effects = guard::find_effects(dialect, sql)?;
        if effects.is_read() {
            return Err(Error::invalid(
                "this statement only reads. Send it as a query",
            ));
        }
        // A definition can have parameters and variables of its own.
        let binds_params = !effects.changes_schema || !params.is_empty();
        let params = binds_params.then_some(params);
        let (text, values) = bind::bind(dialect, sql, params)?;
        if text != sql && guard::find_effects(dialect, &text)? != effects {
            return Err(Error::refused(
                "binding its parameters changes what the statement does",
            ));
        }
        let text = secrets::hide(dialect, text);
        Ok(Self {
            statement: Statement::new(text, values),
            dialect,
            effects,
            is_bounded: false,
        })
    }

    /// Refuses what has no filter, what cannot be counted and, for a dry run, what cannot be undone.
    pub fn check_bounded(self, is_dry_run: bool) -> Result<Self> {
        let dialect = self.dialect;
        if self.effects.hides_rows && dialect != Dialect::Postgres {
            return Err(Error::refused(format!(
                "{dialect} does not count the rows of a write inside another statement. Send the write alone"
            )));
        }
        if self.effects.lacks_where {
            return Err(Error::refused(
                "an UPDATE or DELETE needs a WHERE clause of its own. Say which rows it is for",
            ));
        }
        if is_dry_run && self.commits_itself() {
            return Err(Error::refused(format!(
                "this statement has no dry run: {dialect} commits DDL at once, and cannot roll it back"
            )));
        }
        if is_dry_run && self.effects.steps_sequence {
            return Err(Error::refused(
                "this statement has no dry run: it moves a sequence, which cannot be rolled back",
            ));
        }
        Ok(Self {
            is_bounded: true,
            ..self
        })
    }

    /// Whether the write has passed [`Self::check_bounded`]. Its row count is then held against a bound, and must not
    /// leave out rows that the engine's own count does.
    pub fn is_bounded(&self) -> bool {
        self.is_bounded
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

    /// Guards the text that the access rules have made of this write.
    pub fn replace(self, text: String, values: Vec<Value>, clearance: Clearance) -> Result<Self> {
        if guard::find_effects(self.dialect, &text).ok() != Some(self.effects) {
            return Err(Clearance::exceeded());
        }
        let statement = Statement {
            clearance: Some(Arc::new(clearance)),
            ..Statement::new(text, values)
        };
        Ok(Self { statement, ..self })
    }

    pub fn share_clearance(&self) -> Option<Arc<Clearance>> {
        self.statement.share_clearance()
    }

    pub fn clearance(&self) -> Option<&Clearance> {
        self.statement.clearance()
    }

    /// Translates LIMIT and OFFSET as [`Statement::for_sql_server`] does. DDL stays as it is, unless it is a view or
    /// a `SELECT INTO`.
    pub fn for_sql_server(&self, major_version: u32) -> Result<Cow<'_, Self>> {
        let tokens =
            Lexer::new(Dialect::TSql, self.text()).filter(|token| token.kind != Kind::Comment);
        let is_query = tokens.take(4).enumerate().any(|(place, token)| {
            token.is("view") || (place == 0 && token.is_any(&["select", "with"]))
        });
        if self.effects.changes_schema && !is_query {
            return Ok(Cow::Borrowed(self));
        }
        let Cow::Owned(text) = paging::translate(self.text(), self.values(), major_version)? else {
            return Ok(Cow::Borrowed(self));
        };
        if guard::find_effects(Dialect::TSql, &text)? != self.effects {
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
