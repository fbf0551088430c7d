//! What the walk does differently for a statement that may write: it notes DML and DDL where a read would refuse
//! them. Whatever reaches outside the database stays refused, and so does every other kind of statement.

use super::Walk;
use crate::error::Result;
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, TSql};
use crate::query::guard::cursor::{Cursor, Item};
use crate::query::lexer::Kind;
use crate::query::words::List;

impl Walk<'_> {
    /// Takes note if the innermost frame ends without the WHERE that it needs.
    pub fn end_frame(&mut self) {
        if let Some(writing) = &mut self.writing {
            writing.effects.lacks_where |= self.frame.awaits_where;
        }
    }

    /// Says whether the current token is in order as a part of a write. If not, it is judged as in a read.
    pub fn is_part_of_write(&mut self) -> Result<bool> {
        let locks_rows = self.locks_rows();
        let Self {
            writing: Some(writing),
            cursor,
            outer,
            ..
        } = self
        else {
            return Ok(false);
        };
        let Cursor {
            dialect,
            previous,
            now,
            next,
            ..
        } = &*cursor;
        if writing.is_ddl() && leads_outside(*dialect, now, next) {
            return Err(cursor.refuse("reaches a file or another server, so no setting permits it"));
        }
        let ends_clause = match writing.verb {
            "insert" => now.is("values") && outer.is_empty(),
            "grant" | "revoke" => now.is_any(&["on", "to", "from"]),
            _ => false,
        };
        writing.has_clause |= ends_clause;
        let is_keyword = now.is_word() && dialect.lists(List::Keyword, &now.name).is_some();
        Ok(match (now.keyword(), dialect) {
            // A CTE can lock rows for the write that follows it. If none does, the statement is refused as a read.
            _ if locks_rows => *dialect == Postgres || !writing.effects.is_read(),
            ("next", TSql | MySql | Firebird) if next.is("value") && cursor.ahead(2).is("for") => {
                writing.step_sequence();
                true
            }
            ("into", MySql)
                if next.is_any(&["outfile", "dumpfile"]) || next.token.kind == Kind::Variable =>
            {
                false
            }
            ("into", Postgres) if previous.is_any(&["insert", "merge"]) => true,
            ("into", Postgres | TSql) if writing.verb.is_empty() || *dialect == Postgres => {
                writing.effects.changes_schema = true;
                true
            }
            // Only `OUTPUT ... INTO` may follow the SELECT of an INSERT, and it comes first.
            ("into", TSql) if writing.verb == "insert" => !writing.has_clause,
            ("into", _) => !writing.verb.is_empty(),
            (_, TSql) => is_keyword && writing.continues(cursor, !outer.is_empty()),
            // The other engines need a `;` before a second statement.
            _ => is_keyword && !writing.verb.is_empty(),
        })
    }
}

/// The clauses that give an ordinary table, routine or database a file, a library or a remote server.
fn leads_outside(dialect: Dialect, now: &Item, next: &Item) -> bool {
    let takes_text = next.token.kind == Kind::String;
    match (now.keyword(), dialect) {
        ("language", Postgres) => {
            matches!(
                next.name.as_str(),
                "c" | "internal" | "plperlu" | "plpython3u" | "pltclu"
            )
        }
        ("location", Postgres) | ("soname", MySql) | ("file", TSql | Firebird) => {
            takes_text || next.is("=")
        }
        ("directory" | "connection", MySql) | ("filename", TSql) => takes_text || next.is("="),
        ("datafile", MySql | Oracle) => takes_text,
        ("external", Firebird | TSql) => true,
        _ => false,
    }
}
