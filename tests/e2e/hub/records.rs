//! The hub's audit log and metrics.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use super::{AUDITED, audited, query};
use crate::support::device::host;
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::{MODERN, Need, Scratch, Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            the_audit_log_names_the_client_and_no_value,
            a_write_is_on_record_or_refused
        ],
    );
    let promtool = Need::Program("promtool", "apt install prometheus");
    suite.add(
        &[NEEDS, &[promtool]].concat(),
        tests![metrics_pass_promtool],
    );
}

fn the_audit_log_names_the_client_and_no_value() {
    let hub = Hub::start(&["north", "south"], AUDITED);
    let tool = "[[custom_tools]]\nname = 'find'\nquery = \"SELECT '{{query}}'\"\nparameters = [{ name = 'query' }]";
    let _north = hub.agent("north", &format!("{DEMO}{tool}"));
    let mut fleet = hub.mcp("/mcp", MODERN);
    let mut own = hub.mcp("/agents/north/mcp", MODERN);
    query(&hub, "north/db", "SELECT 'private', 7").ok();
    query(&hub, "north/db", "DROP TABLE machines").error();
    query(&hub, "south/db", "SELECT 1").error();
    own.call(
        "query_database",
        json!({"source_name": "db", "query": "SELECT 'private', 7"}),
    )
    .ok();
    own.call("find", json!({"query": "private"})).ok();
    fleet
        .call(
            "query_fleet",
            json!({"source_name": "db", "query": "SELECT :v", "params": {"v": "private"}}),
        )
        .ok();
    own.call(
        "db_execute_query",
        json!({"database_alias": "db", "query": "DROP TABLE machines"}),
    )
    .error();
    let home = &hub.server.daemon.home;
    assert_eq!(
        audited(
            home,
            8,
            &["tool", "source", "statement", "outcome", "rows", "partial"]
        ),
        json!([
            ["query_database", "north/db", "SELECT ?, ?", "ok", 1, null],
            [
                "query_database",
                "north/db",
                "DROP TABLE machines",
                "refused",
                null,
                null
            ],
            [
                "query_database",
                "south/db",
                "SELECT ?",
                "unreachable",
                null,
                null
            ],
            ["query_database", "north/db", "SELECT ?, ?", "ok", 1, null],
            ["find", "north", null, "ok", 1, null],
            ["query_fleet", "db", "SELECT :v", "ok", 1, true],
            [
                "db_execute_query",
                "north/db",
                "DROP TABLE machines",
                "started",
                null,
                null
            ],
            [
                "db_execute_query",
                "north/db",
                "DROP TABLE machines",
                "refused",
                null,
                null
            ],
        ])
    );
    assert_eq!(
        audited(home, 8, &["client", "transport"]),
        json!(vec![["admin", "hub"]; 8])
    );
    assert_lacks(
        &(home.read("audit.log") + &hub.server.daemon.log()),
        "private",
    );
}

fn a_write_is_on_record_or_refused() {
    let mut hub = Hub::start(&["north"], AUDITED);
    let folder = Scratch::new();
    let dsn = folder.sqlite("plant.db", "CREATE TABLE t (n)");
    let source =
        format!("[[sources]]\nname = 'db'\ndsn = '{dsn}'\nreadonly = false\nallow_writes = true");
    let _north = hub.agent("north", &source);
    let write = |hub: &Hub, (path, source, is_dry_run): (&str, &str, bool)| {
        let arguments = json!({"source_name": source, "query": "INSERT INTO t VALUES (1), (2)", "dry_run": is_dry_run});
        hub.mcp(path, MODERN).call("execute_write", arguments)
    };
    let routes = [
        ("/mcp", "north/db", false),
        ("/agents/north/mcp", "db", true),
    ];
    routes
        .iter()
        .for_each(|route| drop(write(&hub, *route).ok()));
    assert_eq!(
        audited(&hub.server.daemon.home, 4, &["outcome", "rows", "dry_run"]),
        json!([
            ["started", null, null],
            ["ok", 2, null],
            ["started", null, true],
            ["ok", 2, true]
        ])
    );
    assert!(hub.reload("[audit]\npath = 'absent/audit.log'"));
    routes
        .iter()
        .for_each(|route| assert_contains(&write(&hub, *route).error(), "refused: the audit log"));
    assert_eq!(
        query(&hub, "north/db", "SELECT count(*) FROM t").rows(),
        "[[2]]"
    );
}

fn metrics_pass_promtool() {
    let hub = Hub::start(&["north", "south"], "");
    let _north = hub.agent("north", DEMO);
    for (source, sql) in [
        ("north/db", "SELECT 1"),
        ("north/db", "DROP TABLE machines"),
        ("south/db", "SELECT 1"),
    ] {
        query(&hub, source, sql);
    }
    let of_hub = [
        "calls_total 3",
        "refusals_total 1",
        r#"agent_up{agent="north"} 1"#,
        r#"agent_up{agent="south"} 0"#,
        r#"agent_calls_total{agent="north"} 2"#,
        r#"agent_errors_total{agent="north"} 1"#,
    ];
    let of_agent = [
        "calls_total 2",
        "refusals_total 1",
        "link_up 1",
        r#"source_up{source="db"} 1"#,
    ];
    for (path, samples) in [
        ("/metrics", &of_hub[..]),
        ("/agents/north/metrics", &of_agent),
    ] {
        let metrics = hub.get(path);
        let input = File::open(hub.server.daemon.home.write("metrics", &metrics)).unwrap();
        host(
            Command::new("promtool")
                .args(["check", "metrics"])
                .stdin(input),
        )
        .success();
        samples
            .iter()
            .for_each(|sample| assert_contains(&metrics, &format!("\nrowgate_{sample}\n")));
    }
}
