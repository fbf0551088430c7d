//! Finds the strings and placeholders of a T-SQL statement, and what stands around each.

use std::ops::Range;

use crate::query::{Dialect, Lexer, Token, TokenKind};

/// After these words a parenthesis holds no function's arguments, or those of one that turns no other type into text.
const TRANSPARENT: &str = "all and any apply as between by case coalesce count distinct else except exists from \
    having iif in intersect join like max min not nullif on or over select some sum then union using values when where";

/// One place where a statement gives a value.
pub struct Site<'a> {
    pub range: Range<usize>,
    pub value: Given<'a>,
    /// Shared by the places that must have one type: an IN list, a column of VALUES, or both sides of NULLIF.
    pub group: Group,
    /// Whether it is the whole of one side of a comparison or assignment, or a whole member of a list.
    pub is_operand: bool,
    /// Whether a function or a variable takes it, and so may pass it on under another type.
    pub is_hidden: bool,
    /// The name of the ISNULL that takes it. That function converts its second argument to the type of its first.
    pub isnull: Option<Range<usize>>,
    /// Whether it is in the second argument of STRING_AGG, which must not be `nvarchar` if the first is `varchar`.
    pub is_separator: bool,
    /// Whether the statement says how to read it, with COLLATE, a style of CONVERT or an ODBC escape.
    pub is_settled: bool,
    /// Whether it is the first argument of NULLIF, which cannot be a bare NULL.
    pub needs_type: bool,
    pub is_cast_to_binary: bool,
    /// The offset of the LIKE or NOT LIKE before it.
    pub like: Option<usize>,
}

/// Names a set of sites that must have one type.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Group {
    /// The offset of the word that opens the list, or of a site that stands alone.
    start: usize,
    /// The column, in a list of VALUES.
    column: usize,
}

/// The value at a site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given<'a> {
    /// What stands between the quotes, with its own quotes still doubled.
    Literal { text: &'a str, is_national: bool },
    /// An index into the statement's values.
    Bound(usize),
}

/// Yields the sites of a statement in order.
pub struct Sites<'a> {
    lexer: Lexer<'a>,
    value_count: usize,
    previous: Token<'a>,
    /// The token before `previous`.
    earlier: Token<'a>,
    open: Vec<Parenthesis<'a>>,
    /// What opened the last parenthesis to close. A further row of VALUES takes it over.
    last_owner: Token<'a>,
    is_declaration: bool,
}

/// A parenthesis that is open at the current token.
struct Parenthesis<'a> {
    /// The token before it.
    owner: Token<'a>,
    commas: usize,
    /// Whether a function further out takes what this one gives.
    is_in_function: bool,
}

impl<'a> Sites<'a> {
    /// The placeholders of `sql` are `@P1` up to `value_count`.
    pub fn new(sql: &'a str, value_count: usize) -> Self {
        Self {
            lexer: Lexer::new(Dialect::TSql, sql),
            value_count,
            previous: Token::NONE,
            earlier: Token::NONE,
            open: Vec::new(),
            last_owner: Token::NONE,
            is_declaration: false,
        }
    }

    fn read_value(&self, token: Token<'a>) -> Option<Given<'a>> {
        if token.kind == TokenKind::String {
            let (prefix, quoted) = token.text.split_once('\'')?;
            return Some(Given::Literal {
                text: quoted.strip_suffix('\'')?,
                is_national: !prefix.is_empty(),
            });
        }
        let number: usize = token.text.strip_prefix("@P")?.parse().ok()?;
        (1..=self.value_count)
            .contains(&number)
            .then(|| Given::Bound(number - 1))
    }

    fn describe_site(&self, token: Token<'a>, value: Given<'a>) -> Site<'a> {
        let Self {
            previous, earlier, ..
        } = self;
        let mut ahead = self.lexer.clone();
        let next = ahead.next_code().unwrap_or(Token::NONE);
        let after_next = ahead.next_code().unwrap_or(Token::NONE);
        let innermost = self.open.last();
        let owner = innermost.map_or(Token::NONE, |open| open.owner);
        let commas = innermost.map_or(0, |open| open.commas);

        let is_whole_argument = previous.is_any(&["(", ","]) && next.is_any(&[")", ","]);
        let is_member = is_whole_argument && owner.is_any(&["in", "values"]);
        let is_arithmetic = |token: &Token| token.is_any(&["+", "-", "*", "/", "%"]);
        let is_in_nullif = is_whole_argument && owner.is("nullif");
        let is_compared = previous.is_any(&["=", "<", ">", "like", "between", "and"])
            || next.is_any(&["=", "<", ">", "!"])
            || (previous.is("when") && next.is("then"))
            || (is_in_nullif && commas == 1);
        let is_operand =
            is_member || (is_compared && !is_arithmetic(previous) && !is_arithmetic(&next));
        let has_style = owner.is_any(&["convert", "try_convert"]) && commas == 1 && next.is(",");
        // A probe sees through the nearest ISNULL, by writing COALESCE for it.
        let is_in_function = (is_function(owner) && !owner.is("isnull"))
            || innermost.is_some_and(|open| open.is_in_function);
        let mut group = Group {
            start: token.start,
            column: 0,
        };
        if is_member || is_in_nullif {
            group.start = owner.start;
        }
        if is_member && owner.is("values") {
            group.column = commas;
        }
        Site {
            range: token.start..token.end(),
            value,
            group,
            is_operand,
            is_hidden: self.is_declaration || (is_in_function && !is_operand),
            isnull: (owner.is("isnull") && !is_operand).then_some(owner.start..owner.end()),
            is_separator: owner.is("string_agg") && commas == 1,
            is_settled: next.is("collate") || earlier.is("{") || (has_style && is_whole_argument),
            needs_type: owner.is("nullif") && commas == 0,
            is_cast_to_binary: previous.is("(")
                && next.is("as")
                && after_next.is_any(&["binary", "varbinary"]),
            like: previous.is("like").then_some(if earlier.is("not") {
                earlier.start
            } else {
                previous.start
            }),
        }
    }

    fn follow(&mut self, token: Token<'a>) {
        if token.is("(") {
            let is_next_row =
                self.previous.is(",") && self.earlier.is(")") && self.last_owner.is("values");
            let owner = if is_next_row {
                self.last_owner
            } else {
                self.previous
            };
            let is_in_function = self
                .open
                .last()
                .is_some_and(|outer| outer.is_in_function || is_function(outer.owner));
            self.open.push(Parenthesis {
                owner,
                commas: 0,
                is_in_function,
            });
        } else if token.is(")") {
            self.last_owner = self.open.pop().map_or(Token::NONE, |open| open.owner);
        } else if let Some(open) = self.open.last_mut() {
            open.commas += usize::from(token.is(","));
            if token.is("select") {
                // What follows is a query of its own, and no list of arguments or members.
                open.owner = Token::NONE;
            }
        } else if token.is_any(&["declare", "select", "with"]) {
            self.is_declaration = token.is("declare");
        }
        self.earlier = std::mem::replace(&mut self.previous, token);
    }
}

fn is_function(owner: Token<'_>) -> bool {
    owner.is_name() && !TRANSPARENT.split(' ').any(|word| owner.is(word))
}

impl<'a> Iterator for Sites<'a> {
    type Item = Site<'a>;

    fn next(&mut self) -> Option<Site<'a>> {
        loop {
            let token = self.lexer.next_code()?;
            let site = self
                .read_value(token)
                .map(|value| self.describe_site(token, value));
            self.follow(token);
            if site.is_some() {
                return site;
            }
        }
    }
}
