//! Finds a deep page, which is much cheaper to cut out of a whole sort than to ask SQLite for.
//!
//! With a `LIMIT`, SQLite keeps the best `LIMIT + OFFSET` rows in a B-tree. Once that outgrows the cache, each row
//! costs a page read and a page written: 19 GB for the middle of 5,000,000 rows. Without one, it merges sorted runs.
//! Both keep equal rows in the order that they were found, so the pages of one query fit together.

use rusqlite::Connection;

use super::read::bind_used;
use crate::sql::{Dialect, Lexer, Value};

/// About what the B-tree's cache holds of short rows.
const MOST_RANKED_ROWS: i64 = 20_000;
const SORT_STEP: &str = "USE TEMP B-TREE FOR ORDER BY";

pub struct Page<'a> {
    /// The statement without its `LIMIT` and `OFFSET`.
    pub sql: &'a str,
    pub offset: u64,
    pub limit: u64,
}

/// The parts of a statement that ends with `ORDER BY … LIMIT …`.
struct Clause<'a> {
    before: &'a str,
    limit: &'a str,
    offset: &'a str,
}

/// `sql` is known to compile. Wherever this gives `None`, it runs as it is.
pub fn deep_page<'a>(db: &Connection, sql: &'a str, values: &[Value]) -> Option<Page<'a>> {
    let Clause { before, limit, offset } = Clause::find(sql)?;
    // The line breaks end any comment.
    let mut numbers = db.prepare(&format!("SELECT ({limit}\n), ({offset}\n)")).ok()?;
    bind_used(&mut numbers, values).ok()?;
    let mut rows = numbers.raw_query();
    let row = rows.next().ok()??;
    // SQLite takes a negative limit for none, and a negative offset for zero.
    let limit: i64 = row.get(0).ok().map(|limit| if limit < 0 { i64::MAX } else { limit })?;
    let offset = row.get::<_, i64>(1).ok()?.max(0);
    let is_deep = limit > 0 && limit.saturating_add(offset) > MOST_RANKED_ROWS;
    if !is_deep {
        return None;
    }
    // Where an index gives the order, SQLite skips rows faster than it could return them.
    // Another plan could break ties differently, or apply a subquery's own LIMIT after the sort.
    let plan = outermost_steps(db, sql)?;
    let is_same_sort = plan.iter().any(|step| step == SORT_STEP) && plan == outermost_steps(db, before)?;
    is_same_sort.then_some(Page { sql: before, offset: offset.unsigned_abs(), limit: limit.unsigned_abs() })
}

/// Leaves out subqueries that give one value, such as one in the `OFFSET`.
fn outermost_steps(db: &Connection, sql: &str) -> Option<Vec<String>> {
    let mut plan = db.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).ok()?;
    let mut rows = plan.raw_query();
    let mut steps = Vec::new();
    while let Some(row) = rows.next().ok()? {
        let parent: i64 = row.get(1).ok()?;
        let step: String = row.get(3).ok()?;
        if parent == 0 && !step.starts_with("SCALAR SUBQUERY") {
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
            return Some(Self { before, limit: sql.get(keyword.end()..end)?, offset: "0" });
        };
        let first = &sql[keyword.end()..separator.start];
        let second = sql.get(separator.end()..end)?;
        let (limit, offset) = if separator.is(",") { (second, first) } else { (first, second) };
        Some(Self { before, limit, offset })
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
        let page = |sql| deep_page(&db, sql, &[]).map(|page| (page.sql.trim(), page.offset, page.limit));
        let deep = Some(("SELECT * FROM r ORDER BY v", 30_000, 10));
        assert_eq!(page("SELECT * FROM r ORDER BY v LIMIT 10 OFFSET 30000"), deep);
        assert_eq!(page("SELECT * FROM r ORDER BY v LIMIT (SELECT count(*) + 30000 FROM r), 10;"), deep);
        assert_eq!(page("SELECT * FROM r ORDER BY v LIMIT 10 OFFSET 100"), None);
        assert_eq!(page("SELECT * FROM r ORDER BY id LIMIT 10 OFFSET 30000"), None);
        assert_eq!(page("SELECT * FROM some ORDER BY v LIMIT 10 OFFSET 30000"), None);
    }
}
