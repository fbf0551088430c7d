//! Access rules: what one caller may see of one source. No I/O.
//!
//! The promise is that a change to what is hidden changes no answer. So what is sent to an engine depends only on
//! the rules and on the visible schema, and a hidden table takes the same way as one that does not exist.
//!
//! | Step | File |
//! |---|---|
//! | what one entry says of one relation | `restriction` |
//! | what that means for the views over it | `graph` |
//! | a relation as the schema tools show it | `sieve` |
//! | a relation as a statement may use it | `visible` |
//! | the owner's notes and custom tools | `notes` |
//! | the collections of a MongoDB query | `mongo` |
//! | the calls, types and other names of a statement | `account` |
//! | the statement that is sent | `rewrite`, with `fence`, `comparison`, `grouping` and `edits` |
//! | what the owner is told | `report` and `check` |

mod account;
mod check;
mod comparison;
mod edits;
mod fence;
mod graph;
mod grouping;
#[cfg(feature = "mongodb")]
mod mongo;
mod notes;
mod report;
mod restriction;
mod rewrite;
mod sieve;
mod visible;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub use self::check::{Finding, PatternCheck};
pub use self::graph::Graph;
#[cfg(feature = "mongodb")]
pub use self::mongo::list_collections;
pub use self::notes::sieve_text;
pub use self::report::{Groups, Report};
use self::restriction::Restriction;
pub use self::rewrite::{Author, Rewrite, Rewritten};
pub use self::sieve::{Listing, Shown};
pub use self::visible::VisibleTable;
use crate::catalog::FoldedName;
use crate::config::AccessRule;
use crate::query::{Dialect, Language, References};
use crate::source::schema::{Depth, Name, Relation};

/// The entries that apply to one caller at one source. There is at least one.
#[derive(Clone)]
pub struct Rules {
    pub entries: Vec<Arc<AccessRule>>,
    pub language: Language,
    /// The same for all callers who have the same entries of one config.
    pub id: u64,
}

impl Rules {
    pub fn find(
        all: &[Arc<AccessRule>],
        source: &str,
        client: Option<&str>,
        language: Language,
    ) -> Option<Self> {
        let mut entries = Vec::new();
        let mut id = DefaultHasher::new();
        for (position, entry) in all.iter().enumerate() {
            if entry.covers_source(source) && entry.covers_client(client) {
                entries.push(entry.clone());
                position.hash(&mut id);
            }
        }
        (!entries.is_empty()).then(|| Self {
            entries,
            language,
            id: id.finish(),
        })
    }

    /// Entries that the owner asks about. Nothing may be remembered under their `id`.
    pub fn new(entries: Vec<Arc<AccessRule>>, language: Language) -> Self {
        Self {
            entries,
            language,
            id: 0,
        }
    }

    /// `None` for a source that takes no SQL.
    pub fn dialect(&self) -> Option<Dialect> {
        match self.language {
            Language::Sql(dialect) => Some(dialect),
            _ => None,
        }
    }

    /// The depth of a scan that only serves to judge. A collection's fields would cost a sample, and decide nothing.
    pub fn limit_depth(&self, depth: Depth) -> Depth {
        match self.language {
            Language::Mongo => Depth::Names,
            _ => depth,
        }
    }

    /// Whether every entry allows one of the database's own functions or procedures.
    pub fn allows_function(&self, name: &Name) -> bool {
        self.entries
            .iter()
            .all(|entry| restriction::allows_function(entry, name))
    }

    /// Whether any of the database's own functions or procedures could be allowed.
    pub fn allows_some_function(&self) -> bool {
        let mut entries = self.entries.iter();
        entries.all(|entry| !entry.allow_functions.is_empty())
    }

    /// A plan shows filters, indexes and statistics, so no wildcard opens it.
    pub fn allows_explain(&self) -> bool {
        self.entries.iter().all(|entry| {
            let mut patterns = entry.allow_functions.iter();
            patterns.any(|pattern| pattern.written.eq_ignore_ascii_case("explain"))
        })
    }

    /// The names of the tables that the row filters read.
    pub fn list_filter_tables(&self) -> Vec<Name> {
        let mut names = Vec::new();
        for filter in self.entries.iter().flat_map(|entry| &entry.row_filters) {
            let sql = format!("SELECT {}", filter.condition);
            if let Some(Ok(found)) = self.dialect().map(|it| References::find_in_view(it, &sql)) {
                let paths = found.catalog_tables().map(|table| &table.path);
                names.extend(paths.map(|it| to_name(it.qualifier(), it.last())));
            }
        }
        names
    }

    /// Whether a table's name alone shows it to be hidden.
    pub fn hides_table(&self, table: &Name) -> bool {
        let names = [self.fold(table)];
        let mut entries = self.entries.iter();
        entries.any(|entry| restriction::close_by_name(entry, &names).is_some())
    }

    /// Whether the names alone show a column to be hidden.
    pub fn hides_column(&self, table: &Name, column: &str) -> bool {
        let names = [self.fold(table)];
        let mut entries = self.entries.iter();
        entries.any(|entry| restriction::hide_column(entry, &names, column).is_some())
    }

    /// Each entry's verdict on a relation.
    fn restrict(&self, relation: &Relation) -> Vec<Restriction> {
        let entries = self.entries.iter();
        entries
            .map(|entry| Restriction::find(self, entry, relation))
            .collect()
    }

    /// A table's name as patterns are held against it. SQLite's one schema is called `main`.
    pub fn fold(&self, name: &Name) -> FoldedName {
        if self.dialect() != Some(Dialect::Sqlite) {
            return FoldedName::new(name);
        }
        FoldedName::new(&Name {
            schema: Some("main".into()),
            ..name.clone()
        })
    }
}

/// The name that a statement asks the catalog for.
pub fn to_name(schema: Option<&str>, name: &str) -> Name {
    Name {
        schema: schema.map(String::from),
        name: name.into(),
        visible: schema.is_none(),
    }
}
