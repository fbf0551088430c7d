//! The one pass that fills [`References`]: clauses, common table expressions, calls and names.
//!
//! A list of tables starts at each FROM and JOIN that is not known to mean something else, and ends only at words
//! that cannot be a name.

use super::tokens::Tokens;
use super::{Cte, Place, References, Role, Select};
use crate::error::{Error, Result};
use crate::query::Dialect::{self, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::lexer::Kind;

/// The work of a rewrite grows with the product of these two.
const MOST_TABLES: usize = 256;
const MOST_NAMES: usize = 10_000;
/// The functions among whose arguments FROM leads to no table.
const TAKE_FROM: &[&str] = &[
    "datediff",
    "extract",
    "first_day",
    "last_day",
    "mid",
    "overlay",
    "substr",
    "substring",
    "trim",
];
const BEFORE_VALUES: &[&str] = &["select", ",", "=", "<", ">", "+", "-", "*", "/"];
const QUERY_STARTS: &[&str] = &["select", "with", "values", "table", "("];
const VERBS: &[&str] = &["insert", "update", "delete", "merge", "replace", "upsert"];

/// Walks through a statement once.
pub struct Walk<'a> {
    pub found: References<'a>,
    pub dialect: Dialect,
    pub at: usize,
    pub may_write: bool,
}

/// The state within the statement, or within one pair of brackets.
#[derive(Default)]
pub struct Group {
    pub start: usize,
    pub end: usize,
    pub clause: Clause,
    /// The `SELECT` that this lies in.
    pub select: Option<usize>,
    /// What the next token has to be a table for.
    pub expects: Option<Role>,
    /// Whether it declares columns, each perhaps with a type.
    pub lists_columns: bool,
    /// Whether it stands in the place of a table.
    pub is_table: bool,
    pub is_in_list: bool,
    pub is_in_set: bool,
    is_recursive: bool,
}

/// The part of a statement, as far as that tells tables from other names.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Clause {
    #[default]
    None,
    List,
    From,
    /// The tables of an UPDATE.
    Targets,
    /// After the table of a DELETE or a MERGE, where USING leads to more.
    BeforeUsing,
    Set,
    Other,
}

impl<'a> References<'a> {
    /// Reads a statement that has passed the guard, as a read or, with `may_write`, as DML.
    pub fn find(dialect: Dialect, sql: &'a str, may_write: bool) -> Result<Self> {
        let tokens = Tokens::new(dialect, sql)?;
        let is_explained = tokens.get(0).is("explain") && !may_write;
        let is_start = |&at: &usize| {
            let is_options = dialect == Postgres && at == 1 && !starts_query(&tokens, at + 1);
            starts_query(&tokens, at) && !(is_options && tokens.get(at).is("("))
        };
        let start = match is_explained {
            true => tokens.outermost(0..tokens.count()).find(is_start),
            false => Some(0),
        };
        let is_known = |&at: &usize| {
            let first = tokens.get(at);
            first.is_any(QUERY_STARTS) || first.is_any(VERBS) || first.is("declare")
        };
        let start = start.filter(is_known).ok_or_else(|| {
            Error::refused(format!(
                "the access rules close {:.20}. Use list_tables and describe_table to learn the schema",
                tokens.get(0).text.to_uppercase()
            ))
        })?;
        let mut found = Walk::run(tokens, start, may_write)?;
        found.is_explained = is_explained;
        Ok(found)
    }

    /// Reads a view's definition, which may start with CREATE.
    pub fn find_in_view(dialect: Dialect, sql: &'a str) -> Result<Self> {
        let tokens = Tokens::new(dialect, sql)?;
        let is_start =
            |&at: &usize| starts_query(&tokens, at) && (at == 0 || tokens.before(at, 1).is("as"));
        let start = tokens.outermost(0..tokens.count()).find(is_start);
        let start = start.ok_or_else(|| tokens.refuse(0))?;
        Walk::run(tokens, start, false)
    }
}

impl<'a> Walk<'a> {
    fn run(tokens: Tokens<'a>, start: usize, may_write: bool) -> Result<References<'a>> {
        let statement = Group {
            start,
            end: tokens.count(),
            ..Group::default()
        };
        let mut walk = Self {
            dialect: tokens.dialect,
            at: start,
            may_write,
            found: References {
                tokens,
                tables: Vec::new(),
                ctes: Vec::new(),
                selects: Vec::new(),
                calls: Vec::new(),
                types: Vec::new(),
                subquery_aliases: Vec::new(),
                names: Vec::new(),
                is_explained: false,
                reads_all_columns: false,
                inserts: false,
                deletes: false,
            },
        };
        walk.read_group(statement)?;
        walk.resolve_tables();
        Ok(walk.found)
    }

    pub fn tokens(&self) -> &Tokens<'a> {
        &self.found.tokens
    }

    /// Whether the token `distance` places on is one of these.
    pub fn is_ahead(&self, distance: usize, words: &[&str]) -> bool {
        self.tokens().get(self.at + distance).is_any(words)
    }

    /// Moves past the current token if it is one of these.
    pub fn take(&mut self, words: &[&str]) -> bool {
        let is_there = self.is_ahead(0, words);
        self.at += usize::from(is_there);
        is_there
    }

    /// The state for the bracket that opens at the current token.
    pub fn open_group(&self, outer: &Group) -> Group {
        Group {
            start: self.at + 1,
            end: self.tokens().skip(self.at) - 1,
            select: outer.select,
            is_in_list: outer.is_in_list,
            is_in_set: outer.is_in_set,
            ..Group::default()
        }
    }

    /// Reads a group, and moves past its closing bracket.
    pub fn read_group(&mut self, mut group: Group) -> Result<()> {
        self.at = group.start;
        while self.at < group.end {
            self.step(&mut group)?;
            let found = &self.found;
            if self.at > group.end {
                return Err(found.tokens.refuse(group.end));
            }
            if found.tables.len() + found.ctes.len() + found.subquery_aliases.len() > MOST_TABLES
                || found.names.len() + found.calls.len() + found.types.len() > MOST_NAMES
            {
                return Err(Error::refused(format!(
                    "under access rules a statement names at most {MOST_TABLES} tables and {MOST_NAMES} columns"
                )));
            }
        }
        self.at = group.end + 1;
        Ok(())
    }

    fn step(&mut self, group: &mut Group) -> Result<()> {
        if let Some(role) = group.expects.take() {
            return self.read_table(group, role);
        }
        if self.is_ahead(0, &["(", "["]) {
            return self.read_group(self.open_group(group));
        }
        if self.read_cte(group)? {
            return Ok(());
        }
        let is_call = self.is_ahead(0, &["insert", "replace"]) && self.is_ahead(1, &["("]);
        if self.may_write
            && group.clause == Clause::None
            && self.tokens().is_keyword(self.at, VERBS)
            && !is_call
        {
            return self.read_verb(group);
        }
        if self.lead_to_table(group)? || self.follow_clause(group) {
            group.is_in_list = group.clause == Clause::List;
            group.is_in_set = group.clause == Clause::Set;
            self.at += 1;
            return Ok(());
        }
        self.read_other(group)
    }

    /// Takes note if a table must follow the current token, and says whether that token is used up.
    fn lead_to_table(&mut self, group: &mut Group) -> Result<bool> {
        let tokens = self.tokens();
        let at = self.at;
        let token = tokens.get(at);
        let next = tokens.get(at + 1);
        let joins = token.is("join")
            || (token.is("straight_join") && self.dialect == MySql && group.clause != Clause::List)
            || (token.is("apply") && tokens.before(at, 1).is_any(&["cross", "outer"]));
        // MySQL's `LIMIT 1, 2` may follow the tables.
        let is_count = tokens.before(at, 2).is("limit")
            && matches!(next.kind, Kind::Number | Kind::Positional | Kind::Parameter);
        let lists_tables = matches!(group.clause, Clause::From | Clause::Targets);
        let goes_on = token.is(",") && lists_tables && !is_count;
        let uses = token.is("using") && group.clause == Clause::BeforeUsing;
        // MySQL's USING lists the tables to delete from. A hint that comes by here has a list of its own words.
        let is_hint = token.is_any(&["use", "force", "ignore"]) && next.is_any(&["index", "key"]);
        if self.dialect == MySql && (uses || is_hint) {
            return Err(tokens.refuse(at));
        } else if (joins || goes_on) && group.clause == Clause::Targets {
            group.expects = Some(Role::Target);
        } else if (joins && !next.is_any(&[")", ","])) || goes_on || uses || self.starts_from(group)
        {
            group.clause = Clause::From;
            group.expects = Some(Role::From);
        } else if token.is("in") && self.dialect == Sqlite && !next.is("(") {
            group.expects = Some(Role::List);
        } else if tokens.is_keyword(at, &["table"]) && matches!(self.dialect, Postgres | MySql) {
            group.expects = Some(Role::WholeQuery);
        } else if tokens.is_keyword(at, &["table", "into", "plan"]) && tokens.is_reserved(at) {
            return Err(tokens.refuse(at));
        } else if token.is("for") && next.is("system_time") && self.dialect == TSql {
            return Err(Error::refused(
                "the access rules close FOR SYSTEM_TIME. Query the history table by its own name",
            ));
        } else if (token.is("type") && next.is("of")) || (token.is("value") && next.is("for")) {
            // These name a table's column for its type, and a sequence.
            let is_substring = tokens.before(group.start, 2).is_any(TAKE_FROM);
            if !is_substring && !tokens.get(at + 2).is_any(&["xml", "json"]) {
                return Err(tokens.refuse(at));
            }
        }
        Ok(group.expects.is_some())
    }

    fn starts_from(&self, group: &Group) -> bool {
        let tokens = self.tokens();
        let at = self.at;
        let is_back = |distance: usize, word| tokens.is_keyword(at.wrapping_sub(distance), &[word]);
        let compares = || {
            is_back(1, "distinct") && (is_back(2, "is") || (is_back(2, "not") && is_back(3, "is")))
        };
        let is_argument = || {
            group.clause == Clause::None
                && tokens.before(group.start, 1).is("(")
                && tokens.before(group.start, 2).is_any(TAKE_FROM)
        };
        tokens.get(at).is("from") && !compares() && !is_argument()
    }

    /// Takes note if the current token starts a clause that lists no tables.
    fn follow_clause(&mut self, group: &mut Group) -> bool {
        let tokens = self.tokens();
        let at = self.at;
        let is = |words: &[&str]| tokens.is_keyword(at, words);
        let follows = |distance, words: &[&str]| tokens.before(at, distance).is_any(words);
        let sets = match self.dialect {
            _ if is(&["set"]) && group.clause == Clause::Targets => true,
            MySql => is(&["update"]) && follows(1, &["key"]),
            _ => is(&["set"]) && follows(1, &["update"]) && follows(2, &["do", "then"]),
        };
        group.clause = if is(&["select"]) {
            let select = Select {
                position: at,
                place: self.find_place(group),
                parent: group.select.filter(|_| at == group.start),
                has_star: false,
            };
            group.select = Some(self.found.selects.len());
            self.found.selects.push(select);
            Clause::List
        } else if sets {
            Clause::Set
        } else if tokens.starts_clause(at) {
            Clause::Other
        } else {
            return false;
        };
        true
    }

    /// Where the `SELECT` at the current token stands.
    fn find_place(&self, group: &Group) -> Place {
        let before =
            |distance, words: &[&str]| self.tokens().before(self.at, distance).is_any(words);
        let is_argument = before(2, &["("]) && before(3, &["coalesce", "ifnull", "round"]);
        match self.at {
            at if at == group.start && !before(1, &["(", "["]) => Place::Statement,
            at if at != group.start || group.is_table => Place::Other,
            _ if before(2, &["exists"]) => Place::Exists,
            _ if before(2, BEFORE_VALUES) || is_argument => Place::Scalar,
            _ => Place::Other,
        }
    }

    /// Finds a definition by its shape wherever it stands, so that none keeps a name that could hide a table.
    fn read_cte(&mut self, group: &mut Group) -> Result<bool> {
        let tokens = self.tokens();
        let position = self.at;
        let previous = tokens.before(position, 1);
        if !previous.is_any(&["with", "recursive", ","]) || !tokens.can_be_name(position) {
            return Ok(false);
        }
        let has_columns = self.is_ahead(1, &["("]);
        let mut body = tokens.skip(position + usize::from(has_columns));
        if !tokens.get(body).is("as") {
            return Ok(false);
        }
        while tokens.get(body).is_any(&["as", "not", "materialized"]) {
            body += 1;
        }
        let has_statement = starts_query(tokens, body + 1) || tokens.get(body + 1).is_any(VERBS);
        if !tokens.get(body).is("(") || !has_statement {
            return Ok(false);
        }
        group.is_recursive |= previous.is("recursive");
        let start = match self.dialect {
            Sqlite => group.start,
            _ if group.is_recursive => group.start,
            TSql | Oracle => position,
            _ => tokens.skip(body),
        };
        let cte = Cte {
            position,
            name: tokens.spell(position),
            scope: start..group.end,
        };
        self.found.ctes.push(cte);
        self.at += 1;
        if has_columns {
            self.read_group(self.open_group(group))?;
        }
        self.at = body;
        self.read_group(self.open_group(group))?;
        Ok(true)
    }
}

pub fn starts_query(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.get(at).is_any(QUERY_STARTS)
}
