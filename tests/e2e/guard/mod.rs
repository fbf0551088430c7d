//! The guard and parameter binding, against real engines.

mod leaks;
mod rewrites;

use serde_json::json;

use crate::support::{Mcp, Need, Scratch, Suite, assert_contains, postgres, tests};

/// The volatile built-ins that only read. Every other one must be refused.
const READING: &str = "
    array_sample array_shuffle clock_timestamp current_query currval gen_random_uuid lastval lo_get random
    random_normal timeofday txid_status uuidv4 uuidv7
    pg_blocking_pids pg_collation_actual_version pg_control_checkpoint pg_control_init pg_control_recovery
    pg_control_system pg_current_wal_flush_lsn pg_current_wal_insert_lsn pg_current_wal_lsn
    pg_database_collation_actual_version pg_database_size pg_get_multixact_members pg_get_wal_replay_pause_state
    pg_indexes_size pg_is_in_recovery pg_is_wal_replay_paused pg_jit_available pg_last_committed_xact
    pg_last_wal_receive_lsn pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_lock_status
    pg_notification_queue_usage pg_partition_ancestors pg_partition_tree pg_prepared_xact pg_relation_size
    pg_safe_snapshot_blocking_pids pg_sequence_last_value pg_sleep pg_sleep_for pg_sleep_until pg_stat_get_io
    pg_stat_get_recovery_prefetch pg_stat_get_xact_blocks_fetched pg_stat_get_xact_blocks_hit
    pg_stat_get_xact_function_calls pg_stat_get_xact_function_self_time pg_stat_get_xact_function_total_time
    pg_stat_get_xact_numscans pg_stat_get_xact_tuples_deleted pg_stat_get_xact_tuples_fetched
    pg_stat_get_xact_tuples_hot_updated pg_stat_get_xact_tuples_inserted pg_stat_get_xact_tuples_newpage_updated
    pg_stat_get_xact_tuples_returned pg_stat_get_xact_tuples_updated pg_stat_have_stats pg_table_size
    pg_tablespace_size pg_total_relation_size pg_xact_commit_timestamp pg_xact_commit_timestamp_origin pg_xact_status";

const PARTS: &str = "CREATE TABLE part (id int, name text); INSERT INTO part VALUES (1, 'bolt'), (2, 'it''s'), (3, NULL)";

pub fn register(suite: &mut Suite) {
    leaks::register(suite);
    rewrites::register(suite);
    suite.add(
        postgres::NEEDS,
        tests![
            each_volatile_built_in_has_a_verdict,
            postgres_takes_bound_values
        ],
    );
    suite.add(
        &[Need::Feature("sqlite")],
        tests![sqlite_takes_bound_values],
    );
}

fn each_volatile_built_in_has_a_verdict() {
    let db = postgres::database("");
    // SQL cannot call a function that takes the type `internal`.
    let functions = db.sql(
        "SELECT proname, bool_or(pronargs > 0 AND pronargs - pronargdefaults <= 1) FROM pg_proc
         WHERE provolatile = 'v' AND 'internal'::regtype <> ALL (proargtypes) GROUP BY 1",
    );
    assert!(functions.lines().count() > 150, "{functions}");
    let mut mcp = Mcp::serve(&[&db.dsn()]);
    let mut wrong = Vec::new();
    for line in functions.lines() {
        let (name, takes_one_value) = line.split_once('|').unwrap();
        let reads = READING.split_whitespace().any(|reading| reading == name);
        let mut calls = vec![format!(r#"pg_catalog."{name}"()"#)];
        if takes_one_value == "t" {
            calls.extend([
                format!(r#"(0)."{name}""#),
                format!(r#"n."{name}" FROM abs(0) n"#),
            ]);
        }
        for call in calls {
            // The unknown column stops the server from running whatever the guard lets through.
            let sql = format!("SELECT no_such_column, {call}");
            let error = mcp.query(&sql).error();
            if !error.contains(if reads {
                "no_such_column\" does not exist"
            } else {
                "refused:"
            }) {
                wrong.push(format!("{sql}: {error}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn postgres_takes_bound_values() {
    let db = postgres::database(PARTS);
    takes_bound_values(Mcp::serve(&[&db.dsn()]));
}

fn sqlite_takes_bound_values() {
    let scratch = Scratch::new();
    takes_bound_values(Mcp::serve(&[&scratch.sqlite("parts.db", PARTS)]));
}

fn takes_bound_values(mut mcp: Mcp) {
    for (condition, rows) in [
        ("name = :name", "[[2]]"),
        ("id IN (:ids)", "[[1],[3]]"),
        ("id IN (:none)", "[]"),
        ("id NOT IN (:none) AND name NOT IN (:none)", "[[1],[2],[3]]"),
        ("id IN (:none, 2, :none)", "[[2]]"),
        ("(id, name) IN (:pairs)", "[[1]]"),
    ] {
        let query = format!("\u{feff};SELECT id FROM part WHERE {condition} ORDER BY id; -- done");
        let params =
            json!({"name": "it's", "ids": [1, 3], "none": [], "pairs": [[1, "bolt"], [2, "nut"]]});
        assert_eq!(
            mcp.call("query_database", json!({"query": query, "params": params}))
                .rows(),
            rows,
            "{condition}"
        );
    }
    assert_contains(&mcp.query("SELECT :absent").error(), "no value for :absent");
    assert_contains(&mcp.query("SELECT 1; DELETE FROM part").error(), "refused:");
    assert_eq!(mcp.rows("SELECT count(*) FROM part"), "[[3]]");
}
