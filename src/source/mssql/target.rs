//! Finds what a T-SQL write changes, as far as its text tells.

use crate::query::{Dialect, Lexer, Token};

/// The words that end a FROM clause or a SET clause.
const CLAUSES: &[&str] = &[
    "select", "set", "from", "where", "group", "having", "order", "union", "option",
];

/// The tables and columns that a write may change, and in which ways.
#[derive(Default)]
pub struct WriteTarget {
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

impl WriteTarget {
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
                        alias: peek_alias(lexer.clone()),
                    });
                }
            } else if token.is_any(CLAUSES) && !previous.is("distinct") {
                clause = token;
            } else if is_outermost && token.is_any(&["insert", "update", "delete", "merge"]) {
                target.inserts |= token.is("insert");
                target.updates |= token.is("update");
                target.deletes |= token.is("delete");
                if written.is_none() {
                    written = Some(read_written_name(&mut lexer));
                }
            } else if token.is_name() && starts_source {
                let name = read_dotted_name(token, &mut lexer);
                sources.push(Source {
                    name,
                    alias: peek_alias(lexer.clone()),
                });
            } else if token.is_name() && is_outermost && written.is_none() {
                ctes.push(normalize(token.text));
            } else if token.is_name()
                && is_outermost
                && clause.is("set")
                && is_assigned(lexer.clone())
            {
                columns.push(unquote(token.text));
            }
            previous = token;
        }

        let Some(written) = written else {
            return target;
        };
        // The name may be an alias, or the last part of a name in the FROM clause. In doubt, each reading counts.
        let wanted = normalize(&written);
        let is_meant = |source: &&Source| {
            let last_part = source.name.rsplit('.').next().unwrap_or_default();
            !target.inserts && (source.alias == wanted || normalize(last_part) == wanted)
        };
        let mut tables: Vec<_> = sources
            .iter()
            .filter(is_meant)
            .map(|source| source.name.clone())
            .collect();
        tables.push(written);
        if tables
            .iter()
            .any(|name| name.is_empty() || ctes.contains(&normalize(name)))
        {
            tables.extend(sources.into_iter().map(|source| source.name));
        } else {
            target.columns = Some(columns);
        }
        Self { tables, ..target }
    }
}

/// Reads `[TOP (n) [PERCENT]] [INTO | FROM] name`, which follows a write's verb.
fn read_written_name(lexer: &mut Lexer<'_>) -> String {
    let mut depth = 0;
    while let Some(token) = lexer.next_code() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 && !token.is_any(&["top", ")", "percent", "into", "from"]) {
            return read_dotted_name(token, lexer);
        }
    }
    String::new()
}

fn read_dotted_name(first: Token<'_>, lexer: &mut Lexer<'_>) -> String {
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

/// Gives the name that comes next, after any AS. It may be a keyword, which no write can have for its target.
fn peek_alias(mut ahead: Lexer<'_>) -> String {
    let next = ahead
        .next_code()
        .filter(|next| !next.is("as"))
        .or_else(|| ahead.next_code());
    next.map(|token| normalize(token.text)).unwrap_or_default()
}

/// Whether `=` or an operator such as `+=` comes next.
fn is_assigned(mut ahead: Lexer<'_>) -> bool {
    let next = ahead
        .next_code()
        .filter(|next| !next.is_any(&["+", "-", "*", "/", "%", "&", "|", "^"]));
    next.or_else(|| ahead.next_code())
        .is_some_and(|next| next.is("="))
}

fn unquote(name: &str) -> String {
    let inside = |open: char, close: char| name.strip_prefix(open)?.strip_suffix(close);
    match (inside('[', ']'), inside('"', '"')) {
        (Some(name), _) => name.replace("]]", "]"),
        (_, Some(name)) => name.replace("\"\"", "\""),
        _ => name.to_owned(),
    }
}

fn normalize(name: &str) -> String {
    unquote(name).trim_end().to_lowercase()
}
