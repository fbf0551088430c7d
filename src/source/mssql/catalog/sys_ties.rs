//! What access rules need to know beside the schema, from the `sys` views of SQL Server 2005 and later.
//!
//! OBJECTPROPERTY and COLUMNPROPERTY give NULL for a property that the server's version lacks.

use super::queries::{Detail, Field, Part, select_formula};
use super::sys_views::{
    FOREIGN_KEYS, IS_USERS, SQL_SERVER_2014, select_columns, test_database_right, test_visibility,
};
use crate::source::schema::{Depth, Scan};

/// Any ALTER, and any change to an index, sets the date of an object `o`. Becoming a history table is no ALTER of it.
const VERSION: &str = "CONVERT(nvarchar(12), o.object_id) + N' ' + CONVERT(nvarchar(12), o.schema_id) + N' '
    + CONVERT(nvarchar(30), o.modify_date, 121) + N' '
    + CONVERT(nvarchar(12), COALESCE(OBJECTPROPERTY(o.object_id, 'TableTemporalType'), 0)) + N' ' + o.name";

/// The synonyms `y` of objects in this database. Any other has neither columns nor a definition.
const SYNONYMS: &str = "(SELECT object_id, OBJECT_ID(base_object_name) AS target_id FROM sys.synonyms
    WHERE PARSENAME(base_object_name, 4) IS NULL AND COALESCE(PARSENAME(base_object_name, 3), DB_NAME()) = DB_NAME()) y";

pub fn select_versions(ids: &str) -> String {
    format!("SELECT o.name, {VERSION} AS version FROM sys.objects o WHERE o.object_id IN ({ids})")
}

/// Builds the parts that a scan for rules has beside the usual ones.
pub fn select_all(scan: &Scan, major: u32) -> Vec<Part> {
    let of_synonyms = format!("{SYNONYMS} JOIN sys.columns c ON c.object_id = y.target_id");
    let mut parts = vec![
        select_ties(),
        select_columns(scan.depth, &of_synonyms, "y.object_id"),
        select_formulas("sys.columns c", "c.object_id"),
        select_formulas(&of_synonyms, "y.object_id"),
    ];
    if major >= SQL_SERVER_2014 {
        parts.extend([
            select_invisible("sys.columns c", "c.object_id"),
            select_invisible(&of_synonyms, "y.object_id"),
            select_ancestors(),
        ]);
    }
    if scan.depth == Depth::Full {
        parts.push(select_synonym_definitions());
    }
    if scan.only.is_some() {
        parts.extend([
            select_columns(scan.depth, "sys.system_columns c", "c.object_id"),
            select_referrers(),
            select_tables_without_triggers(),
        ]);
    }
    parts
}

/// The server's own views are not in `sys.objects`, and so have no such row.
///
/// It gives names that start with `MSSQL_` to history tables and to what is dropped from a ledger.
fn select_ties() -> Part {
    let is_users = format!(
        "CASE WHEN {IS_USERS} AND o.schema_id <> COALESCE(SCHEMA_ID(N'cdc'), 0) THEN 1 ELSE 0 END"
    );
    let is_history =
        "CASE WHEN OBJECTPROPERTY(o.object_id, 'TableTemporalType') = 1 OR o.name LIKE N'MSSQL[_]%'
        THEN 1 ELSE 0 END";
    Part::new(Detail::Ties, ["o.object_id", "0", "0"], "sys.objects o")
        .with(Field::Version, VERSION)
        .with(Field::Database, "DB_NAME()")
        .with(Field::IsUsers, &is_users)
        .with(Field::IsHistory, is_history)
}

/// A column set gives all sparse columns as XML, so it counts as computed from what cannot be told.
fn select_formulas(columns: &str, id: &str) -> Part {
    let from = format!(
        "{columns} LEFT JOIN sys.computed_columns k ON k.object_id = c.object_id AND k.column_id = c.column_id
         WHERE c.is_computed = 1 OR COLUMNPROPERTY(c.object_id, c.name, 'IsColumnSet') = 1"
    );
    select_formula(id, "k.definition", &from)
}

/// Selects the columns that are declared HIDDEN, as those of a period often are.
fn select_invisible(columns: &str, id: &str) -> Part {
    let from = format!("{columns} WHERE COLUMNPROPERTY(c.object_id, c.name, 'IsHidden') = 1");
    Part::new(Detail::Invisible, [id, "0", "0"], &from).with(Field::KeyColumn, "c.name")
}

/// Selects the temporal or ledger table of each history table. Azure has `history_table_id`, and SQL Server 2014
/// does not. There the name falls to the outer query's column.
fn select_ancestors() -> Part {
    let from = "(SELECT object_id, schema_id, name, 0 AS history_table_id FROM sys.tables) t
        JOIN sys.schemas u ON u.schema_id = t.schema_id
        JOIN sys.objects h ON h.object_id = (SELECT history_table_id FROM sys.tables v WHERE v.object_id = t.object_id)";
    Part::new(Detail::Ancestor, ["h.object_id", "0", "0"], from).with_target(&test_visibility("t"))
}

fn select_synonym_definitions() -> Part {
    let from = format!(
        "{SYNONYMS} JOIN sys.all_objects t ON t.object_id = y.target_id JOIN sys.schemas u ON u.schema_id = t.schema_id"
    );
    let text = "N'SELECT * FROM ' + QUOTENAME(u.name) + N'.' + QUOTENAME(t.name)";
    Part::new(Detail::Definition, ["y.object_id", "0", "0"], &from).with(Field::Text, text)
}

fn select_referrers() -> Part {
    let from = format!(
        "{FOREIGN_KEYS} JOIN sys.objects t ON t.object_id = k.parent_object_id
         JOIN sys.schemas u ON u.schema_id = t.schema_id"
    );
    let order = [
        "f.referenced_object_id",
        "f.object_id",
        "k.constraint_column_id",
    ];
    Part::new(Detail::Referrer, order, &from)
        .with(Field::Name, "f.name")
        .with(Field::KeyColumn, "r.name")
        .with(Field::TargetColumn, "c.name")
        .with_target(&test_visibility("t"))
}

/// A check that calls a function, as in `[dbo].[f](…)`, counts as a trigger. So does a foreign key whose other end
/// the account may be unable to see.
fn select_tables_without_triggers() -> Part {
    let from = format!(
        "sys.objects o WHERE o.type = 'U'
           AND NOT EXISTS (SELECT 1 FROM sys.triggers g WHERE g.parent_id = o.object_id AND g.is_disabled = 0)
           AND NOT EXISTS (SELECT 1 FROM sys.check_constraints k WHERE k.parent_object_id = o.object_id
             AND (k.definition IS NULL OR k.definition LIKE N'%](%'))
           AND ({} = 1 OR {} = 1 OR (OBJECTPROPERTY(o.object_id, 'TableHasForeignRef') = 0
             AND OBJECTPROPERTY(o.object_id, 'TableHasForeignKey') = 0))",
        test_database_right("VIEW DEFINITION"),
        test_database_right("SELECT"),
    );
    Part::new(Detail::FreeOfTriggers, ["o.object_id", "0", "0"], &from)
}
