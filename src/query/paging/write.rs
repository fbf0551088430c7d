//! Writes one query's page: as TOP, as OFFSET ... FETCH, or as a query around it.

use super::clause::{ALL_ROWS, Page};
use super::columns::Columns;
use super::{Format, Pager, SQL_SERVER_2005, SQL_SERVER_2012, Top};
use crate::error::{Error, Result};

/// SQL Server nests no deeper. It also bounds how often a token is read again for an enclosing query.
const MAX_NESTING: usize = 32;
const NO_ORDER: &str = "(SELECT NULL)";

impl<'a> Pager<'a> {
    /// `is_operand` says that the query is one side of a UNION or the like, in parentheses.
    pub(super) fn finish_query(&mut self, is_operand: bool) -> Result<()> {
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
        let (Some(start), Some(list), Some(end), true) = (
            query.start,
            query.list,
            query.end,
            query.has_select || query.is_compound,
        ) else {
            return Err(unwritable(
                "it stands outside its query's parentheses. Remove them",
            ));
        };
        if end < list || query.order.is_some_and(|order| end < order.keys) {
            return Err(unwritable(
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
        if sorts && is_operand {
            let columns = self.columns(list, end)?;
            self.insert(start, format!("SELECT {} FROM (", columns.outer_list()));
            closing = format!(") {}", columns.alias());
            // That edit is not one inside the sort keys.
            if let Some(order) = &mut self.query.order {
                order.edits_before += 1;
            }
        } else if sorts && is_whole_statement {
            return Err(unwritable("the whole query is in parentheses. Remove them"));
        }
        self.write_page(&page, start, list, end)?;
        self.edits.push((page.place, closing));
        Ok(())
    }

    /// An UPDATE or a DELETE takes a TOP, but no order and no offset.
    fn limit_write(&mut self, page: Page, verb_end: usize) -> Result<()> {
        if self.query.order.is_some() || page.skip > 0 || self.major_version < SQL_SERVER_2005 {
            return Err(unwritable(
                "this write cannot choose its rows that way. Write WHERE id IN (SELECT id FROM … ORDER BY … LIMIT n)",
            ));
        }
        self.insert(verb_end, format!(" TOP ({}) ", page.count));
        self.edits.push((page.place, String::new()));
        Ok(())
    }

    fn write_page(&mut self, page: &Page, start: usize, list: usize, end: usize) -> Result<()> {
        let query = &self.query;
        let has_offset = self.major_version >= SQL_SERVER_2012;
        if query.is_compound {
            // In a subquery the server would sort and page the last SELECT alone.
            if !(has_offset
                && query.order.is_some()
                && self.outer.is_empty()
                && query.top.is_none())
                || page.count == 0
            {
                return self.enclose(page, start, list, end);
            }
            self.insert(end, offset_fetch(page));
            return Ok(());
        }
        match query.top {
            Some(Top::Rows { count, edit }) if page.skip == 0 => {
                self.edits[edit].1 = format!(" {} ", count.min(page.count));
            }
            Some(_) => return Err(unwritable("the query has a TOP too. Keep one of them")),
            None if page.skip == 0 => self.insert(list, format!(" {}", self.top(page))),
            None if has_offset => {
                let order = match query.order {
                    Some(_) => String::new(),
                    // Under DISTINCT a sort key must be in the select list.
                    None => format!(
                        " ORDER BY {}",
                        if query.is_distinct { "1" } else { NO_ORDER }
                    ),
                };
                self.insert(end, order + &offset_fetch(page));
            }
            None => return self.enclose(page, start, list, end),
        }
        Ok(())
    }

    /// Makes the query a derived table, and moves its ORDER BY outside.
    fn enclose(&mut self, page: &Page, start: usize, list: usize, end: usize) -> Result<()> {
        let mut columns = self.columns(list, end)?;
        let query = &self.query;
        let numbers_rows = page.skip > 0 && self.major_version < SQL_SERVER_2012;
        if numbers_rows && columns.has_star {
            return Err(Error::invalid(
                "SQL Server before 2012 can skip rows only when the columns are named. List them in place of *",
            ));
        }
        if query.has_into {
            return Err(unwritable("the query has an INTO. Page in a subquery"));
        }
        if query
            .format
            .is_some_and(|format| format == Format::Auto || columns.is_renamed)
        {
            return Err(unwritable(
                "it would change the names in FOR XML or FOR JSON. Page in a subquery",
            ));
        }
        let keys = match query.order {
            Some(order) if order.edits_before < self.edits.len() => {
                return Err(unwritable(
                    "a sort key has a LIMIT or TOP of its own. Select it, and sort by its name",
                ));
            }
            // One more column would change which rows are distinct.
            Some(order) => Some(columns.sort_keys(
                &self.sql[..end],
                order.keys,
                !query.is_compound && !query.is_distinct,
            )?),
            None => None,
        };
        let rows_end = query.order.map_or(end, |order| order.start);
        let (names, alias, top) = (columns.outer_list(), columns.alias(), self.top(page));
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
                format!(") {alias} ORDER BY {order}{}", offset_fetch(page)),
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
        self.edits.push((rows_end..end, closing));
        Ok(())
    }

    fn columns(&self, list: usize, end: usize) -> Result<Columns<'a>> {
        if self.outer.len() > MAX_NESTING {
            return Err(unwritable(&format!(
                "it is nested more than {MAX_NESTING} deep. Flatten the query"
            )));
        }
        Columns::read(&self.sql[..end], list)
    }

    /// Written even for all rows, since a subquery may sort only with a TOP.
    fn top(&self, page: &Page) -> String {
        let most = if self.major_version < SQL_SERVER_2005 {
            i32::MAX as u64
        } else {
            ALL_ROWS
        };
        format!("TOP {} ", page.count.min(most))
    }

    fn insert(&mut self, at: usize, text: String) {
        self.edits.push((at..at, text));
    }
}

fn offset_fetch(page: &Page) -> String {
    match page.count {
        ALL_ROWS => format!(" OFFSET {} ROWS ", page.skip),
        count => format!(" OFFSET {} ROWS FETCH NEXT {count} ROWS ONLY ", page.skip),
    }
}

fn unwritable(reason: &str) -> Error {
    Error::invalid(format!(
        "this LIMIT or OFFSET cannot be written for SQL Server, since {reason}"
    ))
}
