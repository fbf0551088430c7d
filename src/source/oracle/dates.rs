//! Dates that put the day or the month first.
//!
//! The session reads the year first, and Oracle is lenient with a format. So '01-DEC-26' is no error to it, but
//! 26 December of the year 1.

use super::places::{self, Place};
use super::session::Access;
use crate::error::{Error, Result};
use crate::query::{Token, TokenKind, Value};
use crate::rows::Sink;

/// Whether a literal or a placeholder holds such a date.
pub fn is_suspect(token: &Token<'_>, values: &[Value]) -> bool {
    text_of(token, values).is_some_and(is_year_last)
}

/// Fails if such a date meets a date column, or may be stored as a date. Warns if a read may take it for one.
pub fn check(
    tokens: &[Token<'_>],
    places: &[Place],
    values: &[Value],
    access: Access,
    sink: &mut Sink,
) -> Result<()> {
    let is_format = |token: &Token<'_>| text_of(token, values).is_some_and(is_format);
    // Then the text is likely compared with a date that was printed in that format.
    let prints_dates =
        tokens.iter().any(|token| token.is("to_char")) && tokens.iter().any(is_format);
    for place in places
        .iter()
        .filter(|place| is_suspect(&tokens[place.at], values))
    {
        let has_format = matches!(&tokens[place.at + 1..], [comma, next, ..] if comma.is(",") && is_format(next));
        let meets_date = place.is_known
            && place
                .types
                .iter()
                .any(|it| it == "DATE" || it == "TIMESTAMP");
        if !meets_date && (place.is_known || has_format || prints_dates) {
            continue;
        }
        let advice = format!(
            "As a date, '{:.32}' is read with the year first. Write it as '2026-12-01', or give TO_DATE its format.",
            text_of(&tokens[place.at], values).unwrap_or_default()
        );
        if meets_date || access == Access::Write {
            return Err(Error::invalid(advice));
        }
        sink.warn(&advice);
    }
    Ok(())
}

/// The text of a string literal, or of the value for a placeholder.
fn text_of<'a>(token: &Token<'a>, values: &'a [Value]) -> Option<&'a str> {
    if token.kind == TokenKind::String {
        return token.text.split('\'').nth(1);
    }
    match values.get(places::placeholder_number(token)?.checked_sub(1)?)? {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

/// Whether text is a date such as 01-DEC-26, 1.12.2026 or 12/01/26 06:00.
fn is_year_last(text: &str) -> bool {
    let is_number = |part: &str, lengths: [usize; 2]| {
        lengths.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut parts = text.trim().splitn(3, ['-', '.', '/', ' ']);
    let day = parts.next().unwrap_or_default();
    let month = parts.next().unwrap_or_default();
    let rest = parts.next().unwrap_or_default();
    let (year, time) = rest.split_once(' ').unwrap_or((rest, ""));
    let is_name =
        (3..=9).contains(&month.chars().count()) && month.chars().all(char::is_alphabetic);
    is_number(day, [1, 2])
        && (is_number(month, [1, 2]) || is_name)
        && is_number(year, [2, 4])
        && (time.is_empty() || time.contains([':', '.']))
}

fn is_format(text: &str) -> bool {
    let text = text.to_uppercase();
    (text.contains("YY") || text.contains("RR")) && (text.contains("MM") || text.contains("MON"))
}
