//! Judges the functions that a query calls and the tables that it reads.

use super::Walk;
use crate::error::{Error, Result};
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite};
use crate::query::guard::cursor::Cursor;
use crate::query::guard::frame::{Clause, Role};
use crate::query::guard::pragma::reads_without_argument;
use crate::query::lexer::Kind;
use crate::query::name::Name;
use crate::query::secrets::mysql::SECRET_VARIABLES;
use crate::query::secrets::postgres::is_secret_setting;
use crate::query::words::List;

/// PostgreSQL reads `t.f` as `f(t)` when `t` has no such column. The refused functions take plain values, and only a
/// function in FROM makes `t` one. FROM comes after the select list, so the verdict waits for the end.
#[derive(Default)]
pub struct FieldCalls {
    suspect: Option<Error>,
    function_in_from: bool,
}

impl Walk<'_> {
    /// Gives the verdict on [`FieldCalls`] at the end. A write has other places for a function than FROM.
    pub fn check_field_calls(&mut self) -> Result<()> {
        let may_be_call = self.field_calls.function_in_from || self.writing.is_some();
        match self.field_calls.suspect.take() {
            Some(refusal) if may_be_call => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Refuses the current token if it names a listed table, function or variable.
    pub fn check_name(&mut self) -> Result<()> {
        if self.cursor.dialect == MySql && self.names_secret_variable() {
            return Err(self
                .cursor
                .refuse("can name a variable that holds a password. Leave it out of the query"));
        }
        if !self.is_name() {
            return Ok(());
        }
        let Cursor {
            dialect,
            earlier,
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        let qualifier = if previous.is(".") {
            earlier.name
        } else {
            Name::NONE
        };
        if self.is_alias() {
            return Ok(());
        }
        if let Some(reason) = dialect.lists_qualified(List::Relation, &qualifier, &now.name) {
            return Err(self
                .cursor
                .refuse(&format!("{reason}. Leave it out of the query")));
        }
        if let Some(writing) = &mut self.writing {
            let steps_sequence = match dialect {
                Oracle => previous.is(".") && now.name.as_str() == "nextval",
                _ => next.is("(") && matches!(now.name.as_str(), "nextval" | "setval" | "gen_id"),
            };
            if steps_sequence {
                writing.step_sequence();
            }
            // In `INSERT INTO t (a)` and its like, the parenthesis is no call.
            if steps_sequence || (next.is("(") && previous.is_any(&["into", "table", "references"]))
            {
                return Ok(());
            }
        }
        if next.is("(")
            && let Some(reason) = self.reason_to_refuse_call(&qualifier)
        {
            return Err(self.cursor.refuse(&format!("{reason}. Remove the call")));
        }
        match dialect {
            Postgres => self.check_field(&qualifier),
            Oracle => self.check_oracle_name(),
            _ => Ok(()),
        }
    }

    /// MySQL takes `@@name` and `@@global.name`, also with the name in any quotes.
    fn names_secret_variable(&self) -> bool {
        let Cursor {
            earlier,
            previous,
            now,
            ..
        } = &self.cursor;
        let before = if previous.is(".") {
            earlier.token
        } else {
            previous.token
        };
        let awaits_name = previous.is(".") || before.text.ends_with(['@', '.']);
        let name = match now.token.kind {
            Kind::Variable if now.token.text.starts_with("@@") || before.text == "@" => {
                let last_part = now.token.text.rsplit(['@', '.']).next();
                Name::fold(MySql, last_part.unwrap_or_default().chars())
            }
            _ if before.kind != Kind::Variable || !awaits_name => return false,
            Kind::String if now.token.text.contains('\\') => return true,
            _ => now.name,
        };
        SECRET_VARIABLES.iter().any(|secret| name.matches(secret))
    }

    fn is_name(&self) -> bool {
        let Cursor {
            dialect,
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        match (now.token.kind, dialect) {
            (Kind::String, Sqlite | MySql) if previous.is_any(&["into", "update", "table"]) => true,
            (Kind::String, Sqlite) => {
                next.is("(")
                    || previous.is_any(&["in", "."])
                    || (self.is_at_table() && self.frame.role == Role::Plain)
            }
            // A name under ANSI_QUOTES.
            (Kind::String, MySql) => now.token.text.starts_with('"'),
            _ => now.token.is_name(),
        }
    }

    /// An alias declares a name, even with a column list after it.
    fn is_alias(&self) -> bool {
        let Cursor {
            dialect,
            earlier,
            previous,
            ..
        } = &self.cursor;
        let follows_table = || {
            (previous.is(")") && self.closed != Role::Operator)
                || (earlier.is_any(&["from", "join"])
                    && previous.token.is_name()
                    && !Postgres.is_reserved(previous.token.text))
        };
        // The clauses of a write are not followed closely enough to say where its FROM list ends.
        let in_from = self.frame.clause == Clause::From && self.writing.is_none();
        previous.is("as") || (*dialect == Postgres && in_from && follows_table())
    }

    fn reason_to_refuse_call(&self, qualifier: &Name) -> Option<&'static str> {
        let cursor = &self.cursor;
        let dialect = cursor.dialect;
        let name = &cursor.now.name;
        match (name.as_str(), dialect) {
            ("last_insert_id", MySql) if cursor.ahead(2).is(")") => None,
            // With two arguments the second is a query.
            ("ts_rewrite", Postgres) if self.has_third_argument() => None,
            ("current_setting", Postgres) if self.names_plain_setting() => None,
            // A step of zero is how Firebird reads a generator.
            ("gen_id", Firebird)
                if cursor.ahead(3).is(",")
                    && cursor.ahead(4).token.text == "0"
                    && cursor.ahead(5).is(")") =>
            {
                None
            }
            (table, Sqlite)
                if table
                    .strip_prefix("pragma_")
                    .is_some_and(reads_without_argument) =>
            {
                None
            }
            (_, Oracle) => dialect.lists(List::Function, name),
            _ => dialect
                .lists_qualified(List::Function, qualifier, name)
                .or_else(|| self.reason_to_refuse_family()),
        }
    }

    fn has_third_argument(&self) -> bool {
        let arguments = self
            .cursor
            .outside_parentheses(2)
            .take_while(|token| !token.is(")"));
        arguments.filter(|token| token.is(",")).count() == 2
    }

    /// Whether the call's first argument is one literal, which names a setting that holds no secret.
    fn names_plain_setting(&self) -> bool {
        let quoted = self.cursor.ahead(2).token.text;
        let Some(name) = quoted
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\''))
        else {
            return false;
        };
        let has_cast = self.cursor.ahead(3).is("::") && self.cursor.ahead(4).is("text");
        let after_literal = self.cursor.ahead(if has_cast { 5 } else { 3 });
        let is_plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'));
        is_plain
            && after_literal.is_any(&[")", ","])
            && !is_secret_setting(&name.to_ascii_lowercase())
    }

    fn reason_to_refuse_family(&self) -> Option<&'static str> {
        let Cursor { dialect, now, .. } = &self.cursor;
        dialect
            .lists(List::Family, &now.name)
            .filter(|_| dialect.lists(List::Reading, &now.name).is_none())
    }

    /// Looks for PostgreSQL's calls in field notation, which [`FieldCalls`] explains.
    fn check_field(&mut self, qualifier: &Name) -> Result<()> {
        let Cursor {
            earlier,
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        let in_from = self.frame.clause == Clause::From;
        let is_call = next.is("(")
            && !now.is_any(&[
                "from", "join", "lateral", "using", "on", "as", "values", "only",
            ]);
        let is_bare_call = now.keyword().starts_with("current_")
            || now.is_any(&[
                "user",
                "session_user",
                "system_user",
                "localtime",
                "localtimestamp",
            ]);
        self.field_calls.function_in_from |= in_from && (is_call || is_bare_call);

        let after_value = !earlier.token.is_name();
        if !previous.is(".") || next.is("(") || (!after_value && self.field_calls.suspect.is_some())
        {
            return Ok(());
        }
        // New `pg_` functions arrive with each release, while the list has every `lo_` one.
        let could_be_new = now.name.matches("pg_*")
            && (after_value || !(in_from || qualifier.matches("pg_catalog")));
        let reason = Postgres.lists(List::Function, &now.name);
        let Some(reason) =
            reason.or_else(|| self.reason_to_refuse_family().filter(|_| could_be_new))
        else {
            return Ok(());
        };
        let error = self.cursor.refuse(&format!(
            "can be a call in field notation, and {reason}. If it is a column, write it without the qualifier"
        ));
        if after_value {
            return Err(error);
        }
        self.field_calls.suspect = Some(error);
        Ok(())
    }

    /// Oracle needs no parentheses to step a sequence or to call into a package.
    fn check_oracle_name(&self) -> Result<()> {
        let cursor = &self.cursor;
        let Cursor {
            previous,
            now,
            next,
            ..
        } = cursor;
        if previous.is(".") && now.name.matches("nextval") {
            return Err(cursor.refuse(
                "steps a sequence, which a rollback does not undo. Read ALL_SEQUENCES instead",
            ));
        }
        if now.is("external") && next.is("modify") {
            return Err(cursor.refuse("points a table at other files. Remove the clause"));
        }
        if next.is(".")
            && let Some(reason) = Oracle.lists(List::Family, &now.name)
        {
            let member = cursor.ahead(2).name;
            if Oracle
                .lists_qualified(List::Reading, &now.name, &member)
                .is_none()
            {
                return Err(cursor.refuse(&format!("starts a call that {reason}. Remove the call")));
            }
        }
        Ok(())
    }
}
