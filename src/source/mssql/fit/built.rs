//! Finds where a statement builds an ISO date as text while it runs. No rewrite can reach such a date.

use std::mem;
use std::ops::Range;

use crate::query::{Dialect, Lexer, Token, TokenKind};

/// The styles of CONVERT that put the year first, with separators.
const YEAR_FIRST: [&str; 9] = ["20", "21", "23", "25", "102", "111", "120", "121", "126"];
const TEXT_TYPES: [&str; 4] = ["char", "varchar", "nchar", "nvarchar"];
/// The functions that give such a date if an argument holds one, or a piece or a pattern of one.
const BUILDERS: [&str; 9] = [
    "format",
    "concat",
    "isnull",
    "cast",
    "left",
    "substring",
    "ltrim",
    "rtrim",
    "trim",
];
const RESERVED_FUNCTIONS: [&str; 6] = [
    "coalesce",
    "convert",
    "left",
    "nullif",
    "right",
    "try_convert",
];

/// A call, or texts joined by `+`.
pub struct Built {
    pub range: Range<usize>,
    pub likeness: Likeness,
}

/// How much an expression looks like a date.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    #[default]
    None,
    /// Three parts with dashes between them, as a key may have too.
    Possible,
    /// It has a piece such as 'yyyy-MM-01', '2024-' or '-03-05'.
    Sure,
}

/// Finds the places that may give such a date. One may lie inside another.
pub fn find_built_dates(sql: &str) -> Vec<Built> {
    let mut search = Search {
        lexer: Lexer::new(Dialect::TSql, sql),
        group: Group::after(Token::NONE, Token::NONE),
        outer: Vec::new(),
        found: Vec::new(),
    };
    let mut previous = Token::NONE;
    while let Some(token) = search.lexer.next_code() {
        search.step(previous, token);
        previous = token;
    }
    search.found
}

/// One pass over a statement, with the groups that are open at its current token.
struct Search<'a> {
    lexer: Lexer<'a>,
    group: Group<'a>,
    outer: Vec<Group<'a>>,
    found: Vec<Built>,
}

/// A parenthesis, a CASE or the statement itself.
struct Group<'a> {
    /// The token before its opening.
    function: Token<'a>,
    /// The token after its opening.
    first: Token<'a>,
    commas: usize,
    /// The pieces in its arguments.
    pieces: Pieces,
    /// The expression that is being read.
    sum: Option<Sum>,
}

/// One operand, or several with `+` between them.
struct Sum {
    start: usize,
    has_plus: bool,
    pieces: Pieces,
}

/// What the literals of a call or a sum have of a date.
#[derive(Clone, Copy, Default)]
struct Pieces {
    /// The likeness of the most telling literal by itself.
    likeness: Likeness,
    /// The dashes and slashes of the literals that hold nothing else but digits. A date has two.
    separators: usize,
}

impl<'a> Search<'a> {
    fn step(&mut self, previous: Token<'a>, token: Token<'a>) {
        let is_word = token.is_name() && !Dialect::TSql.is_reserved(token.text);
        let is_operand = is_word
            || token.is_any(&RESERVED_FUNCTIONS)
            || matches!(
                token.kind,
                TokenKind::String | TokenKind::Number | TokenKind::Parameter
            );
        if token.is_any(&["(", "case"]) {
            self.group.sum_at(token);
            let function = if token.is("(") { previous } else { token };
            let inner = Group::after(function, self.peek());
            self.outer.push(mem::replace(&mut self.group, inner));
        } else if token.is_any(&[")", "end"]) {
            self.close(previous, token);
        } else if is_operand {
            let sum = self.group.sum_at(token);
            if token.kind == TokenKind::String {
                sum.pieces.add(Pieces::of(token.text));
            }
            self.end_operand(token);
        } else if token.is_any(&["+", "."])
            && let Some(sum) = &mut self.group.sum
        {
            sum.has_plus |= token.is("+");
        } else {
            self.group.sum = None;
            self.group.commas += usize::from(token.is(","));
        }
    }

    fn close(&mut self, last: Token<'a>, closing: Token<'a>) {
        let Some(outer) = self.outer.pop() else {
            return;
        };
        let call = mem::replace(&mut self.group, outer);
        self.report(call.function.start..closing.end(), call.likeness(last));
        self.end_operand(closing);
    }

    fn end_operand(&mut self, last: Token<'a>) {
        if self.peek().is_any(&["+", ".", "("]) {
            return;
        }
        match self.group.sum.take() {
            Some(sum) if sum.has_plus => {
                self.report(sum.start..last.end(), sum.pieces.joined_likeness())
            }
            Some(operand) => self.group.pieces.add(operand.pieces),
            None => {}
        }
    }

    /// Takes an expression that has just ended.
    fn report(&mut self, range: Range<usize>, likeness: Likeness) {
        if likeness == Likeness::None {
            return;
        }
        if passes_text_on(&self.group.function, self.lexer.clone()) {
            // The outer call would turn a probe's type back into text, so that call is probed instead.
            self.group.pieces.add(Pieces {
                likeness,
                separators: 0,
            });
        } else if !is_settled(self.lexer.clone()) {
            self.found.push(Built { range, likeness });
        }
    }

    fn peek(&self) -> Token<'a> {
        self.lexer.clone().next_code().unwrap_or(Token::NONE)
    }
}

impl<'a> Group<'a> {
    fn after(function: Token<'a>, first: Token<'a>) -> Self {
        Self {
            function,
            first,
            commas: 0,
            pieces: Pieces::default(),
            sum: None,
        }
    }

    /// The current sum, which starts at `token` if there is none.
    fn sum_at(&mut self, token: Token<'_>) -> &mut Sum {
        self.sum.get_or_insert(Sum {
            start: token.start,
            has_plus: false,
            pieces: Pieces::default(),
        })
    }

    /// `last` is the token before the closing parenthesis.
    fn likeness(&self, last: Token<'_>) -> Likeness {
        let function = self.function;
        let is_too_short = function.is_any(&["left", "substring"])
            && matches!(last.text.as_bytes(), [b'0'..=b'7']);
        if function.is("convert")
            && self.first.is_any(&TEXT_TYPES)
            && YEAR_FIRST.contains(&last.text)
        {
            Likeness::Sure
        } else if function.is("concat_ws")
            && self.commas == 3
            && Pieces::of(self.first.text).separators == 1
        {
            Likeness::Possible
        } else if function.is("concat") {
            self.pieces.joined_likeness()
        } else if function.is_any(&BUILDERS) && !is_too_short {
            self.pieces.likeness
        } else {
            Likeness::None
        }
    }
}

impl Pieces {
    fn of(literal: &str) -> Self {
        let text = literal.trim_start_matches(['N', 'n']).trim_matches('\'');
        let day = text.split(' ').next().unwrap_or_default();
        let simplified = |c: char| match c {
            '0'..='9' => '9',
            '/' => '-',
            _ => c,
        };
        let shape: String = day.chars().take(10).map(simplified).collect();
        let is_pattern = ["yyyy-MM-", "yyyy-M-", "yyyy.MM."]
            .iter()
            .any(|start| shape.starts_with(start));
        let is_plain = shape.chars().all(|c| matches!(c, '9' | '-'));
        let is_piece =
            shape.starts_with("-99-99") || matches!(&*shape, "-99" | "9999-" | "9999-99-");
        Self {
            likeness: if is_pattern || is_piece {
                Likeness::Sure
            } else {
                Likeness::None
            },
            separators: if is_plain {
                shape.matches('-').count()
            } else {
                0
            },
        }
    }

    fn add(&mut self, other: Self) {
        self.likeness = self.likeness.max(other.likeness);
        self.separators += other.separators;
    }

    /// The likeness of all the literals in a row.
    fn joined_likeness(self) -> Likeness {
        self.likeness.max(if self.separators == 2 {
            Likeness::Possible
        } else {
            Likeness::None
        })
    }
}

/// Whether the argument that ends here leaves `function` as text again.
fn passes_text_on(function: &Token<'_>, mut ahead: Lexer<'_>) -> bool {
    let next = ahead.next_code().unwrap_or(Token::NONE);
    let stays_text = next.is_any(&[",", ")"])
        || (next.is("as")
            && ahead
                .next_code()
                .is_some_and(|target| target.is_any(&TEXT_TYPES)));
    stays_text && function.is_any(&BUILDERS) && !function.is("format")
}

/// Whether COLLATE follows, or the style of an outer CONVERT.
fn is_settled(mut ahead: Lexer<'_>) -> bool {
    let next = ahead.next_code().unwrap_or(Token::NONE);
    next.is("collate")
        || (next.is(",")
            && ahead
                .next_code()
                .is_some_and(|style| YEAR_FIRST.contains(&style.text)))
}

#[cfg(test)]
mod tests {
    use super::find_built_dates;

    fn find_texts(sql: &str) -> Vec<&str> {
        find_built_dates(sql)
            .into_iter()
            .map(|place| &sql[place.range])
            .collect()
    }

    #[test]
    fn a_date_is_found_whole_however_it_is_put_together() {
        for built in [
            "CONCAT(2024, '-', 3, '-', 5)",
            "CONCAT(YEAR(t.d), '-', MONTH(t.d), '-1')",
            "CONCAT(y, N'/', m, N'/', d, ' 06:00')",
            "CONCAT_WS('-', y, m, d)",
            "FORMAT(GETDATE(), 'yyyy/MM/01')",
            "FORMAT(GETDATE(), 'yyyy-M-d')",
            "CAST(y AS varchar(4)) + '-' + CONVERT(varchar(2), m) + '-' + t.[d]",
            "@y + '-' + RIGHT('0' + @m, 2) + '-1 00:00'",
            "(y) + '-' + CASE WHEN m > 6 THEN '7' ELSE '1' END + '-' + d",
            "'2024-03-' + STR(id)",
            "LTRIM(y + '-' + m + '-' + d)",
        ] {
            for frame in [
                "SELECT 1 FROM t WHERE booked >= {} AND id IN (1, 2)",
                "SELECT id, {} day FROM t",
                "SELECT CAST({} AS datetime)",
                "INSERT INTO t VALUES (1, {})",
                "SELECT CASE WHEN {} < booked THEN 1 END",
            ] {
                assert_eq!(find_texts(&frame.replace("{}", built)), [built], "{frame}");
            }
        }
    }

    #[test]
    fn other_joined_texts_and_settled_dates_are_not() {
        for sql in [
            "SELECT code + '-' + name, CONCAT(a, '-', b), CONCAT_WS('-', a, b), a + ' - ' + b + ' - ' + c",
            "SELECT a + '-' + b + '-' + c + '-' + d, REPLACE(a, '-', '/'), CAST('2024-03-05' AS date)",
            "SELECT CONVERT(datetime, y + '-' + m + '-' + d, 120), y + '-01-01' COLLATE DATABASE_DEFAULT",
        ] {
            assert_eq!(find_texts(sql), [""; 0], "{sql}");
        }
    }
}
