//! Finds the triggers and cascades that a write may set off. Oracle leaves their rows out of its count.

use oracledb::ToDbValue;

use super::places::{stored_name, tokenize};
use super::session::{Session, texts};
use crate::error::{Error, Kind, Result};
use crate::query::Token;

const MAX_SYNONYM_HOPS: usize = 5;

const OBJECT_KIND: &str =
    "SELECT MAX(object_type) FROM all_objects WHERE owner = :1 AND object_name = :2
    AND object_type IN ('TABLE', 'VIEW', 'SYNONYM')";
const SYNONYM: &str = "SELECT table_owner, table_name, db_link FROM all_synonyms WHERE owner = :1 AND synonym_name = :2";
const TRIGGERS: &str = "SELECT trigger_name, triggering_event FROM {triggers}
    WHERE table_owner = :1 AND table_name = :2 AND status = 'ENABLED'";
/// Gives a row if ALL_TRIGGERS shows this table's triggers. A privilege such as UPDATE ANY TABLE is not enough.
const SHOWS_TRIGGERS: &str =
    "SELECT 1 FROM all_objects t WHERE t.owner = :1 AND t.object_name = :2 AND (t.owner = USER
      OR EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'CREATE ANY TRIGGER')
      OR EXISTS (SELECT 1 FROM all_tab_privs g WHERE g.table_schema = t.owner AND g.table_name = t.object_name
        AND (g.grantee IN (USER, 'PUBLIC') OR g.grantee IN (SELECT role FROM session_roles))))";
const CASCADE: &str = "SELECT c.constraint_name, c.table_name FROM {constraints} p
    JOIN {constraints} c ON c.r_owner = p.owner AND c.r_constraint_name = p.constraint_name
    WHERE p.owner = :1 AND p.table_name = :2 AND c.delete_rule IN ('CASCADE', 'SET NULL') AND c.status = 'ENABLED'";
/// Gives a row if a table that the account cannot see could refer to this one.
const HIDDEN_CHILDREN: &str = "SELECT 1 FROM all_constraints k
    WHERE k.owner = :1 AND k.table_name = :2 AND k.constraint_type IN ('P', 'U') AND (k.owner <> USER
      OR EXISTS (SELECT 1 FROM all_tab_privs g
        WHERE g.table_schema = k.owner AND g.table_name = k.table_name AND g.privilege = 'REFERENCES')
      OR EXISTS (SELECT 1 FROM all_col_privs g
        WHERE g.table_schema = k.owner AND g.table_name = k.table_name AND g.privilege = 'REFERENCES'))";
/// These count the foreign keys that a table has, and those that refer to it.
const OWN_KEYS: &str = "SELECT COUNT(*) FROM all_constraints WHERE owner = :1 AND table_name = :2 AND constraint_type = 'R'";
const CHILDREN: &str = "SELECT COUNT(*) FROM dba_constraints p
    JOIN dba_constraints c ON c.r_owner = p.owner AND c.r_constraint_name = p.constraint_name
    WHERE p.owner = :1 AND p.table_name = :2";

/// A table, by the names that the catalog has for it.
pub struct Table {
    pub owner: String,
    pub name: String,
}

/// What the name after a write's verb turned out to be.
enum Target {
    Table(Table),
    /// The statement will fail by itself.
    Missing,
    /// A view, a subquery or a table of another database.
    Opaque,
}

/// Words the first effect that is found. `schema` is the one that the statement runs in.
pub fn find_uncounted(session: &Session, sql: &str, schema: &str) -> Result<Option<String>> {
    let tokens = tokenize(sql);
    let Some(verb) = tokens
        .first()
        .filter(|verb| verb.is_any(&["insert", "update", "delete", "merge"]))
    else {
        return Ok(Some(
            "the catalog cannot tell what this kind of statement sets off".into(),
        ));
    };
    let is_done = |event: &str| {
        verb.is(event) || (verb.is("merge") && tokens.iter().any(|token| token.is(event)))
    };
    let events: Vec<_> = ["INSERT", "UPDATE", "DELETE"]
        .into_iter()
        .filter(|event| is_done(event))
        .collect();
    for start in find_targets(&tokens) {
        let effect = match resolve(session, &tokens[start..], schema)? {
            Target::Table(table) => table.find_effect(session, &events)?,
            Target::Missing => None,
            Target::Opaque => Some(
                "a write through a view, a subquery or a database link may set off triggers and cascades"
                    .into(),
            ),
        };
        if effect.is_some() {
            return Ok(effect);
        }
    }
    Ok(None)
}

/// Finds where each written table's name starts. INSERT ALL has several.
fn find_targets(tokens: &[Token<'_>]) -> Vec<usize> {
    match tokens {
        [verb, from, ..] if verb.is("delete") && from.is("from") => vec![2],
        [verb, ..] if verb.is_any(&["delete", "update"]) => vec![1],
        _ => (1..=tokens.len())
            .filter(|&at| tokens[at - 1].is("into"))
            .collect(),
    }
}

fn resolve(session: &Session, tokens: &[Token<'_>], schema: &str) -> Result<Target> {
    let (mut table, rest) = match tokens {
        [first, ..] if !first.is_name() || first.is_any(&["only", "table"]) => {
            return Ok(Target::Opaque);
        }
        [owner, dot, name, rest @ ..] if dot.is(".") => (
            Table {
                owner: stored_name(owner),
                name: stored_name(name),
            },
            rest,
        ),
        [name, rest @ ..] => {
            let mut table = Table {
                owner: schema.to_owned(),
                name: stored_name(name),
            };
            if table.fetch_kind(session)?.is_none() {
                table.owner = "PUBLIC".into();
            }
            (table, rest)
        }
        [] => return Ok(Target::Missing),
    };
    if rest
        .first()
        .is_some_and(|token| token.text.starts_with('@'))
    {
        return Ok(Target::Opaque);
    }
    for _ in 0..MAX_SYNONYM_HOPS {
        match table.fetch_kind(session)?.as_deref() {
            Some("TABLE") => return Ok(Target::Table(table)),
            Some("VIEW") => break,
            _ => {}
        }
        let Some(synonym) = table.first_row(session, SYNONYM)? else {
            return Ok(Target::Missing);
        };
        let [Some(owner), Some(name), _database_link @ None] = texts(&synonym) else {
            break;
        };
        table = Table { owner, name };
    }
    Ok(Target::Opaque)
}

impl Table {
    fn find_effect(&self, session: &Session, events: &[&str]) -> Result<Option<String>> {
        match self.find_trigger(session, events)? {
            // Oracle has no ON UPDATE CASCADE.
            None if events.contains(&"DELETE") => self.find_cascade(session),
            effect => Ok(effect),
        }
    }

    pub fn find_trigger(&self, session: &Session, events: &[&str]) -> Result<Option<String>> {
        let look_in = |view: &str| -> Result<Option<String>> {
            for trigger in session.rows(&TRIGGERS.replace("{triggers}", view), &self.binds())? {
                let trigger = trigger?;
                let [name, fired_by] = texts(&trigger).map(Option::unwrap_or_default);
                if events.iter().any(|event| fired_by.contains(event)) {
                    return Ok(Some(format!(
                        "the trigger {name} on {} may change other rows",
                        self.name
                    )));
                }
            }
            Ok(None)
        };
        let effect = match look_in("dba_triggers") {
            Err(error) if error.kind == Kind::Engine => look_in("all_triggers")?,
            effect => return effect,
        };
        if effect.is_some() || self.first_row(session, SHOWS_TRIGGERS)?.is_some() {
            return Ok(effect);
        }
        Ok(Some(format!(
            "{}.{} may have triggers that only a grant on that table or on DBA_TRIGGERS would show",
            self.owner, self.name
        )))
    }

    /// ALL_CONSTRAINTS leaves out the keys of tables that the account cannot see, and those cascade all the same.
    fn find_cascade(&self, session: &Session) -> Result<Option<String>> {
        let look_in = |view: &str| self.first_row(session, &CASCADE.replace("{constraints}", view));
        let (key, sees_all) = match look_in("dba_constraints") {
            Err(error) if error.kind == Kind::Engine => (look_in("all_constraints")?, false),
            key => (key?, true),
        };
        if let Some(key) = key {
            let [name, child] = texts(&key).map(Option::unwrap_or_default);
            return Ok(Some(format!(
                "the foreign key {name} cascades into {child}"
            )));
        }
        let is_open = !sees_all && self.first_row(session, HIDDEN_CHILDREN)?.is_some();
        Ok(is_open.then(|| {
            format!(
                "a delete from {} may cascade into tables that only a grant on DBA_CONSTRAINTS would show",
                self.name
            )
        }))
    }

    /// Whether it is sure to have no more foreign keys than `own`, and no more than `referring` that refer to it.
    pub fn has_only_keys(&self, session: &Session, own: usize, referring: usize) -> Result<bool> {
        let counts = |sql, expected: usize| {
            let count = self
                .first_row(session, sql)?
                .and_then(|row| row.get::<i64>(0).ok());
            Ok::<_, Error>(count == Some(expected as i64))
        };
        let shows_children = match counts(CHILDREN, referring) {
            Err(error) if error.kind == Kind::Engine => {
                self.first_row(session, HIDDEN_CHILDREN)?.is_none()
            }
            outcome => outcome?,
        };
        Ok(shows_children && counts(OWN_KEYS, own)?)
    }

    fn fetch_kind(&self, session: &Session) -> Result<Option<String>> {
        let row = self.first_row(session, OBJECT_KIND)?;
        let [object_type] = row.as_ref().map(texts).unwrap_or_default();
        Ok(object_type)
    }

    fn first_row(&self, session: &Session, sql: &str) -> Result<Option<oracledb::Row>> {
        session.first_row(sql, &self.binds())
    }

    pub fn binds(&self) -> Vec<Box<dyn ToDbValue>> {
        vec![Box::new(self.owner.clone()), Box::new(self.name.clone())]
    }
}
