//! What is known of a term's value before any row is read.

/// The form in which SQLite's own functions give a time.
pub const SQLITE_TIME: &str = "2000-01-01 00:00:00";
/// Stands for a date that a function gives.
pub const SOME_DATE: &str = "0000-00-00";
/// Stands for a count that is a time. A written number from here on is long enough to be one.
pub const UNIX_TIME: i64 = 1_000_000_000;

/// Where a term's value comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Column(Column<'a>),
    /// Counted from 0.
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

#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub name: &'a str,
    /// Empty if unknown.
    pub table: &'a str,
    /// The position of the query that uses the name.
    pub query: usize,
    /// Outside any function, where the column's type converts what it is compared with.
    pub is_bare: bool,
}

/// The number that `text` starts with.
pub fn whole_number(text: &str) -> i64 {
    let digits = text.bytes().take_while(u8::is_ascii_digit).take(18);
    digits.fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

/// What arithmetic on these gives.
pub fn computed(left: Origin<'_>, right: Origin<'_>) -> Origin<'static> {
    let size = |side| match side {
        Origin::Integer(number) => number,
        Origin::Formatted(example) => whole_number(example),
        _ => 1,
    };
    match (left, right) {
        (Origin::Real, _) | (_, Origin::Real) => Origin::Real,
        (Origin::Decimal, _) | (_, Origin::Decimal) => Origin::Decimal,
        _ => Origin::Integer(size(left).max(size(right))),
    }
}

/// What `strftime` gives for this format.
pub fn formatted(format: Origin<'_>) -> Origin<'static> {
    let Origin::Text(format) = format else {
        return Origin::Formatted("");
    };
    let after_date = format
        .strip_prefix("%Y-%m-%d")
        .or(format.strip_prefix("%F"));
    match after_date.map(|rest| rest.bytes().next()) {
        Some(Some(b'T')) => Origin::Text("2000-01-01T00:00:00"),
        Some(Some(b' ')) => Origin::Text(SQLITE_TIME),
        Some(None) => Origin::Text(SOME_DATE),
        None if format == "%s" => Origin::Formatted("1000000000"),
        None if format == "%Y" => Origin::Formatted("2000"),
        _ => Origin::Formatted(""),
    }
}
