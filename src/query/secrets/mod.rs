//! Keeps stored credentials out of the catalogs that have everyday uses too.
//!
//! Each such catalog is replaced by a subquery that leaves the secrets out. That happens before the query's own
//! expressions see a row, so no function or error message can bring one back. Catalogs that hold little else are
//! refused by the guard.

mod clauses;
pub mod mysql;
pub mod postgres;

use std::ops::Range;

use self::clauses::{Clauses, Cte, stored_name};
use super::Dialect::{self, MySql, Postgres};
use super::lexer::{Lexer, Token};
use super::name::Name;

/// `sql` has passed the guard.
pub fn hide(dialect: Dialect, sql: String) -> String {
    match dialect {
        Postgres => postgres::show_all(&sql)
            .unwrap_or_else(|| replace_catalogs(dialect, sql, postgres::subquery)),
        MySql => mysql::show_variables(replace_catalogs(dialect, sql, mysql::subquery)),
        _ => sql,
    }
}

/// A name in the query that may be a catalog's.
pub struct Mention<'a> {
    schema: Option<Name>,
    name: Name,
    /// As written, with its schema.
    path: &'a str,
}

/// A part of the query, and what takes its place.
struct Edit<'a> {
    span: Range<usize>,
    text: String,
    /// Set if the text is a subquery.
    table: Option<Table<'a>>,
}

struct Table<'a> {
    name: Token<'a>,
    has_schema: bool,
    has_alias: bool,
    /// As in `TABLE name`.
    is_whole_query: bool,
}

fn replace_catalogs(
    dialect: Dialect,
    sql: String,
    subquery: fn(&Mention) -> Option<String>,
) -> String {
    let mut lexer = Lexer::new(dialect, &sql);
    let mut clauses = Clauses::new();
    let mut edits = Vec::new();
    // Until its first parenthesis, a SHOW or a DESCRIBE names a table without reading it.
    let mut describes = false;
    while let Some(first) = lexer.next_code() {
        describes |= clauses.seen[0].text.is_empty() && first.is_any(&["show", "describe", "desc"]);
        describes &= !first.is_any(&["(", "select"]);
        if describes || !is_name(first) {
            clauses.pass(first, false);
            continue;
        }
        let [last, qualifier, outer] = read_path(first, &mut lexer);
        let is_dotted = last != first;
        let stand_in = |schema: Token, name: Token| {
            subquery(&Mention {
                schema: is_name(schema).then(|| Name::of(dialect, schema)),
                name: Name::of(dialect, name),
                path: &sql[first.start..name.end()],
            })
        };
        if let Some(text) = stand_in(qualifier, last) {
            let next = peek(&lexer);
            // MySQL's catalogs count only with their schema, which leaves no doubt.
            if dialect == MySql || clauses.can_be_table(next) {
                edits.push(replace_table(
                    dialect,
                    first,
                    last,
                    clauses.seen,
                    lexer.clone(),
                    text,
                ));
            } else if !is_dotted && clauses.names_cte(next) {
                clauses.add_cte(last);
                edits.push(Edit {
                    span: last.start..last.end(),
                    text: cte_name(last),
                    table: None,
                });
            }
        } else if is_name(outer) && stand_in(outer, qualifier).is_some() {
            // In `schema.catalog.column`, the catalog is now a subquery, which has no schema.
            edits.push(Edit {
                span: first.start..qualifier.start,
                text: " ".into(),
                table: None,
            });
        }
        clauses.pass(last, is_dotted);
    }
    if edits.is_empty() {
        return sql;
    }
    apply(&sql, edits, &clauses.into_ctes())
}

/// Takes in what only a table can have around it: `TABLE`, `ONLY`, `ONLY (…)` and a final `*`.
fn replace_table<'a>(
    dialect: Dialect,
    first: Token,
    name: Token<'a>,
    seen: [Token; 3],
    mut ahead: Lexer,
    text: String,
) -> Edit<'a> {
    let mut span = first.start..name.end();
    let is_enclosed = seen[0].is("(") && seen[1].is("only") && peek(&ahead).is(")");
    if is_enclosed || (dialect == Postgres && peek(&ahead).is("*")) {
        span.end = ahead.next_code().map_or(span.end, |token| token.end());
    }
    let mut before = &seen[usize::from(is_enclosed)..];
    if before[0].is("only") {
        span.start = before[0].start;
        before = &before[1..];
    }
    let is_whole_query = before[0].is("table");
    if is_whole_query {
        span.start = before[0].start;
    }
    let next = peek(&ahead);
    let has_alias = next.is("as") || (is_name(next) && !dialect.is_reserved(next.text));
    let table = Table {
        name,
        has_schema: first != name,
        has_alias,
        is_whole_query,
    };
    Edit {
        span,
        text: format!("({text})"),
        table: Some(table),
    }
}

fn apply(sql: &str, edits: Vec<Edit>, ctes: &[Cte]) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for Edit { span, text, table } in edits {
        result += sql.get(copied..span.start).unwrap_or_default();
        copied = span.end;
        let Some(Table {
            name,
            has_schema,
            has_alias,
            is_whole_query,
        }) = table
        else {
            result += &text;
            continue;
        };
        let stored = stored_name(name);
        let is_cte = !has_schema
            && ctes
                .iter()
                .any(|cte| cte.scope.contains(&name.start) && cte.name == stored);
        result += if is_whole_query { "SELECT * FROM " } else { "" };
        result += &if is_cte { cte_name(name) } else { text };
        result.extend([" ", if has_alias { "" } else { name.text }, " "]);
    }
    result + &sql[copied..]
}

/// A CTE with a catalog's name gets another. If its scope is misjudged, the query then fails and reads no catalog.
fn cte_name(name: Token) -> String {
    format!(" \"{} (CTE)\"", stored_name(name).replace('"', ""))
}

/// Moves past a dotted name. Returns its last three parts, the last one first.
fn read_path<'a>(first: Token<'a>, lexer: &mut Lexer<'a>) -> [Token<'a>; 3] {
    let mut parts = [first, Token::NONE, Token::NONE];
    loop {
        let mut ahead = lexer.clone();
        let part = ahead
            .next_code()
            .filter(|dot| dot.is("."))
            .and_then(|_| ahead.next_code());
        let Some(part) = part.filter(|part| is_name(*part) || part.is("*")) else {
            return parts;
        };
        parts = [part, parts[0], parts[1]];
        *lexer = ahead;
    }
}

/// Only MySQL has strings in double quotes, and they are names under ANSI_QUOTES.
fn is_name(token: Token) -> bool {
    token.is_name() || token.text.starts_with('"')
}

fn peek<'a>(lexer: &Lexer<'a>) -> Token<'a> {
    lexer.clone().next_code().unwrap_or(Token::NONE)
}
