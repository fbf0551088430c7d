//! A statement's tokens in a list, with each bracket paired.

use std::ops::Range;

use super::Path;
use crate::error::{Error, Result};
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::lexer::{Kind, Lexer, Token};
use crate::query::name::{spelling, strip_accents};

/// Enough for the longest list of parameters. It costs about 4 MB.
const MOST_TOKENS: usize = 100_000;
const DEEPEST: usize = 100;
/// The words that lead to a table. They are keywords wherever they stand, even after a dot.
const LEADING_WORDS: &[&str] = &["from", "join", "table", "apply", "straight_join"];

/// The tokens of one statement, without its comments.
pub struct Tokens<'a> {
    pub dialect: Dialect,
    pub sql: &'a str,
    list: Vec<Token<'a>>,
    /// For each token the position just past it, or past its partner if it opens a bracket.
    ends: Vec<usize>,
}

impl<'a> Tokens<'a> {
    pub fn new(dialect: Dialect, sql: &'a str) -> Result<Self> {
        let mut tokens = Self {
            dialect,
            sql,
            list: Vec::new(),
            ends: Vec::new(),
        };
        let mut open = Vec::new();
        let mut lexer = Lexer::new(dialect, sql);
        while let Some(token) = lexer.next_code() {
            let at = tokens.count();
            tokens.list.push(token);
            tokens.ends.push(at + 1);
            if token.is_any(&["(", "["]) {
                open.push(at);
            } else if token.is_any(&[")", "]"]) {
                let opener = open.pop().ok_or_else(|| tokens.refuse(at))?;
                tokens.ends[opener] = at + 1;
            } else if is_doubtful(token) || (dialect == Oracle && token.is("@")) {
                // Before a link's `@` stands the name of another database's table.
                return Err(tokens.refuse(at));
            }
            if at >= MOST_TOKENS || open.len() > DEEPEST {
                return Err(Error::refused(format!(
                    "under access rules a statement has at most {MOST_TOKENS} tokens, nested {DEEPEST} deep"
                )));
            }
        }
        match open.pop() {
            Some(opener) => Err(tokens.refuse(opener)),
            None => Ok(tokens),
        }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// Beyond either end there is [`Token::NONE`].
    pub fn get(&self, at: usize) -> Token<'a> {
        self.list.get(at).copied().unwrap_or(Token::NONE)
    }

    /// The token that stands `distance` places before `at`.
    pub fn before(&self, at: usize, distance: usize) -> Token<'a> {
        self.get(at.wrapping_sub(distance))
    }

    /// The position of the next token at the same depth.
    pub fn skip(&self, at: usize) -> usize {
        self.ends.get(at).copied().unwrap_or(at + 1)
    }

    /// The positions in a range that are not inside any of its brackets.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(range.start), |&at| Some(self.skip(at)))
            .take_while(move |&at| at < range.end && !self.get(at).is_any(&[")", "]"]))
    }

    /// The offsets in the text of a range of tokens. Those of an empty range are just past the token before it.
    pub fn find_bytes(&self, span: &Range<usize>) -> Range<usize> {
        let end = self.before(span.end, 1).end();
        if span.is_empty() {
            return end..end;
        }
        self.get(span.start).start..end
    }

    pub fn text(&self, span: &Range<usize>) -> &'a str {
        &self.sql[self.find_bytes(span)]
    }

    pub fn is_word(&self, at: usize) -> bool {
        self.get(at).kind == Kind::Word
    }

    /// Whether this is one of the words, and stands where the engine cannot take it for a name.
    pub fn is_keyword(&self, at: usize, words: &[&str]) -> bool {
        let previous = self.before(at, 1);
        let is_label = self.dialect == Postgres && previous.is("as") && !self.before(at, 2).is(".");
        self.get(at).is_any(words) && !previous.is(".") && !is_label
    }

    pub fn is_reserved(&self, at: usize) -> bool {
        self.is_word(at) && self.dialect.is_reserved(self.get(at).text)
    }

    /// Whether a token can be a name where nothing but a name can stand. SQLite takes a string for one there.
    pub fn can_be_name(&self, at: usize) -> bool {
        let token = self.get(at);
        match self.dialect {
            Sqlite => token.is_name() || token.text.starts_with('\''),
            MySql => token.is_name() || token.text.starts_with('"'),
            _ => token.is_name(),
        }
    }

    /// A name as the engine looks it up.
    pub fn spell(&self, at: usize) -> String {
        let token = self.get(at);
        match (token.kind, self.dialect) {
            (Kind::Word, Postgres) => token.text.to_ascii_lowercase(),
            (Kind::Word, Oracle | Firebird) => token.text.to_uppercase(),
            _ => spelling(token).into_owned(),
        }
    }

    /// Reads the dotted name that starts here.
    pub fn read_path(&self, start: usize) -> Path {
        let mut parts = vec![self.spell(start)];
        let mut at = start + 1;
        while self.get(at).is(".") {
            let part = self.get(at + 1);
            if part.is(".") && self.dialect == TSql {
                parts.push(String::new());
                at += 1;
            } else if part.is("*") || (self.can_be_name(at + 1) && !part.is_any(LEADING_WORDS)) {
                parts.push(self.spell(at + 1));
                at += 2;
            } else {
                break;
            }
        }
        Path {
            parts,
            span: start..at,
        }
    }

    /// Refuses a token that the rules cannot account for.
    pub fn refuse(&self, at: usize) -> Error {
        Error::refused(format!(
            "the access rules cannot follow the statement at `{:.48}`. Write it in plain SQL, and put a name \
             that is also a keyword in quotes",
            self.get(at).text
        ))
    }
}

/// Folds a name so that all spellings which an engine may take for the same are equal.
pub fn to_key(name: &str) -> String {
    let name = name.trim_end();
    if name.is_ascii() {
        return name.to_ascii_uppercase();
    }
    strip_accents(name.chars().flat_map(char::to_uppercase))
}

/// Oracle knows a keyword in full-width letters, and others may fold a dotless i.
fn is_doubtful(token: Token<'_>) -> bool {
    let looks_like = |word: &&str| to_key(token.text).eq_ignore_ascii_case(word);
    match token.kind {
        Kind::Unreadable(_) => true,
        Kind::Word => !token.text.is_ascii() && LEADING_WORDS.iter().any(looks_like),
        _ => false,
    }
}
