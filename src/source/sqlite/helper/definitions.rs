//! Reads out of a `CREATE` statement what no pragma tells: indexed expressions, conditions and formulas.

use crate::query::{Dialect, Lexer};

/// Splits the list in the first pair of parentheses: a table's columns and constraints, or an index's terms.
pub fn list_terms(sql: &str) -> Vec<&str> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    lexer.find(|token| token.is("("));
    let mut terms = Vec::new();
    let mut depth = 0;
    let mut start = None;
    let mut end = 0;
    while let Some(token) = lexer.next_code() {
        if depth == 0 && token.is_any(&[",", ")"]) {
            terms.push(&sql[start.take().unwrap_or(end)..end]);
            if token.is(")") {
                break;
            }
        } else {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            start.get_or_insert(token.start);
            end = token.end();
        }
    }
    terms
}

/// Finds the expression in the definition of a generated column.
pub fn find_formula(column: &str) -> Option<&str> {
    list_terms(find_clause(column, "as")?).first().copied()
}

/// Gives the text from the first `keyword` on that stands outside all parentheses.
pub fn find_clause<'a>(sql: &'a str, keyword: &str) -> Option<&'a str> {
    let mut depth = 0;
    let found = Lexer::new(Dialect::Sqlite, sql).find(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && token.is(keyword)
    })?;
    Some(&sql[found.start..])
}
