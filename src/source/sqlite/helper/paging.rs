//! Finds a deep page, which is much cheaper to cut out of a whole sort than to ask SQLite for.
//!
//! With a `LIMIT`, SQLite keeps the best `LIMIT + OFFSET` rows in a B-tree. Once that outgrows the cache, each row
//! costs a page read and a page written: 19 GB for the middle of 5,000,000 rows. Without one, it merges sorted runs.
//! Both keep equal rows in the order that they were found, so the pages of one query fit together.

use std::ops::Range;

use rusqlite::Connection;

use super::bind::bind_used;
use super::wording;
use crate::query::{Dialect, Lexer, Value};

/// Up to this many rows the B-tree is cheaper, since it turns most rows away unwritten.
const MOST_RANKED_ROWS: u64 = 100_000;

/// Another statement that gives the same rows as the caller's.
pub struct Page {
    pub sql: String,
    /// The positions of the wanted rows among the rows of `sql`.
    pub rows: Range<u64>,
}

/// The parts of a statement that ends with `ORDER BY … LIMIT …`.
struct Clause<'a> {
    before: &'a str,
    limit: &'a str,
    offset: &'a str,
}

/// Finds a cheaper way to the rows of `sql`, which is known to compile. With `None` it should run as it is.
pub fn find_deep_page(
    db: &Connection,
    sql: &str,
    values: &[Value],
    rows_wanted: u64,
) -> Option<Page> {
    let Clause {
        before,
        limit,
        offset,
    } = Clause::find(sql)?;
    // The line breaks end any comment.
    let mut numbers = db
        .prepare(&format!("SELECT ({limit}\n), ({offset}\n)"))
        .ok()?;
    bind_used(&mut numbers, values).ok()?;
    let mut rows = numbers.raw_query();
    let row = rows.next().ok()??;
    let (limit, offset) = <(i64, i64)>::try_from(row).ok()?;
    // SQLite takes a negative limit for none, and a negative offset for zero.
    let limit = u64::try_from(limit).unwrap_or(u64::MAX);
    let offset = u64::try_from(offset).unwrap_or(0);
    if limit == 0 || limit.saturating_add(offset) <= MOST_RANKED_ROWS {
        return None;
    }
    let rows_wanted = rows_wanted.min(limit);
    let page = if rows_wanted + offset <= MOST_RANKED_ROWS {
        // It was deep only by rows that the answer has no room for.
        Page {
            sql: format!("{before} LIMIT {rows_wanted} OFFSET {offset}"),
            rows: 0..rows_wanted,
        }
    } else {
        Page {
            sql: before.to_owned(),
            rows: offset..offset + rows_wanted,
        }
    };
    // Where an index gives the order, SQLite skips rows faster than it could return them.
    // Another plan could break ties differently, or apply a subquery's own LIMIT after the sort.
    let plan = list_outermost_steps(db, sql)?;
    let is_same_sort = plan.iter().any(|step| wording::is_full_sort(step))
        && plan == list_outermost_steps(db, &page.sql)?;
    is_same_sort.then_some(page)
}

/// Lists the top level of a query plan. Leaves out subqueries that give one value, such as one in the `OFFSET`.
fn list_outermost_steps(db: &Connection, sql: &str) -> Option<Vec<String>> {
    let mut plan = db.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).ok()?;
    let mut rows = plan.raw_query();
    let mut steps = Vec::new();
    while let Some(row) = rows.next().ok()? {
        let parent: i64 = row.get("parent").ok()?;
        let step: String = row.get("detail").ok()?;
        if parent == 0 && !wording::is_scalar_subquery(&step) {
            steps.push(step);
        }
    }
    Some(steps)
}

impl<'a> Clause<'a> {
    fn find(sql: &'a str) -> Option<Self> {
        let mut lexer = Lexer::new(Dialect::Sqlite, sql);
        let mut depth = 0;
        let mut is_ordered = false;
        let mut keyword = None;
        let mut separator = None;
        let mut has_own_tables = false;
        let mut end = sql.len();
        while let Some(token) = lexer.next_code() {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            match keyword {
                // Such a subquery could name one of the statement's CTEs, and by itself would read another table.
                Some(_) if has_own_tables && token.is_any(&["from", "in"]) => return None,
                _ if depth > 0 => {}
                None if token.is("with") => has_own_tables = true,
                None if token.is("order") => is_ordered = true,
                None if token.is("limit") => keyword = Some(token),
                Some(_) if token.is_any(&["offset", ","]) => separator = separator.or(Some(token)),
                Some(_) if token.is(";") => end = end.min(token.start),
                _ => {}
            }
        }
        let keyword = keyword.filter(|_| is_ordered)?;
        let before = &sql[..keyword.start];
        let Some(separator) = separator else {
            return Some(Self {
                before,
                limit: sql.get(keyword.end()..end)?,
                offset: "0",
            });
        };
        let first = &sql[keyword.end()..separator.start];
        let second = sql.get(separator.end()..end)?;
        let (limit, offset) = if separator.is(",") {
            (second, first)
        } else {
            (first, second)
        };
        Some(Self {
            before,
            limit,
            offset,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deep_page_of_a_sort_is_cut_out() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(
            "CREATE TABLE r (id INTEGER PRIMARY KEY, v); CREATE VIEW some AS SELECT * FROM r LIMIT 9",
        )
        .unwrap();
        let page = |sql| find_deep_page(&db, sql, &[], 50).map(|page| (page.sql, page.rows));
        let deep = Some(("SELECT * FROM r ORDER BY v ".into(), 300_000..300_010));
        assert_eq!(
            page("SELECT * FROM r ORDER BY v LIMIT 10 OFFSET 300000"),
            deep
        );
        assert_eq!(
            page("SELECT * FROM r ORDER BY v LIMIT (SELECT count(*) + 300000 FROM r), 10;"),
            deep
        );
        let shortened = Some((
            "SELECT * FROM r ORDER BY v  LIMIT 50 OFFSET 0".into(),
            0..50,
        ));
        assert_eq!(page("SELECT * FROM r ORDER BY v LIMIT 300000"), shortened);
        assert_eq!(page("SELECT * FROM r ORDER BY v LIMIT 10 OFFSET 100"), None);
        assert_eq!(
            page("SELECT * FROM r ORDER BY id LIMIT 10 OFFSET 300000"),
            None
        );
        assert_eq!(
            page("SELECT * FROM some ORDER BY v LIMIT 10 OFFSET 300000"),
            None
        );
    }
}
