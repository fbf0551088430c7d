//! What access rules need to know of a relation, beyond what any scan of the catalog reads.

use super::grants::Grants;
use super::names::to_literal;
use super::secrets::SYSTEM_DATABASES;
use super::session::Session;
use super::variables::Variables;
use crate::error::{Kind, Result};
use crate::source::schema::{ForeignKey, Name, Relation};

/// The engines whose tables are known to give no rows but their own. Those of SEQUENCE only count.
const SELF_CONTAINED_ENGINES: [&str; 12] = [
    "InnoDB",
    "MyISAM",
    "Aria",
    "MEMORY",
    "CSV",
    "ARCHIVE",
    "BLACKHOLE",
    "ROCKSDB",
    "TokuDB",
    "Columnstore",
    "ndbcluster",
    "SEQUENCE",
];
/// MySQL 5.7 takes a name with this start for a file's, so it is a second name of every table and database.
const FILE_NAME_PREFIX: &str = "#mysql50#";
/// The most columns of foreign keys that are held for one table.
const MAX_REFERRING_COLUMNS: usize = 5000;

/// Spells a name as the server would look it up. `None` if it must not be found.
pub fn resolve(name: &Name, database: Option<&str>, variables: &Variables) -> Option<Name> {
    let mut schema = name.schema.as_deref().or(database)?.to_owned();
    let mut table = name.name.clone();
    if schema.starts_with(FILE_NAME_PREFIX) || table.starts_with(FILE_NAME_PREFIX) {
        return None;
    }
    if schema.eq_ignore_ascii_case("information_schema") {
        schema.make_ascii_lowercase();
        table.make_ascii_uppercase();
    }
    let is_own = database.is_some_and(|own| variables.is_same_table_name(own, &schema));
    Some(Name {
        schema: Some(schema),
        name: table,
        visible: is_own,
    })
}

pub fn is_system(name: &Name) -> bool {
    let schema = name.schema.as_deref().unwrap_or_default();
    SYSTEM_DATABASES
        .iter()
        .any(|it| it.eq_ignore_ascii_case(schema))
}

pub fn is_self_contained(engine: Option<&str>) -> bool {
    let engine = engine.unwrap_or_default();
    SELF_CONTAINED_ENGINES
        .iter()
        .any(|it| it.eq_ignore_ascii_case(engine))
}

/// Turns the catalog's text of a generated column into SQL. `None` for the ends of a system-versioned row's period.
pub fn to_formula(text: String, is_escaped: bool) -> Option<String> {
    if matches!(text.as_str(), "ROW START" | "ROW END") {
        return None;
    }
    if !is_escaped {
        return Some(text);
    }
    // MySQL 8 escapes the whole text as if it were a string, and shows each byte of its UTF-8 as a letter.
    let mut unescaped = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        unescaped.extend(match letter {
            '\\' => letters.next().map(|it| if it == 'n' { '\n' } else { it }),
            _ => Some(letter),
        });
    }
    let bytes: Option<Vec<u8>> = unescaped.chars().map(|it| it.try_into().ok()).collect();
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    Some(decoded.unwrap_or(unescaped))
}

/// Finds out what a write to the table would set off. Whatever the account may not see counts as a trigger.
pub async fn add_write_effects(session: &mut Session, relation: &mut Relation) -> Result<()> {
    match read_write_effects(session, relation).await {
        // The search for foreign keys opens every table, so one that is broken can fail it.
        Err(error) if error.kind == Kind::Engine => Ok(()),
        outcome => outcome,
    }
}

async fn read_write_effects(session: &mut Session, relation: &mut Relation) -> Result<()> {
    let Relation { name, ties, .. } = relation;
    let own_schema = name.schema.as_deref().unwrap_or_default();
    let schema = to_literal(own_schema);
    let table = to_literal(&name.name);
    let grants = Grants::read(session).await?;
    let sees_triggers =
        grants.sees_all_triggers(own_schema) || session.variables.lists_triggers_to_writers();
    let mut is_free = sees_triggers && grants.sees_all_keys(own_schema);
    let query = format!(
        "SELECT 1 FROM information_schema.TRIGGERS \
         WHERE EVENT_OBJECT_SCHEMA = {schema} AND EVENT_OBJECT_TABLE = {table} LIMIT 1"
    );
    session
        .for_each_row(&query, &mut |[]| is_free = false)
        .await?;
    if !is_free {
        return Ok(());
    }

    let query = format!(
        "SELECT CONSTRAINT_NAME, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME \
         FROM information_schema.KEY_COLUMN_USAGE \
         WHERE TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'sys') \
         AND REFERENCED_TABLE_SCHEMA = {schema} AND REFERENCED_TABLE_NAME = {table} \
         ORDER BY TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, ORDINAL_POSITION LIMIT {MAX_REFERRING_COLUMNS}"
    );
    let mut count = 0;
    let mut add = |[constraint, schema, table, their_column, own_column]: [Option<String>; 5]| {
        let target = Name {
            visible: name.visible && schema == name.schema,
            schema,
            name: table.unwrap_or_default(),
        };
        let keys = &mut ties.referrers;
        let started = keys.pop_if(|key| key.constraint == constraint && key.target == target);
        let mut key = started.unwrap_or_else(|| ForeignKey {
            constraint,
            target,
            ..ForeignKey::default()
        });
        key.columns.extend(own_column);
        key.target_columns.extend(their_column);
        keys.push(key);
        count += 1;
    };
    session.for_each_row(&query, &mut add).await?;
    ties.is_free_of_triggers = count < MAX_REFERRING_COLUMNS;
    Ok(())
}
