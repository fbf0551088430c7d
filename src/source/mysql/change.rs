//! What a statement may do, and to which tables. It errs towards more.

use std::collections::HashSet;

use super::names::{self, Names, lower_name, to_literal};
use super::session::Session;
use crate::error::Result;
use crate::query::Token;

/// The most tables and views that are followed beneath one view.
const MAX_BENEATH: usize = 100;

/// What a write may do to rows that exist, as far as its text shows.
pub struct Change {
    tables: Names,
    pub deletes: bool,
    /// The columns that it assigns in rows that exist, in lower case.
    pub assigned: HashSet<String>,
}

/// A table or a view, as the catalog has it.
#[derive(Clone)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    pub is_innodb: bool,
}

/// The column on the left of an `=` in a SET list, in lower case.
#[derive(PartialEq, Eq, Hash)]
struct Assignment {
    qualifier: Option<String>,
    column: String,
}

impl Change {
    pub fn parse(sql: &str) -> Result<Self> {
        // This bounds the names that are held below.
        Names::parse(names::tokens(sql))?;
        let mut outer = skip_subqueries(sql);
        let verb = outer.find(|token| token.is_any(&["insert", "replace", "update", "delete"]));
        let verb = verb.unwrap_or(Token::NONE);
        let head: Vec<_> = outer
            .take_while(|token| !token.is_any(&["where", "set", "values", "select"]))
            .collect();
        let from_update = skip_subqueries(sql).skip_while(|token| !token.is("update"));
        let assignments = find_assignments(from_update);
        let targets = if verb.is("update") {
            assignments.iter().map(|it| it.qualifier.clone()).collect()
        } else if verb.is("delete") {
            find_deletion_targets(&head)
        } else {
            None
        };
        Ok(Self {
            tables: find_written_tables(&head, targets)?,
            deletes: verb.is_any(&["delete", "replace"]),
            assigned: assignments.into_iter().map(|it| it.column).collect(),
        })
    }

    /// Whether it may update or delete rows, as a cascade needs.
    pub fn alters_rows(&self) -> bool {
        self.deletes || !self.assigned.is_empty()
    }

    pub async fn find_tables(&self, session: &mut Session) -> Result<Vec<Table>> {
        let filter = self.tables.filter("TABLE_SCHEMA", "TABLE_NAME");
        let mut tables = find_tables_where(session, &filter).await?;
        if let Some(screen) = &session.screen {
            tables.retain(|table| screen.has_table(&table.schema, &table.name));
        }
        Ok(tables)
    }
}

impl Table {
    /// A condition on a table of `information_schema` that has `TABLE_SCHEMA` and `TABLE_NAME`.
    pub fn filter(&self) -> String {
        build_filter(&self.schema, &self.name)
    }

    /// The table itself, or those beneath a view. `None` if the account cannot see them all.
    pub async fn find_stored_tables(&self, session: &mut Session) -> Result<Option<Vec<Self>>> {
        let mut stored = Vec::new();
        let mut pending = vec![self.clone()];
        let mut followed = 0;
        while let Some(table) = pending.pop() {
            if !table.is_view {
                stored.push(table);
                continue;
            }
            let query = format!(
                "SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE {}",
                table.filter()
            );
            let mut sources = None;
            session
                .for_each_row(&query, &mut |[sql]| {
                    sources = sql.and_then(|sql| find_view_sources(&sql))
                })
                .await?;
            let Some(sources) = sources else {
                return Ok(None);
            };
            for (schema, name) in sources {
                let found = find_tables_where(session, &build_filter(&schema, &name)).await?;
                followed += 1;
                if found.is_empty() || followed > MAX_BENEATH {
                    return Ok(None);
                }
                pending.extend(found);
            }
        }
        Ok(Some(stored))
    }
}

fn build_filter(schema: &str, name: &str) -> String {
    format!(
        "TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        to_literal(schema),
        to_literal(name)
    )
}

async fn find_tables_where(session: &mut Session, filter: &str) -> Result<Vec<Table>> {
    let query = format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE FROM information_schema.TABLES WHERE {filter} LIMIT 20000"
    );
    let mut tables = Vec::new();
    let mut add = |row: [Option<String>; 4]| {
        let [schema, name, kind, engine] = row.map(Option::unwrap_or_default);
        tables.push(Table {
            schema,
            name,
            is_view: kind == "VIEW",
            is_innodb: engine == "InnoDB",
        });
    };
    session.for_each_row(&query, &mut add).await?;
    Ok(tables)
}

/// The database and name of each table in a definition. The server writes both, and a JOIN for each comma.
fn find_view_sources(definition: &str) -> Option<Vec<(String, String)>> {
    let mut tokens = names::tokens(definition).filter(|token| !token.is("("));
    let mut sources = Vec::new();
    while tokens.any(|token| token.is_any(&["from", "join", "straight_join"])) {
        let first = tokens.next()?;
        if !first.is("select") {
            tokens.next().filter(|token| token.is("."))?;
            sources.push((names::name(first)?, names::name(tokens.next()?)?));
        }
    }
    // Without SHOW VIEW, the definition is empty.
    (!sources.is_empty()).then_some(sources)
}

/// The names in `DELETE a, b FROM …` or `DELETE FROM a, b USING …`. `None` for a DELETE from one table.
fn find_deletion_targets(head: &[Token<'_>]) -> Option<HashSet<String>> {
    let list = head
        .iter()
        .skip_while(|token| token.is_any(&["low_priority", "quick", "ignore", "from"]));
    let length = list
        .clone()
        .position(|token| token.is_any(&["from", "using"]))?;
    let targets = list.take(length).filter_map(|token| lower_name(*token));
    Some(targets.collect())
}

/// Leaves out the tables of a join that are only read. `targets` are the names or aliases of the others.
fn find_written_tables(head: &[Token<'_>], targets: Option<HashSet<String>>) -> Result<Names> {
    // These clauses part a table from its alias.
    let is_plain = !head.iter().any(|token| token.is_any(&["partition", "for"]));
    let words = head.iter().copied().filter(|token| !token.is("as"));
    let Some(targets) = targets.filter(|targets| is_plain && !targets.is_empty()) else {
        return Names::parse(words);
    };
    let is_target = |token| lower_name(token).is_some_and(|name| targets.contains(&name));
    let pairs = words.clone().zip(words.skip(1).chain([Token::NONE]));
    // A name before a dot may be a database's, which only counts beside the name of a table.
    let (databases, tables): (Vec<_>, Vec<_>) = pairs.partition(|(_, next)| next.is("."));
    let written = tables
        .into_iter()
        .filter(|&(word, next)| is_target(word) || is_target(next));
    let written = Names::parse(written.map(|(word, _)| word))?;
    written.in_databases(databases.into_iter().map(|(word, _)| word))
}

fn skip_subqueries(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut tokens = names::tokens(sql).peekable();
    // How many brackets are open inside a subquery, with its own.
    let mut depth = 0_usize;
    std::iter::from_fn(move || {
        loop {
            let token = tokens.next()?;
            let starts_query = |next: &Token<'_>| next.is_any(&["select", "with"]);
            if token.is("(") && (depth > 0 || tokens.peek().is_some_and(starts_query)) {
                depth += 1;
            } else if depth == 0 {
                return Some(token);
            } else if token.is(")") {
                depth -= 1;
            }
        }
    })
}

/// The qualifier and name before each `=` that starts an item of a list, as in `SET a = 1, t.b = 2`.
fn find_assignments<'a>(tokens: impl Iterator<Item = Token<'a>>) -> HashSet<Assignment> {
    let mut columns = HashSet::new();
    let mut starts_item = false;
    let mut seen = [Token::NONE; 3];
    for token in tokens {
        let [previous, earlier, earliest] = seen;
        if starts_item && token.is_any(&["=", ":="]) {
            let qualifier = lower_name(earliest).filter(|_| earlier.is("."));
            columns.extend(lower_name(previous).map(|column| Assignment { qualifier, column }));
        }
        let goes_on =
            token.is(".") || (token.is_name() && previous.is_any(&["set", "update", ",", "."]));
        starts_item = token.is_any(&["set", "update", ","]) || (starts_item && goes_on);
        seen = [token, previous, earlier];
    }
    columns
}
