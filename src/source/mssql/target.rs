//! Finds what a T-SQL write changes, as far as its text tells.

use crate::query::{Dialect, Lexer, Token};

/// These end a FROM clause or a SET clause.
const CLAUSES: &[&str] = &[
    "select", "set", "from", "where", "group", "having", "order", "union", "option",
];

#[derive(Default)]
pub struct Target {
    /// The names that may stand for the changed table, as written. Some may name nothing. If the write goes through
    /// a CTE or a subquery, these are all the tables in the statement.
    pub tables: Vec<String>,
    pub inserts: bool,
    pub updates: bool,
    pub deletes: bool,
    /// The columns that an update may assign, or `None` if a CTE or a subquery could have renamed them.
    pub columns: Option<Vec<String>>,
}

/// A table or a subquery that follows FROM, JOIN or a comma.
struct Source {
    /// Empty for a subquery.
    name: String,
    alias: String,
}

impl Target {
    pub fn of(sql: &str) -> Self {
        let mut target = Self::default();
        let mut lexer = Lexer::new(Dialect::TSql, sql);
        let mut previous = Token::NONE;
        // The keyword that began the current clause, and those of the enclosing parentheses.
        let mut clause = Token::NONE;
        let mut outer = Vec::new();
        let mut written = None;
        let mut ctes = Vec::new();
        let mut sources = Vec::new();
        let mut columns = Vec::new();
        while let Some(token) = lexer.next_code() {
            let is_outermost = outer.is_empty();
            let starts_source =
                clause.is("from") && previous.is_any(&["from", "join", "apply", ",", "("]);
            if token.is("(") {
                outer.push(clause);
            } else if token.is(")") {
                clause = outer.pop().unwrap_or(Token::NONE);
                if clause.is("from") {
                    sources.push(Source {
                        name: String::new(),
                        alias: alias(lexer.clone()),
                    });
                }
            } else if token.is_any(CLAUSES) && !previous.is("distinct") {
                clause = token;
            } else if is_outermost && token.is_any(&["insert", "update", "delete", "merge"]) {
                target.inserts |= token.is("insert");
                target.updates |= token.is("update");
                target.deletes |= token.is("delete");
                if written.is_none() {
                    written = Some(written_name(&mut lexer));
                }
            } else if token.is_name() && starts_source {
                let name = dotted_name(token, &mut lexer);
                sources.push(Source {
                    name,
                    alias: alias(lexer.clone()),
                });
            } else if token.is_name() && is_outermost && written.is_none() {
                ctes.push(folded(token.text));
            } else if token.is_name()
                && is_outermost
                && clause.is("set")
                && is_assigned(lexer.clone())
            {
                columns.push(unquoted(token.text));
            }
            previous = token;
        }

        let Some(written) = written else {
            return target;
        };
        // The name may be an alias, or the last part of a name in the FROM clause. In doubt, each reading counts.
        let wanted = folded(&written);
        let is_meant = |source: &&Source| {
            let last_part = source.name.rsplit('.').next().unwrap_or_default();
            !target.inserts && (source.alias == wanted || folded(last_part) == wanted)
        };
        let mut tables: Vec<_> = sources
            .iter()
            .filter(is_meant)
            .map(|source| source.name.clone())
            .collect();
        tables.push(written);
        if tables
            .iter()
            .any(|name| name.is_empty() || ctes.contains(&folded(name)))
        {
            tables.extend(sources.into_iter().map(|source| source.name));
        } else {
            target.columns = Some(columns);
        }
        Self { tables, ..target }
    }
}

/// Reads `[TOP (n) [PERCENT]] [INTO | FROM] name`, which follows a write's verb.
fn written_name(lexer: &mut Lexer<'_>) -> String {
    let mut depth = 0;
    while let Some(token) = lexer.next_code() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 && !token.is_any(&["top", ")", "percent", "into", "from"]) {
            return dotted_name(token, lexer);
        }
    }
    String::new()
}

fn dotted_name(first: Token<'_>, lexer: &mut Lexer<'_>) -> String {
    let mut name = first.text.to_owned();
    let mut is_after_dot = first.is(".");
    while let Some(token) = lexer.clone().next_code()
        && (token.is(".") || (is_after_dot && token.is_name()))
    {
        name += token.text;
        is_after_dot = token.is(".");
        lexer.next_code();
    }
    name
}

/// The name that comes next, after any AS. It may be a keyword, which no write can have for its target.
fn alias(mut ahead: Lexer<'_>) -> String {
    let next = ahead
        .next_code()
        .filter(|next| !next.is("as"))
        .or_else(|| ahead.next_code());
    next.map(|token| folded(token.text)).unwrap_or_default()
}

/// Whether `=` or an operator such as `+=` comes next.
fn is_assigned(mut ahead: Lexer<'_>) -> bool {
    let next = ahead
        .next_code()
        .filter(|next| !next.is_any(&["+", "-", "*", "/", "%", "&", "|", "^"]));
    next.or_else(|| ahead.next_code())
        .is_some_and(|next| next.is("="))
}

fn unquoted(name: &str) -> String {
    let inside = |open: char, close: char| name.strip_prefix(open)?.strip_suffix(close);
    match (inside('[', ']'), inside('"', '"')) {
        (Some(name), _) => name.replace("]]", "]"),
        (_, Some(name)) => name.replace("\"\"", "\""),
        _ => name.to_owned(),
    }
}

fn folded(name: &str) -> String {
    unquoted(name).trim_end().to_lowercase()
}
