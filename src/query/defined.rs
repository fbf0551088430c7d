//! The columns and tables that a statement defines for itself. The catalog says nothing of their types, even if it
//! has others of the same names. This errs towards finding one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::lexer::Recent;
use super::name::spelling;
use super::{Dialect, Lexer, Token, TokenKind};

const SET_OPERATORS: [&str; 3] = ["union", "except", "intersect"];
const AFTER_OUTPUTS: [&str; 7] = ["from", "where", "group", "having", "order", "limit", ")"];
const BEFORE_OUTPUTS: [&str; 5] = ["select", "distinct", "distinctrow", "all", "straight_join"];
/// Words that are no table's alias, although they often follow a bracket.
const CONNECTIVES: [&str; 14] = [
    "as", "using", "on", "and", "or", "in", "not", "over", "join", "select", "set", "then",
    "values", "value",
];

/// The names that one statement defines, in lower case.
#[derive(Default)]
pub struct Defined {
    /// Output aliases, and the listed columns of CTEs and derived tables.
    columns: HashSet<String>,
    /// The outputs of each UNION in brackets, or `*`. Outside this span, their type is a blend of the branches'.
    blended: HashMap<String, Range<usize>>,
    tables: HashSet<String>,
}

/// The statement, or one pair of brackets in it.
#[derive(Default)]
struct Level {
    start: usize,
    /// Where its own entries begin in the list of outputs.
    first_output: usize,
    is_in_outputs: bool,
    has_union: bool,
    /// The brackets follow IN or EXISTS, so no name leaves them.
    is_condition: bool,
    /// The word before the brackets.
    owner: Option<String>,
    /// The brackets list columns, as in `(…) AS d (a, b)` and in JSON_TABLE's `COLUMNS (a int …)`.
    lists_columns: bool,
    /// The first word of each item.
    heads: Vec<String>,
}

impl Defined {
    pub fn of(dialect: Dialect, sql: &str) -> Self {
        let mut defined = Self::default();
        let mut level = Level::default();
        let mut outer_levels = Vec::new();
        let mut outputs = Vec::new();
        let mut seen = Recent::NONE;
        let mut tokens = Lexer::new(dialect, sql).filter(|token| token.kind != TokenKind::Comment);
        while let Some(token) = tokens.next() {
            let mut ahead = tokens.clone();
            let next = ahead.next();
            let precedes_query =
                next.is_some_and(|it| it.is("as")) && ahead.next().is_some_and(|it| it.is("("));
            if token.is("(") {
                let inner = Level::open(token, seen, outputs.len());
                outer_levels.push(std::mem::replace(&mut level, inner));
            } else if token.is(")") {
                let closed = std::mem::replace(&mut level, outer_levels.pop().unwrap_or_default());
                defined.close(closed, token, precedes_query, &mut outputs);
            } else {
                level.follow(token, seen.previous);
                if precedes_query
                    || (follows_bracket(seen.previous, seen.earlier) && may_be_alias(token))
                {
                    defined.tables.extend(lower_name(token));
                }
                if dialect == Dialect::Oracle && level.is_at_oracle_column(seen, next) {
                    defined.columns.extend(lower_name(token));
                }
                if level.is_in_outputs && next.is_none_or(|next| next.is(",") || ends_outputs(next))
                {
                    defined.end_output(token, seen.previous, &mut outputs);
                }
            }
            seen.push(token);
        }
        defined
    }

    /// Whether a column of this name, at this offset in the statement, may be one of the statement's own.
    pub fn has_column(&self, name: &str, at: usize) -> bool {
        let is_blended = |name: &str| {
            self.blended
                .get(name)
                .is_some_and(|span| !span.contains(&at))
        };
        self.columns.contains(name) || is_blended(name) || is_blended("*")
    }

    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub fn has_table(&self, name: &str) -> bool {
        self.tables.contains(name)
    }

    fn end_output(&mut self, last: Token<'_>, previous: Token<'_>, outputs: &mut Vec<String>) {
        let follows_value = previous.is(")")
            || (previous.kind != TokenKind::Symbol && !previous.is_any(&BEFORE_OUTPUTS));
        if last.kind == TokenKind::String {
            self.columns
                .insert(last.text.trim_matches(['\'', '"']).to_lowercase());
        } else if last.is("*") {
            outputs.push("*".into());
        } else if follows_value {
            self.columns.extend(lower_name(last));
        } else {
            outputs.extend(lower_name(last));
        }
    }

    fn close(
        &mut self,
        level: Level,
        bracket: Token<'_>,
        precedes_query: bool,
        outputs: &mut Vec<String>,
    ) {
        if precedes_query {
            self.tables.extend(level.owner);
        }
        if precedes_query || level.lists_columns {
            self.columns.extend(level.heads);
        }
        if level.is_condition {
            outputs.truncate(level.first_output);
        } else if level.has_union {
            let span = level.start..bracket.start;
            for name in outputs.drain(level.first_output.min(outputs.len())..) {
                let known = self.blended.entry(name).or_insert(span.clone());
                // Only a place inside all such brackets is outside none.
                *known = known.start.max(span.start)..known.end.min(span.end);
            }
        }
    }
}

impl Level {
    fn open(bracket: Token<'_>, seen: Recent<'_>, first_output: usize) -> Self {
        let Recent {
            previous,
            earlier,
            earliest,
        } = seen;
        let follows_alias = may_be_alias(previous) && follows_bracket(earlier, earliest);
        Self {
            start: bracket.start,
            first_output,
            is_condition: previous.is_any(&["in", "exists"]),
            owner: lower_name(previous),
            lists_columns: follows_alias || previous.is("columns"),
            ..Self::default()
        }
    }

    /// Oracle also makes columns in XMLTABLE, JSON_TABLE, PIVOT, UNPIVOT and MEASURES.
    fn is_at_oracle_column(&self, seen: Recent<'_>, next: Option<Token<'_>>) -> bool {
        let Recent {
            previous, earlier, ..
        } = seen;
        let is_unpivoted = previous.is("(") && earlier.is_any(&["unpivot", "nulls"]);
        // An alias may follow a literal, as `b` does in `IN (2 b)`.
        let follows_literal = matches!(previous.kind, TokenKind::Number | TokenKind::String)
            && next.is_some_and(|next| next.is_any(&[",", ")"]));
        previous.is_any(&["as", "columns"])
            || is_unpivoted
            || follows_literal
            || (previous.is("for") && self.owner.as_deref() != Some("pivot"))
    }

    fn follow(&mut self, token: Token<'_>, previous: Token<'_>) {
        // After a dot, even a reserved word is a name.
        if previous.is(".") {
            return;
        }
        if token.is("select") {
            self.is_in_outputs = true;
            self.lists_columns = false;
        } else if token.is("columns") && self.owner.as_deref() == Some("xmltable") {
            self.lists_columns = true;
        } else if ends_outputs(token) {
            self.is_in_outputs = false;
            self.has_union |= token.is_any(&SET_OPERATORS);
        } else if previous.is_any(&["(", ","]) {
            self.heads.extend(lower_name(token));
        }
    }
}

fn lower_name(token: Token<'_>) -> Option<String> {
    token.is_name().then(|| spelling(token).to_lowercase())
}

fn ends_outputs(token: Token<'_>) -> bool {
    token.is_any(&AFTER_OUTPUTS) || token.is_any(&SET_OPERATORS) || token.is(";")
}

fn may_be_alias(token: Token<'_>) -> bool {
    token.is_name() && !token.is_any(&CONNECTIVES) && !ends_outputs(token)
}

/// Whether the last two tokens end in `)` or `) AS`.
fn follows_bracket(previous: Token<'_>, earlier: Token<'_>) -> bool {
    previous.is(")") || (previous.is("as") && earlier.is(")"))
}
