//! Follows a column's name through aliases, subqueries and `WITH` tables to where its value comes from.

use super::origin::{Column, Origin};

/// In a statement with more names, no name is followed.
const MAX_NAMES: usize = 1024;
/// The most queries that one name is followed through. A `WITH` table can read itself.
const MAX_STEPS: usize = 32;

/// The names that a statement's queries give to their results and tables.
#[derive(Default)]
pub struct Names<'a>(Vec<Name<'a>>);

/// One name that a query gives.
struct Name<'a> {
    name: &'a str,
    meaning: Meaning<'a>,
    /// The query that gives the name. A query is known by its position in the statement.
    query: usize,
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Meaning<'a> {
    /// A column of the query's result, or `*`.
    Result(Origin<'a>),
    /// What the query reads.
    Table(&'a str),
    Subquery(usize),
    /// The definition of a `WITH` table.
    With,
}

impl<'a> Names<'a> {
    pub fn add(&mut self, name: &'a str, meaning: Meaning<'a>, query: usize) {
        if self.0.len() < MAX_NAMES {
            self.0.push(Name {
                name,
                meaning,
                query,
            });
        }
    }

    pub fn rename_last(&mut self, name: &'a str) {
        if let Some(last) = self.0.last_mut() {
            last.name = name;
        }
    }

    /// Hands the next result of `query` over to `table`, under this name. From a `*` on, the results are unknown.
    pub fn move_result(&mut self, query: usize, table: usize, name: &'a str) {
        let is_result = |known: &&mut Name<'_>| {
            known.query == query && matches!(known.meaning, Meaning::Result(_))
        };
        match self.0.iter_mut().find(is_result) {
            Some(result) if result.name != "*" => {
                result.name = name;
                result.query = table;
            }
            _ => self.add(name, Meaning::Result(Origin::Other), table),
        }
    }

    /// Follows a column to its source. A column that comes back is a stored one, and has its table's real name, or none
    /// if several could hold it.
    pub fn resolve(&self, origin: Origin<'a>) -> Origin<'a> {
        if self.0.len() == MAX_NAMES {
            return Origin::Other;
        }
        let mut steps_left = MAX_STEPS;
        self.follow(origin, &mut steps_left)
    }

    /// Finds a result of the column's own query that has its name, and so may be meant in place of a stored column.
    /// `resolved` is what [`Self::resolve`] made of the column.
    pub fn find_rival_result(&self, column: &Column<'a>, resolved: Origin<'a>) -> Origin<'a> {
        let is_namesake =
            |origin| matches!(origin, Origin::Column(other) if other.name == column.name);
        if !column.table.is_empty() || !is_namesake(resolved) {
            return Origin::Other;
        }
        match self.result(column.query, column.name) {
            Some(result) if !is_namesake(result) => self.resolve(result),
            _ => Origin::Other,
        }
    }

    /// The result of `query` that has this name.
    fn result(&self, query: usize, name: &str) -> Option<Origin<'a>> {
        self.0.iter().find_map(|known| match known.meaning {
            Meaning::Result(origin)
                if known.query == query && known.name.eq_ignore_ascii_case(name) =>
            {
                Some(origin)
            }
            _ => None,
        })
    }

    fn follow(&self, origin: Origin<'a>, steps: &mut usize) -> Origin<'a> {
        let Origin::Column(mut column) = origin else {
            return origin;
        };
        let mut table = None;
        let Some(result) = self.search(column.query, column.table, column.name, &mut table, steps)
        else {
            column.table = table.unwrap_or_default();
            return Origin::Column(column);
        };
        let mut origin = self.follow(result, steps);
        if let Origin::Column(Column { is_bare, .. }) = &mut origin {
            *is_bare &= column.is_bare;
        }
        origin
    }

    /// Looks for `name` in what `query` reads. Gives a subquery's result, or else sets `table`.
    fn search(
        &self,
        query: usize,
        qualifier: &str,
        name: &str,
        table: &mut Option<&'a str>,
        steps: &mut usize,
    ) -> Option<Origin<'a>> {
        if *steps == 0 {
            return Some(Origin::Other);
        }
        *steps -= 1;
        let is_meant = |known: &Name<'_>| {
            matches!(known.meaning, Meaning::Table(_) | Meaning::Subquery(_))
                && (qualifier.is_empty() || known.name.eq_ignore_ascii_case(qualifier))
        };
        // A subquery can also use the tables of the queries around it.
        let is_own = |known: &Name<'_>| known.query == query && is_meant(known);
        let is_outer = !qualifier.is_empty() && !self.0.iter().any(is_own);
        for source in &self.0 {
            if !is_meant(source) || !(source.query == query || is_outer) {
                continue;
            }
            let inner = match source.meaning {
                Meaning::Subquery(inner) => inner,
                Meaning::Table(read) => match self.find_with_table(read) {
                    Some(inner) => inner,
                    None => {
                        let is_ambiguous = table.is_some_and(|other| other != read);
                        *table = Some(if is_ambiguous { "" } else { read });
                        continue;
                    }
                },
                Meaning::Result(_) | Meaning::With => continue,
            };
            let mut found = self.result(inner, name);
            if found.is_none() && self.result(inner, "*").is_some() {
                found = self.search(inner, "", name, table, steps);
            }
            if found.is_some() {
                return found;
            }
        }
        None
    }

    fn find_with_table(&self, name: &str) -> Option<usize> {
        let is_meant = |known: &&Name<'_>| {
            matches!(known.meaning, Meaning::With) && known.name.eq_ignore_ascii_case(name)
        };
        self.0.iter().find(is_meant).map(|known| known.query)
    }
}
