//! Warns of what SQLite runs with another meaning than other engines, where that depends on the stored values.

use super::origin::{Origin, SOME_DATE, UNIX_TIME};
use super::sampler::{Kinds, Sampler, Scope};
use super::terms::{self, Term};
use super::words::starts_like;
use crate::query::{Value, split_decimal};
use crate::source::sqlite::helper::cleared;
use crate::source::sqlite::message::Query;

const TIME_ARITHMETIC: &str = "is a time stored as text, so arithmetic used only its first number, such as the \
    year. Write unixepoch(x) - unixepoch(y) for seconds, or datetime(x, '+1 hour').";
const MIXED_SEPARATORS: &str = "was compared as text, with T between date and time on one side and a space on the \
    other, so rows of that day are wrong. Put datetime() around both sides.";
const NUMBER_AND_TIME: &str = "compares a number with a time as text, which SQLite does not convert. Use \
    unixepoch() or julianday() of the time, or a date such as '2024-01-01'.";
const OTHER_SPELLING: &str =
    "was compared as text, letter by letter. Write the date as 'YYYY-MM-DD'.";
const BARE_DATE: &str = "was compared as text, where a bare date is less than every time of that day, even \
    midnight. Put date() around the time.";
const NUMBER_AND_STRFTIME: &str = "compares a number with the text that strftime() gives, which is always \
    greater. Write CAST(strftime(...) AS INTEGER).";
const NUMBER_AND_TEXT: &str = "compares a number with a text, which is always greater. Give the value as a number, \
    or write CAST(x AS REAL).";
const WHOLE_DIVISION: &str = "drops the fraction if both sides are whole, as SQLite has no decimal type. Write \
    CAST(x AS REAL).";

/// A column that equals a smaller number is a lookup, and is not sampled.
const FIRST_YEAR: i64 = 1000;

/// Passes a warning about each doubtful operator to `warn`.
pub fn find(query: &Query<'_>, sampler: &mut Sampler<'_>, warn: &mut dyn FnMut(&str)) {
    let sql = query.sql;
    let values = &*query.values;
    let replaced = cleared::list_replaced_spans(query);
    terms::walk(sql, &mut |left, operator, right| {
        if matches!(operator, "||" | "->" | "->>" | "&" | "|" | "<<" | ">>") {
            return;
        }
        // What the access rules wrote is a row filter, or a copy of what the caller wrote elsewhere.
        let next = replaced.partition_point(|span| span.end <= left.start);
        if replaced
            .get(next)
            .is_some_and(|span| span.start <= left.start)
        {
            return;
        }
        let both_sides = sql.get(left.start..right.end()).unwrap_or_default();
        let left = &substitute(left, values, sampler);
        let right = &substitute(right, values, sampler);
        let mut warn_of = |subject: &str, problem: &str| {
            let restored = query.clearance.as_ref().map(|it| it.restore_text(subject));
            let subject = restored.as_deref().unwrap_or(subject);
            warn(&format!("{subject:.80} {problem}"));
        };
        if matches!(operator, "+" | "-" | "*" | "/" | "%") {
            let left_kinds = find_kinds(left, sampler, Scope::AllValues);
            let right_kinds = find_kinds(right, sampler, Scope::AllValues);
            if left_kinds.time {
                warn_of(left.text, TIME_ARITHMETIC);
            } else if right_kinds.time {
                warn_of(right.text, TIME_ARITHMETIC);
            } else if operator == "/" && is_whole_division(left_kinds, right_kinds) {
                warn_of(both_sides, WHOLE_DIVISION);
            }
            return;
        }
        let mismatch = find_mismatch(left, operator, right, values, sampler)
            .or_else(|| find_mismatch(right, mirror(operator), left, values, sampler));
        if let Some(problem) = mismatch {
            warn_of(both_sides, problem);
        }
    });
}

/// Gives the operator that means the same once its sides are swapped.
fn mirror(operator: &str) -> &str {
    match operator {
        "<" => ">",
        ">=" | "between" => "<=",
        ">" => "<",
        "<=" | "and" => ">=",
        same => same,
    }
}

/// Puts its value in place of a parameter, and its expression in place of a result's name.
fn substitute<'a>(term: &Term<'a>, values: &'a [Value], sampler: &mut Sampler<'_>) -> Term<'a> {
    let mut term = *term;
    if let Origin::Column(column) = term.origin
        && !matches!(term.result, Origin::Other)
        && !sampler.is_read(column.name)
    {
        term.origin = term.result;
    }
    if let Origin::Parameter(index) = term.origin {
        term.origin = match values.get(index) {
            Some(Value::Text(text)) => Origin::Text(text),
            Some(Value::Number(_)) => Origin::Real,
            Some(Value::Integer(integer)) => Origin::Integer(*integer),
            _ => Origin::Other,
        };
    }
    term
}

fn find_kinds(term: &Term<'_>, sampler: &mut Sampler<'_>, scope: Scope) -> Kinds {
    let mut kinds = Kinds::default();
    match term.origin {
        Origin::Column(column) => {
            kinds = sampler.kinds(&column, scope);
            kinds.converts &= column.is_bare;
        }
        Origin::Text(text) | Origin::Formatted(text) => kinds.add_text(text.as_bytes()),
        Origin::Integer(_) => kinds.integer = true,
        Origin::Real => kinds.real = true,
        Origin::Decimal => kinds.decimal = true,
        Origin::Parameter(_) | Origin::Other => {}
    }
    kinds
}

fn is_whole_division(left: Kinds, right: Kinds) -> bool {
    let is_real = |side: Kinds| side.real && !side.integer;
    (left.decimal || right.decimal) && !is_real(left) && !is_real(right)
}

/// Finds what is wrong with comparing `subject` with `value`. The form of `value` decides whether to take a sample,
/// since most lookups and joins have no time in them.
fn find_mismatch(
    subject: &Term<'_>,
    operator: &str,
    value: &Term<'_>,
    values: &[Value],
    sampler: &mut Sampler<'_>,
) -> Option<&'static str> {
    let is_range = matches!(operator, "<" | "<=" | ">" | ">=" | "between" | "and");
    let is_pattern = matches!(operator, "like" | "glob");
    let against_number = match value.origin {
        Origin::Formatted(_) => Some(NUMBER_AND_STRFTIME),
        Origin::Text(text) => is_short_number(text).then_some(NUMBER_AND_TEXT),
        _ => None,
    };
    if against_number.is_some() && !is_pattern {
        let other = find_kinds(subject, sampler, Scope::AllValues);
        let is_cast = subject
            .text
            .get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case("cast"));
        if other.is_number() && !other.converts && !is_cast {
            return against_number;
        }
    }
    let text = match value.origin {
        Origin::Text(text) | Origin::Formatted(text) => text,
        Origin::Column(_) if is_range && matches!(subject.origin, Origin::Column(_)) => "",
        // Every time is greater than 0 in any engine.
        Origin::Integer(number)
            if !is_pattern && (number >= FIRST_YEAR || (is_range && number != 0)) =>
        {
            let is_time_range = is_range && number >= UNIX_TIME;
            let scope = if is_time_range {
                Scope::AllValues
            } else {
                Scope::OnlyTimes
            };
            return find_kinds(subject, sampler, scope)
                .time
                .then_some(NUMBER_AND_TIME);
        }
        Origin::Real if !is_pattern => {
            return find_kinds(subject, sampler, Scope::OnlyTimes)
                .time
                .then_some(NUMBER_AND_TIME);
        }
        _ => return None,
    };
    let is_digits = text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_digit());
    if is_digits && !is_pattern {
        // '2024' is the start of a date, unless the column's type makes a number of it.
        let times = find_kinds(subject, sampler, Scope::OnlyTimes);
        let problem = if text.len() == "YYYYMMDD".len() {
            OTHER_SPELLING
        } else {
            NUMBER_AND_TIME
        };
        return (times.date && (times.converts || text.len() > 4)).then_some(problem);
    }
    if is_other_spelling(text.as_bytes(), is_pattern)
        && find_kinds(subject, sampler, Scope::OnlyTimes).date
    {
        return Some(OTHER_SPELLING);
    }
    let time = find_kinds(value, sampler, Scope::AllValues);
    if !time.time {
        return None;
    }
    let other = find_kinds(subject, sampler, Scope::AllValues);
    if (time.with_t && other.with_space) || (time.with_space && other.with_t) {
        return Some(MIXED_SEPARATORS);
    }
    if other.is_number() {
        return Some(NUMBER_AND_TIME);
    }
    if is_pattern || !time.date || !other.date || time.has_clock() == other.has_clock() {
        return None;
    }
    let differs = match subject.origin {
        _ if !is_range => true,
        // A timestamp would equal the date at midnight, and be greater for the rest of the day, as the text is.
        Origin::Column(column)
            if text.len() == SOME_DATE.len() && matches!(operator, "<=" | ">" | "and") =>
        {
            let literal = format!("'{text}'");
            let day = if text == SOME_DATE {
                value.text
            } else {
                &literal
            };
            let separator = if other.with_t { 'T' } else { ' ' };
            sampler.has_midnight(&column, day, separator, values)
        }
        _ => false,
    };
    differs.then_some(BARE_DATE)
}

/// Whether the text is a number of up to 15 digits. A longer one may be an integer that rowgate printed as a string,
/// which `printed` lets match.
fn is_short_number(text: &str) -> bool {
    split_decimal(text).is_some_and(|(whole, _)| whole.len() <= 15)
}

/// Whether this may be a date, but neither `YYYY-MM-DD` nor the start of that.
fn is_other_spelling(text: &[u8], is_pattern: bool) -> bool {
    let digits = text.iter().filter(|byte| byte.is_ascii_digit()).count();
    if digits < 4 || text.len() > 32 {
        return false;
    }
    if is_pattern {
        return text[0].is_ascii_digit()
            && text.iter().take(5).any(|byte| matches!(byte, b'.' | b'/'));
    }
    if starts_like(text, b"0000-00") {
        let has_short_day = starts_like(text, b"0000-00-0") && !starts_like(text, b"0000-00-00");
        let has_short_hour = text.get("YYYY-MM-DD H".len()) == Some(&b':');
        return has_short_day || has_short_hour;
    }
    let is_month = |month: &[u8]| month.eq_ignore_ascii_case(&text[..3]);
    let starts_with_month = b"janfebmaraprmayjunjulaugsepoctnovdec"
        .chunks(3)
        .any(is_month);
    let is_year = text.len() == 5 && starts_like(text, b"0000");
    (text[0].is_ascii_digit() && !is_year) || starts_with_month
}
