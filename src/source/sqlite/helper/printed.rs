//! Lets a parameter find the value that rowgate printed as that string: a blob, a large integer or an infinity.
//!
//! Any column can hold both that value and a text with the same letters, and a parameter has one type. So each
//! comparison with it is rewritten to take both.

use super::origin::Origin;
use super::stored::Stored;
use super::terms::{self, Term};
use crate::query::{Dialect, Lexer, TokenKind, Value};

/// A larger integer is printed as a string.
const MAX_PLAIN_INTEGER: u64 = (1 << 53) - 1;

/// `None` if the statement needs no change.
pub fn rewrite(
    sql: &str,
    values: &[Value],
    stored: &mut Stored<'_>,
    warn: &mut dyn FnMut(&str),
) -> Option<String> {
    (0..values.len()).find_map(|index| other_reading(values, index))?;
    // The start and end of what to replace, in order, and what to write there.
    let mut edits: Vec<(usize, usize, String)> = Vec::new();
    terms::walk(sql, &mut |left, operator, right| {
        let reading = |term: &Term<'_>| match term.origin {
            Origin::Parameter(index) if is_bare(term.text) => other_reading(values, index),
            _ => None,
        };
        let (parameter, reading, other) = match (reading(left), reading(right)) {
            (None, Some(reading)) => (right, reading, left),
            (Some(reading), None) if !matches!(operator, "in" | "between" | "and") => {
                (left, reading, right)
            }
            _ => return,
        };
        let mark = parameter.text;
        let not = if matches!(operator, "<>" | "!=") {
            "NOT "
        } else {
            ""
        };
        let is_equality = matches!(operator, "=" | "==" | "<>" | "!=");
        let edit = match operator {
            "in" => (
                parameter.start,
                parameter.end(),
                format!("{mark}, {reading}"),
            ),
            _ if is_equality && parameter.start == right.start => (
                left.end(),
                right.end(),
                format!(" {not}IN ({mark}, {reading})"),
            ),
            _ if is_equality && !other.text.contains('?') => (
                left.start,
                right.end(),
                format!("({}) {not}IN ({mark}, {reading})", other.text),
            ),
            _ if is_equality
                || matches!(operator, "is" | "between" | "and" | "<" | "<=" | ">" | ">=") =>
            {
                (
                    parameter.start,
                    parameter.end(),
                    fitted(mark, &reading, other, stored),
                )
            }
            _ => return,
        };
        edits.insert(edits.partition_point(|earlier| earlier.0 < edit.0), edit);
    });

    let mut rewritten = String::new();
    let mut copied = 0;
    for (start, end, text) in &edits {
        let kept = sql.get(copied..*start)?;
        warn_of_blobs(kept, values, warn);
        rewritten.extend([kept, text]);
        copied = *end;
    }
    warn_of_blobs(&sql[copied..], values, warn);
    (copied > 0).then(|| rewritten + &sql[copied..])
}

/// The reading that has the type of the other side. An index serves it only if it is the same for every row.
fn fitted(mark: &str, reading: &str, other: &Term<'_>, stored: &mut Stored<'_>) -> String {
    if let Origin::Column(column) = other.origin {
        let kinds = stored.kinds(&column, false);
        if kinds.text != (kinds.integer || kinds.real || kinds.blob) {
            return format!(" {} ", if kinds.text { mark } else { reading });
        }
    }
    format!(" iif(typeof({}) = 'text', {mark}, {reading})", other.text)
}

/// Outside a comparison nothing says which was meant, unless the statement converts the text itself.
fn warn_of_blobs(part: &str, values: &[Value], warn: &mut dyn FnMut(&str)) {
    for token in Lexer::new(Dialect::Sqlite, part) {
        if token.is("unhex") {
            return;
        }
        let number = token
            .text
            .get(1..)
            .and_then(|digits| digits.parse::<usize>().ok());
        let value = number
            .filter(|_| token.kind == TokenKind::Positional)
            .and_then(|number| values.get(number.checked_sub(1)?));
        if matches!(value, Some(Value::Text(text)) if is_printed_blob(text)) {
            warn(
                "A parameter that starts with 0x was taken as text outside a comparison. For its bytes write unhex(substr(:name, 3)).",
            );
        }
    }
}

/// SQL for the value that would be printed as this parameter's string.
fn other_reading(values: &[Value], index: usize) -> Option<String> {
    let Value::Text(text) = values.get(index)? else {
        return None;
    };
    match text.as_str() {
        "Infinity" => Some(" 9e999".into()),
        "-Infinity" => Some("- 9e999".into()),
        _ if is_printed_blob(text) => Some(format!("unhex(substr(?{}, 3))", index + 1)),
        _ => {
            let integer: i64 = text.parse().ok()?;
            (integer.unsigned_abs() > MAX_PLAIN_INTEGER && integer.to_string() == *text)
                .then(|| text.clone())
        }
    }
}

/// Whether a term is a placeholder alone, in any number of brackets.
fn is_bare(term: &str) -> bool {
    term.bytes().all(|byte| b"() ?0123456789".contains(&byte))
}

fn is_printed_blob(text: &str) -> bool {
    text.strip_prefix("0x")
        .is_some_and(|hex| hex.len() % 2 == 0 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
