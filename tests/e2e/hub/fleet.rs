//! `query_fleet`. The merging of results has its own tests beside it.

use std::process::Command;

use serde_json::{Value, json};

use super::fake::Fake;
use crate::support::device::host;
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::{
    Answer, Daemon, LEGACY, MODERN, Need, Rowgate, SCRIPT_TOOLS, Scratch, Suite, assert_contains,
    tests,
};

const ONE: &str = r#"{"columns":["n"],"rows":[[1]],"truncated":false}"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            one_table_holds_the_agents_that_match,
            caps_are_shared_fairly,
            every_gap_is_listed,
            a_silent_agent_times_out,
            only_so_many_agents_are_asked_at_once,
        ],
    );
    let native = Need::Machine(
        || Rowgate::words().len() == 1,
        "a binary that runs without an emulator",
    );
    let curl = Need::Program("curl", "apt install curl");
    suite.add(
        &[NEEDS, &[native, curl, SCRIPT_TOOLS]].concat(),
        tests![the_demo_runs],
    );
}

/// An agent whose table `t` has the numbers from 1 to `rows`, under this name.
fn plant(hub: &Hub, id: &str, column: &str, rows: usize, keys: &str) -> (Daemon, Scratch) {
    let folder = Scratch::new();
    let numbers =
        format!("WITH s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {rows}) SELECT i");
    let dsn = folder.sqlite(
        "plant.db",
        &format!("CREATE TABLE t AS {numbers} AS {column} FROM s"),
    );
    (
        hub.agent(
            id,
            &format!("[[sources]]\nname = 'db'\ndsn = '{dsn}'\n{keys}"),
        ),
        folder,
    )
}

fn ask(hub: &Hub, sql: &str, agents: &str) -> Answer {
    hub.mcp("/mcp", MODERN).call(
        "query_fleet",
        json!({"source_name": "db", "query": sql, "agents": agents}),
    )
}

fn shares(result: &Value) -> [usize; 3] {
    ["a", "b", "c"].map(|id| {
        result["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row[0] == id)
            .count()
    })
}

fn one_table_holds_the_agents_that_match() {
    let hub = Hub::start(&["eu-1", "eu-2", "us-1"], "");
    let _agents =
        [("eu-1", 1), ("eu-2", 2), ("us-1", 3)].map(|(id, rows)| plant(&hub, id, "n", rows, ""));
    let arguments =
        json!({"source_name": "db", "query": "SELECT n FROM t WHERE n > :n", "params": {"n": 1}});
    assert_eq!(
        hub.mcp("/mcp", LEGACY)
            .call("query_fleet", arguments)
            .json(),
        json!({"columns": ["agent", "n"], "rows": [["eu-2", 2], ["us-1", 2], ["us-1", 3]], "row_count": 3,
               "truncated": false, "agents_asked": 3, "agents_answered": 3})
    );
    let count = "SELECT count(*) FROM t";
    assert_eq!(
        ask(&hub, count, "eu-*").rows(),
        r#"[["eu-1",1],["eu-2",2]]"#
    );
    assert_eq!(
        ask(&hub, count, " us-1, *-1,").rows(),
        r#"[["eu-1",1],["us-1",3]]"#
    );
    assert_contains(
        &ask(&hub, count, "eu-1,eu-3").error(),
        "no agent matches eu-3",
    );
    assert_contains(
        &ask(&hub, count, &"eu-1,".repeat(1000)).error(),
        "agents may take",
    );
    assert_contains(
        &ask(&hub, &" ".repeat(70_000), "*").error(),
        "query and params may take",
    );
    let error = ask(&hub, "DELETE FROM t", "*").error();
    assert!(
        error.starts_with("refused:") && error.contains("3 failed"),
        "{error}"
    );
}

fn caps_are_shared_fairly() {
    let mut hub = Hub::start(&["a", "b", "c"], "[security]\nmax_row_limit = 23");
    let _agents =
        [("a", 500), ("b", 3), ("c", 40)].map(|(id, rows)| plant(&hub, id, "n", rows, ""));
    let result = ask(&hub, "SELECT n FROM t", "*").json();
    assert_eq!(
        (shares(&result), &result["cut"], &result["truncated"]),
        ([10, 3, 10], &json!(["a", "c"]), &json!(true))
    );
    // The agent stops at the limit that the hub gave it, so only it knows of the rest.
    assert_eq!(
        ask(&hub, "SELECT n FROM t", "c").json()["cut"],
        json!(["c"])
    );

    assert!(hub.reload("[security]\nmax_result_bytes = 1024"));
    let answer = ask(&hub, "SELECT n FROM t", "*");
    let [a, b, c] = shares(&answer.json());
    assert!(
        answer.text.len() <= 1024 && a > 10 && a.abs_diff(c) <= 1 && b == 3,
        "{}",
        answer.text
    );
    let error = ask(&hub, &format!("SELECT {} FROM t", "x".repeat(2000)), "*").error();
    assert!(
        error.len() <= 1024 && error.contains("no such column"),
        "{error}"
    );
}

fn every_gap_is_listed() {
    let hub = Hub::start(
        &[
            "a", "b", "broken", "capped", "gone", "odd", "other", "unseen",
        ],
        "",
    );
    let _agents = [
        ("a", "n", ""),
        ("b", "N", ""),
        ("capped", "n", "max_row_limit = 1"),
        ("odd", "m", ""),
    ]
    .map(|(id, column, keys)| plant(&hub, id, column, 2, keys));
    let _more = [
        hub.agent("broken", DEMO),
        hub.agent("other", &DEMO.replace("'db'", "'erp'")),
    ];
    drop(hub.agent("gone", DEMO));
    hub.wait_for_state("gone", "offline");

    let result = ask(&hub, "SELECT * FROM t", "*").json();
    assert_eq!(
        result["rows"],
        json!([["a", 1], ["a", 2], ["b", 1], ["b", 2], ["capped", 1]])
    );
    assert_eq!(
        [&result["agents_asked"], &result["agents_answered"]],
        [7, 3]
    );
    assert_eq!(
        [&result["cut"], &result["without_source"]],
        [&json!(["capped"]), &json!(["other"])]
    );
    for (entry, agent, detail) in [
        (&result["failed"][0], "broken", "no such table"),
        (&result["failed"][1], "odd", "its columns differ"),
        (&result["offline"][0], "gone", r#""last_seen":"2"#),
        (&result["offline"][1], "unseen", r#""last_seen":null"#),
    ] {
        assert_eq!(entry["agent"], agent);
        assert_contains(&entry.to_string(), detail);
    }
    assert_contains(result["note"].as_str().unwrap(), "This answer is partial");
    for agent in ["broken", "capped", "gone", "odd", "unseen"] {
        assert_eq!(
            ask(&hub, "SELECT * FROM t", &format!("a,{agent}")).json()["truncated"],
            true,
            "{agent}"
        );
    }
    assert_contains(&ask(&hub, "SELECT 1", "gone").error(), "no agent answered");
}

fn a_silent_agent_times_out() {
    let hub = Hub::start(&["quick", "silent"], "[security]\nquery_timeout = '3s'");
    let _quick = hub.agent("quick", DEMO);
    let mut silent = Fake::online(&hub, "silent");
    let result = ask(&hub, "SELECT 1", "*").json();
    assert_eq!(
        [&result["rows"], &result["timed_out"]],
        [&json!([["quick", 1]]), &json!(["silent"])]
    );
    assert_eq!(result["truncated"], true);
    let call = silent.call();
    let cancellation = silent.call();
    assert_eq!(
        cancellation["payload"]["params"]["requestId"],
        call["payload"]["id"]
    );
}

fn only_so_many_agents_are_asked_at_once() {
    let hub = Hub::start(&["a", "b", "c"], "[hub]\nfleet_concurrency = 2");
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|id| Fake::online(&hub, id));
    let mut client = hub.mcp("/mcp", MODERN);
    let mut fleet = client
        .prepare_call(
            "query_fleet",
            json!({"source_name": "db", "query": "fleet"}),
        )
        .begin(hub.port);
    let to_a = a.call();
    let to_b = b.call();
    let _later = super::prepare(&mut client, "c/db", "later").begin(hub.port);
    assert_eq!(c.call()["payload"]["params"]["arguments"]["query"], "later");
    b.answer(&to_b, ONE);
    let to_c = c.call();
    c.answer(&to_c, ONE);
    a.answer(&to_a, ONE);
    assert_eq!(
        fleet.response().answer().rows(),
        r#"[["a",1],["b",1],["c",1]]"#
    );
}

fn the_demo_runs() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/demo/fleet-demo.sh");
    let output = host(Command::new("sh").arg(script).args(Rowgate::words())).success();
    let result: Value = output.lines().nth(1).unwrap().parse().unwrap();
    assert_eq!(
        (&result["row_count"], &result["rows"][2][0]),
        (&json!(3), &json!("porto"))
    );
    assert_contains(&output, "The status page: http://127.0.0.1:");
    let snippet: Value = output
        [output.find("{\"mcpServers").unwrap()..output.find("Press").unwrap()]
        .parse()
        .unwrap();
    assert!(
        snippet["mcpServers"]["fleet"]["url"]
            .as_str()
            .unwrap()
            .ends_with("/mcp")
    );
}
