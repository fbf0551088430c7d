//! Accounts for the calls, the types and the other names of a statement.

use std::collections::HashSet;

use super::rewrite::Rewrite;
use super::to_name;
use super::visible::VisibleTable;
use crate::catalog::cut_name;
use crate::error::{Error, Result};
use crate::pattern::fold;
use crate::query::{Clearance, Dialect, NameReference, Path, TableReference, TokenKind, to_key};

/// The variables of SQL Server that count nothing.
const PLAIN_VARIABLES: &[&str] = &[
    "@@datefirst",
    "@@language",
    "@@servername",
    "@@spid",
    "@@version",
];

impl Rewrite<'_> {
    /// Refuses what could reach something hidden, and notes the names that only the engine can judge.
    pub(super) fn account_for_names(&self, clearance: &mut Clearance) -> Result<()> {
        let found = self.found;
        if found.is_explained && !self.rules.allows_explain() {
            return Err(Error::refused(
                "the access rules close EXPLAIN. Send the query itself",
            ));
        }
        self.refuse_traces_of_storage()?;
        self.refuse_redefined_truth()?;
        for call in &found.calls {
            let path = &call.path;
            if self.allows(path) {
                continue;
            }
            if !found.is_harmless(call) {
                return Err(Error::refused(format!(
                    "the access rules close the function {}, if there is one. Use the engine's built-in functions, \
                     or ask the operator to add it to allow_functions",
                    cut_name(path.last())
                )));
            }
            clearance.built_in_calls.push(path.last().into());
        }
        if let Some(path) = found.types.iter().find(|path| !self.is_open_type(path)) {
            return Err(Error::refused(format!(
                "the access rules close the type {}, if there is one. Use a built-in type",
                cut_name(path.last())
            )));
        }
        let columns = self.tables.iter().flatten().flat_map(|it| &it.columns);
        let columns: HashSet<&str> = columns.map(|column| &*column.key).collect();
        let selected = found.names.iter().filter(|name| name.is_selected);
        let selected: HashSet<&str> = selected.map(|name| &*name.key).collect();
        if found.tokens.dialect == Dialect::Oracle {
            self.note_oracle_names(clearance);
        }
        if found.tokens.dialect == Dialect::Firebird {
            // A word that one version reserves can be a function's name on another.
            let called = found
                .names
                .iter()
                .filter(|it| found.tokens.get(it.path.span.end).is("("));
            clearance
                .built_in_calls
                .extend(called.map(|it| it.path.last().into()));
        }
        let sure_tables = self.list_sure_tables();
        for name in found.names.iter().filter(|name| name.key != "*") {
            let is_column = columns.contains(&*name.key);
            if !is_column && !selected.contains(&*name.key) {
                self.refuse_stray_table(name)?;
            }
            if !is_column || self.may_be_member_call(name, &sure_tables) {
                self.note_possible_call(name, clearance);
            }
        }
        self.refuse_array_cast(&clearance.possible_calls)
    }

    /// On PostgreSQL, the names that stand for a table wherever they qualify a column.
    ///
    /// A name that occurs anywhere else may also be the alias of a subquery or a function.
    fn list_sure_tables(&self) -> Vec<&str> {
        let found = self.found;
        if found.tokens.dialect != Dialect::Postgres {
            return Vec::new();
        }
        let mut sure: Vec<_> = found.tables.iter().map(|it| &*it.called).collect();
        let tokens = &found.tokens;
        for at in 0..tokens.count() {
            if !tokens.get(at).is_name() || tokens.get(at + 1).is(".") {
                continue;
            }
            let name = tokens.spell(at);
            let is_here = |it: &TableReference| it.span.contains(&at) || it.alias == Some(at);
            if sure.contains(&&*name) && !found.tables.iter().any(is_here) {
                sure.retain(|it| *it != name);
            }
        }
        sure
    }

    /// Whether PostgreSQL may read `t.f` as a call, though some table of the statement has a column of that name.
    fn may_be_member_call(&self, name: &NameReference, sure_tables: &[&str]) -> bool {
        let tokens = &self.found.tokens;
        if tokens.dialect != Dialect::Postgres || !name.is_member {
            return false;
        }
        let follows_value = tokens.before(name.path.span.start, 1).is(".");
        let called = name.path.qualifier().unwrap_or_default();
        let has_column =
            |table: &VisibleTable| table.columns.iter().any(|it| it.name == name.path.last());
        let mut pairs = self.found.tables.iter().zip(self.tables);
        follows_value
            || !sure_tables.contains(&called)
            || pairs.any(|(reference, table)| {
                reference.called == called
                    && (reference.renames_columns || !table.as_deref().is_some_and(has_column))
            })
    }

    /// Refuses the words for a row's place, for a counter and for the optimizer's traces. Hidden data moves them all.
    fn refuse_traces_of_storage(&self) -> Result<()> {
        let tokens = &self.found.tokens;
        let is_trace = |&at: &usize| {
            let token = tokens.get(at);
            match tokens.dialect {
                Dialect::TSql => {
                    (token.text.starts_with("@@") && !token.is_any(PLAIN_VARIABLES))
                        || (tokens.before(at, 1).is("%") && tokens.before(at, 2).is("%"))
                        || token.is_any(&["querytraceon", "queryruleoff"])
                }
                Dialect::Oracle => matches!(
                    &*to_key(token.text.trim_matches('"')),
                    "ROWID" | "ORA_ROWSCN"
                ),
                _ => false,
            }
        };
        match (0..tokens.count()).find(is_trace) {
            Some(at) => Err(Error::refused(format!(
                "the access rules close {}. Leave it out",
                cut_name(tokens.get(at).text)
            ))),
            None => Ok(()),
        }
    }

    /// SQLite looks `true` and `false` up as names first, so an alias of the caller's could change a filter's meaning.
    fn refuse_redefined_truth(&self) -> Result<()> {
        let tokens = &self.found.tokens;
        let before_values = [
            "and", "else", "glob", "is", "like", "not", "on", "or", "select", "then", "when",
            "where",
        ];
        let may_be_alias = |&at: &usize| {
            let previous = tokens.before(at, 1);
            let follows_operator = previous.kind == TokenKind::Symbol && !previous.is(")");
            tokens.can_be_name(at)
                && !follows_operator
                && !previous.is_any(&before_values)
                && matches!(&*to_key(&tokens.spell(at)), "TRUE" | "FALSE")
        };
        let has_filter = self.tables.iter().flatten().any(|it| it.filter.is_some());
        if tokens.dialect == Dialect::Sqlite
            && has_filter
            && let Some(at) = (0..tokens.count()).find(may_be_alias)
        {
            return Err(tokens.refuse(at));
        }
        Ok(())
    }

    /// Oracle calls a function without parentheses wherever no column of its name is in scope. A call starts with a
    /// name of the current schema, or with a schema and a name.
    fn note_oracle_names(&self, clearance: &mut Clearance) {
        for NameReference { path, .. } in &self.found.names {
            if !self.found.tokens.is_reserved(path.span.start) && !self.allows(path) {
                clearance.possible_calls.push(path.parts[0].clone());
                clearance
                    .possible_calls
                    .extend(path.parts.get(..2).map(|it| it.join(".")));
            }
        }
        for column in self.tables.iter().flatten().flat_map(|it| &it.columns) {
            clearance
                .column_types
                .push((column.name.clone(), column.data_type.clone()));
        }
    }

    fn allows(&self, path: &Path) -> bool {
        let has_any = !self.rules.entries[0].allow_functions.is_empty();
        has_any
            && self
                .rules
                .allows_function(&to_name(path.qualifier(), path.last()))
    }

    /// A visible column's type is open too, such as an enum.
    fn is_open_type(&self, path: &Path) -> bool {
        let is_built_in = path.qualifier().is_none_or(|it| it == "pg_catalog")
            && Dialect::Postgres.is_harmless_type(path.last());
        let written = path.parts.join(".");
        let mut columns = self.tables.iter().flatten().flat_map(|it| &it.columns);
        is_built_in
            || columns.any(|it| it.data_type.replace('"', "").trim_end_matches("[]") == written)
    }

    /// Stops a name that the rules give to a table, unless it is known to be something else here. No place for a
    /// table is known that the walk misses, so this guards against the syntax of a later version.
    fn refuse_stray_table(&self, name: &NameReference) -> Result<()> {
        let found = self.found;
        let written = name.path.last();
        let folded = fold(written);
        let is_restricted = self.rules.entries.iter().any(|entry| {
            let filtered = entry.row_filters.iter().map(|it| &it.table);
            let narrowed = entry.hide_columns.iter().map(|it| &it.table);
            let mut patterns = entry.hide_tables.iter().chain(filtered).chain(narrowed);
            patterns.any(|it| !it.written.starts_with('*') && it.matches(&folded))
        });
        let is_known = || {
            found.tables.iter().any(|it| to_key(&it.called) == name.key)
                || found.tokens.is_reserved(name.path.span.start)
                || found.tokens.dialect.is_harmless(written)
        };
        if !is_restricted || is_known() {
            return Ok(());
        }
        Err(Error {
            unknown_column: Some(written.into()),
            ..Error::invalid(format!("Column not found: {}.", cut_name(written)))
        })
    }

    /// PostgreSQL reads `(text)._staff` as a cast to an array of that table's rows. To ask whether there is such a
    /// type would tell of the table.
    fn refuse_array_cast(&self, members: &[String]) -> Result<()> {
        let found = self.found;
        let tokens = &found.tokens;
        // Only a value in parentheses or a function in the place of a table can be a text there.
        let has_text = || {
            found.calls.iter().any(|call| call.is_table)
                || (0..tokens.count())
                    .any(|at| tokens.get(at).is(".") && !tokens.before(at, 1).is_name())
        };
        if tokens.dialect == Dialect::Postgres
            && let Some(member) = members.iter().find(|it| it.starts_with('_'))
            && has_text()
        {
            return Err(Error::refused(format!(
                "the access rules cannot tell {} after a dot from a type. Leave out what stands before the dot",
                cut_name(member)
            )));
        }
        Ok(())
    }

    /// PostgreSQL reads `t.f` as `f(t)`.
    fn note_possible_call(&self, name: &NameReference, clearance: &mut Clearance) {
        let tokens = &self.found.tokens;
        let path = &name.path;
        if tokens.dialect == Dialect::Postgres && name.is_member {
            // After a value, each part may be a call. Otherwise the first is a table.
            let follows_value = tokens.before(path.span.start, 1).is(".");
            for part in &path.parts[usize::from(!follows_value)..] {
                match Dialect::Postgres.is_harmless(part) {
                    true => clearance.built_in_calls.push(part.clone()),
                    false => clearance.possible_calls.push(part.clone()),
                }
            }
        }
    }
}
