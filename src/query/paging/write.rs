//! Writes one query's page: as TOP, as OFFSET ... FETCH, or as a query around it.

use std::ops::Range;

use super::clause::{ALL_ROWS, ALL_ROWS_ON_2000, Page};
use super::columns::Columns;
use super::{Edit, Format, Pager, SQL_SERVER_2005, SQL_SERVER_2012, Top};
use crate::error::{Error, Result};

/// SQL Server nests no deeper. It also bounds how often a token is read again for an enclosing query.
const MAX_NESTING: usize = 32;
const NO_ORDER: &str = "(SELECT NULL)";

/// The byte offsets of a query that has a paging clause.
#[derive(Clone, Copy)]
struct Offsets {
    /// Its first token, past any WITH list.
    start: usize,
    /// Where its select list begins.
    list: usize,
    /// Where its rows are complete.
    end: usize,
}

impl<'a> Pager<'a> {
    /// Writes the page of the query that ends here, if it has one.
    pub(super) fn finish_query(&mut self) -> Result<()> {
        let Some(mut page) = self.query.page.take() else {
            return Ok(());
        };
        // FETCH takes no 0, and an empty page is the same at any offset.
        if page.count == 0 {
            page.skip = 0;
        }
        if let Some(verb_end) = self.query.verb_end {
            return self.limit_write(page, verb_end);
        }
        let query = &self.query;
        let is_query = query.has_select || query.is_compound;
        let start = query.start.filter(|_| is_query);
        let (Some(start), Some(list), Some(end)) = (start, query.list, query.end) else {
            return Err(unwritable_error(
                "it stands outside its query's parentheses. Remove them",
            ));
        };
        if end < list || query.order.is_some_and(|order| end < order.keys) {
            return Err(unwritable_error(
                "its clauses are out of order. Put FOR and OPTION after ORDER BY",
            ));
        }
        if page.skip > 0 && self.major_version < SQL_SERVER_2005 {
            return Err(Error::invalid(
                "SQL Server 2000 cannot skip rows. Page by key instead: WHERE id > :last ORDER BY id LIMIT n",
            ));
        }
        // T-SQL sorts inside parentheses only in a subquery or a derived table.
        let sorts = query.order.is_some() || page.skip > 0;
        let is_whole_statement =
            matches!(&self.outer[..], [root] if root.start.is_some() && !root.has_select);
        let mut closing = String::new();
        if sorts && query.is_operand {
            let columns = self.read_columns(list, end)?;
            self.insert(start, format!("SELECT {} FROM (", columns.outer_list()));
            closing = format!(") {}", columns.alias());
            // That edit is not one inside the sort keys.
            if let Some(order) = &mut self.query.order {
                order.edits_before += 1;
            }
        } else if sorts && is_whole_statement {
            return Err(unwritable_error(
                "the whole query is in parentheses. Remove them",
            ));
        }
        self.write_page(&page, Offsets { start, list, end })?;
        self.replace(page.place, closing);
        Ok(())
    }

    /// An UPDATE or a DELETE takes a TOP, but no order and no offset.
    fn limit_write(&mut self, page: Page, verb_end: usize) -> Result<()> {
        if self.query.order.is_some() || page.skip > 0 || self.major_version < SQL_SERVER_2005 {
            return Err(unwritable_error(
                "this write cannot choose its rows that way. Write WHERE id IN (SELECT id FROM … ORDER BY … LIMIT n)",
            ));
        }
        self.insert(verb_end, format!(" TOP ({}) ", page.count));
        self.replace(page.place, String::new());
        Ok(())
    }

    fn write_page(&mut self, page: &Page, offsets: Offsets) -> Result<()> {
        let Offsets { list, end, .. } = offsets;
        let query = &self.query;
        let has_offset = self.major_version >= SQL_SERVER_2012;
        if query.is_compound {
            // In a subquery the server would sort and page the last SELECT alone.
            let takes_offset =
                has_offset && query.order.is_some() && self.outer.is_empty() && query.top.is_none();
            if !takes_offset || page.count == 0 {
                return self.enclose(page, offsets);
            }
            self.insert(end, format_offset_fetch(page));
            return Ok(());
        }
        match query.top {
            Some(Top::Rows { count, edit }) if page.skip == 0 => {
                self.edits[edit].text = format!(" {} ", count.min(page.count));
            }
            Some(_) => {
                return Err(unwritable_error(
                    "the query has a TOP too. Keep one of them",
                ));
            }
            None if page.skip == 0 => self.insert(list, format!(" {}", self.format_top(page))),
            None if has_offset => {
                let order = match query.order {
                    Some(_) => String::new(),
                    // Under DISTINCT a sort key must be in the select list.
                    None => format!(
                        " ORDER BY {}",
                        if query.is_distinct { "1" } else { NO_ORDER }
                    ),
                };
                self.insert(end, order + &format_offset_fetch(page));
            }
            None => return self.enclose(page, offsets),
        }
        Ok(())
    }

    /// Makes the query a derived table, and moves its ORDER BY outside.
    fn enclose(&mut self, page: &Page, offsets: Offsets) -> Result<()> {
        let Offsets { start, list, end } = offsets;
        let mut columns = self.read_columns(list, end)?;
        let query = &self.query;
        let numbers_rows = page.skip > 0 && self.major_version < SQL_SERVER_2012;
        if numbers_rows && columns.has_star {
            return Err(Error::invalid(
                "SQL Server before 2012 can skip rows only when the columns are named. List them in place of *",
            ));
        }
        if query.has_into {
            return Err(unwritable_error(
                "the query has an INTO. Page in a subquery",
            ));
        }
        if query
            .format
            .is_some_and(|format| format == Format::Auto || columns.is_renamed)
        {
            return Err(unwritable_error(
                "it would change the names in FOR XML or FOR JSON. Page in a subquery",
            ));
        }
        // The TOP of all rows that access rules write stays as it is, and so can move with its key.
        let is_fence = |edit: &Edit| edit.text.parse() == Ok(ALL_ROWS);
        let keys = match query.order {
            Some(order) if !self.edits.iter().skip(order.edits_before).all(is_fence) => {
                return Err(unwritable_error(
                    "a sort key has a LIMIT or TOP of its own. Select it, and sort by its name",
                ));
            }
            Some(order) => {
                // One more column would change which rows are distinct.
                let may_hide = !query.is_compound && !query.is_distinct;
                Some(columns.sort_keys(&self.sql[..end], order.keys, may_hide)?)
            }
            None => None,
        };
        let rows_end = query.order.map_or(end, |order| order.start);
        let names = columns.outer_list();
        let alias = columns.alias();
        let top = self.format_top(page);
        let order = keys.as_deref().unwrap_or(NO_ORDER);
        let (opening, closing) = if numbers_rows {
            (
                format!(
                    "SELECT {top}{names} FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY {order}) AS rowgate_row FROM ("
                ),
                format!(
                    ") {alias}) AS rowgate_page WHERE rowgate_row > {} ORDER BY rowgate_row",
                    page.skip
                ),
            )
        } else if page.skip > 0 {
            (
                format!("SELECT {names} FROM ("),
                format!(") {alias} ORDER BY {order}{}", format_offset_fetch(page)),
            )
        } else {
            let order = keys
                .map(|keys| format!(" ORDER BY {keys}"))
                .unwrap_or_default();
            (
                format!("SELECT {top}{names} FROM ("),
                format!(") {alias}{order}"),
            )
        };
        self.insert(start, opening);
        self.insert(columns.end, columns.hidden_list());
        self.replace(rows_end..end, closing);
        Ok(())
    }

    fn read_columns(&self, list: usize, end: usize) -> Result<Columns<'a>> {
        if self.outer.len() > MAX_NESTING {
            return Err(unwritable_error(&format!(
                "it is nested more than {MAX_NESTING} deep. Flatten the query"
            )));
        }
        Columns::read(&self.sql[..end], list)
    }

    /// A TOP is written even for all rows, since a subquery may sort only with a TOP.
    fn format_top(&self, page: &Page) -> String {
        let most = if self.major_version < SQL_SERVER_2005 {
            ALL_ROWS_ON_2000
        } else {
            ALL_ROWS
        };
        format!("TOP {} ", page.count.min(most))
    }

    fn insert(&mut self, at: usize, text: String) {
        self.replace(at..at, text);
    }

    fn replace(&mut self, place: Range<usize>, text: String) {
        self.edits.push(Edit { place, text });
    }
}

fn format_offset_fetch(page: &Page) -> String {
    match page.count {
        ALL_ROWS => format!(" OFFSET {} ROWS ", page.skip),
        count => format!(" OFFSET {} ROWS FETCH NEXT {count} ROWS ONLY ", page.skip),
    }
}

fn unwritable_error(reason: &str) -> Error {
    Error::invalid(format!(
        "this LIMIT or OFFSET cannot be written for SQL Server, since {reason}"
    ))
}
