//! The audit log: what a line holds and never holds, rotation, and a disk that fails.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::relay_protocol::{
    PLANT, command, data, error, get_schema, needs, rows, run_sql, source,
};
use crate::reload::{ENDLESS, call_as, figures};
use crate::support::relay::{Relay, TOKEN};
use crate::support::{Answer, LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks};
use crate::support::{free_port, postgres, rowgate, rowgate_behind, tests, wait_until};

const SQLITE: Need = Need::Feature("sqlite");
const FULL_DISK: Need = Need::Machine(|| Path::new("/dev/full").exists(), "/dev/full");

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            each_call_leaves_a_line_without_values,
            the_commands_leave_lines,
            two_processes_rotate_one_log_within_its_bound,
            the_longest_line_fits_the_smallest_file,
            a_linked_log_rotates_beside_its_target,
            half_a_line_spoils_no_other,
            a_limit_on_file_size_is_like_a_full_disk,
            execute_write_records_each_attempt,
            a_disk_that_hangs_stops_only_writes,
            the_writer_runs_only_for_a_line,
            a_write_is_refused_until_it_can_be_recorded,
        ],
    );
    suite.add(
        &[&[SQLITE], postgres::NEEDS].concat(),
        tests![
            each_failure_has_its_outcome,
            a_write_is_on_record_before_it_runs
        ],
    );
    suite.add(&needs(&[SQLITE]), tests![the_relay_names_its_client]);
    suite.add(
        &needs(&[SQLITE, FULL_DISK]),
        tests![reads_go_on_when_the_disk_is_full],
    );
}

/// A database `db`, and a place for a log.
pub struct Site(pub Scratch);

impl Site {
    pub fn new() -> Self {
        let folder = Scratch::new();
        folder.sqlite("plant.db", PLANT);
        Self(folder)
    }

    pub fn source(&self, name: &str) -> String {
        source(name, &self.0.file("plant.db"))
    }

    /// `keys` start in `[audit]`.
    pub fn config(&self, keys: &str) -> String {
        format!(
            "{}[audit]\npath = '{}'\n{keys}\n",
            self.source("db"),
            self.0.file("audit.log")
        )
    }

    /// `rowgate run`, in which the database is also the alias `rw`, open to writes.
    pub fn with_writes(&self, config: &str) -> Mcp {
        let run = |args| rowgate(args).env("MCP_DB_CONFIG", self.0.file("store"));
        let add = run(&["add-db", "--alias", "rw", "--type", "sqlite", "--dbname"]);
        add.args(&[&self.0.file("plant.db")]).run().success();
        let command = run(&["run"])
            .env("MCP_DB_READONLY", "0")
            .env("MCP_DB_ALLOW_WRITES", "1");
        Mcp::start(command.config(config), LEGACY)
    }

    /// Waits for this many lines, and there must be no more.
    #[track_caller]
    pub fn lines(&self, count: usize) -> Vec<Value> {
        let text = || fs::read_to_string(self.0.file("audit.log")).unwrap_or_default();
        wait_until("the lines are written", || {
            text().matches('\n').count() >= count
        });
        assert_eq!(text().lines().count(), count, "{}", text());
        text()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The text of each of the log's files.
    fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.0.path())
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string());
        names
            .flatten()
            .filter(|name| name.starts_with("audit.log"))
            .map(|name| self.0.read(&name))
            .collect()
    }
}

pub fn write(mcp: &mut Mcp, sql: &str) -> Answer {
    mcp.call(
        "db_execute_query",
        json!({"database_alias": "rw", "query": sql}),
    )
}

fn gist(line: &Value) -> Value {
    json!(["tool", "source", "statement", "outcome", "rows"].map(|key| &line[key]))
}

fn each_call_leaves_a_line_without_values() {
    let site = Site::new();
    let tool = "[[custom_tools]]\nname = 'find'\ndescription = 'x'\nsource = 'db'
        query = \"SELECT id FROM staff WHERE mail = '{{query}}'\"\nparameters = [{name = 'query', required = true}]";
    let mut mcp = Mcp::with_config(&site.config(tool));
    let sql = "SELECT mail FROM staff WHERE id < 777 -- Ann";
    let blank = "SELECT mail FROM staff WHERE id < ?";
    let query = "query_database";
    let execute = "db_execute_query";
    let bound = json!({"query": "SELECT :a", "params": {"a": "Ann"}});
    let delete = json!({"query": "DELETE FROM staff WHERE mail = 'Ann'"});
    let dsn = json!({"source_name": "postgres://u:Ann@host/db", "query": "SELECT 'Ann'"});
    let calls = [
        (query, json!({"query": sql}), json!(["db", blank, "ok", 3])),
        (query, bound, json!(["db", "SELECT :a", "ok", 1])),
        (
            query,
            delete,
            json!(["db", "DELETE FROM staff WHERE mail = ?", "refused", null]),
        ),
        (
            query,
            json!({"query": sql, "limit": "Ann"}),
            json!(["db", blank, "invalid", null]),
        ),
        (query, dsn, json!([null, "SELECT …", "invalid", null])),
        ("list_sources", json!({}), json!([null, null, "ok", null])),
        (
            "list_tables",
            json!({"search": "Ann"}),
            json!(["db", null, "ok", null]),
        ),
        (
            "describe_table",
            json!({"table_name": "staff"}),
            json!(["db", null, "ok", null]),
        ),
        (
            "execute_procedure",
            json!({"procedure_name": "p"}),
            json!(["db", "p", "refused", null]),
        ),
        (
            "find",
            json!({"query": "Ann"}),
            json!(["db", "SELECT id FROM staff WHERE mail = ?", "ok", 0]),
        ),
        (
            "find",
            json!({"query": ["Ann"]}),
            json!(["db", null, "invalid", null]),
        ),
        (
            execute,
            json!({"database_alias": "db", "query": sql}),
            json!(["db", blank, "ok", 3]),
        ),
        (
            execute,
            json!({"database_alias": "no", "query": "SELECT 7"}),
            json!(["no", "SELECT ?", "invalid", null]),
        ),
        (
            "db_list_collections",
            json!({"database_alias": "db"}),
            json!(["db", null, "invalid", null]),
        ),
        (
            "no_such_tool",
            json!({"query": "Ann"}),
            json!([null, null, "invalid", null]),
        ),
    ];
    for (count, (tool, arguments, mut expected)) in (1..).zip(calls.clone()) {
        mcp.request("tools/call", json!({"name": tool, "arguments": arguments}));
        expected.as_array_mut().unwrap().insert(0, tool.into());
        assert_eq!(gist(&site.lines(count)[count - 1]), expected);
    }
    mcp.result("ping", json!({}));
    mcp.result("tools/list", json!({}));
    mcp.result("prompts/get", json!({"name": "database_schema"}));
    mcp.result("resources/read", json!({"uri": "rowgate://schema/db"}));
    let lines = site.lines(calls.len() + 2);
    assert_eq!(
        gist(&lines[calls.len()]),
        json!(["prompts/get", null, null, "ok", null])
    );
    assert_eq!(
        gist(&lines[calls.len() + 1]),
        json!(["resources/read", "db", null, "ok", null])
    );
    for line in lines {
        assert_eq!(
            (&line["client"], &line["transport"]),
            (&Value::Null, &json!("stdio"))
        );
        assert!(
            line["duration_ms"].is_f64() && line["time"].as_str().unwrap().ends_with('Z'),
            "{line}"
        );
        ["Ann", "ayse"]
            .into_iter()
            .for_each(|value| assert_lacks(&line.to_string(), value));
    }
}

fn each_failure_has_its_outcome() {
    let site = Site::new();
    let down = source(
        "down",
        &format!("postgresql://u:hunter2@127.0.0.1:{}/d", free_port()),
    );
    let mut mcp = Mcp::with_config(&site.config(&format!(
        "{down}{}query_timeout = '1s'",
        site.source("brief")
    )));
    let on = |source, sql| json!({"source_name": source, "query": sql});
    for (source, sql) in [
        ("db", "SELECT abs(-9223372036854775807 - 1)"),
        ("down", "SELECT 1"),
        ("brief", ENDLESS),
    ] {
        mcp.call("query_database", on(source, sql)).error();
    }
    let id = mcp.send_call("query_database", on("db", ENDLESS));
    mcp.cancel(id);
    let outcomes: Vec<_> = site
        .lines(4)
        .iter()
        .map(|line| line["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["error", "unreachable", "timeout", "cancelled"]);
    assert_lacks(&site.0.read("audit.log"), "hunter2");

    mcp.send_call("query_database", on("db", ENDLESS));
    mcp.result("ping", json!({}));
    mcp.signal("TERM");
    assert_eq!(mcp.finish().code, Some(0));
    assert_eq!(site.lines(5)[4]["outcome"], "cancelled");
}

fn the_commands_leave_lines() {
    let site = Site::new();
    rowgate(&["query"])
        .config(&site.config(""))
        .args(&["db", "SELECT 'Ann'"])
        .run()
        .success();
    rowgate(&["check"]).config(&site.config("")).run().success();
    let execute = rowgate(&[
        "execute-query",
        "--database-alias",
        "db",
        "--query",
        "SELECT 7",
    ]);
    execute.config(&site.config("")).run().success();
    let lines = site.lines(3);
    assert_eq!(
        gist(&lines[2]),
        json!(["execute-query", "db", "SELECT ?", "ok", 1])
    );
    assert_eq!(gist(&lines[0]), json!(["query", "db", "SELECT ?", "ok", 1]));
    assert_eq!(gist(&lines[1]), json!(["check", "db", null, "ok", null]));
    assert_eq!(lines[0]["transport"], "cli");
    let nowhere = site.config("").replace("audit.log", "missing/audit.log");
    assert_contains(
        &rowgate(&["check"]).config(&nowhere).run().failure(1),
        "cannot open the audit log",
    );
}

fn the_relay_names_its_client() {
    let site = Site::new();
    let (mut relay, _agent) = Relay::with_agent(&site.config(""));
    rows(run_sql(&mut relay, "db", "SELECT 'Ann'"));
    error(run_sql(&mut relay, "other", "SELECT 7"));
    data(get_schema(&mut relay, "db"));
    figures(&mut relay);
    data(command(&mut relay, json!({"command_type": "list_sources"})));
    call_as(&mut relay, "night\nshift", "db", "SELECT 1").ok();
    let lines = site.lines(5);
    let expected = [
        json!(["run_sql", "db", "SELECT ?", "ok", 1]),
        json!(["run_sql", "other", "SELECT ?", "invalid", null]),
        json!(["get_schema", "db", null, "ok", null]),
        json!(["list_sources", null, null, "ok", null]),
        json!(["query_database", "db", "SELECT ?", "ok", 1]),
    ];
    assert_eq!(lines.iter().map(gist).collect::<Vec<_>>(), expected);
    assert_eq!(
        [&lines[4]["client"], &lines[4]["transport"]],
        ["night\nshift", "relay"]
    );
    assert_lacks(&site.0.read("audit.log"), TOKEN);
}

fn two_processes_rotate_one_log_within_its_bound() {
    for keep in [1, 3, 100] {
        let site = Site::new();
        let config = site.config(&format!("max_bytes = 2048\nkeep = {keep}"));
        let mut servers = [Mcp::with_config(&config), Mcp::with_config(&config)];
        for number in 0..200 {
            servers[number % 2].send_query(&format!("SELECT 1 AS n{number}"));
        }
        for server in servers {
            assert_lacks(&server.finish().stderr, "audit");
        }
        let files = site.files();
        assert!(files.iter().all(|text| text.len() <= 2048));
        let lines = files.iter().flat_map(|text| text.lines());
        let lines: Vec<Value> = lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        if keep == 100 {
            assert_eq!(lines.len(), 200);
        } else {
            assert_eq!(files.len(), keep);
        }
    }
}

fn the_longest_line_fits_the_smallest_file() {
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config("max_bytes = 1024\nkeep = 9"));
    mcp.query(&format!("SELECT 1 AS [{}]", "é\"\u{1}".repeat(3000)));
    mcp.request("tools/call", json!({"name": "\u{1}".repeat(9000)}));
    mcp.finish();
    assert!(site.files().iter().all(|text| text.len() <= 1024));
    let text = site.files().concat();
    assert_eq!(text.matches("…\"").count(), 2, "{text}");
    text.lines()
        .for_each(|line| drop(serde_json::from_str::<Value>(line).unwrap()));
}

fn a_linked_log_rotates_beside_its_target() {
    let site = Site::new();
    let stick = Site::new();
    symlink(stick.0.file("audit.log"), site.0.file("audit.log")).unwrap();
    let mut mcp = Mcp::with_config(&site.config("max_bytes = 1024\nkeep = 2"));
    (0..20).for_each(|_| drop(mcp.rows("SELECT 1")));
    mcp.finish();
    assert_eq!((site.files().len(), stick.files().len()), (1, 2));
}

fn half_a_line_spoils_no_other() {
    let site = Site::new();
    let mut killed = Mcp::with_config(&site.config(""));
    (0..2).for_each(|_| drop(killed.rows("SELECT 1")));
    site.lines(2);
    drop(killed);
    // A kill cannot be timed to land inside one write, so the cut is made here.
    let file = File::options()
        .write(true)
        .open(site.0.file("audit.log"))
        .unwrap();
    file.set_len(file.metadata().unwrap().len() - 40).unwrap();
    rowgate(&["query"])
        .config(&site.config(""))
        .args(&["db", "SELECT 2"])
        .run()
        .success();
    let text = site.0.read("audit.log");
    let whole: Vec<_> = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).is_ok())
        .collect();
    assert_eq!(whole, [true, false, true]);
}

fn a_write_is_on_record_before_it_runs() {
    let db = postgres::database(
        "CREATE TABLE gate (open bool);
         CREATE PROCEDURE book(note text) LANGUAGE plpgsql AS
           $$BEGIN WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP; END$$",
    );
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config(&(source("erp", &db.dsn()) + "readonly = false")));
    let arguments =
        json!({"source_name": "erp", "procedure_name": "book", "params": {"note": "Ann"}});
    let id = mcp.send_call("execute_procedure", arguments);
    wait_until("the procedure runs", || db.running("CALL") == 1);
    assert_contains(
        &site.0.read("audit.log"),
        r#""statement":"public.book","outcome":"started""#,
    );
    db.sql("INSERT INTO gate VALUES (true)");
    mcp.answer(id).ok();
    let lines = site.lines(2);
    assert_eq!(lines[1]["outcome"], "ok");
    assert!(lines[0]["write_id"].is_string() && lines[0]["write_id"] == lines[1]["write_id"]);
    assert_lacks(&site.0.read("audit.log"), "Ann");
}

fn execute_write_records_each_attempt() {
    let site = Site::new();
    let writable =
        site.source("erp") + "readonly = false\nallow_writes = true\nmax_affected_rows = 2";
    let mut mcp = Mcp::with_config(&site.config(&writable));
    for (condition, dry_run) in [
        ("", false),
        ("WHERE id > 0", false),
        ("WHERE id > 1", true),
        ("WHERE id = 1", false),
    ] {
        let query = format!("UPDATE staff SET mail = 'Ann' {condition}");
        mcp.call(
            "execute_write",
            json!({"source_name": "erp", "query": query, "dry_run": dry_run}),
        );
    }
    let lines = site.lines(7);
    let seen = lines
        .iter()
        .map(|line| json!([line["outcome"], line["rows"], line["dry_run"] == true]));
    let expected = json!([
        ["refused", null, false],
        ["started", null, false],
        ["refused", 3, false],
        ["started", null, true],
        ["ok", 2, true],
        ["started", null, false],
        ["ok", 1, false],
    ]);
    assert_eq!(seen.collect::<Value>(), expected);
    assert_eq!(
        lines[6]["statement"],
        "UPDATE staff SET mail = ? WHERE id = ?"
    );
}

fn a_write_is_refused_until_it_can_be_recorded() {
    let site = Site::new();
    fs::create_dir(site.0.file("audit.log")).unwrap();
    let mut mcp = site.with_writes(&site.config(""));
    let delete = "DELETE FROM staff WHERE id > 1";
    assert_contains(
        &write(&mut mcp, delete).error(),
        "the audit log cannot be written, so nothing was changed",
    );
    assert_contains(
        &write(&mut mcp, "SELECT count(*) AS n FROM staff").ok(),
        r#"{"n":3}"#,
    );
    assert_contains(&mcp.stderr(), "cannot write the audit log");

    fs::remove_dir(site.0.file("audit.log")).unwrap();
    write(&mut mcp, delete).ok();
    assert_contains(&mcp.finish().stderr, "the audit log works again");
    let text = site.0.read("audit.log");
    let lines: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        lines[0]["lost_before"].as_u64().unwrap() + lines.len() as u64,
        5,
        "{text}"
    );
    let blank = "DELETE FROM staff WHERE id > ?";
    assert_eq!(
        gist(&lines[lines.len() - 1]),
        json!(["db_execute_query", "rw", blank, "ok", 2])
    );
}

fn a_disk_that_hangs_stops_only_writes() {
    let site = Site::new();
    let log = File::create(site.0.file("audit.log")).unwrap();
    log.lock().unwrap();
    let mut mcp = site.with_writes(&site.config("[security]\nquery_timeout = '2s'"));
    assert_contains(
        &write(&mut mcp, "DELETE FROM staff WHERE id = 1").error(),
        "nothing was changed",
    );
    assert_contains(
        &write(&mut mcp, "SELECT count(*) AS n FROM staff").ok(),
        r#"{"n":3}"#,
    );
    log.unlock().unwrap();
    let outcomes: Vec<_> = site
        .lines(3)
        .iter()
        .map(|line| line["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["started", "refused", "ok"]);
}

fn the_writer_runs_only_for_a_line() {
    let writer_status = |mcp: &Mcp| {
        let threads = fs::read_dir(format!("/proc/{}/task", mcp.pid())).unwrap();
        let mut statuses =
            threads.flat_map(|thread| fs::read_to_string(thread?.path().join("status")));
        statuses.find(|status| status.starts_with("Name:\taudit\n"))
    };
    let site = Site::new();
    let mut off = Mcp::with_config(&site.source("db"));
    off.rows("SELECT 1");
    let mut on = Mcp::with_config(&site.config(""));
    assert_eq!((writer_status(&off), writer_status(&on)), (None, None));
    on.rows("SELECT 1");
    site.lines(1);
    wait_until("the writer sleeps through half a second", || {
        let switches = || {
            writer_status(&on)
                .unwrap()
                .split_once("voluntary_ctxt")
                .unwrap()
                .1
                .to_owned()
        };
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(500));
        switches() == before
    });
}

fn a_limit_on_file_size_is_like_a_full_disk() {
    let site = Site::new();
    let config = site.source("db") + "readonly = false\nallow_writes = true\n";
    let log = site.0.write("audit.log", "{}\n".repeat(30_000));
    let wrapper = ["/bin/sh", "-c", "ulimit -f 64; exec \"$@\"", "sh"].map(String::from);
    let command =
        rowgate_behind(&wrapper, &["serve"]).config(&format!("{config}[audit]\npath = '{log}'"));
    let mut mcp = Mcp::start(command, LEGACY);
    assert_eq!(mcp.rows("SELECT count(*) FROM staff"), "[[3]]");
    let write = mcp.call(
        "execute_write",
        json!({"query": "DELETE FROM staff WHERE id = 1"}),
    );
    assert_contains(&write.error(), "nothing was changed");
    assert_eq!(mcp.rows("SELECT count(*) FROM staff"), "[[3]]");
    assert_contains(&mcp.finish().stderr, "File too large");
}

fn reads_go_on_when_the_disk_is_full() {
    let (mut relay, mut agent) =
        Relay::with_agent(&(source("demo", "demo:") + "[audit]\npath = '/dev/full'"));
    for _ in 0..3 {
        assert_eq!(
            rows(run_sql(&mut relay, "demo", "SELECT 1 AS n")),
            json!([{"n": 1}])
        );
    }
    wait_until("each loss is counted", || {
        figures(&mut relay)["audit_lost"] == 3
    });
    agent.wait_for_log("No space left");
    assert_eq!(agent.log().matches("cannot write the audit log").count(), 1);
}
