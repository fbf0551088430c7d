//! The one model of a catalog that every driver fills.

use serde::{Deserialize, Serialize};

/// The most that is kept of a view's definition.
pub const MAX_DEFINITION_BYTES: usize = 64 << 10;

/// Which relations to visit, and how much to say of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    pub tables: bool,
    pub views: bool,
    /// Only the relation with this schema and name. Without a schema, the one that a query reaches by the name.
    pub only: Option<Name>,
    pub depth: Depth,
    /// Whether the scan is for access rules. Only then are [`Ties`] and formulas filled, synonyms visited as views,
    /// and the engine's own catalogs found by `only`.
    pub is_for_rules: bool,
    /// Whether the rules are judging a write. If not, a driver may leave out triggers and referrers.
    pub is_for_write: bool,
}

/// How much a scan says of each relation. Each depth includes those before it. A driver may give more than was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    /// `name` and `kind`.
    Names,
    /// Comments, columns, keys, row estimates and partition counts.
    Keys,
    /// Indexes, defaults, enum labels and a view's definition.
    Full,
}

/// The name of a table, view or routine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    /// `None` on an engine without schemas.
    pub schema: Option<String>,
    pub name: String,
    /// Whether the name alone, without its schema, reaches this object in a query.
    pub visible: bool,
}

/// Whether a relation stores its rows or derives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelationKind {
    #[default]
    Table,
    View,
    MaterializedView,
}

/// A table or a view. Which fields are filled depends on the [`Depth`] of the scan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relation {
    pub name: Name,
    pub kind: RelationKind,
    pub comment: Option<String>,
    /// From the engine's statistics, never from a count.
    pub row_estimate: Option<u64>,
    /// What the table's storage suggests where statistics are missing or say 0. It orders lists, and is never shown.
    pub rough_rows: Option<u64>,
    /// Whether a table's rows come from another server or from a module, so that reading one may cost anything.
    pub is_foreign: bool,
    /// The query behind a view, as the engine stores it, if the account may read it.
    pub definition: Option<String>,
    /// How many partitions are folded under this table. They are not visited themselves.
    pub partitions: u32,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    /// Whether the primary key is a hash or misses rows, so that using it may read the whole table.
    pub has_unordered_key: bool,
    /// Whether a policy hides rows from this account.
    pub has_row_security: bool,
    /// Whether it has columns that the account may not read, which `columns` leaves out.
    pub has_hidden_columns: bool,
    pub foreign_keys: Vec<ForeignKey>,
    pub indexes: Vec<Index>,
    pub ties: Ties,
}

/// How a relation's rows are tied to those of others, which access rules have to know. It is filled from
/// [`Depth::Keys`] on, in a scan for rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ties {
    /// Whether it is the engine's or an extension's own: a catalog, statistics, a log or an index's storage.
    pub is_system: bool,
    /// Whether it is in another database of the server than the source's, so that no list shows it.
    pub is_elsewhere: bool,
    /// The database that it is in, where a name can have that before its schema.
    pub database: Option<String>,
    /// The tables whose rules it follows, at any distance: those that it is a partition, an heir or the history of.
    pub ancestors: Vec<Name>,
    /// The tables whose rows it gives too, at any distance.
    pub heirs: Vec<Name>,
    /// The database's own functions that a view calls, where its definition may not show them as such.
    pub calls: Vec<Name>,
    /// Whether a write to it is known to set off no trigger or rule. Filled by a scan with `only`.
    pub is_free_of_triggers: bool,
    /// The foreign keys that refer to it, turned round: `columns` are its own, and `target` is the table that has
    /// the key. Filled by a scan with `only`.
    pub referrers: Vec<ForeignKey>,
    /// Changes with its kind, its columns, its indexes, its definition and its lineage. A driver that gives one
    /// checks it before each statement with a clearance. Without one, the relation is read again for each statement.
    pub version: Option<u64>,
}

/// One column of a relation, with its type and default in the engine's own spelling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub data_type: String,
    pub nullable: bool,
    pub comment: Option<String>,
    pub default: Option<String>,
    pub enum_labels: Vec<String>,
    /// The whole expression of a computed column, in a scan for rules. It is empty if it cannot be read.
    pub formula: Option<String>,
    /// Whether `SELECT *` leaves it out.
    pub is_invisible: bool,
}

/// A reference to another table. `columns` and `target_columns` pair up by position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ForeignKey {
    pub constraint: Option<String>,
    pub columns: Vec<String>,
    pub target: Name,
    pub target_columns: Vec<String>,
}

/// One of a table's indexes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    /// Column names, or the text of expressions.
    pub columns: Vec<String>,
    pub unique: bool,
    /// Whether it keeps every row in the order of its first column, so that the engine finds a value, the least and
    /// the greatest without a scan. A hash, partial, expression, prefix or disabled index does not.
    pub is_ordered: bool,
}

/// What a server says of itself at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The real name and version, such as `MariaDB 10.11.6`.
    pub product: String,
    /// What the session's clock shows, as `2026-03-01T14:05:09+03:00`.
    pub now: Option<String>,
    /// The session's time zone, in the server's own words.
    pub time_zone: Option<String>,
    /// The words that, put before a query, give its plan. `None` where the guard passes no such words.
    pub explain: Option<String>,
    /// Changes whenever a table, view, column, key or comment does, and may change at other times too.
    /// Without one, nothing is remembered of the schema.
    pub schema_stamp: Option<u64>,
}

/// A procedure or function. Each overload is one entry.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    pub name: Name,
    pub is_function: bool,
    /// An API operation that only reads, which a read-only source may call too.
    pub only_reads: bool,
    pub comment: Option<String>,
    pub parameters: Vec<Parameter>,
    pub returns: Option<String>,
}

/// One parameter of a routine.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    /// Empty for a parameter that has only a position.
    pub name: String,
    pub data_type: String,
    pub mode: Mode,
    pub has_default: bool,
}

/// Which way a parameter's value travels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    In,
    Out,
    InOut,
}

impl Relation {
    /// The best guess at the number of rows. Statistics that say 0 may only be older than the rows.
    pub fn likely_rows(&self) -> Option<u64> {
        Self::guess_rows(self.row_estimate, self.rough_rows)
    }

    /// The engine's estimate, unless it is a 0 that the table's storage belies.
    pub fn shown_row_estimate(&self) -> Option<u64> {
        self.row_estimate
            .filter(|&rows| rows > 0 || self.rough_rows <= Some(0))
    }

    pub fn guess_rows(estimate: Option<u64>, rough: Option<u64>) -> Option<u64> {
        estimate.filter(|&rows| rows > 0).or(rough).or(estimate)
    }

    /// Whether the engine finds a value of this column without a scan.
    pub fn is_indexed(&self, column: &str) -> bool {
        let ordered = self.indexes.iter().filter(|index| index.is_ordered);
        let key = (!self.has_unordered_key).then_some(&self.primary_key);
        let mut keys = ordered.map(|it| &it.columns).chain(key);
        keys.any(|key| key.first().is_some_and(|first| first == column))
    }

    /// Keeps as much of a view's definition as fits [`MAX_DEFINITION_BYTES`].
    pub fn set_definition(&mut self, mut sql: String) {
        sql.truncate(sql.floor_char_boundary(MAX_DEFINITION_BYTES));
        self.definition = Some(sql);
    }

    /// Whether its rows lie in this database, so that reading a few of them evaluates nothing.
    pub fn is_stored(&self) -> bool {
        self.kind != RelationKind::View && !self.is_foreign
    }
}

impl std::fmt::Display for Name {
    /// Writes `schema.name` for people, without quotes.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl Name {
    /// Makes a name for an engine without schemas.
    pub fn bare(name: impl Into<String>) -> Self {
        Self {
            schema: None,
            name: name.into(),
            visible: true,
        }
    }
}
