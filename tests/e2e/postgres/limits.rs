//! rowgate's limits hold on the server too, and its own memory stays small.

use std::time::Duration;
use std::{env, thread};

use super::serve;
use crate::support::postgres::{self, NEEDS};
use crate::support::{
    Mcp, Need, Suite, assert_contains, assert_lacks, program, rowgate, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            no_query_survives_an_early_cancel,
            temporary_files_are_limited,
            the_widest_rows_fit_in_16_mib,
        ],
    );
    let recent = Need::Machine(can_check_its_client, "PostgreSQL 14 or later");
    suite.add(
        &[NEEDS, &[recent]].concat(),
        tests![a_query_that_catches_every_cancel_ends_too],
    );
}

fn can_check_its_client() -> bool {
    program("initdb").is_some()
        && postgres::database("")
            .try_sql("SHOW client_connection_check_interval")
            .is_ok()
}

/// `ROWGATE_RACES` sets the number of rounds, each of which cancels two calls.
fn no_query_survives_an_early_cancel() {
    let races = env::var("ROWGATE_RACES").map_or(20, |races| races.parse().unwrap());
    // The server itself turns a third session away.
    let db = postgres::database("CREATE ROLE racer LOGIN PASSWORD 'pw-1' CONNECTION LIMIT 2");
    let dsn = db.dsn_as("racer", "pw-1");
    let mut mcp = Mcp::with_config(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{dsn}'\nmax_connections = 2\nquery_timeout = '10m'"
    ));
    for race in 0..races {
        // Both connections must open, which a session that lingers would prevent.
        let openers = [(); 2].map(|()| mcp.send_query("SELECT pg_sleep(0.01)"));
        openers.into_iter().for_each(|id| drop(mcp.answer(id).ok()));
        let doomed = [(); 2].map(|()| mcp.send_query("SELECT pg_sleep(600)"));
        thread::sleep(Duration::from_micros(race * 103 % 2000));
        doomed.into_iter().for_each(|id| mcp.cancel(id));
    }
    wait_until("none runs on", || db.running("pg_sleep") == 0);
    assert_lacks(&mcp.stderr(), "did not confirm");
}

fn a_query_that_catches_every_cancel_ends_too() {
    let db = postgres::database(
        "CREATE FUNCTION deaf() RETURNS void LANGUAGE plpgsql AS
           'BEGIN LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END'",
    );
    let mut mcp = serve(&db.dsn(), "query_timeout = '10m'");
    let id = mcp.send_query("SELECT deaf()");
    wait_until("it runs", || db.running("deaf") == 1);
    mcp.cancel(id);
    // The one slot is free only once that session has gone.
    let others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                  AND application_name = 'rowgate' AND pid <> pg_backend_pid()";
    assert_eq!(mcp.rows(others), "[[0]]");
}

fn temporary_files_are_limited() {
    let db = postgres::database("CREATE ROLE sorter LOGIN PASSWORD 'pw-1'");
    let limit = |dsn: &str| serve(dsn, "").rows("SHOW temp_file_limit");
    assert_eq!(limit(&db.dsn()), r#"[["1GB"]]"#);
    assert_eq!(
        limit(&format!("{}?temp_file_limit=-1", db.dsn())),
        r#"[["-1"]]"#
    );

    let sorter = db.dsn_as("sorter", "pw-1");
    assert_contains(
        &rowgate(&["check", &sorter]).run().success(),
        "temp_file_limit",
    );
    if db
        .try_sql("GRANT SET ON PARAMETER temp_file_limit TO sorter")
        .is_ok()
    {
        assert_eq!(limit(&sorter), r#"[["1GB"]]"#);
        let mut mcp = serve(&sorter, "");
        mcp.rows("SELECT 1");
        db.sql("REVOKE SET ON PARAMETER temp_file_limit FROM sorter");
        assert_eq!(mcp.rows("SHOW temp_file_limit"), r#"[["-1"]]"#);
    }
    db.sql("ALTER ROLE sorter SET temp_file_limit = '1MB'");
    assert_lacks(
        &rowgate(&["check", &sorter]).run().success(),
        "temp_file_limit",
    );
    let sort = "SELECT a, b FROM generate_series(1, 2000) a, generate_series(1, 2000) b ORDER BY 2 DESC, 1";
    assert_contains(&serve(&sorter, "").query(sort).error(), "SQLSTATE 53400");
}

/// `--nocapture` shows the figures.
fn the_widest_rows_fit_in_16_mib() {
    let db = postgres::database("CREATE DOMAIN texts AS text[]");
    let wide = vec!["repeat('x', 2500)"; 1600].join(", ");
    for values in [
        "repeat('é', 2090000)",
        "repeat('x', 2090000)::bytea",
        "to_json(repeat('x', 4180000))",
        "ARRAY[ARRAY[repeat('x', 4180000) || '\"']::texts]",
        "ARRAY[repeat('x', 2090000)::bytea]",
        "array_fill(1, ARRAY[2090000])",
        &wide,
    ] {
        let mut mcp = serve(&db.dsn(), "");
        mcp.rows("SELECT 1");
        let before = mcp.peak_kib();
        let answer = mcp.query(&format!("SELECT {values} FROM generate_series(1, 3)"));
        assert_lacks(&answer.text, "max_row_bytes");
        let grown = mcp.peak_kib().saturating_sub(before);
        println!("{values:.50} adds {grown} KiB");
        // A release build is idle at about 4 MiB.
        assert!(grown < 11 << 10, "{values:.50} adds {grown} KiB");
    }
}
