//! What a statement that may write has done so far: its verb, its effects, and the clauses that it has had.

use super::cursor::{Cursor, Item};

use crate::error::Result;
use crate::query::Dialect::TSql;

const DML: &[&str] = &["insert", "update", "delete", "merge", "replace", "upsert"];
const DDL: &[&str] = &[
    "create", "drop", "alter", "truncate", "grant", "revoke", "rename", "comment", "recreate",
];
/// What may stand between a DDL verb and the kind of its object.
const QUALIFIERS: &[&str] = &[
    "or", "replace", "alter", "public", "shared", "and", "compile", "resolve",
];
/// Kinds of object that are part of the server, or that lead to its files, its code or another server.
const OUTSIDE_OBJECTS: &[&str] = &[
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
    pub has_clause: bool,
    /// T-SQL: the rest of the batch is the body of a routine, which is stored and not run.
    is_body: bool,
}

impl Effects {
    pub fn is_read(self) -> bool {
        !self.changes_rows && !self.changes_schema
    }
}

impl Writing {
    /// Takes note if the current token, which stands where a statement can start, starts DML or DDL.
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

    /// Notes a step of a sequence. In DDL there is none, since a column's default only names the sequence.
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

    pub fn is_ddl(&self) -> bool {
        DDL.contains(&self.verb)
    }

    fn check_object(&mut self, cursor: &Cursor) -> Result<()> {
        if !cursor.now.is_any(&["create", "alter", "drop", "recreate"]) {
            return Ok(());
        }
        let distance = (1..=QUALIFIERS.len())
            .find(|&at| !cursor.ahead(at).is_any(QUALIFIERS))
            .unwrap_or(1);
        let kind = cursor.ahead(distance);
        let after = cursor.ahead(distance + 1);
        if kind.is_any(OUTSIDE_OBJECTS) || (kind.is("database") && after.is("link")) {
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
    pub fn continues(&mut self, cursor: &Cursor, is_nested: bool) -> bool {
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
