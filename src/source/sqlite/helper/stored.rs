//! What a statement's columns hold. In SQLite only the values can tell, so this looks at a table's first rows.

use std::cell::RefCell;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::origin::Column;
use super::read::bind_used;
use super::terms::is_decimal_type;
use crate::query::Value;

const SAMPLED_ROWS: usize = 100;
/// For one statement. Other columns count as holding nothing.
const MAX_SAMPLED_NAMES: usize = 64;
/// How far a column without an index is searched for a midnight: over a day of readings, at one a second.
const MAX_SEARCHED_ROWS: usize = 100_000;
/// For one statement.
const MAX_SEARCHES: usize = 4;
const MAX_NOTED_COLUMNS: usize = 4096;

thread_local! {
    /// Each table and column that the authorizer is asked about, while someone wants to know.
    static NOTED: RefCell<Option<Vec<[String; 2]>>> = const { RefCell::new(None) };
}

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
    /// What stands between such a date and its time.
    pub with_t: bool,
    pub with_space: bool,
    /// Integers, under a type that has a fraction in other engines.
    pub decimal: bool,
    /// The declared type turns text that spells a number into that number.
    pub converts: bool,
}

pub struct Stored<'a> {
    db: &'a Connection,
    sql: &'a str,
    columns: Option<Vec<[String; 2]>>,
    sampled: Vec<Sample>,
    searches: usize,
}

struct Sample {
    /// The column's position among those that the statement reads.
    position: usize,
    only_times: bool,
    /// `None` for a view.
    kinds: Option<Kinds>,
}

/// For the authorizer to call. It hears of the tables behind a view too.
pub fn note_read(table: &str, column: &str) {
    NOTED.with_borrow_mut(|noted| {
        if let Some(noted) = noted
            .as_mut()
            .filter(|noted| noted.len() < MAX_NOTED_COLUMNS)
        {
            noted.push([table.to_owned(), column.to_owned()]);
        }
    });
}

impl<'a> Stored<'a> {
    /// Does nothing until it is asked.
    pub fn new(db: &'a Connection, sql: &'a str) -> Self {
        Self {
            db,
            sql,
            columns: None,
            sampled: Vec::new(),
            searches: 0,
        }
    }

    pub fn is_read(&mut self, name: &str) -> bool {
        self.columns()
            .iter()
            .any(|[_, column]| column.eq_ignore_ascii_case(name))
    }

    /// With `only_times`, a column counts as holding nothing from its first value that is no time. That takes one
    /// row for most columns.
    pub fn kinds(&mut self, column: &Column<'_>, only_times: bool) -> Kinds {
        self.locate(column, only_times)
            .map(|(_, kinds)| kinds)
            .unwrap_or_default()
    }

    /// Whether the column holds the midnight that starts `day`, which is an expression.
    pub fn has_midnight(
        &mut self,
        column: &Column<'_>,
        day: &str,
        with_t: bool,
        values: &[Value],
    ) -> bool {
        self.searches += 1;
        let has_subquery = day
            .as_bytes()
            .windows(6)
            .any(|word| word.eq_ignore_ascii_case(b"select"));
        if has_subquery || self.searches > MAX_SEARCHES {
            return false;
        }
        let Some((position, _)) = self.locate(column, false) else {
            return false;
        };
        let db = self.db;
        let [table, column] = &self.columns()[position];
        let table = quoted(table);
        let column = quoted(column);
        let ask = |sql: &str, index| {
            let mut statement = db.prepare(sql).ok()?;
            bind_used(&mut statement, values).ok()?;
            let mut rows = statement.raw_query();
            let row = rows.next().ok()??;
            Some(
                matches!(row.get_ref(index), Ok(ValueRef::Text(text)) if text.starts_with(b"SEARCH")),
            )
        };
        // A day that depends on the row does not compile alone.
        if ask(&format!("SELECT {day}"), 0).is_none() {
            return false;
        }
        let separator = if with_t { "T" } else { " " };
        let midnights = "WHERE length(t) > 10 AND rtrim(substr(t, 12), '0:.+Z') = ''";
        let of_day =
            format!("AND t BETWEEN {day} || '{separator}00:00' AND {day} || '{separator}00:01'");
        let all = format!("SELECT {column} AS t FROM {table}");
        let mut search = format!("SELECT 1 FROM ({all}) {midnights} {of_day}");
        let has_index = ask(&format!("EXPLAIN QUERY PLAN {search}"), 3) == Some(true);
        if !has_index && ask(&format!("{all} LIMIT 1 OFFSET {MAX_SEARCHED_ROWS}"), 0).is_some() {
            // Another day's midnight shows that the writer stores them.
            search = format!("SELECT 1 FROM ({all} LIMIT {MAX_SEARCHED_ROWS}) {midnights}");
        }
        ask(&search, 0).is_some()
    }

    /// Finds the column in its table. If that is unknown or a view, takes every column of that name that the
    /// statement reads, and gives what they agree on.
    fn locate(&mut self, wanted: &Column<'_>, only_times: bool) -> Option<(usize, Kinds)> {
        let mut found: Option<(usize, Kinds)> = None;
        for position in 0..self.columns().len() {
            let columns = self.columns();
            let read @ [table, column] = &columns[position];
            if !column.eq_ignore_ascii_case(wanted.name) || columns[..position].contains(read) {
                continue;
            }
            let is_settled = table.eq_ignore_ascii_case(wanted.table);
            let Some(kinds) = self.sample(position, only_times) else {
                continue;
            };
            if is_settled {
                return Some((position, kinds));
            }
            found = Some((
                position,
                found.map_or(kinds, |(_, others)| others.agreed_with(kinds)),
            ));
        }
        found
    }

    fn sample(&mut self, position: usize, only_times: bool) -> Option<Kinds> {
        let is_same =
            |known: &&Sample| known.position == position && known.only_times == only_times;
        if let Some(known) = self.sampled.iter().find(is_same) {
            return known.kinds;
        }
        if self.sampled.len() == MAX_SAMPLED_NAMES {
            return Some(Kinds::default());
        }
        let db = self.db;
        let [table, column] = &self.columns()[position];
        // What cannot be sampled tells nothing, and the statement will meet the same failure.
        let kinds = Kinds::of_column(db, table, column, only_times).ok();
        self.sampled.push(Sample {
            position,
            only_times,
            kinds,
        });
        kinds
    }

    fn columns(&mut self) -> &[[String; 2]] {
        self.columns.get_or_insert_with(|| {
            NOTED.set(Some(Vec::new()));
            drop(self.db.prepare(self.sql));
            NOTED.take().unwrap_or_default()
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
    fn agreed_with(self, other: Self) -> Self {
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

    fn of_column(
        db: &Connection,
        table: &str,
        column: &str,
        only_times: bool,
    ) -> rusqlite::Result<Self> {
        // This fails for a view, whose first row can take as long as the whole query.
        let (declared, ..) = db.column_metadata(None, table, column)?;
        let declared = declared
            .as_ref()
            .and_then(|name| name.to_str().ok())
            .unwrap_or_default();
        let is_decimal = is_decimal_type(declared);
        let mut kinds = Self {
            converts: has_numeric_affinity(declared),
            ..Self::default()
        };
        let table = quoted(table);
        let column = quoted(column);
        // A long value is never read. Only its type counts.
        let mut statement = db.prepare(&format!(
            "SELECT CASE WHEN typeof({column}) = 'blob' THEN x'' WHEN octet_length({column}) > 40 THEN '-' \
             ELSE {column} END FROM {table} NOT INDEXED LIMIT {SAMPLED_ROWS}"
        ))?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let value = row.get_ref(0)?;
            let may_be_time = match value {
                ValueRef::Null | ValueRef::Text(b"") => true,
                ValueRef::Text(text) => {
                    starts_like(text, b"0000-00-00") || starts_like(text, b"00:00")
                }
                _ => false,
            };
            match value {
                _ if only_times && !may_be_time => return Ok(Self::default()),
                ValueRef::Null => {}
                ValueRef::Integer(_) => kinds.integer = true,
                ValueRef::Real(_) => kinds.real = true,
                ValueRef::Blob(_) => kinds.blob = true,
                ValueRef::Text(text) => kinds.add_text(text),
            }
        }
        kinds.decimal = is_decimal && kinds.integer;
        Ok(kinds)
    }
}

/// In `pattern`, `0` stands for any digit.
pub fn starts_like(text: &[u8], pattern: &[u8]) -> bool {
    let fits = |(wanted, byte): (&u8, &u8)| {
        if *wanted == b'0' {
            byte.is_ascii_digit()
        } else {
            wanted == byte
        }
    };
    text.len() >= pattern.len() && pattern.iter().zip(text).all(fits)
}

fn has_numeric_affinity(declared: &str) -> bool {
    let names_other = |part: &[u8]| {
        b"charclobtextblob"
            .chunks(4)
            .any(|name| name.eq_ignore_ascii_case(part))
    };
    !declared.is_empty() && !declared.as_bytes().windows(4).any(names_other)
}

fn quoted(name: &str) -> String {
    let mut quoted = String::from("`");
    for letter in name.chars() {
        if letter == '`' {
            quoted.push('`');
        }
        quoted.push(letter);
    }
    quoted + "`"
}
