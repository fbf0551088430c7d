//! A whole schema in little memory: its tables and views with their columns, keys, families and joins.

mod builder;
mod links;
mod lookup;
mod pool;
mod table;

use std::sync::Arc;

pub use builder::Mapper;
pub use links::{LIKELY, Link, Reason};
pub use lookup::{Lookup, order_by};
pub use pool::{Id, Pool};
pub use table::MappedTable;

use self::links::LinkRecord;
use crate::config::notes::{Example, Notes};
use crate::pattern::fold;
use crate::source::schema::{Name, RelationKind};

/// A schema with more tables and views than this is sorted and folded in lists.
const SMALL_SCHEMA: usize = 50;

/// What one scan at [`Depth::Keys`](crate::source::schema::Depth::Keys) gave. Comments are already masked and cut.
#[derive(Default)]
pub struct SchemaMap {
    tables: Vec<TableRecord>,
    texts: Pool<u8>,
    /// Each distinct column, as a list of one.
    columns: Pool<ColumnRecord>,
    /// Lists of texts, of columns, or of positions.
    lists: Pool<u32>,
    foreign_keys: Pool<KeyRecord>,
    /// Tables by their folded names.
    by_name: Lookup,
    links: Vec<LinkRecord>,
    pub(super) notes: Arc<Notes>,
    /// What a search sees of each entry of the notes' `tables`, then of their `columns`.
    note_texts: Vec<Id>,
    /// For each of the notes' examples, whether the caller is not to see it. It is empty without access rules.
    hidden_examples: Vec<bool>,
    /// How many tables, and how many views, did not fit.
    pub(super) tables_left_out: usize,
    pub(super) views_left_out: usize,
}

/// One table or view.
struct TableRecord {
    name: NameRecord,
    kind: RelationKind,
    is_foreign: bool,
    has_unordered_key: bool,
    has_row_security: bool,
    has_hidden_columns: bool,
    comment: Id,
    row_estimate: Option<u64>,
    rough_rows: Option<u64>,
    partitions: u32,
    columns: Id,
    primary_key: Id,
    foreign_keys: Id,
    /// Positions in the notes' `tables` and `columns`.
    table_notes: Id,
    column_notes: Id,
    /// The position of the first table of its family, if it has one.
    family: Option<u32>,
    is_outranked: bool,
}

/// A table's name. An engine without schemas has the empty one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NameRecord {
    schema: Id,
    name: Id,
    visible: bool,
}

/// One column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ColumnRecord {
    name: Id,
    data_type: Id,
    comment: Id,
    nullable: bool,
}

/// One foreign key, without its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct KeyRecord {
    columns: Id,
    target: NameRecord,
    target_columns: Id,
}

impl SchemaMap {
    pub fn len(&self) -> usize {
        self.tables.len()
    }

    pub fn is_small(&self) -> bool {
        self.len() <= SMALL_SCHEMA && self.is_whole()
    }

    /// False if the schema was too large, so that only the tables that suited one search were kept.
    pub fn is_whole(&self) -> bool {
        self.tables_left_out + self.views_left_out == 0
    }

    pub fn table(&self, position: usize) -> MappedTable<'_> {
        MappedTable::new(self, position)
    }

    /// Every table and view, in the catalog's order.
    pub fn tables(&self) -> impl Iterator<Item = MappedTable<'_>> {
        (0..self.len()).map(|position| self.table(position))
    }

    /// Finds a table in any letter case. The named schema wins, then the exact spelling, then the default schema.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<MappedTable<'_>> {
        let folded = fold(name);
        let schema = schema.map(fold);
        let namesakes = self.by_name.find(&folded).rev().map(|at| self.table(at));
        namesakes.max_by_key(|table| {
            let is_in_schema = schema == Some(fold(table.schema()));
            (is_in_schema, table.bare_name() == name, table.is_visible())
        })
    }

    /// Finds the table that a query means by a name, in any letter case.
    pub fn find_meant(&self, name: &Name) -> Option<MappedTable<'_>> {
        let schema = name.schema.as_deref();
        let table = self.find(schema, &name.name)?;
        let is_meant = schema.map_or(table.is_visible(), |it| fold(it) == fold(table.schema()));
        (is_meant || table.schema().is_empty()).then_some(table)
    }

    /// Leaves out the owner's examples whose queries fail a test.
    pub fn choose_examples(&mut self, is_shown: &dyn Fn(&str, &Self) -> bool) {
        let examples = self.notes.examples.iter();
        self.hidden_examples = examples.map(|it| !is_shown(&it.query, self)).collect();
    }

    pub(super) fn examples(&self) -> Vec<&Example> {
        let mut is_hidden = self.hidden_examples.iter();
        let examples = self.notes.examples.iter();
        examples
            .filter(|_| is_hidden.next() != Some(&true))
            .collect()
    }

    pub fn find_exactly(&self, name: &Name) -> Option<MappedTable<'_>> {
        let mut namesakes = self
            .by_name
            .find(&fold(&name.name))
            .map(|at| self.table(at));
        let schema = name.schema.as_deref().unwrap_or_default();
        namesakes.find(|table| table.bare_name() == name.name && table.schema() == schema)
    }

    pub fn bytes(&self) -> usize {
        let pools = self.texts.bytes()
            + self.columns.bytes()
            + self.lists.bytes()
            + self.foreign_keys.bytes();
        size_of::<Self>()
            + pools
            + size_of_val(&*self.tables)
            + size_of_val(&*self.links)
            + self.by_name.bytes()
    }

    /// One more than the highest id of a text.
    pub(super) fn text_count(&self) -> usize {
        self.texts.len()
    }

    pub(super) fn text(&self, id: Id) -> &str {
        str::from_utf8(self.texts.get(id)).unwrap_or_default()
    }

    fn list(&self, id: Id) -> &[u32] {
        self.lists.get(id)
    }

    /// Frees what only building needs.
    pub(super) fn shrink(&mut self) {
        self.tables.shrink_to_fit();
        self.links.shrink_to_fit();
        self.texts.shrink();
        self.columns.shrink();
        self.lists.shrink();
        self.foreign_keys.shrink();
    }
}
