//! Decides how a filtered table is kept from the caller's expressions, and still served by its indexes.
//!
//! An engine tests conditions in any order, so one of the caller's could fail on a hidden row and show it. A fence
//! round the derived table prevents that, at the price of a scan. So a block of the statement that has only safe
//! comparisons goes without one, and any other has its safe comparisons copied behind the fence.

use std::ops::Range;

use super::comparison::Comparison;
use super::rewrite::Rewrite;
use super::visible::VisibleTable;
use crate::query::Dialect::{MySql, Postgres, Sqlite};
use crate::query::{Place, Role, TableReference, TokenKind, Value, to_key};

/// Bounds the work for one `SELECT`. Further conditions are left outside the fence.
const MOST_COMPARISONS: usize = 64;
/// What may follow the last condition, beside the sure start of a clause.
const AFTER_CONDITIONS: &[&str] = &[
    "limit",
    "offset",
    "fetch",
    "for",
    "option",
    "rows",
    "except",
    "intersect",
    "minus",
];
const JOINING_WORDS: &[&str] = &[
    "(", ")", ",", "and", "or", "not", "on", "where", "join", "inner", "left", "right", "full",
    "outer", "cross",
];

const AGGREGATES: &str = "avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max min st_collect \
    std stddev stddev_pop stddev_samp sum var_pop var_samp variance";

/// What holds for all the tables of one `SELECT`.
pub struct Block<'a> {
    is_plain: bool,
    selective: Vec<Comparison<'a>>,
}

impl<'a> Rewrite<'a> {
    /// Gives `None` if the table needs no fence, and otherwise the comparisons that may go behind one.
    /// `blocks` has a place for each `SELECT`, so that none is read twice.
    pub(super) fn choose_fence<'b>(
        &self,
        reference: &TableReference,
        table: &VisibleTable,
        blocks: &'b mut [Option<Block<'a>>],
    ) -> Option<&'b [Comparison<'a>]> {
        if table.filter.is_none() && !table.has_hidden_order {
            return None;
        }
        let Some(select) = reference.select.filter(|_| reference.role == Role::From) else {
            return Some(&[]);
        };
        let block = blocks[select].get_or_insert_with(|| Block {
            is_plain: self.is_plain(select),
            selective: self.list_selective(select),
        });
        // MySQL 5.7 may test such a filter with a row already in hand, and then give that row beside an aggregate.
        let may_come_late =
            table.filter_has_query || (table.may_quote_hidden_rows && !self.is_bare());
        let is_needed = !block.is_plain || may_come_late || table.has_hidden_order;
        // For a join SQLite may build an index of all the columns that it reads, and give the rows in that order.
        let may_be_sorted = self.found.tokens.dialect == Sqlite
            && table.filter_has_hidden_column
            && self.tables.len() > 1;
        (is_needed || may_be_sorted).then_some(&block.selective)
    }

    /// Whether the statement has only safe comparisons, and gives columns as they are or a count of its rows.
    pub(super) fn is_bare(&self) -> bool {
        let tokens = &self.found.tokens;
        let is_single = self.found.selects.len() == 1 && tokens.get(0).is("select");
        let Some(conditions) = is_single.then(|| self.find_conditions(0)).flatten() else {
            return false;
        };
        let has_only_names = |mut range: Range<usize>| {
            self.only_lists(range.clone()) && range.all(|at| !tokens.get(at).is("("))
        };
        let list = tokens.text(&(1..conditions.start - 1));
        (list.eq_ignore_ascii_case("count(*)") || has_only_names(0..conditions.start))
            && has_only_names(conditions.end..tokens.count())
            && self.has_safe_conditions(0)
    }

    /// The conditions that every row of a `SELECT` has to meet, and that may be copied into its derived tables.
    fn list_selective(&self, select: usize) -> Vec<Comparison<'a>> {
        let tokens = &self.found.tokens;
        let mut comparisons = Vec::new();
        let Some(clause) = self.found.find_clause(&self.found.selects[select], "where") else {
            return comparisons;
        };
        // After a pivot or within a hierarchy, a condition is not about a table's own rows.
        let binds_loosely = |at| tokens.get(at).is_any(&["or", "xor", "|", ":=", "connect"]);
        if self.found.reads_all_columns || tokens.outermost(clause.clone()).any(binds_loosely) {
            return comparisons;
        }
        let mut is_in_between = false;
        let mut starts = true;
        let mut count = 0;
        for at in tokens.outermost(clause.clone()) {
            let token = tokens.get(at);
            if token.is_any(&["case", "start"]) || count > MOST_COMPARISONS {
                break;
            }
            if starts && let Some(comparison) = self.read_comparison(at, select) {
                let end = comparison.rest.end;
                let is_last = end == clause.end || tokens.get(end).is_any(AFTER_CONDITIONS);
                if is_last || tokens.get(end).is("and") {
                    comparisons.extend(match comparison.is_selective {
                        true => Some(comparison),
                        false => self.correlate(at, comparison, select),
                    });
                }
            }
            let is_and = tokens.is_keyword(at, &["and"]);
            starts = is_and && !is_in_between;
            count += usize::from(starts);
            is_in_between = token.is("between") || (is_in_between && !is_and);
        }
        comparisons
    }

    /// Takes `own = outer.column` in a subquery, in either order. Without it behind the fence, the table would be read
    /// whole for each outer row. Only SQLite and PostgreSQL let a derived table see that row and convert nothing.
    fn correlate(
        &self,
        start: usize,
        comparison: Comparison<'a>,
        select: usize,
    ) -> Option<Comparison<'a>> {
        let found = self.found;
        let tokens = &found.tokens;
        let operator = comparison.rest.start;
        if !matches!(tokens.dialect, Sqlite | Postgres) || !tokens.get(operator).is("=") {
            return None;
        }
        let is_own = |table: usize| found.tables[table].select == Some(select);
        let (table, column, _) = self.read_stored_column(operator + 1, select)?;
        let (outer, own) = match (is_own(comparison.table), is_own(table)) {
            (true, false) => (operator + 1, comparison),
            (false, true) => (
                start,
                Comparison {
                    table,
                    column,
                    rest: start..operator + 1,
                    is_reversed: true,
                    ..comparison
                },
            ),
            _ => return None,
        };
        // Behind the fence the qualifier must stand for the same table as outside.
        let qualifier = to_key(&tokens.spell(outer));
        let is_taken = |it: &TableReference| {
            it.select == Some(select)
                && [it.path.last(), &it.called]
                    .map(to_key)
                    .contains(&qualifier)
        };
        let is_shadowed =
            found.tables.iter().any(is_taken) || found.subquery_aliases.contains(&qualifier);
        (!is_shadowed).then_some(own)
    }

    /// Whether nothing but safe comparisons can meet the rows of this `SELECT` before their filter.
    fn is_plain(&self, select: usize) -> bool {
        let found = self.found;
        let own = &found.selects[select];
        // The other engines may work out a select list or a sort key before they filter, and merge more subqueries.
        let filters_first = matches!(found.tokens.dialect, Sqlite | Postgres | MySql);
        match (own.place, own.parent) {
            // The parent's conditions include this one's only if it stands among them.
            (Place::Exists, Some(parent)) => {
                let conditions = self.find_conditions(parent).unwrap_or_default();
                conditions.contains(&own.position) && self.is_plain(parent)
            }
            (Place::Statement | Place::Scalar, _) if filters_first => {
                self.has_safe_conditions(select) && !self.may_keep_rejected_row(select)
            }
            (Place::Statement, _) if found.selects.len() == 1 => {
                let Some(conditions) = self.find_conditions(select) else {
                    return false;
                };
                self.only_lists(0..conditions.start)
                    && self.only_lists(conditions.end..found.tokens.count())
                    && self.has_safe_conditions(select)
            }
            _ => false,
        }
    }

    /// MySQL reads a row by its key before it tests the filter. An aggregate over no rows still gives one, and a
    /// plain column or a window beside it may then show what was read.
    fn may_keep_rejected_row(&self, select: usize) -> bool {
        let found = self.found;
        let tokens = &found.tokens;
        let own = &found.selects[select];
        let is_aggregate = |at: usize| {
            AGGREGATES.split(' ').any(|it| tokens.get(at).is(it)) && tokens.get(at + 1).is("(")
        };
        if tokens.dialect != MySql
            || !found
                .calls
                .iter()
                .any(|it| is_aggregate(it.path.span.start))
        {
            return false;
        }
        if found.names.iter().any(|name| name.key == "OVER")
            || found
                .calls
                .iter()
                .any(|it| tokens.get(it.path.span.start).is("over"))
        {
            return true;
        }
        let list = found.find_clause(own, "select").unwrap_or_default();
        let is_bare = |item: &Range<usize>| {
            let mut at = item.start;
            while at < item.end
                && !tokens.get(at).is_any(&["select", "."])
                && self.read_column(at, select).is_none()
            {
                at = if is_aggregate(at) {
                    tokens.skip(at + 1)
                } else {
                    at + 1 + usize::from(tokens.get(at).is("as"))
                };
            }
            at < item.end || tokens.before(item.end, 1).is("*")
        };
        found.find_clause(own, "group").is_none() && tokens.split_list(list).iter().any(is_bare)
    }

    /// The FROM and WHERE clauses together. There is none for a `SELECT` that has other conditions, as in HAVING.
    fn find_conditions(&self, select: usize) -> Option<Range<usize>> {
        let tokens = &self.found.tokens;
        let select = &self.found.selects[select];
        let from = self.found.find_clause(select, "from")?;
        let end = self
            .found
            .find_clause(select, "where")
            .map_or(from.end, |it| it.end);
        let mut later = tokens.outermost(end..tokens.count());
        let has_more = later.any(|at| {
            tokens
                .get(at)
                .is_any(&["having", "union", "except", "intersect"])
        });
        (!has_more).then_some(from.start..end)
    }

    fn has_safe_conditions(&self, select: usize) -> bool {
        let found = self.found;
        let tokens = &found.tokens;
        let Some(Range { start: mut at, end }) = self.find_conditions(select) else {
            return false;
        };
        let mut count = 0;
        while at < end && count <= MOST_COMPARISONS {
            let token = tokens.get(at);
            at = if self.joins(at) {
                at + 1
            } else if let Some(table) = found.tables.iter().find(|it| it.span.start == at) {
                if table.role != Role::From || table.cte.is_some() || table.renames_columns {
                    return false;
                }
                table.hints.end
            } else if let Some(comparison) = self.read_comparison(at, select) {
                count += 1;
                comparison.rest.end
            } else if token.is("using") && matches!(tokens.dialect, Sqlite | Postgres) {
                // These two never convert a text to compare it.
                tokens.skip(at + 1)
            } else if token.is("exists") {
                let inner = found.selects.iter().position(|it| it.position == at + 2);
                if !inner.is_some_and(|inner| self.has_safe_conditions(inner)) {
                    return false;
                }
                tokens.skip(at + 1)
            } else {
                return token.is_any(&["limit", "offset", "fetch"]) && self.is_page(at..end);
            };
        }
        at >= end
    }

    /// Whether a token only joins tables or conditions. Oracle does not reserve its words for a join.
    fn joins(&self, at: usize) -> bool {
        let tokens = &self.found.tokens;
        let token = tokens.get(at);
        let leads_to_join = (at..at + 3).any(|next| tokens.get(next).is("join"));
        token.is_any(JOINING_WORDS) && (!token.is_name() || tokens.is_reserved(at) || leads_to_join)
    }

    /// Whether a range has only names, counts and aggregates of plain columns.
    fn only_lists(&self, range: Range<usize>) -> bool {
        let tokens = &self.found.tokens;
        let aggregates = ["count", "count_big", "sum", "min", "max", "avg", "top"];
        range.into_iter().all(|at| {
            let token = tokens.get(at);
            let previous = tokens.before(at, 1);
            match token.kind {
                TokenKind::Symbol if token.is("(") => previous.is_any(&aggregates),
                TokenKind::Symbol if token.is("*") => {
                    tokens.get(at + 1).is_any(&["from", ",", ")"])
                }
                TokenKind::Symbol => token.is_any(&[")", ",", "."]),
                _ => !token.is_any(&["case", "collate", "at"]),
            }
        })
    }

    /// Whether a range is a count of rows, and so no column with the name of such a clause.
    fn is_page(&self, mut range: Range<usize>) -> bool {
        let tokens = &self.found.tokens;
        let words = [
            "limit", "offset", "fetch", "first", "next", "row", "rows", "only", ",",
        ];
        range.all(|at| {
            tokens.get(at).is_any(&words)
                || matches!(
                    self.find_value(at),
                    Some(Value::Number(_) | Value::Integer(_))
                )
        })
    }
}
