//! A WebSocket server and a proxy that others wrote. The other tests use our own, which could share a mistake
//! with rowgate.

use std::process::Command;

use serde_json::json;

use super::{DEMO, assert_serves, relay_certificate, secure_relay};
use crate::support::proxy::{PASSWORD, USER};
use crate::support::relay::{NEEDS, TOKEN};
use crate::support::{
    Daemon, Need, Scratch, Suite, assert_contains, free_port, program, python, rowgate, tests,
};

pub fn register(suite: &mut Suite) {
    let websockets = Need::Python("websockets");
    let tinyproxy = Need::Program("tinyproxy", "apt install tinyproxy-bin");
    suite.add(
        &[NEEDS, &[websockets]].concat(),
        tests![serves_a_relay_on_pythons_websockets],
    );
    suite.add(
        &[NEEDS, &[tinyproxy]].concat(),
        tests![tunnels_through_tinyproxy],
    );
}

fn serves_a_relay_on_pythons_websockets() {
    let pki = relay_certificate(&["127.0.0.1"]);
    let port = free_port();
    // A frame gives its length in one of three ways.
    let texts = [1, 200, 30_000].map(|count| "é€x".repeat(count));
    let mut command = python();
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/relay/relay.py"
    ));
    command.args([
        port.to_string(),
        pki.0.file("relay.crt"),
        pki.0.file("relay.key"),
    ]);
    command.arg(pki.0.write("texts.json", json!(texts).to_string()));
    let mut relay = Daemon::start(&command);
    relay.wait_for_log("listening");

    let config = format!(
        "{DEMO}max_cell_bytes = 200000\n[relay]\nca_file = '{}'",
        pki.0.file("root.crt")
    );
    let url = format!("wss://127.0.0.1:{port}/ws/agent");
    let mut agent = rowgate(&["connect", "-s", &url, "-t", TOKEN])
        .config(&config)
        .daemon();
    relay.wait_for_log("]\n");
    assert_contains(&relay.log(), &format!("logged in with {TOKEN}"));
    assert_contains(&relay.log(), "echoes are equal: [True, True, True]");
    assert_eq!(agent.stop(), Some(0));
    relay.wait_for_log("closed with 1000");
}

fn tunnels_through_tinyproxy() {
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1"]);
    let folder = Scratch::new();
    let port = free_port();
    let settings = format!("Port {port}\nListen 127.0.0.1\nBasicAuth {USER} {PASSWORD}\n");
    let mut command = Command::new(program("tinyproxy").unwrap());
    let mut proxy =
        Daemon::start(command.args(["-d", "-c", &folder.write("tinyproxy.conf", settings)]));
    proxy.wait_for_port(port);

    let connect = |url: &str, login: &str| {
        rowgate(&["connect", "-s", url, "-t", TOKEN, "-r", "1"])
            .config(&format!("{config}proxy = 'http://{login}127.0.0.1:{port}'"))
    };
    let login = format!("{USER}:{PASSWORD}@");
    let nobody = format!("wss://127.0.0.1:{}", free_port());
    assert_contains(
        &connect(&relay.url, "").run().failure(1),
        "wants a user and password",
    );
    assert_contains(
        &connect(&relay.url, "guest:wrong@").run().failure(1),
        "refused the user or password",
    );
    assert_contains(
        &connect(&nobody, &login).run().failure(1),
        "would not connect",
    );

    let _agent = connect(&relay.url, &login).daemon();
    relay.accept();
    assert_serves(&mut relay);
    assert_eq!(proxy.log().matches("Established connection").count(), 1);
}
