//! Every limit pressed at once, under the hard memory cap that docs/performance.md works out from them.

use serde_json::{Value, json};

use crate::support::{LEGACY, Mcp, Need, Scratch, Suite, postgres, program, rowgate_behind, tests};

/// All private memory that can be written, whether or not it has been touched.
const CAP_MIB: u64 = 56;
const ROUNDS: usize = 6;

pub fn register(suite: &mut Suite) {
    let needs = [
        Need::Feature("sqlite"),
        Need::Program("prlimit", "apt install util-linux"),
    ];
    suite.add(
        &[postgres::NEEDS, &needs].concat(),
        tests![every_call_is_answered_under_the_cap],
    );
}

fn every_call_is_answered_under_the_cap() {
    let files = Scratch::new();
    let file = files.sqlite(
        "big.db",
        "CREATE TABLE big AS SELECT hex(zeroblob(2000000)) AS body",
    );
    let db = postgres::database("CREATE TABLE big AS SELECT repeat('0', 4000000) AS body");
    let config = format!(
        "[security]\nenable_pii_masking = true\nquery_timeout = '50s'\n\
         [[sources]]\nname = 'file'\ndsn = '{file}'\n[[sources]]\nname = 'server'\ndsn = '{}'",
        db.dsn()
    );
    let cap = [
        program("prlimit").unwrap().display().to_string(),
        format!("--data={}", CAP_MIB << 20),
    ];
    // glibc would keep freed megabytes for each thread, about 20 MiB here, which no limit of ours accounts for.
    let command = rowgate_behind(&cap, &["serve"]).env("MALLOC_MMAP_THRESHOLD_", "131072");
    let mut mcp = Mcp::start(command.config(&config), LEGACY);

    let mut calls = Vec::new();
    for (query, params) in (0..ROUNDS).flat_map(|_| hard_requests()) {
        for source in ["file", "server"] {
            let arguments = json!({"source_name": source, "query": query, "params": params});
            calls.push((source, mcp.send_call("query_database", arguments)));
        }
    }
    for (source, id) in calls {
        // A long value, with the copies that SQLite makes of it, can fill a helper's heap.
        let answer = mcp.answer(id);
        assert!(
            !answer.is_error || (source == "file" && answer.text.contains("memory")),
            "{}",
            answer.text
        );
    }
    println!("peak: {} KiB resident", mcp.peak_kib());
    assert_eq!(
        mcp.call(
            "query_database",
            json!({"source_name": "file", "query": "SELECT 1"})
        )
        .rows(),
        "[[1]]"
    );
}

fn hard_requests() -> [(String, Value); 6] {
    let counter =
        |end| format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n {end})");
    let filler = "x".repeat(1_000_000);
    [
        ("SELECT body FROM big".into(), json!({})),
        (
            format!(
                "SELECT body, '{filler}' AS filler FROM big WHERE 1 = 0 UNION ALL SELECT body, 'x' FROM big"
            ),
            json!({}),
        ),
        (
            "SELECT body FROM big WHERE body <> :text".into(),
            json!({"text": filler}),
        ),
        (
            "SELECT body FROM big WHERE 1 IN (:ids)".into(),
            json!({"ids": vec![1; 30_000]}),
        ),
        (
            counter("WHERE i < 300000") + " SELECT i FROM n ORDER BY i DESC",
            json!({}),
        ),
        (counter("") + " SELECT i FROM n", json!({})),
    ]
}
