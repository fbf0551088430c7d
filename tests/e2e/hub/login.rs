//! Which agents get in, and for how long.

use std::process::Command;

use super::fake::{self, Fake};
use super::{assert_serves, query};
use crate::support::device::host;
use crate::support::http::{Connection, Request, Token};
use crate::support::hub::{DEMO, Hub, NEEDS, Roster};
use crate::support::pki::Pki;
use crate::support::{Need, Suite, assert_contains, assert_lacks, rowgate, tests};

const POLICY: u16 = 1008;

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            a_token_is_good_for_its_own_id_only,
            a_new_link_replaces_the_old,
            a_replaced_agent_waits_its_turn,
            a_reload_adds_and_revokes,
            unauthenticated_connections_are_few_and_short_lived,
            a_crowd_that_keeps_moving_all_gets_in,
            mistakes_in_the_config_stop_the_start,
            a_setting_that_only_agents_can_enforce_is_an_error,
        ],
    );
    let curl = Need::Program("curl", "apt install curl");
    suite.add(
        &[NEEDS, &[curl]].concat(),
        tests![agents_and_clients_share_one_tls_port],
    );
}

fn a_token_is_good_for_its_own_id_only() {
    let hub = Hub::start(&["north", "south"], "");
    let _north = hub.agent("north", DEMO);
    let north = &*hub.roster.agents["north"].text;
    let south = &*hub.roster.agents["south"].text;
    let hash = &*hub.roster.agents["north"].sha256;
    for (id, token) in [
        ("north", south),
        ("north", ""),
        ("north", hash),
        ("north", &hub.roster.admin.text),
        (north, north),
    ] {
        let mut fake = Fake::open(hub.port);
        fake.log_in(id, token);
        assert_eq!(fake.close_code(), POLICY);
    }
    let mut misrouted =
        Fake::try_open(hub.port, &fake::upgrade().header("X-Agent-Id", "north")).unwrap();
    misrouted.log_in("south", south);
    assert_eq!(misrouted.close_code(), POLICY);
    let url = format!("ws://127.0.0.1:{}/ws/agent", hub.port);
    let wrong =
        rowgate(&["connect", "-s", &url, "-a", "north", "-t", south, "-r", "1"]).config(DEMO);
    assert_contains(&wrong.run().failure(1), "refused the token");

    assert_serves(&hub, "north");
    assert_eq!(
        hub.server
            .metric(Some(&hub.roster.admin), "rowgate_denials_total"),
        7.0
    );
    Request::get("/metrics")
        .token(Some(&hub.roster.agents["north"]))
        .send(hub.port)
        .expect(401);
    Request::get("/ws/agent").send(hub.port).expect(400);
    let log = hub.server.daemon.log();
    assert_eq!(log.matches("agent north logged in").count(), 1, "{log}");
    [north, south]
        .iter()
        .for_each(|token| assert_lacks(&log, token));
}

fn a_new_link_replaces_the_old() {
    let hub = Hub::start(&["north"], "");
    let mut old = Fake::online(&hub, "north");
    let mut call =
        super::prepare(&mut hub.mcp("/mcp", super::MODERN), "north/db", "SELECT 1").begin(hub.port);
    old.call();
    let _new = hub.agent("north", DEMO);
    assert_eq!(old.close_code(), 4409);
    assert_contains(
        &call.response().answer().error(),
        "another connection logged in",
    );
    drop(old);
    assert_serves(&hub, "north");
    assert_contains(&hub.server.daemon.log(), "two boxes share its id");
}

/// After any other link that has carried a call, it would dial again within a second.
fn a_replaced_agent_waits_its_turn() {
    let hub = Hub::start(&["north"], "");
    let url = format!("ws://127.0.0.1:{}/ws/agent", hub.port);
    let token = &hub.roster.agents["north"].text;
    let mut first = rowgate(&[
        "connect", "-s", &url, "-a", "north", "-t", token, "-d", "1m",
    ])
    .config(DEMO)
    .daemon();
    first.wait_for_log("is up");
    let _second = hub.agent("north", DEMO);
    first.wait_for_log(" s\n");
    let log = first.log();
    let (_, rest) = log
        .split_once("an id of its own; trying again in ")
        .expect(&log);
    assert!(
        rest.split(' ').next().unwrap().parse::<f32>().unwrap() > 50.0,
        "{log}"
    );
}

fn a_reload_adds_and_revokes() {
    let mut hub = Hub::start(&["kept", "revoked", "rotated"], "");
    let _kept = hub.agent("kept", DEMO);
    let mut dropped = ["revoked", "rotated"].map(|id| Fake::online(&hub, id));
    let revoked = hub.roster.agents.remove("revoked").unwrap();
    hub.roster
        .agents
        .extend(["rotated", "added"].map(|id| (id.into(), Token::new())));
    assert!(hub.reload(""));
    // No request has come since the signal.
    assert_eq!(dropped.each_mut().map(Fake::close_code), [POLICY; 2]);
    let mut again = Fake::open(hub.port);
    again.log_in("revoked", &revoked.text);
    assert_eq!(again.close_code(), POLICY);
    assert_contains(
        &query(&hub, "revoked/db", "SELECT 1").error(),
        "Source not found",
    );

    let _new = ["rotated", "added"].map(|id| hub.agent(id, DEMO));
    assert!(!hub.reload("[hub]\nfleet_concurrency = 0"));
    ["kept", "rotated", "added"]
        .iter()
        .for_each(|id| assert_serves(&hub, id));
    assert_eq!(
        hub.server
            .daemon
            .log()
            .matches("agent kept logged in")
            .count(),
        1
    );
}

fn unauthenticated_connections_are_few_and_short_lived() {
    let hub = Hub::start(&["north"], "");
    let _north = hub.agent("north", DEMO);
    let mut talkative = Fake::open(hub.port);
    talkative.log_in("north", &"x".repeat(5000));
    assert_eq!(talkative.close_code(), POLICY);
    drop(talkative);

    let sockets = || {
        std::fs::read_dir(format!("/proc/{}/fd", hub.server.daemon.pid()))
            .unwrap()
            .count()
    };
    let before = sockets();
    let mut unauthenticated: Vec<_> = (0..400)
        .filter_map(|_| Fake::try_open(hub.port, &fake::upgrade()))
        .collect();
    assert!(
        unauthenticated.len() >= 250 && sockets() < before + 300,
        "{} sockets",
        sockets()
    );
    assert_eq!(unauthenticated.last_mut().unwrap().close_code(), POLICY);
    crate::support::wait_until("they are all gone", || sockets() <= before);
    assert_serves(&hub, "north");
}

/// More come at once than may be there without a token, and each takes a moment to show one.
fn a_crowd_that_keeps_moving_all_gets_in() {
    let hub = Hub::start(&["north"], "");
    let request = Request::get("/status.json")
        .token(Some(&hub.roster.admin))
        .bytes();
    // On a busy machine the crowd may stall for long enough to be closed.
    crate::support::wait_until("none is refused", || {
        let mut crowd: Vec<_> = (0..400).map(|_| Connection::open(hub.port)).collect();
        // Longer than `serve` lets newcomers wait.
        std::thread::sleep(std::time::Duration::from_millis(600));
        crowd
            .iter_mut()
            .for_each(|connection| connection.write(&request));
        crowd
            .iter_mut()
            .all(|connection| connection.try_response().is_ok_and(|it| it.status == 200))
    });
}

fn mistakes_in_the_config_stop_the_start() {
    let roster = Roster::new(&["north"]);
    let token = Token::new();
    let agent = |id: &str, token: &Token| {
        format!(
            "[[hub.agents]]\nid = '{id}'\ntoken_sha256 = '{}'",
            token.sha256
        )
    };
    for (toml, problem) in [
        (agent("north", &token), "another agent has this id"),
        (agent("a/b", &token), "ASCII letters"),
        (agent("..", &token), "ASCII letters"),
        (agent("south", &roster.admin), "token_sha256"),
        (agent("south", &roster.agents["north"]), "token_sha256"),
        (DEMO.into(), "a hub holds no sources"),
    ] {
        let command = rowgate(&["hub", "--listen", "127.0.0.1:0"]).config(&roster.config(&toml));
        assert_contains(&command.run().failure(2), problem);
    }
}

fn a_setting_that_only_agents_can_enforce_is_an_error() {
    let mut hub = Hub::start(
        &["north"],
        "[security]\nenable_pii_masking = false\nblocked_keywords = []",
    );
    for (section, key, value) in [
        ("security", "enable_pii_masking", "true"),
        ("security", "pii_patterns", "[{pattern = 'x'}]"),
        ("security", "blocked_keywords", "['salary']"),
        ("security", "max_cell_bytes", "100"),
        ("security", "max_row_bytes", "2000"),
        ("security", "max_schema_bytes", "2000000"),
        ("security", "temp_dir", "'spill'"),
        ("security", "max_temp_bytes", "0"),
        ("security", "max_temp_bytes_per_day", "0"),
        ("relay", "allow_hosts", "['db.example.test']"),
        ("relay", "accept_sources", "true"),
    ] {
        let config = hub.roster.config(&format!("[{section}]\n{key} = {value}"));
        for command in [
            &["hub", "--listen", "127.0.0.1:0"][..],
            &["check", "--offline"],
        ] {
            let error = rowgate(command).config(&config).run().failure(2);
            assert_contains(
                &error,
                &format!("{section}.{key}: a hub cannot enforce this; move it to"),
            );
        }
    }
    assert!(!hub.reload("[security]\nenable_pii_masking = true"));
    let tool = hub
        .roster
        .config("[[custom_tools]]\nname = 't'\nsource = 'north/db'\nquery = 'SELECT 1'");
    rowgate(&["hub", "--listen", "127.0.0.1:0"])
        .config(&tool)
        .run()
        .failure(2);
}

fn agents_and_clients_share_one_tls_port() {
    let pki = Pki::new();
    pki.issue_server("hub", &["127.0.0.1"]);
    let [certificate, key, root] = ["hub.crt", "hub.key", "root.crt"].map(|name| pki.0.file(name));
    let hub = Hub::start(
        &["north"],
        &format!("[http]\ntls_cert = '{certificate}'\ntls_key = '{key}'"),
    );
    let url = format!("wss://127.0.0.1:{}/ws/agent", hub.port);
    let token = &hub.roster.agents["north"].text;
    let agent = rowgate(&["connect", "-s", &url, "-a", "north", "-t", token]);
    let mut agent = agent
        .config(&format!("[relay]\nca_file = '{root}'\n{DEMO}"))
        .daemon();
    agent.wait_for_log("is up");

    // Its answer takes several TLS records.
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"query_database",
        "arguments":{"query":"SELECT hex(zeroblob(7000)) FROM machines LIMIT 3"}}}"#;
    let mut curl = Command::new("curl");
    curl.args([
        "-qsS",
        "--noproxy",
        "*",
        "-m",
        "60",
        "--cacert",
        &root,
        "--json",
        call,
        "--oauth2-bearer",
    ]);
    let reply = host(curl.args([
        &hub.roster.admin.text,
        &format!("https://127.0.0.1:{}/mcp", hub.port),
    ]));
    assert_eq!(reply.success().matches(&"0".repeat(14_000)).count(), 3);
}
