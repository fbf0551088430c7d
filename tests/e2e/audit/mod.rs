//! The audit log: what a line holds and never holds.

mod disk;
mod rotation;
mod writes;

use std::fs;

use serde_json::{Value, json};

use crate::relay_protocol::{
    PLANT, command, data, error, get_schema, needs, rows, run_sql, source,
};
use crate::reload::{ENDLESS, call_as, figures};
use crate::support::relay::{Relay, TOKEN};
use crate::support::{
    Answer, LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, free_port, postgres,
    rowgate, tests, wait_until,
};

const SQLITE: Need = Need::Feature("sqlite");

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            each_call_leaves_a_line_without_values,
            the_commands_leave_lines
        ],
    );
    suite.add(
        &[&[SQLITE], postgres::NEEDS].concat(),
        tests![each_failure_has_its_outcome],
    );
    suite.add(&needs(&[SQLITE]), tests![the_relay_names_its_client]);
    rotation::register(suite);
    writes::register(suite);
    disk::register(suite);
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
