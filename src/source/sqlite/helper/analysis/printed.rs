//! Lets a parameter find the value that rowgate printed as that string: a blob, a large integer or an infinity.
//!
//! Any column can hold both that value and a text with the same letters, and a parameter has one type. So each
//! comparison with it is rewritten to take both.

use std::ops::Range;

use super::origin::Origin;
use super::sampler::{Sampler, Scope};
use super::terms::{self, Term};
use crate::query::{Dialect, Lexer, TokenKind, Value};

/// A larger integer is printed as a string.
const MAX_PLAIN_INTEGER: u64 = (1 << 53) - 1;

/// A part of the statement, and the text to put in its place.
struct Edit {
    span: Range<usize>,
    text: String,
}

/// Rewrites each comparison with such a parameter. Gives `None` if the statement needs no change.
pub fn rewrite(
    sql: &str,
    values: &[Value],
    sampler: &mut Sampler<'_>,
    warn: &mut dyn FnMut(&str),
) -> Option<String> {
    if (0..values.len()).all(|index| spell_other_reading(values, index).is_none()) {
        return None;
    }
    // Kept in the order of the statement.
    let mut edits: Vec<Edit> = Vec::new();
    terms::walk(sql, &mut |left, operator, right| {
        if let Some(edit) = edit_comparison(left, operator, right, values, sampler) {
            let place = edits.partition_point(|earlier| earlier.span.start < edit.span.start);
            edits.insert(place, edit);
        }
    });

    let mut rewritten = String::new();
    let mut copied = 0;
    for Edit { span, text } in &edits {
        let kept = sql.get(copied..span.start)?;
        warn_of_blobs(kept, values, warn);
        rewritten.extend([kept, text]);
        copied = span.end;
    }
    warn_of_blobs(&sql[copied..], values, warn);
    (copied > 0).then(|| rewritten + &sql[copied..])
}

/// Makes a comparison take both readings, if just one of its sides is a parameter that has two.
fn edit_comparison(
    left: &Term<'_>,
    operator: &str,
    right: &Term<'_>,
    values: &[Value],
    sampler: &mut Sampler<'_>,
) -> Option<Edit> {
    let reading_of = |term: &Term<'_>| match term.origin {
        Origin::Parameter(index) if is_bare(term.text) => spell_other_reading(values, index),
        _ => None,
    };
    let (parameter, reading, other) = match (reading_of(left), reading_of(right)) {
        (None, Some(reading)) => (right, reading, left),
        (Some(reading), None) if !matches!(operator, "in" | "between" | "and") => {
            (left, reading, right)
        }
        _ => return None,
    };
    let mark = parameter.text;
    let is_negated = matches!(operator, "<>" | "!=");
    let not = if is_negated { "NOT " } else { "" };
    let is_equality = is_negated || matches!(operator, "=" | "==");
    let is_comparison =
        is_equality || matches!(operator, "is" | "between" | "and" | "<" | "<=" | ">" | ">=");
    if operator == "in" {
        Some(Edit {
            span: parameter.start..parameter.end(),
            text: format!("{mark}, {reading}"),
        })
    } else if is_equality && parameter.start == right.start {
        Some(Edit {
            span: left.end()..right.end(),
            text: format!(" {not}IN ({mark}, {reading})"),
        })
    } else if is_equality && !other.text.contains('?') {
        Some(Edit {
            span: left.start..right.end(),
            text: format!("({}) {not}IN ({mark}, {reading})", other.text),
        })
    } else if is_comparison {
        Some(Edit {
            span: parameter.start..parameter.end(),
            text: choose_reading(mark, &reading, other, sampler),
        })
    } else {
        None
    }
}

/// Writes SQL for the reading that has the type of the other side. An index serves it only if it is the same for every
/// row.
fn choose_reading(
    mark: &str,
    reading: &str,
    other: &Term<'_>,
    sampler: &mut Sampler<'_>,
) -> String {
    if let Origin::Column(column) = other.origin {
        let kinds = sampler.kinds(&column, Scope::AllValues);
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
        if token.kind == TokenKind::Positional
            && let Some(Value::Text(text)) = find_value(token.text, values)
            && is_printed_blob(text)
        {
            warn(
                "A parameter that starts with 0x was taken as text outside a comparison. For its bytes write unhex(substr(:name, 3)).",
            );
        }
    }
}

/// Finds the value of a placeholder such as `?1`.
fn find_value<'a>(placeholder: &str, values: &'a [Value]) -> Option<&'a Value> {
    let number: usize = placeholder.get(1..)?.parse().ok()?;
    values.get(number.checked_sub(1)?)
}

/// Writes SQL for the value that would be printed as this parameter's string.
fn spell_other_reading(values: &[Value], index: usize) -> Option<String> {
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
