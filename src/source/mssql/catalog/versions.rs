//! Finds out, just before a statement runs, whether the access rules judged it by a schema that has since changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::queries::select_object_id;
use crate::error::{Error, Result};
use crate::query::{Clearance, Dialect};

/// A query to send with the session's settings, and what it must find.
pub struct VersionCheck<'a> {
    pub sql: String,
    clearance: &'a Clearance,
}

/// One row of that query.
pub struct Found {
    name: String,
    version: u64,
}

impl<'a> VersionCheck<'a> {
    /// Gives `None` if there is nothing to check.
    pub fn new(clearance: Option<&'a Clearance>, major: u32) -> Option<Self> {
        let clearance = clearance?;
        let mut ids = Vec::new();
        for table in clearance.tables.iter().filter(|it| it.version.is_some()) {
            ids.push(select_object_id(table.schema.as_deref(), &table.name));
        }
        ids.extend(list_table_functions(clearance).map(|name| select_object_id(None, name)));
        if ids.is_empty() {
            return None;
        }
        let sql = (super::queries(major).versions)(&ids.join(", "));
        Some(Self { sql, clearance })
    }

    /// A version covers its object's schema and name, so the rows need not be paired with the tables.
    pub fn judge(&self, found: &[Found]) -> Result<()> {
        let mut versions = self.clearance.tables.iter().filter_map(|it| it.version);
        if !versions.all(|version| found.iter().any(|row| row.version == version)) {
            return Err(Clearance::outdated());
        }
        let is_own = |name: &&str| found.iter().any(|row| row.name.eq_ignore_ascii_case(name));
        match list_table_functions(self.clearance).find(is_own) {
            Some(name) => Err(Error::refused(format!(
                "the database has a {name} of its own, which the access rules close unless allow_functions names it"
            ))),
            None => Ok(()),
        }
    }
}

impl Found {
    pub fn read(name: Option<String>, version: Option<String>) -> Self {
        Self {
            name: name.unwrap_or_default(),
            version: hash_version(&version.unwrap_or_default()),
        }
    }
}

pub fn hash_version(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// Only a function in FROM can be the owner's without a schema, as `string_split` often is on an old server.
fn list_table_functions(clearance: &Clearance) -> impl Iterator<Item = &str> {
    let names = clearance.built_in_calls.iter().map(String::as_str);
    names.filter(|name| Dialect::TSql.is_harmless_in_from(name))
}
