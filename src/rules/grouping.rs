//! Keeps `GROUP BY id` working on PostgreSQL.
//!
//! A query may select any column of a table whose primary key it groups by, but a derived table has no key. So those
//! columns are added to the GROUP BY, where they split no group.

use std::ops::Range;

use super::rewrite::Rewrite;
use super::visible::VisibleColumn;
use crate::catalog::Class;
use crate::query::TokenKind;

/// How far the key is looked for, in the GROUP BY and in the select list.
const MOST_ITEMS: usize = 64;

impl Rewrite<'_> {
    /// The position of the first item of a GROUP BY that has the table's key, and the text to put before it.
    pub(super) fn extend_grouping(
        &self,
        position: usize,
        columns: &[&VisibleColumn],
    ) -> Option<(usize, String)> {
        let found = self.found;
        let tokens = &found.tokens;
        let reference = &found.tables[position];
        let table = self.tables[position].as_ref()?;
        let select = reference.select.filter(|_| !table.key.is_empty())?;
        let clause = found.find_clause(&found.selects[select], "group")?;
        let first = clause.start + 1 + usize::from(tokens.get(clause.start + 1).is("distinct"));
        let mut grouped = Vec::new();
        let selected = tokens.split_list(found.find_clause(&found.selects[select], "select")?);
        for item in tokens
            .split_list(first..clause.end)
            .into_iter()
            .take(MOST_ITEMS)
        {
            let item = self.find_selected(&item, select, &selected).unwrap_or(item);
            if let Some((owner, column, end)) = self.read_column(item.start, select)
                && owner == position
                && (end == item.end || tokens.get(end).is_any(&["as", "limit", "offset", "fetch"]))
            {
                grouped.push(&column.name);
            }
        }
        if !table
            .key
            .iter()
            .all(|&at| grouped.contains(&&table.columns[at].name))
        {
            return None;
        }
        let called = tokens.dialect.quote_always(&reference.called);
        let mut text = String::new();
        for column in columns {
            if !grouped.contains(&&column.name) && has_equality(column) {
                text += &format!("{called}.{}, ", column.quoted);
            }
        }
        Some((first, text))
    }

    /// The item of the select list that a GROUP BY gives by its number or its alias.
    fn find_selected(
        &self,
        item: &Range<usize>,
        select: usize,
        selected: &[Range<usize>],
    ) -> Option<Range<usize>> {
        let tokens = &self.found.tokens;
        let token = tokens.get(item.start);
        let is_alone = item.len() == 1 || tokens.get(item.start + 1).is("limit");
        if !is_alone || self.read_column(item.start, select).is_some() {
            return None;
        }
        let mut selected = selected.iter().take(MOST_ITEMS).cloned();
        if token.kind == TokenKind::Number {
            let number: usize = token.text.parse().ok()?;
            // A star stands for many columns, and shifts the numbers after it.
            let mut before = selected.take_while(|it| !tokens.before(it.end, 1).is("*"));
            return before.nth(number.checked_sub(1)?);
        }
        let alias = tokens.spell(item.start);
        selected.find(|it| tokens.before(it.end, 2).is("as") && tokens.spell(it.end - 1) == alias)
    }
}

fn has_equality(column: &VisibleColumn) -> bool {
    let data_type = column.data_type.trim_end_matches("[]");
    Class::of(data_type) != Class::Bulky || matches!(data_type, "jsonb" | "bytea")
}
