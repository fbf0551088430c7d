//! The schema of SQL Server 2005 and later, from the `sys` views.
//!
//! A database that was restored from SQL Server 2000 may still run at compatibility level 80, so the queries
//! use joins and subqueries only. Catalog columns differ in collation, so each one in a UNION is given the same.

use super::{
    COLUMN, COMMENT, FOREIGN_KEY, KEY, PARAMETER, Part, Queries, ROW_ESTIMATE, Target, is_assigned,
    join_parts, part, relations_filter,
};
use crate::source::schema::{Depth, Scan};

pub const QUERIES: Queries = Queries {
    account: || ACCOUNT.into(),
    relations,
    routines,
    effects,
};

/// A right to update some columns is not a right on their table, so each column is asked about too.
/// Unlike a table's name, a column's must be given without brackets.
const ACCOUNT: &str = "SELECT CONVERT(nvarchar(12), IS_SRVROLEMEMBER('sysadmin')),
    CONVERT(nvarchar(12), COUNT(*)), MIN(t.name)
  FROM (SELECT o.object_id, QUOTENAME(s.name) + N'.' + QUOTENAME(o.name) AS name
    FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id
    WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0) t
  WHERE HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'INSERT') = 1 OR HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'UPDATE') = 1
    OR HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'DELETE') = 1
    OR EXISTS (SELECT 1 FROM sys.columns c WHERE c.object_id = t.object_id
      AND HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'UPDATE', c.name, 'COLUMN') = 1)";

/// A foreign key is listed only for an account that has some right on the table that it belongs to.
fn effects(target: &Target, ids: &str) -> Vec<String> {
    let [inserts, updates, deletes] =
        [target.inserts, target.updates, target.deletes].map(u8::from);
    let changes_key = format!(
        "({} OR (c.is_computed = 1 AND {updates} = 1))",
        is_assigned(target, "c.name")
    );
    let may = |right| {
        format!("COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '{right}'), 0)")
    };
    vec![
        format!(
            "SELECT 'trigger' AS effect, t.name, OBJECT_NAME(t.parent_id)
             FROM sys.triggers t JOIN sys.trigger_events e ON e.object_id = t.object_id
             WHERE t.parent_id IN ({ids}) AND t.is_disabled = 0 AND CASE e.type_desc
               WHEN 'INSERT' THEN {inserts} WHEN 'UPDATE' THEN {updates} WHEN 'DELETE' THEN {deletes} END = 1"
        ),
        format!(
            "SELECT 'cascade' AS effect, f.name, OBJECT_NAME(f.parent_object_id)
             FROM sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
             JOIN sys.columns c ON c.object_id = k.referenced_object_id AND c.column_id = k.referenced_column_id
             WHERE f.referenced_object_id IN ({ids}) AND f.is_disabled = 0
               AND ((f.delete_referential_action <> 0 AND {deletes} = 1)
                 OR (f.update_referential_action <> 0 AND {changes_key}))"
        ),
        format!(
            "SELECT 'hidden' AS effect, o.name FROM sys.objects o
             WHERE o.object_id IN ({ids}) AND OBJECTPROPERTY(o.object_id, 'TableHasForeignRef') = 1
               AND {} = 0 AND {} = 0 AND ({deletes} = 1 OR EXISTS (SELECT 1 FROM sys.indexes i
                 JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
                 JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
                 WHERE i.object_id = o.object_id AND i.is_unique = 1 AND k.key_ordinal > 0 AND {changes_key}))",
            may("VIEW DEFINITION"),
            may("SELECT"),
        ),
        format!("SELECT 'view' AS effect, o.name FROM sys.objects o WHERE o.object_id IN ({ids}) AND o.type <> 'U'"),
    ]
}

fn relations(scan: &Scan, major: u32) -> String {
    let mut parts = Vec::new();
    if scan.depth >= Depth::Keys {
        parts = vec![
            comments(),
            row_estimates(),
            columns(scan.depth),
            keys(scan.depth, major),
            foreign_keys(),
        ];
    }
    objects_query(&relations_filter(scan, "o.type", &visible("o")), &parts)
}

fn routines(major: u32) -> String {
    // A call to a user's procedure that is named like a system one runs the system one.
    let filter = "o.type IN ('P', 'PC', 'FN', 'FS', 'IF', 'TF', 'FT')
      AND NOT (LOWER(o.name) LIKE '[sx]p[_]%' AND EXISTS (SELECT 1 FROM sys.system_objects y
        WHERE y.name COLLATE DATABASE_DEFAULT = o.name COLLATE DATABASE_DEFAULT))";
    objects_query(filter, &[comments(), parameters(major)])
}

/// The users' objects `o` that pass `filter`, each with its rows of `parts`. Management Studio's diagram
/// objects are not marked as shipped, but carry a property.
fn objects_query(filter: &str, parts: &[Part]) -> String {
    let [fields, join, order] = join_parts(parts, "o.object_id", " COLLATE DATABASE_DEFAULT");
    format!(
        "SELECT s.name AS schema_name, o.name AS object_name, {visible}, CONVERT(nvarchar(2), o.type){fields}
         FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id {join}
         WHERE {filter} AND o.is_ms_shipped = 0
           AND NOT EXISTS (SELECT 1 FROM sys.extended_properties m WHERE m.class = 1 AND m.major_id = o.object_id
             AND m.minor_id = 0 AND m.name = N'microsoft_database_tools_support')
         ORDER BY CASE WHEN o.schema_id = SCHEMA_ID() THEN 0 ELSE 1 END, s.name, o.name{order}",
        visible = visible("o"),
    )
}

fn comments() -> Part {
    let from = "sys.extended_properties e WHERE e.class = 1 AND e.minor_id = 0 AND e.name = N'MS_Description'";
    part(COMMENT, ["e.major_id", "0", "0"], &["e.value"], from)
}

fn row_estimates() -> Part {
    let from = "sys.partitions p WHERE p.index_id IN (0, 1) GROUP BY p.object_id";
    part(
        ROW_ESTIMATE,
        ["p.object_id", "0", "0"],
        &["SUM(p.[rows])"],
        from,
    )
}

fn columns(depth: Depth) -> Part {
    let mut from =
        "sys.columns c LEFT JOIN sys.extended_properties e ON e.class = 1 AND e.major_id = c.object_id
        AND e.minor_id = c.column_id AND e.name = N'MS_Description'"
            .to_owned();
    let mut fields = typed(&["c.is_nullable", "e.value"]);
    if depth == Depth::Full {
        from += " LEFT JOIN sys.default_constraints k ON k.object_id = c.default_object_id";
        fields.push(
            "CASE WHEN c.is_identity = 1 THEN N'identity' WHEN c.is_computed = 1 THEN N'computed'
               ELSE k.definition END",
        );
    }
    part(COLUMN, ["c.object_id", "c.column_id", "0"], &fields, &from)
}

/// The primary key, and at full depth the other indexes. A filtered one makes nothing unique across the table.
fn keys(depth: Depth, major: u32) -> Part {
    let unique = if major >= 10 {
        "CASE WHEN i.has_filter = 1 THEN 0 ELSE i.is_unique END"
    } else {
        "i.is_unique"
    };
    let others = if depth == Depth::Full {
        " OR (i.is_hypothetical = 0 AND i.is_disabled = 0)"
    } else {
        ""
    };
    let from = format!(
        "sys.indexes i JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
         JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
         WHERE k.key_ordinal > 0 AND (i.is_primary_key = 1{others})"
    );
    let fields = ["i.name", "c.name", "i.is_primary_key", unique];
    part(
        KEY,
        ["i.object_id", "i.index_id", "k.key_ordinal"],
        &fields,
        &from,
    )
}

fn foreign_keys() -> Part {
    let from = "sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
        JOIN sys.columns c ON c.object_id = k.parent_object_id AND c.column_id = k.parent_column_id
        JOIN sys.columns r ON r.object_id = k.referenced_object_id AND r.column_id = k.referenced_column_id
        JOIN sys.objects t ON t.object_id = k.referenced_object_id
        JOIN sys.schemas u ON u.schema_id = t.schema_id";
    let fields = [
        "f.name",
        "c.name",
        "r.name",
        "u.name",
        "t.name",
        &visible("t"),
    ];
    part(
        FOREIGN_KEY,
        [
            "f.parent_object_id",
            "f.object_id",
            "k.constraint_column_id",
        ],
        &fields,
        from,
    )
}

/// A scalar function's result is a parameter without a name.
fn parameters(major: u32) -> Part {
    let fields = typed(&[
        "c.is_output",
        if major >= 10 { "c.is_readonly" } else { "0" },
    ]);
    part(
        PARAMETER,
        ["c.object_id", "c.parameter_id", "0"],
        &fields,
        "sys.parameters c",
    )
}

/// The name and type of column or parameter `c`, then `more`. An alias type shows as the type behind it; CLR
/// types (240) and table types (243) have none.
fn typed(more: &[&'static str]) -> Vec<&'static str> {
    let name = "TYPE_NAME(CASE WHEN c.system_type_id IN (240, 243) THEN c.user_type_id ELSE c.system_type_id END)";
    [
        &["c.name", name, "c.max_length", "c.[precision]", "c.scale"],
        more,
    ]
    .concat()
}

/// A bare name is looked for in the account's default schema, and then in `dbo`, which is schema 1.
fn visible(object: &str) -> String {
    format!(
        "CASE WHEN {object}.schema_id = SCHEMA_ID() THEN N'1' WHEN {object}.schema_id <> 1 THEN N'0'
           WHEN EXISTS (SELECT 1 FROM sys.objects x WHERE x.schema_id = SCHEMA_ID() AND x.name = {object}.name)
           THEN N'0' ELSE N'1' END"
    )
}
