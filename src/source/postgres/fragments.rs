//! Pieces of SQL that several queries of the catalog share.

/// Leaves out the schemas of the engine, and those where TimescaleDB keeps a table for every chunk.
pub const USER_SCHEMA: &str = "n.nspname !~ '^(pg_|information_schema$|_timescaledb_)'";
/// Pairs each view `r.ev_class` with itself and with each object that it uses, as `d.refclassid` and `d.refobjid`.
pub const VIEW_DEPENDENCIES: &str =
    "pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
    AND d.classid = 'pg_catalog.pg_rewrite'::regclass";
/// After a relation's id, whether it is locked against readers or is about to be.
pub const IS_LOCKED: &str = "= ANY (ARRAY(
    SELECT relation FROM pg_catalog.pg_locks WHERE mode = 'AccessExclusiveLock' AND database =
      (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())))";

/// The schema and name of a relation, and whether the name alone reaches it, as a JSON array.
pub fn name_of(relation: &str) -> String {
    format!(
        "(SELECT json_build_array(n.nspname, t.relname, pg_table_is_visible(t.oid))
           FROM pg_catalog.pg_class t JOIN pg_catalog.pg_namespace n ON n.oid = t.relnamespace
           WHERE t.oid = {relation})"
    )
}

/// The names of a table's columns with these numbers, as a JSON array.
pub fn column_names(table: &str, numbers: &str) -> String {
    format!(
        "(SELECT json_agg(attname ORDER BY array_position({numbers}, attnum)) FROM pg_catalog.pg_attribute
           WHERE attrelid = {table} AND attnum = ANY ({numbers}))"
    )
}
