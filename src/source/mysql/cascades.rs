//! Finds the foreign keys that may carry a write on to other rows. It errs towards finding one.

use std::collections::HashSet;

use super::change::{Change, Table};
use super::grants::Grants;
use super::names::{self, to_literal};
use super::session::Session;
use crate::error::{Error, Kind, Result};

const CASCADING: &str = "('CASCADE', 'SET NULL', 'SET DEFAULT')";
/// The most foreign keys that are looked at one by one.
const MAX_HELD: usize = 1000;

/// Which columns of a table a statement may change, in lower case.
#[derive(Default)]
struct Updated {
    assigned: HashSet<String>,
    /// The columns that the server computes anew.
    computed: HashSet<String>,
    /// Any column may change, through a trigger or under a view's own names for them.
    may_be_any: bool,
    /// The table may have a trigger that the account cannot see.
    may_hide_trigger: bool,
}

/// The kinds of change to a parent's rows that a foreign key can pass on.
#[derive(Clone, Copy)]
pub struct RowEvents {
    pub deletes: bool,
    pub updates: bool,
}

/// A foreign key that cascades, or sets NULL or a default.
struct Key {
    name: String,
    child_schema: String,
    child: String,
    /// In lower case.
    parent: String,
    /// Whether a delete that was asked about sets it off. If not, an update does.
    on_delete: bool,
}

/// Names a foreign key that the statement itself may set off, or says why the catalog cannot tell.
pub async fn find_for_statement(
    session: &mut Session,
    change: &Change,
    grants: &Grants,
) -> Result<Option<String>> {
    if !change.alters_rows() {
        return Ok(None);
    }
    search_statement(session, change, grants)
        .await
        .or_else(explain_unreadable_catalog)
}

/// Names a foreign key that the statement's triggers may have set off, in whatever table.
pub async fn find_for_triggers(
    session: &mut Session,
    change: &Change,
    grants: &Grants,
    events: RowEvents,
) -> Result<Option<String>> {
    if !events.deletes && !events.updates {
        return Ok(None);
    }
    search_triggers(session, change, grants, events)
        .await
        .or_else(explain_unreadable_catalog)
}

/// The search for foreign keys opens every table, so one that is broken can fail it. Any key may then exist.
fn explain_unreadable_catalog(error: Error) -> Result<Option<String>> {
    match error.kind {
        Kind::Engine => Ok(Some(format!(
            "the foreign keys cannot be listed ({})",
            error.message
        ))),
        _ => Err(error),
    }
}

async fn search_statement(
    session: &mut Session,
    change: &Change,
    grants: &Grants,
) -> Result<Option<String>> {
    for named in change.find_tables(session).await? {
        let updated = Updated::read(session, change, grants, &named).await?;
        if !change.deletes && updated.is_none() {
            continue;
        }
        let Some(stored) = named.find_stored_tables(session).await? else {
            return Ok(Some(describe_hidden_tables(&named)));
        };
        for table in &stored {
            let cascade =
                search_table(session, table, grants, change.deletes, updated.as_ref()).await?;
            if cascade.is_some() {
                return Ok(cascade);
            }
        }
    }
    Ok(None)
}

async fn search_table(
    session: &mut Session,
    table: &Table,
    grants: &Grants,
    deletes: bool,
    updated: Option<&Updated>,
) -> Result<Option<String>> {
    let unchanged = Updated::default();
    let updated = updated.unwrap_or(&unchanged);
    // A foreign key can only refer to columns that have an index.
    let query = format!(
        "SELECT COLUMN_NAME FROM information_schema.STATISTICS WHERE {}",
        table.filter()
    );
    let indexed = fetch_column_names(session, &query).await?;
    let assigns_key = updated.may_be_any || !indexed.is_disjoint(&updated.assigned);
    let may_update_key =
        assigns_key || updated.may_hide_trigger || !indexed.is_disjoint(&updated.computed);
    if !deletes && !may_update_key {
        return Ok(None);
    }
    let keys = find_keys(
        session,
        Some(table),
        RowEvents {
            deletes,
            updates: may_update_key,
        },
    )
    .await?;
    for key in &keys {
        if key.on_delete
            || updated.may_be_any
            || updated.has_any(&key.fetch_parent_columns(session).await?)
        {
            return Ok(Some(key.describe()));
        }
    }
    if let Some(key) = keys.first().filter(|_| updated.may_hide_trigger) {
        let key = key.describe();
        return Ok(Some(format!(
            "{key} if a trigger changes its columns, and this account cannot see triggers"
        )));
    }
    let may_hide_key = (deletes || assigns_key) && !grants.sees_all_keys(&table.schema);
    Ok(may_hide_key.then(|| describe_hidden_keys(table)))
}

async fn search_triggers(
    session: &mut Session,
    change: &Change,
    grants: &Grants,
    events: RowEvents,
) -> Result<Option<String>> {
    let keys = find_keys(session, None, events).await?;
    for named in change.find_tables(session).await? {
        let Some(stored) = named.find_stored_tables(session).await? else {
            return Ok(Some(describe_hidden_tables(&named)));
        };
        for table in &stored {
            let reached = find_parents_in_programs(session, &table.schema, &keys).await?;
            let is_reached = |key: &&Key| {
                reached
                    .as_ref()
                    .is_none_or(|reached| reached.contains(&key.parent))
            };
            // A full list may have left out the key that matters.
            let last_of_full_list = keys.get(MAX_HELD - 1);
            if let Some(key) = keys.iter().find(is_reached).or(last_of_full_list) {
                return Ok(Some(format!(
                    "a trigger may have changed {}, and {}",
                    key.parent,
                    key.describe()
                )));
            }
            if !grants.sees_all_keys(&table.schema) {
                return Ok(Some(describe_hidden_keys(table)));
            }
        }
    }
    Ok(None)
}

impl Updated {
    /// `None` if the statement assigns no column of this table.
    async fn read(
        session: &mut Session,
        change: &Change,
        grants: &Grants,
        table: &Table,
    ) -> Result<Option<Self>> {
        let mut updated = Self {
            may_be_any: table.is_view,
            ..Self::default()
        };
        let query = format!(
            "SELECT COLUMN_NAME, EXTRA FROM information_schema.COLUMNS WHERE {}",
            table.filter()
        );
        let mut add = |row: [Option<String>; 2]| {
            let [name, extra] = row.map(|it| it.unwrap_or_default().to_lowercase());
            if change.assigned.contains(&name) {
                updated.assigned.insert(name);
            } else if extra.contains(" generated") || extra.contains("on update") {
                updated.computed.insert(name);
            }
        };
        session.for_each_row(&query, &mut add).await?;
        if updated.assigned.is_empty() {
            return Ok(None);
        }
        let query = format!(
            "SELECT ACTION_TIMING = 'BEFORE' AND EVENT_MANIPULATION = 'UPDATE' FROM information_schema.TRIGGERS \
             WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {}",
            to_literal(&table.schema),
            to_literal(&table.name),
        );
        updated.may_hide_trigger = !grants.sees_all_triggers(&table.schema)
            && !session.variables.lists_triggers_to_writers();
        let mut add = |[sets_columns]: [Option<String>; 1]| {
            updated.may_hide_trigger = false;
            updated.may_be_any |= sets_columns.is_some_and(|it| it == "1");
        };
        session.for_each_row(&query, &mut add).await?;
        Ok(Some(updated))
    }

    fn has_any(&self, columns: &HashSet<String>) -> bool {
        !columns.is_disjoint(&self.assigned) || !columns.is_disjoint(&self.computed)
    }
}

fn describe_hidden_keys(table: &Table) -> String {
    format!(
        "a foreign key that this account cannot see may cascade from {}, since it has no grant on all of {}",
        table.name, table.schema
    )
}

fn describe_hidden_tables(view: &Table) -> String {
    format!(
        "a foreign key may cascade from the tables beneath the view {}, which this account cannot see",
        view.name
    )
}

async fn fetch_column_names(session: &mut Session, query: &str) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    session
        .for_each_row(query, &mut |[name]| {
            names.extend(name.map(|name| name.to_lowercase()))
        })
        .await?;
    Ok(names)
}

impl Key {
    async fn fetch_parent_columns(&self, session: &mut Session) -> Result<HashSet<String>> {
        let query = format!(
            "SELECT REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE \
             WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {} AND CONSTRAINT_NAME = {}",
            to_literal(&self.child_schema),
            to_literal(&self.child),
            to_literal(&self.name),
        );
        fetch_column_names(session, &query).await
    }

    fn describe(&self) -> String {
        format!("the foreign key {} cascades into {}", self.name, self.child)
    }
}

/// The keys that cascade from one table, or from any.
async fn find_keys(
    session: &mut Session,
    parent: Option<&Table>,
    events: RowEvents,
) -> Result<Vec<Key>> {
    let RowEvents {
        deletes: on_delete,
        updates: on_update,
    } = events;
    let (parent_schema, parent_name) = match parent {
        Some(table) => (to_literal(&table.schema), to_literal(&table.name)),
        None => (
            "UNIQUE_CONSTRAINT_SCHEMA".into(),
            "REFERENCED_TABLE_NAME".into(),
        ),
    };
    let deletion = format!("({on_delete} AND DELETE_RULE IN {CASCADING})");
    // MySQL 5.7 and MariaDB open the tables of every database that the first condition passes.
    let query = format!(
        "SELECT CONSTRAINT_NAME, CONSTRAINT_SCHEMA, TABLE_NAME, REFERENCED_TABLE_NAME, {deletion} \
         FROM information_schema.REFERENTIAL_CONSTRAINTS \
         WHERE CONSTRAINT_SCHEMA NOT IN ('information_schema', 'performance_schema', 'sys') \
         AND UNIQUE_CONSTRAINT_SCHEMA = {parent_schema} AND REFERENCED_TABLE_NAME = {parent_name} \
         AND ({deletion} OR ({on_update} AND UPDATE_RULE IN {CASCADING})) LIMIT {MAX_HELD}",
    );
    let mut keys = Vec::new();
    let mut add = |row: [Option<String>; 5]| {
        let [name, child_schema, child, parent, deletes] = row.map(Option::unwrap_or_default);
        keys.push(Key {
            name,
            child_schema,
            child,
            parent: parent.to_lowercase(),
            on_delete: deletes == "1",
        });
    };
    session.for_each_row(&query, &mut add).await?;
    Ok(keys)
}

/// The parents that the database's triggers, routines and views mention. `None` if the account cannot read those.
async fn find_parents_in_programs(
    session: &mut Session,
    schema: &str,
    keys: &[Key],
) -> Result<Option<HashSet<String>>> {
    let schema = to_literal(schema);
    let query = format!(
        "SELECT ACTION_STATEMENT, 'trigger' FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = {schema};\
         SELECT ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = {schema};\
         SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = {schema}"
    );
    let mut parents = HashSet::new();
    let mut sees_triggers = false;
    let mut is_hidden = false;
    let mut add = |[body, is_trigger]: [Option<String>; 2]| {
        sees_triggers |= is_trigger.is_some();
        let body = body.unwrap_or_default().to_lowercase();
        // A procedure that the account may not run is not even listed.
        is_hidden |= body.is_empty() || names::mentions(&body, &["call"]);
        let mentioned = keys.iter().filter(|key| body.contains(&key.parent));
        parents.extend(mentioned.map(|key| key.parent.clone()));
    };
    session.for_each_row(&query, &mut add).await?;
    Ok((sees_triggers && !is_hidden).then_some(parents))
}
