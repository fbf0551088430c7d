//! Relays that refuse, vanish, flood or talk nonsense.

use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{DEMO, LONG_QUERY, assert_serves, run_sql};
use crate::relay_protocol::{ENDLESS, ONE_CONNECTION};
use crate::support::relay::{NEEDS, Relay, TOKEN};
use crate::support::{
    Suite, assert_contains, assert_lacks, free_port, postgres, process_status, rowgate, tests,
    wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            waits_double_until_it_gives_up,
            only_a_link_that_carried_a_command_resets_the_count,
            a_refused_token_is_logged_as_that,
            a_quiet_link_stays_and_a_silent_one_is_replaced,
            a_flood_from_a_relay_that_does_not_read_cannot_grow_memory,
            replies_wait_for_a_relay_that_reads_again,
            a_dropped_link_cancels_a_sqlite_query,
            malformed_messages_are_skipped,
            broken_frames_end_the_link_with_their_code,
            oversize_messages_are_refused,
        ],
    );
    suite.add(
        &[NEEDS, postgres::NEEDS].concat(),
        tests![a_dropped_link_cancels_its_queries],
    );
}

fn waits_double_until_it_gives_up() {
    let nobody = format!("ws://127.0.0.1:{}", free_port());
    let log = rowgate(&[
        "connect", "-s", &nobody, "-t", TOKEN, "-r", "4", "-d", "200ms",
    ])
    .run()
    .failure(1);
    let waits: Vec<f64> = log
        .lines()
        .filter_map(|line| {
            line.split_once("again in ")?
                .1
                .strip_suffix(" s")?
                .parse()
                .ok()
        })
        .collect();
    assert!(matches!(waits[..], [0.2, 0.4, 0.7..=0.9]), "{log}");
    assert_contains(&log, "giving up after 4 attempts");
}

fn only_a_link_that_carried_a_command_resets_the_count() {
    let mut relay = Relay::start();
    let flags = [
        "connect", "-s", &relay.url, "-t", TOKEN, "-r", "2", "-d", "10ms",
    ];
    let mut agent = rowgate(&flags).config(DEMO).daemon();
    for _ in 0..3 {
        relay.accept();
        relay.close(1001, "");
        relay.accept();
        assert_serves(&mut relay);
        relay.cut_after(0);
    }
    for _ in 0..2 {
        relay.accept();
        relay.send(json!({"type": "ping"}));
        relay.receive();
        relay.close(1001, "");
    }
    wait_until("it gives up", || !agent.is_running());
    assert_eq!(agent.stop(), Some(1));
    assert_lacks(&agent.log(), "refused the token");
}

fn a_refused_token_is_logged_as_that() {
    let (mut relay, mut agent) = Relay::with_agent(DEMO);
    relay.close(4001, &format!("unknown token {TOKEN}"));
    agent.wait_for_log("the relay refused the token (code 4001 unknown token ***REDACTED***)");
    relay.accept();
    relay.cut_after(0);
    agent.wait_for_log("may have refused the token");
    relay.accept();
    assert_serves(&mut relay);
    relay.answer_http(Some(401));
    relay.close(1008, "revoked");
    agent.wait_for_log("the relay refused the token (code 1008 revoked)");
    agent.wait_for_log("the relay refused this agent (HTTP 401");
    assert_lacks(&agent.log(), TOKEN);
}

fn a_quiet_link_stays_and_a_silent_one_is_replaced() {
    let (mut relay, agent) = Relay::with_agent(&format!("{DEMO}[relay]\nsilence_timeout = '4s'"));
    thread::sleep(Duration::from_secs(5));
    relay.ping();
    assert_serves(&mut relay);
    relay.stop_reading();
    relay.accept();
    assert_serves(&mut relay);
    assert_eq!(agent.log().matches("nothing was heard for 4s").count(), 1);
}

fn a_dropped_link_cancels_a_sqlite_query() {
    let (mut relay, _agent) = Relay::with_agent(ONE_CONNECTION);
    relay.send(run_sql("endless", ENDLESS));
    relay.send(run_sql("waiting", "SELECT 1"));
    assert_eq!(
        relay.receive_within(Duration::from_millis(500)),
        None,
        "the first holds the connection"
    );
    relay.cut_after(0);
    relay.accept();
    assert_serves(&mut relay);
}

fn a_dropped_link_cancels_its_queries() {
    let db = postgres::database("");
    let config = format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\nquery_timeout = '10m'",
        db.dsn()
    );
    let (mut relay, mut agent) = Relay::with_agent(&config);
    let start_sleeping = |relay: &mut Relay| {
        for id in ["first", "second", "waiting"] {
            relay.send(run_sql(id, "SELECT pg_sleep(500)"));
        }
        wait_until("the queries run", || db.running("pg_sleep") == 2);
    };
    start_sleeping(&mut relay);
    relay.cut_after(0);
    wait_until("the queries stop", || db.running("pg_sleep") == 0);
    relay.accept();
    assert_serves(&mut relay);

    start_sleeping(&mut relay);
    assert_eq!(agent.stop(), Some(0));
    wait_until("the queries stop with the agent", || {
        db.running("pg_sleep") == 0
    });
}

fn a_flood_from_a_relay_that_does_not_read_cannot_grow_memory() {
    let padding = " ".repeat(4000);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    for message in [
        run_sql("long", LONG_QUERY),
        json!({"type": "mcp", "payload": call}),
    ] {
        let (mut relay, agent) = Relay::with_agent(DEMO);
        assert_serves(&mut relay);
        let before = process_status(agent.pid(), "VmHWM");
        relay.stop_reading();
        relay.flood(format!("{message}{padding}"));
        let mut polls_backed_up = 0;
        wait_until("the agent stops reading", || {
            polls_backed_up = if relay.is_backed_up() {
                polls_backed_up + 1
            } else {
                0
            };
            polls_backed_up > 100
        });
        let growth = process_status(agent.pid(), "VmHWM") - before;
        assert!(growth < 16 << 10, "grew by {growth} KiB");
        relay.cut_after(0);
        relay.accept();
        assert_serves(&mut relay);
    }
}

fn replies_wait_for_a_relay_that_reads_again() {
    let (mut relay, _agent) = Relay::with_agent(DEMO);
    relay.stop_reading();
    (0..40).for_each(|id| relay.send(run_sql(&id.to_string(), LONG_QUERY)));
    thread::sleep(Duration::from_secs(1));
    relay.resume_reading();
    for _ in 0..40 {
        assert_eq!(
            relay.receive()["payload"]["data"]["data"]["Rows"]
                .as_array()
                .map(Vec::len),
            Some(300)
        );
    }
    assert_serves(&mut relay);
}

fn malformed_messages_are_skipped() {
    let (mut relay, _agent) = Relay::with_agent(DEMO);
    let deep = "[".repeat(100_000);
    for text in [
        "",
        "{",
        "null",
        "[1]",
        "\0",
        r#"{"type":7}"#,
        r#"{"type":"news","timestamp":1.5}"#,
        &deep,
    ] {
        relay.send(text);
    }
    let binary_message = [0x82, 2, 0xff, 0xfe];
    relay.send_bytes(&binary_message);
    assert_serves(&mut relay);
}

fn broken_frames_end_the_link_with_their_code() {
    let (mut relay, agent) = Relay::with_agent(DEMO);
    let not_utf8 = [0x81, 2, 0xff, 0xfe];
    let unknown_opcode = [0x83, 0];
    let endless = [0x81, 127, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for (frame, code) in [
        (&not_utf8[..], 1007),
        (&unknown_opcode, 1002),
        (&endless, 1009),
    ] {
        relay.send_bytes(frame);
        assert_eq!(relay.close_code(), code);
        relay.accept();
    }
    assert_serves(&mut relay);
    assert_lacks(&agent.log(), "token");
}

fn oversize_messages_are_refused() {
    let (mut relay, mut agent) =
        Relay::with_agent(&format!("{DEMO}[security]\nmax_request_bytes = 4096"));
    let padded = |length| run_sql("long", &format!("SELECT 1{}", " ".repeat(length)));
    relay.send(padded(5000));
    let refusal = &relay.receive()["payload"];
    assert_eq!(refusal["command_id"], "long");
    assert_contains(refusal["error"].as_str().unwrap(), "max_request_bytes");
    assert_serves(&mut relay);

    relay.send(padded(50_000));
    assert_eq!(relay.close_code(), 1009);
    agent.wait_for_log("more than twice max_request_bytes");
    relay.accept();
    assert_serves(&mut relay);
}
