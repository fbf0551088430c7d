//! Reads what stands in the place of a table, and the start of a write.

use super::tokens::to_key;
use super::walk::{Clause, Group, Walk, starts_query};
use super::{CallReference, Path, Role, TableReference};
use crate::error::Result;
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::lexer::Kind;

/// Oracle does not reserve these.
const JOIN_WORDS: &[&str] = &[
    "cross", "full", "inner", "left", "natural", "outer", "right",
];
/// These may follow the table that a write changes, and not every dialect reserves them.
const AFTER_TARGET: &[&str] = &[
    "output",
    "overriding",
    "returning",
    "set",
    "using",
    "value",
    "values",
];
/// Without `WITH`, T-SQL takes one of these in parentheses for a hint, and the name before it for a table.
const BARE_HINTS: &str = "fastfirstrow forcescan forceseek index noexpand nolock nowait readcommitted readpast \
    readuncommitted rowlock snapshot";
const WRITE_MODIFIERS: &[&str] = &[
    "low_priority",
    "high_priority",
    "delayed",
    "quick",
    "ignore",
];

impl Walk<'_> {
    /// Reads a table, a function or a parenthesis, with its alias. Anything else is refused.
    pub fn read_table(&mut self, group: &mut Group, role: Role) -> Result<()> {
        // ODBC's `{oj …}` only encloses a join.
        if self.dialect == TSql && self.is_ahead(0, &["{"]) && self.is_ahead(1, &["oj"]) {
            self.at += 2;
        }
        let start = self.at - usize::from(role == Role::WholeQuery);
        let is_postgres = self.dialect == Postgres;
        if is_postgres || (self.dialect != Sqlite && self.is_ahead(1, &["("])) {
            self.take(&["lateral"]);
        }
        // MySQL's UPDATE may join a subquery, which it cannot change.
        let joins_subquery =
            self.dialect == MySql && role == Role::Target && self.is_ahead(1, &["select"]);
        if self.is_ahead(0, &["("]) && (role == Role::From || joins_subquery) {
            return self.read_parenthesis(group);
        }
        let is_only = is_postgres && self.take(&["only"]);
        if !self.tokens().can_be_name(self.at) {
            return Err(self.tokens().refuse(self.at));
        }
        let path = self.tokens().read_path(self.at);
        self.at = path.span.end;
        if self.is_ahead(0, &["("]) && role != Role::Target && !self.is_at_bare_hint() {
            return self.read_function(group, path);
        }
        if is_postgres {
            self.take(&["*"]);
        }
        let span = start..self.at;
        let mut alias = None;
        let mut renames_columns = false;
        let mut hints = self.at..self.at;
        if matches!(role, Role::From | Role::Target) {
            alias = self.read_alias(role);
            hints = self.at..self.skip_hints(role);
            self.at = hints.end;
            if self.dialect == TSql && alias.is_none() && !hints.is_empty() {
                alias = self.read_alias(role);
            }
            renames_columns = alias.is_some() && self.is_ahead(0, &["("]);
        }
        let called = alias.map(|at| self.tokens().spell(at));
        self.found.tables.push(TableReference {
            called: called.unwrap_or_else(|| path.last().into()),
            path,
            span,
            role,
            cte: None,
            alias,
            hints,
            select: group.select,
            is_only,
            renames_columns,
        });
        Ok(())
    }

    /// Reads a write from its verb to its first table.
    pub fn read_verb(&mut self, group: &mut Group) -> Result<()> {
        let verb = self.tokens().get(self.at);
        self.at += 1;
        self.found.inserts |= !verb.is_any(&["update", "delete"]);
        self.found.deletes |= !verb.is_any(&["update", "insert"]);
        if self.take(&["or"]) {
            // This is SQLite's `OR REPLACE` and its like, or Firebird's `UPDATE OR INSERT`.
            self.found.inserts = true;
            self.found.deletes |= !self.is_ahead(0, &["ignore"]);
            self.take(&["abort", "fail", "ignore", "insert", "replace", "rollback"]);
        }
        while self.dialect == MySql && self.take(WRITE_MODIFIERS) {}
        if self.dialect == TSql && self.take(&["top"]) && self.is_ahead(0, &["("]) {
            self.read_group(self.open_group(group))?;
            self.take(&["percent"]);
        }
        // MySQL's other forms of DELETE name their tables twice, and the first time perhaps by an alias.
        let has_preposition = self.take(&["into", "from"]);
        let is_mysql_delete = self.dialect == MySql && verb.is("delete");
        if is_mysql_delete && !has_preposition {
            return Err(self.tokens().refuse(self.at));
        }
        self.read_table(group, Role::Target)?;
        if is_mysql_delete && self.is_ahead(0, &[","]) {
            return Err(self.tokens().refuse(self.at));
        }
        group.clause = if verb.is("update") && !has_preposition {
            Clause::Targets
        } else if verb.is_any(&["delete", "merge"]) {
            Clause::BeforeUsing
        } else {
            Clause::Other
        };
        Ok(())
    }

    /// Settles which names stand for a common table expression, a table of one row, or an alias.
    pub fn resolve_tables(&mut self) {
        let found = &mut self.found;
        let dialect = self.dialect;
        let is_same = |one: &str, other: &str| match dialect {
            Postgres | Oracle | Firebird => one == other,
            Sqlite | MySql | TSql => one.eq_ignore_ascii_case(other),
        };
        for table in &mut found.tables {
            if let ([name], false) = (&table.path.parts[..], table.role == Role::Target) {
                let ctes = found.ctes.iter().enumerate();
                let fitting = ctes.filter(|(_, cte)| {
                    cte.scope.contains(&table.span.start) && is_same(&cte.name, name)
                });
                // The scope that ends first is the innermost.
                table.cte = fitting.min_by_key(|(_, cte)| cte.scope.end).map(|it| it.0);
            }
        }
        let mut tables = std::mem::take(&mut found.tables);
        tables.retain(|table| {
            let written = found.tokens.text(&table.path.span);
            let is_one_row = match dialect {
                MySql => written.eq_ignore_ascii_case("dual"),
                Oracle => table.path.parts == ["DUAL"] || table.path.parts == ["SYS", "DUAL"],
                // Its own columns are part of the catalog, and one of them counts the tables.
                Firebird if table.path.parts == ["RDB$DATABASE"] => found
                    .find_columns(table)
                    .is_some_and(|keys| keys.iter().all(|key| !key.starts_with("RDB$"))),
                _ => false,
            };
            !is_one_row || table.cte.is_some() || table.role == Role::Target
        });
        found.tables = tables;
        if dialect == TSql {
            self.resolve_aliased_target();
        }
    }

    /// T-SQL's `UPDATE o SET … FROM orders o` changes the table that has the alias, if it is spelled the same.
    fn resolve_aliased_target(&mut self) {
        let tables = &mut self.found.tables;
        let Some(target) = tables.iter().position(|it| it.role == Role::Target) else {
            return;
        };
        let aliased = tables.iter().position(|table| {
            let is_outermost = table.role == Role::From && table.select.is_none();
            is_outermost
                && table.alias.is_some()
                && table.cte.is_none()
                && tables[target].path.parts == [&*table.called]
        });
        if let Some(aliased) = aliased {
            tables[aliased].role = Role::Target;
            tables.remove(target);
        }
    }

    /// Reads a subquery, or tables that are joined within parentheses.
    fn read_parenthesis(&mut self, group: &Group) -> Result<()> {
        let tokens = self.tokens();
        let mut inner = self.open_group(group);
        inner.is_table = true;
        // A PostgreSQL table may have this word for its name.
        let is_name =
            self.dialect == Postgres && self.is_ahead(1, &["values"]) && !self.is_ahead(2, &["("]);
        let is_join = is_name || self.is_ahead(1, &["("]) || !starts_query(tokens, inner.start);
        if is_join {
            inner.clause = Clause::From;
            inner.expects = Some(Role::From);
        }
        self.read_group(inner)?;
        let has_alias = self.read_columns_alias(group)?;
        self.found.reads_all_columns |= is_join && has_alias;
        Ok(())
    }

    fn read_function(&mut self, group: &Group, path: Path) -> Result<()> {
        let is_table = true;
        self.found.calls.push(CallReference { path, is_table });
        self.read_group(self.open_group(group))?;
        if self.is_ahead(0, &["with"]) && self.is_ahead(1, &["ordinality"]) {
            self.at += 2;
        }
        self.read_columns_alias(group).map(drop)
    }

    /// Reads an alias that may declare columns, and says whether there was one.
    fn read_columns_alias(&mut self, group: &Group) -> Result<bool> {
        let alias = self.read_alias(Role::From);
        let called = alias.map(|at| to_key(&self.tokens().spell(at)));
        self.found.subquery_aliases.extend(called);
        let has_alias = alias.is_some() || self.take(&["as"]);
        if has_alias && self.is_ahead(0, &["("]) {
            let mut columns = self.open_group(group);
            columns.lists_columns = true;
            self.read_group(columns)?;
        }
        Ok(has_alias)
    }

    fn read_alias(&mut self, role: Role) -> Option<usize> {
        let has_as = self.is_ahead(0, &["as"]);
        let at = self.at + usize::from(has_as);
        let tokens = self.tokens();
        let is_keyword = match has_as {
            true => tokens.get(at).is_any(&["from", "join", "of"]),
            false => tokens.is_reserved(at) || self.is_at_next_clause(role),
        };
        if is_keyword || !tokens.can_be_name(at) {
            return None;
        }
        self.at = at + 1;
        Some(at)
    }

    /// Whether a word that is not reserved goes on as a keyword does. Otherwise the engine takes it for an alias.
    fn is_at_next_clause(&self, role: Role) -> bool {
        let is = |words: &[&str]| self.is_ahead(0, words);
        let leads_to = |words: &[&str]| self.is_ahead(1, words);
        let next = self.tokens().get(self.at + 1);
        let has_count = matches!(next.kind, Kind::Number | Kind::Parameter | Kind::Positional);
        let is_oracle = self.dialect == Oracle;
        is(&["join"])
            || (is_oracle && (is(JOIN_WORDS) || is(&["using"])))
            || (is_oracle
                && is(&["pivot", "unpivot"])
                && leads_to(&["(", "xml", "include", "exclude"]))
            || (is(&["except", "intersect"]) && leads_to(&["select", "all", "("]))
            || (is(&["limit", "offset"]) && has_count)
            || (is(&["fetch"]) && leads_to(&["first", "next"]))
            || (role == Role::Target && is(AFTER_TARGET))
            || self.tokens().starts_clause(self.at)
    }

    fn is_at_bare_hint(&self) -> bool {
        let first = self.tokens().get(self.at + 1);
        self.dialect == TSql
            && self.is_ahead(0, &["("])
            && BARE_HINTS.split(' ').any(|word| first.is(word))
    }

    /// Gives the position past a table's hints. They are never sent, so nothing in them needs to be read.
    fn skip_hints(&self, role: Role) -> usize {
        let tokens = self.tokens();
        let mut at = self.at;
        loop {
            let is = |distance: usize, words: &[&str]| tokens.get(at + distance).is_any(words);
            at = match self.dialect {
                TSql if is(0, &["with"]) && is(1, &["("]) => return tokens.skip(at + 1),
                TSql if role == Role::From && self.is_at_bare_hint() => return tokens.skip(at),
                Sqlite if is(0, &["indexed"]) && is(1, &["by"]) && tokens.can_be_name(at + 2) => {
                    return at + 3;
                }
                Sqlite if is(0, &["not"]) && is(1, &["indexed"]) => return at + 2,
                MySql if is(0, &["use", "force", "ignore"]) && is(1, &["index", "key"]) => {
                    let purpose = ["for", "join", "order", "group", "by"];
                    let mut list = 2;
                    while is(list, &purpose) {
                        list += 1;
                    }
                    if !is(list, &["("]) {
                        return at;
                    }
                    tokens.skip(at + list)
                }
                _ => return at,
            };
        }
    }
}
