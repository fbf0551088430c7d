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
