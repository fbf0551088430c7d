//! What a statement's columns hold. In SQLite only the values can tell, so this looks at a table's first rows.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Row};

use super::origin::Column;
use super::source::write_source;
use super::words::{contains_ignoring_case, is_decimal_type, quote_name, starts_like};
use crate::query::{Clearance, Value, VisiblePart};
use crate::source::sqlite::helper::authorizer::{self, Action};
use crate::source::sqlite::helper::bind::bind_used;
use crate::source::sqlite::helper::{cleared, wording};

const SAMPLED_ROWS: usize = 100;
/// How many columns one statement may sample. Other columns count as holding nothing.
const MAX_SAMPLED_NAMES: usize = 64;
/// How far a column without an index is searched for a midnight: over a day of readings, at one a second.
const MAX_SEARCHED_ROWS: usize = 100_000;
/// How many searches for a midnight one statement may cause.
const MAX_SEARCHES: usize = 4;
const MAX_NOTED_COLUMNS: usize = 4096;

/// The kinds of value that were seen.
#[derive(Clone, Copy, Default)]
pub struct Kinds {
    pub integer: bool,
    pub real: bool,
    pub blob: bool,
    pub text: bool,
    /// Text that starts with a date or a time of day.
    pub time: bool,
    /// Text that starts with `YYYY-MM-DD`.
    pub date: bool,
    /// Such a date, with `T` before its time.
    pub with_t: bool,
    /// Such a date, with a space before its time.
    pub with_space: bool,
    /// Integers, under a type that has a fraction in other engines.
    pub decimal: bool,
    /// The declared type turns text that spells a number into that number.
    pub converts: bool,
}

/// How much of a column's first rows to look at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    AllValues,
    /// A column counts as holding nothing from its first value that is no time. That takes one row for most columns.
    OnlyTimes,
}

/// Samples the columns of one statement, each of them once.
pub struct Sampler<'a> {
    db: &'a Connection,
    sql: &'a str,
    clearance: Option<&'a Clearance>,
    columns: Option<Vec<ReadColumn<'a>>>,
    sampled: Vec<Sample>,
    searches: usize,
}

/// A column that the statement reads, as the authorizer names it.
#[derive(PartialEq)]
struct ReadColumn<'a> {
    table: String,
    column: String,
    /// Set if access rules hide a part of the table.
    part: Option<&'a VisiblePart>,
}

/// What one look at a column has found.
struct Sample {
    /// The column's position among those that the statement reads.
    position: usize,
    scope: Scope,
    /// `None` for a view.
    kinds: Option<Kinds>,
}

impl<'a> Sampler<'a> {
    /// Makes a sampler, which reads nothing until it is asked.
    pub fn new(db: &'a Connection, sql: &'a str, clearance: Option<&'a Clearance>) -> Self {
        Self {
            db,
            sql,
            clearance,
            columns: None,
            sampled: Vec::new(),
            searches: 0,
        }
    }

    pub fn is_read(&mut self, name: &str) -> bool {
        self.columns()
            .iter()
            .any(|read| read.column.eq_ignore_ascii_case(name))
    }

    /// The kinds of value in the column's first rows.
    pub fn kinds(&mut self, column: &Column<'_>, scope: Scope) -> Kinds {
        self.locate(column, scope)
            .map(|(_, kinds)| kinds)
            .unwrap_or_default()
    }

    /// Whether the column holds the midnight that starts `day`, which is an expression. `separator` is what the
    /// column's values have between date and time.
    pub fn has_midnight(
        &mut self,
        column: &Column<'_>,
        day: &str,
        separator: char,
        values: &[Value],
    ) -> bool {
        self.searches += 1;
        if contains_ignoring_case(day, "select") || self.searches > MAX_SEARCHES {
            return false;
        }
        let Some((position, _)) = self.locate(column, Scope::AllValues) else {
            return false;
        };
        let db = self.db;
        let has_row = |sql: &str| test_first_row(db, sql, values, |_| true);
        // A day that depends on the row does not compile alone.
        if !has_row(&format!("SELECT {day}")) {
            return false;
        }
        let read = &self.columns()[position];
        let select = format!("SELECT {} AS t FROM", quote_name(&read.column));
        let all = match read.part {
            None => format!("{select} {}", quote_name(&read.table)),
            part => match write_source(db, &read.table, part) {
                // The limit keeps the search off hidden rows, and off an index that has a hidden column.
                Some(source) => format!("SELECT t FROM ({select} {source} LIMIT -1 OFFSET 0)"),
                None => return false,
            },
        };
        let midnights = "WHERE length(t) > 10 AND rtrim(substr(t, 12), '0:.+Z') = ''";
        let of_day =
            format!("AND t BETWEEN {day} || '{separator}00:00' AND {day} || '{separator}00:01'");
        let search = format!("SELECT 1 FROM ({all}) {midnights} {of_day}");
        let has_index =
            test_first_row(db, &format!("EXPLAIN QUERY PLAN {search}"), values, |row| {
                row.get("detail")
                    .is_ok_and(|step: String| wording::is_index_search(&step))
            });
        if !has_index && has_row(&format!("{all} LIMIT 1 OFFSET {MAX_SEARCHED_ROWS}")) {
            // Another day's midnight shows that the writer stores them.
            return has_row(&format!(
                "SELECT 1 FROM ({all} LIMIT {MAX_SEARCHED_ROWS}) {midnights}"
            ));
        }
        has_row(&search)
    }

    /// Finds the column in its table. If that is unknown or a view, takes every column of that name that the
    /// statement reads, and gives what they agree on.
    fn locate(&mut self, wanted: &Column<'_>, scope: Scope) -> Option<(usize, Kinds)> {
        let mut found: Option<(usize, Kinds)> = None;
        for position in 0..self.columns().len() {
            let columns = self.columns();
            let read @ ReadColumn { table, column, .. } = &columns[position];
            if !column.eq_ignore_ascii_case(wanted.name) || columns[..position].contains(read) {
                continue;
            }
            let is_settled = table.eq_ignore_ascii_case(wanted.table);
            let Some(kinds) = self.sample(position, scope) else {
                continue;
            };
            if is_settled {
                return Some((position, kinds));
            }
            let agreed = found.map_or(kinds, |(_, others)| others.agree_with(kinds));
            found = Some((position, agreed));
        }
        found
    }

    fn sample(&mut self, position: usize, scope: Scope) -> Option<Kinds> {
        let is_same = |known: &&Sample| known.position == position && known.scope == scope;
        if let Some(known) = self.sampled.iter().find(is_same) {
            return known.kinds;
        }
        if self.sampled.len() == MAX_SAMPLED_NAMES {
            return Some(Kinds::default());
        }
        let db = self.db;
        // What cannot be sampled tells nothing, and the statement will meet the same failure.
        let kinds = Kinds::sample(db, &self.columns()[position], scope);
        self.sampled.push(Sample {
            position,
            scope,
            kinds,
        });
        kinds
    }

    /// The visible columns that the statement reads. Compiling it again makes the authorizer name them.
    fn columns(&mut self) -> &[ReadColumn<'a>] {
        self.columns.get_or_insert_with(|| {
            let mut columns = Vec::new();
            for used in authorizer::note_uses(&mut || drop(self.db.prepare(self.sql))) {
                let mut part = None;
                if let Some(clearance) = self.clearance {
                    part = cleared::find_table(clearance, &used.table)
                        .and_then(|it| it.visible.as_ref());
                    if part.is_none_or(|it| it.hidden_columns.contains(&used.column)) {
                        continue;
                    }
                }
                if used.action == Action::Read && columns.len() < MAX_NOTED_COLUMNS {
                    columns.push(ReadColumn {
                        table: used.table,
                        column: used.column,
                        part: part
                            .filter(|it| it.filter.is_some() || !it.hidden_columns.is_empty()),
                    });
                }
            }
            columns
        })
    }
}

impl Kinds {
    pub fn is_number(self) -> bool {
        (self.integer || self.real) && !self.text
    }

    pub fn has_clock(self) -> bool {
        self.with_t || self.with_space
    }

    pub fn add_text(&mut self, text: &[u8]) {
        self.text = true;
        self.date |= starts_like(text, b"0000-00-00");
        self.time |= self.date || starts_like(text, b"00:00");
        self.with_t |= starts_like(text, b"0000-00-00T");
        self.with_space |= starts_like(text, b"0000-00-00 ");
    }

    /// Keeps a reason to warn only if both columns give it.
    fn agree_with(self, other: Self) -> Self {
        Self {
            integer: self.integer | other.integer,
            real: self.real | other.real,
            blob: self.blob | other.blob,
            text: self.text | other.text,
            time: self.time & other.time,
            date: self.date & other.date & (self.has_clock() == other.has_clock()),
            with_t: self.with_t & other.with_t,
            with_space: self.with_space & other.with_space,
            decimal: self.decimal & other.decimal,
            converts: self.converts & other.converts,
        }
    }

    fn sample(db: &Connection, read: &ReadColumn<'_>, scope: Scope) -> Option<Self> {
        // This fails for a view, whose first row can take as long as the whole query.
        let (declared, ..) = db.column_metadata(None, &*read.table, &*read.column).ok()?;
        let declared = declared
            .as_ref()
            .and_then(|name| name.to_str().ok())
            .unwrap_or_default();
        // A lookup by a number should not wait for a filter to find its first row.
        let is_filtered = read.part.is_some_and(|part| part.filter.is_some());
        if is_filtered && scope == Scope::OnlyTimes && contains_ignoring_case(declared, "int") {
            return Some(Self::default());
        }
        let is_decimal = is_decimal_type(declared);
        let mut kinds = Self {
            converts: has_numeric_affinity(declared),
            ..Self::default()
        };
        let source = write_source(db, &read.table, read.part)?;
        let column = quote_name(&read.column);
        // A long value is never read. Only its type counts.
        let mut statement = db.prepare(&format!(
            "SELECT CASE WHEN typeof({column}) = 'blob' THEN x'' WHEN octet_length({column}) > 40 THEN '-' \
             ELSE {column} END FROM {source} LIMIT {SAMPLED_ROWS}"
        )).ok()?;
        let mut rows = statement.raw_query();
        loop {
            let value = match rows.next() {
                Ok(Some(row)) => row.get_ref(0).ok()?,
                Err(error)
                    if error.sqlite_error_code() != Some(ErrorCode::OperationInterrupted) =>
                {
                    return None;
                }
                // If the time is up, the rows so far have to do.
                Ok(None) | Err(_) => break,
            };
            let may_be_time = match value {
                ValueRef::Null | ValueRef::Text(b"") => true,
                ValueRef::Text(text) => {
                    starts_like(text, b"0000-00-00") || starts_like(text, b"00:00")
                }
                _ => false,
            };
            match value {
                _ if scope == Scope::OnlyTimes && !may_be_time => return Some(Self::default()),
                ValueRef::Null => {}
                ValueRef::Integer(_) => kinds.integer = true,
                ValueRef::Real(_) => kinds.real = true,
                ValueRef::Blob(_) => kinds.blob = true,
                ValueRef::Text(text) => kinds.add_text(text),
            }
        }
        kinds.decimal = is_decimal && kinds.integer;
        Some(kinds)
    }
}

/// Whether the statement runs and gives a first row that passes `test`.
fn test_first_row(
    db: &Connection,
    sql: &str,
    values: &[Value],
    test: fn(&Row<'_>) -> bool,
) -> bool {
    let Ok(mut statement) = db.prepare(sql) else {
        return false;
    };
    if bind_used(&mut statement, values).is_err() {
        return false;
    }
    let mut rows = statement.raw_query();
    matches!(rows.next(), Ok(Some(row)) if test(row))
}

fn has_numeric_affinity(declared: &str) -> bool {
    let is_named = |part| contains_ignoring_case(declared, part);
    !declared.is_empty() && !["char", "clob", "text", "blob"].into_iter().any(is_named)
}
