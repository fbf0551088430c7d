//! The result cache. A query for a random number shows whether the database was asked.

use serde_json::{Value, json};

use crate::audit::{Site, write};
use crate::relay_protocol::{data, needs, rows, run_sql};
use crate::reload::{call_as, figures, reload, sync};
use crate::support::relay::Relay;
use crate::support::{Mcp, Need, Suite, assert_contains, assert_lacks, tests, wait_until};

const RANDOM: &str = "SELECT random() AS r";
const MAIL: &str = "SELECT mail FROM staff WHERE id = 1";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            only_the_same_question_gets_the_same_answer,
            an_entry_expires_and_a_failure_is_not_kept,
            each_format_gives_the_age_within_the_cap,
            a_write_or_a_reload_empties_it,
        ],
    );
    suite.add(
        &needs(&[Need::Feature("sqlite")]),
        tests![
            the_oldest_go_at_the_byte_bound,
            a_refreshed_entry_counts_once,
            no_client_or_policy_is_passed_by
        ],
    );
}

fn cached(site: &Site, name: &str) -> String {
    site.source(name) + "cache_ttl = '1h'\n"
}

fn is_hit(relay: &mut Relay, source: &str, sql: &str) -> bool {
    data(run_sql(relay, source, sql))["cache_age_ms"].is_u64()
}

fn only_the_same_question_gets_the_same_answer() {
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config(&(cached(&site, "a") + &cached(&site, "b"))));
    let ask = |source, sql, value: Value, limit| json!({"source_name": source, "query": sql, "params": {"v": value}, "limit": limit});
    let sql = "SELECT random(), :v";
    let questions = [
        ask("a", sql, json!(1), 5),
        ask("a", sql, json!("1"), 5),
        ask("a", sql, json!(2), 5),
        ask("a", sql, json!(1), 6),
        ask("b", sql, json!(1), 5),
        ask("a", "SELECT RANDOM(), :v", json!(1), 5),
    ];
    let first = questions
        .clone()
        .map(|question| mcp.call("query_database", question).json());
    for (question, first) in questions.into_iter().zip(first) {
        let again = mcp.call("query_database", question).json();
        assert!(
            first.get("cache_age_ms").is_none() && again["cache_age_ms"].is_u64(),
            "{first} {again}"
        );
        assert_eq!(first["rows"], again["rows"]);
    }
    let mut uncached = || {
        mcp.call("query_database", ask("db", sql, json!(1), 5))
            .rows()
    };
    assert_ne!(uncached(), uncached());
    assert_eq!(
        site.lines(14)
            .iter()
            .filter(|line| line["cached"] == true && line["rows"] == 1)
            .count(),
        6
    );
}

fn an_entry_expires_and_a_failure_is_not_kept() {
    let site = Site::new();
    let mut mcp = Mcp::with_config(&(site.source("db") + "cache_ttl = '200ms'"));
    let first = mcp.rows(RANDOM);
    wait_until("the entry expires", || {
        let answer = mcp.query(RANDOM);
        assert!(answer.json()["cache_age_ms"].as_u64().unwrap_or(0) < 200);
        answer.rows() != first
    });
    let mut mcp = Mcp::with_config(&cached(&site, "db"));
    mcp.query("SELECT * FROM later").error();
    site.0.sqlite("plant.db", "CREATE TABLE later (n)");
    assert_eq!(mcp.rows("SELECT * FROM later"), "[]");
}

fn each_format_gives_the_age_within_the_cap() {
    let site = Site::new();
    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    for (format, tool, age) in [
        ("compact", "query_database", r#""cache_age_ms":"#),
        ("objects", "query_database", "From the cache, "),
        ("compact", "db_execute_query", r#""cache_age_ms":"#),
    ] {
        let keys = format!("max_result_bytes = 2048\n[server]\nresult_format = '{format}'");
        let mut mcp = Mcp::with_config(&(cached(&site, "db") + &keys));
        for sql in [RANDOM, many] {
            let [fresh, again] = [(); 2].map(|()| {
                let source = if tool == "query_database" {
                    "source_name"
                } else {
                    "database_alias"
                };
                let answer = mcp.call(tool, json!({source: "db", "query": sql, "limit": 1000}));
                let blocks = answer.result["content"].as_array().unwrap().iter();
                blocks
                    .map(|block| block["text"].as_str().unwrap())
                    .collect::<String>()
            });
            assert_lacks(&fresh, age);
            assert_contains(&again, age);
            assert_eq!(
                fresh.rsplit_once(']').unwrap().0,
                again.rsplit_once(']').unwrap().0
            );
            assert!(again.len() <= 2048, "{again}");
        }
    }
}

fn a_write_or_a_reload_empties_it() {
    let site = Site::new();
    let mut mcp = site.with_writes(&cached(&site, "db"));
    let mail = |mcp: &mut Mcp| {
        mcp.call(
            "query_database",
            json!({"source_name": "db", "query": MAIL}),
        )
        .ok()
    };
    mail(&mut mcp);
    assert_contains(&mail(&mut mcp), "cache_age_ms");
    write(
        &mut mcp,
        "UPDATE staff SET mail = 'ada@example.test' WHERE id = 1",
    )
    .ok();
    assert_contains(&mail(&mut mcp), "ada@");

    site.0
        .sqlite("plant.db", "UPDATE staff SET mail = 'bo@example.test'");
    assert_contains(&mail(&mut mcp), "ada@");
    reload(&mcp, &cached(&site, "db"));
    assert_contains(&mail(&mut mcp), "bo@");

    reload(&mcp, &(cached(&site, "db") + "enable_pii_masking = true"));
    assert_lacks(&mail(&mut mcp), "bo@");
    let again = mail(&mut mcp);
    assert_contains(&again, "cache_age_ms");
    assert_lacks(&again, "bo@");
}

fn the_oldest_go_at_the_byte_bound() {
    let site = Site::new();
    let (mut relay, _agent) =
        Relay::with_agent(&(cached(&site, "db") + "[cache]\nmax_bytes = 10000"));
    let sql = |bytes: u32| format!("SELECT hex(zeroblob({bytes})) AS h");
    for bytes in 1000..1010 {
        assert!(!is_hit(&mut relay, "db", &sql(bytes)));
        assert!((2000..=10_000).contains(&figures(&mut relay)["cache_bytes"].as_u64().unwrap()));
    }
    let hits = [6000, 6000, 1009, 1008, 1000].map(|bytes| is_hit(&mut relay, "db", &sql(bytes)));
    assert_eq!(hits, [false, false, true, true, false]);
    let figures = figures(&mut relay);
    assert_eq!([&figures["cache_hits"], &figures["cache_misses"]], [2, 13]);
}

fn a_refreshed_entry_counts_once() {
    let site = Site::new();
    let config = cached(&site, "slow")
        + &site.source("fast")
        + "cache_ttl = '1ms'\n[cache]\nmax_bytes = 3000";
    let (mut relay, _agent) = Relay::with_agent(&config);
    assert!(!is_hit(&mut relay, "slow", RANDOM));
    for _ in 0..12 {
        wait_until("the entry is refreshed", || {
            !is_hit(&mut relay, "fast", RANDOM)
        });
    }
    assert!(is_hit(&mut relay, "slow", RANDOM));
}

fn no_client_or_policy_is_passed_by() {
    let site = Site::new();
    let (mut relay, _agent) = Relay::with_agent(&cached(&site, "db"));
    assert_contains(&call_as(&mut relay, "office", "db", MAIL).ok(), "ayse@");
    assert_contains(
        &call_as(&mut relay, "shift", "db", MAIL).ok(),
        "cache_age_ms",
    );
    assert_contains(
        &call_as(&mut relay, "guest", "other", MAIL).error(),
        "Source not found",
    );

    assert_contains(&rows(run_sql(&mut relay, "db", MAIL)).to_string(), "ayse@");
    sync(
        &mut relay,
        json!({"security": {"enable_pii_masking": true}}),
    );
    assert_lacks(&rows(run_sql(&mut relay, "db", MAIL)).to_string(), "ayse@");
    sync(
        &mut relay,
        json!({"security": {"blocked_keywords": ["mail"]}}),
    );
    assert_contains(
        &call_as(&mut relay, "office", "db", MAIL).error(),
        "refused:",
    );
}
