//! Finds the literals that a T-SQL query compares with data, as against formats, paths, time zones and labels.
//!
//! The query is read as terms, which commas and words such as AND and THEN part. A term's literals wait on a stack.
//! If the term holds a comparison they are marked. Otherwise they pass to the term around their parenthesis or CASE,
//! unless that is a call to a function that does not hand its text on.

use std::collections::BTreeSet;

use crate::query::Dialect::TSql;
use crate::query::lexer::{Kind, Lexer, Token};
use crate::query::name::Name;

/// The guard refuses a query that nests deeper.
const MAX_DEPTH: usize = 1000;
const BETWEEN_TERMS: &str = ", ; and or when then else select from where on having by as join union except intersect \
    for option declare";
/// The functions whose result is made of their arguments' text.
const PASSING: &str = "upper lower ltrim rtrim trim isnull coalesce iif choose concat concat_ws cast try_cast convert \
    try_convert left right substring replace stuff";
/// The functions that look for their arguments in data, or that make rows of them to be joined with it.
const SEARCHING: &str = "charindex patindex nullif contains containstable freetext freetexttable difference string_split";
/// The catalog keeps names as they were written.
const CATALOGS: &str = "sys information_schema sysobjects syscolumns";

pub fn find_literals(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut reader = Reader {
        sql,
        reads_json: Lexer::new(TSql, sql).any(|token| token.is("openjson")),
        group: Group::default(),
        outer: Vec::new(),
        waiting: Vec::new(),
        marks: vec![false; sql.len()],
        compared: BTreeSet::new(),
        variable: "",
        indirect: Vec::new(),
    };
    let is_folded = reader.read();
    let Reader {
        mut marks,
        compared,
        indirect,
        ..
    } = reader;
    for Indirect { start, known_as } in indirect {
        marks[start] |= compared.contains(&known_as.to_lowercase());
    }
    Lexer::new(TSql, sql)
        .filter(move |token| is_folded && token.kind == Kind::String && marks[token.start])
}

/// One pass over a query, which marks the literals that it compares.
struct Reader<'a> {
    sql: &'a str,
    /// The column `[key]` of OPENJSON holds names, in which letter case counts.
    reads_json: bool,
    group: Group,
    outer: Vec<Group>,
    /// The offsets of the literals and variables whose use is not yet known.
    waiting: Vec<usize>,
    /// Whether the token at each offset is compared.
    marks: Vec<bool>,
    /// The text of those tokens, in lower case.
    compared: BTreeSet<String>,
    /// The variable that is being declared, if any.
    variable: &'a str,
    indirect: Vec<Indirect<'a>>,
}

/// A literal that counts as compared if some other text is: a variable's value, or a label that a subquery selects.
struct Indirect<'a> {
    /// The offset of the literal.
    start: usize,
    /// The variable's name, or the label.
    known_as: &'a str,
}

/// A parenthesis, a CASE or the statement itself.
#[derive(Clone, Copy, Default)]
struct Group {
    /// How many tokens were waiting when it opened.
    base: usize,
    /// How many tokens were waiting when its current term began.
    term: usize,
    /// How many indirect literals there were when it opened.
    indirect_base: usize,
    role: Role,
    is_in_subquery: bool,
    /// In a select list or a DECLARE, where `=` gives a name.
    is_naming: bool,
    /// The current term holds a comparison.
    compares: bool,
    awaits_and: bool,
    /// The current term holds text that the server makes up, such as the name of a month.
    is_rendered: bool,
}

/// What a group does with the literals inside it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    /// Its result is made of their text, so the term around it decides.
    #[default]
    Passing,
    /// It looks for them in data.
    Searching,
    /// Its literals are instructions to a function.
    Opaque,
    Case,
    /// `CASE value WHEN`, where each WHEN compares.
    SimpleCase,
}

impl<'a> Reader<'a> {
    /// Says whether the query is one to fold at all.
    fn read(&mut self) -> bool {
        let mut lexer = Lexer::new(TSql, self.sql);
        let mut previous = Token::NONE;
        while let Some(token) = lexer.next_code() {
            let is_catalog = token.is_name() && is_among(CATALOGS, Name::of(TSql, token).as_str());
            if self.outer.len() > MAX_DEPTH
                || (is_catalog && previous.is_any(&["from", "join", "."]))
            {
                return false;
            }
            self.step(previous, token, lexer.peek_code());
            previous = token;
        }
        self.end_term();
        true
    }

    fn step(&mut self, previous: Token, token: Token<'a>, next: Token) {
        let is_in_case = matches!(self.group.role, Role::Case | Role::SimpleCase);
        if matches!(token.kind, Kind::String | Kind::Parameter) {
            self.note_value(previous, token);
        } else if self.reads_json && token.text.eq_ignore_ascii_case("[key]") {
            self.group.is_rendered = true;
        } else if token.is("(") {
            self.group.is_rendered |= previous.is_any(&["format", "datename"]);
            self.open(role_after(previous));
        } else if token.is("case") {
            self.open(if next.is("when") {
                Role::Case
            } else {
                Role::SimpleCase
            });
        } else if token.is(")") || (token.is("end") && is_in_case) {
            self.close();
        } else if token.is("and") && self.group.awaits_and {
            self.group.awaits_and = false;
        } else if token.is_any(&["=", "<", ">", "like", "in", "between"])
            || (previous.is("distinct") && token.is("from"))
        {
            self.group.compares |= !self.group.is_naming;
            self.group.awaits_and |= token.is("between");
        } else if token.is("values") {
            self.group.role = Role::Searching;
        } else if token.kind != Kind::QuotedName && is_among(BETWEEN_TERMS, token.text) {
            self.end_term();
            self.start_term(token);
        }
    }

    fn note_value(&mut self, previous: Token, token: Token<'a>) {
        if previous.is("zone") {
            return;
        }
        if token.kind == Kind::Parameter {
            let is_listed = !self.variable.is_empty() && self.outer.is_empty() && previous.is(",");
            if previous.is("declare") || is_listed {
                self.variable = token.text;
            }
        } else if !self.variable.is_empty() {
            self.indirect.push(Indirect {
                start: token.start,
                known_as: self.variable,
            });
        } else if self.group.is_in_subquery && !previous.is("as") {
            self.indirect.push(Indirect {
                start: token.start,
                known_as: token.text.trim_start_matches(['n', 'N']),
            });
        }
        self.waiting.push(token.start);
    }

    fn start_term(&mut self, boundary: Token) {
        let group = &mut self.group;
        if !boundary.is_any(&[",", "as"]) {
            group.is_naming = boundary.is_any(&["select", "declare"]);
        }
        group.is_in_subquery |= boundary.is("select") && !self.outer.is_empty();
        group.compares = group.role == Role::SimpleCase && boundary.is("when");
        if self.outer.is_empty() && boundary.is_any(&["select", ";"]) {
            self.variable = "";
        }
    }

    fn end_term(&mut self) {
        let group = &mut self.group;
        if group.compares || group.role == Role::Searching {
            for start in self
                .waiting
                .drain(group.term..)
                .filter(|_| !group.is_rendered)
            {
                self.marks[start] = true;
                let token = Lexer::at(TSql, self.sql, start)
                    .next()
                    .unwrap_or(Token::NONE);
                self.compared
                    .insert(token.text.trim_start_matches(['n', 'N']).to_lowercase());
            }
        }
        group.term = self.waiting.len();
        group.is_rendered &= group.role == Role::SimpleCase;
    }

    fn open(&mut self, role: Role) {
        let inner = Group {
            base: self.waiting.len(),
            term: self.waiting.len(),
            indirect_base: self.indirect.len(),
            role,
            is_in_subquery: self.group.is_in_subquery,
            compares: role == Role::SimpleCase,
            ..Group::default()
        };
        self.outer.push(std::mem::replace(&mut self.group, inner));
    }

    fn close(&mut self) {
        let Some(mut outer) = self.outer.pop() else {
            return;
        };
        outer.is_rendered |= self.group.is_rendered && self.group.role == Role::Passing;
        self.end_term();
        if self.group.role == Role::Opaque {
            self.waiting.truncate(self.group.base);
            self.indirect.truncate(self.group.indirect_base);
        }
        self.group = outer;
    }
}

/// The role of the parenthesis that follows this token.
fn role_after(previous: Token) -> Role {
    let is_keyword = previous.is("apply")
        || (TSql.is_reserved(previous.text) && !previous.is_any(&["with", "openxml", "option"]));
    if is_among(SEARCHING, previous.text) {
        Role::Searching
    } else if is_among(PASSING, previous.text) || is_keyword || !previous.is_name() {
        Role::Passing
    } else {
        Role::Opaque
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}
