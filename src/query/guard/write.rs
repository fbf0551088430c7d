//! What the walk does differently for a statement that may write: it notes DML and DDL where a read would refuse
//! them. Whatever reaches outside the database stays refused, and so does every other kind of statement.

use super::cursor::{Cursor, Item};
use super::walk::Walk;
use crate::error::Result;
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, TSql};
use crate::query::lexer::Kind;
use crate::query::words::List;

const DML: &[&str] = &["insert", "update", "delete", "merge", "replace", "upsert"];
const DDL: &[&str] = &[
    "create", "drop", "alter", "truncate", "grant", "revoke", "rename", "comment", "recreate",
];
/// What may stand between a DDL verb and the kind of its object.
const QUALIFIERS: &[&str] = &[
    "or", "replace", "alter", "public", "shared", "and", "compile", "resolve",
];
/// Kinds of object that are part of the server, or that lead to its files, its code or another server.
const OUTSIDE: &[&str] = &[
    "assembly",
    "credential",
    "directory",
    "endpoint",
    "external",
    "foreign",
    "instance",
    "java",
    "library",
    "pfile",
    "server",
    "session",
    "shadow",
    "spfile",
    "subscription",
    "system",
];

/// What a statement does besides reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// DML, or a step of a sequence.
    pub changes_rows: bool,
    /// DDL, grants included.
    pub changes_schema: bool,
    /// No rollback undoes this.
    pub steps_sequence: bool,
    /// An UPDATE or DELETE, at any depth, has no WHERE of its own.
    pub lacks_where: bool,
    /// There is DML inside another statement, so the engine's count leaves its rows out.
    pub hides_rows: bool,
    /// The statement itself is an UPDATE.
    pub is_update: bool,
}

/// What has been seen of a statement that may write.
#[derive(Default)]
pub struct Writing {
    pub effects: Effects,
    /// The word that makes the statement DML or DDL. Empty for a query, whatever its CTEs do.
    pub verb: &'static str,
    /// T-SQL: the statement has had its one SET, SELECT or VALUES, or its list of permissions.
    has_clause: bool,
    /// T-SQL: the rest of the batch is the body of a routine, which is stored and not run.
    is_body: bool,
}

impl Effects {
    pub fn is_read(self) -> bool {
        !self.changes_rows && !self.changes_schema
    }
}

impl Writing {
    /// Takes note if `word`, which stands where a statement can start, starts DML or DDL.
    pub fn start(&mut self, cursor: &Cursor, is_outermost: bool) -> Result<bool> {
        let among = |verbs: &[&'static str]| verbs.iter().copied().find(|verb| cursor.now.is(verb));
        let verb = if let Some(verb) = among(DML) {
            self.effects.changes_rows = true;
            self.effects.hides_rows |= !is_outermost;
            self.effects.is_update |= is_outermost && verb == "update";
            verb
        } else if let Some(verb) = among(DDL).filter(|_| is_outermost && self.verb.is_empty()) {
            self.effects.changes_schema = true;
            self.check_object(cursor)?;
            verb
        } else {
            return Ok(false);
        };
        if is_outermost && self.verb.is_empty() {
            self.verb = verb;
        }
        Ok(true)
    }

    /// A column's default only names the sequence.
    pub fn step_sequence(&mut self) {
        self.effects.changes_rows |= !self.is_ddl();
        self.effects.steps_sequence |= !self.is_ddl();
    }

    /// T-SQL: whether this SELECT is the statement's own, and no second one.
    pub fn takes_select(&mut self, previous: &Item) -> bool {
        match self.verb {
            "insert" => !std::mem::replace(&mut self.has_clause, true),
            "grant" | "revoke" => !self.has_clause,
            "create" | "alter" => previous.is("as"),
            _ => false,
        }
    }

    /// Whether the DML that starts here must have a WHERE. Firebird's UPDATE OR INSERT names its one row.
    pub fn needs_where(&self, cursor: &Cursor) -> bool {
        let is_upsert = cursor.next.is("or") && cursor.ahead(2).is("insert");
        cursor.now.is_any(&["update", "delete"]) && !is_upsert && !self.is_body
    }

    pub fn is_body(&self) -> bool {
        self.is_body
    }

    fn is_ddl(&self) -> bool {
        DDL.contains(&self.verb)
    }

    fn check_object(&mut self, cursor: &Cursor) -> Result<()> {
        if !cursor.now.is_any(&["create", "alter", "drop", "recreate"]) {
            return Ok(());
        }
        let distance = (1..=QUALIFIERS.len())
            .find(|&at| !cursor.ahead(at).is_any(QUALIFIERS))
            .unwrap_or(1);
        let (kind, after) = (cursor.ahead(distance), cursor.ahead(distance + 1));
        if kind.is_any(OUTSIDE) || (kind.is("database") && after.is("link")) {
            let complaint = "belongs to the server or reaches outside the database, so no setting permits it. \
                             Use the engine's own client";
            return Err(cursor.refuse_token(kind.token, complaint));
        }
        self.is_body = cursor.dialect == TSql
            && !cursor.now.is("drop")
            && kind.is_any(&["proc", "procedure", "function", "trigger", "view"]);
        Ok(())
    }

    /// T-SQL: whether a word that can start a statement is a part of this one.
    fn continues(&mut self, cursor: &Cursor, is_nested: bool) -> bool {
        let Cursor {
            earlier,
            previous,
            now,
            next,
            ..
        } = cursor;
        let is_action = |before: &Item| before.is("then") || (before.is("on") && self.is_ddl());
        match (now.keyword(), self.verb) {
            (_, "grant" | "revoke") if !self.has_clause => true,
            ("exec" | "execute", _) => false,
            _ if self.is_body => true,
            (_, "") => false,
            ("insert" | "update" | "delete" | "merge" | "set", _) if is_nested => {
                self.effects.hides_rows |=
                    !self.is_ddl() && previous.is("(") && !next.is_any(&["join", "union"]);
                true
            }
            ("set", "update") => !std::mem::replace(&mut self.has_clause, true),
            ("insert" | "update" | "delete", "merge") => previous.is("then"),
            ("update" | "delete", "alter") => {
                previous.is("on") && next.is_any(&["cascade", "no", "set"])
            }
            ("set", "merge" | "alter") => {
                next.is("(") || (previous.is_any(&["update", "delete"]) && is_action(earlier))
            }
            ("add", "alter") => !next.is_any(&["signature", "counter", "sensitivity"]),
            ("alter", "alter") => next.is("column"),
            ("drop", "alter") => next.is_any(&["column", "constraint", "member", "period"]),
            ("trigger", "alter") => previous.is_any(&["enable", "disable"]),
            ("trigger" | "database", "drop") => previous.is_any(&["drop", "on"]),
            ("if", "drop" | "alter") => next.is("exists") && !cursor.ahead(2).is("("),
            ("grant", "grant") => previous.is("with") && next.is("option"),
            ("database", "grant" | "revoke") => next.is("::"),
            _ => false,
        }
    }
}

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
