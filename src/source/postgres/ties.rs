//! What access rules have to know of a relation beyond its columns, as parts of the catalog's queries.

use super::fragments::{IS_LOCKED, USER_SCHEMA, VIEW_DEPENDENCIES, column_names, name_of};
use crate::source::schema::Scan;

/// Whether function `p` may read tables that its caller does not name. An extension is believed when it says that a
/// function is immutable, and one in C (language 12 or 13) is judged by its name alone.
pub const IS_OWN_FUNCTION: &str = "p.oid >= 16384 AND NOT ((p.prolang IN (12, 13) OR p.provolatile = 'i')
    AND EXISTS (SELECT FROM pg_catalog.pg_depend
      WHERE classid = 'pg_catalog.pg_proc'::regclass AND objid = p.oid AND deptype = 'e' OFFSET 0))";

/// A number that changes with the columns of relation `c`, and with all that depends on it: its indexes, keys,
/// triggers, definition and nearest heirs. Each such change writes a row of these catalogs, which gets a new `xmin`.
pub const SHAPE_SUM: &str = "has_table_privilege(c.oid, 'SELECT')::int
    + (SELECT coalesce(sum(hashtext(xmin::text)), 0) FROM pg_catalog.pg_attribute WHERE attrelid = c.oid)
    + (SELECT coalesce(sum(hashtext(xmin::text)), 0) FROM pg_catalog.pg_depend
      WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid = c.oid)";

/// Makes a relation's version from [`SHAPE_SUM`] plus [`lineage_sum`].
///
/// Its last bit says whether there are ancestors or heirs, so that a check can spare most tables the search for them.
pub fn to_version(sum: i64, has_lineage: bool) -> u64 {
    sum.cast_unsigned() << 1 | u64::from(has_lineage)
}

pub fn has_lineage(version: u64) -> bool {
    version & 1 == 1
}

/// A number that changes with the names of all the tables that share rows with `c`. It is 0 if there are none.
pub fn lineage_sum() -> String {
    format!(
        "(SELECT coalesce(sum(hashtext(id::regclass::text)), 0) FROM unnest({}) id)",
        relatives(&heirs())
    )
}

/// The ties and formulas of relation `c`, as one JSON array.
pub fn describe(scan: &Scan, version: u32) -> String {
    let (is_free_of_triggers, referrers) = match scan.only {
        Some(_) => (is_free_of_triggers(), referrers()),
        None => ("false".to_owned(), "NULL".to_owned()),
    };
    format!(
        "(SELECT json_build_array(
             NOT {USER_SCHEMA} OR EXISTS (SELECT FROM pg_catalog.pg_depend
               WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = c.oid AND deptype = 'e' OFFSET 0),
             current_database(),
             (SELECT json_agg({name} ORDER BY id) FROM unnest(ancestors) id),
             (SELECT json_agg({name} ORDER BY id) FROM unnest({relatives}) id WHERE id <> ALL (ancestors)),
             (SELECT count(*) > 0 FROM pg_catalog.pg_foreign_table WHERE ftrelid = ANY (heirs)),
             (SELECT json_agg(json_build_array(
                 (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = p.pronamespace),
                 p.proname, pg_function_is_visible(p.oid)))
               FROM {calls}),
             {is_free_of_triggers}, {referrers}, {formulas}, {SHAPE_SUM} + {lineage_sum})
           FROM (SELECT c.nspname, {ancestors} AS ancestors, {heirs} AS heirs OFFSET 0) n)",
        name = name_of("id"),
        calls = own_functions(&format!("{VIEW_DEPENDENCIES} WHERE r.ev_class = c.oid AND r.ev_type = '1'")),
        formulas = formulas(scan, version),
        lineage_sum = lineage_sum(),
        relatives = relatives("heirs"),
        ancestors = follow_inheritance("c.oid", "inhrelid", "inhparent"),
        heirs = heirs(),
    )
}

fn heirs() -> String {
    follow_inheritance("c.oid", "inhparent", "inhrelid")
}

/// The ancestors of `c`, these heirs of it, and their ancestors. An heir may have several parents, and has the rules
/// of each.
fn relatives(heirs: &str) -> String {
    follow_inheritance(
        &format!("unnest({heirs} || c.oid)"),
        "inhrelid",
        "inhparent",
    )
}

/// Some tables and all that `pg_inherits` leads to from them, but for `c`, as an array. Partitions count too.
fn follow_inheritance(start: &str, from: &str, to: &str) -> String {
    format!(
        "ARRAY(WITH RECURSIVE line(id) AS (SELECT {start}
           UNION SELECT unnest(ARRAY(SELECT {to} FROM pg_catalog.pg_inherits WHERE {from} = id)) FROM line)
           SELECT id FROM line WHERE id <> c.oid)"
    )
}

/// The database's own functions `p` that some rows `d` of `pg_depend` lead to, directly or through an operator.
fn own_functions(dependencies: &str) -> String {
    format!(
        "pg_catalog.pg_proc p WHERE p.oid = ANY (ARRAY(SELECT CASE d.refclassid
             WHEN 'pg_catalog.pg_proc'::regclass THEN d.refobjid
             WHEN 'pg_catalog.pg_operator'::regclass THEN
               (SELECT oprcode::oid FROM pg_catalog.pg_operator WHERE oid = d.refobjid) END
           FROM {dependencies})) AND {IS_OWN_FUNCTION}"
    )
}

/// Whether a write to table `c` sets off nothing that the rules cannot see.
///
/// A default or a check that calls one of the database's own functions is as good as a trigger. So is the foreign key
/// of an heir that is no partition, since it is not among those of `c`.
fn is_free_of_triggers() -> String {
    let calls = own_functions(
        "(SELECT tableoid, oid FROM pg_catalog.pg_attrdef WHERE adrelid = ANY (heirs || c.oid)
           UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_constraint WHERE conrelid = ANY (heirs || c.oid))
           part(catalog, id) JOIN pg_catalog.pg_depend d ON d.classid = part.catalog AND d.objid = part.id",
    );
    format!(
        "c.relkind IN ('r', 'p')
         AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (heirs || c.oid) AND NOT tgisinternal)
         AND NOT EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = ANY (heirs || c.oid))
         AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint
           WHERE c.relkind = 'r' AND conrelid = ANY (heirs) AND contype = 'f')
         AND NOT EXISTS (SELECT FROM {calls})"
    )
}

/// The foreign keys that refer to `c`, its ancestors or its heirs, turned round.
fn referrers() -> String {
    format!(
        "(SELECT json_agg(json_build_array(k.conname, {own_columns}, {referrer}, {referrer_columns}) ORDER BY k.oid)
           FROM pg_catalog.pg_constraint k WHERE k.contype = 'f' AND k.confrelid = ANY (ancestors || heirs || c.oid))",
        own_columns = column_names("k.confrelid", "k.confkey"),
        referrer = name_of("k.conrelid"),
        referrer_columns = column_names("k.conrelid", "k.conkey"),
    )
}

/// The name and expression of each generated column of `c`. Those came with version 12.
///
/// To print an expression the server locks its table, for which a scan of all tables must not wait.
fn formulas(scan: &Scan, version: u32) -> String {
    let mut rows = domain_calls();
    if version >= 120_000 {
        rows += &format!(
            " UNION ALL SELECT attname,
               CASE WHEN {is_list} AND c.oid {IS_LOCKED} THEN '' ELSE coalesce(pg_get_expr(adbin, adrelid), '') END
             FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_attrdef ON adrelid = c.oid AND adnum = attnum
             WHERE attrelid = c.oid AND attgenerated <> ''",
            is_list = scan.only.is_none(),
        );
    }
    format!("(SELECT json_agg(json_build_array(name, formula)) FROM ({rows}) f(name, formula))")
}

/// Each column of `c` whose type has a domain in it that calls one of the database's own functions, with that call.
///
/// Any value that a caller turns into that type is passed to the function, so the column counts as computed by it.
fn domain_calls() -> String {
    let calls = own_functions(
        "pg_catalog.pg_depend d WHERE d.classid IN ('pg_catalog.pg_type'::regclass, 'pg_catalog.pg_constraint'::regclass)
           AND d.objid = ANY (ARRAY(WITH RECURSIVE part(id) AS (SELECT a.atttypid
               UNION SELECT unnest(ARRAY[t.typbasetype, t.typelem]
                 || ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = t.typrelid))
               FROM part JOIN pg_catalog.pg_type t ON t.oid = id WHERE id >= 16384)
             SELECT unnest(t.oid || ARRAY(SELECT oid FROM pg_catalog.pg_constraint WHERE contypid = t.oid))
             FROM part JOIN pg_catalog.pg_type t ON t.oid = id WHERE t.typtype = 'd'))",
    );
    format!(
        "SELECT a.attname, string_agg(f.call, ', ') FROM pg_catalog.pg_attribute a,
           LATERAL (SELECT format('%s.%I()', p.pronamespace::regnamespace, p.proname) AS call
             FROM {calls} AND p.provolatile <> 'i' AND p.prolang NOT IN (12, 13)) f
         WHERE a.attrelid = c.oid AND a.atttypid >= 16384 GROUP BY 1"
    )
}
