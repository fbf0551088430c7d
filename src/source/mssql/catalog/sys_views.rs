//! The schema of SQL Server 2005 and later, from the `sys` views.
//!
//! A database that was restored from SQL Server 2000 may still run at compatibility level 80, so the queries
//! use joins and subqueries only. Catalog columns differ in collation, so each one in a UNION is given the same.

use super::queries::{
    Clauses, Detail, Field, PIECE_LENGTH, Part, Queries, filter_relations, finds_system_objects,
    join_parts, select_definitions, test_assignment,
};
use super::sys_ties;
use crate::source::facts::MAX_DEFINITION_BYTES;
use crate::source::mssql::target::WriteTarget;
use crate::source::schema::{Depth, Scan};

/// The major version that brought filtered indexes and table parameters.
const SQL_SERVER_2008: u32 = 10;
/// Azure gives this major version too.
pub const SQL_SERVER_2014: u32 = 12;

pub const QUERIES: Queries = Queries {
    account: || ACCOUNT.into(),
    relations: select_relations,
    routines: select_routines,
    stamp: STAMP,
    effects: select_effects,
    versions: sys_ties::select_versions,
};

/// Tests an object `o`. Management Studio's diagram objects are not marked as shipped, but carry a property.
pub const IS_USERS: &str = "o.is_ms_shipped = 0
    AND NOT EXISTS (SELECT 1 FROM sys.extended_properties m WHERE m.class = 1 AND m.major_id = o.object_id
      AND m.minor_id = 0 AND m.name = N'microsoft_database_tools_support')";

/// Each foreign key `f`, with each of its columns `c` and the column `r` that it refers to.
pub const FOREIGN_KEYS: &str = "sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
    JOIN sys.columns c ON c.object_id = k.parent_object_id AND c.column_id = k.parent_column_id
    JOIN sys.columns r ON r.object_id = k.referenced_object_id AND r.column_id = k.referenced_column_id";

/// Any ALTER sets its object's date. Comments are left out, since there may be one for every column.
const STAMP: &str = "CONVERT(nvarchar(20), SUM(CONVERT(bigint, BINARY_CHECKSUM(object_id, schema_id, name, modify_date)))),
    CONVERT(nvarchar(30), MAX(modify_date), 121)
  FROM sys.objects WITH (NOLOCK) WHERE type IN ('U', 'V', 'PK', 'F')";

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
fn select_effects(target: &WriteTarget, ids: &str) -> Vec<String> {
    let inserts = u8::from(target.inserts);
    let updates = u8::from(target.updates);
    let deletes = u8::from(target.deletes);
    let changes_key = format!(
        "({} OR (c.is_computed = 1 AND {updates} = 1))",
        test_assignment(target, "c.name")
    );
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
            test_database_right("VIEW DEFINITION"),
            test_database_right("SELECT"),
        ),
        format!("SELECT 'view' AS effect, o.name FROM sys.objects o WHERE o.object_id IN ({ids}) AND o.type <> 'U'"),
    ]
}

/// Builds an expression that is 1 if the account has a right on the whole database, and otherwise 0.
pub fn test_database_right(right: &str) -> String {
    format!("COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '{right}'), 0)")
}

fn select_relations(scan: &Scan, major: u32) -> String {
    let mut parts = Vec::new();
    if scan.depth >= Depth::Keys {
        parts = vec![
            select_comments(),
            select_row_estimates(),
            select_columns(scan.depth, "sys.columns c", "c.object_id"),
            select_keys(scan.depth, major),
            select_foreign_keys(),
        ];
        if major >= SQL_SERVER_2014 {
            parts.push(select_external_tables());
        }
        if scan.is_for_rules {
            parts.extend(sys_ties::select_all(scan, major));
        }
    }
    if scan.depth == Depth::Full && scan.views {
        let mut texts = select_definitions(
            "sys.sql_modules q JOIN sys.views v ON v.object_id = q.object_id",
            ["q.object_id", "0", "q.definition"],
            MAX_DEFINITION_BYTES / PIECE_LENGTH,
        );
        if scan.is_for_rules {
            texts = texts.with(Field::TextBytes, "DATALENGTH(q.definition)");
        }
        parts.push(texts);
    }
    let filter = filter_relations(scan, ["o.object_id", "o.type"], &test_visibility("o"));
    if finds_system_objects(scan) {
        return select_objects("sys.all_objects", &filter, &parts);
    }
    select_objects("sys.objects", &format!("{filter} AND {IS_USERS}"), &parts)
}

fn select_routines(major: u32) -> String {
    // A call to a user's procedure that is named like a system one runs the system one.
    let filter = "o.type IN ('P', 'PC', 'FN', 'FS', 'IF', 'TF', 'FT')
      AND NOT (LOWER(o.name) LIKE '[sx]p[_]%' AND EXISTS (SELECT 1 FROM sys.system_objects y
        WHERE y.name COLLATE DATABASE_DEFAULT = o.name COLLATE DATABASE_DEFAULT))";
    let parts = [select_comments(), select_parameters(major)];
    select_objects("sys.objects", &format!("{filter} AND {IS_USERS}"), &parts)
}

/// Selects the objects `o` of the view `objects` that pass `filter`, each with its rows of `parts`.
fn select_objects(objects: &str, filter: &str, parts: &[Part]) -> String {
    let Clauses {
        fields,
        join,
        order,
    } = join_parts(parts, "o.object_id", " COLLATE DATABASE_DEFAULT");
    format!(
        "SELECT s.name AS schema_name, o.name AS object_name, {visible}, CONVERT(nvarchar(2), o.type){fields}
         FROM {objects} o JOIN sys.schemas s ON s.schema_id = o.schema_id {join}
         WHERE {filter}
         ORDER BY CASE WHEN o.schema_id = SCHEMA_ID() THEN 0 ELSE 1 END, s.name, o.name{order}",
        visible = test_visibility("o"),
    )
}

fn select_comments() -> Part {
    let from = "sys.extended_properties e WHERE e.class = 1 AND e.minor_id = 0 AND e.name = N'MS_Description'";
    Part::new(Detail::Comment, ["e.major_id", "0", "0"], from).with(Field::ObjectComment, "e.value")
}

fn select_row_estimates() -> Part {
    let from = "sys.partitions p WHERE p.index_id IN (0, 1) GROUP BY p.object_id";
    Part::new(Detail::RowEstimate, ["p.object_id", "0", "0"], from)
        .with(Field::RowCount, "SUM(p.[rows])")
        .with(Field::PartitionCount, "COUNT(*)")
}

/// Azure has `is_external`, and SQL Server 2014 does not. There the name falls to the outer query's column.
fn select_external_tables() -> Part {
    let from = "(SELECT object_id, 0 AS is_external FROM sys.tables) x
        WHERE EXISTS (SELECT 1 FROM sys.tables t WHERE t.object_id = x.object_id AND is_external = 1)";
    Part::new(Detail::External, ["x.object_id", "0", "0"], from)
}

/// Selects the columns `c` that `columns` gives, as those of the object `id`.
pub fn select_columns(depth: Depth, columns: &str, id: &str) -> Part {
    let mut from = format!(
        "{columns} LEFT JOIN sys.extended_properties e ON e.class = 1 AND e.major_id = c.object_id
        AND e.minor_id = c.column_id AND e.name = N'MS_Description'"
    );
    let mut default = "NULL";
    if depth == Depth::Full {
        from += " LEFT JOIN sys.default_constraints k ON k.object_id = c.default_object_id";
        default =
            "CASE WHEN c.is_identity = 1 THEN N'identity' WHEN c.is_computed = 1 THEN N'computed'
               ELSE k.definition END";
    }
    let part = Part::new(Detail::Column, [id, "c.column_id", "0"], &from);
    add_name_and_type(part)
        .with(Field::IsNullable, "c.is_nullable")
        .with(Field::ColumnComment, "e.value")
        .with(Field::ColumnDefault, default)
}

/// Selects the primary key, and at full depth the other indexes. A filtered one makes nothing unique across the table.
fn select_keys(depth: Depth, major: u32) -> Part {
    let is_whole = if major >= SQL_SERVER_2008 {
        "i.has_filter = 0"
    } else {
        "1 = 1"
    };
    let unique = format!("CASE WHEN {is_whole} THEN i.is_unique ELSE 0 END");
    // Types 1 and 2 are the B-trees, clustered or not.
    let ordered = format!(
        "CASE WHEN {is_whole} AND i.type IN (1, 2) AND i.is_disabled = 0 THEN 1 ELSE 0 END"
    );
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
    Part::new(
        Detail::Key,
        ["i.object_id", "i.index_id", "k.key_ordinal"],
        &from,
    )
    .with(Field::Name, "i.name")
    .with(Field::KeyColumn, "c.name")
    .with(Field::IsPrimary, "i.is_primary_key")
    .with(Field::IsUnique, &unique)
    .with(Field::IsOrdered, &ordered)
}

fn select_foreign_keys() -> Part {
    let from = format!(
        "{FOREIGN_KEYS} JOIN sys.objects t ON t.object_id = k.referenced_object_id
         JOIN sys.schemas u ON u.schema_id = t.schema_id"
    );
    let order = [
        "f.parent_object_id",
        "f.object_id",
        "k.constraint_column_id",
    ];
    Part::new(Detail::ForeignKey, order, &from)
        .with(Field::Name, "f.name")
        .with(Field::KeyColumn, "c.name")
        .with(Field::TargetColumn, "r.name")
        .with_target(&test_visibility("t"))
}

fn select_parameters(major: u32) -> Part {
    let is_read_only = if major >= SQL_SERVER_2008 {
        "c.is_readonly"
    } else {
        "0"
    };
    let order = ["c.object_id", "c.parameter_id", "0"];
    add_name_and_type(Part::new(Detail::Parameter, order, "sys.parameters c"))
        .with(Field::IsOutput, "c.is_output")
        .with(Field::IsReadOnly, is_read_only)
}

/// Adds the name and type of column or parameter `c`. An alias type shows as the type behind it; CLR types (240) and
/// table types (243) have none.
fn add_name_and_type(part: Part) -> Part {
    let type_name = "TYPE_NAME(CASE WHEN c.system_type_id IN (240, 243) THEN c.user_type_id ELSE c.system_type_id END)";
    part.with(Field::Name, "c.name")
        .with(Field::TypeName, type_name)
        .with(Field::TypeBytes, "c.max_length")
        .with(Field::Precision, "c.[precision]")
        .with(Field::Scale, "c.scale")
}

/// Builds the test that a bare name reaches an object.
/// Such a name is looked for in the account's default schema, and then in `dbo`, which is schema 1.
pub fn test_visibility(object: &str) -> String {
    format!(
        "CASE WHEN {object}.schema_id = SCHEMA_ID() THEN N'1' WHEN {object}.schema_id <> 1 THEN N'0'
           WHEN EXISTS (SELECT 1 FROM sys.objects x WHERE x.schema_id = SCHEMA_ID() AND x.name = {object}.name)
           THEN N'0' ELSE N'1' END"
    )
}
