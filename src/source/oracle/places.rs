//! Finds the type of the column that a placeholder or a literal meets.
//!
//! Oracle does not describe parameters. So the column is read off the statement where that is plain, as in
//! `code = :1` or an INSERT with a list of columns, and its type comes from the catalog.

use std::collections::BTreeSet;

use oracledb::ToDbValue;

use super::session::{Session, texts};
use crate::error::Result;
use crate::query::{Clearance, Defined, Dialect, Lexer, Token, TokenKind};

/// The most that Oracle takes after IN.
const MAX_NAMES: usize = 1000;
const COMPARISONS: &[&str] = &["=", "<", ">", "in", "between"];

/// A placeholder or a literal in a statement, with the types that it may meet.
pub struct Place {
    /// The position of its token.
    pub at: usize,
    /// Where the value is in the statement.
    pub span: std::ops::Range<usize>,
    /// Whether its column was found.
    pub is_known: bool,
    /// The types of that column, since tables may share its name. Otherwise, those of all columns in the statement.
    pub types: Vec<String>,
}

/// Gives a place for each token that `is_wanted`, in order. With none, the catalog is not asked.
pub fn find(
    session: &Session,
    sql: &str,
    tokens: &[Token<'_>],
    clearance: Option<&Clearance>,
    is_wanted: impl Fn(&Token<'_>) -> bool,
) -> Result<Vec<Place>> {
    if !tokens.iter().any(&is_wanted) {
        return Ok(Vec::new());
    }
    let names = tokens.iter().filter(|token| token.is_name());
    let names: BTreeSet<_> = names.map(stored_name).collect();
    let mut columns = match clearance {
        // The catalog would give the types of hidden columns too.
        Some(clearance) => clearance.column_types.clone(),
        None => fetch_named_columns(session, &names)?,
    };
    columns.retain(|(name, _)| names.contains(name));
    for (_, data_type) in &mut columns {
        data_type.truncate(data_type.find([' ', '(']).unwrap_or(data_type.len()));
    }
    let all_types: BTreeSet<_> = columns
        .iter()
        .map(|(_, data_type)| data_type.clone())
        .collect();
    let inserted = find_inserted_columns(tokens);
    let defined = Defined::of(Dialect::Oracle, sql);
    let mut places = Vec::new();
    for (at, token) in tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| is_wanted(token))
    {
        let column = find_column(tokens, at, &inserted, &defined).map(stored_name);
        let of_column = columns
            .iter()
            .filter(|(name, _)| Some(name) == column.as_ref());
        let types: Vec<_> = of_column.map(|(_, data_type)| data_type.clone()).collect();
        let is_known = !types.is_empty();
        let types = if is_known {
            types
        } else {
            all_types.iter().cloned().collect()
        };
        places.push(Place {
            at,
            span: token.start..token.end(),
            is_known,
            types,
        });
    }
    Ok(places)
}

/// Splits a statement into tokens, without its comments.
pub fn tokenize(sql: &str) -> Vec<Token<'_>> {
    Lexer::new(Dialect::Oracle, sql)
        .filter(|token| token.kind != TokenKind::Comment)
        .collect()
}

/// A name as the catalog has it.
pub fn stored_name(token: &Token<'_>) -> String {
    match token.kind {
        TokenKind::QuotedName => token.text.trim_matches('"').to_owned(),
        _ => token.text.to_uppercase(),
    }
}

pub fn is_placeholder(token: &Token<'_>) -> bool {
    placeholder_number(token).is_some()
}

pub fn placeholder_number(token: &Token<'_>) -> Option<usize> {
    token.text.strip_prefix(':')?.parse().ok()
}

/// Gives each column whose name is in the statement along with its table's, and its type.
fn fetch_named_columns(
    session: &Session,
    names: &BTreeSet<String>,
) -> Result<Vec<(String, String)>> {
    let mut binds: Vec<Box<dyn ToDbValue>> = Vec::new();
    // Each list in the query has placeholders of its own.
    let mut bind_names = || {
        let placeholders = names.iter().take(MAX_NAMES).map(|name| {
            binds.push(Box::new(name.clone()));
            format!(":{}", binds.len())
        });
        placeholders.collect::<Vec<_>>().join(", ")
    };
    let columns = bind_names();
    let tables = bind_names();
    let aliased_columns = bind_names();
    let synonyms = bind_names();
    let sql = format!(
        "SELECT column_name, data_type FROM all_tab_columns WHERE column_name IN ({columns}) AND table_name IN ({tables})
         UNION
         SELECT c.column_name, c.data_type FROM all_synonyms s
         JOIN all_tab_columns c ON c.owner = s.table_owner AND c.table_name = s.table_name
         WHERE c.column_name IN ({aliased_columns}) AND s.synonym_name IN ({synonyms})"
    );
    let rows = session.rows(&sql, &binds)?.map(|row| {
        let [name, data_type] = texts(&row?).map(Option::unwrap_or_default);
        Ok((name, data_type))
    });
    rows.collect()
}

/// Finds the column that the value at token `at` meets.
///
/// A name that the statement defines gives `None`, since its type is not that of a stored column of the same name.
fn find_column<'a>(
    tokens: &'a [Token<'a>],
    at: usize,
    inserted: &[(usize, &'a Token<'a>)],
    defined: &Defined,
) -> Option<&'a Token<'a>> {
    // As part of a sum or a longer text, the value need not have the column's type.
    let is_operator = |token: &Token<'_>| token.is_any(&["+", "-", "*", "/", "|"]);
    let before = &tokens[..at];
    let after = &tokens[at + 1..];
    if before.last().is_some_and(is_operator) || after.first().is_some_and(is_operator) {
        return None;
    }
    let inserted = inserted
        .iter()
        .find(|(position, _)| *position == at)
        .map(|(_, column)| *column);
    let is_stored = |column: &&Token<'_>| {
        !defined.has_column(&stored_name(column).to_lowercase(), column.start)
    };
    inserted.or_else(|| {
        find_column_before(before)
            .or_else(|| find_column_after(after))
            .filter(is_stored)
    })
}

/// Finds the column in `code = :1`, `code NOT IN (:1, :2)` or `day BETWEEN :1 AND :2`.
fn find_column_before<'a>(before: &'a [Token<'a>]) -> Option<&'a Token<'a>> {
    let before = match before {
        [.., between, _, and] if between.is("between") && and.is("and") => {
            &before[..before.len() - 2]
        }
        _ => before,
    };
    let is_link = |token: &&Token<'_>| {
        is_placeholder(token)
            || token.kind == TokenKind::String
            || token.is_any(COMPARISONS)
            || token.is_any(&["!", "^", "(", ",", "not"])
    };
    let links = before.iter().rev().take_while(is_link).count();
    let (rest, links) = before.split_at(before.len() - links);
    let operator = links
        .iter()
        .find(|token| !token.is_any(&["!", "^", "not"]))?;
    let is_listed = operator.is("in") || !links.iter().any(|token| token.is(","));
    rest.last()
        .filter(|token| token.is_name() && operator.is_any(COMPARISONS) && is_listed)
}

/// Finds the column in `:1 = t.code`.
fn find_column_after<'a>(after: &'a [Token<'a>]) -> Option<&'a Token<'a>> {
    let operators = after
        .iter()
        .take_while(|token| token.is_any(&["=", "<", ">", "!", "^"]))
        .count();
    let mut rest = after.get(operators..).filter(|_| operators > 0)?;
    while let [_, dot, further @ ..] = rest
        && dot.is(".")
    {
        rest = further;
    }
    let is_call = rest.get(1).is_some_and(|token| token.is("("));
    rest.first().filter(|token| token.is_name() && !is_call)
}

/// For `(a, b) VALUES (:1, :2)`: the position of each token that is a whole value, and its column.
fn find_inserted_columns<'a>(tokens: &'a [Token<'a>]) -> Vec<(usize, &'a Token<'a>)> {
    let mut found = Vec::new();
    for values in (1..tokens.len()).filter(|&at| tokens[at].is("values") && tokens[at - 1].is(")"))
    {
        let list = tokens[..values - 1]
            .rsplit(|token| token.is("("))
            .next()
            .unwrap_or_default();
        let mut columns = list.split(|token| token.is(",")).map(<[_]>::last);
        let mut column = columns.next().flatten();
        let mut depth = 0;
        for (at, token) in tokens.iter().enumerate().skip(values + 1) {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            let stands_alone = tokens[at - 1].is_any(&["(", ","])
                && tokens
                    .get(at + 1)
                    .is_some_and(|next| next.is_any(&[",", ")"]));
            match depth {
                ..=0 => break,
                1 if token.is(",") => column = columns.next().flatten(),
                1 if stands_alone => found.extend(column.map(|column| (at, column))),
                _ => {}
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_named_only_where_it_plainly_meets_the_value() {
        for (sql, expected) in [
            (
                "WHERE t.a = :1 AND :2 <> s.t.b AND c NOT IN (:3, :4)",
                "a b c c",
            ),
            ("WHERE d NOT BETWEEN :1 AND :2 AND :3 IS NULL", "d d -"),
            (
                "WHERE TO_CHAR(d) = :1 AND d = TO_DATE(:2, :3) AND :4 = f(d) AND d + :5 > e",
                "- - - - -",
            ),
            ("SELECT DECODE(a, :1, :2), a, :3", "- - -"),
            (
                "INSERT INTO t (a, b, c, d) VALUES (:1, f(:2, :3), :4 || 'x', :5)",
                "a - - - d",
            ),
            (
                "SELECT * FROM (SELECT f(a) AS a, f(b) b, t.c, d FROM t) WHERE a = :1 AND b = :2 AND c = :3",
                "- - c",
            ),
            (
                "WITH w (a) AS (SELECT f(a) FROM t WHERE b = :1) SELECT * FROM w WHERE :2 = w.a",
                "b -",
            ),
            (
                "SELECT * FROM XMLTABLE('/r' PASSING x COLUMNS a CHAR, b CHAR) WHERE a = :1 AND b = :2",
                "- -",
            ),
            (
                "SELECT * FROM t PIVOT (MAX(x) FOR k IN (1 AS a, 2 b)) WHERE a = :1 AND b = :2 AND c = :3",
                "- - c",
            ),
            (
                "SELECT * FROM t UNPIVOT (a FOR b IN (x, y)) WHERE a = :1 AND b = :2 AND c = :3",
                "- - c",
            ),
            (
                "MERGE INTO t USING (SELECT 1 a FROM u) ON (1 = 0) WHEN NOT MATCHED THEN INSERT (a) VALUES (:1)",
                "a",
            ),
        ] {
            let tokens = tokenize(sql);
            let inserted = find_inserted_columns(&tokens);
            let defined = Defined::of(Dialect::Oracle, sql);
            let columns = (0..tokens.len())
                .filter(|&at| is_placeholder(&tokens[at]))
                .map(|at| {
                    find_column(&tokens, at, &inserted, &defined).map_or("-", |column| column.text)
                });
            assert_eq!(columns.collect::<Vec<_>>().join(" "), expected, "{sql}");
        }
    }
}
