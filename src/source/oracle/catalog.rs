//! Tables and views, from the `ALL_` views that every account can read.

use std::ops::ControlFlow;

use oracledb::{Row, ToDbValue};

use super::effects::Table;
use super::session::{Session, texts};
use super::ties;
use crate::error::{Kind, Result};
use crate::source::driver::Visit;
use crate::source::facts::{MAX_DEFINITION_BYTES, to_definition};
use crate::source::schema::{Column, Depth, ForeignKey, Index, Name, Relation, RelationKind, Scan};

pub const HOME: &str = "SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')";
/// The test that an object `o`, whose owner is `u`, is not one of Oracle's own.
pub const IS_USERS: &str =
    "(u.oracle_maintained = 'N' OR o.owner = SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'))";
/// The test that Oracle has not made an object `o` for itself, as a log, as an index's storage or for its recycle bin.
pub const IS_ORDINARY: &str = "o.secondary = 'N' AND (o.generated = 'N' OR o.object_type = 'TABLE PARTITION')
    AND o.object_name NOT LIKE 'BIN$%' AND o.object_name NOT LIKE 'MLOG$%' AND o.object_name NOT LIKE 'RUPD$%'";

/// The values of the column `part`, which tells what a row of the union says about its relation.
const RELATION: i64 = 0;
const COLUMN: i64 = 1;
const PRIMARY_KEY: i64 = 2;
const FOREIGN_KEY: i64 = 3;

/// What `n3` says of a table's storage. Oracle makes a table's segment when its first row comes.
const EXTERNAL: i64 = 1;
const NO_SEGMENT: i64 = 2;

// Each fact about a relation is one row of a union. The branches share the columns `t1` to `t4` for text and `n1` to
// `n3` for numbers, and the function that reads a branch names them. Rows of any other part are those of indexes.
const NAMES: &str = "
SELECT r.owner, r.name, 0 AS part, r.kind AS item, 0 AS seq, NULL AS t1, NULL AS t2, NULL AS t3, NULL AS t4,
  NULL AS n1, 0 AS n2, 0 AS n3
FROM r";

const KEYS: &str = "
SELECT r.owner, r.name, 0 AS part, r.kind AS item, 0 AS seq, c.comments AS t1, m.comments AS t2,
  CAST(NULL AS VARCHAR2(128)) AS t3, CAST(NULL AS VARCHAR2(128)) AS t4, t.num_rows AS n1, r.parts AS n2,
  CASE WHEN e.table_name IS NOT NULL THEN 1 WHEN t.segment_created = 'NO' THEN 2 ELSE 0 END AS n3
FROM r
LEFT JOIN all_external_tables e ON e.owner = r.owner AND e.table_name = r.name
LEFT JOIN all_tables t ON t.owner = r.owner AND t.table_name = r.name
LEFT JOIN all_tab_comments c ON c.owner = r.owner AND c.table_name = r.name
LEFT JOIN all_mview_comments m ON m.owner = r.owner AND m.mview_name = r.name
UNION ALL
SELECT r.owner, r.name, 1, c.nullable, c.column_id, c.column_name, c.data_type, m.comments, c.char_used,
  c.data_precision, c.data_scale, CASE WHEN c.char_length > 0 THEN c.char_length ELSE c.data_length END
FROM r
JOIN all_tab_columns c ON c.owner = r.base_owner AND c.table_name = r.base_name
LEFT JOIN all_col_comments m ON m.owner = c.owner AND m.table_name = c.table_name AND m.column_name = c.column_name
UNION ALL
SELECT r.owner, r.name, CASE WHEN c.constraint_type = 'P' THEN 2 ELSE 3 END, c.constraint_name, k.position,
  k.column_name, f.owner, f.table_name, f.column_name, CASE WHEN c.status = 'ENABLED' THEN 1 ELSE 0 END, 0, 0
FROM r
JOIN all_constraints c ON c.owner = r.owner AND c.table_name = r.name AND c.constraint_type IN ('P', 'R')
JOIN all_cons_columns k ON k.owner = c.owner AND k.constraint_name = c.constraint_name AND k.table_name = c.table_name
LEFT JOIN all_cons_columns f
  ON f.owner = c.r_owner AND f.constraint_name = c.r_constraint_name AND f.position = k.position";

const INDEXES: &str = "
UNION ALL
SELECT r.owner, r.name, 4, i.index_name, k.column_position, k.column_name, i.uniqueness, NULL, NULL,
  CASE WHEN i.index_type IN ('NORMAL', 'IOT - TOP') AND i.status = 'VALID' AND i.visibility = 'VISIBLE' THEN 1 ELSE 0 END,
  0, 0
FROM r
JOIN all_indexes i ON i.table_owner = r.owner AND i.table_name = r.name
JOIN all_ind_columns k ON k.index_owner = i.owner AND k.index_name = i.index_name";

// Defaults and expressions are of type LONG, which no union can hold.
const DEFAULTS: &str =
    "SELECT column_name, data_default FROM all_tab_columns WHERE owner = :1 AND table_name = :2";
const EXPRESSIONS: &str =
    "SELECT index_name, column_position, column_expression FROM all_ind_expressions
WHERE table_owner = :1 AND table_name = :2";

/// Visits the tables and views of a scan. `home` is the session's own schema.
pub fn scan_relations(
    session: &Session,
    home: &str,
    scan: &Scan,
    visit: Visit<'_, Relation>,
) -> Result<()> {
    let mut binds: Vec<Box<dyn ToDbValue>> = Vec::new();
    if let Some(only) = &scan.only {
        binds.push(Box::new(only.schema.as_deref().unwrap_or(home).to_owned()));
        binds.push(Box::new(only.name.clone()));
    }
    // Only a scan for rules gives a `base`, the table that has the relation's columns.
    let mut finish = |mut relation: Relation, base: Option<Table>| -> Result<ControlFlow<()>> {
        if scan.depth == Depth::Full && !binds.is_empty() {
            for row in session.rows(DEFAULTS, &binds)? {
                add_default(&mut relation, &row?);
            }
            for row in session.rows(EXPRESSIONS, &binds)? {
                add_expression(&mut relation, &row?);
            }
        }
        if scan.depth == Depth::Full {
            if relation.definition.is_none() {
                relation.definition = fetch_definition(session, &relation)?;
            }
            relation.has_unordered_key |= lacks_ordered_key_index(&relation);
        }
        if let Some(base) = &base {
            ties::fetch_formulas(session, &mut relation, base)?;
            if scan.only.is_some() && relation.kind == RelationKind::Table {
                ties::fetch_write_ties(session, &mut relation, base, home)?;
            }
        }
        Ok(visit(relation))
    };
    let mut base = None;
    let mut current: Option<Relation> = None;
    for row in session.rows(&build_relations_query(scan), &binds)? {
        let row = row?;
        match (number(&row, "part"), &mut current) {
            // A public synonym comes after the session's own object of that name, which hides it.
            (Some(RELATION), Some(_)) if scan.only.is_some() => break,
            (Some(RELATION), _) => {
                if let Some(done) = current.replace(read_relation(&row, home))
                    && finish(done, base.take())?.is_break()
                {
                    return Ok(());
                }
            }
            (_, None) => {}
            (Some(COLUMN), Some(relation)) => relation.columns.push(read_column(&row)),
            (Some(PRIMARY_KEY), Some(relation)) => {
                relation.primary_key.push(read_column_name(&row));
                // A key that is disabled has no index.
                relation.has_unordered_key = number(&row, "n1") != Some(1);
            }
            (Some(FOREIGN_KEY), Some(relation)) => add_foreign_key_column(relation, &row, home),
            (Some(ties::TIES), Some(relation)) => base = Some(ties::add_ties(relation, &row)),
            (Some(ties::CALL), Some(relation)) => ties::add_call(relation, &row, home),
            (_, Some(relation)) => add_index_column(relation, &row),
        }
    }
    current.map(|last| finish(last, base)).transpose().map(drop)
}

/// Gives the warnings of `rowgate check` about an account that can do more than read.
pub fn check_account(session: &Session) -> Result<Vec<String>> {
    const POWERS: [(&str, &str); 3] = [
        (
            "has the privilege",
            "SELECT MIN(privilege) FROM session_privs WHERE privilege IN ('INSERT ANY TABLE', 'UPDATE ANY TABLE',
             'DELETE ANY TABLE', 'DROP ANY TABLE', 'ALTER ANY TABLE', 'EXECUTE ANY PROCEDURE', 'ALTER SYSTEM')",
        ),
        ("owns tables, and so can write to them, such as", "SELECT MIN(table_name) FROM user_tables"),
        (
            "can write to tables such as",
            "SELECT MIN(p.table_schema || '.' || p.table_name) FROM all_tab_privs p
             JOIN all_users u ON u.username = p.table_schema
             WHERE u.oracle_maintained = 'N' AND p.table_schema <> USER AND p.privilege IN ('INSERT', 'UPDATE', 'DELETE')",
        ),
    ];
    let mut warnings = Vec::new();
    for (power, sql) in POWERS {
        if let Some([Some(example)]) = session.first_row(sql, &[])?.as_ref().map(texts) {
            warnings.push(format!(
                "the account {power} {example}; use one that has only READ"
            ));
        }
    }
    Ok(warnings)
}

/// A view's text is a LONG too, of which no part can be selected. So one that is too long is left out.
fn fetch_definition(session: &Session, relation: &Relation) -> Result<Option<String>> {
    let source = match relation.kind {
        RelationKind::Table => return Ok(None),
        RelationKind::View => {
            "text FROM all_views WHERE owner = :1 AND view_name = :2 AND text_length"
        }
        RelationKind::MaterializedView => {
            "query FROM all_mviews WHERE owner = :1 AND mview_name = :2 AND query_len"
        }
    };
    let Name { schema, name, .. } = &relation.name;
    let binds: [Box<dyn ToDbValue>; 2] = [
        Box::new(schema.clone().unwrap_or_default()),
        Box::new(name.clone()),
    ];
    match session.first_row(
        &format!("SELECT {source} <= {MAX_DEFINITION_BYTES}"),
        &binds,
    ) {
        Err(error) if error.kind == Kind::Engine => Ok(None),
        outcome => Ok(outcome?
            .and_then(|row| row.get(0).ok())
            // The catalog may count characters, and so let more bytes through.
            .filter(|text: &String| text.len() <= MAX_DEFINITION_BYTES)
            .and_then(to_definition)),
    }
}

pub fn text(row: &Row, column: &str) -> Option<String> {
    row.get(column).ok()
}

pub fn number(row: &Row, column: &str) -> Option<i64> {
    row.get(column).ok()
}

fn build_relations_query(scan: &Scan) -> String {
    let kinds = match (scan.tables, scan.views) {
        (true, false) => "'TABLE'",
        (false, _) => "'VIEW', 'MATERIALIZED VIEW'",
        (true, true) => "'TABLE', 'VIEW', 'MATERIALIZED VIEW'",
    };
    let (facts, indexes) = match scan.depth {
        Depth::Names => (NAMES, ""),
        Depth::Keys => (KEYS, ""),
        Depth::Full => (KEYS, INDEXES),
    };
    let objects = match scan.is_for_rules {
        true => ties::select_objects(scan, kinds),
        false => select_objects(scan, kinds),
    };
    let ties = match scan.is_for_rules && scan.depth >= Depth::Keys {
        true => ties::select_parts(),
        false => String::new(),
    };
    format!(
        "WITH r AS ({objects})
         SELECT x.* FROM ({facts} {indexes} {ties}) x
         ORDER BY CASE WHEN x.owner = {HOME} THEN 0 ELSE 1 END, x.owner, x.name, x.part,
           CASE WHEN x.part > 1 THEN x.item END, x.seq"
    )
}

/// A materialized view is also a table of the same name, and MIN picks the former.
fn select_objects(scan: &Scan, kinds: &str) -> String {
    let only = if scan.only.is_some() {
        "AND o.owner = :1 AND o.object_name = :2"
    } else {
        ""
    };
    format!(
        "SELECT o.owner, o.object_name AS name, MIN(o.object_type) AS kind,
           SUM(CASE WHEN o.object_type = 'TABLE PARTITION' THEN 1 ELSE 0 END) AS parts,
           o.owner AS base_owner, o.object_name AS base_name
         FROM all_objects o JOIN all_users u ON u.username = o.owner
         WHERE {IS_USERS} AND {IS_ORDINARY} {only}
           AND o.object_type IN ('TABLE', 'TABLE PARTITION', 'VIEW', 'MATERIALIZED VIEW')
         GROUP BY o.owner, o.object_name HAVING MIN(o.object_type) IN ({kinds})"
    )
}

pub fn qualify(schema: Option<String>, name: String, home: &str) -> Name {
    Name {
        visible: schema.as_deref() == Some(home),
        schema,
        name,
    }
}

fn read_relation(row: &Row, home: &str) -> Relation {
    let kind = match text(row, "item").as_deref() {
        Some("VIEW" | "SYNONYM") => RelationKind::View,
        Some("MATERIALIZED VIEW") => RelationKind::MaterializedView,
        _ => RelationKind::Table,
    };
    let name = text(row, "name").unwrap_or_default();
    let table_comment = text(row, "t1");
    let materialized_view_comment = text(row, "t2");
    let row_count = number(row, "n1");
    let partitions = number(row, "n2").unwrap_or(0);
    let storage = number(row, "n3");
    // Oracle gives every materialized view this comment.
    let is_written = |comment: &String| !comment.starts_with("snapshot table for snapshot ");
    Relation {
        name: qualify(text(row, "owner"), name, home),
        kind,
        comment: table_comment
            .or(materialized_view_comment)
            .filter(is_written),
        row_estimate: row_count.and_then(|rows| rows.try_into().ok()),
        rough_rows: (storage == Some(NO_SEGMENT)).then_some(0),
        is_foreign: storage == Some(EXTERNAL),
        partitions: partitions.try_into().unwrap_or(0),
        ..Relation::default()
    }
}

/// Reads the column that a row about a column, a key or an index names.
fn read_column_name(row: &Row) -> String {
    text(row, "t1").unwrap_or_default()
}

/// Whether a row holds the first column of its key or index.
fn is_first_column(row: &Row) -> bool {
    number(row, "seq") == Some(1)
}

fn read_column(row: &Row) -> Column {
    Column {
        name: read_column_name(row),
        data_type: read_data_type(row),
        nullable: text(row, "item").as_deref() == Some("Y"),
        comment: text(row, "t3"),
        // An invisible column has no position.
        is_invisible: number(row, "seq").is_none(),
        ..Column::default()
    }
}

fn add_foreign_key_column(relation: &mut Relation, row: &Row, home: &str) {
    let target_schema = text(row, "t2");
    // Without a privilege on the other table, the catalog does not say which it is.
    let (Some(target_table), Some(target_column)) = (text(row, "t3"), text(row, "t4")) else {
        return;
    };
    if is_first_column(row) {
        relation.foreign_keys.push(ForeignKey {
            constraint: Some(text(row, "item").unwrap_or_default()),
            target: qualify(target_schema, target_table, home),
            ..ForeignKey::default()
        });
    }
    if let Some(key) = relation.foreign_keys.last_mut() {
        key.columns.push(read_column_name(row));
        key.target_columns.push(target_column);
    }
}

fn add_index_column(relation: &mut Relation, row: &Row) {
    if is_first_column(row) {
        relation.indexes.push(Index {
            name: text(row, "item").unwrap_or_default(),
            columns: Vec::new(),
            unique: text(row, "t2").as_deref() == Some("UNIQUE"),
            is_ordered: number(row, "n1") == Some(1),
        });
    }
    if let Some(index) = relation.indexes.last_mut() {
        index.columns.push(read_column_name(row));
    }
}

/// A primary key's index is listed like any other, and may be reversed or unusable.
fn lacks_ordered_key_index(relation: &Relation) -> bool {
    let Some(first) = relation.primary_key.first() else {
        return false;
    };
    let leads = |index: &Index| index.is_ordered && index.columns.first() == Some(first);
    !relation.indexes.iter().any(leads)
}

/// Reads a column's type, and spells it as a declaration does.
fn read_data_type(row: &Row) -> String {
    let base = text(row, "t2").unwrap_or_default();
    let counts_characters = text(row, "t4").as_deref() == Some("C");
    let precision = number(row, "n1");
    let scale = number(row, "n2");
    let length = number(row, "n3");
    match (base.as_str(), precision, scale, length) {
        ("NUMBER", None, Some(0), _) => "INTEGER".into(),
        ("NUMBER", None, Some(scale), _) => format!("NUMBER(*,{scale})"),
        ("NUMBER" | "FLOAT", Some(precision), None | Some(0), _) => format!("{base}({precision})"),
        ("NUMBER", Some(precision), Some(scale), _) => format!("NUMBER({precision},{scale})"),
        ("VARCHAR2" | "CHAR", .., Some(length)) if counts_characters => {
            format!("{base}({length} CHAR)")
        }
        ("VARCHAR2" | "CHAR" | "NVARCHAR2" | "NCHAR" | "RAW", .., Some(length)) => {
            format!("{base}({length})")
        }
        _ => base,
    }
}

fn add_default(relation: &mut Relation, row: &Row) {
    let name = text(row, "column_name");
    let mut columns = relation.columns.iter_mut();
    if let Some(column) = columns.find(|column| Some(&column.name) == name.as_ref()) {
        column.default = text(row, "data_default").map(|default| default.trim().to_owned());
    }
}

/// Puts an index's expression in place of the hidden column that stands for it.
fn add_expression(relation: &mut Relation, row: &Row) {
    let name = text(row, "index_name");
    let mut indexes = relation.indexes.iter_mut();
    if let Some(index) = indexes.find(|index| Some(&index.name) == name.as_ref())
        && let Some(position) = number(row, "column_position")
        && let Ok(at) = usize::try_from(position - 1)
        && let Some(column) = index.columns.get_mut(at)
        && let Some(expression) = text(row, "column_expression")
    {
        *column = expression;
    }
}
