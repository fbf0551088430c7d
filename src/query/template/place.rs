//! Tells from the tokens around a placeholder what may stand there.

use std::ops::Range;

use super::placeholder::{FILLER, Placeholder};
use super::value::InputType;
use crate::query::Dialect::{self, Firebird, MySql, Postgres, TSql};
use crate::query::lexer::{Kind, Lexer, Token};

/// Words that need not be reserved, and after which an expression goes on.
const OPERATOR_WORDS: &[&str] = &[
    "by",
    "interval",
    "zone",
    "date",
    "time",
    "timestamp",
    "nulls",
    "over",
    "glob",
    "regexp",
    "match",
    "escape",
    "containing",
    "starting",
    "between",
];
const AFTER_ORDER: &[&str] = &[
    "limit",
    "offset",
    "fetch",
    "for",
    "option",
    "union",
    "except",
    "intersect",
    "rows",
    "range",
    "groups",
];

/// What a token with a placeholder stands for, which decides how a value is checked and written there.
#[derive(PartialEq, Eq)]
pub enum Place {
    /// A token without a placeholder.
    Fixed,
    /// A whole literal or number.
    Value,
    /// In LIMIT, TOP, OFFSET or the like.
    Count,
    /// ASC or DESC.
    Direction,
    /// A bare name, or part of one. A sort key may be a column's number.
    Name {
        is_sort_key: bool,
    },
    QuotedName,
    /// Inside a string in ordinary quotes.
    Literal {
        quote: char,
        has_backslashes: bool,
    },
    /// `$$...$$` or `q'[...]'`.
    RawLiteral {
        body: Range<usize>,
        prefix: &'static str,
    },
}

/// What the tokens so far say about the next one.
pub struct Context<'a> {
    dialect: Dialect,
    earlier: Token<'a>,
    previous: Token<'a>,
    /// The innermost open parenthesis, or the statement itself.
    level: Level,
    outer: Vec<Level>,
}

/// The statement, or one pair of parentheses in it.
#[derive(Clone, Copy, Default)]
struct Level {
    has_select: bool,
    /// In ORDER BY, GROUP BY or PARTITION BY.
    in_keys: bool,
    counting: Counting,
}

/// Whether the next operand is a row count, and how far that count goes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Counting {
    #[default]
    No,
    /// After TOP, where the select list follows the count directly.
    OneOperand,
    /// After LIMIT or the like, where the count may be a calculation.
    Arithmetic,
}

impl<'a> Context<'a> {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            earlier: Token::NONE,
            previous: Token::NONE,
            level: Level::default(),
            outer: Vec::new(),
        }
    }

    /// `kind` is the type of the first placeholder. The error continues a sentence that starts with the placeholder.
    pub fn find_place(
        &self,
        token: Token,
        next: Token,
        placeholders: &[Placeholder],
        kind: InputType,
    ) -> Result<Place, &'static str> {
        let fills_token = |quotes: &str| matches!(placeholders, [only] if only.span.len() + quotes.len() == token.text.len());
        let counts = self.level.counting != Counting::No;
        Ok(match token.kind {
            Kind::String if counts && fills_token("''") => Place::Count,
            Kind::String => self.find_literal_place(token, placeholders)?,
            Kind::QuotedName if !token.text.starts_with(['u', 'U']) => Place::QuotedName,
            Kind::Word if !fills_token("") => Place::Name { is_sort_key: false },
            Kind::Word if counts => Place::Count,
            Kind::Word => self.find_bare_place(next, kind),
            _ => {
                return Err(
                    "is part of a parameter, a variable or a U& name. Put a space before it",
                );
            }
        })
    }

    /// Moves past a token that is not a comment.
    pub fn advance(&mut self, token: Token<'a>, next: Token, placeholders: &[Placeholder]) {
        let counting = self.level.counting;
        let is_operand = !placeholders.is_empty() || token.kind == Kind::Number;
        let goes_on = counting == Counting::Arithmetic
            && (is_operand || token.is_any(&["(", "+", "-", "*", "/", "%", ",", "to"]));
        if !goes_on {
            self.level.counting = self.opens_count(token, next);
        }
        if token.is("(") {
            let counting = if counting == Counting::No {
                counting
            } else {
                Counting::Arithmetic
            };
            let inner = Level {
                counting,
                ..Level::default()
            };
            self.outer.push(std::mem::replace(&mut self.level, inner));
        } else if token.is(")") {
            self.level = self.outer.pop().unwrap_or_default();
        } else if token.is("select") {
            self.level = Level {
                has_select: true,
                ..Level::default()
            };
        } else if token.is("by") && self.previous.is_any(&["order", "group", "partition"]) {
            self.level.in_keys = true;
        } else if (token.is_any(AFTER_ORDER) || token.is("having")) && self.follows_value() {
            self.level.in_keys = false;
        }
        self.earlier = self.previous;
        self.previous = token;
    }

    fn opens_count(&self, token: Token, next: Token) -> Counting {
        // A column called `limit` is followed by an operator or a comma.
        if next.kind == Kind::Symbol && !next.is("(") {
            return Counting::No;
        }
        match self.dialect {
            _ if token.is_any(&["limit", "offset"]) || self.previous.is("fetch") => {
                Counting::Arithmetic
            }
            TSql if token.is("top") => Counting::OneOperand,
            Firebird if token.is("skip") || (token.is("first") && self.previous.is("select")) => {
                Counting::OneOperand
            }
            Firebird if token.is("rows") => Counting::Arithmetic,
            _ => Counting::No,
        }
    }

    /// CoreMCP pastes a string as it is, so templates use one for a name. As a literal it would quietly sort nothing.
    fn find_bare_place(&self, next: Token, kind: InputType) -> Place {
        let Self {
            earlier,
            previous,
            level,
            ..
        } = self;
        // The last test is for the end of the text, or another placeholder.
        let ends_key = next.is_any(&[
            ",", ")", ";", "asc", "desc", "nulls", "collate", "having", "order",
        ]) || next.is_any(AFTER_ORDER)
            || next.text.trim_start_matches(FILLER).is_empty();
        let in_key = level.in_keys && ends_key;
        let is_sort_key = in_key && previous.is_any(&["by", ","]);
        let is_table = previous.is("join")
            || (previous.is("from") && level.has_select && !earlier.is("distinct"));
        let needs_name = is_sort_key || is_table || previous.is(".") || next.is_any(&[".", "("]);
        match kind {
            InputType::Integer | InputType::Number | InputType::Date => Place::Value,
            _ if in_key && self.follows_value() && !earlier.is("interval") => Place::Direction,
            InputType::String if !needs_name => Place::Value,
            _ => Place::Name { is_sort_key },
        }
    }

    fn follows_value(&self) -> bool {
        let previous = self.previous;
        match previous.kind {
            Kind::Symbol => previous.is_any(&[")", "]"]),
            Kind::Word => {
                let is_column = self.earlier.is_any(&["by", ",", "."])
                    && previous.is_any(&["date", "time", "timestamp", "zone"]);
                let is_keyword =
                    previous.is_any(OPERATOR_WORDS) || self.dialect.is_reserved(previous.text);
                previous.is_any(&["end", "null", "asc", "desc"]) || is_column || !is_keyword
            }
            _ => true,
        }
    }

    fn find_literal_place(
        &self,
        token: Token,
        placeholders: &[Placeholder],
    ) -> Result<Place, &'static str> {
        let text = token.text;
        let raw = |opening: usize, closing: usize, prefix| {
            let body = token.start + opening..token.end() - closing;
            if placeholders.iter().all(|placeholder| {
                body.start <= placeholder.span.start && placeholder.span.end <= body.end
            }) {
                return Ok(Place::RawLiteral { body, prefix });
            }
            Err("is part of a literal's delimiter. Move it inside")
        };
        if let Some(tag) = text.strip_prefix('$').and_then(|rest| rest.find('$')) {
            return raw(tag + 2, tag + 2, "");
        }
        let (prefix, quoted) = text.split_at(text.find(['\'', '"']).unwrap_or(0));
        let mut chars = quoted.chars();
        let quote = chars.next().unwrap_or('\'');
        let delimiter = chars.next().map_or(0, char::len_utf8);
        let has_backslashes = match &*prefix.to_ascii_lowercase() {
            "" | "n" => self.dialect == MySql,
            "e" => self.dialect == Postgres,
            "q" => return raw(2 + delimiter, delimiter + 1, ""),
            "nq" => return raw(3 + delimiter, delimiter + 1, "N"),
            _ => return Err("is inside an X'', B'' or U&'' literal. Use a plain one"),
        };
        // Closing the literal at the placeholder must give one whole literal.
        let is_inside = |placeholder: &Placeholder| {
            let closed = format!("{}{quote}", &text[..placeholder.span.start - token.start]);
            let first = Lexer::new(self.dialect, &closed).next();
            first.is_some_and(|first| first.kind == Kind::String && first.text == closed)
        };
        if placeholders.iter().all(is_inside) {
            return Ok(Place::Literal {
                quote,
                has_backslashes,
            });
        }
        Err(
            "follows a backslash, or lies between two parts of a literal. Double the backslash, or move it",
        )
    }
}
