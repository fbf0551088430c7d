//! Reads the catalog one relation at a time, with a fixed set of statements that are prepared once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Result, Row, Statement};

use super::database::Database;
use super::text::index_term;
use super::{encoding, errors, parent};
use crate::error::Error;
use crate::source::driver::Visit;
use crate::source::schema::{Column, Depth, ForeignKey, Index, Name, Relation, RelationKind, Scan};
use crate::source::sqlite::message::{Reply, Settings};

/// Leaves out SQLite's own tables and those in which a virtual table keeps its data. The `_content` table of
/// FTS3 and FTS4 stays: without their module it is the only way to the text.
///
/// `pragma_table_list` knows shadow tables too, but compiles every view and holds the whole list at once.
const RELATIONS: &str = "
    WITH storage(module, suffix) AS (VALUES
        ('fts5', 'data'), ('fts5', 'idx'), ('fts5', 'content'), ('fts5', 'docsize'), ('fts5', 'config'),
        ('fts[34]', 'segments'), ('fts[34]', 'segdir'), ('fts[34]', 'docsize'), ('fts[34]', 'stat'),
        ('rtree', 'node'), ('rtree', 'rowid'), ('rtree', 'parent'))
    SELECT name, type = 'view' FROM sqlite_schema
    WHERE (type = 'table' AND ?1 OR type = 'view' AND ?2) AND (?3 IS NULL OR name IN (?3, ?4))
      AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'
      AND name NOT IN (
        SELECT name || '_' || suffix FROM sqlite_schema CROSS JOIN storage
        WHERE type = 'table' AND rootpage = 0 AND lower(sql) GLOB '*using*' || module || '*')
    ORDER BY name";

/// `hidden` is 1 for a virtual table's control columns, and 2 or 3 for generated columns.
const COLUMNS: &str = "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo(?1) WHERE hidden <> 1";

/// SQLite numbers a table's keys from the last one declared.
const FOREIGN_KEYS: &str = "SELECT seq, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?1) ORDER BY id DESC, seq";

const INDEXES: &str = "
    SELECT list.name, list.\"unique\" AND NOT list.partial, part.seqno, part.name
    FROM pragma_index_list(?1) AS list, pragma_index_xinfo(list.name) AS part
    WHERE part.key AND list.origin <> 'pk' ORDER BY list.name, part.seqno";

const INDEX_SQL: &str = "SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = ?1";

/// The first number of `stat` counts an index's rows, which for a partial index is not all of them.
const ESTIMATES: &str = "SELECT tbl, max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE ?1 IS NULL OR tbl = ?1 GROUP BY tbl";

/// What one call has sent. Relations cannot be taken back as rows can, so a later attempt goes on after them.
#[derive(Default)]
pub struct Listing {
    count: usize,
    /// Of their names and columns, to tell that a later attempt meets the same ones.
    digest: DefaultHasher,
}

impl Listing {
    pub fn send(
        &mut self,
        database: &Database,
        wanted: &Scan,
        settings: &Settings,
    ) -> Result<(), Error> {
        let mut met = Self::default();
        let outcome = scan(&database.db, wanted, &mut |relation| {
            if met.count < self.count {
                met.add(&relation);
                let differs = met.count == self.count && !met.is_same_as(self);
                return if differs {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                };
            }
            met.add(&relation);
            self.add(&relation);
            parent::offer(&Reply::Relation(relation))
        });
        match outcome {
            Ok(()) if met.is_same_as(self) => Ok(()),
            Ok(()) => Err(Error::engine(
                "the database's tables changed while they were being read; try again",
            )),
            Err(_) if met.is_same_as(self) && parent::has_enough() => Ok(()),
            Err(error) => Err(errors::of_call(&error, "", settings.max_row_bytes)),
        }
    }

    fn add(&mut self, relation: &Relation) {
        self.count += 1;
        relation.name.name.hash(&mut self.digest);
        relation
            .columns
            .iter()
            .for_each(|column| column.name.hash(&mut self.digest));
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.count == other.count && self.digest.finish() == other.digest.finish()
    }
}

pub fn scan(db: &Connection, scan: &Scan, visit: Visit<'_, Relation>) -> Result<()> {
    let only = scan.only.as_ref().map(|only| only.name.as_str());
    let mut relations = db.prepare(RELATIONS)?;
    let mut details = (scan.depth > Depth::Names)
        .then(|| Details::new(db, only))
        .transpose()?;
    let stored_name = only.and_then(|name| encoding::current().encode(name).ok());
    let stored_name = stored_name
        .as_deref()
        .map_or(ValueRef::Null, ValueRef::Text);
    let mut rows = relations.query((scan.tables, scan.views, only, stored_name))?;
    while let Some(row) = rows.next()? {
        let kind = if row.get(1)? {
            RelationKind::View
        } else {
            RelationKind::Table
        };
        let mut relation = Relation {
            name: Name::bare(text(row, 0)),
            kind,
            ..Relation::default()
        };
        if let Some(details) = &mut details {
            match details.fill(&mut relation, row.get_ref(0)?, scan.depth) {
                Err(error) if is_own_fault(&error) => {
                    relation.comment =
                        Some(format!("cannot be read: {}", errors::describe(&error)));
                }
                outcome => outcome?,
            }
        }
        if visit(relation).is_break() {
            break;
        }
    }
    Ok(())
}

struct Details<'db> {
    columns: Statement<'db>,
    foreign_keys: Statement<'db>,
    indexes: Statement<'db>,
    index_sql: Statement<'db>,
    /// `sqlite_stat1` has no index, so it is read once rather than searched for each table.
    estimates: HashMap<String, u64>,
}

impl<'db> Details<'db> {
    fn new(db: &'db Connection, only: Option<&str>) -> Result<Self> {
        let mut estimates = HashMap::new();
        if db.table_exists(None, "sqlite_stat1")? {
            let mut statement = db.prepare(ESTIMATES)?;
            let mut rows = statement.query([only])?;
            while let Some(row) = rows.next()? {
                if let Some(count) = row
                    .get::<_, Option<i64>>(1)?
                    .and_then(|count| count.try_into().ok())
                {
                    estimates.insert(text(row, 0), count);
                }
            }
        }
        Ok(Self {
            columns: db.prepare(COLUMNS)?,
            foreign_keys: db.prepare(FOREIGN_KEYS)?,
            indexes: db.prepare(INDEXES)?,
            index_sql: db.prepare(INDEX_SQL)?,
            estimates,
        })
    }

    /// `table` is the name as it is stored.
    fn fill(&mut self, relation: &mut Relation, table: ValueRef<'_>, depth: Depth) -> Result<()> {
        (relation.columns, relation.primary_key) = self.columns_and_key(table)?;
        if relation.kind == RelationKind::Table {
            relation.row_estimate = self.estimates.get(&relation.name.name).copied();
            relation.foreign_keys = self.foreign_keys(table)?;
            if depth == Depth::Full {
                relation.indexes = self.indexes(table)?;
            }
        }
        Ok(())
    }

    fn columns_and_key(&mut self, table: ValueRef<'_>) -> Result<(Vec<Column>, Vec<String>)> {
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        let mut rows = self.columns.query([table])?;
        while let Some(row) = rows.next()? {
            let place_in_key: usize = row.get::<_, u16>(4)?.into();
            if place_in_key > 0 {
                key.resize(key.len().max(place_in_key), 0);
                key[place_in_key - 1] = columns.len();
            }
            columns.push(Column {
                name: text(row, 0),
                data_type: text(row, 1),
                nullable: !row.get(2)?,
                default: optional_text(row, 3),
                comment: row.get::<_, bool>(5)?.then(|| "generated".to_owned()),
                ..Column::default()
            });
        }
        // An INTEGER PRIMARY KEY is the rowid, which is never NULL whatever the declaration says.
        if let [only] = key[..]
            && columns[only].data_type.eq_ignore_ascii_case("integer")
        {
            columns[only].nullable = false;
        }
        let key = key
            .iter()
            .map(|&index| columns[index].name.clone())
            .collect();
        Ok((columns, key))
    }

    fn foreign_keys(&mut self, table: ValueRef<'_>) -> Result<Vec<ForeignKey>> {
        let mut keys: Vec<ForeignKey> = Vec::new();
        let mut rows = self.foreign_keys.query([table])?;
        while let Some(row) = rows.next()? {
            if row.get::<_, i64>(0)? == 0 {
                keys.push(ForeignKey {
                    target: Name::bare(text(row, 1)),
                    ..ForeignKey::default()
                });
            }
            if let Some(key) = keys.last_mut() {
                key.columns.push(text(row, 2));
                key.target_columns.extend(optional_text(row, 3));
            }
        }
        drop(rows);
        // `REFERENCES parent` without columns means the parent's primary key.
        for key in keys.iter_mut().filter(|key| key.target_columns.is_empty()) {
            key.target_columns = self
                .columns_and_key(ValueRef::Text(key.target.name.as_bytes()))?
                .1;
        }
        Ok(keys)
    }

    fn indexes(&mut self, table: ValueRef<'_>) -> Result<Vec<Index>> {
        let mut indexes: Vec<Index> = Vec::new();
        let mut rows = self.indexes.query([table])?;
        while let Some(row) = rows.next()? {
            if row.get::<_, i64>(2)? == 0 {
                indexes.push(Index {
                    name: text(row, 0),
                    columns: Vec::new(),
                    unique: row.get(1)?,
                });
            }
            let Some(index) = indexes.last_mut() else {
                continue;
            };
            let column = match optional_text(row, 3) {
                Some(column) => column,
                None => {
                    let sql = self
                        .index_sql
                        .query_row([&index.name], |row| Ok(text(row, 0)))?;
                    index_term(&sql, index.columns.len())
                        .unwrap_or("(expression)")
                        .to_owned()
                }
            };
            index.columns.push(column);
        }
        Ok(indexes)
    }
}

/// Whether one relation alone is at fault, such as a view of a table that is gone, or a virtual table that is
/// damaged or whose module is not built in.
fn is_own_fault(error: &rusqlite::Error) -> bool {
    use ErrorCode::{AuthorizationForStatementDenied, DatabaseCorrupt, Unknown};
    matches!(
        error.sqlite_error_code(),
        None | Some(Unknown | DatabaseCorrupt | AuthorizationForStatementDenied)
    )
}

fn text(row: &Row<'_>, index: usize) -> String {
    optional_text(row, index).unwrap_or_default()
}

/// SQLite stores whatever bytes a program gave it, valid UTF-8 or not.
fn optional_text(row: &Row<'_>, index: usize) -> Option<String> {
    match row.get_ref(index) {
        Ok(ValueRef::Text(bytes)) => Some(encoding::decode_name(bytes).into_owned()),
        _ => None,
    }
}
