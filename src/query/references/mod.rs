//! Accounts for every name in a statement, as access rules need it.
//!
//! Unlike [`Mentions`](super::Mentions) this is a guard, so each doubt is settled one way. Whatever stands where a
//! table could is taken for a table, and whatever stands before a parenthesis for a call. A mistake then costs a
//! "not found" or a refusal, and never lets a table pass unseen.

mod names;
mod select;
mod table;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::collections::HashSet;
use std::ops::Range;

use self::tokens::Tokens;
pub use self::tokens::to_key;
use super::Dialect;
use super::name::Name;
use super::words::List;

/// What one statement names. Each position is that of a token in `tokens`.
pub struct References<'a> {
    pub tokens: Tokens<'a>,
    pub tables: Vec<TableReference>,
    pub ctes: Vec<Cte>,
    pub selects: Vec<Select>,
    pub calls: Vec<CallReference>,
    /// The types that a PostgreSQL statement names. Each table there is a type too.
    pub types: Vec<Path>,
    /// All other names: columns, aliases and the keywords that are not reserved.
    pub names: Vec<NameReference>,
    /// What it calls its subqueries and table functions, after [`to_key`].
    pub subquery_aliases: Vec<String>,
    pub is_explained: bool,
    /// Whether it can use columns that it does not name, as a natural join or a pivot does.
    pub reads_all_columns: bool,
    /// Whether a write may add rows.
    pub inserts: bool,
    /// Whether a write may remove rows.
    pub deletes: bool,
}

/// A name with its qualifiers.
pub struct Path {
    /// As the engine looks each up. A part that T-SQL leaves out is empty, and the last may be `*`.
    pub parts: Vec<String>,
    pub span: Range<usize>,
}

/// A name in the place of a table.
pub struct TableReference {
    pub path: Path,
    /// The name with the words that belong to it, such as `ONLY` and `TABLE`.
    pub span: Range<usize>,
    pub role: Role,
    /// The position in `ctes` of the one that the name stands for.
    pub cte: Option<usize>,
    pub alias: Option<usize>,
    /// What the statement calls it: its alias, or else its name.
    pub called: String,
    /// Its hints, which change no result.
    pub hints: Range<usize>,
    /// The position in `selects` of the one that reads it.
    pub select: Option<usize>,
    /// Whether PostgreSQL's `ONLY` leaves its heirs out.
    pub is_only: bool,
    /// Whether its alias gives its columns other names.
    pub renames_columns: bool,
}

/// What a statement does with a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    From,
    /// `TABLE name`.
    WholeQuery,
    /// SQLite's `x IN name`.
    List,
    /// A write changes it.
    Target,
}

/// The definition of a common table expression.
pub struct Cte {
    pub position: usize,
    name: String,
    /// Where its name stands for it.
    scope: Range<usize>,
}

/// One `SELECT`.
pub struct Select {
    pub position: usize,
    pub place: Place,
    /// The position in `selects` of the one that it is a subquery of.
    pub parent: Option<usize>,
    has_star: bool,
}

/// What the rows of a `SELECT` are for, which decides whether an engine may merge it into another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The statement starts with it.
    Statement,
    /// It gives one value.
    Scalar,
    Exists,
    Other,
}

/// A name before a parenthesis.
pub struct CallReference {
    pub path: Path,
    pub is_table: bool,
}

/// A name that is neither a table's, a function's nor a type's.
pub struct NameReference {
    pub path: Path,
    /// The last part, after [`to_key`].
    pub key: String,
    /// Whether it follows a dot.
    pub is_member: bool,
    /// Whether it stands in a select list, where no table can.
    pub is_selected: bool,
    /// Whether it stands in the SET clause of a write.
    pub is_in_set: bool,
}

impl References<'_> {
    /// The tables that are no common table expressions.
    pub fn catalog_tables(&self) -> impl Iterator<Item = &TableReference> {
        self.tables.iter().filter(|table| table.cte.is_none())
    }

    /// The keys of the names that may be columns of `table`, or `None` if any of its columns may be read.
    pub fn find_columns(&self, table: &TableReference) -> Option<HashSet<String>> {
        let has_star = table.select.is_some_and(|at| self.selects[at].has_star);
        let is_whole = matches!(table.role, Role::WholeQuery | Role::List) || table.renames_columns;
        if self.reads_all_columns || has_star || is_whole {
            return None;
        }
        let called = to_key(&table.called);
        let others = self.tables.iter().map(|it| to_key(&it.called));
        let others: Vec<_> = others
            .chain(self.subquery_aliases.iter().cloned())
            .collect();
        let names = self.names.iter().map(|name| &name.path);
        let methods = self.calls.iter().map(|call| &call.path);
        let mut keys = HashSet::new();
        // Any part may be the column, as in `t.address.street`.
        for path in names.chain(methods.filter(|path| path.parts.len() > 1)) {
            let parts: Vec<_> = path.parts.iter().map(|part| to_key(part)).collect();
            let (last, qualifiers) = parts.split_last()?;
            let is_of_another = qualifiers.last().is_some_and(|it| others.contains(it));
            if is_of_another && !qualifiers.contains(&called) {
                continue;
            }
            let is_whole_row = self.tokens.dialect == Dialect::Postgres && parts == [&*called];
            if is_whole_row || last == "*" {
                return None;
            }
            keys.extend(parts);
        }
        Some(keys)
    }

    /// Whether the SET clause of a write may name this column, or the rowid that it could stand for.
    pub fn may_set(&self, column: &str) -> bool {
        let key = to_key(column);
        let tokens = &self.tokens;
        // SQLite takes a string for a column's name there.
        let is_in_quotes = |at| {
            tokens.can_be_name(at) && !tokens.get(at).is_name() && to_key(&tokens.spell(at)) == key
        };
        let mut names = self.names.iter().filter(|name| name.is_in_set);
        names.any(|name| [&*key, "ROWID", "OID", "_ROWID_", "_ROWID"].contains(&&*name.key))
            || (0..tokens.count()).any(is_in_quotes)
    }

    /// Whether a call is of something built in that looks at nothing but its arguments.
    pub fn is_harmless(&self, call: &CallReference) -> bool {
        let dialect = self.tokens.dialect;
        let is_postgres = dialect == Dialect::Postgres;
        let start = call.path.span.start;
        // Without FROM, Oracle's EXTRACT takes an XPath, which can read any table.
        let takes_xpath = dialect == Dialect::Oracle
            && self.tokens.get(start).is("extract")
            && !self.tokens.get(start + 3).is("from");
        let is_method = !is_postgres && self.tokens.before(start, 1).is_any(&[".", "::"]);
        let is_built_in = match &call.path.parts[..] {
            _ if takes_xpath || is_method => false,
            // Other engines take a quoted name for one of the database's own functions.
            [_] => is_postgres || self.tokens.is_word(start),
            [schema, _] => is_postgres && schema == "pg_catalog",
            _ => false,
        };
        let name = call.path.last();
        is_built_in
            && if call.is_table && !is_postgres {
                dialect.lists_exactly(List::HarmlessTable, name)
            } else {
                dialect.is_harmless(name) || dialect.lists_exactly(List::HarmlessTable, name)
            }
    }
}

impl Path {
    pub fn last(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    /// What stands before the schema, if anything does.
    pub fn database(&self) -> Option<String> {
        let (before, _) = self.parts.split_last_chunk::<2>()?;
        (!before.is_empty()).then(|| before.join("."))
    }

    /// The part before the last, unless it is left out.
    pub fn qualifier(&self) -> Option<&str> {
        let qualifier = self.parts.iter().rev().nth(1)?;
        (!qualifier.is_empty()).then_some(qualifier)
    }
}

impl Dialect {
    /// Whether a name is that of a harmless function, or a word of syntax.
    pub fn is_harmless(self, name: &str) -> bool {
        self.lists_exactly(List::Harmless, name)
    }

    pub fn is_harmless_type(self, name: &str) -> bool {
        self.lists_exactly(List::HarmlessType, name)
    }

    /// A folded [`Name`] errs towards equality, which is the wrong side for a list of what is allowed.
    fn lists_exactly(self, list: List, name: &str) -> bool {
        let has_other_case = self == Self::Postgres && name.contains(char::is_uppercase);
        name.is_ascii()
            && !has_other_case
            && self.lists(list, &Name::fold(self, name.chars())).is_some()
    }
}
