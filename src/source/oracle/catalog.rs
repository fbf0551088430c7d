//! Tables, views and routines, from the `ALL_` views that every account can read.

use std::ops::ControlFlow;

use oracledb::{Row, ToDbValue};

use super::session::Session;
use crate::error::Result;
use crate::source::driver::Visit;
use crate::source::schema::{
    Column, Depth, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
};

const HOME: &str = "SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')";

// Each fact about a relation is one row of a union, in these places.
const OWNER: usize = 0;
const RELATION: usize = 1;
const PART: usize = 2;
const ITEM: usize = 3;
const SEQUENCE: usize = 4;
const TEXTS: [usize; 4] = [5, 6, 7, 8];
const NUMBERS: [usize; 3] = [9, 10, 11];

const NAMES: &str = "
SELECT r.owner, r.name, 0 AS part, r.kind AS item, 0 AS seq, NULL AS t1, NULL AS t2, NULL AS t3, NULL AS t4,
  NULL AS n1, 0 AS n2, 0 AS n3
FROM r";

const KEYS: &str = "
SELECT r.owner, r.name, 0 AS part, r.kind AS item, 0 AS seq, c.comments AS t1, m.comments AS t2,
  CAST(NULL AS VARCHAR2(128)) AS t3, CAST(NULL AS VARCHAR2(128)) AS t4, t.num_rows AS n1, r.parts AS n2, 0 AS n3
FROM r
LEFT JOIN all_tables t ON t.owner = r.owner AND t.table_name = r.name
LEFT JOIN all_tab_comments c ON c.owner = r.owner AND c.table_name = r.name
LEFT JOIN all_mview_comments m ON m.owner = r.owner AND m.mview_name = r.name
UNION ALL
SELECT r.owner, r.name, 1, c.nullable, c.column_id, c.column_name, c.data_type, m.comments, c.char_used,
  c.data_precision, c.data_scale, CASE WHEN c.char_length > 0 THEN c.char_length ELSE c.data_length END
FROM r
JOIN all_tab_columns c ON c.owner = r.owner AND c.table_name = r.name
LEFT JOIN all_col_comments m ON m.owner = c.owner AND m.table_name = c.table_name AND m.column_name = c.column_name
UNION ALL
SELECT r.owner, r.name, CASE WHEN c.constraint_type = 'P' THEN 2 ELSE 3 END, c.constraint_name, k.position,
  k.column_name, f.owner, f.table_name, f.column_name, 0, 0, 0
FROM r
JOIN all_constraints c ON c.owner = r.owner AND c.table_name = r.name AND c.constraint_type IN ('P', 'R')
JOIN all_cons_columns k ON k.owner = c.owner AND k.constraint_name = c.constraint_name AND k.table_name = c.table_name
LEFT JOIN all_cons_columns f
  ON f.owner = c.r_owner AND f.constraint_name = c.r_constraint_name AND f.position = k.position";

const INDEXES: &str = "
UNION ALL
SELECT r.owner, r.name, 4, i.index_name, k.column_position, k.column_name, i.uniqueness, NULL, NULL, 0, 0, 0
FROM r
JOIN all_indexes i ON i.table_owner = r.owner AND i.table_name = r.name
JOIN all_ind_columns k ON k.index_owner = i.owner AND k.index_name = i.index_name";

// These are of type LONG, which no union can hold.
const DEFAULTS: &str =
    "SELECT column_name, data_default FROM all_tab_columns WHERE owner = :1 AND table_name = :2";
const EXPRESSIONS: &str =
    "SELECT index_name, column_position, column_expression FROM all_ind_expressions
WHERE table_owner = :1 AND table_name = :2";

/// `home` is the session's own schema.
pub fn relations(
    session: &Session,
    home: &str,
    scan: &Scan,
    visit: Visit<'_, Relation>,
) -> Result<()> {
    let only = scan
        .only
        .iter()
        .flat_map(|only| [only.schema.as_deref().unwrap_or(home), &only.name]);
    let binds: Vec<_> = only
        .map(|name| Box::new(name.to_owned()) as Box<dyn ToDbValue>)
        .collect();
    let mut finish = |mut relation: Relation| -> Result<ControlFlow<()>> {
        if scan.depth == Depth::Full && !binds.is_empty() {
            for row in session.rows(DEFAULTS, &binds)? {
                add_default(&mut relation, &row?);
            }
            for row in session.rows(EXPRESSIONS, &binds)? {
                add_expression(&mut relation, &row?);
            }
        }
        Ok(visit(relation))
    };
    let mut current: Option<Relation> = None;
    for row in session.rows(&relations_query(scan), &binds)? {
        let row = row?;
        if number(&row, PART) != Some(0) {
            current
                .iter_mut()
                .for_each(|relation| add_fact(relation, &row, home));
        } else if let Some(done) = current.replace(relation(&row, home))
            && finish(done)?.is_break()
        {
            return Ok(());
        }
    }
    current.map(finish).transpose().map(drop)
}

/// A package's routine is named `PACKAGE.ROUTINE`, so one with a dot in its own name is left out.
pub fn routines(session: &Session, home: &str, visit: Visit<'_, Routine>) -> Result<()> {
    let sql = format!(
        "SELECT p.owner, p.object_name, p.procedure_name, p.subprogram_id,
           a.position, a.argument_name, a.data_type, a.in_out, a.defaulted
         FROM all_procedures p
         JOIN all_users u ON u.username = p.owner
         LEFT JOIN all_arguments a ON a.owner = p.owner AND a.object_id = p.object_id
           AND a.subprogram_id = p.subprogram_id AND a.data_level = 0
         WHERE (u.oracle_maintained = 'N' OR p.owner = {HOME}) AND p.object_name NOT LIKE '%.%'
           AND (p.object_type IN ('PROCEDURE', 'FUNCTION') OR p.object_type = 'PACKAGE' AND p.procedure_name IS NOT NULL)
         ORDER BY CASE WHEN p.owner = {HOME} THEN 0 ELSE 1 END, p.owner, p.object_name, p.procedure_name,
           p.subprogram_id, a.position"
    );
    let mut current: Option<(Routine, Option<i64>)> = None;
    for row in session.rows(&sql, &[])? {
        let row = row?;
        let dotted = [text(&row, 1), text(&row, 2)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(".");
        let (name, overload) = (name(text(&row, 0), dotted, home), number(&row, 3));
        if current
            .as_ref()
            .is_none_or(|(routine, id)| routine.name != name || *id != overload)
            && let Some((done, _)) = current.replace((
                Routine {
                    name,
                    ..Routine::default()
                },
                overload,
            ))
            && visit(done).is_break()
        {
            return Ok(());
        }
        // Before 18c a routine without parameters has one row without a type.
        let (Some((routine, _)), Some(data_type)) = (&mut current, text(&row, 6)) else {
            continue;
        };
        if number(&row, 4) == Some(0) {
            (routine.is_function, routine.returns) = (true, Some(data_type));
            continue;
        }
        let mode = match text(&row, 7).as_deref() {
            Some("OUT") => Mode::Out,
            Some("IN/OUT") => Mode::InOut,
            _ => Mode::In,
        };
        let has_default = text(&row, 8).as_deref() == Some("Y");
        routine.parameters.push(Parameter {
            name: text(&row, 5).unwrap_or_default(),
            data_type,
            mode,
            has_default,
        });
    }
    if let Some((last, _)) = current {
        _ = visit(last);
    }
    Ok(())
}

/// What `rowgate check` says of an account that can do more than read.
pub fn warnings(session: &Session) -> Result<Vec<String>> {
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
        let example = session
            .rows(sql, &[])?
            .next()
            .transpose()?
            .and_then(|row| text(&row, 0));
        warnings.extend(
            example.map(|example| {
                format!("the account {power} {example}; use one that has only READ")
            }),
        );
    }
    Ok(warnings)
}

pub fn text(row: &Row, index: usize) -> Option<String> {
    row.get(index).ok()
}

fn number(row: &Row, index: usize) -> Option<i64> {
    row.get(index).ok()
}

fn relations_query(scan: &Scan) -> String {
    let only = if scan.only.is_some() {
        "AND o.owner = :1 AND o.object_name = :2"
    } else {
        ""
    };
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
    // A materialized view is also a table of the same name, and MIN picks the former.
    format!(
        "WITH r AS (
           SELECT o.owner, o.object_name AS name, MIN(o.object_type) AS kind,
             SUM(CASE WHEN o.object_type = 'TABLE PARTITION' THEN 1 ELSE 0 END) AS parts
           FROM all_objects o JOIN all_users u ON u.username = o.owner
           WHERE (u.oracle_maintained = 'N' OR o.owner = {HOME})
             AND o.object_type IN ('TABLE', 'TABLE PARTITION', 'VIEW', 'MATERIALIZED VIEW') AND o.secondary = 'N'
             AND (o.generated = 'N' OR o.object_type = 'TABLE PARTITION')
             AND o.object_name NOT LIKE 'BIN$%' AND o.object_name NOT LIKE 'MLOG$%' AND o.object_name NOT LIKE 'RUPD$%'
             {only}
           GROUP BY o.owner, o.object_name HAVING MIN(o.object_type) IN ({kinds}))
         SELECT x.* FROM ({facts} {indexes}) x
         ORDER BY CASE WHEN x.owner = {HOME} THEN 0 ELSE 1 END, x.owner, x.name, x.part,
           CASE WHEN x.part > 1 THEN x.item END, x.seq"
    )
}

fn name(schema: Option<String>, name: String, home: &str) -> Name {
    Name {
        visible: schema.as_deref() == Some(home),
        schema,
        name,
    }
}

fn relation(row: &Row, home: &str) -> Relation {
    let kind = match text(row, ITEM).as_deref() {
        Some("VIEW") => RelationKind::View,
        Some("MATERIALIZED VIEW") => RelationKind::MaterializedView,
        _ => RelationKind::Table,
    };
    let comment = text(row, TEXTS[0]).or_else(|| text(row, TEXTS[1]));
    Relation {
        name: name(
            text(row, OWNER),
            text(row, RELATION).unwrap_or_default(),
            home,
        ),
        kind,
        // Oracle gives every materialized view this comment.
        comment: comment.filter(|comment| !comment.starts_with("snapshot table for snapshot ")),
        row_estimate: number(row, NUMBERS[0]).and_then(|rows| rows.try_into().ok()),
        partitions: number(row, NUMBERS[1])
            .and_then(|parts| parts.try_into().ok())
            .unwrap_or(0),
        ..Relation::default()
    }
}

fn add_fact(relation: &mut Relation, row: &Row, home: &str) {
    let item = text(row, ITEM).unwrap_or_default();
    let [column, second, third, fourth] = TEXTS.map(|index| text(row, index));
    let column = column.unwrap_or_default();
    let starts_group = number(row, SEQUENCE) == Some(1);
    match number(row, PART) {
        Some(1) => relation.columns.push(Column {
            name: column,
            data_type: data_type(
                second.unwrap_or_default(),
                fourth.as_deref(),
                NUMBERS.map(|at| number(row, at)),
            ),
            nullable: item == "Y",
            comment: third,
            ..Column::default()
        }),
        Some(2) => relation.primary_key.push(column),
        Some(3) => {
            // Without a privilege on the other table, the catalog does not say which it is.
            let (Some(table), Some(target_column)) = (third, fourth) else {
                return;
            };
            if starts_group {
                let target = name(second, table, home);
                relation.foreign_keys.push(ForeignKey {
                    constraint: Some(item),
                    target,
                    ..ForeignKey::default()
                });
            }
            if let Some(key) = relation.foreign_keys.last_mut() {
                key.columns.push(column);
                key.target_columns.push(target_column);
            }
        }
        _ => {
            if starts_group {
                let unique = second.as_deref() == Some("UNIQUE");
                relation.indexes.push(Index {
                    name: item,
                    columns: Vec::new(),
                    unique,
                });
            }
            if let Some(index) = relation.indexes.last_mut() {
                index.columns.push(column);
            }
        }
    }
}

fn data_type(
    base: String,
    length_unit: Option<&str>,
    [precision, scale, length]: [Option<i64>; 3],
) -> String {
    match (base.as_str(), precision, scale, length) {
        ("NUMBER", None, Some(0), _) => "INTEGER".into(),
        ("NUMBER", None, Some(scale), _) => format!("NUMBER(*,{scale})"),
        ("NUMBER" | "FLOAT", Some(precision), None | Some(0), _) => format!("{base}({precision})"),
        ("NUMBER", Some(precision), Some(scale), _) => format!("NUMBER({precision},{scale})"),
        ("VARCHAR2" | "CHAR", .., Some(length)) if length_unit == Some("C") => {
            format!("{base}({length} CHAR)")
        }
        ("VARCHAR2" | "CHAR" | "NVARCHAR2" | "NCHAR" | "RAW", .., Some(length)) => {
            format!("{base}({length})")
        }
        _ => base,
    }
}

fn add_default(relation: &mut Relation, row: &Row) {
    let name = text(row, 0);
    if let Some(column) = relation
        .columns
        .iter_mut()
        .find(|column| Some(&column.name) == name.as_ref())
    {
        column.default = text(row, 1).map(|default| default.trim().to_owned());
    }
}

fn add_expression(relation: &mut Relation, row: &Row) {
    let name = text(row, 0);
    let index = relation
        .indexes
        .iter_mut()
        .find(|index| Some(&index.name) == name.as_ref());
    let position = number(row, 1).and_then(|position| usize::try_from(position - 1).ok());
    let column = index
        .zip(position)
        .and_then(|(index, position)| index.columns.get_mut(position));
    if let (Some(column), Some(expression)) = (column, text(row, 2)) {
        *column = expression;
    }
}
