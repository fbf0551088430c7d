//! What one entry of the rules says of one relation, before any view is followed.

use super::{Rules, to_name};
use crate::catalog::FoldedName;
use crate::config::AccessRule;
use crate::pattern::{Caseless, fold};
use crate::query::{Dialect, References, to_key};
use crate::source::schema::{Name, Relation};

/// Why something is hidden. It is for the owner, and never reaches a caller.
#[derive(Clone, Debug)]
pub struct Reason {
    /// The line on which the entry starts.
    pub line: usize,
    pub text: String,
}

/// One entry's verdict on one relation.
#[derive(Default)]
pub struct Restriction {
    /// Set if the whole relation is hidden.
    pub closed: Option<Reason>,
    pub hidden_columns: Vec<(String, Reason)>,
    /// Whether a column of it could be hidden. How it is queried follows this, so as not to tell whether one is.
    pub may_hide_columns: bool,
    pub filters: Vec<String>,
    pub vouches: Vouches,
}

/// What the owner answers for in a view, by naming it exactly.
#[derive(Clone, Copy, Default)]
pub struct Vouches {
    /// From `allow_tables`.
    pub everything: bool,
    /// From `hide_columns`.
    pub columns: bool,
    /// From `row_filters`.
    pub rows: bool,
}

impl Reason {
    pub fn new(entry: &AccessRule, text: impl Into<String>) -> Self {
        Self {
            line: entry.line,
            text: text.into(),
        }
    }
}

impl Vouches {
    pub fn any(self) -> bool {
        self.everything || self.columns || self.rows
    }
}

impl Restriction {
    pub fn find(rules: &Rules, entry: &AccessRule, relation: &Relation) -> Self {
        let ties = &relation.ties;
        let lineage = [&relation.name].into_iter().chain(&ties.ancestors);
        let mut names: Vec<_> = lineage.map(|name| rules.fold(name)).collect();
        let is_exact =
            |pattern: &Caseless| !pattern.written.contains('*') && names[0].fits(pattern);
        let vouches = Vouches {
            everything: entry.allow_tables.iter().any(is_exact),
            columns: entry.hide_columns.iter().any(|it| is_exact(&it.table)),
            rows: entry.row_filters.iter().any(|it| is_exact(&it.table)),
        };
        let mut closed = close_by_name(entry, &names);
        if ties.is_system && !vouches.everything {
            closed = closed.or(Some(Reason::new(entry, "it is the engine's own")));
        }
        let names_database = |pattern: &Caseless| pattern.has_dot() && names[0].fits(pattern);
        if ties.is_elsewhere && !entry.allow_tables.iter().any(names_database) {
            closed = closed.or(Some(Reason::new(
                entry,
                "allow_tables does not name its database",
            )));
        }
        let filters = entry.row_filters.iter();
        let (own, others): (Vec<_>, Vec<_>) = filters.partition(|it| fits_any(&names, &it.table));
        for heir in &ties.heirs {
            let name = rules.fold(heir);
            let mut patterns = entry
                .hide_tables
                .iter()
                .chain(others.iter().map(|it| &it.table));
            if patterns.any(|pattern| name.fits(pattern)) {
                let text = format!("it gives the rows of {heir}, which are restricted");
                closed = closed.or(Some(Reason::new(entry, text)));
            }
            names.push(name);
        }
        let mut restriction = Self {
            closed,
            hidden_columns: Vec::new(),
            may_hide_columns: entry
                .hide_columns
                .iter()
                .any(|it| fits_any(&names, &it.table)),
            filters: own.iter().map(|it| it.condition.clone()).collect(),
            vouches,
        };
        for column in relation
            .columns
            .iter()
            .filter(|_| restriction.may_hide_columns)
        {
            let reason = hide_column(entry, &names, &column.name);
            let hidden = reason.map(|reason| (column.name.clone(), reason));
            restriction.hidden_columns.extend(hidden);
        }
        if let Some(dialect) = rules.dialect() {
            restriction.hide_computed_columns(dialect, entry, relation);
        }
        restriction
    }

    pub fn hides(&self, column: &str) -> bool {
        self.hidden_columns.iter().any(|(name, _)| name == column)
    }

    /// One computed column may use another, so this goes on until it finds no more.
    fn hide_computed_columns(&mut self, dialect: Dialect, entry: &AccessRule, relation: &Relation) {
        loop {
            let count = self.hidden_columns.len();
            for column in &relation.columns {
                if let Some(formula) = &column.formula
                    && !self.hides(&column.name)
                    && let Some(text) = self.judge_formula(dialect, entry, formula)
                {
                    let reason = Reason::new(entry, text);
                    self.hidden_columns.push((column.name.clone(), reason));
                    self.may_hide_columns = true;
                }
            }
            if count == self.hidden_columns.len() {
                return;
            }
        }
    }

    /// Says why a column with this formula is hidden, if it is.
    fn judge_formula(&self, dialect: Dialect, entry: &AccessRule, formula: &str) -> Option<String> {
        let sql = format!("SELECT {formula}");
        let found = References::find_in_view(dialect, &sql).ok();
        let Some(found) = found.filter(|it| !formula.is_empty() && it.tables.is_empty()) else {
            return Some("its formula cannot be read, or has a query".into());
        };
        if let Some(function) = find_closed_call(entry, &found) {
            return Some(format!("its formula calls {function}"));
        }
        let mut hidden = self.hidden_columns.iter();
        let is_used = |key: String| found.names.iter().any(|name| name.key == key);
        let (used, _) = hidden.find(|(name, _)| is_used(to_key(name)))?;
        Some(format!("it is computed from {used}"))
    }
}

/// `names` are those of a table and of its ancestors.
pub fn close_by_name(entry: &AccessRule, names: &[FoldedName]) -> Option<Reason> {
    if let Some(pattern) = entry.hide_tables.iter().find(|it| fits_any(names, it)) {
        let text = format!("hide_tables has {}", pattern.written);
        return Some(Reason::new(entry, text));
    }
    let is_allowed = entry.allow_tables.iter().any(|it| fits_any(names, it));
    (!is_allowed).then(|| Reason::new(entry, "it is not among allow_tables"))
}

pub fn hide_column(entry: &AccessRule, tables: &[FoldedName], column: &str) -> Option<Reason> {
    let column = fold(column);
    let mut patterns = entry.hide_columns.iter();
    let pattern = patterns.find(|it| it.column.matches(&column) && fits_any(tables, &it.table))?;
    let (table, column) = (&pattern.table.written, &pattern.column.written);
    let text = format!("hide_columns has {table}.{column}");
    Some(Reason::new(entry, text))
}

pub fn allows_function(entry: &AccessRule, function: &Name) -> bool {
    let name = FoldedName::new(function);
    entry.allow_functions.iter().any(|it| name.fits(it))
}

/// The first function that a view or a formula calls and that this entry does not allow.
pub fn find_closed_call(entry: &AccessRule, found: &References<'_>) -> Option<Name> {
    let own = found.calls.iter().filter(|call| !found.is_harmless(call));
    own.map(|call| to_name(call.path.qualifier(), call.path.last()))
        .find(|name| !allows_function(entry, name))
}

fn fits_any(names: &[FoldedName], pattern: &Caseless) -> bool {
    names.iter().any(|name| name.fits(pattern))
}
