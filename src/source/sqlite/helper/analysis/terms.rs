//! Finds the two sides of each operator in a statement that SQLite has compiled.
//!
//! It knows expressions only, and takes everything else for a list of them.

use super::names::{Meaning, Names};
use super::origin::{
    Column, Origin, SOME_DATE, SQLITE_TIME, infer_arithmetic, infer_call, parse_leading_number,
};
use super::words::{is_among, strip_quotes};
use crate::query::{Dialect, Lexer, Token, TokenKind};

/// Deeper expressions are not looked into.
const MAX_DEPTH: usize = 100;

/// The operators from the loosest to the tightest, as SQLite binds them. Operators made of words belong to the first
/// level.
const LEVELS: [&[&str]; 6] = [
    &["==", "=", "<>", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>", "&", "|"],
    &["+", "-"],
    &["*", "/", "%"],
    &["||", "->>", "->"],
];
/// Words that an expression can follow, and that would otherwise pass for a column or a function.
const KEYWORDS: &str = "all and by distinct else from having join limit not offset on or returning select set \
    then update using values when where with";
/// Words that start a clause which gives no names.
const OTHER_CLAUSES: &str = "by having limit on returning set using values where window";
/// Words that are no tables or aliases, though they stand where one could.
const JOINING_WORDS: &str =
    "cross except full group inner intersect left natural order outer right union";

/// One side of an operator.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub text: &'a str,
    pub start: usize,
    pub origin: Origin<'a>,
    /// The result of the same query that has this name. It is meant if no table has such a column.
    pub result: Origin<'a>,
}

/// Gets an operator between its sides. Each member of a list comes with `in`, the ends of a range with `between` and
/// `and`, and each value of a `CASE x` with `when`. The argument of `sum` or `avg` comes as both sides of `+`.
pub type Visit<'a, 'v> = &'v mut dyn FnMut(&Term<'a>, &str, &Term<'a>);

/// Visits each operator of the statement with its two sides.
pub fn walk<'a>(sql: &'a str, visit: Visit<'a, '_>) {
    // A subquery names its columns after the outer query has used them, so the first pass only learns the names.
    let names = Parser::new(sql, None, &mut |_, _, _| {}).finish();
    Parser::new(sql, Some(&names), visit).finish();
}

impl Term<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// The part of a query that is being read, which decides what its names mean.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    With,
    Results,
    Tables,
    Assignments,
    Other,
}

/// One pass over a statement.
struct Parser<'a, 'v> {
    sql: &'a str,
    /// The token that comes next, which is empty at the end.
    next: Token<'a>,
    /// Where the last token ended.
    end: usize,
    depth: usize,
    /// The word after the last `AS`.
    cast_type: &'a str,
    /// The position of the query that is being read.
    query: usize,
    /// What the first pass learns, and the second one knows.
    learned: Names<'a>,
    known: Option<&'v Names<'a>>,
    visit: Visit<'a, 'v>,
}

impl<'a, 'v> Parser<'a, 'v> {
    fn new(sql: &'a str, known: Option<&'v Names<'a>>, visit: Visit<'a, 'v>) -> Self {
        Self {
            sql,
            next: Token::NONE,
            end: 0,
            depth: 0,
            cast_type: "",
            query: 0,
            learned: Names::default(),
            known,
            visit,
        }
    }

    fn finish(mut self) -> Names<'a> {
        self.move_to(0);
        self.read_list(";", None);
        self.learned
    }

    /// Reads up to and including `closer`, and gives the first term. Each is compared with `subject`, if any.
    fn read_list(&mut self, closer: &str, mut subject: Option<&Term<'a>>) -> Option<Term<'a>> {
        let outer_query = self.query;
        // The first query of a compound names its columns, so it is the one that has the bracket's position.
        let mut start = Some(self.end);
        let is_case_of_value = closer == "end" && !self.next.is("when");
        let mut first = None;
        let mut clause = Clause::Other;
        let mut is_after_when = false;
        while !self.next.text.is_empty() && !self.skip(closer) {
            let token = self.next;
            if self.skip("as") {
                self.cast_type = self.next.text;
            } else if is_keyword(token)
                || (token.kind == TokenKind::Symbol && !token.is_any(&["(", "-", "+"]))
            {
                self.take();
                subject = subject.filter(|_| token.is(","));
                is_after_when = token.is("when");
                clause = clause.after(token);
                if token.is("select") {
                    self.query = start.take().unwrap_or(token.start);
                } else if clause == Clause::Results && token.is("*") {
                    self.learn("*", Meaning::Result(Origin::Other));
                } else if clause == Clause::With {
                    self.read_with_table();
                } else if clause == Clause::Assignments && token.is_any(&["set", ","]) {
                    // This `=` is no comparison.
                    self.read_operand();
                    self.skip("=");
                }
            } else {
                let term = self.read_expression(0);
                if let Some(subject) = subject {
                    (self.visit)(subject, "in", &term);
                } else if let Some(value) =
                    first.as_ref().filter(|_| is_case_of_value && is_after_when)
                {
                    (self.visit)(value, "when", &term);
                }
                if matches!(clause, Clause::Results | Clause::Tables) {
                    self.learn_name(&term, clause);
                }
                first = first.or(Some(term));
            }
        }
        self.query = outer_query;
        first
    }

    /// Learns the name of a result or a table, and reads its alias.
    fn learn_name(&mut self, term: &Term<'a>, clause: Clause) {
        let name = match term.origin {
            _ if term.text.ends_with('*') => "*",
            Origin::Column(column) if column.is_bare => column.name,
            _ => "",
        };
        let meaning = match clause {
            Clause::Results => Meaning::Result(term.origin),
            _ if term.text.starts_with('(') => Meaning::Subquery(term.start + 1),
            _ => Meaning::Table(name),
        };
        let is_syntax = |word| is_among(word, JOINING_WORDS);
        if clause == Clause::Tables && is_syntax(term.text) {
            return;
        }
        self.learn(name, meaning);
        let is_bare_alias =
            self.next.is_name() && !is_keyword(self.next) && !is_syntax(self.next.text);
        if self.skip("as") || is_bare_alias {
            let alias = self.take();
            self.learned.rename_last(strip_quotes(alias.text));
        }
    }

    /// Reads `name (columns) AS (query)`.
    fn read_with_table(&mut self) {
        self.skip("recursive");
        let name = self.take();
        let columns = self.end;
        while !self.next.text.is_empty() && !self.take().is("as") {}
        self.skip("not");
        self.skip("materialized");
        self.skip("(");
        let query = self.end;
        self.read_nested(")", None);
        let mut table = query;
        let mut lexer = Lexer::at(Dialect::Sqlite, self.sql, columns);
        while let Some(token) = lexer.next_code().filter(|token| !token.is("as")) {
            if token.is_name() {
                table = name.start;
                self.learned
                    .move_result(query, table, strip_quotes(token.text));
            }
        }
        self.learned
            .add(strip_quotes(name.text), Meaning::With, table);
    }

    fn learn(&mut self, name: &'a str, meaning: Meaning<'a>) {
        if self.known.is_none() {
            self.learned.add(name, meaning, self.query);
        }
    }

    fn read_expression(&mut self, lowest_level: usize) -> Term<'a> {
        let mut left = self.read_operand();
        while let Some((operator, level)) = self.read_operator(lowest_level) {
            let mut origin = Origin::Other;
            if operator == "in" && self.skip("(") {
                self.read_nested(")", Some(&left));
            } else {
                let right = self.read_expression(level + 1);
                (self.visit)(&left, operator, &right);
                if operator == "between" && self.skip("and") {
                    let upper = self.read_expression(1);
                    (self.visit)(&left, "and", &upper);
                } else if matches!(operator, "+" | "-" | "*" | "/" | "%") {
                    origin = infer_arithmetic(left.origin, right.origin);
                }
            }
            left = self.make_term(left.start, origin);
        }
        left
    }

    /// Takes the next operator, unless it binds more loosely than `lowest_level`.
    fn read_operator(&mut self, lowest_level: usize) -> Option<(&'static str, usize)> {
        if self.next.kind == TokenKind::Symbol && !self.next.text.is_empty() {
            let rest = &self.sql[self.next.start..];
            let mut longest = "";
            let mut its_level = 0;
            for (level, operators) in LEVELS.into_iter().enumerate() {
                for &operator in operators {
                    if operator.len() > longest.len() && rest.starts_with(operator) {
                        longest = operator;
                        its_level = level;
                    }
                }
            }
            if longest.is_empty() || its_level < lowest_level {
                return None;
            }
            self.move_to(self.next.start + longest.len());
            return Some((longest, its_level));
        }
        if lowest_level > 0 {
            return None;
        }
        self.skip("not");
        let operator = ["between", "glob", "in", "is", "like"]
            .into_iter()
            .find(|word| self.skip(word))?;
        if operator == "is" {
            for word in ["not", "distinct", "from"] {
                self.skip(word);
            }
        }
        Some((operator, 0))
    }

    fn read_operand(&mut self) -> Term<'a> {
        let start = self.next.start;
        while self.skip("-") || self.skip("+") || self.skip("~") {}
        let mut token = self.take();
        let mut table = "";
        let mut result = Origin::Other;
        while token.is_name() && self.skip(".") {
            table = strip_quotes(token.text);
            token = self.take();
        }
        let mut origin = match token.kind {
            TokenKind::Symbol if token.is("(") => self.read_nested(")", None).origin,
            TokenKind::Word if token.is("case") => {
                self.read_nested("end", None);
                Origin::Other
            }
            TokenKind::Word if self.skip("(") => self.read_call(token.text),
            TokenKind::Word if token.is("current_timestamp") => Origin::Text(SQLITE_TIME),
            TokenKind::Word if token.is("current_date") => Origin::Text(SOME_DATE),
            TokenKind::Word | TokenKind::QuotedName => {
                let name = strip_quotes(token.text);
                let column = Column {
                    name,
                    table,
                    query: self.query,
                    is_bare: true,
                };
                let mut origin = Origin::Column(column);
                if let Some(names) = self.known {
                    origin = names.resolve(origin);
                    result = names.find_rival_result(&column, origin);
                }
                origin
            }
            TokenKind::String if token.text.starts_with('\'') => {
                Origin::Text(strip_quotes(token.text))
            }
            TokenKind::Number if token.text.contains('.') => Origin::Real,
            TokenKind::Number => Origin::Integer(parse_leading_number(token.text)),
            TokenKind::Positional => {
                let number = parse_leading_number(&token.text[1..]) as usize;
                Origin::Parameter(number.wrapping_sub(1))
            }
            _ => Origin::Other,
        };
        if self.skip("collate") {
            self.take();
            origin = Origin::Other;
        }
        Term {
            result,
            ..self.make_term(start, origin)
        }
    }

    /// Reads what follows a function's name and its opening bracket.
    fn read_call(&mut self, function: &str) -> Origin<'a> {
        let argument = self.read_nested(")", None);
        let is = |names| is_among(function, names);
        let cast_to = if is("cast") { self.cast_type } else { "" };
        while self.skip("filter") || self.skip("over") {
            if self.take().is("(") {
                self.read_nested(")", None);
            }
        }
        if is("avg sum total") {
            (self.visit)(&argument, "+", &argument);
        }
        infer_call(function, argument.origin, cast_to)
    }

    fn read_nested(&mut self, closer: &str, subject: Option<&Term<'a>>) -> Term<'a> {
        if self.depth == MAX_DEPTH {
            self.move_to(self.sql.len());
        }
        self.depth += 1;
        let first = self.read_list(closer, subject);
        self.depth -= 1;
        first.unwrap_or_else(|| self.make_term(self.end, Origin::Other))
    }

    /// Makes the term from `start` to the last token that was taken.
    fn make_term(&self, start: usize, origin: Origin<'a>) -> Term<'a> {
        Term {
            text: self.sql.get(start..self.end).unwrap_or_default(),
            start,
            origin,
            result: Origin::Other,
        }
    }

    fn skip(&mut self, text: &str) -> bool {
        let is_next = self.next.is(text);
        if is_next {
            self.take();
        }
        is_next
    }

    fn take(&mut self) -> Token<'a> {
        let token = self.next;
        self.move_to(token.end());
        token
    }

    fn move_to(&mut self, end: usize) {
        let last = Token {
            start: self.sql.len(),
            ..Token::NONE
        };
        self.next = Lexer::at(Dialect::Sqlite, self.sql, end)
            .next_code()
            .unwrap_or(last);
        self.end = end;
    }
}

impl Clause {
    fn after(self, token: Token<'_>) -> Self {
        if token.is("with") {
            Self::With
        } else if token.is("select") {
            Self::Results
        } else if is_among(token.text, "from join update") {
            Self::Tables
        } else if token.is("set") {
            Self::Assignments
        } else if is_among(token.text, OTHER_CLAUSES) {
            Self::Other
        } else {
            self
        }
    }
}

fn is_keyword(token: Token<'_>) -> bool {
    token.kind == TokenKind::Word && is_among(token.text, KEYWORDS)
}
