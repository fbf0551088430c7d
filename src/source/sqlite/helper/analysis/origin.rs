//! What is known of a term's value before any row is read.

use super::words::{is_among, is_decimal_type};

/// The form in which SQLite's own functions give a time.
pub const SQLITE_TIME: &str = "2000-01-01 00:00:00";
/// Stands for a date that a function gives.
pub const SOME_DATE: &str = "0000-00-00";
/// Stands for a count that is a time. A written number from here on is long enough to be one.
pub const UNIX_TIME: i64 = 1_000_000_000;
/// Functions that give one of the values of their first argument.
const CHOOSERS: &str = "coalesce first_value ifnull lag last_value lead max min nth_value";

/// Where a term's value comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Column(Column<'a>),
    /// A placeholder, counted from 0.
    Parameter(usize),
    /// What stands between a string's quotes, or an example of what a function gives.
    Text(&'a str),
    /// An example of what `strftime` gives, where that is no whole date.
    Formatted(&'a str),
    Real,
    /// A written number, or an example of a computed one.
    Integer(i64),
    /// A cast to a type that has a fraction in other engines, and stays an integer in SQLite.
    Decimal,
    Other,
}

/// A column as a statement names it.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub name: &'a str,
    /// The table's name or alias, which is empty if unknown.
    pub table: &'a str,
    /// The position of the query that uses the name.
    pub query: usize,
    /// Whether it stands outside any function, where the column's type converts what it is compared with.
    pub is_bare: bool,
}

/// The number that `text` starts with.
pub fn parse_leading_number(text: &str) -> i64 {
    let digits = text.bytes().take_while(u8::is_ascii_digit).take(18);
    digits.fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

/// Infers what arithmetic on these two gives.
pub fn infer_arithmetic(left: Origin<'_>, right: Origin<'_>) -> Origin<'static> {
    let size = |side| match side {
        Origin::Integer(number) => number,
        Origin::Formatted(example) => parse_leading_number(example),
        _ => 1,
    };
    match (left, right) {
        (Origin::Real, _) | (_, Origin::Real) => Origin::Real,
        (Origin::Decimal, _) | (_, Origin::Decimal) => Origin::Decimal,
        _ => Origin::Integer(size(left).max(size(right))),
    }
}

/// Infers what a function gives from its name and its first argument. `cast_type` is empty unless it is a `CAST`.
pub fn infer_call<'a>(function: &str, argument: Origin<'a>, cast_type: &str) -> Origin<'a> {
    let is = |names| is_among(function, names);
    match argument {
        Origin::Column(column) if is(CHOOSERS) || is("sum") => Origin::Column(Column {
            is_bare: false,
            ..column
        }),
        _ if is(CHOOSERS) => argument,
        _ if is("abs sum") => infer_arithmetic(argument, argument),
        _ if is_decimal_type(cast_type) => Origin::Decimal,
        _ if is("avg round total") || is_among(cast_type, "double float real") => Origin::Real,
        _ if is("datetime time_bucket") => Origin::Text(SQLITE_TIME),
        _ if is("count length") => Origin::Integer(1),
        _ if is("date") => Origin::Text(SOME_DATE),
        _ if is("julianday unixepoch") => Origin::Integer(UNIX_TIME),
        _ if is("strftime") => infer_strftime(argument),
        _ => Origin::Other,
    }
}

/// Infers what `strftime` gives for this format.
fn infer_strftime(format: Origin<'_>) -> Origin<'static> {
    let Origin::Text(format) = format else {
        return Origin::Formatted("");
    };
    let after_date = format
        .strip_prefix("%Y-%m-%d")
        .or(format.strip_prefix("%F"));
    match after_date {
        Some("") => Origin::Text(SOME_DATE),
        Some(rest) if rest.starts_with('T') => Origin::Text("2000-01-01T00:00:00"),
        Some(rest) if rest.starts_with(' ') => Origin::Text(SQLITE_TIME),
        None if format == "%s" => Origin::Formatted("1000000000"),
        None if format == "%Y" => Origin::Formatted("2000"),
        _ => Origin::Formatted(""),
    }
}
