//! The commands: their output, exit statuses and signals.

use std::fs::File;
use std::io;
use std::net::TcpListener;

use crate::support::{
    LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, free_port, postgres, rowgate,
    tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[],
        tests![
            help_and_version_go_to_stdout,
            wrong_usage_exits_2_and_keeps_secrets
        ],
    );
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            query_aligns_wide_text_and_spells_out_controls,
            query_prints_json_and_notes_a_cut,
            query_takes_a_name_a_file_or_a_dsn,
            query_fails_with_1_when_refused,
            a_closed_pipe_is_no_failure_but_a_full_disk_is,
            a_signal_ends_serve_with_0,
            a_log_record_is_one_line,
        ],
    );
    suite.add(
        postgres::NEEDS,
        tests![
            check_names_each_failing_step,
            check_tries_all_sources_at_once,
            a_signal_stops_the_query_on_the_server
        ],
    );
}

fn help_and_version_go_to_stdout() {
    let version = rowgate(&["version"]).run().success();
    assert_contains(
        &version,
        concat!("rowgate ", env!("CARGO_PKG_VERSION"), "\ntarget: "),
    );
    assert_contains(&version, "\nfeatures: ");
    assert_eq!(rowgate(&["--version"]).run().success(), version);
    for arguments in [["query", "-h"], ["query", "--help"], ["help", "query"]] {
        assert_contains(&rowgate(&arguments).run().success(), "--json");
    }
}

fn wrong_usage_exits_2_and_keeps_secrets() {
    let has_http = rowgate(&["version"]).run().success().contains("http");
    let unusable = if has_http {
        "listen must be"
    } else {
        "`http` feature"
    };
    let dsn = "postgres://u:zq9hush@db.example.test/plant";
    let cases: &[(&[&str], &str)] = &[
        (&["sevre"], "sevre"),
        (&[dsn], "not shown"),
        (&["query", "demo:"], "SQL"),
        (&["query", "demo:", "SELECT 1", dsn], "not shown"),
        (&["version", "host=h password=zq9hush"], "not shown"),
        (&["serve", "--password=zq9hush"], "--password"),
        (&["serve", "-pzq9hush"], "not shown"),
        (&["serve", "-t", dsn], "use stdio or http"),
        (&["serve", "-c", dsn], "without -c"),
        (&["serve", "--listen=127.0.0.1:1", "demo:"], "-t http"),
        (
            &["serve", "--transport=http", "--listen", dsn, "demo:"],
            unusable,
        ),
        (&["check", "postgress://u:zq9hush@h"], "unknown scheme"),
    ];
    for (arguments, expected) in cases {
        let outcome = rowgate(arguments).run();
        assert_eq!(outcome.stdout, "");
        let error = outcome.failure(2);
        assert_contains(&error, expected);
        assert_lacks(&error, "zq9hush");
    }
}

fn query_aligns_wide_text_and_spells_out_controls() {
    let sql = "-- a=b\nSELECT '温度' AS tag, 9007199254740993 AS n, 'x' AS tag \
               UNION ALL SELECT 'e\u{301}', NULL, 'a' || char(10, 27) || '[2J'";
    let expected = [
        "tag  |                n | tag",
        "-----+------------------+-------------",
        "温度 | 9007199254740993 | x",
        "e\u{301}    |             NULL | a\\n\\u{1b}[2J",
        "(2 rows)",
    ];
    assert_eq!(
        rowgate(&["query", "demo:", sql])
            .run()
            .success()
            .lines()
            .collect::<Vec<_>>(),
        expected
    );
}

fn query_prints_json_and_notes_a_cut() {
    assert_eq!(
        rowgate(&["query", "demo:", "SELECT 1.5 AS n", "--json"])
            .run()
            .success(),
        "{\"columns\":[\"n\"],\"rows\":[[1.5]],\"row_count\":1,\"truncated\":false}\n"
    );
    let command = rowgate(&["query", "--config=a.toml", "demo:", "VALUES (1), (2)"]);
    let table = command
        .file("a.toml", "security.max_row_limit = 1")
        .run()
        .success();
    assert_contains(&table, "(1 row)\nnote: ");
    assert_contains(&table, "max_row_limit");
}

fn query_takes_a_name_a_file_or_a_dsn() {
    let folder = Scratch::new();
    folder.sqlite("a.db", "CREATE TABLE t AS SELECT 'file' AS origin");
    folder.sqlite("b.db", "CREATE TABLE t AS SELECT 'config' AS origin");
    folder.write(
        "c.toml",
        "[[sources]]\nname = 'a.db'\ndsn = 'b.db'\n[[sources]]\nname = 'z'\ndsn = 'demo:'",
    );
    let query = |arguments: &[&str]| {
        rowgate(&["query"])
            .args(arguments)
            .args(&["SELECT origin FROM t"])
            .dir(folder.path())
            .run()
    };
    assert_contains(&query(&["a.db"]).success(), "file");
    assert_contains(&query(&["-c", "c.toml", "a.db"]).success(), "config");
    assert_contains(&query(&["-c", "c.toml", "sqlite:a.db"]).success(), "file");
    assert_contains(
        &query(&["-c", "c.toml", "y"]).failure(2),
        "the sources are a.db, z",
    );
    assert_contains(&query(&["typo.db"]).failure(2), "typo.db is not a file");
}

fn query_fails_with_1_when_refused() {
    assert_contains(
        &rowgate(&["query", "demo:", "DELETE FROM t"])
            .run()
            .failure(1),
        "refused:",
    );
}

fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let closed = || io::pipe().unwrap().1;
    // The unknown log level makes it write to stderr too.
    let mut query = rowgate(&["query", "demo:", "SELECT 1"]).env("ROWGATE_LOG", "loud");
    assert_eq!(
        query
            .command
            .stdout(closed())
            .stderr(closed())
            .status()
            .unwrap()
            .code(),
        Some(0)
    );
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(
        query
            .command
            .stdout(full)
            .stderr(closed())
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

fn a_signal_ends_serve_with_0() {
    for signal in ["TERM", "INT"] {
        let mut mcp = Mcp::serve(&["demo:"]);
        assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
        mcp.signal(signal);
        // With its input still open, only the signal can have ended it.
        wait_until("the signal is logged", || {
            mcp.stderr().contains("stopped by a signal")
        });
        assert_eq!(mcp.finish().code, Some(0));
    }
}

fn a_log_record_is_one_line() {
    let serve = || rowgate(&["serve", "-c", "a\nb.toml", "demo:"]).file("a\nb.toml", "");
    assert_eq!(
        serve().run().stderr,
        "rowgate: info: serving demo over stdio with a\\nb.toml\n"
    );
    assert_eq!(serve().env("ROWGATE_LOG", "WARN").run().stderr, "");
}

fn check_names_each_failing_step() {
    let db = postgres::database("");
    let outcome = rowgate(&[
        "check",
        &format!("a=postgres://u@127.0.0.1:{}/x", free_port()),
        &format!("b={}?sslmode=verify-full", db.dsn()),
        &format!("c={}", db.dsn_as(postgres::USER, "zq9hush")),
        &format!("d={}", db.dsn()),
    ])
    .run();
    for part in [
        "a: FAILED at TCP",
        "b: FAILED at TLS",
        "c: FAILED at login",
        "  check: ",
        "d: ok",
        "  warning: ",
    ] {
        assert_contains(&outcome.stdout, part);
    }
    assert_lacks(&outcome.stdout, "zq9hush");
    assert_contains(&outcome.failure(1), "3 of 4 sources failed");
}

fn check_tries_all_sources_at_once() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    // Sources of one account would wait for each other's logins.
    let dsns = [1, 2, 3, 4, 5, 6]
        .map(|n| format!("postgres://user{n}@{}/x", silent.local_addr().unwrap()));
    let dsns = dsns.each_ref().map(String::as_str);
    let command = rowgate(&["check"])
        .args(&dsns)
        .config("security.query_timeout = '1h'");
    let mut check = command.daemon();
    let mut connections = Vec::new();
    wait_until("all six connect", || {
        connections.extend(silent.accept().ok());
        connections.len() == 6
    });
    assert_eq!(check.stop(), Some(1));
    assert_contains(&check.log(), "interrupted");
}

fn a_signal_stops_the_query_on_the_server() {
    const SLEEP: &str = "SELECT pg_sleep(600)";
    let db = postgres::database("");
    let patient = |arguments: &[&str]| rowgate(arguments).config("security.query_timeout = '1h'");
    let stop = |pid| {
        wait_until("the query runs", || db.running("pg_sleep") == 1);
        crate::support::signal(pid, "TERM");
        wait_until("the query stops", || db.running("pg_sleep") == 0);
    };

    let mut mcp = Mcp::start(patient(&["serve", &db.dsn()]), LEGACY);
    mcp.send_query(SLEEP);
    stop(mcp.pid());
    assert_eq!(mcp.finish().code, Some(0));

    let mut query = patient(&["query", &db.dsn(), SLEEP]).daemon();
    stop(query.pid());
    query.wait_for_log("interrupted");
}
