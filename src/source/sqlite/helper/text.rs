//! What the driver must learn from SQL text, because SQLite does not tell.

use crate::query::{Dialect, Lexer, TokenKind};

/// Other engines' types, and what SQLite has in place of a cast to them.
const TIME_TYPES: [(&[&str], &str); 4] = [
    (
        &["date"],
        "date(x), or date(x, 'unixepoch') for Unix seconds",
    ),
    (
        &["time"],
        "time(x), or time(x, 'unixepoch') for Unix seconds",
    ),
    (
        &[
            "datetime",
            "datetime2",
            "smalldatetime",
            "timestamp",
            "timestamptz",
        ],
        "datetime(x), or datetime(x, 'unixepoch') for Unix seconds",
    ),
    (&["interval"], "datetime(x, '+5 minutes')"),
];

/// `sql` with each double-quoted name put in backticks, if it has any.
pub fn with_backticks(sql: &str) -> Option<String> {
    if !sql.contains('"') {
        return None;
    }
    let (mut strict, mut copied) = (String::new(), 0);
    for token in
        Lexer::new(Dialect::Sqlite, sql).filter(|token| token.kind == TokenKind::QuotedName)
    {
        if let Some(name) = token
            .text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            let name = name.replace("\"\"", "\"").replace('`', "``");
            strict.extend([&sql[copied..token.start], "`", &name, "`"]);
            copied = token.end();
        }
    }
    (copied > 0).then(|| strict + &sql[copied..])
}

/// A way of writing times that SQLite would run, and answer wrongly. Its times are text, which as a number is the year.
pub enum TimeMistake {
    /// Holds what to write instead.
    Cast(&'static str),
    Arithmetic,
}

pub fn time_mistake(sql: &str) -> Option<TimeMistake> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    // The token before each open bracket.
    let mut callers = Vec::new();
    let mut previous = lexer.next_code()?;
    let mut follows_a_time = false;
    loop {
        let token = lexer.next_code()?;
        if follows_a_time && token.is_any(&["+", "-"]) {
            return Some(TimeMistake::Arithmetic);
        }
        follows_a_time = token.is_any(&["current_date", "current_time", "current_timestamp"]);
        if token.is("(") {
            callers.push(previous);
        } else if token.is(")") {
            follows_a_time = callers
                .pop()
                .is_some_and(|caller| caller.is_any(&["date", "datetime", "time_bucket"]));
        } else if previous.is("as") && callers.last().is_some_and(|caller| caller.is("cast")) {
            let remedy = TIME_TYPES.iter().find(|(names, _)| token.is_any(names));
            if let Some((_, remedy)) = remedy {
                return Some(TimeMistake::Cast(remedy));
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
            span = Some(
                span.map_or(token.start, |span: std::ops::Range<usize>| span.start)..token.end(),
            );
        }
    }
}
