//! Finds a statement's placeholders, and writes casts around them.

use crate::query::{Dialect, Lexer, TokenKind, Value};

/// A `?` of a statement, with its value and the type that it is cast to, if any.
pub struct Placeholder<'a> {
    pub value: &'a Value,
    pub role: Role,
    pub cast: Option<String>,
    /// Where its `?` is in the statement.
    start: usize,
}

/// What a placeholder does in its statement, which decides whether it may or must be cast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It stands next to `+`, `-`, `*` or `/`, so its type decides the digits of the result.
    Operand,
    /// It counts rows or groups of them. Most such clauses take no expression, so it is never cast.
    RowCount,
    Other,
}

pub fn find<'a>(sql: &str, values: &'a [Value]) -> Vec<Placeholder<'a>> {
    let mut tokens = Lexer::new(Dialect::Firebird, sql)
        .filter(|token| token.kind != TokenKind::Comment)
        .peekable();
    let mut placeholders = Vec::new();
    let mut before = Vec::new();
    while let Some(token) = tokens.next() {
        if token.text == "?"
            && let Some(value) = values.get(placeholders.len())
        {
            let role = find_role(&before, tokens.peek().map_or("", |next| next.text));
            placeholders.push(Placeholder {
                value,
                role,
                cast: None,
                start: token.start,
            });
        }
        before.push(token.text);
    }
    placeholders
}

pub fn insert_casts(sql: &str, placeholders: &[Placeholder<'_>]) -> String {
    let mut typed = String::new();
    let mut copied = 0;
    for placeholder in placeholders {
        if let Some(data_type) = &placeholder.cast {
            // The parentheses keep the cast apart from a word that touches the `?`.
            typed += &format!(
                "{}(CAST(? AS {data_type}))",
                &sql[copied..placeholder.start]
            );
            copied = placeholder.start + 1;
        }
    }
    typed + &sql[copied..]
}

/// `before` holds every token before the placeholder.
fn find_role(before: &[&str], next: &str) -> Role {
    const OPERATORS: &[&str] = &["+", "-", "*", "/"];
    match before {
        // What follows such a count is no operator, as in `SELECT FIRST ? * FROM`.
        [.., word] if is_any(word, &["FIRST", "SKIP", "OFFSET", "NEXT"]) => Role::RowCount,
        [.., previous] if is_any(previous, OPERATORS) || is_any(next, OPERATORS) => Role::Operand,
        [.., word, "("] if next == ")" && is_any(word, &["FIRST", "SKIP", "ROWS", "NTILE"]) => {
            Role::RowCount
        }
        [.., word] if is_any(word, &["ROWS"]) => Role::RowCount,
        [earlier @ .., word] if is_any(word, &["TO"]) && is_in_rows_clause(earlier) => {
            Role::RowCount
        }
        _ => Role::Other,
    }
}

/// Tells the `TO` of `ROWS 1 TO ?` from those of `SIMILAR TO ?` and `DATEADD(1 DAY TO ?)`.
fn is_in_rows_clause(before: &[&str]) -> bool {
    let mut depth = 0usize;
    for &token in before.iter().rev() {
        match token {
            ")" => depth += 1,
            "(" if depth == 0 => return false,
            "(" => depth -= 1,
            _ if depth == 0 && is_any(token, &["ROWS", "SIMILAR"]) => {
                return is_any(token, &["ROWS"]);
            }
            _ => {}
        }
    }
    false
}

fn is_any(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word))
}
