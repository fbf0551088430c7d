//! Writes the statement that is sent under rules.
//!
//! Each table gets its full name from the catalog, so that the engine reads the one that was judged. One that is
//! partly hidden becomes a derived table with only its visible columns and rows, and the engine resolves the rest.
//! Each common table expression gets a name of rowgate's own: if its scope is misjudged, the statement fails.

use std::rc::Rc;

use super::Rules;
use super::comparison::Comparison;
use super::edits::{Edit, Edits, disarm_hints};
use super::visible::{VisibleColumn, VisibleTable};
use crate::catalog::Class;
use crate::error::{Error, Result};
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::{
    Clearance, ClearedTable, References, Role, TableReference, TokenKind, Value, to_key,
};

/// As a limit on rows this is none, but no engine moves a condition across a limit.
const ALL_ROWS: i64 = i64::MAX;

/// One statement, and the tables that it names.
pub struct Rewrite<'a> {
    pub rules: &'a Rules,
    pub found: &'a References<'a>,
    pub values: &'a [Value],
    /// One for each of the statement's tables. A common table expression has none.
    pub tables: &'a [Option<Rc<VisibleTable>>],
    /// The positions of the `?` placeholders, where each takes the next value.
    pub(super) marks: Vec<usize>,
}

/// Who wrote a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Caller,
    /// A probe of rowgate's own, which has no expression that could fail on a hidden row.
    Rowgate,
}

/// A statement as it is sent.
pub struct Rewritten {
    pub text: String,
    pub values: Vec<Value>,
    pub clearance: Clearance,
    /// The tables that it names.
    pub tables: Vec<Rc<VisibleTable>>,
}

impl<'a> Rewrite<'a> {
    pub fn new(
        rules: &'a Rules,
        found: &'a References<'a>,
        values: &'a [Value],
        tables: &'a [Option<Rc<VisibleTable>>],
    ) -> Self {
        let tokens = &found.tokens;
        let is_mark = |&at: &usize| tokens.get(at).text == "?";
        let has_marks = matches!(tokens.dialect, MySql | Firebird);
        Self {
            rules,
            found,
            values,
            tables,
            marks: (0..if has_marks { tokens.count() } else { 0 })
                .filter(is_mark)
                .collect(),
        }
    }

    pub fn finish(&self, author: Author) -> Result<Rewritten> {
        let mut clearance = Clearance::default();
        for entry in &self.rules.entries {
            let patterns = entry.allow_functions.iter().map(|it| it.written.clone());
            clearance.allowed_functions.push(patterns.collect());
        }
        self.account_for_names(&mut clearance)?;
        let mut edits = Edits::default();
        for (position, cte) in self.found.ctes.iter().enumerate() {
            edits.add(cte.position..cte.position + 1, name_cte(position))?;
        }
        let has_counter = self.names_system_counter();
        let mut tables = self.tables.iter().flatten();
        if tables.any(|table| table.may_quote_hidden_rows) {
            clearance.may_quote_hidden_rows = true;
            clearance.has_expressions = author == Author::Caller && !self.is_bare();
        }
        let mut blocks = Vec::new();
        blocks.resize_with(self.found.selects.len(), || None);
        for (position, reference) in self.found.tables.iter().enumerate() {
            match &self.tables[position] {
                Some(table) if (table.is_narrowed || has_counter) && !self.is_changed(table) => {
                    let fence = match author {
                        Author::Caller => self.choose_fence(reference, table, &mut blocks),
                        Author::Rowgate => None,
                    };
                    self.narrow(position, table, fence, &mut edits)?;
                }
                Some(table) => {
                    let name = write_name(reference, table);
                    edits.add(reference.span.clone(), self.place(reference, &name, false))?;
                    edits.add(reference.hints.clone(), self.keep_hints(reference).into())?;
                }
                None => {
                    let name = name_cte(reference.cte.unwrap_or_default());
                    edits.add(reference.span.clone(), self.place(reference, &name, true))?;
                    edits.add(reference.hints.clone(), String::new())?;
                }
            }
        }
        for table in self.tables.iter().flatten() {
            table
                .cleared
                .iter()
                .for_each(|it| add_cleared(&mut clearance.tables, it));
        }
        Ok(self.apply(edits, clearance))
    }

    /// The value of the placeholder at this position, if it is one.
    pub(super) fn find_bound_value(&self, at: usize) -> Option<&'a Value> {
        let token = self.found.tokens.get(at);
        if !matches!(token.kind, TokenKind::Positional | TokenKind::Parameter) {
            return None;
        }
        let index = match self.marks.binary_search(&at) {
            Ok(index) => index,
            Err(_) => {
                let digits = token.text.strip_prefix("@P").or(token.text.get(1..))?;
                digits.parse::<usize>().ok()?.checked_sub(1)?
            }
        };
        self.values.get(index)
    }

    /// Whether the statement may use a system column of PostgreSQL that counts hidden transactions or objects too.
    /// A derived table has none.
    fn names_system_counter(&self) -> bool {
        let is_counter = |key| matches!(key, "XMIN" | "XMAX" | "CMIN" | "CMAX" | "TABLEOID");
        self.found.tokens.dialect == Postgres
            && self.found.names.iter().any(|it| is_counter(&it.key))
    }

    /// A table that a write changes has nothing hidden, and must be the same table wherever it is named.
    fn is_changed(&self, table: &VisibleTable) -> bool {
        let mut pairs = self.found.tables.iter().zip(self.tables);
        pairs.any(|(reference, other)| {
            reference.role == Role::Target && other.as_ref().is_some_and(|it| it.path == table.path)
        })
    }

    /// Puts a table, or a derived one, where the statement had this reference.
    fn place(&self, reference: &TableReference, table: &str, needs_alias: bool) -> String {
        let alias = match reference.alias {
            None if needs_alias => self.found.tokens.before(reference.path.span.end, 1).text,
            _ => "",
        };
        match reference.role {
            Role::From | Role::Target => format!("{table} {alias}"),
            Role::WholeQuery => format!("SELECT * FROM {table} {alias}"),
            Role::List => format!("(SELECT * FROM {table})"),
        }
    }

    /// Other hints could choose an index that has a hidden column, or tell whether there is one.
    fn keep_hints(&self, reference: &TableReference) -> &'static str {
        let tokens = &self.found.tokens;
        let is_dirty = |at| tokens.get(at).is_any(&["nolock", "readuncommitted"]);
        match tokens.dialect == TSql && reference.hints.clone().any(is_dirty) {
            // Only in its old form can a hint stand before the alias.
            true if reference.alias > Some(reference.hints.start) => " (NOLOCK)",
            true => " WITH (NOLOCK)",
            false => "",
        }
    }

    fn narrow(
        &self,
        position: usize,
        table: &VisibleTable,
        fence: Option<&[Comparison<'_>]>,
        edits: &mut Edits,
    ) -> Result<()> {
        let is_fenced = fence.is_some();
        let tokens = &self.found.tokens;
        let reference = &self.found.tables[position];
        if tokens.get(reference.hints.end).is("tablesample") {
            return Err(Error::refused(
                "the access rules close TABLESAMPLE on this table. Limit the rows instead",
            ));
        }
        let (columns, list) = self.choose_columns(reference, table, is_fenced)?;
        let mut values = Vec::new();
        let mut conditions: Vec<String> = table.filter.iter().cloned().collect();
        if let Some(filter) = table.filter.as_ref().filter(|_| tokens.dialect == Firebird) {
            // Firebird goes on to the next condition unless one is false, and a filter may be null. An index serves
            // only the plain form.
            conditions.push(format!("({filter}) IS TRUE"));
        }
        for comparison in fence.unwrap_or_default() {
            if comparison.table == position {
                let rest = disarm_hints(tokens.text(&comparison.rest));
                let column = &comparison.column.quoted;
                conditions.push(match comparison.is_reversed {
                    true => format!("{rest} {column}"),
                    false => format!("{column} {rest}"),
                });
                values.extend_from_slice(self.list_marked_values(&comparison.rest));
            }
        }
        if is_fenced && tokens.dialect == Oracle {
            conditions.push("ROWNUM > 0".into());
        }
        let (start, end) = match tokens.dialect {
            _ if !is_fenced => Default::default(),
            Postgres => (String::new(), " OFFSET 0".into()),
            Sqlite => (String::new(), " LIMIT -1 OFFSET 0".into()),
            MySql => (String::new(), format!(" LIMIT {ALL_ROWS}")),
            TSql => (format!("TOP {ALL_ROWS} "), String::new()),
            Firebird => (String::new(), format!(" ROWS {ALL_ROWS}")),
            Oracle => Default::default(),
        };
        let name = write_name(reference, table);
        let hints = self.keep_hints(reference);
        let mut query = format!(
            "(SELECT {}{start}{list} FROM {name}{hints}",
            Clearance::MARK
        );
        if !conditions.is_empty() {
            query += &format!(" WHERE {}", conditions.join(" AND "));
        }
        if is_fenced && table.has_hidden_order {
            query += &write_order(table, &columns);
        }
        query += &format!("{end})");
        edits.add_edit(Edit {
            span: reference.span.clone(),
            text: self.place(reference, &query, true),
            values,
        })?;
        edits.add(reference.hints.clone(), String::new())?;
        self.shorten_qualifiers(reference, edits)?;
        if tokens.dialect == Postgres
            && let Some((at, text)) = self.extend_grouping(position, &columns)
        {
            edits.add(at..at, text)?;
        }
        Ok(())
    }

    /// The columns that the statement may use, and their select list. An engine may store all that the list has.
    fn choose_columns<'t>(
        &self,
        reference: &TableReference,
        table: &'t VisibleTable,
        is_fenced: bool,
    ) -> Result<(Vec<&'t VisibleColumn>, String)> {
        let is_postgres = self.found.tokens.dialect == Postgres;
        let is_column = |key: &str| table.columns.iter().any(|it| it.key == key);
        // PostgreSQL's `t.row_to_json` takes the whole row.
        let takes_row = is_postgres
            && self.found.names.iter().any(|name| {
                name.path.qualifier() == Some(&reference.called) && !is_column(&name.key)
            });
        let keys = self.found.find_columns(reference).filter(|_| !takes_row);
        let is_used = |key: &str| keys.as_ref().is_none_or(|keys| keys.contains(key));
        let is_named = |key: &str| self.found.names.iter().any(|name| name.key == key);
        let is_chosen =
            |it: &&VisibleColumn| is_used(&it.key) && (!it.is_invisible || is_named(&it.key));
        let columns: Vec<_> = table.columns.iter().filter(is_chosen).collect();
        let mut items = Vec::new();
        for VisibleColumn { quoted, class, .. } in &columns {
            // The planner tries a caller's patterns on a plain column's statistics, which cover the hidden rows.
            let may_fail = !class.is_number() && !matches!(class, Class::Time | Class::Boolean);
            items.push(match is_postgres && is_fenced && may_fail {
                true => format!("COALESCE({quoted}) AS {quoted}"),
                false => quoted.clone(),
            });
        }
        for key in ["ROWID", "_ROWID_", "OID"] {
            let mut all = self.tables.iter().flatten().flat_map(|it| &it.columns);
            if !table.has_rowid || !is_used(key) || !is_named(key) || all.any(|it| it.key == key) {
                continue;
            }
            // A star would show it as one more column, and without it the name could stand for an outer table's.
            if keys.is_none() {
                return Err(Error::refused(
                    "under access rules, rowid does not go with * here. Name the columns",
                ));
            }
            items.push(format!("_rowid_ AS {}", key.to_lowercase()));
        }
        if items.is_empty() {
            items.push("1 AS rowgate_row".into());
        }
        Ok((columns, items.join(", ")))
    }

    /// In `schema.table.column`, the table is now a derived one, which has no schema.
    fn shorten_qualifiers(&self, reference: &TableReference, edits: &mut Edits) -> Result<()> {
        let called = to_key(&reference.called);
        for name in self
            .found
            .names
            .iter()
            .filter(|_| reference.alias.is_none())
        {
            let path = &name.path;
            if path.parts.len() > 2 && path.qualifier().is_some_and(|it| to_key(it) == called) {
                edits.add(path.span.start..path.span.end - 3, String::new())?;
            }
        }
        Ok(())
    }
}

fn name_cte(position: usize) -> String {
    format!("rowgate_cte_{}", position + 1)
}

fn write_name(reference: &TableReference, table: &VisibleTable) -> String {
    let only = if reference.is_only { "ONLY " } else { "" };
    format!("{only}{}", table.path)
}

/// An order that no hidden column has a part in. Rows that are equal in all the chosen columns look the same.
fn write_order(table: &VisibleTable, chosen: &[&VisibleColumn]) -> String {
    let mut columns: Vec<_> = table.key.iter().map(|&at| &table.columns[at]).collect();
    if columns.is_empty() {
        columns.extend(chosen.iter().filter(|it| it.class != Class::Bulky));
    }
    let names: Vec<_> = columns.iter().map(|it| &*it.quoted).collect();
    match names.is_empty() {
        true => String::new(),
        false => format!(" ORDER BY {}", names.join(", ")),
    }
}

/// A table that is reached in two ways may be read as either of them allows.
fn add_cleared(tables: &mut Vec<ClearedTable>, table: &ClearedTable) {
    let is_same = |it: &&mut ClearedTable| it.name == table.name && it.schema == table.schema;
    let Some(earlier) = tables.iter_mut().find(is_same) else {
        return tables.push(table.clone());
    };
    earlier.version = earlier.version.or(table.version);
    earlier.is_filtered |= table.is_filtered;
    earlier.is_vouched_for |= table.is_vouched_for;
    if earlier.visible.is_none() {
        earlier.visible.clone_from(&table.visible);
    }
    let is_hidden = |column: &String| table.hidden_columns.contains(column);
    earlier.hidden_columns.retain(is_hidden);
}
