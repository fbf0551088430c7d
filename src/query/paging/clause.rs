//! Reads a paging clause, and tells it from a column that is called `limit` or `offset`.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::query::Dialect::TSql;
use crate::query::Value;
use crate::query::lexer::{Kind, Lexer, Token};

pub const SET_OPERATORS: &[&str] = &["union", "except", "intersect"];
/// The most that T-SQL can count.
pub const ALL_ROWS: u64 = i64::MAX as u64;
pub const ALL_ROWS_ON_2000: u64 = i32::MAX as u64;

/// A paging clause in any of its spellings: skip so many rows, then give so many.
#[derive(Clone)]
pub struct Page {
    /// Where the clause is, with the white space before it.
    pub place: Range<usize>,
    pub skip: u64,
    pub count: u64,
    /// Written as `OFFSET m ROWS [FETCH NEXT n ROWS ONLY]`.
    pub is_standard: bool,
}

/// A window on the tokens that are not comments.
#[derive(Clone)]
pub struct Tokens<'a> {
    pub earlier: Token<'a>,
    pub previous: Token<'a>,
    pub now: Token<'a>,
    lexer: Lexer<'a>,
    values: &'a [Value],
}

impl<'a> Tokens<'a> {
    pub fn new(sql: &'a str, at: usize, values: &'a [Value]) -> Self {
        let mut tokens = Self {
            earlier: Token::NONE,
            previous: Token::NONE,
            now: Token::NONE,
            lexer: Lexer::at(TSql, sql, at),
            values,
        };
        tokens.take();
        tokens
    }

    pub fn is_at_end(&self) -> bool {
        self.now.text.is_empty()
    }

    pub fn take(&mut self) -> Token<'a> {
        self.earlier = self.previous;
        self.previous = self.now;
        self.now = self.lexer.next_code().unwrap_or(Token::NONE);
        self.previous
    }

    /// Takes the token if it is one of these.
    pub fn skip(&mut self, words: &[&str]) -> bool {
        let found = self.now.is_any(words);
        if found {
            self.take();
        }
        found
    }

    pub fn peek(&self) -> Token<'a> {
        self.lexer.peek_code()
    }

    /// Whether a paging clause starts here.
    ///
    /// No name is ever followed by a value. A sign or a parenthesis is in doubt, except after a sort key.
    pub fn is_at_paging(&self, is_ordered: bool) -> bool {
        if self.now.is("fetch") {
            return self.peek().is_any(&["first", "next"]);
        }
        if !self.now.is_any(&["limit", "offset"]) || self.previous.is(".") {
            return false;
        }
        let next = self.peek();
        if !next.is_any(&["(", "-"]) {
            return matches!(next.kind, Kind::Number | Kind::Parameter)
                || next.is_any(&["all", "null"]);
        }
        let follows_value = match self.previous.kind {
            Kind::Symbol => self.previous.is(")"),
            Kind::Word => {
                self.previous.is_any(&["asc", "desc", "end", "null"])
                    || !TSql.is_reserved(self.previous.text)
            }
            _ => true,
        };
        let mut ahead = self.clone();
        ahead.take();
        follows_value && (is_ordered || (self.now.is("limit") && ahead.take_count().is_some()))
    }

    pub fn take_page(&mut self) -> Result<Page> {
        let start = self.previous.end();
        let mut skip = None;
        let mut count = None;
        let mut is_standard = false;
        loop {
            if count.is_none() && self.skip(&["limit"]) {
                is_standard = false;
                count = Some(if self.skip(&["all", "null"]) {
                    ALL_ROWS
                } else {
                    self.require_count()?
                });
                if skip.is_none() && self.skip(&[","]) {
                    // In `LIMIT m, n` the first number is the offset.
                    skip = count;
                    count = Some(self.require_count()?);
                }
            } else if skip.is_none() && self.skip(&["offset"]) {
                skip = Some(self.require_count()?);
                is_standard = self.skip(&["row", "rows"]) && count.is_none();
            } else if count.is_none() && self.skip(&["fetch"]) && self.skip(&["first", "next"]) {
                let has_count = !self.now.is_any(&["row", "rows"]);
                count = Some(if has_count { self.require_count()? } else { 1 });
                is_standard &= has_count;
                if !(self.skip(&["row", "rows"]) && self.skip(&["only"])) {
                    return Err(Error::invalid(
                        "SQL Server takes only FETCH FIRST n ROWS ONLY. \
                         For a share or for ties, write SELECT TOP n PERCENT or SELECT TOP n WITH TIES",
                    ));
                }
            } else if self.is_at_end() || self.now.is_any(&[")", "for", "option"]) {
                return Ok(Page {
                    place: start..self.previous.end(),
                    skip: skip.unwrap_or(0),
                    count: count.unwrap_or(ALL_ROWS),
                    is_standard,
                });
            } else if self.now.is_any(SET_OPERATORS) {
                return Err(Error::invalid(
                    "LIMIT or OFFSET stands before a UNION, EXCEPT or INTERSECT. Put its SELECT in parentheses",
                ));
            } else {
                return Err(unreadable_error());
            }
        }
    }

    /// Takes a whole number, written or bound, with or without parentheses.
    pub fn take_count(&mut self) -> Option<u64> {
        let is_enclosed = self.skip(&["("]);
        let token = self.take();
        let count = match token.kind {
            Kind::Number => parse_whole(token.text),
            Kind::Parameter => {
                let number: usize = token.text.strip_prefix("@P")?.parse().ok()?;
                match self.values.get(number.checked_sub(1)?)? {
                    Value::Integer(count) => u64::try_from(*count).ok(),
                    Value::Number(text) | Value::Text(text) => parse_whole(text.trim()),
                    _ => None,
                }
            }
            _ => None,
        };
        count.filter(|_| !is_enclosed || self.skip(&[")"]))
    }

    fn require_count(&mut self) -> Result<u64> {
        self.take_count().ok_or_else(unreadable_error)
    }
}

pub fn unreadable_error() -> Error {
    Error::invalid(
        "this LIMIT or OFFSET cannot be written for SQL Server. \
         End the query with LIMIT n or LIMIT n OFFSET m, each a whole number from 0 or a parameter that holds one",
    )
}

fn parse_whole(text: &str) -> Option<u64> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_whole.then(|| digits.parse().unwrap_or(ALL_ROWS).min(ALL_ROWS))
}
