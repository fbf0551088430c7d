//! The schema of SQL Server 2000, from its system tables. An object's owner stands for its schema.
//!
//! A database that came from SQL Server 7.0 may run at compatibility level 70, which has no COLLATE. None is
//! needed, as all system tables of a database share one collation.

use super::queries::{
    Clauses, Detail, Field, PIECE_LENGTH, Part, Queries, filter_relations, finds_system_objects,
    join_parts, select_definitions, select_formula, test_assignment,
};
use crate::source::facts::MAX_DEFINITION_BYTES;
use crate::source::mssql::target::WriteTarget;
use crate::source::schema::{Depth, Scan};

pub const QUERIES: Queries = Queries {
    account: select_account,
    relations: select_relations,
    routines: select_routines,
    stamp: STAMP,
    effects: select_effects,
    versions: |ids| {
        format!("SELECT o.name, {VERSION} AS version FROM dbo.sysobjects o WHERE o.id IN ({ids})")
    },
};

/// Only of a table does the manual say that `schema_ver` counts its changes, so a view has no version.
const VERSION: &str = "CASE WHEN o.xtype = 'U' THEN CONVERT(nvarchar(12), o.id) + N' ' + CONVERT(nvarchar(12), o.uid)
    + N' ' + CONVERT(nvarchar(30), o.crdate, 121) + N' ' + CONVERT(nvarchar(12), o.schema_ver) + N' ' + o.name END";

/// `schema_ver` counts the changes to a table.
const STAMP: &str = "CONVERT(nvarchar(20), SUM(CONVERT(bigint, BINARY_CHECKSUM(id, uid, name, crdate, schema_ver)))),
    CONVERT(nvarchar(20), SUM(CONVERT(bigint, schema_ver)))
  FROM dbo.sysobjects WITH (NOLOCK) WHERE xtype IN ('U', 'V', 'PK', 'F')";
/// The most characters in one row of `syscomments`.
const TEXT_ROW_LENGTH: usize = 4000;

/// Enterprise Manager's diagram table is not always marked as shipped.
const IS_USERS: &str = "OBJECTPROPERTY(o.id, 'IsMSShipped') = 0 AND o.name <> N'dtproperties'";
/// The bits of PERMISSIONS for UPDATE of all columns or of any, INSERT and DELETE.
const CAN_CHANGE: u32 = 0x2 | 0x2000 | 0x8 | 0x10;
/// Joins a column or parameter `c` to its type `y`. An alias type shows as the type behind it.
const TYPED: &str = "dbo.syscolumns c LEFT JOIN dbo.systypes y ON y.xusertype = c.xtype";

/// Whether a query may read the table of comments.
#[derive(Clone, Copy, PartialEq)]
enum Comments {
    Readable,
    Denied,
}

fn select_account() -> String {
    format!(
        "SELECT CONVERT(nvarchar(12), IS_SRVROLEMEMBER('sysadmin')), CONVERT(nvarchar(12), COUNT(*)),
           MIN(QUOTENAME(s.name) + N'.' + QUOTENAME(o.name))
         FROM dbo.sysobjects o JOIN dbo.sysusers s ON s.uid = o.uid
         WHERE o.xtype IN ('U', 'V') AND {IS_USERS} AND (PERMISSIONS(o.id) & {CAN_CHANGE}) <> 0"
    )
}

fn select_effects(target: &WriteTarget, ids: &str) -> Vec<String> {
    let inserts = u8::from(target.inserts);
    let updates = u8::from(target.updates);
    let deletes = u8::from(target.deletes);
    vec![
        format!(
            "SELECT 'trigger' AS effect, t.name, OBJECT_NAME(t.parent_obj) FROM dbo.sysobjects t
             WHERE t.xtype = 'TR' AND t.parent_obj IN ({ids}) AND OBJECTPROPERTY(t.id, 'ExecIsTriggerDisabled') = 0
               AND ((OBJECTPROPERTY(t.id, 'ExecIsInsertTrigger') = 1 AND {inserts} = 1)
                 OR (OBJECTPROPERTY(t.id, 'ExecIsUpdateTrigger') = 1 AND {updates} = 1)
                 OR (OBJECTPROPERTY(t.id, 'ExecIsDeleteTrigger') = 1 AND {deletes} = 1))"
        ),
        format!(
            "SELECT 'cascade' AS effect, OBJECT_NAME(k.constid), OBJECT_NAME(k.fkeyid) FROM dbo.sysforeignkeys k
             WHERE k.rkeyid IN ({ids}) AND ((OBJECTPROPERTY(k.constid, 'CnstIsDeleteCascade') = 1 AND {deletes} = 1)
               OR (OBJECTPROPERTY(k.constid, 'CnstIsUpdateCascade') = 1 AND {}))",
            test_assignment(target, "COL_NAME(k.rkeyid, k.rkey)"),
        ),
        format!("SELECT 'view' AS effect, o.name FROM dbo.sysobjects o WHERE o.id IN ({ids}) AND o.xtype <> 'U'"),
    ]
}

fn select_relations(scan: &Scan, _major: u32) -> String {
    let mut filter = filter_relations(scan, ["o.id", "o.xtype"], &test_visibility("o"));
    if !finds_system_objects(scan) {
        filter += &format!(" AND {IS_USERS}");
    }
    if scan.depth < Depth::Keys {
        return select_objects(&filter, &[]);
    }
    select_with_comments_if_allowed(&filter, |comments| {
        let mut parts = vec![
            select_row_estimates(),
            select_columns(scan.depth, comments),
            select_keys(scan.depth),
            select_foreign_keys(),
        ];
        if scan.depth == Depth::Full && scan.views {
            parts.push(select_view_texts(scan));
        }
        if scan.is_for_rules {
            parts.extend([select_ties(), select_formulas()]);
        }
        if scan.is_for_rules && scan.only.is_some() {
            parts.extend([select_referrers(), select_tables_without_triggers()]);
        }
        parts
    })
}

fn select_routines(_major: u32) -> String {
    // A call to a user's procedure that is named like a system one runs the system one.
    let filter = "o.xtype IN ('P', 'FN', 'IF', 'TF')
      AND NOT (LOWER(o.name) LIKE '[sx]p[_]%' AND OBJECT_ID(N'master.dbo.' + QUOTENAME(o.name)) IS NOT NULL)";
    let filter = format!("{filter} AND {IS_USERS}");
    select_with_comments_if_allowed(&filter, |_| vec![select_parameters()])
}

/// Comments are in a table that an account may be unable to read, and that must not cost it the whole schema.
fn select_with_comments_if_allowed(filter: &str, parts: impl Fn(Comments) -> Vec<Part>) -> String {
    let from =
        "dbo.sysproperties e WHERE e.type = 3 AND e.smallid = 0 AND e.name = N'MS_Description'";
    let mut commented = parts(Comments::Readable);
    let part = Part::new(Detail::Comment, ["e.id", "0", "0"], from);
    commented.push(part.with(Field::ObjectComment, "e.[value]"));
    format!(
        "IF (PERMISSIONS(OBJECT_ID(N'dbo.sysproperties')) & 1) = 1\n{}\nELSE\n{}",
        select_objects(filter, &commented),
        select_objects(filter, &parts(Comments::Denied))
    )
}

/// The system tables show every object to everyone, so those that the account has no right to are left out here.
fn select_objects(filter: &str, parts: &[Part]) -> String {
    let Clauses {
        fields,
        join,
        order,
    } = join_parts(parts, "o.id", "");
    format!(
        "SELECT s.name AS schema_name, o.name AS object_name, {visible}, CONVERT(nvarchar(2), o.xtype){fields}
         FROM dbo.sysobjects o JOIN dbo.sysusers s ON s.uid = o.uid {join}
         WHERE {filter} AND PERMISSIONS(o.id) <> 0
         ORDER BY CASE WHEN o.uid = USER_ID() THEN 0 ELSE 1 END, s.name, o.name{order}",
        visible = test_visibility("o"),
    )
}

fn select_row_estimates() -> Part {
    let from = "dbo.sysindexes p WHERE p.indid IN (0, 1)";
    Part::new(Detail::RowEstimate, ["p.id", "0", "0"], from).with(Field::RowCount, "p.rowcnt")
}

fn select_view_texts(scan: &Scan) -> Part {
    let table = format!(
        "dbo.syscomments q JOIN dbo.sysobjects v ON v.id = q.id AND v.xtype = 'V' AND q.encrypted = 0 AND q.colid <= {}",
        MAX_DEFINITION_BYTES.div_ceil(TEXT_ROW_LENGTH)
    );
    let count = TEXT_ROW_LENGTH.div_ceil(PIECE_LENGTH);
    let texts = select_definitions(&table, ["q.id", "q.colid", "q.[text]"], count);
    if !scan.is_for_rules {
        return texts;
    }
    let bytes = "(SELECT SUM(DATALENGTH(w.[text])) FROM dbo.syscomments w WHERE w.id = q.id)";
    texts.with(Field::TextBytes, bytes)
}

fn select_ties() -> Part {
    let is_users = format!("CASE WHEN o.xtype <> 'S' AND {IS_USERS} THEN 1 ELSE 0 END");
    Part::new(Detail::Ties, ["o.id", "0", "0"], "dbo.sysobjects o")
        .with(Field::Version, VERSION)
        .with(Field::Database, "DB_NAME()")
        .with(Field::IsUsers, &is_users)
}

/// A formula is filed under its table's id and its column's number. One that fills a row is too long for a slot.
fn select_formulas() -> Part {
    let from = "dbo.syscolumns c LEFT JOIN dbo.syscomments k ON k.id = c.id AND k.number = c.colid AND k.colid = 1
        WHERE c.iscomputed = 1";
    select_formula("c.id", "k.[text]", from)
}

fn select_referrers() -> Part {
    let from = "dbo.sysforeignkeys k JOIN dbo.sysobjects t ON t.id = k.fkeyid JOIN dbo.sysusers u ON u.uid = t.uid";
    Part::new(Detail::Referrer, ["k.rkeyid", "k.constid", "k.keyno"], from)
        .with(Field::Name, "OBJECT_NAME(k.constid)")
        .with(Field::KeyColumn, "COL_NAME(k.rkeyid, k.rkey)")
        .with(Field::TargetColumn, "COL_NAME(k.fkeyid, k.fkey)")
        .with_target(&test_visibility("t"))
}

/// A check that calls a function, as in `[dbo].[f](…)`, counts as a trigger.
fn select_tables_without_triggers() -> Part {
    let from = "dbo.sysobjects o WHERE o.xtype = 'U'
        AND NOT EXISTS (SELECT 1 FROM dbo.sysobjects g WHERE g.parent_obj = o.id AND g.xtype = 'TR')
        AND NOT EXISTS (SELECT 1 FROM dbo.sysobjects g JOIN dbo.syscomments k ON k.id = g.id
          WHERE g.parent_obj = o.id AND g.xtype = 'C' AND k.[text] LIKE N'%](%')";
    Part::new(Detail::FreeOfTriggers, ["o.id", "0", "0"], from)
}

fn select_columns(depth: Depth, comments: Comments) -> Part {
    let mut from = TYPED.to_owned();
    let mut comment = "NULL";
    let mut default = "NULL";
    if comments == Comments::Readable {
        comment = "e.[value]";
        from +=
            " LEFT JOIN dbo.sysproperties e ON e.type = 4 AND e.id = c.id AND e.smallid = c.colid
            AND e.name = N'MS_Description'";
    }
    if depth == Depth::Full {
        from += " LEFT JOIN dbo.syscomments k ON k.id = c.cdefault AND k.colid = 1";
        default = "CASE WHEN COLUMNPROPERTY(c.id, c.name, 'IsIdentity') = 1 THEN N'identity'
               WHEN c.iscomputed = 1 THEN N'computed' ELSE k.[text] END";
    }
    let part = Part::new(Detail::Column, ["c.id", "c.colid", "0"], &from);
    add_name_and_type(part)
        .with(Field::IsNullable, "c.isnullable")
        .with(Field::ColumnComment, comment)
        .with(Field::ColumnDefault, default)
}

/// Selects the primary key, and at full depth the other indexes. `sysindexes` lists statistics too, which are left out.
fn select_keys(depth: Depth) -> Part {
    const IS_PRIMARY: &str = "(i.status & 2048) <> 0";
    let wanted = match depth {
        Depth::Full => {
            "INDEXPROPERTY(i.id, i.name, 'IsStatistics') = 0 AND INDEXPROPERTY(i.id, i.name, 'IsHypothetical') = 0"
        }
        _ => IS_PRIMARY,
    };
    let from = format!(
        "dbo.sysindexes i JOIN dbo.sysindexkeys k ON k.id = i.id AND k.indid = i.indid
         WHERE i.indid BETWEEN 1 AND 254 AND {wanted}"
    );
    let primary = format!("CASE WHEN {IS_PRIMARY} THEN 1 ELSE 0 END");
    Part::new(Detail::Key, ["i.id", "i.indid", "k.keyno"], &from)
        .with(Field::Name, "i.name")
        .with(Field::KeyColumn, "COL_NAME(k.id, k.colid)")
        .with(Field::IsPrimary, &primary)
        .with(Field::IsUnique, "INDEXPROPERTY(i.id, i.name, 'IsUnique')")
        .with(Field::IsOrdered, "1")
}

fn select_foreign_keys() -> Part {
    let from = "dbo.sysforeignkeys k JOIN dbo.sysobjects t ON t.id = k.rkeyid JOIN dbo.sysusers u ON u.uid = t.uid";
    Part::new(
        Detail::ForeignKey,
        ["k.fkeyid", "k.constid", "k.keyno"],
        from,
    )
    .with(Field::Name, "OBJECT_NAME(k.constid)")
    .with(Field::KeyColumn, "COL_NAME(k.fkeyid, k.fkey)")
    .with(Field::TargetColumn, "COL_NAME(k.rkeyid, k.rkey)")
    .with_target(&test_visibility("t"))
}

/// Number 0 holds a scalar function's parameters and its nameless result, but a table function's columns.
/// Numbers above 1 are the further procedures of a group.
fn select_parameters() -> Part {
    let from = format!(
        "{TYPED} JOIN dbo.sysobjects r ON r.id = c.id WHERE c.number = 1 OR (c.number = 0 AND r.xtype = 'FN')"
    );
    let part = Part::new(Detail::Parameter, ["c.id", "c.colid", "0"], &from);
    add_name_and_type(part).with(Field::IsOutput, "c.isoutparam")
}

/// Adds the name and type of a column or parameter, to a part that selects from [`TYPED`].
fn add_name_and_type(part: Part) -> Part {
    part.with(Field::Name, "c.name")
        .with(Field::TypeName, "y.name")
        .with(Field::TypeBytes, "c.length")
        .with(Field::Precision, "c.xprec")
        .with(Field::Scale, "c.xscale")
}

/// Builds the test that a bare name reaches an object.
/// Such a name is looked for among the user's own objects, and then those of `dbo`, who is user 1.
fn test_visibility(object: &str) -> String {
    format!(
        "CASE WHEN {object}.uid = USER_ID() THEN N'1' WHEN {object}.uid <> 1 THEN N'0'
           WHEN EXISTS (SELECT 1 FROM dbo.sysobjects x WHERE x.uid = USER_ID() AND x.name = {object}.name)
           THEN N'0' ELSE N'1' END"
    )
}
