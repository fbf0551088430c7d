//! Finds the column that each value of a statement is compared with or stored in.
//!
//! Neither MariaDB nor MySQL 5.7 tells what type a placeholder needs. This follows the plain forms only, and gives
//! no column for any other.

use std::iter::Peekable;
use std::ops::Range;

use super::names;
use crate::query::{Token, TokenKind, Value};

/// Functions whose result has the type of their one argument.
const TRANSPARENT: [&str; 8] = [
    "min",
    "max",
    "coalesce",
    "any_value",
    "lower",
    "upper",
    "trim",
    "rtrim",
];
const COMPARISONS: [&str; 4] = ["=", "<", ">", "!"];
const ARITHMETIC: [&str; 8] = ["+", "-", "*", "/", "%", "&", "^", "~"];
/// What follows CAST in the text that binding writes for a number with a fraction. An empty part is a number.
const DECIMAL_CAST: [&str; 10] = ["(", "?", "as", "decimal", "(", "", ",", "", ")", ")"];
const INSERT_WORDS: [&str; 7] = [
    "insert",
    "replace",
    "low_priority",
    "delayed",
    "high_priority",
    "ignore",
    "into",
];
/// The most columns that a table can have.
const MAX_COLUMNS: usize = 4096;

/// A placeholder or a string literal.
pub struct Place<'a> {
    pub span: Range<usize>,
    /// The placeholder's value. `None` for a literal.
    pub value: Option<&'a Value>,
    pub operand: Option<Operand<'a>>,
    /// Whether it is no part of a sum or a product.
    pub stands_alone: bool,
}

/// The column that a value meets.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Column {
        qualifier: Option<Token<'a>>,
        name: Token<'a>,
    },
    /// In an INSERT that lists no columns.
    Position { table: Token<'a>, index: usize },
}

/// How much of `column IN (…)`, or of another comparison, has been seen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Column,
    Operator,
    Between,
    List,
}

/// The places of a statement, in order.
struct Places<'a, Tokens: Iterator<Item = Token<'a>>> {
    tokens: Peekable<Tokens>,
    values: std::slice::Iter<'a, Value>,
    /// The last three tokens, the latest first.
    seen: [Token<'a>; 3],
    /// The column of a comparison that is under way.
    comparison: Option<(Operand<'a>, Stage)>,
    insert: Option<Insert<'a>>,
    depth: usize,
}

/// An INSERT with VALUES, while its rows last.
struct Insert<'a> {
    table: Token<'a>,
    columns: Vec<Token<'a>>,
    index: usize,
}

pub fn find_places<'a>(sql: &'a str, values: &'a [Value]) -> impl Iterator<Item = Place<'a>> {
    let mut tokens = names::tokens(sql).peekable();
    let mut after_head = tokens.clone();
    let insert = Insert::parse(&mut after_head);
    if insert.is_some() {
        tokens = after_head;
    }
    Places {
        tokens,
        values: values.iter(),
        seen: [Token::NONE; 3],
        comparison: None,
        insert,
        depth: 0,
    }
}

impl<'a, Tokens: Iterator<Item = Token<'a>> + Clone> Iterator for Places<'a, Tokens> {
    type Item = Place<'a>;

    fn next(&mut self) -> Option<Place<'a>> {
        loop {
            let token = self.tokens.next()?;
            let place = self.take_place(token);
            if place.is_none() {
                self.follow_comparison(token);
                self.follow_insert(token);
            }
            let [previous, earlier, _] = self.seen;
            self.seen = [token, previous, earlier];
            if place.is_some() {
                return place;
            }
        }
    }
}

impl<'a, Tokens: Iterator<Item = Token<'a>> + Clone> Places<'a, Tokens> {
    fn take_place(&mut self, token: Token<'a>) -> Option<Place<'a>> {
        let (end, value) = match token.kind {
            TokenKind::String => (token.end(), None),
            TokenKind::Positional => (token.end(), Some(self.values.next()?)),
            _ if token.is("cast") && self.is_decimal_cast() => {
                let last = self.tokens.nth(DECIMAL_CAST.len() - 1)?;
                (last.end(), self.values.next())
            }
            _ => return None,
        };
        let next = self.tokens.peek().copied().unwrap_or(Token::NONE);
        let [previous, ..] = self.seen;
        let stands_alone = !next.is_any(&ARITHMETIC) && !previous.is_any(&ARITHMETIC);
        let operand = self
            .take_compared_column()
            .or_else(|| self.find_inserted_column())
            .or_else(|| self.find_column_ahead());
        Some(Place {
            span: token.start..end,
            value,
            operand: operand.filter(|_| stands_alone),
            stands_alone,
        })
    }

    fn is_decimal_cast(&self) -> bool {
        let mut ahead = self.tokens.clone();
        let mut fits = |part: &&str| {
            ahead
                .next()
                .is_some_and(|it| part.is_empty() || it.text.eq_ignore_ascii_case(part))
        };
        matches!(self.values.as_slice().first(), Some(Value::Number(_)))
            && DECIMAL_CAST.iter().all(&mut fits)
    }

    fn take_compared_column(&mut self) -> Option<Operand<'a>> {
        let (column, stage) = self
            .comparison
            .take()
            .filter(|(_, stage)| *stage != Stage::Column)?;
        if stage != Stage::Operator {
            self.comparison = Some((column, stage));
        }
        Some(column)
    }

    fn find_inserted_column(&self) -> Option<Operand<'a>> {
        let Insert {
            table,
            columns,
            index,
        } = self.insert.as_ref().filter(|_| self.depth == 1)?;
        if columns.is_empty() {
            return Some(Operand::Position {
                table: *table,
                index: *index,
            });
        }
        Some(Operand::Column {
            qualifier: Some(*table),
            name: *columns.get(*index)?,
        })
    }

    /// Finds a column that follows its value, as in `? = t.column`.
    fn find_column_ahead(&self) -> Option<Operand<'a>> {
        let mut ahead = self.tokens.clone();
        ahead.next_if(|token| token.is_any(&COMPARISONS))?;
        while ahead.next_if(|token| token.is_any(&COMPARISONS)).is_some() {}
        let mut qualifier = None;
        let mut name = ahead.next_if(Token::is_name)?;
        while ahead.next_if(|token| token.is(".")).is_some() {
            qualifier = Some(name);
            name = ahead.next()?;
        }
        let goes_on = ahead
            .next()
            .is_some_and(|next| next.is("(") || next.is_any(&ARITHMETIC));
        (!goes_on).then_some(Operand::Column { qualifier, name })
    }

    fn follow_comparison(&mut self, token: Token<'a>) {
        let [previous, earlier, earliest] = self.seen;
        let is_constant = token.kind == TokenKind::Number || token.is("null");
        let stage = self.comparison.and_then(|(_, stage)| match stage {
            Stage::Column if token.is("not") => Some(stage),
            Stage::Column if token.is(")") => {
                let is_wrapped = earlier.is("(") && earliest.is_any(&TRANSPARENT);
                is_wrapped.then_some(stage)
            }
            Stage::Column if token.is("between") => Some(Stage::Between),
            Stage::Column if token.is_any(&["in", "like", "regexp", "rlike"]) => {
                Some(Stage::Operator)
            }
            Stage::Column | Stage::Operator if token.is_any(&COMPARISONS) => Some(Stage::Operator),
            Stage::Operator if token.is("concat") => Some(stage),
            Stage::Operator if token.is("(") => Some(Stage::List),
            Stage::Between if token.is("and") => Some(Stage::Operator),
            Stage::Between | Stage::List if is_constant || token.is(",") => Some(stage),
            _ => None,
        });
        self.comparison = match (self.comparison, stage) {
            (Some((column, _)), Some(stage)) => Some((column, stage)),
            _ if token.is_name() => {
                let qualifier = previous.is(".").then_some(earlier);
                let before = if qualifier.is_some() {
                    earliest
                } else {
                    previous
                };
                let column = Operand::Column {
                    qualifier,
                    name: token,
                };
                (!before.is_any(&ARITHMETIC)).then_some((column, Stage::Column))
            }
            _ => None,
        };
    }

    fn follow_insert(&mut self, token: Token<'a>) {
        let Some(insert) = &mut self.insert else {
            return;
        };
        match (token.text, self.depth) {
            ("(", depth) => self.depth = depth + 1,
            (")", depth) => self.depth = depth.saturating_sub(1),
            (",", 0) => insert.index = 0,
            (",", 1) => insert.index += 1,
            (_, 0) if !token.is("row") => self.insert = None,
            _ => {}
        }
    }
}

impl<'a> Insert<'a> {
    /// Takes the tokens up to VALUES.
    fn parse(tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) -> Option<Self> {
        tokens.next_if(|token| token.is_any(&["insert", "replace"]))?;
        let mut table = tokens.find(|token| !token.is_any(&INSERT_WORDS))?;
        if tokens.next_if(|token| token.is(".")).is_some() {
            table = tokens.next()?;
        }
        let mut columns = Vec::new();
        if tokens.next_if(|token| token.is("(")).is_some() {
            while let Some(name) = tokens
                .next_if(Token::is_name)
                .filter(|_| columns.len() < MAX_COLUMNS)
            {
                columns.push(name);
                tokens.next_if(|token| token.is(","));
            }
            tokens.next_if(|token| token.is(")"))?;
        }
        tokens.next_if(|token| token.is_any(&["values", "value"]))?;
        Some(Self {
            table,
            columns,
            index: 0,
        })
    }
}
