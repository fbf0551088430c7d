//! Reads a select list and its ORDER BY, so that an enclosing query can repeat the names and the order.

use std::collections::BTreeSet;

use super::clause::{SET_OPERATORS, Tokens};
use crate::error::{Error, Result};
use crate::query::Dialect::TSql;
use crate::query::lexer::{Kind, Lexer, Recent, Token};
use crate::query::name::spelling;

/// SQL Server's own limit on a select list.
const MAX_COLUMNS: usize = 4096;
/// Bounds the time taken, since each key is compared with every column.
const MAX_KEYS: usize = 32;
/// A column has at most the parts of `database.schema.table.column`.
const MAX_PATH_PARTS: usize = 4;

/// A query's select list, and the sort keys that must be added to it.
pub struct Columns<'a> {
    columns: Vec<Column<'a>>,
    /// The offset just past the list.
    pub end: usize,
    pub has_star: bool,
    /// A derived table needs a different name for each column, so these are given numbered ones.
    pub is_renamed: bool,
    /// Sort keys that are not in the list.
    pub hidden: Vec<&'a str>,
}

/// One member of a select list, with the name that it has in the result, if any.
struct Column<'a> {
    expression: &'a str,
    name: Option<String>,
    /// The name in brackets, if the query has it in any quotes. It may be reserved on the server's version.
    quoted: Option<String>,
}

impl Column<'_> {
    fn written_name(&self) -> Option<String> {
        self.quoted
            .clone()
            .or_else(|| Some(TSql.quote_name(self.name.as_ref()?).into_owned()))
    }
}

/// A member of a list, known by its ends.
struct Item<'a> {
    first: Token<'a>,
    second: Token<'a>,
    /// The last three tokens, of which `previous` is the very last.
    tail: Recent<'a>,
}

impl<'a> Columns<'a> {
    /// `sql` ends with the query, and `start` is just past its SELECT or DISTINCT.
    pub fn read(sql: &'a str, start: usize) -> Result<Self> {
        let mut tokens = Tokens::new(sql, start, &[]);
        if tokens.skip(&["top"]) {
            take_group(&mut tokens);
            tokens.skip(&["percent"]);
            if tokens.skip(&["with"]) {
                tokens.take();
            }
        }
        let items = take_items(&mut tokens, MAX_COLUMNS, "columns")?;
        let columns: Vec<_> = items.iter().map(|item| item.to_column(sql)).collect();
        let names = columns.iter().filter_map(|column| column.name.as_deref());
        let has_star = items.iter().any(|item| item.tail.previous.is("*"));
        let is_renamed = !has_star
            && names.map(str::to_lowercase).collect::<BTreeSet<_>>().len() < columns.len();
        Ok(Self {
            columns,
            end: tokens.previous.end(),
            has_star,
            is_renamed,
            hidden: Vec::new(),
        })
    }

    /// The ORDER BY keys at `start`, as a query around this one spells them. `may_hide` allows unlisted keys.
    pub fn sort_keys(&mut self, sql: &'a str, start: usize, may_hide: bool) -> Result<String> {
        let mut keys = Vec::new();
        for item in take_items(&mut Tokens::new(sql, start, &[]), MAX_KEYS, "sort keys")? {
            let has_direction = item.tail.previous.is_any(&["asc", "desc"]);
            let end = if has_direction {
                item.tail.earlier.end()
            } else {
                item.tail.previous.end()
            };
            let key = sql.get(item.first.start..end).unwrap_or_default();
            let name = match self.position(key) {
                _ if self.has_star && key.len() == item.first.text.len() => key.to_owned(),
                Some(index) if !self.has_star => self.inner_name(index),
                None if may_hide && key.parse::<usize>().is_err() => {
                    self.hidden.push(key);
                    self.inner_name(self.columns.len() + self.hidden.len() - 1)
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "this LIMIT or OFFSET cannot be written for SQL Server, since `{key:.48}` is not one \
                         column of the select list. Select it under a name, and sort by that name"
                    )));
                }
            };
            keys.push(if item.tail.previous.is("desc") {
                name + " DESC"
            } else {
                name
            });
        }
        Ok(keys.join(", "))
    }

    /// The select list of a query around this one.
    pub fn outer_list(&self) -> String {
        if self.has_star {
            return "*".into();
        }
        let mut list = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            list.push(match column.written_name() {
                Some(name) if self.is_renamed => format!("{} AS {name}", numbered_name(index)),
                _ => self.inner_name(index),
            });
        }
        list.join(", ")
    }

    /// What follows this query's `)` to make it a derived table.
    pub fn alias(&self) -> String {
        if !self.is_renamed {
            return "AS rowgate_rows".into();
        }
        let names: Vec<_> = (0..self.columns.len() + self.hidden.len())
            .map(numbered_name)
            .collect();
        format!("AS rowgate_rows ({})", names.join(", "))
    }

    /// The hidden keys, to be added to the select list.
    pub fn hidden_list(&self) -> String {
        let keys = self.hidden.iter().zip(self.columns.len()..);
        keys.map(|(key, index)| format!(", {key} AS {} ", numbered_name(index)))
            .collect()
    }

    fn inner_name(&self, index: usize) -> String {
        match self.columns.get(index).and_then(Column::written_name) {
            Some(name) if !self.is_renamed => name,
            _ => numbered_name(index),
        }
    }

    /// The column that a sort key means. As in T-SQL, a name in the result comes before one in a table.
    fn position(&self, key: &str) -> Option<usize> {
        if let Ok(ordinal) = key.parse::<usize>() {
            return ordinal
                .checked_sub(1)
                .filter(|&index| index < self.columns.len());
        }
        let find = |test: &dyn Fn(&Column) -> bool| self.columns.iter().position(test);
        let path = split_path(key);
        let by_name = || {
            let [name] = path.as_deref()? else {
                return None;
            };
            find(&|column| column.name.as_ref() == Some(name)).or_else(|| {
                find(&|column| {
                    column
                        .name
                        .as_ref()
                        .is_some_and(|own| is_same_name(own, name))
                })
            })
        };
        // `t.a` and `a` are one column, or else the server finds `a` ambiguous.
        let by_path = || {
            let wanted = path.as_deref()?;
            find(&|column| {
                split_path(column.expression).is_some_and(|own| {
                    own.iter()
                        .rev()
                        .zip(wanted.iter().rev())
                        .all(|(own, wanted)| is_same_name(own, wanted))
                })
            })
        };
        by_name()
            .or_else(by_path)
            .or_else(|| find(&|column| has_same_tokens(column.expression, key)))
    }
}

impl<'a> Item<'a> {
    fn to_column(&self, sql: &'a str) -> Column<'a> {
        let Recent {
            previous: last,
            earlier: before,
            earliest: earlier,
        } = self.tail;
        let text = |start: usize, end: usize| sql.get(start..end).unwrap_or_default();
        let named = |expression, label: Token| {
            let name = spelling(label).into_owned();
            let quoted =
                (label.kind != Kind::Word).then(|| format!("[{}]", name.replace(']', "]]")));
            Column {
                expression,
                name: Some(name),
                quoted,
            }
        };
        let takes_operand = match before.kind {
            Kind::Symbol => !before.is(")"),
            _ => before.is_any(&["collate", "over"]) || (before.is("zone") && earlier.is("time")),
        };
        if self.second.is("=") && is_label(self.first) {
            named(text(self.second.end(), last.end()), self.first)
        } else if is_label(last) && !takes_operand {
            let expression_end = if before.is("as") {
                earlier.end()
            } else {
                before.end()
            };
            named(text(self.first.start, expression_end), last)
        } else {
            let expression = text(self.first.start, last.end());
            match split_path(expression) {
                Some(_) => named(expression, last),
                None => Column {
                    expression,
                    name: None,
                    quoted: None,
                },
            }
        }
    }
}

fn take_items<'a>(tokens: &mut Tokens<'a>, most: usize, what: &str) -> Result<Vec<Item<'a>>> {
    let mut items = Vec::new();
    loop {
        let mut item = Item {
            first: tokens.now,
            second: tokens.peek(),
            tail: Recent::NONE,
        };
        while !ends_item(tokens) {
            take_group(tokens);
            item.tail.push(tokens.previous);
        }
        items.push(item);
        if !tokens.skip(&[","]) {
            return Ok(items);
        }
        if items.len() == most {
            return Err(Error::invalid(format!(
                "this page has more than {most} {what}. Use fewer"
            )));
        }
    }
}

fn ends_item(tokens: &Tokens) -> bool {
    tokens.is_at_end()
        || tokens
            .now
            .is_any(&[",", ")", "where", "having", "order", "for"])
        || tokens.now.is_any(SET_OPERATORS)
        || (tokens.now.is("from")
            && !(tokens.previous.is("distinct") && tokens.earlier.is_any(&["is", "not"])))
        || (tokens.now.is("group") && !tokens.previous.is("within"))
        || tokens.is_at_paging(false)
}

/// Takes one token, or all of a parenthesis.
fn take_group(tokens: &mut Tokens) {
    let mut depth = usize::from(tokens.take().is("("));
    while depth > 0 && !tokens.is_at_end() {
        let token = tokens.take();
        depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
    }
}

fn is_label(token: Token) -> bool {
    match token.kind {
        Kind::Word => !TSql.is_reserved(token.text),
        kind => kind == Kind::QuotedName || kind == Kind::String,
    }
}

/// The parts of `schema.table.column`, if the expression is no more than that.
fn split_path(expression: &str) -> Option<Vec<String>> {
    let mut lexer = Lexer::new(TSql, expression);
    let mut parts = Vec::new();
    while parts.len() < MAX_PATH_PARTS {
        let part = lexer
            .next_code()
            .filter(|part| part.is_name() && is_label(*part))?;
        parts.push(spelling(part).into_owned());
        match lexer.next_code() {
            None => return Some(parts),
            Some(dot) if dot.is(".") => {}
            Some(_) => break,
        }
    }
    None
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.chars()
        .flat_map(char::to_lowercase)
        .eq(other.chars().flat_map(char::to_lowercase))
}

fn has_same_tokens(one: &str, other: &str) -> bool {
    let mut one = Lexer::new(TSql, one);
    let mut other = Lexer::new(TSql, other);
    loop {
        match (one.next_code(), other.next_code()) {
            (None, None) => return true,
            (Some(one), Some(other)) if one.text == other.text || one.is(other.text) => {}
            _ => return false,
        }
    }
}

fn numbered_name(index: usize) -> String {
    format!("rowgate_{}", index + 1)
}
