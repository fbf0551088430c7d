//! Holds a statement's clearance against the catalog, just before the statement runs. That costs one query.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use oracledb::ToDbValue;

use super::session::{Session, texts};
use super::ties::PUBLIC;
use crate::error::{Error, Result};
use crate::query::Clearance;

/// The version of an object `o`. Its time is in whole seconds, so it has none while a change could still share them.
pub const VERSION: &str = "CASE WHEN o.last_ddl_time NOT BETWEEN SYSDATE - INTERVAL '2' SECOND AND SYSDATE + INTERVAL '2' SECOND
  THEN o.object_id || ' ' || TO_CHAR(o.last_ddl_time, 'YYYYMMDDHH24MISS') || ' ' || o.owner || '.' || o.object_name END";

/// The kinds of object that a name can run.
const RUNNABLE: &str = "('FUNCTION', 'PACKAGE', 'TYPE', 'SEQUENCE', 'OPERATOR')";
/// The most that Oracle takes after IN.
const MOST_NAMES: usize = 1000;

/// Fails if a table has changed since it was judged, or if a name stands for something that runs.
///
/// `schema` is the one that the statement runs in.
pub fn check(session: &Session, clearance: Option<&Clearance>, schema: &str) -> Result<()> {
    let Some(clearance) = clearance else {
        return Ok(());
    };
    let mut query = Query::default();
    query.add_tables(clearance);
    query.add_calls(clearance);
    if query.branches.is_empty() {
        return Ok(());
    }
    let mut found = Vec::new();
    for row in session.rows(&query.branches.join("\nUNION ALL "), &query.binds)? {
        let [version, owner, name, maintained] = texts(&row?).map(Option::unwrap_or_default);
        let is_near = owner == schema || owner == PUBLIC;
        // Oracle's own packages read its catalog. Only a built-in function may go by the name of one of its objects.
        let is_called = clearance
            .possible_calls
            .contains(&format!("{owner}.{name}"))
            || (is_near && clearance.possible_calls.contains(&name))
            || (is_near && clearance.built_in_calls.contains(&name) && maintained != "Y");
        if is_called && !clearance.allows_function(&owner, &name) {
            return Err(Error::refused(format!(
                "{name} is the name of a function, package, type or sequence, which the access rules close \
                 unless allow_functions names it. If a column is meant, put its table's alias before it"
            )));
        }
        found.push(hash_version(&version));
    }
    let mut versions = clearance.tables.iter().filter_map(|table| table.version);
    match versions.all(|version| found.contains(&version)) {
        true => Ok(()),
        false => Err(Clearance::outdated()),
    }
}

pub fn hash_version(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// A union whose rows hold either a version, or the owner and name of something that runs and whether it is Oracle's.
#[derive(Default)]
struct Query {
    branches: Vec<String>,
    binds: Vec<Box<dyn ToDbValue>>,
}

impl Query {
    /// Gives the placeholder for a value. Each must be used once, and in this order.
    fn bind(&mut self, value: &str) -> String {
        self.binds.push(Box::new(value.to_owned()));
        format!(":{}", self.binds.len())
    }

    fn bind_list(&mut self, names: &[&str]) -> String {
        let placeholders: Vec<_> = names.iter().map(|name| self.bind(name)).collect();
        placeholders.join(", ")
    }

    fn add_tables(&mut self, clearance: &Clearance) {
        let mut tests = Vec::new();
        for table in clearance.tables.iter().filter(|it| it.version.is_some()) {
            let owner = self.bind(table.schema.as_deref().unwrap_or_default());
            let name = self.bind(&table.name);
            tests.push(format!("(o.owner = {owner} AND o.object_name = {name})"));
        }
        if !tests.is_empty() {
            self.branches.push(format!(
                "SELECT {VERSION}, NULL, NULL, NULL FROM all_objects o
                 WHERE o.object_type IN ('TABLE', 'VIEW', 'MATERIALIZED VIEW', 'SYNONYM') AND ({})",
                tests.join(" OR ")
            ));
        }
    }

    /// A synonym of a synonym, or one over a link, may lead to anything.
    fn add_calls(&mut self, clearance: &Clearance) {
        let mut names = BTreeSet::new();
        for call in clearance
            .possible_calls
            .iter()
            .chain(&clearance.built_in_calls)
        {
            // A quoted schema may have dots of its own.
            names.extend(call.match_indices('.').map(|(dot, _)| &call[dot + 1..]));
            names.insert(call.as_str());
        }
        for names in Vec::from_iter(names).chunks(MOST_NAMES) {
            let objects = self.bind_list(names);
            let synonyms = self.bind_list(names);
            self.branches.push(format!(
                "SELECT NULL, o.owner, o.object_name, u.oracle_maintained FROM all_objects o
                 LEFT JOIN all_users u ON u.username = o.owner
                 WHERE o.object_name IN ({objects}) AND o.object_type IN {RUNNABLE}
                 UNION ALL SELECT NULL, s.owner, s.synonym_name, u.oracle_maintained FROM all_synonyms s
                 LEFT JOIN all_users u ON u.username = s.table_owner AND s.db_link IS NULL
                 WHERE s.synonym_name IN ({synonyms}) AND (s.db_link IS NOT NULL OR EXISTS (SELECT 1 FROM all_objects t
                   WHERE t.owner = s.table_owner AND t.object_name = s.table_name
                     AND (t.object_type = 'SYNONYM' OR t.object_type IN {RUNNABLE})))"
            ));
        }
    }
}
