//! What the driver must learn from SQL text, because SQLite does not tell.

use crate::sql::{Dialect, Lexer, TokenKind};

/// `sql` with each double-quoted name put in backticks, if it has any.
pub fn with_backticks(sql: &str) -> Option<String> {
    if !sql.contains('"') {
        return None;
    }
    let (mut strict, mut copied) = (String::new(), 0);
    for token in Lexer::new(Dialect::Sqlite, sql).filter(|token| token.kind == TokenKind::QuotedName) {
        if let Some(name) = token.text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            let name = name.replace("\"\"", "\"").replace('`', "``");
            strict.extend([&sql[copied..token.start], "`", &name, "`"]);
            copied = token.end();
        }
    }
    (copied > 0).then(|| strict + &sql[copied..])
}

/// The function that does what the first `CAST` to a date or time in `sql` means to.
pub fn function_for_time_cast(sql: &str) -> Option<&'static str> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    // For each open bracket, whether it is a `CAST`'s.
    let mut brackets = Vec::new();
    let mut previous = lexer.next_code()?;
    loop {
        let token = lexer.next_code()?;
        if token.is("(") {
            brackets.push(previous.is("cast"));
        } else if token.is(")") {
            brackets.pop();
        } else if previous.is("as") && brackets.last() == Some(&true) {
            if token.is("date") {
                return Some("date");
            } else if token.is("time") {
                return Some("time");
            } else if token.is_any(&["datetime", "datetime2", "smalldatetime", "timestamp", "timestamptz"]) {
                return Some("datetime");
            }
        }
        previous = token;
    }
}

/// One term of a `CREATE INDEX` statement, which is the only record of an indexed expression.
pub fn index_term(sql: &str, position: usize) -> Option<&str> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    lexer.find(|token| token.is("("))?;
    let (mut depth, mut term, mut span) = (0, 0, None);
    loop {
        let token = lexer.next_code()?;
        if depth == 0 && (token.is(",") || token.is(")")) {
            if term == position {
                return sql.get(span?);
            }
            (term, span) = (term + 1, None);
        } else {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            span = Some(span.map_or(token.start, |span: std::ops::Range<usize>| span.start)..token.end());
        }
    }
}
