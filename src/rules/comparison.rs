//! Reads a caller's comparison that cannot fail or warn, whatever a row holds. Only such a one may meet a hidden row.

use std::ops::Range;

use chrono::NaiveDate;

use super::rewrite::Rewrite;
use super::visible::VisibleColumn;
use crate::catalog::Class;
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite};
use crate::query::{Token, TokenKind, Value};

/// A longer number could overflow a conversion, and a longer pattern a limit of the engine's.
const LONGEST_NUMBER: usize = 18;
const LONGEST_PATTERN: usize = 64;
const CLOCKS: &[&str] = &["current_date", "current_timestamp", "sysdate"];
const CLOCK_FUNCTIONS: &[&str] = &[
    "now",
    "getdate",
    "curdate",
    "dateadd",
    "date_add",
    "date_sub",
    "date",
    "datetime",
    "strftime",
    "unixepoch",
];
const UNITS: &[&str] = &["minute", "hour", "day", "week", "month"];

/// A column of a visible table, compared with values or with another such column.
pub struct Comparison<'a> {
    /// The position of the column's table among the statement's.
    pub table: usize,
    pub column: &'a VisibleColumn,
    /// The operator and what follows it.
    pub rest: Range<usize>,
    /// Whether `rest` is what comes before the column instead.
    pub is_reversed: bool,
    /// Whether it is compared with values, in a way that no null passes.
    pub is_selective: bool,
}

impl<'a> Rewrite<'a> {
    pub(super) fn read_comparison(&self, start: usize, select: usize) -> Option<Comparison<'a>> {
        let tokens = &self.found.tokens;
        let (table, column, operator) = self.read_stored_column(start, select)?;
        let is = |at: usize, words: &[&str]| tokens.get(at).is_any(words);
        let mut is_selective = true;
        let end = if is(operator, &["is"]) {
            is_selective = false;
            let null = operator + 1 + usize::from(is(operator + 1, &["not"]));
            is(null, &["null"]).then_some(null + 1)?
        } else if is(operator, &["between"]) {
            let and = self.skip_value(operator + 1, column)?;
            self.skip_value(is(and, &["and"]).then_some(and + 1)?, column)?
        } else if is(operator, &["in"]) && is(operator + 1, &["("]) {
            let mut at = self.skip_value(operator + 2, column)?;
            while is(at, &[","]) {
                at = self.skip_value(at + 1, column)?;
            }
            is(at, &[")"]).then_some(at + 1)?
        } else if is(operator, &["like"]) {
            // PostgreSQL rejects a final backslash only once a row has matched that far.
            let is_safe = |text: &str| text.len() <= LONGEST_PATTERN && !text.contains('\\');
            let has_text = column.class.is_text() || tokens.dialect == Sqlite;
            let pattern = self.find_value(operator + 1)?;
            matches!(pattern, Value::Text(text) if has_text && is_safe(&text))
                .then_some(operator + 2)?
        } else {
            let marks = ["=", "<", ">", "!"];
            let operand = (operator..).find(|&at| !is(at, &marks))?;
            if !["=", "<", ">", "<=", ">=", "<>", "!="].contains(&tokens.text(&(operator..operand)))
            {
                return None;
            }
            self.skip_value(operand, column).or_else(|| {
                is_selective = false;
                let (_, other, end) = self.read_stored_column(operand, select)?;
                self.can_meet(column, other).then_some(end)
            })?
        };
        Some(Comparison {
            table,
            column,
            rest: operator..end,
            is_reversed: false,
            is_selective,
        })
    }

    /// The column may be of the `SELECT` around this one too. A computed one could fail by itself.
    pub(super) fn read_stored_column(
        &self,
        at: usize,
        select: usize,
    ) -> Option<(usize, &'a VisibleColumn, usize)> {
        let is_qualified = self.found.tokens.get(at + 1).is(".");
        let parent = self.found.selects[select].parent.filter(|_| is_qualified);
        let column = self
            .read_column(at, select)
            .or_else(|| self.read_column(at, parent?));
        column.filter(|(_, column, _)| !column.is_computed)
    }

    /// Finds the one table of a `SELECT` that has the column named here. It gives the position past the name too.
    pub(super) fn read_column(
        &self,
        at: usize,
        select: usize,
    ) -> Option<(usize, &'a VisibleColumn, usize)> {
        let tokens = &self.found.tokens;
        if !tokens.get(at).is_name() || tokens.is_reserved(at) {
            return None;
        }
        let path = tokens.read_path(at);
        let is_named = |column: &&VisibleColumn| match tokens.dialect {
            Postgres | Oracle | Firebird => column.name == path.last(),
            _ => column.name.eq_ignore_ascii_case(path.last()),
        };
        let pairs = self.found.tables.iter().zip(self.tables).enumerate();
        let mut owners = pairs.filter_map(|(position, (reference, table))| {
            let is_called = path.qualifier().is_none_or(|it| it == reference.called);
            let fits = reference.select == Some(select) && is_called && !reference.renames_columns;
            let column = table
                .as_ref()
                .filter(|_| fits)?
                .columns
                .iter()
                .find(is_named)?;
            Some((position, column, path.span.end))
        });
        let is_call = tokens.get(path.span.end).is("(");
        owners
            .next()
            .filter(|_| !is_call && path.parts.len() <= 2 && owners.next().is_none())
    }

    /// Firebird tests the conditions of a join before a row filter, and converts a value only when a row meets it.
    /// So there a value must need no conversion at all.
    fn is_firebird_join(&self) -> bool {
        self.found.tokens.dialect == Firebird && self.found.tables.len() > 1
    }

    /// Whether two columns compare without a conversion that could fail.
    fn can_meet(&self, one: &VisibleColumn, other: &VisibleColumn) -> bool {
        if self.is_firebird_join() {
            let has_charset = |it: &VisibleColumn| it.data_type.contains("CHARACTER SET");
            let is_alike = one.class == Class::Integer
                || (one.class == Class::Text && !has_charset(one) && !has_charset(other));
            return one.class == other.class
                && (is_alike || one.data_type == other.data_type)
                && one.class != Class::Bulky;
        }
        let is_exact = |class| matches!(class, Class::Integer | Class::Decimal);
        self.found.tokens.dialect == Sqlite
            || (one.class != Class::Bulky && one.data_type == other.data_type)
            || (one.class.is_text() && other.class.is_text())
            || (is_exact(one.class) && is_exact(other.class))
    }

    /// Gives the position past a value that the column can be compared with, and that leaves the column unconverted.
    fn skip_value(&self, start: usize, column: &VisibleColumn) -> Option<usize> {
        let tokens = &self.found.tokens;
        let dialect = tokens.dialect;
        // These two engines warn or fail when a day meets a TIME or a YEAR.
        let data_type = column.data_type.to_ascii_lowercase();
        let has_day = data_type.starts_with("date") || data_type.starts_with("timestamp");
        let is_time =
            column.class == Class::Time && (has_day || !matches!(dialect, MySql | Firebird));
        if (is_time || dialect == Sqlite)
            && let Some(end) = self.skip_clock(start)
        {
            return Some(end);
        }
        let has_type =
            tokens.get(start).is_any(&["date", "timestamp"]) && is_time && dialect != Sqlite;
        let is_negative = tokens.get(start).is("-");
        let at = start + usize::from(has_type || is_negative);
        let fits = match self.find_value(at)? {
            value if self.is_firebird_join() && !has_type_of(&value, column) => false,
            Value::Integer(_) | Value::Number(_) if has_type => false,
            Value::Integer(_) => column.class.is_number() || dialect == Sqlite,
            Value::Number(digits) => {
                let is_short = digits.len() <= LONGEST_NUMBER && !digits.contains(['e', 'E']);
                (column.class.is_number() && is_short) || dialect == Sqlite
            }
            Value::Text(_) if is_negative => false,
            // PostgreSQL converts a text to the column's type before it reads any row.
            Value::Text(_) if matches!(dialect, Sqlite | Postgres) => column.class != Class::Bulky,
            Value::Text(text) => column.class.is_text() || (is_time && is_moment(&text)),
            _ => false,
        };
        let has_cast = tokens.get(at + 1).is("::")
            && tokens
                .get(at + 2)
                .is_any(&["date", "timestamp", "timestamptz"])
            && tokens.get(at).kind == TokenKind::String
            && is_time;
        fits.then_some(at + if has_cast { 3 } else { 1 })
    }

    /// Gives the position past a short sum of the clock and small constants, such as `now() - interval '7 days'`.
    fn skip_clock(&self, start: usize) -> Option<usize> {
        const MOST_TOKENS: usize = 16;
        let tokens = &self.found.tokens;
        let mut depth = 0;
        let mut end = start;
        while end < start + MOST_TOKENS {
            let token = tokens.get(end);
            let previous = tokens.before(end, 1);
            let next = tokens.get(end + 1);
            let is_count = |kind| matches!(kind, TokenKind::Number | TokenKind::String);
            let fits = match token.kind {
                _ if token.is_any(CLOCKS) => tokens.is_reserved(end),
                _ if token.is_any(CLOCK_FUNCTIONS) => next.is("(") && !previous.is("."),
                _ if end == start => return None,
                _ if token.is_any(UNITS) => {
                    is_count(previous.kind) || tokens.before(end, 2).is("dateadd")
                }
                _ if token.is("interval") => is_count(next.kind),
                TokenKind::Number => token.text.len() <= 3,
                TokenKind::String => {
                    let is_short = token.text.matches(char::is_numeric).count() <= 3;
                    tokens.dialect == Sqlite || (previous.is("interval") && is_short)
                }
                _ => token.is_any(&["(", "+", "-"]) || (depth > 0 && token.is_any(&[")", ","])),
            };
            let may_be_no_time = match tokens.dialect {
                MySql => may_warn_in_clock(previous, token),
                // The difference of two clocks is a number.
                Firebird => previous.is_any(&["+", "-"]) && token.kind != TokenKind::Number,
                _ => false,
            };
            if !fits || may_be_no_time {
                break;
            }
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            end += 1;
        }
        let is_whole = depth == 0 && !tokens.before(end, 1).is_any(&["+", "-"]);
        (end > start && is_whole).then_some(end)
    }

    /// The value of a plain literal or of a placeholder.
    pub(super) fn find_value(&self, at: usize) -> Option<Value> {
        let token = self.found.tokens.get(at);
        match token.kind {
            TokenKind::Number if token.text.starts_with("0x") => None,
            TokenKind::Number => Some(Value::Number(token.text.into())),
            TokenKind::String => {
                let inner = token
                    .text
                    .trim_start_matches(['N', 'n'])
                    .strip_prefix('\'')?;
                Some(Value::Text(inner.strip_suffix('\'')?.into()))
            }
            _ => self.find_bound_value(at).cloned(),
        }
    }
}

/// MySQL takes any value for a date or a count, and warns once a row gets that far. So only whole intervals may be
/// added to its clock.
fn may_warn_in_clock(previous: Token<'_>, token: Token<'_>) -> bool {
    let is_count = previous.is("interval") && token.text.bytes().all(|it| it.is_ascii_digit());
    match token.kind {
        TokenKind::Number | TokenKind::String => !is_count,
        _ => previous.is_any(&["+", "-"]) && !token.is("interval"),
    }
}

/// Whether Firebird compares a value with a column without a change of scale, of character set or of form.
fn has_type_of(value: &Value, column: &VisibleColumn) -> bool {
    match (value, column.class) {
        (Value::Integer(_), Class::Integer) | (_, Class::Float) => true,
        (Value::Number(digits), Class::Integer) => !digits.contains('.'),
        (Value::Text(text), Class::Text) => text.is_ascii(),
        (Value::Text(text), Class::Time) => {
            let form = text.replace(|letter: char| letter.is_ascii_digit(), "0");
            form == "0000-00-00" || (form == "0000-00-00 00:00:00" && column.data_type != "DATE")
        }
        _ => false,
    }
}

/// Whether a text is a day, with or without a time, that every type of every engine takes.
fn is_moment(text: &str) -> bool {
    let Ok((day, clock)) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d") else {
        return false;
    };
    let is_clock = |format| chrono::NaiveTime::parse_from_str(&clock[1..], format).is_ok();
    let has_clock = clock.starts_with([' ', 'T']) && !clock.ends_with("60") && is_clock("%H:%M:%S");
    (1900..2079).contains(&chrono::Datelike::year(&day)) && (clock.is_empty() || has_clock)
}
