//! TLS, IPv6, proxies, a clock that is not set, and what `check` says of each.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use super::{DEMO, assert_serves, secure_relay};
use crate::support::device::host;
use crate::support::proxy::{self, Proxy};
use crate::support::relay::{NEEDS, TOKEN};
use crate::support::{
    Need, Rowgate, Scratch, Suite, assert_contains, assert_lacks, free_port, rowgate, tests,
};

pub fn register(suite: &mut Suite) {
    let ipv6 = Need::Machine(|| TcpListener::bind("[::1]:0").is_ok(), "IPv6 on loopback");
    let dynamic = Need::Machine(
        is_native_and_dynamic,
        "a native, dynamically linked binary to preload into",
    );
    let compiler = Need::Program("cc", "apt install build-essential");
    suite.add(
        NEEDS,
        tests![
            trusts_a_private_authority_only_when_told,
            tunnels_through_a_proxy_with_a_password,
            check_names_each_step
        ],
    );
    suite.add(
        &[NEEDS, &[ipv6]].concat(),
        tests![reaches_an_ipv6_address, obeys_the_proxy_variables],
    );
    suite.add(
        &[NEEDS, &[dynamic, compiler]].concat(),
        tests![waits_for_a_clock_that_says_1970],
    );
}

fn trusts_a_private_authority_only_when_told() {
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["localhost"]);
    let by_name = relay.url.replace("127.0.0.1", "localhost");
    let once = |url: &str, config: &str| {
        rowgate(&["connect", "-s", url, "-t", TOKEN, "-r", "1"]).config(config)
    };
    assert_contains(&once(&by_name, DEMO).run().failure(1), "ca_file");
    assert_contains(&once(&relay.url, &config).run().failure(1), "certificate");
    let mut agent = once(&by_name, &config).daemon();
    relay.accept();
    assert_serves(&mut relay);
    assert_contains(&agent.log(), "is up (TLS");
    assert_eq!(agent.stop(), Some(0));
    assert_eq!(relay.close_code(), 1000);
}

fn reaches_an_ipv6_address() {
    let (mut relay, config, _pki) = secure_relay("::1", &["::1"]);
    let proxy = Proxy::start();
    for config in [config.clone(), format!("{config}proxy = '{}'", proxy.url())] {
        let _agent = relay.agent().config(&config).daemon();
        relay.accept();
        assert_serves(&mut relay);
    }
    assert_eq!(proxy.tunnels(), 1);
}

fn tunnels_through_a_proxy_with_a_password() {
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1"]);
    let proxy = Proxy::start();
    let escaped = proxy.url().replace('-', "%2D");
    for key in [
        format!("proxy = '{}'", proxy.url()),
        "proxy_file = 'proxy'".into(),
    ] {
        let agent = relay
            .agent()
            .config(&(config.clone() + &key))
            .file("proxy", &escaped);
        let agent = agent.env("ROWGATE_LOG", "debug").daemon();
        relay.accept();
        assert_serves(&mut relay);
        assert_contains(&agent.log(), "through the proxy 127.0.0.1");
        assert_lacks(&agent.log(), proxy::PASSWORD);
    }
    assert_eq!(proxy.tunnels(), 2);
}

fn obeys_the_proxy_variables() {
    // This spelling of 127.0.0.1 is not exempt from the variables, as the usual ones are.
    const MAPPED: &str = "[::ffff:127.0.0.1]";
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1", "::ffff:127.0.0.1"]);
    let proxy = Proxy::start();
    for (host, variable, exempt, tunnels) in [
        (MAPPED, "HTTPS_PROXY", "", 1),
        (MAPPED, "https_proxy", "plant.test, 192.0.2.0/24", 1),
        (MAPPED, "HTTPS_PROXY", "plant.test,[::ffff:127.0.0.1]", 0),
        (MAPPED, "HTTPS_PROXY", "*", 0),
        (MAPPED, "HTTP_PROXY", "", 0),
        ("127.0.0.1", "HTTPS_PROXY", "", 0),
    ] {
        let before = proxy.tunnels();
        let agent = rowgate(&[
            "connect",
            "-s",
            &relay.url.replace("127.0.0.1", host),
            "-t",
            TOKEN,
        ]);
        let _agent = agent
            .config(&config)
            .env(variable, proxy.url())
            .env("NO_PROXY", exempt)
            .daemon();
        relay.accept();
        assert_eq!(
            proxy.tunnels() - before,
            tunnels,
            "{host} with {variable} and NO_PROXY={exempt}"
        );
    }
}

fn waits_for_a_clock_that_says_1970() {
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1"]);
    let folder = Scratch::new();
    let clock_is_unset = folder.write("unset", "");
    let mut agent = rowgate(&[
        "connect", "-s", &relay.url, "-t", TOKEN, "-r", "2", "-d", "50ms",
    ])
    .config(&config)
    .env("LD_PRELOAD", build_clock_library(&folder))
    .env("CLOCK_UNSET_FILE", &clock_is_unset)
    .daemon();
    agent.wait_until("it outlasts -r", |agent| {
        agent.log().matches("clock is not set").count() > 3
    });
    assert_contains(&agent.log(), "clock says 1970");
    fs::remove_file(clock_is_unset).unwrap();
    // The first link to arrive is from after the clock was set, so none was made without verifying.
    assert!(relay.accept()["timestamp"].as_u64().unwrap() > 1_000_000_000);
    assert_serves(&mut relay);
}

fn check_names_each_step() {
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1"]);
    let proxy = Proxy::start();
    let url = relay.url.clone();
    let nobody = format!("127.0.0.1:{}", free_port());
    let check = |server: &str, keys: &str| {
        rowgate(&["check"])
            .config(&format!("{config}server = '{server}'\n{keys}"))
            .env("ROWGATE_RELAY_TOKEN", TOKEN)
    };
    let fails = |server: &str, keys: &str, step: &str, cause: &str| {
        let outcome = check(server, keys).run();
        for part in ["db: ok", &format!("relay: FAILED at {step}: "), cause] {
            assert_contains(&outcome.stdout, part);
        }
        assert_lacks(&format!("{outcome:?}"), proxy::PASSWORD);
        outcome.failure(1);
    };
    let through = |url: &str| format!("proxy = '{url}'");
    fails(&url, "token_file = 'missing'", "config", "token_file");
    fails(
        &url,
        &through(&proxy.url().replace("http", "socks5")),
        "config",
        "http://",
    );
    // An empty label fails with no question to a name server.
    fails("wss://relay..invalid", "", "DNS", "cannot resolve");
    fails(
        &format!("wss://{nobody}"),
        "",
        "TCP",
        "refused the connection",
    );
    fails(&url, &through(&nobody), "TCP", "the proxy: ");
    fails(
        &url,
        &through(&format!("127.0.0.1:{}", proxy.port)),
        "proxy",
        "wants a user and password",
    );
    fails(
        &url,
        &through(&proxy.url().replace("plant", "guest")),
        "proxy",
        "refused the user or password",
    );
    fails(
        &format!("wss://{nobody}"),
        &through(&proxy.url()),
        "proxy",
        "would not connect",
    );
    fails(
        &url.replace("127.0.0.1", "localhost"),
        "",
        "TLS",
        "certificate",
    );
    relay.answer_http(Some(404));
    fails(&url, "", "WebSocket", "HTTP 404");
    relay.answer_http(None);

    let mut refused = check(&url, "").daemon();
    relay.accept();
    relay.close(1008, "");
    refused.wait_for_log("relay: FAILED at login: the relay refused the token");
    let report = check(
        &url,
        &format!("agent_id = 'press'\n{}", through(&proxy.url())),
    )
    .run()
    .success();
    assert_contains(
        &report,
        &format!("relay: ok: 127.0.0.1:{} as press, TLS", relay.port),
    );
    assert_contains(&report, "through the proxy");
}

fn build_clock_library(folder: &Scratch) -> String {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/clock/unset.c");
    let library = folder.file("unset.so");
    host(Command::new("cc").args(["-shared", "-fPIC", "-o", &library, source])).success();
    library
}

fn is_native_and_dynamic() -> bool {
    let [binary] = &Rowgate::words()[..] else {
        return false;
    };
    // The loader's path follows the program headers.
    String::from_utf8_lossy(&fs::read(binary).unwrap()[..4096]).contains("/ld-linux")
}
