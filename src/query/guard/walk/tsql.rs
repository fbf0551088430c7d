//! What only T-SQL allows: statements with nothing between them, variables, table hints and linked servers.

use super::Walk;
use crate::error::Result;
use crate::query::Dialect::TSql;
use crate::query::guard::cursor::Cursor;
use crate::query::guard::frame::{Clause, Expect, Role};
use crate::query::guard::position::{Place, Position};
use crate::query::guard::write::Writing;
use crate::query::lexer::{Kind, Token};
use crate::query::words::List;

/// Words that start a statement on some version, and that can also be a name. `GO` ends a batch in Microsoft's tools.
const UNRESERVED_STATEMENTS: &[&str] = &[
    "disk", "dump", "get", "go", "load", "move", "receive", "rename", "send", "throw",
];

/// A name with this many dots is `server.database.schema.table`.
const DOTS_WITH_SERVER: usize = 3;

/// What the walk keeps only for T-SQL.
#[derive(Default)]
pub struct Batch {
    pub position: Position,
    open_cases: usize,
    /// How many dots the name being read has had since its first part.
    dots: usize,
    /// The open parentheses follow something complete, and nothing has come since.
    is_detached: bool,
    /// Within the DECLAREs that come before the query.
    is_declaring: bool,
}

impl Walk<'_> {
    /// Follows the DECLAREs before a query, and says whether the current token is the keyword of one.
    pub fn follow_declarations(&mut self) -> Result<bool> {
        let Cursor {
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        let is_first = previous.is_end();
        if !(self.batch.is_declaring || is_first)
            || !self.outer.is_empty()
            || self.writing.is_some()
        {
            return Ok(false);
        }
        let declares = now.is("declare");
        let is_scalar =
            !now.is_any(&["table", "cursor"]) && (!declares || next.token.kind == Kind::Parameter);
        if !is_scalar && (declares || self.batch.is_declaring) {
            return Err(self.cursor.refuse(
                "declares a table or a cursor. Only scalar variables may come before the query; use a CTE",
            ));
        }
        let starts_query = previous.is(";") || now.is_any(&["select", "with"]);
        self.batch.is_declaring = declares || (self.batch.is_declaring && !starts_query);
        self.frame.expect = if self.batch.is_declaring {
            Expect::Anything
        } else {
            Expect::Query
        };
        self.cursor.passes_semicolons = self.batch.is_declaring;
        Ok(declares)
    }

    pub fn is_declaring(&self) -> bool {
        self.batch.is_declaring
    }

    pub fn check_batch(&mut self) -> Result<()> {
        if self.starts_statement() && !self.continues_write() {
            return Err(self.cursor.refuse_second_statement());
        }
        if self.starts_unreserved_statement() && !self.continues_write() {
            return Err(self.cursor.refuse(
                "can start a second statement. Send one statement per call; if this is a name, put it in brackets",
            ));
        }
        let is_detached = match self.cursor.now.keyword() {
            "(" if self.outer.is_empty() => self.batch.position.place == Place::Complete,
            "(" => self.batch.is_detached,
            _ => false,
        };
        self.batch.is_detached = is_detached && !self.continues_write();
        match self.cursor.now.keyword() {
            "case" => self.batch.open_cases += 1,
            "end" => self.batch.open_cases = self.batch.open_cases.saturating_sub(1),
            _ => {}
        }
        self.check_linked_server()?;
        self.check_table_hint()
    }

    /// Whether FETCH, MERGE or USE is part of the query here, and not the statement of that name.
    pub fn is_query_clause(&self) -> bool {
        let Cursor { now, next, .. } = &self.cursor;
        match now.keyword() {
            "fetch" => self.fetches_rows(),
            "merge" => next.is_any(&["join", "union"]),
            _ => !self.outer.is_empty() && next.is_any(&["hint", "plan"]),
        }
    }

    /// The clause goes on to ROW or ROWS. The statement is `FETCH NEXT FROM cursor`, or `FETCH next` for a cursor of
    /// that name.
    fn fetches_rows(&self) -> bool {
        let cursor = &self.cursor;
        let direction = 1 + usize::from(cursor.next.is_any(&["approx", "approximate"]));
        let is_reserved = |token: &Token| token.kind == Kind::Word && TSql.is_reserved(token.text);
        let mut clause = cursor.outside_parentheses(direction + 1);
        cursor.ahead(direction).is_any(&["first", "next"])
            && clause
                .find(|token| token.is_any(&["row", "rows"]) || is_reserved(token))
                .is_some_and(|token| token.is_any(&["row", "rows", "percent"]))
    }

    fn check_linked_server(&mut self) -> Result<()> {
        let Cursor {
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        // A name that starts with its dot, such as `.erp.dbo.t`, has no server part.
        if now.is(".") && !previous.is_any(&["from", "join", ",", "(", "into", "update"]) {
            self.batch.dots += 1;
        } else if !previous.is(".") {
            self.batch.dots = 0;
        }
        let is_xml_method = now.is("nodes") && next.is("(");
        let names_table = self.frame.clause == Clause::From || self.writing.is_some();
        let has_server_part = self.batch.dots >= DOTS_WITH_SERVER;
        if has_server_part && now.token.is_name() && names_table && !is_xml_method {
            return Err(self
                .cursor
                .refuse("is on a linked server. Query that server as a source of its own"));
        }
        Ok(())
    }

    fn check_table_hint(&self) -> Result<()> {
        let Cursor { previous, now, .. } = &self.cursor;
        let is_hint = now.is("holdlock")
            || (self.frame.role == Role::Hints && now.token.is_name() && !previous.is("."));
        let may_lock = self
            .writing
            .as_ref()
            .is_some_and(|writing| !writing.verb.is_empty());
        if is_hint
            && !may_lock
            && let Some(reason) = TSql.lists(List::Modifier, &now.name)
        {
            return Err(self
                .cursor
                .refuse(&format!("is a hint that {reason}. Remove the hint")));
        }
        Ok(())
    }

    fn continues_write(&mut self) -> bool {
        let Cursor { previous, now, .. } = &self.cursor;
        let continues = |writing: &mut Writing| match now.keyword() {
            _ if writing.is_body() => true,
            "select" => writing.takes_select(previous),
            "(" => writing.verb == "merge" && previous.is("using"),
            _ => false,
        };
        self.writing.as_mut().is_some_and(continues)
    }

    /// Finds the statements that start with a word or a symbol that a query can hold too.
    fn starts_statement(&self) -> bool {
        let Cursor {
            earlier,
            previous,
            now,
            next,
            ..
        } = &self.cursor;
        match now.keyword() {
            "{" => next.is("call") || next.token.kind == Kind::Positional,
            "select" if self.batch.is_detached => true,
            _ if !self.outer.is_empty() => false,
            "select" => {
                let operator = if previous.is("all") {
                    earlier
                } else {
                    previous
                };
                !operator.is_any(&["union", "except", "intersect"])
            }
            // `f((SELECT 1))` is a call, but no call has a bare SELECT for its argument.
            "(" => self.batch.position.place == Place::Name && next.is("select"),
            "end" => self.batch.open_cases == 0,
            // A label.
            ":" => true,
            // DDL is sent unbound, so the server would read `label:DELETE` where the lexer sees a parameter.
            _ => {
                self.writing.is_some()
                    && now.token.text.starts_with(':')
                    && now.token.kind == Kind::Parameter
                    && previous.token.end() == now.token.start
                    && previous.token.kind == Kind::Word
                    && !TSql.is_reserved(previous.token.text)
            }
        }
    }

    /// After something complete such a word is an alias or a statement, and the next token tells which.
    fn starts_unreserved_statement(&self) -> bool {
        let cursor = &self.cursor;
        let Cursor { now, next, .. } = cursor;
        let is_operand = self.batch.position.place == Place::Operand;
        if is_operand || !self.outer.is_empty() || !now.is_any(UNRESERVED_STATEMENTS) {
            return false;
        }
        let is_alias = match next.keyword() {
            // THROW needs nothing after it.
            _ if next.is_end() => !now.is("throw"),
            "(" | "with" => !now.is_any(&["throw", "receive"]),
            "on" => !cursor.ahead(2).is("conversation") || cursor.ahead(3).is("."),
            "left" | "right" => !cursor.ahead(2).is("("),
            "limit" | "offset" => {
                matches!(cursor.ahead(2).token.kind, Kind::Number | Kind::Parameter)
            }
            "," | "." | "as" | "from" | "into" | "where" | "group" | "having" | "order"
            | "union" | "except" | "intersect" | "for" | "fetch" | "option" | "join" | "inner"
            | "full" | "cross" | "outer" | "set" => true,
            _ => false,
        };
        !is_alias
    }
}
