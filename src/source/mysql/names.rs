//! The names in a statement, and SQL that finds them in the catalog.

use std::collections::BTreeSet;

use data_encoding::HEXLOWER;

use crate::error::{Error, Result};
use crate::query::{Dialect, Lexer, Token, TokenKind};

/// The longest name that the server takes, in characters.
const MAX_NAME_LENGTH: usize = 64;
const MAX_NAMES: usize = 5000;

/// The different names in some SQL. Any of them may be a table's or a database's.
pub struct Names {
    tables: BTreeSet<String>,
    databases: BTreeSet<String>,
}

impl Names {
    pub fn parse<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Result<Self> {
        let mut names = BTreeSet::new();
        for name in tokens.filter_map(name).filter(|name| can_be_stored(name)) {
            names.insert(name);
            if names.len() > MAX_NAMES {
                return Err(Error::invalid(format!(
                    "the statement has over {MAX_NAMES} names; split it up"
                )));
            }
        }
        Ok(Self {
            databases: names.clone(),
            tables: names,
        })
    }

    /// The same tables, in the databases that these tokens name.
    pub fn in_databases<'a>(self, tokens: impl Iterator<Item = Token<'a>>) -> Result<Self> {
        Ok(Self {
            databases: Self::parse(tokens)?.databases,
            ..self
        })
    }

    /// A condition on a table of `information_schema`, with these columns, that passes what may be named here.
    pub fn filter(&self, schema_column: &str, name_column: &str) -> String {
        let databases = format_list_tail(&self.databases);
        let tables = format_list_tail(&self.tables);
        format!("{schema_column} IN (DATABASE(){databases}) AND {name_column} IN (NULL{tables})")
    }
}

/// Writes each name after a comma, to continue an IN list.
fn format_list_tail(names: &BTreeSet<String>) -> String {
    // A server may fold the names of tables to lower case.
    let spellings: BTreeSet<_> = names
        .iter()
        .flat_map(|name| [name.clone(), name.to_lowercase()])
        .collect();
    spellings
        .iter()
        .map(|name| format!(", {}", to_literal(name)))
        .collect()
}

/// The tokens that are no comments.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    Lexer::new(Dialect::MySql, sql).filter(|token| token.kind != TokenKind::Comment)
}

/// What a word or a quoted name spells.
pub fn name(token: Token<'_>) -> Option<String> {
    match token.kind {
        TokenKind::Word => Some(token.text.to_owned()),
        TokenKind::QuotedName => Some(token.text.get(1..token.text.len() - 1)?.replace("``", "`")),
        _ => None,
    }
}

pub fn lower_name(token: Token<'_>) -> Option<String> {
    name(token).map(|name| name.to_lowercase())
}

/// Whether the statement has one of these names, quoted or not. `wanted` is in lower case.
pub fn mentions(sql: &str, wanted: &[&str]) -> bool {
    tokens(sql)
        .filter_map(name)
        .any(|name| wanted.contains(&name.to_lowercase().as_str()))
}

pub fn starts_with(sql: &str, words: &[&str]) -> bool {
    tokens(sql).next().is_some_and(|token| token.is_any(words))
}

/// A name as a string that reads the same under every `sql_mode`.
pub fn to_literal(name: &str) -> String {
    let name = if can_be_stored(name) { name } else { "" };
    format!("_utf8 x'{}'", HEXLOWER.encode(name.as_bytes()))
}

/// The catalog's own character set ends at U+FFFF.
fn can_be_stored(name: &str) -> bool {
    name.chars().count() <= MAX_NAME_LENGTH && name.chars().all(|letter| letter <= '\u{ffff}')
}
