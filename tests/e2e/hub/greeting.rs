//! The hub's greeting, and how it learns the outcome of a call from agents with and without one of their own.

use serde_json::{Value, json};

use super::fake::Fake;
use super::{AUDITED, audited, prepare, query};
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::{Answer, MODERN, Suite, assert_contains, assert_lacks, tests};

const BUSY: &str = "the agent is busy: too many calls are waiting. Try again shortly";
const TABLE: &str = r#"{"columns":["n"],"rows":[[1],[2]],"row_count":2,"truncated":false}"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            only_an_accepted_login_is_greeted,
            a_summary_counts_and_words_do_not,
            words_before_a_refusal_cannot_pass_the_byte_cap,
            an_agent_without_a_greeting_is_judged_by_its_words,
            a_mistake_that_the_agent_finds_is_invalid,
        ],
    );
}

/// An agent from a later release, with the one source `db`.
fn start_greeting_agent(hub: &Hub, id: &str) -> Fake {
    let mut agent = Fake::open(hub.port);
    let login = json!({
        "agent_id": id,
        "token": hub.roster.agents[id].text,
        "protocol": 99,
        "capabilities": ["teleport", 7, "summary"],
    });
    agent.send(json!({"type": "auth", "payload": login}));
    agent.list(&["db"]);
    hub.wait_for_state(id, "online");
    agent
}

fn success(text: &str) -> Value {
    json!({"result": {"content": [{"type": "text", "text": text}]}})
}

fn failure(text: &str) -> Value {
    json!({"result": {"content": [{"type": "text", "text": text}], "isError": true}})
}

fn fault(message: &str) -> Value {
    json!({"error": {"code": -32600, "message": message}})
}

/// Answers the next call with the JSON-RPC reply `payload`.
fn reply(agent: &mut Fake, mut payload: Value, summary: &Value) {
    let call = agent.call();
    payload["id"] = call["payload"]["id"].clone();
    agent.send(
        json!({"type": "mcp", "reply_to": call["id"], "payload": payload, "summary": summary}),
    );
}

/// Gives what a client of `/mcp` gets when `box` replies in this way.
fn ask(hub: &Hub, agent: &mut Fake, payload: Value, summary: &Value) -> Answer {
    let mut waiting = prepare(&mut hub.mcp("/mcp", MODERN), "box/db", "SELECT 1").begin(hub.port);
    reply(agent, payload, summary);
    waiting.response().answer()
}

/// Gives the error of a fleet query when its one agent fails in this way.
fn ask_fleet(hub: &Hub, agent: &mut Fake, text: &str, summary: &Value) -> String {
    let arguments = json!({"source_name": "db", "query": "SELECT 1"});
    let request = hub
        .mcp("/mcp", MODERN)
        .prepare_call("query_fleet", arguments);
    let mut waiting = request.begin(hub.port);
    reply(agent, failure(text), summary);
    waiting.response().answer().error()
}

fn only_an_accepted_login_is_greeted() {
    let hub = Hub::start(&["box"], "");
    let mut refused = Fake::open(hub.port);
    refused.log_in("box", "wrong");
    assert_eq!(refused.next_message(), None);

    let mut accepted = Fake::open(hub.port);
    accepted.log_in("box", &hub.roster.agents["box"].text);
    assert_eq!(accepted.next_message().unwrap()["type"], "watch_catalog");
    let greeting = json!({"protocol": 1, "capabilities": ["summary"]});
    assert_eq!(
        accepted.next_message(),
        Some(json!({"type": "hello", "payload": greeting}))
    );
}

fn a_summary_counts_and_words_do_not() {
    let hub = Hub::start(&["box"], AUDITED);
    let mut agent = start_greeting_agent(&hub, "box");
    let mut expected = Vec::new();
    for (text, summary, outcome) in [
        ("refused: no", json!({"error": "refused"}), "refused"),
        ("x: refused: no", json!({"error": "refused"}), "refused"),
        ("too slow", json!({"error": "timeout"}), "timeout"),
        ("no route", json!({"error": "unreachable"}), "unreachable"),
        ("it broke", json!({"error": "disconnected"}), "unreachable"),
        ("no such thing", json!({"error": "invalid"}), "invalid"),
        ("timed out, it says", json!({"error": "engine"}), "error"),
        ("refused: no", json!({"error": "melted"}), "error"),
        ("timed out", json!(7), "error"),
    ] {
        assert_eq!(ask(&hub, &mut agent, failure(text), &summary).error(), text);
        expected.push(json!([outcome, null]));
    }

    let counted = json!({"rows": 7, "column_types": ["integer", "quaternion"]});
    assert_eq!(ask(&hub, &mut agent, success(TABLE), &counted).ok(), TABLE);
    let busy = ask(&hub, &mut agent, fault("full"), &json!({"error": "busy"}));
    assert_contains(&busy.error(), "agent box is busy");
    let not_busy = ask(&hub, &mut agent, fault(BUSY), &Value::Null);
    assert_eq!(not_busy.error(), BUSY);
    expected.push(json!(["ok", 7]));
    expected.push(json!(["unreachable", null]));
    expected.push(json!(["error", null]));
    let home = &hub.server.daemon.home;
    assert_eq!(
        audited(home, expected.len(), &["outcome", "rows"]),
        json!(expected)
    );

    let slow = ask_fleet(&hub, &mut agent, "too slow", &json!({"error": "timeout"}));
    assert_contains(&slow, r#""timed_out":["box"]"#);
    let failed = ask_fleet(&hub, &mut agent, "timed out", &json!({"error": "engine"}));
    assert_lacks(&failed, "timed_out");
}

fn words_before_a_refusal_cannot_pass_the_byte_cap() {
    let hub = Hub::start(&["box"], "[security]\nmax_result_bytes = 1024\n");
    let mut agent = start_greeting_agent(&hub, "box");
    let text = "x".repeat(9000) + " refused: no";
    let error = ask_fleet(&hub, &mut agent, &text, &json!({"error": "refused"}));
    assert!(error.len() <= 1024, "{} bytes", error.len());
    assert_contains(&error, "refused: no");
}

fn an_agent_without_a_greeting_is_judged_by_its_words() {
    let hub = Hub::start(&["box"], AUDITED);
    let mut agent = Fake::online(&hub, "box");
    let none = &Value::Null;
    let mut expected = Vec::new();
    for (text, outcome) in [
        ("refused: no", "refused"),
        ("Error executing tool x: refused: no", "refused"),
        ("timed out after 1s", "timeout"),
        ("cannot connect (TCP): no route", "unreachable"),
        ("no such column", "error"),
    ] {
        assert_eq!(ask(&hub, &mut agent, failure(text), none).error(), text);
        expected.push(json!([outcome, null]));
    }
    for (text, rows) in [
        (TABLE, json!(2)),
        (
            r#"{"rows_affected":5,"committed":true,"row_count":1}"#,
            json!(5),
        ),
        (
            r#"{"data":[{"n":1}],"row_count":1,"rows_affected":3}"#,
            json!(1),
        ),
        ("no count", Value::Null),
    ] {
        assert_eq!(ask(&hub, &mut agent, success(text), none).ok(), text);
        expected.push(json!(["ok", rows]));
    }
    let busy = ask(&hub, &mut agent, fault(BUSY), none);
    assert_contains(&busy.error(), "agent box is busy");
    expected.push(json!(["unreachable", null]));
    let home = &hub.server.daemon.home;
    assert_eq!(
        audited(home, expected.len(), &["outcome", "rows"]),
        json!(expected)
    );

    let slow = ask_fleet(&hub, &mut agent, "timed out after 1s", none);
    assert_contains(&slow, r#""timed_out":["box"]"#);
}

fn a_mistake_that_the_agent_finds_is_invalid() {
    let hub = Hub::start(&["box"], AUDITED);
    let _agent = hub.agent("box", DEMO);
    query(&hub, "box/db", "SELECT :missing").error();
    query(&hub, "box/db", "SELECT no_such_column").error();
    assert_eq!(
        audited(&hub.server.daemon.home, 2, &["outcome"]),
        json!([["invalid"], ["error"]])
    );
}
