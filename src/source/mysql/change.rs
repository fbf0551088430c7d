//! What a statement may do, and to which tables. It errs towards more.

use std::collections::HashSet;

use super::names::{self, Names, literal, lower_name};
use super::session::Session;
use crate::error::Result;
use crate::query::Token;

/// The most tables and views that are followed beneath one view.
const MAX_BENEATH: usize = 100;

pub struct Change {
    tables: Names,
    pub deletes: bool,
    /// The columns that it assigns in rows that exist, in lower case.
    pub assigned: HashSet<String>,
}

#[derive(Clone)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    pub is_innodb: bool,
}

impl Change {
    pub fn of(sql: &str) -> Result<Self> {
        // This bounds the names that are held below.
        Names::of(names::tokens(sql))?;
        let mut outer = outside_subqueries(sql);
        let verb = outer.find(|token| token.is_any(&["insert", "replace", "update", "delete"]));
        let verb = verb.unwrap_or(Token::NONE);
        let head: Vec<_> = outer
            .take_while(|token| !token.is_any(&["where", "set", "values", "select"]))
            .collect();
        let assignments =
            assignments(outside_subqueries(sql).skip_while(|token| !token.is("update")));
        let targets = if verb.is("update") {
            assignments
                .iter()
                .map(|(qualifier, _)| qualifier.clone())
                .collect()
        } else if verb.is("delete") {
            deletion_targets(&head)
        } else {
            None
        };
        Ok(Self {
            tables: written_tables(&head, targets)?,
            deletes: verb.is_any(&["delete", "replace"]),
            assigned: assignments.into_iter().map(|(_, column)| column).collect(),
        })
    }

    /// Whether it may update or delete rows, as a cascade needs.
    pub fn alters_rows(&self) -> bool {
        self.deletes || !self.assigned.is_empty()
    }

    pub async fn tables(&self, session: &mut Session) -> Result<Vec<Table>> {
        tables_where(session, &self.tables.filter("TABLE_SCHEMA", "TABLE_NAME")).await
    }
}

impl Table {
    /// A condition on a table of `information_schema` that has `TABLE_SCHEMA` and `TABLE_NAME`.
    pub fn filter(&self) -> String {
        filter(&self.schema, &self.name)
    }

    /// The table itself, or those beneath a view. `None` if the account cannot see them all.
    pub async fn stored_tables(&self, session: &mut Session) -> Result<Option<Vec<Self>>> {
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
                .each_text(&query, &mut |[sql]| {
                    sources = sql.and_then(|sql| view_sources(&sql))
                })
                .await?;
            let Some(sources) = sources else {
                return Ok(None);
            };
            for (schema, name) in sources {
                let found = tables_where(session, &filter(&schema, &name)).await?;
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

fn filter(schema: &str, name: &str) -> String {
    format!(
        "TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        literal(schema),
        literal(name)
    )
}

async fn tables_where(session: &mut Session, filter: &str) -> Result<Vec<Table>> {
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
    session.each_text(&query, &mut add).await?;
    Ok(tables)
}

/// The database and name of each table in a definition. The server writes both, and a JOIN for each comma.
fn view_sources(definition: &str) -> Option<Vec<(String, String)>> {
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
fn deletion_targets(head: &[Token<'_>]) -> Option<HashSet<String>> {
    let list = head
        .iter()
        .skip_while(|token| token.is_any(&["low_priority", "quick", "ignore", "from"]));
    let length = list
        .clone()
        .position(|token| token.is_any(&["from", "using"]))?;
    Some(
        list.take(length)
            .filter_map(|token| lower_name(*token))
            .collect(),
    )
}

/// Leaves out the tables of a join that are only read. `targets` are the names or aliases of the others.
fn written_tables(head: &[Token<'_>], targets: Option<HashSet<String>>) -> Result<Names> {
    // These clauses part a table from its alias.
    let is_plain = !head.iter().any(|token| token.is_any(&["partition", "for"]));
    let words = head.iter().copied().filter(|token| !token.is("as"));
    let Some(targets) = targets.filter(|targets| is_plain && !targets.is_empty()) else {
        return Names::of(words);
    };
    let is_target = |token| lower_name(token).is_some_and(|name| targets.contains(&name));
    let pairs = words.clone().zip(words.skip(1).chain([Token::NONE]));
    // A name before a dot may be a database's, which only counts beside the name of a table.
    let (databases, tables): (Vec<_>, Vec<_>) = pairs.partition(|(_, next)| next.is("."));
    let written = tables
        .into_iter()
        .filter(|&(word, next)| is_target(word) || is_target(next));
    Names::of(written.map(|(word, _)| word))?
        .in_databases(databases.into_iter().map(|(word, _)| word))
}

fn outside_subqueries(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut tokens = names::tokens(sql).peekable();
    // How many brackets are open inside a subquery, with its own.
    let mut depth = 0_usize;
    std::iter::from_fn(move || {
        loop {
            let token = tokens.next()?;
            if token.is("(")
                && (depth > 0
                    || tokens
                        .peek()
                        .is_some_and(|it| it.is_any(&["select", "with"])))
            {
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
fn assignments<'a>(tokens: impl Iterator<Item = Token<'a>>) -> HashSet<(Option<String>, String)> {
    let mut columns = HashSet::new();
    let mut starts_item = false;
    let mut seen = [Token::NONE; 3];
    for token in tokens {
        let [previous, earlier, earliest] = seen;
        if starts_item && token.is_any(&["=", ":="]) {
            let qualifier = lower_name(earliest).filter(|_| earlier.is("."));
            columns.extend(lower_name(previous).map(|name| (qualifier, name)));
        }
        let goes_on =
            token.is(".") || (token.is_name() && previous.is_any(&["set", "update", ",", "."]));
        starts_item = token.is_any(&["set", "update", ","]) || (starts_item && goes_on);
        seen = [token, previous, earlier];
    }
    columns
}
