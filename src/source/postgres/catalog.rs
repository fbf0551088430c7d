//! The schema, from `pg_catalog`: one query per scan, one row of JSON per object.
//!
//! The details are subqueries in the select list, which the server works out only for the rows that are fetched.

use super::fragments::{IS_LOCKED, USER_SCHEMA, VIEW_DEPENDENCIES, column_names, name_of};
use super::ties;
use crate::source::schema::{Depth, MAX_DEFINITION_BYTES, Scan};

/// Table `c` and its partitions at every depth, as an array.
const PARTITION_TREE: &str = "ARRAY(WITH RECURSIVE tree(id) AS (SELECT c.oid
    UNION ALL SELECT unnest(ARRAY(SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = id)) FROM tree)
    SELECT id FROM tree)";
/// Whether the server's row counters are as old as the tables, as they are if they have seen that many being made.
/// A standby has none, and a crash, a reset or a copy of the database starts them again from 0.
const HAS_WHOLE_COUNTERS: &str =
    "(SELECT pg_stat_get_tuples_inserted('pg_catalog.pg_class'::regclass) >= count(*)
    AND current_setting('track_counts')::bool FROM pg_catalog.pg_class WHERE oid >= 16384)";
/// Whether other tables inherit from `c`. Its key and indexes do not cover their rows, as they do a partition's.
const HAS_HEIRS: &str =
    "(c.relkind = 'r' AND EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = c.oid))";
/// Whether the account may read only some columns of `c`. A grant on the whole table spares the look at each.
const HAS_HIDDEN_COLUMNS: &str = "CASE WHEN has_table_privilege(c.oid, 'SELECT') THEN false
    ELSE EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
      AND NOT has_column_privilege(c.oid, attnum, 'SELECT')) END";
/// Whether index `i` is a whole B-tree in the order that its first column has by itself, forwards (0) or backwards (3).
const IS_ORDERED: &str = "i.indpred IS NULL AND i.indoption[0] IN (0, 3)
    AND EXISTS (SELECT FROM pg_catalog.pg_opclass o JOIN pg_catalog.pg_am m ON m.oid = o.opcmethod
      WHERE o.oid = i.indclass[0] AND o.opcdefault AND m.amname = 'btree')
    AND EXISTS (SELECT FROM pg_catalog.pg_attribute
      WHERE attrelid = c.oid AND attnum = i.indkey[0] AND attcollation = i.indcollation[0])";
const DEFAULT_SCHEMA_FIRST: &str = "n.nspname <> current_schema(), n.nspname";

/// The query for `scan`. `$1` and `$2` are the schema and name of `scan.only`.
pub fn relations_query(scan: &Scan, version: u32) -> String {
    let kinds = format!(
        "{}{}",
        if scan.tables { "rpf" } else { "" },
        if scan.views { "vm" } else { "" }
    );
    let is_partition = is_partition(version);
    let filter = match scan.only {
        Some(_) => {
            "c.relname = $2::name AND coalesce(n.nspname = $1::name, pg_table_is_visible(c.oid))"
                .to_owned()
        }
        None => format!("NOT {is_partition} AND {USER_SCHEMA}"),
    };
    let details = if scan.depth == Depth::Names {
        "NULL".to_owned()
    } else {
        details(scan, version)
    };
    let ties = if scan.is_for_rules && scan.depth > Depth::Names {
        ties::describe(scan, version)
    } else {
        "NULL".to_owned()
    };
    format!(
        "SELECT json_build_array(json_build_array(c.nspname, c.relname, pg_table_is_visible(c.oid)), c.relkind,
           {details}, {ties})
         FROM (SELECT c.oid, n.nspname, c.relname, c.relkind, {is_partition} AS relispartition,
             c.reltuples, c.relpages
           FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
           WHERE strpos('{kinds}', c.relkind::text) > 0 AND {filter}
             AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
           ORDER BY {DEFAULT_SCHEMA_FIRST}, c.relname OFFSET 0) c"
    )
}

/// Whether `c`, a row of `pg_class`, is a partition. Those came with version 10.
pub fn is_partition(version: u32) -> &'static str {
    if version >= 100_000 {
        "c.relispartition"
    } else {
        "false"
    }
}

/// Functions and procedures that the account may call, without aggregates, triggers and extensions' own.
pub fn routines_query(version: u32) -> String {
    let kind = if version >= 110_000 {
        "p.prokind"
    } else {
        "CASE WHEN proisagg OR proiswindow THEN 'a' ELSE 'f' END"
    };
    format!(
        "SELECT json_build_array(json_build_array(n.nspname, p.proname, pg_function_is_visible(p.oid)),
           {kind} = 'f', {comment}, pg_get_function_result(p.oid),
           (SELECT json_agg(json_build_array(coalesce(name, ''),
               CASE mode WHEN 'v' THEN 'VARIADIC ' ELSE '' END || format_type(type, -1), mode,
               mode <> 'o' AND inputs > p.pronargs - p.pronargdefaults) ORDER BY place)
             FROM (SELECT name, type, coalesce(mode, 'i') AS mode, place,
                 count(*) FILTER (WHERE mode IS DISTINCT FROM 'o') OVER (ORDER BY place) AS inputs
               FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes, p.proargnames)
                 WITH ORDINALITY a(type, mode, name, place)) a
             WHERE mode <> 't'))
         FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
         WHERE {USER_SCHEMA} AND {kind} IN ('f', 'p')
           AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
           AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
           AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d
             WHERE d.classid = 'pg_catalog.pg_proc'::regclass AND d.objid = p.oid AND d.deptype IN ('e', 'i'))
         ORDER BY {DEFAULT_SCHEMA_FIRST}, p.proname, p.oid",
        comment = comment("pg_proc", "p.oid", "0"),
    )
}

/// The version, whether the account is a superuser, its roles that reach the server's files or programs, and
/// how many tables it can change with one of their names.
pub fn account_query() -> String {
    format!(
        "SELECT split_part(current_setting('server_version'), ' ', 1),
           EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolsuper AND pg_has_role(session_user, oid, 'MEMBER')),
           (SELECT string_agg(rolname, ', ') FROM pg_catalog.pg_roles WHERE pg_has_role(oid, 'MEMBER')
             AND rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')),
           count(*), min(c.oid::regclass::text)
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
         WHERE c.relkind IN ('r', 'p', 'f') AND {USER_SCHEMA} AND has_schema_privilege(n.oid, 'USAGE')
           AND (has_table_privilege(c.oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(c.oid, 'INSERT, UPDATE'))"
    )
}

/// Everything about relation `c` beyond its name.
fn details(scan: &Scan, version: u32) -> String {
    let (default_and_labels, indexes, definition) = match scan.depth {
        Depth::Full => (
            default_and_labels(version),
            indexes(version),
            definition(scan),
        ),
        _ => (
            "NULL, NULL".to_owned(),
            "NULL".to_owned(),
            "NULL".to_owned(),
        ),
    };
    format!(
        "json_build_array({table_comment}, {storage},
           json_build_array({HAS_HEIRS}, row_security_active(c.oid), {HAS_HIDDEN_COLUMNS}),
           (SELECT json_agg(json_build_array(a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
               {column_comment}, {default_and_labels}) ORDER BY a.attnum)
             FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
               AND has_column_privilege(c.oid, a.attnum, 'SELECT')),
           (SELECT {key_columns} FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'p'),
           {foreign_keys},
           {indexes}, {definition})",
        storage = storage(version),
        table_comment = comment("pg_class", "c.oid", "0"),
        column_comment = comment("pg_class", "c.oid", "a.attnum"),
        key_columns = column_names("k.conrelid", "k.conkey"),
        foreign_keys = foreign_keys(),
    )
}

/// The estimated and the rough rows of relation `c`, its partitions, and whether any of those is foreign.
///
/// The rough rows come from the server's counters, since `pg_relation_size` would wait for a lock.
fn storage(version: u32) -> String {
    // A table that was never analysed has -1 rows, or before version 14 no rows and no pages.
    let is_analysed = if version >= 140_000 {
        "reltuples >= 0"
    } else {
        "relpages > 0"
    };
    let unknown_count = format!("CASE WHEN {HAS_WHOLE_COUNTERS} THEN -1 ELSE 0 END");
    format!(
        "CASE c.relkind WHEN 'p' THEN
           (SELECT json_build_array(sum(reltuples::bigint) FILTER (WHERE {is_analysed}),
               nullif(coalesce(sum(pg_stat_get_live_tuples(oid)), 0), {unknown_count}),
               count(*), count(*) FILTER (WHERE relkind = 'f') > 0)
             FROM pg_catalog.pg_class WHERE oid = ANY ({PARTITION_TREE}) AND relkind <> 'p')
         WHEN 'v' THEN json_build_array(NULL, NULL, 0, false)
         ELSE json_build_array(CASE WHEN {is_analysed} THEN reltuples::bigint END,
           nullif(greatest(pg_stat_get_live_tuples(c.oid), 0), {unknown_count}), 0, false) END"
    )
}

/// The query behind view `c`.
///
/// To print it, the server takes a reader's lock on all that the view reads, and keeps it until the scan ends. So a
/// view is left out while anything that it reads is locked against readers, or is about to be. A scan of all views
/// also leaves out the newest, from the one at which it would hold a quarter of the server's room for locks.
///
/// Access rules would hide a view that has no definition, so their look at one view waits as a query of it would.
fn definition(scan: &Scan) -> String {
    let sources = format!("{VIEW_DEPENDENCIES} AND d.refclassid = 'pg_catalog.pg_class'::regclass");
    let is_unlocked = format!(
        "NOT EXISTS (SELECT FROM {sources} WHERE r.ev_class = c.oid AND d.refobjid {IS_LOCKED})"
    );
    let is_wanted = match scan.only {
        Some(_) if scan.is_for_rules => "true".to_owned(),
        Some(_) => is_unlocked,
        None => format!(
            "coalesce(c.oid < (SELECT min(r.ev_class) FROM {sources}
               WHERE r.ev_class >= 16384 GROUP BY d.refobjid ORDER BY 1 LIMIT 1
               OFFSET current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 4),
             true) AND {is_unlocked}"
        ),
    };
    format!(
        "CASE WHEN c.relkind IN ('v', 'm') AND {is_wanted}
         THEN left(ltrim(pg_get_viewdef(c.oid, true)), {MAX_DEFINITION_BYTES}) END"
    )
}

/// The foreign keys of relation `c`. A partitioned table also has those that only its partitions declare, each once.
fn foreign_keys() -> String {
    format!(
        "(SELECT json_agg(json_build_array(conname, own::json, {target_name}, target::json) ORDER BY conname)
           FROM (SELECT DISTINCT ON (1, 2, 3) {key_columns}::text AS own, k.confrelid,
               {target_columns}::text AS target, k.conname
             FROM pg_catalog.pg_constraint k
             WHERE k.conrelid = ANY (CASE WHEN c.relkind = 'p' THEN {PARTITION_TREE} ELSE ARRAY[c.oid] END)
               AND k.contype = 'f' AND (k.conislocal OR c.relispartition AND k.conrelid = c.oid)
             ORDER BY 1, 2, 3, k.conrelid <> c.oid, k.conname) k)",
        key_columns = column_names("k.conrelid", "k.conkey"),
        target_name = name_of("confrelid"),
        target_columns = column_names("k.confrelid", "k.confkey"),
    )
}

/// The default and the enum labels of column `a`. The enum may be under an array or a domain.
fn default_and_labels(version: u32) -> String {
    let is_identity = if version >= 100_000 {
        "a.attidentity <> ''"
    } else {
        "false"
    };
    let is_generated = if version >= 120_000 {
        "a.attgenerated <> ''"
    } else {
        "false"
    };
    format!(
        "CASE WHEN {is_identity} THEN 'generated as identity' WHEN a.atthasdef THEN
           (SELECT CASE WHEN {is_generated} THEN 'generated as ' ELSE '' END || left(pg_get_expr(adbin, adrelid), 1000)
             FROM pg_catalog.pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
         (SELECT json_agg(e.enumlabel ORDER BY e.enumsortorder)
           FROM pg_catalog.pg_type t JOIN pg_catalog.pg_enum e ON e.enumtypid IN (t.oid, t.typelem, t.typbasetype)
           WHERE t.oid = a.atttypid)"
    )
}

/// The indexes of relation `c`, but for its primary key's. A partial index makes nothing unique across the table.
fn indexes(version: u32) -> String {
    let key_count = if version >= 110_000 {
        "indnkeyatts"
    } else {
        "indnatts"
    };
    format!(
        "(SELECT json_agg(json_build_array(x.relname,
             (SELECT json_agg(coalesce(a.attname::text, pg_get_indexdef(i.indexrelid, place, true)) ORDER BY place)
               FROM generate_series(1, i.{key_count}) place
               LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[place - 1]),
             i.indisunique AND i.indpred IS NULL, {IS_ORDERED} AND NOT {HAS_HEIRS}) ORDER BY x.relname)
           FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
           WHERE i.indrelid = c.oid AND i.indisvalid AND NOT i.indisprimary)"
    )
}

/// An object's comment, cut a little past what any tool shows, so that a table's 1,600 columns still fit one row.
fn comment(catalog: &str, object: &str, column: &str) -> String {
    format!(
        "(SELECT left(description, 2048) FROM pg_catalog.pg_description
           WHERE objoid = {object} AND classoid = 'pg_catalog.{catalog}'::regclass AND objsubid = {column})"
    )
}
