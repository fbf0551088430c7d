//! Rewrites the `IN` lists that an engine would reject: empty ones, rows where it has none, and long ones.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::lexer::{Kind, Lexer, Token};

/// Oracle takes 1,000 members in a list, and Firebird 1,500.
const MAX_MEMBERS: usize = 1000;
/// Each rewrite repeats the left side, so a short query could grow without end.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// The left side of an IN starts after the last of these.
const BEFORE_CONDITION: &[&str] = &[
    ",", "=", "and", "or", "not", "on", "when", "then", "else", "where", "having", "select",
    "distinct", "by", "with",
];

/// `sql` has passed the guard, so its parentheses balance.
pub fn rewrite(dialect: Dialect, sql: &str) -> Result<String> {
    let mut lists = Lists {
        dialect,
        text: String::with_capacity(sql.len()),
        group: Group::default(),
    };
    let mut outer = Vec::new();
    let mut lexer = Lexer::new(dialect, sql);
    let mut previous = Token::NONE;
    while let Some(token) = lexer.next_code() {
        lists.text += &sql[previous.end()..token.end()];
        let end = lists.text.len();
        let start = end - token.text.len();
        let is_label = previous.is_any(&[".", "as"]);
        if token.is_any(&["(", "["]) || (token.is("case") && !is_label) {
            let inner = Group {
                start,
                operand: end,
                is_case: token.is("case"),
                is_list: previous.is("in") && token.is("("),
                is_whole_operand: previous.is_any(BEFORE_CONDITION) || previous.is("("),
                ..Group::default()
            };
            outer.push(std::mem::replace(&mut lists.group, inner));
        } else if token.is_any(&[")", "]"]) || (token.is("end") && lists.group.is_case && !is_label)
        {
            let mut inner = std::mem::replace(&mut lists.group, outer.pop().unwrap_or_default());
            inner.members = if previous.is("(") {
                0
            } else {
                inner.members + 1
            };
            lists.close(&inner)?;
        } else {
            let negates = token.is("not") && lexer.peek_code().is("in");
            let group = &mut lists.group;
            if negates || (token.is("in") && !previous.is("not")) {
                group.operator = start;
                group.is_negated = negates;
            } else if !token.is("in") {
                group.row_width = None;
                group.members += usize::from(token.is(","));
                group.is_query |= token.is_any(&["select", "values"]);
                if token.is_any(BEFORE_CONDITION) {
                    group.operand = end;
                }
            }
        }
        previous = token;
    }
    Ok(lists.text)
}

/// The text written so far, and the innermost group that is open in it.
struct Lists {
    dialect: Dialect,
    text: String,
    group: Group,
}

/// A parenthesis, a CASE or the statement itself. Offsets are into the text written so far.
#[derive(Default)]
struct Group {
    start: usize,
    /// Its commas while it is open, and its members once it has closed.
    members: usize,
    is_case: bool,
    /// It follows IN.
    is_list: bool,
    is_query: bool,
    /// No function's name or operator stands before it.
    is_whole_operand: bool,
    /// Where the latest operand inside it starts.
    operand: usize,
    /// How many values that operand has, if it is a row such as `(a, b)`.
    row_width: Option<usize>,
    /// Where the latest `IN` or `NOT IN` inside it starts.
    operator: usize,
    is_negated: bool,
}

impl Lists {
    fn close(&mut self, inner: &Group) -> Result<()> {
        let is_row =
            inner.is_whole_operand && inner.members > 1 && !inner.is_query && !inner.is_case;
        let row_width =
            std::mem::replace(&mut self.group.row_width, is_row.then_some(inner.members));
        if !inner.is_list {
            return Ok(());
        }
        let is_long = inner.members > MAX_MEMBERS && !inner.is_query;
        let condition = match (self.dialect, row_width) {
            (TSql | Firebird, Some(_)) if inner.is_query => {
                return Err(
                    self.unsupported_error("cannot compare a row with a subquery. Use EXISTS")
                );
            }
            (TSql | Firebird, Some(_)) => self.compare_rows(inner)?,
            (Oracle | Firebird, None) if is_long => self.split_list(inner)?,
            _ if inner.members == 0 => {
                self.fill_empty_list(row_width.unwrap_or(1));
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.text.truncate(self.group.operand);
        if self.group.is_negated {
            self.text += " NOT";
        }
        self.text.extend([" (", &condition, ")"]);
        Ok(())
    }

    /// Writes a list that matches nothing. `IN (NULL)` would not do, since `NOT IN (NULL)` matches nothing either.
    fn fill_empty_list(&mut self, width: usize) {
        self.text.pop();
        let nulls = format!("SELECT NULL{}", ", NULL".repeat(width - 1));
        match self.dialect {
            Sqlite => {}
            // A subquery's NULL would be text, which compares with little else.
            Postgres => {
                self.text.truncate(self.group.operator);
                self.text += if self.group.is_negated {
                    " <> ALL('{}'"
                } else {
                    " = ANY('{}'"
                };
            }
            TSql => self.text += "SELECT CAST(NULL AS varchar(1)) WHERE 1=0",
            MySql | Oracle => self.text.extend([&nulls, " FROM DUAL WHERE 1=0"]),
            Firebird => self.text.extend([&nulls, " FROM RDB$DATABASE WHERE 1=0"]),
        }
        self.text.push(')');
    }

    /// Writes `(a, b) IN ((1, 2), (3, 4))` as `a=1 AND b=2 OR a=3 AND b=4`, which treats nulls in the same way.
    fn compare_rows(&self, list: &Group) -> Result<String> {
        let left = self.split_members(self.left_side()?);
        let mut condition = String::new();
        for row in self.split_members(list.start..self.text.len()) {
            let values = self.split_members(row);
            if values.len() != left.len() {
                return Err(Error::invalid(format!(
                    "each member of this IN list must be a row of {} values. In params, give an array of arrays",
                    left.len()
                )));
            }
            let mut connective = if condition.is_empty() { "" } else { " OR " };
            for (column, value) in left.iter().zip(values) {
                self.append(
                    &mut condition,
                    [
                        connective,
                        &self.text[column.clone()],
                        "=",
                        &self.text[value],
                    ],
                )?;
                connective = " AND ";
            }
        }
        Ok(if condition.is_empty() {
            "1=0".into()
        } else {
            condition
        })
    }

    /// Writes `a IN (1, …, 1001)` as `a IN (1, …, 1000) OR a IN (1001)`.
    fn split_list(&self, list: &Group) -> Result<String> {
        let left = &self.text[self.left_side()?];
        let mut condition = String::new();
        let members = self.split_members(list.start..self.text.len());
        for part in members.chunks(MAX_MEMBERS) {
            let connective = if condition.is_empty() { "" } else { " OR " };
            let members = &self.text[part[0].start..part[part.len() - 1].end];
            self.append(&mut condition, [connective, left, " IN (", members])?;
            condition.push(')');
        }
        Ok(condition)
    }

    /// The text before IN, which is to be repeated. Only SQL Server can use one placeholder twice.
    fn left_side(&self) -> Result<Range<usize>> {
        let place = self.group.operand..self.group.operator;
        let mut tokens = Lexer::new(self.dialect, self.text.get(place.clone()).unwrap_or("?"));
        if tokens.any(|it| it.is("?") || it.kind == Kind::Positional || it.text.starts_with(':')) {
            return Err(self.unsupported_error(
                "cannot take this IN list with a parameter on its left. Write that value out",
            ));
        }
        Ok(place)
    }

    /// What stands between the commas of the parenthesis at `place`, which has no members if it is anything else.
    fn split_members(&self, place: Range<usize>) -> Vec<Range<usize>> {
        let mut lexer = Lexer::at(self.dialect, &self.text[..place.end], place.start);
        let mut members = Vec::new();
        let mut depth = 0;
        let mut member: Option<Range<usize>> = None;
        while let Some(token) = lexer.next_code() {
            depth -= usize::from(depth > 0 && token.is(")"));
            if (depth == 0 && token.is(")")) || (depth == 1 && token.is(",")) {
                members.extend(member.take());
            } else if depth > 0 {
                member.get_or_insert(token.start..token.start).end = token.end();
            } else if !token.is("(") {
                return Vec::new();
            }
            depth += usize::from(token.is("("));
        }
        members
    }

    fn append(&self, condition: &mut String, parts: [&str; 4]) -> Result<()> {
        condition.extend(parts);
        if self.text.len() + condition.len() > MAX_TEXT_BYTES {
            return Err(self.unsupported_error(
                "needs over 4 MiB of text for this IN list. Split it over several calls",
            ));
        }
        Ok(())
    }

    fn unsupported_error(&self, complaint: &str) -> Error {
        Error::invalid(format!("{} {complaint}", self.dialect))
    }
}
