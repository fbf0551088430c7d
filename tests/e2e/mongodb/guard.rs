//! The guard answers before any connection is made, so these need no server.

use serde_json::json;

use crate::support::{Mcp, Need, Suite, assert_contains, free_port, serve, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("mongodb")],
        tests![
            a_mistake_teaches_the_format,
            scripts_and_writes_are_refused_anywhere,
            only_reading_stages_on_this_database_pass,
            harmless_lookalikes_pass,
            a_parameter_stays_a_value,
        ],
    );
}

fn offline() -> Mcp {
    serve(
        &format!("mongodb://127.0.0.1:{}/plant", free_port()),
        "[security]\nblocked_keywords = ['wage']",
    )
}

fn pipeline(stages: &str) -> String {
    format!(r#"{{"collection":"c","pipeline":[{stages}]}}"#)
}

fn find(filter: &str) -> String {
    format!(r#"{{"collection":"c","filter":{filter}}}"#)
}

#[track_caller]
fn assert_refused(mcp: &mut Mcp, query: &str, reason: &str) {
    let error = mcp.query(query).error();
    assert!(
        error.starts_with("refused:") && error.contains(reason),
        "{query}: {error}"
    );
}

fn a_mistake_teaches_the_format() {
    let mut mcp = offline();
    let whole = [
        "SELECT * FROM c",
        "db.c.find({})",
        "[]",
        r#"{"qty":5}"#,
        r#"{"collection":7}"#,
        r#"{"collection":"c","delete":{}}"#,
        r#"{"collection":"c","skip":-1}"#,
        r#"{"collection":"c","collection":"d"}"#,
        r#"{"collection":"c","filter":{},"pipeline":[]}"#,
        r#"{"collection":"c","pipeline":{"$match":{}}}"#,
    ];
    let filters = ["[1]", "1", "null", r#""{}""#].map(find);
    let stages = ["1", "{}", r#"{"$skip":1,"$limit":1}"#].map(pipeline);
    for query in whole
        .into_iter()
        .chain(filters.iter().chain(&stages).map(String::as_str))
    {
        assert_refused(&mut mcp, query, r#"{"collection":"orders","filter":"#);
    }
}

fn scripts_and_writes_are_refused_anywhere() {
    let mut mcp = offline();
    for (key, reason) in [
        ("$where", "JavaScript"),
        ("$WHERE", "JavaScript"),
        (r"\u0024wh\u0065re", "JavaScript"),
        ("$function", "JavaScript"),
        ("$accumulator", "JavaScript"),
        ("$code", "JavaScript"),
        ("mapReduce", "JavaScript"),
        ("$_internalJs", "internal"),
        (r"$where\u0000x", "NUL"),
        ("$out", "writes"),
        ("$Merge", "writes"),
    ] {
        let bad = format!(r#"{{"{key}":"x"}}"#);
        for query in [
            find(&bad),
            find(&format!(r#"{{"$or":[{{"a":[[{bad}]],"a":1}}]}}"#)),
            format!(r#"{{"collection":"c","projection":{{"a":{bad}}}}}"#),
            pipeline(&bad),
            pipeline(&format!(
                r#"{{"$facet":{{"f":[{{"$lookup":{{"from":"d","pipeline":[{bad}]}}}}]}}}}"#
            )),
        ] {
            assert_refused(&mut mcp, &query, reason);
        }
    }
    assert_refused(&mut mcp, &find(r#"{"$expr":true}"#), "$match");
    assert_refused(
        &mut mcp,
        &find(&format!("{}1{}", r#"{"a":"#.repeat(51), "}".repeat(51))),
        "50 deep",
    );
}

fn only_reading_stages_on_this_database_pass() {
    let mut mcp = offline();
    for (stage, reason) in [
        (r#"{"$currentOp":{}}"#, "reading stages"),
        (r#"{"$changeStream":{}}"#, "reading stages"),
        (
            r#"{"$unionWith":{"coll":"d","pipeline":[{"$planCacheStats":{}}]}}"#,
            "reading stages",
        ),
        (r#"{"$facet":{"f":[{"$collStats":{}}]}}"#, "reading stages"),
        (
            r#"{"$lookup":{"from":{"db":"local","coll":"oplog.rs"}}}"#,
            "this source's database",
        ),
        (
            r#"{"$unionWith":{"db":"other","coll":"d"}}"#,
            "this source's database",
        ),
        (r#"{"$unionWith":"system.users"}"#, "own collections"),
        (
            r#"{"$graphLookup":{"from":"system.js"}}"#,
            "own collections",
        ),
        (r#"{"$unionWith":"Wage"}"#, "blocked_keywords"),
        (r#"{"$set":{"x":"$staff.wage"}}"#, "blocked_keywords"),
    ] {
        assert_refused(&mut mcp, &pipeline(stage), reason);
    }
    assert_refused(
        &mut mcp,
        r#"{"collection":"system.profile"}"#,
        "own collections",
    );
}

fn harmless_lookalikes_pass() {
    let mut mcp = offline();
    for query in [
        find(r#"{"note":"$where","where":"wage","wages":1}"#),
        find(&format!("{}1{}", r#"{"a":"#.repeat(50), "}".repeat(50))),
        pipeline(r#"{"$match":{"$expr":true}},{"$replaceWith":{"$mergeObjects":["$out"]}}"#),
        "\u{feff} {\r\n\"collection\" : \"c\", \"sort\": null }\r\n".to_owned(),
    ] {
        assert_contains(&mcp.query(&query).error(), "cannot connect (TCP)");
    }
}

fn a_parameter_stays_a_value() {
    let mut mcp = offline();
    for (query, value, reason) in [
        (
            find(r#"{"a":":v"}"#),
            json!({"$ne": null}),
            "as an operator",
        ),
        (find(r#"{"$or":":v"}"#), json!([{"a": 1}]), "as an operator"),
        (
            find(r#"{"a":{"$in":":v"}}"#),
            json!([{"b": {"$gt": 1}}]),
            "as an operator",
        ),
        (
            pipeline(r#"{"$match":{"$expr":{"$eq":["$a",":v"]}}}"#),
            json!("$secret"),
            "or a field",
        ),
        (
            pipeline(r#"{"$set":{"a":":v"}}"#),
            json!("$secret"),
            "or a field",
        ),
        (
            pipeline(r#"{"$unionWith":":v"}"#),
            json!("system.users"),
            "own collections",
        ),
    ] {
        assert_contains(
            &mcp.call(
                "query_database",
                json!({"query": query, "params": {"v": value}}),
            )
            .error(),
            reason,
        );
    }
}
