//! `blocked_keywords`: the operator's own refusals, beside the guard's.

use super::Dialect::{self, MySql, Postgres, Sqlite, TSql};
use super::lexer::{Kind, Lexer, Token};
use super::name::{spelling, strip_accents};
use super::turkish::to_capital;
use crate::error::{Error, Result};
use crate::pattern;

/// PostgreSQL drops the rest of a longer name.
const POSTGRES_NAME_BYTES: usize = 63;

/// Refuses a listed word or pattern however the engine lets it be spelled. An entry may be several, as `hr.pay` is.
pub fn refuse_blocked(dialect: Dialect, sql: &str, keywords: &[String]) -> Result<()> {
    if keywords.is_empty() {
        return Ok(());
    }
    let mut entries: Vec<_> = keywords
        .iter()
        .map(|keyword| Entry::new(dialect, keyword))
        .collect();
    let mut words = Words {
        dialect,
        sql,
        at: 0,
        previous: Token::NONE,
        in_names: false,
        outer: Vec::new(),
    };
    while let Some(word) = words.next_word() {
        if let Some(index) = entries.iter_mut().position(|entry| entry.advance(&word)) {
            return Err(refusal(&keywords[index]));
        }
    }
    Ok(())
}

pub(super) fn refusal(keyword: &str) -> Error {
    Error::refused(format!(
        "`{:.64}` is one of this source's blocked_keywords. Write the query without it",
        keyword.trim()
    ))
}

/// One token, in the form in which it is compared. A value has no text.
#[derive(Default)]
struct Word {
    text: String,
    /// On SQL Server, the text without the characters to which a collation may give no weight.
    ascii: Option<String>,
    is_name: bool,
}

/// One of the keywords, and how much of it the latest words have matched.
struct Entry {
    /// The whole keyword as one name, for `[Order Lines]`.
    whole: String,
    parts: Vec<String>,
    /// For each part, whether the latest words match the parts up to it.
    matched: Vec<bool>,
}

impl Entry {
    fn new(dialect: Dialect, keyword: &str) -> Self {
        let joins = |token: Token| matches!(token.kind, Kind::Word | Kind::Number) || token.is("*");
        let mut parts: Vec<String> = Vec::new();
        let mut previous = Token::NONE;
        for token in Lexer::new(dialect, keyword) {
            let text = normalize(dialect, &spelling(token));
            match (parts.last_mut(), text.strip_prefix('.')) {
                // The lexer takes the start of `.2024_pay` for a number.
                (_, Some(digits)) if token.kind == Kind::Number => {
                    parts.extend([".".into(), digits.into()])
                }
                (Some(part), _)
                    if joins(previous) && joins(token) && previous.end() == token.start =>
                {
                    *part += &text;
                }
                _ => parts.push(text),
            }
            previous = token;
        }
        Self {
            whole: normalize(dialect, keyword.trim()),
            matched: vec![false; parts.len()],
            parts,
        }
    }

    /// Takes the query's next word, and says whether that completes the entry.
    fn advance(&mut self, word: &Word) -> bool {
        for index in (0..self.parts.len()).rev() {
            let part = &self.parts[index];
            // In `select *` and `count(*)` the star is the symbol.
            let is_symbol = part == "*" && index > 0 && self.parts[index - 1] != ".";
            let fits =
                !word.text.is_empty() && (*part == word.text || (!is_symbol && word.fits(part)));
            let follows_match = index == 0 || self.matched[index - 1];
            self.matched[index] = follows_match && fits;
        }
        self.matched.last() == Some(&true) || word.fits(&self.whole)
    }
}

impl Word {
    fn fits(&self, wanted: &str) -> bool {
        let mut spellings = [Some(&self.text), self.ascii.as_ref()]
            .into_iter()
            .flatten();
        self.is_name && spellings.any(|text| pattern::matches(wanted, text))
    }
}

/// Reads a query's tokens, and finds the names among those that look like something else.
struct Words<'a> {
    dialect: Dialect,
    sql: &'a str,
    at: usize,
    previous: Token<'a>,
    /// Within a list of tables or of columns, where SQLite takes a string for a name.
    in_names: bool,
    /// The value of `in_names` outside each open parenthesis.
    outer: Vec<bool>,
}

impl Words<'_> {
    fn next_word(&mut self) -> Option<Word> {
        let mut lexer = Lexer::at(self.dialect, self.sql, self.at);
        let mut token = lexer.next_code()?;
        if self.hides_name(token) {
            token = Token {
                kind: Kind::Symbol,
                text: &token.text[..1],
                ..token
            };
        }
        let is_name = match (token.kind, self.dialect) {
            (Kind::String, Sqlite) => self.is_sqlite_name(lexer.peek_code()),
            // A name under ANSI_QUOTES.
            (Kind::String, MySql) => token.text.starts_with('"'),
            _ => token.is_name(),
        };
        if self.dialect == Sqlite {
            self.follow_clause(token);
        }
        self.at = token.end();
        self.previous = token;
        if token.kind == Kind::String && !is_name {
            return Some(Word::default());
        }
        let text = normalize(self.dialect, &spelling(token));
        let ascii = (self.dialect == TSql && !text.is_ascii())
            .then(|| text.replace(|c: char| !c.is_ascii(), ""));
        Some(Word {
            text,
            ascii,
            is_name,
        })
    }

    /// Whether the first character is a token of its own, as in `a[1:wage]` and in MySQL's `hr.2024_pay`.
    fn hides_name(&self, token: Token) -> bool {
        let previous = self.previous;
        let follows_value = match previous.kind {
            Kind::Symbol => previous.is_any(&[")", "]", "["]),
            Kind::Word => !self.dialect.is_reserved(previous.text),
            _ => true,
        };
        match token.kind {
            Kind::Parameter => {
                token.text.starts_with(':') && follows_value && self.dialect != Sqlite
            }
            Kind::Number | Kind::Unreadable(_) => token.text.starts_with('.') && previous.is_name(),
            _ => false,
        }
    }

    fn is_sqlite_name(&self, next: Token) -> bool {
        const BEFORE_NAME: &[&str] =
            &[".", "in", "table", "view", "exists", "references", "column"];
        const BEFORE_LISTED_NAME: &[&str] = &[
            "from", "join", "into", "update", "set", ",", "(", "abort", "fail", "ignore",
            "replace", "rollback",
        ];
        next.is_any(&[".", "("])
            || self.previous.is_any(BEFORE_NAME)
            || (self.in_names && self.previous.is_any(BEFORE_LISTED_NAME))
    }

    fn follow_clause(&mut self, token: Token) {
        let previous = self.previous;
        if token.is("(") {
            self.outer.push(self.in_names);
            // After a table's name come the columns of an INSERT, or the arguments of a table function.
            let follows_table = previous.is_name() || previous.kind == Kind::String;
            self.in_names &= previous.is_any(&[",", "("]) || (follows_table && !previous.is("in"));
        } else if token.is(")") {
            self.in_names = self.outer.pop().unwrap_or_default();
        } else if token.is_any(&["join", "into", "update"])
            || (token.is("from") && !previous.is("distinct"))
        {
            self.in_names = true;
        } else if token.is_any(&[
            "select", "values", "where", "group", "having", "order", "limit",
        ]) {
            self.in_names = false;
        }
    }
}

/// Drops what the engine may ignore when it compares two names.
fn normalize(dialect: Dialect, name: &str) -> String {
    let name = if dialect == Postgres {
        &name[..name.floor_char_boundary(POSTGRES_NAME_BYTES)]
    } else {
        name
    };
    // SQL Server and Firebird ignore trailing spaces.
    let capitals = name.trim_end().chars().map(to_capital);
    if matches!(dialect, TSql | MySql) {
        strip_accents(capitals)
    } else {
        capitals.collect()
    }
}
