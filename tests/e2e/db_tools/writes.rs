//! Writes and DDL through `db_execute_query`: the switches that allow them, and their transactions.

use std::process::Command;

use serde_json::{Value, json};

use super::{BOTH, DDL, PARTS, SQLITE, Store, WRITES};
use crate::support::{
    Answer, Daemon, LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, free_port,
    postgres, rowgate, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    let with_postgres = [&[SQLITE], postgres::NEEDS].concat();
    let iridium = Need::Program("iridium-server", "cargo install iridium_server");
    suite.add(
        &[SQLITE],
        tests![
            each_switch_lifts_only_its_own_refusal,
            the_switches_open_no_other_source_or_tool,
            sqlite_commits_all_of_a_write_or_none
        ],
    );
    suite.add(
        &with_postgres,
        tests![
            postgres_commits_all_of_a_write_or_none,
            a_lost_commit_is_not_retried
        ],
    );
    suite.add(
        &[SQLITE, Need::Feature("mssql"), iridium],
        tests![sql_server_commits_ddl],
    );
    suite.gap(
        "db_tools::writes::sql_server_counts_changed_rows",
        "the stand-in that takes writes has no @@ROWCOUNT",
    );
}

#[track_caller]
fn execute(mcp: &mut Mcp, sql: &str) -> Answer {
    mcp.call(
        "db_execute_query",
        json!({"database_alias": "db", "query": sql}),
    )
}

#[track_caller]
fn count(mcp: &mut Mcp, from: &str) -> Value {
    execute(mcp, &format!("SELECT count(*) AS n FROM {from}")).json()["data"][0]["n"].take()
}

fn each_switch_lifts_only_its_own_refusal() {
    let store = Store::sqlite();
    let delete = "DELETE FROM parts WHERE id > 27";
    let create = "CREATE TABLE bins (id int)";
    let mut closed = store.run(&[WRITES[1], DDL[1]]);
    assert_contains(
        &execute(&mut closed, delete).error(),
        "MCP_DB_READONLY=0 and MCP_DB_ALLOW_WRITES=1",
    );
    assert_contains(
        &execute(&mut closed, create).error(),
        "MCP_DB_READONLY=0 and MCP_DB_ALLOW_DDL=1",
    );

    let mut ddl = store.run(&DDL);
    assert_contains(&execute(&mut ddl, delete).error(), "MCP_DB_ALLOW_WRITES");
    assert_eq!(
        execute(&mut ddl, create).ok(),
        r#"{"data":[],"row_count":0}"#
    );

    let mut writes = store.run(&WRITES);
    assert_contains(
        &execute(&mut writes, "DROP TABLE bins").error(),
        "MCP_DB_ALLOW_DDL",
    );
    assert_eq!(
        execute(&mut writes, delete).ok(),
        r#"{"data":[],"row_count":3}"#
    );
    assert_eq!(
        (count(&mut closed, "parts"), count(&mut closed, "bins")),
        (json!(27), json!(0))
    );

    let refusal = execute(&mut store.run(&BOTH), "ATTACH 'other.db' AS other").error();
    assert!(
        refusal.starts_with("Error executing tool db_execute_query: refused:"),
        "{refusal}"
    );
    assert_contains(&refusal, "no setting permits it");
}

fn the_switches_open_no_other_source_or_tool() {
    let store = Store::sqlite();
    let dsn = store.0.file("plant.db");
    let toml = format!(
        "[server]\nuse_aliases = true\n[[sources]]\nname = 'own'\ndsn = '{dsn}'\nreadonly = false"
    );
    let mut mcp = Mcp::start(store.with(rowgate(&["serve"]).config(&toml), &BOTH), LEGACY);
    let delete = "DELETE FROM parts";
    let answer = mcp.call(
        "db_execute_query",
        json!({"database_alias": "own", "query": delete}),
    );
    assert_contains(&answer.error(), "open aliases only");
    let answer = mcp.call(
        "query_database",
        json!({"source_name": "db", "query": delete}),
    );
    assert!(answer.error().starts_with("refused:"));
    assert_eq!(execute(&mut mcp, delete).json()["row_count"], 30);
}

fn commits_all_of_a_write_or_none(mcp: &mut Mcp) {
    let name = "it's 100%% \\ '); DROP TABLE parts; --";
    let insert = "INSERT INTO parts VALUES (%(id)s, %(name)s) RETURNING name";
    let arguments =
        json!({"database_alias": "db", "query": insert, "params": {"id": 31, "name": name}});
    let inserted = mcp.call("db_execute_query", arguments).json();
    assert_eq!(
        inserted,
        json!({"data": [{"name": name}], "row_count": 1, "truncated": false})
    );

    let capped = execute(mcp, "UPDATE parts SET name = 'new' RETURNING id").json();
    assert_eq!(
        (&capped["row_count"], &capped["rows_affected"]),
        (&json!(10), &json!(31))
    );
    assert_eq!(count(mcp, "parts WHERE name = 'new'"), 31);

    let failure = execute(mcp, "INSERT INTO parts VALUES (40, 'a'), (1, 'b')").error();
    assert_contains(&failure, "Query execution failed: ");
    assert_lacks(&failure, "unknown");
    execute(mcp, r#"DELETE FROM parts WHERE "nmae" <> 'new'"#).error();
    assert_contains(&execute(mcp, "DELETE FROM partz").error(), "parts");
    assert_eq!(count(mcp, "parts"), 31);

    execute(mcp, "ALTER TABLE parts ADD COLUMN bin int CHECK (bin > 0)").ok();
    assert_eq!(count(mcp, "parts WHERE bin IS NULL"), 31);
}

fn sqlite_commits_all_of_a_write_or_none() {
    let store = Store::sqlite();
    commits_all_of_a_write_or_none(&mut store.run(&BOTH));
}

fn postgres_commits_all_of_a_write_or_none() {
    let db = postgres::database(PARTS);
    let store = Store::server("postgres", db.port, &db.name);
    let mut mcp = store.run(&BOTH);
    commits_all_of_a_write_or_none(&mut mcp);
    execute(
        &mut mcp,
        "CREATE OR REPLACE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM parts'",
    )
    .ok();
    // A read stays one, whatever the switches say and whatever ran before it.
    assert_contains(
        &execute(&mut mcp, "SELECT wipe()").error(),
        "read-only transaction",
    );
    assert_eq!(
        db.sql("SELECT count(*) FROM parts WHERE name = 'new'"),
        "31"
    );
}

fn a_lost_commit_is_not_retried() {
    let db = postgres::database(
        "CREATE TABLE t (n serial);
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(25); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    let store = Store::server("postgres", db.port, &db.name);
    let mut mcp = store.run(&WRITES);
    // The pool retries only on a connection that it has used before.
    assert_eq!(count(&mut mcp, "t"), 0);
    let id = mcp.send_call(
        "db_execute_query",
        json!({"database_alias": "db", "query": "INSERT INTO t DEFAULT VALUES"}),
    );
    wait_until("the commit runs", || {
        db.running("COMMIT") == 1 && db.sql("SELECT is_called FROM t_n_seq") == "t"
    });
    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
    assert_contains(
        &mcp.answer(id).error(),
        "The outcome of the write is unknown",
    );
    assert_eq!(db.sql("SELECT last_value FROM t_n_seq"), "1");
    assert_eq!(count(&mut mcp, "t"), 0);
}

fn sql_server_commits_ddl() {
    let port = free_port();
    let folder = Scratch::new();
    let mut command = Command::new("iridium-server");
    command.args([
        "--memory",
        "--no-tls",
        "--user",
        postgres::USER,
        "--password",
        postgres::PASSWORD,
    ]);
    command
        .args(["--host", "127.0.0.1", "--port", &port.to_string()])
        .current_dir(folder.path());
    let mut server = Daemon::start(&command);
    server.wait_for_log("listening on");
    let store = Store(Scratch::new());
    let user = postgres::USER;
    let password = postgres::PASSWORD;
    // The stand-in's TLS does not work.
    let add = format!(
        "add-db --alias db --type mssql --host 127.0.0.1 --port {port} --user {user} --password {password} \
         --dbname master --encrypt disable"
    );
    store
        .with(rowgate(&add.split(' ').collect::<Vec<_>>()), &[])
        .run()
        .success();
    let mut mcp = store.run(&BOTH);
    let create = "CREATE TABLE parts (id int PRIMARY KEY)";
    assert_eq!(
        execute(&mut mcp, create).ok(),
        r#"{"data":[],"row_count":0}"#
    );
    assert_contains(&execute(&mut mcp, create).error(), "Query execution failed");
    assert_eq!(count(&mut store.run(&[]), "parts"), 0);
}
