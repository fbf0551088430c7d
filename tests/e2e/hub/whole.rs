//! An answer through the hub is whole and sound, or says why it may not be.

use serde_json::{Value, json};

use super::fake::Fake;
use crate::relay_protocol::run_sql;
use crate::support::http::Token;
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::relay::Relay;
use crate::support::{Answer, MODERN, Suite, assert_contains, assert_lacks, tests};

/// One value to mask, and one that is not UTF-8.
const DOUBTFUL: &str = "SELECT 'ada@example.test' AS mail, CAST(x'e9' AS TEXT) AS town";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            letter_case_leaves_no_agent_out,
            a_source_that_cannot_be_asked_is_a_gap,
            patterns_in_another_case_open_nothing_and_hide_no_gap,
            warnings_and_masked_counts_come_through,
            they_come_through_run_sql_too,
            a_loss_at_a_server_makes_the_answer_partial,
            an_ignored_argument_draws_a_warning,
            offset_reaches_only_agents_that_know_it,
        ],
    );
}

fn source(name: &str) -> String {
    DEMO.replace("'db'", &format!("'{name}'"))
}

fn fleet(hub: &Hub, arguments: Value) -> Answer {
    hub.mcp("/mcp", MODERN).call("query_fleet", arguments)
}

fn letter_case_leaves_no_agent_out() {
    let hub = Hub::start(&["EU-1", "eu-2", "eu-3", "us-1"], "");
    let _agents = [
        ("EU-1", "mes"),
        ("eu-2", "MES"),
        ("eu-3", "Mes"),
        ("us-1", "mes"),
    ]
    .map(|(id, name)| hub.agent(id, &source(name)));
    for (name, agents) in [("mes", "eu-*"), ("MES", "EU-*"), ("mES", "eu-1,eu-2,EU-3")] {
        let result = fleet(
            &hub,
            json!({"source_name": name, "query": "SELECT 1", "agents": agents}),
        )
        .json();
        assert_eq!(
            result["rows"],
            json!([["EU-1", 1], ["eu-2", 1], ["eu-3", 1]]),
            "{name} at {agents}"
        );
        assert_eq!(result["truncated"], false);
    }
}

fn a_source_that_cannot_be_asked_is_a_gap() {
    let hub = Hub::start(&["closed", "good", "twins"], "");
    let tool =
        "allow_queries = false\n[[custom_tools]]\nname = 't'\nsource = 'mes'\nquery = 'SELECT 1'";
    let _agents = [
        hub.agent("good", &source("mes")),
        hub.agent("closed", &(source("mes") + tool)),
    ];
    let mut twins = Fake::online(&hub, "twins");
    twins.list(&["MES", "Mes"]);
    twins.sync();
    let result = fleet(&hub, json!({"source_name": "mes", "query": "SELECT 1"})).json();
    assert_eq!(
        [&result["rows"], &result["truncated"]],
        [&json!([["good", 1]]), &json!(true)]
    );
    assert_contains(&result["failed"][0].to_string(), "allow_queries = false");
    assert_contains(&result["failed"][1].to_string(), "several letter cases");
}

fn patterns_in_another_case_open_nothing_and_hide_no_gap() {
    let ada = Token::new();
    let hub = Hub::start(
        &["eu-1", "eu-upper", "EU-third", "us-1"],
        &ada.client("ada", &["eu-*/mes"]),
    );
    let _agents = [
        ("eu-1", "mes"),
        ("eu-upper", "MES"),
        ("EU-third", "mes"),
        ("us-1", "mes"),
    ]
    .map(|(id, name)| hub.agent(id, &source(name)));
    let mut client = hub.server.mcp(Some(&ada), MODERN);
    let answer = client.call(
        "query_fleet",
        json!({"source_name": "mes", "query": "SELECT 1"}),
    );
    let result = answer.json();
    assert_eq!(
        [&result["rows"], &result["truncated"]],
        [&json!([["eu-1", 1]]), &json!(true)]
    );
    assert_contains(
        result["warnings"][0].as_str().unwrap(),
        "another letter case: 2",
    );
    for id in ["upper", "third", "us-1"] {
        assert_lacks(&answer.text, id);
    }
    let arguments = json!({"source_name": "mes", "query": "SELECT 1", "agents": "eu-1"});
    assert_eq!(
        client.call("query_fleet", arguments).json()["truncated"],
        false
    );
}

fn warnings_and_masked_counts_come_through() {
    let hub = Hub::start(&["a", "b"], "");
    let config = format!("[server]\nresult_format = 'objects'\n{DEMO}enable_pii_masking = true");
    let _agents = ["a", "b"].map(|id| hub.agent(id, &config));
    let mut warning = String::new();
    for (path, name) in [("/mcp", "a/db"), ("/agents/a/mcp", "db")] {
        let result = hub
            .mcp(path, MODERN)
            .call(
                "query_database",
                json!({"source_name": name, "query": DOUBTFUL}),
            )
            .json();
        warning = result["warnings"][0].as_str().unwrap().into();
        assert_contains(&warning, "town");
        assert_eq!(result["masked"], 1);
    }
    let result = fleet(&hub, json!({"source_name": "db", "query": DOUBTFUL})).json();
    assert_eq!(result["warnings"], json!([format!("a, b: {warning}")]));
    assert_eq!(
        [&result["masked"], &result["truncated"]],
        [&json!(2), &json!(false)]
    );
}

fn they_come_through_run_sql_too() {
    let (mut relay, _agent) = Relay::with_agent(&format!("{DEMO}enable_pii_masking = true"));
    let data = run_sql(&mut relay, "db", DOUBTFUL)["data"].take();
    assert_contains(data["warnings"][0].as_str().unwrap(), "town");
    assert_eq!(data["masked"], 1);
}

fn a_loss_at_a_server_makes_the_answer_partial() {
    let hub = Hub::start(&["lossy", "sound"], "");
    let [mut lossy, mut sound] = ["lossy", "sound"].map(|id| Fake::online(&hub, id));
    let arguments = json!({"source_name": "db", "query": "SELECT 1"});
    let mut waiting = hub
        .mcp("/mcp", MODERN)
        .prepare_call("query_fleet", arguments)
        .begin(hub.port);
    let call = lossy.call();
    lossy.answer(
        &call,
        r#"{"columns":["İŞ"],"rows":[[1]],"truncated":true,"warnings":["Row 3 was cut"]}"#,
    );
    let call = sound.call();
    sound.answer(
        &call,
        r#"{"columns":["iş"],"rows":[[2]],"truncated":false}"#,
    );
    let result = waiting.response().answer().json();
    assert_eq!(result["rows"], json!([["lossy", 1], ["sound", 2]]));
    assert_eq!(
        [&result["truncated"], &result["cut"]],
        [&json!(true), &json!(["lossy"])]
    );
    assert_eq!(result["warnings"], json!(["lossy: Row 3 was cut"]));
    assert_contains(result["note"].as_str().unwrap(), "see warnings");
}

fn an_ignored_argument_draws_a_warning() {
    let hub = Hub::start(&["a"], "");
    let _agent = hub.agent("a", DEMO);
    for (tool, mut arguments) in [
        (
            "query_fleet",
            json!({"source_name": "db", "query": "SELECT 1", "agents": "a", "limit": 5}),
        ),
        ("list_sources", json!({"offset": 0})),
        ("list_tables", json!({"source_name": "a/db"})),
    ] {
        let mut client = hub.mcp("/mcp", MODERN);
        let plain = client.call(tool, arguments.clone()).json();
        arguments["toolCallId"] = "call-7".into();
        let mut warned = client.call(tool, arguments).json();
        let warnings = warned
            .as_object_mut()
            .unwrap()
            .remove("warnings")
            .expect(tool);
        assert_contains(
            warnings[0].as_str().unwrap(),
            "Ignored arguments: toolCallId.",
        );
        assert_eq!(warned, plain);
    }
    let paged = fleet(
        &hub,
        json!({"source_name": "db", "query": "SELECT 1", "offset": 1}),
    )
    .json();
    assert_contains(
        paged["warnings"][0].as_str().unwrap(),
        "Ignored arguments: offset.",
    );
}

/// The stand-in lists its sources as an agent without `offset` does.
fn offset_reaches_only_agents_that_know_it() {
    let hub = Hub::start(&["new", "old"], "");
    let _new = hub.agent("new", DEMO);
    let mut old = Fake::online(&hub, "old");
    let page = |path: &str, source: &str, offset: usize| {
        let arguments =
            json!({"source_name": source, "query": "VALUES (1), (2), (3)", "offset": offset});
        hub.mcp(path, MODERN)
            .prepare_call("query_database", arguments)
            .begin(hub.port)
    };
    for (path, source) in [("/mcp", "new/db"), ("/agents/new/mcp", "db")] {
        assert_eq!(page(path, source, 2).response().answer().rows(), "[[3]]");
    }
    for (path, source) in [("/mcp", "old/db"), ("/agents/old/mcp", "db")] {
        assert_contains(
            &page(path, source, 2).response().answer().error(),
            "has no offset",
        );
        let mut first_page = page(path, source, 0);
        let call = old.call();
        assert_eq!(call["payload"]["params"]["arguments"]["offset"], 0);
        old.answer(&call, "page one");
        assert_eq!(first_page.response().answer().ok(), "page one");
    }
}
