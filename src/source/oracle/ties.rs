//! What access rules need to know beside the schema: synonyms, formulas, calls, triggers and referrers.

use oracledb::Row;

use super::catalog::{IS_ORDINARY, number, qualify, text};
use super::effects::Table;
use super::session::{Session, texts};
use super::versions::{VERSION, hash_version};
use crate::error::Result;
use crate::query::Dialect;
use crate::source::schema::{ForeignKey, Relation, Scan};

/// The owner that the catalog gives for a public synonym.
pub const PUBLIC: &str = "PUBLIC";

/// The values of the column `part` in the rows of [`select_parts`].
pub const TIES: i64 = 5;
pub const CALL: i64 = 6;

/// A value of a REF, or of an owner's type that may hold one, leads to the rows of another table. So it counts as
/// computed from what cannot be told.
const FORMULAS: &str = "SELECT c.column_name, c.virtual_column, c.data_default FROM all_tab_cols c
    WHERE c.owner = :1 AND c.table_name = :2 AND (c.virtual_column = 'YES' OR c.data_type_mod = 'REF'
      OR c.data_type_owner IN (SELECT username FROM all_users WHERE oracle_maintained = 'N'))";

const REFERRERS: &str = "SELECT c.owner, c.table_name, c.constraint_name, f.column_name AS referring,
      k.column_name AS referred, f.position
    FROM all_constraints p
    JOIN all_constraints c ON c.r_owner = p.owner AND c.r_constraint_name = p.constraint_name
    JOIN all_cons_columns f ON f.owner = c.owner AND f.constraint_name = c.constraint_name
    JOIN all_cons_columns k ON k.owner = p.owner AND k.constraint_name = p.constraint_name AND k.position = f.position
    WHERE p.owner = :1 AND p.table_name = :2
    ORDER BY c.owner, c.constraint_name, f.position";

/// Selects the relations of a scan, synonyms included. The columns of each are those of its `base`.
pub fn select_objects(scan: &Scan, kinds: &str) -> String {
    let is_users = format!(
        "COALESCE(u.oracle_maintained, 'N') = 'N' AND {IS_ORDINARY} AND o.object_name NOT LIKE 'SYS_FBA%'"
    );
    let wanted = match &scan.only {
        Some(only) if only.schema.is_some() => "o.owner = :1 AND o.object_name = :2",
        Some(_) => "o.owner IN (:1, 'PUBLIC') AND o.object_name = :2",
        None => &is_users,
    };
    let synonyms = if scan.views { ", 'SYNONYM'" } else { "" };
    format!(
        "SELECT o.owner, o.object_name AS name, MIN(o.object_type) AS kind,
           SUM(CASE WHEN o.object_type = 'TABLE PARTITION' THEN 1 ELSE 0 END) AS parts,
           COALESCE(MIN(s.table_owner), o.owner) AS base_owner, COALESCE(MIN(s.table_name), o.object_name) AS base_name,
           MIN(CASE WHEN {is_users} THEN 1 ELSE 0 END) AS is_users
         FROM all_objects o
         LEFT JOIN all_synonyms s ON o.object_type = 'SYNONYM' AND s.owner = o.owner
           AND s.synonym_name = o.object_name AND s.db_link IS NULL
         LEFT JOIN all_users u ON u.username = COALESCE(s.table_owner, o.owner)
         WHERE {wanted} AND o.object_type IN ('TABLE', 'TABLE PARTITION', 'VIEW', 'MATERIALIZED VIEW', 'SYNONYM')
         GROUP BY o.owner, o.object_name HAVING MIN(o.object_type) IN ({kinds}{synonyms})"
    )
}

/// Builds the branches that a scan for rules adds to the union of facts.
///
/// A view depends on a synonym, and not on what is behind it. So one counts as a call unless it leads to rows.
pub fn select_parts() -> String {
    format!(
        "
UNION ALL
SELECT r.owner, r.name, {TIES}, r.kind, 0, {VERSION}, NULL, r.base_owner, r.base_name, r.is_users,
  CASE WHEN EXISTS (SELECT 1 FROM all_objects h WHERE h.owner = SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')
    AND h.object_name = r.name AND h.object_type IN ('TABLE', 'VIEW', 'SYNONYM')) THEN 1 ELSE 0 END, 0
FROM r
JOIN all_objects o ON o.owner = r.owner AND o.object_name = r.name AND o.object_type = r.kind
UNION ALL
SELECT r.owner, r.name, {CALL}, d.referenced_name, 0, d.referenced_owner, NULL, NULL, NULL, 0, 0, 0
FROM r
JOIN all_dependencies d ON d.owner = r.owner AND d.name = r.name AND d.type IN ('VIEW', 'MATERIALIZED VIEW')
WHERE d.referenced_type NOT IN ('TABLE', 'VIEW', 'MATERIALIZED VIEW', 'NON-EXISTENT')
  AND NOT (d.referenced_owner = 'SYS' AND (d.referenced_name = 'STANDARD' OR d.referenced_type = 'TYPE'))
  AND NOT EXISTS (SELECT 1 FROM all_synonyms s
    JOIN all_objects t ON t.owner = s.table_owner AND t.object_name = s.table_name
    WHERE s.owner = d.referenced_owner AND s.synonym_name = d.referenced_name AND t.object_type IN ('TABLE', 'VIEW'))"
    )
}

/// Takes the row of [`TIES`], and gives the table that has the relation's columns.
pub fn add_ties(relation: &mut Relation, row: &Row) -> Table {
    relation.ties.version = text(row, "t1").map(|version| hash_version(&version));
    relation.ties.is_system = number(row, "n1") != Some(1);
    let base = Table {
        owner: text(row, "t3").unwrap_or_default(),
        name: text(row, "t4").unwrap_or_default(),
    };
    let owner = relation.name.schema.as_deref();
    let is_shadowed = number(row, "n2") != Some(0);
    relation.name.visible |= owner == Some(PUBLIC) && !is_shadowed;
    // A synonym over a link is its own base, and has no definition.
    if owner != Some(&base.owner) || relation.name.name != base.name {
        let [owner, name] = [&base.owner, &base.name].map(|part| Dialect::Oracle.quote_name(part));
        relation.definition = Some(format!("SELECT * FROM {owner}.{name}"));
    }
    base
}

pub fn add_call(relation: &mut Relation, row: &Row, home: &str) {
    let name = text(row, "item").unwrap_or_default();
    relation
        .ties
        .calls
        .push(qualify(text(row, "t1"), name, home));
}

/// An expression is a LONG, which no union can hold.
pub fn fetch_formulas(session: &Session, relation: &mut Relation, base: &Table) -> Result<()> {
    for row in session.rows(FORMULAS, &base.binds())? {
        let [name, is_virtual, expression] = texts(&row?).map(Option::unwrap_or_default);
        if let Some(column) = relation.columns.iter_mut().find(|it| it.name == name) {
            column.formula = Some(if is_virtual == "YES" {
                expression
            } else {
                String::new()
            });
        }
    }
    Ok(())
}

/// Fills what a write needs. A foreign key whose other end the account may be unable to see counts as a trigger.
pub fn fetch_write_ties(
    session: &Session,
    relation: &mut Relation,
    table: &Table,
    home: &str,
) -> Result<()> {
    let referrers = &mut relation.ties.referrers;
    for row in session.rows(REFERRERS, &table.binds())? {
        let row = row?;
        let [owner, name, constraint, referring, referred] = texts(&row);
        if number(&row, "position") == Some(1) {
            referrers.push(ForeignKey {
                constraint,
                target: qualify(owner, name.unwrap_or_default(), home),
                ..ForeignKey::default()
            });
        }
        if let Some(key) = referrers.last_mut() {
            key.columns.push(referred.unwrap_or_default());
            key.target_columns.push(referring.unwrap_or_default());
        }
    }
    let events = ["INSERT", "UPDATE", "DELETE"];
    relation.ties.is_free_of_triggers = table.find_trigger(session, &events)?.is_none()
        && table.has_only_keys(session, relation.foreign_keys.len(), referrers.len())?;
    Ok(())
}
