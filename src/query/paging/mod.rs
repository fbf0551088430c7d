//! Turns LIMIT and OFFSET into what a given version of SQL Server understands, or refuses.
//!
//! This file finds the queries and their paging clauses in one pass. `clause` reads a clause, `columns` a select
//! list and its ORDER BY, and `write` chooses the T-SQL.

mod clause;
mod columns;
mod write;

use std::borrow::Cow;
use std::ops::Range;

use self::clause::{ALL_ROWS, ALL_ROWS_ON_2000, Page, SET_OPERATORS, Tokens};
use super::Value;
use super::lexer::{Kind, Token};
use crate::error::{Error, Result};

/// The major versions that brought `TOP (expression)` and ROW_NUMBER, and OFFSET ... FETCH.
const SQL_SERVER_2005: u32 = 9;
const SQL_SERVER_2012: u32 = 11;

/// `sql` has passed the guard and been bound to `values`.
pub fn translate<'a>(sql: &'a str, values: &[Value], major_version: u32) -> Result<Cow<'a, str>> {
    let mut pager = Pager {
        sql,
        major_version,
        tokens: Tokens::new(sql, 0, values),
        query: Query::default(),
        outer: Vec::new(),
        edits: Vec::new(),
    };
    while !pager.tokens.is_at_end() {
        pager.step()?;
    }
    pager.finish_query()?;
    Ok(apply_edits(sql, pager.edits))
}

/// One pass over a statement, which collects the edits that its paging clauses need.
struct Pager<'a> {
    sql: &'a str,
    major_version: u32,
    tokens: Tokens<'a>,
    /// The innermost open parenthesis, or the statement itself.
    query: Query,
    outer: Vec<Query>,
    edits: Vec<Edit>,
}

/// A range of the SQL and what takes its place.
struct Edit {
    place: Range<usize>,
    text: String,
}

/// Byte offsets into what one pair of parentheses holds. Most hold no query, and leave this empty.
#[derive(Default)]
struct Query {
    /// The first SELECT or parenthesised query, past any WITH list.
    start: Option<usize>,
    /// Where the select list that names the columns begins. A TOP belongs here.
    list: Option<usize>,
    has_select: bool,
    has_into: bool,
    /// Just past UPDATE or DELETE, if that is what this is and it has no TOP.
    verb_end: Option<usize>,
    is_distinct: bool,
    is_compound: bool,
    /// The query is one side of a UNION or the like, in parentheses.
    is_operand: bool,
    top: Option<Top>,
    order: Option<Order>,
    /// Where the rows are complete: before the paging clause, FOR XML, FOR JSON or OPTION.
    end: Option<usize>,
    format: Option<Format>,
    has_native_offset: bool,
    page: Option<Page>,
}

/// A TOP that the query already has.
#[derive(Clone, Copy)]
enum Top {
    /// A plain count, and the index of the edit that writes it.
    Rows {
        count: u64,
        edit: usize,
    },
    Other,
}

/// Where a query's ORDER BY is.
#[derive(Clone, Copy)]
struct Order {
    /// The offset before ORDER BY.
    start: usize,
    /// The offset after it.
    keys: usize,
    /// How many edits there were before the keys.
    edits_before: usize,
}

/// The kind of FOR XML, FOR JSON or FOR BROWSE that ends a query.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    /// Names its elements after the tables in FROM.
    Auto,
    Other,
}

impl Pager<'_> {
    fn step(&mut self) -> Result<()> {
        let is_native_fetch = self.query.has_native_offset && self.tokens.now.is("fetch");
        if !is_native_fetch && self.tokens.is_at_paging(self.query.order.is_some()) {
            return self.read_page();
        }
        let Tokens {
            earlier, previous, ..
        } = self.tokens;
        if self.tokens.now.is(")") {
            return self.close();
        }
        let token = self.tokens.take();
        let query = &mut self.query;
        if token.is("(") {
            if previous.text.is_empty() || previous.is_any(&["(", ")", ";"]) {
                query.start.get_or_insert(token.start);
            }
            let operator = if previous.is("all") {
                earlier
            } else {
                previous
            };
            let inner = Query {
                is_operand: operator.is_any(SET_OPERATORS),
                ..Query::default()
            };
            self.outer.push(std::mem::replace(query, inner));
        } else if token.is("select") {
            self.read_select(token)?;
        } else if token.is_any(&["update", "delete"])
            && !previous.is("then")
            && !self.tokens.now.is("top")
        {
            query.verb_end = Some(token.end());
        } else if token.is("into") {
            query.has_into |= query.has_select;
        } else if token.is_any(SET_OPERATORS) {
            query.is_compound = true;
            query.order = None;
            query.end = None;
        } else if token.is("order") && self.tokens.skip(&["by"]) {
            let keys = self.tokens.previous.end();
            query.order = Some(Order {
                start: previous.end(),
                keys,
                edits_before: self.edits.len(),
            });
        } else if token.is("for") && self.tokens.skip(&["xml", "json", "browse"]) {
            query.format = Some(if self.tokens.now.is("auto") {
                Format::Auto
            } else {
                Format::Other
            });
            query.end.get_or_insert(previous.end());
        } else if token.is("option") {
            query.end.get_or_insert(previous.end());
        }
        Ok(())
    }

    fn read_select(&mut self, select: Token) -> Result<()> {
        self.query.start.get_or_insert(select.start);
        self.query.has_select = true;
        self.query.is_distinct = self.tokens.now.is("distinct");
        self.tokens.skip(&["all", "distinct"]);
        self.query.list.get_or_insert(self.tokens.previous.end());
        if !self.tokens.skip(&["top"]) {
            return Ok(());
        }
        self.query.top = Some(Top::Other);
        let first = self.tokens.now;
        let mut ahead = self.tokens.clone();
        let is_old = self.major_version < SQL_SERVER_2005;
        let Some(count) = ahead.take_count() else {
            if is_old && first.is("(") {
                return Err(Error::invalid(
                    "SQL Server 2000 has no TOP (expression). Write a plain number",
                ));
            }
            return Ok(());
        };
        let place = first.start..ahead.previous.end();
        let is_valid = first.kind == Kind::Number || (first.is("(") && !is_old);
        // Access rules write such a TOP to fence hidden rows off.
        let text = if is_old && count == ALL_ROWS {
            format!(" {ALL_ROWS_ON_2000} ")
        } else if is_valid {
            self.sql[place.clone()].to_owned()
        } else {
            format!(" {count} ")
        };
        if !ahead.now.is_any(&["percent", "with"]) {
            self.query.top = Some(Top::Rows {
                count,
                edit: self.edits.len(),
            });
        }
        self.edits.push(Edit { place, text });
        self.tokens = ahead;
        Ok(())
    }

    fn read_page(&mut self) -> Result<()> {
        let is_ordered = self.query.order.is_some();
        let may_be_native =
            self.major_version >= SQL_SERVER_2012 && is_ordered && self.tokens.now.is("offset");
        let mut ahead = self.tokens.clone();
        match ahead.take_page() {
            Ok(page) if !(may_be_native && page.is_standard) => {
                if self.query.has_native_offset || self.query.page.is_some() {
                    return Err(clause::unreadable_error());
                }
                self.query.end.get_or_insert(page.place.start);
                self.query.page = Some(page);
                self.tokens = ahead;
            }
            Err(error) if !may_be_native => return Err(error),
            _ => {
                self.query.has_native_offset = true;
                self.tokens.take();
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.tokens.take();
        self.query.is_operand |= self.tokens.now.is_any(SET_OPERATORS);
        self.finish_query()?;
        let inner = std::mem::replace(&mut self.query, self.outer.pop().unwrap_or_default());
        if self.query.start.is_some() && self.query.verb_end.is_none() {
            self.query.list = self.query.list.or(inner.list);
        }
        Ok(())
    }
}

fn apply_edits(sql: &str, mut edits: Vec<Edit>) -> Cow<'_, str> {
    edits.retain(|edit| sql[edit.place.clone()] != edit.text);
    if edits.is_empty() {
        return sql.into();
    }
    // Stable, so that insertions at one place keep their order.
    edits.sort_by_key(|edit| (edit.place.start, edit.place.end));
    let mut out = String::with_capacity(sql.len() + 64);
    let mut copied = 0;
    for Edit { place, text } in &edits {
        out += sql.get(copied..place.start).unwrap_or_default();
        out += text;
        copied = copied.max(place.end);
    }
    (out + &sql[copied..]).into()
}
