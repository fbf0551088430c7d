//! Reads the catalog one relation at a time, with a fixed set of statements that are prepared once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Result, Statement};

use super::cells::{is_true, read_cells, to_count, to_optional_text, to_text};
use super::database::Database;
use super::rough_rows::Guesser;
use super::{definitions, encoding, errors, parent, ties};
use crate::error::Error;
use crate::source::driver::Visit;
use crate::source::schema::{Column, Depth, ForeignKey, Index, Name, Relation, RelationKind, Scan};
use crate::source::sqlite::message::{Reply, Settings};

/// Leaves out SQLite's own tables and those in which a virtual table keeps its data. The `_content` table of
/// FTS3 and FTS4 stays: without their module it is the only way to the text.
///
/// With `?5` they are all found.
///
/// `pragma_table_list` knows shadow tables too, but compiles every view and holds the whole list at once.
const RELATIONS: &str = "
    WITH storage(module, suffix) AS (VALUES
        ('fts5', 'data'), ('fts5', 'idx'), ('fts5', 'content'), ('fts5', 'docsize'), ('fts5', 'config'),
        ('fts[34]', 'segments'), ('fts[34]', 'segdir'), ('fts[34]', 'docsize'), ('fts[34]', 'stat'),
        ('rtree', 'node'), ('rtree', 'rowid'), ('rtree', 'parent'))
    SELECT name, type = 'view', rootpage, rowid FROM sqlite_schema
    WHERE (type = 'table' AND ?1 OR type = 'view' AND ?2) AND (?3 IS NULL OR name COLLATE NOCASE IN (?3, ?4))
      AND (?5 OR name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND name NOT IN (
        SELECT name || '_' || suffix FROM sqlite_schema CROSS JOIN storage
        WHERE type = 'table' AND rootpage = 0 AND lower(sql) GLOB '*using*' || module || '*'))
    ORDER BY name";

/// `hidden` is 1 for a virtual table's control columns, and 2 or 3 for generated columns.
const COLUMNS: &str = "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo(?1) WHERE hidden <> 1";

/// SQLite numbers a table's keys from the last one declared.
const FOREIGN_KEYS: &str = "SELECT seq, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?1) ORDER BY id DESC, seq";

const INDEXES: &str = "
    SELECT list.name, list.\"unique\" AND NOT list.partial, part.seqno, part.name, list.partial, part.coll
    FROM pragma_index_list(?1) AS list, pragma_index_xinfo(list.name) AS part
    WHERE part.key AND list.origin <> 'pk' ORDER BY list.name, part.seqno";

const INDEX_SQL: &str = "SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = ?1";

const ENTRY_SQL: &str = "SELECT sql FROM sqlite_schema WHERE rowid = ?1";

/// The first number of `stat` counts an index's rows, which for a partial index is not all of them.
const ESTIMATES: &str = "SELECT tbl, max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE ?1 IS NULL OR tbl = ?1 COLLATE NOCASE GROUP BY tbl";

/// What one call has sent. Relations cannot be taken back as rows can, so a later attempt goes on after them.
#[derive(Default)]
pub struct Listing {
    count: usize,
    /// A hash of their names and columns, to tell that a later attempt meets the same ones.
    digest: DefaultHasher,
}

impl Listing {
    /// Offers the relations that no earlier attempt of this call has sent.
    pub fn send(
        &mut self,
        database: &Database,
        wanted: &Scan,
        settings: &Settings,
    ) -> Result<(), Error> {
        let mut met = Self::default();
        let failed = |error| errors::explain_call(&error, None, settings.max_row_bytes);
        let version = wanted.is_for_rules.then(|| database.read_version());
        let version = version.transpose().map_err(failed)?;
        let outcome = scan(&database.db, wanted, &mut |mut relation| {
            relation.ties.version = version;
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
            parent::offer(&Reply::Relation(Box::new(relation)))
        });
        match outcome {
            Ok(()) if met.is_same_as(self) => Ok(()),
            Ok(()) => Err(Error::engine(
                "the database's tables changed while they were being read; try again",
            )),
            Err(_) if met.is_same_as(self) && parent::has_enough() => Ok(()),
            Err(error) => Err(failed(error)),
        }
    }

    fn add(&mut self, relation: &Relation) {
        self.count += 1;
        relation.name.name.hash(&mut self.digest);
        for column in &relation.columns {
            column.name.hash(&mut self.digest);
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.count == other.count && self.digest.finish() == other.digest.finish()
    }
}

pub fn scan(db: &Connection, scan: &Scan, visit: Visit<'_, Relation>) -> Result<()> {
    let only = scan.only.as_ref().map(|only| only.name.as_str());
    let mut virtual_tables = Vec::new();
    if scan.is_for_rules {
        let schema = scan.only.as_ref().and_then(|only| only.schema.as_ref());
        if schema.is_some_and(|schema| !schema.eq_ignore_ascii_case("main")) {
            return Ok(());
        }
        virtual_tables = ties::list_virtual_tables(db)?;
    }
    let mut relations = db.prepare(RELATIONS)?;
    let mut details = (scan.depth > Depth::Names)
        .then(|| Details::new(db, only, scan.is_for_rules))
        .transpose()?;
    let stored_name = only.and_then(|name| encoding::current().encode(name).ok());
    let stored_name = stored_name
        .as_deref()
        .map_or(ValueRef::Null, ValueRef::Text);
    let is_lookup = scan.is_for_rules && only.is_some();
    let mut rows = relations.query((scan.tables, scan.views, only, stored_name, is_lookup))?;
    let mut is_found = false;
    while let Some(row) = rows.next()? {
        is_found = true;
        let [name, is_view, root_page, entry] = read_cells(row);
        let kind = if is_true(is_view) {
            RelationKind::View
        } else {
            RelationKind::Table
        };
        let mut relation = Relation {
            name: Name::bare(to_text(name)),
            kind,
            // A virtual table has no pages of its own.
            is_foreign: kind == RelationKind::Table && to_count(root_page) == 0,
            ..Relation::default()
        };
        if let Some(details) = &mut details {
            match details.fill(&mut relation, name, entry, scan.depth) {
                Err(error) if is_own_fault(&error) => {
                    relation.comment = Some(format!(
                        "cannot be read: {}",
                        errors::describe(&error, None)
                    ));
                }
                outcome => outcome?,
            }
            if is_lookup && relation.is_stored() {
                relation.ties.referrers = details.read_referrers(name, &relation.name)?;
                relation.ties.is_free_of_triggers = ties::has_no_trigger(db, name, &relation)?;
            }
        }
        if scan.is_for_rules {
            ties::mark_storage(&mut relation, &virtual_tables);
        }
        if visit(relation).is_break() {
            break;
        }
    }
    if let (Some(name), Some(details)) = (only, &mut details)
        && (is_lookup && !is_found && scan.tables && scan.views)
        && let Some(relation) = details.read_built_in(name)?
    {
        let _ = visit(relation);
    }
    Ok(())
}

/// The statements that describe one relation, prepared once for a whole scan.
struct Details<'db> {
    db: &'db Connection,
    is_for_rules: bool,
    columns: Statement<'db>,
    foreign_keys: Statement<'db>,
    indexes: Statement<'db>,
    index_sql: Statement<'db>,
    entry_sql: Statement<'db>,
    guesser: Guesser<'db>,
    /// `sqlite_stat1` has no index, so it is read once rather than searched for each table.
    estimates: HashMap<String, u64>,
}

impl<'db> Details<'db> {
    fn new(db: &'db Connection, only: Option<&str>, is_for_rules: bool) -> Result<Self> {
        let mut estimates = HashMap::new();
        if db.table_exists(None, "sqlite_stat1")? {
            let mut statement = db.prepare(ESTIMATES)?;
            let mut rows = statement.query([only])?;
            while let Some(row) = rows.next()? {
                if let [table, ValueRef::Integer(count)] = read_cells(row)
                    && let Ok(count) = count.try_into()
                {
                    estimates.insert(to_text(table), count);
                }
            }
        }
        Ok(Self {
            db,
            is_for_rules,
            columns: db.prepare(COLUMNS)?,
            foreign_keys: db.prepare(FOREIGN_KEYS)?,
            indexes: db.prepare(INDEXES)?,
            index_sql: db.prepare(INDEX_SQL)?,
            entry_sql: db.prepare(ENTRY_SQL)?,
            guesser: Guesser::new(db, is_for_rules)?,
            estimates,
        })
    }

    /// Fills in all but the name and kind. `table` is the name as it is stored, and `entry` its rowid in the schema.
    fn fill(
        &mut self,
        relation: &mut Relation,
        table: ValueRef<'_>,
        entry: ValueRef<'_>,
        depth: Depth,
    ) -> Result<()> {
        // This comes first, since it shows what is wrong with a view whose columns cannot be read.
        if relation.kind == RelationKind::View && depth == Depth::Full {
            relation.set_definition(read_text(&mut self.entry_sql, entry)?);
        }
        let (columns, primary_key) = self.read_columns_and_key(table)?;
        relation.columns = columns;
        relation.primary_key = primary_key;
        if relation.columns.iter().any(|it| it.formula.is_some()) {
            let sql = read_text(&mut self.entry_sql, entry)?;
            let terms = definitions::list_terms(&sql);
            for (column, term) in relation.columns.iter_mut().zip(terms) {
                if let Some(formula) = &mut column.formula {
                    formula.push_str(definitions::find_formula(term).unwrap_or_default());
                }
            }
        }
        if relation.kind == RelationKind::Table {
            relation.row_estimate = self.estimates.get(&relation.name.name).copied();
            relation.foreign_keys = self.read_foreign_keys(table)?;
            if depth == Depth::Full {
                relation.indexes = self.read_indexes(table)?;
            }
        }
        if relation.is_stored() && relation.row_estimate.unwrap_or(0) == 0 {
            relation.rough_rows = match self.guesser.guess(relation) {
                Err(error) if is_own_fault(&error) => None,
                outcome => Some(outcome?),
            };
        }
        Ok(())
    }

    /// Describes a table that the schema does not list, such as `sqlite_schema`, `dbstat` or a pragma's.
    fn read_built_in(&mut self, name: &str) -> Result<Option<Relation>> {
        let mut relation = Relation {
            name: Name::bare(name.to_ascii_lowercase()),
            ..Relation::default()
        };
        relation.ties.is_system = true;
        relation.columns = match self.read_columns_and_key(ValueRef::Text(name.as_bytes())) {
            Err(error) if is_own_fault(&error) => return Ok(None),
            outcome => outcome?.0,
        };
        Ok((!relation.columns.is_empty()).then_some(relation))
    }

    /// Reads the foreign keys that refer to a table, turned round. `table` is its name as it is stored.
    fn read_referrers(&mut self, table: ValueRef<'_>, name: &Name) -> Result<Vec<ForeignKey>> {
        let mut referrers = Vec::new();
        for referrer in ties::list_referrers(self.db, table)? {
            let referrer = ValueRef::Text(&referrer);
            for key in self.read_foreign_keys(referrer)? {
                if key.target.name.eq_ignore_ascii_case(&name.name) {
                    referrers.push(ForeignKey {
                        constraint: None,
                        columns: key.target_columns,
                        target: Name::bare(to_text(referrer)),
                        target_columns: key.columns,
                    });
                }
            }
        }
        Ok(referrers)
    }

    fn read_columns_and_key(&mut self, table: ValueRef<'_>) -> Result<(Vec<Column>, Vec<String>)> {
        let mut columns = Vec::new();
        // The position in `columns` of each part of the primary key.
        let mut key = Vec::new();
        let mut rows = self.columns.query([table])?;
        while let Some(row) = rows.next()? {
            let [
                name,
                data_type,
                is_not_null,
                default,
                place_in_key,
                is_generated,
            ] = read_cells(row);
            // Places count from 1, and 0 is no part of the key.
            let place_in_key = to_count(place_in_key);
            if place_in_key > 0 {
                key.resize(key.len().max(place_in_key), 0);
                key[place_in_key - 1] = columns.len();
            }
            columns.push(Column {
                name: to_text(name),
                data_type: to_text(data_type),
                nullable: !is_true(is_not_null),
                default: to_optional_text(default),
                comment: is_true(is_generated).then(|| "generated".to_owned()),
                formula: (self.is_for_rules && is_true(is_generated)).then(String::new),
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

    fn read_foreign_keys(&mut self, table: ValueRef<'_>) -> Result<Vec<ForeignKey>> {
        let mut keys: Vec<ForeignKey> = Vec::new();
        let mut rows = self.foreign_keys.query([table])?;
        while let Some(row) = rows.next()? {
            let [place_in_key, target, column, target_column] = read_cells(row);
            if to_count(place_in_key) == 0 {
                keys.push(ForeignKey {
                    target: Name::bare(to_text(target)),
                    ..ForeignKey::default()
                });
            }
            if let Some(key) = keys.last_mut() {
                key.columns.push(to_text(column));
                key.target_columns.extend(to_optional_text(target_column));
            }
        }
        drop(rows);
        // `REFERENCES parent` without columns means the parent's primary key.
        for key in keys.iter_mut().filter(|key| key.target_columns.is_empty()) {
            let parent = ValueRef::Text(key.target.name.as_bytes());
            match self.read_columns_and_key(parent) {
                // What is wrong with the parent, which may be hidden, is not to be told of this table.
                Err(error) if is_own_fault(&error) => {}
                outcome => key.target_columns = outcome?.1,
            }
        }
        Ok(keys)
    }

    fn read_indexes(&mut self, table: ValueRef<'_>) -> Result<Vec<Index>> {
        let mut indexes: Vec<Index> = Vec::new();
        // The positions of those whose conditions the rules have to see.
        let mut partial = Vec::new();
        let mut rows = self.indexes.query([table])?;
        while let Some(row) = rows.next()? {
            let [
                name,
                is_unique,
                place_in_index,
                column,
                is_partial,
                collation,
            ] = read_cells(row);
            if to_count(place_in_index) == 0 {
                if self.is_for_rules && is_true(is_partial) {
                    partial.push(indexes.len());
                }
                indexes.push(Index {
                    name: to_text(name),
                    columns: Vec::new(),
                    unique: is_true(is_unique),
                    is_ordered: !is_true(is_partial)
                        && has_collation(self.db, table, column, collation),
                });
            }
            let Some(index) = indexes.last_mut() else {
                continue;
            };
            let column = match to_optional_text(column) {
                Some(column) => column,
                None => {
                    let sql =
                        read_text(&mut self.index_sql, ValueRef::Text(index.name.as_bytes()))?;
                    let terms = definitions::list_terms(&sql);
                    terms
                        .get(index.columns.len())
                        .map_or("(expression)", |term| term)
                        .to_owned()
                }
            };
            index.columns.push(column);
        }
        for position in partial {
            let index = &mut indexes[position];
            let sql = read_text(&mut self.index_sql, ValueRef::Text(index.name.as_bytes()))?;
            let condition = definitions::find_clause(&sql, "where").unwrap_or(&sql);
            index.columns.push(condition.to_owned());
        }
        Ok(indexes)
    }
}

fn read_text(statement: &mut Statement<'_>, key: ValueRef<'_>) -> Result<String> {
    statement.query_row([key], |row| row.get_ref(0).map(to_text))
}

/// Whether a column compares by this collation, as an index must to serve it. An expression has no `column`.
fn has_collation(
    db: &Connection,
    table: ValueRef<'_>,
    column: ValueRef<'_>,
    collation: ValueRef<'_>,
) -> bool {
    let (Ok(table), Ok(column), Ok(collation)) =
        (table.as_str(), column.as_str(), collation.as_bytes())
    else {
        return false;
    };
    matches!(
        db.column_metadata(None, table, column),
        Ok((_, Some(own), ..)) if own.as_bytes().eq_ignore_ascii_case(collation)
    )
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
