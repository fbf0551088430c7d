//! SIGHUP, the figures of `health_check`, and a log that nobody reads.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::audit::Site;
use crate::relay_protocol::{command, data, error, needs, rows, run_sql, source};
use crate::support::relay::Relay;
use crate::support::{
    Answer, LEGACY, Mcp, Need, Process, Scratch, Suite, assert_contains, assert_lacks,
};
use crate::support::{free_port, postgres, rowgate, signal, tests, wait_until};

pub const ENDLESS: &str =
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
const SQLITE: Need = Need::Feature("sqlite");
const MASKED: &str = "[security]\nenable_pii_masking = true\n";
const MAIL: &str = "SELECT mail FROM staff WHERE id = 1";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            a_bad_config_keeps_the_old,
            a_file_cut_short_loses_no_safeguard,
            what_a_reload_takes_away_is_named
        ],
    );
    suite.add(
        &[SQLITE, Need::Feature("yaml")],
        tests![a_yaml_file_cut_short_keeps_the_old],
    );
    suite.add(
        &[&[SQLITE], postgres::NEEDS].concat(),
        tests![calls_and_connections_outlast_it],
    );
    suite.add(
        &needs(&[SQLITE, Need::Feature("postgres")]),
        tests![
            the_link_and_its_policy_outlast_it,
            health_check_counts_each_outcome,
            a_log_that_nobody_reads_holds_nothing_up,
        ],
    );
}

/// Saves `toml`, sends SIGHUP, and gives what was logged up to the verdict.
#[track_caller]
pub fn reload(mcp: &Mcp, toml: &str) -> String {
    mcp.home.write("rowgate.toml", toml);
    hang_up(mcp.pid(), || mcp.stderr())
}

pub fn figures(relay: &mut Relay) -> Value {
    data(command(relay, json!({"command_type": "health_check"})))["metrics"].take()
}

pub fn sync(relay: &mut Relay, payload: Value) {
    relay.send(json!({"type": "config_sync", "payload": payload}));
}

/// A query on `db` by a client that may use `source`.
pub fn call_as(relay: &mut Relay, name: &str, source: &str, sql: &str) -> Answer {
    let params =
        json!({"name": "query_database", "arguments": {"source_name": "db", "query": sql}});
    let payload = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    relay.send(
        json!({"type": "mcp", "client": {"name": name, "sources": [source]}, "payload": payload}),
    );
    Answer::from_result(relay.receive()["payload"]["result"].take())
}

#[track_caller]
fn hang_up(pid: u32, log: impl Fn() -> String) -> String {
    let earlier = log().len();
    signal(pid, "HUP");
    let has_verdict =
        |new: &str| new.contains("reloaded the config") || new.contains("reload failed");
    wait_until("the reload ends", || has_verdict(&log()[earlier..]));
    log().split_off(earlier)
}

fn a_bad_config_keeps_the_old() {
    let site = Site::new();
    let good = site.source("db") + MASKED;
    let mut mcp = Mcp::with_config(&good);
    for (bad, reason) in [
        ("", "the file is empty"),
        ("# The plant\n", "no sources"),
        (&good[..good.len() - 3], "rowgate.toml:5"),
        (&format!("{good}max_rows = 5"), "unknown key"),
        (
            &format!("{good}[[security.pii_patterns]]\npattern = '('"),
            "pattern",
        ),
    ] {
        let log = reload(&mcp, bad);
        assert_contains(&log, "the old config stays in force");
        assert_contains(&log, reason);
        assert_lacks(&mcp.rows(MAIL), "ayse@");
    }
    fs::remove_file(mcp.home.file("rowgate.toml")).unwrap();
    assert_contains(&hang_up(mcp.pid(), || mcp.stderr()), "No such file");
    let log = reload(
        &mcp,
        &format!("{good}max_row_limit = 2\n[logging]\nformat = 'json'"),
    );
    assert_eq!(
        serde_json::from_str::<Value>(&log).unwrap()["message"],
        "reloaded the config"
    );
    assert_eq!(mcp.rows("SELECT id FROM staff"), "[[1],[2]]");
}

fn a_yaml_file_cut_short_keeps_the_old() {
    let folder = Scratch::new();
    let start = "sources:\n  - {name: db, type: sqlite, dsn: 'demo:'}\nsecurity:\n  blocked_keywords:\n  - wage\n";
    let file = folder.write("coremcp.yaml", format!("{start}  - staff\n"));
    let mut mcp = Mcp::start(rowgate(&["serve", "-c", &file]), LEGACY);
    folder.write("coremcp.yaml", "sources:\n");
    assert_contains(&hang_up(mcp.pid(), || mcp.stderr()), "no sources left");
    for cut in [
        start.to_owned(),
        format!("{start}  - sta"),
        format!("{start}  -\n"),
    ] {
        folder.write("coremcp.yaml", cut);
        assert_contains(
            &hang_up(mcp.pid(), || mcp.stderr()),
            "the old config stays in force",
        );
    }
    assert_contains(&mcp.query("SELECT 7 AS staff").error(), "refused:");
    assert_eq!(mcp.query("SELECT 7 AS n").ok(), r#"[{"n":7}]"#);

    let start = "sources:\n  - name: db\n    type: postgres\n    dsn: postgres://u@127.0.0.1/d";
    folder.write("coremcp.yaml", format!("{start}?sslmode=verify-full\n"));
    let mcp = Mcp::start(rowgate(&["serve", "-c", &file]), LEGACY);
    folder.write("coremcp.yaml", start);
    assert_contains(
        &hang_up(mcp.pid(), || mcp.stderr()),
        "it has lost the end of the DSN",
    );
    for (end, verdict) in [
        ("\n", "reloaded the config"),
        ("\n    max_row_limit: 10", "reloaded the config"),
        ("\n    max_row_limit:", "it has lost max_row_limit"),
        ("\n    max_row_limit: 5000", "reloaded the config"),
    ] {
        folder.write("coremcp.yaml", format!("{start}{end}"));
        assert_contains(&hang_up(mcp.pid(), || mcp.stderr()), verdict);
    }
}

fn a_file_cut_short_loses_no_safeguard() {
    let site = Site::new();
    let pattern = |text| format!("[[security.pii_patterns]]\npattern = '{text}'\n");
    let parts = [
        (site.source("db") + "readonly = false\n", ""),
        ("allow_writes = true\n".into(), "allow_writes"),
        ("max_affected_rows = 5\n".into(), "max_affected_rows"),
        ("blocked_keywords = ['wage']\n".into(), "blocked_keywords"),
        ("max_row_limit = 10\n".into(), "max_row_limit"),
        ("max_result_bytes = 2000\n".into(), "max_result_bytes"),
        ("max_connections = 1\n".into(), "max_connections"),
        (MASKED.into(), "enable_pii_masking"),
        ("query_timeout = '9s'\n".into(), "query_timeout"),
        ("max_cell_bytes = 100\n".into(), "max_cell_bytes"),
        ("max_row_bytes = 2000000\n".into(), "max_row_bytes"),
        ("max_concurrent_calls = 1\n".into(), "max_concurrent_calls"),
        ("max_temp_bytes = 0\n".into(), "max_temp_bytes"),
        (
            "max_temp_bytes_per_day = 1000000\n".into(),
            "max_temp_bytes_per_day",
        ),
        (pattern("ayse"), "pii_patterns"),
        (pattern("other"), "pii_patterns"),
        (
            format!("[audit]\npath = '{}'\n", site.0.file("audit.log")),
            "audit",
        ),
        (
            "[relay]\nallow_hosts = ['192.0.2.0/24']\n".into(),
            "allow_hosts",
        ),
    ];
    let first = |count: usize| {
        parts[..count]
            .iter()
            .map(|(text, _)| &**text)
            .collect::<String>()
    };
    let mcp = Mcp::with_config(&first(1));
    for (index, (_, key)) in parts.iter().enumerate().skip(1) {
        assert_contains(&reload(&mcp, &first(index + 1)), "reloaded the config");
        let log = reload(&mcp, &first(index));
        assert_contains(&log, "the old config stays in force");
        assert_contains(&log, &format!("it has lost {key}"));
    }
    assert_contains(
        &reload(&mcp, &first(parts.len()).replace("path =", "# path =")),
        "it has lost audit",
    );
}

fn what_a_reload_takes_away_is_named() {
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config(&(site.source("second") + MASKED)));
    let log = reload(
        &mcp,
        &(site.source("db") + "[audit]\npath = ''\n" + &MASKED.replace("true", "false")),
    );
    for loss in [
        "the source second",
        "or loosened enable_pii_masking from the source db",
        "or loosened audit",
    ] {
        assert_contains(&log, &format!("warning: the reload removed {loss}"));
    }
    assert_contains(&mcp.rows(MAIL), "ayse@");
    assert_lacks(&reload(&mcp, &site.config("")), "warning");
    mcp.rows(MAIL);
    site.lines(1);
}

fn calls_and_connections_outlast_it() {
    let db = postgres::database(
        "CREATE TABLE gate (open bool);
         CREATE FUNCTION held() RETURNS int LANGUAGE plpgsql AS
           $$BEGIN WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN 7; END$$",
    );
    let kept = source("kept", &db.dsn());
    let mut mcp = Mcp::with_config(&(source("gone", &db.dsn()) + &kept));
    let on = |source, sql| json!({"source_name": source, "query": sql});
    let backend = mcp
        .call("query_database", on("kept", "SELECT pg_backend_pid()"))
        .rows();
    let slow = mcp.send_call("query_database", on("gone", "SELECT held()"));
    wait_until("the query runs", || db.running("held") == 1);

    reload(&mcp, &(kept + &source("new", "demo:")));
    assert_eq!(
        mcp.call("query_database", on("new", "SELECT 1")).rows(),
        "[[1]]"
    );
    assert_contains(
        &mcp.call("query_database", on("gone", "SELECT 1")).error(),
        "Source not found",
    );
    assert_eq!(
        mcp.call("query_database", on("kept", "SELECT pg_backend_pid()"))
            .rows(),
        backend
    );
    db.sql("INSERT INTO gate VALUES (true)");
    assert_eq!(mcp.answer(slow).rows(), "[[7]]");
    let open = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND application_name LIKE 'rowgate%'";
    wait_until("the removed source's connection closes", || {
        db.sql(open) == "1"
    });
}

fn the_link_and_its_policy_outlast_it() {
    let site = Site::new();
    let accepting = site.source("db") + "[relay]\naccept_sources = true\n";
    let (mut relay, agent) = Relay::with_agent(&accepting);
    let reload = |toml: &str| {
        agent.home.write("rowgate.toml", toml);
        hang_up(agent.pid(), || agent.log())
    };
    let sources = json!([{"name": "synced", "dsn": "dummy://x"}]);
    sync(
        &mut relay,
        json!({"sources": sources, "security": {"enable_pii_masking": true}}),
    );
    rows(run_sql(&mut relay, "synced", "SELECT 1"));

    assert_contains(&reload("[relay]\n"), "no sources left");
    assert_eq!(figures(&mut relay)["reload_failed"], true);
    reload(&(accepting + &site.source("added")));
    rows(run_sql(&mut relay, "synced", "SELECT 1"));
    for source in ["db", "added"] {
        assert_lacks(
            &rows(run_sql(&mut relay, source, MAIL)).to_string(),
            "ayse@",
        );
    }
    reload(&site.source("db"));
    assert_contains(
        &error(run_sql(&mut relay, "synced", "SELECT 1")),
        "source not found",
    );
    let figures = figures(&mut relay);
    assert_eq!(
        (&figures["reload_failed"], &figures["links"]),
        (&json!(false), &json!(1))
    );
}

fn health_check_counts_each_outcome() {
    let down = source(
        "down",
        &format!("postgresql://u@127.0.0.1:{}/d", free_port()),
    );
    let others = source("unused", "demo:") + &source("brief", "demo:") + "query_timeout = '1s'";
    let (mut relay, _agent) = Relay::with_agent(&(source("db", "demo:") + &down + &others));
    rows(run_sql(&mut relay, "db", "SELECT 1"));
    for (source, sql) in [
        ("db", "DROP TABLE t"),
        ("down", "SELECT 1"),
        ("brief", ENDLESS),
    ] {
        error(run_sql(&mut relay, source, sql));
    }
    let figures = figures(&mut relay);
    let counts = ["calls", "refusals", "errors", "timeouts", "audit_lost"].map(|key| &figures[key]);
    assert_eq!(counts, [4, 1, 2, 1, 0]);
    let states: Vec<_> = figures["sources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["up"])
        .collect();
    assert_eq!(json!(states), json!([true, false, null, true]));
    assert_eq!(
        (&figures["link_up"], &figures["latency_buckets"][9]),
        (&json!(true), &json!(4))
    );
    assert!(figures["latency_buckets"][5].as_u64().unwrap() <= 3);
    assert!(figures["memory_bytes"].as_u64().unwrap() > 1 << 20);

    let client = json!({"name": "shift", "sources": ["db"]});
    relay.send(
        json!({"type": "command", "client": client, "payload": {"command_type": "health_check"}}),
    );
    assert_eq!(
        relay.receive()["payload"]["data"]["metrics"]["sources"],
        json!([{"name": "db", "up": true}])
    );
}

fn a_log_that_nobody_reads_holds_nothing_up() {
    let mut relay = Relay::start();
    let (reader, writer) = io::pipe().unwrap();
    let mut command = relay.agent().config("");
    let _agent = Process(
        command
            .command
            .stdin(Stdio::null())
            .stderr(writer)
            .spawn()
            .unwrap(),
    );
    relay.accept();
    // Each source that is left out is a warning: together several times what a pipe holds.
    let nameless = json!({"sources": vec![json!({}); 250]});
    (0..10).for_each(|_| sync(&mut relay, nameless.clone()));
    assert_eq!(figures(&mut relay)["link_up"], true);

    let (lines, heard) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(reader)
            .lines()
            .try_for_each(|line| lines.send(line.unwrap()))
    });
    wait_until("the loss is reported", || {
        sync(&mut relay, json!({}));
        heard
            .try_iter()
            .any(|line| line.contains("log lines were dropped"))
    });
}
